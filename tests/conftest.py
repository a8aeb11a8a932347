import pytest

from benchmarks import datasets


@pytest.fixture(scope="session")
def real():
    """The loaders of real data sets; skips the test where there are none."""
    try:
        datasets.data_file("")
    except datasets.MissingData as reason:
        pytest.skip(str(reason))
    return datasets
