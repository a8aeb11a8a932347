"""Cost against threshold."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import confusion_matrix_at_thresholds

from .._data.arrays import Array
from .._estimator.pipelines import transformed
from .._validation.column_types import refuse_dask
from .._validation.inputs import check_weights, require_length
from .._validation.labels import encode_as, label_array, listed
from ..rescaled import RescaledClassifier
from ._drawing import PLAIN_TEXT, Style, axes_or_new, legend_of_lines
from ._steps import find_step

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class CostCurveDisplay:
    """The mean cost at every threshold, with the rescaled threshold marked.

    Parameters
    ----------
    thresholds : ndarray of shape (n_thresholds,)
        Rising from 0. Rows whose inner probability is above one get ``pos_label``.
    costs : ndarray of shape (n_thresholds,)
        Each holds from its threshold to the next.
    threshold : float
        The one to mark.
    pos_label : label
    name : str
        For the legend.

    Attributes
    ----------
    line_ : Line2D
    marker_ : Line2D
    ax_ : Axes
    figure_ : Figure

    Examples
    --------
    >>> from sklearn_linear_book import RescaledClassifier
    >>> from sklearn_linear_book.plot import CostCurveDisplay
    >>> X, y = [[i] for i in range(10)], [0] * 6 + [1, 0, 1, 1]
    >>> model = RescaledClassifier(cost_matrix=[[0, 1], [4, 0]]).fit(X, y)
    >>> CostCurveDisplay.from_estimator(model, X, y).marker_.get_xydata().round(2)
    array([[0.2, 0.2]])
    """

    def __init__(
        self,
        *,
        thresholds: Array,
        costs: Array,
        threshold: float,
        pos_label: Any,
        name: str,
    ):
        self.thresholds = thresholds
        self.costs = costs
        self.threshold = threshold
        self.pos_label = pos_label
        self.name = name

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        name: str | None = None,
        ax: "Axes | None" = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the cost that a fitted ``RescaledClassifier`` aims to lower.

        If its target prior is not the training shares, the rows are weighted to that
        prior. Without costs the curve is thus the balanced error.

        Parameters
        ----------
        estimator : estimator
            A ``RescaledClassifier`` of two classes: bare, or in a ``Pipeline`` or a
            search.
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            How many copies of each row to count.
        name : str, default=None
            For the legend; by default the inner estimator's class.
        ax : Axes, default=None
            Pass those of another display to compare models.
        **kwargs : dict
            For ``Axes.plot``.

        Returns
        -------
        display : CostCurveDisplay
        """
        earlier, model = find_step(estimator, (RescaledClassifier,))
        _require_threshold(model)
        refuse_dask(X, "X")
        probability = model._inner_proba(transformed(earlier, X))[:, 1]
        codes = encode_as(label_array(y), model.classes_)
        require_length(codes, len(probability), "y")
        weight = _under_target(model, codes, check_weights(sample_weight, len(codes)))
        thresholds, costs = _cost_curve(codes, probability, weight, model.cost_matrix_)
        return cls(
            thresholds=thresholds,
            costs=costs,
            threshold=model.threshold_,
            pos_label=model.classes_[1],
            name=type(model.estimators_[0]).__name__ if name is None else name,
        ).plot(ax, **kwargs)

    def plot(self, ax: "Axes | None" = None, **kwargs: Any) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : Axes, default=None
        **kwargs : dict
            For ``Axes.plot``.

        Returns
        -------
        display : CostCurveDisplay
        """
        ax = axes_or_new(ax)
        cost = self.costs[np.searchsorted(self.thresholds, self.threshold, "right") - 1]
        label = f"{self.name}: {cost:.3g} at the rescaled {self.threshold:.3g}"
        style: Style = {"label": label, "drawstyle": "steps-post"} | kwargs
        (self.line_,) = ax.plot(self.thresholds, self.costs, **style)
        color = self.line_.get_color()
        ax.axvline(self.threshold, color=color, linestyle=":", linewidth=1)
        (self.marker_,) = ax.plot(self.threshold, cost, "o", color=color, mec="black")
        title = f"Threshold on the inner probability of\n{self.pos_label}"
        is_short = len(str(self.pos_label)) < 25
        ax.set_xlabel(title.replace("\n", " ", is_short), **PLAIN_TEXT)
        ax.set_ylabel("Mean cost")
        legend_of_lines(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _require_threshold(model: RescaledClassifier) -> None:
    if len(model.classes_) != 2:
        raise ValueError(
            f"A threshold decides between two classes, not {len(model.classes_)}. Use "
            "sklearn.metrics.ConfusionMatrixDisplay."
        )
    if not 0 <= model.threshold_ <= 1:
        raise ValueError(
            "In this cost_matrix an error costs less than the right answer, so the "
            "rule is no threshold. Check that it is cost[true, predicted]."
        )


def _under_target(model: RescaledClassifier, codes: Array, weight: Array) -> Array:
    """The weights, rescaled so that the classes have the shares of the target prior."""
    if model._keeps_training_shares:
        return weight
    totals = np.bincount(codes, weight, 2)
    if not totals.all():
        raise ValueError(
            f"y has no row of {listed(model.classes_[totals == 0])}, so the cost under "
            "the target prior is unknown. Pass rows of both classes."
        )
    return weight * (model.target_prior_ / totals)[codes]


def _cost_curve(
    codes: Array, probability: Array, weight: Array, cost: Array
) -> tuple[Array, Array]:
    """The thresholds from 0 to 1, and the mean cost from each to the next."""
    *counts, cuts = confusion_matrix_at_thresholds(
        codes, probability, pos_label=1, sample_weight=weight
    )
    # scikit-learn counts a row as positive if it is at least the cut. That is the same
    # as being above the next lower cut.
    costs = (cost.ravel() @ counts / weight.sum())[::-1]
    none_positive = np.average(cost[codes, 0], weights=weight)
    thresholds = np.concatenate([[0.0], cuts[::-1], [1.0]])
    return thresholds, np.append(costs, [none_positive] * 2)
