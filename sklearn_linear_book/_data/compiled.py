"""The one way this package compiles a loop. Importing this module loads numba."""

from collections.abc import Callable
from typing import Any

import numba

# Sums may be reordered, which vectorises them. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # nowhere to write a cache: each process compiles anew
        return numba.njit(**_OPTIONS)(function)
