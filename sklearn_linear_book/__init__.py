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
from .ordinal import OrdinalLogit
from .path import RegularizationPath, regularization_path
from .rescaled import RescaledClassifier
from .softmax_margin import SoftmaxMarginClassifier
from .svm import CrammerSingerSVM

if TYPE_CHECKING:
    from .formula import FormulaTransformer
    from .search import PathSearchCV
else:
    # The search needs scikit-learn's internals, and formulas need an extra.
    _ON_FIRST_USE = {"formula": "FormulaTransformer", "search": "PathSearchCV"}

    def __getattr__(name):
        for own, public in _ON_FIRST_USE.items():
            if name in (own, public):
                module = import_module(f".{own}", __name__)
                return module if name == own else getattr(module, public)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})


__version__ = "0.3.0"

__all__ = [
    "CrammerSingerSVM",
    "ECOCClassifier",
    "FisherLDA",
    "FormulaTransformer",
    "GeneralizedLinearModel",
    "IndefiniteKernelWarning",
    "LeastSquares",
    "Link",
    "LogLinearRegression",
    "NewtonLogit",
    "OrdinalLogit",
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
