"""The cumulative link model, P(y ≤ k | x) = F(t_k − w·x), as a loss and a layout.

θ holds w and then b = −t, as the weights of the columns that `ThresholdRows` adds. A
row of class k has the loss −ln P, where P = F(high) − F(low), high = t_k − w·x and
low = t_{k−1} − w·x. With r = f / P at each of the two, and ψ = −f′ / f, its Hessian is

    r_high (ψ_high + r_high − r_low) d(high)²  +  r_low (r_low − r_high − ψ_low) d(low)²
        +  r_high r_low d(high − low)²

None of the three is negative. They are the curvatures of the three restated rows.

References
----------
* McCullagh, P. (1980). Regression models for ordinal data. Journal of the Royal
  Statistical Society, Series B 42, 109–142.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.arrays import Array
from .._data.rows import Rows
from .._data.threshold_rows import (
    FIRST_BELOW,
    Sections,
    ThresholdRows,
    classes,
    kinds,
    sections,
)
from .curvature import ScalarCurvature
from .latent import Latent
from .layout import Layout
from .losses import LEAST_CURVATURE, LogisticLoss, Loss
from .objective import Objective
from .penalty import Penalty

# Between two thresholds that are closer than this, a curvature is replaced by its limit
# at the width zero. The error of that is about the width.
_NARROW = 1e-5


@dataclass(frozen=True)
class CumulativeLoss(Loss):
    """−ln P over restated rows. It is infinite unless the thresholds rise."""

    latent: Latent

    @np.errstate(all="ignore")
    def evaluate(self, z: Array, y: Array, s: Array) -> tuple[float, Array]:
        at = sections(y)
        log_p, r_low, r_high = self.latent.log_chance_and_slopes(*_ends(z, at))
        weight = np.append(s[: at.above.stop], s[at.of_highest])
        slope = _by_cut(at, r_high, -r_low, np.zeros(len(y[at.widths])))
        return -float(weight @ log_p), (s * slope)[:, None]

    @np.errstate(all="ignore")
    def curvature(self, z: Array, y: Array, s: Array) -> ScalarCurvature:
        at = sections(y)
        low, high = _ends(z, at)
        _, r_low, r_high = self.latent.log_chance_and_slopes(low, high)
        decay_low, decay_high = map(self.latent.decay, (low, high))
        # For a row far outside its class, these sums cancel to zero or below. The floor
        # keeps its curvature at a small share of its slope, and so a step finite.
        h_high = r_high * np.fmax(decay_high + r_high - r_low, LEAST_CURVATURE)
        h_low = r_low * np.fmax(r_low - r_high - decay_low, LEAST_CURVATURE)
        # They cancel in a narrow class too. There both tend to half of ψ′.
        if (is_narrow := high - low < _NARROW).any():
            limit = ((decay_high - decay_low) / (2 * (high - low)))[is_narrow]
            h_high[is_narrow] = h_low[is_narrow] = np.fmax(limit, LEAST_CURVATURE)
        # A class has one row for its width, which takes the third term of all its rows.
        between = s[at.above] * r_high[at.above] * r_low[at.above]
        of_widths = np.bincount(classes(y[at.above]), between)[classes(y[at.widths])]
        return ScalarCurvature(s * _by_cut(at, h_high, h_low, of_widths / s[at.widths]))

    @property
    def can_separate(self) -> bool:
        return True

    def open_sides(self, y: Array) -> Array:
        """The cuts above a row gain by a lower score, and all else by a higher one."""
        return np.where(kinds(y) < FIRST_BELOW, -1.0, 1.0)[:, None]


def _ends(z: Array, at: Sections) -> tuple[Array, Array]:
    """low and high for the rows of the lowest, the middle and the highest classes."""
    t = -z[:, 0]
    low = np.append(
        np.full(at.of_lowest.stop, -np.inf), t[at.below.start : at.widths.start]
    )
    return low, np.append(t[: at.above.stop], np.full(len(t[at.of_highest]), np.inf))


def _by_cut(at: Sections, of_high: Array, of_low: Array, of_widths: Array) -> Array:
    """From values in the order of `_ends` to those of the restated rows."""
    return np.concatenate(
        [of_high[: at.above.stop], of_low[at.above.start :], of_widths]
    )


@dataclass(frozen=True)
class OrdinalLayout(Layout):
    """The last `n_cuts` of its `n_columns` are those of the cuts."""

    n_cuts: int = 0

    @property
    def is_of_X(self) -> Array:
        return self.columns < self.n_columns - self.n_cuts

    def pack(self, coef: Array, intercept: Array) -> Array:
        """β for a model given as (1, columns of X) and (n_cuts,)."""
        beta = super().pack(np.append(coef, intercept)[None], np.zeros(1))
        # No intercept is fitted, so the cuts make up for the centring of X.
        beta[:-1][~self.is_of_X] += self.origin @ beta[:-1]
        return beta

    def unpack(self, theta: Array) -> tuple[Array, Array]:
        """The model as (1, columns of X) and (n_cuts,)."""
        both, shift = super().unpack(theta)
        return both[:, : -self.n_cuts].copy(), both[0, -self.n_cuts :] + shift

    def translate(self, theta: Array, source: Layout) -> Array:
        return self.pack(*source.unpack(theta)).ravel()


@dataclass(frozen=True)
class OrdinalObjective(Objective):
    rows: ThresholdRows
    layout: OrdinalLayout

    @classmethod
    def of_ranks(
        cls, rows: Rows, n_classes: int, latent: Latent, penalty: Penalty
    ) -> Self:
        """The rows' y is the class's rank. `penalty` has entries for the cuts too."""
        restated = ThresholdRows(rows, n_classes)
        origin = restated.centering_offset()
        layout = replace(OrdinalLayout.of(origin, False), n_cuts=n_classes - 1)
        return cls(restated.shifted(origin), layout, CumulativeLoss(latent), penalty)

    def least_norm(self, theta: Array, columns: Array) -> Array:
        """The cuts move together like an intercept, and do not count in the norm."""
        is_of_X = self.layout.is_of_X
        if not len(columns := columns[is_of_X[columns]]):
            return theta
        layout = Layout.of(self.layout.origin[is_of_X], True)
        # Only the rows decide which columns are dependent, so any loss will do.
        plain = Objective(self.rows.given, layout, LogisticLoss(), Penalty())
        given = np.append(theta[:-1][is_of_X], 0.0)
        if (least := plain.least_norm(given, columns)) is given:
            return theta
        return np.concatenate([least[:-1], theta[:-1][~is_of_X] + least[-1], [0.0]])
