"""Is my implementation right? Many trials beside the reference, and what they add up to."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from cs233fast.check._arguments import read_case
from cs233fast.check._cases import FAMILIES, ORDINARY, Family, cases
from cs233fast.check._counterexample import as_code, name_of
from cs233fast.check._findings import WELL_FORMED, Finding, Verdict, worst_deviation
from cs233fast.check._report import Report, describe, freedoms_among
from cs233fast.check._shrink import near_the_origin, shrink
from cs233fast.check._subjects import subject_named
from cs233fast.check._subjects.subject import Case, Subject
from cs233fast.check._trial import RAISES, RETURNS, Outcome, run_trial

_OWN = Family("the given data")
_SHRINKING_SECONDS = 30


def compare(
    name: str,
    function: Callable[..., Any],
    *arguments: Any,
    n_cases: int = 150,
    seed: int = 0,
    timeout: float | None = 30,
) -> Report:
    """Run a function beside the `cs233ref` function of this name and signature.

    It is given only the required arguments, by position, with arrays as NumPy arrays. Labels run
    from 0, or are -1 and 1 where the reference says so.

    Parameters
    ----------
    name : str
        Any in ``cs233ref.__all__``.
    function : callable
        An exception that it raises is a finding.
    *arguments
        Your own data: all the required arguments. Without them, inputs are generated.
    n_cases, seed : int
        How many inputs to generate, and from what.
    timeout : float or None, default=30
        Seconds after which a call on a generated input is interrupted.

    Examples
    --------
    >>> import numpy as np
    >>> from cs233fast import check
    >>> check.compare("distance", lambda a, b: np.linalg.norm(a - b)).verdict
    'agrees'
    >>> check.compare("distance", lambda a, b: np.abs(a - b).sum(), [0, 0], [3, 4]).verdict
    'wrong'
    """
    subject = subject_named(name)
    if not callable(function):
        raise TypeError(f"function must be callable, got {type(function).__name__}.")
    if n_cases < 1 or not (timeout is None or timeout > 0):
        raise ValueError("n_cases and timeout must be positive.")
    title = f"{name_of(function, 'your function')} against cs233ref.{name}"
    if arguments:
        case = read_case(subject, arguments)
        if objection := subject.objection(case):
            return Report("inconclusive", f"{title}, on {_OWN.name}", (f"Unknown: {objection}",))
        return Comparison(subject, function).report(title, [(_OWN, case)])
    comparison = Comparison(subject, function, timeout=timeout)
    return comparison.report(title, cases(subject, FAMILIES, n_cases, seed))


class Comparison:
    """Our own code is held to more than a user's: `allowed` lists the only freedoms that pass,
    and `within` bounds the deviations."""

    def __init__(
        self,
        subject: Subject,
        function: Callable[..., Any],
        options: dict[str, Any] | None = None,
        allowed: tuple[str, ...] | None = None,
        within: float = math.inf,
        timeout: float | None = None,
    ) -> None:
        self._subject, self._function, self._options = subject, function, options or {}
        self._allowed, self._within, self._timeout = allowed, within, timeout

    def report(self, title: str, drawn: Iterable[tuple[Family, Case]]) -> Report:
        tried: list[tuple[str, Outcome]] = []
        for family, case in drawn:
            tried.append((family.name, self.run(case)))
            if _hung(tried[-1][1]):
                break
        failed = [(name, each) for name, each in tried if each.gravest.verdict == "wrong"]
        unknown = [each for _, each in tried if each.gravest.verdict == "inconclusive"]
        passed = [each for _, each in tried if each.gravest.verdict in ("agrees", "equivalent")]
        findings = [finding for each in passed for finding in each.findings]
        freedoms, shown = freedoms_among(findings), None
        names = list(dict.fromkeys(name for name, _ in tried))
        details = [] if names == [_OWN.name] else [f"Inputs: {', '.join(names)}."]
        verdict: Verdict = "equivalent" if freedoms else "agrees"
        if failed:
            verdict, (summary, shown) = "wrong", self._diagnose(tried, failed)
            details += [summary, describe(shown.gravest)]
            findings += [*shown.findings, *(f for _, each in failed for f in each.findings)]
        elif len(unknown) >= len(passed) or any(map(_hung, unknown)):
            verdict, shown = "inconclusive", next(filter(_hung, unknown), None)
            details += [describe(each.gravest) for each in unknown[-1:]]
        else:
            details.append(f"Checked: {'; '.join(dict.fromkeys(f.claim for f in findings))}.")
            if freedoms:
                details.append(f"The same up to {'; '.join(freedoms)}.")
            if unknown:
                details.append(f"{len(unknown)} undecided: {unknown[0].gravest.claim}.")
        inputs = _OWN.name if names == [_OWN.name] else f"{len(tried)} generated inputs"
        code = shown and as_code(shown, self._function, self._options)
        return Report(
            verdict,
            f"{title}, on {inputs}",
            tuple(details),
            freedoms,
            worst_deviation(findings),
            code,
        )

    def run(self, case: Case) -> Outcome:
        outcome = run_trial(self._subject, self._function, case, self._options, self._timeout)
        return outcome._replace(findings=list(map(self._strictly, outcome.findings)))

    def _strictly(self, finding: Finding) -> Finding:
        restricted = finding.verdict == "equivalent" and self._allowed is not None
        if restricted and finding.remark not in (self._allowed or ()):
            return finding._replace(verdict="wrong", remark=f"only up to {finding.remark}")
        if finding.verdict != "wrong" and (finding.deviation or 0) > self._within:
            return finding._replace(verdict="wrong", remark=f"the limit is {self._within:g}")
        return finding

    def _diagnose(
        self, tried: list[tuple[str, Outcome]], failed: list[tuple[str, Outcome]]
    ) -> tuple[str, Outcome]:
        """Say where it fails, and shrink the plainest failure."""
        others = [pair for pair in failed if not self._is_right_near_the_origin(pair[1])]
        # An exception or a NaN is more than a loss of precision, if that is all there is to show.
        inexact = [
            pair for pair in failed if not pair[1].gravest.claim.startswith((RAISES, WELL_FORMED))
        ]
        if inexact and not others:
            farthest = max(inexact, key=lambda pair: pair[0] == "large offsets")[1]
            place = "nearer the origin" if failed[0][0] == _OWN.name else "on ordinary data"
            summary = f"It is right {place}, and loses only precision at large offsets."
            return summary, self._shrunk(farthest, for_offset=True)
        totals, counts = (Counter(name for name, _ in pairs) for pairs in (tried, failed))
        shares = ", ".join(f"{name} ({count} of {totals[name]})" for name, count in counts.items())
        summary = f"It fails on {shares}."
        if totals[ORDINARY.name] and not counts[ORDINARY.name]:
            summary = f"It is right on ordinary data, but fails on {shares}."
        plainest = max(others or failed, key=lambda pair: pair[0] == ORDINARY.name)[1]
        return summary.replace(" (1 of 1)", ""), self._shrunk(plainest, for_offset=not others)

    def _is_right_near_the_origin(self, outcome: Outcome) -> bool:
        moved = near_the_origin(outcome.case) if self._subject.offset else None
        return moved is not None and self.run(moved).gravest.verdict in ("agrees", "equivalent")

    def _shrunk(self, outcome: Outcome, *, for_offset: bool) -> Outcome:
        """Keep to the same fault: a smaller case may fail for a reason of its own."""
        smallest, deadline = outcome, time.monotonic() + _SHRINKING_SECONDS

        def fails(case: Case) -> bool:
            nonlocal smallest
            if time.monotonic() > deadline or self._subject.objection(case):
                return False
            other = self.run(case)
            same = other.gravest[:2] == outcome.gravest[:2]
            if same and self._is_right_near_the_origin(other) == for_offset:
                smallest = other
            return smallest is other

        labels = outcome.case.get("y") if self._subject.labels == "classes" else None
        from_zero = labels is not None and labels.dtype.kind == "i" and labels.min() == 0
        shrink(outcome.case, fails, renumber=from_zero)
        return smallest


def _hung(outcome: Outcome) -> bool:
    return outcome.gravest.claim == RETURNS
