"""The class shares of unlabelled rows, if each class looks as it did in training.

The mean of any function of x is then a mix of its means in the classes, with the
unknown shares as weights. That holds whether or not the function is calibrated.
"""

import numpy as np
from scipy.optimize import nnls
from sklearn.exceptions import ConvergenceWarning

from .._data.arrays import Array
from .._runtime.warn import warn
from .priors import rescale


def class_evidence(probabilities: Array, fitted: Array) -> Array:
    """The function whose means are matched: the probabilities, halfway to even shares.

    Unchanged probabilities vary much within a rare class, and those rescaled to even
    shares vary much within a common one. Halfway between keeps both variances small.
    """
    return rescale(probabilities, fitted, np.sqrt(fitted))


def matching_mix(class_means: Array, mean: Array) -> Array:
    """The shares for which `shares @ class_means` is nearest to `mean`."""
    live = np.flatnonzero(class_means.any(axis=1))
    own = class_means[live]
    if np.linalg.matrix_rank(own[1:] - own[0], tol=1e-12) < len(live) - 1:
        raise ValueError(
            "The estimator's probabilities do not tell all the classes apart, so their "
            "shares cannot be estimated. Use a stronger estimator."
        )
    # For shares that sum to one, the misfit is (class_means − mean)ᵀ shares. That is
    # homogeneous, so the last equation only sets a scale, which is divided out below.
    misfit = (own - mean).T / np.abs(own - mean).max()
    system = np.vstack([misfit, np.ones(len(live))])
    shares = np.zeros(len(class_means))
    shares[live], _ = nnls(system, np.append(np.zeros(len(mean)), 1.0))
    return shares / shares.sum()


def shares_by_em(probabilities: Array, fitted: Array) -> Array:
    """The shares to which the probabilities average once rescaled to them, by EM.

    This needs no class means, which older saved models lack, but it needs calibration.
    """
    shares = fitted
    for _ in range(10_000):
        shares, previous = rescale(probabilities, fitted, shares).mean(axis=0), shares
        if np.abs(shares - previous).max() < 1e-8:
            return shares
    warn(
        "The estimate of the prior did not settle, because the probabilities tell the "
        "classes apart only weakly. Fit the model again, with more rows if you can.",
        ConvergenceWarning,
    )
    return shares
