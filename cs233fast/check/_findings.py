"""What a check finds, and the few ways of finding it that all checks share."""

import math
from collections.abc import Iterable, Sequence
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
    if relative(actual - expected, overall) <= COARSE:
        return Finding("equivalent", claim, ROUNDING, relative(actual - expected, overall))
    return finding._replace(deviation=relative(actual - expected, overall), limit=COARSE)


def parts(result: Any, *names: str) -> list[Any]:
    """Unpack a result that should have these parts."""
    if not isinstance(result, Sequence | np.ndarray) or np.iterable(result) is False:
        raise Malformed(f"it should be ({', '.join(names)}), not {type(result).__name__}")
    if len(result) != len(names):
        raise Malformed(f"it should be ({', '.join(names)}), not {len(result)} values")
    return list(result)


def shaped(value: Any, name: str, *shape: int | None) -> Array:
    """Read an array. None allows any length, and axes of length one may be added or left out."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError):
        raise Malformed(f"{name} cannot be read as an array") from None
    known = math.prod(length for length in shape if length is not None)
    wanted = tuple(array.size // max(known, 1) if length is None else length for length in shape)
    if [n for n in array.shape if n != 1] != [n for n in wanted if n != 1] and (
        array.size or math.prod(wanted)
    ):
        sizes = ", ".join("any" if length is None else str(length) for length in shape)
        raise Malformed(f"{name} has shape {array.shape} instead of ({sizes})")
    return array.reshape(wanted)


def numbers(value: Any, name: str, *shape: int | None) -> Array:
    """Read finite numbers, as float64."""
    if value is None:
        raise Malformed(f"{name} is None")
    array = shaped(value, name, *shape)
    if array.dtype.kind == "c":  # as a general eigensolver returns real values
        if np.abs(array.imag).max(initial=0) > COARSE * np.abs(array).max(initial=0):
            raise Malformed(f"{name} is complex")
        array = array.real
    try:
        array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        raise Malformed(f"{name} holds something other than numbers") from None
    if not np.isfinite(array).all():
        raise Malformed(f"{name} holds NaN or infinity")
    return array


def indices(value: Any, name: str, count: int, *shape: int | None) -> Array:
    """Read whole numbers from 0 to count - 1."""
    array = numbers(value, name, *shape)
    if ((array != array.round()) | (array < 0) | (array >= count)).any():
        raise Malformed(f"{name} should hold whole numbers from 0 to {count - 1}")
    return array.astype(np.int64)


def unrounded(labels: Any) -> Any:
    """NumPy makes floats of 5 and 2**63 + 1 side by side, so keep such labels as objects."""
    try:
        array = np.asarray(labels)
    except (TypeError, ValueError, RuntimeError):
        return labels
    rounded = array.dtype == np.float64 and (np.abs(array) >= 2**53).any()
    if rounded and hasattr(labels, "astype"):  # a frame converts each column by itself
        labels = labels.astype(object)
    return np.array(labels, object) if rounded else array


def places(value: Any, name: str, classes: Array, *shape: int | None) -> Array:
    """Read labels, as their places among the classes."""
    labels = shaped(unrounded(value), name, *shape)
    place_of = {label: place for place, label in enumerate(classes.tolist())}
    try:
        found = [place_of[label] for label in labels.ravel().tolist()]
    except (KeyError, TypeError) as stranger:
        raise Malformed(f"{name} holds {stranger}, which is not one of the classes") from None
    return np.array(found, np.int64).reshape(labels.shape)
