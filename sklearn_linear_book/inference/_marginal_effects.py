"""The mean change in the prediction with each input column, by the delta method."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._data.arrays import Array, ArrayOrCSR
from .._data.memory_rows import MemoryRows
from .._runtime.threads import borrow_blas_threads
from .._validation.column_types import refuse_dask
from .._validation.labels import listed
from . import _notes as notes
from ._analysis import analyse
from ._assumptions import Assumptions
from ._averages import Averages
from ._changes import Levels, change_of
from ._inputs import Inputs
from ._models import Data
from ._optimum import Optimum, moves_along
from ._printing import Labels, Table, by_class_and_term, limit_names


@dataclass(frozen=True, eq=False, repr=False)
class MarginalEffects(Table):
    """What :func:`marginal_effects` found.

    Arrays have one entry per term. For more than two classes they have one row for
    each of ``classes``.

    Attributes
    ----------
    title : str
    terms : list of str
        A numeric column's name, or a factor's name and level.
    classes : ndarray or None
        Those whose probability changes.
    effect, stderr, statistic, pvalue : ndarray
    conf_int : ndarray
        The shape of ``effect``, with a last axis for the two limits.
    status : ndarray of str
        ``"aliased"`` or ``"separated"`` where a term has NaN for that reason.
    level : float
    notes : list of str
    """

    title: str
    terms: list[str]
    classes: Array | None
    effect: Array
    stderr: Array
    statistic: Array
    pvalue: Array
    conf_int: Array
    status: Array
    level: float
    notes: list[str]

    def _heading(self) -> list[str]:
        subject = "the prediction"
        if self.classes is not None:
            which = "each class" if self.effect.ndim == 2 else self.classes[0]
            subject = f"the probability of {which}"
        return [self.title, f"Mean change in {subject}"]

    def _labels(self) -> Labels:
        return by_class_and_term(self.classes, self.terms, self.effect)

    def _columns(self) -> dict[str, Array]:
        names = ("effect", "stderr", "statistic", "pvalue")
        lower, upper = self.conf_int.reshape(-1, 2).T
        columns = {name: getattr(self, name).ravel() for name in names}
        return columns | {"lower": lower, "upper": upper, "status": self.status.ravel()}

    def _is_zero(self) -> Array:
        return ((self.effect == 0) & ~(self.stderr > 0)).ravel()

    def _printed_columns(self) -> dict[str, Array]:
        titles = dict(zip(("lower", "upper"), limit_names(self.level), strict=True))
        titles["pvalue"] = "p"
        return {titles.get(name, name): v for name, v in self._columns().items()}


@borrow_blas_threads()
def marginal_effects(
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    weights: str = "auto",
    cov: str = "model",
    groups: Any = None,
    dispersion: str | float = "auto",
    ci: str = "wald",
    level: float = 0.95,
    reference: Any = None,
) -> MarginalEffects:
    """Average, over the training rows, how the prediction changes with each column.

    For a number that is the slope, per unit of the column as it stands in X. For a
    factor it is the change from its first level to each other one. A column is a
    factor if it holds text, categories or truth values, or if a step in front encodes
    or bins it. Offsets stay as they are. Steps in front must treat each row by itself.

    Parameters
    ----------
    model, X, y : object
        As in :func:`~sklearn_linear_book.summary`.
    sample_weight, offset, weights, cov, groups, dispersion : object
        As in ``summary``.
    ci, level, reference : object
        As in ``summary``, but the intervals can only be Wald's.

    Returns
    -------
    table : MarginalEffects

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_linear_book import NewtonLogit
    >>> from sklearn_linear_book.inference import marginal_effects
    >>> X, y = [[False]] * 4 + [[True]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
    >>> table = marginal_effects(NewtonLogit(C=np.inf).fit(X, y), X, y)
    >>> table.terms, table.effect.round(6)
    (['x0_True'], array([0.5]))
    """
    refuse_dask(X, "X")
    if ci == "profile":
        raise ValueError('A marginal effect has no profile interval. Use ci="wald".')
    data = Data(X, y, sample_weight, offset, groups)
    assumed = Assumptions(weights, cov, dispersion, ci, level)
    analysis = analyse(model, data, assumed, reference)
    restated, estimate = analysis.model, analysis.estimate
    objective = restated.objective
    assert isinstance(restated.rows, MemoryRows)
    beta = restated.by_score(estimate.theta)
    averages = Averages(restated.rows.whole(), beta, restated.response)
    inputs, names, effects, errors, statuses = Inputs.of(restated, X), [], [], [], []
    inputs.require_row_wise_steps()
    status_of, firsts = _Status(analysis.optimum, inputs.feeds), []
    on_slopes: list[str] = []
    for j, name in enumerate(inputs.columns.names):
        if not len(own := inputs.feeds[j]):
            continue
        change = change_of(inputs, j, objective.layout.origin[own])
        if isinstance(change, Levels):
            firsts.append(f"{name}_{change.labels[0]}")
            names += [f"{name}_{label}" for label in change.labels[1:]]
            results = averages.of_levels(own, change)
        else:
            names.append(name)
            results = iter([(*averages.of_slope(own, change), change.of_design)])
            on_slopes += change.notes(name)
        is_own = np.isin(np.arange(objective.size) // objective.shape[1], own)
        for effect, gradient, moved in results:
            statuses.append(status := status_of(own, moved))
            effects.append(np.nan * effect if status else effect)
            error = estimate.stderr(gradient, direct=gradient * is_own)
            errors.append(np.nan * effect if status else error)

    shape = (len(names), restated.response.n_means(beta.shape[1]))
    effect, stderr = (np.reshape(values, shape).T for values in (effects, errors))
    classes = restated.classes
    if len(effect) == 1:
        effect, stderr, classes = effect[0], stderr[0], analysis.terms.classes
    marks = np.broadcast_to(np.array(statuses, dtype=str), effect.shape).copy()
    lines = [*notes.reasons(names, marks), *on_slopes, *analysis.notes]
    if firsts:
        lines.insert(0, f"Levels are set against {listed(firsts, most=50)}.")
    if analysis.covariance is not None:
        lines.insert(0, f"{notes.method(analysis.assumed, analysis.census)}.")
        lines += notes.without_errors(names, stderr, marks, analysis.census)
    tests = estimate.wald(effect, stderr)
    return MarginalEffects(
        restated.title,
        names,
        classes,
        effect,
        stderr,
        *tests,
        marks,
        estimate.level,
        lines,
    )


@dataclass(frozen=True)
class _Status:
    """Says whether an effect is "aliased" or "separated", and so has no estimate.

    An input whose columns are all aliased is left out of the model. Any other effect is
    aliased if equally good fits would give it different values.
    """

    optimum: Optimum | None
    feeds: list[Array]

    def __call__(self, own: Array, moved: ArrayOrCSR) -> str:
        if (optimum := self.optimum) is None:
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

    @cached_property
    def _idle_directions(self) -> Array:
        """The aliased directions, less those of inputs that are left out altogether."""
        assert self.optimum is not None
        is_aliased = self.optimum.is_aliased
        directions = self.optimum.aliased_directions
        left_out = [
            column for own in self.feeds if is_aliased[own].all() for column in own
        ]
        columns = np.flatnonzero(is_aliased)[: directions.shape[1]]
        return directions[:, ~np.isin(columns, left_out)]
