"""Descent on pairs: its kernels, its float32 steering, its cache and its threads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from sklearn_linear_book import CrammerSingerSVM
from sklearn_linear_book._native.circulation import lower_to_circulation
from sklearn_linear_book._svm import coordinate, kernel_scores
from sklearn_linear_book._svm.kernel_cache import KernelCache
from sklearn_linear_book._svm.kernel_working_set import WorkingSet
from sklearn_linear_book._svm.kernels import Kernel, KernelMatrix
from sklearn_linear_book._svm.pairs import Pairs, Scan
from sklearn_linear_book._svm.problem import SVMProblem
from tests.support.svm_oracle import reference_optimum

pytestmark = pytest.mark.kernels


def clouds(n_rows, n_columns, n_classes, distance=2.0):
    rng = np.random.default_rng(0)
    y = rng.permutation(n_rows) % n_classes
    centres = distance / np.sqrt(n_columns) * rng.normal(size=(n_classes, n_columns))
    return centres[y] + rng.normal(size=(n_rows, n_columns)), y


def descent(**options):
    return CrammerSingerSVM(solver="coordinate", random_state=0, **options)


def rbf(X, gamma):
    return np.exp(-gamma * cdist(X, X, "sqeuclidean"))


def primal_and_dual(svm, gram, y):
    """Of a fit without an intercept, whose multipliers are feasible as they are."""
    R = np.zeros((len(y), len(svm.classes_)))
    R[svm.support_] = svm.dual_coef_.T
    is_own, f = np.eye(R.shape[1], dtype=bool)[y], gram @ R
    assert R[~is_own].max() <= 0 and R[is_own].max() <= svm.C * (1 + 1e-12)
    assert_allclose(R.sum(axis=1), 0, atol=1e-12 * svm.C)
    hinge = (f + ~is_own).max(axis=1) - f[is_own]
    return np.vdot(R, f) / 2 + svm.C * hinge.sum(), R[is_own].sum() - np.vdot(R, f) / 2


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("n_columns, density", [(1, 1), (70, 1), (300, 0.02)])
def test_rbf_is_within_its_bound_in_either_precision(container, n_columns, density):
    rng = np.random.default_rng(0)
    X = rng.standard_t(3, (101, n_columns)) * (rng.random((101, n_columns)) < density)
    gamma, rows = 3 / (density * n_columns), np.arange(101)
    kernel = KernelMatrix.of(container(X), Kernel("rbf", gamma, 3, 0.0), rows)
    assert_allclose(kernel.among(rows), rbf(X, gamma), rtol=1e-11, atol=1e-25)
    single = kernel.rbf.in_float32()
    values = single.as_columns()(single, None)
    assert values.dtype == np.float32
    assert (np.abs(values - rbf(X, gamma)) <= kernel.rbf.float32_error()[:, None]).all()


@pytest.mark.parametrize("degree", range(1, 8))
def test_polynomial_kernel_is_the_power(degree):
    X = clouds(9, 3, 2)[0]
    values = Kernel("poly", 0.5, degree, 1.5).against(X[:4])(sparse.csr_array(X))
    assert_allclose(values, (0.5 * X @ X[:4].T + 1.5) ** degree)


@pytest.mark.parametrize("n_support", [0, 1, 128, 129, 700])
def test_expansion_from_half_of_the_kernel_equals_the_product(n_support):
    X, rng = clouds(900, 2, 2)[0], np.random.default_rng(1)
    rows, r = rng.permutation(900), rng.normal(size=n_support)
    kernel = KernelMatrix.of(X, Kernel("rbf", 0.5, 3, 0.0), np.arange(900))
    values = kernel.expansion(rows[:n_support], r, rows[n_support:])
    assert_allclose(values, rbf(X, 0.5)[rows][:, rows[:n_support]] @ r, atol=1e-11)


def test_circulation_balances_every_class_and_raises_no_flow():
    rng = np.random.default_rng(0)
    flow = rng.random((9, 9)) * (rng.random((9, 9)) < 0.4) * (1 - np.eye(9))
    lower_to_circulation(kept := flow.copy())
    assert kept.any() and (kept >= 0).all() and (kept <= flow).all()
    assert_allclose(kept.sum(axis=0), kept.sum(axis=1), atol=1e-14)


def test_scan_finds_the_hinge_and_adds_each_rows_worst_violator():
    rng = np.random.default_rng(0)
    y, c, F = np.arange(60) % 12, rng.uniform(1, 2, 60), rng.normal(size=(60, 12))
    cost, b = rng.uniform(1, 2, (12, 12)) * (1 - np.eye(12)), rng.normal(size=12)
    problem = SVMProblem(F, y, c, cost, True)
    Q = 0.08 * rng.random((60, 12)) * (rng.random((60, 12)) < 0.3) * (cost[y] > 0)
    Q[problem.own] = -Q.sum(axis=1)
    scan = Scan.of(problem, F, b, Pairs.of(problem, Q), 0.0, seed=0)
    violation = F + b + cost[y] - (F + b)[problem.own][:, None]
    hinge, pairs = violation.max(axis=1), scan.pairs
    assert_allclose(scan.loss, c @ hinge)
    assert_allclose(scan.row_gaps, hinge - (Q * violation).sum(axis=1), atol=1e-14)
    assert_allclose(scan.imbalance, -c @ Q)
    assert_allclose(pairs.as_matrix(pairs.r, 12), -c[:, None] * Q)
    assert_array_equal(pairs.classes[pairs.starts[:-1]], y)
    has_pair = pairs.as_matrix(np.ones(len(pairs.r)), 12)
    assert has_pair[np.arange(60), violation.argmax(axis=1)].all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_cached_rows_give_way_to_blocks_and_are_never_overwritten(dtype):
    cache, rng = KernelCache(101, np.dtype(dtype), 30_001), np.random.default_rng(0)
    n_held = []
    for n_entries in (0, 500, 3000, 1000, 6000, len(cache.blocks)):
        cache.reserve_blocks(n_entries)
        cache.blocks[:n_entries] = -1
        new = rng.permutation(np.flatnonzero(cache.slots < 0))[:15]
        room = cache.admit(new)
        room[:] = new[: len(room), None]
        held = np.flatnonzero(cache.slots >= 0)
        assert (cache.rows[cache.slots[held]] == held[:, None]).all()
        assert (cache.blocks[:n_entries] == -1).all()
        n_held.append(len(held))
    assert n_held[:2] == [15, 30] and n_held[-1] == 0


@pytest.mark.parametrize("cache_size", [200, 0.4])
@pytest.mark.parametrize("n_columns, gamma", [(3, 0.3), (3, 30), (70, 0.01)])
@pytest.mark.parametrize("max_error", [0.05, 0], ids=["float32", "float64"])
def test_an_rbf_fit_ends_at_an_exact_objective_and_a_true_gap(
    max_error, n_columns, gamma, cache_size, monkeypatch, spy
):
    monkeypatch.setattr(kernel_scores, "_MAX_FLOAT32_ERROR", max_error)
    repeats = spy(kernel_scores.KernelScores, "_repeat_in_float64")
    X, y = clouds(300, n_columns, 5)
    svm = descent(kernel="rbf", gamma=gamma, fit_intercept=False, tol=1e-9)
    svm.set_params(cache_size=cache_size).fit(X, y)
    primal, dual = primal_and_dual(svm, rbf(X, gamma), y)
    assert_allclose(svm.objective_, primal, rtol=1e-12)
    assert_allclose(svm.duality_gap_, 1 - dual / primal, atol=1e-12)
    assert bool(repeats) == (max_error > 0)


def test_an_rbf_fit_that_is_cut_short_has_an_exact_objective_and_a_true_gap():
    X, y = clouds(300, 3, 4)
    svm = descent(kernel="rbf", gamma=0.3, fit_intercept=False, max_iter=2)
    with pytest.warns(ConvergenceWarning):
        svm.fit(X, y)
    primal, dual = primal_and_dual(svm, rbf(X, 0.3), y)
    assert_allclose(
        [svm.objective_, svm.duality_gap_], [primal, 1 - dual / primal], 1e-11
    )


@pytest.mark.parametrize("gamma, is_shared", [(0.1, False), (1e3, True)])
def test_classes_share_one_block_under_a_narrow_kernel(gamma, is_shared, spy):
    layouts = spy(WorkingSet, "layout")
    descent(kernel="rbf", gamma=gamma).fit(*clouds(400, 2, 12, distance=5))
    # The first round gives each row two classes. A narrow kernel soon gives it most.
    blocks, _ = layouts[-1 if is_shared else 0][0].layout()
    assert len(blocks) == (1 if is_shared else 12)


@pytest.mark.parametrize("kernel, shape", [("rbf", (4200, 2)), ("linear", (1500, 400))])
def test_threads_do_not_change_the_fit(kernel, shape):
    X, y = clouds(*shape, 3, distance=10)
    fits = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            fits.append(descent(kernel=kernel, tol=1e-3).fit(X, y))
    assert_array_equal(fits[0].dual_coef_, fits[1].dual_coef_)


def test_sweeps_return_to_the_interpreter_within_a_round(monkeypatch):
    """So that Ctrl-C is seen."""
    visits = []

    class Counted(coordinate.Sweeps):
        def run(self, *arguments):
            before, is_reached = self.n_visits, super().run(*arguments)
            visits.append(self.n_visits - before)
            return is_reached

    monkeypatch.setattr(coordinate, "Sweeps", Counted)
    svm = descent().fit(*clouds(1000, 10, 3, distance=1))
    assert len(visits) > svm.n_iter_
    assert max(visits) <= coordinate._VISITS_PER_CALL + 1001


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_units_beyond_float32_change_nothing(unit, container):
    X, y = clouds(60, 4, 3)
    optimum = reference_optimum(X, y, np.ones(60), 1 - np.eye(3), True)
    svm = descent(C=unit**-2).fit(container(unit * X), y)
    assert_allclose(svm.objective_ * unit**2, optimum, rtol=1e-5)


@pytest.mark.parametrize(
    "kernel, container, value",
    [
        ("linear", np.array, 1e30),
        ("linear", sparse.csr_array, 1e30),
        ("poly", np.array, 1e11),
    ],
)
def test_one_far_out_row_does_not_hide_the_others_from_float32(
    kernel, container, value
):
    X, y = clouds(200, 6, 3)
    objectives = []
    for X[0, 0] in (1e5, value):  # Either is so far out that the row costs nothing.
        svm = descent(kernel=kernel, gamma=0.1).fit(container(X), y)
        objectives.append(svm.objective_)
    assert_allclose(*objectives, rtol=1e-4)


@pytest.mark.parametrize("container", [np.asfortranarray, sparse.csc_array])
def test_a_callable_kernel_may_return_its_values_column_by_column(container):
    X, y = clouds(300, 3, 4)
    svm = descent(kernel=lambda A, B: container(A @ B.T), C=0.1, cache_size=0.3)
    optimum = descent(C=0.1).fit(X, y).objective_
    assert_allclose(svm.fit(X, y).objective_, optimum, rtol=2e-5)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_hard_margin_converges(kernel):
    X, y = clouds(60, 100, 3)
    hard, soft = (descent(kernel=kernel, C=C).fit(X, y) for C in (1e14, 1e3))
    assert_allclose(hard.objective_, soft.objective_, rtol=2e-5)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_sparse_rows_with_long_indices_and_empty_columns_equal_dense_ones(kernel):
    X, y = clouds(90, 300, 11, distance=20)
    X *= np.random.default_rng(1).random(X.shape) < 0.02
    X[:, ::3] = X[-2:] = 0
    held = sparse.csr_array(X)
    held.indices, held.indptr = (
        held.indices.astype(np.int64),
        held.indptr.astype(np.int64),
    )
    for part in (held.data, held.indices, held.indptr):
        part.flags.writeable = False
    options = {"kernel": kernel, "gamma": 0.1, "coef0": 1, "tol": 1e-10}
    expected = descent(**options).fit(X, y)
    svm = descent(**options).fit(held, y)
    assert_allclose(svm.objective_, expected.objective_, rtol=1e-9)
    assert_allclose(svm.decision_function(held), svm.decision_function(X), atol=1e-12)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_rows_of_zeros_predict_the_largest_class(kernel, container):
    X, y = container(np.zeros((9, 2))), [0, 0, 1, 1, 1, 1, 1, 2, 2]
    svm = descent(kernel=kernel).fit(X, y)
    assert svm.predict(X).tolist() == [1] * 9
    assert_allclose(svm.objective_, 8, rtol=1e-5)


def test_the_default_order_repeats_and_leaves_numpys_global_state_alone():
    X, y = clouds(200, 30, 4)
    before = np.random.get_state()[1:3]  # noqa: NPY002
    first, second = (CrammerSingerSVM(solver="coordinate").fit(X, y) for _ in range(2))
    assert_array_equal(first.coef_, second.coef_)
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002


@pytest.mark.parametrize("seed", range(4))
def test_rounding_between_copies_of_a_row_does_not_hold_the_gap_open(seed):
    rng = np.random.default_rng(seed)
    copies = rng.integers(1, 6, 12)
    X, y = rng.random((12, 30)), np.arange(12) % 3
    options = {"kernel": "rbf", "tol": 1e-11, "max_iter": 60}
    repeated = descent(**options).fit(X.repeat(copies, axis=0), y.repeat(copies))
    weighted = CrammerSingerSVM(solver="newton", **options).fit(X, y, copies)
    assert_allclose(repeated.objective_, weighted.objective_, rtol=1e-10)
