"""What the displays share: axes, class styles, and names that stay plain text."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend

Style: TypeAlias = dict[str, Any]  # Keyword arguments for matplotlib.

# Without these options, a name such as "$5 to $10" would be set as mathematics.
PLAIN_TEXT: Style = {"parse_math": False, "usetex": False}

_MARKERS = "os^DvPX<>*"
_LEGEND_ROWS = 26


def axes_or_new(ax: "Axes | None", width: float = 6.4, height: float = 4.4) -> "Axes":
    """`ax`, or if it is None, the axes of a new figure of this size in inches."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Install it, or this package's extra [plot]."
        ) from error
    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def inches_for(names: Iterable[object]) -> float:
    """The rough width of the longest name, by which a figure makes room for it."""
    lines = (line for name in names for line in str(name).splitlines())
    return 0.085 * max(map(len, lines), default=0)


def class_style(k: int) -> Style:
    """The colour and marker of class k. The marker changes when the colours repeat."""
    return {"color": f"C{k % 10}", "marker": _MARKERS[k // 10 % len(_MARKERS)]}


def legend_size(names: Sequence[object]) -> tuple[float, float]:
    """The width and height, in inches, of `legend_beside`."""
    n_columns = -(-len(names) // _LEGEND_ROWS)
    return n_columns * (0.7 + inches_for(names)), 1 + 0.22 * len(names) / n_columns


def legend_beside(
    ax: "Axes", handles: Sequence["Artist"], names: Sequence[object]
) -> "Legend":
    place = {"loc": "upper left", "bbox_to_anchor": (1.0, 1.0), "frameon": False}
    return _legend(ax, handles, names, ncols=-(-len(names) // _LEGEND_ROWS), **place)


def legend_of_lines(ax: "Axes") -> None:
    """Add a legend of every named line, including those of earlier displays."""
    unnamed = ("_child", "_nolegend_")
    lines = [line for line in ax.lines if not str(line.get_label()).startswith(unnamed)]
    _legend(ax, lines, [line.get_label() for line in lines])


def _legend(
    ax: "Axes", handles: Sequence["Artist"], names: Sequence[object], **options: Any
) -> "Legend":
    # Left to find the names itself, matplotlib would drop those that start with "_".
    legend = ax.legend(handles, [str(name) for name in names], **options)
    for text in legend.get_texts():
        text.set(**PLAIN_TEXT)
    return legend
