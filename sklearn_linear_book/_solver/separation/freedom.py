"""The ways in which weights can grow for ever, at no cost and within their bounds."""

from dataclasses import dataclass

import numpy as np

from ..._data.arrays import Array
from ..._model.objective import Objective


@dataclass(frozen=True)
class Freedom:
    """Which way each row of β is free to go. Only such directions can separate."""

    may_rise: Array
    may_fall: Array

    @classmethod
    def of(cls, objective: Objective) -> "Freedom":
        terms = objective.terms
        may_rise = objective.is_unpenalised & (terms.upper == np.inf)
        may_fall = objective.is_unpenalised & (terms.lower == -np.inf)
        if objective.layout.has_shift:
            # To raise all other classes is to lower this one, so one side is enough.
            may_rise = may_fall = may_rise | may_fall
        return cls(may_rise, may_fall)

    @property
    def is_open(self) -> Array:
        return self.may_rise | self.may_fall

    @property
    def sign(self) -> Array:
        """1 or −1 where only that way is open, and otherwise 0."""
        return 1.0 * self.may_rise - self.may_fall

    def clip(self, direction: Array) -> Array:
        """The direction, shaped as β, without the moves that are not open."""
        is_open = np.where(direction.T > 0, self.may_rise, self.may_fall).T
        return np.where(is_open, direction, 0.0)
