"""The compiled pass of the logit and the GLM families, against exact decimals."""

import decimal
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import sklearn_linear_book as book
from sklearn_linear_book._data import memory_rows
from sklearn_linear_book._data.memory_rows import MemoryRows
from sklearn_linear_book._data.rows import Block
from sklearn_linear_book._data.storage import as_matrix
from sklearn_linear_book._model.deviance import half_deviance_loss
from sklearn_linear_book._model.families import Binomial, NegativeBinomial, Tweedie
from sklearn_linear_book._model.fused_pass import fused_loss_and_gradient
from sklearn_linear_book._model.losses import LogisticLoss
from sklearn_linear_book._model.objective import Objective, loss_and_gradient
from sklearn_linear_book._model.penalty import Penalty
from sklearn_linear_book._native import dense_rows, glm_pass
from sklearn_linear_book.links import Identity, Log, Logit

pytestmark = pytest.mark.kernels


def x_log_x(x):
    return x * x.ln() if x else x


def logistic(z, y):
    return (1 + z.exp()).ln() - y * z, 1 / (1 + (-z).exp()) - y


def binomial(z, y):
    loss, slope = logistic(z, y)
    return loss + x_log_x(y) + x_log_x(1 - y), slope


def gaussian(z, y):
    return (z - y) ** 2 / 2, z - y


def poisson(z, y):
    return x_log_x(y) - y * z - y + z.exp(), z.exp() - y


def gamma(z, y):
    return z - y.ln() + y / z.exp() - 1, 1 - y / z.exp()


def tweedie(power):
    def formula(z, y):
        a, b = 1 - Decimal(power), 2 - Decimal(power)
        rising, falling = (b * z).exp(), y * (a * z).exp()
        least = (b * y.ln()).exp() / (a * b) if y else 0
        return least - falling / a + rising / b, rising - falling

    return formula


def negative_binomial(theta):
    def formula(z, y):
        mu, size = z.exp(), Decimal(theta)
        loss = x_log_x(y) - y * z + (y + size) * ((mu + size) / (y + size)).ln()
        return loss, size * (mu - y) / (mu + size)

    return formula


COUNTS = [0, 1, 7, 1e9]
LOSSES = {
    "logit": (LogisticLoss(), logistic, [0, 1]),
    "binomial": (half_deviance_loss(Binomial(), Logit()), binomial, [0, 1e-9, 0.3, 1]),
    "gaussian": (half_deviance_loss(Tweedie(0), Identity()), gaussian, [-3, 0, 1e9]),
    "poisson": (half_deviance_loss(Tweedie(1), Log()), poisson, [1e-310, *COUNTS]),
    "gamma": (half_deviance_loss(Tweedie(2), Log()), gamma, [1e-200, 0.3, 1, 1e3]),
}
for p in (1 + 1e-9, 1.5, 2 - 1e-9):
    LOSSES[f"tweedie {p}"] = (half_deviance_loss(Tweedie(p), Log()), tweedie(p), COUNTS)
for size in (0.01, 3, 1e12):
    loss = half_deviance_loss(NegativeBinomial(size), Log())
    LOSSES[f"negative binomial {size}"] = (loss, negative_binomial(size), COUNTS)


def at_score(loss, z, y, weight=1.0):
    """Eight copies of a row, which fill a vector of any width."""
    block = Block(as_matrix(np.empty((8, 0))), np.full(8, y), np.full(8, weight / 8))
    value, gradient = fused_loss_and_gradient(loss, np.array([[z]]), block, np.zeros(0))
    return value, gradient.item()


def cancellation(name, z, y):
    """The rounding error where a deviance is a difference of larger terms."""
    if name in ("logit", "gaussian", "binomial") or y == 0:
        return 1e-16 * (0 < y < 1)
    is_cancelling = abs(z - np.log(y)) < 1 or name.startswith("negative")
    return 2e-15 * y * (abs(z) + abs(np.log(y)) + 1) * is_cancelling


@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_is_exact_in_its_tails(name):
    loss, formula, targets = LOSSES[name]
    for y in targets:
        for z in [-300, -40, -3.3, -0.34, -1e-9, 0.0, 0.35, 2.7, 20.7, 40, 300]:
            with decimal.localcontext(prec=170):
                exact = list(map(float, formula(Decimal(z), Decimal(y))))
            error = cancellation(name, z, y)
            assert_allclose(at_score(loss, z, y), exact, rtol=2e-13, atol=error)


@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_overflows_and_underflows_where_numpys_does(name):
    loss, _, targets = LOSSES[name]
    for y in map(float, targets[-3:]):
        for z in [-1e300, -1e4, -740.0, -700.0, 680.0, 740.0, 1e4, 1e300]:
            with np.errstate(all="ignore"):
                value, slope = loss.evaluate(np.array([[z]]), np.array([y]), np.ones(1))
            fused = at_score(loss, z, y)
            assert np.isfinite(fused[0]) == np.isfinite(value)
            if np.isfinite(value):
                error = cancellation(name, z, y) + 1e-320
                assert_allclose(fused, [value, slope.item()], rtol=1e-11, atol=error)
            assert at_score(loss, z, y, weight=0.0) == (0, 0)


def unaligned(X):
    copy = np.ndarray(X.shape, X.dtype, bytearray(X.nbytes + 1), offset=1)
    copy[...] = X
    return copy


def read_only(X):
    return np.broadcast_to(X, X.shape)


LAYOUTS = {
    "row-major": np.ascontiguousarray,
    "column-major": np.asfortranarray,
    "rows of column-major": lambda X: np.asfortranarray(np.concatenate([X, X]))[
        len(X) :
    ],
    "reversed rows": lambda X: X[::-1].copy()[::-1],
    "reversed both": lambda X: np.flip(np.flip(X).copy()),
    "reversed columns": lambda X: np.flip(np.flip(X, -1).copy("F"), -1),
    "every other": lambda X: X.repeat(2, -1)[..., ::2],
    "unaligned": unaligned,
    "read-only": read_only,
}
SHAPES = [(0, 3), (3, 0), (1, 1), (1, 6), (6, 1), (37, 13), (4201, 9), (35, 4100)]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_textbooks_sums(layout, dtype):
    rng, held = np.random.default_rng(0), LAYOUTS[layout]
    for n, p in SHAPES:
        origin = rng.choice([0, 1e4], p)
        X = (rng.normal(size=(n, p)) + origin).astype(dtype)
        y, s, offset = 1.0 * rng.integers(2, size=n), rng.random(n), rng.normal(size=n)
        beta = rng.normal(size=p + 1) / np.sqrt(p + 1)
        block = Block(as_matrix(held(X)), held(y), held(s), held(offset))
        value, gradient = fused_loss_and_gradient(
            LogisticLoss(), held(beta)[:, None], block, held(origin)
        )
        X_hat = np.column_stack([X - origin, np.ones(n)])
        z = X_hat @ beta + offset
        assert_allclose(value, s @ (np.logaddexp(0, z) - y * z), rtol=1e-12)
        assert_allclose(gradient[:, 0], (s * (expit(z) - y)) @ X_hat, atol=1e-10)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_numpys_rows_columns_and_squares(layout, dtype):
    rng, held = np.random.default_rng(0), LAYOUTS[layout]
    for n, p in SHAPES:
        X, v = rng.normal(size=(n, p)).astype(dtype), rng.random(p)
        for rows in (rng.permutation(2 * n) // 2, np.arange(0), -np.arange(n)):
            assert_array_equal(
                as_matrix(held(X)).rows(held(rows)).values, X[rows], strict=True
            )
        for columns in (rng.permutation(2 * p) // 2, np.arange(0), -np.arange(p)):
            taken = as_matrix(held(X)).columns(held(columns)).values
            assert_array_equal(taken, X[:, columns], strict=True)
        squares = as_matrix(held(X)).row_squares(held(v))
        assert_allclose(squares, X.astype(float) ** 2 @ v, rtol=1e-12)


@pytest.mark.parametrize("n_scores", [2, 3])
@pytest.mark.parametrize("shape", [(0, 48), (1, 49), (6, 50), (203, 131)])
def test_a_few_scores_of_long_rows_are_numpys(shape, n_scores):
    rng = np.random.default_rng(0)
    X, beta = rng.normal(size=shape), rng.normal(size=(shape[1] + 1, n_scores))
    assert_allclose(as_matrix(X).scores(beta), X @ beta[:-1] + beta[-1], atol=1e-12)


@pytest.mark.parametrize("row", [-1, 3, 2**31 - 1])
def test_a_row_or_column_out_of_range_is_refused(row):
    with pytest.raises(IndexError, match="not among"):
        dense_rows.take_rows(np.ones((3, 2)), np.array([0, row], np.intp))
    with pytest.raises(IndexError, match="not among"):
        dense_rows.take_columns(np.ones((2, 3)), np.array([0, row], np.intp))


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("order", "CF")
def test_a_value_that_is_not_finite_shows_in_the_gradient(name, order):
    for bad in (np.nan, np.inf, -np.inf):
        for coefficient in (0.0, 1.0):
            X = np.ones((21, 7), order=order)
            X[20, 6] = bad
            block, beta = (
                Block(as_matrix(X), np.ones(21), np.ones(21)),
                np.full((8, 1), coefficient),
            )
            _, gradient = fused_loss_and_gradient(
                LOSSES[name][0], beta, block, 0 * X[0]
            )
            assert not np.isfinite(gradient[6])


def test_the_kernel_refuses_arrays_that_do_not_fit():
    good = [np.ones((5, 3)), np.ones(3), np.ones(4), *np.ones((3, 5))]
    for k, bad in enumerate([np.ones((5, 6))[:, ::2], *[np.ones(2)] * 5]):
        with pytest.raises(ValueError, match="must"):
            glm_pass.loss_and_gradient("poisson", 0.0, *good[:k], bad, *good[k + 1 :])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("rounding", [0, 2e-16])
def test_large_rows_are_read_in_place(order, dtype, rounding, spy, monkeypatch):
    """Unless a column is constant up to rounding, which only a copy can clear."""
    monkeypatch.setattr(memory_rows, "_SMALL_ENTRIES", 0)
    monkeypatch.setattr(memory_rows, "_BLOCK_ENTRIES", 5000)
    rng, calls = np.random.default_rng(0), spy(glm_pass, "loss_and_gradient")
    X = rng.normal(size=(3000, 4)) * [1, 1, 1, rounding] + [0, 1e3, 0, 1]
    X, weight = np.asarray(X, dtype, order), rng.integers(3, size=3000) * 1.0
    offset = np.where(weight > 0, rng.normal(size=3000), -np.inf)
    rows = MemoryRows(Block(as_matrix(X), rng.poisson(2, 3000) * 1.0, weight, offset))
    loss, beta = LOSSES["poisson"][0], rng.normal(size=(5, 1))
    objective = Objective.of(rows, loss, Penalty(), True)
    point = objective.at(beta.ravel())
    value, gradient = objective.rows.sum(lambda b: loss_and_gradient(loss, beta, b))
    assert_allclose([point.value, *point.gradient], np.append(value, gradient), 1e-11)
    assert point.gradient[3] == 0
    assert len(calls) > 1
    assert all(np.shares_memory(c[2], X) == (np.ptp(X[:, 3]) == 0) for c in calls)


def test_nan_in_a_weightless_row_is_not_taken_for_an_overflow(monkeypatch):
    """On Dask, a class's weight of zero takes effect only after X has been checked."""
    monkeypatch.setattr(memory_rows, "_SMALL_ENTRIES", 0)
    X, y = np.array([[np.nan], [1], [2]]), np.array([0, 0, 1])
    rows = MemoryRows(Block(as_matrix(X), y, np.array([0.0, 1, 1])))
    point = Objective.of(rows, LogisticLoss(), Penalty(), True).at(np.zeros(2))
    with pytest.raises(ValueError, match="X contains NaN"):
        rows.require_finite(point.value, point.gradient)


def test_a_link_of_the_users_keeps_its_own_formula(spy):
    class Doubled(Log):
        def link(self, mu):
            return super().link(mu) / 2

        def inverse(self, eta):
            return np.exp(2 * eta)

        def inverse_derivative(self, eta):
            return 2 * np.exp(2 * eta)

    rng, calls = np.random.default_rng(0), spy(glm_pass, "loss_and_gradient")
    X = rng.normal(size=(200, 2))
    y = rng.poisson(np.exp(X[:, 0]))
    own = book.GeneralizedLinearModel(family="poisson", link=Doubled()).fit(X, y)
    assert not calls
    usual = book.GeneralizedLinearModel(family="poisson").fit(X, y)
    assert calls
    assert_allclose(2 * own.coef_, usual.coef_, atol=1e-6)
