"""How the flat vector θ is arranged, and how it becomes an estimator's coefficients.

θ is β, row after row. β has a column for each score. Its rows are the weights W, and
then the intercepts, which stay zero in a model without them.

The solver's X is shifted by `origin`, and may lack columns of the user's X whose
weights are zero. `pack` and `unpack` undo both.

A softmax does not change if one function is added to all its scores. Of all those
models a ridge prefers the one in which each row of β sums to zero. So that one is taken
for every row, whether it is penalised or not.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg.blas import dger

from .._data.arrays import Array
from .terms import Terms


@dataclass(frozen=True)
class Layout:
    origin: Array  # What was subtracted from each of the solver's columns.
    fit_intercept: bool
    n_outputs: int
    has_shift: bool  # Whether the scores count only by their differences.
    columns: Array  # The solver's columns, by their places in the user's X.
    n_columns: int  # The width of the user's X.

    @classmethod
    def of(
        cls,
        origin: Array,
        fit_intercept: bool,
        n_outputs: int = 1,
        has_shift: bool = False,
    ) -> Self:
        """The layout in which the solver has all the columns of X."""
        width = len(origin)
        return cls(origin, fit_intercept, n_outputs, has_shift, np.arange(width), width)

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The shape of β."""
        return len(self.origin) + 1, self.n_outputs

    @property
    def is_of_X(self) -> Array:
        """For each of the solver's columns, whether the user's X has it."""
        return np.ones(len(self.columns), dtype=bool)

    def weights(self, theta: Array) -> Array:
        """W, as a view of θ."""
        return theta.reshape(self.shape)[:-1]

    def on_columns(self, columns: Array) -> Self:
        return replace(self, origin=self.origin[columns], columns=self.columns[columns])

    def for_another_X(self, origin: Array) -> Self:
        """The same scores and intercepts, on all columns of an X with that origin."""
        width = len(origin)
        return replace(self, origin=origin, columns=np.arange(width), n_columns=width)

    def entries_of(self, columns: Array) -> Array:
        """The places in θ of those columns' weights, and then of the intercepts."""
        rows = np.append(columns, len(self.origin))
        return (rows[:, None] * self.n_outputs + np.arange(self.n_outputs)).ravel()

    def with_one_output(self) -> Self:
        """The layout of a single score on the same columns, as for a Gram matrix."""
        return replace(self, n_outputs=1, has_shift=False)

    def pack(self, coef: Array, intercept: Array) -> Array:
        """β for a model given as (n_outputs, n_columns) and (n_outputs,)."""
        if len(self.columns) < self.n_columns:
            coef = coef[:, self.columns]
        intercept = (intercept + coef @ self.origin) * self.fit_intercept
        return np.vstack([coef.T, intercept])

    def unpack(self, theta: Array) -> tuple[Array, Array]:
        """The model as (n_outputs, n_columns) and (n_outputs,)."""
        beta = theta.reshape(self.shape)
        intercept = beta[-1] - self.origin @ beta[:-1]
        if len(self.columns) == self.n_columns:
            return beta[:-1].T.copy(), intercept
        coef = np.zeros((self.n_outputs, self.n_columns))
        coef[:, self.columns] = beta[:-1].T
        return coef, intercept

    def has_columns_of(self, other: Self) -> bool:
        return np.array_equal(self.columns, other.columns)

    def translate(self, theta: Array, source: Self) -> Array:
        """This layout's θ for a model that is given in another layout of the same X."""
        given = theta.reshape(source.shape)
        if self.has_columns_of(source):
            beta = given.copy()
        else:
            _, here, there = np.intersect1d(
                self.columns, source.columns, assume_unique=True, return_indices=True
            )
            beta = np.zeros(self.shape)
            beta[here] = given[there]
        beta[-1] = given[-1] - source.origin @ given[:-1] + self.origin @ beta[:-1]
        return self.constrain(beta)

    def constrain(self, beta: Array) -> Array:
        """θ for the nearest β that is allowed. β may be overwritten."""
        if not self.fit_intercept:
            beta[-1] = 0.0
        if self.has_shift:  # Subtract each row's mean in place, which BLAS does best.
            ones = np.ones(self.n_outputs)
            beta = dger(-1 / len(ones), ones, beta @ ones, a=beta.T, overwrite_a=True).T
        return beta.ravel()

    def centre_within(self, theta: Array, rows: Array, terms: Terms) -> Array:
        """Bring those rows of β as near to a sum of zero as their bounds allow.

        This serves the unpenalised rows where others have a non-smooth penalty, whose
        optimum need not sum to zero. `terms` are those of the given rows.
        """
        beta = theta.reshape(self.shape).copy()
        by_class = beta[rows].T
        least = by_class.max(axis=0) - terms.upper
        most = by_class.min(axis=0) - terms.lower
        beta[rows] = terms.clip(by_class - by_class.mean(axis=0).clip(least, most)).T
        return beta.ravel()

    def free_entries(self, intercepts_curvature: Array) -> Array:
        """A mask, shaped as β, of the entries that a linear system can solve for.

        The shift makes every Hessian singular. Holding one class still mends that, and
        the class with the most curvature leaves the best conditioned system.
        """
        free = np.ones(self.shape, dtype=bool)
        free[-1] = self.fit_intercept
        if self.has_shift:
            free[:, intercepts_curvature.argmax()] = False
        return free

    @cached_property
    def centring(self) -> Array:
        """`centred` as a matrix that acts on a row of β."""
        return self.centred(np.eye(self.n_outputs))

    def centred(self, V: Array) -> Array:
        """V without its part along the shift. Its second axis runs over the scores."""
        return V - V.mean(axis=1, keepdims=True) if self.has_shift else V
