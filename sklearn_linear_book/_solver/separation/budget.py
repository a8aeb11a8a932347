"""How much work the search for separation may do before it gives up.

Work is estimated from the sizes of the problem, and no clock is read. So the same data
get the same verdict on any machine and under any load. The unit is one floating-point
operation in a matrix product, of which a core does about 1e10 in a second.
"""

from dataclasses import dataclass
from typing import Self

from ..._model.hessian import MAX_EXACT_SIZE
from ..._model.objective import Objective

# A larger problem gets more work, roughly as much as its fit has taken.
_FACTORISATIONS = 6
_PASSES = 100

_PER_PAIR = 1000  # A pass exponentiates and sorts for each pair of a row and a class.
_PER_ENTRY = 10  # It also multiplies each entry of X into five scores for each class.
_PER_PASS = 1e7  # This is the interpreter's share, which counts on small data.
_SPARSE_PRODUCT = 100  # A product of two sparse entries is made outside BLAS.

# Ctrl-C goes unseen during a call into SciPy. At worst, one of this many operations
# takes about three seconds.
_LONGEST_CALL = 6e9

_TOO_MUCH = "it would take too much work"


class Undecided(Exception):
    """The search has given up; the message says why."""


@dataclass
class Budget:
    left: float

    @classmethod
    def of(cls, objective: Objective, least: float) -> Self:
        """`least`, and more in proportion to the size of the problem."""
        # The search never factorises a larger Hessian than this.
        width = min(objective.shape[0], MAX_EXACT_SIZE // objective.layout.n_outputs)
        factorisation = factorisation_work(objective, width, objective.rows.n_rows)
        more = _FACTORISATIONS * factorisation + _PASSES * pass_work(objective)
        return cls(least + more)

    def spend(self, work: float) -> None:
        """Pay for a step that is about to run, or give up if nothing is left."""
        if self.left <= 0:
            raise Undecided(_TOO_MUCH)
        self.left -= work


def require_short_call(operations: float) -> None:
    """Give up before a call that cannot be interrupted and may take too long."""
    if operations > _LONGEST_CALL:
        raise Undecided(_TOO_MUCH)


def pass_work(objective: Objective) -> float:
    """The work of one pass over the rows that looks for violated constraints."""
    rows, n_outputs = objective.rows, objective.layout.n_outputs
    return (
        n_outputs * (_PER_PAIR * rows.n_rows + _PER_ENTRY * rows.n_stored) + _PER_PASS
    )


def factorisation_work(objective: Objective, width: int, n_rows: int) -> float:
    """The work of forming and factorising the Hessian of `width` rows of β.

    It is formed from `n_rows` rows of X, as one Gram matrix for each pair of classes.
    """
    rows, n_outputs = objective.rows, objective.layout.n_outputs
    filled = rows.n_stored / rows.n_rows + 1
    one_row = min(width**2, _SPARSE_PRODUCT * filled**2)
    n_grams = max(n_outputs * (n_outputs - 1) / 2, 1)
    return n_rows * n_grams * one_row + (width * n_outputs) ** 3
