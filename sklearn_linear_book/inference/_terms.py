"""The reported coefficients, as rows of a matrix that acts on θ."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._data.arrays import Array, ArrayOrCSR
from .._validation.labels import encode_as
from ._models import Model, constant_rows
from ._optimum import Optimum, moves_along


@dataclass(frozen=True)
class Terms:
    names: list[str]
    matrix: ArrayOrCSR  # It is sparse, since a text model can have a million terms.
    columns: Array  # The row of β behind each term.
    classes: Array | None  # The classes that are set against the reference.
    reference: Any
    first_levels: list[str]  # They have no terms, as other levels are set against them.

    @classmethod
    def of(
        cls, model: Model, reference: Any, factors: Sequence[tuple[int, Array]] = ()
    ) -> "Terms":
        """The model's terms. Each of `factors` is set against its first level."""
        objective, classes = model.objective, model.classes
        width, n_outputs = objective.shape
        constants, firsts = constant_rows(objective.layout), [f for f, _ in factors]
        all_names = [*model.columns, *model.constants]
        of_X = np.setdiff1d(np.arange(len(model.origin)), firsts)
        columns = np.append(constants, of_X).astype(np.intp)
        unshift = _against_first_levels(factors, constants, width)
        unshift = unshift @ _without_origin(model.origin, constants, width)
        contrasts = np.eye(1)
        if model.is_ordinal:
            if reference is not None:
                raise ValueError(
                    "Ordered classes share one set of weights, so none of them is a "
                    "reference. Drop reference."
                )
            # The solver holds minus the thresholds.
            signs = np.where(np.isin(np.arange(width), constants), -1.0, 1.0)
            unshift, classes = sparse.diags_array(signs, format="csr") @ unshift, None
        elif classes is not None:
            base = 0
            if reference is not None:
                base = encode_as([reference], classes, "reference")[0]
            # Of two classes, the first has the score 0.
            scores = np.eye(len(classes))[:, -n_outputs:]
            contrasts = np.delete(scores - scores[base], base, axis=0)
            classes, reference = np.delete(classes, base), classes.tolist()[base]
        elif reference is not None:
            raise ValueError(
                "reference names a class, and this model has none. Drop it."
            )
        parts = [sparse.kron(unshift[columns], row[None], "csr") for row in contrasts]
        matrix = sparse.vstack(parts, "csr")
        names, left_out = ([all_names[j] for j in own] for own in (columns, firsts))
        columns = np.tile(columns, len(contrasts))
        return cls(names, matrix, columns, classes, reference, left_out)

    def shaped(self, values: Array) -> Array:
        """The values of all terms, with a row for each class if there are several."""
        if len(values) == len(self.names):
            return values
        return values.reshape(-1, len(self.names), *values.shape[1:])

    def status(self, optimum: Optimum | None) -> Array:
        """Each term's reason for having no estimate, or an empty string."""
        if optimum is None:
            return np.full(len(self.columns), "")
        is_open = moves_along(self.matrix, optimum.open_directions)
        status = np.where(is_open, "separated", "")
        return np.where(optimum.is_aliased[self.columns], "aliased", status)


def _without_origin(origin: Array, constants: list[int], width: int) -> ArrayOrCSR:
    """The matrix that gives the constants for the columns before they were shifted."""
    is_constant = sparse.csr_array(1.0 * np.isin(np.arange(width), constants)[:, None])
    shift = sparse.csr_array(np.pad(origin, (0, width - len(origin)))[None])
    return sparse.eye_array(width, format="csr") - is_constant @ shift


def _against_first_levels(
    factors: Sequence[tuple[int, Array]], constants: list[int], width: int
) -> ArrayOrCSR:
    """The matrix that moves each first level's weight to the constants."""
    matrix = sparse.eye_array(width, format="csr")
    for first, levels in factors:
        signs = np.repeat([-1.0, 1.0], [len(levels), len(constants)])
        rows = np.append(levels, constants).astype(np.intp)
        places = rows, np.full(len(rows), first)
        matrix += sparse.csr_array((signs, places), shape=matrix.shape)
    return matrix
