"""Edges of the mean's range that a link reaches at a finite η, and a barrier for them.

A count of 0 under the identity link has a finite loss at μ = 0, and none below. The
optimum can then lie on that edge, where the gradient is not zero.
"""

from dataclasses import dataclass

import numpy as np

from .._data.arrays import Array
from .curvature import ScalarCurvature
from .deviance import DevianceLoss
from .losses import Loss


@dataclass(frozen=True)
class Edge:
    mean: float
    eta: float
    inward: float  # the sign of a move in η that goes into the range

    def distance(self, eta: Array) -> Array:
        return self.inward * (eta - self.eta)


def finite_edges(loss: Loss) -> list[Edge]:
    if not isinstance(loss, DevianceLoss):
        return []
    edges = []
    for mean in loss.family.mean_range:
        with np.errstate(all="ignore"):
            eta, inside = loss.link.link(np.array([mean, 0.5]))
            edge = Edge(mean, eta, np.sign(inside - eta))
            beyond, y = np.array([eta - 1e-3 * edge.inward]), np.array([min(mean, 1.0)])
            has_loss = np.isfinite(loss.family.half_deviance(loss.link, beyond, y))
        if np.isfinite(eta) and not has_loss:
            edges.append(edge)
    return edges


@dataclass(frozen=True)
class BarrierLoss:
    """A deviance less `strength` times the log of each distance to an edge."""

    loss: DevianceLoss
    edges: list[Edge]
    strength: float
    n_outputs = 1

    def evaluate(self, z: Array, y: Array, s: Array) -> tuple[float, Array]:
        value, gradient = self.loss.evaluate(z, y, s)
        for edge in self.edges:
            rows = self.loss.family.is_finite_at(edge.mean, y)
            distance, weight = edge.distance(z[rows, 0]), self.strength * s[rows]
            value -= float(weight @ np.log(distance))
            gradient[rows, 0] -= weight * edge.inward / distance
        return float(value), gradient

    def curvature(self, z: Array, y: Array, s: Array) -> ScalarCurvature:
        """The observed curvature: the expected one is infinite at an edge."""
        # By a central difference, since a link has no second derivative.
        delta = 1e-4 * np.min([edge.distance(z) for edge in self.edges], axis=0)
        above, below = (self.loss.evaluate(z + d, y, s)[1] for d in (delta, -delta))
        h = ((above - below) / (2 * delta))[:, 0]
        least = 1e-3 * self.loss.curvature(z, y, s).h  # where the loss is not convex
        barrier = np.zeros(len(y))
        for edge in self.edges:
            rows = self.loss.family.is_finite_at(edge.mean, y)
            barrier[rows] += self.strength * s[rows] / edge.distance(z[rows, 0]) ** 2
            least[rows] = 0.0
        return ScalarCurvature(np.fmax(h, least) + barrier)
