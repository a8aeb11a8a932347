"""Predicting held-out rows at their own offsets, which no scorer knows to pass on."""

from copy import copy
from functools import partial, update_wrapper
from typing import Any

from sklearn import get_config
from sklearn.utils.validation import has_fit_parameter

from .._estimator.wrapping import metadata_request
from .preprocessing import last_step, with_last_step


def offset_name(model: Any) -> str | None:
    """The argument of the model's `fit` that becomes its last step's `offset`."""
    prefix, last = last_step(model)
    if not (hasattr(last, "offset_column") and has_fit_parameter(last, "offset")):
        return None
    if not (prefix and get_config()["enable_metadata_routing"]):
        return f"{prefix}offset"
    alias = metadata_request(last, "fit", "offset")
    return alias if isinstance(alias, str) else "offset"


def at_offset(model: Any, offset: Any) -> Any:
    """A shallow copy of a fitted model that predicts and scores with this offset."""
    if offset is None:
        return model
    _, last = last_step(model)
    twin = copy(last)
    for name in ("predict", "score"):
        method = getattr(last, name)
        setattr(twin, name, update_wrapper(partial(method, offset=offset), method))
    return with_last_step(model, twin)
