"""A switch for each fast path, so that a benchmark can tell what the path is worth.

A fast path changes the time of a fit, and never its optimum. All of them are on, unless
a benchmark or a test turns one off. A switch holds for all threads of this process.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, unique


@unique
class FastPath(Enum):
    EMPTY_COLUMNS = "The empty columns of a sparse X are left out."
    FUSED_PASS = "A compiled pass gives the loss and its gradient."
    PAIR_GRAMS_AT_ONCE = "One product gives the Gram matrices of all pairs of classes."
    QUASI_NEWTON = "A Hessian serves several steps, with BFGS updates."
    SAMPLED_HESSIAN = "That Hessian is formed from a sample of the rows."
    SAMPLED_START = "A fit to tall data starts from a fit to a sample."
    FLOAT32_HESSIAN = "Hessians and their products are in float32."
    SOFTMAX_STEPS = "A logit with a ridge descends by L-BFGS on a float32 copy."
    EARLY_STOP = "A point that seems all but optimal is certified without a step."
    RIDGE_BOUND = "The ridge bounds the gap of quasi-Newton steps."
    SUBSET_BOUND = "The Hessian of some rows bounds the gap of quasi-Newton steps."
    CONJUGATE_GRADIENT = "A large Hessian is never formed."
    KRONECKER = "A Kronecker product preconditions conjugate gradients."
    SCHUR_COMPLEMENT = "Eliminating a table's largest factor preconditions them."
    CLASS_BLOCKS = "A block for each class preconditions conjugate gradients."
    WORKING_SET = "A lasso works on the columns that may get a weight."
    SCREEN = "A cheap bound clears most of the columns outside that working set."
    STALE_HESSIAN = "A lasso keeps the Hessian of some rows for several steps."
    CONSTANT_HESSIAN = "A lasso with the squared error forms its Hessian once."
    COORDINATE_DESCENT = "A lasso sweeps over copies of its columns."
    KEPT_GRAM = "Slow sweeps give way to a Gram matrix, which serves several steps."
    OUT_OF_REACH = "A path leaves out the columns that are too small to get a weight."
    EXTRAPOLATION = "Sweeps are extrapolated by Anderson's method."
    RARE_COLUMN_SWEEPS = "Sweeps visit rare columns more often."
    PREDICTED_START = "A fit along a path starts from an extrapolation."
    CONTINUATION = "A path on a small table is followed by compiled steps."
    ROW_SPACE = "A ridge path on wide, dense X is solved in the span of the rows."
    WARM_START_CACHE = "A fold's path starts from the last fold's fits."
    SHARED_FITS = "A search fits all candidates of a fold from one prepared problem."
    FOLD_AS_WEIGHTS = "A search gives a large fold zero weights, in place of a copy."
    PLAIN_SCORES = "A search checks a fold's labels once for all its scores."
    GRAM_MATRIX = "Tall least squares is solved by its Gram matrix, and not by QR."
    BATCHED_LOGITS = "The logits of a code take their Newton steps together."
    SHARED_MOMENTS = "The discriminants of a code are merged from the classes' moments."
    SVM_FLOAT32_KERNEL = "An RBF kernel is computed in float32."
    SVM_NARROW_BLOCKS = "Blocks of a kernel on few columns are computed, not looked up."
    SVM_SAMPLED_START = "The SVM's Newton method starts from a fit to a sample."
    SVM_PREDICTED_STEP = "Each of its rounds starts with a predicted step."
    SVM_LOW_RANK = "Its Cholesky factor follows changes of low rank."

    @property
    def is_on(self) -> bool:
        return self not in _TURNED_OFF


_TURNED_OFF: list[FastPath] = []


@contextmanager
def turned_off(path: FastPath) -> Iterator[None]:
    _TURNED_OFF.append(path)
    try:
        yield
    finally:
        _TURNED_OFF.remove(path)
