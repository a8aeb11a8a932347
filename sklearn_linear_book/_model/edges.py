"""A barrier for the edges of the mean's range that a link reaches at a finite η.

A count of 0 under the identity link has a finite loss at μ = 0, and none below. The
optimum can then lie on that edge, where the gradient is not zero.
"""

from dataclasses import dataclass

import numpy as np

from .._data.arrays import Array
from .curvature import ScalarCurvature
from .losses import Loss


@dataclass(frozen=True)
class BarrierLoss(Loss):
    """A loss less `strength` times the log of each distance to one of its edges."""

    loss: Loss
    strength: float

    def evaluate(self, z: Array, y: Array, s: Array) -> tuple[float, Array]:
        value, gradient = self.loss.evaluate(z, y, s)
        for edge in self.loss.edges:
            rows = edge.can_reach(y)
            distance, weight = edge.distance(z[rows, 0]), self.strength * s[rows]
            value -= float(weight @ np.log(distance))
            gradient[rows, 0] -= weight * edge.inward / distance
        return float(value), gradient

    def curvature(self, z: Array, y: Array, s: Array) -> ScalarCurvature:
        """The observed curvature: the expected one is infinite at an edge."""
        # By a central difference, since a link has no second derivative.
        delta = 1e-4 * np.min([edge.distance(z) for edge in self.loss.edges], axis=0)
        above, below = (self.loss.evaluate(z + d, y, s)[1] for d in (delta, -delta))
        h = ((above - below) / (2 * delta))[:, 0]
        # This share of the expected curvature serves where the loss is not convex.
        least = 1e-3 * self.loss.curvature(z, y, s).diagonal()[:, 0]
        barrier = np.zeros(len(y))
        for edge in self.loss.edges:
            rows = edge.can_reach(y)
            barrier[rows] += self.strength * s[rows] / edge.distance(z[rows, 0]) ** 2
            least[rows] = 0.0
        return ScalarCurvature(np.fmax(h, least) + barrier)
