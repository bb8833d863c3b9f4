"""Time the sweep, list the cells where we are slower, and draw all that has been timed so far."""

import argparse
import json
from pathlib import Path

from benchmarks._shared import print_table
from benchmarks.sweep.cells import CONDITIONS, Cell, measure
from benchmarks.sweep.picture import draw
from benchmarks.sweep.tasks import TASKS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("words", nargs="*", help="time only the tasks whose names contain one")
    parser.add_argument("--cells", type=Path, default=".asv/sweep.jsonl", help="adds to this file")
    parser.add_argument("--picture", type=Path, default=".asv/sweep.png")
    options = parser.parse_args()
    names = [name for name in TASKS if any(word in name for word in options.words or [""])]
    options.cells.parent.mkdir(parents=True, exist_ok=True)
    for condition in CONDITIONS if names else ():
        with options.cells.open("a") as file:
            file.writelines(f"{json.dumps(cell)}\n" for cell in measure(condition, names))
    _report(options.cells, options.picture)


def _report(path: Path, picture: Path) -> None:
    timed = [Cell(*json.loads(line)) for line in path.read_text().splitlines()]
    cells = sorted({cell[:4]: cell for cell in timed}.values(), key=lambda cell: cell.task)
    lines = [
        [c.task, f"{c.n_rows:,} x {c.n_columns:,}", c.condition]
        + [f"{1e3 * each:.1f} ms" for each in (c.ours, c.theirs)]
        + ["yes" * c.stops_short, c.profile]
        for c in cells
        if c.is_cliff
    ]
    headings = ["Task", "Shape", "Condition", "Ours", "scikit-learn", "It stops short", "Profile"]
    print_table(headings, lines)
    print(f"\n{len(lines)} of {len(cells)} cells are slower by over 10% and over 1 ms.")
    draw(cells).savefig(picture, dpi=100)


if __name__ == "__main__":
    main()
