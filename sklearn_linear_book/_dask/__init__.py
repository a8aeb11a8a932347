"""Training and prediction on Dask collections.

These modules import Dask, which is optional, so the rest of the package imports them
only once it has been given a Dask collection.
"""
