"""What surrounds a fit: callbacks, failures, threads and start-up."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.callback import ProgressBar
from sklearn.datasets import load_iris, load_wine, make_classification
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

import sklearn_linear_book as book
from sklearn_linear_book._runtime import threads
from sklearn_linear_book._runtime.threads import borrow_blas_threads, thread_map
from tests.support.callbacks import Watcher

X, y = load_iris(return_X_y=True)
ITERATIVE = [
    book.NewtonLogit(),
    book.NewtonLogit(l1_ratio=1),
    book.SoftmaxMarginClassifier(),
    book.OrdinalLogit(),
    book.CrammerSingerSVM(solver="newton"),
    book.CrammerSingerSVM(solver="coordinate", kernel="rbf", random_state=0),
]


def interrupt(seen):
    raise KeyboardInterrupt


@pytest.mark.parametrize("model", ITERATIVE, ids=repr)
def test_callbacks_see_each_iterate_and_can_stop(model):
    watcher = Watcher()
    model = (
        clone(model).set_params(store_iterates=True).set_callbacks(watcher).fit(X, y)
    )
    assert len(watcher.scores) == model.n_iter_ == len(model.history_["coef"])
    assert_allclose(watcher.scores[-1], model.decision_function(X), atol=1e-12)
    model.set_callbacks(Watcher(lambda seen: seen == 2)).fit(X, y)
    assert (model.n_iter_, model.converged_) == (2, False)


def test_progress_bar(capsys):
    book.NewtonLogit().set_callbacks(ProgressBar()).fit(X, y)
    assert "100%" in capsys.readouterr().out


@pytest.mark.parametrize("model", ITERATIVE, ids=repr)
def test_interrupted_fit_leaves_the_old_model_or_none(model):
    model = clone(model).set_callbacks(Watcher(interrupt))
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = model.set_callbacks().fit(X, y).decision_function(X)
    with pytest.raises(KeyboardInterrupt):
        model.set_callbacks(Watcher(interrupt)).fit(*load_wine(return_X_y=True))
    assert_array_equal(model.decision_function(X), before)


@pytest.mark.parametrize("model", [book.NewtonLogit(), book.FisherLDA()], ids=repr)
def test_threads_do_not_change_the_model(model):
    X, y = make_classification(
        60_000, 30, n_informative=10, n_classes=3, random_state=0
    )
    limits = threadpool_info()
    with threadpool_limits(1):
        expected = clone(model).fit(X, y).coef_
    assert_array_equal(clone(model).fit(X, y).coef_, expected)
    with ThreadPoolExecutor(3) as pool:
        for fitted in pool.map(lambda _: clone(model).fit(X, y), range(6)):
            assert_array_equal(fitted.coef_, expected)
    assert threadpool_info() == limits


@pytest.mark.slow
def test_search_in_processes_equals_the_serial_one():
    X, y = make_classification(30_000, 40, random_state=0)
    serial, parallel = (
        GridSearchCV(book.NewtonLogit(), {"C": [0.001, 1]}, cv=2, n_jobs=n_jobs)
        .set_params(scoring="neg_log_loss")
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for n_jobs in (1, 2)
    )
    assert_allclose(serial, parallel, rtol=1e-12)


@pytest.mark.slow
def test_import_is_light_and_no_fit_needs_numba():
    """The tests' package `sparse` installs numba, but our users need not have it."""
    program = """
import sys, sklearn_linear_book as book
assert not {"cvxpy", "imblearn", "numba", "dask", "matplotlib"} & set(sys.modules)
from sklearn.datasets import load_iris
for kind in [book.NewtonLogit, book.FisherLDA, book.CrammerSingerSVM,
             book.ECOCClassifier, book.RescaledClassifier]:
    kind().fit(*load_iris(return_X_y=True))
from scipy.sparse import csr_array
X, y = load_iris(return_X_y=True)
for model in [book.NewtonLogit(l1_ratio=1), book.CrammerSingerSVM(solver="newton"),
              book.CrammerSingerSVM(solver="coordinate"),
              book.CrammerSingerSVM(solver="coordinate", kernel="rbf")]:
    model.fit(X, y).fit(csr_array(X), y)
book.regularization_path(book.NewtonLogit(), X.repeat(400, 0), y.repeat(400) == 1)
print("numba" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output == "False\n"


def test_a_callback_or_max_iter_can_end_a_fit_at_any_iteration():
    X, y = make_classification(6000, n_informative=9, n_classes=4, random_state=0)
    for last in range(1, book.NewtonLogit().fit(X, y).n_iter_):
        watcher = Watcher(last.__eq__)
        stopped = book.NewtonLogit().set_callbacks(watcher).fit(X, y)
        with pytest.warns(ConvergenceWarning):
            limited = book.NewtonLogit(max_iter=last).fit(X, y)
        assert stopped.n_iter_ == limited.n_iter_ == last
        loss = log_loss(y, stopped.predict_proba(X), normalize=False)
        assert_allclose(limited.objective_, loss + (stopped.coef_**2).sum() / 2, 1e-12)


@pytest.mark.parametrize("callbacks", [(), (ProgressBar(),)], ids=["bare", "bar"])
@pytest.mark.parametrize("model", [*ITERATIVE, book.GeneralizedLinearModel()], ids=repr)
def test_weights_under_metadata_routing(model, callbacks):
    weight = 1 + np.arange(150) % 3
    expected = clone(model).fit(X, y, weight).objective_
    with sklearn.config_context(enable_metadata_routing=True):
        model = clone(model).set_callbacks(*callbacks).fit(X, y, weight)
    assert model.objective_ == expected


def blas_threads():
    return max(
        lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"
    )


def test_a_fit_in_a_worker_thread_keeps_to_the_main_threads_limit():
    def fit():
        with borrow_blas_threads():
            seen = list(
                thread_map(lambda _: (threading.get_ident(), blas_threads()), range(20))
            )
        return len({thread for thread, _ in seen}) * max(n for _, n in seen)

    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        assert pool.submit(fit).result() <= 2
        assert blas_threads() == 2


@pytest.mark.parametrize("sees_another_blas", [False, True])
@pytest.mark.parametrize(
    "openmp_limit, variable, expected",
    [(8, "", 4), (8, "2", 2), (3, "", 3), (1, "", 1)],
)
def test_threads_beside_apples_accelerate(
    openmp_limit, variable, expected, sees_another_blas, monkeypatch
):
    visible = ThreadpoolController().select(
        user_api="blas" if sees_another_blas else []
    )
    openmp = SimpleNamespace(
        lib_controllers=[SimpleNamespace(num_threads=openmp_limit)]
    )
    monkeypatch.setattr(threads, "_blas", lambda: visible)
    monkeypatch.setattr(threads, "_openmp", lambda: openmp)
    monkeypatch.setattr(threads, "_numpy_uses_accelerate", lambda: True)
    monkeypatch.setattr(threads.joblib, "cpu_count", lambda: 4)
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", variable)
    together = threading.Barrier(expected, timeout=60)

    def meet(_):
        together.wait()
        return threading.get_ident()

    with borrow_blas_threads():
        assert len(set(thread_map(meet, range(24)))) == expected


def test_passing_over_extension_modules_misses_no_thread_pool():
    ours, theirs = (
        {library.filepath for library in controller().lib_controllers}
        for controller in (threads._Controller, ThreadpoolController)
    )
    assert ours == theirs


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_process_forked_during_a_fit_can_fit():
    program = """
import os, signal, numpy as np, sklearn_linear_book as book
from threadpoolctl import threadpool_info, threadpool_limits
from tests.support.callbacks import Watcher
X = np.random.default_rng(0).normal(size=(100_000, 20))
threadpool_limits(2)
limits = threadpool_info()
def fork(seen):
    if not os.fork():
        signal.alarm(60)
        is_right = book.NewtonLogit().fit(X, X[:, 0] > X[::-1, 1]).converged_
        os._exit(0 if is_right and threadpool_info() == limits else 1)
    print(os.wait()[1])
    return True
book.NewtonLogit().set_callbacks(Watcher(fork)).fit(X, X[:, 0] > X[::-1, 1])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "0\n"
