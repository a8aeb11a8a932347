"""Counts of words, and their tf-idf weights.

skl2onnx's converter knows only ASCII letters. Splitting text takes an operator that
onnxruntime has and other runtimes may lack.
"""

import re
from unicodedata import lookup

import numpy as np
from sklearn.feature_extraction.text import (
    CountVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)

from .arithmetic import unit_rows
from .graph import Tensor
from .table import Inexact, Table

_DOTTED_I = lookup("LATIN CAPITAL LETTER I WITH DOT ABOVE")
_SIGMAS = {lookup("GREEK SMALL LETTER SIGMA"), lookup("GREEK SMALL LETTER FINAL SIGMA")}
# This matches each token_pattern that takes whole words of some minimum length.
_WHOLE_WORDS = re.compile(
    r"(?:\(\?u\))?(?:\\b)?(?P<before>(?:\\w)*)\\w(?:\+|\{(?P<least>[1-9]\d*),\})(?:\\b)?"
)
_LETTER = r"[\pL\pN_]"  # This is Python's \w in the syntax of RE2.
# Python lowers a dotted I to an i and a separate dot, at which the word ends.
_INNER_LETTER = rf"(?:[^\pC\pM\pP\pS\pZ{_DOTTED_I}]|_)"
_FIXED_OPTIONS = ("input", "analyzer", "preprocessor", "strip_accents", "tokenizer")
_UNKNOWN, _STOP_WORD = -1, -2


def vectorised(step: CountVectorizer, table: Table) -> Table:
    _refuse_other_tokens(step)
    terms = [term.split(" ") for term in step.get_feature_names_out()]
    index = {word: k for k, word in enumerate(sorted(set().union(*terms)))}
    words = _word_numbers(step, table.columns[0].tensor, index)
    counts = _counts(
        words, [[index[w] for w in term] for term in terms], step.ngram_range
    )
    if step.binary:
        counts = counts.clip(high=1)
    if not isinstance(step, TfidfVectorizer):
        return Table.of(counts, len(terms)).typed(step.dtype)
    inexact = Inexact(type(step).__name__, is_narrow=step.dtype == np.float32)
    return Table.of(_weighted(step, counts), len(terms), float, inexact).typed(
        step.dtype
    )


def _refuse_other_tokens(step: CountVectorizer) -> None:
    name, default = type(step).__name__, CountVectorizer()
    for option in _FIXED_OPTIONS:
        if getattr(step, option) != getattr(default, option):
            raise TypeError(
                f"{name} can be exported only with the default {option}. Use that, or "
                "export the steps after it."
            )
    if step.lowercase and any(term[-1] in _SIGMAS for term in step.vocabulary_):
        raise TypeError(
            f"{name} cannot be exported for Greek with lowercase=True, since a runtime "
            "lowers a final sigma wrongly. Lower the text yourself, and fit with "
            "lowercase=False."
        )


def _word_pattern(step: CountVectorizer) -> str:
    """The step's `token_pattern` for RE2, which reads the text before it is lowered."""
    if not (match := _WHOLE_WORDS.fullmatch(step.token_pattern)):
        raise TypeError(
            f"{type(step).__name__} can be exported only with a token_pattern of whole "
            r"words, such as \b\w+\b or \b\w{3,}\b. Use one, or export the steps after "
            "it."
        )
    shortest = match["before"].count("w") + int(match["least"] or 1)
    if not step.lowercase:
        return f"{_LETTER}{{{shortest},}}"
    return f"{_INNER_LETTER}{{{shortest - 1},}}(?:{_INNER_LETTER}|{_DOTTED_I})"


def _word_numbers(step: CountVectorizer, text: Tensor, index: dict[str, int]) -> Tensor:
    """For each text, a row of its words' numbers in `index`, padded with `_UNKNOWN`."""
    words = text.reshape(-1).op(
        "Tokenizer",
        domain="com.microsoft",
        tokenexp=_word_pattern(step),
        mark=False,
        mincharnum=1,
        pad_value=" ",
    )
    # One more blank in each row keeps the tensor from being empty, which would fail.
    words = text.graph.side_by_side([words, text.is_among([""]).op("Where", " ", " ")])
    stop_words = dict.fromkeys(sorted(step.get_stop_words() or ()), _STOP_WORD)
    index, shape = index | stop_words, words.op("Shape")
    if step.lowercase:
        # Every machine has the locale C, but that lowers ASCII letters alone.
        is_ascii = all(c.isascii() or c == c.upper() for c in set("".join(index)))
        lowered = words.reshape(-1).op(
            "StringNormalizer",
            case_change_action="LOWER",
            locale="C" if is_ascii else "C.UTF-8",
        )
        words = lowered.op("Reshape", shape)
        index |= {w[:-1] + _DOTTED_I: k for w, k in index.items() if w.endswith("i")}
    numbers = words.looked_up(index, _UNKNOWN)
    if not stop_words:
        return numbers
    # A stable sort moves the stop words to the end, so that n-grams span their places.
    is_kept = numbers.op("Greater", _STOP_WORD).astype(np.int64)
    length = shape.op("Gather", np.array([1]))
    _, order = text.graph.op_with_outputs(2, "TopK", is_kept, length)
    return numbers.op("GatherElements", order, axis=1)


def _counts(words: Tensor, terms: list[list[int]], lengths: tuple[int, int]) -> Tensor:
    """How often each term, given as a list of word numbers, occurs in each row."""
    order = sorted(range(len(terms)), key=lambda k: len(terms[k]))
    sizes = np.array([len(term) for term in terms])
    return words.op(
        "TfIdfVectorizer",
        mode="TF",
        min_gram_length=lengths[0],
        max_gram_length=lengths[1],
        max_skip_count=0,
        pool_int64s=[word for k in order for word in terms[k]],
        ngram_indexes=order,
        ngram_counts=[
            int(sizes[sizes < n].sum())
            for n in range(1, max(sizes.max(), lengths[1]) + 1)
        ],
    ).astype(float)


def tf_idf(step: TfidfTransformer, table: Table) -> Table:
    table.require_finite()
    inexact = table.inexact_result("TfidfTransformer")
    return Table.of(
        _weighted(step, table.numbers()), len(table.columns), float, inexact
    )


def _weighted(step: TfidfVectorizer | TfidfTransformer, counts: Tensor) -> Tensor:
    X = (
        counts.op("Equal", 0.0).where(0, 1 + counts.log())
        if step.sublinear_tf
        else counts
    )
    if step.use_idf:
        X = X * step.idf_
    return X if step.norm is None else unit_rows(X, step.norm)
