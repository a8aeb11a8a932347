"""Every input's mean effect over some rows, with its error or the reason for none."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._data.arrays import Array, ArrayOrCSR
from .._data.rows import Block
from .._validation.factors import level_names
from ..links import Identity
from ._analysis import Analysis
from ._averages import Averages
from ._changes import Factor, Number, kind_of
from ._inputs import Inputs
from ._optimum import moves_along
from ._settings import Setting


@dataclass(frozen=True)
class Found:
    """The effects in one setting. The arrays are indexed [mean, term]."""

    effect: Array
    stderr: Array
    status: Array
    notes: list[str]


@dataclass(frozen=True)
class Effects:
    """Computes every input's effects, in one setting of `at` and `by` at a time."""

    analysis: Analysis
    inputs: Inputs
    _kinds: dict[int, Number | Factor] = field(default_factory=dict)

    def kind(self, j: int) -> Number | Factor:
        """Whether input j is a number or a factor, which is worked out only once.

        The first call also gives a number's slopes at the training rows. They are not
        cached, as those of all inputs could take far more memory than X.
        """
        if j in self._kinds:
            return self._kinds[j]
        inputs = self.inputs
        kind = kind_of(inputs, j, self.analysis.model.origin[inputs.feeds[j]])
        self._kinds[j] = (
            replace(kind, of_training_rows=None) if isinstance(kind, Number) else kind
        )
        return kind

    def _used(self) -> Iterator[tuple[int, Number | Factor]]:
        """The inputs that the model has a term for."""
        feeds = self.inputs.feeds
        return ((j, self.kind(j)) for j, own in enumerate(feeds) if len(own))

    def names(self) -> tuple[list[str], list[str]]:
        """The names of the terms, and those of the first levels, which have no term."""
        names, firsts, columns = [], [], self.inputs.columns.names
        for j, kind in self._used():
            if isinstance(kind, Factor):
                levels = [None if each is np.nan else each for each in kind.labels]
                first, *others = (f"{columns[j]}_{n}" for n in level_names(levels))
                firsts.append(first)
                names += others
            else:
                names.append(columns[j])
        return names, firsts

    def within(self, setting: Setting) -> Found:
        """Every term's mean effect over the rows of the setting."""
        model, estimate = self.analysis.model, self.analysis.estimate
        beta, (width, n_outputs) = model.by_score(estimate.theta), model.objective.shape
        averages = Averages(setting.block, beta, model.response)
        of_rows, names = self._status_of_rows(setting), self.inputs.columns.names
        effects, errors, statuses = [], [], []
        lines: list[str] = []
        for j, kind in self._used():
            own, lack = self.inputs.feeds[j], ""
            results: Iterator[tuple[Array, Array, ArrayOrCSR]]
            if isinstance(kind, Factor):
                results = averages.of_levels(own, kind.designs(setting.columns))
            else:
                slope = kind.slope(setting.columns)
                results = iter([(*averages.of_slope(own, slope), slope.of_design)])
                lines += slope.notes(names[j], is_alone=not setting.values)
                lack = "" if slope.is_known.any() else "no slope"
            is_own = np.isin(np.arange(width), own).repeat(n_outputs)
            for effect, gradient, moved in results:
                status = lack or self._status(own, moved) or of_rows
                error = estimate.stderr(gradient, direct=gradient * is_own)
                statuses.append(status)
                effects.append(np.nan * effect if status else effect)
                errors.append(np.nan * effect if status else error)
        shape = (len(statuses), model.response.n_means(beta.shape[1]))
        effect, stderr = (np.reshape(values, shape).T for values in (effects, errors))
        marks = np.broadcast_to(np.array(statuses, dtype=str), effect.shape)
        if (optimum := self.analysis.optimum) and optimum.open_directions.size:
            # In a group whose rows are all separated, an effect is mere rounding.
            is_lost = averages.is_saturated()[:, None] & (np.abs(effect) < 1e-12)
            effect, stderr = np.where(is_lost, np.nan, [effect, stderr])
            marks = np.where(is_lost, "separated", marks)
        return Found(effect, stderr, marks, lines)

    def _status(self, own: Array, moved: ArrayOrCSR) -> str:
        """Whether an effect is "aliased" or "separated", and so has no estimate.

        An input whose columns are all aliased is left out of the model. Any other
        effect is aliased if equally good fits would give it different values.
        """
        if (optimum := self.analysis.optimum) is None:
            return ""
        idle = self._idle_directions[own]
        is_untold = (
            np.abs(moved @ idle).sum() > 1e-5 * (abs(moved) @ np.abs(idle)).sum()
        )
        if is_untold or optimum.is_aliased[own].all():
            return "aliased"
        width, directions = len(optimum.is_aliased), optimum.open_directions
        by_column = directions.reshape(width, directions.size // width)[own]
        return "separated" if moves_along(moved, by_column).any() else ""

    def _status_of_rows(self, setting: Setting) -> str:
        """Whether `at` has given some row a score that is "aliased" or "separated".

        A row may keep an infinite score that it had in the fit, and then adds nothing.
        """
        optimum, before = self.analysis.optimum, setting.as_trained
        # Under the identity link an effect does not depend on the rows' scores.
        is_linear = isinstance(self.analysis.model.response.link, Identity)
        if optimum is None or before is None or is_linear:
            return ""
        for status, directions in (
            ("aliased", self._idle_directions),
            ("separated", optimum.open_directions),
        ):
            if directions.size:
                by_score = self.analysis.model.by_score(directions)
                rows, was = _with_ones(setting.block), _with_ones(before)
                is_open = moves_along(rows, by_score)
                if (is_open & moves_along(rows - was, by_score)).any():
                    return status
        return ""

    @cached_property
    def _idle_directions(self) -> Array:
        """The aliased directions, less those of inputs that are left out altogether."""
        optimum, feeds = self.analysis.optimum, self.inputs.feeds
        assert optimum is not None
        is_aliased, directions = optimum.is_aliased, optimum.aliased_directions
        left_out = [column for own in feeds if is_aliased[own].all() for column in own]
        columns = np.flatnonzero(is_aliased)[: directions.shape[1]]
        return directions[:, ~np.isin(columns, left_out)]


def _with_ones(block: Block) -> ArrayOrCSR:
    return block.X.with_ones().values
