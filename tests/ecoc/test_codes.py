from itertools import combinations, combinations_with_replacement

import numpy as np
import pytest

from sklearn_linear_book.codes import check_code, least_row_distance, make_code


def assert_decodable(code):
    assert ((code == 1).any(axis=0) & (code == -1).any(axis=0)).all()
    assert all((a * b == -1).any() for a, b in combinations(code, 2))


def assert_distinct_columns(code):
    assert len({tuple(column) for column in np.hstack([code, -code]).T}) == 2 * len(
        code.T
    )


@pytest.mark.parametrize(
    "design, n_classes, n_columns",
    [
        ("ovr", 5, 5),
        ("ovo", 5, 10),
        ("ordinal", 5, 4),
        ("exhaustive", 5, 15),
        ("ternary", 5, 90),
        ("dense", 5, 15),
        ("dense", 26, 48),
        ("sparse", 26, 71),
        ("sparse", 4, 25),
        ("auto", 2, 1),
        ("auto", 4, 25),
        ("auto", 5, 35),
        ("optimal", 7, 29),
    ],
)
def test_designs(design, n_classes, n_columns):
    code = make_code(design, n_classes, random_state=0)
    assert code.shape == (n_classes, n_columns)
    assert_decodable(code)
    assert_distinct_columns(code)


@pytest.mark.parametrize("design", ["dense", "sparse"])
@pytest.mark.parametrize("n_classes, n_columns", [(3, None), (3, 2), (26, 5), (9, 6)])
def test_random_codes_are_always_valid(design, n_classes, n_columns):
    for seed in range(100 if n_classes == 3 else 5):
        code = make_code(design, n_classes, n_columns, random_state=seed)
        assert_decodable(code)
        assert_distinct_columns(code)


@pytest.mark.parametrize(
    "n_classes, n_columns", [(2, 3), (3, 7), (4, 5), (4, 6), (4, 9), (5, 3), (5, 5)]
)
def test_optimal_code_matches_brute_force(n_classes, n_columns):
    splits = make_code("exhaustive", n_classes)
    separates = np.array([a != b for a, b in combinations(splits, 2)])
    choices = list(combinations_with_replacement(range(len(splits.T)), n_columns))
    distances = separates[:, choices].sum(axis=2).min(axis=0)
    code = make_code("optimal", n_classes, n_columns)
    assert code.shape == (n_classes, n_columns)
    assert least_row_distance(code) == distances.max()
    best = np.array(choices)[distances == distances.max()]
    if np.diff(best).all(axis=1).any():  # it can be reached without a repeat
        assert_distinct_columns(code)


def test_least_row_distance_counts_zeros_as_halves():
    assert least_row_distance(make_code("ovr", 6)) == 2
    assert least_row_distance(make_code("ovo", 4)) == 1 + 5 / 2


@pytest.mark.parametrize(
    "code, message",
    [
        ([[1, 0], [0, 1], [1, 1]], r"2 \* code - 1"),
        ([[1, 1], [-1, 1], [-1, 0]], "Column 1"),
        ([[1, 1], [-1, 0], [0, -1]], r"\['b', 'c'\]"),
        ([[1], [-1]], "3 classes"),
        ([[2], [-1], [1]], "only -1, 0 and 1"),
    ],
)
def test_bad_codes_are_named(code, message):
    with pytest.raises(ValueError, match=message):
        check_code(code, ["a", "b", "c"])


@pytest.mark.parametrize(
    "arguments, message",
    [
        (("exhaustive", 26), 'Use "sparse"'),
        (("ternary", 1000), 'Use "sparse"'),
        (("optimal", 26), 'Use "dense"'),
        (("dense", 26, 4), "at least 5"),
        (("ovr", 4, 9), "Drop n_columns"),
        (("discriminant", 4), "needs no data"),
    ],
)
def test_impossible_designs_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        make_code(*arguments)
