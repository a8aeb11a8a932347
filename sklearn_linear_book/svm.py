"""The multiclass support vector machine of Crammer and Singer."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.callback import CallbackSupportMixin
from sklearn.utils import Tags, check_random_state

from ._data.arrays import Array, ArrayOrCSR
from ._data.rows import is_distributed
from ._estimator.fitting import fit_method
from ._estimator.prediction import Classifier, finite_scores, linear_scores
from ._estimator.progress import (
    ITERATION_CONSTRAINTS,
    History,
    Progress,
    store_history,
    with_all_columns,
)
from ._estimator.protocol import PathEntry, fitted_copy
from ._estimator.row_wise import lazy_on_dask
from ._estimator.sharing import Fits, Grid, Sharing
from ._estimator.training_rows import classification_rows
from ._model.losses import MultinomialLoss
from ._model.objective import Objective
from ._model.penalty import Penalty
from ._runtime.sklearn_private import Interval, StrOptions
from ._runtime.stop import Stop
from ._runtime.threads import borrow_blas_threads
from ._solver.solve import Problem
from ._solver.strengths import strength_range
from ._svm.kernels import Kernel
from ._svm.solve import SVMSettings
from ._svm.training import (
    PreparedSVM,
    PreparedWeights,
    SVMFit,
    kernel_grid,
    kernel_origin,
    scales_of,
)
from ._validation.by_label import check_margins
from ._validation.classes import CLASS_WEIGHT_CONSTRAINT, check_targets
from ._validation.factors import FACTOR_CONSTRAINTS
from ._validation.inputs import check_fitted_X, check_X
from ._validation.labels import listed

__all__ = ["CrammerSingerSVM"]


class CrammerSingerSVM(CallbackSupportMixin, Classifier):
    """A support vector machine that trains all classes in one problem.

    With scores ``f_k(x) = w_k·φ(x) + b_k`` it minimises::

        ½ Σ_k ‖w_k‖² + C Σ_i s_i max_k (Δ[y_i, k] + f_k(x_i) − f_{y_i}(x_i))

    Parameters
    ----------
    C : float, default=1.0
        The price of margin violations.
    kernel : {"linear", "rbf", "poly", "precomputed"} or callable, default="linear"
        As in ``SVC``. A callable takes two matrices of rows.
    gamma : float, "scale" or "auto", default="scale"
        For ``"rbf"`` and ``"poly"``. ``"scale"`` is one over ``n_features`` times the
        weighted variance of X, and ``"auto"`` one over ``n_features``.
    degree : int, default=3
        For ``"poly"``.
    coef0 : float, default=0.0
        For ``"poly"``.
    cost_matrix : array-like or DataFrame of shape (n_classes, n_classes), default=None
        The margins ``Δ[true, predicted]``. By default 1, with 0 on the diagonal.
    standardize : bool or array-like of shape (n_features,), default=False
        For the linear kernel: penalise the weights that the numbers, or those in a
        mask, would have at unit weighted variance. Levels are not scaled. ``coef_``
        stays in the units of X, and φ is that scaling.
    fit_intercept : bool, default=True
        Whether to fit ``b``, which is never penalised.
    class_weight : dict or "balanced", default=None
        A factor on the weights of each class's rows.
    solver : {"auto", "cvxpy", "newton", "coordinate"}, default="auto"
        ``"cvxpy"`` solves the quadratic program as written. ``"newton"`` suits up
        to a few thousand columns × classes, scaled or not. ``"coordinate"`` suits
        scaled, wide or sparse data and kernels. ``"auto"`` estimates which is
        quickest. Dask takes ``"newton"`` only.
    tol : float, default=1e-5
        The fit has converged when ``duality_gap_ <= tol``.
    max_iter : int, default=1000
        The most rounds, or for ``"cvxpy"`` Clarabel's iterations.
    warm_start : bool, default=False
        Start ``"newton"`` or ``"coordinate"`` from the previous fit, as along a path
        of ``C``. cvxpy's interior point has no use for a start.
    store_iterates : bool, default=False
        Keep ``coef`` and ``intercept`` after each round in ``history_``. With a
        kernel, ``coef`` holds the dual coefficients of all rows.
    cache_size : float, default=200
        Megabytes for kernel values in ``"coordinate"``.
    cvxpy_options : dict, default=None
        Another ``solver`` for cvxpy, or the solver's settings.
    random_state : int, RandomState instance or None, default=None
        The order in which ``"coordinate"`` visits rows. None is as 0, so that a fit
        can be repeated exactly.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The factors: a frame's text, category and enum columns, or columns by name,
        position or mask. Each level gets a weight. See :doc:`/frames`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        Only with the linear kernel.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    support_ : ndarray of shape (n_support,)
        The training rows with a multiplier. Not after a fit on Dask.
    dual_coef_ : ndarray of shape (1, n_support) or (n_classes, n_support)
        ``r_i``, with ``w_k = Σ_i r_ik φ(x_i)``. Only beside ``support_``.
    support_vectors_ : {ndarray, sparse matrix} of shape (n_support, n_features)
        Only where prediction needs them: with ``"rbf"``, ``"poly"`` or a callable.
    gamma_ : float
        Only beside ``support_vectors_``.
    objective_ : float
    duality_gap_ : float
        ``(primal − dual) / primal``: a bound on the share of ``objective_`` that
        could still be gained.
    solver_ : {"cvxpy", "newton", "coordinate"}
        The method that produced the returned coefficients.
    n_iter_ : int
    converged_ : bool
    history_ : dict of ndarray
        ``objective`` and ``duality_gap`` after each round; one entry for cvxpy. Those
        of ``"coordinate"`` are estimates until it converges.
    coef_names_ : ndarray of str
        A name for each column of ``coef_``: a number's, or ``factor_level``.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only when X had column names.

    Notes
    -----
    :func:`~sklearn_linear_book.textbook.crammer_singer_primal` and
    :func:`~sklearn_linear_book.textbook.crammer_singer_dual` state the two problems in
    cvxpy. The duality gap between them, on which every solver stops, is in
    ``_svm/problem.py``.

    References
    ----------
    * Crammer, K. and Singer, Y. (2001). On the algorithmic implementation of multiclass
      kernel-based vector machines. Journal of Machine Learning Research 2, 265–292.
    * Keerthi, S. S., Sundararajan, S., Chang, K.-W., Hsieh, C.-J. and Lin, C.-J.
      (2008). A sequential dual method for large scale multi-class linear SVMs.
      Proceedings of the 14th ACM SIGKDD International Conference on Knowledge Discovery
      and Data Mining.

    Examples
    --------
    >>> from sklearn_linear_book import CrammerSingerSVM
    >>> X, y = [[0], [1], [4], [5], [8], [9]], list("aabbcc")
    >>> CrammerSingerSVM().fit(X, y).predict([[0.5], [4.5], [8.5]]).tolist()
    ['a', 'b', 'c']
    """

    coef_: Array
    intercept_: Array
    support_: Array
    dual_coef_: Array
    support_vectors_: ArrayOrCSR
    gamma_: float
    history_: dict[str, Array]
    n_iter_: int
    converged_: bool

    _read_after_fit = ("kernel", "degree", "coef0")
    _parameter_constraints = {
        **FACTOR_CONSTRAINTS,
        **ITERATION_CONSTRAINTS,
        "C": [Interval(Real, 0, None, closed="neither")],
        "kernel": [StrOptions({"linear", "rbf", "poly", "precomputed"}), callable],
        "gamma": [
            StrOptions({"scale", "auto"}),
            Interval(Real, 0, None, closed="neither"),
        ],
        "degree": [Interval(Integral, 1, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "cost_matrix": ["array-like", None],
        "standardize": ["boolean", "array-like"],
        "class_weight": CLASS_WEIGHT_CONSTRAINT,
        "solver": [StrOptions({"auto", "cvxpy", "newton", "coordinate"})],
        "cache_size": [Interval(Real, 0, None, closed="neither")],
        "cvxpy_options": [dict, None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "linear",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        cost_matrix: Any = None,
        standardize: Any = False,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        solver: str = "auto",
        tol: float = 1e-5,
        max_iter: int = 1000,
        warm_start: bool = False,
        store_iterates: bool = False,
        cache_size: float = 200,
        cvxpy_options: dict[str, Any] | None = None,
        random_state: Any = None,
        categorical_features: Any = "from_dtype",
    ):
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.cost_matrix = cost_matrix
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.store_iterates = store_iterates
        self.cache_size = cache_size
        self.cvxpy_options = cvxpy_options
        self.random_state = random_state
        self.categorical_features = categorical_features

    @fit_method()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            With ``kernel="precomputed"``, of shape (n_samples, n_samples).
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            How many copies of each row to count.

        Returns
        -------
        self : object
        """
        prepared = self._prepare(X, y, sample_weight)

        start = prepared.start_from(self) if self.warm_start else None
        progress = Progress(self, X, y, sample_weight, prepared.kept)
        result = prepared.solve(self._settings(), start, progress)

        self._set_result(prepared, result)
        progress.finish()
        return self

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> PreparedWeights:
        if self.kernel != "linear" and np.any(self.standardize):
            raise ValueError(
                'standardize is for kernel="linear". For another kernel, put a '
                "StandardScaler in front."
            )
        if not is_distributed(X):
            X = check_X(self, X, reset=True)
            targets = check_targets(
                self, y, sample_weight, X.shape[0], self.class_weight
            )
            margins = check_margins(self.cost_matrix, targets.classes.labels)
            return PreparedSVM.of(self, X, targets, margins)
        if self.kernel != "linear":
            raise TypeError(
                "A kernel needs every pair of rows, and does not run on Dask. Use "
                'kernel="linear" on features from RBFSampler or Nystroem, or pass '
                "X.compute()."
            )
        if self.solver not in ("auto", "newton"):
            raise TypeError(
                f'solver="{self.solver}" does not run on Dask. Use "newton" or "auto".'
            )
        rows, classes = classification_rows(
            self, X, y, sample_weight, self.class_weight
        )
        margins = check_margins(self.cost_matrix, classes.labels)
        return PreparedWeights.of_rows(self, rows, classes, margins)

    def _upgrade_fitted_attributes(self) -> None:
        super()._upgrade_fitted_attributes()
        self.__dict__.setdefault("_column_scales", None)  # up to 0.2.0

    def _set_result(self, prepared: PreparedWeights, fit: SVMFit) -> None:
        result = fit.result
        self._store_input(prepared.columns)
        self._column_scales = prepared.column_scales()
        for name in ("coef_", "support_", "dual_coef_", "support_vectors_", "gamma_"):
            self.__dict__.pop(name, None)
        model = prepared.attributes(result.solution)
        self.__dict__.update(with_all_columns(model, prepared.kept))
        self.objective_ = result.solution.objective
        self.duality_gap_ = result.solution.gap
        self.solver_ = result.solver
        advice = "" if result.stop is Stop.CONVERGED else self._advice(prepared)
        store_history(self, fit.history, result.stop, advice, result.n_iter)

    def _path(self, X: Any, y: Any, sample_weight: Any) -> "_SVMPath":
        if self.kernel != "linear":
            raise ValueError(
                'A path is of the weights, which only kernel="linear" has. Use that, '
                "or fit each C with warm_start=True."
            )
        return _SVMPath(self, (X, y, sample_weight))

    def _sharing(self) -> Sharing:
        return Sharing(("C",), _warm_fits, self._grid)

    @borrow_blas_threads()
    def _grid(self, X: Any, y: Any, sample_weight: Any = None) -> Grid:
        if self.kernel != "linear":
            prepared = copy(self)._prepare(X, y, sample_weight)
            assert isinstance(prepared, PreparedSVM)  # No kernel runs on Dask.
            return kernel_grid(prepared.problem.kernel_matrix)
        path = _SVMPath(copy(self), (X, y, sample_weight))
        strongest, weakest = path.strength_range()
        # The last power of ten would change the model least, and take the longest.
        return Grid.of_strengths("C", (strongest, 10 * weakest))

    def _advice(self, prepared: PreparedWeights) -> str:
        """What to try after a fit that has stopped short."""
        columns = "the columns"
        if len(large := prepared.large_columns()):
            columns = f"the large columns {listed(prepared.columns.named(large))}"
        other = "" if self.solver_ == "newton" else ', or try solver="newton"'
        return (
            f"scale {columns}, or lower C{other}. The best model seen is kept; its "
            f"gap is {self.duality_gap_:.1e}"
        )

    def _settings(self) -> SVMSettings:
        if self.cvxpy_options and self.solver != "cvxpy":
            raise ValueError(
                f'cvxpy_options would be ignored with solver="{self.solver}". Set '
                'solver="cvxpy", or drop the options.'
            )
        return SVMSettings(
            self.solver,
            self.tol,
            self.max_iter,
            check_random_state(self.random_state or 0),
            self.cache_size * 2**20,
            self.cvxpy_options or {},
        )

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """Compute the scores ``f_k(x)``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            With ``kernel="precomputed"``, the kernel against the training rows.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes), or (n_samples,)
            With two classes, the score of ``classes_[1]`` less that of the other.
        """
        X = check_fitted_X(self, X)
        if hasattr(self, "coef_"):
            scores = linear_scores(X, self.coef_, self.intercept_)
        elif hasattr(self, "support_vectors_"):
            fitted = self._as_fitted()
            kernel = Kernel(fitted.kernel, self.gamma_, fitted.degree, fitted.coef0)
            vectors = self.support_vectors_
            if sparse.issparse(X) and callable(kernel.kind):
                vectors = sparse.csr_array(vectors)
            origin = kernel_origin(kernel.kind, vectors)
            scores = kernel.expand(X, vectors, self.dual_coef_.T, origin)
            scores += self.intercept_
        else:
            scores = X[:, self.support_] @ self.dual_coef_.T + self.intercept_
        return finite_scores(scores[:, 0] if scores.shape[1] == 1 else scores)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


def _warm_fits(
    models: Sequence[CrammerSingerSVM], X: Any, y: Any, sample_weight: Any = None
) -> Fits:
    """A search's SVMs, each started from the one before if that has converged."""
    last: CrammerSingerSVM | None = None
    prepared: PreparedWeights | None = None
    for model in models:
        with borrow_blas_threads():
            if isinstance(prepared, PreparedSVM):
                prepared = prepared.with_C(model.C)
            else:  # On Dask, C is part of each chunk's problem.
                prepared = copy(model)._prepare(X, y, sample_weight)
            start = prepared.start_from(last) if last and last.converged_ else None
            history = History(prepared.kept, model.store_iterates)
            result = prepared.solve(model._settings(), start, history)
            last = fitted_copy(model, prepared, result)
        yield last


@dataclass(frozen=True)
class _SVMPath:
    """C is part of an SVM's prepared problem, so its path is a series of warm fits."""

    svm: CrammerSingerSVM
    data: tuple[Any, Any, Any]

    def strength_range(self) -> tuple[float, float]:
        """The logit's range of penalties, since its loss has the hinge's scale."""
        X, y, sample_weight = self.data
        svm = self.svm
        rows, classes = classification_rows(svm, X, y, sample_weight, svm.class_weight)
        loss = MultinomialLoss(len(classes.live))
        scale = scales_of(svm, rows)
        penalty = Penalty(ridge=1.0 if scale is None else scale**2)
        objective = Objective.of(rows, loss, penalty, svm.fit_intercept)
        objective = objective.without_empty_columns()
        # The hinge predicts no rare class until the weights are all but full-grown.
        return strength_range(Problem(objective, np.zeros(objective.size)), reach=100)

    def path(self, strengths: Array) -> Iterator[PathEntry]:
        for strength in strengths:
            svm = self.svm.set_params(C=1 / strength, warm_start=True).fit(*self.data)
            yield PathEntry(svm.coef_, svm.intercept_, svm.objective_, svm.converged_)
