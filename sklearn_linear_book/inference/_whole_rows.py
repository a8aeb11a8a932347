"""The training rows one by one, as a sandwich and a measure of influence read them."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._data.arrays import Array
from .._data.rows import Block, Rows
from ._information import Information, RowLoss
from ._models import Model
from ._ordinal import OrdinalLikelihood


@dataclass(frozen=True)
class WholeRows:
    """The training rows with their loss and information.

    They differ from the solver's only for ordered classes, whose rows it splits.
    """

    rows: Rows
    loss: RowLoss
    information: Information  # The expected information, with its root in β.
    root: Array  # This is the same root, in θ.
    # The inverse of the observed Hessian, whitened. Only ordered classes set it.
    bread: Array | None = None

    @classmethod
    def of(cls, model: Model, information: Information) -> "WholeRows":
        rows, likelihood, root = model.rows, model.likelihood, information.root
        if not isinstance(likelihood, OrdinalLikelihood):
            return cls(rows, model.objective.loss, information, root)
        # The solver's Hessian is the observed one here. In its coordinates the expected
        # one is near the identity, so that no digits are lost in factorising it.
        beta = model.by_score(information.beta.ravel())
        copies = model.by_score(root).reshape(beta.size, root.shape[1])
        observed = Information(likelihood.loss, beta, copies)
        values, axes = np.linalg.eigh(rows.sum(partial(_expected_hessian, observed)))
        values = values.clip(min=1e-12)
        change = axes / np.sqrt(values)
        expected = replace(observed, root=copies @ change)
        return cls(rows, likelihood.loss, expected, root @ change, np.diag(values))


def _expected_hessian(information: Information, block: Block) -> Array:
    total = np.zeros((information.root.shape[1],) * 2)
    for part, U in information.whitened(block):
        D = information.curvatures(part, part.weight)
        total += np.tensordot(U, D @ U, axes=([0, 1], [0, 1]))
    return total
