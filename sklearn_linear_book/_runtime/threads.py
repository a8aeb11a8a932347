"""Threads over row blocks, in place of BLAS's own so that the two never multiply.

BLAS runs on one thread in a fit, except in large factorisations. Its sums then do not
depend on the number of cores, and its idle workers do not spin while ours work.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from itertools import chain
from typing import TypeVar

import joblib
import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before threadpoolctl looks)
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# A matrix of a smaller side is factorised in a hundredth of a second without threads.
_THREADED_SIDE = 1000


class _Controller(ThreadpoolController):
    def _make_controller_from_path(self, filepath: str) -> None:
        """Pass over Python's extension modules, none of which is BLAS or OpenMP.

        Hundreds are loaded, and resolving their paths takes longer than a small fit.
        The method is private: if threadpoolctl renames it, only that saving is lost.
        """
        if not filepath.endswith(EXTENSION_SUFFIXES[0]):
            super()._make_controller_from_path(filepath)


@cache
def _blas() -> ThreadpoolController:
    return _Controller().select(user_api="blas")


@cache
def _openmp() -> ThreadpoolController:
    return _Controller().select(user_api="openmp")


def _blas_threads() -> int:
    # The minimum would not do, since cvxpy brings its own BLAS with a single thread.
    return max((lib.num_threads for lib in _blas().lib_controllers), default=1)


def _allowed_threads() -> int:
    """The number of threads that BLAS may use, which is also our limit.

    threadpoolctl does not see Apple's Accelerate, which uses every core unless
    VECLIB_MAXIMUM_THREADS is set. A user's `threadpool_limits` can then be read only
    from scikit-learn's OpenMP.
    """
    if not _is_blas_hidden():
        return _blas_threads()
    limits = [lib.num_threads for lib in _openmp().lib_controllers]
    if (stated := os.environ.get("VECLIB_MAXIMUM_THREADS", "")).isdecimal():
        limits.append(int(stated))
    return max(min([joblib.cpu_count(), *limits]), 1)


def _is_blas_hidden() -> bool:
    """Whether NumPy's BLAS is one that threadpoolctl does not see."""
    seen = {lib.internal_api for lib in _blas().lib_controllers}
    # Beside Accelerate, another package may bring a BLAS that NumPy does not use.
    return not seen or (_numpy_uses_accelerate() and "accelerate" not in seen)


@cache
def _numpy_uses_accelerate() -> bool:
    built_with = np.show_config(mode="dicts").get("Build Dependencies", {})
    return built_with.get("blas", {}).get("name") == "accelerate"


def _limit_blas() -> Callable[[], None]:
    """Hold BLAS to one thread. Any thread may call the result to lift that."""
    limit = _blas().limit(limits=1)
    _give_up_control()

    def restore() -> None:
        limit.restore_original_limits()
        _give_up_control()

    return restore


def _give_up_control() -> None:
    """Let other threads change BLAS's limit.

    threadpoolctl obeys only the thread that set a limit, until that thread leaves a
    `with` block of a limit. An empty block is enough.
    """
    with _blas().limit(limits=None):
        pass


class _BlasLoan:
    """BLAS's limit is process-wide: the first fit sets it and the last lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.restore: Callable[[], None] = lambda: None
        self.n_fits = 0
        self.n_threads = 1

    def __enter__(self) -> None:
        with self.lock:
            if self.n_fits == 0:
                self.n_threads = _allowed_threads()
                self.restore = _limit_blas()
            self.n_fits += 1

    def __exit__(self, *exception: object) -> None:
        with self.lock:
            self.n_fits -= 1
            if self.n_fits == 0:
                self.restore()


_loan = _BlasLoan()
_this_thread = threading.local()


def _forget_the_parents_fits() -> None:
    """Reset a forked child, which would wait for ever for its parent's threads."""
    global _loan
    inherited, _loan, _this_thread.pool = _loan, _BlasLoan(), None
    inherited.lock = threading.Lock()
    if inherited.n_fits:
        inherited.restore()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_forget_the_parents_fits)


@contextmanager
def borrow_blas_threads() -> Iterator[None]:
    """Let `thread_map` use as many threads as BLAS was allowed, and BLAS one."""
    if getattr(_this_thread, "pool", None) is not None:
        yield
        return
    # The pool starts its threads on first use, so a small fit starts none. Each sets
    # the limit again, for builds of BLAS that keep one per thread.
    with _loan, ThreadPoolExecutor(_loan.n_threads, initializer=_limit_blas) as pool:
        _this_thread.pool = pool
        try:
            yield
        finally:
            _this_thread.pool = None
            pool.shutdown(cancel_futures=True)


def factorize(
    function: Callable[..., Result],
    A: NDArray[np.floating],
    *args: object,
    **options: object,
) -> Result:
    """Call LAPACK on A, with BLAS's own threads if A is large and no other fit runs.

    The threads are allowed for this call alone. NumPy and SciPy each bring a BLAS, and
    the idle workers of one would spin while the other works. A factorisation by tiles
    on our own threads is no quicker.
    """
    is_only_fit = getattr(_this_thread, "pool", None) is not None and _loan.n_fits == 1
    if min(A.shape) < _THREADED_SIDE or not is_only_fit:
        return function(A, *args, **options)
    with _blas().limit(limits=_loan.n_threads):
        return function(A, *args, **options)


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """`map`, in order; threaded unless other fits or BLAS already occupy the cores."""
    pool = getattr(_this_thread, "pool", None)
    if pool is None or len(items) < 2 or _loan.n_threads < 2 or _loan.n_fits > 1:
        return map(function, items)
    # If another thread's limit overrides ours, BLAS still uses the cores itself.
    if _blas_threads() > 1:
        return map(function, items)
    if len(items) > _loan.n_threads:
        return pool.map(function, items)
    # This thread takes an item too, since to wake it up again can outlast a short pass.
    others = pool.map(function, items[1:])
    _this_thread.pool = None  # It then works as the pool's threads do.
    try:
        return chain([function(items[0])], others)
    finally:
        _this_thread.pool = pool
