"""The functions that learn knots or centres. formulaic computes them."""

from copy import deepcopy
from typing import Any

import numpy as np

from .._data.arrays import Array
from .library import formulaic
from .trees import LEARNING


def learned(
    name: str, x: Array, options: dict[str, Any], state: dict[str, Any]
) -> Array:
    """The function's columns at x. An empty state is first learned from x."""
    if name not in LEARNING:  # The name may come from a saved file.
        raise ValueError(f"{name} is unknown")
    function = formulaic(".transforms").TRANSFORMS[name]
    if name == "bs":
        # Held-out folds go beyond the knots, where a cubic would soon run off.
        options = {"extrapolation": "clip", **options}
        if options.get("knots") is not None:
            options["knots"] = sorted(options["knots"])
    own = deepcopy(state)
    if own.get("constraints") is not None:
        own["constraints"] = np.array(own["constraints"])
    result = function(x, **options, _state=own)
    if not state:
        state.update(_plain(own))
        _check(name, x, options, state)
    result = getattr(result, "__wrapped__", result)
    if isinstance(result, dict):
        return np.column_stack(list(result.values()))
    return np.reshape(result, (len(x), -1))


def _check(name: str, x: Array, options: dict[str, Any], state: dict[str, Any]) -> None:
    """Refuse what would give columns without meaning."""
    if name == "bs" and state["knots"] != sorted(state["knots"]):
        raise ValueError(
            f"its knots must lie between {state['lower_bound']:g} and "
            f"{state['upper_bound']:g}, unless lower_bound and upper_bound are wider"
        )
    if name == "poly" and state and len(np.unique(x)) <= options.get("degree", 1):
        raise ValueError("its degree must be less than the number of distinct values")


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
