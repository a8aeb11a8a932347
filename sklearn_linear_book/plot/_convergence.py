"""The objective or the duality gap by iteration."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from .._data.arrays import Array
from ..glm import GeneralizedLinearModel
from ..logit import NewtonLogit
from ..ordinal import OrdinalLogit
from ..softmax_margin import SoftmaxMarginClassifier
from ..svm import CrammerSingerSVM
from ._drawing import Style, axes_or_new, legend_of_lines
from ._steps import find_step

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KINDS = (
    NewtonLogit,
    OrdinalLogit,
    GeneralizedLinearModel,
    SoftmaxMarginClassifier,
    CrammerSingerSVM,
)
_TITLES = {"objective": "Objective", "duality_gap": "Relative duality gap"}


class ConvergenceDisplay:
    """The objective, or on a log scale the duality gap, after each iteration.

    Parameters
    ----------
    values : ndarray of shape (n_iter,)
    quantity : {"objective", "duality_gap"}
    name : str
        For the legend.

    Attributes
    ----------
    line_ : Line2D
    ax_ : Axes
    figure_ : Figure

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_linear_book import NewtonLogit
    >>> from sklearn_linear_book.plot import ConvergenceDisplay
    >>> model = NewtonLogit().fit(*load_iris(return_X_y=True))
    >>> ConvergenceDisplay.from_estimator(model).line_.get_label()
    'NewtonLogit (cholesky)'
    """

    def __init__(self, *, values: Array, quantity: str, name: str):
        self.values = values
        self.quantity = quantity
        self.name = name

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        *,
        quantity: str = "auto",
        name: str | None = None,
        ax: "Axes | None" = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the ``history_`` of an iterative fit.

        Parameters
        ----------
        estimator : estimator
            One of this package that has a ``history_``: bare, or in a ``Pipeline`` or a
            search.
        quantity : {"auto", "objective", "duality_gap"}, default="auto"
            ``"auto"`` is the gap for the SVM, and else the objective.
        name : str, default=None
            For the legend; by default the estimator's class and solver.
        ax : Axes, default=None
            Pass those of another display to compare fits.
        **kwargs : dict
            For ``Axes.plot``.

        Returns
        -------
        display : ConvergenceDisplay
        """
        _, model = find_step(estimator, _KINDS)
        recorded = [each for each in _TITLES if each in model.history_]
        quantity = recorded[-1] if quantity == "auto" else quantity
        if quantity not in recorded:
            raise ValueError(
                f"{type(model).__name__} records no {quantity!r}. Choose quantity from "
                f"{recorded}."
            )
        name = f"{type(model).__name__} ({model.solver_})" if name is None else name
        display = cls(values=model.history_[quantity], quantity=quantity, name=name)
        return display.plot(ax, **kwargs)

    def plot(self, ax: "Axes | None" = None, **kwargs: Any) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : Axes, default=None
        **kwargs : dict
            For ``Axes.plot``.

        Returns
        -------
        display : ConvergenceDisplay
        """
        ax, values = axes_or_new(ax), self.values
        if self.quantity == "duality_gap":
            values = np.maximum(values, np.finfo(float).eps)  # zero has no logarithm
            ax.set_yscale("log")
        style: Style = {"marker": ".", "label": str(self.name)} | kwargs
        (self.line_,) = ax.plot(np.arange(1, len(values) + 1), values, **style)
        ax.set(xlabel="Iteration", ylabel=_TITLES[self.quantity])
        if ax.get_xscale() == "linear":
            ax.locator_params("x", integer=True, min_n_ticks=1)
        legend_of_lines(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self
