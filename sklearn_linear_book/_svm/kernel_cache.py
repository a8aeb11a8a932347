"""The memory that a kernel fit may use, and which rows of the kernel it holds."""

import numpy as np

from .._data.arrays import Array
from .pairs import padded

# However small `cache_size` is, a round needs room for the blocks of a few dozen rows.
_LEAST_BYTES = 2**14


class KernelCache:
    """One buffer, which `blocks` fill from its start and `rows` from its end.

    Row i of the kernel is at rows[slots[i]], unless its slot is −1. The first rows to
    come are kept, as every round needs nearly all of them again: to evict the oldest
    would leave none to reuse. They only give way to the working set's blocks.
    """

    def __init__(self, n_rows: int, dtype: np.dtype, n_bytes: float):
        everything = n_rows * padded(n_rows) * (4 + dtype.itemsize)
        memory = np.empty(int(max(min(n_bytes, everything), _LEAST_BYTES)) // 8)
        self.blocks, entries = memory.view(np.float32), memory.view(dtype)
        n_slots = min(n_rows, len(entries) // n_rows)
        self.rows = entries[len(entries) - n_slots * n_rows :].reshape(n_slots, n_rows)
        self.slots = np.full(n_rows, -1, np.intp)
        self._free = range(n_slots)

    def reserve_blocks(self, n_entries: int) -> None:
        """Evict the rows that lie in the first `n_entries` of `blocks`."""
        overlap = 4 * n_entries + self.rows.nbytes - self.blocks.nbytes
        n_lost = -(-overlap // (self.rows.shape[1] * self.rows.itemsize))
        if n_lost > self._free.start:
            self.slots[self.slots < n_lost] = -1
            self._free = range(n_lost, max(n_lost, self._free.stop))

    def admit(self, rows: Array) -> Array:
        """Give slots to as many of `rows` as fit, and return the room to fill."""
        taken = self._free[max(len(self._free) - len(rows), 0) :]
        self._free = self._free[: len(self._free) - len(taken)]
        self.slots[rows[: len(taken)]] = np.arange(taken.start, taken.stop)
        return self.rows[taken.start : taken.stop]
