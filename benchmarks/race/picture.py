"""The race as a picture."""

from typing import Any

from benchmarks.race.outcome import Outcome
from benchmarks.race.row import library

_WIN, _LOSS = "#0072B2", "#D55E00"


def draw(outcomes: list[Outcome]) -> Any:
    from matplotlib.figure import Figure  # asv imports every module, and has no matplotlib

    half, ratios = -(-len(outcomes) // 2), [outcome.peer.ratio for outcome in outcomes]
    figure = Figure((12, 0.24 * half + 1), layout="constrained")
    for ax, some in zip(figure.subplots(1, 2), (outcomes[:half], outcomes[half:]), strict=True):
        for place, (peer, _, _, ratio) in enumerate(outcome.peer for outcome in some):
            ax.barh(place, ratio - 1, left=1, color=_WIN if ratio >= 1 else _LOSS)
            text = f"{ratio:.{int(ratio < 9.95) + int(ratio < 1)}f}  {library(peer)}"
            ax.text(1.08 * max(ratio, 1), place, text, va="center", fontsize=8)
        ax.set_xscale("log")
        ax.set_xticks([1, 10, 100, 1000], ["1", "10", "100", "1,000"])
        ax.set_yticks(range(len(some)), [outcome.row.name for outcome in some], fontsize=9)
        ax.set(xlim=(0.7 * min(1, *ratios), 12 * max(ratios)), ylim=(half - 0.4, -0.6))
        ax.axvline(1, color="black", linewidth=0.8)
        ax.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("The fastest accurate peer's time over ours, and that peer", fontsize=10)
    return figure
