"""The dual's multipliers as a list of (row, class) pairs, and the choice of that list.

Near the optimum a row has multipliers for two or three classes, however many there are.
Descent visits only those, and the few others that are about to get one.
"""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from .._data.arrays import Array
from .._native import pair_scan
from .._native.kernel_rows import add_by_class
from .._native.pair_sweeps import COLUMN_GROUP
from .problem import SVMProblem

Length = TypeVar("Length", int, Array)


def padded(length: Length) -> Length:
    """The length rounded up to whole groups of columns, which the sweeps read."""
    return length + -length % COLUMN_GROUP


def float32_scale(diagonal: Array) -> float:
    """A divisor for κ that keeps both typical and far-out rows within float32."""
    sizes = np.sqrt(diagonal[diagonal > 0])
    return float(np.median(sizes) * sizes.max()) if len(sizes) else 1.0


@dataclass(frozen=True)
class Pairs:
    """Row i has the pairs starts[i] to starts[i + 1], and its own class comes first.

    A row's r sums to 0, with r ≤ c_i for its own class and r ≤ 0 for the others.
    """

    starts: Array
    rows: Array
    classes: Array
    r: Array

    @classmethod
    def of(cls, problem: SVMProblem, Q: Array) -> "Pairs":
        """Each row's own class, and the classes for which it has a multiplier."""
        n_rows, (rows, classes) = len(problem.y), np.nonzero(Q > 0)
        rows, classes = np.append(problem.own[0], rows), np.append(problem.y, classes)
        order = np.argsort(rows, kind="stable")
        rows, classes = rows[order], classes[order].astype(np.intc)
        starts = np.searchsorted(rows, np.arange(n_rows + 1))
        return cls(starts, rows, classes, -problem.c[rows] * Q[rows, classes])

    def as_matrix(self, values: Array, n_classes: int) -> Array:
        """One value for each pair, as rows × classes."""
        matrix = np.zeros((len(self.starts) - 1, n_classes))
        matrix.ravel()[self.rows * n_classes + self.classes] = values
        return matrix

    def of_rows(self, rows: Array) -> Array:
        """The indices of these rows' pairs."""
        is_chosen = np.zeros(len(self.starts), bool)
        is_chosen[rows] = True
        return np.flatnonzero(is_chosen.take(self.rows))

    def add_by_class(
        self,
        values: Array,
        rows: Array,
        table: Array,
        out: Array,
        slots: Array | None = None,
    ) -> None:
        """out[k] += values_ik table[the slot of i], for each pair (i, k) of `rows`.

        Without `slots`, the table has just these rows.
        """
        slots = np.arange(len(rows)) if slots is None else slots
        add_by_class(table, slots, rows, self.starts, self.classes, values, out)


@dataclass(frozen=True)
class Scan:
    """The next pairs and the estimated gap, from one pass over all rows and classes.

    Each row keeps its own class and those with a multiplier. It gains the few others
    that violate their margins most, if they are within `slack` of the ones it has.
    """

    pairs: Pairs
    scores: Array  # Δ[y_i, k] + F_ik, for each pair.
    row_gaps: Array  # By how much each row's hinge exceeds its mean under p_i.
    weighted_gaps: Array  # c_i times that: the row's part in the duality gap.
    imbalance: Array  # Σ_i r_i, which a free intercept needs to be zero.
    is_free: Array  # Whether a row's multipliers are on no vertex of its simplex.
    may_move: Array  # Whether a row is worth a visit by the sweeps.
    loss: float
    norm: float  # Σ_k ‖w_k‖²

    @classmethod
    def of(
        cls,
        problem: SVMProblem,
        F: Array,
        intercept: Array,
        old: Pairs,
        slack: float,
        seed: int,
    ) -> "Scan":
        """Scan the scores F, which do not include the intercept."""
        cost = np.ascontiguousarray(problem.cost)
        pairs, findings = pair_scan.scan(
            F, intercept, cost, problem.c, old.starts, old.classes, old.r, slack, seed
        )
        return cls(Pairs(*pairs), *findings)
