"""The textbook's linear models, multiclass reductions and class-imbalance methods."""

from .lda import FisherLDA
from .logit import NewtonLogit
from .svm import CrammerSingerSVM

__version__ = "0.1.0"

__all__ = ["CrammerSingerSVM", "FisherLDA", "NewtonLogit"]
