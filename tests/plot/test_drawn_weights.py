"""Which weights the displays and `largest_weights` show, and on what scale."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import Lasso

import sklearn_linear_book as book
from sklearn_linear_book.inference import largest_weights
from sklearn_linear_book.plot import CoefficientDisplay, PathDisplay

rng = np.random.default_rng(0)
Z = pd.DataFrame(rng.normal(size=(300, 4)), columns=list("abcd"))
X = Z * [1e3, 1, 1e-6, 1]
Y = Z @ [3, 2, 1, 0] + rng.normal(size=300) / 2
COUNTS = rng.poisson(np.exp(Y / 5))


def names(display):
    return [label.get_text() for label in display.ax_.get_yticklabels()]


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (book.LeastSquares(alpha=1, l1_ratio=1), Y),
        (book.LeastSquares(alpha=1, l1_ratio=1, feature_groups=[0, 1, 2, 2]), Y),
        (book.NewtonLogit(), Y > 0),
        (book.OrdinalLogit(), np.digitize(Y, [-2, 2])),
        (book.GeneralizedLinearModel(family="poisson", alpha=1), COUNTS),
        (book.CrammerSingerSVM(), Y > 0),
        (book.SoftmaxMarginClassifier(l1_ratio=0.5), Y > 0),
    ],
)
def test_a_standardised_model_is_ranked_by_weight_times_sd(model, y):
    model = pickle.loads(
        pickle.dumps(clone(model).set_params(standardize=True).fit(X, y))
    )
    assert np.abs(model.coef_).argmax() == 2
    assert np.atleast_2d(largest_weights(model, 3).terms)[-1].tolist() == list("abc")
    if not isinstance(model, book.CrammerSingerSVM | book.SoftmaxMarginClassifier):
        assert names(CoefficientDisplay.from_estimator(model, X, y, top=2)) == [
            "a",
            "b",
        ]


@pytest.mark.parametrize("kind", [book.NewtonLogit, book.CrammerSingerSVM])
def test_empty_columns_do_not_shift_the_scales(kind):
    wide = sparse.hstack([sparse.csr_array((300, 5000)), X.to_numpy()], "csr")
    model = kind(standardize=True).fit(wide, Y > 0)
    assert largest_weights(model, 2).terms[1].tolist() == ["x5000", "x5001"]


def test_scales_follow_the_terms_past_a_factor_and_an_offset_column():
    frame = pd.DataFrame({"f": ["u", "v", "w"] * 100, "o": Z["d"] / 50}).join(X)
    model = book.GeneralizedLinearModel(
        family="poisson", alpha=1, standardize=True, offset_column="o"
    )
    search = book.PathSearchCV(model, {"alpha": [1.0, 10.0]}).fit(frame, COUNTS)
    display = CoefficientDisplay.from_estimator(search, frame, COUNTS, top=2)
    assert names(display) == largest_weights(search, 2).terms.tolist() == ["a", "b"]
    path = PathDisplay.from_estimator(search, frame, COUNTS)
    assert path.feature_names == ["f_u", "f_v", "f_w", *"abcd"]
    assert len(path.coef_lines_) == 7
    expected = search.best_estimator_.coef_[4:] * X.std(ddof=0)
    assert_allclose(path.coefs[path.values == path.chosen][0, 0, 3:], expected, 1e-4)


def test_a_standardised_path_is_scikit_learns_lasso_on_scaled_columns():
    model = book.LeastSquares(l1_ratio=1, standardize=True)
    search = book.PathSearchCV(model, {"alpha": [10.0, 300.0]}).fit(X, Y)
    display = PathDisplay.from_estimator(search, X, Y)
    for alpha, coef in zip(display.values, display.coefs, strict=True):
        lasso = Lasso(alpha / len(X), tol=1e-12).fit(X / X.std(ddof=0), Y)
        assert_allclose(coef[0], lasso.coef_, atol=1e-5)
    assert display.coef_ax_.get_ylabel() == "Weight times SD"


@pytest.mark.parametrize(("alpha", "drawn"), [(100, "abc"), (1e6, "")])
def test_zeros_of_a_lasso_are_drawn_only_if_named(alpha, drawn):
    model = book.LeastSquares(alpha=alpha, l1_ratio=1).fit(Z, Y)
    display = CoefficientDisplay.from_estimator(model, Z, Y, top=4)
    assert names(display) == list(Z.columns[model.coef_ != 0]) == list(drawn)
    assert display.ax_.get_xlabel().endswith(f"not drawn: {4 - len(drawn)}")
    assert names(display.plot(terms=["d", "a"])) == ["d", "a"]


def test_a_regularization_path_gets_a_short_error():
    path = book.regularization_path(book.LeastSquares(l1_ratio=1), Z, Y)
    with pytest.raises(TypeError, match="fitted PathSearchCV") as error:
        PathDisplay.from_estimator(path)
    assert len(str(error.value)) < 200
