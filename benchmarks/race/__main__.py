"""Print the race as a Markdown table. Each contender's own time and error go to stderr."""

import argparse

from benchmarks._shared import print_table
from benchmarks.race.ceilings import Ceilings
from benchmarks.race.outcome import Outcome, judge
from benchmarks.race.rows import ROWS
from benchmarks.race.runner import run_row
from benchmarks.race.work import TEXTBOOK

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
    outcomes = (judge(row, run_row(row, options.rounds)) for row in rows)
    print_table(HEADINGS, (_cells(outcome, ceilings) for outcome in outcomes))


def _cells(outcome: Outcome, ceilings: Ceilings) -> list[str]:
    row, ours, peer, rough, verdict = outcome
    if rough:
        verdict += f"; {rough.ratio:.3g} against {rough.name}, which is less accurate"
    times = f"{ours.seconds:.3g} s", f"{peer.name}, {peer.seconds:.3g} s"
    ratios = f"{peer.ratio:.3g}", f"{row.required:g}", f"{row.goal:g}"
    return [row.name, *times, *ratios, ceilings.share(TEXTBOOK[row.name], ours.seconds), verdict]


if __name__ == "__main__":
    main()
