"""What a check finds, and the few ways of finding it that all checks share."""

import math
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Verdict = Literal["agrees", "equivalent", "fragile", "inconclusive", "wrong"]
Findings = Iterable["Finding"]

VERDICTS: tuple[Verdict, ...] = ("agrees", "equivalent", "fragile", "inconclusive", "wrong")
EPSILON = 2.0**-52
TIE = 1e-9  # quantities this close, relative to their size, are equal but for rounding
SINGLE_TIE = 1e-6  # the same, for float32 input
COARSE = 1e-5  # what float32 arithmetic leaves
WELL_FORMED = "the result is well formed"
ROUNDING = "coarser rounding"
EARLY_STOP = "stopping near the optimum"
CONVERGING = "it is still converging"
UNFINISHED = "stopping while still converging"
_HALF_WAY = 0.5  # of the way from the start to the optimum, by the objective


class Finding(NamedTuple):
    """One claim, judged. The remark names the freedom taken, or says what is amiss."""

    verdict: Verdict
    claim: str
    remark: str = ""
    deviation: float | None = None
    limit: float | None = None  # that the deviation is over


class Undecided(Exception):
    """Ends a check that has no ground for a verdict."""


class Malformed(Exception):
    """Ends a check of a result that cannot even be read."""


def gather(findings: Findings) -> list[Finding]:
    """Run a check to its end."""
    found: list[Finding] = []
    try:
        with np.errstate(all="ignore"):
            for finding in findings:
                found.append(finding)
    except Undecided as reason:
        found.append(Finding("inconclusive", str(reason)))
    except Malformed as fault:
        found.append(Finding("wrong", WELL_FORMED, str(fault)))
    return found


def gravest(findings: Findings) -> Finding:
    """Return the first finding of the gravest verdict."""
    return max(findings, key=lambda finding: VERDICTS.index(finding.verdict))


def worst_deviation(findings: Findings) -> float:
    return max((finding.deviation or 0.0 for finding in findings), default=0.0)


def holds(claim: str, true: Any, otherwise: str = "") -> Finding:
    return Finding("agrees", claim) if true else Finding("wrong", claim, otherwise)


def holds_for_all(claim: str, failed: Array, of: str = "rows") -> Finding:
    return holds(claim, not failed.any(), f"not for {failed.sum()} of {len(failed)} {of}")


def freedom(claim: str, which: str) -> Finding:
    return Finding("equivalent", claim, which)


def converging(left: float | None) -> Finding:
    """`left` is the share of the way that remains, or None if the way is not known to be right."""
    if left is not None and left <= _HALF_WAY:
        return Finding("equivalent", CONVERGING, UNFINISHED, max(float(left), 0.0))
    return Finding("inconclusive", CONVERGING, "", left)


def measured(
    claim: str, deviation: float, tight: float = TIE, loose: float = COARSE, why: str = ROUNDING
) -> Finding:
    """Up to `tight` agrees; from there to `loose` is equivalent, for the reason given."""
    deviation = max(float(deviation), 0.0)
    if math.isnan(deviation):
        return Finding("inconclusive", claim, "the check's own arithmetic overflows")
    if deviation <= tight:
        return Finding("agrees", claim, "", deviation)
    if deviation <= loose:
        return Finding("equivalent", claim, why, deviation)
    return Finding("wrong", claim, "", deviation, max(tight, loose))


def or_freedom(finding: Finding, deviation: float, loose: float, which: str) -> Finding:
    """Grant a freedom instead, if it leaves a `deviation` far smaller than the finding's."""
    if finding.verdict != "agrees" and deviation <= min(loose, (finding.deviation or 0) / 10):
        return Finding("equivalent", finding.claim, which, deviation)
    return finding


def relative(errors: Any, scale: Any) -> float:
    """Return the largest error over its scale. No error is none, even on a scale of zero."""
    errors = np.abs(errors)
    return float(np.where(errors == 0, 0, errors / scale).max(initial=0))


def close(
    claim: str,
    actual: Array,
    expected: Any,
    scale: Any = None,
    coarse: Any = None,
    tight: float = TIE,
) -> Finding:
    """Hold each value to its own `scale`, or else, as a coarser equivalent, all to `coarse`."""
    expected = np.asarray(expected, np.float64)
    scale = np.abs(expected) if scale is None else scale
    finding = measured(claim, relative(actual - expected, scale), tight)
    if finding.verdict != "wrong":
        return finding
    overall = np.maximum(np.max(scale), 0 if coarse is None else coarse)
    return measured(claim, relative(actual - expected, overall), -1)
