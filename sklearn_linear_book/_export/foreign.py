"""Another library's estimators, converted by skl2onnx and set into our graph.

skl2onnx is imported inside the functions, since a new scikit-learn can keep it from
importing, and our own converters work without it.
"""

import warnings
from collections.abc import Callable, Collection, Iterator
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.model_selection import TunedThresholdClassifierCV

from .._data.arrays import Array, dense
from .graph import ML_DOMAIN, ML_OPSET, ForeignPart, Graph, Tensor
from .table import Table
from .trees import refuse_inexact_splits

if TYPE_CHECKING:
    from skl2onnx.common.data_types import TensorType


def skl2onnx_failure() -> ImportError | None:
    """The error with which skl2onnx fails to import, or None if it imports."""
    try:
        import skl2onnx  # noqa: F401
    except ImportError as error:
        return error
    return None


def _require_converter(model: BaseEstimator, table: Table) -> None:
    _refuse_known_faults(model, table)
    if error := skl2onnx_failure():
        raise ImportError(
            f"Exporting {type(model).__name__} needs skl2onnx, which does not import "
            f"({error}). Upgrade skl2onnx, or use a scikit-learn that it supports."
        ) from error


def session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Log nothing, since errors are raised as well.
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


@dataclass(frozen=True)
class Converted:
    """An estimator, and the graph that skl2onnx has made of it."""

    estimator: BaseEstimator
    model: onnx.ModelProto
    dtype: type  # The type of the graph's input.

    def on(self, X: Tensor) -> list[Tensor]:
        """Include the graph with X as its input, and return its outputs."""
        return X.graph.include(self.model, [X.astype(self.dtype)])

    def checked_values(
        self,
        table: Table,
        values_of: Callable[[Tensor, list[Tensor]], Tensor],
        in_python: Callable[[Array], Array],
    ) -> tuple[list[Tensor], Tensor]:
        """Include the graph, and record it as a part that `check_graph` will try.

        `values_of` reads the values from the graph's input and outputs, and `in_python`
        computes the same values with the estimator. Returns the outputs and the values.
        """
        name, width = type(self.estimator).__name__, len(table.columns)
        alone, rows = Graph(table.graph.opset), np.ones((1, width))
        entry = Tensor(alone, "X")
        alone.name_as(values_of(entry, self.on(entry)), "values")
        model = alone.as_model({"X": rows}, {"values": rows}, name)
        model.graph.output[0].type.tensor_type.ClearField("shape")
        X = table.numbers()
        table.graph.foreign_parts.append(ForeignPart(name, X, width, model, in_python))
        try:
            # If the estimator refuses NaN, the graph must give NaN for such rows.
            with warnings.catch_warnings(action="ignore"):
                in_python(rows * np.nan)
        except ValueError:
            table.require_finite()
        outputs = self.on(X)
        return outputs, values_of(X, outputs)


def foreign_transform(step: BaseEstimator, table: Table) -> Table:
    _require_converter(step, table)
    converted = _converted(step, table)
    try:
        width = len(step.get_feature_names_out())
    except AttributeError:
        width = converted.model.graph.output[0].type.tensor_type.shape.dim[1].dim_value

    def in_python(X: Array) -> Array:
        return np.asarray(dense(step.transform(X)), float)

    def values_of(X: Tensor, outputs: list[Tensor]) -> Tensor:
        values = outputs[-1].astype(float)
        # A step that treats each column alone leaves its gaps, which skl2onnx may fill.
        return X.is_nan().where(np.nan, values) if keeps_gaps else values

    keeps_gaps = isinstance(step, OneToOneFeatureMixin)
    _, values = converted.checked_values(table, values_of, in_python)
    inexact = table.inexact_result(type(step).__name__, converted.dtype is np.float32)
    return Table.of(values, width, float, inexact)


def foreign_prediction(regressor: BaseEstimator, table: Table) -> Tensor:
    _require_converter(regressor, table)
    return _converted(regressor, table).checked_values(
        table,
        lambda _, outputs: outputs[0].astype(float).reshape(0, -1),
        lambda X: regressor.predict(X).reshape(len(X), -1),
    )[1]


def foreign_classification(
    classifier: BaseEstimator, table: Table, as_scores: bool = False
) -> tuple[Tensor, Tensor]:
    """The labels, and a column of values for each class.

    The values are probabilities, unless the classifier has none or scores are wanted.
    """
    _require_converter(classifier, table)
    allowed = _converter_options(classifier)
    are_scores = as_scores or not hasattr(classifier, "predict_proba")
    wanted = {"zipmap": False, "raw_scores": are_scores}
    options = {name: value for name, value in wanted.items() if name in allowed}

    def values_of(_: Tensor, outputs: list[Tensor]) -> Tensor:
        values = outputs[1].astype(float)
        is_binary = are_scores and len(classifier.classes_) == 2
        return values.columns([-1]) @ np.array([[0, 1]]) if is_binary else values

    def in_python(X: Array) -> Array:
        return (
            decision_values(classifier, X)
            if are_scores
            else classifier.predict_proba(X)
        )

    convertible = copy(classifier)
    # Some converters refuse boolean labels.
    if (dtype := classifier.classes_.dtype).kind == "b":
        vars(convertible).update(classes_=classifier.classes_.astype(int))
    converted = _converted(convertible, table, options)
    (labels, *_), values = converted.checked_values(table, values_of, in_python)
    # skl2onnx turns float labels into integers, so they are cast back too.
    return labels.astype(dtype) if dtype.kind in "bf" else labels, values


def decision_values(classifier: BaseEstimator, X: Any) -> Array:
    """A column of scores for each class. Of two classes, the first has the score 0."""
    scores = classifier.decision_function(X)
    return np.outer(scores, [0, 1]) if scores.ndim == 1 else scores


def _converter_options(model: BaseEstimator) -> Collection[str]:
    """The names of the options that skl2onnx's converter for this model accepts."""
    from skl2onnx._supported_operators import sklearn_operator_name_map
    from skl2onnx.common._registration import get_converter

    if (alias := sklearn_operator_name_map.get(type(model))) is None:
        return ()
    return get_converter(alias).get_allowed_options() or ()


def _converted(
    estimator: BaseEstimator, table: Table, options: dict[str, bool] | None = None
) -> Converted:
    """skl2onnx's graph of the estimator: in float64 if possible, else in float32."""
    name, width = type(estimator).__name__, len(table.columns)
    # Some operators exist in float32 alone, and trees split on values rounded to it.
    try:
        model = _convert(estimator, np.float64, width, options, table.graph.opset)
        session(model)
        if not _has_trees(model):
            return Converted(estimator, model, np.float64)
    except Exception:  # If float64 was not the cause, the error recurs below.
        pass
    try:
        model = _convert(estimator, np.float32, width, options, table.graph.opset)
    except Exception as error:  # Its converters fail with errors of every kind.
        reason = str(error).strip().partition("\n")[0][:200]
        raise TypeError(
            f"{name} cannot be exported, since skl2onnx cannot convert it or a part of "
            f"it ({reason}). Register a converter, or use another estimator."
        ) from error
    if _has_trees(model):
        refuse_inexact_splits(name, table)
    return Converted(estimator, model, np.float32)


def _has_trees(model: onnx.ModelProto) -> bool:
    return any(node.op_type.startswith("Tree") for node in model.graph.node)


def _convert(
    estimator: BaseEstimator,
    dtype: type,
    width: int,
    options: dict[str, bool] | None,
    opset: int,
) -> onnx.ModelProto:
    import skl2onnx

    with warnings.catch_warnings():  # skl2onnx reads deprecated attributes.
        warnings.simplefilter("ignore", FutureWarning)
        return skl2onnx.convert_sklearn(
            estimator,
            initial_types=[("x", tensor_type(dtype, [None, width]))],
            options={id(estimator): options} if options else None,
            target_opset={"": opset, ML_DOMAIN: ML_OPSET},
        )


def tensor_type(dtype: DTypeLike, shape: list[int | None]) -> "TensorType":
    """skl2onnx's description of a tensor of this type and shape."""
    from skl2onnx.common.data_types import guess_data_type

    is_text = np.dtype(dtype).kind in "OU"
    ((_, example),) = guess_data_type(np.zeros((1, 1), str if is_text else dtype))
    return type(example)(shape)


def _refuse_known_faults(estimator: BaseEstimator, table: Table) -> None:
    """Refuse what skl2onnx converts wrongly only at special values.

    The probes of `check_part` could miss those values.
    """
    name = type(estimator).__name__
    if any(column.is_text for column in table.columns):
        raise TypeError(
            f"{name} cannot be exported on columns of text. Put a OneHotEncoder or an "
            "OrdinalEncoder in front of it."
        )
    for part in _estimators_within(estimator):
        if fault := _known_fault(part):
            place = "" if part is estimator else f" inside {name}"
            raise TypeError(
                f"{type(part).__name__} cannot be exported{place}, since skl2onnx's "
                f"graph of it {fault}."
            )


def _known_fault(part: BaseEstimator) -> str | None:
    """The end of a sentence that says what is wrong with skl2onnx's graph, or None."""
    if isinstance(part, TunedThresholdClassifierCV):
        return "ignores the threshold. Use RescaledClassifier with a cost_matrix"
    if isinstance(part, CalibratedClassifierCV) and part.method == "isotonic":
        return 'does not interpolate. Use method="sigmoid"'
    if isinstance(part, HistGradientBoostingClassifier | HistGradientBoostingRegressor):
        return "rounds the splits to float32. Use a forest"
    if hasattr(part, "kneighbors") and _may_have_tied_neighbours(part):
        return "chooses others among equally near neighbours. Use another estimator"
    return None


def _may_have_tied_neighbours(model: BaseEstimator) -> bool:
    """Whether the last neighbour of some training row is as near as the next."""
    if getattr(model, "n_samples_fit_", 0) < model.n_neighbors + 2:
        # Either a wrapper holds the fitted copy, or there are too few rows to tell.
        return True
    distances, _ = model.kneighbors(n_neighbors=model.n_neighbors + 1)
    return bool(np.isclose(distances[:, -2], distances[:, -1], 1e-12, 0).any())


def _estimators_within(value: object) -> Iterator[BaseEstimator]:
    """Every estimator in a value, including those among an estimator's parameters."""
    if isinstance(value, BaseEstimator):
        yield value
        value = list(value.get_params(deep=False).values())
    if isinstance(value, list | tuple):
        for each in value:
            yield from _estimators_within(each)
