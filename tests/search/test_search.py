"""`PathSearchCV` against `GridSearchCV`, which fits every candidate by itself."""

import pickle
import tracemalloc
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import sklearn
from imblearn.pipeline import Pipeline as SamplingPipeline
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone, is_classifier
from sklearn.callback import FitCallback
from sklearn.datasets import make_classification
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_selection import SelectFpr, SelectFromModel, SelectKBest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_linear_book as book
from sklearn_linear_book import PathSearchCV
from sklearn_linear_book._search import folds
from sklearn_linear_book._solver import path as newton_path

X, CODES = make_classification(
    150, 6, n_informative=4, n_redundant=0, n_classes=3, flip_y=0.1, random_state=0
)
RNG = np.random.default_rng(0)
LABELS = np.array(["b", "c", "a"])[CODES]
AMOUNTS = np.exp(0.3 * X[:, 0] + 0.3 * RNG.standard_normal(len(X)))
WEIGHTS, GROUPS = RNG.integers(0, 4, len(X)), RNG.integers(9, size=len(X))
CS, ALPHAS = [1, 0.01, 30, 0.1], [1, 0, 30, 0.1]
COSTS = [None, np.array([[0, 1, 1], [5, 0, 5], [1, 1, 0]])]
CASES = {
    "logit": (book.NewtonLogit(), {"C": [*CS, np.inf], "fit_intercept": [True, False]}),
    "balanced": (book.NewtonLogit(class_weight="balanced"), {"alpha": ALPHAS}),
    "lasso": (book.NewtonLogit(), {"C": CS, "l1_ratio": [0.5, 1]}),
    "softmax_margin": (book.SoftmaxMarginClassifier(), {"C": CS}),
    "lda": (
        book.FisherLDA(),
        {"shrinkage": [None, 0.3, "auto"], "priors": [None, [0.6, 0.2, 0.2]]},
    ),
    "svm": (book.CrammerSingerSVM(solver="newton", tol=1e-9), {"C": CS}),
    "rbf": (book.CrammerSingerSVM(kernel="rbf", tol=1e-9), {"C": CS[:2]}),
    "ecoc": (
        book.ECOCClassifier(code="ovo", code_loss="softmax", random_state=0),
        {"decoding": ["learned", "loss"], "C": [0.1, 1], "estimator__C": [0.1, 1]},
    ),
    "threshold": (
        book.RescaledClassifier(),
        {"cost_matrix": COSTS, "estimator__C": CS[:2]},
    ),
    "undersample": (
        book.RescaledClassifier(strategy="undersample", random_state=0),
        {"target_prior": ["auto", [0.6, 0.2, 0.2]], "estimator__C": CS[:2]},
    ),
    "least_squares": (book.LeastSquares(), {"alpha": ALPHAS, "l1_ratio": [0, 1]}),
    "log_linear": (book.LogLinearRegression(estimate="mean"), {"alpha": ALPHAS}),
    "gamma": (book.GeneralizedLinearModel(family="gamma"), {"alpha": ALPHAS}),
    "another_library": (Ridge(copy_X=False), {"alpha": CS}),
}


def cases(but=()):
    slow = ("svm", "rbf", "ecoc", "lasso", "undersample")
    return [
        pytest.param(name, marks=pytest.mark.slow if name in slow else ())
        for name in CASES
        if name not in but
    ]


def target(model):
    return LABELS if is_classifier(model) else AMOUNTS


def metrics(model):
    if not is_classifier(model):
        return "neg_mean_squared_error"
    return "neg_log_loss" if hasattr(model, "predict_proba") else "accuracy"


def behind(front, model, grid, kind=Pipeline):
    pipeline = kind([("front", front), ("model", model)])
    return pipeline, {f"model__{name}": values for name, values in grid.items()}


def both(model, grid, X, y, fit=None, **options):
    """Holds all results but the times, and the ranks of near ties, to be equal."""
    before = deepcopy(X)
    ours, plain = (
        kind(model, grid, **options).fit(data, y, **fit or {})
        for kind, data in [(PathSearchCV, X), (GridSearchCV, deepcopy(X))]
    )
    if isinstance(X, np.ndarray) and getattr(model, "copy_X", True):
        assert_array_equal(X, before)
    assert ours.cv_results_.keys() == plain.cv_results_.keys()
    assert repr(ours.cv_results_["params"]) == repr(plain.cv_results_["params"])
    for key, expected in plain.cv_results_.items():
        if key.startswith(("split", "mean_t")):
            assert_allclose(ours.cv_results_[key], expected, 2e-4, 1e-9, err_msg=key)
    assert ours.best_score_ == pytest.approx(plain.best_score_, rel=2e-4)
    assert {name for name in vars(plain) if name[0] != "_"} <= vars(ours).keys()
    return ours, plain


@pytest.mark.parametrize("name", cases())
@pytest.mark.parametrize("has_front", [False, True])
@pytest.mark.parametrize("has_weights", [False, True])
@pytest.mark.filterwarnings("ignore:.*does not support sample_weight")
def test_results_equal_grid_searchs(name, has_front, has_weights):
    model, grid = CASES[name]
    y, options, fit = target(model), {"scoring": metrics(model), "cv": 3}, {}
    if has_front:
        model, grid = behind(StandardScaler(), model, grid)
    if has_weights:
        fit = {"model__" * has_front + "sample_weight": WEIGHTS, "groups": GROUPS}
        options["cv"] = GroupKFold(3)
    # GridSearchCV scores the training rows as copy_X=False has overwritten them.
    options["return_train_score"] = name != "another_library"
    both(model, grid, X, y, fit, **options)


@pytest.mark.parametrize("name", ["logit", "balanced", "lasso", "lda", "log_linear"])
def test_a_fold_held_as_weights_equals_a_copy(name, monkeypatch, spy):
    monkeypatch.setattr(folds, "_LARGE_ENTRIES", 0)
    calls, (model, grid) = spy(folds.Data, "weighted"), CASES[name]
    rows = np.arange(len(X))
    cv = [(np.r_[rows[:100], rows[:20]], rows[100:]), (rows >= 50, rows[:50] - len(X))]
    options = {"cv": cv, "scoring": "accuracy" if name == "balanced" else None}
    both(model, grid, X, target(model), {"sample_weight": WEIGHTS}, **options)
    assert calls


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.usefixtures("by_newtons_loop")
def test_each_fold_starts_beside_the_last_ones_path(n_classes, spy):
    X, y = make_classification(
        6000, 70, n_informative=9, n_classes=n_classes, flip_y=0.2, random_state=0
    )
    calls, grid = spy(newton_path, "solve"), {"C": np.logspace(-3, 5, 5)}
    both(book.NewtonLogit(), grid, X, y, scoring="neg_log_loss", cv=3)
    assert [start is None for _, start, _ in calls] == [True] + [False] * 14


@pytest.mark.parametrize("n_rows", [500, 5000])
def test_a_rare_level_that_one_fold_separates_is_scored_accurately(n_rows):
    """Its weight hardly changes the objective, but sets a held-out row's loss."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 80))
    y = X[:, 0] + rng.logistic(size=n_rows) > 0
    X[:, 1], y[[0, -3, -2, -1]] = 0, [False, True, True, True]
    X[[0, -3, -2, -1], 1] = 10
    options = {"param_grid": {"C": np.logspace(-1, 4, 7)}, "scoring": "neg_log_loss"}
    exact = GridSearchCV(book.NewtonLogit(solver="cholesky", tol=1e-14), **options)
    found, expected = (
        search.set_params(cv=KFold(2)).fit(X, y).cv_results_["mean_test_score"]
        for search in (PathSearchCV(book.NewtonLogit(), **options), exact)
    )
    assert_allclose(found, expected, rtol=1e-4)


def test_an_outlier_that_the_last_fold_has_not_seen_spoils_no_start():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1))
    y = rng.poisson(np.exp(X[:, 0]))
    model = book.GeneralizedLinearModel(family="poisson")
    first = clone(model).set_params(alpha=1).fit(X[100:], y[100:])
    X[0] = (708 - first.intercept_) / first.coef_  # Its loss is only just finite.
    rows = np.arange(200)
    cv = [(rows[100:], rows[1:100]), (rows[:100], rows[100:])]
    both(model, {"alpha": [1, 0.1]}, X, y, cv=cv)


@pytest.mark.parametrize("hold", [pd.DataFrame, sparse.coo_array, np.ndarray.tolist])
def test_data_as_people_hold_it(hold):
    y = pd.Series(LABELS, index=np.arange(len(X))[::-1], dtype="category")
    both(book.NewtonLogit(), {"C": CS}, hold(X), y, scoring="neg_log_loss")


def test_several_scores_and_a_scorer_that_reads_the_pipeline():
    def size(pipeline, X, y):
        return -np.abs(pipeline[-1].coef_ / pipeline[0].scale_).sum() + X.mean()

    model, grid = behind(StandardScaler(), book.NewtonLogit(), {"C": CS})
    for scoring in [
        {"a": "accuracy", "b": "roc_auc_ovr"},
        {"a": size, "b": "accuracy"},
    ]:
        ours, plain = both(model, grid, X, LABELS, scoring=scoring, refit="a")
        assert_array_equal(ours.predict_proba(X), plain.predict_proba(X))


def test_routed_weights_and_offsets():
    with sklearn.config_context(enable_metadata_routing=True):
        model = book.GeneralizedLinearModel(family="poisson")
        model.set_fit_request(sample_weight="exposure", offset=True)
        model.set_score_request(sample_weight=True, offset=True)
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        fit = {"exposure": WEIGHTS, "sample_weight": GROUPS, "offset": X[:, 1] / 9}
        pipeline, grid = behind(scaler, model, {"alpha": ALPHAS})
        both(pipeline, grid, X, AMOUNTS, fit | {"groups": GROUPS}, cv=GroupKFold(3))


@pytest.mark.skipif(
    not hasattr(sklearn.utils.metadata_routing, "AutoRequestMixin"),
    reason="scikit-learn routes weights unasked from 1.10",
)
@pytest.mark.parametrize("name", cases(but=["another_library", "rbf"]))
def test_routed_weights_arrive_unasked(name):
    model, grid = CASES[name]
    search = PathSearchCV(model, {key: grid[key][:1] for key in grid}, cv=2)
    expected = search.fit(X, target(model), sample_weight=WEIGHTS).best_score_
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(X, target(model), sample_weight=WEIGHTS)
    assert search.best_score_ == pytest.approx(expected)


def test_steps_in_front_are_searched_and_may_resample():
    model, grid = behind(SelectKBest(), book.NewtonLogit(), {"C": CS})
    grids = [grid | {"front__k": [2, 4]}, {"front": ["passthrough"], "model__C": [1]}]
    both(model, grids, X, LABELS, scoring="neg_log_loss")
    sampler = RandomUnderSampler(random_state=0)
    model, grid = behind(sampler, book.NewtonLogit(), {"C": CS}, SamplingPipeline)
    both(model, grid, X, LABELS, scoring="neg_log_loss")


@pytest.mark.slow
def test_whole_models_as_candidates_in_two_processes():
    model, _ = behind(StandardScaler(), book.NewtonLogit(), {})
    grid = [{"model": [book.FisherLDA(), book.NewtonLogit()]}, {"model__C": CS}]
    both(model, grid, X, LABELS, scoring="neg_log_loss", n_jobs=2)


def test_a_precomputed_kernel_is_cut_on_both_axes():
    model = book.CrammerSingerSVM(kernel="precomputed", tol=1e-9)
    both(model, {"C": CS[:2]}, X @ X.T, LABELS, cv=3)


class Witness(TransformerMixin, BaseEstimator):
    seen = None

    def fit(self, X, y=None):
        Witness.seen.append(set(X[:, 0]))
        return self

    def transform(self, X):
        return X


def test_the_front_is_fitted_once_a_fold_and_never_on_held_out_rows():
    Witness.seen = []
    search = PathSearchCV(
        *behind(Witness(), book.NewtonLogit(), {"C": CS}), cv=KFold(3)
    )
    search.set_params(refit=False).fit(X, LABELS)
    assert Witness.seen == [set(X[train, 0]) for train, _ in KFold(3).split(X)]


@pytest.mark.parametrize(
    ("name", "owner", "method"),
    [
        ("lda", book.lda, "_class_moments"),
        ("ecoc", book.ECOCClassifier, "_fit_learners"),
        ("threshold", book.RescaledClassifier, "_rows_in_memory"),
    ],
)
def test_shared_work_is_done_once_a_fold(name, owner, method, spy):
    calls, (model, grid) = spy(owner, method), CASES[name]
    grid = {name: values for name, values in grid.items() if name != "estimator__C"}
    PathSearchCV(model, grid, cv=3, refit=False).fit(X, LABELS)
    assert len(calls) == 3


def test_a_subclass_keeps_its_own_fit():
    class Doubled(book.NewtonLogit):
        def fit(self, X, y):
            return super().fit(2 * X, y)

    class Contrary(Pipeline):
        def predict(self, X):
            return super().predict(-X)

    both(Doubled(), {"C": CS}, X, LABELS, scoring="neg_log_loss")
    model, grid = behind(StandardScaler(), book.NewtonLogit(), {"C": CS}, Contrary)
    both(model, grid, X, LABELS, scoring="accuracy")


@pytest.mark.filterwarnings("ignore:One or more of the test scores are non-finite")
@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (book.NewtonLogit(), {"C": [1, -1, "large", 0.1]}),
        (book.FisherLDA(), {"n_components": [1, 5, 2]}),
        (book.RescaledClassifier(), {"cost_matrix": [np.eye(2), None]}),
    ],
)
def test_a_candidate_that_fails_costs_no_other(model, grid):
    with pytest.warns(FitFailedWarning):
        ours, _ = both(model, grid, X, LABELS)
    assert np.isnan(ours.cv_results_["mean_test_score"]).any()
    with pytest.raises((ValueError, TypeError)):
        PathSearchCV(model, grid, error_score="raise").fit(X, LABELS)


@pytest.mark.parametrize(
    "model",
    [
        book.NewtonLogit(class_weight={"a": 2, "b": 1, "c": 1}),
        book.FisherLDA(priors={"a": 0.5, "b": 0.3, "c": 0.2}),
        book.CrammerSingerSVM(cost_matrix=pd.DataFrame(COSTS[1], [*"abc"], [*"abc"])),
        book.RescaledClassifier(cost_matrix=pd.DataFrame(COSTS[1], [*"abc"], [*"abc"])),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_fold_may_lack_a_class(model, monkeypatch):
    monkeypatch.setattr(folds, "_LARGE_ENTRIES", 0)
    cv = [(np.flatnonzero(LABELS != "a"), np.arange(len(X)))]
    ours, _ = both(model, {}, X, LABELS, cv=cv, error_score="raise", scoring="accuracy")
    assert 0.3 < ours.best_score_ < 2 / 3


class Recorder(FitCallback):
    def __init__(self, interrupt_at=None):
        self.names, self.interrupt_at = [], interrupt_at

    def setup(self, estimator, context):
        pass

    def teardown(self, estimator, context):
        self.names.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        pass

    def on_fit_task_end(self, estimator, context):
        self.names.append(context.task_name)
        if len(self.names) == self.interrupt_at:
            raise KeyboardInterrupt


def test_callbacks_see_grid_searchs_tasks():
    ours, plain = Recorder(), Recorder()
    for kind, recorder in [(PathSearchCV, ours), (GridSearchCV, plain)]:
        kind(book.NewtonLogit(), {"C": CS}).set_callbacks(recorder).fit(X, LABELS)
    assert ours.names == plain.names


def test_an_interrupt_leaves_the_earlier_search():
    search = PathSearchCV(book.NewtonLogit(), {"C": CS}).fit(X, LABELS)
    before = search.predict_proba(X)
    with pytest.raises(KeyboardInterrupt):
        search.set_callbacks(Recorder(interrupt_at=3)).fit(X[:, :2], LABELS)
    assert_array_equal(search.predict_proba(X), before)


@pytest.mark.parametrize("name", cases(but=["another_library"]))
def test_the_default_grid_finds_a_score_as_good_as_a_wide_ones(name):
    model, _ = CASES[name]
    options = {"scoring": metrics(model), "cv": 3}
    ours = PathSearchCV(model, **options).fit(X, target(model))
    (parameter,) = ours.best_params_
    values = np.logspace(-3, 0 if name == "lda" else 3, 4)
    plain = GridSearchCV(model, {parameter: values}, **options).fit(X, target(model))
    assert ours.best_score_ >= plain.best_score_ - 0.03 * abs(plain.best_score_)


def test_a_codes_default_grid_is_for_its_learners_targets():
    model = book.ECOCClassifier(book.LeastSquares(), code="ovr", decoding="loss")
    search = PathSearchCV(model, cv=2).fit(X, LABELS)
    assert list(search.best_params_) == ["estimator__alpha"]
    assert search.best_score_ > 0.5


def test_the_default_grid_follows_the_units():
    search = PathSearchCV(book.LeastSquares())
    alpha = search.fit(X, AMOUNTS).best_params_["alpha"]
    n_first = len(search.cv_results_["params"])
    assert search.fit(1e3 * X, AMOUNTS).best_params_["alpha"] == pytest.approx(
        1e6 * alpha
    )
    uneven = X * [1e4, 1, 1, 1, 1, 1]
    search.fit(uneven, X[:, 0] + X[:, 1] + 0.1 * np.log(AMOUNTS))
    assert len(search.cv_results_["params"]) > n_first
    assert search.best_score_ > 0.99


@pytest.mark.parametrize("name", ["C", pytest.param("alpha", marks=pytest.mark.slow)])
def test_one_standard_error_takes_the_strongest_penalty_within_it(name):
    values = RNG.permutation(np.logspace(-3, 3, 19))
    options = {"scoring": "neg_log_loss", "cv": ShuffleSplit(6, random_state=0)}
    model = book.NewtonLogit()
    ours = PathSearchCV(model, {name: values}, rule="one_se", **options).fit(X, LABELS)
    plain = GridSearchCV(model, {name: values}, **options).fit(X, LABELS)
    error = plain.cv_results_["std_test_score"][plain.best_index_] / np.sqrt(6 - 1)
    within = values[plain.cv_results_["mean_test_score"] >= plain.best_score_ - error]
    expected = within.min() if name == "C" else within.max()
    assert getattr(ours.best_estimator_, name) == expected != plain.best_params_[name]


@pytest.mark.parametrize(
    ("search", "message"),
    [
        (PathSearchCV(Ridge()), "Pass param_grid"),
        (PathSearchCV(book.LeastSquares(), {"l1_ratio": [0]}, rule="one_se"), "no C,"),
        (
            PathSearchCV(
                *behind(SelectFpr(), Ridge(), {})[:1],
                {"front__alpha": [1]},
                rule="one_se",
            ),
            "no C,",
        ),
        (PathSearchCV(book.LeastSquares(), rule="worst"), "'rule' parameter"),
        (PathSearchCV(book.LeastSquares(), {"C": [1]}), "Invalid parameter 'C'"),
    ],
)
def test_bad_settings_are_explained(search, message):
    with pytest.raises(ValueError, match=message):
        search.fit(X, AMOUNTS)


def test_a_fitted_search_is_summarised_selects_columns_and_is_saved():
    search = PathSearchCV(book.LeastSquares(l1_ratio=1), rule="one_se").fit(X, AMOUNTS)
    plain = clone(search.best_estimator_).fit(X, AMOUNTS)
    selector = SelectFromModel(search, threshold=1e-12, prefit=True)
    assert_array_equal(selector.get_support(), plain.coef_ != 0)
    assert str(book.summary(search, X, AMOUNTS)) == str(book.summary(plain, X, AMOUNTS))
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), plain.predict(X))


@pytest.mark.parametrize(
    ("model", "cv"),
    [
        (book.NewtonLogit(), 5),
        (book.NewtonLogit(l1_ratio=1), 5),
        (book.FisherLDA(), 5),
        (book.LeastSquares(), 5),
        (book.LeastSquares(), "loo"),
    ],
    ids=repr,
)
@pytest.mark.slow
def test_a_search_adds_at_most_half_of_X(model, cv):
    X = np.random.default_rng(0).standard_normal((200_000, 100))
    y = 1 * (X[:, 0] > X[::-1, 1])
    grid = {"shrinkage" if hasattr(model, "shrinkage") else "alpha": [0.1, 1]}
    clone(model).fit(X, y)  # One-off imports do not count.
    tracemalloc.start()
    PathSearchCV(model, grid, cv=cv).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


def test_a_wrapper_in_a_wrapper_follows_the_path():
    model = book.RescaledClassifier(book.RescaledClassifier(book.NewtonLogit()))
    model.set_params(train_prior=[1 / 3] * 3)
    both(model, {"estimator__estimator__C": CS}, X, LABELS, scoring="neg_log_loss")


def test_a_candidate_with_both_c_and_alpha_fails_alone():
    grid = {"C": [1, 2], "alpha": [None, 0.1, 3]}
    with pytest.warns((FitFailedWarning, UserWarning)):
        ours, _ = both(book.NewtonLogit(), grid, X, LABELS)
    assert np.isnan(ours.cv_results_["mean_test_score"]).sum() == 2


@pytest.mark.parametrize("wraps", [False, True])
def test_discriminants_with_other_factors_share_no_moments(wraps):
    data = np.column_stack([np.array([0, 2, 1])[CODES] + 3 * (GROUPS % 2), X[:, 0]])
    model, name = book.FisherLDA(shrinkage=0.1), "categorical_features"
    if wraps:
        model, name = book.RescaledClassifier(model), f"estimator__{name}"
    ours, _ = both(model, {name: [None, [0]]}, data, LABELS, scoring="accuracy")
    assert ours.best_params_ == {name: [0]}


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_ambiguous_priors_fail_in_any_candidate():
    y = pd.Series(pd.Categorical(LABELS, ["b", "c", "a"], ordered=True))
    with pytest.warns(FitFailedWarning, match="could follow either order"):
        ours, _ = both(book.FisherLDA(), {"priors": [None, [0.6, 0.2, 0.2]]}, X, y)
    assert np.isnan(ours.cv_results_["mean_test_score"][1])
