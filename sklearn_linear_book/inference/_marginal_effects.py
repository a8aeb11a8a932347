"""The mean change in the prediction with each input column, by the delta method."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.arrays import Array
from .._data.memory_rows import MemoryRows
from .._runtime.threads import borrow_blas_threads
from .._validation.column_types import refuse_dask
from .._validation.labels import listed
from . import _notes as notes
from ._analysis import analyse
from ._assumptions import Assumptions
from ._effects import Effects
from ._inputs import Inputs
from ._models import Data
from ._printing import Labels, Table, by_class_and_term, limit_names
from ._settings import Settings

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class MarginalEffects(Table):
    """What :func:`marginal_effects` found.

    Arrays have one entry per term. For more than two classes, and for ordered ones,
    they have one row for each of ``classes``. With ``at`` or ``by`` they have a further
    first axis, with an entry for each of the ``settings``.

    Attributes
    ----------
    title : str
    terms : list of str
        A numeric column's name, or a factor's name and level.
    classes : ndarray or None
        Those whose probability changes; ordered ones from the lowest up.
    effect, stderr, statistic, pvalue : ndarray
    conf_int : ndarray
        The shape of ``effect``, with a last axis for the two limits.
    status : ndarray of str
        ``"aliased"``, ``"separated"`` or ``"no slope"`` where a term has NaN for that
        reason.
    level : float
    notes : list of str
    settings : dict of str to list, or None
        For each column in ``at`` and ``by``, its value along that first axis.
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
    settings: dict[str, list[Any]] | None = None

    def to_frame(self) -> "DataFrame":
        """Return a pandas DataFrame, indexed by term or by class and term.

        Returns
        -------
        frame : DataFrame
            It starts with a column for each in ``at`` and ``by``. Its
            ``attrs["notes"]`` holds the lines under the table.
        """
        if not self.settings:
            return super().to_frame()
        import pandas as pd

        labels = pd.DataFrame(list(self._row_labels()), columns=list(self._labels()))
        frame = labels.assign(**self._columns()).set_index(list(self._term_labels()))
        frame.attrs["notes"] = list(self.notes)
        return frame

    def _heading(self) -> list[str]:
        subject = "the prediction"
        if self.classes is not None:
            which = "each class" if len(self.classes) > 1 else self.classes[0]
            subject = f"the probability of {which}"
        return [self.title, f"Mean change in {subject}"]

    def _labels(self) -> Labels:
        own = self._term_labels()
        taken = {*own, *self._columns()}
        return {
            f"{name} (in X)" if name in taken else name: values
            for name, values in (self.settings or {}).items()
        } | own

    def _term_labels(self) -> Labels:
        of_one = self.effect[0] if self.settings else self.effect
        return by_class_and_term(self.classes, self.terms, of_one)

    def _row_labels(self) -> Iterator[tuple[object, ...]]:
        """Only the settings that occur are listed, as some groups may have no rows."""
        settings = zip(*self.settings.values(), strict=True) if self.settings else [()]
        for setting, *own in product(settings, *self._term_labels().values()):
            yield (*setting, *own)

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
    at: Any = None,
    by: Any = None,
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
    at : dict, default=None
        From columns of X to a value or a list of values, such as
        ``{"age": [40, 60]}``. For each combination, every row gets those values and
        keeps its others. An array's columns are ``"x0"`` and so on, or positions.
    by : str or list of str, default=None
        Columns of X. The average is taken within each group of rows that agree in
        them. The model need not use them.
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
    data = Data.of(X, y, sample_weight, offset, groups)
    assumed = Assumptions(weights, cov, dispersion, ci, level)
    analysis = analyse(model, data, assumed, reference)
    restated, estimate = analysis.model, analysis.estimate
    assert isinstance(restated.rows, MemoryRows)
    inputs = Inputs.of(restated, X)
    inputs.require_row_wise_steps()
    effects = Effects(analysis, inputs)
    settings = Settings.of(inputs, effects.kind, at, by)
    values, found = [], []
    for setting in settings.each(restated.rows.whole(), restated.origin):
        values.append(setting.values)
        found.append(effects.within(setting))
    effect = np.array([each.effect for each in found])
    stderr = np.array([each.stderr for each in found])
    marks = np.array([each.status for each in found])

    # The arrays are indexed [setting, mean, term], and lose the axes not called for.
    has_one_mean = effect.shape[1] == 1
    classes = analysis.terms.classes if has_one_mean else restated.classes
    idle = (0,) * (not settings.names) + (1,) * has_one_mean
    effect, stderr, marks = (each.squeeze(idle) for each in (effect, stderr, marks))
    names, firsts = effects.names()
    on_slopes = dict.fromkeys(line for each in found for line in each.notes)
    lines = [*notes.reasons(names, marks), *on_slopes, *settings.notes()]
    lines += analysis.notes
    if firsts:
        lines.insert(0, f"Levels are set against {listed(firsts, most=50)}.")
    if analysis.covariance is not None:
        lines.insert(0, f"{notes.method(analysis.assumed, analysis.census)}.")
        lines += notes.without_errors(names, stderr, marks, analysis.census)
    by_column = map(list, zip(*values, strict=True))
    return MarginalEffects(
        restated.title,
        names,
        classes,
        effect,
        stderr,
        *estimate.wald(effect, stderr),
        marks,
        estimate.level,
        lines,
        dict(zip(settings.names, by_column, strict=True)) or None,
    )
