"""The textbook's linear models, multiclass reductions and class-imbalance methods.

The textbook is chapter 3 of Zhou Zhihua's *Machine Learning* (2016).
"""

from importlib import import_module
from typing import TYPE_CHECKING

from . import codes, exceptions, inference, links, metrics, plot, textbook
from .ecoc import ECOCClassifier
from .exceptions import (
    IndefiniteKernelWarning,
    SeparationWarning,
    SingularScatterWarning,
    UnseenLevelWarning,
)
from .glm import GeneralizedLinearModel
from .inference import Summary, summary
from .lda import FisherLDA
from .least_squares import LeastSquares, LogLinearRegression
from .links import Link
from .logit import NewtonLogit
from .path import RegularizationPath, regularization_path
from .rescaled import RescaledClassifier
from .softmax_margin import SoftmaxMarginClassifier
from .svm import CrammerSingerSVM

if TYPE_CHECKING:
    from .search import PathSearchCV
else:

    def __getattr__(name):
        """Load the search on first use, since it needs scikit-learn's internals."""
        if name not in ("PathSearchCV", "search"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        search = import_module(".search", __name__)
        return search if name == "search" else search.PathSearchCV

    def __dir__():
        return sorted({*globals(), *__all__})


__version__ = "0.2.0"

__all__ = [
    "CrammerSingerSVM",
    "ECOCClassifier",
    "FisherLDA",
    "GeneralizedLinearModel",
    "IndefiniteKernelWarning",
    "LeastSquares",
    "Link",
    "LogLinearRegression",
    "NewtonLogit",
    "PathSearchCV",
    "RegularizationPath",
    "RescaledClassifier",
    "SeparationWarning",
    "SingularScatterWarning",
    "SoftmaxMarginClassifier",
    "Summary",
    "UnseenLevelWarning",
    "codes",
    "exceptions",
    "inference",
    "links",
    "metrics",
    "plot",
    "regularization_path",
    "summary",
    "textbook",
]
