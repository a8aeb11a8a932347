"""From a formula's terms to its columns, in the order and coding of statsmodels.

A term is made of blocks. A block is the product of some variables, in which a factor
has either all its levels or one column fewer.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations, product
from typing import Any, TypeAlias, TypedDict

import numpy as np

from .._data.arrays import Array
from .._validation.labels import listed
from .levels import coded, suffixes
from .parsing import parse
from .trees import Node, columns_in
from .values import Evaluation, Frame

# Each variable's index, and for a factor whether it has all its levels.
Block: TypeAlias = list[tuple[int, bool]]


class Term(TypedDict):
    name: str
    variables: list[int]
    blocks: list[Block]
    columns: list[str]


class Design(TypedDict):
    """All that a fit learns. It holds only plain values, and so can be saved."""

    kinds: dict[str, str]  # Of the columns of X that are read.
    labels: list[str]  # Of the variables.
    trees: list[Node]
    terms: list[Term]


def learn_design(formula: str, frame: Frame) -> Design:
    """Parse the formula, and evaluate each variable once, which fills its state."""
    parsed = parse(formula, frame.names)
    labels = [variable.label for variable in parsed.variables]
    used = [name for each in parsed.variables for name in columns_in(each.tree)]
    kinds = {name: frame.kind(name) for name in used}
    trees, widths = [], []
    for label, tree in parsed.variables:
        width = 0
        if tree[0] == "column" and kinds[tree[1]] != "number":
            tree = ("factor", tree, {}, {})
        if tree[0] != "factor":
            values = Evaluation(label, tree, frame, kinds).numbers()
            width = values.shape[1]
            tree = ("factor", tree, {}, {}) if values.dtype == bool else tree
        if tree[0] == "factor":
            Evaluation(label, tree, frame, kinds).codes()
        trees.append(tree)
        widths.append(width)

    def names(k: int, is_full: bool) -> list[str]:
        if trees[k][0] == "factor":
            return [labels[k] + end for end in suffixes(trees[k][-1], is_full)]
        return [labels[k] + f"[{j}]" * (widths[k] > 1) for j in range(widths[k])]

    terms = []
    factors = {k for k, tree in enumerate(trees) if tree[0] == "factor"}
    for variables, blocks in _coded_terms(parsed.terms, factors, parsed.has_intercept):
        columns = [
            ":".join(parts[::-1])  # The first variable changes fastest.
            for block in blocks
            for parts in product(*(names(*part) for part in block[::-1]))
        ]
        name = ":".join(labels[k] for k in variables)
        terms.append(
            Term(name=name, variables=variables, blocks=blocks, columns=columns)
        )
    design = Design(kinds=kinds, labels=labels, trees=trees, terms=terms)
    _check_names(formula, column_names(design))
    return design


def column_names(design: Design) -> list[str]:
    return [name for term in design["terms"] for name in term["columns"]]


def design_matrix(design: Design, frame: Frame) -> Array:
    if missing := [name for name in design["kinds"] if name not in frame.names]:
        raise ValueError(
            f"X lacks the columns {listed(missing)}, which the formula reads. Pass a "
            "frame that has them."
        )
    trees, values = design["trees"], []
    for label, tree in zip(design["labels"], trees, strict=True):
        own = Evaluation(label, tree, frame, design["kinds"])
        values.append(own.codes() if tree[0] == "factor" else own.numbers())

    def columns(k: int, is_full: bool) -> Array:
        is_factor = trees[k][0] == "factor"
        return coded(trees[k][-1], values[k], is_full) if is_factor else values[k]

    matrix, start = np.empty((frame.n_rows, len(column_names(design)))), 0
    for term in design["terms"]:
        for block in term["blocks"]:
            whole, *others = (columns(*part) for part in block)
            for other in others:
                whole = (other[:, :, None] * whole[:, None]).reshape(frame.n_rows, -1)
            matrix[:, start : (start := start + whole.shape[1])] = whole
    return matrix


def _check_names(formula: str, names: list[str]) -> None:
    if not names:
        raise ValueError(
            f"The formula {formula!r} gives no column. The intercept is left to the "
            "estimator, and a factor needs two levels."
        )
    if twice := [name for name, n in Counter(names).items() if n > 1]:
        raise ValueError(
            f"The formula gives more than one column the name {listed(twice)}. Rename "
            "the columns or levels of X behind them."
        )


def _coded_terms(
    terms: list[list[int]], factors: set[int], has_intercept: bool
) -> Iterator[tuple[list[int], list[Block]]]:
    """Each term with the blocks that add its span, and no more, to the earlier ones.

    Only terms with the same numeric variables can overlap, so they are grouped by
    those. Terms of factors alone come first.
    """
    by_numbers: dict[frozenset[int], list[list[int]]] = {frozenset(): []}
    for term in terms:
        by_numbers.setdefault(frozenset(term) - factors, []).append(term)
    for numbers, group in by_numbers.items():
        spanned: set[Any] = {frozenset()} if has_intercept and not numbers else set()
        for term in sorted(group, key=len):
            own = [k for k in term if k in factors]
            subsets = [s for n in range(len(own) + 1) for s in combinations(own, n)]
            new = [s for s in subsets if frozenset(s) not in spanned]
            spanned.update(map(frozenset, new))
            blocks = [
                [(k, part.get(k, False)) for k in term if k in part or k in numbers]
                for part in _merged([dict.fromkeys(s, False) for s in new])
            ]
            yield term, blocks


def _merged(parts: list[dict[int, bool]]) -> list[dict[int, bool]]:
    """Merge blocks until none is the product of another with one factor's contrasts.

    Such a pair spans the same as one block in which that factor has all its levels.
    Each part maps its factors to whether they have all their levels.
    """
    for (i, short), (j, long) in combinations(enumerate(parts), 2):
        if len(long) == len(short) + 1 and short.items() <= long.items():
            whole = {k: short.get(k, True) for k in long}
            return _merged([*parts[:i], *parts[i + 1 : j], whole, *parts[j + 1 :]])
    return parts
