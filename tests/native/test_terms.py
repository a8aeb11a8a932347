"""The loops over a penalty's terms, against a search of each weight's own line."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_linear_book._model.terms import Terms
from sklearn_linear_book._native import terms as loops

pytestmark = pytest.mark.kernels
LINE = np.arange(-4000, 4001) / 200  # It holds every kink and bound below.


@pytest.fixture(params=range(5))
def drawn(request):
    """Terms of every kind, weights on their kinks and bounds, and a gradient."""
    rng = np.random.default_rng(request.param)
    choices = [0, 0.5, 2], [0, 0, 1.5], [-np.inf, -1, 0], [np.inf, 1, 0]
    terms = Terms(*(rng.choice(each, 80).astype(float) for each in choices))
    x = terms.clip(rng.choice([-1, -0.5, 0, 0, 0.25, 1], 80))
    return terms, x, rng.normal(size=80)


def model(terms, gradient, z):
    value = gradient * z + terms.l1 * np.abs(z) + terms.l2 * z**2 / 2
    return np.where(z == terms.clip(z), value, np.inf)


def test_a_weight_leaves_zero_just_where_its_kkt_ratio_is_above_one(drawn):
    terms, x, gradient = drawn
    ratio = loops.kkt_ratio(terms, x, gradient)
    gains = model(terms, gradient, np.c_[[-1e-9, 1e-9]]).min(axis=0) < 0
    assert_array_equal(ratio > 1, gains | (x != 0))


def test_the_gap_is_what_each_weight_could_gain_alone(drawn):
    terms, x, gradient = drawn
    gradient = gradient * loops.feasible_share(terms, x, gradient)
    least = model(terms, gradient, LINE[:, None]).min(axis=0)
    gains = (model(terms, gradient, x) - least)[~terms.is_unpenalised]
    assert_allclose(loops.fenchel_gap(terms, x, gradient), gains.sum(), atol=1e-3)


def test_a_gradient_that_is_not_a_number_proves_nothing(drawn):
    terms, x, gradient = drawn
    gradient[np.flatnonzero(terms.l1)[0]] = np.nan
    assert np.isnan(loops.fenchel_gap(terms, x, gradient))


def test_a_held_weight_goes_as_far_as_its_terms_are_smooth(drawn):
    terms, x, target = drawn
    expected = np.where(
        terms.is_inside(x), target.clip(*terms.face_limits(np.sign(x))), x
    )
    assert_array_equal(loops.held_on_face(terms, x, target), expected)


@pytest.mark.parametrize(
    "loop",
    [loops.kkt_ratio, loops.feasible_share, loops.fenchel_gap, loops.held_on_face],
)
def test_vectors_of_another_length_are_refused(drawn, loop):
    terms, x, gradient = drawn
    with pytest.raises(ValueError, match="same length"):
        loop(terms[np.arange(10)], x, gradient)
