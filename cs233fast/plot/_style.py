"""Colours, markers and axes."""

from typing import Any

from matplotlib.axes import Axes

BLUE, ORANGE, _, _, _, RED, _, _ = COLOURS = (
    "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#777777",
)  # fmt: skip
MOST_NAMED = 56  # groups with their own style: the two cycles have no common factor
_MARKERS = "os^DvP*"


def look(number: int) -> dict[str, Any]:
    return {"color": COLOURS[number % len(COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}


def literal(label: object) -> str:
    """matplotlib hides a label that starts with an underscore, and reads dollars as mathematics."""
    text = str(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def note_unnamed(ax: Axes, n_groups: int) -> None:
    if n_groups > MOST_NAMED:
        ax.plot([], [], " ", label=f"{n_groups - MOST_NAMED:,} more repeat these")


def new_axes(n_panels: int = 1) -> Any:
    from matplotlib import pyplot  # this chooses a back end, which a caller's own axes do not need

    return pyplot.subplots(1, n_panels, figsize=(2 + 5 * n_panels, 4.8), layout="constrained")[1]
