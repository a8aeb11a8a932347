"""A lasso path by adelie, skglm or scikit-learn; a script for `external.py` to run.

Each line of its input has a tolerance and a number of threads. For each, it writes the
seconds, and then each strength's intercept and weights, class by class.
"""

import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits


def by_adelie(X, y, family, alphas, tol, n_threads, groups=None):
    import adelie

    matrix = adelie.matrix.sparse if sparse.issparse(X) else adelie.matrix.dense
    state = adelie.grpnet(
        matrix(X, n_threads=n_threads),
        getattr(adelie.glm, family)(y),
        groups=None if groups is None else groups.astype(int),
        lmda_path=alphas / len(y),
        tol=tol,
        irls_tol=tol,
        early_exit=False,
        n_threads=n_threads,
        progress_bar=False,
    )
    return np.column_stack([state.intercepts, state.betas.toarray()])


def by_scikit_learn(X, y, family, alphas, tol, solver):
    from sklearn.linear_model import LogisticRegression, lasso_path

    if family == "gaussian":  # it fits no intercept
        mean = X.mean(axis=0)
        options = {"alphas": alphas / len(y), "tol": tol, "max_iter": 100_000}
        coefs = lasso_path(X - mean, y - y.mean(), **options)[1].T
        return np.column_stack([y.mean() - coefs @ mean, coefs])
    model = LogisticRegression(l1_ratio=1, solver=solver, tol=tol, warm_start=True)
    fits = (model.set_params(alpha=a, max_iter=1000).fit(X, y) for a in alphas)
    return [np.column_stack([fit.intercept_, fit.coef_]) for fit in fits]


def by_skglm(X, y, family, alphas, tol, solver):
    from skglm import SparseLogisticRegression

    model = SparseLogisticRegression(tol=tol, max_iter=1000, warm_start=True)
    fits = (model.set_params(alpha=alpha / len(y)).fit(X, y) for alpha in alphas)
    return [np.append(fit.intercept_, fit.coef_) for fit in fits]


def main(folder, family, solver):
    data = {file.name: np.fromfile(file) for file in Path(folder).iterdir()}
    shape = tuple(data["shape"].astype(int))
    if "X" in data:
        X = data["X"].reshape(shape, order="F")
    else:
        arrays = (
            data["data"],
            *(data[k].astype(np.int32) for k in ("indices", "indptr")),
        )
        X = sparse.csc_matrix(arrays, shape)
    is_warm = False  # The first run also imports, and skglm compiles.
    for tol, n_threads in map(str.split, sys.stdin):
        fit, option = by_skglm if solver == "skglm" else by_scikit_learn, solver
        if solver == "adelie":
            fit, option = partial(by_adelie, groups=data.get("groups")), int(n_threads)
        with threadpool_limits(int(n_threads)):
            for _ in range(1 if is_warm else 2):
                start = time.perf_counter()
                beta = fit(X, data["y"], family, data["alphas"], float(tol), option)
                seconds, is_warm = time.perf_counter() - start, True
        np.append(seconds, beta).tofile(Path(folder, "result"))
        print("done", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # loose tolerances are tried on purpose
    main(*sys.argv[1:])
