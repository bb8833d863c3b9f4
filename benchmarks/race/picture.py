"""Draw the race from its Markdown table."""

import argparse
import re
from pathlib import Path
from typing import Any, NamedTuple

_LINE = re.compile(r"^\| ([\w-]+) \| [\d.]+ s \| ([a-z][\w-]+)[^|]* \| ([\d.e+]+) \|", re.MULTILINE)
_WIN, _LOSS = "#0072B2", "#D55E00"


class Result(NamedTuple):
    name: str
    peer: str
    ratio: float


def read_table(text: str) -> list[Result]:
    return [Result(name, peer, float(ratio)) for name, peer, ratio in _LINE.findall(text)]


def draw(results: list[Result]) -> Any:
    from matplotlib.figure import Figure  # asv imports every module, and has no matplotlib

    half, ratios = -(-len(results) // 2), [result.ratio for result in results]
    figure = Figure((12, 0.24 * half + 1), layout="constrained")
    for ax, some in zip(figure.subplots(1, 2), (results[:half], results[half:]), strict=True):
        for place, (_, peer, ratio) in enumerate(some):
            ax.barh(place, ratio - 1, left=1, color=_WIN if ratio >= 1 else _LOSS)
            text = f"{ratio:.{int(ratio < 9.95) + int(ratio < 1)}f}  {peer}"
            ax.text(1.08 * max(ratio, 1), place, text, va="center", fontsize=8)
        ax.set_xscale("log")
        ax.set_xticks([1, 10, 100, 1000], ["1", "10", "100", "1,000"])
        ax.set_yticks(range(len(some)), [result.name for result in some], fontsize=9)
        ax.set(xlim=(0.7 * min(1, *ratios), 12 * max(ratios)), ylim=(half - 0.4, -0.6))
        ax.axvline(1, color="black", linewidth=0.8)
        ax.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("The fastest peer's time over ours, and that peer", fontsize=10)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.race.picture", description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    draw(read_table(options.table.read_text())).savefig(options.picture, dpi=90)
