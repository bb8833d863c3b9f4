"""Time the sweep, list the cells where we are slower, and draw all that has been timed so far."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks._shared import print_table
from benchmarks.sweep.cells import CONDITIONS, Cell, Condition, sweep
from benchmarks.sweep.picture import draw
from benchmarks.sweep.tasks import TASKS

_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+avx,+avx2,+fma",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("words", nargs="*", help="time only the tasks whose names contain one")
    parser.add_argument("--cells", type=Path, default=".asv/sweep.jsonl", help="adds to this file")
    parser.add_argument("--picture", type=Path, default=".asv/sweep.png")
    parser.add_argument("--condition", type=int, help="time this one, in the present environment")
    options = parser.parse_args()
    names = [name for name in TASKS if any(word in name for word in options.words or [""])]
    options.cells.parent.mkdir(parents=True, exist_ok=True)
    if options.condition is not None:
        with options.cells.open("a", buffering=1) as file:
            for cell in sweep(CONDITIONS[options.condition], names):
                print(json.dumps(cell), file=file)
        return
    for number, condition in enumerate(CONDITIONS if names else ()):
        _run(condition, "cs233fast", "warm")
        _run(condition, "benchmarks.sweep", *sys.argv[1:], f"--condition={number}")
    _report(options.cells, options.picture)


def _run(condition: Condition, *arguments: str) -> None:
    """Thread counts and instruction sets are read once, at start-up."""
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(condition.n_threads))
    environment = {**os.environ, **threads, **(_AVX2 if condition.avx2 else {})}
    subprocess.run(
        [sys.executable, "-m", *arguments], env=environment, check=True, stdout=sys.stderr
    )


def _report(path: Path, picture: Path) -> None:
    timed = [Cell(*json.loads(line)) for line in path.read_text().splitlines()]
    cells = sorted({cell[:4]: cell for cell in timed}.values(), key=lambda cell: cell.task)
    lines = [
        [c.task, f"{c.n_rows:,} x {c.n_columns:,}", c.condition]
        + [f"{1e3 * each:.1f} ms" for each in (c.ours, c.theirs)]
        for c in cells
        if c.is_cliff
    ]
    print_table(["Task", "Shape", "Condition", "Ours", "scikit-learn"], lines)
    print(f"\n{len(lines)} of {len(cells)} cells are slower by over 10% and over 1 ms.")
    draw(cells).savefig(picture, dpi=100)


if __name__ == "__main__":
    main()
