"""For the tests and the docstring examples alike."""

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def seed_the_global_generator():
    """An estimator with `random_state=None` draws from it."""
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")
