"""Error-correcting output codes."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metadata_routing import MetadataRouter, process_routing
from sklearn.utils.validation import check_is_fitted

from . import codes
from ._data.arrays import Array, is_dask
from ._ecoc.decoding import LOSSES, Decoder, Outputs
from ._ecoc.discriminant import discriminant_code
from ._ecoc.folds import usable_folds
from ._ecoc.in_memory import RowsInMemory, automatic_folds, out_of_fold_rows
from ._ecoc.learned_code import CodeProblem, DecodingRows, Fold
from ._ecoc.learners import (
    LearnerRows,
    Learners,
    centre_free_factors,
    fit_learners,
    is_own_linear,
)
from ._estimator.columns import InputColumns
from ._estimator.fitting import fit_method
from ._estimator.optimism import is_linear
from ._estimator.prediction import Classifier, SoftmaxProbabilities, finite_scores
from ._estimator.row_wise import lazy_on_dask
from ._estimator.sharing import Fits, Grid, Sharing, inner_grid
from ._estimator.wrapping import (
    DefaultEstimatorMixin,
    draw_seed,
    fit_router,
    inherit_input_tags,
    is_pairwise,
    pass_through_X,
    require_routing,
    require_square,
    working_copy,
)
from ._glm.parameters import with_columns_by_position
from ._runtime.sklearn_private import HasMethods, Interval, StrOptions, num_samples
from ._runtime.threads import borrow_blas_threads
from ._validation.by_label import is_labelled, positions
from ._validation.classes import (
    CLASS_WEIGHT_CONSTRAINT,
    Classes,
    check_targets,
)
from ._validation.inputs import check_weights, check_X, numeric_X
from ._validation.labels import (
    declared_ranks,
    encode,
    has_declared_order,
    label_array,
    listed,
)
from .logit import NewtonLogit

__all__ = ["ECOCClassifier"]

_BY_CLASS = ("class_weight", "priors", "target_prior", "train_prior", "cost_matrix")
# The smooth loss also pulls on rows that are right, and so needs a weaker penalty.
_DEFAULT_C = {"hinge": 1.0, "softmax": 10.0}
_NEEDS_NUMBERS = (
    'code="discriminant" needs a numeric X without missing values. Move the '
    "preprocessing in front of ECOCClassifier, or choose another code."
)


@dataclass(frozen=True)
class _TrainedCode:
    """The learners of a code. Any number of decodings can be fitted on top of them."""

    columns: InputColumns
    classes: Classes
    code: Array  # It has a row for each class that has weight.
    learners: Learners
    rows: DecodingRows


class ECOCClassifier(
    DefaultEstimatorMixin, MetaEstimatorMixin, SoftmaxProbabilities, Classifier
):
    """A multiclass classifier from binary ones, one per column of a code.

    A row x gets the class whose row of the code is nearest to the learners' outputs
    ``F(x)``. By default the matrix used for that is itself learned::

        min ‖M‖² + C Σ_i s_i ln(1 + Σ_{l≠y} exp(1 + M_l·F(x_i) − M_y·F(x_i)))

    Parameters
    ----------
    estimator : classifier, default=None
        The binary learner; by default ``NewtonLogit()``.
    code : str or array-like of shape (n_classes, n_columns), default="auto"
        A design of :func:`~sklearn_linear_book.codes.make_code`; ``"discriminant"``,
        which splits the classes recursively where they separate best; or a matrix
        over {−1, 0, +1}, in the order of ``classes_`` or indexed by label.
        ``"ordinal"`` follows an ordered categorical y, or labels that are numbers.
    n_columns : int, default=None
        For the designs ``"auto"``, ``"dense"``, ``"sparse"`` and ``"optimal"``.
    decoding : {"learned", "hamming", "euclidean", "loss", "weighted_loss"}, \
default="learned"
        ``"loss"`` is ``Σ_l loss(M_kl margin_l)``, and ``"weighted_loss"`` its mean
        over the non-zero entries.
    outputs : {"soft", "hard"}, default="soft"
        ``"soft"`` is ``2p − 1``, else ``tanh(margin / 2)``, else the sign; the loss
        decodings take the margin itself. ``"hard"`` is the sign, which Hamming
        decoding always takes. For two classes, the default decoding reads a linear
        learner as ``tanh(margin / 8)``.
    loss : {"hinge", "logistic", "exponential", "linear", "quadratic"}, default="hinge"
        For the loss decodings.
    code_loss : {"softmax", "hinge"}, default="softmax"
        For learned decoding: the problem above, or Crammer and Singer's, which has
        the maximum in place of the soft maximum. The hinge learns little where
        classes overlap.
    C : float, default=None
        For learned decoding: the price of margin violations. By default 10 for the
        softmax, and 1 for the hinge.
    cv : "auto", int, cross-validation generator, iterable or None, default="auto"
        ``"auto"`` fits the temperature on held-out rows, in up to five more fits,
        unless the learners are linear and have many rows for each coefficient. With
        folds of your own, the matrix too is learned from out-of-fold outputs. None
        holds nothing out, which gives the predictions of ``"auto"`` sooner, but
        probabilities that can be far too confident.
    class_weight : dict or "balanced", default=None
        A factor on the weights of each class's rows.
    n_jobs : int, default=None
        How many columns to fit at once.
    random_state : int, RandomState instance or None, default=None
        For a random code, and for learners whose own is None.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    code_ : ndarray of shape (n_classes, n_columns)
    learned_code_ : ndarray of shape (n_classes, n_columns)
        Only with learned decoding.
    estimators_ : list of classifiers
        Each was trained with 1 for its column's +1 classes and 0 for the −1 ones.
    temperature_ : float
        ``predict_proba`` is the softmax of ``decision_function`` over this.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only when X had column names.

    Notes
    -----
    :func:`~sklearn_linear_book.textbook.decode` and
    :func:`~sklearn_linear_book.textbook.learn_code`, which has the hinge, are the plain
    forms. This estimator decodes in ``_ecoc/decoding.py``.

    References
    ----------
    * Zhou, Z.-H. (2016). Machine Learning. Tsinghua University Press. Section 3.5.
    * Dietterich, T. G. and Bakiri, G. (1995). Solving multiclass learning problems via
      error-correcting output codes. Journal of Artificial Intelligence Research 2,
      263–286.
    * Allwein, E. L., Schapire, R. E. and Singer, Y. (2000). Reducing multiclass to
      binary: a unifying approach for margin classifiers. Journal of Machine Learning
      Research 1, 113–141.
    * Crammer, K. and Singer, Y. (2002). On the learnability and design of output codes
      for multiclass problems. Machine Learning 47, 201–233.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_linear_book import ECOCClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = ECOCClassifier().fit(X, y)
    >>> model.learned_code_.shape, model.predict(X[:1])
    ((3, 6), array([0]))
    """

    _read_after_fit = ("decoding", "outputs", "loss")
    _parameter_constraints = {
        "estimator": [HasMethods(["fit"]), None],
        "code": [StrOptions({*codes.DESIGNS, "discriminant"}), "array-like"],
        "n_columns": [Interval(Integral, 1, None, closed="left"), None],
        "decoding": [
            StrOptions({"learned", "hamming", "euclidean", "loss", "weighted_loss"})
        ],
        "outputs": [StrOptions({"soft", "hard"})],
        "loss": [StrOptions(set(LOSSES))],
        "code_loss": [StrOptions({"hinge", "softmax"})],
        "C": [Interval(Real, 0, None, closed="neither"), None],
        "cv": [StrOptions({"auto"}), "cv_object"],
        "class_weight": CLASS_WEIGHT_CONSTRAINT,
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        code: Any = "auto",
        n_columns: int | None = None,
        decoding: str = "learned",
        outputs: str = "soft",
        loss: str = "hinge",
        code_loss: str = "softmax",
        C: float | None = None,
        cv: Any = "auto",
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ):
        self.estimator = estimator
        self.code = code
        self.n_columns = n_columns
        self.decoding = decoding
        self.outputs = outputs
        self.loss = loss
        self.code_loss = code_loss
        self.C = C
        self.cv = cv
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    @fit_method(wraps_estimator=True)
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **metadata: Any) -> Self:
        """Fit the learners, and then the decoding.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Anything that the learner takes.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            How many copies of each row to count.
        **metadata : dict
            For the learner and ``cv``, with metadata routing switched on.

        Returns
        -------
        self : object
        """
        trained = self._fit_learners(X, y, sample_weight, metadata)
        self._fit_decoding(trained)
        return self

    def _fit_learners(
        self, X: Any, y: Any, sample_weight: Any, metadata: dict[str, Any]
    ) -> _TrainedCode:
        learner = self._inner()
        _refuse_labelled_parameters(learner)
        require_routing(self, metadata)
        routed = process_routing(self, "fit", **metadata)
        if is_dask(X):
            return self._fit_learners_on_dask(X, y, sample_weight, metadata)
        X = self._check_X(X, learner, reset=True)
        targets = check_targets(
            self, y, sample_weight, num_samples(X), self.class_weight
        )
        classes, rng = targets.classes, check_random_state(self.random_state)
        training = LearnerRows(
            X, classes.live_index(targets.codes), targets.weight, routed.estimator.fit
        )

        # Other learners keep their own threads.
        with borrow_blas_threads() if is_own_linear(learner) else nullcontext():
            code = self._make_code(
                classes,
                y,
                rng,
                lambda: (numeric_X(X, _NEEDS_NUMBERS), training.y, training.weight),
            )
            weight = check_weights(sample_weight, len(training.y))
            return self._fit_columns(
                code, training, weight, classes, rng, routed.splitter.split
            )

    def _fit_learners_on_dask(
        self, X: Any, y: Any, sample_weight: Any, metadata: dict[str, Any]
    ) -> _TrainedCode:
        if not is_own_linear(self._inner()) or self._has_own_folds() or metadata:
            raise TypeError(
                "On Dask, ECOCClassifier runs over NewtonLogit, FisherLDA, "
                "SoftmaxMarginClassifier or a linear CrammerSingerSVM, without folds "
                "of your own or metadata. Use those, or pass X.compute()."
            )
        from ._dask.training_rows import class_rows
        from ._ecoc import distributed

        given = class_rows(self, X, y, sample_weight)
        _, classes = given.for_fit(self, self.class_weight, live_only=True, reset=True)
        totals = given.classes.totals
        factor = classes.totals / np.where(totals > 0, totals, 1)
        data = distributed.live_rows(given, classes.live, factor)
        rng = check_random_state(self.random_state)
        code = self._make_code(classes, y, rng, lambda: (data, None, None))
        learner = with_columns_by_position(self._inner(), self)
        seeds = np.array([draw_seed(rng) for _ in code.T])
        columns = InputColumns.seen_by(self)

        def fit(own: Any) -> Learners:
            fitted = distributed.fit_columns(learner, code, seeds, own)
            return centre_free_factors(fitted, code, columns, lambda: own.rows)

        rows, folds = distributed.RowsOnDask(data, fit(data)), []
        if self.cv is not None:
            folds = distributed.automatic_folds(
                fit, rows, code, given, classes.live, factor
            )
        decoding = DecodingRows(rows, folds or [Fold(rows)], draw_seed(rng))
        return _TrainedCode(columns, classes, code, rows.learners, decoding)

    @lazy_on_dask
    def code_distances(self, X: Any) -> Array:
        """Compute the distance from the learners' outputs to each class's row.

        For learned decoding that is ``(n_columns − M_k·F(x)) / 2``, the formula that
        gives the Hamming distance on ±1 entries.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        distances : ndarray of shape (n_samples, n_classes)
        """
        return self._decode(X, Decoder.distances, np.inf)

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """Compute minus the distances, with ties broken by the learners' confidence.

        With the exponential loss it is minus their logarithm.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes), or (n_samples,)
            With two classes, the score of ``classes_[1]`` less that of the other.
        """
        scores = finite_scores(self._decode(X, Decoder.scores, -np.inf))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of ``fit``'s metadata to the learner and to ``cv``.

        Returns
        -------
        routing : MetadataRouter
        """
        is_splitter = self._has_own_folds() and hasattr(self.cv, "split")
        splitter = self.cv if is_splitter else None
        return fit_router(
            self, estimator=(self._inner(), "fit"), splitter=(splitter, "split")
        )

    def __sklearn_tags__(self) -> Tags:
        return inherit_input_tags(super().__sklearn_tags__(), self._inner())

    def _upgrade_fitted_attributes(self) -> None:
        super()._upgrade_fitted_attributes()
        self.__dict__.setdefault("_is_stretched", False)  # up to 0.2.0

    def _inner(self) -> Any:
        return NewtonLogit() if self.estimator is None else self.estimator

    def _categorical_features(self) -> Any:
        """Our own learners get the design, so that X is read once for all of them."""
        return self._inner().categorical_features

    def _has_own_folds(self) -> bool:
        return not isinstance(self.cv, str | None)

    def _grid_of_C(self, *data: Any, **metadata: Any) -> Grid:
        return Grid("C", _DEFAULT_C[self.code_loss] * np.geomspace(1e-3, 10, 9))

    def _sharing(self) -> Sharing:
        grid = inner_grid(self._inner(), _commonest_against_rest)
        if self.decoding == "learned":
            # The outputs lie within ±1 whatever X is, so one grid suits all data.
            grid = self._grid_of_C
        of_decoding = ("decoding", "outputs", "loss", "code_loss", "C")
        return Sharing(of_decoding, _fits_on_shared_learners, grid)

    def _check_X(self, X: Any, learner: Any, reset: bool) -> Any:
        if is_own_linear(learner):
            return check_X(self, X, reset=reset)
        X = pass_through_X(self, X, reset=reset)
        if reset and is_pairwise(learner):
            require_square(X)
        return X

    def _fit_columns(
        self,
        code: Array,
        training: LearnerRows,
        sample_weight: Array,
        classes: Classes,
        rng: np.random.RandomState,
        split_metadata: dict[str, Any],
    ) -> _TrainedCode:
        """Fit the learners in memory, and again on each fold that `cv` asks for."""
        seeds = np.array([draw_seed(rng) for _ in code.T])
        learner = self._inner()
        if is_own_linear(learner):  # It gets an array, without the column names.
            learner = with_columns_by_position(learner, self)
        columns = InputColumns.seen_by(self)

        def fit(own: LearnerRows) -> Learners:
            fitted = fit_learners(learner, code, own, seeds, self.n_jobs)
            return centre_free_factors(fitted, code, columns, lambda: own.checked)

        learners = fit(training)
        rows = RowsInMemory([(learners, training)])
        folds: list[Fold] = []
        if self._has_own_folds():
            splitter = check_cv(self.cv, training.y, classifier=True)
            splits = splitter.split(training.X, training.y, **split_metadata)
            usable = usable_folds(splits, training, classes)
            rows, folds = out_of_fold_rows(fit, usable, training)
        elif self.cv is not None:
            try:
                folds = automatic_folds(fit, learners, code, training, sample_weight)
            except ValueError as error:
                raise ValueError(
                    "The learner cannot be fitted with a fifth of the rows held out, "
                    "which the probabilities need. Pass cv=None if you need only "
                    f"predict. ({error})"
                ) from error
        decoding = DecodingRows(rows, folds or [Fold(rows)], draw_seed(rng))
        return _TrainedCode(columns, classes, code, learners, decoding)

    def _make_code(
        self,
        classes: Classes,
        y: Any,
        rng: np.random.RandomState,
        numeric_rows: Callable[[], tuple[Any, Any, Any]],
    ) -> Array:
        """The code, with a row for each class that has weight.

        `numeric_rows` gives X, y and the weights, which only `"discriminant"` needs.
        """
        if isinstance(self.code, str) and self.code != "discriminant":
            code = codes.make_code(self.code, len(classes.live), self.n_columns, rng)
            if self.code == "ordinal":
                return code[_ordinal_ranks(y, classes.labels[classes.live])]
            return code
        if isinstance(self.code, str):
            code = discriminant_code(*numeric_rows())
        else:
            code = np.asarray(self.code)
            if is_labelled(self.code):
                code = code[positions(self.code.index, classes.labels, "code's index")]
            code = codes.check_code(code, classes.labels)
        if self.n_columns not in (None, code.shape[1]):
            raise ValueError(
                f"This code has {code.shape[1]} columns, not {self.n_columns}. Drop "
                "n_columns."
            )
        code = code[classes.live] if len(code) > len(classes.live) else code
        return code[:, codes.two_sided(code)]

    def _fit_decoding(self, trained: _TrainedCode) -> None:
        """Set every fitted attribute. Another copy may have fitted the learners."""
        classes, rows = trained.classes, trained.rows
        self._store_input(trained.columns)
        self.classes_, self._live = classes.labels, classes.live
        self.code_ = classes.widen(trained.code, 0).astype(int)
        self.estimators_ = trained.learners.estimators
        self._kernel_columns = trained.learners.kernel_columns
        self.__dict__.pop("learned_code_", None)
        C = _DEFAULT_C[self.code_loss] if self.C is None else self.C
        self._is_stretched = (
            (self.decoding, self.outputs, self.code_loss)
            == ("learned", "soft", "softmax")
            and len(self._live) == 2
            and is_linear(self.estimators_[0])
        )
        problem = CodeProblem(self._decoder(), self.code_loss, C)
        with borrow_blas_threads() if is_own_linear(self._inner()) else nullcontext():
            if self.decoding == "learned":
                self.learned_code_ = np.zeros(self.code_.shape)
                self.learned_code_[self._live] = rows.learn_code(problem)
            self.temperature_ = rows.temperature(self._decoder(), problem)

    def _decoder(self) -> Decoder:
        learned = getattr(self, "learned_code_", None)
        return Decoder(
            self.code_[self._live],
            self.decoding,
            self.outputs == "hard",
            self.loss,
            None if learned is None else learned[self._live],
            self._is_stretched,
        )

    def _decode(
        self, X: Any, method: Callable[[Decoder, Outputs], Array], for_weightless: float
    ) -> Array:
        check_is_fitted(self)
        X = self._check_X(X, self.estimators_[0], reset=False)
        learners = Learners(self.estimators_, self._kernel_columns)
        decoder, rows = self._as_fitted()._decoder(), np.arange(num_samples(X))
        values = np.full((len(rows), len(self.classes_)), for_weightless)
        values[:, self._live] = learners.read(X, rows, partial(method, decoder))
        return values

    def _logits(self, X: Any) -> Array:
        logits = self.decision_function(X) / self.temperature_
        if logits.ndim == 2:
            logits[:, ~self.code_.any(axis=1)] = -np.inf  # the classes without weight
        return logits


def _fits_on_shared_learners(
    models: Sequence[ECOCClassifier],
    X: Any,
    y: Any,
    sample_weight: Any = None,
    **metadata: Any,
) -> Fits:
    """A search's candidates that differ only in their decoding."""
    trainer = working_copy(models[0])
    trained = trainer._fit_learners(X, y, sample_weight, metadata)
    for model in models:
        fitted = copy(model)
        fitted._fit_decoding(trained)
        yield fitted


def _commonest_against_rest(y: Any) -> Array:
    """A binary y that stands for any column's, in finding the learners' grid."""
    _, codes = encode(label_array(y))
    return 1 * (codes == np.bincount(codes).argmax())


def _ordinal_ranks(y: Any, labels: Array) -> Array:
    """Each class's place in the order of y. The alphabet is no such order."""
    is_text = isinstance(labels[0], str | bytes)
    if len(labels) > 2 and is_text and not has_declared_order(y):
        raise ValueError(
            f'code="ordinal" needs the order of the classes {listed(labels)}, which '
            "text does not have. Pass y as pandas.Categorical(y, categories, "
            "ordered=True), as a polars Enum, or as numbers."
        )
    return declared_ranks(y, labels)


def _refuse_labelled_parameters(learner: Any) -> None:
    for name, value in learner.get_params().items():
        is_by_class = name.rpartition("__")[2] in _BY_CLASS
        if is_by_class and hasattr(value, "keys"):  # a dict, a Series or a DataFrame
            raise ValueError(
                f"The learner's {name} names classes, but a learner sees only the two "
                "sides of its column. Use ECOCClassifier(class_weight=...), or put "
                "RescaledClassifier around the code."
            )
