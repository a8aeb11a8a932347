from types import SimpleNamespace

import numpy as np
from scipy import sparse

from ..timing import Peer


def _train(X, y, options):
    from liblinear.liblinearutil import train

    model = train(y, X, f"{options} -q")
    n_rows = 1 if model.nr_class == 2 and "-s 4" not in options else model.nr_class
    width = model.nr_feature + (model.bias >= 0)
    weights = np.ctypeslib.as_array(model.w, (width, n_rows)).T.copy()
    return weights, model.get_labels()


def logit(X, y):
    X = sparse.csr_matrix(X)  # its own input format, converted outside the timing

    def fit(tol):
        weights, labels = _train(X, y, f"-s 0 -B 1 -R -e {tol}")
        weights *= 1 if labels[0] == 1 else -1
        return SimpleNamespace(coef_=weights[:, :-1], intercept_=weights[:, -1])

    return Peer("LIBLINEAR", fit)


def crammer_singer(X, y):
    X = sparse.csr_matrix(X)

    def fit(tol):
        weights, labels = _train(X, y, f"-s 4 -e {tol}")
        return SimpleNamespace(coef_=weights[np.argsort(labels)], intercept_=0.0)

    return Peer("LIBLINEAR", fit)
