"""The next optimum along a ridge path, predicted from the optima before it.

The next change in θ is taken to be a multiple ρ of the last one. Against the logarithm
of the strength, the path is straight (ρ = 1) while a weaker ridge separates more rows,
and levels out (ρ near 0) once the ridge no longer matters.

A guide is the path of similar rows, such as another fold's, which is known one strength
further. It gives ρ, and it shows the bend that a straight line would miss:

    bend = change − ρ × last change

This path is taken to bend as the guide does, as far as it did so at the last strength.
"""

from collections import deque

import numpy as np

from .._data.arrays import Array

# Under a strong ridge θ grows as 1 / strength, but that growth soon ends. So a change
# is predicted to be at most this multiple of the last one.
_MAX_GROWTH = 1.5


class PathPredictor:
    """At each strength in turn, call `predict` and then `observe` the optimum."""

    def __init__(self) -> None:
        # Each holds its latest few values, and the newest comes last.
        self._strengths: deque[float] = deque(maxlen=4)
        self._optima: deque[Array] = deque(maxlen=3)
        self._guides: deque[Array] = deque(maxlen=3)
        self._straight: Array | None = None  # The last prediction, without its bend.
        self._guides_bend: Array | None = None
        self._likeness = 1.0  # The share of the guide's last bend that this path had.

    @np.errstate(all="ignore")
    def predict(self, strength: float, guide: Array | None) -> Array | None:
        """`guide` is its optimum at this strength. None means there is no guess."""
        self._strengths.append(strength)
        self._straight = self._guides_bend = None
        if guide is None:
            self._guides.clear()
            return self._extrapolated()
        self._guides.append(guide)
        if len(self._guides) == 1:
            return guide
        self._straight, self._guides_bend = self._optima[-1], guide - self._guides[-2]
        if len(self._guides) == 3:
            before = self._guides[1] - self._guides[0]
            growth = _multiple(self._guides_bend, before, _MAX_GROWTH)
            self._guides_bend -= growth * before
            self._straight = self._line(growth)
        return self._straight + self._likeness * self._guides_bend

    @np.errstate(all="ignore")
    def observe(self, optimum: Array) -> None:
        self._optima.append(optimum)
        if self._straight is not None and self._guides_bend is not None:
            self._likeness = _multiple(optimum - self._straight, self._guides_bend, 1.0)

    def _extrapolated(self) -> Array | None:
        """Without a guide, ρ follows from how this path's own changes have grown."""
        if len(self._optima) < 2:
            return None
        spans, growth = np.diff(np.log(self._strengths)), 1.0
        if len(self._optima) == 3:
            older, newer = np.diff(self._optima, axis=0) / spans[:2, None]
            growth = _multiple(newer, older, _MAX_GROWTH)
            # A path that has begun to level out does so ever faster.
            growth = min(growth, growth**2)
        growth = min(growth * spans[-1] / spans[-2], _MAX_GROWTH)
        return self._line(growth) if growth > 0 else None

    def _line(self, growth: float) -> Array:
        return self._optima[-1] + growth * (self._optima[-1] - self._optima[-2])


def _multiple(vector: Array, of: Array, at_most: float) -> float:
    """The multiple of `of` that is nearest to `vector`, from zero to `at_most`."""
    multiple = float((vector @ of) / (of @ of))
    return min(multiple, at_most) if multiple > 0 else 0.0
