"""Simulated data for each family and link, with statsmodels' fit."""

import warnings
from functools import partial

import numpy as np
import statsmodels.api as sm

from sklearn_linear_book import links

LINKS = {
    "identity": sm.families.links.Identity,
    "log": sm.families.links.Log,
    "logit": sm.families.links.Logit,
    "probit": sm.families.links.Probit,
    "cloglog": sm.families.links.CLogLog,
    "inverse": sm.families.links.InversePower,
}
FAMILIES = {
    "gaussian": (sm.families.Gaussian, lambda rng, mu: rng.normal(mu, 0.3)),
    "binomial": (sm.families.Binomial, lambda rng, mu: rng.binomial(3, mu) / 3),
    "poisson": (sm.families.Poisson, lambda rng, mu: rng.poisson(mu)),
    "gamma": (sm.families.Gamma, lambda rng, mu: rng.gamma(4, mu / 4)),
    "inverse_gaussian": (sm.families.InverseGaussian, lambda rng, mu: rng.wald(mu, 20)),
    "tweedie": (
        partial(sm.families.Tweedie, var_power=1.5),
        lambda rng, mu: rng.gamma(rng.poisson(mu), 1.0),
    ),
}
PAIRS = [("binomial", link) for link in ("logit", "probit", "cloglog", "log")] + [
    (family, link)
    for family in sorted(set(FAMILIES) - {"binomial"})
    for link in ("identity", "log", "inverse")
]


def simulate(family, link, n_rows=400, n_columns=3):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (n_rows, n_columns))
    offset, weight = rng.uniform(-0.03, 0.03, n_rows), rng.integers(1, 4, n_rows)
    centre = links.BY_NAME[link].link(np.array(0.4 if family == "binomial" else 3.0))
    eta = centre * (1 + 0.4 * X.mean(axis=1)) + offset
    y = FAMILIES[family][1](rng, links.BY_NAME[link].inverse(eta))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about links that can leave the domain
        kind = FAMILIES[family][0](LINKS[link](), check_link=False)
        peer = sm.GLM(y, sm.add_constant(X), kind, offset, freq_weights=weight)
        return X, y, weight, offset, peer.fit(tol=1e-13, tol_criterion="params")


def three_classes(n_rows=300):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 2)) + np.array([0, 40])
    return X, (X[:, :1] * [0, 1, -1] + rng.gumbel(size=(n_rows, 3))).argmax(axis=1)
