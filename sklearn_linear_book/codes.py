"""Code matrices over {−1, 0, +1}: a row per class, a column per binary learner."""

from itertools import product
from math import ceil, log2
from numbers import Integral
from typing import Any

import numpy as np
from scipy.optimize import LinearConstraint, milp
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, check_scalar

from ._data.arrays import Array
from ._runtime.warn import warn
from ._validation.labels import listed

__all__ = ["DESIGNS", "check_code", "least_row_distance", "make_code"]

DESIGNS = (
    "auto",
    "ovr",
    "ovo",
    "ordinal",
    "exhaustive",
    "ternary",
    "dense",
    "sparse",
    "optimal",
)
MAX_COLUMNS = 50_000
MAX_OPTIMAL_CLASSES = 10


def make_code(
    design: str,
    n_classes: int,
    n_columns: int | None = None,
    random_state: int | np.random.RandomState | None = None,
) -> Array:
    """Build a code that needs no data.

    Parameters
    ----------
    design : str
        ``"ovr"`` (one against the rest), ``"ovo"`` (one against one), ``"ordinal"``
        (each cut in the order of the classes), ``"exhaustive"`` (every split in two),
        ``"ternary"`` (every split that may leave classes out), ``"dense"`` or
        ``"sparse"`` (the best of many random draws), ``"optimal"`` (the greatest
        least row distance, by integer programming), or ``"auto"`` (ternary up to
        four classes, else sparse).
    n_classes : int
        The number of rows.
    n_columns : int, default=None
        For ``"dense"`` and ``"optimal"`` (by default 10 log₂ K), and ``"sparse"`` and
        ``"auto"`` (15 log₂ K). It is capped at the number of distinct splits, except
        that ``"optimal"`` repeats splits to reach a number that is given.
    random_state : int, RandomState instance or None, default=None
        For the random designs.

    Returns
    -------
    code : ndarray of shape (n_classes, n_columns)

    Examples
    --------
    >>> from sklearn_linear_book.codes import make_code
    >>> make_code("ovo", 3)
    array([[-1, -1,  0],
           [ 1,  0, -1],
           [ 0,  1,  1]])
    """
    if design not in DESIGNS:
        raise ValueError(
            f"There is no design {design!r} that needs no data. Choose from {DESIGNS}."
        )
    K = int(check_scalar(n_classes, "n_classes", Integral, min_val=2))
    if design == "auto":
        design = "ternary" if K <= 4 and n_columns is None else "sparse"
    n_splits = 2 ** (K - 1) - 1
    n_partial_splits = (3**K - 2 ** (K + 1) + 1) // 2

    if design in ("dense", "sparse", "optimal"):
        is_sparse = design == "sparse"
        most = n_partial_splits if is_sparse else n_splits
        width = _wanted_columns(n_columns, K, 15 if is_sparse else 10)
        if design != "optimal" or n_columns is None:
            width = min(width, most)
        _require_few_columns(design, K, width)
        if design == "optimal":
            return _optimal(K, width)
        return _best_draw(K, width, most, is_sparse, check_random_state(random_state))

    width = {
        "ovr": K,
        "ovo": K * (K - 1) // 2,
        "ordinal": K - 1,
        "exhaustive": n_splits,
        "ternary": n_partial_splits,
    }[design]
    _require_few_columns(design, K, width)
    if n_columns not in (None, width):
        raise ValueError(
            f'The "{design}" code for {K} classes has {width} columns, not '
            f'{n_columns}. Drop n_columns, or use "dense", "sparse" or "optimal".'
        )
    if design == "ovr":
        return 2 * np.eye(K, dtype=int) - 1
    if design == "ovo":
        first, second = np.triu_indices(K, 1)
        return np.eye(K, dtype=int)[:, second] - np.eye(K, dtype=int)[:, first]
    if design == "ordinal":
        return 2 * np.tri(K, K - 1, -1, dtype=int) - 1
    return _all_splits(K, is_sparse=design == "ternary")


def least_row_distance(code: Any) -> float:
    """Return the least Hamming distance between two rows; a 0 entry counts ½.

    A code without zeros, of least distance d, corrects ⌊(d − 1) / 2⌋ wrong outputs.

    Parameters
    ----------
    code : array-like of shape (n_classes, n_columns)

    Returns
    -------
    distance : float

    Examples
    --------
    >>> from sklearn_linear_book.codes import least_row_distance, make_code
    >>> least_row_distance(make_code("exhaustive", 4))
    4.0
    """
    return float(_row_distances(_entries(code).astype(float)).min())


def check_code(code: Any, classes: Any) -> Array:
    """Return a code as an integer array, or say why it cannot be decoded.

    Parameters
    ----------
    code : array-like of shape (n_classes, n_columns)
    classes : array-like of shape (n_classes,)
        The label of each row.

    Returns
    -------
    code : ndarray of shape (n_classes, n_columns)
    """
    code, classes = _entries(code), np.asarray(classes)
    if len(code) != len(classes):
        raise ValueError(
            f"The code has shape {code.shape}, but needs one row for each of the "
            f"{len(classes)} classes {listed(classes)}."
        )
    if code.min() == 0:
        raise ValueError(
            "The code has only 0 and 1, but 0 means that a class is left out. "
            "Pass 2 * code - 1."
        )
    if not (is_two_sided := two_sided(code)).all():
        raise ValueError(
            f"Column {is_two_sided.argmin()} of the code is one-sided. Give it a +1 "
            "and a -1, or drop it."
        )
    if len(pairs := _unopposed(code)):
        raise ValueError(
            f"No column of the code opposes the classes {listed(classes[pairs[0]])}. "
            "Add one with +1 for one of them and -1 for the other."
        )
    return code


def two_sided(code: Array) -> Array:
    """A mask of the columns that hold both a +1 and a −1."""
    return (code.max(axis=0) > 0) & (code.min(axis=0) < 0)


def _entries(code: Any) -> Array:
    """The code as an integer matrix, after a check of its shape and values."""
    code = np.asarray(code)
    if code.ndim != 2 or len(code) < 2 or code.shape[1] == 0:
        raise ValueError(
            f"The code has shape {code.shape}, but must be a matrix with one row per "
            "class and one column per learner."
        )
    if not np.isin(code, (-1, 0, 1)).all():
        raise ValueError("The code may hold only -1, 0 and 1. Take its signs.")
    return code.astype(int)


def _unopposed(code: Array) -> Array:
    """The pairs of classes to which no column gives opposite signs."""
    opposed = (code > 0).astype(np.float32) @ (code < 0).astype(np.float32).T
    return np.argwhere(np.triu(opposed + opposed.T == 0, 1))


def _row_distances(codes: Array) -> Array:
    """Σ_l (1 − M_kl M_ml) / 2 for each pair of rows, in one code or a stack."""
    first, second = np.triu_indices(codes.shape[-2], 1)
    return (codes.shape[-1] - (codes @ codes.mT)[..., first, second]) / 2


def _wanted_columns(n_columns: int | None, K: int, per_bit: int) -> int:
    if n_columns is None:
        return ceil(per_bit * log2(K))
    check_scalar(n_columns, "n_columns", Integral, min_val=1)
    if n_columns < log2(K):
        raise ValueError(
            f"n_columns={n_columns} cannot tell {K} classes apart. Use at least "
            f"{ceil(log2(K))}."
        )
    return int(n_columns)


def _require_few_columns(design: str, K: int, width: int) -> None:
    if width > MAX_COLUMNS:
        count = (
            f"{width:,}" if width < 10**15 else f"over 10^{int(log2(width) * 0.301)}"
        )
        raise ValueError(
            f'The "{design}" code for {K} classes has {count} columns; the limit is '
            f'{MAX_COLUMNS:,}. Use "sparse", which has {ceil(15 * log2(K))}.'
        )


def _all_splits(K: int, is_sparse: bool) -> Array:
    entries = (-1, 0, 1) if is_sparse else (-1, 1)
    return _distinct_splits(np.array(list(product(entries, repeat=K))).T)


def _distinct_splits(columns: Array) -> Array:
    """The two-sided columns, without any that repeats or negates an earlier one."""
    columns = columns[:, two_sided(columns)]
    first_sign = columns[(columns != 0).argmax(axis=0), np.arange(columns.shape[1])]
    first_seen: dict[bytes, int] = {}
    for place, column in enumerate((columns * first_sign).T.astype(np.int8)):
        first_seen.setdefault(column.tobytes(), place)
    return columns[:, list(first_seen.values())]


def _best_draw(
    K: int, width: int, n_splits: int, is_sparse: bool, rng: np.random.RandomState
) -> Array:
    """Of many random codes, the one whose closest rows are furthest apart.

    Each code is drawn from one pool of distinct splits. A tie goes to the code with the
    fewest pairs of rows at that distance.
    """
    if width == n_splits:
        return _all_splits(K, is_sparse)
    entries = (-1, 0, 0, 1) if is_sparse else (-1, 1)
    pool = np.empty((K, 0), dtype=int)
    while pool.shape[1] < max(width + 1, min(4 * width, n_splits // 2)):
        pool = _distinct_splits(np.hstack([pool, rng.choice(entries, (K, 4 * width))]))
    # Large codes get fewer draws, which bounds the work.
    n_draws = int(np.clip(3e8 / (K * K * width + 2000 * width), 5, 200))
    draws = rng.random_sample((n_draws, pool.shape[1])).argsort(axis=1)[:, :width]
    distances = _row_distances(pool.T.astype(np.float32)[draws].mT)
    least = distances.min(axis=1)
    n_closest = (distances == least[:, None]).sum(axis=1)
    for draw in draws[np.lexsort((n_closest, -least))]:
        if not len(_unopposed(pool[:, draw])):
            return pool[:, draw]
    # No draw opposed every pair of classes. The binary digits of a number for each
    # class do, so they become the first columns.
    bits = rng.permutation(K)[:, None] >> np.arange(ceil(log2(K))) & 1
    return _distinct_splits(np.hstack([2 * bits - 1, pool]))[:, :width]


def _optimal(K: int, width: int) -> Array:
    """The `width` splits that keep every two rows furthest apart."""
    if K > MAX_OPTIMAL_CLASSES:
        raise ValueError(
            f'The "optimal" code is NP-hard, and limited to {MAX_OPTIMAL_CLASSES} '
            f'classes; there are {K}. Use "dense".'
        )
    splits = _all_splits(K, is_sparse=False)
    best, distance, is_proven = None, 0.0, False
    # A repeated split is taken only where that raises the distance.
    for most_copies in (1, width) if width <= splits.shape[1] else (width,):
        copies, is_proven = _most_distant(splits, width, most_copies)
        if copies is not None:
            code = splits.repeat(copies, axis=1)
            if (own := least_row_distance(code)) > distance:
                best, distance = code, own
        if best is not None and distance == _distance_bound(K, width):
            return best
    if not is_proven:
        warn(
            f"The search stopped before it proved a code of {width} columns optimal; "
            "this is the best that it found. Try another n_columns.",
            ConvergenceWarning,
        )
    if best is None:
        n_splits = splits.shape[1]
        best = _best_draw(
            K, min(width, n_splits), n_splits, False, check_random_state(0)
        )
    return best[:, np.arange(width) % best.shape[1]]


def _most_distant(
    splits: Array, width: int, most_copies: int
) -> tuple[Array | None, bool]:
    """Choose how many copies of each split maximise d, the least distance of rows.

    Returns the best numbers of copies that were found, if any, and whether they are
    proven optimal.
    """
    K, n_splits = splits.shape
    first, second = np.triu_indices(K, 1)
    separates = splits[first] != splits[second]
    is_split = np.append(np.ones(n_splits), 0.0)  # The last variable is d.
    result = milp(
        c=is_split - 1,
        integrality=np.ones_like(is_split),
        bounds=(
            1 - is_split,
            np.where(is_split, most_copies, _distance_bound(K, width)),
        ),
        constraints=[
            LinearConstraint(np.column_stack([separates, -np.ones(len(first))]), lb=0),
            LinearConstraint(is_split, width, width),
        ],
        options={"node_limit": 2000, "mip_rel_gap": 0},
    )
    copies = None if result.x is None else result.x[:-1].round().astype(int)
    return copies, result.status == 0


def _distance_bound(K: int, width: int) -> int:
    """An upper bound on the least distance of rows, by Plotkin's argument.

    A parity column raises an odd distance by one. An odd bound is therefore lowered if
    the bound for one more column would not allow that.
    """
    # A column separates at most this many pairs of classes.
    per_column = (K // 2) * (K - K // 2)
    n_pairs = K * (K - 1) // 2
    bound = width * per_column // n_pairs
    return bound - (bound % 2 == 1 and bound + 1 > (width + 1) * per_column // n_pairs)
