"""Our converters as skl2onnx calls them, for graphs that it builds itself.

skl2onnx asks three things of an estimator: `_parse` declares its operator and outputs,
`_shapes` gives their types, and `_convert` adds the nodes.
"""

from typing import TYPE_CHECKING

import numpy as np
from onnx import helper
from sklearn.base import BaseEstimator, is_classifier

from .._estimator.pipelines import fitted_steps
from .check import check_part
from .foreign import tensor_type
from .graph import Graph, Tensor
from .models import labels_and_values, last_with_input, predict, storable_labels
from .table import Table

if TYPE_CHECKING:
    from skl2onnx.common._container import ModelComponentContainer
    from skl2onnx.common._topology import Operator, Scope, Variable
    from skl2onnx.common.data_types import TensorType

# `zipmap` and `nocl` are accepted but change nothing: the values are always an array,
# and the labels are always in the graph.
_OPTIONS = {name: [False, True] for name in ("zipmap", "nocl", "raw_scores")}


def register(*kinds: type) -> None:
    import skl2onnx

    for kind in kinds:
        skl2onnx.update_registered_converter(
            kind,
            f"LinearBook{kind.__name__}",
            _shapes,
            _convert,
            parser=_parse,
            options=_OPTIONS,
        )


def _parse(
    scope: "Scope",
    model: BaseEstimator,
    inputs: list["Variable"],
    custom_parsers: object = None,
) -> list["Variable"]:
    operator = scope.declare_local_operator(f"LinearBook{type(model).__name__}", model)
    operator.inputs = inputs
    names = ["label", "probabilities"] if is_classifier(model) else ["variable"]
    for name, kind in zip(names, _types(model, inputs), strict=True):
        operator.outputs.append(scope.declare_local_variable(name, kind))
    return operator.outputs


def _shapes(operator: "Operator") -> None:
    kinds = _types(operator.raw_operator, operator.inputs)
    for output, kind in zip(operator.outputs, kinds, strict=True):
        output.type = kind


def _types(model: BaseEstimator, inputs: list["Variable"]) -> list["TensorType"]:
    """The types of the model's outputs."""
    real = _real_type(inputs)
    if not is_classifier(model):
        return [tensor_type(real, [None, np.size(fitted_steps(model)[-1].intercept_)])]
    labels = storable_labels(model.classes_)
    return [tensor_type(labels.dtype, [None]), tensor_type(real, [None, len(labels)])]


def _dtype(variable: "Variable") -> np.dtype:
    from skl2onnx.common.data_types import guess_numpy_type

    dtype = np.dtype(guess_numpy_type(variable.type))
    return np.dtype(object) if dtype.kind == "U" else dtype


def _real_type(inputs: list["Variable"]) -> type[np.floating]:
    """The type of the values that come out: float64 if any input is, else float32."""
    return np.float64 if np.dtype(np.float64) in map(_dtype, inputs) else np.float32


def _convert(
    scope: "Scope", operator: "Operator", container: "ModelComponentContainer"
) -> None:
    model, inputs = operator.raw_operator, operator.inputs
    graph = Graph(container.target_opset, scope.get_unique_variable_name("book") + "_")
    table = _table(graph, model, inputs)
    if is_classifier(model):
        as_scores = container.get_options(model, {"raw_scores": False})["raw_scores"]
        *labels, values = labels_and_values(model, table, as_scores)
    else:
        labels, values = [], predict(*last_with_input(model, table))
    for part in graph.foreign_parts:  # skl2onnx gives a converter no example rows.
        check_part(part, np.ones((1, part.width)))
    results = [*labels, graph.checked(values).astype(_real_type(inputs))]
    for result, output in zip(results, operator.outputs, strict=True):
        graph.name_as(result, output.full_name)
    for each in graph.constants:
        # skl2onnx would copy a whole tensor of strings wrongly, so it gets the strings.
        content = each.string_data or each
        container.add_initializer(each.name, each.data_type, list(each.dims), content)
    for node in graph.nodes:
        container.add_node(
            node.op_type,
            list(node.input),
            list(node.output),
            op_domain=node.domain,
            op_version=graph.domains.get(node.domain, graph.opset),
            name=node.name,
            **{each.name: helper.get_attribute_value(each) for each in node.attribute},
        )


def _table(graph: Graph, model: BaseEstimator, inputs: list["Variable"]) -> Table:
    n_columns = getattr(model, "n_features_in_", 1)
    if len(inputs) > 1 and len(inputs[0].type.shape) == 1:
        raise ValueError(
            "skl2onnx takes a FisherLDA in front of another step for a classifier. Use "
            "sklearn_linear_book.export.to_onnx, which takes its transform."
        )
    widths = (
        [n_columns] if len(inputs) == 1 else [each.type.shape[1] for each in inputs]
    )
    parts = (
        Table.of(Tensor(graph, each.full_name), width, _dtype(each))
        for each, width in zip(inputs, widths, strict=True)
    )
    return Table.joined(graph, parts)
