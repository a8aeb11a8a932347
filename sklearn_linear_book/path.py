"""A linear model's weights at each strength of its penalty."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar

from ._data.arrays import Array
from ._estimator.protocol import PreparedPath
from ._runtime.threads import borrow_blas_threads
from ._runtime.warn import warn
from ._validation.labels import listed
from ._validation.offsets import refuse_offset

__all__ = ["RegularizationPath", "regularization_path"]


@dataclass(frozen=True, eq=False)
class RegularizationPath:
    """What :func:`regularization_path` found. Each array has an entry per strength.

    Attributes
    ----------
    alphas : ndarray of shape (n_alphas,)
        The strengths, falling.
    coefs, intercepts : ndarray
        The estimator's ``coef_`` and ``intercept_``, behind a first axis.
    objectives : ndarray of shape (n_alphas,)
        The value of the objective that the estimator states.
    converged : ndarray of bool
    """

    alphas: Array
    coefs: Array
    intercepts: Array
    objectives: Array
    converged: Array


def regularization_path(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    alphas: Any = 50,
    sample_weight: Any = None,
    offset: Any = None,
) -> RegularizationPath:
    """Fit a linear estimator at each strength of its penalty, each from the last.

    Parameters
    ----------
    estimator : estimator
        ``NewtonLogit``, ``OrdinalLogit``, ``SoftmaxMarginClassifier``,
        ``GeneralizedLinearModel``, ``LeastSquares``, ``LogLinearRegression`` or a
        linear ``CrammerSingerSVM``. All its parameters hold, except for ``C`` or
        ``alpha``. It is not changed.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
    alphas : int or array-like, default=50
        The strengths, where ``alpha = 1 / C``; or how many, for a logarithmic grid from
        the data. With L1 that starts at the least strength that zeroes every penalised
        weight, and falls by a factor of 1,000, or 100 if X is wide. Any grid runs
        further if a small column needs that to get its weight.
    sample_weight : array-like of shape (n_samples,), default=None
        How many copies of each row to count.
    offset : array-like of shape (n_samples,), default=None
        For ``GeneralizedLinearModel``, as in its ``fit``.

    Returns
    -------
    path : RegularizationPath

    References
    ----------
    * Friedman, J., Hastie, T. and Tibshirani, R. (2010). Regularization paths for
      generalized linear models via coordinate descent. Journal of Statistical Software
      33(1), 1–22.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_linear_book import LeastSquares, regularization_path
    >>> X, y = load_diabetes(return_X_y=True)
    >>> path = regularization_path(LeastSquares(l1_ratio=1), X, y, alphas=4)
    >>> (path.coefs != 0).sum(axis=1).tolist()
    [0, 5, 8, 10]
    """
    name = type(estimator).__name__
    if not hasattr(estimator, "_path"):
        raise TypeError(
            f"regularization_path does not cover {name}. Pass one of this package's "
            "estimators that has C or alpha; of a Pipeline, the last step with the "
            "transformed X."
        )
    refuse_offset(estimator, offset)
    strengths = _check_alphas(alphas)
    if strengths is not None and not (strengths.all() or hasattr(estimator, "alpha")):
        raise ValueError(f"{name} needs a penalty. Leave 0 out of alphas.")
    model = clone(estimator)
    model._validate_params()
    with borrow_blas_threads():
        more = {} if offset is None else {"offset": offset}
        prepared: PreparedPath = model._path(X, y, sample_weight, **more)
        if strengths is None:
            strongest, weakest = prepared.strength_range()
            strengths = np.geomspace(strongest, weakest, alphas)
        # Each entry is copied into its place at once, so that none is held twice.
        stacks: list[Array] = []
        for k, entry in enumerate(prepared.path(strengths)):
            values = [np.asarray(value) for value in entry]
            if not stacks:
                stacks = [np.empty((len(strengths), *v.shape), v.dtype) for v in values]
            for stack, value in zip(stacks, values, strict=True):
                stack[k] = value
    result = RegularizationPath(strengths, *stacks)
    if not result.converged.all():
        warn(
            f"{name} did not converge at the strengths "
            f"{listed(strengths[~result.converged])}. A fit at one of them says why.",
            ConvergenceWarning,
        )
    return result


def _check_alphas(alphas: Any) -> Array | None:
    """The strengths, falling; None if only their number is given."""
    if isinstance(alphas, Integral):
        check_scalar(alphas, "alphas", Integral, min_val=1)
        return None
    strengths = np.asarray(alphas, dtype=np.float64)
    is_valid = np.isfinite(strengths) & (strengths >= 0)
    if strengths.ndim != 1 or not len(strengths) or not is_valid.all():
        raise ValueError(
            "alphas must be a whole number of strengths, or a list of finite strengths "
            f"of 0 or more; got {alphas!r}."
        )
    return np.sort(strengths)[::-1].copy()
