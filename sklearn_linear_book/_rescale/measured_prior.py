"""The class shares that a learner behaves as if it had been trained on.

They are right if the probabilities, rescaled from them to the shares in y, average to
the shares in y. A count of the training rows is kept if it passes that check.
Otherwise the shares that pass it exactly are solved for. Where sampling has already
made the target shares, those take the place of the shares in y.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp
from sklearn.frozen import FrozenEstimator

from .._data.arrays import Array
from .._estimator.optimism import is_linear, may_overfit
from .._estimator.pipelines import flattened_steps
from .._runtime.warn import warn
from ..logit import NewtonLogit
from .members import Trained
from .priors import rescale
from .readings import LabelledRows, Reading

_FOLDS = 3  # The default check uses few, since even these triple the work of a fit.
_FOLDS_ON_REQUEST = 5
# The check fails if a class's mean probability and its share differ by more than both
# this odds ratio and this many standard errors.
_MAX_ODDS_RATIO = 1.25
_MAX_STANDARD_ERRORS = 3.0
# With fewer rows in every class, linear fits vary so much that those on the folds say
# less about the final fit than the count does.
_LEAST_ROWS_TO_CHECK = 20
_MAX_LOG_RATIO = 20.0  # This bounds ln(a class's share in y / its fitted share).


@dataclass(frozen=True)
class FittedPrior:
    shares: Array
    reading: Reading | None  # Probabilities on rows that are as good as unseen, if any.
    can_rescale: bool = True  # False if too many probabilities are exactly 0 or 1.
    # Targets for which another prior holds, each with that prior.
    for_targets: tuple[tuple[Array, "FittedPrior"], ...] = ()


def stated_prior(shares: Array, rows: LabelledRows, trained: Trained) -> FittedPrior:
    """The shares that the user has stated. They are not checked by any further fit."""
    if _may_overfit(rows, trained):
        return FittedPrior(shares, None)
    return FittedPrior(shares, rows.read_as_they_are(trained.members))


def measured_prior(rows: LabelledRows) -> FittedPrior:
    """The shares measured on held-out rows, as `train_prior="cv"` asks."""
    return prior_from_reading(rows.read_out_of_fold(_FOLDS_ON_REQUEST))


def prior_from_reading(reading: Reading) -> FittedPrior:
    """The shares that fit a reading, or with a warning those in y if none do."""
    if (shares := _matching_shares(reading)) is None:
        shares = _class_shares(reading)
        warn(
            "No prior makes these out-of-fold probabilities average to the class "
            "shares, since too many are exactly 0 or 1. They are left uncorrected. Use "
            "a smoother estimator, or wrap it in CalibratedClassifierCV."
        )
    return FittedPrior(shares, reading)


def checked_prior(
    rows: LabelledRows, trained: Trained, only_to_predict: bool
) -> FittedPrior:
    """The default: counted where that passes the check, and else measured.

    A search's candidates are `only_to_predict`. Where their count is trusted they skip
    the reading, which only `estimate_prior` would need.
    """
    model, counted = trained.members.estimators[0], trained.shares
    if counted is None and _is_frozen(model):
        raise ValueError(
            f"{type(model).__name__} is frozen inside, so the class shares that it "
            "trained on are unknown. State them with train_prior."
        )
    is_tiny = trained.counts.max() < _LEAST_ROWS_TO_CHECK and is_linear(model)
    is_trusted = counted is not None and (
        is_tiny or _count_is_exact(model, counted, rows.totals)
    )
    if counted is not None and is_trusted and only_to_predict:
        return FittedPrior(counted, None)
    try:
        if _may_overfit(rows, trained):
            reading = rows.read_out_of_fold(_FOLDS)
        else:
            reading = rows.read_as_they_are(trained.members)
    except ValueError as error:
        failure = f"{type(model).__name__} fails on a part of the rows ({error})"
        if counted is None:
            raise ValueError(
                f"The class shares cannot be measured, since {failure}. State them "
                "with train_prior."
            ) from error
        if not is_trusted:
            warn(
                f"The class shares are counted without a check, since {failure}. "
                "State them with train_prior."
            )
        return FittedPrior(counted, None)

    if counted is not None and is_trusted:
        return FittedPrior(counted, reading)
    prior = _counted_or_measured(counted, reading)
    if counted is None or not _has_moved(counted, rows.totals):
        return prior
    # A model that is merely overconfident fails the check at the shares in y, but
    # passes at those that it trained on. If those are the target, it also predicts at
    # them, so a correction would only bias it. Both priors come from one reading and
    # are kept whatever the target is, since `with_rule` may change that later.
    as_trained = _counted_or_measured(counted, reading.at_shares(counted))
    return replace(prior, for_targets=((counted, as_trained),))


def _has_moved(counted: Array, totals: Array) -> bool:
    """Whether sampling or weights have given the classes of y other shares."""
    has_same_classes = np.array_equal(counted > 0, totals > 0)
    return has_same_classes and not are_in_proportion(counted, totals)


def _counted_or_measured(counted: Array | None, reading: Reading) -> FittedPrior:
    """The count if it passes the check on this reading, and else measured shares."""
    if counted is not None and _passes_check(counted, reading):
        return FittedPrior(counted, reading)
    if (measured := _matching_shares(reading)) is not None:
        return FittedPrior(measured, reading)
    # No rescaling moves these probabilities, which matters if training has skewed them.
    own = _class_shares(reading)
    is_plain = counted is not None and are_in_proportion(counted, own)
    if is_plain or _passes_check(own, reading):
        return FittedPrior(own, reading)
    even = (own > 0) / np.count_nonzero(own)
    return FittedPrior(even if counted is None else counted, reading, can_rescale=False)


def _is_frozen(model: Any) -> bool:
    parts = model.get_params().values()
    return any(isinstance(part, FrozenEstimator) for part in parts)


def _may_overfit(rows: LabelledRows, trained: Trained) -> bool:
    # Undersampling leaves fewer rows to learn from, and oversampling adds no new ones.
    counts = np.minimum(rows.counts, trained.counts)
    return may_overfit(trained.members.estimators[0], counts)


def _count_is_exact(model: Any, counted: Array, totals: Array) -> bool:
    """Whether the model's own equations tie its probabilities to the counted shares."""
    last = flattened_steps(model)[-1]
    if isinstance(last, NewtonLogit) and last.fit_intercept:
        return are_in_proportion(counted, totals)
    # A discriminant applies Bayes' rule to its `priors_`.
    return is_linear(last) and hasattr(last, "priors_")


def are_in_proportion(shares: Array, totals: Array) -> bool:
    return bool(np.allclose(shares * totals.sum(), totals, atol=0))


def _class_shares(reading: Reading) -> Array:
    totals = np.bincount(reading.y, reading.weight, reading.p.shape[1])
    return totals / totals.sum()


def _passes_check(fitted: Array, reading: Reading) -> bool:
    """Whether the probabilities, rescaled from `fitted`, average to the shares."""
    shares, weight = _class_shares(reading), reading.weight / reading.weight.sum()
    p = rescale(reading.p, fitted, shares)
    mean = weight @ p
    variance = weight**2 @ (p - reading.class_means(p)[reading.y]) ** 2
    # The second term allows for one row unlike any that has been read.
    error = np.sqrt(variance + weight.max() ** 2)
    high, low = np.maximum(mean, shares), np.minimum(mean, shares)
    odds_differ = high * (1 - low) > _MAX_ODDS_RATIO * low * (1 - high)
    return not (odds_differ & (high - low > _MAX_STANDARD_ERRORS * error)).any()


def _matching_shares(reading: Reading) -> Array | None:
    """`fitted`, such that p · shares / fitted, normalised, averages to the shares in y.

    There b = ln(shares / fitted) minimises mean ln Σ_k p_k e^b_k − shares·b. There may
    be no such b if many probabilities are exactly 0 or 1.
    """
    p, weight, shares = reading.p, reading.weight, _class_shares(reading)
    live = np.flatnonzero(shares)
    rows = np.flatnonzero(p[:, live].any(axis=1))
    with np.errstate(divide="ignore"):
        log_p, w = np.log(p[np.ix_(rows, live)]), weight[rows] / weight[rows].sum()
    # In u = b · unit, a rare class has about as much curvature as a common one.
    unit = np.sqrt(shares[live])

    def value_and_gradient(u: Array) -> tuple[float, Array]:
        z = log_p + u / unit
        total = logsumexp(z, axis=1)
        mean = w @ np.exp(z - total[:, None])
        return float(w @ total - unit @ u), mean / unit - unit

    best = minimize(
        value_and_gradient,
        np.zeros(len(live)),
        jac=True,
        bounds=np.outer(unit, [-_MAX_LOG_RATIO, _MAX_LOG_RATIO]),
        options={"ftol": 0, "gtol": 1e-10},
    )
    if (np.abs(best.jac) > 1e-4 * unit).any():
        return None
    shares[live] *= np.exp(-best.x / unit)
    return shares / shares.sum()
