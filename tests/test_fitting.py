"""What surrounds a fit: callbacks, failures, threads and start-up."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.callback import ProgressBar
from sklearn.datasets import load_iris, load_wine, make_classification
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

import sklearn_linear_book as book

X, y = load_iris(return_X_y=True)
ITERATIVE = [
    book.NewtonLogit(),
    book.SoftmaxMarginClassifier(),
    book.CrammerSingerSVM(solver="newton"),
    book.CrammerSingerSVM(solver="coordinate", kernel="rbf", random_state=0),
]


class Watcher:
    def __init__(self, action=lambda seen: False):
        self.action, self.scores = action, []

    def setup(self, estimator, context): ...

    def teardown(self, estimator, context): ...

    def on_fit_task_begin(self, estimator, context): ...

    def on_fit_task_end(self, estimator, context, *, X=None, fitted_estimator=None):
        if context.task_name == "iteration":
            self.scores.append(fitted_estimator.decision_function(X))
            return self.action(len(self.scores))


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


def test_import_is_light_and_small_fits_compile_nothing():
    program = """
import sys, sklearn_linear_book as book
assert not {"cvxpy", "imblearn", "numba", "dask", "matplotlib"} & set(sys.modules)
from sklearn.datasets import load_iris
for kind in [book.NewtonLogit, book.FisherLDA, book.CrammerSingerSVM,
             book.ECOCClassifier, book.RescaledClassifier]:
    kind().fit(*load_iris(return_X_y=True))
book.CrammerSingerSVM(kernel="rbf").fit(*load_iris(return_X_y=True))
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
