"""How a case is timed: warm, in turns, best of three at one and at two threads."""

import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone
from threadpoolctl import threadpool_limits

TOLERANCES = tuple(10 ** (-half / 2) for half in range(2, 21))
LONG_SECONDS = 3  # a fit this long is timed once at each number of threads
LIMIT_SECONDS = 30  # a peer is not tightened further once one fit takes this long


@dataclass(frozen=True)
class Peer:
    name: str
    fit: Callable  # tolerance → model; or no argument, where `tunable` is False
    tunable: bool = True
    tolerances: tuple = TOLERANCES


@dataclass(frozen=True)
class Case:
    """`objective` judges any model, ours or a peer's, by the problem's own formula."""

    ours: Callable
    peers: list[Peer]
    objective: Callable | None = None
    optimum: float | None = None
    closeness: float = 1e-6
    tall_X: Any = None  # set where the machine's limit is to be measured
    note: Callable[[], str] | None = None  # called after the fits, for our time's cell
    remark: Callable[[Any], str] | None = None  # on a model, ours or a peer's
    resources: ExitStack = field(default_factory=ExitStack)  # closed after the fits


@dataclass(frozen=True)
class Group:
    """Cases by title. Each is built on demand, since building may take minutes."""

    cases: dict[str, Callable[[], Case]]
    has_mean: bool = False
    is_held_aside: bool = False


def for_each(title, build, *names):
    """The case `build(name)` for each name, which also fills the title's braces."""
    return {title.format(name): partial(build, name) for name in names}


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
        # A peer in another process has timed its fit itself.
        return getattr(result, "seconds", time.perf_counter() - start), result


def best_times(*contenders):
    """Each contender is a function, and a test of whether a run's result counts.

    They take turns, so that a slow spell of a shared machine hits all alike.
    """
    times = [[] for _ in contenders]
    for n_threads in (1, 2):
        is_long = [False] * len(contenders)
        with threadpool_limits(n_threads):
            for _, (k, (function, counts)) in product(range(3), enumerate(contenders)):
                if not is_long[k]:
                    seconds, model = timed(function)
                    times[k] += [seconds] if counts(model) else []
                    is_long[k] = seconds > LONG_SECONDS
    return [min(each, default=float("inf")) for each in times]


def always(model):
    return True


def best_time(function):
    return best_times((function, always))[0]


def machine_limit(X, model):
    """A read of X for each pass of an iterative fit; else one Gram product."""
    if not hasattr(model, "n_iter_"):
        return best_time(lambda: X.T @ X)
    weights = np.ones(X.shape[1])
    return (model.n_iter_ + 1) * best_time(lambda: X @ weights)


def excess(case, model):
    if case.objective is None:
        return None
    return case.objective(model) / case.optimum - 1


def loosest_fit(case, peer, give_up_after):
    """The peer at its loosest tolerance that is close enough, or else at its limit."""
    if not peer.tunable:
        seconds, model = timed(peer.fit)
        name = f"{peer.name}, {case.remark(model)}" if case.remark else peer.name
        return peer.fit, Timing(name, seconds, excess(case, model))
    previous = float("inf")
    for tolerance in peer.tolerances:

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


def resumed(case, peer, earlier):
    """The peer without the tolerances that an earlier run ruled out, if they fail."""
    for k, tolerance in enumerate(peer.tolerances[1:] if peer.tunable else ()):
        if earlier == f"{peer.name}, tol={tolerance:.0e}":
            _, model = timed(partial(peer.fit, peer.tolerances[k]))
            if excess(case, model) > case.closeness:
                return replace(peer, tolerances=peer.tolerances[k + 1 :])
    return peer


def is_close(case, timing):
    return timing.excess is None or timing.excess <= case.closeness


def race(case, log, favourite=""):
    """Our best time, and the fastest peer's timing.

    Peers far behind the leader in a single fit are not timed in full. That spares the
    most time if the fastest goes first, so the `favourite` of an earlier run does.
    """
    tried, limit = [], LIMIT_SECONDS
    for peer in sorted(
        case.peers, key=lambda peer: not favourite.startswith(peer.name)
    ):
        with threadpool_limits(1):  # some peers are many times slower on two
            fit, timing = loosest_fit(case, resumed(case, peer, favourite), limit)
        log(f"  {timing.name}: {timing.seconds:.3g} s, excess {timing.excess}")
        tried.append((fit, timing))
        if is_close(case, timing):
            limit = min(limit, 2 * timing.seconds)
    tried = [entry for entry in tried if is_close(case, entry[1])] or tried
    leader = min(timing.seconds for _, timing in tried)
    tried = [(fit, timing) for fit, timing in tried if timing.seconds <= 2 * leader]

    def counts(timing, model):  # a randomised peer may stop short in some runs
        run = replace(timing, excess=excess(case, model))
        return is_close(case, run) or not is_close(case, timing)

    peers = [(fit, partial(counts, timing)) for fit, timing in tried]
    ours, *times = best_times((case.ours, always), *peers)
    timings = [
        replace(timing, seconds=min(timing.seconds, seconds))
        for (_, timing), seconds in zip(tried, times, strict=True)
    ]
    return ours, min(timings, key=lambda timing: timing.seconds)
