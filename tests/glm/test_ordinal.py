"""OrdinalLogit against R, statsmodels, cvxpy and a plain optimiser."""

import pickle
import warnings

import cvxpy as cp
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.optimize import linprog
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.miscmodels.ordinal_model import OrderedModel

import sklearn_linear_book as book
from sklearn_linear_book import OrdinalLogit, SeparationWarning
from sklearn_linear_book._model.latent import LATENTS
from sklearn_linear_book.export import to_onnx
from tests.support.frames import clinic
from tests.support.onnx_graphs import assert_gaps_give_nan, assert_same

DISTRIBUTIONS = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
}
each_link = pytest.mark.parametrize("link", DISTRIBUTIONS)
GRADES = np.array(["poor", "fair", "good", "best"], dtype=object)


def ratings(n_rows=300, n_columns=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1))
    latent = X[:, :2] @ [1, -0.5] + rng.logistic(size=n_rows)
    return X, np.digitize(latent, [-1, 0.2, 2])


X, Y = ratings()
WEIGHT = np.random.default_rng(1).integers(0, 4, len(Y))


def assert_same_model(found, expected, atol=1e-6):
    assert_allclose(found.coef_, expected.coef_, atol=atol)
    assert_allclose(found.thresholds_, expected.thresholds_, atol=atol)


def test_wine_ratings_agree_with_r(real):
    X, y = real.frame("wine_ratings")
    model = OrdinalLogit(C=np.inf).fit(X[["temp", "contact"]], y)
    cold, warm, no, yes = model.coef_[0]
    assert_allclose([warm - cold, yes - no], [2.5031020, 1.5277977], atol=1e-6)
    thresholds = [-1.3443834, 1.2508088, 3.4668869, 5.0064042]
    assert_allclose(model.thresholds_ - cold - no, thresholds, atol=1e-6)
    assert_allclose(model.objective_, 86.4919234, atol=1e-6)


@each_link
@pytest.mark.parametrize("solver", ["auto", "cholesky", "cg"])
def test_maximum_likelihood_agrees_with_statsmodels(link, solver):
    model = OrdinalLogit(link=link, C=np.inf, solver=solver, tol=1e-12).fit(X, Y)
    peer = OrderedModel(Y, X, distr=DISTRIBUTIONS[link])
    first, *_ = thresholds = model.thresholds_
    ours = np.r_[model.coef_[0], first, np.log(np.diff(thresholds))]
    assert model.converged_
    assert_allclose(-model.objective_, peer.loglike(ours), rtol=1e-12)
    assert_allclose(peer.score(ours), 0, atol=1e-3)  # The likelihood is concave.
    assert_allclose(model.predict_proba(X), peer.predict(ours), atol=1e-12)


def cvxpy_minimum(X, y, weight, penalty, constraints=lambda w: []):
    """For the logit, F(a) − F(b) = F(a) F(−b) (1 − exp(b − a))."""
    w, t, top = cp.Variable(X.shape[1]), cp.Variable(y.max()), y.max()
    loss = weight[y < top] @ cp.logistic(X[y < top] @ w - t[y[y < top]])
    loss += weight[y > 0] @ cp.logistic(t[y[y > 0] - 1] - X[y > 0] @ w)
    loss -= np.bincount(y, weight)[1:-1] @ cp.log(1 - cp.exp(t[:-1] - t[1:]))
    problem = cp.Problem(cp.Minimize(loss + penalty(w)), constraints(w))
    return problem.solve(cp.CLARABEL), w.value


FACTOR, GROUPS = np.array([0, 1, 2, 3.0]), [0, 0, 1, 1]
PENALTIES = {
    "ridge": ({}, lambda w: cp.sum_squares(w) / 2),
    "lasso": ({"l1_ratio": 1}, cp.norm1),
    "net": (
        {"l1_ratio": 0.5, "penalty_factor": FACTOR},
        lambda w: FACTOR @ (cp.abs(w) / 2 + w**2 / 4),
    ),
    "groups": (
        {"l1_ratio": 1, "feature_groups": GROUPS},
        lambda w: np.sqrt(2) * (cp.norm(w[:2]) + cp.norm(w[2:])),
    ),
    "standardised": (
        {"l1_ratio": 1, "standardize": True},
        lambda w: np.sqrt(np.diag(np.cov(X.T, fweights=WEIGHT, ddof=0))) @ cp.abs(w),
    ),
}


@pytest.mark.parametrize("name", PENALTIES)
def test_penalties_reach_cvxpys_optimum(name):
    options, penalty = PENALTIES[name]
    least, w = cvxpy_minimum(X, Y, WEIGHT, lambda w: 40 * penalty(w))
    for given in X, sparse.csr_array(X):
        model = OrdinalLogit(alpha=40, **options).fit(given, Y, WEIGHT)
        assert model.converged_
        assert_allclose(40 * model.objective_, least, rtol=1e-7)
        assert_array_equal(model.coef_[0] == 0, np.abs(w) < 1e-6)


def test_bounds_hold_the_weights_and_not_the_thresholds():
    def within(w):
        return [w >= -0.1, w <= 0.3]

    least, _ = cvxpy_minimum(X, Y, WEIGHT, PENALTIES["ridge"][1], within)
    model = OrdinalLogit(bounds=(-0.1, 0.3)).fit(X, Y, WEIGHT)
    assert_allclose(model.objective_, least, rtol=1e-7)
    assert model.coef_.max() == 0.3


@pytest.mark.slow
@each_link
@pytest.mark.parametrize("shape", [(60_000, 8), (3000, 600), (150, 700)], ids=str)
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_fast_routes_equal_exact_steps(link, shape, l1_ratio):
    X, y = ratings(*shape)
    y[0] = 4  # A sample misses this class.
    model = OrdinalLogit(link=link, C=0.03, l1_ratio=l1_ratio)
    exact = clone(model).set_params(solver="cholesky", tol=1e-12).fit(X, y)
    assert model.fit(X, y).converged_
    assert_allclose(model.objective_, exact.objective_, rtol=1e-8)


@each_link
@pytest.mark.parametrize("low", [-600, -30, -1e-3, 2, 5])
def test_chances_keep_their_digits_in_the_tails(link, low):
    """A narrow class has its width times the density at its middle."""
    ends = np.array([low, low + 2.0**-20])
    found = LATENTS[link].log_between(*ends[:, None])
    expected = DISTRIBUTIONS[link].logpdf(ends.mean()) + np.log(np.diff(ends))
    assert_allclose(found, expected, rtol=1e-7)


def test_two_classes_give_the_logit():
    model, logit = OrdinalLogit().fit(X, Y > 1), book.NewtonLogit().fit(X, Y > 1)
    assert_allclose(model.coef_, logit.coef_, atol=1e-6)
    assert_allclose(model.decision_function(X), logit.decision_function(X), atol=1e-5)


@pytest.mark.parametrize(
    "y, order",
    [
        (GRADES[Y], GRADES),
        (GRADES[Y].tolist(), ["none", *GRADES]),
        (pd.Series(pd.Categorical(GRADES[Y], ["none", *GRADES], ordered=True)), None),
        (pd.Categorical(GRADES[Y], GRADES[::-1], ordered=True), list(GRADES)),
        (pl.Series(GRADES[Y].tolist(), dtype=pl.Enum(GRADES.tolist())), None),
    ],
)
def test_the_order_is_the_given_or_the_declared_one(y, order):
    model, plain = OrdinalLogit(order=order).fit(X, y), OrdinalLogit().fit(X, Y)
    assert model.order_.tolist() == GRADES.tolist()
    assert model.classes_.tolist() == sorted(GRADES)
    assert_same_model(model, plain)
    expected = plain.predict_proba(X)[:, GRADES.argsort()]
    assert_allclose(model.predict_proba(X), expected, atol=1e-9)
    assert model.predict(X).tolist() == GRADES[plain.predict(X)].tolist()


@pytest.mark.parametrize(
    "y, order, message",
    [
        (GRADES[Y], None, "no order of their own"),
        (pd.Categorical(GRADES[Y], GRADES), None, "no order of their own"),
        (Y.astype(str), None, "no order of their own"),
        (GRADES[Y], GRADES[:3], r"\['best'\], which order"),
        (Y, ["0", "1", "2", "3"], "in the type that y has"),
        (Y, [0, 1, 1, 2, 3], "repeats"),
        (Y, [[0, 1], [2, 3]], "must list the labels"),
    ],
)
def test_an_unclear_order_is_refused(y, order, message):
    with pytest.raises(ValueError, match=message):
        OrdinalLogit(order=order).fit(X, y)


@each_link
@pytest.mark.parametrize("absent", [0, 2, 3])
def test_a_class_without_weight_is_never_predicted(link, absent):
    weight, model = WEIGHT * (absent != Y), OrdinalLogit(link=link, order=GRADES)
    model.fit(X, GRADES[Y], weight)
    copies = clone(model).fit(X.repeat(weight, 0), GRADES[Y].repeat(weight))
    p, is_absent = model.predict_proba(X), model.classes_ == GRADES[absent]
    assert not p[:, is_absent].any()
    assert_allclose(p[:, ~is_absent], copies.predict_proba(X), atol=1e-6)
    assert np.isfinite(model.decision_function(X)).all()
    assert_same(model, to_onnx(model, X), X)
    assert model.set_params(warm_start=True).fit(X, GRADES[Y], weight).n_iter_ == 1


@each_link
def test_a_class_of_tiny_weight_converges(link):
    weight = np.where(Y == 1, 1e-9, 1.0)
    model = OrdinalLogit(link=link).fit(X, Y, weight)
    assert model.converged_
    assert_allclose(model.coef_, clone(model).fit(X[Y != 1], Y[Y != 1]).coef_, 1e-5)


def test_units_and_origins_change_only_their_own_coefficient():
    plain, moved = (
        OrdinalLogit(C=np.inf).fit(X, Y),
        X * [1e6, 1, 1e-6, 1] + [0, 1e9, 0, 0],
    )
    model = OrdinalLogit(C=np.inf).fit(moved, Y)
    assert_allclose(model.coef_ * [1e6, 1, 1e-6, 1], plain.coef_, atol=1e-5)
    assert_allclose(model.predict_proba(moved), plain.predict_proba(X), atol=1e-5)


def test_dependent_columns_get_the_weights_of_least_norm():
    shifted = np.c_[X, X[:, 0] + 7, np.full(len(X), 3)]
    model, plain = (OrdinalLogit(C=np.inf).fit(each, Y) for each in (shifted, X))
    half = plain.coef_[0, 0] / 2
    assert_allclose(model.coef_[0, [0, 4, 5]], [half, half, 0], atol=1e-6)
    assert_allclose(model.predict_proba(shifted), plain.predict_proba(X), atol=1e-6)


def test_empty_columns_get_no_weight():
    wide = sparse.hstack([sparse.csr_array((len(X), 3000)), X], format="csr")
    model = OrdinalLogit(store_iterates=True).fit(wide, Y)
    assert_allclose(model.coef_[:, -4:], OrdinalLogit().fit(X, Y).coef_, atol=1e-5)
    assert not model.coef_[:, :-4].any()
    assert_array_equal(model.history_["coef"][-1], model.coef_)


@each_link
@pytest.mark.parametrize(
    "column, kind",
    [
        (Y + X[:, 0] / 100, "Complete"),
        (Y > 1, "Quasi"),
        ((Y == 3) & (WEIGHT > 1), "Quasi"),
    ],
)
def test_separation_is_named(link, column, kind):
    frame = pd.DataFrame(X).add_prefix("x").assign(leak=1.0 * column)
    with pytest.warns(SeparationWarning, match=rf"{kind}.*columns \['leak'\]"):
        model = OrdinalLogit(link=link, C=np.inf).fit(frame, Y)
    assert not model.converged_
    assert OrdinalLogit(link=link).fit(frame, Y).converged_


def is_separated(X, y):
    """Whether some direction harms no row and helps some, by a linear program."""
    X = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-300)
    cuts, top = np.eye(y.max()), y.max()
    above, below = np.c_[-X, cuts[y.clip(max=top - 1)]], np.c_[X, -cuts[y - 1]]
    A = np.unique(np.vstack([above[y < top], below[y > 0]]), axis=0)
    return -linprog(-A.sum(axis=0), -A, np.zeros(len(A)), bounds=(-1, 1)).fun > 1e-5


@pytest.mark.parametrize("part", range(4))
def test_real_tables_converge_unless_they_are_separated(real, part):
    fits = [fit for fit in real.table_fits() if fit["family"] == "ordinal"]
    for fit, link in zip(fits[part::4], 20 * [*DISTRIBUTIONS], strict=False):
        frame, y = real.table(fit["table"], fit["target"])
        y = np.unique(y, return_inverse=True)[1]
        assert OrdinalLogit(link=link).fit(frame, y).converged_, fit
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", SeparationWarning)
            model = OrdinalLogit(link=link, C=np.inf).fit(frame, y)
        design = pd.get_dummies(frame).to_numpy(float)
        assert model.converged_ != is_separated(design, y), fit
        assert len(caught) == (not model.converged_)
        assert all("separation: the columns" in str(w.message) for w in caught)


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"link": "probit"}], ids=str)
def test_a_path_equals_its_fits(options):
    far = X + np.array([0, 0, 1e6, 0])
    path = book.regularization_path(OrdinalLogit(**options), far, Y, alphas=6)
    assert path.converged.all() and np.abs(path.coefs[0]).max() < 0.02
    for alpha, value in zip(path.alphas, path.objectives, strict=True):
        fit = OrdinalLogit(alpha=alpha, **options).fit(far, Y)
        assert_allclose(value, fit.objective_, rtol=1e-8)
    assert_allclose(path.coefs[-1], fit.coef_, atol=1e-4)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_search_equals_scikit_learns(l1_ratio):
    y = pd.Series(pd.Categorical(GRADES[Y], GRADES, ordered=True))
    model = make_pipeline(
        StandardScaler(with_mean=False), OrdinalLogit(l1_ratio=l1_ratio)
    )
    grid, far = {"ordinallogit__C": [0.01, 0.1, 10]}, X + np.array([0, 0, 1e4, 0])
    ours, theirs = (
        kind(model, grid, cv=3, scoring="neg_log_loss").fit(far, y)
        for kind in (book.PathSearchCV, GridSearchCV)
    )
    scores = (each.cv_results_["mean_test_score"] for each in (ours, theirs))
    assert_allclose(*scores, rtol=1e-5)
    assert ours.best_estimator_[-1].order_.tolist() == GRADES.tolist()


def test_a_search_finds_its_own_grid_and_refuses_to_leave_one_out():
    search = book.PathSearchCV(OrdinalLogit(), cv=3, scoring="neg_log_loss").fit(X, Y)
    assert 0 < search.best_index_ < len(search.cv_results_["params"]) - 1
    with pytest.raises((TypeError, ValueError), match="loo"):
        book.PathSearchCV(OrdinalLogit(), cv="loo").fit(X, Y)


@each_link
def test_a_frame_equals_its_indicators_and_exports(link):
    frame, score = clinic()
    y = GRADES[np.digitize(score, [-1, 0, 1])]
    model = OrdinalLogit(link=link, order=GRADES, tol=1e-12).fit(frame, y)
    design = pd.get_dummies(frame, dummy_na=True, dtype=float)[model.coef_names_]
    assert_same_model(model, clone(model).fit(design, y), atol=1e-5)
    assert_same(model, to_onnx(model, frame), frame)
    saved = pickle.loads(pickle.dumps(model.sparsify().set_params(link="logit")))
    assert_same(saved, to_onnx(saved, frame), frame)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_chunks_that_lack_classes_give_the_fit_in_memory(l1_ratio):
    rows = Y.argsort()
    data = X[rows] + [0, 0, 1e6, 0], 3 - Y[rows], WEIGHT[rows]
    lazy = [da.from_array(each, chunks=(70, *each.shape[1:])) for each in data]
    model = OrdinalLogit(order=[3, 2, 1, 0], l1_ratio=l1_ratio, C=0.1, tol=1e-12)
    expected = clone(model).fit(*data).predict_proba(data[0])
    assert_allclose(model.fit(*lazy).predict_proba(lazy[0]).compute(), expected, 1e-5)


def test_a_dask_series_declares_its_order():
    frame = pd.DataFrame(X).add_prefix("x")
    frame["y"] = pd.Categorical(GRADES[Y], GRADES, ordered=True)
    lazy = dd.from_pandas(frame, npartitions=3)
    model = OrdinalLogit().fit(lazy.drop(columns="y"), lazy["y"])
    assert_same_model(model, OrdinalLogit().fit(X, Y), atol=1e-5)


@each_link
@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_the_graph_names_the_class_that_is_certain(link, order):
    model = OrdinalLogit(link=link, order=order).fit(X, Y // 2)
    graph = to_onnx(model, X)
    assert_same(model, graph, 100 * X)
    assert_gaps_give_nan(graph)


ARROW_FORMS = {
    "array": lambda values: values,
    "chunks": lambda values: pa.chunked_array([values[:1], values[1:]]),
    "pandas": lambda values: pd.Series(values, dtype=pd.ArrowDtype(values.type)),
}


@pytest.mark.parametrize("form", ARROW_FORMS)
@pytest.mark.parametrize("labels", [GRADES.tolist(), [5, 9, 1, 3]])
def test_arrow_declares_an_order_too(form, labels):
    y = ARROW_FORMS[form](pa.DictionaryArray.from_arrays(Y, labels, ordered=True))
    model = OrdinalLogit().fit(X, y)
    assert model.order_.tolist() == labels
    assert_same_model(model, OrdinalLogit().fit(X, Y))
    wrapper = book.RescaledClassifier(OrdinalLogit(), strategy="undersample")
    assert wrapper.fit(X, y).estimator_.order_.tolist() == labels


@pytest.mark.parametrize("form", ARROW_FORMS)
@pytest.mark.parametrize("labels", [GRADES.tolist(), [5, 9, 1, 3]])
def test_a_gap_in_arrows_categories_is_refused(form, labels):
    codes = pa.array(Y, mask=np.arange(len(Y)) == 7)
    y = ARROW_FORMS[form](pa.DictionaryArray.from_arrays(codes, labels, ordered=True))
    with pytest.raises(ValueError, match="missing label .* row 7"):
        OrdinalLogit().fit(X, y)


def test_intervals_are_scored_as_their_codes_are():
    y, model = pd.cut(pd.Series(Y), 4), OrdinalLogit().fit(X, Y)
    expected = np.average(model.predict(X) == Y, weights=WEIGHT)
    assert_allclose(OrdinalLogit().fit(X, y).score(X, y, WEIGHT), expected)
    search = book.PathSearchCV(model, {"C": [0.01, 1]}, cv=KFold(3))
    assert_allclose(clone(search).fit(X, y).best_score_, search.fit(X, Y).best_score_)


@each_link
@pytest.mark.parametrize("prior", [[0.5, 0.5, 0, 0], [0, 0, 0.5, 0.5]])
def test_the_graph_keeps_the_tails_that_a_prior_magnifies(link, prior):
    model = book.RescaledClassifier(OrdinalLogit(link=link), target_prior=prior)
    assert_same(model.fit(X, Y), to_onnx(model, X), 3 * X)
