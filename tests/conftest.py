import pytest

from benchmarks import datasets
from sklearn_linear_book._runtime.fast_paths import FastPath, turned_off


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The quick tier needs no outside data, so a test that reads some is slow."""
    for item in items:
        if "real" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def real():
    """The loaders of real data sets; skips the test where there are none."""
    try:
        datasets.data_file("")
    except datasets.MissingData as reason:
        pytest.skip(str(reason))
    return datasets


@pytest.fixture
def spy(monkeypatch):
    """Watch a function or method. Gives a list that gets each call's arguments."""

    def watch(owner, name):
        function, calls = getattr(owner, name), []

        def wrapper(*arguments):
            calls.append(arguments)
            return function(*arguments)

        monkeypatch.setattr(owner, name, wrapper)
        return calls

    return watch


@pytest.fixture
def by_newtons_loop():
    """Small paths take the routes of large ones."""
    with turned_off(FastPath.CONTINUATION):
        yield


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "threads_per_worker": 1}
    # Even without a dashboard, the scheduler would take a fixed port for its pages.
    options |= {
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with LocalCluster(n_workers=2, **options) as cluster:
        yield cluster


@pytest.fixture
def on_cluster(cluster):
    from distributed import Client

    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)  # the last test may have killed one
        yield client
