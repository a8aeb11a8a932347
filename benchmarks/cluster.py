"""Fits on Dask, and on data larger than memory, with two local worker processes."""

import tempfile
import tracemalloc
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from sklearn_linear_book import CrammerSingerSVM, FisherLDA, LeastSquares, NewtonLogit

from . import datasets
from .peers import dask_ml
from .tables import print_header, print_line
from .timing import Case, Group, best_time, fit_of, timed

TRUTH = np.random.default_rng(0).standard_normal(50) / 8


@contextmanager
def two_workers(memory_limit="8GB"):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, memory_limit=memory_limit, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def chunk(n_rows, seed):
    """Correlated columns, then the label."""
    X, _, rng = datasets.gaussian_columns(n_rows, len(TRUTH), 0.9, seed=seed)
    return np.column_stack([X, rng.random(n_rows) < expit(X @ TRUTH)])


def five_classes(n_rows, seed):
    X, _, rng = datasets.gaussian_columns(n_rows, len(TRUTH), 0.9, seed=seed)
    scores = X @ np.random.default_rng(0).standard_normal((len(TRUTH), 5)) / 4
    return np.column_stack([X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)])


def on_workers(n_rows, chunk=chunk, rows_per_chunk=250_000):
    import dask
    import dask.array as da
    from distributed import wait

    shape = (min(rows_per_chunk, n_rows // 2), len(TRUTH) + 1)
    table = da.concatenate(
        [
            da.from_delayed(dask.delayed(chunk)(shape[0], seed), shape, float)
            for seed in range(n_rows // shape[0])
        ]
    )
    X = table[:, :-1].map_blocks(np.ascontiguousarray, dtype=float)
    X, y = dask.persist(X, table[:, -1].astype(int))
    wait([X, y])
    return X, y


def objective(X, y, model):
    coef = np.ravel(model.coef_)
    z = X @ coef + float(np.ravel(model.intercept_)[0])
    return float((np.logaddexp(0, z) - y * z).sum().compute()) + coef @ coef / 2


def logit():
    with ExitStack() as resources:
        resources.enter_context(two_workers())
        X, y = on_workers(4_000_000)
        peers = [dask_ml.logit(X, y)]
        optimum = objective(X, y, NewtonLogit(tol=1e-12).fit(X, y))
        ours, judge = fit_of(NewtonLogit(), X, y), partial(objective, X, y)
        return Case(ours, peers, judge, optimum, resources=resources.pop_all())


GROUPS = {"dask-logit": Group({"Logit on Dask, 4,000,000 × 50": logit})}


def scaling():
    """Ten times the rows should cost at most twelve times the time."""
    print_header("Model", "Data", "400,000 rows (s)", "4,000,000 rows (s)", "Ratio")
    with two_workers():
        sizes = [on_workers(400_000), on_workers(4_000_000)]
        _print_scaling("Dask", sizes)  # first, since gathering moves the chunks
        sizes = [(X.compute().copy(), y.compute()) for X, y in sizes]
    _print_scaling("memory", sizes)


def _print_scaling(place, sizes):
    for model in (NewtonLogit(), LeastSquares(), FisherLDA()):
        small, large = (best_time(fit_of(model, *data)) for data in sizes)
        times = (f"{small:.3f}", f"{large:.3f}", f"{large / small:.1f}")
        print_line(type(model).__name__, place, *times)


def svm():
    """Dask should take at most four times as long, and the client stay as small."""
    columns = "Rows|Dask (s)|Memory (s)|Ratio|Client's added peak (MB)|Duality gap"
    print_header(*columns.split("|"))
    for n_rows in (200_000, 2_000_000):
        with two_workers():
            X, y = on_workers(n_rows, five_classes)
            fit = fit_of(CrammerSingerSVM(), X, y)
            tracemalloc.start()
            gap, peak = fit().duality_gap_, tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            on_dask = timed(fit)[0]
            X, y = X.compute().copy(), y.compute()
        in_memory = best_time(fit_of(CrammerSingerSVM(), X, y))
        times = (f"{t:.1f}" for t in (on_dask, in_memory, on_dask / in_memory))
        print_line(f"{n_rows:,}", *times, f"{peak / 1e6:.0f}", f"{gap:.0e}")


def _write(folder, seed):
    names = [*(f"x{j}" for j in range(len(TRUTH))), "target"]
    frame = pd.DataFrame(chunk(50_000, seed), columns=names)
    frame.to_parquet(
        f"{folder}/{seed:04}.parquet", compression=None, use_dictionary=False
    )


def parquet():
    """Files four times the size of the two workers' memory limits together."""
    import dask.dataframe as dd

    limit, n_files = 800e6, 320
    with tempfile.TemporaryDirectory() as folder, two_workers(int(limit)) as client:
        client.gather(client.map(partial(_write, folder), range(n_files)))
        frame = dd.read_parquet(folder)
        workers = set(client.scheduler_info()["workers"])
        seconds, model = timed(
            fit_of(NewtonLogit(), frame.drop(columns="target"), frame["target"])
        )
        restarts = len(workers - set(client.scheduler_info()["workers"]))
    size, error = n_files * 50_000 * 51 * 8, np.abs(model.coef_ - TRUTH).max()
    print_header(
        "Data (GB)", "Workers' limit (GB)", "Fit (s)", "Restarts", "Largest error"
    )
    print_line(
        f"{size / 1e9:.1f}", 2 * limit / 1e9, f"{seconds:.0f}", restarts, f"{error:.4f}"
    )
