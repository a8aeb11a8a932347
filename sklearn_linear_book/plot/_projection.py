"""Classes along the Fisher directions."""

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from .._data.arrays import Array
from .._estimator.pipelines import transformed
from .._validation.column_types import refuse_dask
from .._validation.inputs import require_length
from .._validation.labels import encode_as, label_array
from ..lda import FisherLDA
from ._drawing import (
    PLAIN_TEXT,
    Style,
    axes_or_new,
    class_style,
    legend_beside,
    legend_size,
)
from ._steps import find_step

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes


class ProjectionDisplay:
    """Classes along two Fisher directions, or their histograms along one.

    Parameters
    ----------
    projection : ndarray of shape (n_samples, n_components)
    y : array-like of shape (n_samples,)
    classes : ndarray of shape (n_classes,)
        Their order sets the colours.
    explained_variance_ratio : ndarray of shape (n_components,)

    Attributes
    ----------
    artists_ : list of Artist
        The points or the histogram of each class that has rows.
    ax_ : Axes
    figure_ : Figure

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_linear_book import FisherLDA
    >>> from sklearn_linear_book.plot import ProjectionDisplay
    >>> X, y = load_wine(return_X_y=True)
    >>> ProjectionDisplay.from_estimator(FisherLDA().fit(X, y), X, y).ax_.get_xlabel()
    'Fisher direction 1 (69% of the scatter between classes)'
    """

    def __init__(
        self,
        *,
        projection: Array,
        y: Any,
        classes: Array,
        explained_variance_ratio: Array,
    ):
        self.projection = projection
        self.y = y
        self.classes = classes
        self.explained_variance_ratio = explained_variance_ratio

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any,
        y: Any,
        *,
        components: Sequence[int] | None = None,
        ax: "Axes | None" = None,
        **kwargs: Any,
    ) -> Self:
        """Project rows with a fitted ``FisherLDA``, and draw them.

        Parameters
        ----------
        estimator : estimator
            A ``FisherLDA``: bare, or any step of a ``Pipeline`` or a search.
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        components : sequence of one or two int, default=None
            The directions, counted from 0; by default the first two.
        ax : Axes, default=None
        **kwargs : dict
            For ``scatter``, or with one direction for ``stairs``.

        Returns
        -------
        display : ProjectionDisplay
        """
        earlier, lda = find_step(estimator, (FisherLDA,))
        refuse_dask(X, "X")
        projection, y = np.asarray(transformed([*earlier, lda], X)), label_array(y)
        require_length(y, len(projection), "y")
        return cls(
            projection=projection,
            y=y,
            classes=lda.classes_,
            explained_variance_ratio=lda.explained_variance_ratio_,
        ).plot(ax, components=components, **kwargs)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        components: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : Axes, default=None
        components : sequence of one or two int, default=None
            The directions, counted from 0; by default the first two.
        **kwargs : dict
            For ``scatter``, or with one direction for ``stairs``.

        Returns
        -------
        display : ProjectionDisplay
        """
        components = self._check_components(components)
        codes = encode_as(label_array(self.y), np.asarray(self.classes))
        seen = np.unique(codes)
        names = [str(self.classes[k]) for k in seen]
        groups = {k: self.projection[codes == k][:, components] for k in seen}
        width, height = legend_size(names)
        ax = axes_or_new(ax, 6 + width, max(height, 4.8))

        if len(components) == 1:
            self.artists_ = _histograms(ax, groups, kwargs)
            ax.set_ylabel("Density")
        else:
            self.artists_ = _points(ax, groups, names, kwargs)
            ax.set_ylabel(self._axis_title(components[1]))
        ax.set_xlabel(self._axis_title(components[0]))
        for handle in legend_beside(ax, self.artists_, names).legend_handles:
            if handle is not None and len(components) == 2:
                handle.set(alpha=1.0, sizes=[36])
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _check_components(self, components: Sequence[int] | None) -> list[int]:
        width = self.projection.shape[1]
        if components is None:
            return [0, 1][:width]
        if np.shape(components) not in ((1,), (2,)) or not all(
            isinstance(j, Integral) and j in range(width) for j in components
        ):
            raise ValueError(
                f"components must list one or two directions from 0 to {width - 1}; "
                f"got {components!r}."
            )
        return list(components)

    def _axis_title(self, j: int) -> str:
        share = self.explained_variance_ratio[j]
        return f"Fisher direction {j + 1} ({share:.0%} of the scatter between classes)"


def _points(
    ax: "Axes", groups: dict[int, Array], names: list[str], options: Style
) -> list["Artist"]:
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.collections import PathCollection

    is_crowded = sum(map(len, groups.values())) > 2000
    style: Style = {"s": 6 if is_crowded else 18, "alpha": 0.6, "linewidth": 0}
    style |= {"rasterized": is_crowded, **normalize_kwargs(options, PathCollection)}
    artists: list[Artist] = []
    for (k, points), name in zip(groups.items(), names, strict=True):
        own = class_style(k)
        # Large classes lie below, so that they do not bury the rare ones.
        order: Style = {"zorder": 1 + 1 / (1 + len(points))}
        own_style = {"marker": own["marker"]} if "c" in style else own
        artists.append(ax.scatter(*points.T, **own_style | order | style))
        if max(map(len, names)) <= 3:  # Longer names would hide the points.
            box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": own["color"]}
            centred: Style = {"ha": "center", "va": "center", "size": "small"}
            x, y = points.mean(axis=0)
            ax.text(x, y, name, bbox=box, **centred, **PLAIN_TEXT)
    return artists


def _histograms(ax: "Axes", groups: dict[int, Array], options: Style) -> list["Artist"]:
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.patches import Patch

    edges = np.histogram_bin_edges(np.concatenate(list(groups.values())), 40)
    artists: list[Artist] = []
    for k, values in groups.items():
        style: Style = {"color": class_style(k)["color"], "linewidth": 1.5}
        style["linestyle"] = ("-", "--", ":", "-.")[k // 10 % 4]
        style |= normalize_kwargs(options, Patch)
        density = np.histogram(values, edges, density=True)[0]
        artists.append(ax.stairs(density, edges, **style))
    return artists
