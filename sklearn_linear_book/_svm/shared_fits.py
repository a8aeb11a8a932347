"""SVMs at several values of C, each started from the last."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from .._data.rows import spread_indices
from .._estimator.sharing import Fits, Grid, with_parameters_of
from .kernels import KernelMatrix

_SAMPLED_ROWS = 200


def kernel_grid(kernel: KernelMatrix) -> Grid:
    """C from 0.01 to 1,000, and over the like range for a kernel far from size 1."""
    block = kernel.among(spread_indices(len(kernel.kept), _SAMPLED_ROWS))
    variance = np.diagonal(block).mean() - block.mean()  # of the rows in its space
    size = 10 ** np.trunc(np.log10(variance)) if variance > 0 else 1.0
    return Grid.of_strengths("C", (100 * max(size, 1), 1e-3 * min(size, 1)))


def warm_fits(models: Sequence[Any], X: Any, y: Any, sample_weight: Any = None) -> Fits:
    svm = copy(models[0])
    for model in models:
        svm.C, svm.warm_start = model.C, getattr(svm, "converged_", False)
        yield with_parameters_of(model, svm.fit(X, y, sample_weight))
