"""The checked problem of ordered classes. The solver sees only classes with weight."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._data.arrays import Array, dense
from .._estimator.columns import KeptColumns
from .._estimator.protocol import Attributes
from .._model.ordinal import OrdinalObjective
from .._solver.strengths import count_rows, strength_range
from .._validation.classes import Classes
from .prepared import PreparedNewton


@dataclass(frozen=True, kw_only=True)
class PreparedOrdinal(PreparedNewton):
    objective: OrdinalObjective = field(kw_only=False)
    classes: Classes
    order: Array  # These are the indices of the labels, from the lowest class up.

    @cached_property
    def kept(self) -> KeptColumns:
        layout = self.objective.layout
        width = layout.n_columns - layout.n_cuts
        columns = layout.columns[layout.is_of_X]
        return KeptColumns(width, None if len(columns) == width else columns)

    def strength_range(self) -> tuple[float, float]:
        return strength_range(self.problem_at(1.0), count_rows(self.rows))

    def attributes(self, theta: Array, strength: float) -> Attributes:
        """A class without weight gets two equal cuts, or an infinite one at an end."""
        coef, intercept = self._unpack(theta, strength)
        with_ends = np.concatenate([[np.inf], intercept, [-np.inf]])
        return {
            "classes_": self.classes.labels,
            "order_": self.classes.labels[self.order],
            "coef_": coef,
            "intercept_": with_ends[self._is_live.cumsum()[:-1]],
        }

    def start_from(self, model: Any) -> Array | None:
        if np.shape(getattr(model, "coef_", 0)) != (1, self.kept.n_given):
            return None
        if model.order_.tolist() != self.classes.labels[self.order].tolist():
            return None
        cuts = np.concatenate([[np.inf], model.intercept_, [-np.inf]])
        # The same classes must have had weight, or the cuts would not be the same ones.
        if ((cuts[:-1] > cuts[1:]) != self._is_live).any():
            return None
        coef, intercept = self.kept.narrow(dense(model.coef_)), cuts[1:][self._is_live]
        return self._kept_layout.pack(coef, intercept[:-1]).ravel()

    @property
    def _is_live(self) -> Array:
        return self.classes.totals[self.order] > 0
