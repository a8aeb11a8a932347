"""How the design moves with one input column: along a slope, or from level to level."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._data.arrays import Array, ArrayOrCSR, dense
from .._data.storage import as_matrix
from ._inputs import Columns, Inputs, column_spans

# A central difference moves a value by this share of its size, or of its column's
# spread if that is less.
_STEP = 1e-6
# Over a tenth of that step, a smooth function makes a tenth of its move. One that makes
# more than this share of it has a jump.
_JUMP = 0.2
# Where a column interacts with others, each level costs a pass through the steps.
_MOST_LEVELS = 1000

# A derivative means little where a step is a staircase, or steep at just the training
# values, as QuantileTransformer is. Such a step is rough, and gets a secant instead.
_MOST_JUMPS = 2  # A code for a gap, or a flag for zero, jumps at one value.
_MOST_JUMPING_ROWS = 0.2  # Up to this share, such rows are left out of the mean.
_WIDE_STEP = 0.05  # This step, measured as `_STEP` is, checks the derivative.
_STEEPER = 0.1  # The mean derivative may exceed the slope over the wide step by this.
_SECANT_ROWS = 0.05  # The share of the rows, nearest in value, that a secant spans.


@dataclass(frozen=True)
class Slope:
    """The design's change per unit of a numeric input."""

    of_design: ArrayOrCSR  # It has a row for each row of X, or one for all.
    is_known: Array  # A row has no slope on a gap, or where the design jumps.
    is_secant: bool = False

    def notes(self, name: str) -> Iterator[str]:
        if self.is_secant:
            yield (
                f"A step in front is not smooth in {name!r}, so each row's slope is "
                f"taken across the nearest {_SECANT_ROWS:.0%} of the values."
            )
        if not self.is_known.all():
            yield (
                f"The slope of {name!r} is over {self.is_known.sum():,} rows. The "
                "others have a gap there, or a value at which a step in front jumps."
            )


@dataclass(frozen=True)
class Levels:
    """The design, less its origin, at each level of a factor."""

    labels: list[object]
    designs: Iterator[ArrayOrCSR]  # Each has a row for each row of X, or one for all.


def change_of(inputs: Inputs, j: int, origin: Array) -> Slope | Levels:
    """How the design's columns that input j feeds change with that input."""
    if (x := inputs.columns.numbers(j)) is not None and (slope := _slope(inputs, j, x)):
        return slope
    columns, own = inputs.columns, inputs.feeds[j]
    labels, codes = columns.levels(j)
    holders = np.unique(codes, return_index=True)[1]
    if not inputs.is_shared(j):  # One row then tells what a level does to all.
        table = dense(inputs.design(columns.take(holders))[:, own]) - origin
        if x is not None:
            labels, table = _merged(labels, table)
        return Levels(labels, iter(table[:, None, :]))
    if len(labels) > _MOST_LEVELS:
        raise ValueError(
            f"The column {columns.names[j]!r} has {len(labels):,} levels that interact "
            "with other columns, which is too many. Bin it before the Pipeline."
        )
    changed = (
        columns.with_values_of(j, columns.take(np.full(len(codes), row)))
        for row in holders
    )
    designs = (inputs.design(each)[:, own] for each in changed)
    return Levels(labels, (as_matrix(each).shifted(origin).values for each in designs))


def _slope(inputs: Inputs, j: int, x: Array) -> Slope | None:
    """The slope, or None if the steps treat the numbers as codes or bin them."""
    if len(inputs.steps) == 1:
        return Slope(np.ones((1, 1)), np.isfinite(x))
    if not (known := np.sort(x[np.isfinite(x)])).size or not np.ptp(known):
        return None
    columns, rows = inputs.columns, np.arange(len(x))
    if not inputs.is_shared(j):  # Rows with the same value then have the same slope.
        x, holders, rows = np.unique(x, return_index=True, return_inverse=True)
        columns = columns.take(holders)
    curve = _Curve(inputs, j, columns, known)
    try:
        slope = _derivative_or_secant(curve, x, np.bincount(rows))
    except _NotNumbers:
        return None
    if slope is None:
        return None
    return Slope(slope.of_design[rows], slope.is_known[rows], slope.is_secant)


class _NotNumbers(Exception):
    """The steps take only the values that they have seen, as an encoder does."""


@dataclass(frozen=True)
class _Curve:
    """The design's columns that input j feeds, as a function of that input."""

    inputs: Inputs
    j: int
    columns: Columns
    known: Array  # The input's training values, sorted.

    def at(self, x: Array) -> tuple[Array, ArrayOrCSR]:
        """x kept within its training range, where a root is defined, and the design."""
        x = np.clip(x, self.known[0], self.known[-1])
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # An encoder warns of unknown values.
                design = self.inputs.design(self.columns.with_numbers(self.j, x))
        except Exception as error:  # A user's step can fail in any way.
            raise _NotNumbers from error
        return x, design[:, self.inputs.feeds[self.j]]


def _derivative_or_secant(curve: _Curve, x: Array, counts: Array) -> Slope | None:
    """The derivative if it means something, else a secant, or None if all is flat.

    `counts` holds the number of rows that each entry of x stands for.
    """
    step, wide_step = _steps(x, np.unique(curve.known).std())
    (_, centre), *near = (curve.at(x + k * step) for k in (0, 1, -1, 0.1, -0.1))
    span = column_spans(centre)
    per_span = 1 / np.where(span > 0, span, np.inf)
    moves = [abs(design - centre) @ per_span for _, design in near]
    long, short = moves[0] + moves[1], moves[2] + moves[3]
    is_finite = np.isfinite(x)
    is_smooth = is_finite & (short <= _JUMP * long)
    if not long[is_smooth].any():
        return None

    above, below = curve.at(x + wide_step), curve.at(x - wide_step)
    derivative = _quotient(near[0], near[1], is_smooth)
    wide = _quotient(above, below, is_smooth)
    # At zero both steps are tiny, so slopes that differ widely show a jump.
    differs = 2 * abs(derivative - wide) @ per_span > abs(wide) @ per_span
    is_smooth &= ~(differs & (x == 0))
    derivative = as_matrix(derivative).scaled_rows(is_smooth).values
    wide = as_matrix(wide).scaled_rows(is_smooth).values
    excess = (np.abs(counts @ derivative) - np.abs(counts @ wide)) @ per_span
    is_spiky = excess > _STEEPER * (counts @ abs(derivative)) @ per_span
    if not is_spiky and not _is_staircase(x, counts, is_smooth):
        return Slope(derivative, is_smooth)
    above, below = map(curve.at, _neighbours(x, curve.known))
    return Slope(_quotient(above, below, is_finite), is_finite, is_secant=True)


def _is_staircase(x: Array, counts: Array, is_smooth: Array) -> bool:
    """Whether the design jumps at many values, in every row that holds them.

    A jump in only some of those rows is of another kind, as when an imputer changes
    the neighbours from which it fills a gap.
    """
    jumps = np.isfinite(x) & ~np.isin(x, x[is_smooth])
    is_common = counts[jumps].sum() > _MOST_JUMPING_ROWS * counts.sum()
    return bool(is_common) and len(np.unique(x[jumps])) > _MOST_JUMPS


def _steps(x: Array, spread: float) -> tuple[Array, Array]:
    """The step of the derivative at each x, and the wider one that checks it."""
    size = np.minimum(np.abs(x), spread)
    step = _STEP * np.maximum(size, 1e-7 * spread)
    # Zero has no size of its own. The 1 is that of log(1 + x), which bends there.
    at_zero = _STEP * np.clip(1.0, 1e-5 * spread, spread)
    step = np.where(x == 0, at_zero, np.maximum(step, 1e3 * np.spacing(np.abs(x))))
    return step, np.where(x == 0, 1e3 * step, np.maximum(_WIDE_STEP * size, step))


def _quotient(
    above: tuple[Array, ArrayOrCSR], below: tuple[Array, ArrayOrCSR], is_known: Array
) -> ArrayOrCSR:
    """The difference quotient between two results of `_Curve.at`, or 0 if unknown."""
    run = above[0] - below[0]
    per_unit = np.divide(1, run, where=is_known, out=np.zeros(len(run)))
    return as_matrix(above[1] - below[1]).scaled_rows(per_unit).values


def _neighbours(x: Array, known: Array) -> tuple[Array, Array]:
    """The ends of a secant: training values some way above and below x and its ties."""
    reach = max(round(_SECANT_ROWS / 2 * len(known)), 1)
    above = np.searchsorted(known, x, "right") - 1 + reach
    below = np.searchsorted(known, x, "left") - reach
    ends = known.take([above, below], mode="clip")
    return tuple(np.where(np.isfinite(x), ends, x))


def _merged(values: list[object], table: Array) -> tuple[list[object], Array]:
    """Neighbouring numbers that the steps treat alike make one level: a bin."""
    starts = np.flatnonzero(np.append(True, np.diff(table, axis=0).any(axis=1)))
    ends = np.append(starts[1:], len(values)) - 1
    labels = [
        values[a] if a == b else f"[{values[a]:g}, {values[b]:g}]"
        for a, b in zip(starts, ends, strict=True)
    ]
    return labels, table[starts]
