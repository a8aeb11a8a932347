"""The negative binomial's θ by maximum likelihood, in turns with the weights.

The information between θ and the weights is zero, so that a few turns reach a
maximum. There may be several: the same counts can be a close fit with little noise, or
a loose or more heavily penalised one with much. So a scan over θ looks for others.

The code calls this θ the dispersion, since `theta` is the solver's vector of weights.

References
----------
* Lawless, J. F. (1987). Negative binomial and mixed Poisson regression. Canadian
  Journal of Statistics 15, 209–225.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma

from .._data.arrays import Array
from .._data.rows import Block
from .._estimator.progress import History
from .._estimator.protocol import PathEntry
from .._model.deviance import half_deviance_loss
from .._model.families import negative_binomial
from .._model.objective import Objective, Point, block_scores
from .._runtime.stop import Stop
from .._solver.newton import never
from .._solver.path import at_strength
from .._solver.solve import Problem, Result, Settings, solve
from .._solver.strengths import null_model, strength_range
from .._solver.warm_start import WarmStartCache
from ..links import Identity, Link
from .prepared import NewtonResult, PreparedNewton

_LARGE_DISPERSION = 1e3  # From here a series gives the differences of digamma exactly.
# Where θ is so many times the mean count, the variance is Poisson's to 10 digits.
_POISSON_FROM = 1e10
_STARTS = 7  # A cold search for θ begins at the likeliest of so many values.
_NULL_TURNS = 10  # The null model and its θ are fitted in so many turns.
_SCAN_FACTOR = 3.0  # The scan fits the weights at values of θ that are this far apart.
# A path's first strength grows by this factor until it zeroes the weights.
_RAISE = 1.5
_MAX_RAISES = 60
_LEAST_DISPERSION = 1e-8  # The scan goes no lower.
_ROUGH_TOL = 1e-6  # The scan's fits only have to show which way is up.


def with_dispersion(problem: Problem, link: Link, dispersion: float) -> Problem:
    loss = half_deviance_loss(negative_binomial(dispersion), link)
    return replace(problem, objective=replace(problem.objective, loss=loss))


def solve_with_dispersion(
    problem: Problem,
    link: Link,
    start: Array | None,
    settings: Settings,
    report: Callable[[Point], bool] = never,
    dispersion: float = np.inf,
) -> tuple[Result, float]:
    """The fit at the highest maximum that the scan finds, and its dispersion.

    `dispersion` is where to start. `report` sees the way to that maximum.
    """
    result, dispersion = _climb(problem, link, start, settings, report, dispersion)
    if result.stop is not Stop.CONVERGED:
        return result, dispersion
    profile = _Profile(problem, link)
    to_beat = profile.likelihood(result, dispersion) + _ROUGH_TOL * result.value
    rivals = [
        _climb(problem, link, weights, settings, never, other)
        for weights, other in profile.other_hills(result, dispersion, settings)
    ]
    best = max(rivals, key=lambda rival: profile.likelihood(*rival), default=None)
    if best is None or profile.likelihood(*best) <= to_beat:
        return result, dispersion
    rest = replace(settings, max_iter=max(settings.max_iter - len(result.values), 1))
    return _climb(problem, link, best[0].theta, rest, report, best[1])


class _Profile:
    """The penalised log-likelihood at each θ, with the weights that are best for it.

    It is the saturated log-likelihood less the least objective, and both of those rise
    with θ. So a fit at one θ bounds the profile at all larger ones.
    """

    def __init__(self, problem: Problem, link: Link):
        self.problem, self.link, self.rows = problem, link, problem.objective.rows

    def saturated(self, dispersion: float) -> float:
        return self.rows.sum_targets(partial(_saturated, dispersion))

    def likelihood(self, result: Result, dispersion: float) -> float:
        return self.saturated(dispersion) - result.value

    def other_hills(
        self, top: Result, dispersion: float, settings: Settings
    ) -> Iterator[tuple[Array, float]]:
        """Weights and θ that are likelier than `top`, or whose way up leads from it."""
        height = self.likelihood(top, dispersion)
        # Beyond this, the extra variance of any row is too slight to make a hill.
        largest = _SCAN_FACTOR * max(self.rows.sum_targets(lambda b: [b.y.max()]))
        rough = replace(settings, tol=max(settings.tol, _ROUGH_TOL))

        def fit(other: float, near: Result) -> tuple[Result, bool]:
            problem = with_dispersion(self.problem, self.link, other)
            result = solve(problem, near.theta, rough)
            counts = partial(_counts, self.link, result.theta[:, None])
            slope = self.rows.sum(lambda block: _score(other, counts(block)))
            leads_away = slope > 0 if other > dispersion else slope < 0
            return result, leads_away or self.likelihood(result, other) > height

        result, other = top, min(dispersion / _SCAN_FACTOR, largest)
        while other > _LEAST_DISPERSION and self.saturated(other) > height:
            result, is_rival = fit(other, result)
            if is_rival:
                yield result.theta, other
            other /= _SCAN_FACTOR
        result, other, ceiling = top, dispersion, self.saturated(np.inf)
        while other < largest and ceiling - result.value > height:
            other *= _SCAN_FACTOR
            result, is_rival = fit(other, result)
            if is_rival:
                yield result.theta, other


def _saturated(dispersion: float, block: Block) -> float:
    return negative_binomial(dispersion).saturated_log_likelihood(
        block.y, block.weight, 1.0
    )


def _climb(
    problem: Problem,
    link: Link,
    start: Array | None,
    settings: Settings,
    report: Callable[[Point], bool],
    dispersion: float,
) -> tuple[Result, float]:
    """The fit at the nearest maximum, and its θ, by turns that share `max_iter`."""
    values: tuple[float, ...] = ()
    while True:
        turn = replace(settings, max_iter=settings.max_iter - len(values))
        result = solve(with_dispersion(problem, link, dispersion), start, turn, report)
        values += result.values
        result = replace(result, values=values)
        if result.stop not in (Stop.CONVERGED, Stop.SEPARATED):
            return result, dispersion
        better, mean = best_dispersion(
            problem.objective, link, result.theta, dispersion
        )
        # The objective is flat at its minimum, so the variance needs half its digits.
        change = (1 + mean / better) / (1 + mean / dispersion) - 1
        if abs(change) <= np.sqrt(settings.tol):
            return result, dispersion
        if len(values) >= settings.max_iter:
            return replace(result, stop=Stop.MAX_ITER), dispersion
        start = result.theta
        dispersion = better


def best_dispersion(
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

    def score(log_dispersion: float) -> float:
        return counts.sum(partial(_score, np.exp(log_dispersion)))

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


def _log_likelihoods(
    dispersions: list[float], counts: tuple[Array, Array, Array]
) -> Array:
    y, mu, s = counts
    return np.array(
        [
            family.saturated_log_likelihood(y, s, 1.0)
            - s @ family.half_deviance(Identity(), mu, y)
            for family in map(negative_binomial, dispersions)
        ]
    )


def _score(dispersion: float, counts: tuple[Array, Array, Array]) -> float:
    """Σ s ∂ ln f/∂θ = Σ s (ψ(y + θ) − ψ(θ) − ln(1 + μ/θ) + (μ − y)/(μ + θ)).

    It is regrouped, since those terms are of size 1/θ and their sum of size 1/θ².
    """
    y, mu, s = counts
    if dispersion < _LARGE_DISPERSION:
        rest = digamma(y + dispersion) - digamma(dispersion) - np.log1p(y / dispersion)
    else:
        rest = (
            y
            / (2 * dispersion * (y + dispersion))
            * (1 + (1 / dispersion + 1 / (y + dispersion)) / 6)
        )
    u = (y - mu) / (mu + dispersion)
    log_ratio = np.where(
        u > -0.5, np.log1p(u), np.log((y + dispersion) / (mu + dispersion))
    )
    return float(s @ (rest + (log_ratio - u)))


@dataclass(frozen=True)
class PreparedNegativeBinomial(PreparedNewton):
    """A problem in which each fit estimates its own dispersion."""

    link: Link = field(kw_only=True)

    def solve(
        self,
        strength: float,
        start: Array | None = None,
        history: History | None = None,
    ) -> NewtonResult:
        problem, report = self.problem_at(strength), self._reporter(strength, history)
        optimum, dispersion = solve_with_dispersion(
            problem, self.link, start, self.settings, report
        )
        return NewtonResult(optimum, history.arrays() if history else None, dispersion)

    def solve_each(
        self, strengths: Sequence[float], cache: WarmStartCache | None = None
    ) -> Iterator[NewtonResult]:
        """Each fit starts cold, since another start may lead to another maximum."""
        return map(self.solve, strengths)

    @cached_property
    def _unit_problem(self) -> Problem:
        return self.problem_at(1.0)

    @cached_property
    def _null_dispersion(self) -> float:
        """The dispersion of the model whose penalised weights are zero."""
        problem, dispersion = self._unit_problem, np.inf
        for _ in range(_NULL_TURNS):
            beta = null_model(with_dispersion(problem, self.link, dispersion))
            if beta is None:
                break
            dispersion, _ = best_dispersion(
                problem.objective, self.link, beta.ravel(), dispersion
            )
        return dispersion

    def strength_range(self) -> tuple[float, float]:
        problem = with_dispersion(self._unit_problem, self.link, self._null_dispersion)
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
        result, _ = solve_with_dispersion(
            at_strength(problem, strength),
            self.link,
            null.ravel(),
            self.settings,
            dispersion=self._null_dispersion,
        )
        return bool(
            (result.theta != null.ravel())[~problem.objective.is_unpenalised].any()
        )

    def path(self, strengths: Array) -> Iterator[PathEntry]:
        start, dispersion = None, self._null_dispersion
        for strength in strengths:
            problem = at_strength(self._unit_problem, strength)
            result, dispersion = solve_with_dispersion(
                problem, self.link, start, self.settings, dispersion=dispersion
            )
            start = result.theta
            yield self._path_entry(strength, result)
