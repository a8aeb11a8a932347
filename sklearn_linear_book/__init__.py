"""The textbook's linear models, multiclass reductions and class-imbalance methods."""

from . import codes, exceptions, metrics
from .ecoc import ECOCClassifier
from .exceptions import IndefiniteKernelWarning, SingularScatterWarning
from .lda import FisherLDA
from .logit import NewtonLogit
from .rescaled import RescaledClassifier
from .softmax_margin import SoftmaxMarginClassifier
from .svm import CrammerSingerSVM

__version__ = "0.1.0"

__all__ = [
    "CrammerSingerSVM",
    "ECOCClassifier",
    "FisherLDA",
    "IndefiniteKernelWarning",
    "NewtonLogit",
    "RescaledClassifier",
    "SingularScatterWarning",
    "SoftmaxMarginClassifier",
    "codes",
    "exceptions",
    "metrics",
]
