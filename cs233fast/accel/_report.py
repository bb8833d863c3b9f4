"""The table that ends a run."""

import textwrap
from collections.abc import Mapping

from cs233fast.accel._state import Tally


def table(tallies: Mapping[str, Tally], check: bool, compare: bool) -> str:
    if not tallies:
        return "cs233fast: nothing that it can speed up was called."
    heads = ["Estimator or function", "Calls here", "Seconds"]
    heads += ["scikit-learn", "Gain"] * compare + ["Fell back", "Seconds"] + ["Checks"] * check
    lines, notes = [heads], []
    for name, tally in sorted(
        tallies.items(), key=lambda pair: -pair[1].seconds_here - pair[1].seconds_fallen_back
    ):
        cells = [name, str(tally.n_here), f"{tally.seconds_here:.3f}"]
        if compare:
            gain = f"{tally.their_seconds / tally.seconds_here:.1f}x" if tally.their_seconds else ""
            cells += [f"{tally.their_seconds:.3f}", gain]
        cells += [str(tally.fallbacks.total()), f"{tally.seconds_fallen_back:.3f}"]
        verdicts = [(key.partition(":")[0], count) for key, count in tally.verdicts.items()]
        lines.append(
            cells + [", ".join(f"{count} {verdict}" for verdict, count in verdicts)] * check
        )
        notes += [
            f"{name} fell back {_times(n)}: {why}" for why, n in tally.fallbacks.most_common(3)
        ]
        notes += [f"{name} is {key}" for key in tally.verdicts if ":" in key][:3]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    rows = [
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])
        for line in lines
    ]
    rows.insert(1, "-" * len(rows[0]))
    return "\n".join([*rows, *(textwrap.shorten(note, 200) for note in notes)])


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count} times"
