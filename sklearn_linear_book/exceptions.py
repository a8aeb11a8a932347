"""Warnings that this package raises beside scikit-learn's."""

__all__ = ["IndefiniteKernelWarning", "SingularScatterWarning"]


class SingularScatterWarning(UserWarning):
    """In some direction the class means differ, but nothing varies within a class."""


class IndefiniteKernelWarning(UserWarning):
    """A kernel matrix has negative eigenvalues, so the SVM problem is not convex."""
