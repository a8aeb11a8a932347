"""Running an exported graph as a user would, and comparing it with its model."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

try:
    import skl2onnx
except ImportError:
    skl2onnx = None
needs_skl2onnx = pytest.mark.skipif(
    skl2onnx is None, reason="skl2onnx does not import with this scikit-learn"
)

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(2, 200, 4))
CODES = (X + rng.gumbel(size=(200, 4)) / 2 + [1, 0, 0, 0]).argmax(axis=1)
LABELS, SHARES = np.array(["ä", "b", "c d", "e"])[CODES], (1 + CODES) / 5


def run(graph, X):
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    if not hasattr(X, "columns"):
        return session.run(None, {"X": X})
    return session.run(None, {name: as_input(X[name].to_numpy()) for name in X.columns})


def as_input(column):
    if column.dtype == object:
        is_truth = isinstance(column[0], bool | np.bool_)
        column = (
            column.astype(float) if is_truth else np.where(pd.isna(column), "", column)
        )
    return column[:, None]


def assert_same(model, graph, X, tolerance=1e-9):
    *labels, values = run(graph, X)
    if not is_classifier(model):
        expected = model.predict(X)
    elif hasattr(model, "predict_proba"):
        expected = model.predict_proba(X)
    else:
        expected = model.decision_function(X)
        expected = expected if expected.ndim == 2 else np.c_[0 * expected, expected]
    assert_allclose(values.reshape(expected.shape), expected, tolerance, tolerance)
    if labels:
        assert labels[0].tolist() == model.predict(X).tolist()


def assert_gaps_give_nan(graph):
    """In whichever column they are, and in their own row alone."""
    rows = np.where(np.eye(5, 4), np.nan, X[:5])
    values = run(graph, rows)[-1]
    assert np.isnan(values[:4]).all()
    assert np.isfinite(values[4]).all()
