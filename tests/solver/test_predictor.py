"""The starts along a ridge path, on paths whose next point is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

from sklearn_linear_book import NewtonLogit, regularization_path
from sklearn_linear_book._solver.predictor import PathPredictor


def last_guess(strengths, path, guides):
    predictor = PathPredictor()
    for strength, optimum, guide in zip(strengths, path, guides, strict=True):
        guess = predictor.predict(strength, guide)
        predictor.observe(optimum)
    return guess


def test_a_path_that_is_straight_in_the_logarithm_is_predicted_on_an_uneven_grid():
    strengths = np.array([100, 10, 5, 2])
    path = 2 + np.outer(np.log(strengths), [3, -4])
    assert_allclose(last_guess(strengths, path, [None] * 4), path[-1])


def test_a_path_beside_its_guide_is_predicted_however_that_bends():
    guides = np.random.default_rng(0).normal(size=(5, 3))
    path = guides + np.arange(3)
    assert_allclose(last_guess([16, 8, 4, 2, 1], path, guides), path[-1])


def test_a_guide_that_has_misled_is_ignored():
    guides = np.random.default_rng(0).normal(size=(5, 3))
    assert_allclose(last_guess([16, 8, 4, 2, 1], np.ones((5, 3)), guides), 1)


@pytest.mark.parametrize("alphas", [[9, 9, 9, 1, 1, 0.1], [1e300, 1, 0.999, 1e-3]])
def test_repeated_and_uneven_strengths_reach_the_optima_of_single_fits(alphas):
    X, y = load_iris(return_X_y=True)
    path = regularization_path(NewtonLogit(), X, y, alphas=alphas)
    for alpha, coef in zip(path.alphas, path.coefs, strict=True):
        assert_allclose(coef, NewtonLogit(alpha=alpha).fit(X, y).coef_, atol=1e-4)
