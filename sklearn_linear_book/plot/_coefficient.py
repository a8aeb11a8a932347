"""Coefficients, or their ratios, with intervals."""

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar

from .._data.arrays import Array
from .._validation.labels import encode_as, listed
from ..inference import Summary, summary
from ._drawing import (
    PLAIN_TEXT,
    Style,
    axes_or_new,
    class_style,
    inches_for,
    legend_beside,
    legend_size,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RATIO_TITLES = {
    "odds_ratio": "Odds ratio",
    "rate_ratio": "Rate ratio",
    "exp_coef": "exp(coefficient)",
}
_MOST_TERMS = 20_000
_LARGEST_EXPONENT = 200  # Beyond this, a log axis overflows.


class CoefficientDisplay:
    """Coefficients, or odds or rate ratios, with their intervals.

    A term that has no estimate or no error says so. A penalised fit has no intervals.

    Parameters
    ----------
    summary : Summary

    Attributes
    ----------
    points_ : list of Line2D
        One for each class that is drawn; one in all for a regression.
    intervals_ : list of LineCollection
    ax_ : Axes
    figure_ : Figure

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_linear_book import NewtonLogit
    >>> from sklearn_linear_book.plot import CoefficientDisplay
    >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
    >>> model = NewtonLogit(C=np.inf).fit(X, y)
    >>> display = CoefficientDisplay.from_estimator(model, X, y, exponentiate=True)
    >>> display.points_[0].get_xdata().round(6)
    array([9.])
    """

    def __init__(self, *, summary: Summary):
        self.summary = summary

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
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
        exponentiate: bool = False,
        terms: Sequence[str] | None = None,
        top: int | None = None,
        classes: Any = None,
        ax: "Axes | None" = None,
        **kwargs: Any,
    ) -> Self:
        """Compute a model's :func:`~sklearn_linear_book.summary`, and draw it.

        Parameters
        ----------
        estimator : estimator
            Any that ``summary`` takes.
        X, y, sample_weight, offset : array-like
            As passed to ``fit``.
        weights, cov, groups, dispersion, ci, level, reference : object
            As in ``summary``.
        exponentiate, terms, top, classes : object
            As in :meth:`plot`.
        ax : Axes, default=None
        **kwargs : dict
            For ``Axes.plot``, which draws the points.

        Returns
        -------
        display : CoefficientDisplay
        """
        data = {"sample_weight": sample_weight, "offset": offset, "groups": groups}
        data |= {"weights": weights, "dispersion": dispersion}
        table = summary(
            estimator, X, y, cov=cov, ci=ci, level=level, reference=reference, **data
        )
        return cls(summary=table).plot(
            ax,
            exponentiate=exponentiate,
            terms=terms,
            top=top,
            classes=classes,
            **kwargs,
        )

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        exponentiate: bool = False,
        terms: Sequence[str] | None = None,
        top: int | None = None,
        classes: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : Axes, default=None
        exponentiate : bool, default=False
            Draw odds or rate ratios, on a log scale.
        terms : sequence of str, default=None
            The terms to draw, from the top; by default all but the intercept, the
            thresholds, and those that are exactly 0 in every class that is drawn.
        top : int, default=None
            Draw only this many of those terms: the ones whose coefficient is
            largest in size, in any class that is drawn. The largest comes first.
            Under ``standardize``, the size is coefficient × standard deviation.
        classes : array-like, default=None
            The classes to draw against the reference; by default all.
        **kwargs : dict
            For ``Axes.plot``, which draws the points.

        Returns
        -------
        display : CoefficientDisplay
        """
        table = self.summary
        rows, columns = _class_places(table, classes), _term_places(table, terms)
        shape = (-1, len(table.terms))
        is_zero = table._is_zero().reshape(shape)[np.ix_(rows, columns)].all(axis=0)
        is_zero &= terms is None
        columns = columns[~is_zero]
        if top is not None:
            check_scalar(top, "top", Integral, min_val=1)
            size = np.abs(table.coef.reshape(shape)[np.ix_(rows, columns)])
            if table._scales is not None:
                size = size * table._scales[columns]
            largest = np.nan_to_num(size, nan=-1.0).max(axis=0)
            columns = columns[np.argsort(-largest, kind="stable")[:top]]
        if len(columns) > _MOST_TERMS:
            raise ValueError(
                f"{len(columns):,} terms are too many to draw. Choose some with top= "
                "or terms=."
            )
        chosen = np.ix_(rows, columns)
        status = _reasons(table).reshape(shape)[chosen]
        values = np.dstack(
            [table.coef.reshape(shape), table.conf_int.reshape(*shape, 2)]
        )
        values = _ratios(values[chosen]) if exponentiate else values[chosen]
        names = [table.terms[j] for j in columns]
        legend = [] if table.coef.ndim == 1 else list(np.asarray(table.classes)[rows])
        width, height = legend_size(legend) if legend else (0.0, 0.0)
        height = max(height, 1.4 + len(names) * (0.2 + 0.07 * len(rows)))
        ax = axes_or_new(ax, 5.5 + inches_for(names) + width, height)

        ax.set_xscale("log" if exponentiate else "linear")
        ax.axvline(1.0 if exponentiate else 0.0, color="gray", linewidth=1)
        self._draw_estimates(ax, values, status, rows, kwargs)
        if exponentiate:
            _plain_ratio_ticks(ax)
        ax.set_yticks(range(len(names)), names, **PLAIN_TEXT)
        ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
        for place in range(0, len(names), 2):
            ax.axhspan(place - 0.5, place + 0.5, color="gray", alpha=0.1, linewidth=0)
        title = _axis_title(table, exponentiate)
        if is_zero.any():
            title += f"\nTerms that are exactly 0 are not drawn: {is_zero.sum():,}"
        ax.set_xlabel(title, **PLAIN_TEXT)
        if legend:
            legend_beside(ax, self.points_, legend)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _draw_estimates(
        self,
        ax: "Axes",
        values: Array,
        status: Array,
        rows: Array,
        options: Style,
    ) -> None:
        """`values` is indexed by class, by term, and by estimate, lower and upper."""
        from matplotlib.cbook import normalize_kwargs
        from matplotlib.lines import Line2D

        n_classes, n_terms = status.shape
        within = 0.8 * ((np.arange(n_classes) + 0.5) / n_classes - 0.5)
        heights = within[:, None] + np.arange(n_terms)
        ax.update_datalim(np.column_stack([values.ravel(), np.zeros(values.size)]))
        style: Style = {"linestyle": "", "markersize": 4} | normalize_kwargs(
            options, Line2D
        )
        self.points_ = [
            ax.plot(own[:, 0], y, **class_style(k) | style)[0]
            for own, y, k in zip(values, heights, rows, strict=True)
        ]
        # An infinite interval ends at the edge of the axes.
        limits = np.clip(values[..., 1:], *ax.set_xlim(ax.get_xlim()))
        self.intervals_ = [
            ax.hlines(y, *own.T, color=line.get_color(), linewidth=1.2)
            for own, y, line in zip(limits, heights, self.points_, strict=True)
        ]
        for j in np.flatnonzero((status != "").any(axis=0)).tolist():
            reasons = ", ".join(sorted(set(status[:, j]) - {""}))
            reasons += "" if (status[:, j] != "").all() else " in some classes"
            place: Style = {"va": "center", "transform": ax.get_yaxis_transform()}
            ax.text(0.01, j, reasons, color="dimgray", style="italic", **place)


def _reasons(table: Summary) -> Array:
    """For each term, why it has no estimate or no error; empty text if it has both."""
    has_error = ~np.isnan(table.stderr)
    is_bare = (table.status == "") & ~has_error & has_error.any()
    return np.where(is_bare, "no error", table.status)


def _term_places(table: Summary, terms: Sequence[str] | None) -> Array:
    if terms is None:
        if table.order is not None:
            return np.arange(len(table.order) - 1, len(table.terms))
        return np.arange(table.terms[0] == "intercept", len(table.terms))
    if isinstance(terms, str) or not len(terms) or set(terms) - set(table.terms):
        raise ValueError(
            f"terms must be a list of names from {listed(table.terms)}; got {terms!r}."
        )
    return np.array([table.terms.index(term) for term in terms])


def _class_places(table: Summary, classes: Any) -> Array:
    if classes is None:
        return np.arange(table.coef.size // len(table.terms))
    if table.order is not None:
        raise ValueError("Ordered classes share one set of weights. Drop classes.")
    if table.classes is None or np.ndim(classes) != 1 or not len(classes):
        raise ValueError(
            "classes must be a list of a classifier's labels, other than the "
            f"reference; got {classes!r}."
        )
    return encode_as(classes, table.classes, "classes")


def _ratios(values: Array) -> Array:
    if (np.abs(values[np.isfinite(values)]) > _LARGEST_EXPONENT).any():
        raise ValueError(
            "Some ratios are too large or too small to draw. Scale their columns, "
            "leave them out with terms=, or use exponentiate=False."
        )
    return np.exp(values)


def _plain_ratio_ticks(ax: "Axes") -> None:
    """Label ticks such as 0.5, 1 and 2, where a log axis would label powers of ten."""
    from matplotlib import ticker

    low, high = ax.get_xlim()
    if high < 5 * low:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    elif high < 1000 * low:
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())


def _axis_title(table: Summary, exponentiate: bool) -> str:
    title = _RATIO_TITLES[table.ratio_name] if exponentiate else "Coefficient"
    if np.isnan(table.conf_int).all():
        title += " (this fit has no intervals)"
    else:
        title += f", with {100 * table.level:.4g}% interval"
    if table.order is not None:
        return f"{title}\ntowards {table.order[-1]}"
    if table.classes is None:
        return title
    subject = "each class" if table.coef.ndim == 2 else str(table.classes[0])
    joint = " " if len(f"{subject}{table.reference}") < 50 else "\n"
    return f"{title}\n{subject}{joint}against {table.reference}"
