"""Colours, markers, axes and legends."""

import math
from typing import Any

from matplotlib.axes import Axes

BLUE, ORANGE, _, _, _, RED, _, _ = COLOURS = (
    "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#777777",
)  # fmt: skip
MOST_NAMED = 56  # groups with a look of their own: the two cycles have no common factor
_MARKERS = "os^DvP*"
_LEGEND_ROWS = 16


def look(number: int) -> dict[str, Any]:
    return {"color": COLOURS[number % len(COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}


def literal(label: object) -> str:
    """matplotlib hides a label that starts with an underscore, and reads dollars as mathematics."""
    text = str(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def new_axes(n_panels: int = 1) -> Any:
    from matplotlib import pyplot  # this chooses a back end, which a caller's own axes do not need

    return pyplot.subplots(1, n_panels, figsize=(2 + 5 * n_panels, 4.8), layout="constrained")[1]


def finish(ax: Axes, **texts: str) -> Axes:
    """Add the texts and a legend: beside the axes, if the figure will make room for it."""
    ax.set(**texts)
    n_entries = len(ax.get_legend_handles_labels()[1])
    beside = getattr(ax.figure, "figure", ax.figure).get_layout_engine() is not None
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    ax.legend(
        ncols=max(math.ceil(n_entries / _LEGEND_ROWS), 1),
        fontsize="small",
        **(place if beside else {"loc": "best"}),
    )
    return ax
