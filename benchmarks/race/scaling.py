"""Print how our side of some rows gains from all the cores, and how much of it is serial."""

import argparse
import os
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

from threadpoolctl import threadpool_limits

from benchmarks._shared import print_table, seconds
from benchmarks.race.__main__ import ROWS
from benchmarks.race.row import OURS, Row
from cs233fast._core.blocks import _Pass

_COMPUTE_BOUND = [
    "knn-fashion", "knn-gauss32", "knn-gauss128", "pairwise-euclidean", "pairwise-manhattan",
    "kmeans-fashion256", "kmeans-gauss32", "kmeans-3d", "svc-letter", "svc-fashion",
    "logistic-fashion", "pca-fashion", "lda-fashion",
]  # fmt: skip
_TURNS = 3


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.race.scaling", description=__doc__)
    parser.add_argument("rows", nargs="*", default=_COMPUTE_BOUND)
    names = parser.parse_args().rows
    lines = (_measure(row) for row in ROWS if row.name in names)
    print_table(["Row", "One thread", "All", "Gain", "Serial"], lines)


def _measure(row: Row) -> list[str]:
    call = row.contenders[OURS](row.load())
    call()
    turns = [(_on_one_thread(call), _with_serial_part(call)) for _ in range(_TURNS)]
    alone, (together, serial) = map(min, zip(*turns, strict=True))
    times = f"{alone:.3g} s", f"{together:.3g} s"
    return [row.name, *times, f"{alone / together:.2f}", f"{serial / alone:.1%}"]


def _on_one_thread(call: Callable[[], object]) -> float:
    with mock.patch.dict(os.environ, OMP_NUM_THREADS="1"), threadpool_limits(1):
        return seconds(call)


def _with_serial_part(call: Callable[[], object]) -> tuple[float, float]:
    """Return the whole time, and the part of it in which no threaded pass was running."""
    run, running, threaded = _Pass.run, list[object](), list[float]()

    def timed(one_pass: Any) -> None:
        running.append(one_pass)
        outermost = running[0] is one_pass
        threaded.append(seconds(partial(run, one_pass)) * outermost)
        running.remove(one_pass)

    with mock.patch.object(_Pass, "run", timed):
        whole = seconds(call)
    return whole, whole - sum(threaded)


if __name__ == "__main__":
    main()
