"""Measure whatever is missing, and write docs/performance.md, its pictures, docs/losses.md and the
README's section on speed. To measure a part again, delete its file."""

import argparse
from pathlib import Path

from benchmarks._shared import SMALL
from benchmarks.performance import page, parts
from benchmarks.performance.machine import ROOT


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.performance", description=__doc__)
    parser.add_argument("words", nargs="*", help="measure only the parts whose names contain one")
    default = ROOT / ".asv" / ("performance-small" if SMALL else "performance")
    parser.add_argument("--folder", type=Path, default=default, help="holds the raw results")
    options = parser.parse_args()
    folder, words = options.folder, options.words or [""]
    if names := [name for name in parts.missing(folder) if any(word in name for word in words)]:
        parts.measure(folder, names)
    # The page names any further condition of the sweep that was not run.
    if names := [n for n in parts.missing(folder) if n == "sweep/0" or "sweep/" not in n]:
        raise SystemExit(f"The page is not written, as these are missing: {', '.join(names)}")
    # The figures of a dry run must never reach the manual.
    destination = folder if parts.load(folder, "run")["setup"]["small"] else ROOT
    page.write(folder, destination)
    print(f"Wrote {destination / 'docs' / 'performance.md'}, its pictures and the README.")


if __name__ == "__main__":
    main()
