"""Standard errors, tests and intervals for a fitted linear model."""

from ._summary import summary
from ._table import Summary

__all__ = ["Summary", "summary"]
