"""Running a new graph, to refuse it where it is not the model.

This package's converters decide from the fitted model what they can export. skl2onnx's
converters can be silently wrong, so each part that they made is tried on rows of many
kinds.
"""

import warnings
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
import onnx
import onnxruntime

from .._data.arrays import Array
from .._validation.labels import listed
from .foreign import session
from .graph import ForeignPart, Graph

Arrays: TypeAlias = dict[str, Array]

# The tolerance is absolute for values up to 1, and else relative to the largest value.
TOLERANCE = 1e-4
# Only this many columns, those with the largest values, are tested for coarse rounding.
_NUDGED_COLUMNS = 200
# That test reads at most this many entries, so it takes few rows of a wide matrix.
_NUDGED_ENTRIES = 2**16
EXACT_INTEGERS = 2**24  # float32 holds every integer up to this one.
# A batch of probes has _PROBE_ROWS rows, or fewer to stay within _PROBE_ENTRIES.
_PROBE_ROWS = 24
_PROBE_ENTRIES = 2**17
# Probes move each value by these fractions of itself. In a column far from zero, only
# the small fractions keep it within the range of the data.
_RELATIVE_DISTANCES = (1e-8, 1e-6, 1e-4, 1e-2, 0.1, 1, 10)
# Probes also move by these fixed distances, since a value may be zero or tiny.
_ABSOLUTE_DISTANCES = (1e-3, 0.1, 1, 10, 1000)


def check_graph(
    model: onnx.ModelProto,
    graph: Graph,
    feeds: Arrays,
    expected: Arrays,
    scores: Array | None,
) -> None:
    """Raise ValueError unless the graph gives the Python model's results.

    `expected` holds the Python model's results for `feeds`, by the kind of output.
    `scores` are the values by which a classifier chooses its labels. Where the best two
    are tied, the graph may choose either label.
    """
    try:
        runtime = session(model)
        *labels, values = runtime.run(None, feeds)
        examples = _inputs_of_parts(model, graph, feeds)
    except Exception as failure:  # onnxruntime's errors have no common base class.
        raise ValueError(
            f"The model cannot be exported, since onnxruntime cannot run its graph: "
            f"{failure}"
        ) from failure
    if coarse := _coarse_columns(runtime, feeds, "probabilities" in expected):
        raise ValueError(
            f"float32 is too coarse for the columns {listed(coarse)}: rounding to it "
            f"changes the result by more than {TOLERANCE:g}. Pass X in float64, or "
            "subtract a constant from such a column, as from a timestamp."
        )
    for part, rows in zip(graph.foreign_parts, examples, strict=True):
        check_part(part, rows)
    *expected_labels, expected_values = expected.values()
    if (error := _error(values, expected_values)) > TOLERANCE:
        raise ValueError(
            f"The model cannot be exported, since its graph differs from it by "
            f"{error:.2g} on the given rows. If X holds float32, pass it in float64."
        )
    if scores is None:
        return
    second, best = np.sort(scores, axis=1)[:, -2:].T
    is_tied = best - second <= TOLERANCE * np.abs(scores).max(initial=1)
    if (labels[0] != expected_labels[0])[~is_tied].any():
        raise ValueError(
            "The model cannot be exported, since its graph gives other labels on the "
            "given rows. Export the classifier inside it, and decide from its output."
        )


def _inputs_of_parts(
    model: onnx.ModelProto, graph: Graph, feeds: Arrays
) -> list[Array]:
    """The rows that reach each foreign part when the graph runs on `feeds`."""
    if not graph.foreign_parts:
        return []
    opened, names = onnx.ModelProto(), [part.input.name for part in graph.foreign_parts]
    opened.CopyFrom(model)
    opened.graph.output.extend(onnx.ValueInfoProto(name=name) for name in set(names))
    return session(opened).run(names, feeds)


def check_part(part: ForeignPart, examples: Array) -> None:
    """Raise ValueError if skl2onnx's graph differs from Python on any probe."""
    runtime = session(part.model)
    for description, X in _probes(examples):
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                expected = part.in_python(X)
        except (ValueError, IndexError):  # The model itself refuses these rows.
            continue
        try:
            error = _error(runtime.run(None, {"X": X})[0], expected)
        except Exception:  # The runtime refuses rows that Python takes.
            error = np.inf
        if error > TOLERANCE:
            amount = f" by {error:.2g}" if np.isfinite(error) else ""
            raise ValueError(
                f"{part.name} cannot be exported: skl2onnx's graph of it differs from "
                f"it{amount} on {description}. Use another estimator. If the columns "
                "are far from zero, a StandardScaler in front may be enough."
            )


def _probes(examples: Array) -> Iterator[tuple[str, Array]]:
    """Batches of rows near the examples and far from them, each with a description.

    They cover kinds of values that a few examples lack. The batches are separate
    because a model may refuse a whole batch for one negative value.
    """
    rng, width = np.random.default_rng(0), examples.shape[1]
    n_rows = int(np.clip(_PROBE_ENTRIES // width, 2, _PROBE_ROWS))
    X = np.nan_to_num(examples[rng.integers(len(examples), size=n_rows)])
    distances = [share * np.abs(X) for share in _RELATIVE_DISTANCES]
    moved = [
        X + d * rng.normal(size=X.shape) for d in (*distances, *_ABSOLUTE_DISTANCES)
    ]
    yield "the given rows", examples
    for rows in moved:
        yield "other values than the given ones", rows
        if (rows < 0).any():
            yield "other values than the given ones", np.abs(rows)
    yield "whole numbers", np.abs(X + rng.normal(size=X.shape)).round()
    yield "zeros", X * (rng.random(X.shape) < np.linspace(0, 1, n_rows)[:, None])
    for rows in moved:
        yield "rows with gaps", np.where(rng.random(X.shape) < 0.3, np.nan, rows)


def _error(values: Array, expected: Array) -> float:
    """The largest difference, scaled as `TOLERANCE` describes.

    Where Python's value is NaN or infinite, any value that is not finite is right.
    """
    if values.shape != expected.shape:
        return np.inf
    is_finite = np.isfinite(expected)
    if (np.isfinite(values) != is_finite).any():
        return np.inf
    values, expected = (np.where(is_finite, each, 0) for each in (values, expected))
    scale = np.abs(expected).max(axis=0, initial=1)
    return float((np.abs(values - expected) / scale).max())


def _coarse_columns(
    runtime: onnxruntime.InferenceSession, feeds: Arrays, are_probabilities: bool
) -> list[str]:
    """The names of the float32 columns whose rounding would change the result.

    Each column is moved to the next float32, twice. Rounding moves a value by at most
    half such a step, so a step may change the result by twice the tolerance.
    """

    def results(changed: Arrays) -> Array:
        values = runtime.run(None, feeds | changed)[-1].astype(float)
        if not are_probabilities:
            return values
        # A probability near 0 or 1 hides a change that its logarithm shows. It moves
        # by at most a quarter of the change in the log odds.
        return np.log(np.where(values > np.finfo(np.float32).tiny, values, np.nan)) / 4

    n_rows = max(_NUDGED_ENTRIES // sum(each.shape[1] for each in feeds.values()), 1)
    feeds = {name: each[:n_rows] for name, each in feeds.items()}
    places = [
        (k, j)
        for k, v in feeds.items()
        if v.dtype == np.float32
        for j in range(v.shape[1])
    ]
    places.sort(key=lambda at: -np.abs(np.nan_to_num(feeds[at[0]][:, at[1]])).max())
    given, coarse = results({}), []
    scale = (
        1 if are_probabilities else np.abs(np.nan_to_num(given)).max(axis=0, initial=1)
    )
    for name, j in places[:_NUDGED_COLUMNS]:
        once = _nudged(feeds[name], j)
        try:
            path = [given, results({name: once}), results({name: _nudged(once, j)})]
        except Exception:
            # The numbers are categories, and the nudged ones are unknown.
            continue
        # A slope changes the result in both steps. A change in only one is the edge of
        # a category or a bin, and does not count.
        with np.errstate(invalid="ignore"):
            change = np.abs(np.diff(path, axis=0)).min(axis=0)
        if (change > 2 * TOLERANCE * scale).any():
            coarse.append(name if once.shape[1] == 1 else f"x{j}")
    return coarse


def _nudged(X: Array, j: int) -> Array:
    """A copy in which each possibly rounded value of column j is the next float32."""
    X = X.copy()
    x = X[:, j]
    is_rounded = np.isfinite(x) & ((x != x.round()) | (np.abs(x) > EXACT_INTEGERS))
    X[is_rounded, j] = np.nextafter(x[is_rounded], np.float32(np.inf))
    return X
