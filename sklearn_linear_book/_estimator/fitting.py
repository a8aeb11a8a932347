"""What surrounds every fit: parameter checks, threads and failure."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Any, TypeVar, cast

from .._runtime.sklearn_private import fit_context
from .._runtime.threads import borrow_blas_threads
from .._validation.factors import on_held_out_rows
from .._validation.inputs import naming_columns

Method = TypeVar("Method", bound=Callable[..., Any])


def fit_method(*, wraps_estimator: bool = False) -> Callable[[Method], Method]:
    """Validate the parameters, and leave the estimator as it was if the fit fails.

    A fit must therefore rebind attributes, and never write into their arrays.
    A wrapper leaves threads and parameter checks to the estimator inside it.
    """
    threads = nullcontext if wraps_estimator else borrow_blas_threads

    def decorate(method: Method) -> Method:
        validated = fit_context(prefer_skip_nested_validation=not wraps_estimator)
        checked_method = validated(method)

        @wraps(method)
        def fit(self: Any, *args: Any, **kwargs: Any) -> Any:
            self._store_parameters()
            # Steps inside a wrapper may mend the gaps of X, or make others.
            X = None if wraps_estimator else args[0] if args else kwargs.get("X")
            with threads(), on_held_out_rows(), naming_columns(X):
                return checked_method(self, *args, **kwargs)

        return cast(Method, all_or_nothing(fit))

    return decorate


def all_or_nothing(method: Method) -> Method:
    """Leave the estimator as it was if the method fails, or is interrupted."""

    @wraps(method)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        try:
            return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, guarded)
