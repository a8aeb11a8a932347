"""What is left of a model's span when some of its columns are dropped."""

import numpy as np
from scipy.linalg import qr, solve_triangular, svd

from .._data.arrays import Array
from .._model.objective import Objective
from ._optimum import Optimum


def remaining_columns(objective: Objective, optimum: Optimum, dropped: Array) -> Array:
    """Independent rows of β that span what all but the dropped ones span."""
    width = objective.shape[0]
    # The intercept goes first, so that it stays; then those that the full model keeps.
    others = np.setdiff1d(np.arange(width - 1), dropped)
    others = others[np.argsort(optimum.is_aliased[others], kind="stable")]
    order = np.append([width - 1] * objective.layout.fit_intercept, others).astype(
        np.intp
    )
    dependent = optimum.design.dependent_columns(np.append(order, dropped))
    return order[~np.isin(order, dependent)]


def constraints_of_dropping(optimum: Optimum, rest: Array, n_outputs: int) -> Array:
    """C such that Cθ = 0 for the models on `rest`, and along separating directions."""
    # In the coordinates Rβ, with RᵀR the Gram matrix, the columns are orthonormal.
    design = optimum.design
    root = np.zeros((len(design.pivots), len(optimum.is_aliased)))
    root[:, : len(design.scale)] = design.root()[: len(root)]
    beyond = qr(root[:, rest])[0][:, len(rest) :].T @ root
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
