"""The rule that is put on top of trained estimators: a target prior, and costs."""

from typing import Any, TypedDict

import numpy as np

from .._data.arrays import Array
from .._validation.by_label import check_prior
from .measured_prior import FittedPrior, are_in_proportion
from .new_shares import class_evidence


class KeptPrior(TypedDict):
    """The attributes that a model takes from a `FittedPrior`, as plain values."""

    target: Array | None  # The target that it holds for, or None for any other.
    fitted_prior_: Array
    _can_rescale: bool
    _class_means: Array | None


def kept_priors(prior: FittedPrior) -> list[KeptPrior]:
    """All that a later rule needs to find the prior that its own fit would find."""
    cases = [*prior.for_targets, (None, prior)]
    return [
        KeptPrior(
            target=target,
            fitted_prior_=each.shares,
            _can_rescale=each.can_rescale,
            _class_means=_class_means(each),
        )
        for target, each in cases
    ]


def _class_means(prior: FittedPrior) -> Array:
    if (reading := prior.reading) is None:
        return np.empty(0)
    return reading.class_means(class_evidence(reading.p, prior.shares))


def prior_for(target: Array, priors: list[KeptPrior]) -> KeptPrior:
    """The first of the kept priors that holds for this target."""
    return next(
        prior
        for prior in priors
        if (own := prior["target"]) is None
        or are_in_proportion(own, target * (own > 0))
    )


def targets_training_shares(target_prior: Any, cost_matrix: Any) -> bool:
    """Whether these parameters make the shares in y the target prior."""
    names = ("train",) if cost_matrix is None else ("train", "auto")
    return isinstance(target_prior, str) and target_prior in names


def read_target(
    target_prior: Any, cost_matrix: Any, labels: Array, totals: Array | None
) -> Array:
    """The target prior up to a factor. `totals` is the weight of each class in y."""
    if not isinstance(target_prior, str):
        return check_prior(target_prior, labels, "target_prior")
    if not targets_training_shares(target_prior, cost_matrix):
        return np.ones(len(labels))
    if totals is None:
        raise ValueError(
            "This rule needs the class shares in y, which the release that saved this "
            "model did not keep. Fit it again, or state them by "
            "with_rule(target_prior=...)."
        )
    return totals


def reachable_target(
    target: Array, fitted: Array, can_rescale: bool, estimator: Any
) -> Array:
    """The target's shares among the classes that were trained on."""
    target = target * (fitted > 0)
    if not target.any():
        raise ValueError(
            "target_prior gives no share to any class that was trained on. Give them "
            "one."
        )
    target = target / target.sum()
    if not (can_rescale or np.allclose(target, fitted)):
        name = type(estimator).__name__
        raise ValueError(
            f"Too many probabilities of {name} are exactly 0 or 1, so they cannot "
            "be moved to the target prior. Use a smoother estimator, or wrap it: "
            f"RescaledClassifier(CalibratedClassifierCV({name}(...)))."
        )
    return target


def balanced_costs(target: Array) -> Array:
    """Missing a class costs 1 over its share."""
    shares = np.where(target > 0, target, np.inf)
    return (1 - np.eye(len(shares))) / shares[:, None]


def threshold(costs: Array, target: Array, fitted: Array) -> float:
    """The inner probability of the second of two classes, above which it is chosen."""
    regret = np.array([costs[0, 1] - costs[0, 0], costs[1, 0] - costs[1, 1]])
    stakes = regret * target * fitted[::-1]
    total = stakes.sum()
    return float(stakes[0] / total) if total > 0 else np.nan


def expected_costs(p: Array, costs: Array, fitted: Array) -> Array:
    """Σ_k p_k cost[k, l] by one matrix, or by one for each row.

    It is infinite for a class that was not trained on, which is never predicted.
    """
    expected = p @ costs if costs.ndim == 2 else np.einsum("ik,ikl->il", p, costs)
    return np.where(fitted > 0, expected, np.inf)
