"""Predictions from scores, shared by the classifiers."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, gen_batches, indexable
from sklearn.utils.validation import check_is_fitted

from .._data.arrays import Array, ArrayOrCSR, dense
from .._data.storage import as_matrix
from .._native import elementwise
from .._runtime.sklearn_private import safe_indexing
from .._validation.factors import design_names
from .._validation.inputs import check_fitted_X, check_weights, require_some_weight
from .._validation.labels import label_array
from .._validation.sparse_format import well_formed
from .columns import InputColumns, KeptColumns
from .fitted_state import Estimator
from .row_wise import lazy_on_dask, sum_by_rows

_BATCH_SCORES = 2**21  # `predict` holds this many scores at once, which take 16 MB.
RULED_OUT_LOGIT = 1000.0  # A class that is so far behind has a probability of just 0.


@dataclass(frozen=True)
class GivenScores:
    """Rows whose scores w·x + b are known. A linear model takes them in place of X.

    Leave-one-out gives each row the scores of another fit, and leaves it to the model
    to turn them into classes, probabilities or means.
    """

    values: Array
    offset: Array | None = None  # The rows' values in the model's offset column.

    def take(self, rows: Array) -> "GivenScores":
        offset = None if self.offset is None else self.offset[rows]
        return GivenScores(self.values[rows], offset)


def linear_scores(X: ArrayOrCSR, coef: Array, intercept: Array | float) -> Array:
    """X coefᵀ + intercept in float64, without a float64 copy of all of X."""
    has_several = isinstance(coef, np.ndarray) and coef.ndim == 2 and len(coef) > 1
    if has_several and sparse.issparse(X) and coef.size > max(8 * X.size, 2**17):
        # SciPy would copy all of coefᵀ, which takes longer here than the product.
        matrix = as_matrix(X)
        kept = KeptColumns.worth_keeping(matrix.used_columns())
        X, coef = kept.of(matrix).values, kept.narrow(coef)
    if sparse.issparse(X) or X.dtype == np.float64:
        return dense(X @ coef.T) + intercept
    batches = gen_batches(len(X), max(2**19 // max(X.shape[1], 1), 1))
    return np.concatenate([X[rows] @ coef.T for rows in batches]) + intercept


def finite_scores(scores: Array) -> Array:
    """A class that is ruled out gets a score far below the rest, in place of −inf.

    Calibration and stacking need finite scores. `scores` may be overwritten.
    """
    if not (is_ruled_out := np.isinf(scores)).any():
        return scores
    if scores.ndim == 1:
        return np.where(is_ruled_out, np.copysign(RULED_OUT_LOGIT, scores), scores)
    least = scores.min(axis=1, keepdims=True, where=~is_ruled_out, initial=0.0)
    np.copyto(scores, 2 * least - RULED_OUT_LOGIT, where=scores == -np.inf)
    return scores


def log_probabilities(scores: Array) -> Array:
    """Log-softmax of class scores, or of two classes' log odds."""
    if scores.ndim == 1:
        of_likelier = -np.log1p(np.exp(-np.abs(scores)))
        return of_likelier[:, None] + np.column_stack([-scores, scores]).clip(max=0.0)
    return log_softmax(scores, axis=1)


def probabilities(scores: Array) -> Array:
    """Softmax of class scores, or of two classes' log odds."""
    if scores.ndim == 1:
        odds = np.empty((len(scores), 2))
        np.minimum(-scores, 0.0, out=odds[:, 0])
        np.minimum(scores, 0.0, out=odds[:, 1])
        total = elementwise.exp(odds)[:, 0] + odds[:, 1]
        odds[:, 0] /= total
        odds[:, 1] /= total
        return odds
    # In column-major order, NumPy vectorises the maximum and the sum over few classes.
    odds = np.array(scores, np.float64, order="F")
    odds -= odds.max(axis=1, keepdims=True)
    elementwise.exp(odds)
    odds /= odds.sum(axis=1, keepdims=True)
    return np.ascontiguousarray(odds)


class LinearModel(Estimator):
    """A model whose predictions all follow from the scores w·x + b."""

    coef_: Array
    intercept_: Array

    @property
    def coef_names_(self) -> Array:
        """A name for each column of ``coef_``, as ``OneHotEncoder`` would give it."""
        check_is_fitted(self)
        columns = InputColumns.seen_by(self)
        return np.array(design_names(columns.factors, columns.all_names), dtype=object)

    def _scores(self, X: ArrayOrCSR | GivenScores) -> Array:
        """w·x + b as a new array, for an X that has been checked."""
        if isinstance(X, GivenScores):
            return X.values.copy()
        return linear_scores(X, self._weights(), self.intercept_)

    def _weights(self) -> Array:
        """The coefficients of the columns that a checked X has."""
        return self.coef_

    @lazy_on_dask
    def _linear_predictor(self, X: Any) -> Array:
        """w·x + b for the user's X, without any offset."""
        is_given = isinstance(X, GivenScores)
        return self._scores(X if is_given else check_fitted_X(self, X))


class Classifier(ClassifierMixin, Estimator):
    """A classifier that predicts the argmax of its `decision_function`."""

    classes_: Array

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """Predict the class with the highest score.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        """
        check_is_fitted(self)
        shape = (len(X),) if isinstance(X, list | tuple) else getattr(X, "shape", ())
        # Batches bound the memory of the scores. Each has at least as many rows as X
        # has columns, or else reading the weights would take most of the time.
        width = getattr(self, "n_features_in_", 1)
        size = max(_BATCH_SCORES // len(self.classes_), width)
        if not shape or shape[0] <= size:
            return self._best_class(X)
        (X,) = indexable(well_formed(X))
        batches = (safe_indexing(X, rows) for rows in gen_batches(shape[0], size))
        return np.concatenate([self._best_class(batch) for batch in batches])

    def _best_class(self, X: Any) -> Array:
        scores = self.decision_function(X)
        best = (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows that are predicted correctly.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        accuracy : float
        """
        right, total = sum_by_rows(self._count_right, X, y=y, weight=sample_weight)
        require_some_weight(total)
        return float(right / total)

    def _count_right(self, X: Any, y: Any, weight: Any) -> tuple[float, float]:
        """The weight of the rows that are predicted correctly, and that of all."""
        y, predicted = label_array(y), self.predict(X)
        weight = check_weights(weight, len(y), allow_zero=True)
        if not weight.any():
            return 0.0, 0.0
        if all(a.dtype == object and not isinstance(a[0], str) for a in (y, predicted)):
            # scikit-learn's metrics refuse such labels as the intervals of `pd.cut`.
            return weight @ (y == predicted), weight.sum()
        right = accuracy_score(y, predicted, sample_weight=weight, normalize=False)
        return right, weight.sum()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def scores_by_accuracy(model: object) -> bool:
    """Whether its `score` is ours. A subclass may have replaced that by any other."""
    return getattr(type(model), "score", None) is Classifier.score


class LinearClassifier(Classifier, LinearModel):
    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """Compute the scores ``f_k(x) = w_k·x + b_k``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes), or (n_samples,)
            With two classes, the score of ``classes_[1]`` less that of the other.
        """
        scores = self._linear_predictor(X)
        return finite_scores(scores[:, 0] if scores.shape[1] == 1 else scores)


class SparseCoefficients:
    """scikit-learn's `sparsify` and `densify`, for a model with `coef_`."""

    coef_: Any

    def sparsify(self) -> Self:
        """Hold ``coef_`` as a CSR array, which saves memory if most weights are zero.

        Returns
        -------
        self : object
        """
        check_is_fitted(self)
        self.coef_ = sparse.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Hold ``coef_`` as an ndarray again.

        Returns
        -------
        self : object
        """
        check_is_fitted(self)
        self.coef_ = dense(self.coef_)
        return self


class SoftmaxProbabilities:
    """For classifiers whose probabilities are a softmax of their scores."""

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Array:
        """Compute log probabilities, which stay finite where probabilities underflow.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
        """
        return log_probabilities(self._logits(X))

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array:
        """Compute each class's probability, in the order of ``classes_``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
        """
        return probabilities(self._logits(X))

    def _logits(self: Any, X: Any) -> Array:
        """The scores, with −inf again for the classes that are ruled out."""
        scores = self.decision_function(X)
        is_ruled_out = np.isinf(self.intercept_)
        if is_ruled_out.any():
            return np.where(is_ruled_out, self.intercept_, scores)
        return scores
