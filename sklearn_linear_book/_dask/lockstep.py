"""Several fits on the same chunks, which share each pass over them.

Each fit runs in a thread, and asks for its sums as usual. Once all have asked, one task
for each chunk reads it and answers them all.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

from dask.delayed import delayed

from .._data.arrays import Array, ArrayOrCSR
from .._data.memory_rows import MemoryRows
from .._data.rows import ORIGIN_ROWS, Block, Rows, add
from .chunks import tree_sum
from .rows import ChunkFunction, DaskRows, Work, stack

# Each running fit has a thread, and its sums on every worker, so their number is
# capped.
_MAX_FITS = 128

Result = TypeVar("Result")


class _Request(NamedTuple):
    """A sum that one fit waits for."""

    work: Work
    reads_X: bool
    answer: Future[Any]


@dataclass
class _SharedRows(DaskRows):
    """Rows that send each sum to the shared pass as a request, and wait for it."""

    requests: SimpleQueue[_Request | None] = field(kw_only=True)

    def add_up(self, work: Work, reads_X: bool = True) -> Any:
        answer: Future[Any] = Future()
        self.requests.put(_Request(work, reads_X, answer))
        return answer.result()

    def sample(self, n_rows: int) -> Rows:
        return self if n_rows >= self.n_rows else self._gathered(n_rows)

    def centering_offset(self) -> Array:
        return self._gathered(ORIGIN_ROWS).centering_offset()

    def _gathered(self, n_rows: int) -> MemoryRows:
        """A sample in memory, since one on a worker would need passes of its own."""
        X, targets = stack(self.n_rows, *self.add_up(self.draws(n_rows)))
        return replace(self.recipe, relabelling=None).rows(X, targets)


def in_lockstep(
    fits: Sequence[tuple[Callable[[DaskRows], Result], DaskRows]],
) -> list[Result]:
    """Call each function on its rows, with shared passes, and return the results."""
    groups = (fits[k : k + _MAX_FITS] for k in range(0, len(fits), _MAX_FITS))
    return [result for group in groups for result in _run(group)]


def _run(fits: Sequence[tuple[Callable[[DaskRows], Result], DaskRows]]) -> list[Result]:
    """Start a thread for each fit, and make a pass whenever all running fits wait."""
    # A None in the queue says that a fit has ended.
    requests: SimpleQueue[_Request | None] = SimpleQueue()
    with ThreadPoolExecutor(len(fits)) as pool:
        results = [
            pool.submit(
                fit,
                _SharedRows(
                    r.chunks, r.n_features, r.is_sparse, r.recipe, requests=requests
                ),
            )
            for fit, r in fits
        ]
        for result in results:
            result.add_done_callback(lambda _: requests.put(None))
        waiting: list[_Request] = []
        n_running, failure = len(fits), None
        while n_running:
            try:
                if len(waiting) == n_running:
                    _answer(waiting, failure)
                elif request := requests.get():
                    waiting.append(request)
                else:
                    n_running -= 1
            except BaseException as error:
                # The threads must be told even of Ctrl-C, or they would wait for ever.
                failure = error
    if failure:
        raise failure
    return [result.result() for result in results]


def _answer(waiting: list[_Request], failure: BaseException | None) -> None:
    """Give each waiting fit its sum, or the failure, and empty the list."""
    sums = {} if failure else _one_pass(waiting)
    while waiting:
        answer = waiting.pop().answer
        if failure:
            answer.set_exception(failure)
        else:
            answer.set_result(sums[len(waiting)])


def _one_pass(requests: list[_Request]) -> "_Sums":
    """The sums of all requests, from one task for each chunk."""
    functions: dict[int, dict[int, ChunkFunction]] = defaultdict(dict)
    chunks = {}
    for k, request in enumerate(requests):
        for chunk, function in request.work:
            chunks[chunk.first_row], functions[chunk.first_row][k] = chunk, function
    reads_X = any(request.reads_X for request in requests)
    return tree_sum(
        [
            delayed(partial(_apply_all, functions[start]))(
                chunk.X if reads_X else None, chunk.targets
            )
            for start, chunk in sorted(chunks.items())
        ]
    )


class _Sums(dict[int, Any]):
    """Sums keyed by request. A chunk has none for a fit that has no rows in it."""

    def __add__(self, other: "_Sums") -> "_Sums":
        both = {k: add(self[k], other[k]) for k in self.keys() & other.keys()}
        return _Sums(self | other | both)


def _apply_all(
    functions: dict[int, ChunkFunction], X: ArrayOrCSR, targets: Block
) -> _Sums:
    return _Sums({k: function(X, targets) for k, function in functions.items()})
