"""A problem solved at each of several strengths of its penalty."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.linalg import norm

from .._data.arrays import Array
from .._model.objective import Objective, Point
from .._runtime.fast_paths import FastPath
from .barrier import edge_weight
from .continuation import Continuation
from .plan import FOR_FOLDS, suits_continuation
from .predictor import PathPredictor
from .row_space import RowSpace, suits_row_space
from .screen import columns_within_reach
from .solve import Problem, Result, Settings, solve
from .strengths import null_model
from .warm_start import Guide, WarmStart, WarmStartCache

# A Hessian is given up if it overstates the curvature along the path by this factor.
_MAX_STIFFNESS = 2.0
# A path starts cold if its rows raise the guide's objective by this factor. An outlier
# that the guide has not seen can all but overflow it.
_MAX_RISE = 10.0
# A fold's tolerance is tightened where the penalty times the objective is below this.
_AMPLE_PENALTY = 100.0
_LEAST_TOL = 1e-12  # It is never tightened beyond this.


def solve_path(
    problem: Problem,
    strengths: Sequence[float] | Array,
    settings: Settings,
    cache: WarmStartCache | None = None,
) -> Iterator[Result]:
    """The problem's own penalty has the strength 1. Each fit starts from the last.

    Under a ridge the path is smooth, so a fit may start from a prediction instead.
    `cache` has the path of similar rows, such as another fold's, which guides that
    prediction. It gets this path in its place.
    """
    if settings.solver == "auto" and suits_row_space(problem, len(strengths)):
        for result in _solve_in_row_space(problem, strengths, settings, bool(cache)):
            strengths = strengths[1:]
            yield result
    whole = problem.objective
    columns = columns_within_reach(whole, min(strengths, default=0.0))
    if columns is None:
        yield from _solve_each(problem, strengths, settings, cache)
        return
    entries = whole.layout.entries_of(columns)
    narrow = Problem(whole.on_columns(columns), problem.cold_start[entries])
    for result in _solve_each(narrow, strengths, settings, cache):
        theta = np.zeros(whole.size)
        theta[entries] = result.theta
        yield replace(result, theta=theta, end=None)


def _solve_in_row_space(
    problem: Problem,
    strengths: Sequence[float] | Array,
    settings: Settings,
    is_fold: bool,
) -> Iterator[Result]:
    """The results up to the first that cannot be proved on X itself."""
    space = RowSpace(problem)
    # Another fold has other rows, and so other coordinates.
    cache = WarmStartCache() if is_fold else None
    results = _by_newton(space.problem, None, strengths, settings, cache)
    for strength, on_L in zip(strengths, results, strict=True):
        objective = problem.objective.at_strength(strength)
        if (result := space.on_all_columns(on_L, objective, settings.tol)) is None:
            return
        yield result


def _solve_each(
    problem: Problem,
    strengths: Sequence[float] | Array,
    settings: Settings,
    cache: WarmStartCache | None,
) -> Iterator[Result]:
    """By compiled steps as far as they get, and from there by Newton's loop."""
    objective, is_fold = problem.objective, cache is not None
    if not (_is_interior(objective) and FastPath.WARM_START_CACHE.is_on):
        cache = None
    # From the null model, the weights stay exactly zero at the first strengths.
    theta = null_model(problem) if objective.penalty.selects else None
    is_path = len(strengths) > 1
    if is_path and settings.solver == "auto" and suits_continuation(objective):
        start = problem.cold_start if theta is None else theta
        steps = Continuation(objective, start, settings.max_iter)
        for result in _by_continuation(steps, strengths, settings.tol, is_fold, cache):
            strengths, theta = strengths[1:], result.theta
            yield result
    yield from _by_newton(problem, theta, strengths, settings, cache)


def _is_interior(objective: Objective) -> bool:
    """Whether the optimum lies on no kink or edge, so that its path is smooth."""
    return objective.penalty.is_smooth and not edge_weight(objective)


def _by_continuation(
    steps: Continuation,
    strengths: Sequence[float] | Array,
    tol: float,
    is_fold: bool,
    cache: WarmStartCache | None,
) -> Iterator[Result]:
    """The results up to the first strength that those steps find hard."""
    objective, predictor = steps.objective, PathPredictor()
    is_predicted = _is_interior(objective) and FastPath.PREDICTED_START.is_on
    weakest = (objective.terms.l1 + objective.ridge)[:-1].min(initial=np.inf)
    for strength in map(float, strengths):
        if not strength:
            return
        guide = cache.get(strength, objective.layout) if cache else None
        guess = guide.theta if guide else None
        guess = predictor.predict(strength, guess) if is_predicted else guess
        own = tol
        if is_fold:
            own = _tol_for_scores(strength * weakest, steps.point.value(strength), tol)
        if (result := steps.solve(strength, own, guess, is_fold)) is None:
            return
        if is_predicted:
            predictor.observe(result.theta)
        if cache:
            cache.add(strength, objective.layout, Guide(result.theta, result.value))
        yield result


def _by_newton(
    problem: Problem,
    theta: Array | None,
    strengths: Sequence[float] | Array,
    settings: Settings,
    cache: WarmStartCache | None,
) -> Iterator[Result]:
    """The loop over the strengths. The first fit starts at θ, or else cold."""
    last = problem.objective
    is_predicted = _is_interior(last) and FastPath.PREDICTED_START.is_on
    if cache and settings.solver == "auto":
        settings = replace(settings, solver=FOR_FOLDS)
    end: WarmStart | None = None
    predictor = PathPredictor()
    for strength in strengths:
        scaled = at_strength(problem, strength)
        objective = scaled.objective
        start = end.moved(last, objective) if end else None
        guide = cache.get(strength, last.layout) if cache else None
        guess = guide.theta if guide else None
        guess = predictor.predict(strength, guess) if is_predicted else guess
        own = settings
        if cache and start and not start.softmax_steps:
            ridge = objective.ridge[objective.ridge > 0].min(initial=np.inf)
            tol = _tol_for_scores(ridge, start.point.value, settings.tol)
            own = replace(settings, tol=tol)
        is_settled = start is not None and start.is_all_but_optimal(own.tol)
        if start and start.softmax_steps:
            start.softmax_steps.guess = guess
        elif guess is not None and not is_settled:
            start = _better_start(objective, start, guess, guide)
        if start is None and theta is not None:
            start = WarmStart(objective.at(theta.ravel()))
        result = solve(scaled, start, own)
        end, last = result.end, objective
        if is_predicted:
            predictor.observe(result.theta)
        if cache and end:
            own_fit = Guide(end.point.theta, end.point.value, end.inverse)
            cache.add(strength, objective.layout, own_fit)
        yield result


def _tol_for_scores(penalty: float, value: float, tol: float) -> float:
    """A fold's tolerance, which a weak ridge or lasso λ makes tighter.

    A rare level's weight has little curvature besides λ, so at an objective of f it may
    be off by √(2 tol f / λ). A held-out row of that level then moves the score by about
    √(tol / (λ f)) of itself. `SoftmaxSteps` need no such care, since their bound is by
    the ridge alone, and so far above the true gap where that is weak.
    """
    return min(max(penalty * abs(value) / _AMPLE_PENALTY * tol, _LEAST_TOL), tol)


def _better_start(
    objective: Objective, start: WarmStart | None, guess: Array, guide: Guide | None
) -> WarmStart | None:
    """The guess, unless it is poor, as a fit to other rows or columns can be.

    Under a weak ridge, a few rows can make another fold's Hessian very different. So
    the Hessian is taken from whichever of the two fits lies nearer to the guess.
    """
    with np.errstate(all="ignore"):
        point = objective.at(guess)
    ceiling = _MAX_RISE * guide.value if guide else np.inf
    if not point.value < (start.point.value if start else ceiling):
        return start
    inverse = guide.inverse if guide else None
    if start and start.inverse:
        to_guide = norm(guess - guide.theta) if guide and inverse else np.inf
        if norm(guess - start.point.theta) < to_guide:
            inverse = start.inverse if _still_fits(start, point) else None
    return replace(start or WarmStart(point), point=point, inverse=inverse)


def _still_fits(start: WarmStart, point: Point) -> bool:
    """Whether the start's Hessian foretells the change in the gradient on the way.

    One that overstates the curvature makes a rare column's weight seem settled.
    """
    assert start.inverse is not None
    s, y = point.theta - start.point.theta, point.gradient - start.point.gradient
    return bool(s @ y <= _MAX_STIFFNESS * (y @ start.inverse.solve(y)))


def at_strength(problem: Problem, strength: float) -> Problem:
    return replace(problem, objective=problem.objective.at_strength(strength))
