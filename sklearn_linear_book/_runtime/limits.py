"""Sizes past which a fit is refused before it allocates."""

# A dense square matrix of this side takes 3.2 GB, and a fit holds a few at once.
MAX_SIDE = 20_000
MAX_ENTRIES = MAX_SIDE**2


def require_side(side: int, what: str, advice: str) -> None:
    if side > MAX_SIDE:
        raise ValueError(
            f"{what} would be {side:,} x {side:,} ({8e-9 * side**2:,.1f} GB); the "
            f"limit is {MAX_SIDE:,} x {MAX_SIDE:,}. {advice}"
        )


def require_entries(shape: tuple[int, int], what: str, advice: str) -> None:
    if shape[0] * shape[1] > MAX_ENTRIES:
        raise ValueError(
            f"{what} would be {shape[0]:,} x {shape[1]:,}; the limit is "
            f"{MAX_ENTRIES:,} entries. {advice}"
        )


def require_columns(n_columns: int, name: str = "X") -> None:
    """Refuse a huge width, which a sparse matrix can claim without using memory."""
    if n_columns > MAX_ENTRIES:
        raise ValueError(
            f"{name} has {n_columns:,} columns; the limit is {MAX_ENTRIES:,}, since a "
            "model keeps a weight for each. Number only the columns that are in use, "
            "or hash into fewer."
        )
