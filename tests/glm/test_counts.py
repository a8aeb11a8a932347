"""The negative binomial, and offsets that travel as a column."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.optimize import minimize_scalar
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneOut,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)

from sklearn_linear_book import (
    GeneralizedLinearModel,
    PathSearchCV,
    SeparationWarning,
    regularization_path,
    summary,
)
from sklearn_linear_book._estimator.offset_tracing import refuse_changed_offset_column


def claims(n_rows=300, theta=2.0, seed=0):
    rng = np.random.default_rng(seed)
    X, offset = rng.normal(size=(n_rows, 3)), np.log(rng.uniform(0.5, 4, n_rows))
    mean = np.exp(0.5 + X @ [0.5, -0.3, 0] + offset)
    return X, rng.poisson(rng.gamma(theta, mean / theta)), offset


def poisson(**options):
    return GeneralizedLinearModel(family="poisson", **options)


def negative_binomial(**options):
    return GeneralizedLinearModel(family="negative_binomial", **options)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("theta", [0.1, 2, 30])
def test_theta_is_the_maximum_likelihood_estimate(theta, container):
    X, y, offset = claims(2000, theta)
    model = negative_binomial().fit(container(X), y, offset=offset)
    start = np.r_[model.intercept_, model.coef_, 1 / model.theta_] * 1.02
    peer = sm.NegativeBinomial(y, sm.add_constant(X), offset=offset)
    peer = peer.fit(start, method="newton", disp=False, tol=1e-12)
    assert model.converged_
    assert_allclose(start / 1.02, peer.params, rtol=1e-5, atol=1e-7)
    table = summary(model, X, y, offset=offset)
    assert_allclose([table.loglik, table.aic], [peer.llf, peer.aic])


@pytest.mark.parametrize("link", ["log", "identity"])
@pytest.mark.filterwarnings("ignore:The Identity link")
def test_given_theta_equals_statsmodels(link):
    rng = np.random.default_rng(0)
    X, weight = rng.uniform(size=(400, 2)), rng.integers(1, 4, 400)
    y = rng.negative_binomial(3, 3 / (8 + 4 * X[:, 0]))
    kind = getattr(sm.families.links, link.title())()
    family = sm.families.NegativeBinomial(kind, alpha=1 / 3)
    peer = sm.GLM(y, sm.add_constant(X), family, freq_weights=weight).fit(tol=1e-13)
    model = negative_binomial(theta=3, link=link).fit(X, y, weight)
    table = summary(model, X, y, sample_weight=weight)
    assert model.theta_ == 3
    assert_allclose(table.coef, peer.params, rtol=1e-5)
    assert_allclose(table.stderr, peer.bse, rtol=1e-5)
    assert_allclose([table.loglik, model.objective_], [peer.llf, peer.deviance])
    assert_allclose(model.score(X, y, weight), 1 - peer.deviance / peer.null_deviance)


def test_theta_is_infinite_without_overdispersion():
    X, y = np.c_[[0, 0, 0, 1, 1, 1]], [2, 3, 4, 7, 8, 9]
    model = negative_binomial().fit(X, y)
    assert model.theta_ == np.inf
    assert_allclose(model.predict([[0], [1]]), [3, 8])
    assert_allclose(summary(model, X, y).stderr[0], 1 / 3)
    assert not hasattr(model.set_params(family="poisson").fit(X, y), "theta_")


@pytest.mark.parametrize("spread", [101, 110, 3000])
def test_theta_just_past_poisson(spread):
    y = 10_000 + spread * np.array([-1, 1])
    model = negative_binomial().fit(np.zeros((2, 1)), y)

    def loss(log_theta):
        theta = np.exp(log_theta)
        return -stats.nbinom.logpmf(y, theta, theta / (theta + 1e4)).sum()

    best = minimize_scalar(loss, bounds=(0, 15), method="bounded")
    assert loss(np.log(model.theta_)) <= best.fun + 1e-8
    assert_allclose(model.theta_, np.exp(best.x), rtol=0.02)


def test_theta_counts_weights_as_copies_and_survives_an_empty_level():
    X, y, _ = claims()
    X[:, 2], weight = np.arange(300) < 5, np.arange(300) % 3
    y[:5] = 0
    with pytest.warns(SeparationWarning, match="x2"):
        model = negative_binomial().fit(X, y, weight)
    rows = np.arange(300).repeat(weight * (X[:, 2] == 0))
    expected = negative_binomial().fit(X[rows, :2], y[rows])
    assert_allclose(model.theta_, expected.theta_, rtol=1e-5)


def test_turns_share_max_iter():
    X, y, _ = claims()
    n_steps = poisson().fit(X, y).n_iter_
    for max_iter in (n_steps, n_steps + 1):
        with pytest.warns(ConvergenceWarning):
            model = negative_binomial(max_iter=max_iter).fit(X, y)
        assert (model.n_iter_, model.converged_) == (max_iter, False)


@pytest.mark.parametrize("theta", [None, 2.0])
def test_lasso_path_and_search_of_a_negative_binomial(theta):
    X, y, _ = claims()
    model = negative_binomial(l1_ratio=1, theta=theta)
    path = regularization_path(model, X, y, alphas=5)
    assert not path.coefs[0].any()
    assert clone(model).set_params(alpha=0.9 * path.alphas[0]).fit(X, y).coef_.any()
    for alpha, coef in zip(path.alphas[1:], path.coefs[1:], strict=True):
        assert_allclose(coef, model.set_params(alpha=alpha).fit(X, y).coef_, atol=1e-5)
    ours, theirs = (
        kind(model, {"alpha": path.alphas}, cv=3).fit(X, y).cv_results_
        for kind in (PathSearchCV, GridSearchCV)
    )
    assert_allclose(ours["mean_test_score"], theirs["mean_test_score"], atol=1e-6)


HOLDERS = {
    "array": (np.array, 1),
    "from the end": (np.asfortranarray, -3),
    "sparse": (sparse.csr_array, 1),
    "pandas": (lambda X: pd.DataFrame(X, columns=list("atbc")), "t"),
    "polars": (lambda X: pl.DataFrame(X, schema=list("atbc")), "t"),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(
    "options",
    [{}, {"alpha": 20, "l1_ratio": 0.5}, {"bounds": (None, 0.2)}, {"theta": 2}],
    ids=str,
)
def test_offset_column_is_the_offset(holder, options):
    X, y, offset = claims()
    offset[0], y[0] = -np.inf, 0
    hold, column = HOLDERS[holder]
    wide = hold(np.insert(X, 1, offset, axis=1))
    plain = (negative_binomial if "theta" in options else poisson)(**options)
    model = clone(plain).set_params(offset_column=column).fit(wide, y)
    plain.fit(X, y, offset=offset)
    assert_allclose(model.coef_, np.insert(plain.coef_, 1, 1), atol=1e-7)
    assert model.coef_[1] == 1
    assert_allclose(model.predict(wide), plain.predict(X, offset), rtol=1e-6)
    assert_allclose(model.score(wide, y), plain.score(X, y, offset=offset))
    table, expected = summary(model, wide, y), summary(plain, X, y, offset=offset)
    assert table.terms[1:] in (["a", "b", "c"], ["x0", "x2", "x3"])
    assert_allclose(table.stderr, expected.stderr, rtol=1e-6)
    assert model.set_params(warm_start=True).fit(wide, y).n_iter_ <= 2


def test_offset_column_alone_and_beside_an_offset():
    years, y = np.array([1.0, 2, 5]), [1, 4, 11]
    model = poisson(offset_column=0).fit(np.log(years)[:, None], y)
    assert_allclose(model.predict(np.float32([[0]])), 2)
    model.fit(np.log(years)[:, None], y, offset=np.log([4, 4, 4]))
    assert_allclose(model.predict([[0]], offset=np.log([4])), 2)


def test_offset_column_travels_through_a_pipeline():
    X, y, offset = claims()
    frame = pd.DataFrame(X, columns=list("abc")).assign(years=np.exp(offset))
    front = make_column_transformer(
        (FunctionTransformer(np.log, feature_names_out="one-to-one"), ["years"]),
        remainder=StandardScaler(),
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    pipeline = make_pipeline(front, poisson(offset_column="years"))
    expected = np.empty(len(y))
    for train, test in KFold(5).split(X):
        family = sm.families.Poisson()
        peer = sm.GLM(y[train], sm.add_constant(X[train]), family, offset[train]).fit()
        expected[test] = peer.predict(sm.add_constant(X[test]), offset=offset[test])
    assert_allclose(cross_val_predict(pipeline, frame, y), expected, rtol=1e-6)


@pytest.mark.slow
def test_offset_column_in_paths_and_searches():
    X, y, offset = claims(80, theta=50)
    wide, grid = np.column_stack([offset, X]), {"alpha": [1, 30]}
    model, scoring = poisson(offset_column=0), "neg_mean_poisson_deviance"
    path = regularization_path(clone(model).set_params(l1_ratio=1), wide, y, alphas=3)
    assert path.coefs[0].tolist() == [1, 0, 0, 0]
    for cv, exact, rtol in [(4, 4, 1e-6), ("loo", LeaveOneOut(), 0.01)]:
        ours = PathSearchCV(model, grid, scoring=scoring, cv=cv).fit(wide, y)
        theirs = GridSearchCV(model, grid, scoring=scoring, cv=exact).fit(wide, y)
        scores = (each.cv_results_["mean_test_score"] for each in (ours, theirs))
        assert_allclose(*scores, rtol=rtol)
    explained = PathSearchCV(model, grid, cv="loo").fit(wide, y).best_score_
    null = sm.GLM(y, np.ones(80), sm.families.Poisson(), offset).fit().deviance
    assert_allclose(explained, 1 + 80 * ours.best_score_ / null)


def test_a_dropped_offset_is_refused():
    X, y, offset = claims()
    pipeline = make_pipeline(StandardScaler(), poisson())
    fit = {"generalizedlinearmodel__offset": offset}
    table = summary(pipeline.fit(X, y, **fit), X, y, offset=offset)
    for call in (
        lambda: pipeline.predict(X),
        lambda: pipeline.score(X, y),
        lambda: pipeline[-1].predict(da.from_array(X)),
        lambda: table.predict_interval(X),
        lambda: cross_val_predict(pipeline, X, y, params=fit),
    ):
        with pytest.raises(ValueError, match="offset=0 for the rate.*offset_column"):
            call()
    assert pipeline.fit(X, y).score(X, y) > 0


def test_an_offset_of_zero_is_not_mistaken_for_the_rate_beside_an_offset_column():
    X, y = np.c_[[0.0, 0, 1, 1], np.log([1, 5, 1, 3])], [1, 5, 6, 10]
    model = poisson().set_params(offset_column=1).fit(X, y)
    for predict in (model.predict, summary(model, X, y).predict_interval):
        with pytest.raises(ValueError, match="set that column of X to 0"):
            predict(X, offset=0)
    assert_allclose(model.predict(X * [1, 0]), [1, 1, 4, 4])


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, da.from_array])
def test_an_offset_of_zero_gives_the_rate(container):
    X, y, years = container(np.c_[[0.0, 0, 1, 1]]), [1, 5, 6, 10], [1, 5, 1, 3]
    model = poisson().fit(X, y, offset=np.log(years))
    assert_allclose(model.predict(X, offset=0), [1, 1, 4, 4])
    assert_allclose(model.score(X, [1, 1, 4, 4], offset=0), 1)
    assert_allclose(model.fit(X, y, offset=np.log(2)).predict(X, 0), [1.5, 1.5, 4, 4])


@pytest.mark.parametrize(
    "options, message",
    [
        ({"offset_column": 3}, "has 3 columns"),
        ({"offset_column": "years"}, "no names"),
        ({"offset_column": True}, "names no column"),
        ({"offset_column": 0, "bounds": (None, [0.5, 1, 1])}, "fixed at 1"),
        ({"offset_column": -1, "bounds": ([0, 0, 2], None)}, "fixed at 1"),
        ({"theta": 1}, "Only .negative_binomial"),
        ({"family": "negative_binomial", "theta": 0}, "theta"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        poisson().set_params(**options).fit(*claims()[:2])


def test_only_the_offset_column_may_be_infinite():
    X, y, _ = claims()
    model = poisson(offset_column=0).fit(X, y)
    assert model.predict([[-np.inf, 0, 0]]) == 0
    for row in ([0, -np.inf, 0], [np.nan, 0, 0], [np.inf, 0, 0]):
        with pytest.raises(ValueError, match="infinity|NaN"):
            model.predict([row])
    with pytest.raises(ValueError, match="not among"):
        poisson(offset_column="d").fit(pd.DataFrame(X, columns=list("abc")), y)


def test_one_large_count_does_not_hide_overdispersion():
    y = np.array([0, 0, 0, 0, 1, 1, 2, 9, 14, 23] * 3 + [2500])
    X = 1.0 * (y[:, None] == 2500)
    peer = sm.NegativeBinomial(y, sm.add_constant(X)).fit(
        [1.6, 6.2, 3], "newton", disp=0
    )
    assert_allclose(negative_binomial().fit(X, y).theta_, 1 / peer.params[-1], 1e-5)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "scaler", [StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler]
)
def test_a_fit_sees_the_mark_of_a_scaler_on_its_offset_column(scaler, dtype):
    X, y, offset = claims()
    wide = np.c_[offset, X].astype(dtype)
    with pytest.raises(ValueError, match="passthrough"):
        make_pipeline(scaler(), poisson(offset_column=0)).fit(wide, y)
    with pytest.warns(UserWarning, match="passthrough"):
        make_pipeline(scaler(), GeneralizedLinearModel(offset_column=0)).fit(wide, y)


@pytest.mark.parametrize("ddof", [0, 1])
def test_an_offset_column_standardised_by_hand_on_dask(ddof):
    X, y, _ = claims()
    lazy = da.from_array(X, ((100, 0, 200), 3))
    with pytest.raises(ValueError, match="standard deviation of 1"):
        poisson(offset_column=0).fit(lazy / lazy.std(axis=0, ddof=ddof), y)


def test_a_rounded_offset_column_has_no_mark():
    X, y, _ = claims()
    offset = np.linspace(0, 1, len(y)).round(1)
    expected = poisson().fit(X, y, offset=offset).coef_
    assert_allclose(
        poisson(offset_column=3).fit(np.c_[X, offset], y).coef_[:3], expected
    )


def first(step, rest="passthrough"):
    """Gives the column of years to the step, and puts the result first."""
    return make_column_transformer((step, [0]), remainder=rest)


LOG = FunctionTransformer(np.log)
CENTRE = StandardScaler(with_std=False)
FRONTS = {  # The steps, and the name of the one that is to blame.
    "passed through": ([first("passthrough", StandardScaler())], None),
    "computed": ([first(LOG, StandardScaler())], None),
    "filled and computed": ([SimpleImputer(), first(LOG)], None),
    "among its powers": ([PolynomialFeatures(include_bias=False)], None),
    "in a union": ([make_union("drop", first(LOG), PCA(1))], None),
    "centred": ([CENTRE], "StandardScaler"),
    "rotated": ([PCA()], "PCA"),
    "normalised": ([Normalizer()], "Normalizer"),
    "computed and centred": ([first(make_pipeline(LOG, CENTRE))], "StandardScaler"),
    "scaled and computed": ([MaxAbsScaler(), first(LOG)], "MaxAbsScaler"),
    "changed in a union": ([make_union(PCA(1), first(LOG))], "PCA"),
}


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("front", FRONTS)
def test_steps_may_move_or_compute_the_offset_column_but_not_change_it(
    front, container
):
    X, y, offset = claims()
    (steps, culprit), wide = FRONTS[front], container(np.c_[np.exp(offset), X])
    pipeline = clone(make_pipeline(*steps, poisson(offset_column=0))).fit(wide, y)
    if culprit is None:
        assert refuse_changed_offset_column([pipeline], wide) is None
    else:
        with pytest.raises(ValueError, match=f"^{culprit} changes .* offset_column"):
            refuse_changed_offset_column([pipeline], wide)


@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_the_offset_column_is_traced_beside_text(sparse_threshold):
    X, y, offset = claims()
    frame = pd.DataFrame({"region": np.where(X[:, 0] > 0, "n", "s"), "t": offset})
    front = make_column_transformer(
        (OneHotEncoder(drop="first"), ["region"]),
        remainder="passthrough",
        sparse_threshold=sparse_threshold,
    )
    pipeline = make_pipeline(front, SimpleImputer(), poisson(offset_column=-1))
    pipeline.fit(frame, y)
    assert refuse_changed_offset_column([pipeline], frame[["t", "region"]]) is None
