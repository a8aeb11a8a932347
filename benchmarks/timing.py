"""How a row is timed: warm, best of three, at the better of one and two threads."""

import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

from sklearn.base import clone
from threadpoolctl import threadpool_limits

TOLERANCES = [10 ** (-half / 2) for half in range(2, 21)]
LONG_SECONDS = 3  # a fit this long is timed once at each number of threads
LIMIT_SECONDS = 30  # a peer is not tightened further once one fit takes this long


@dataclass(frozen=True)
class Peer:
    name: str
    fit: Callable  # tolerance → model; or no argument, where `tunable` is False
    tunable: bool = True


@dataclass(frozen=True)
class Case:
    """`objective` judges any model, ours or a peer's, by the problem's own formula."""

    name: str
    ours: Callable
    peers: list[Peer]
    objective: Callable | None = None
    optimum: float | None = None
    closeness: float = 1e-6
    data_bytes: int | None = None  # set where memory is to be measured


@dataclass(frozen=True)
class Timing:
    name: str
    seconds: float
    excess: float | None  # of the objective, relative to the optimum


def fit_of(estimator, X, y):
    return lambda: clone(estimator).fit(X, y)


def timed(function):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # loose tolerances are tried on purpose
        start = time.perf_counter()
        result = function()
        return time.perf_counter() - start, result


def best_time(function, counts=lambda model: True):
    """A randomised peer may stop short in some runs; `counts` leaves those out."""
    times = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            for _ in range(3):
                seconds, model = timed(function)
                times += [seconds] if counts(model) else []
                if seconds > LONG_SECONDS:
                    break
    return min(times, default=float("inf"))


def peak_bytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def excess(case, model):
    if case.objective is None:
        return None
    return case.objective(model) / case.optimum - 1


def loosest_fit(case, peer, give_up_after):
    """The peer at its loosest tolerance that is close enough, or else at its limit."""
    if not peer.tunable:
        seconds, model = timed(peer.fit)
        return peer.fit, Timing(peer.name, seconds, excess(case, model))
    previous = float("inf")
    for tolerance in TOLERANCES:

        def fit(tolerance=tolerance):
            return peer.fit(tolerance)

        seconds, model = timed(fit)
        timing = Timing(
            f"{peer.name}, tol={tolerance:.0e}", seconds, excess(case, model)
        )
        is_stuck = seconds > LONG_SECONDS and timing.excess > max(0.9 * previous, 0.01)
        if timing.excess <= case.closeness or seconds > give_up_after or is_stuck:
            break
        previous = timing.excess
    return fit, timing


def is_close(case, timing):
    return timing.excess is None or timing.excess <= case.closeness


def fastest_peer(case, log):
    """Peers far behind the leader in a single fit are not timed in full."""
    tried, limit = [], LIMIT_SECONDS
    for peer in case.peers:
        fit, timing = loosest_fit(case, peer, limit)
        log(f"  {timing.name}: {timing.seconds:.3g} s, excess {timing.excess}")
        tried.append((fit, timing))
        if is_close(case, timing):
            limit = min(limit, 2 * timing.seconds)
    tried = [entry for entry in tried if is_close(case, entry[1])] or tried
    leader = min(timing.seconds for _, timing in tried)
    timings = []
    for fit, timing in tried:

        def counts(model, timing=timing):
            run = replace(timing, excess=excess(case, model))
            return is_close(case, run) or not is_close(case, timing)

        if timing.seconds <= 2 * leader:
            seconds = min(timing.seconds, best_time(fit, counts))
            timings.append(replace(timing, seconds=seconds))
    return min(timings, key=lambda timing: timing.seconds)
