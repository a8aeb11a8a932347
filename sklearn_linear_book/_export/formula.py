"""`FormulaTransformer`: each variable's tree as arithmetic, and then their products."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.arrays import Array
from .._formula.learning import learned
from .._formula.levels import own_levels
from .._formula.trees import Node
from ..formula import FormulaTransformer
from .arithmetic import FUNCTIONS
from .encoders import category_index, level_index
from .graph import Tensor
from .table import Column, Table

_OPERATORS = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div"}
_COMPARISONS = {
    "less": "Less",
    "less_equal": "LessOrEqual",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "equal": "Equal",
}


def formula_columns(step: FormulaTransformer, table: Table) -> Table:
    design = step._design
    names = [f"x{j}" for j in range(len(table.columns))]
    if hasattr(step, "feature_names_in_"):  # Only the graph's inputs carry names.
        names = table.names or list(step.feature_names_in_)
    columns = dict(zip(names, table.columns, strict=True))
    variables = [
        _Variable(label, tree, columns, design["kinds"])
        for label, tree in zip(design["labels"], design["trees"], strict=True)
    ]
    values, parts = [variable.value() for variable in variables], []
    inexact = table.inexact_result("FormulaTransformer")
    for term in design["terms"]:
        for block in term["blocks"]:
            factors = [variables[k].columns_of(values[k], full) for k, full in block]
            if not all(width for _, width in factors):
                continue
            (whole, width), *others = factors
            for other, n in others:  # The first variable changes fastest.
                whole = other.reshape(0, n, 1) * whole.reshape(0, 1, width)
                whole = whole.reshape(0, width := width * n)
            parts.append(Table.of(whole, width, float, inexact))
    return Table.joined(table.graph, parts)


@dataclass(frozen=True)
class _Variable:
    label: str
    tree: Node
    inputs: dict[str, Column]
    kinds: dict[str, str]

    def value(self) -> tuple[Tensor, int]:
        """Its numbers, or the index of a factor's level; and the number of columns."""
        if self.tree[0] != "factor":
            values, width = self._numbers(self.tree)
            return _finite(values), width
        _, argument, _, coding = self.tree
        if argument[0] == "column":
            column = self.inputs[argument[1]]
        else:
            column = Table.of(self._truth(argument), 1).columns[0]
        return level_index(column, coding["levels"]), 1

    def columns_of(
        self, value: tuple[Tensor, int], is_full: bool
    ) -> tuple[Tensor, int]:
        """The columns that its `value` gives in a term, and their number."""
        if self.tree[0] != "factor":
            return value
        (place, _), coding = value, self.tree[-1]
        if (own := own_levels(coding, is_full)) is not None:
            if not own:
                return place, 0
            return place.op("Equal", np.array(own, np.int64)).astype(float), len(own)
        rows = np.pad(coding["contrasts"], ((0, 1), (0, 0)))
        return place.graph.op("Gather", rows, place.reshape(-1)), rows.shape[1]

    def _truth(self, node: Node) -> Tensor:
        """A truth value as 0 or 1. Only a column itself is exact enough to compare."""
        match node:
            case ("numpy", "not_equal", arguments):
                return 1 - self._truth(("numpy", "equal", arguments))
            case ("numpy", how, [("column", name), ("constant", value)]) if (
                how in _COMPARISONS
            ):
                if (column := self.inputs[name]).inexact:
                    raise column.inexact.refusal(self.label)
                if self.kinds[name] == "factor":
                    # The index is 0 for the one category, and 1 for any other value.
                    index = category_index(
                        column, np.array([value], object), are_all=False
                    )
                    return 1 - index.astype(float)
                is_true = self._column(name).op(_COMPARISONS[how], float(value))
                return is_true.astype(float)
        raise self._refusal("a factor or comparison of computed values")

    def _column(self, name: str) -> Tensor:
        return _finite(self.inputs[name].tensor.astype(float))

    def _numbers(self, node: Node) -> tuple[Tensor, int]:
        match node:
            case ("column", name):
                return self._column(name), 1
            case ("constant", value):
                graph = next(iter(self.inputs.values())).source.tensor.graph
                # With two axes, onnxruntime does not fold the constant into float32.
                return graph.tensor([[float(value)]]), 1
            case ("numpy", name, _) if name in (*_COMPARISONS, "not_equal"):
                return self._truth(node), 1
            case ("numpy", "where", [condition, *choices]):
                if condition[0] == "column":
                    condition = ("numpy", "not_equal", [condition, ("constant", 0)])
                values, widths = zip(*map(self._numbers, choices), strict=True)
                return (self._truth(condition) > 0).where(*values), max(widths)
            case ("numpy", name, arguments):
                values, widths = zip(*map(self._numbers, arguments), strict=True)
                return self._function(name, *values), max(widths)
            case ("learned", name, argument, options, state):
                x = _finite(self._numbers(argument)[0])
                if name in ("center", "scale", "standardize"):
                    return (x - [[state["center"] or 0]]) / [[state["scale"] or 1]], 1
                if name == "poly":
                    return _polynomials(x, options.get("degree", 1), state)
                if name in ("cr", "cc"):
                    return _cubic_splines(x, name, options, state)
                if name == "bs":
                    self._refuse_jumps(argument, options, state)
                    return _b_splines(x, options, np.array(state["knots"], float))
        raise self._refusal(node[1])

    def _function(self, name: str, x: Tensor, *others: Tensor) -> Tensor:
        if name in _OPERATORS or name == "power":
            return x.op(_OPERATORS.get(name, "Pow"), *others)
        if name in ("negative", "positive"):
            return -x if name == "negative" else x
        if name in ("minimum", "maximum"):  # A runtime's Min and Max may drop a NaN.
            wins = x.op("Less" if name == "minimum" else "Greater", *others)
            return wins.op("Or", x.is_nan()).where(x, *others)
        if name == "clip":
            low, high = others
            return self._function("minimum", self._function("maximum", x, low), high)
        if function := FUNCTIONS.get(getattr(np, name)):
            return function(x)
        raise self._refusal(f"np.{name}")

    def _refuse_jumps(
        self, argument: Node, options: dict[str, Any], state: dict[str, Any]
    ) -> None:
        """Refuse jumps in a spline of a computed value, whose last digit may differ."""
        degree = options.get("degree", 3)
        inner = state["knots"][degree + 1 : -degree - 1]
        is_smooth = options.get("extrapolation", "clip") in ("clip", "extend") and all(
            state["knots"].count(knot) <= degree or knot == state["lower_bound"]
            for knot in inner
        )
        is_exact = argument[0] == "column" and not self.inputs[argument[1]].inexact
        if not (is_smooth or is_exact):
            raise self._refusal("a spline with jumps, of a computed value,")

    def _refusal(self, what: str) -> TypeError:
        known = ", ".join(f"np.{function.__name__}" for function in FUNCTIONS)
        return TypeError(
            f"{self.label} in the formula cannot be exported, since {what} has no "
            "graph. Use factors, arithmetic, a column's comparison with a constant, "
            "bs, cr, cc, poly, center, scale, np.minimum, np.maximum, np.clip, "
            f"np.where, {known}; or compute it before the model."
        )


def _finite(values: Tensor) -> Tensor:
    """The values. Rows with NaN or infinity, which Python refuses, will give NaN."""
    values.graph.require_finite(values)
    return values


def _polynomials(x: Tensor, degree: int, state: dict[str, Any]) -> tuple[Tensor, int]:
    """Orthogonal polynomials by their recurrence, or without a state the raw powers."""
    if not state:
        return x.op("Pow", np.arange(1.0, degree + 1)[None]), degree
    centres, norms = state["alpha"], state["norms2"]
    terms = [x * [[0]] + 1, x - centres[0]]
    for k in range(1, degree):
        ratio = [[norms[k] / norms[k - 1]]]
        terms.append((x - centres[k]) * terms[k] - terms[k - 1] * ratio)
    sizes = np.sqrt([[norms[k] for k in range(1, degree + 1)]])
    return x.graph.side_by_side(terms[1:]) / sizes, degree


def _cubic_splines(
    x: Tensor, name: str, options: dict[str, Any], state: dict[str, Any]
) -> tuple[Tensor, int]:
    """`cr` or `cc`, as one cubic for each stretch between two knots.

    Four values fix a cubic. They are taken from the function itself, so the cubics
    include its constraints.
    """
    knots = np.unique([state["lower_bound"], *state["knots"], state["upper_bound"]])
    span = float(knots[-1] - knots[0])
    if name == "cc":
        x = x - ((x - knots[0]) / [[span]]).op("Floor") * [[span]]
    # Each outer stretch also serves the values beyond it.
    edges = np.r_[knots[0] - span, knots, knots[-1] + span]
    starts, lengths, shares = edges[:-1], np.diff(edges), np.linspace(0, 1, 4)
    points = starts[:, None] + lengths[:, None] * shares
    values = learned(name, points.ravel(), options, state).reshape(*points.shape, -1)
    cubics = np.linalg.solve(np.vander(shares), values)
    if name == "cr":  # Rounding errors in these powers would bend the straight ends.
        cubics[[0, -1], :2] = 0
    else:  # Only rounding leads outside the period, so the value at its ends will do.
        cubics[[0, -1], :3] = 0

    stretch = (x > knots).astype(float).reduce("ReduceSum").astype(np.int64).reshape(-1)
    start, length, result, *lower_powers = (
        x.graph.op("Gather", each, stretch)
        for each in (starts[:, None], lengths[:, None], *cubics.swapaxes(0, 1))
    )
    share = (x - start) / length
    for coefficient in lower_powers:
        result = result * share + coefficient
    return result, values.shape[-1]


def _b_splines(x: Tensor, options: dict[str, Any], knots: Array) -> tuple[Tensor, int]:
    """The recursion of Cox and de Boor, for all basis functions at once."""
    degree, beyond = options.get("degree", 3), options.get("extrapolation", "clip")
    lower, upper = knots[:-1].copy(), knots[1:].copy()
    last = len(knots) - degree - 2  # The last stretch includes its upper end.
    upper[last] = np.nextafter(upper[last], np.inf)
    if beyond == "extend":
        lower[degree], upper[last] = -np.inf, np.inf
    elif beyond == "clip":
        x = x.clip(knots[0], knots[-1])
    elif beyond != "zero":
        is_outside = x.op("Less", knots[0]).op("Or", x > knots[-1])
        x.graph.row_checks.append(is_outside.where(np.nan, 0))
    basis = x.op("GreaterOrEqual", lower).op("And", x.op("Less", upper)).astype(float)
    for d in range(1, degree + 1):
        spans = knots[d:] - knots[:-d]
        share = (x - knots[None, :-d]) / np.where(spans > 0, spans, np.inf)[None]
        places = np.arange(len(spans) - 1)
        rising, falling = share * basis, (1 - share) * basis
        basis = rising.columns(places) + falling.columns(places + 1)
    kept = np.arange(int(not options.get("include_intercept")), last + 1)
    return basis.columns(kept), len(kept)
