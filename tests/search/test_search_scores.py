"""What a search scores by: folds that lack a class, costs, and offsets."""

import pickle

import dask.array as da
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy.stats import mannwhitneyu
from sklearn.compose import make_column_transformer
from sklearn.metrics import brier_score_loss, log_loss, top_k_accuracy_score
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

import sklearn_linear_book as book
from sklearn_linear_book import PathSearchCV
from sklearn_linear_book.metrics import cost_scorer

RNG = np.random.default_rng(0)
X = RNG.standard_normal((600, 3))
RARE = 1 * (3 * X[:, 0] + RNG.logistic(size=len(X)) > 5)
WEIGHTS, OFFSET = RNG.integers(1, 4, len(X)), 2 - X[:, 0] + RNG.normal(0, 0.3, len(X))
COUNTS = RNG.poisson(np.exp(OFFSET + 0.6 * X[:, 0] - 1))
COSTS, CS, ALPHAS = [[0, 1], [10, 0]], [1e-4, 1e-2, 1], [0, 10, 1e4]
DEVIANCE = "neg_mean_poisson_deviance"


def means(search):
    return search.cv_results_["mean_test_score"]


@pytest.mark.parametrize(
    "rare",
    [{0: "a", 1: "a"}, {0: "a"}, {0: "a", 599: "z"}],
    ids=["in_one_fold", "once", "as_many_but_others"],
)
@pytest.mark.parametrize("has_several", [False, True])
def test_folds_are_scored_over_all_classes(rare, has_several):
    y = np.where(X[:, 0] > X[:, 1], "m", "n")
    y[list(rare)] = list(rare.values())
    cv = list(KFold(3, shuffle=True, random_state=0).split(X))
    scoring = ["neg_log_loss", "neg_brier_score"] if has_several else "neg_log_loss"
    options = {"scoring": scoring, "cv": cv, "refit": False}
    results = (
        PathSearchCV(book.NewtonLogit(), {"C": CS}, **options).fit(X, y).cv_results_
    )
    labels = np.unique(y)
    for k, (train, test) in enumerate(cv):
        for j, C in enumerate(CS):
            model = book.NewtonLogit(C=C).fit(X[train], y[train])
            p = np.zeros((len(test), len(labels)))
            p[:, np.isin(labels, model.classes_)] = model.predict_proba(X[test])
            name = "neg_log_loss" if has_several else "score"
            loss = log_loss(y[test], p, labels=labels)
            assert_allclose(-results[f"split{k}_test_{name}"][j], loss, rtol=1e-4)
            if has_several:
                loss = brier_score_loss(y[test], p, labels=labels)
                assert_allclose(
                    -results[f"split{k}_test_neg_brier_score"][j], loss, 1e-4
                )


def test_a_metric_of_decision_scores_may_lack_a_class_too():
    y = np.digitize(X[:, 0], [-0.5, 0.5, 2])
    train, test = np.arange(len(y)), np.flatnonzero(y < 3)
    model, options = book.FisherLDA(), {"scoring": "top_k_accuracy"}
    search = PathSearchCV(model, {}, cv=[(train, test)], **options).fit(X, y)
    scores = model.fit(X, y).decision_function(X[test])
    assert search.best_score_ == top_k_accuracy_score(y[test], scores, labels=range(4))


def test_one_vs_rest_auc_averages_over_the_classes_of_the_fold():
    y = np.digitize(X[:, 0] + OFFSET / 2 + X[:, 1], [0, 1, 3])
    train, test = np.arange(len(y)), np.flatnonzero(y != 1)
    model = book.NewtonLogit().fit(X[:, :2], y)
    search = PathSearchCV(model, {}, cv=[(train, test)], scoring="roc_auc_ovr")
    p, areas = model.predict_proba(X[test, :2]), []
    for k in (0, 2, 3):
        own, rest = p[y[test] == k, k], p[y[test] != k, k]
        areas.append(mannwhitneyu(own, rest).statistic / len(own) / len(rest))
    assert_allclose(search.fit(X[:, :2], y).best_score_, np.mean(areas), rtol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (book.NewtonLogit(), {"scoring": "roc_auc", "cv": KFold(4)}),
        (book.LeastSquares(), {"cv": LeaveOneOut()}),
    ],
)
def test_no_finite_score_is_an_error(model, options):
    with pytest.raises(ValueError, match="No candidate has a finite score"):
        PathSearchCV(model, **options).fit(X[:8], [0, 1, 0, 1, 0, 0, 0, 0])


@pytest.mark.parametrize("weight", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("model", "name"),
    [
        (book.RescaledClassifier(cost_matrix=COSTS), "estimator__C"),
        (book.SoftmaxMarginClassifier(cost_matrix=COSTS), "C"),
    ],
)
def test_a_model_with_costs_is_scored_by_them(model, name, weight):
    ours, plain = (
        kind(model, {name: CS}, scoring=scoring).fit(X, RARE, sample_weight=weight)
        for kind, scoring in [(PathSearchCV, None), (GridSearchCV, cost_scorer(COSTS))]
    )
    assert_allclose(means(ours), means(plain))
    assert ours.predict(X).any()
    assert_allclose(
        pickle.loads(pickle.dumps(ours)).score(X, RARE), plain.score(X, RARE)
    )


def test_a_uniform_prior_is_scored_by_the_balanced_error():
    model = make_pipeline(StandardScaler(), book.RescaledClassifier())
    grid = {"rescaledclassifier__estimator__C": CS}
    plain = GridSearchCV(model, grid, scoring="balanced_accuracy").fit(X, RARE)
    assert_allclose(means(PathSearchCV(model, grid).fit(X, RARE)), means(plain) - 1)


@pytest.mark.parametrize("class_weight", ["balanced", {1: 5}], ids=str)
def test_class_weights_count_in_the_score(class_weight):
    def weighted_accuracy(model, X, y):
        return model.score(X, y, compute_sample_weight(class_weight, y))

    model, grid = book.NewtonLogit(class_weight=class_weight), {"C": CS}
    plain = GridSearchCV(model, grid, scoring=weighted_accuracy).fit(X, RARE)
    assert_allclose(means(PathSearchCV(model, grid).fit(X, RARE)), means(plain) - 1)


@pytest.mark.slow
def test_the_costs_get_routed_weights_and_dask_rows():
    model, grid = book.RescaledClassifier(cost_matrix=COSTS), {"estimator__C": CS}
    search = PathSearchCV(model, grid, cv=2, error_score="raise")
    expected = means(search.fit(X, RARE, sample_weight=WEIGHTS))
    search.fit(da.from_array(X, (300, 3)), RARE, sample_weight=WEIGHTS)
    assert_allclose(means(search), expected)
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_params(
            estimator=book.NewtonLogit().set_fit_request(sample_weight=True)
        )
        model.set_fit_request(sample_weight=True)
        assert_allclose(means(search.fit(X, RARE, sample_weight=WEIGHTS)), expected)


@pytest.mark.parametrize(
    "grid",
    [
        {"model__cost_matrix": [COSTS, [[0, 1], [2, 0]]]},
        {"model__target_prior": ["train", "uniform"]},
        {"model": [book.RescaledClassifier(cost_matrix=COSTS), book.NewtonLogit()]},
    ],
)
def test_candidates_with_different_rules_fall_back_on_score(grid):
    model = Pipeline([("model", book.RescaledClassifier(cost_matrix=COSTS))])
    ours, plain = (
        kind(model, grid).fit(X, RARE) for kind in (PathSearchCV, GridSearchCV)
    )
    assert_allclose(means(ours), means(plain))


def poisson(**parameters):
    return book.GeneralizedLinearModel(family="poisson", **parameters)


@pytest.mark.parametrize("scoring", [None, DEVIANCE, lambda m, X, y: m.score(X, y)])
@pytest.mark.parametrize(
    "how",
    ["bare", "pipeline", "routed", "loo", pytest.param("dask", marks=pytest.mark.slow)],
)
def test_each_fold_is_scored_at_its_own_offsets(how, scoring):
    cv = "loo" if how == "loo" else KFold(2, shuffle=True, random_state=0)
    options = {"scoring": scoring, "cv": cv, "rule": "one_se", "error_score": "raise"}
    options["return_train_score"] = True
    column = PathSearchCV(poisson(offset_column=3), {"alpha": ALPHAS}, **options)
    column.fit(np.c_[X, OFFSET], COUNTS)
    model, prefix, name, rows = poisson(), "", "offset", X
    with sklearn.config_context(enable_metadata_routing=how == "routed"):
        if how in ("pipeline", "routed"):
            prefix, name = "model__", "model__offset"
            if how == "routed":
                model.set_fit_request(offset=(name := "log_exposure"))
            model = Pipeline(
                [("centre", StandardScaler(with_std=False)), ("model", model)]
            )
        elif how == "dask":
            rows = da.from_array(X, (300, 3))
        search = PathSearchCV(model, {f"{prefix}alpha": ALPHAS}, **options)
        search.fit(rows, COUNTS, **{name: OFFSET})
    for key in ("mean_test_score", "mean_train_score"):
        assert_allclose(search.cv_results_[key], column.cv_results_[key], atol=1e-5)
    assert search.best_index_ == column.best_index_
    expected = column.predict(np.c_[X, OFFSET])
    assert_allclose(search.predict(X, offset=OFFSET), expected, rtol=1e-5)
    expected = column.score(np.c_[X, OFFSET], COUNTS)
    assert_allclose(search.score(X, COUNTS, offset=OFFSET), expected, rtol=1e-5)
    with pytest.raises(ValueError, match="needs an offset"):
        search.predict(X)


@pytest.mark.parametrize("cv", [3, "loo"])
def test_a_step_may_move_the_offset_column_but_not_change_it(cv):
    centre, data = StandardScaler(with_std=False), np.c_[OFFSET, X]
    aside = make_column_transformer((centre, [1, 2, 3]), remainder="passthrough")
    model = Pipeline([("front", aside), ("model", poisson(offset_column=3))])
    search = PathSearchCV(model, {"model__alpha": ALPHAS}, cv=cv, refit=False)
    assert search.fit(data, COUNTS).best_params_["model__alpha"] < 1e4
    search.param_grid |= {"front": [aside, centre]}
    with pytest.raises(ValueError, match="StandardScaler changes the values of offset"):
        search.fit(data, COUNTS)
