"""The fits of the real tables, as the cases of a test."""

import pytest

from benchmarks import datasets


def fits_of(*families):
    """Run a test for each `fit` of those families. Without the data it is skipped."""
    try:
        fits = [fit for fit in datasets.table_fits() if fit["family"] in families]
    except datasets.MissingData:
        fits = []
    names = [f"{fit['table']}-{fit['target']}" for fit in fits]
    return pytest.mark.parametrize("fit", fits, ids=names)
