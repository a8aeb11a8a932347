"""Peers that cannot share our environment: each runs, and times its fit, in its own.

A Python peer is looked for in this interpreter, and then in each `.venv-*` folder.
"""

import json
import shutil
import subprocess
import sys
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_info

from ..timing import Peer

HERE = Path(__file__).parent
TOLERANCES = tuple(10.0**-k for k in range(2, 15))
PROBES = {
    "adelie": "import adelie",
    "intelex": "import sklearnex",
    "skglm": "import skglm",
    "scikit-learn": "from sklearn.linear_model import LogisticRegression; "
    "LogisticRegression(alpha=1)",  # new in 1.10
}
NAMES = {"scikit-learn": "scikit-learn 1.10", "intelex": "intelex"}


def _succeeds(command):
    return not subprocess.run(command, capture_output=True).returncode


@cache
def python_with(library):
    for python in [sys.executable, *HERE.parents[1].glob(".venv-*/bin/python")]:
        if _succeeds([python, "-P", "-c", PROBES[library]]):
            return [str(python), "-P"]
    print(f"Skipped {library}, which is not installed.", file=sys.stderr)
    return None


@cache
def _path_script(library):
    if library != "glmnet":
        python = python_with(library)
        return python and [*python, str(HERE / "lasso_path.py")]
    if shutil.which("Rscript") and _succeeds(["Rscript", "-e", "library(glmnet)"]):
        return ["Rscript", str(HERE / "lasso_path.R")]
    print("Skipped glmnet, which is not installed.", file=sys.stderr)
    return None


def allowed_threads():
    return max(library["num_threads"] for library in threadpool_info())


@cache
def _server(library):
    command = [*python_with(library), str(HERE / "fit_server.py")]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def logits(X, y, solvers):
    """`LogisticRegression` of scikit-learn 1.10 and of intelex, where installed."""
    folder = TemporaryDirectory()
    np.savez(Path(folder.name, "data"), X=X, y=y)

    def fit(library, module, solver, tol):
        server, options = _server(library), {"solver": solver, "tol": tol}
        request = [folder.name, module, options, allowed_threads()]
        server.stdin.write(json.dumps(request).encode() + b"\n")
        server.stdin.flush()
        return SimpleNamespace(**json.loads(server.stdout.readline()))

    kinds = [("scikit-learn", "sklearn", solver) for solver in solvers]
    return [
        Peer(f"{NAMES[library]} {solver}", partial(fit, library, module, solver))
        for library, module, solver in [*kinds, ("intelex", "sklearnex", "lbfgs")]
        if python_with(library)
    ]


def lasso_paths(names, X, y, family, alphas, **more):
    """The peers that are installed. A name is a library, and maybe its solver.

    With `folds`, each row's fold from 1 up, glmnet cross-validates the path. With
    `groups`, each group's first column, adelie fits a group lasso.
    """
    folder, peers = TemporaryDirectory(), []
    arrays = {"y": y, "alphas": alphas, "shape": X.shape, **more}
    if sparse.issparse(X):
        X = sparse.csc_array(X)
        arrays |= {"data": X.data, "indices": X.indices, "indptr": X.indptr}
    else:
        arrays["X"] = X.T
    for name, values in arrays.items():
        np.asarray(values, dtype=np.float64).tofile(Path(folder.name, name))

    @cache
    def server(command, solver):
        """It ends with its input, when the case is dropped."""
        arguments = [*command, folder.name, family, solver]
        pipe = subprocess.PIPE
        return subprocess.Popen(arguments, stdin=pipe, stdout=pipe, text=True)

    def fit(command, solver, tol):
        peer = server(tuple(command), solver)
        print(tol, allowed_threads(), file=peer.stdin, flush=True)
        if "done\n" not in peer.stdout:
            raise RuntimeError(f"The peer {solver} has ended without a result.")
        result = np.fromfile(Path(folder.name, "result"))
        beta = result[1:].reshape(
            -1, y.max() + 1 if family == "multinomial" else 1, X.shape[1] + 1
        )
        return SimpleNamespace(
            coefs=beta[..., 1:], intercepts=beta[..., 0], seconds=result[0]
        )

    for name in names:
        if command := _path_script(name.split()[0]):
            peers.append(
                Peer(
                    name, partial(fit, command, name.split()[-1]), tolerances=TOLERANCES
                )
            )
    if not peers:
        raise ModuleNotFoundError(f"install one of its peers: {', '.join(names)}")
    return peers
