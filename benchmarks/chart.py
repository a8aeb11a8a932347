"""The speed table's ratios as bars."""

from matplotlib import rc_context
from matplotlib.figure import Figure


def label(ratio):
    decimals = 0 if ratio >= 10 else 1 if ratio >= 1 else 2
    return f"{ratio:,.{decimals}f}×"


def draw(names, ratios, file):
    places = range(len(names))
    figure = Figure((8.5, 0.9 + 0.22 * len(names)), layout="constrained")
    ax = figure.subplots()
    colours = ["C0" if ratio >= 1 else "C1" for ratio in ratios]
    ax.barh(places, [ratio - 1 for ratio in ratios], 0.7, left=1, color=colours)
    for place, ratio in enumerate(ratios):
        ax.text(max(ratio, 1), place, f" {label(ratio)}", va="center", size=9)
    ax.set(
        xscale="log",
        xlim=(0.7 * min(ratios), 1.5 * max(ratios)),
        ylim=(len(names) - 0.4, -0.6),
    )
    ax.set_xlabel("The fastest peer's time over ours")
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.set_yticks(places, names, size=9)
    ax.axvline(1, color="gray", linewidth=1)
    ax.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.hashsalt": "fixed"}):  # the same table gives the same file
        figure.savefig(file, metadata={"Date": None, "Creator": None})
