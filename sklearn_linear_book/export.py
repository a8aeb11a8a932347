"""Fitted models as ONNX graphs, which run without Python.

Importing this module also registers this package's estimators with skl2onnx.
"""

import json
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor

try:
    import onnx
    import onnxruntime  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"Export needs onnx and onnxruntime ({error}). Install them with: pip "
        'install "sklearn-linear-book[onnx]"'
    ) from error

from ._data.arrays import Array, dense
from ._data.rows import spread_indices
from ._estimator.pipelines import fitted_steps, transformed
from ._estimator.wrapping import take
from ._export.check import check_graph
from ._export.foreign import decision_values, skl2onnx_failure
from ._export.graph import Graph, Tensor
from ._export.inputs import feeds_of, input_table
from ._export.models import (
    labels_and_values,
    last_with_input,
    predict,
    refuse_separate_offset,
    storable_labels,
)
from ._export.registration import register
from ._export.steps import through
from ._export.table import Table
from ._runtime.sklearn_private import num_samples
from ._validation.column_types import refuse_dask
from ._validation.sparse_format import well_formed
from .ecoc import ECOCClassifier
from .glm import GeneralizedLinearModel
from .lda import FisherLDA
from .least_squares import LeastSquares, LogLinearRegression
from .logit import NewtonLogit
from .ordinal import OrdinalLogit
from .rescaled import RescaledClassifier
from .softmax_margin import SoftmaxMarginClassifier
from .svm import CrammerSingerSVM

__all__ = ["to_onnx"]

_CHECKED_ROWS = 100

if not skl2onnx_failure():  # Without skl2onnx there is nothing to register with.
    register(
        CrammerSingerSVM,
        ECOCClassifier,
        FisherLDA,
        GeneralizedLinearModel,
        LeastSquares,
        LogLinearRegression,
        NewtonLogit,
        OrdinalLogit,
        RescaledClassifier,
        SoftmaxMarginClassifier,
    )
    with suppress(ImportError):  # The search may not run on this scikit-learn.
        from .search import PathSearchCV

        register(PathSearchCV)


def to_onnx(model: Any, X: Any, *, transform: bool = False) -> onnx.ModelProto:
    """Convert a fitted model to an ONNX graph that predicts as it does.

    Parameters
    ----------
    model : estimator
        A fitted estimator of this package: bare, or in a ``Pipeline`` or a search.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        A few rows, in the types that the graph will get. An array gives one dense
        input, ``X``. A frame gives an input of shape (n_samples, 1) for each column,
        under its name.
    transform : bool, default=False
        Export ``transform`` in place of the prediction, as for a ``FisherLDA``.

    Returns
    -------
    graph : onnx.ModelProto
        A classifier's outputs are ``label``, and ``probabilities`` or else ``scores``,
        with a column for each class. The entry ``classes`` of its ``metadata_props``
        lists them as JSON. Any other model has the one output ``prediction`` or
        ``transformed``. Values are float32 if X's are.

    Raises
    ------
    TypeError or ValueError
        If the graph would not be the model. The message names the step or the column.

    Examples
    --------
    >>> import onnxruntime
    >>> from sklearn_linear_book import NewtonLogit
    >>> from sklearn_linear_book.export import to_onnx
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], ["no", "no", "yes", "yes"]
    >>> graph = to_onnx(NewtonLogit().fit(X, y), X)
    >>> session = onnxruntime.InferenceSession(graph.SerializeToString())
    >>> session.run(["label"], {"X": [[2.5]]})
    [array(['yes'], dtype=object)]
    """
    refuse_dask(X, "X")
    steps = fitted_steps(model)
    X = well_formed(X)
    X = take(X, spread_indices(num_samples(X), _CHECKED_ROWS))
    transform = transform or not (is_classifier(model) or is_regressor(model))
    if transform and not hasattr(steps[-1], "transform"):
        raise ValueError(
            f"{type(steps[-1]).__name__} has no transform. Drop transform=True."
        )
    refuse_separate_offset(steps[-1])
    expected = (_transformed if transform else _predictions)(model, X)

    graph, feeds = Graph(), feeds_of(X)
    table = input_table(graph, X, feeds)
    results = [through(steps, table).numbers()] if transform else _outputs(model, table)
    reals = {each.dtype for each in feeds.values() if each.dtype.kind == "f"}
    real = np.float32 if reals == {np.dtype(np.float32)} else np.float64
    *_, last = expected
    expected[last] = expected[last].astype(real)
    values = graph.checked(results[-1]).astype(real)
    results[-1] = values.reshape(0, *expected[last].shape[1:])

    # An output gets a prefix if an input has its name, as a column "label" would.
    outputs = {f"output_{k}" if k in feeds else k: v for k, v in expected.items()}
    for result, name in zip(results, outputs, strict=True):
        graph.name_as(result, name)
    exported = graph.as_model(feeds, outputs, type(steps[-1]).__name__)
    if "label" in expected:
        classes = json.dumps(storable_labels(model.classes_).tolist())
        onnx.helper.set_model_props(exported, {"classes": classes})
    scores = _deciding_values(model, X) if "label" in expected else None
    check_graph(exported, graph, feeds, expected, scores)
    return exported


def _transformed(model: BaseEstimator, X: Any) -> dict[str, Array]:
    return {"transformed": np.asarray(dense(transformed(fitted_steps(model), X)))}


def _predictions(model: BaseEstimator, X: Any) -> dict[str, Array]:
    """The Python model's results, keyed by the names of the graph's outputs."""
    if not is_classifier(model):
        return {"prediction": np.asarray(model.predict(X))}
    labels = {"label": model.predict(X).astype(storable_labels(model.classes_).dtype)}
    if hasattr(model, "predict_proba"):
        return labels | {"probabilities": model.predict_proba(X)}
    return labels | {"scores": decision_values(model, X)}


def _deciding_values(classifier: BaseEstimator, X: Any) -> Array:
    """The values, one for each class, of which the largest gives the label."""
    if hasattr(classifier, "decision_function"):
        return decision_values(classifier, X)
    return classifier.predict_proba(X)


def _outputs(model: BaseEstimator, table: Table) -> list[Tensor]:
    if is_classifier(model):
        return list(labels_and_values(model, table))
    return [predict(*last_with_input(model, table))]
