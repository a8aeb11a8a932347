"""Threads over row blocks, in place of BLAS's own so that the two never multiply.

BLAS runs on one thread throughout a fit. Its sums then do not depend on the number
of cores, and its idle workers do not spin while ours work.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before threadpoolctl looks)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _BlasLoan:
    """BLAS's limit is process-wide: the first fit sets it and the last lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.limit = ExitStack()
        self.n_fits = 0
        self.n_threads = 1

    def __enter__(self) -> None:
        with self.lock:
            if self.n_fits == 0:
                libraries = _blas().lib_controllers
                self.n_threads = min((lib.num_threads for lib in libraries), default=1)
                self.limit.enter_context(_blas().limit(limits=1))
            self.n_fits += 1

    def __exit__(self, *exception: object) -> None:
        with self.lock:
            self.n_fits -= 1
            if self.n_fits == 0:
                self.limit.close()


_loan = _BlasLoan()
_this_thread = threading.local()


@contextmanager
def borrow_blas_threads() -> Iterator[None]:
    """Let `thread_map` use as many threads as BLAS was allowed, and BLAS one."""
    if getattr(_this_thread, "pool", None) is not None:
        yield
        return
    # The pool starts its threads on first use, so a small fit starts none.
    with _loan, ThreadPoolExecutor(_loan.n_threads) as pool:
        _this_thread.pool = pool
        try:
            yield
        finally:
            _this_thread.pool = None
            pool.shutdown(cancel_futures=True)


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """`map`, in order; threaded unless other fits already occupy the cores."""
    pool = getattr(_this_thread, "pool", None)
    if pool is None or len(items) < 2 or _loan.n_threads < 2 or _loan.n_fits > 1:
        return map(function, items)
    return pool.map(function, items)
