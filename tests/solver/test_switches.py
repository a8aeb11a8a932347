"""With any one fast path turned off, a fit reaches the same optimum."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification

import sklearn_linear_book as book
from sklearn_linear_book._runtime.fast_paths import FastPath, turned_off

pytestmark = pytest.mark.slow


def classes(n_rows, n_columns, n_classes):
    return make_classification(
        n_rows, n_columns, n_informative=8, n_classes=n_classes, random_state=0
    )


def mostly_empty():
    X, y = classes(300, 20, 3)
    return sparse.hstack([sparse.csr_array(X), sparse.csr_array((300, 50))], "csr"), y


def text():
    X = sparse.random_array((500, 1500), density=0.02, format="csr", rng=0)
    return X, X[:, :400].sum(axis=1) > 4


def topics():
    X, y = text()
    return X, y * (1 + np.arange(len(y)) % 2)


def words():
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((1000, 4000)) < 5 / np.arange(10, 4010))
    return sparse.csr_array(X), X[:, :20].sum(axis=1) + rng.logistic(size=1000) > 5


def many_levels():
    X, y = classes(6000, 10, 2)
    return np.c_[X, np.arange(6000) % 1500, np.arange(6000) % 7], y


LOGIT, SVM = book.NewtonLogit, book.CrammerSingerSVM
BY_LOSS = {"scoring": "neg_log_loss", "cv": 2}
SEARCH = book.PathSearchCV(LOGIT(), {"C": [0.01, 0.1, 1]}, **BY_LOSS)
PROBLEMS = {
    "empty": (LOGIT(), mostly_empty),
    "tall": (LOGIT(), lambda: classes(20_000, 60, 2)),
    "broad": (LOGIT(), lambda: classes(3000, 360, 2)),
    "softmax": (LOGIT(), lambda: classes(5000, 15, 6)),
    "classes": (LOGIT(), lambda: classes(70_000, 10, 6)),
    "products": (LOGIT(), lambda: classes(5100, 520, 12)),
    "levels": (LOGIT(categorical_features=[10, 11]), many_levels),
    "sweeps": (LOGIT(l1_ratio=1, C=100), text),
    "topics": (LOGIT(l1_ratio=1, C=10), topics),
    "text path": (
        book.PathSearchCV(LOGIT(l1_ratio=1, solver="cg"), {"C": [0.5, 1]}, **BY_LOSS),
        words,
    ),
    "tall lasso": (LOGIT(l1_ratio=1), lambda: classes(80_000, 60, 2)),
    "squares": (book.LeastSquares(alpha=9, l1_ratio=1), lambda: classes(20_000, 90, 2)),
    "search": (SEARCH, lambda: classes(60_000, 80, 2)),
    "wide search": (
        book.PathSearchCV(LOGIT(), {"C": [0.01, 0.1, 1, 10]}, **BY_LOSS),
        lambda: classes(80, 300, 3),
    ),
    "small search": (SEARCH, lambda: classes(600, 20, 2)),
    "logits": (
        book.ECOCClassifier(code="ovo", decoding="hamming"),
        lambda: classes(900, 10, 9),
    ),
    "discriminants": (
        book.ECOCClassifier(book.FisherLDA(), code="ovo", decoding="hamming"),
        lambda: classes(900, 10, 9),
    ),
    "rbf": (SVM(kernel="rbf", tol=1e-7), lambda: classes(600, 10, 3)),
    "svm": (SVM(solver="newton", tol=1e-7), lambda: classes(3000, 70, 8)),
}
PROBLEM_OF = {
    FastPath[path]: problem
    for problem, paths in {
        "empty": ["EMPTY_COLUMNS"],
        "tall": [
            "FUSED_PASS",
            "QUASI_NEWTON",
            "SAMPLED_HESSIAN",
            "SAMPLED_START",
            "EARLY_STOP",
            "SUBSET_BOUND",
        ],
        "broad": ["RIDGE_BOUND"],
        "softmax": ["SOFTMAX_STEPS"],
        "classes": [
            "PAIR_GRAMS_AT_ONCE",
            "FLOAT32_HESSIAN",
        ],
        "products": [
            "CONJUGATE_GRADIENT",
            "KRONECKER",
            "CLASS_BLOCKS",
        ],
        "levels": ["SCHUR_COMPLEMENT"],
        "sweeps": [
            "WORKING_SET",
            "COORDINATE_DESCENT",
            "KEPT_GRAM",
            "EXTRAPOLATION",
        ],
        "topics": ["RARE_COLUMN_SWEEPS"],
        "text path": ["SCREEN", "OUT_OF_REACH"],
        "tall lasso": ["STALE_HESSIAN"],
        "squares": ["CONSTANT_HESSIAN", "GRAM_MATRIX"],
        "search": [
            "PREDICTED_START",
            "WARM_START_CACHE",
            "SHARED_FITS",
            "FOLD_AS_WEIGHTS",
            "PLAIN_SCORES",
        ],
        "wide search": ["ROW_SPACE"],
        "small search": ["CONTINUATION"],
        "logits": ["BATCHED_LOGITS"],
        "discriminants": ["SHARED_MOMENTS"],
        "rbf": ["SVM_FLOAT32_KERNEL", "SVM_NARROW_BLOCKS"],
        "svm": ["SVM_SAMPLED_START", "SVM_PREDICTED_STEP", "SVM_LOW_RANK"],
    }.items()
    for path in paths
}


def outcome(problem):
    model, data = PROBLEMS[problem]
    model = clone(model).fit(*data())
    if hasattr(model, "cv_results_"):
        return model.cv_results_["mean_test_score"]
    if hasattr(model, "estimators_"):
        return np.vstack([learner.coef_ for learner in model.estimators_])
    return getattr(model, "objective_", getattr(model, "coef_", None))


with_all_paths = cache(outcome)


@pytest.mark.parametrize("path", FastPath, ids=lambda path: path.name)
def test_a_fast_path_changes_no_result(path, monkeypatch):
    problem, asked = PROBLEM_OF[path], set()
    expected, is_on = with_all_paths(problem), FastPath.is_on.fget
    monkeypatch.setattr(FastPath, "is_on", property(lambda p: asked.add(p) or is_on(p)))
    with turned_off(path):
        found = outcome(problem)
    assert path in asked
    assert path.is_on
    # An objective is within tol. Coefficients and scores are within its square root.
    tolerance = {"rtol": 2e-7} if np.ndim(found) == 0 else {"rtol": 1e-4, "atol": 1e-5}
    assert_allclose(found, expected, **tolerance)
