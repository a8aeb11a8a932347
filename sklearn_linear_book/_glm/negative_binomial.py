"""The negative binomial's θ by maximum likelihood, in turns with the weights.

The information between θ and the weights is zero, so that a few turns reach a
maximum. There may be several: the same counts can be a close fit with little noise, or
a loose or more heavily penalised one with much. So a scan over θ looks for others.

References
----------
* Lawless, J. F. (1987). Negative binomial and mixed Poisson regression. Canadian
  Journal of Statistics 15, 209–225.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma

from .._data.arrays import Array
from .._data.rows import Block
from .._model.deviance import half_deviance_loss
from .._model.families import negative_binomial
from .._model.objective import Objective, Point, block_scores
from .._runtime.stop import Stop
from .._solver.newton import never
from .._solver.path import at_strength
from .._solver.solve import Problem, Result, Settings, solve
from .._solver.strengths import null_model, strength_range
from ..links import Identity, Link
from .training import Training

_LARGE_THETA = 1e3  # from here a series gives the differences of digamma exactly
_POISSON_FROM = 1e10  # θ over the mean count; the two variances then agree to 10 digits
_STARTS = 7
_NULL_TURNS = 10
_SCAN_FACTOR = 3.0  # The scan fits the weights at values of θ that are this far apart.
# A path's first strength grows by this factor until it zeroes the weights.
_RAISE = 1.5
_MAX_RAISES = 60
_LEAST_THETA = 1e-8
_ROUGH_TOL = 1e-6  # Those fits only have to show which way is up.


def with_theta(problem: Problem, link: Link, theta: float) -> Problem:
    loss = half_deviance_loss(negative_binomial(theta), link)
    return replace(problem, objective=replace(problem.objective, loss=loss))


def solve_with_theta(
    problem: Problem,
    link: Link,
    start: Array | None,
    settings: Settings,
    report: Callable[[Point], bool] = never,
    theta: float = np.inf,
) -> tuple[Result, float]:
    """`theta` is where to start. `report` sees the way to the best maximum."""
    result, theta = _climb(problem, link, start, settings, report, theta)
    if result.stop is not Stop.CONVERGED:
        return result, theta
    profile = _Profile(problem, link)
    to_beat = profile.likelihood(result, theta) + _ROUGH_TOL * result.value
    rivals = [
        _climb(problem, link, weights, settings, never, other)
        for weights, other in profile.other_hills(result, theta, settings)
    ]
    best = max(rivals, key=lambda rival: profile.likelihood(*rival), default=None)
    if best is None or profile.likelihood(*best) <= to_beat:
        return result, theta
    rest = replace(settings, max_iter=max(settings.max_iter - len(result.values), 1))
    return _climb(problem, link, best[0].theta, rest, report, best[1])


class _Profile:
    """The penalised log-likelihood at each θ, with the weights that are best for it.

    It is the saturated log-likelihood less the least objective, and both of those rise
    with θ. So a fit at one θ bounds the profile at all larger ones.
    """

    def __init__(self, problem: Problem, link: Link):
        self.problem, self.link, self.rows = problem, link, problem.objective.rows

    def saturated(self, theta: float) -> float:
        return self.rows.sum_targets(partial(_saturated, theta))

    def likelihood(self, result: Result, theta: float) -> float:
        return self.saturated(theta) - result.value

    def other_hills(
        self, top: Result, theta: float, settings: Settings
    ) -> Iterator[tuple[Array, float]]:
        """Weights and θ that are likelier than `top`, or whose way up leads from it."""
        height = self.likelihood(top, theta)
        # Beyond this, the extra variance of any row is too slight to make a hill.
        largest = _SCAN_FACTOR * max(self.rows.sum_targets(lambda b: [b.y.max()]))
        rough = replace(settings, tol=max(settings.tol, _ROUGH_TOL))

        def fit(other: float, near: Result) -> tuple[Result, bool]:
            problem = with_theta(self.problem, self.link, other)
            result = solve(problem, near.theta, rough)
            counts = partial(_counts, self.link, result.theta[:, None])
            slope = self.rows.sum(lambda block: _score(other, counts(block)))
            leads_away = slope > 0 if other > theta else slope < 0
            return result, leads_away or self.likelihood(result, other) > height

        result, other = top, min(theta / _SCAN_FACTOR, largest)
        while other > _LEAST_THETA and self.saturated(other) > height:
            result, is_rival = fit(other, result)
            if is_rival:
                yield result.theta, other
            other /= _SCAN_FACTOR
        result, other, ceiling = top, theta, self.saturated(np.inf)
        while other < largest and ceiling - result.value > height:
            other *= _SCAN_FACTOR
            result, is_rival = fit(other, result)
            if is_rival:
                yield result.theta, other


def _saturated(theta: float, block: Block) -> float:
    return negative_binomial(theta).saturated_log_likelihood(block.y, block.weight, 1.0)


def _climb(
    problem: Problem,
    link: Link,
    start: Array | None,
    settings: Settings,
    report: Callable[[Point], bool],
    theta: float,
) -> tuple[Result, float]:
    """To the nearest maximum, by turns that share `max_iter`."""
    values: tuple[float, ...] = ()
    while True:
        turn = replace(settings, max_iter=settings.max_iter - len(values))
        result = solve(with_theta(problem, link, theta), start, turn, report)
        values += result.values
        result = replace(result, values=values)
        if result.stop not in (Stop.CONVERGED, Stop.SEPARATED):
            return result, theta
        better, mean = best_theta(problem.objective, link, result.theta, theta)
        # The objective is flat at its minimum, so the variance needs half its digits.
        change = (1 + mean / better) / (1 + mean / theta) - 1
        if abs(change) <= np.sqrt(settings.tol):
            return result, theta
        if len(values) >= settings.max_iter:
            return replace(result, stop=Stop.MAX_ITER), theta
        start = result.theta  # the solver's vector of weights, not the family's θ
        theta = better


def best_theta(
    objective: Objective, link: Link, beta: Array, near: float
) -> tuple[float, float]:
    """The likeliest θ for these weights, and the mean count. It starts from `near`."""
    counts = objective.rows.keep(partial(_counts, link, beta[:, None]))
    total, y_sum, excess, squares = counts.sum(_moments)
    mean = y_sum / total
    if near == np.inf:
        # One large count that is fitted well can make Poisson's a local maximum, so the
        # estimate by the method of moments has rivals.
        by_moments = squares / excess if excess > 0 else np.inf
        starts = [by_moments, *np.geomspace(0.03, 30 * max(mean, 1), _STARTS)]
        near = starts[counts.sum(partial(_log_likelihoods, starts)).argmax()]
    if near == np.inf:
        return np.inf, mean

    def score(log_theta: float) -> float:
        return counts.sum(partial(_score, np.exp(log_theta)))

    low = high = np.log(near)
    while score(low) < 0:
        low, high = low - 2, low
    while score(high) > 0:
        low, high = high, high + 2
        if high > np.log(_POISSON_FROM * max(mean, 1)):
            return np.inf, mean
    return float(np.exp(brentq(score, low, high, xtol=1e-10))), mean


def _counts(link: Link, beta: Array, block: Block) -> tuple[Array, Array, Array]:
    return block.y, link.inverse(block_scores(block, beta)[:, 0]), block.weight


def _moments(counts: tuple[Array, Array, Array]) -> Array:
    y, mu, s = counts
    return np.array([s.sum(), s @ y, s @ ((y - mu) ** 2 - y), s @ mu**2])


def _log_likelihoods(thetas: list[float], counts: tuple[Array, Array, Array]) -> Array:
    y, mu, s = counts
    return np.array(
        [
            family.saturated_log_likelihood(y, s, 1.0)
            - s @ family.half_deviance(Identity(), mu, y)
            for family in map(negative_binomial, thetas)
        ]
    )


def _score(theta: float, counts: tuple[Array, Array, Array]) -> float:
    """Σ s ∂ ln f/∂θ = Σ s (ψ(y + θ) − ψ(θ) − ln(1 + μ/θ) + (μ − y)/(μ + θ)).

    It is regrouped, since those terms are of size 1/θ and their sum of size 1/θ².
    """
    y, mu, s = counts
    if theta < _LARGE_THETA:
        rest = digamma(y + theta) - digamma(theta) - np.log1p(y / theta)
    else:
        rest = y / (2 * theta * (y + theta)) * (1 + (1 / theta + 1 / (y + theta)) / 6)
    u = (y - mu) / (mu + theta)
    log_ratio = np.where(u > -0.5, np.log1p(u), np.log((y + theta) / (mu + theta)))
    return float(s @ (rest + (log_ratio - u)))


@dataclass(frozen=True)
class ThetaPath:
    """A path on which each strength has a θ of its own."""

    training: Training  # at the strength 1
    link: Link
    settings: Settings

    @cached_property
    def _null_theta(self) -> float:
        problem, theta = self.training.problem, np.inf
        for _ in range(_NULL_TURNS):
            if (beta := null_model(with_theta(problem, self.link, theta))) is None:
                break
            theta, _ = best_theta(problem.objective, self.link, beta.ravel(), theta)
        return theta

    def strength_range(self) -> tuple[float, float]:
        problem = with_theta(self.training.problem, self.link, self._null_theta)
        strongest, weakest = strength_range(problem)
        if not problem.objective.penalty.selects:
            return strongest, weakest
        null = null_model(problem)
        assert null is not None
        # There zero weights are a maximum, but perhaps not yet the highest.
        for _ in range(_MAX_RAISES):
            if not self._has_penalised_weights(problem, null, strongest):
                break
            strongest *= _RAISE
        return strongest, weakest

    def _has_penalised_weights(
        self, problem: Problem, null: Array, strength: float
    ) -> bool:
        result, _ = solve_with_theta(
            at_strength(problem, strength),
            self.link,
            null.ravel(),
            self.settings,
            theta=self._null_theta,
        )
        return bool(
            (result.theta != null.ravel())[~problem.objective.is_unpenalised].any()
        )

    def fits(self, strengths: Array) -> Iterator[dict[str, Any]]:
        start, theta = None, self._null_theta
        for strength in strengths:
            problem = at_strength(self.training.problem, strength)
            result, theta = solve_with_theta(
                problem, self.link, start, self.settings, theta=theta
            )
            start = result.theta
            yield self.training.path_entry(result)
