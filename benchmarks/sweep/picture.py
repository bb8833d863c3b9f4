"""The sweep as a picture: a panel for each task, and in it a grid for each condition."""

from typing import Any

import numpy as np

from benchmarks.sweep.cells import COLUMNS, CONDITIONS, ROWS, Cell
from benchmarks.sweep.tasks import TASKS

_PANELS_ACROSS = 2
_STRIDE = len(COLUMNS) + 1  # a blank column parts the conditions


def draw(cells: list[Cell]) -> Any:
    from matplotlib.figure import Figure  # asv imports every module, and has no matplotlib

    n_down = -(-len(TASKS) // _PANELS_ACROSS)
    figure = Figure((3.5 * len(CONDITIONS), 1.5 * n_down + 1), layout="constrained")
    panels = figure.subplots(n_down, _PANELS_ACROSS, sharex=True, sharey=True)
    for ax in panels.flat[len(TASKS) :]:
        ax.set_axis_off()
    for name, ax in zip(TASKS, panels.flat, strict=False):
        _draw_task(ax, [cell for cell in cells if cell.task == name])
        ax.set_title(name, loc="left", fontsize=10, fontweight="bold", pad=2)
    for ax in panels[0]:
        middles = _STRIDE * np.arange(len(CONDITIONS)) + (len(COLUMNS) - 1) / 2
        top = ax.secondary_xaxis(1.25)
        top.set_xticks(middles, [str(each).replace(", ", "\n", 2) for each in CONDITIONS])
        top.tick_params(length=0, labelsize=9)
        top.spines[:].set_visible(False)
    figure.suptitle(
        "scikit-learn's time over ours. Blue is a win; a frame marks a loss of over 10% and 1 ms."
    )
    figure.supxlabel("Columns")
    figure.supylabel("Rows")
    return figure


def _draw_task(ax: Any, cells: list[Cell]) -> None:
    from matplotlib import colormaps
    from matplotlib.colors import LogNorm
    from matplotlib.patches import Rectangle

    conditions, shade = list(map(str, CONDITIONS)), LogNorm(1 / 60, 60, clip=True)
    for cell in cells:
        x = _STRIDE * conditions.index(cell.condition) + COLUMNS.index(cell.n_columns)
        y, ratio = ROWS.index(cell.n_rows), cell.theirs / cell.ours
        square = Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=colormaps["RdBu"](shade(ratio)))
        if cell.is_cliff:
            square.set(edgecolor="black", linewidth=1.5, zorder=2)
        ax.add_patch(square)
        ink = "white" if not 0.1 < ratio < 10 else "black"
        text = f"{ratio:.{int(ratio < 9.95) + int(ratio < 0.095)}f}"
        ax.text(x, y, text, color=ink, fontsize=8, ha="center", va="center")
    places = [_STRIDE * i + j for i in range(len(CONDITIONS)) for j in range(len(COLUMNS))]
    ax.set_xticks(places, [f"{d:,}" for d in COLUMNS] * len(CONDITIONS), fontsize=8)
    ax.set_yticks(range(len(ROWS)), [f"{n:,}" for n in ROWS], fontsize=8)
    ax.set(xlim=(-0.6, places[-1] + 0.6), ylim=(len(ROWS) - 0.4, -0.6))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
