"""The weights and the cross-validated score along a search's penalty."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data.arrays import Array, dense
from .._estimator.fitted_weights import fitted_columns, fitted_scales
from .._estimator.pipelines import column_names, pipeline_steps, transformed
from .._search.choice import along_path, penalty_names
from .._search.folds import Data
from .._search.plan import plan
from .._search.preprocessing import fit_preprocessing
from ._drawing import PLAIN_TEXT, axes_or_new, legend_beside, legend_size

_NAMED_COLUMNS = 10  # matplotlib's default cycle has no more colours than this.


class PathDisplay:
    """The score at each penalty of a search, below the weights, with the choice marked.

    Parameters
    ----------
    values : ndarray of shape (n_values,)
        Of the penalty.
    scores : ndarray of shape (n_values, n_folds)
    chosen : float
    parameter, metric : str
        For the axes.
    coefs : ndarray of shape (n_values, n_outputs, n_features), default=None
    feature_names : list of str, default=None
    standardized : bool, default=False
        Whether ``coefs`` are weights times their columns' standard deviations.

    Attributes
    ----------
    line_ : Line2D
        The mean score. The band around it is one standard error.
    coef_lines_ : list of Line2D
        One for each weight that is ever non-zero.
    ax_ : Axes
        Of the score.
    coef_ax_ : Axes or None
    figure_ : Figure

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_linear_book import LeastSquares, PathSearchCV
    >>> from sklearn_linear_book.plot import PathDisplay
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> search = PathSearchCV(LeastSquares(l1_ratio=1)).fit(X, y)
    >>> len(PathDisplay.from_estimator(search, X, y).coef_lines_)
    10
    """

    def __init__(
        self,
        *,
        values: Array,
        scores: Array,
        chosen: float,
        parameter: str,
        metric: str,
        coefs: Array | None = None,
        feature_names: Sequence[str] | None = None,
        standardized: bool = False,
    ):
        self.values = values
        self.scores = scores
        self.chosen = chosen
        self.parameter = parameter
        self.metric = metric
        self.coefs = coefs
        self.feature_names = feature_names
        self.standardized = standardized

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: Any = None,
        *,
        parameter: str | None = None,
        metric: str | None = None,
        params: dict[str, Any] | None = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the candidates that differ from the chosen one in their penalty alone.

        Parameters
        ----------
        estimator : estimator
            A fitted ``PathSearchCV`` or ``GridSearchCV``, bare or ending a Pipeline.
        X, y : array-like, default=None
            The training data, on which the path is fitted for its weights. Without
            them, only the score is drawn.
        parameter : str, default=None
            Which penalty, if the grid has several.
        metric : str, default=None
            Which score, if there are several; by default the one that decided.
        params : dict, default=None
            For the estimator's ``fit``, such as ``sample_weight``.
        ax : Axes, or two Axes with X, default=None
        **kwargs : dict
            For the score's ``Axes.plot``.

        Returns
        -------
        display : PathDisplay
        """
        if not hasattr(estimator, "fit"):
            raise TypeError(
                "PathDisplay draws a fitted PathSearchCV or GridSearchCV; got a "
                f"{type(estimator).__name__}. Fit PathSearchCV(model), and pass that."
            )
        check_is_fitted(estimator)
        *front, search = pipeline_steps(estimator)
        if not hasattr(search, "best_index_"):
            raise TypeError(
                "PathDisplay draws a search that has chosen a candidate. Pass a fitted "
                "PathSearchCV; with several scores, one that has refit set to a name."
            )
        results, best = search.cv_results_, search.best_index_
        penalties = penalty_names(search.estimator, [search.best_params_])
        parameter = _one_of(penalties, parameter, "parameter")
        metrics = [key[10:] for key in results if key.startswith("mean_test_")]
        if metric is None and search.refit in metrics:
            metric = search.refit
        metric = _one_of(metrics, metric, "metric")
        path = along_path(results["params"], best, [parameter])
        path = path[np.isfinite(results[f"mean_test_{metric}"][path])]
        grid = [results["params"][k] for k in path]
        folds = [results[f"split{k}_test_{metric}"] for k in range(search.n_splits_)]
        coefs, names, standardized = None, None, False
        if X is not None:
            data = Data(transformed(front, X), y, params or {})
            coefs, names, standardized = _weights(front, search.estimator, grid, data)
        display = cls(
            values=np.array([each[parameter] or 0.0 for each in grid]),
            scores=np.column_stack(folds)[path],
            chosen=search.best_params_[parameter] or 0.0,
            parameter=parameter,
            metric=search.scoring if isinstance(search.scoring, str) else metric,
            coefs=coefs,
            feature_names=names,
            standardized=standardized,
        )
        return display.plot(ax, **kwargs)

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : Axes, or two Axes if there are weights, default=None
        **kwargs : dict
            For the score's ``Axes.plot``.

        Returns
        -------
        display : PathDisplay
        """
        *above, ax = axes = self._axes(ax)
        self.ax_, self.figure_, self.coef_ax_ = ax, ax.figure, next(iter(above), None)
        self.coef_lines_: list[Any] = []
        if self.coefs is not None:
            self._draw_weights(self.coefs)
        mean, n_folds = self.scores.mean(axis=1), self.scores.shape[1]
        (self.line_,) = ax.plot(self.values, mean, **{"marker": "."} | kwargs)
        if n_folds > 1:
            error = self.scores.std(axis=1, ddof=1) / np.sqrt(n_folds)
            style = {"color": self.line_.get_color(), "alpha": 0.2, "linewidth": 0}
            ax.fill_between(self.values, mean - error, mean + error, **style)
        is_scaled = (self.values > 0) & np.isfinite(self.values)
        for each in axes:
            if is_scaled.all():
                each.set_xscale("log")
            elif is_scaled.any():  # zero has no logarithm
                each.set_xscale("symlog", linthresh=self.values[is_scaled].min())
            each.axvline(self.chosen, color="black", linestyle="--", linewidth=1)
        ax.set_xlabel(f"{self.parameter} (chosen: {self.chosen:.3g})", **PLAIN_TEXT)
        ax.set_ylabel(self.metric, **PLAIN_TEXT)
        return self

    def _axes(self, ax: Any) -> list[Any]:
        if self.coefs is None:
            return [axes_or_new(ax)]
        if ax is None:
            width = 6.4 + legend_size(list(self._named(self.coefs).values()))[0]
            figure = axes_or_new(None, width, 6.4).figure
            figure.clear()
            ax = figure.subplots(2, sharex=True)
        if np.size(ax) != 2:
            raise ValueError("Pass two Axes as ax, for the weights and for the score.")
        return list(np.ravel(ax))

    def _named(self, coefs: Array) -> dict[int, str]:
        """The columns with the largest weights at the choice, or else anywhere."""
        sizes = np.abs(coefs).max(axis=1)
        at_choice, most = (
            sizes[np.argmax(self.values == self.chosen)],
            sizes.max(axis=0),
        )
        columns = np.lexsort((-most, -at_choice))[:_NAMED_COLUMNS]
        names = self.feature_names or [f"x{j}" for j in range(len(most))]
        return {int(j): names[j] for j in columns if most[j]}

    def _draw_weights(self, coefs: Array) -> None:
        ax: Any = self.coef_ax_
        named, handles = self._named(coefs), []
        others = np.delete(coefs, list(named), axis=2).reshape(len(coefs), -1)
        style = {"color": "lightgray", "linewidth": 0.8}
        self.coef_lines_ += ax.plot(self.values, others[:, others.any(axis=0)], **style)
        for k, column in enumerate(coefs[:, :, j] for j in named):
            lines = ax.plot(self.values, column[:, column.any(axis=0)], color=f"C{k}")
            self.coef_lines_ += lines
            handles.append(lines[0])
        ax.set_ylabel("Weight times SD" if self.standardized else "Weight")
        if named:
            legend_beside(ax, handles, list(named.values()))


def _one_of(options: list[str], given: str | None, name: str) -> str:
    if not options:
        raise ValueError(
            "The chosen candidate has no number for C, alpha or shrinkage, so it lies "
            "on no path. Search over one of them."
        )
    if given is None and len(options) == 1:
        return options[0]
    if given not in options:
        raise ValueError(f"Choose {name} from {options}; got {given!r}.")
    return given


def _weights(
    before: list[Any], estimator: Any, grid: list[dict[str, Any]], data: Data
) -> tuple[Array, list[str], bool]:
    """Each candidate's weights on all rows, their names, and whether they are × SD."""
    coefs = {}
    for group in (group for groups in plan(estimator, grid) for group in groups):
        preprocessing, behind = fit_preprocessing(
            group.candidates[0].model, data.copy()
        )
        fits = group.sharing().fits(group.models, behind.X, behind.y, **behind.metadata)
        for fitted, candidate in zip(fits, group.candidates, strict=True):
            if not hasattr(fitted, "coef_"):
                raise ValueError(
                    f"This {type(fitted).__name__} has no coef_. Leave out X and y to "
                    "draw the score alone."
                )
            own, scales = fitted_columns(fitted), fitted_scales(fitted)
            coef = np.atleast_2d(dense(fitted.coef_))[:, own]
            coefs[candidate.index] = coef if scales is None else coef * scales
    steps = [*before, *pipeline_steps(preprocessing.followed_by(fitted))]
    names, path = column_names(steps), np.array([coefs[k] for k in range(len(grid))])
    return path, [names[j] for j in own], scales is not None
