"""Plainly valid input skips scikit-learn's checks, and must come out as from them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from sklearn_linear_book._validation.inputs import start_plain_fit

X = np.arange(6).reshape(3, 2)
FRAME = pd.DataFrame(X, columns=["a", "b"])
TYPES = ["f8", "f4", "f2", "i8", "u1", "?"]


@pytest.mark.parametrize(
    "given",
    [X.astype(dtype) for dtype in TYPES]
    + [FRAME.astype({"a": a, "b": b}) for a in TYPES for b in ("f4", "?")]
    + [pd.DataFrame(X * np.nan)],
)
def test_plain_input_comes_out_as_from_scikit_learn(given):
    ours, theirs = BaseEstimator(), BaseEstimator()
    ours.feature_names_in_ = theirs.feature_names_in_ = np.array(["old"])
    expected = validate_data(
        theirs, given, dtype=[np.float64, np.float32], ensure_all_finite=False
    )
    assert_array_equal(start_plain_fit(ours, given), expected, strict=True)
    assert vars(ours).keys() == vars(theirs).keys()
    for name, value in vars(theirs).items():
        assert_array_equal(getattr(ours, name), value, strict=True)


@pytest.mark.parametrize(
    "given",
    [X[0], X[:0], X[:, :0], X * 1j, X.astype(object), X.tolist(), np.ma.array(X)]
    + [
        X.astype(X.dtype.newbyteorder()),
        FRAME["a"],
        FRAME.astype("Int64"),
        FRAME.astype(pd.SparseDtype()),
    ]
    + [FRAME.set_axis(labels, axis=1) for labels in (["a", "a"], ["a", 1])],
)
def test_anything_else_is_left_to_scikit_learn(given):
    estimator = BaseEstimator()
    assert start_plain_fit(estimator, given) is None
    assert not vars(estimator)


def test_a_frame_of_floats_is_not_copied():
    frame = pd.DataFrame(1.0 * X)
    assert np.shares_memory(start_plain_fit(BaseEstimator(), frame), frame.to_numpy())
