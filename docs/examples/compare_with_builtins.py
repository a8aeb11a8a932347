"""
Beside the built-ins
====================

Tune seven estimators by ``PathSearchCV``, and their counterparts in scikit-learn by
``GridSearchCV``, with the same grids and folds, on data that comes with scikit-learn.
Ours take each frame as it is, and the built-ins get an encoder and a scaler in front.
The score is on held-out rows. The time is that of the whole search, with its refit.
"""

import time
import warnings

from sklearn.base import is_classifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import GammaRegressor, LogisticRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    TunedThresholdClassifierCV,
    train_test_split,
)
from sklearn.multiclass import OutputCodeClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from sklearn_linear_book import (
    CrammerSingerSVM,
    ECOCClassifier,
    FisherLDA,
    GeneralizedLinearModel,
    LeastSquares,
    NewtonLogit,
    PathSearchCV,
    RescaledClassifier,
)

AS_FRAME = {"return_X_y": True, "as_frame": True}
digits, labels = load_digits(**AS_FRAME)
patients, progression = load_diabetes(scaled=False, **AS_FRAME)
DATA = {
    "breast cancer": load_breast_cancer(**AS_FRAME),
    "wine": load_wine(**AS_FRAME),
    "digits": (digits, labels),
    "digit 8 or not": (digits, labels == 8),
    "diabetes": (patients.astype({"sex": "category"}), progression),
}
C, logit = [0.01, 0.1, 1, 10], NewtonLogit(standardize=True)
CONTESTS = [
    ("breast cancer", "accuracy", {"C": C}, logit, LogisticRegression()),
    (
        "wine",
        "accuracy",
        {"shrinkage": [None, 0.1, "auto"]},
        FisherLDA(),
        LinearDiscriminantAnalysis(solver="lsqr"),
    ),
    (
        "digits",
        "accuracy",
        {"C": C},
        CrammerSingerSVM(standardize=True),
        LinearSVC(multi_class="crammer_singer", random_state=0),
    ),
    (
        "digits",
        "accuracy",
        {"estimator__C": C},
        # The built-in has no probabilities, so ours skips the five fits that
        # calibrate its own. They change no prediction.
        ECOCClassifier(logit, cv=None, random_state=0),
        OutputCodeClassifier(LogisticRegression(), code_size=5, random_state=0),
    ),
    (
        "digit 8 or not",
        "balanced_accuracy",
        {"estimator__C": C},
        RescaledClassifier(logit),
        TunedThresholdClassifierCV(LogisticRegression()),
    ),
    (
        "diabetes",
        "r2",
        {"alpha": [0.1, 10, 100]},
        LeastSquares(standardize=True),
        Ridge(),
    ),
    # The two scale alpha differently, so both go without.
    (
        "diabetes",
        "r2",
        {"alpha": [0]},
        GeneralizedLinearModel(family="gamma"),
        GammaRegressor(),
    ),
]


def tune(kind, model, grid, data, scoring):
    X, y = DATA[data]
    strata = y if is_classifier(model) else None
    X, X_test, y, y_test = train_test_split(X, y, stratify=strata, random_state=0)
    if kind is GridSearchCV:
        factors = (OneHotEncoder(), make_column_selector(dtype_include="category"))
        encode = make_column_transformer(factors, remainder=StandardScaler())
        model = Pipeline([("encode", encode), ("model", model)])
        grid = {f"model__{name}": values for name, values in grid.items()}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        start = time.perf_counter()
        search = kind(model, grid, scoring=scoring, cv=3).fit(X, y)
        seconds = time.perf_counter() - start
    has_failed = any(issubclass(each.category, ConvergenceWarning) for each in caught)
    remark = "some fits did not converge" if has_failed else ""
    return search.score(X_test, y_test), seconds, remark


lines = []
for number, (data, scoring, grid, *models) in enumerate(CONTESTS, 1):
    for kind, model in zip([PathSearchCV, GridSearchCV], models, strict=True):
        name = type(model).__name__
        print(f"[{number}/{len(CONTESTS)}] tuning {name} on {data}", flush=True)
        score, seconds, remark = tune(kind, model, grid, data, scoring)
        lines.append(
            f"{data:16}{name:28}{scoring:19}{score:6.3f}{seconds:12.3f}  {remark}"
        )

print(f"\n{'data':16}{'estimator':28}{'metric':19}{'score':>6}{'search (s)':>12}")
print("\n".join(line.rstrip() for line in lines))
