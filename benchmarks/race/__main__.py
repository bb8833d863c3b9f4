"""Print the race as a Markdown table. Each contender's own time and error go to stderr."""

import argparse
import sys

from benchmarks._shared import print_table
from benchmarks.race import (
    adaboost,
    condensed,
    kmeans,
    lda,
    least_squares,
    logistic,
    neighbors,
    pairwise,
    pca,
    perceptron,
    svm,
)
from benchmarks.race.ceilings import Ceilings
from benchmarks.race.row import OURS, Row
from benchmarks.race.runner import Result, run_row
from benchmarks.race.work import TEXTBOOK

FAMILIES = (
    neighbors,
    pairwise,
    condensed,
    kmeans,
    perceptron,
    svm,
    logistic,
    adaboost,
    pca,
    lda,
    least_squares,
)
ROWS: list[Row] = [row for family in FAMILIES for row in family.ROWS]
HEADINGS = ["Row", "Ours", "Fastest peer", "Ratio", "Required", "Goal", "Ceiling", "Verdict"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.race", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the rows whose names contain one")
    parser.add_argument("--rounds", type=int, default=3, help="timed turns per contender")
    options = parser.parse_args()
    rows = [row for row in ROWS if any(word in row.name for word in options.words or [""])]
    if not rows or options.rounds < 1:
        parser.error(f"give a round or more, and rows among {[row.name for row in ROWS]}")
    ceilings = Ceilings.measure()
    print(f"The ceilings, in a second: {ceilings}.\n")
    print_table(HEADINGS, (_cells(row, _run(row, options.rounds), ceilings) for row in rows))


def _run(row: Row, n_rounds: int) -> dict[str, Result]:
    results = run_row(row, n_rounds)
    for name, result in results.items():
        outcome = f"{result.seconds:9.4f} s   error {result.error:.7g}" if result else "absent"
        print(f"{row.name:26}{name:30}{outcome}", file=sys.stderr)
    return {name: result for name, result in results.items() if result}


def _cells(row: Row, results: dict[str, Result], ceilings: Ceilings) -> list[str]:
    ours = results.pop(OURS)
    peers = sorted(results.items(), key=lambda item: item[1].seconds)
    name, fastest = peers[0]
    ratio = fastest.seconds / ours.seconds
    verdict = "met" if ratio >= row.required else "short"
    best, worst = ours.error - row.equal_within, ours.error + row.equal_within
    as_accurate = [(name, peer) for name, peer in peers if peer.error <= worst]
    if any(peer.error < best for _, peer in peers):
        verdict = "less accurate"
    elif as_accurate and fastest.error > worst:
        rival, result = as_accurate[0]
        verdict += f"; {result.seconds / ours.seconds:.3g} against {rival}, the fastest as accurate"
    times = f"{ours.seconds:.3g} s", f"{name}, {fastest.seconds:.3g} s"
    ratios = f"{ratio:.3g}", f"{row.required:g}", f"{row.goal:g}"
    return [row.name, *times, *ratios, ceilings.share(TEXTBOOK[row.name], ours.seconds), verdict]


if __name__ == "__main__":
    main()
