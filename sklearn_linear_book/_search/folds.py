"""A fold's rows: as a copy, or as weights on all rows where X is large.

The plots import this module when the package loads. So the methods that only a search
calls import the private scikit-learn names themselves.
"""

from copy import copy, deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from .._data.arrays import Array, is_dask
from .._runtime.sklearn_private import num_samples
from .._validation.inputs import check_weights
from .._validation.labels import encode, label_array

# With fewer entries in X, copying a fold costs less than skipping rows in every pass.
_LARGE_ENTRIES = 2**22


@dataclass(frozen=True)
class Data:
    """The arguments of `fit`, or of a scorer."""

    X: Any
    y: Any
    metadata: dict[str, Any]

    def take(self, model: Any, rows: Array, train: Array | None = None) -> "Data":
        """A copy of those rows. `train` picks the columns of a precomputed kernel."""
        from .sklearn_private import check_method_params, safe_split

        if is_dask(self.X):
            from .._dask.folds import take_rows

            rows = np.sort(rows)
            others = replace(self, X=np.empty((len(self.y), 0))).take(model, rows)
            return replace(others, X=take_rows(self.X, rows))
        is_plain = type(self.X) is np.ndarray and type(self.y) is np.ndarray
        if is_plain and not get_tags(model).input_tags.pairwise:
            X, y = self.X[rows], self.y[rows]  # This spares a search among frame types.
        else:
            X, y = safe_split(model, self.X, self.y, rows, train)
        return Data(X, y, check_method_params(self.X, self.metadata, rows))

    def take_argument(self, name: str | None, rows: Array) -> Any:
        """One of the metadata as `take` would give it; None if there is none."""
        from .sklearn_private import check_method_params

        if name is None or name not in self.metadata:
            return None
        rows = np.sort(rows) if is_dask(self.X) else rows
        return check_method_params(self.y, {name: self.metadata[name]}, rows)[name]

    def copy(self) -> "Data":
        """A copy for a model that may write to its X or y."""
        X = self.X if is_dask(self.X) else deepcopy(self.X)
        return replace(self, X=X, y=copy(self.y))

    def weighted(self, rows: Array) -> "Data":
        """The same X and y, with no weight outside those rows."""
        counts = np.bincount(rows, minlength=num_samples(self.X))
        weight = counts * check_weights(self.metadata.get("sample_weight"), len(counts))
        return replace(self, metadata=self.metadata | {"sample_weight": weight})

    @property
    def is_large(self) -> bool:
        if is_dask(self.X):
            return False
        size = getattr(self.X, "nnz", np.prod(getattr(self.X, "shape", 0)))
        return bool(size > _LARGE_ENTRIES)

    def has_every_class(self, model: Any, rows: Array) -> bool:
        """Whether those rows hold every class, so that weights can stand for a copy.

        A class of no weight stays in `classes_`, unlike one whose rows are left out.
        """
        if not is_classifier(model):
            return True
        labels, codes = encode(label_array(self.y))
        return bool(np.bincount(codes[rows], minlength=len(labels)).all())
