"""Crammer-Singer by dual block descent on a working set of (row, class) pairs.

With the other rows fixed, the best multipliers of row i are

    r_i ← project(r_i − (Δ[y_i] + f(x_i)) / κ(x_i, x_i))

One method serves dense X, sparse X and every kernel. A round

1. scans the scores of all rows and classes, for the gap and for the next pairs;
2. sweeps over those pairs in random order, with Nesterov's momentum between the sweeps,
   and follows the change in their scores in float32;
3. brings the scores of all rows up to date.

The free intercept comes from the method of multipliers: it acts as the weight of a
constant feature, penalised about an anchor that moves after each sweep.

The scan only estimates the gap. The problem's certificate, in float64, ends a fit.

References
----------
* Keerthi, S. S., Sundararajan, S., Chang, K.-W., Hsieh, C.-J. and Lin, C.-J. (2008). A
  sequential dual method for large scale multi-class linear SVMs. Proceedings of the
  14th ACM SIGKDD International Conference on Knowledge Discovery and Data Mining.
* O'Donoghue, B. and Candès, E. (2015). Adaptive restart for accelerated gradient
  schemes. Foundations of Computational Mathematics 15, 715–732.
"""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from .._native.pair_sweeps import Sweeps
from .kernel_scores import KernelScores
from .linear_scores import LinearScores
from .pairs import Pairs, Scan
from .problem import Solution, SVMProblem

# The square of the intercept's constant feature, relative to a typical κ(x_i, x_i). A
# larger one moves the intercept sooner, but couples the rows and so slows the sweeps.
_CONSTANT_FEATURE = 0.1
# The imbalance Σ_i r_i must be removed before the dual is feasible. Each unit of it is
# estimated to lower the dual by this share of a typical margin.
_IMBALANCE_PRICE = 0.25
# A row gains a pair for a class whose score is within a slack of those it has. The
# slack is this factor times the geometric mean of a typical margin and a row's gap.
_SLACK = 0.15
# A round makes at most this many sweeps of its rows, or of all rows if that is more.
# Neither longer rounds nor averaging a round's iterates closes the gap any sooner.
_WORKING_SWEEPS, _FULL_SWEEPS = 100, 20
# The compiled sweeps return after about this many rows, so that Ctrl-C is seen.
_VISITS_PER_CALL = 10_000


def coordinate_rounds(
    problem: SVMProblem,
    start: Solution,
    tol: float,
    rng: np.random.RandomState,
    cache_bytes: float,
    is_crawling: Callable[[int, int, float], bool] | None = None,
) -> Iterator[Solution]:
    """Yield the solution after each round, for as long as the caller asks.

    The rounds end early if float32 overflows, or if `is_crawling` returns True when
    given the number of rounds, the number of visits to pairs and the least gap so far.
    """
    c, n_classes = problem.c, problem.n_classes
    random = np.random.default_rng(rng.randint(2**31))
    scores = (
        LinearScores(problem)
        if problem.is_linear
        else KernelScores(problem, cache_bytes, random)
    )
    margin = problem.cost.sum() / (n_classes**2 - n_classes)  # The typical margin.
    # With a small C the imbalance is small, and needs a larger factor to move b.
    typical = max(np.median(scores.diagonal), 0.3 * margin / c.mean())
    coupling = _CONSTANT_FEATURE * typical * problem.fit_intercept
    # An all-zero row gets a little curvature, which sends it to a vertex.
    curvature = np.maximum(scores.diagonal + coupling, 1e-9 * margin / c)
    price = _IMBALANCE_PRICE * margin * problem.fit_intercept

    pairs, intercept = Pairs.of(problem, start.Q), start.intercept.copy()
    step, slack, n_pair_visits, least_gap = pairs.r, _SLACK * margin, 0, np.inf
    is_on_target = True
    for n_rounds in count():
        scores.update(pairs, step)
        scan = Scan.of(problem, scores.F, intercept, pairs, slack, _seed(random))
        pairs, objective = scan.pairs, 0.5 * scan.norm + scan.loss
        gap = scan.weighted_gaps.sum() + price * np.abs(scan.imbalance).sum()
        if not np.isfinite(objective + gap):  # The rows' sizes are beyond float32.
            return
        if n_rounds:
            Q = pairs.as_matrix(-pairs.r / c[pairs.rows], n_classes)
            estimate = gap / max(abs(objective), 1e-300)
            model = Solution(scores.W, intercept.copy(), Q, objective, estimate, True)
            # A huge C magnifies tiny violations, which the certificate stretches away.
            if estimate <= tol or scan.row_gaps.max() <= tol / 4 * margin:
                model = scores.certify(model, tol)
            yield model
            least_gap = min(least_gap, model.gap)
            if is_crawling and is_crawling(n_rounds, n_pair_visits, least_gap):
                return
            if not is_on_target and isinstance(scores, KernelScores):
                scores.remove_noise(model, scan, tol)

        rows, change = scores.working_set(scan)
        within = scan.weighted_gaps[rows].sum() + price * np.abs(scan.imbalance).sum()
        # Closing the working set's gap is of little use while much of it lies outside.
        reduction = min(max(1 - within / max(gap, 1e-300), scores.least_reduction), 0.1)
        target = max(reduction * within, 0.6 * min(tol * objective, within))
        sweeps = Sweeps(
            change, rows, pairs.starts, pairs.classes, pairs.r, scan.scores, c,
            curvature, intercept, scan.imbalance, coupling, _seed(random),
        )  # fmt: skip
        n_visits = max(_WORKING_SWEEPS * len(rows), _FULL_SWEEPS * len(c))
        is_on_target = False
        while not is_on_target and sweeps.n_visits < n_visits:
            is_on_target = sweeps.run(target, price, min(n_visits, _VISITS_PER_CALL))
        step, n_pair_visits = sweeps.finish(), n_pair_visits + sweeps.n_pair_visits
        del sweeps, change  # The next scan and the certificate need their memory.

        n_wrong = max(np.count_nonzero(scan.row_gaps > 1e-12 * margin), 1)
        slack = _SLACK * np.sqrt(margin * scan.row_gaps.sum() / n_wrong)


def _seed(random: np.random.Generator) -> int:
    return int(random.integers(2**62))
