"""Which terms `anova` drops with an input column, and what is left of the model."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import qr, solve_triangular, svd

from .._data.arrays import Array, ArrayOrCSR
from .._model.objective import Objective
from ._inputs import Inputs, n_sources
from ._models import constant_rows
from ._optimum import Optimum


def terms_to_drop(inputs: Inputs) -> tuple[list[Array], Array]:
    """For each input column, its columns of the design, and whether it is mixed.

    A column is dropped with its interactions. That tests it alone if each of its
    partners keeps a main effect. Otherwise it is mixed, as among principal components:
    a partner would go too, and that one's effect be credited to this column.
    """
    feeds = inputs.feeds
    is_mixed = np.zeros(len(feeds), bool)
    if not any(map(inputs.is_shared, range(len(feeds)))):
        return feeds, is_mixed

    # An imputer reads other columns to fill a gap, which does not make the filled
    # column theirs. So a term goes with the columns that move it in complete rows, and
    # only one that is constant there, such as a flag for a gap, with all that move it.
    direct = replace(inputs, probe=inputs.probe.without_gaps()).feeds
    varying = np.concatenate(direct)
    dropped = [
        np.union1d(own, np.setdiff1d(fed, varying))
        for own, fed in zip(direct, feeds, strict=True)
    ]

    is_shared = n_sources(direct) > 1
    lacks_main_effect = [bool(is_shared[own].all()) for own in direct]
    for partner in np.flatnonzero(lacks_main_effect):
        is_partners = np.isin(np.arange(len(is_shared)), direct[partner])
        shares_a_term = np.array([is_partners[own].any() for own in direct])
        shares_a_term[partner] = False
        is_mixed |= shares_a_term
    return dropped, is_mixed


def remaining_columns(objective: Objective, optimum: Optimum, dropped: Array) -> Array:
    """Independent rows of β that span what all but the dropped ones span."""
    width, constants = objective.shape[0], constant_rows(objective.layout)
    # The constants go first, so that they stay; then those that the full model keeps.
    others = np.setdiff1d(np.arange(width - 1), np.append(dropped, constants))
    others = others[np.argsort(optimum.is_aliased[others], kind="stable")]
    order = np.append(constants, others).astype(np.intp)
    dependent = optimum.design.dependent_columns(np.append(order, dropped))
    return order[~np.isin(order, dependent)]


def constraints_of_dropping(optimum: Optimum, rest: Array, n_outputs: int) -> Array:
    """C such that Cθ = 0 for the models on `rest`, and along separating directions."""
    units = sparse.eye_array(len(optimum.is_aliased), format="csr")
    return constraints_of_span(optimum, units[:, rest], n_outputs)


def constraints_of_span(optimum: Optimum, span: ArrayOrCSR, n_outputs: int) -> Array:
    """C such that Cθ = 0 for each β in a span, and along separating directions.

    The columns of `span` must be independent.
    """
    # In the coordinates Rβ, with RᵀR the Gram matrix, the columns are orthonormal.
    design = optimum.design
    root = np.zeros((len(design.pivots), len(optimum.is_aliased)))
    root[:, : len(design.scale)] = design.root()[: len(root)]
    beyond = qr(root @ span)[0][:, span.shape[1] :].T @ root
    differences = np.diff(np.eye(n_outputs), axis=0) if n_outputs > 1 else np.eye(1)
    constraints = np.kron(beyond, differences)
    if not optimum.open_directions.size:
        return constraints
    whole = np.kron(root, differences) @ optimum.open_directions
    unit = solve_triangular(
        qr(whole, mode="economic")[1], optimum.open_directions.T, trans="T"
    )
    axes, overlap, _ = svd(constraints @ unit.T)
    return axes[:, np.count_nonzero(overlap > 1e-6) :].T @ constraints
