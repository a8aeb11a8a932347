"""What a Hessian and a preconditioner cost, which `plan.py` and the steps weigh up.

Work is counted in the multiplications that BLAS does in the same time.
"""

import numpy as np

from .._data.arrays import Array
from .._model.objective import Objective
from .._runtime.fast_paths import FastPath

# A Hessian from this many rows for each coefficient errs by about a third.
_HESSIAN_ROWS_PER_COEFFICIENT = 10
# To weigh and draw the rows of a sparse X takes about as long as this many passes.
_SPARSE_DRAW_PASSES = 5

# Each of these is the work of the operation that is named beside it.
_SCALAR = 400  # An operation outside BLAS, such as an exponential.
_READ = 20  # Fetching an entry of X from memory.
_WEIGHTED_COPY = 60  # Scaling an entry and storing it, for a Gram matrix.
_SPARSE_PAIR = 12  # Adding a pair of a sparse row's entries to a Gram matrix.
_DENSE_OUTPUT = 4  # The two products of a dense entry with one more class.
_PASS_OVERHEAD = 2e6  # The interpreter's own part of a pass.


def hessian_share(objective: Objective) -> float:
    """The share of rows to form H from; at least as many as one pass would cost."""
    if not FastPath.SAMPLED_HESSIAN.is_on or has_cheap_hessian(objective):
        return 1.0
    share = max(
        _HESSIAN_ROWS_PER_COEFFICIENT * objective.size / objective.rows.n_rows,
        1 / hessian_cost_in_passes(objective, 1.0),
    )
    return share if share < 0.5 else 1.0  # To draw half the rows saves nothing.


def has_cheap_hessian(objective: Objective) -> bool:
    """Whether H from all rows costs no more than to draw some of them."""
    is_sparse = objective.rows.is_sparse
    return is_sparse and hessian_cost_in_passes(objective, 1.0) <= _SPARSE_DRAW_PASSES


def hessian_cost_in_passes(objective: Objective, share: float) -> float:
    """The time to form and factorise H, over that of a gradient."""
    rows, (width, n_outputs) = objective.rows, objective.shape
    filled = rows.n_stored / rows.n_rows + 1
    n_grams = max(n_outputs * (n_outputs - 1) / 2, 1)
    one_gram = width**2 + _WEIGHTED_COPY * filled
    if rows.is_sparse:
        one_gram = min(one_gram, _SPARSE_PAIR * filled**2)
    hessian = share * rows.n_rows * n_grams * one_gram
    factorise = objective.size**3 / 3 + _SCALAR * objective.size**2
    per_entry = (
        _READ * n_outputs if rows.is_sparse else _READ + _DENSE_OUTPUT * n_outputs
    )
    one_pass = rows.n_rows * (filled * per_entry + _SCALAR * n_outputs) + _PASS_OVERHEAD
    return (hessian + factorise) / one_pass


def class_blocks_cost_in_products(n_rows: Array, width: int, n_stored: int) -> float:
    """The time to invert blocks of that many rows each, over that of a product H v."""
    side = np.minimum(n_rows, width).astype(float)
    each = n_rows * width * (side + 3 * _WEIGHTED_COPY) + 2 * side**3 + _PASS_OVERHEAD
    product = n_stored * (_READ + _DENSE_OUTPUT * len(n_rows)) + _PASS_OVERHEAD
    return float(each.sum() / product)
