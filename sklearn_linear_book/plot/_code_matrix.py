"""The designed and the learned code."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from .._data.arrays import Array
from ..ecoc import ECOCClassifier
from ._drawing import PLAIN_TEXT, Style, axes_or_new, inches_for
from ._steps import find_step

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.image import AxesImage


class CodeMatrixDisplay:
    """A code matrix with class names, and the learned matrix below it.

    Parameters
    ----------
    code : ndarray of shape (n_classes, n_columns)
    classes : array-like of shape (n_classes,)
    learned_code : ndarray of shape (n_classes, n_columns), default=None

    Attributes
    ----------
    images_ : list of AxesImage
        The designed code, then the learned one if there is one.
    ax_ : Axes
    figure_ : Figure

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_linear_book import ECOCClassifier
    >>> from sklearn_linear_book.plot import CodeMatrixDisplay
    >>> model = ECOCClassifier().fit(*load_iris(return_X_y=True))
    >>> len(CodeMatrixDisplay.from_estimator(model).images_)
    2
    """

    def __init__(self, *, code: Array, classes: Any, learned_code: Array | None = None):
        self.code = code
        self.classes = classes
        self.learned_code = learned_code

    @classmethod
    def from_estimator(
        cls, estimator: BaseEstimator, *, ax: "Axes | None" = None, **kwargs: Any
    ) -> Self:
        """Draw the codes of a fitted ``ECOCClassifier``.

        Parameters
        ----------
        estimator : estimator
            An ``ECOCClassifier``: bare, or in a ``Pipeline`` or a search.
        ax : Axes, default=None
        **kwargs : dict
            For ``imshow``, such as ``cmap``.

        Returns
        -------
        display : CodeMatrixDisplay
        """
        _, ecoc = find_step(estimator, (ECOCClassifier,))
        learned = getattr(ecoc, "learned_code_", None)
        display = cls(code=ecoc.code_, classes=ecoc.classes_, learned_code=learned)
        return display.plot(ax, **kwargs)

    def plot(self, ax: "Axes | None" = None, **kwargs: Any) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : Axes, default=None
        **kwargs : dict
            For ``imshow``, such as ``cmap``.

        Returns
        -------
        display : CodeMatrixDisplay
        """
        matrices = {"Designed code": self.code}
        if self.learned_code is not None:
            matrices["Learned code"] = self.learned_code
        n_classes, n_columns = np.shape(self.code)
        names = [str(label) for label in self.classes]
        # Each matrix has a gap of this many rows above it, for its title.
        gap = min(n_classes / 4, 2)
        tops = gap + (n_classes + gap) * np.arange(len(matrices))
        bottom = tops[-1] + n_classes
        width = np.clip(0.16 * n_columns, 3.5, 12) + 1.4 + inches_for(names)
        ax = axes_or_new(ax, width, 1 + max(0.18 * bottom, 2.5))

        self.images_ = [
            _draw_matrix(ax, title, values, top, bottom, kwargs)
            for (title, values), top in zip(matrices.items(), tops, strict=True)
        ]
        if designed_bar := self.images_[0].colorbar:
            designed_bar.set_ticks([-1, 0, 1])
        rows = (tops[:, None] + np.arange(n_classes) + 0.5).ravel()
        ax.set_yticks(rows, names * len(matrices), **PLAIN_TEXT)
        ax.set(xlim=(-0.5, n_columns - 0.5), ylim=(bottom, 0), frame_on=False)
        ax.set_xlabel("Column (binary learner)")
        ax.locator_params("x", integer=True, min_n_ticks=1)
        ax.tick_params(length=0)
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _draw_matrix(
    ax: "Axes",
    title: str,
    values: Array,
    top: float,
    bottom: float,
    options: Style,
) -> "AxesImage":
    """Draw one matrix from row `top` down, with its title and its colour bar.

    `bottom` is the last row of the whole picture.
    """
    (n_rows, n_columns), reach = np.shape(values), np.abs(values).max() or 1.0
    style: Style = {"cmap": "RdBu_r", "aspect": "auto", "interpolation": "nearest"}
    scale: Style = {} if "norm" in options else {"vmin": -reach, "vmax": reach}
    extent = (-0.5, n_columns - 0.5, top + n_rows, top)
    image = ax.imshow(values, extent=extent, origin="upper", **style | scale | options)
    ax.annotate(title, (-0.5, top), (0, 4), textcoords="offset points", weight="bold")
    bar = ax.inset_axes((1.02, 1 - (top + n_rows) / bottom, 0.025, n_rows / bottom))
    ax.figure.colorbar(image, cax=bar)
    return image
