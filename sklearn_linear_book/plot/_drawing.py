"""What the displays share: axes, class styles, and names that stay plain text."""

from collections.abc import Iterable, Sequence
from typing import Any

# Else "$5 to $10" would be set as mathematics.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}

_MARKERS = "os^DvPX<>*"
_LEGEND_ROWS = 26


def axes_or_new(ax: Any, width: float = 6.4, height: float = 4.4) -> Any:
    """`ax`, or those of a new figure of this size in inches."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Install it, or this package's extra [plot]."
        ) from error
    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def inches_for(names: Iterable[Any]) -> float:
    """About the width of the longest name, so that none need be cut."""
    lines = (line for name in names for line in str(name).splitlines())
    return 0.085 * max(map(len, lines), default=0)


def class_style(k: int) -> dict[str, str]:
    """Colours repeat after ten classes, so the marker changes then."""
    return {"color": f"C{k % 10}", "marker": _MARKERS[k // 10 % len(_MARKERS)]}


def legend_size(names: Sequence[Any]) -> tuple[float, float]:
    """The width and height, in inches, of `legend_beside`."""
    n_columns = -(-len(names) // _LEGEND_ROWS)
    return n_columns * (0.7 + inches_for(names)), 1 + 0.22 * len(names) / n_columns


def legend_beside(ax: Any, handles: Sequence[Any], names: Sequence[Any]) -> Any:
    place = {"loc": "upper left", "bbox_to_anchor": (1.0, 1.0), "frameon": False}
    return _legend(ax, handles, names, ncols=-(-len(names) // _LEGEND_ROWS), **place)


def legend_of_lines(ax: Any) -> None:
    """Every named line, also those that earlier displays drew."""
    unnamed = ("_child", "_nolegend_")
    lines = [line for line in ax.lines if not line.get_label().startswith(unnamed)]
    _legend(ax, lines, [line.get_label() for line in lines])


def _legend(
    ax: Any, handles: Sequence[Any], names: Sequence[Any], **options: Any
) -> Any:
    # Left to find the names itself, matplotlib would drop those that start with "_".
    legend = ax.legend(handles, [str(name) for name in names], **options)
    for text in legend.get_texts():
        text.set(**PLAIN_TEXT)
    return legend
