"""Fisher's linear discriminant."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ._data.arrays import Array
from ._data.memory_rows import MemoryRows
from ._data.rows import Rows
from ._estimator.columns import InputColumns, KeptColumns
from ._estimator.fitting import fit_method
from ._estimator.prediction import LinearClassifier, SoftmaxProbabilities, linear_scores
from ._estimator.protocol import fitted_copy
from ._estimator.row_wise import lazy_on_dask
from ._estimator.sharing import Fits, Grid, Sharing
from ._estimator.training_rows import batch_rows, classification_rows
from ._moments.fisher import ROW_SPACE_FROM, Discriminant, discriminant
from ._moments.moments import (
    AnyMoments,
    Moments,
    RootMoments,
    merged,
    overall_mean,
    sum_moments,
)
from ._runtime.limits import require_side
from ._runtime.sklearn_private import Interval, StrOptions
from ._runtime.threads import borrow_blas_threads
from ._runtime.warn import warn
from ._validation.by_label import check_prior, refuse_ambiguous_order
from ._validation.classes import as_stored
from ._validation.factors import FACTOR_CONSTRAINTS
from ._validation.inputs import check_fitted_X
from .exceptions import SingularScatterWarning

__all__ = ["FisherLDA"]

# A search tries these by default. Under strong correlations even the least one matters.
_SHRINKAGES = np.array(
    [1, 0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.03, 0.01, 3e-3, 1e-3, 1e-4, 0]
)
_TOO_WIDE = "Reduce the columns first, with TruncatedSVD, or use NewtonLogit."


@dataclass(frozen=True)
class _Result:
    """The moments of the classes on the kept columns, and their discriminant."""

    moments: AnyMoments
    model: Discriminant

    @classmethod
    def of(
        cls, moments: AnyMoments, shrinkage: float | str | None, unbiased: bool
    ) -> Self:
        n = moments.count.sum()
        spare = n - np.count_nonzero(moments.count)
        # Early batches may have no more rows than classes. S_w is then zero.
        divisor = spare if unbiased and spare > 0 else n
        return cls(moments, discriminant(moments, shrinkage, divisor))


@dataclass(frozen=True)
class _Prepared:
    columns: InputColumns
    kept: KeptColumns
    rows: Rows  # They have the kept columns, and their y indexes `labels`.
    labels: Array
    _summed: dict[bool, AnyMoments] = field(default_factory=dict)

    def moments(self, as_root: bool) -> AnyMoments:
        """Each form takes one pass over the rows, however many fits ask for it."""
        if as_root not in self._summed:
            self._summed[as_root] = _class_moments(self.rows, len(self.labels), as_root)
        return self._summed[as_root]

    def solve(self, shrinkage: float | str | None, unbiased: bool) -> _Result:
        """From the scatter, or from its root if squaring has lost too many digits."""
        is_wide = _is_wide(self.rows)
        result = self.solve_moments(self.moments(is_wide), shrinkage, unbiased)
        if result.model.is_ill_conditioned and not is_wide:
            return self.solve_moments(self.moments(True), shrinkage, unbiased)
        return result

    @staticmethod
    def solve_moments(
        moments: AnyMoments, shrinkage: float | str | None, unbiased: bool
    ) -> _Result:
        """For the moments of all rows, where no later batch will add to the counts."""
        if unbiased and moments.count.sum() <= np.count_nonzero(moments.count):
            raise ValueError(
                "unbiased=True divides by n - n_classes, which is not positive here. "
                "Weights count rows, so scale them up, or use unbiased=False."
            )
        return _Result.of(moments, shrinkage, unbiased)


class FisherLDA(
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    SoftmaxProbabilities,
    LinearClassifier,
):
    """Fisher's linear discriminant, as a classifier and as a transformer.

    From the scatter within and between classes::

        S_w = Σ_k Σ_{x in k} (x − μ_k)(x − μ_k)ᵀ
        S_b = Σ_k m_k (μ_k − μ)(μ_k − μ)ᵀ

    ``transform`` projects on the solutions of ``S_b w = λ S_w w``, and ``predict``
    is the Gaussian Bayes rule with the pooled covariance ``S_w / n``.

    Parameters
    ----------
    n_components : int, default=None
        Directions for ``transform``, at most ``min(n_classes − 1, n_features)``. By
        default, all in which the class means differ. Any asked for beyond those are
        zero.
    priors : array-like of shape (n_classes,) or dict, default=None
        Class shares at prediction time; by default those in y. They move the
        intercept only.
    shrinkage : float in [0, 1] or "auto", default=None
        How far to shrink the pooled correlations towards zero. ``"auto"`` is the
        oracle approximating (OAS) estimate.
    criterion : {"eigen", "trace_ratio"}, default="eigen"
        ``"eigen"`` maximises ``tr((WᵀS_wW)⁻¹ WᵀS_bW)``. ``"trace_ratio"`` maximises
        ``tr(WᵀS_bW) / tr(WᵀS_wW)`` over orthonormal W. Only ``transform`` depends
        on it.
    unbiased : bool, default=False
        Divide ``S_w`` by ``n − n_classes`` in place of ``n``.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The factors: a frame's text, category and enum columns, or columns by name,
        position or mask. Each level gets a weight. See :doc:`/frames`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    class_count_ : ndarray of shape (n_classes,)
        Each class's sum of weights.
    priors_ : ndarray of shape (n_classes,)
    means_ : ndarray of shape (n_classes, n_features)
    xbar_ : ndarray of shape (n_features,)
        The overall mean, which ``transform`` subtracts.
    scalings_ : ndarray of shape (n_features, n_components)
        The directions: of pooled variance 1 for ``"eigen"``, and of length 1 for
        ``"trace_ratio"``.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each direction's share of the scatter between classes.
    shrinkage_ : float
    coef_names_ : ndarray of str
        A name for each column of ``coef_``: a number's, or ``factor_level``.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only when X had column names.

    Notes
    -----
    :func:`~sklearn_linear_book.textbook.fisher_discriminant` and
    :func:`~sklearn_linear_book.textbook.gaussian_bayes_rule` are the plain forms. This
    estimator sums the scatter in ``_moments/moments.py``, and solves in
    ``_moments/fisher.py``.

    References
    ----------
    * Zhou, Z.-H. (2016). Machine Learning. Tsinghua University Press. Section 3.4.
    * Fisher, R. A. (1936). The use of multiple measurements in taxonomic problems.
      Annals of Eugenics 7, 179–188.
    * Chen, Y., Wiesel, A., Eldar, Y. C. and Hero, A. O. (2010). Shrinkage algorithms
      for MMSE covariance estimation. IEEE Transactions on Signal Processing 58,
      5016–5029.
    * Wang, H., Yan, S., Xu, D., Tang, X. and Huang, T. (2007). Trace ratio vs. ratio
      trace for dimensionality reduction. IEEE Conference on Computer Vision and Pattern
      Recognition, 1–8.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_linear_book import FisherLDA
    >>> X, y = load_iris(return_X_y=True)
    >>> lda = FisherLDA().fit(X, y)
    >>> lda.score(X, y), lda.transform(X).shape
    (0.98, (150, 2))
    """

    # The columns that `_scatter` covers. It is set only if empty ones were left out.
    _scatter_columns: Array | None = None

    _parameter_constraints = {
        **FACTOR_CONSTRAINTS,
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "priors": ["array-like", dict, None],
        "shrinkage": [Interval(Real, 0, 1, closed="both"), StrOptions({"auto"}), None],
        "criterion": [StrOptions({"eigen", "trace_ratio"})],
        "unbiased": ["boolean"],
    }

    def __init__(
        self,
        *,
        n_components: int | None = None,
        priors: Any = None,
        shrinkage: float | str | None = None,
        criterion: str = "eigen",
        unbiased: bool = False,
        categorical_features: Any = "from_dtype",
    ):
        self.n_components = n_components
        self.priors = priors
        self.shrinkage = shrinkage
        self.criterion = criterion
        self.unbiased = unbiased
        self.categorical_features = categorical_features

    @fit_method()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model in one pass over the rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            How many copies of each row to count.

        Returns
        -------
        self : object
        """
        prepared = self._prepare(X, y, sample_weight)
        result = prepared.solve(self.shrinkage, self.unbiased)
        self._set_result(prepared, result)
        return self

    @fit_method()
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Add a batch of rows. Any split into batches gives the model of ``fit``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        classes : array-like of shape (n_classes,), default=None
            All the labels that will occur. The first call needs it.
        sample_weight : array-like of shape (n_samples,), default=None
            How many copies of each row to count.

        Returns
        -------
        self : object
        """
        is_first = not hasattr(self, "classes_")
        rows, labels = batch_rows(self, X, y, classes, sample_weight)
        if rows.n_rows == 0:
            return self
        columns, kept = InputColumns.seen_by(self), KeptColumns(rows.n_features)
        batch = _Prepared(columns, kept, rows, labels)
        as_root = _is_wide(rows) if is_first else self._scatter_is_root
        earlier = None if is_first else self._moments()
        moments = merged(earlier, batch.moments(as_root))
        result = _Result.of(moments, self.shrinkage, self.unbiased)
        if result.model.is_singular and not (as_root or result.model.shrinkage):
            # A later batch may need a direction that is too thin for the scatter, and
            # these rows cannot be read again then.
            moments = merged(earlier, batch.moments(as_root=True))
            result = _Result.of(moments, self.shrinkage, self.unbiased)
        self._set_result(batch, result, is_batch=True)
        return self

    @lazy_on_dask
    def transform(self, X: Any) -> Array:
        """Project on the Fisher directions.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        projection : ndarray of shape (n_samples, n_components)
        """
        X = check_fitted_X(self, X)
        return linear_scores(X, self.scalings_.T, -self.xbar_ @ self.scalings_)

    @property
    def within_scatter_(self) -> Array:
        """``S_w``, of shape (n_features, n_features)."""
        check_is_fitted(self)
        moments = self._moments("Use scalings_ or coef_.")
        if isinstance(moments, Moments):
            return moments.scatter
        return _scatter_from_root(moments.root)

    @property
    def between_scatter_(self) -> Array:
        """``S_b``, of shape (n_features, n_features)."""
        check_is_fitted(self)
        _, deviations = overall_mean(self.class_count_, self.means_)
        return _scatter_from_root(np.sqrt(self.class_count_)[:, None] * deviations)

    @property
    def total_scatter_(self) -> Array:
        """``S_w + S_b``."""
        return self.within_scatter_ + self.between_scatter_

    def _sharing(self) -> Sharing:
        grid = Grid("shrinkage", _SHRINKAGES, can_extend=False)
        return Sharing(
            # The factors decide which columns there are, and so change the moments.
            self._parameter_constraints.keys() - FACTOR_CONSTRAINTS.keys(),
            _fits_from_shared_moments,
            lambda *data, **metadata: grid,
            reads_in_place=True,
        )

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> _Prepared:
        rows, classes = classification_rows(self, X, y, sample_weight, live_only=False)
        # Shrinkage acts on correlations, so an empty column has no part in it either.
        kept = KeptColumns.worth_keeping(rows.used_columns())
        if kept.indices is not None:
            rows = rows.on_columns(kept.indices)
        return _Prepared(InputColumns.seen_by(self), kept, rows, classes.labels)

    def _set_result(
        self, prepared: _Prepared, result: _Result, is_batch: bool = False
    ) -> None:
        model, kept = result.model, prepared.kept
        self._store_input(prepared.columns)
        self.classes_ = prepared.labels
        self._store_moments(result.moments, kept)
        self.xbar_, self.shrinkage_ = kept.widen(model.centre), model.shrinkage
        self._store_rule(model, kept)
        self._store_directions(model, kept)
        if model.n_floored and not is_batch:  # A later batch may bring the variation.
            warn(
                "In some direction the classes differ but no class varies, so "
                "FisherLDA separates them there perfectly. If that is an accident of "
                'too few rows, shrinkage="auto" may generalise better.',
                SingularScatterWarning,
            )
        if model.is_ill_conditioned:
            warn(
                "The class means differ between columns so nearly collinear that "
                "FisherLDA left the direction out. Replace one such column by their "
                'difference, or set shrinkage="auto", as kernel features need.',
                SingularScatterWarning,
            )

    def _store_moments(self, moments: AnyMoments, kept: KeptColumns) -> None:
        self.class_count_, self.means_ = moments.count, kept.widen(moments.mean)
        self._scatter_is_root = isinstance(moments, RootMoments)
        self._scatter = (
            moments.principal_root()
            if isinstance(moments, RootMoments)
            else moments.scatter
        )
        self.__dict__.pop("_scatter_columns", None)
        if kept.indices is not None:
            self._scatter_columns = kept.indices

    def _moments(self, advice: str = _TOO_WIDE) -> AnyMoments:
        """The stored moments, on all columns."""
        kept = KeptColumns(self.means_.shape[1], self._scatter_columns)
        count, mean, scatter = self.class_count_, self.means_, self._scatter
        if kept.indices is not None:
            require_side(kept.n_given, "The scatter matrix", advice)
        if self._scatter_is_root:
            return RootMoments(count, mean, kept.widen(scatter))
        return Moments(count, mean, kept.widen(kept.widen(scatter).T).T)

    def _store_rule(self, model: Discriminant, kept: KeptColumns) -> None:
        priors = model.shares
        if self.priors is not None:
            priors = check_prior(self.priors, self.classes_, "priors") * (priors > 0)
            if not priors.any():
                raise ValueError(
                    "priors gives no share to any class that has rows. Give them one."
                )
        self.priors_ = priors / priors.sum()
        coef, intercept = model.bayes_rule()
        with np.errstate(divide="ignore"):
            intercept += np.log(self.priors_)
        self.coef_, self.intercept_ = kept.widen(as_stored(coef)), as_stored(intercept)

    def _store_directions(self, model: Discriminant, kept: KeptColumns) -> None:
        most = min(len(self.classes_) - 1, kept.n_given)
        if self.n_components is not None and self.n_components > most:
            raise ValueError(
                f"n_components={self.n_components} is more than min(n_classes - 1, "
                f"n_features) = {most}. Ask for at most {most}."
            )
        directions, spread = model.eigen_directions()
        total = spread.sum()
        width = self.n_components or max(len(spread), 1)
        directions, spread = directions[:, :width], spread[:width]
        if self.criterion == "trace_ratio" and len(spread):
            directions = model.trace_ratio_directions(directions)
            spread = model.spread_along(directions)
            total = model.shares @ (model.deviations**2).sum(axis=1)
        self.scalings_ = np.zeros((kept.n_given, width))
        self.scalings_[kept.as_given(np.arange(kept.count)), : len(spread)] = directions
        self.explained_variance_ratio_ = np.zeros(width)
        self.explained_variance_ratio_[: len(spread)] = spread / total
        self._n_features_out = width


def _fits_from_shared_moments(
    models: Sequence[FisherLDA], X: Any, y: Any, sample_weight: Any = None
) -> Fits:
    with borrow_blas_threads():
        prepared = copy(models[0])._prepare(X, y, sample_weight)
        for model in models:
            # `_prepare` has checked only the priors of the first model.
            refuse_ambiguous_order(vars(model), y, prepared.labels)
            result = prepared.solve(model.shrinkage, model.unbiased)
            yield fitted_copy(model, prepared, result)


def _is_wide(rows: Rows) -> bool:
    """Whether to solve in the space of the rows, from a root of the scatter."""
    is_dense_here = isinstance(rows, MemoryRows) and not rows.is_sparse
    return is_dense_here and rows.n_features > max(2 * rows.n_rows, ROW_SPACE_FROM)


def _class_moments(rows: Rows, n_classes: int, as_root: bool) -> AnyMoments:
    if not as_root:
        require_side(rows.n_features, "The scatter matrix", _TOO_WIDE)
    return sum_moments(rows, n_classes, as_root)


def _scatter_from_root(root: Array) -> Array:
    require_side(root.shape[1], "The scatter matrix", "Use scalings_ or coef_.")
    return root.T @ root
