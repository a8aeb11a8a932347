"""Methods that work row by row, and so can run on each chunk of a Dask collection."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from .._data.arrays import is_dask
from .._runtime.sklearn_private import get_output_config

Method = TypeVar("Method", bound=Callable[..., Any])


def lazy_on_dask(method: Method) -> Method:
    """Given a Dask X, return a Dask array. Other arguments have a value per row."""
    signature = inspect.signature(method)

    @wraps(method)
    def wrapper(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_dask(X):
            return method(self, X, *args, **kwargs)
        is_transform = method.__name__ == "transform"
        if is_transform and get_output_config("transform", self)["dense"] != "default":
            raise TypeError(
                "set_output would load the whole result into memory. Use "
                'set_output(transform="default") with Dask.'
            )
        from .._dask.row_wise import predict_lazily

        _, _, *others = signature.bind(self, X, *args, **kwargs).arguments.items()
        per_row = {name: values for name, values in others if values is not None}
        return predict_lazily(method, self, X, **per_row)

    return cast(Method, wrapper)


def sum_by_rows(function: Callable[..., Any], X: Any, **per_row: Any) -> Any:
    """`function(X, **per_row)`, which is a sum over rows; chunk by chunk on Dask."""
    if not is_dask(X):
        return function(X, **per_row)
    from .._dask.row_wise import sum_chunks

    return sum_chunks(function, X, **per_row)
