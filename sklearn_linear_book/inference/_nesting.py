"""Whether one model is a special case of another, judged by what each can predict."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.utils import gen_batches

from .._data.arrays import Array
from .._data.memory_rows import MemoryRows
from .._data.rows import Block
from .._data.threshold_rows import at_cuts
from .._model.families import Tweedie
from .._validation.labels import listed
from ._information import BATCH_ENTRIES
from ._models import Model
from ._optimum import Optimum

# A direction of length 1 may leave a span by this much, as after a step in float32.
_NEAR = 1e-5
_N_PROBES = 4


@dataclass(frozen=True)
class Span:
    """The scores that a model can give its training rows, which are in memory."""

    model: Model
    optimum: Optimum

    @cached_property
    def given(self) -> Block:
        assert isinstance(self.model.rows, MemoryRows)
        return self.model.rows.whole()

    @cached_property
    def block(self) -> Block:
        """The rows as the solver has them."""
        if not self.model.is_ordinal:
            return self.given
        return at_cuts(len(self.model.constants) + 1, self.given)

    @property
    def offset(self) -> Array:
        block = self.block
        own = np.zeros(len(block.y)) if block.offset is None else block.offset
        return own[:, None]

    @cached_property
    def basis(self) -> Array:
        """Directions in β whose scores are orthonormal, and span all the others."""
        whitening = self.optimum.design.whitening()
        n_unused = len(self.optimum.is_aliased) - len(whitening)
        return np.pad(whitening, [(0, n_unused), (0, 0)])

    def nearest(self, scores: Array) -> tuple[Array, Array]:
        """The weighted least-squares fit β to these scores, and its residuals."""
        X, weight, basis = self.block.X, self.block.weight[:, None], self.basis
        beta, left = np.zeros((len(basis), scores.shape[1])), scores
        for _ in range(2):  # The second round regains the digits of thin directions.
            beta += basis @ (basis.T @ X.transposed_product(weight * left))
            left = scores - X.scores(beta)
        return beta, left

    def length(self, scores: Array) -> float:
        return float(np.sqrt(self.block.weight @ scores**2).max())

    def rounding(self, beta: Array) -> float:
        """How far the rounding of X moves the scores of β."""
        design = self.optimum.design
        moves = (design.rounding * design.scale)[:, None] * beta[: len(design.scale)]
        return float(np.linalg.norm(moves, axis=0).max())


def require_nested(full: Span, reduced: Span) -> None:
    """Refuse unless `full` can give every distribution of y that `reduced` can."""
    _require_one_likelihood(full.model, reduced.model)
    _require_same_rows(full, reduced)
    if (outside := _columns_outside(full, reduced)) is not None:
        fix = "Compare the two by the aic of their summaries."
        if _columns_outside(reduced, full) is None:
            fix = "It is the larger of the two, so swap them."
        raise _not_nested(
            f"the reduced one has {listed(outside)}, which the other's columns do not "
            f"span. {fix}"
        )
    beta, left = full.nearest(reduced.offset - full.offset)
    size = full.length(full.offset) + full.length(reduced.offset)
    if full.length(left) > 0.1 * _NEAR * size + full.rounding(beta):
        raise _not_nested(
            "their offsets differ by more than the larger one's columns can make up "
            "for. Fit both with the same offset."
        )


def embedding(full: Span, reduced: Span) -> tuple[Array, Array]:
    """M and m, such that the reduced model's β are Mu + m in the full one."""
    basis, size = reduced.basis, max(BATCH_ENTRIES // len(full.block.y), 16)
    parts = [
        full.nearest(reduced.block.X.scores(basis[:, own]))[0]
        for own in (gen_batches(basis.shape[1], size) if basis.size else [])
    ]
    shift, _ = full.nearest(reduced.offset - full.offset)
    return np.hstack([shift[:, :0], *parts]), shift[:, 0]


def _not_nested(reason: str) -> ValueError:
    return ValueError(f"The models are not nested: {reason}")


def _require_one_likelihood(full: Model, reduced: Model) -> None:
    one, other = full.likelihood, reduced.likelihood
    # An estimated theta is one more parameter, which the reduced model may fix.
    frees_theta = full.estimates_theta and reduced.has_theta
    is_alike = (
        (one.family == other.family or frees_theta)
        and _is_same(one.link, other.link)
        and one.is_logged == other.is_logged
        and full.is_ordinal == reduced.is_ordinal
        and full.objective.shape[1] == reduced.objective.shape[1]
        and full.objective.is_plain == reduced.objective.is_plain
        and full.estimates_theta >= reduced.estimates_theta
    )
    if not is_alike:
        raise _not_nested(
            f"they differ in their family, link or kind ({_kind(full)}; "
            f"{_kind(reduced)}). Give both the same, or compare them by the aic of "
            "their summaries or on held-out rows."
        )


def _kind(model: Model) -> str:
    """The title, with the power by which alone two Tweedie families differ."""
    family, name = model.likelihood.family, getattr(model.steps[-1], "family", None)
    if name == "tweedie" and isinstance(family, Tweedie):
        return f"{model.title} and power {family.power:g}"
    return model.title


def _is_same(one: object, other: object) -> bool:
    """A user's link may be a plain class, whose copies do not compare as equal."""
    return one == other or (type(one) is type(other) and vars(one) == vars(other))


def _require_same_rows(full: Span, reduced: Span) -> None:
    ours, theirs = full.model.rows, reduced.model.rows
    assert isinstance(ours, MemoryRows)
    assert isinstance(theirs, MemoryRows)
    has_same_rows = np.array_equal(ours.data.weight > 0, theirs.data.weight > 0)
    if not (
        has_same_rows and np.allclose(full.given.weight, reduced.given.weight, 1e-9, 0)
    ):
        raise _not_nested(
            "they weight the rows differently. Give both the same class_weight, and "
            "the same rows an infinite offset."
        )
    if not np.array_equal(full.given.y, reduced.given.y):
        raise _not_nested("they order the classes differently. Give both one order.")


def _columns_outside(outer: Span, inner: Span) -> list[str] | None:
    """The columns of `inner` that `outer` does not span, or None if it spans all.

    A random score of the one lies in the span of the other only if all its scores do.
    """
    rng, X = np.random.default_rng(0), inner.block.X
    probes = inner.basis @ rng.normal(size=(inner.basis.shape[1], _N_PROBES))
    beta, left = outer.nearest(X.scores(probes))
    if outer.length(left) <= _NEAR + outer.rounding(beta) + inner.rounding(probes):
        return None
    # What is left is orthogonal to every column that is spanned.
    scale = inner.optimum.design.scale
    overlap = np.abs(X.transposed_product(inner.block.weight[:, None] * left))
    overlap = overlap.max(axis=1)[: len(scale)] / scale
    names = [*inner.model.columns, *inner.model.constants]
    return [names[j] for j in np.flatnonzero(overlap > 1e-4 * overlap.max())]
