"""Handing rows, weights and metadata on to an estimator of the user's choice."""

from copy import copy, deepcopy
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
)
from sklearn.utils.validation import has_fit_parameter, validate_data

from .._data.arrays import Array
from .._runtime.sklearn_private import num_samples, safe_indexing
from .._validation.column_types import refuse_dask
from .._validation.sparse_format import well_formed


class DefaultEstimatorMixin:
    """Lets a grid name `estimator__C` where `estimator=None` stands for a default."""

    def set_params(self, **params: Any) -> Self:
        """Set the parameters of this estimator, and of the one inside it.

        Parameters
        ----------
        **params : dict

        Returns
        -------
        self : object
        """
        wrapper: Any = self
        is_default = wrapper.estimator is None and "estimator" not in params
        if is_default and any(name.startswith("estimator__") for name in params):
            params["estimator"] = wrapper._inner()
        return super().set_params(**params)  # type: ignore[misc]


def pass_through_X(wrapper: Any, X: Any, *, reset: bool) -> Any:
    """X as it came, frames and text included; the inner estimator checks the values."""
    refuse_dask(X, "X")
    if reset:
        vars(wrapper).pop("_factors", None)
    (X,) = indexable(well_formed(X))
    if isinstance(X, list | tuple) and len(X) and np.asarray(X[0]).dtype.kind in "biuf":
        X = np.asarray(X)  # rows of numbers; lists of words stay as they are
    if getattr(X, "ndim", 1) == 2:
        validate_data(wrapper, X, reset=reset, skip_check_array=True)
    elif reset:
        for name in ("n_features_in_", "feature_names_in_"):
            vars(wrapper).pop(name, None)
    return X


def inherit_input_tags(tags: Tags, estimator: Any) -> Tags:
    inner = get_tags(estimator).input_tags
    for name in ("sparse", "pairwise", "allow_nan", "positive_only"):
        setattr(tags.input_tags, name, getattr(inner, name))
    return tags


def is_pairwise(estimator: Any) -> bool:
    return get_tags(estimator).input_tags.pairwise


def require_square(X: Any) -> None:
    if getattr(X, "ndim", 1) != 2 or X.shape[0] != X.shape[1]:
        raise ValueError(
            "A precomputed kernel must be a square matrix. Pass the kernel of the "
            "training rows with themselves."
        )


def as_indices(splits: Any, n_rows: int) -> list[tuple[Array, Array]]:
    """The folds as indices from 0. A user's may be masks, or count from the end."""
    rows = np.arange(n_rows)
    return [(rows[train], rows[test]) for train, test in splits]


def take(X: Any, rows: Array | None, columns: Array | None = None) -> Any:
    """Some rows of X, and some columns of a precomputed kernel; None takes all."""
    X = X if rows is None else safe_indexing(X, rows)
    return X if columns is None else safe_indexing(X, columns, axis=1)


def take_metadata(metadata: dict[str, Any], rows: Array, n_rows: int) -> dict[str, Any]:
    return {
        name: take(value, rows) if is_per_row(value, n_rows) else value
        for name, value in metadata.items()
    }


def is_per_row(value: Any, n_rows: int) -> bool:
    is_array = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
    return is_array and num_samples(value) == n_rows


def draw_seed(rng: np.random.RandomState) -> int:
    return int(rng.randint(2**31 - 1))


def seeded_clone(estimator: Any, seed: int) -> Any:
    """A clone in which every `random_state` left at None follows the wrapper's."""
    twin = clone(estimator)
    unset = [
        name
        for name, value in twin.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return twin.set_params(**dict.fromkeys(unset, seed)) if unset else twin


def working_copy(wrapper: Any) -> Any:
    """A shallow copy whose draws, like a clone's, leave the user's generator alone."""
    twin = copy(wrapper)
    twin.random_state = deepcopy(wrapper.random_state)
    return twin


def weight_arguments(estimator: Any, weight: Array | None) -> dict[str, Array]:
    """The arguments of `fit` that bring the weights to every step that takes them."""
    if weight is None or (weight == 1).all():
        return {}
    names = _weight_names(estimator, is_last=True)
    if get_config()["enable_metadata_routing"]:
        if isinstance(estimator, Pipeline) and weight_request(estimator) is False:
            raise ValueError(
                "The last step of the Pipeline declines sample_weight, so the weights "
                "would not reach it. Use set_fit_request(sample_weight=True) on it."
            )
        names = ["sample_weight"]
    return dict.fromkeys(names, weight)


def weight_request(estimator: Any) -> bool | str | None:
    """What the last step asked for with `set_fit_request(sample_weight=...)`."""
    return metadata_request(estimator, "fit", "sample_weight")


def metadata_request(estimator: Any, method: str, name: str) -> bool | str | None:
    """Whether the last step's method takes that metadata, or under which alias."""
    while isinstance(estimator, Pipeline):
        estimator = estimator[-1]
    routing = get_routing_for_object(estimator)
    if isinstance(routing, MetadataRouter):  # in 1.10, any estimator with callbacks
        if (own := dict(routing).get("$self_request")) is None:
            return None
        routing = own.router
    return getattr(routing, method).requests.get(name)


def _weight_names(estimator: Any, is_last: bool) -> list[str]:
    """The names under which `fit` takes weights, when metadata is not routed."""
    if isinstance(estimator, Pipeline):
        last = estimator.steps[-1][0]
        return [
            f"{name}__{inner}"
            for name, step in estimator.steps
            for inner in _weight_names(step, is_last and name == last)
        ]
    if hasattr(estimator, "fit") and has_fit_parameter(estimator, "sample_weight"):
        return ["sample_weight"]
    if not is_last:
        return []
    if hasattr(estimator, "estimator"):  # a search, say, which passes **params on
        return _weight_names(estimator.estimator, is_last)
    if hasattr(estimator, "estimators"):  # so do voting and stacking
        return ["sample_weight"]
    raise ValueError(
        f"{type(estimator).__name__} takes no sample_weight, so it cannot be given "
        "sample or class weights. Drop them, or choose an estimator that takes them."
    )


def fit_router(wrapper: Any, **children: tuple[Any, str]) -> MetadataRouter:
    """Route the metadata of `fit` to each child's method."""
    router = MetadataRouter(owner=wrapper).add_self_request(wrapper)
    for name, (child, method) in children.items():
        mapping = MethodMapping().add(caller="fit", callee=method)
        router.add(method_mapping=mapping, **{name: child})
    return router


def require_routing(wrapper: Any, metadata: dict[str, Any]) -> None:
    if metadata and not get_config()["enable_metadata_routing"]:
        raise ValueError(
            f"{type(wrapper).__name__}.fit got {sorted(metadata)}. Metadata other than "
            "sample_weight needs sklearn.set_config(enable_metadata_routing=True)."
        )
