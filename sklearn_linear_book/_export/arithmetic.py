"""NumPy's functions of single values, rounded and overflowing as they do in Python.

IEEE 754 fixes every digit of a sum, product, quotient or root, so the graph repeats
those exactly. It does not fix those of a logarithm or an exponential. An edge behind
one is therefore moved in front of it: log(x) >= edge becomes x >= t, where t is the
least number whose logarithm, by NumPy, reaches the edge.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .._data.arrays import Array
from .graph import Tensor
from .table import Column, Inexact, Table


def _log1p(x: Tensor) -> Tensor:
    """log(1 + x), which ONNX lacks. The quotient undoes the rounding of 1 + x."""
    rounded = 1 + x
    return rounded.op("Equal", 1.0).where(x, rounded.log() * (x / (rounded - 1)))


FUNCTIONS: dict[np.ufunc, Callable[[Tensor], Tensor]] = {
    np.abs: abs,
    np.exp: Tensor.exp,
    np.log: Tensor.log,
    np.log1p: _log1p,
    np.log2: lambda x: x.log() / [[np.log(2)]],
    np.log10: lambda x: x.log() / [[np.log(10)]],
    np.sqrt: lambda x: x.op("Sqrt"),
    np.square: lambda x: x * x,
}
_OPERATIONS: dict[np.ufunc, Callable[[Tensor, Array], Tensor]] = {
    np.add: Tensor.__add__,
    np.subtract: Tensor.__sub__,
    np.multiply: Tensor.__mul__,
    np.divide: Tensor.__truediv__,
    # A runtime's Max and Min may drop a NaN.
    np.maximum: lambda x, low: x.op("Less", low).where(low, x),
    np.minimum: lambda x, high: (x > high).where(high, x),
}
_INEXACT = (np.exp, np.log, np.log1p, np.log2, np.log10)
_EVEN = (np.abs, np.square)  # The other functions are increasing.


def function_of(table: Table, function: np.ufunc) -> Table:
    """`function(X)`, for a table that is one array in Python."""
    given = np.dtype(float) if table.dtype == object else table.dtype
    dtype = function(np.ones(1, given)).dtype
    if dtype.kind != "f":
        return _of_integers(table, function, dtype)
    values = rounded(FUNCTIONS[function](table.numbers()), dtype)
    result = Table.of(values, len(table.columns)).typed(dtype)
    for j, column in enumerate(table.columns):
        inexact = column.inexact
        if function in _INEXACT:
            is_narrow = dtype != np.float64 or bool(inexact and inexact.is_narrow)
            inexact = Inexact(function.__name__, is_narrow, _exact_comparison(column))
        elif inexact and function in _EVEN:
            inexact = replace(inexact, at_least=None)
        inexact = _after_increasing(inexact, lambda x: function(x.astype(dtype)))
        result.columns[j] = result.columns[j]._replace(inexact=inexact)
    return result


def in_place(table: Table, operation: np.ufunc, operand: Array | float) -> Table:
    """`operation(X, operand, out=X)`, with one operand for all columns or for each."""
    dtype, width = table.dtype, len(table.columns)
    if isinstance(operand, int | float):  # NumPy gives a Python number the type of X.
        operand = np.asarray(operand, dtype)
    operands = np.broadcast_to(operand, width).astype(float)

    def in_python(j: int, x: Array) -> Array:
        return operation(x.astype(dtype), operands[j]).astype(dtype)

    # onnxruntime would fold a lone factor into a float32 attribute and lose digits. It
    # does not do that with a constant of two axes.
    values = _OPERATIONS[operation](table.numbers(), operands[None])
    result = Table.of(rounded(values, dtype), width).typed(dtype)
    for j, column in enumerate(table.columns):
        if inexact := column.inexact:
            if operation in (np.multiply, np.divide) and operands[j] <= 0:
                inexact = replace(inexact, at_least=None)
            inexact = _after_increasing(inexact, partial(in_python, j))
            result.columns[j] = result.columns[j]._replace(inexact=inexact)
    return result


def box_cox(log_x: Tensor, powers: Array) -> Tensor:
    """(x^power - 1) / power, from log x.

    The result is NaN where x is zero or infinite, since Python refuses such values.
    """
    # At a power of zero the formula is undefined. A tiny power gives its limit, log x.
    powers = np.where(powers == 0, 1e-30, powers)[None]
    z = log_x * powers + (log_x - log_x)  # The difference is NaN for an infinity.
    # This is exp(z) - 1, without the loss of digits near zero.
    return (z / 2).op("Tanh") * (z.exp() + 1) / powers


def yeo_johnson(x: Tensor, powers: Array) -> Tensor:
    log_size = _log1p(abs(x))
    return (x > 0).where(box_cox(log_size, powers), -box_cox(log_size, 2 - powers))


def unit_rows(X: Tensor, norm: str) -> Tensor:
    """Each row divided by its norm. A row of zeros stays as it is."""
    if norm == "l2":
        size = (X * X).reduce("ReduceSum").op("Sqrt")
    else:
        size = abs(X).reduce("ReduceSum" if norm == "l1" else "ReduceMax")
    return X / (size > 10 * np.finfo(float).eps).where(size, 1)


def rounded(values: Tensor, dtype: np.dtype) -> Tensor:
    """The values rounded to `dtype`, but still held in float64."""
    return values if dtype == np.float64 else values.astype(dtype).astype(float)


def _of_integers(table: Table, function: np.ufunc, dtype: np.dtype) -> Table:
    """`function_of` for a result in integers.

    The graph computes in int64. Its cast to a narrower type then drops the high bits,
    as an overflow in NumPy does.
    """
    if function is np.abs and dtype.kind in "bu":
        return table
    X = table.graph.side_by_side([c.tensor.astype(np.int64) for c in table.columns])
    values, width = FUNCTIONS[function](X).astype(dtype), len(table.columns)
    if all(column.source.dtype.kind != "f" for column in table.columns):
        return Table.of(values, width, dtype)
    # Integer columns with gaps reach the graph as floats, and must keep their NaN.
    with_gaps = table.numbers().is_nan().where(np.nan, values.astype(float))
    return Table.of(with_gaps, width).typed(dtype)


def _exact_comparison(column: Column) -> Callable[[Array], Tensor] | None:
    """The function that compares the column with edges as Python does, if any."""
    if column.inexact:
        return column.inexact.at_least
    return lambda edges: column.at_least(edges, "")


def _after_increasing(
    inexact: Inexact | None, increasing: Callable[[Array], Array]
) -> Inexact | None:
    """The mark of a column after an increasing function has been applied to it.

    Its exact comparison maps the edges back through the function.
    """
    if inexact is None or (at_least := inexact.at_least) is None:
        return inexact
    return replace(
        inexact, at_least=lambda edges: at_least(least_reaching(increasing, edges))
    )


def least_reaching(increasing: Callable[[Array], Array], edges: Array) -> Array:
    """For each edge, the least x with increasing(x) >= edge; else infinity.

    The bits of a positive float, read as an integer, rise with it. So 64 bisections
    of those integers end at two neighbouring floats.
    """

    def as_float(ranks: Array) -> Array:
        return np.copysign(np.abs(ranks).view(np.float64), ranks)

    high = np.full(len(edges), np.inf).view(np.int64)
    low = -high
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        with np.errstate(all="ignore"):
            reaches = increasing(as_float(middle)) >= edges
        low, high = np.where(reaches, low, middle), np.where(reaches, middle, high)
    return as_float(high)
