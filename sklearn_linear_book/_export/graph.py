"""An ONNX graph that is written as ordinary arithmetic, in float64.

A `Tensor` names a value in a `Graph`. Each operation on it adds a node to the graph and
returns the tensor of the result, so a converter reads like the NumPy code that it
repeats.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from .._data.arrays import Array

OPSET = 18
ML_DOMAIN, ML_OPSET = "ai.onnx.ml", 3
# From these opsets on, an operator takes its axes as an input, not as an attribute.
_AXES_AS_INPUT = {"ReduceSum": 13, "ReduceMin": 18, "ReduceMax": 18}

Operand: TypeAlias = "Tensor | ArrayLike"


@dataclass(frozen=True)
class ForeignPart:
    """A step or learner that skl2onnx converted, kept so that it can be checked."""

    name: str
    input: "Tensor"
    width: int  # The number of columns of the input.
    model: onnx.ModelProto  # The part as a model of its own, with the input "X".
    in_python: Callable[[Array], Array]  # The function that `model` should equal.


@dataclass
class Graph:
    """The nodes and constants that the converters have added so far."""

    opset: int = OPSET
    # Generated names start with this, so that none equals the name of an input.
    prefix: str = "book:"
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: list[onnx.TensorProto] = field(default_factory=list)
    domains: dict[str, int] = field(default_factory=dict)
    # Each check is one column: NaN in the rows that Python refuses, and 0 elsewhere.
    row_checks: list["Tensor"] = field(default_factory=list)
    foreign_parts: list[ForeignPart] = field(default_factory=list)
    _numbers: Iterator[int] = field(default_factory=count)

    def op(self, kind: str, *inputs: Operand, **attributes: Any) -> "Tensor":
        """Add an ONNX operator. An input that is not a tensor becomes a constant."""
        return self.op_with_outputs(1, kind, *inputs, **attributes)[0]

    def op_with_outputs(
        self,
        n_outputs: int,
        kind: str,
        *inputs: Operand,
        domain: str = "",
        **attributes: Any,
    ) -> list["Tensor"]:
        names = [self.tensor(each).name for each in inputs]
        outputs = [self._new_name(kind) for _ in range(n_outputs)]
        self.nodes.append(
            helper.make_node(
                kind, names, outputs, outputs[0], domain=domain, **attributes
            )
        )
        if domain:
            self.domains[domain] = ML_OPSET if domain == ML_DOMAIN else 1
        return [Tensor(self, name) for name in outputs]

    def tensor(self, value: Operand) -> "Tensor":
        """The value itself if it is a tensor, or else a new constant that holds it."""
        if isinstance(value, Tensor):
            return value
        values, name = np.asarray(value), self._new_name("constant")
        values = values.astype(object) if values.dtype.kind == "U" else values
        self.constants.append(numpy_helper.from_array(values, name))
        return Tensor(self, name)

    def side_by_side(self, parts: list["Tensor"]) -> "Tensor":
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=1)

    def require_finite(self, values: "Tensor") -> None:
        """Make the result NaN in the rows where these values are NaN or infinite."""
        self.row_checks.append((values - values).reduce("ReduceSum"))

    def checked(self, values: "Tensor") -> "Tensor":
        """The values, with NaN in the rows that some step refuses in Python."""
        return values + self.op("Sum", *self.row_checks) if self.row_checks else values

    def as_model(
        self, inputs: dict[str, Array], outputs: dict[str, Array], title: str
    ) -> onnx.ModelProto:
        """The finished ONNX model.

        `inputs` and `outputs` hold an example array for each name, from which the type
        and shape are taken.
        """
        entries, exits = (
            [
                helper.make_tensor_value_info(
                    name, element_type(v.dtype), ["rows", *v.shape[1:]]
                )
                for name, v in examples.items()
            ]
            for examples in (inputs, outputs)
        )
        body = helper.make_graph(self.nodes, title, entries, exits, self.constants)
        opsets = [
            helper.make_opsetid(*each)
            for each in ({"": self.opset} | self.domains).items()
        ]
        return helper.make_model(
            body,
            opset_imports=opsets,
            ir_version=helper.find_min_ir_version_for(opsets, ignore_unknown=True),
            producer_name="sklearn_linear_book",
        )

    def name_as(self, tensor: "Tensor", name: str) -> None:
        self.nodes.append(
            helper.make_node(
                "Identity", [tensor.name], [name], self._new_name("Identity")
            )
        )

    def include(self, model: onnx.ModelProto, inputs: list["Tensor"]) -> list["Tensor"]:
        """Copy another model's graph into this one, and return its outputs."""
        inner = onnx.compose.add_prefix_graph(model.graph, self._new_name("part") + "/")
        for tensor, entry in zip(inputs, inner.input, strict=True):
            self.name_as(tensor, entry.name)
        self.nodes += inner.node
        self.constants += inner.initializer
        for each in model.opset_import:
            if each.domain:
                self.domains[each.domain] = max(
                    each.version, self.domains.get(each.domain, 1)
                )
        return [Tensor(self, entry.name) for entry in inner.output]

    def _new_name(self, kind: str) -> str:
        return f"{self.prefix}{kind}{next(self._numbers)}"


@dataclass(frozen=True)
class Tensor:
    """A named value in a graph. Its methods add nodes to that graph."""

    graph: Graph
    name: str
    __array_ufunc__ = None  # This makes NumPy leave `array + tensor` to the tensor.

    def op(self, kind: str, *others: Operand, **attributes: Any) -> "Tensor":
        return self.graph.op(kind, self, *others, **attributes)

    def astype(self, dtype: DTypeLike) -> "Tensor":
        return self.op("Cast", to=element_type(dtype))

    def reshape(self, *shape: int) -> "Tensor":
        """As in ONNX, a 0 in the shape keeps the length of that axis."""
        return self.op("Reshape", np.array(shape, np.int64))

    def columns(self, indices: ArrayLike) -> "Tensor":
        return self.op("Gather", np.array(indices, np.int64), axis=1)

    def reduce(self, kind: str) -> "Tensor":
        """Reduce over the last axis, which stays with a length of 1."""
        if self.graph.opset < _AXES_AS_INPUT[kind]:
            return self.op(kind, axes=[-1])
        return self.op(kind, np.array([-1], np.int64))

    def where(self, if_true: Operand, if_false: Operand) -> "Tensor":
        """`np.where` in float64, with this tensor as the condition."""
        return self.op("Where", _real(if_true), _real(if_false))

    def clip(self, low: float = -np.inf, high: float = np.inf) -> "Tensor":
        above = self if low == -np.inf else self.op("Max", _real(low))
        return above if high == np.inf else above.op("Min", _real(high))

    def exp(self) -> "Tensor":
        return self.op("Exp")

    def log(self) -> "Tensor":
        return self.op("Log")

    def is_nan(self) -> "Tensor":
        return self.op("Equal", self).op("Not")

    def looked_up(self, index: dict[str, int], default: int) -> "Tensor":
        """The number that `index` gives each string, or else `default`."""
        entries = {"keys_strings": list(index), "values_int64s": list(index.values())}
        return self.op(
            "LabelEncoder", domain=ML_DOMAIN, default_int64=default, **entries
        )

    def is_among(self, texts: Iterable[str]) -> "Tensor":
        return self.looked_up(dict.fromkeys(texts, 1), 0).astype(bool)

    def __add__(self, other: Operand) -> "Tensor":
        return self.op("Add", _real(other))

    def __sub__(self, other: Operand) -> "Tensor":
        return self.op("Sub", _real(other))

    def __rsub__(self, other: Operand) -> "Tensor":
        return self.graph.op("Sub", _real(other), self)

    def __mul__(self, other: Operand) -> "Tensor":
        return self.op("Mul", _real(other))

    def __truediv__(self, other: Operand) -> "Tensor":
        return self.op("Div", _real(other))

    def __rtruediv__(self, other: Operand) -> "Tensor":
        return self.graph.op("Div", _real(other), self)

    def __matmul__(self, other: Array) -> "Tensor":
        return self.op("MatMul", _real(other))

    def __neg__(self) -> "Tensor":
        return self.op("Neg")

    def __abs__(self) -> "Tensor":
        return self.op("Abs")

    def __gt__(self, other: Operand) -> "Tensor":
        return self.op("Greater", _real(other))

    __radd__, __rmul__ = __add__, __mul__


def element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _real(value: Operand) -> Operand:
    """A tensor as it is, or a constant in float64."""
    return value if isinstance(value, Tensor) else np.asarray(value, np.float64)
