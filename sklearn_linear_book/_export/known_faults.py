"""What skl2onnx converts wrongly at special values alone, which trial rows may miss."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.model_selection import TunedThresholdClassifierCV

from .table import Table


def refuse_known_faults(estimator: Any, table: Table) -> None:
    name = type(estimator).__name__
    if any(column.is_text for column in table.columns):
        raise TypeError(
            f"{name} cannot be exported on columns of text. Put a OneHotEncoder or an "
            "OrdinalEncoder in front of it."
        )
    for part in _estimators_within(estimator):
        if fault := _known_fault(part):
            place = "" if part is estimator else f" inside {name}"
            raise TypeError(
                f"{type(part).__name__} cannot be exported{place}, since skl2onnx's "
                f"graph of it {fault}."
            )


def _known_fault(part: BaseEstimator) -> str | None:
    if isinstance(part, TunedThresholdClassifierCV):
        return "ignores the threshold. Use RescaledClassifier with a cost_matrix"
    if isinstance(part, CalibratedClassifierCV) and part.method == "isotonic":
        return 'does not interpolate. Use method="sigmoid"'
    if isinstance(part, HistGradientBoostingClassifier | HistGradientBoostingRegressor):
        return "rounds the splits to float32. Use a forest"
    if hasattr(part, "kneighbors") and _may_have_tied_neighbours(part):
        return "chooses others among equally near neighbours. Use another estimator"
    return None


def _may_have_tied_neighbours(model: Any) -> bool:
    """Whether the last neighbour of some training row is as near as the next."""
    if getattr(model, "n_samples_fit_", 0) < model.n_neighbors + 2:
        return True  # another estimator holds the fitted copy, or there is no next
    distances, _ = model.kneighbors(n_neighbors=model.n_neighbors + 1)
    return bool(np.isclose(distances[:, -2], distances[:, -1], 1e-12, 0).any())


def _estimators_within(value: Any) -> Iterator[BaseEstimator]:
    if isinstance(value, BaseEstimator):
        yield value
        value = list(value.get_params(deep=False).values())
    if isinstance(value, list | tuple):
        for each in value:
            yield from _estimators_within(each)
