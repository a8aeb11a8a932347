"""`SplineTransformer`, as a polynomial on each piece of each column's axis.

The pieces are the knots themselves and the stretches around them. Each polynomial is
interpolated from what the fitted step returns there, so every kind of extrapolation,
and the jumps at repeated knots, come out as they do in Python.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.polynomial.polynomial import polyvander
from sklearn.preprocessing import SplineTransformer

from .._data.arrays import Array, dense
from .arithmetic import rounded
from .encoders import for_arrays
from .graph import Tensor
from .table import Column, Table

# A smaller step at a knot counts as rounding. Basis functions lie between 0 and 1.
_LEAST_JUMP = 1e-9


@dataclass(frozen=True)
class Piece:
    """A polynomial in u = (x - start) / length."""

    start: float
    length: float
    degree: int

    @property
    def points(self) -> Array:
        """The points inside the piece at which its polynomial is interpolated."""
        return self.start + self.length * np.linspace(0, 1, self.degree + 3)[1:-1]

    def coefficients(self, values: Array, most_degree: int) -> Array:
        """A row of coefficients for each power of u, from the basis at `points`."""
        if self.degree == 0:
            return np.pad(values, ((0, most_degree), (0, 0)))
        u = (self.points - self.start) / self.length
        found = np.linalg.pinv(polyvander(u, self.degree)) @ values
        return np.pad(found, ((0, most_degree - self.degree), (0, 0)))


def spline_basis(step: SplineTransformer, table: Table) -> Table:
    dtype = np.dtype(float) if step.sparse_output else table.floating().dtype
    if step.handle_missing != "zeros":
        table.require_finite()
    knots = [np.unique(s.t[s.k : len(s.t) - s.k]) for s in step.bsplines_]
    outer = {"constant": 0, "linear": 1}.get(step.extrapolation, step.degree)
    below = [[Piece(u[0], -(np.ptp(u) or 1), outer)] for u in knots]
    inside = [list(_inner_pieces(u, step.degree)) for u in knots]
    above = [[Piece(u[-1], np.ptp(u) or 1, outer)] for u in knots]
    at_gaps = _polynomials(step, [[Piece(np.nan, 0, 0)]] * len(knots))
    found = [_polynomials(step, region) for region in (below, inside, above)]

    parts, inexact = [], table.inexact_result("SplineTransformer")
    for j, column in enumerate(table.columns):
        if step.extrapolation == "periodic" and len(knots[j]) > 1:
            column = _within_period(column, knots[j])
        pieces = below[j] + inside[j] + above[j]
        coef = np.concatenate([region[j] for region in found])
        basis = _evaluated(column, knots[j], pieces, coef)
        if step.handle_missing == "zeros":
            basis = column.tensor.astype(float).is_nan().where(at_gaps[j][0, 0], basis)
        parts.append(Table.of(rounded(basis, dtype), coef.shape[2], float, inexact))
    return Table.joined(table.graph, parts).typed(dtype)


def _inner_pieces(knots: Array, degree: int) -> Iterator[Piece]:
    """Each knot as a piece of length zero, with the stretches between the knots."""
    for left, right in pairwise(knots):
        yield Piece(left, 0, 0)
        yield Piece(left, right - left, degree)
    yield Piece(knots[-1], 0, 0)


def _polynomials(step: SplineTransformer, pieces: list[list[Piece]]) -> list[Array]:
    """For each column, coefficients indexed by piece, power and basis function."""
    points = [np.concatenate([piece.points for piece in own]) for own in pieces]
    X = np.column_stack([np.resize(x, max(map(len, points))) for x in points])
    try:
        basis = np.asarray(dense(for_arrays(step).transform(X)))
    except ValueError:  # The step refuses gaps, or refuses to extrapolate.
        basis = np.full((len(X), step.n_features_out_), np.nan)
    found = []
    for own, values in zip(pieces, np.hsplit(basis, len(pieces)), strict=True):
        by_piece = np.split(values, np.cumsum([piece.degree + 1 for piece in own]))
        pairs = zip(own, by_piece[:-1], strict=True)
        found.append(
            np.array([p.coefficients(v, max(step.degree, 1)) for p, v in pairs])
        )
    return found


def _within_period(column: Column, knots: Array) -> Column:
    """The column wrapped into one period.

    It is rounded as in Python, since a periodic spline jumps at a repeated knot.
    """
    period = np.ptp(knots)
    rest = (column.tensor.astype(float) - knots[0]).op("Mod", period, fmod=1)
    wrapped = (-rest > 0).where(rest + period, rest) + knots[0]
    inexact = column.inexact and replace(column.inexact, at_least=None)
    return Table.of(wrapped, 1, float, inexact).columns[0]


def _evaluated(
    column: Column, knots: Array, pieces: list[Piece], coef: Array
) -> Tensor:
    """The basis functions at each row, from the polynomial of that row's piece."""
    x, graph = column.tensor.astype(float), column.tensor.graph
    if _is_continuous(coef):  # Then it does not matter on which side of a knot x falls.
        column = column._replace(inexact=None)
    edges = np.column_stack([knots, np.nextafter(knots, np.inf)]).ravel()
    is_past = column.at_least(edges, "A SplineTransformer with jumps")
    place = is_past.astype(float).reduce("ReduceSum").astype(np.int64).reshape(-1)

    def of_piece(values: Array) -> Tensor:
        return graph.op("Gather", values, place)

    starts = np.array([[piece.start] for piece in pieces])
    lengths = np.array([[piece.length or 1.0] for piece in pieces])
    u = (x - of_piece(starts)) / of_piece(lengths)
    total = of_piece(coef[:, -1])
    for power in reversed(range(coef.shape[1] - 1)):  # Horner's rule
        total = total * u + of_piece(coef[:, power])
    return total


def _is_continuous(coef: Array) -> bool:
    """Whether the polynomials meet at every knot.

    The pieces in `coef` alternate between stretches and knots. A stretch starts at its
    left knot, except for the first, which runs leftwards from the lowest knot.
    """
    at_knots, stretches = coef[1::2, 0], coef[::2]
    from_left = np.vstack([stretches[0, 0], stretches[1:-1].sum(axis=1)])
    jumps = np.abs([from_left - at_knots, stretches[1:, 0] - at_knots])
    return bool((jumps < _LEAST_JUMP).all())
