"""How far to trust a leave-one-out step, and which rows to refit in its place.

The step is exact for a quadratic objective. It errs where the loss bends within the
step, or where a weight passes zero or a bound. Each gives a share of the step that may
be wrong, and a row's error is the rise in its loss if the step is that much too short.
"""

from dataclasses import dataclass

import numpy as np

from .._data.arrays import Array
from .._data.rows import Block
from .._model.losses import Loss
from .._model.terms import Terms

_TOLERANCE = 0.03  # The rows that are not refitted may err by this share of the loss.


@dataclass(frozen=True)
class RowSteps:
    """Some rows, each with the step that leaves it out."""

    loss: Loss
    rows: Block
    start: Array  # The scores at the full fit.
    step: Array  # How leaving a row out moves its own scores.
    weight_step: Array  # How leaving a row out moves θ, indexed [row, entry].

    def errors(
        self, theta: Array, terms: Terms, variances: Array
    ) -> tuple[Array, Array]:
        """Each row's error, and the part of the rise in its loss that is sure.

        `variances` is the diagonal of H⁻¹.
        """
        slopes = np.array([self._slope(t) for t in np.linspace(0, 1, 4)])
        # The first slope is also the step's squared length under the other rows' H.
        length = np.maximum(slopes[0], np.finfo(np.float64).tiny)
        curvatures = np.abs(np.diff(slopes, axis=0))
        bend = np.ptp(curvatures, axis=0) / np.maximum(
            curvatures.max(axis=0), 1e-9 * length
        )
        # A ridge is quadratic, so the part of the step that it decides is exact.
        of_ridge = np.square(self.weight_step) @ terms.l2 / length
        share = bend * (1 - of_ridge).clip(0, 1)
        if terms.l1.any() or np.isfinite([terms.lower, terms.upper]).any():
            share += self._overshoot(theta, terms, variances) / length
        share = share.clip(0, 1)
        rise = np.array([1, 3, 3, 1]) / 8 @ slopes  # Simpson's 3/8 rule
        return share * np.abs(self._slope(1 + share[:, None] / 2)), (1 - share) * rise

    def _slope(self, t: Array | float) -> Array:
        """The derivative of each row's loss along its step, after the part t of it."""
        z = self.start + t * self.step
        _, gradient = self.loss.evaluate(z, self.rows.y, self.rows.weight)
        return (gradient * self.step).sum(axis=1)

    def _overshoot(self, theta: Array, terms: Terms, variances: Array) -> Array:
        """What the squared length would lose if weights stopped at their limits."""
        low, high = terms.face_limits(np.sign(theta))
        end = theta + self.weight_step
        beyond = np.abs((end - end.clip(low, high)) * self.weight_step)
        return beyond @ (1 / np.where(variances > 0, variances, np.inf))


def rows_to_refit(errors: Array, total_loss: float) -> Array:
    """A mask of the fewest rows without which the errors are within the tolerance."""
    order = np.argsort(errors)  # NaN, from outside the link's domain, comes last
    is_trusted = np.zeros(len(errors), dtype=bool)
    is_trusted[order] = np.cumsum(errors[order]) <= _TOLERANCE * total_loss
    return ~is_trusted
