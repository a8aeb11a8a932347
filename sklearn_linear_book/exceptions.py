"""Warnings that this package raises beside scikit-learn's."""

from sklearn.exceptions import ConvergenceWarning

__all__ = [
    "IndefiniteKernelWarning",
    "SeparationWarning",
    "SingularScatterWarning",
    "UnseenLevelWarning",
]


class SeparationWarning(ConvergenceWarning):
    """Some columns predict some rows perfectly, so the likelihood has no maximum."""


class SingularScatterWarning(UserWarning):
    """In some direction the class means differ, but nothing varies within a class."""


class UnseenLevelWarning(UserWarning):
    """A factor has a level that the fit did not see, which gets the weight zero."""


class IndefiniteKernelWarning(UserWarning):
    """A kernel matrix has negative eigenvalues, so the SVM problem is not convex."""
