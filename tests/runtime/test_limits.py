"""Past a size limit the refusal comes before the allocation, and names a way out."""

import subprocess
import sys

import pytest

PROGRAM = """
import resource
import numpy as np
from scipy import sparse
from sklearn_linear_book import *

resource.setrlimit(resource.RLIMIT_AS, (3 * 2**30, 3 * 2**30))
wide = sparse.random_array((30_000, 100_000), density=1e-4, format="csr", rng=0)
tall = np.random.default_rng(0).normal(size=(1_000_000, 3))
two, ids = np.arange(30_000) % 2, np.arange(1_000_000)
for call in [
    lambda: NewtonLogit(solver="cholesky").fit(wide, two),
    lambda: NewtonLogit(C=np.inf, firth=True).fit(wide, two),
    lambda: SoftmaxMarginClassifier(solver="cholesky").fit(wide, two),
    lambda: GeneralizedLinearModel(solver="cholesky").fit(wide, two),
    lambda: LeastSquares().partial_fit(wide, two),
    lambda: FisherLDA().fit(wide, two),
    lambda: ECOCClassifier(FisherLDA()).fit(wide, two),
    lambda: CrammerSingerSVM(solver="newton").fit(wide, two),
    lambda: CrammerSingerSVM(solver="cvxpy").fit(wide, two),
    lambda: CrammerSingerSVM(kernel="rbf", solver="cvxpy").fit(tall, ids % 2),
    lambda: CrammerSingerSVM(kernel="rbf", solver="newton").fit(tall, ids % 2),
    lambda: CrammerSingerSVM(kernel="rbf").fit(tall, ids % 2),
    lambda: NewtonLogit().fit(tall, ids),
    lambda: ECOCClassifier().fit(tall, ids),
]:
    try:
        call()
        print("fitted")
    except ValueError as error:
        print(error)
"""
WAYS_OUT = ['"cg"', "finite C", '"cg"', '"cg"', '"cg"', "TruncatedSVD", "TruncatedSVD"]
WAYS_OUT += ['"coordinate"'] * 2 + ["Nystroem"] * 3 + ["an ID"] * 2


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs an address-space limit")
def test_refusals_under_a_memory_limit(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each thread reserves addresses
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    for message, way_out in zip(output.splitlines(), WAYS_OUT, strict=True):
        assert way_out in message
