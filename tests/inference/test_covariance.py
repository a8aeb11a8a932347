"""Kinds of weight, covariance and dispersion; tests and intervals from a table."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.special import expit, logit
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from sklearn_linear_book import (
    GeneralizedLinearModel,
    LeastSquares,
    LogLinearRegression,
    NewtonLogit,
    SeparationWarning,
    summary,
)
from sklearn_linear_book.inference import anova, diagnostics, marginal_effects
from tests.support.simulated import simulate, three_classes

pytestmark = pytest.mark.filterwarnings(
    "ignore::statsmodels.tools.sm_exceptions.SpecificationWarning"
)


def glm(family, **options):
    return GeneralizedLinearModel(family=family, **options)


def summarise(model, X, y, weight=None, **options):
    return summary(model.fit(X, y, weight), X, y, sample_weight=weight, **options)


def says(table, words):
    return any(words in note for note in table.notes)


def test_rates_weighted_by_exposure():
    X, rates = np.c_[[0, 0, 0, 1, 1, 1]], np.arange(20, 80, 10) / 100
    data = (glm("poisson"), X, rates, np.full(6, 100))
    copies = summarise(*data, cov="robust")
    means = summarise(*data, cov="robust", weights="precision")
    assert_allclose([copies.stderr[1], means.stderr[1]], [0.01757, 0.1757], rtol=1e-3)
    assert says(copies, 'weights="precision"')
    assert not says(means, 'weights="precision"')
    counts = stats.poisson.logpmf(np.arange(20, 80, 10), np.repeat([30, 60], 3))
    assert_allclose(means.loglik, counts.sum())


@pytest.mark.parametrize("cov, cov_type", [("model", "nonrobust"), ("robust", "HC0")])
@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian", "poisson"])
def test_precision_weights_are_statsmodels_var_weights(family, cov, cov_type):
    X, y, weight, _, copies = simulate(family, "log")
    peer = sm.GLM(y, sm.add_constant(X), copies.family, var_weights=weight)
    peer = peer.fit(cov_type=cov_type, tol=1e-13)
    table = summarise(
        glm(family, link="log"), X, y, weight, weights="precision", cov=cov
    )
    assert_allclose(table.covariance, peer.cov_params(), rtol=1e-5)
    assert_allclose(table.null_deviance, peer.null_deviance)
    assert (table.n_observations, table.df_resid) == (400, 396)
    if family != "poisson":
        phi = peer.deviance / 400
        assert_allclose(
            table.loglik, peer.family.loglike(y, peer.mu, weight, scale=phi)
        )
        assert says(summarise(glm(family), X, y, weight), 'weights="precision"')


@pytest.mark.parametrize("cov", ["model", "robust", "HC1", "HC3", "cluster"])
def test_sampling_weights_have_no_scale(cov):
    X, y = three_classes()
    weight = np.random.default_rng(1).integers(1, 9, 300)
    options = {"weights": "sampling", "cov": cov}
    options |= {"groups": np.arange(300) // 5} if cov == "cluster" else {}
    model = NewtonLogit(C=np.inf)
    tables = [summarise(model, X, y > 0, k * weight, **options) for k in (1e-5, 1e5)]
    assert_allclose(tables[0].stderr, tables[1].stderr, rtol=1e-6)
    assert_allclose(tables[0].deviance, tables[1].deviance)
    assert tables[1].n_observations == 300
    assert np.isnan(tables[0].aic)
    assert says(summarise(model, X, y > 0, 1e5 * weight), 'weights="sampling"')
    if cov in ("model", "robust"):
        peer = sm.GLM(
            y > 0, sm.add_constant(X), sm.families.Binomial(), var_weights=weight
        )
        assert_allclose(tables[0].stderr, peer.fit(cov_type="HC0").bse, rtol=1e-6)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("cov", ["HC1", "HC3", "cluster"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_grunfeld(cov, is_weighted, container):
    data = sm.datasets.grunfeld.load_pandas().data
    X, y, firm = data[["value", "capital"]], data["invest"], data["firm"]
    weight = 1 / data["value"] if is_weighted else np.ones(len(y))
    own = {"groups": firm} if cov == "cluster" else {}
    theirs = {"groups": firm.factorize()[0]} if own else {}
    peer = sm.WLS(y, sm.add_constant(X), weight)
    peer = peer.fit(cov_type=cov, cov_kwds=theirs, use_t=True)
    table = summarise(
        LeastSquares(), container(X), y, weight, weights="precision", cov=cov, **own
    )
    assert_allclose(table.covariance, peer.cov_params())
    assert_allclose(table.conf_int, peer.conf_int())
    test, expected = table.wald_test(["x0", "x1"]), peer.f_test(np.eye(3)[1:])
    assert_allclose([test.statistic, test.pvalue], [expected.fvalue, expected.pvalue])
    assert says(table, "under 30 clusters") == bool(own)


@pytest.mark.parametrize("cov", ["robust", "HC1", "HC3", "cluster"])
@pytest.mark.parametrize("model", [NewtonLogit(C=np.inf), glm("poisson")], ids=repr)
def test_frequency_weights_are_copies_under_each_covariance(model, cov):
    (X, y), weight = three_classes(), np.arange(300) % 4
    rows, groups = np.arange(300).repeat(weight), np.arange(300) // 7 * (weight > 0)
    groups[weight == 0] = -1  # a cluster without weight is none

    def stderr(rows, weight):
        own = {"groups": groups[rows]} if cov == "cluster" else {}
        return summarise(model, X[rows], y[rows], weight, cov=cov, **own).stderr

    assert_allclose(stderr(slice(None), weight), stderr(rows, None), rtol=1e-6)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    "hold", [np.array, list, pd.Series, pd.Categorical, pl.Series, pd.DataFrame]
)
def test_clusters_of_many_classes(container, hold):
    (X, y), groups = three_classes(), np.arange(300) % 40
    names = hold([f"g{k}" for k in groups])
    table = summarise(
        NewtonLogit(C=np.inf), container(X), y, cov="cluster", groups=names
    )
    peer = sm.MNLogit(y, sm.add_constant(X))
    peer = peer.fit(disp=False, cov_type="cluster", cov_kwds={"groups": groups})
    assert_allclose(table.covariance, peer.cov_params(), rtol=1e-6)


def test_hc3_of_many_classes_is_the_one_step_jackknife():
    X, y = three_classes(60)
    design = sm.add_constant(X)
    theta = sm.MNLogit(y, design).fit(disp=False).params.ravel("F")
    steps = []
    for i in range(60):
        rest = sm.MNLogit(np.delete(y, i), np.delete(design, i, axis=0))
        steps.append(np.linalg.solve(rest.hessian(theta), rest.score(theta)))
    table = summarise(NewtonLogit(C=np.inf), X, y, cov="HC3")
    assert_allclose(table.covariance, np.transpose(steps) @ steps, rtol=1e-5)


def test_randhie_is_overdispersed():
    data = sm.datasets.randhie.load_pandas()
    X, y = data.exog, data.endog
    assert says(summarise(glm("poisson"), X, y), "Pearson ratio is 6.28")
    table = summarise(glm("poisson"), X, y, dispersion="pearson")
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit(
        scale="X2", use_t=True
    )
    assert_allclose(table.pvalue, peer.pvalues, rtol=1e-5)
    assert round(table.pvalue[table.terms.index("hlthf")], 3) == 0.159
    assert np.isnan(table.aic)
    given = summarise(glm("poisson"), X, y, dispersion=peer.scale)
    assert_allclose(given.stderr, table.stderr)
    assert (given.distribution, says(given, "Pearson")) == ("z", False)


@pytest.mark.parametrize("weights", ["frequency", "precision"])
def test_star98_is_quasi_binomial(weights):
    data = sm.datasets.star98.load_pandas()
    X, trials = data.exog, data.endog.sum(axis=1)
    y = data.endog.iloc[:, 0] / trials
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), var_weights=trials)
    peer = peer.fit(scale="X2", tol=1e-12)
    table = summarise(
        glm("binomial"), X, y, trials, weights=weights, dispersion="pearson"
    )
    assert_allclose(table.stderr, peer.bse, rtol=1e-6)
    assert says(
        summarise(glm("binomial"), X, y, trials, weights=weights), "Pearson ratio"
    )


@pytest.mark.parametrize("report", [summary, anova, marginal_effects, diagnostics])
@pytest.mark.parametrize("unit", [0.01, 1, 1e7])
def test_weights_that_are_no_counts_need_a_meaning(report, unit):
    X, y, _, _, _ = simulate("gaussian", "identity")
    weight = unit * np.random.default_rng(1).uniform(1, 9, 400)
    model = LeastSquares().fit(X, y, weight)
    with pytest.raises(ValueError, match='weights="precision".*weights="sampling"'):
        report(model, X, y, sample_weight=weight)


def test_whole_weights_are_counts_despite_rounding():
    X, y, weight, _, _ = simulate("gaussian", "identity")
    rows = np.arange(400).repeat(weight)
    expected = sm.OLS(y[rows], sm.add_constant(X[rows])).fit().bse
    for held in (0.1 * weight * 10, np.float32(weight) / 7 * 7):
        assert_allclose(summarise(LeastSquares(), X, y, held).stderr, expected, 1e-5)
    # A penalised fit has no errors that the meaning could change.
    assert says(summarise(LeastSquares(alpha=1), X, y, weight / 7), "penalty")


@pytest.mark.parametrize("class_weight", ["balanced", {0: 1, 1: 20}])
def test_class_weights_get_a_sandwich(class_weight):
    X, y = three_classes()
    y, model = 1 * (y == 1), NewtonLogit(C=np.inf, class_weight=class_weight)
    weight = compute_sample_weight(class_weight, y)
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), var_weights=weight)
    peer = peer.fit(cov_type="HC0", tol=1e-12)
    table = summarise(model, X, y)
    assert_allclose(table.stderr, peer.bse, rtol=1e-6)
    assert_allclose(anova(model, X, y).pvalue, peer.pvalues[1:], rtol=1e-5)
    assert (table.n_observations, np.isnan(table.aic)) == (300, True)
    assert table.notes == ["Robust errors, with class weights; Wald intervals."]
    with pytest.raises(ValueError, match="class_weight"):
        summary(model, X, y, ci="profile")


@pytest.mark.parametrize("cov", ["model", "HC1", "HC3"])
@pytest.mark.parametrize("class_weight", ["balanced", {0: 0, 1: 0.3, 2: 5}])
def test_counts_stay_copies_beside_class_weights(class_weight, cov):
    (X, y), weight = three_classes(), np.arange(300) % 4
    rows = np.arange(300).repeat(weight)
    model = NewtonLogit(C=np.inf, class_weight=class_weight)
    expected = summarise(model, X[rows], y[rows], cov=cov).stderr
    leverage = diagnostics(model, X[rows], y[rows]).leverage
    assert_allclose(summarise(model, X, y, weight, cov=cov).stderr, expected, 1e-6)
    ours = diagnostics(model, X, y, sample_weight=weight).leverage
    assert_allclose(ours[rows], leverage, rtol=1e-6)


@pytest.mark.slow
def test_class_weights_reject_noise_one_time_in_twenty():
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(200):
        X, y = rng.normal(size=(1000, 3)), rng.random(1000) < 0.1
        model = NewtonLogit(C=np.inf, class_weight="balanced")
        pvalues.append(summarise(model, X, y).pvalue[1:])
    assert 0.025 < np.mean(np.less(pvalues, 0.05)) < 0.08


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_errors_of_poisson_on_amounts_do_not_depend_on_the_unit(unit):
    X, y, _, _, _ = simulate("gamma", "log")
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit(scale="X2")
    assert_allclose(summarise(glm("poisson"), X, unit * y).stderr, peer.bse, 1e-5)


def test_notes_only_where_the_default_is_doubtful():
    X, y, weight, _, _ = simulate("poisson", "log")
    assert len(summarise(glm("poisson"), X, y, weight).notes) == 1
    assert says(
        summarise(glm("poisson"), X, y, weight + 0.5, weights="frequency"), "not whole"
    )
    assert says(summarise(glm("poisson"), X, y / 7), "not whole")
    for scaler, is_noted in [
        (StandardScaler(), True),
        (StandardScaler(with_std=False), False),
    ]:
        pipeline = make_pipeline(scaler, glm("poisson")).fit(X, y)
        assert says(summary(pipeline, X, y), "StandardScaler") == is_noted


@pytest.mark.parametrize(
    "options, message",
    [
        ({"cov": "cluster"}, "go together"),
        ({"groups": [0, 1] * 4}, "go together"),
        ({"cov": "cluster", "groups": [0] * 8}, "single cluster"),
        ({"cov": "cluster", "groups": [0, 1] * 3}, "groups has 6"),
        ({"cov": "cluster", "groups": np.ones((8, 3))}, "3 columns"),
        ({"cov": "cluster", "groups": [[0, 0], [1, 0]] * 4}, "single cluster"),
        ({"cov": "cluster", "groups": [[0, 0], [1, None]] * 4}, "missing value"),
        ({"cov": "cluster", "groups": ([0, 1] * 4, [0, 1] * 3)}, "groups has 6"),
        (
            {"cov": "cluster", "groups": [0, np.nan] * 4},
            "missing value, first in row 1",
        ),
        ({"cov": "cluster", "groups": ["a", None] * 4}, "missing value"),
        ({"cov": "cluster", "groups": pd.array([1, None] * 4)}, "missing value"),
        ({"cov": "HC3", "ci": "profile"}, "trusts the likelihood"),
        ({"weights": "sampling", "ci": "profile"}, "trusts the likelihood"),
        ({"weights": np.ones(8)}, "go in sample_weight"),
        ({"dispersion": 0}, "above 0"),
        ({"cov": "HC2"}, "cov must be"),
    ],
)
def test_meaningless_options(options, message):
    with pytest.raises(ValueError, match=message):
        summarise(LeastSquares(), np.c_[np.arange(8)], np.arange(8) ** 2, **options)


def _simulated(rng, weights, cov):
    """120 rows with a slope of 0.5, as those assumptions have them."""
    x, weight = rng.normal(size=120), rng.integers(1, 10, 120)
    noise, groups = rng.normal(size=120), None
    if cov != "model":
        noise *= 0.5 + np.abs(x) / 2
    if weights == "precision":
        noise /= np.sqrt(weight)
    if cov == "cluster":
        groups = np.arange(120) // 2
        x, noise = (v + rng.normal(size=60)[groups] for v in (x, noise))
    if weights == "frequency":  # draw single rows, and count the equal ones
        x, noise = rng.choice([-1, 0, 1], 120), rng.choice([-1, 1], 120)
        if cov == "cluster":
            groups = np.arange(120) // 3
            noise = noise + rng.choice([-1, 1], 40)[groups]
        table = np.column_stack([x, noise, 0 * x if groups is None else groups])
        table, weight = np.unique(table, axis=0, return_counts=True)
        x, noise, groups = *table.T[:2], None if groups is None else table[:, 2]
    return x[:, None], 0.5 * x + noise, weight, groups


@pytest.mark.slow
@pytest.mark.parametrize("cov", ["model", "robust", "HC1", "HC3", "cluster"])
@pytest.mark.parametrize("weights", ["frequency", "precision", "sampling"])
def test_intervals_cover_95_percent(weights, cov):
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        X, y, weight, groups = _simulated(rng, weights, cov)
        options = {"weights": weights, "cov": cov, "groups": groups}
        lower, upper = summarise(LeastSquares(), X, y, weight, **options).conf_int.T
        covered.append((lower < [0, 0.5]) & (upper > [0, 0.5]))
    assert 0.92 <= np.mean(covered) <= 0.975


def test_wald_tests_of_many_classes():
    X, y = three_classes()
    table = summarise(NewtonLogit(C=np.inf), X, y)
    peer = sm.MNLogit(y, sm.add_constant(X)).fit(disp=False)
    theta, V = peer.params.ravel("F"), peer.cov_params()
    for test, R, value in [
        (table.wald_test("x1"), np.eye(6)[[2, 5]], 0),
        (
            table.wald_test([[0, 1, 0, 0, 1, 0]] * 2, 0.1),
            np.array([[0, 1, 0, 0, 1, 0]]),
            0.1,
        ),
    ]:
        d = R @ theta - value
        chi2 = d @ np.linalg.solve(R @ V @ R.T, d)
        assert test.df == len(R)
        assert_allclose(
            [test.statistic, test.pvalue], [chi2, stats.chi2.sf(chi2, len(R))]
        )
        assert "chi2" in str(test)
    for hypothesis, value, message in [
        ("x9", 0, "not among"),
        (np.eye(3), 0, "each of the 6"),
        ([np.ones(6)] * 2, [0, 1], "contradict"),
    ]:
        with pytest.raises(ValueError, match=message):
            table.wald_test(hypothesis, value)


def test_terms_without_an_estimate_give_no_test_or_interval():
    rng = np.random.default_rng(0)
    level = rng.choice(list("abcd"), (200, 1))
    y = (rng.random(200) < 0.5) & (level[:, 0] != "d")
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), NewtonLogit(C=np.inf))
    with pytest.warns(SeparationWarning):
        table = summary(model.fit(level, y), level, y)
    assert table.wald_test(["x0_a", "x0_b", "x0_c"]).df == 2
    assert np.isnan(table.wald_test(["x0_a", "x0_d"]).pvalue)
    assert_array_equal(np.isnan(np.diagonal(table.covariance)), table.status != "")
    limits = table.predict_interval([["c"], ["d"], ["new"]])
    wins = y[level[:, 0] == "c"]
    reach = 1.959964 * np.sqrt(1 / wins.sum() + 1 / (~wins).sum())
    assert_allclose(limits[0], expit(logit(wins.mean()) + np.array([-reach, reach])))
    assert np.isnan(limits[1:]).all()


def test_a_test_of_more_terms_than_clusters_is_empty():
    X, y, _, _, _ = simulate("gaussian", "identity")
    table = summarise(LeastSquares(), X, y, cov="cluster", groups=np.arange(400) % 3)
    test = table.wald_test(["x0", "x1", "x2"])
    assert np.isnan(test.pvalue)
    assert says(test, "few clusters")


@pytest.mark.parametrize(
    "family, link", [("poisson", "log"), ("gamma", "inverse"), ("binomial", "probit")]
)
@pytest.mark.filterwarnings(
    "ignore:The InversePower link", "ignore:divide by zero encountered in power"
)
def test_interval_of_the_mean_and_likelihood_ratios(family, link):
    X, y, weight, offset, peer = simulate(family, link)
    model = glm(family, link=link).fit(X, y, weight, offset)
    options = {"sample_weight": weight, "offset": offset, "dispersion": peer.scale}
    table = pickle.loads(pickle.dumps(summary(model, X, y, ci="profile", **options)))
    model.fit(X, y[::-1])  # a later fit leaves the table alone
    design = sm.add_constant(X)
    expected = peer.get_prediction(design, offset=offset).conf_int()
    limits = table.predict_interval(sparse.csr_array(X), offset=offset)
    assert_allclose(limits, np.sort(expected), rtol=1e-6)
    assert_allclose(table.null_deviance, peer.null_deviance)
    for j in (1, 2, 3):
        rest = sm.GLM(
            y, np.delete(design, j, 1), peer.family, offset, freq_weights=weight
        )
        rise = (rest.fit().deviance - peer.deviance) / peer.scale
        assert_allclose(table.lr_pvalue[j], stats.chi2.sf(rise, 1), rtol=1e-4)


@pytest.mark.parametrize("kind", ["mean", "observation"])
def test_intervals_of_least_squares(kind):
    X, y, weight, _, _ = simulate("gamma", "log", n_rows=20)
    X += 1e3
    peer = sm.WLS(np.log(y), sm.add_constant(X), weight).fit()
    expected = peer.get_prediction().conf_int(obs=kind == "observation", alpha=0.2)
    own = {"sample_weight": weight} if kind == "observation" else {}
    for model, target, back in [
        (LeastSquares(), np.log(y), np.array),
        (LogLinearRegression(), y, np.log),
    ]:
        table = summarise(model, X, target, weight, weights="precision", level=0.8)
        assert_allclose(back(table.predict_interval(X, kind, **own)), expected, 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("weight", [1, 30])
@pytest.mark.parametrize(
    "family, draw",
    [
        ("poisson", lambda rng, mu, s: rng.poisson(40 * mu * s) / s),
        ("gamma", lambda rng, mu, s: rng.gamma(2 * s, mu / (2 * s))),
        ("inverse_gaussian", lambda rng, mu, s: rng.wald(mu, 3 * s)),
        ("binomial", lambda rng, mu, s: rng.binomial(s, expit(np.log(mu))) / s),
    ],
)
def test_interval_of_an_observation_covers_new_rows(family, draw, weight):
    rng = np.random.default_rng(0)
    X, s = (
        rng.uniform(size=(8000, 1)),
        np.full(8000, weight * (1 + 99 * (family == "binomial"))),
    )
    y, new = (draw(rng, np.exp(X[:, 0]), s) for _ in range(2))
    table = summarise(glm(family), X, y, s, weights="precision", level=0.9)
    lower, upper = table.predict_interval(
        X[:1500], "observation", sample_weight=s[:1500]
    ).T
    inside = (lower < new[:1500]) & (new[:1500] < upper)
    assert (
        inside.mean() - 0.025
        < 0.9
        < np.mean((lower <= new[:1500]) & (new[:1500] <= upper)) + 0.025
    )
    assert inside.mean() > 0.83


def test_intervals_of_probabilities():
    x, y = (
        np.c_[[0] * 10 + [1] * 10],
        [0] * 2 + [1] * 3 + [2] * 5 + [0, 1] * 4 + [2] * 2,
    )
    counts = np.array([[2, 3, 5], [4, 4, 2]])
    reach = 1.959964 * np.sqrt(1 / counts + 1 / (10 - counts))
    expected = expit(logit(counts / 10)[..., None] + reach[..., None] * [-1, 1])
    table = summarise(NewtonLogit(C=np.inf), x, y)
    assert_allclose(table.predict_interval([[0], [1]]), expected, rtol=1e-6)
    other = summarise(NewtonLogit(C=np.inf), x, np.array(y) != 2, reference=True)
    assert_allclose(other.predict_interval([[0], [1]]), expected[:, 2], rtol=1e-6)
    with pytest.raises(ValueError, match="is a class"):
        table.predict_interval(x, "observation")
    with pytest.raises(ValueError, match="penalty"):
        summarise(NewtonLogit(), x, y).predict_interval(x)


def test_a_sandwich_says_where_it_knows_nothing():
    rng, groups = np.random.default_rng(0), np.arange(200) % 40
    X, y = np.eye(40)[groups, 1:], rng.normal(size=200)
    table = summarise(LeastSquares(), X, y, cov="cluster", groups=groups)
    assert np.isnan(table.pvalue).all()
    assert says(table, "fixed effect of a cluster")
    shares = rng.binomial(20, rng.beta(2, 2, 200)) / 20
    table = summarise(glm("binomial"), X[:, :1], shares, np.full(200, 20), cov="robust")
    assert says(table, 'too small. Pass weights="precision"')


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_interval_of_an_observation_under_a_small_dispersion(family):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(5000, 1)), rng.beta(40, 60, 5000)
    table = summarise(glm(family), X, y, dispersion="pearson")
    expected = stats.beta.interval(0.95, 40, 60)
    assert_allclose(
        table.predict_interval([[0]], "observation")[0], expected, atol=0.01
    )
    with pytest.raises(ValueError, match="sandwich doubts"):
        summarise(glm(family), X, y, cov="HC1").predict_interval(X, "observation")


def test_an_offset_must_be_given_again():
    X, y, _, offset, _ = simulate("poisson", "log")
    model = glm("poisson").fit(X, y, offset=offset)
    for report in (summary, anova, marginal_effects, diagnostics):
        with pytest.raises(ValueError, match="fitted with offset="):
            report(model, X, y)
    table = summary(model, X, y, offset=offset)
    with pytest.raises(ValueError, match="fitted with offset="):
        table.predict_interval(X)
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), offset).fit()
    rates = peer.get_prediction(sm.add_constant(X), offset=0 * offset).conf_int()
    assert_allclose(table.predict_interval(X, offset=0), rates, rtol=1e-6)


@pytest.mark.parametrize("report", [summary, anova, marginal_effects, diagnostics])
def test_an_offset_column_that_a_step_centres_is_refused(report):
    X, y, _, offset, _ = simulate("poisson", "log")
    X = np.c_[X, offset + 1]
    model = make_pipeline(
        StandardScaler(with_std=False), glm("poisson", offset_column=3)
    )
    with pytest.raises(ValueError, match="StandardScaler changes the values"):
        report(model.fit(X, y), X, y)


def test_a_table_outlives_a_refit_and_reads_named_contrasts():
    X, y = three_classes()
    model = make_pipeline(make_union(StandardScaler()), LeastSquares()).fit(X, y)
    table = summary(model, X, y)
    before = table.predict_interval(X)
    model.fit(10 * X, y)
    assert_array_equal(table.predict_interval(X), before)
    named = pd.DataFrame({table.terms[2]: [1], "intercept": [0]})
    assert_allclose(table.wald_test(named).pvalue, table.pvalue[2])
