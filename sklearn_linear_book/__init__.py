"""The textbook's linear models, multiclass reductions and class-imbalance methods."""

from .logit import NewtonLogit

__version__ = "0.1.0"

__all__ = ["NewtonLogit"]
