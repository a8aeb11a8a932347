"""The rows that a kernel fit sweeps in a round, and the blocks of κ that they need."""

from dataclasses import dataclass

import numpy as np

from .._data.arrays import Array
from .pairs import Pairs, Scan, padded

# A working set has this many rows, and this many more for each free row.
_FIRST_ROWS, _GROWTH = 400, 1.5


@dataclass(frozen=True)
class WorkingSet:
    """Some rows, and the blocks of κ among them.

    A step in class k changes only scores of class k, so each class needs κ only among
    the rows that have a pair in it. Where most rows are in most classes, as under a
    narrow kernel, one block of all the rows is smaller, and the classes share it.
    """

    rows: Array  # In rising order.
    pairs: Pairs
    members: Array  # The indices of these rows' pairs.
    class_sizes: Array  # How many of those pairs each class has.

    @classmethod
    def of(cls, rows: Array, pairs: Pairs, n_classes: int) -> "WorkingSet":
        members = pairs.of_rows(rows)
        sizes = np.bincount(pairs.classes[members], minlength=n_classes)
        return cls(np.sort(rows), pairs, members, sizes)

    @classmethod
    def chosen(
        cls, scan: Scan, max_entries: int, random: np.random.Generator
    ) -> "WorkingSet":
        """The free rows and those with most of the gap, as far as their blocks fit."""
        rows = np.flatnonzero(scan.may_move)
        is_free, gaps = scan.is_free[rows], scan.weighted_gaps
        # Without the jitter, ties would fill the first set from one end of the file.
        priority = (gaps[rows] + 1e-9 * gaps.max()) * random.uniform(0.3, 1, len(rows))
        size = int(_FIRST_ROWS + _GROWTH * np.count_nonzero(is_free))
        if len(rows) > size:
            kept = np.argpartition(-np.where(is_free, np.inf, priority), size)[:size]
            rows, priority = rows[kept], priority[kept]
        while True:
            working = cls.of(rows, scan.pairs, len(scan.imbalance))
            if (excess := working.n_entries / max_entries) <= 1:
                return working
            kept = np.argsort(-priority)[: int(0.97 * len(rows) / np.sqrt(excess))]
            rows, priority = rows[kept], priority[kept]

    @property
    def n_entries(self) -> int:
        """The size of the blocks, in whichever of the two layouts is smaller."""
        by_class = int(self.class_sizes @ padded(self.class_sizes))
        return min(by_class, self._shared_entries)

    @property
    def _shared_entries(self) -> int:
        return len(self.rows) * padded(len(self.rows))

    def layout(self) -> tuple[list[tuple[int, Array]], tuple[Array, Array, Array]]:
        """Where the blocks lie in the cache.

        The list has each block's corner, which is the index of its first entry, and its
        rows. The arrays are for `KernelChange`: each pair's place among the padded
        scores, where each class's scores begin, and the corner of each class's block.
        """
        sizes, members = self.class_sizes, self.members
        classes, rows = self.pairs.classes[members], self.pairs.rows[members]
        places = np.empty(len(self.pairs.r), np.intp)
        if self.n_entries == self._shared_entries:
            edges = padded(len(self.rows)) * np.arange(len(sizes) + 1)
            places[members] = edges[classes] + np.searchsorted(self.rows, rows)
            return [(0, self.rows)], (places, edges, np.zeros_like(sizes))
        # NumPy sorts short integers by radix, in linear time.
        order = classes.astype(np.min_scalar_type(len(sizes))).argsort(kind="stable")
        starts, edges, corners = (
            np.append(0, lengths.cumsum())
            for lengths in (sizes, padded(sizes), sizes * padded(sizes))
        )
        places[members[order]] = (
            np.arange(len(order)) + (edges - starts)[classes[order]]
        )
        blocks = [
            (corners[k], rows[order[starts[k] : starts[k + 1]]])
            for k in np.flatnonzero(sizes)
        ]
        return blocks, (places, edges, corners)
