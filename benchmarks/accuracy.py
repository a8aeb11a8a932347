"""Test accuracy of codes × decodings, beside scikit-learn's multiclass wrappers."""

from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.multiclass import (
    OneVsOneClassifier,
    OneVsRestClassifier,
    OutputCodeClassifier,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_linear_book import ECOCClassifier

from . import datasets
from .tables import print_header, print_line

SETS = ("letter", "satimage", "pendigits")
CODES = ("ovr", "ovo", "discriminant", "dense", "sparse")
DECODINGS = ("hamming", "euclidean", "loss", "weighted_loss", "learned")


def figures(model, data):
    """Accuracy, and the log loss in brackets where there are probabilities."""
    X, y, X_test, y_test = data
    model = make_pipeline(StandardScaler(), model).fit(X, y)
    cell = f"{model.score(X_test, y_test):.3f}"
    if hasattr(model, "predict_proba"):
        cell += f" ({log_loss(y_test, model.predict_proba(X_test)):.2f})"
    return cell


def main():
    sets = {name: datasets.split(name) for name in SETS}
    print_header("Data", "Code", *DECODINGS)
    for name, data in sets.items():
        for code in CODES:
            options = {"code": code, "random_state": 0}
            models = [ECOCClassifier(decoding=d, **options) for d in DECODINGS]
            print_line(name, code, *(figures(model, data) for model in models))
    rivals = [
        OneVsRestClassifier(LogisticRegression(max_iter=1000)),
        OneVsOneClassifier(LogisticRegression(max_iter=1000)),
        OutputCodeClassifier(LogisticRegression(max_iter=1000), random_state=0),
    ]
    print()
    print_header("Data", *(type(model).__name__ for model in rivals))
    for name, data in sets.items():
        print_line(name, *(figures(model, data) for model in rivals))
