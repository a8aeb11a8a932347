"""Whether the type of y puts its classes in an order."""

from .labels import as_column


def has_declared_order(y: object) -> bool:
    """Whether y is an ordered pandas categorical or a polars Enum."""
    dtype = getattr(as_column(y), "dtype", None)
    return bool(getattr(dtype, "ordered", False)) or type(dtype).__name__ == "Enum"
