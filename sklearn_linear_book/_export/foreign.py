"""Another library's estimators, converted by skl2onnx and set into our graph.

skl2onnx is imported inside the functions, since a new scikit-learn can keep it from
importing, and our own converters work without it.
"""

import warnings
from collections.abc import Callable, Collection, Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime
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


def skl2onnx_failure() -> ImportError | None:
    try:
        import skl2onnx  # noqa: F401
    except ImportError as error:
        return error
    return None


def _require_converter(model: Any, table: Table) -> None:
    _refuse_known_faults(model, table)
    if error := skl2onnx_failure():
        raise ImportError(
            f"Exporting {type(model).__name__} needs skl2onnx, which does not import "
            f"({error}). Upgrade skl2onnx, or use a scikit-learn that it supports."
        ) from error


def session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised as well
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


@dataclass(frozen=True)
class Converted:
    """An estimator, and the graph that skl2onnx has made of it."""

    estimator: Any
    model: onnx.ModelProto
    dtype: type  # of its input

    def on(self, X: Tensor) -> list[Tensor]:
        return X.graph.include(self.model, [X.astype(self.dtype)])

    def checked_values(
        self,
        table: Table,
        values_of: Callable[[Tensor, list[Tensor]], Tensor],
        in_python: Callable[[Array], Array],
    ) -> tuple[list[Tensor], Tensor]:
        """Its outputs and the values read from them, which `check_graph` will try."""
        name, width = type(self.estimator).__name__, len(table.columns)
        alone, rows = Graph(table.graph.opset), np.ones((1, width))
        entry = Tensor(alone, "X")
        alone.name_as(values_of(entry, self.on(entry)), "values")
        model = alone.as_model({"X": rows}, {"values": rows}, name)
        model.graph.output[0].type.tensor_type.ClearField("shape")
        X = table.numbers()
        table.graph.foreign_parts.append(ForeignPart(name, X, width, model, in_python))
        try:
            with warnings.catch_warnings(action="ignore"):
                in_python(rows * np.nan)
        except ValueError:
            table.require_finite()
        outputs = self.on(X)
        return outputs, values_of(X, outputs)


def foreign_transform(step: Any, table: Table) -> Table:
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


def foreign_prediction(regressor: Any, table: Table) -> Tensor:
    _require_converter(regressor, table)
    return _converted(regressor, table).checked_values(
        table,
        lambda _, outputs: outputs[0].astype(float).reshape(0, -1),
        lambda X: regressor.predict(X).reshape(len(X), -1),
    )[1]


def foreign_classification(
    classifier: Any, table: Table, as_scores: bool = False
) -> tuple[Tensor, Tensor]:
    """Labels, and a column for each class: probabilities, or scores if it has none."""
    _require_converter(classifier, table)
    allowed = converter_options(classifier)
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
    if (dtype := classifier.classes_.dtype).kind == "b":  # which some converters refuse
        vars(convertible).update(classes_=classifier.classes_.astype(int))
    converted = _converted(convertible, table, options)
    (labels, *_), values = converted.checked_values(table, values_of, in_python)
    # skl2onnx makes integers of labels that are floats, too.
    return labels.astype(dtype) if dtype.kind in "bf" else labels, values


def decision_values(classifier: Any, X: Any) -> Array:
    """With a column for each class. Of two, the first has the score 0."""
    scores = classifier.decision_function(X)
    return np.outer(scores, [0, 1]) if scores.ndim == 1 else scores


def converter_options(model: Any) -> Collection[str]:
    from skl2onnx._supported_operators import sklearn_operator_name_map
    from skl2onnx.common._registration import get_converter

    if (alias := sklearn_operator_name_map.get(type(model))) is None:
        return ()
    return get_converter(alias).get_allowed_options() or ()


def _converted(
    estimator: Any, table: Table, options: dict[str, bool] | None = None
) -> Converted:
    name, width = type(estimator).__name__, len(table.columns)
    # Some operators exist in float32 alone, and trees split on values rounded to it.
    try:
        model = _convert(estimator, np.float64, width, options, table.graph.opset)
        session(model)
        if not _has_trees(model):
            return Converted(estimator, model, np.float64)
    except Exception:  # if the type was not the cause, it recurs in float32
        pass
    try:
        model = _convert(estimator, np.float32, width, options, table.graph.opset)
    except Exception as error:  # its converters fail with errors of every kind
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
    estimator: Any, dtype: type, width: int, options: dict[str, bool] | None, opset: int
) -> onnx.ModelProto:
    import skl2onnx

    with warnings.catch_warnings():  # of the attributes that it reads
        warnings.simplefilter("ignore", FutureWarning)
        return skl2onnx.convert_sklearn(
            estimator,
            initial_types=[("x", tensor_type(dtype, [None, width]))],
            options={id(estimator): options} if options else None,
            target_opset={"": opset, ML_DOMAIN: ML_OPSET},
        )


def tensor_type(dtype: Any, shape: list[int | None]) -> Any:
    """skl2onnx's."""
    from skl2onnx.common.data_types import guess_data_type

    is_text = np.dtype(dtype).kind in "OU"
    ((_, example),) = guess_data_type(np.zeros((1, 1), str if is_text else dtype))
    return type(example)(shape)


def _refuse_known_faults(estimator: Any, table: Table) -> None:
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
    if isinstance(part, TunedThresholdClassifierCV):
        return "ignores the threshold. Use RescaledClassifier with a cost_matrix"
    if isinstance(part, CalibratedClassifierCV) and part.method == "isotonic":
        return 'does not interpolate. Use method="sigmoid"'
    if isinstance(part, HistGradientBoostingClassifier | HistGradientBoostingRegressor):
        return "rounds the splits to float32. Use a forest"
    if hasattr(part, "kneighbors") and _may_have_tied_neighbours(part):
        return "chooses others among equally near neighbours. Use another estimator"
    return None


def _may_have_tied_neighbours(model: Any) -> bool:
    """Whether the last neighbour of some training row is as near as the next."""
    if getattr(model, "n_samples_fit_", 0) < model.n_neighbors + 2:
        return True  # another estimator holds the fitted copy, or there is no next
    distances, _ = model.kneighbors(n_neighbors=model.n_neighbors + 1)
    return bool(np.isclose(distances[:, -2], distances[:, -1], 1e-12, 0).any())


def _estimators_within(value: Any) -> Iterator[BaseEstimator]:
    if isinstance(value, BaseEstimator):
        yield value
        value = list(value.get_params(deep=False).values())
    if isinstance(value, list | tuple):
        for each in value:
            yield from _estimators_within(each)
