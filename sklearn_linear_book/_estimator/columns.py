"""The columns of the X that a fit was given, and those that its solver works on."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from .._data.arrays import Array
from .._data.empty_columns import columns_worth_keeping
from .._data.matrix import Matrix
from .._validation.factors import Factors, design_names, design_starts


@dataclass(frozen=True)
class InputColumns:
    """What a model checks later input against."""

    count: int | None  # None if a wrapper got no table, but a list of texts, say.
    names: Array | None
    factors: Factors = field(default_factory=dict)

    @classmethod
    def seen_by(cls, estimator: object) -> Self:
        """What scikit-learn's check of X has just recorded on the estimator."""
        return cls(
            getattr(estimator, "n_features_in_", None),
            getattr(estimator, "feature_names_in_", None),
            getattr(estimator, "_factors", {}),
        )

    def store_on(self, estimator: object) -> None:
        seen = {
            "n_features_in_": self.count,
            "feature_names_in_": self.names,
            "_factors": self.factors or None,
        }
        for name, value in seen.items():
            if value is None:
                vars(estimator).pop(name, None)
            else:
                setattr(estimator, name, value)

    @property
    def all_names(self) -> list[str]:
        """The names of X's columns, or else x0, x1 and so on."""
        if self.names is None:
            return [f"x{j}" for j in range(self.count or 0)]
        return list(map(str, self.names))

    @property
    def width(self) -> int:
        """The number of columns in the design: one for each number and each level."""
        n_levels = sum(len(levels) for levels, _ in self.factors.values())
        return (self.count or 0) - len(self.factors) + n_levels

    @property
    def levels(self) -> list[Array]:
        """Each factor's columns in the design."""
        starts = design_starts(self.factors, self.count or 0)
        return [np.arange(starts[j], starts[j + 1]) for j in self.factors]

    def named(self, indices: Array) -> Array:
        """The names of some columns of the design."""
        names = design_names(self.factors, self.all_names)
        return np.array([names[j] for j in indices])


@dataclass(frozen=True)
class KeptColumns:
    """Which of the user's columns a problem holds.

    An empty column has zero weights and adds nothing to a kernel, yet each operation on
    the weights would pay for it. Hashed text has hundreds for each column in use.
    """

    n_given: int
    indices: Array | None = None  # None stands for all columns.
    offset_column: int | None = None  # It is not kept, and its coefficient is 1.

    @classmethod
    def worth_keeping(cls, is_used: Array) -> Self:
        return cls(len(is_used), columns_worth_keeping(is_used))

    @property
    def count(self) -> int:
        return self.n_given if self.indices is None else len(self.indices)

    def of(self, X: Matrix) -> Matrix:
        return X if self.indices is None else X.columns(self.indices)

    def narrow(self, coef: Array) -> Array:
        """The part that the problem holds, of an array whose last axis is by column."""
        return coef if self.indices is None else coef[..., self.indices]

    def widen(self, coef: Array) -> Array:
        """The inverse of `narrow`, with zeros for the empty columns."""
        if self.indices is None:
            return coef
        wide = np.zeros((*coef.shape[:-1], self.n_given))
        wide[..., self.indices] = coef
        if self.offset_column is not None:
            wide[..., self.offset_column] = 1.0
        return wide

    def as_given(self, indices: Array) -> Array:
        """The user's indices for these columns of the problem."""
        return indices if self.indices is None else self.indices[indices]
