"""Where a lasso's path goes next: on a line through its last two optima.

The gradient is predicted too, which tells the columns that are about to get a weight.
The path has kinks, so the bends that `predictor.py` learns for a ridge do not carry on.
"""

from dataclasses import dataclass

import numpy as np

from .._data.arrays import Array
from .._model.objective import Objective
from .._native.terms import held_on_face
from .._runtime.fast_paths import FastPath

_FURTHEST = 2.0  # The line is followed for at most so many times the last move.


@dataclass(frozen=True)
class PathPoint:
    """What is extrapolated. Only a working set with copied columns has the scores."""

    theta: Array
    gradient: Array
    scores: Array | None = None


class LassoPredictor:
    def __init__(self) -> None:
        self.optima: list[tuple[float, PathPoint]] = []  # The last two, by strength.

    def observe(self, objective: Objective, optimum: PathPoint) -> None:
        self.optima = [*self.optima[-1:], (_strength(objective), optimum)]

    def predict(self, objective: Objective) -> PathPoint | None:
        """A guess, linear in the log of the strength. It may cross kinks and bounds."""
        if len(self.optima) < 2 or not FastPath.PREDICTED_START.is_on:
            return None
        (older, before), (newer, after) = self.optima
        if not older > newer > (strength := _strength(objective)) > 0:
            return None
        share = min(np.log(newer / strength) / np.log(older / newer), _FURTHEST)

        def beyond(first: Array, second: Array) -> Array:
            line = second - first
            line *= share
            line += second
            return line

        scores = None
        if before.scores is not None and after.scores is not None:
            scores = beyond(before.scores, after.scores)
        theta = beyond(before.theta, after.theta)
        return PathPoint(theta, beyond(before.gradient, after.gradient), scores)


def on_face_of(theta: Array, guess: Array, objective: Objective) -> Array:
    """The guess, held so that no weight of θ leaves or crosses a kink or a bound."""
    if not objective.is_by_entry:
        return np.where(theta != 0, guess, theta)
    return held_on_face(objective.flat_terms, theta, guess)


def _strength(objective: Objective) -> float:
    """A number that is proportional to the strength."""
    penalty = objective.penalty
    if penalty.non_smooth and not objective.is_by_entry:
        ratio = penalty.non_smooth.violation(np.ones(objective.shape)[:-1])
        return float((1 / ratio[ratio > 0]).sum())
    by_entry = penalty.non_smooth.by_entry if penalty.non_smooth else None
    total = by_entry[0] + penalty.ridge if by_entry else 0.0
    return float(total.sum() if isinstance(total, np.ndarray) else total)
