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

    def notes(self, name: str, is_alone: bool) -> Iterator[str]:
        """Notes on how the slope was taken, and on the rows that have none.

        `is_alone` says that the table has no other slope of this input.
        """
        if self.is_secant:
            yield (
                f"A step in front is not smooth in {name!r}, so each row's slope is "
                f"taken across the nearest {_SECANT_ROWS:.0%} of the values."
            )
        if self.is_known.any() and not self.is_known.all():
            n_rows = f"{self.is_known.sum():,}" if is_alone else "some of the"
            yield (
                f"The slope of {name!r} is over {n_rows} rows. The "
                "others have a gap there, or a value at which a step in front jumps."
            )


@dataclass(frozen=True)
class Number:
    """An input that has a slope. The training rows decide how that is taken."""

    inputs: Inputs
    j: int
    per_span: Array | None = None  # As in `_Curve`; None without steps in front.
    is_secant: bool = False
    of_training_rows: Slope | None = None  # Found while choosing the method.

    def slope(self, columns: Columns) -> Slope:
        if columns is self.inputs.columns and self.of_training_rows is not None:
            return self.of_training_rows
        x = columns.numbers(self.j)
        assert x is not None
        if self.per_span is None:
            return Slope(np.ones((1, 1)), np.isfinite(x))
        columns, x, rows = _distinct(self.inputs, self.j, columns, x)
        curve = _Curve(
            self.inputs, self.j, columns, _known(self.inputs, self.j), self.per_span
        )
        try:
            if self.is_secant:
                return _of_rows(_secant(curve, x), rows)
            return _of_rows(_derivative(curve, x)[0], rows)
        except _NotNumbers:
            return Slope(np.zeros((1, len(curve.per_span))), np.zeros(len(rows), bool))


@dataclass(frozen=True)
class Factor:
    """An input that moves from level to level."""

    inputs: Inputs
    j: int
    origin: Array
    labels: list[object]
    holders: Array  # A training row for each distinct value.
    table: Array | None  # Each level's part of the design, if no other input has a say.

    def designs(self, columns: Columns) -> Iterator[ArrayOrCSR]:
        """The design less its origin, at each level: a row for each, or one for all."""
        if self.table is not None:
            yield from self.table[:, None, :]
            return
        inputs, n_rows = self.inputs, columns.X.shape[0]
        for row in self.holders:
            level = inputs.columns.take(np.full(n_rows, row))
            design = inputs.design(columns.with_values_of(self.j, level))
            yield as_matrix(design[:, inputs.feeds[self.j]]).shifted(self.origin).values


def kind_of(inputs: Inputs, j: int, origin: Array) -> Number | Factor:
    """How the design's columns that input j feeds change with that input."""
    columns, own = inputs.columns, inputs.feeds[j]
    if (x := columns.numbers(j)) is not None and (number := _number(inputs, j, x)):
        return number
    labels, codes = columns.levels(j)
    holders, table = np.unique(codes, return_index=True)[1], None
    if not inputs.is_shared(j):  # One row then tells what a level does to all.
        table = dense(inputs.design(columns.take(holders))[:, own]) - origin
        if x is not None:
            labels, table = _merged(labels, table)
    elif len(labels) > _MOST_LEVELS:
        raise ValueError(
            f"The column {columns.names[j]!r} has {len(labels):,} levels that interact "
            "with other columns, which is too many. Bin it before the Pipeline."
        )
    return Factor(inputs, j, origin, labels, holders, table)


def is_binned(inputs: Inputs, j: int) -> bool:
    """Whether a factor's numbers stand for ranges, where codes stand for themselves.

    A number in a bin can move to at least one side, and leave the design as it is.
    """
    if (x := inputs.columns.numbers(j)) is None:
        return False
    known = np.flatnonzero(np.isfinite(x))
    columns, x = inputs.columns.take(known), x[known]
    try:
        centre, *near = (
            _design_at(inputs, j, columns, x + k * _STEP * (np.abs(x) + np.ptp(x)))
            for k in (0, 1, -1)
        )
    except _NotNumbers:
        return False
    moves = [abs(design - centre).sum(axis=1) for design in near]
    return not np.minimum(*moves).any()


def _number(inputs: Inputs, j: int, x: Array) -> Number | None:
    """Input j as a number, or None if the steps treat it as codes or bin it."""
    if len(inputs.steps) == 1:
        return Number(inputs, j)
    if not (known := _known(inputs, j)).size or not np.ptp(known):
        return None
    columns, x, rows = _distinct(inputs, j, inputs.columns, x)
    try:
        span = column_spans(_design_at(inputs, j, columns, x))
        curve = _Curve(inputs, j, columns, known, 1 / np.where(span > 0, span, np.inf))
        slope = _derivative_or_secant(curve, x, np.bincount(rows))
    except _NotNumbers:
        return None
    if slope is None:
        return None
    return Number(inputs, j, curve.per_span, slope.is_secant, _of_rows(slope, rows))


def _known(inputs: Inputs, j: int) -> Array:
    """The finite training values of input j, sorted."""
    x = inputs.columns.numbers(j)
    assert x is not None
    return np.sort(x[np.isfinite(x)])


def _distinct(
    inputs: Inputs, j: int, columns: Columns, x: Array
) -> tuple[Columns, Array, Array]:
    """One row for each distinct x, those x, and each given row's index among them.

    If the input interacts with others, rows of equal x differ in slope, so all stay.
    """
    if inputs.is_shared(j):
        return columns, x, np.arange(len(x))
    x, holders, rows = np.unique(x, return_index=True, return_inverse=True)
    return columns.take(holders), x, rows


def _of_rows(slope: Slope, rows: Array) -> Slope:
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
    per_span: Array  # One over the range of each of those columns in training, or 0.

    def at(self, x: Array, centre: Array) -> tuple[Array, ArrayOrCSR]:
        """x kept within its training range, where a root is defined, and the design.

        A `centre` beyond that range extends it.
        """
        x = np.clip(x, np.fmin(self.known[0], centre), np.fmax(self.known[-1], centre))
        return x, _design_at(self.inputs, self.j, self.columns, x)


def _design_at(inputs: Inputs, j: int, columns: Columns, x: Array) -> ArrayOrCSR:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # An encoder warns of unknown values.
            design = inputs.design(columns.with_numbers(j, x))
    except Exception as error:  # A user's step can fail in any way.
        raise _NotNumbers from error
    return design[:, inputs.feeds[j]]


def _derivative_or_secant(curve: _Curve, x: Array, counts: Array) -> Slope | None:
    """The derivative if it means something, else a secant, or None if all is flat.

    `counts` holds the number of rows that each entry of x stands for.
    """
    slope, wide = _derivative(curve, x)
    if wide is None:
        return None
    derivative, per_span = slope.of_design, curve.per_span
    excess = (np.abs(counts @ derivative) - np.abs(counts @ wide)) @ per_span
    is_spiky = excess > _STEEPER * (counts @ abs(derivative)) @ per_span
    if not is_spiky and not _is_staircase(x, counts, slope.is_known):
        return slope
    return _secant(curve, x)


def _derivative(curve: _Curve, x: Array) -> tuple[Slope, ArrayOrCSR | None]:
    """The derivative, and the slope over a wide step unless the design is flat."""
    per_span = curve.per_span
    step, wide_step = _steps(x, np.unique(curve.known).std())
    (_, centre), *near = (curve.at(x + k * step, x) for k in (0, 1, -1, 0.1, -0.1))
    moves = [abs(design - centre) @ per_span for _, design in near]
    long, short = moves[0] + moves[1], moves[2] + moves[3]
    is_smooth = np.isfinite(x) & (short <= _JUMP * long)
    derivative = _quotient(near[0], near[1], is_smooth)
    if not long[is_smooth].any():
        return Slope(derivative, is_smooth), None

    wide = _quotient(curve.at(x + wide_step, x), curve.at(x - wide_step, x), is_smooth)
    # At zero both steps are tiny, so slopes that differ widely show a jump. The shorter
    # step is then the steeper. If it is the flatter, the curve starts flat, as x² does.
    steepness, wide_steepness = abs(derivative) @ per_span, abs(wide) @ per_span
    differs = 2 * abs(derivative - wide) @ per_span > wide_steepness
    is_smooth &= ~(differs & (steepness > wide_steepness) & (x == 0))
    derivative = as_matrix(derivative).scaled_rows(is_smooth).values
    return Slope(derivative, is_smooth), as_matrix(wide).scaled_rows(is_smooth).values


def _secant(curve: _Curve, x: Array) -> Slope:
    """The slope between training values on either side of x, if x is in their range."""
    is_known = (curve.known[0] <= x) & (x <= curve.known[-1])
    above, below = (curve.at(end, end) for end in _neighbours(x, curve.known))
    return Slope(_quotient(above, below, is_known), is_known, is_secant=True)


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
