"""Dask frames with factors, against the same frames in memory."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import sklearn_linear_book as book
from tests.support.frames import FACTORS, clinic

TEXT, SCORE = clinic()
TEXT = TEXT.sort_values("ward", ignore_index=True)  # A chunk then lacks some levels.
X = TEXT.astype(dict.fromkeys(FACTORS, "category"))
X["sex"] = X["sex"].cat.set_categories(["x", "m", "f"])
Y = pd.Series(np.digitize(SCORE, [-1, 1]))


def on_dask(values):
    return dd.from_pandas(values, npartitions=3)


@pytest.mark.parametrize(
    "model",
    [
        book.NewtonLogit(tol=1e-12, penalty_factor={"ward": 5}),
        book.FisherLDA(),
        book.LeastSquares(),
        book.GeneralizedLinearModel(family="poisson", offset_column="dose"),
        book.ECOCClassifier(code="ovr", decoding="loss", cv=None),
        book.RescaledClassifier(),
    ],
    ids=repr,
)
def test_known_categories(model):
    found, expected = clone(model).fit(on_dask(X), on_dask(Y)), clone(model).fit(X, Y)
    method = "decision_function" if is_classifier(model) else "predict"
    for frame in (X, TEXT):
        lazy = getattr(found, method)(on_dask(frame))
        assert_allclose(lazy.compute(), getattr(expected, method)(X), atol=1e-5)
    if hasattr(expected, "coef_names_"):
        assert_array_equal(found.coef_names_, expected.coef_names_)


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_unknown_categories_are_refused(dtype):
    frame = on_dask(TEXT).astype(dict.fromkeys(FACTORS, dtype))
    with pytest.raises(ValueError, match=r"'ward'.*X\.categorize"):
        book.NewtonLogit().fit(frame, on_dask(Y))


def test_a_dask_array_has_no_factors():
    model = book.NewtonLogit(categorical_features=[0])
    with pytest.raises(TypeError, match="Dask array has no factors"):
        model.fit(on_dask(X[["age"]]).to_dask_array(lengths=True), Y.to_numpy())
