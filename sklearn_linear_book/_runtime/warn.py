"""Warnings that point at the user's own line."""

import functools
import inspect
import os
import warnings
from pathlib import Path

import sklearn

_LIBRARIES = (
    f"{Path(__file__).parents[1]}{os.sep}",
    f"{Path(sklearn.__file__).parent}{os.sep}",
    functools.__file__,  # Its singledispatch puts frames between ours.
)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first caller outside this package and scikit-learn."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
