"""Errors, tests and effects for ordered classes."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_fprime, approx_hess

from sklearn_linear_book import (
    FormulaTransformer,
    OrdinalLogit,
    PathSearchCV,
    RescaledClassifier,
    SeparationWarning,
    summary,
)
from sklearn_linear_book.inference import (
    anova,
    diagnostics,
    largest_weights,
    marginal_effects,
)

LATENTS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
GRADES = np.array(["poor", "fair", "good", "best"])
links = pytest.mark.parametrize("link", LATENTS)


def ratings(n_rows=240):
    """A frame, its design without the first level, and classes from 0 to 3."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "x": rng.normal(size=n_rows),
            "shop": rng.choice(["a", "b", "c"], n_rows),
            "z": rng.normal(size=n_rows),
        }
    )
    design = np.c_[X["x"], X["shop"] == "b", X["shop"] == "c", X["z"]]
    latent = design @ [0.8, 0.5, -0.4, 0.1] + rng.logistic(size=n_rows)
    return X, design, np.digitize(latent, [-1, 0, 1.5])


def unpenalised(link="logit", **options):
    return OrdinalLogit(link=link, C=np.inf, **options)


def chances(params, design, link="logit"):
    """Each class's probability, for the thresholds and then the weights."""
    cuts, w = np.split(params, [len(params) - design.shape[1]])
    below = LATENTS[link].cdf(cuts - (design @ w)[:, None])
    return np.diff(below, prepend=0, append=1)


def log_chances(params, design, y, link="logit"):
    return np.log(chances(params, design, link)[np.arange(len(y)), y])


def statsmodels(design, y, link="logit", **options):
    """Its fit, and the estimate and covariance for the thresholds and the weights."""
    model = OrderedModel(y, design, distr=LATENTS[link])
    start = model.fit(method="bfgs", disp=False).params
    peer = model.fit(start, method="newton", disp=False, **options)

    def plain(own):  # It holds the logarithms of the thresholds' differences.
        cuts = model.transform_threshold_params(own)[1:-1]
        return np.append(cuts, own[: design.shape[1]])

    J = approx_fprime(peer.params, plain, centered=True)
    return peer, plain(peer.params), J @ peer.cov_params() @ J.T


def test_wine_ratings_equal_clm(real):
    X, y = real.frame("wine_ratings")
    X = X[["temp", "contact"]]
    table = summary(unpenalised().fit(X, y), X, y)
    cuts = [-1.3443834, 1.2508088, 3.4668869, 5.0064042]
    assert table.terms[3:] == ["threshold 4|5", "temp_warm", "contact_yes"]
    assert_allclose(table.coef, [*cuts, 2.5031020, 1.5277977], atol=1e-6)
    assert_allclose(table.stderr[4:], [0.5286801, 0.4766226], atol=1e-6)
    assert_allclose(table.loglik, -86.4919234)


@links
def test_summary_equals_statsmodels(link):
    X, design, y = ratings()
    peer, params, covariance = statsmodels(design, y, link)
    model = unpenalised(link, order=GRADES).fit(X, GRADES[y])
    table = summary(model, X, GRADES[y])
    assert table.terms[2:] == ["threshold good|best", "x", "shop_b", "shop_c", "z"]
    assert_allclose(table.coef, params, atol=1e-6)
    assert_allclose(table.covariance, covariance, atol=1e-6)
    assert_allclose(table.pvalue[3:], peer.pvalues[:4], rtol=1e-3)
    assert_allclose(
        [table.loglik, table.aic, table.bic, table.null_deviance],
        [peer.llf, peer.aic, peer.bic, -2 * peer.llnull],
    )
    assert table.df_resid == peer.df_resid
    assert f"{link} link: poor < fair < good < best" in str(table)
    assert ("odds ratio" in str(table)) == (link == "logit")


@links
@pytest.mark.parametrize("n_ways", [0, 1, 2])
def test_sandwiches_equal_statsmodels(link, n_ways):
    X, design, y = ratings()
    groups = np.random.default_rng(1).integers(40, size=(len(y), 2))[:, :n_ways]
    ours, theirs = {"cov": "robust"}, {"cov_type": "HC0"}
    if n_ways:
        ours = {"cov": "cluster", "groups": groups}
        theirs = {"cov_type": "cluster", "cov_kwds": {"groups": groups.squeeze()}}
    peer, _, covariance = statsmodels(design, y, link, **theirs)
    model = unpenalised(link).fit(X, y)
    assert_allclose(summary(model, X, y, **ours).covariance, covariance, atol=1e-6)
    wald = peer.wald_test(np.eye(7)[1:3], scalar=True).statistic
    assert_allclose(anova(model, X, y, **ours).statistic[1], wald, rtol=1e-4)


@links
def test_anova_equals_the_ratio_of_likelihoods(link):
    X, design, y = ratings()
    full = statsmodels(design, y, link)[0].llf
    rests = [np.delete(design, own, axis=1) for own in (0, [1, 2], 3)]
    chi2 = [2 * (full - statsmodels(rest, y, link)[0].llf) for rest in rests]
    table = anova(unpenalised(link).fit(X, y), X, y)
    assert_allclose(table.statistic, chi2, atol=1e-6)
    assert_array_equal(table.df, [1, 2, 1])


def test_anova_of_the_only_column_leaves_the_thresholds():
    X, design, y = ratings()
    table = anova(unpenalised().fit(X[["shop"]], y), X[["shop"]], y)
    assert_allclose(table.statistic, statsmodels(design[:, 1:3], y)[0].llr)


@links
@pytest.mark.parametrize("n_classes", [2, 4])
def test_effects_are_on_each_class(link, n_classes):
    X, design, y = ratings()
    y = y * n_classes // 4
    _, params, covariance = statsmodels(design, y, link)

    def effects(params):
        def mean(rows):
            return chances(params, rows, link).mean(axis=0)

        step, at_a = 1e-4 * np.eye(4)[0], design * [1, 0, 0, 1]
        slope = (mean(design + step) - mean(design - step)) / 2e-4
        return np.append(slope, mean(at_a + np.eye(4)[1]) - mean(at_a))

    J = approx_fprime(params, effects, 1e-4, centered=True)
    model = unpenalised(link, order=GRADES).fit(X, GRADES[y])
    table = marginal_effects(model, X, GRADES[y])
    assert_array_equal(table.classes, GRADES[:n_classes])
    assert_allclose(table.effect[:, :2].T.ravel(), effects(params), atol=1e-6)
    stderr = np.sqrt(np.diag(J @ covariance @ J.T))
    assert_allclose(table.stderr[:, :2].T.ravel(), stderr, rtol=1e-4)


@links
def test_intervals_come_from_the_log_odds_of_each_class(link):
    X, design, y = ratings()
    _, params, covariance = statsmodels(design, y, link)

    def log_odds(params):
        return logit(chances(params, design[:5], link)[:, GRADES.argsort()]).ravel()

    J = approx_fprime(params, log_odds, centered=True)
    reach = np.outer(np.sqrt(np.diag(J @ covariance @ J.T)), [-1.959964, 1.959964])
    table = summary(unpenalised(link, order=GRADES).fit(X, GRADES[y]), X, GRADES[y])
    limits = pickle.loads(pickle.dumps(table)).predict_interval(X[:5])
    expected = expit(log_odds(params)[:, None] + reach).reshape(5, 4, 2)
    assert_allclose(limits, expected, rtol=1e-4)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_profile_limits_where_a_wald_step_would_cross_thresholds(link):
    x, y = np.linspace(-1, 1, 12)[:, None], np.array([0] * 6 + [2, 0, 0, 1, 0, 3])
    table = summary(unpenalised(link).fit(x, y), x, y, ci="profile", level=0.999)

    def least(term, value):
        def loss(own):  # The first entry is the term, and the thresholds cannot cross.
            cuts, w = np.append(0, np.exp(own[:2]).cumsum()), own[2]
            params = (
                [*cuts + w, value] if term == 3 else [*cuts - cuts[term] + value, w]
            )
            return -np.fmax(log_chances(np.array(params), x, y, link), -99).sum()

        with np.errstate(all="ignore"):
            return minimize(loss, [-1, -1, 1], method="Nelder-Mead", tol=1e-6).fun

    for term in (0, 2, 3):
        rises = [least(term, limit) + table.loglik for limit in table.conf_int[term]]
        assert_allclose(rises, stats.chi2.ppf(0.999, 1) / 2, rtol=1e-4)


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_two_classes_have_the_diagnostics_of_a_binomial_model(link):
    X, design, y = ratings()
    family = sm.families.Binomial(
        sm.families.links.Logit() if link == "logit" else sm.families.links.CLogLog()
    )
    peer = sm.GLM(1.0 * (y < 2), sm.add_constant(design), family).fit(tol=1e-13)
    influence = peer.get_influence(observed=False)
    table = diagnostics(unpenalised(link).fit(X, y >= 2), X, y >= 2)
    assert_allclose(table.pearson, -peer.resid_pearson, rtol=1e-5)
    assert_allclose(table.deviance, -peer.resid_deviance, rtol=1e-5)
    assert_allclose(table.leverage, influence.hat_matrix_diag, rtol=1e-5)
    assert_allclose(table.cooks_distance, influence.cooks_distance[0], rtol=1e-5)


def test_leverage_and_hc3_use_the_expected_information():
    X, design, y = ratings()
    y[y == 3], y[0] = 4, 3  # By the observed one, this lone row would swamp the rest.
    model = unpenalised().fit(X, y)
    table = summary(model, X, y, cov="HC3")
    params, p = table.coef, chances(table.coef, design)
    J = approx_fprime(params, lambda b: chances(b, design).ravel(), centered=True)
    J = J.reshape(*p.shape, -1)
    own = np.einsum("ika,ik,ikb->iab", J, 1 / p, J)
    whole, rows = own.sum(axis=0), np.arange(len(y))
    gradients = J[rows, y] / p[rows, y, None]
    steps = np.linalg.solve(whole - own, gradients[:, :, None])[:, :, 0] @ whole
    H = approx_hess(params, lambda b: log_chances(b, design, y).sum())
    stderr = np.linalg.norm(steps @ np.linalg.inv(H), axis=0)
    assert_allclose(table.stderr, stderr, rtol=1e-4)
    rows = diagnostics(model, X, y)
    assert_allclose(rows.leverage, np.trace(own @ np.linalg.inv(whole), 0, 1, 2), 1e-5)
    assert_allclose(rows.deviance @ rows.deviance, table.deviance)
    assert (rows.deviance[y == 0] < 0).all()
    assert (rows.deviance[y == 4] > 0).all()


@pytest.mark.parametrize("cov", ["model", "HC1", "HC3", "cluster"])
@pytest.mark.parametrize("report", [summary, anova, marginal_effects])
def test_counts_equal_copies_and_a_class_may_have_none(report, cov):
    X, _, y = ratings()
    weight, labels = np.arange(len(y)) % 3 * (y != 1), GRADES[y]
    rows, groups = np.arange(len(y)).repeat(weight), np.arange(len(y)) // 4

    def table(rows, weight):
        data = X.iloc[rows], labels[rows]
        model = unpenalised(order=GRADES).fit(*data, weight)
        own = groups[rows] if cov == "cluster" else None
        return report(model, *data, sample_weight=weight, cov=cov, groups=own)

    pd.testing.assert_frame_equal(
        table(slice(None), weight).to_frame(), table(rows, None).to_frame()
    )


@pytest.mark.parametrize("kind", ["sampling", "class"])
def test_survey_and_class_weights_get_a_sandwich(kind):
    X, design, y = ratings()
    if kind == "class":
        weight, given, options = np.array([1, 2.5, 0.5, 3])[y], None, {}
        by_class = dict(zip(GRADES, [1, 2.5, 0.5, 3], strict=True))
    else:
        weight = given = np.random.default_rng(1).uniform(100, 400, len(y))
        by_class, options = None, {"weights": "sampling"}
    model = unpenalised(order=GRADES, class_weight=by_class).fit(X, GRADES[y], given)
    table = summary(model, X, GRADES[y], sample_weight=given, **options)

    def terms(params):
        return weight * log_chances(params, design, y)

    gradients = approx_fprime(table.coef, terms, centered=True)
    steps = gradients @ np.linalg.inv(approx_hess(table.coef, lambda b: terms(b).sum()))
    assert_allclose(steps.sum(axis=0), 0, atol=1e-6)
    assert_allclose(table.covariance, steps.T @ steps, atol=1e-6)
    assert table.n_observations == len(y)


def encoder():
    return make_column_transformer(
        (StandardScaler(), ["x"]), (OneHotEncoder(), ["shop"]), remainder="passthrough"
    )


WRAPPERS = {
    "pipeline": lambda model: make_pipeline(encoder(), model),
    "formula": lambda model: make_pipeline(FormulaTransformer("x + shop + z"), model),
    "grid": lambda model: GridSearchCV(model, {"C": [np.inf]}, cv=2),
    "path": lambda model: PathSearchCV(model, {"C": [np.inf]}, cv=2),
    "costs": lambda model: RescaledClassifier(
        model, target_prior="train", cost_matrix=np.abs(np.c_[:4] - np.r_[:4])
    ),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("report", [anova, marginal_effects])
def test_steps_and_searches_change_nothing(wrapper, report):
    X, _, y = ratings()
    ours = report(WRAPPERS[wrapper](unpenalised()).fit(X, y), X, y)
    bare = report(unpenalised().fit(X, y), X, y)
    places = [ours.terms.index(term) for term in bare.terms]
    assert_allclose(ours.statistic[..., places], bare.statistic, rtol=1e-5)


@pytest.mark.parametrize("cov", ["model", "HC3", "cluster"])
@pytest.mark.parametrize(
    "hold",
    [sparse.csr_array, lambda X: da.from_array(X, (100, -1))],
    ids=["sparse", "dask"],
)
def test_other_containers_and_a_far_column(hold, cov):
    _, design, y = ratings()
    order = np.argsort(y, kind="stable")  # A chunk then lacks some classes.
    design, labels = design[order] + [1e3, 0, 0, 0], GRADES[y[order]]
    options = {"cov": cov, "groups": order // 4 if cov == "cluster" else None}
    model = unpenalised(order=GRADES).fit(design, labels)
    for report in (anova, summary):
        ours, plain = (
            report(model, X, labels, **options) for X in (hold(design), design)
        )
        assert_allclose(ours.statistic, plain.statistic, rtol=1e-6)
    assert_allclose(ours.coef, [*model.thresholds_, *model.coef_[0]], rtol=1e-3)


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1.0}, {"bounds": (-0.1, 0.1)}])
def test_a_penalised_fit_has_estimates_and_no_errors(options):
    _, design, y = ratings()
    model = OrdinalLogit(C=np.inf if "bounds" in options else 0.1, **options)
    table = summary(model.fit(design, y), design, y)
    assert_allclose(table.coef, [*model.thresholds_, *model.coef_[0]])
    assert "rules out p-values" in str(table)
    for report in (summary, anova, marginal_effects):
        assert np.isnan(report(model, design, y).pvalue).all()
    assert np.isfinite(marginal_effects(model, design, y).effect).all()


def test_aliased_columns_are_left_out():
    _, design, y = ratings()
    X = np.c_[np.full(len(y), 3.0), design, design[:, 0] + 2]
    model, (_, params, covariance) = unpenalised().fit(X, y), statsmodels(design, y)
    table = summary(model, X, y)
    assert np.flatnonzero(table.status == "aliased").tolist() == [3, 8]
    assert_allclose(table.coef[table.status == ""], params, atol=1e-6)
    assert_allclose(table.stderr[table.status == ""] ** 2, covariance.diagonal(), 1e-4)
    assert anova(model, X, y).df.tolist() == [0, 0, 1, 1, 1, 0]


@links
@pytest.mark.parametrize("cov", ["model", "robust"])
def test_a_level_with_only_the_top_class_is_separated(link, cov):
    X, design, y = ratings()
    is_left = (X["shop"] != "c").to_numpy()
    y[~is_left] = 3
    with pytest.warns(SeparationWarning):
        model = unpenalised(link).fit(X, y)
    options = {"cov_type": "HC0"} if cov == "robust" else {}
    rest = design[is_left][:, [0, 1, 3]]
    _, params, covariance = statsmodels(rest, y[is_left], link, **options)
    table = summary(model, X, y, cov=cov)
    assert table.status.tolist() == [""] * 5 + ["separated", ""]
    assert_allclose(np.delete(table.coef, 5), params, atol=1e-6)
    assert_allclose(np.delete(table.stderr, 5) ** 2, covariance.diagonal(), 1e-4)
    effects = marginal_effects(model, X, y, cov=cov)
    assert (np.isnan(effects.stderr) == [False, False, True, False]).all()
    assert_array_equal(np.isnan(table.predict_interval(X)).all(axis=(1, 2)), ~is_left)
    assert np.isfinite(anova(model, X, y, cov=cov).pvalue).all()


def test_a_threshold_can_be_separated():
    _, design, y = ratings()
    X = np.c_[design[:, 0], y == 3]
    with pytest.warns(SeparationWarning):
        table = summary(unpenalised().fit(X, y), X, y)
    _, params, covariance = statsmodels(X[y < 3, :1], y[y < 3])
    assert table.status.tolist() == ["", "", "separated", "", "separated"]
    assert_allclose(table.coef[[0, 1, 3]], params, atol=1e-6)
    assert_allclose(table.stderr[[0, 1, 3]] ** 2, covariance.diagonal(), 1e-4)


def test_what_makes_no_sense_is_refused():
    X, _, y = ratings()
    model = unpenalised().fit(X, y)
    for report in (summary, anova, marginal_effects, diagnostics):
        with pytest.raises(ValueError, match="Drop reference"):
            report(model, X, y, reference=1)
    with pytest.raises(ValueError, match="has no offset"):
        summary(model, X, y, offset=X["x"])
    with pytest.raises(ValueError, match="is a class here"):
        summary(model, X, y).predict_interval(X, kind="observation")
    with pytest.raises(ValueError, match="not at its optimum"):
        summary(model, X, 3 - y)
    for data in ({"y": y.clip(1)}, {"y": y, "sample_weight": y}):
        with pytest.raises(ValueError, match="not the model's training data"):
            summary(model, X, **data)
    rescaled = RescaledClassifier(unpenalised(), target_prior="uniform").fit(X, y)
    with pytest.raises(ValueError, match="Pass its estimator_"):
        summary(rescaled, X, y)


def test_the_largest_weights_speak_for_the_ends_of_the_order():
    X, _, y = ratings()
    table = largest_weights(OrdinalLogit(order=GRADES).fit(X, GRADES[y]), top=1)
    assert table.to_frame()["term"].to_dict() == {
        ("poor", 1): "shop_c",
        ("best", 1): "x",
    }


def test_the_plot_leaves_out_the_thresholds():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    from sklearn_linear_book.plot import CoefficientDisplay

    X, design, y = ratings()
    display = CoefficientDisplay.from_estimator(unpenalised().fit(X, y), X, y)
    pyplot.close(display.figure_)
    weights = statsmodels(design, y)[1][3:]
    assert_allclose(display.points_[0].get_xdata(), weights, atol=1e-6)
    with pytest.raises(ValueError, match="Drop classes"):
        display.plot(classes=[1])
