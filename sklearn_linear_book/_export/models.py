"""What each of our estimators predicts, as a graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce, singledispatch
from operator import add

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.discriminant_analysis import (
    LinearDiscriminantAnalysis,
    QuadraticDiscriminantAnalysis,
)
from sklearn.ensemble import (
    BaggingClassifier,
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.tree import DecisionTreeClassifier

from .._data.arrays import Array
from .._ecoc.decoding import LEAST_PROBABILITY
from .._ecoc.learners import Learners
from .._estimator.pipelines import fitted_steps
from .._estimator.prediction import LinearClassifier
from .._validation.labels import encode_as
from .._validation.offsets import offset_position
from ..ecoc import ECOCClassifier
from ..glm import GeneralizedLinearModel
from ..least_squares import LeastSquares, LogLinearRegression
from ..ordinal import OrdinalLogit
from ..rescaled import RescaledClassifier
from ..svm import CrammerSingerSVM
from .decoding import decoded_scores
from .foreign import foreign_classification, foreign_prediction
from .graph import Tensor
from .linear import (
    both_tails,
    class_scores,
    inverse_link,
    kernel_sums,
    softmax,
    weighted_sums,
    without_classes,
)
from .steps import refuse_overridden, through
from .table import Table
from .trees import boosted_scores, forest_probabilities


@dataclass(frozen=True)
class Classification:
    """A classifier's outputs, each with a column for every class."""

    # The class with the highest score wins. Of two decision values, the first is 0.
    scores: Tensor
    probabilities: Tensor | None


def last_with_input(model: BaseEstimator, table: Table) -> tuple[BaseEstimator, Table]:
    """The model's last step, and the table that reaches it."""
    *earlier, last = fitted_steps(model)
    for convert in (classify, predict):
        if convert.dispatch(type(last)) is not convert.dispatch(object):
            refuse_overridden(last)
    return last, through(earlier, table)


def labels_and_values(
    model: BaseEstimator, table: Table, as_scores: bool = False
) -> tuple[Tensor, Tensor]:
    """The labels, and a column of values for each class.

    The values are probabilities, unless the model has none or scores are wanted.
    """
    last, table = last_with_input(model, table)
    if (own := classify(last, table)) is None:
        return foreign_classification(last, table, as_scores)
    best = own.scores.op("ArgMax", axis=1, keepdims=0)
    labels = table.graph.op("Gather", storable_labels(last.classes_), best)
    return (
        labels,
        own.scores if as_scores or own.probabilities is None else own.probabilities,
    )


def storable_labels(classes: Array) -> Array:
    """The labels in a type that an ONNX tensor can hold."""
    if classes.dtype.kind in "iu":
        return classes.astype(np.int64)
    if all(isinstance(label, str) for label in classes.tolist()):
        return np.array(classes.tolist(), dtype=object)
    if classes.dtype.kind not in "bf":
        raise TypeError(
            f"ONNX has no type for labels such as {classes[0]!r}. Fit on strings or "
            "numbers."
        )
    return classes


@singledispatch
def classify(model: BaseEstimator, table: Table) -> Classification | None:
    """A classifier's outputs, or None if it is left to skl2onnx."""
    return None


@classify.register
def _linear(
    model: LinearClassifier | LinearDiscriminantAnalysis, table: Table
) -> Classification:
    table.require_finite()
    scores = class_scores(weighted_sums(table, model.coef_), model.intercept_)
    return Classification(
        scores, softmax(scores) if hasattr(model, "predict_proba") else None
    )


@classify.register
def _ordinal(model: OrdinalLogit, table: Table) -> Classification:
    table.require_finite()
    cuts = model.thresholds_ - weighted_sums(table, model.coef_)
    at_most, above = both_tails(model._as_fitted().link, cuts)
    of_rank = np.eye(len(model.order_))[encode_as(model.order_, model.classes_)]
    steps = np.diff(of_rank, axis=0)
    # P(y = k) is both P(y ≤ k) − P(y ≤ k − 1) and P(y > k − 1) − P(y > k). The thinner
    # tail keeps the digits of a small probability, which a new prior may magnify.
    from_above, from_below = above @ steps + of_rank[0], at_most @ -steps + of_rank[-1]
    p = (at_most @ of_rank[1:] > 0.5).where(from_above, from_below).clip(0.0)
    is_ruled_out = np.zeros(len(of_rank), bool)
    # A floor keeps the logarithm finite. Adding so tiny a term would not, because
    # onnxruntime drops the addition of anything that is zero in float32.
    scores = p.clip(1e-300).log()
    return Classification(_as_decision_values(scores, is_ruled_out), p)


@classify.register
def _svm(svm: CrammerSingerSVM, table: Table) -> Classification:
    table.require_finite()
    sums = (
        weighted_sums(table, svm.coef_)
        if hasattr(svm, "coef_")
        else kernel_sums(svm, table)
    )
    return Classification(class_scores(sums, svm.intercept_), None)


@classify.register
def _forest(
    model: DecisionTreeClassifier | RandomForestClassifier | ExtraTreesClassifier,
    table: Table,
) -> Classification:
    probabilities = forest_probabilities(model, table)
    return Classification(probabilities, probabilities)


@classify.register
def _boosted(model: HistGradientBoostingClassifier, table: Table) -> Classification:
    no_intercept = np.zeros(model.n_trees_per_iteration_)
    scores = class_scores(boosted_scores(model, table), no_intercept)
    return Classification(scores, softmax(scores))


@classify.register
def _bagged(model: BaggingClassifier, table: Table) -> Classification | None:
    members, n_classes = model.estimators_, len(model.classes_)
    if hasattr(model, "decision_function") or not hasattr(members[0], "predict_proba"):
        return None
    votes = []
    for member, columns in zip(members, model.estimators_features_, strict=True):
        own = table.typed(table.dtype).take(columns)
        own_classes = np.eye(n_classes)[member.classes_]
        votes.append(labels_and_values(member, own)[1] @ own_classes)
    probabilities = reduce(add, votes) / [[len(members)]]
    return Classification(probabilities, probabilities)


@classify.register
def _quadratic(qda: QuadraticDiscriminantAnalysis, table: Table) -> Classification:
    table.require_finite()
    X, by_class = table.numbers(), []
    for mean, axes, variances in zip(
        qda.means_, qda.rotations_, qda.scalings_, strict=True
    ):
        Z = (X - mean) @ (axes / np.sqrt(variances))
        by_class.append((Z * Z).reduce("ReduceSum") + np.log(variances).sum())
    scores = table.graph.side_by_side(by_class) / -2 + np.log(qda.priors_)
    return Classification(
        _as_decision_values(scores, np.zeros(len(by_class), bool)), softmax(scores)
    )


@classify.register
def _output_code(ecoc: ECOCClassifier, table: Table) -> Classification:
    margins, soft = _learners_outputs(ecoc, table)
    placed = np.eye(len(ecoc.classes_))[ecoc._live]
    scores = decoded_scores(ecoc._as_fitted()._decoder(), margins, soft) @ placed
    is_ruled_out = placed.sum(axis=0) == 0
    logits = scores / np.full(len(is_ruled_out), ecoc.temperature_)
    logits += np.where(is_ruled_out, -np.inf, 0)
    return Classification(_as_decision_values(scores, is_ruled_out), softmax(logits))


def _as_decision_values(scores: Tensor, is_ruled_out: Array) -> Tensor:
    """The scores as `Classification` holds them, with ruled-out classes far below."""
    scores = without_classes(scores, is_ruled_out)
    return scores - scores.columns([0]) if len(is_ruled_out) == 2 else scores


def _learners_outputs(ecoc: ECOCClassifier, table: Table) -> tuple[Tensor, Tensor]:
    """The margins and the soft outputs (2p − 1), with a column for each learner."""
    if linear := Learners(ecoc.estimators_, None).linear:
        table.require_finite()
        margins = weighted_sums(table, linear[0]) + linear[1]
        return margins, (margins / 2).op("Tanh")
    n_learners = len(ecoc.estimators_)
    columns: Sequence[Array | None] = ecoc._kernel_columns or [None] * n_learners
    pairs = [
        _margin_and_soft_output(learner, table.take(own))
        for learner, own in zip(ecoc.estimators_, columns, strict=True)
    ]
    margins, soft = (
        table.graph.side_by_side(list(each)) for each in zip(*pairs, strict=True)
    )
    return margins, soft


def _margin_and_soft_output(
    learner: BaseEstimator, table: Table
) -> tuple[Tensor, Tensor]:
    last, table = last_with_input(learner, table)
    margin = None
    if hasattr(last, "decision_function"):
        margin = labels_and_values(last, table, as_scores=True)[1].columns([-1])
    if hasattr(last, "predict_proba"):
        p = labels_and_values(last, table)[1].columns([1])
        if margin is None:
            margin = (p + LEAST_PROBABILITY).log() - (1 - p + LEAST_PROBABILITY).log()
        return margin, 2 * p - 1
    if margin is not None:
        return margin, (margin / 2).op("Tanh")
    sign = 2 * labels_and_values(last, table)[0].astype(float).reshape(-1, 1) - 1
    return sign, sign


@classify.register
def _rescaled(model: RescaledClassifier, table: Table) -> Classification:
    rescaled = []
    for inner, columns in zip(model.estimators_, model._kernel_columns, strict=True):
        seen = encode_as(np.asarray(inner.classes_), model.classes_)
        factors = np.diag(np.exp(model._log_prior_ratio()))[seen]
        rescaled.append(labels_and_values(inner, table.take(columns))[1] @ factors)
    total = reduce(add, rescaled)
    size = total.reduce("ReduceSum")
    p = (size > 0).where(total / size, model.target_prior_)
    return Classification(
        _as_decision_values(p @ -model.cost_matrix_, model.fitted_prior_ == 0), p
    )


@singledispatch
def predict(regressor: BaseEstimator, table: Table) -> Tensor:
    """A regressor's prediction, with a column for each target."""
    return foreign_prediction(regressor, table)


@predict.register
def _linear_predictor(model: LeastSquares, table: Table) -> Tensor:
    table.require_finite()
    return weighted_sums(table, model.coef_) + model.intercept_


@predict.register
def _log_linear(model: LogLinearRegression, table: Table) -> Tensor:
    is_mean = model._as_fitted().estimate == "mean"
    return _linear_predictor(model, table).exp() * (model.smearing_ if is_mean else 1)


@predict.register
def _glm(glm: GeneralizedLinearModel, table: Table) -> Tensor:
    refuse_separate_offset(glm)
    fitted = glm._as_fitted()
    # The offset need not be finite, since it is -inf for an exposure of zero.
    offset = offset_position(fitted)
    table.take([j for j in range(len(table.columns)) if j != offset]).require_finite()
    return inverse_link(
        fitted._link(), weighted_sums(table, glm.coef_) + glm.intercept_
    )


def refuse_separate_offset(model: BaseEstimator) -> None:
    if isinstance(model, GeneralizedLinearModel) and model._had_offset:
        raise ValueError(
            "This model was fitted with offset=, for which the graph has no input. Put "
            "the offset in X, name it by offset_column, and fit again. An offset of 0 "
            "in that column then gives the rate."
        )
