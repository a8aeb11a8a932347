"""Each row's residuals, and its influence on the fit."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._data.arrays import Array
from .._data.memory_rows import MemoryRows
from .._data.rows import Block
from .._model.objective import block_scores
from .._runtime.threads import borrow_blas_threads
from .._validation.column_types import refuse_dask
from ._analysis import Analysis, analyse
from ._assumptions import Assumptions
from ._information import Information, has_full_leverage, left_out, leverage
from ._models import Data
from ._printing import Labels, Table
from ._whole_rows import WholeRows

_COLUMNS = ("pearson", "deviance", "leverage", "cooks_distance")
_PRINTED_ROWS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics(Table):
    """What :func:`diagnostics` found. It prints the most influential rows.

    Attributes
    ----------
    title : str
    index : array-like of shape (n_samples,)
        That of a pandas X; else the rows' numbers.
    pearson, deviance, leverage, cooks_distance : ndarray of shape (n_samples,)
        NaN for a row that does not count in the fit.
    notes : list of str
    """

    title: str
    index: Any
    pearson: Array
    deviance: Array
    leverage: Array
    cooks_distance: Array
    notes: list[str]

    def _heading(self) -> list[str]:
        n_rows = len(self.pearson)
        which = f"The {_PRINTED_ROWS} most influential of {n_rows:,} rows"
        return [self.title, *[which] * (n_rows > _PRINTED_ROWS)]

    def _labels(self) -> Labels:
        return {"row": self.index}

    def _columns(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in _COLUMNS}

    def _cells(self) -> list[list[str]]:
        order = np.lexsort([-np.abs(self.deviance), -self.cooks_distance])
        rows = order[:_PRINTED_ROWS]
        shown = replace(
            self,
            index=self.index[rows],
            pearson=self.pearson[rows],
            deviance=self.deviance[rows],
            leverage=self.leverage[rows],
            cooks_distance=self.cooks_distance[rows],
        )
        return Table._cells(shown)


@borrow_blas_threads()
def diagnostics(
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
) -> Diagnostics:
    """Compute each training row's residuals, leverage and Cook's distance.

    With frequency weights they are those of one copy of the row. With other weights,
    and for shares of several trials, they are those of the whole row.

    Parameters
    ----------
    model, X, y : object
        As in :func:`~sklearn_linear_book.summary`.
    sample_weight, offset, weights, dispersion, reference : object
        As in ``summary``.
    cov, groups, ci, level : object
        As in ``summary``. The figures do not depend on them.

    Returns
    -------
    table : Diagnostics

    References
    ----------
    * Pregibon, D. (1981). Logistic regression diagnostics. Annals of Statistics 9,
      705–724.

    Examples
    --------
    >>> from sklearn_linear_book import LeastSquares
    >>> from sklearn_linear_book.inference import diagnostics
    >>> X, y = [[0], [1], [2], [5]], [0, 2, 1, 6]
    >>> diagnostics(LeastSquares().fit(X, y), X, y).leverage.round(3)
    array([0.536, 0.321, 0.25 , 0.893])
    """
    refuse_dask(X, "X")
    data = Data.of(X, y, sample_weight, offset, groups)
    assumed = Assumptions(weights, cov, dispersion, ci, level)
    analysis = analyse(model, data, assumed, reference)
    rows, information = analysis.model.rows, analysis.information
    if information is not None:
        information = WholeRows.of(analysis.model, information).information
    assert isinstance(rows, MemoryRows)
    has_weight = rows.data.weight > 0
    table = np.full((len(_COLUMNS), len(has_weight)), np.nan)
    table[:, has_weight] = np.hstack(
        rows.sum(partial(_of_block, analysis, information))
    )
    lines = analysis.notes
    if analysis.model.objective.shape[1] > 1:
        lines = ["With more than two classes, residuals have no sign.", *lines]
    if analysis.model.is_ordinal:
        lines = ["A residual is positive if the class is higher than expected.", *lines]
    index = X.index if hasattr(X, "iloc") else np.arange(len(has_weight))
    columns = dict(zip(_COLUMNS, table, strict=True))
    return Diagnostics(analysis.model.title, index, notes=lines, **columns)


def _of_block(
    analysis: Analysis, information: Information | None, block: Block
) -> list[Array]:
    """A block's part of the table, in a list so that the blocks' parts are joined."""
    model, beta = analysis.model, analysis.model.by_score(analysis.theta)
    if not analysis.has_row_residuals:
        block = replace(block, weight=analysis.assumed.observation_weight(block))
    sign = model.response.sign if beta.shape[1] == 1 else 1.0
    residuals = sign * np.sqrt(block.weight) * model.likelihood.residuals(beta, block)
    return [np.vstack([residuals, _influence(analysis, information, block)])]


def _influence(
    analysis: Analysis, information: Information | None, block: Block
) -> Array:
    """Each row's leverage, and its Cook's distance.

    That is dᵀHd / (p φ), for the step d that leaving the row out would cause.
    """
    if information is None or (optimum := analysis.optimum) is None:
        return np.full((2, len(block.y)), np.nan)
    parts = []
    for part, U in information.whitened(block):
        z = block_scores(part, information.beta)
        _, slope = information.loss.evaluate(z, part.y, part.weight)
        hat = information.hat(part, U, part.weight)
        step = np.einsum("ik,ikm->im", left_out(hat, slope), U)
        distance = np.einsum("im,im->i", step, step) / analysis.dispersion
        # Without a row of full leverage, some coefficient would have no estimate.
        distance[has_full_leverage(hat)] = np.nan
        parts.append([leverage(hat), distance / optimum.n_parameters])
    return np.hstack(parts)
