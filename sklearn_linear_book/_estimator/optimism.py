"""Whether a model's training rows can stand in for new ones, in judging it."""

from typing import Any

import numpy as np
from scipy.stats import entropy
from sklearn.base import BaseEstimator

from .._data.arrays import Array
from .columns import InputColumns
from .pipelines import flattened_steps

# The largest optimism that is ignored, as a share of the class shares' own log loss.
_NEGLIGIBLE_OPTIMISM = 0.03


def is_linear(model: BaseEstimator) -> bool:
    """Whether a fitted model, or the last step of it, has coefficients."""
    return hasattr(flattened_steps(model)[-1], "coef_")


def may_overfit(model: BaseEstimator, class_counts: Array) -> bool:
    """Whether a fitted model may do clearly better on its training rows than on others.

    By Akaike's argument, a linear model's summed log loss on its training rows is too
    low by about its number of coefficients. Nothing is known of any other model.
    """
    if not is_linear(model):
        return True
    # A step that selects columns has seen them all, so the widest step counts.
    # A wrapper hands a frame on unread, so only its coefficients count the levels.
    steps: list[Any] = flattened_steps(model)
    widths = [InputColumns.seen_by(step).width for step in steps]
    width = max(*widths, np.shape(steps[-1].coef_)[-1])
    n_coefficients = (np.count_nonzero(class_counts) - 1) * (width + 1)
    log_loss_of_shares = class_counts.sum() * entropy(class_counts)
    return bool(n_coefficients > _NEGLIGIBLE_OPTIMISM * log_loss_of_shares)
