"""The scores F = κR of a kernel problem, for `coordinate.py`.

A round needs the kernel among its working set, and then between the rows that moved and
all the others. So most of the kernel is never computed. An RBF kernel is computed in
float32, and `certify` repeats in float64 each score on which the gap can depend.

References
----------
* Joachims, T. (1999). Making large-scale SVM learning practical. In Schölkopf, B.,
  Burges, C. J. C. and Smola, A. J. (eds), Advances in Kernel Methods: Support Vector
  Learning, MIT Press, 169–184.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from threading import Semaphore
from typing import TypeVar

import numpy as np

from .._data.arrays import Array
from .._native.kernel_rows import gather
from .._native.pair_sweeps import KernelChange, ScoreChange
from .._runtime.fast_paths import FastPath
from .._runtime.threads import thread_map
from .kernel_cache import KernelCache
from .kernel_working_set import WorkingSet
from .kernels import EXACT_TILE, KernelMatrix
from .pairs import Pairs, Scan, float32_scale, padded
from .problem import Solution, SVMProblem

Item = TypeVar("Item")

# The bound on float32's error is of the first order, and holds only while it is small.
_MAX_FLOAT32_ERROR = 0.05
# Rounding may hold descent back once the gap is within this factor of its effect.
_NOISY_GAP = 100
# Threads share the columns of κ in strips of at most this width. A tile is as many rows
# of a strip as have this many entries, and stays in the processor's cache.
_STRIP_WIDTH, _TILE_ENTRIES = 4096, 2**19
# The threads' tiles get at most this share of the user's `cache_size`. That is room for
# at least this many tiles in float32.
_SHARE_FOR_TILES, _LEAST_TILES = 0.25, 8
# The certificate's tiles are no smaller than this, or calls would outweigh the work.
_LEAST_EXACT_TILE = 2**14
# With this few dense columns, to compute an entry is quicker than to look it up.
_FEW_COLUMNS = 64


class KernelScores:
    """The scores F, updated by each round's step, and the kernel's cache."""

    W = None
    # A round's sweeps aim to cut the working set's gap to no less than this share of
    # what it was. A new working set is expensive here, so a round goes far.
    least_reduction = 0.02

    def __init__(
        self, problem: SVMProblem, cache_bytes: float, random: np.random.Generator
    ):
        self.problem, self.random = problem, random
        n_rows, n_classes = len(problem.y), problem.n_classes
        self.diagonal = np.abs(problem.kernel_matrix.diagonal())
        self.scale = float32_scale(self.diagonal)
        self.F = np.zeros((n_rows, n_classes))

        self.kernel: KernelMatrix = problem.kernel_matrix
        self.rounding: _Rounding | None = None
        rbf = self.kernel.rbf
        may_round = FastPath.SVM_FLOAT32_KERNEL.is_on
        if (
            rbf
            and may_round
            and (error := rbf.float32_error()).max() < _MAX_FLOAT32_ERROR
        ):
            self.kernel = replace(self.kernel, rbf=rbf.in_float32())
            self.rounding = _Rounding(error, n_classes)
        is_narrow = rbf and not rbf.z.is_sparse and rbf.z.shape[1] <= _FEW_COLUMNS
        self.reads_blocks_from_cache = not (
            is_narrow and FastPath.SVM_NARROW_BLOCKS.is_on
        )

        dtype = np.dtype(np.float32 if self.rounding else np.float64)
        n_strips = 1 if n_rows <= _STRIP_WIDTH else 2 * -(-n_rows // (2 * _STRIP_WIDTH))
        edges = np.arange(n_strips + 1) * n_rows // n_strips
        strips = [slice(start, end) for start, end in pairwise(edges)]
        self.strips = [(strip, self.kernel.against(strip)) for strip in strips]

        most_for_tiles = _SHARE_FOR_TILES * cache_bytes
        self.tile = min(int(most_for_tiles / (4 * _LEAST_TILES)), _TILE_ENTRIES)
        # In float64 a tile passes through a second array, such as a polynomial's base.
        self.tile_bytes = self.tile * (4 if self.rounding else 16)
        wanted = max(4 * _LEAST_TILES * self.tile, n_strips * self.tile_bytes)
        for_cache = cache_bytes - min(wanted, most_for_tiles)
        self.cache = KernelCache(n_rows, dtype, for_cache)
        self.spare_bytes = cache_bytes - self.cache.blocks.nbytes

    def _run_in_threads(
        self, task: Callable[[Item], None], items: Sequence[Item], task_bytes: int
    ) -> None:
        """Run as many tasks at once as fit in the memory that the cache leaves.

        Smaller tiles for more threads would make the rounding depend on the machine.
        """
        room = Semaphore(max(int(self.spare_bytes / max(task_bytes, 1)), 1))

        def run(item: Item) -> None:
            with room:
                task(item)

        list(thread_map(run, items))

    def working_set(self, scan: Scan) -> tuple[Array, ScoreChange]:
        """Choose the rows to sweep, and fill in the blocks of κ that they need."""
        working = WorkingSet.chosen(scan, len(self.cache.blocks), self.random)
        self.cache.reserve_blocks(working.n_entries)
        blocks, index = working.layout()
        if working.n_entries > _TILE_ENTRIES:
            self._run_in_threads(self._fill_block, blocks, self.tile_bytes)
        else:
            for block in blocks:
                self._fill_block(block)
        return working.rows, KernelChange(self.cache.blocks, *index, self.scale)

    def _fill_block(self, corner_and_rows: tuple[int, Array]) -> None:
        """Write κ among the rows, over `scale`, to the cache from `corner` on."""
        corner, rows = corner_and_rows
        columns = np.zeros(padded(len(rows)), np.intp)  # No step reads the padding.
        columns[: len(rows)] = rows
        block = self.cache.blocks[corner : corner + len(rows) * len(columns)]
        block, missing = block.reshape(len(rows), len(columns)), np.arange(len(rows))
        if self.reads_blocks_from_cache:
            slots = self.cache.slots[rows]
            gather(self.cache.rows, slots, columns, 1 / self.scale, block)
            missing = np.flatnonzero(slots < 0)
        if not len(missing):
            return
        against = self.kernel.against(columns)
        for tile in self._tiles(len(missing), len(columns)):
            if self.rounding and len(missing) == len(rows):  # This spares a copy.
                against(rows[tile], block[tile])
            else:
                block[missing[tile]] = against(rows[missing[tile]]) / self.scale

    def update(self, pairs: Pairs, step: Array) -> None:
        """F += κ step."""
        moved = np.flatnonzero(np.logical_or.reduceat(step != 0, pairs.starts[:-1]))
        slots = self.cache.slots[moved]
        held, new, slots = moved[slots >= 0], moved[slots < 0], slots[slots >= 0]
        room = self.cache.admit(new)
        admitted, others = new[: len(room)], new[len(room) :]

        def update_strip(strip: slice, against: Callable[..., Array]) -> None:
            width = strip.stop - strip.start
            gained = np.zeros((self.problem.n_classes, width), room.dtype)
            if len(held):
                pairs.add_by_class(step, held, self.cache.rows[:, strip], gained, slots)
            for tile in self._tiles(len(admitted), width):
                values = against(admitted[tile], room[tile, strip])
                pairs.add_by_class(step, admitted[tile], values, gained)
            for tile in self._tiles(len(others), width):
                pairs.add_by_class(step, others[tile], against(others[tile]), gained)
            self.F[strip] += gained.T

        self._run_in_threads(
            lambda strip: update_strip(*strip), self.strips, self.tile_bytes
        )
        if self.rounding:
            self.rounding.add(pairs, step)

    def _tiles(self, n_rows: int, width: int) -> list[slice]:
        """Cut rows of this width into slices that have a tile's entries at most."""
        height = max(self.tile // width, 1)
        return [slice(start, start + height) for start in range(0, n_rows, height)]

    def certify(self, model: Solution, tol: float) -> Solution:
        """Certify from F. If float32 scores pass, they are checked again in float64."""
        problem = self.problem
        certified = problem.certify_kernel(model, self.F, self.diagonal, tol)
        if not self.rounding:
            return certified
        if certified.gap > tol:
            return replace(certified, is_estimate=True)
        self._repeat_in_float64(model, self.rounding, tol)
        return problem.certify_kernel(model, self.F, self.diagonal, tol)

    def remove_noise(self, model: Solution, scan: Scan, tol: float) -> None:
        """Repeat the scores in float64, if their rounding may hold the gap open.

        Copies of a row get scores that differ by rounding, and descent would go on
        shifting its multipliers between them for ever.
        """
        if self.rounding:
            noise = self.rounding.typical() * self.problem.c[scan.is_free].sum()
            if model.gap * model.objective <= _NOISY_GAP * noise:
                self._repeat_in_float64(model, self.rounding, tol)

    def _repeat_in_float64(
        self, model: Solution, rounding: "_Rounding", tol: float
    ) -> None:
        """Compute in float64 each score on which the gap can depend.

        Those are the scores that have a multiplier, and those that may be the largest
        of their row once the bound on float32's error is allowed for.
        """
        problem = self.problem
        # The certificate may stretch the scores by a share of less than `tol`.
        error = rounding.bound() + tol * problem.cost.max()
        rounding.recent_squares = 0.0
        scores = np.ascontiguousarray((self.F + model.intercept + problem.margins).T)
        R = np.ascontiguousarray(problem.dual_coef(model.Q).T)
        is_needed = (scores + error >= (scores - error).max(axis=0)) | (R != 0)
        # Where a row's own class is sure to win, its hinge is zero whatever the scores.
        own = problem.own[::-1]
        is_needed[own] = False
        is_needed[own] = is_needed.any(axis=0)
        del scores, error
        tile = min(max(self.tile // 4, _LEAST_EXACT_TILE), EXACT_TILE)

        def repeat(k: int) -> None:
            support = np.flatnonzero(R[k])
            others = np.flatnonzero(is_needed[k] & (R[k] == 0))
            exact = problem.kernel_matrix.expansion(
                support, R[k, support], others, tile
            )
            self.F[np.append(support, others), k] = exact

        self._run_in_threads(repeat, range(problem.n_classes), 8 * tile)


class _Rounding:
    """Running bounds on the error that a float32 kernel has left in the scores."""

    def __init__(self, entry_error: Array, n_classes: int):
        self.entry_error = entry_error
        self.total_steps, self.error_of_sums = np.zeros((2, n_classes))
        # The sum of the squared steps since the scores were last computed in float64.
        self.recent_squares = 0.0

    def add(self, pairs: Pairs, step: Array) -> None:
        """Count a step. A sum of m terms, each with κ ≤ 1, rounds m + 2 times."""
        n_classes = len(self.total_steps)
        total = np.bincount(pairs.classes, np.abs(step), n_classes)
        n_terms = np.bincount(pairs.classes[step != 0], minlength=n_classes)
        self.total_steps += total
        self.recent_squares += step @ step
        self.error_of_sums += 2.0**-24 * (n_terms + 2) * total

    def typical(self) -> float:
        """The likely error of a score, if the roundings are independent."""
        return 2.0**-24 * np.sqrt(self.recent_squares)

    def bound(self) -> Array:
        """The largest possible error of each score, as classes × rows."""
        return (
            np.outer(self.total_steps, self.entry_error) + self.error_of_sums[:, None]
        )
