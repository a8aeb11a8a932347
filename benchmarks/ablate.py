"""What each fast path is worth: the time of a fit without it, over the time with it."""

from functools import cache, partial

import numpy as np
from sklearn.base import clone

import sklearn_linear_book as book
from sklearn_linear_book._runtime.fast_paths import FastPath, turned_off

from . import datasets
from .tables import print_header, print_line
from .timing import always, best_times

WORTH_KEEPING = 1.1


def _wide():
    X, scores, rng = datasets.gaussian_columns(500, 5000, 0.0)
    return X, X[:, :30].sum(axis=1) + rng.logistic(size=len(scores)) > 0


def _tall_regression():
    X, scores, rng = datasets.gaussian_columns(100_000, 100, 0.9)
    return X, scores + rng.standard_normal(len(X))


def _odd_digits():
    X, y = datasets.prepared("usps")
    return X, y % 2


def _two_class_text():
    X, y = datasets.news20()
    return X, y < 10


def _little_text():
    X, y = datasets.news20()
    return X[y < 5], y[y < 5]


_SETS = {
    "200,000 × 100": partial(datasets.logistic, 200_000, 100, 0.9),
    "100,000 × 100": _tall_regression,
    "20,000 × 500": partial(datasets.logistic, 20_000, 500, 0.9),
    "3,000 × 360": partial(datasets.logistic, 3000, 360, 0.5),
    "500 × 5,000": _wide,
    "500 × 3,000": partial(datasets.logistic, 500, 3000, 0.5),
    "usps, 2 classes": _odd_digits,
    "flights": partial(datasets.frame, "flights"),
    "hashed text": partial(datasets.hashed_text, 5),
    "news20, 2 classes": _two_class_text,
    "news20, 5 classes": _little_text,
}
_MODELS = {
    "Logit": book.NewtonLogit(),
    "Conjugate gradients": book.NewtonLogit(solver="cg"),
    "Unpenalised logit": book.NewtonLogit(C=np.inf),
    "Lasso": book.NewtonLogit(l1_ratio=1, C=10),
    "Lasso path": book.NewtonLogit(l1_ratio=1),
    "Partly penalised least-squares path": book.LeastSquares(
        l1_ratio=1, penalty_factor=np.r_[0, np.ones(99)]
    ),
    "Search for C": book.PathSearchCV(book.NewtonLogit()),
    "Search among ten": book.PathSearchCV(
        book.NewtonLogit(), {"C": np.logspace(-4, 4, 10)}
    ),
    "Least squares": book.LeastSquares(),
    "One-vs-one": book.ECOCClassifier(code="ovo", decoding="hamming"),
    "A code over LDA": book.ECOCClassifier(
        book.FisherLDA(), decoding="hamming", random_state=0
    ),
    "SVM": book.CrammerSingerSVM(),
    "Newton SVM": book.CrammerSingerSVM(solver="newton"),
    "RBF SVM": book.CrammerSingerSVM(kernel="rbf"),
}
# Each path is timed on the kinds of problem that it was made for.
CASES = {
    FastPath.EMPTY_COLUMNS: ["Logit: hashed text"],
    FastPath.FUSED_PASS: ["Logit: 200,000 × 100", "Logit: adult"],
    FastPath.PAIR_GRAMS_AT_ONCE: ["Unpenalised logit: letter"],
    FastPath.QUASI_NEWTON: ["Logit: 200,000 × 100", "Unpenalised logit: letter"],
    FastPath.SAMPLED_HESSIAN: ["Logit: 20,000 × 500", "Unpenalised logit: letter"],
    FastPath.SAMPLED_START: ["Logit: 200,000 × 100"],
    FastPath.FLOAT32_HESSIAN: ["Logit: ReLU features", "Logit: 200,000 × 100"],
    FastPath.SOFTMAX_STEPS: ["Logit: letter", "Search for C: usps, 2 classes"],
    FastPath.EARLY_STOP: ["Search among ten: 200,000 × 100"],
    FastPath.RIDGE_BOUND: ["Logit: 3,000 × 360", "Logit: adult"],
    FastPath.SUBSET_BOUND: ["Logit: 200,000 × 100"],
    FastPath.CONJUGATE_GRADIENT: ["Logit: 500 × 3,000"],
    FastPath.KRONECKER: ["Conjugate gradients: usps"],
    FastPath.SCHUR_COMPLEMENT: ["Logit: flights"],
    FastPath.CLASS_BLOCKS: ["Logit: ReLU features"],
    FastPath.WORKING_SET: ["Lasso path: 500 × 5,000", "Lasso: news20, 2 classes"],
    FastPath.SCREEN: ["Lasso path: 500 × 5,000", "Lasso path: news20, 2 classes"],
    FastPath.OUT_OF_REACH: ["Lasso path: news20, 2 classes"],
    FastPath.STALE_HESSIAN: ["Lasso path: 200,000 × 100"],
    FastPath.CONSTANT_HESSIAN: ["Partly penalised least-squares path: 100,000 × 100"],
    FastPath.COORDINATE_DESCENT: ["Lasso path: satimage"],
    FastPath.KEPT_GRAM: ["Lasso path: satimage"],
    FastPath.EXTRAPOLATION: ["Lasso: news20, 2 classes", "Lasso: news20, 5 classes"],
    FastPath.RARE_COLUMN_SWEEPS: ["Lasso: news20, 5 classes"],
    FastPath.PREDICTED_START: [
        "Search for C: satimage",
        "Search for C: digits",
        "Lasso path: satimage",
    ],
    FastPath.CONTINUATION: ["Lasso path: german", "Search among ten: adult"],
    FastPath.ROW_SPACE: ["Search for C: 500 × 3,000"],
    FastPath.WARM_START_CACHE: ["Search for C: satimage", "Search among ten: adult"],
    FastPath.SHARED_FITS: ["Search for C: satimage"],
    FastPath.FOLD_AS_WEIGHTS: ["Search for C: 200,000 × 100"],
    FastPath.PLAIN_SCORES: ["Search for C: breast cancer"],
    FastPath.GRAM_MATRIX: ["Least squares: 100,000 × 100"],
    FastPath.BATCHED_LOGITS: ["One-vs-one: letter"],
    FastPath.SHARED_MOMENTS: ["A code over LDA: letter"],
    FastPath.SVM_FLOAT32_KERNEL: ["RBF SVM: satimage", "RBF SVM: usps"],
    FastPath.SVM_NARROW_BLOCKS: ["RBF SVM: satimage", "RBF SVM: letter"],
    FastPath.SVM_SAMPLED_START: ["SVM: letter", "SVM: shuttle"],
    FastPath.SVM_PREDICTED_STEP: ["SVM: satimage", "SVM: letter"],
    FastPath.SVM_LOW_RANK: ["SVM: letter", "Newton SVM: digits"],
}


@cache
def _data(name):
    return _SETS[name]() if name in _SETS else datasets.prepared(name)


def _fit(case):
    method, name = case.split(": ")
    model, (X, y) = _MODELS[method], _data(name)
    if method.endswith("path"):
        return book.regularization_path(model, X, y, alphas=30)
    return clone(model).fit(X, y)


def _fit_without(path, case):
    with turned_off(path):
        return _fit(case)


def main():
    print_header("Fast path", "Case", "With (s)", "Without (s)", "Worth")
    weak = []
    for path, cases in CASES.items():
        ratios = []
        for case in cases:
            try:
                _fit(case)
            except datasets.MissingData:
                print_line(path.name, case, "", "", "needs the real data")
                continue
            fits = (partial(_fit, case), partial(_fit_without, path, case))
            on, off = best_times(*((fit, always) for fit in fits))
            ratios.append(off / on)
            print_line(path.name, case, f"{on:.3g}", f"{off:.3g}", f"{off / on:.2f}×")
        if len(ratios) == len(cases) and np.max(ratios) < WORTH_KEEPING:
            weak.append(path.name)
    print("\nSaving under a tenth on all their cases:", ", ".join(weak) or "none")
