"""Is my implementation right? Many trials beside the reference, and what they add up to."""

import math
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from cs233fast.check._engine.arguments import read_case
from cs233fast.check._engine.cases import FAMILIES, ORDINARY, Family, cases
from cs233fast.check._engine.counterexample import as_code, name_of
from cs233fast.check._engine.findings import Finding, Verdict, worst_deviation
from cs233fast.check._engine.hard_inputs import ONE_COLUMN
from cs233fast.check._engine.registry import subject_named
from cs233fast.check._engine.report import Report, describe, freedoms_among
from cs233fast.check._engine.shrink import shrink
from cs233fast.check._engine.subject import Case, Subject
from cs233fast.check._engine.tally import OWN, Tally, Tried
from cs233fast.check._engine.trial import Outcome, cause_of, run_trial

_SHRINKING_SECONDS = 30
_MOST_SHRUNK, _SMALL_ENOUGH = 4, 16  # failures; values in a case's first argument
_LEAST_FURTHER_CASES = 30
_NOT_DESCENT = "Gradient descent, SGD and Adam do not end here. Run any other method for longer."


def compare(
    name: str,
    function: Callable[..., Any],
    *arguments: Any,
    n_cases: int = 150,
    seed: int = 0,
    timeout: float | None = 30,
    strict: bool = False,
) -> Report:
    """Run a function beside the `cs233ref` function of this name and signature.

    It is given only the required arguments, by position, with arrays as NumPy arrays. Labels run
    from 0, or are -1 and 1 where the reference says so.

    The function is right ("agrees" or "equivalent"); or right on ordinary inputs ("fragile"), and
    the report explains the hard inputs that break it; or "wrong", and the report has the smallest
    failing input that was found. An iteration that is still converging is told so.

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
    strict : bool, default=False
        Call every failure "wrong", on a hard input or before convergence too.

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
            return Report("inconclusive", f"{title}, on {OWN.name}", (f"Unknown: {objection}",))
        comparison, own = Comparison(subject, function), [(OWN, case)]
        return comparison.report(title, own) if strict else comparison.lenient_report(title, own)
    comparison = Comparison(subject, function, timeout=timeout)
    drawn = cases(subject, FAMILIES, n_cases, seed)
    if strict:
        return comparison.report(title, drawn)
    further = cases(subject, [ORDINARY], max(n_cases, _LEAST_FURTHER_CASES), seed + 1)
    return comparison.lenient_report(title, drawn, further)


class Comparison:
    """Our own code is held to more than a user's: no failure is excused, `allowed` lists the only
    freedoms that pass, and `within` bounds the deviations."""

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
        """Any failure is wrong."""
        tally = self._try(drawn)
        if not tally.failures:
            return self._conclude(title, tally)
        plainest = tally.failures[0]
        explained = self._explain(plainest.outcome)
        plainest.outcome = plainest.outcome._replace(cause=explained.cause)
        return self._conclude(title, tally, plainest)

    def lenient_report(
        self,
        title: str,
        drawn: Iterable[tuple[Family, Case]],
        further: Iterable[tuple[Family, Case]] = (),
    ) -> Report:
        """A failure is wrong unless a hard input or unfinished convergence accounts for it.

        A rare mistake may happen to show only on a hard input, so the `further` ordinary inputs
        must pass too before one is blamed.
        """
        tally = self._try(drawn)
        mistake = self._first_mistake(tally.failures)
        for family, case in further if tally.failures and not (mistake or tally.hung) else ():
            tally.append(Tried(family, self.run(case)))
            if tally.hung or (mistake := self._first_mistake(tally[-1:])):
                break
        return self._conclude(title, tally, mistake)

    def run(self, case: Case) -> Outcome:
        outcome = run_trial(self._subject, self._function, case, self._options, self._timeout)
        return outcome._replace(findings=list(map(self._strictly, outcome.findings)))

    def _strictly(self, finding: Finding) -> Finding:
        restricted = finding.verdict == "equivalent" and self._allowed is not None
        if restricted and finding.remark not in (self._allowed or ()):
            return finding._replace(verdict="wrong", remark=f"only up to {finding.remark}")
        if finding.verdict != "wrong" and (finding.deviation or 0) > self._within:
            return finding._replace(verdict="wrong", remark="", limit=self._within)
        return finding

    def _try(self, drawn: Iterable[tuple[Family, Case]]) -> Tally:
        tally = Tally()
        for family, case in drawn:
            tally.append(Tried(family, self.run(case)))
            if tally[-1].outcome.hung:
                break
        return tally

    def _explain(self, outcome: Outcome) -> Outcome:
        return cause_of(self._subject, self.run, outcome)

    def _first_mistake(self, trials: Iterable[Tried]) -> Tried | None:
        """Find each failure's cause, up to the first that has none."""
        for each in (each for each in trials if each.outcome.failed):
            each.outcome = self._explain(each.outcome)
            if each.outcome.failed and not each.hard_input:
                return each
        return None

    def _conclude(self, title: str, tally: Tally, mistake: Tried | None = None) -> Report:
        findings = [
            finding for each in tally if each.outcome.passed for finding in each.outcome.findings
        ]
        freedoms, shown = freedoms_among(findings), None
        verdict: Verdict = "equivalent" if freedoms else "agrees"
        if mistake:
            verdict, shown = "wrong", self._smallest(mistake, tally)
            details = [*tally.where_it_fails(mistake), describe(shown.gravest)]
            if self._subject.takes_steps and shown.gravest.deviation and not shown.cause:
                details.append(_NOT_DESCENT)
        elif tally.hung or tally.mostly_undecided:
            verdict, shown = "inconclusive", tally.hung
            details = tally.why_undecided()
        elif tally.failures:
            verdict, shown = "fragile", self._smallest(tally.failures[0], tally)
            details = [*tally.what_breaks_it(), describe(shown.gravest)]
        else:
            details = tally.what_was_checked()
        if shown and shown.failed:
            findings += [
                *shown.findings,
                *(f for each in tally.failures for f in each.outcome.findings),
            ]
        return Report(
            verdict,
            f"{title}, on {OWN.name if tally.is_own else f'{len(tally)} generated inputs'}",
            (*tally.inputs(), *details),
            freedoms,
            worst_deviation(findings),
            shown and as_code(shown, self._function, self._options),
            tally.hard_inputs if verdict == "fragile" else (),
        )

    def _smallest(self, failure: Tried, tally: Tally) -> Outcome:
        """Shrinking can stick at a large case, so others with the same fault get a turn."""
        first, deadline = failure.outcome, time.monotonic() + _SHRINKING_SECONDS
        smallest = self._shrunk(first, deadline)
        alike = ("", ONE_COLUMN, failure.hard_input)
        others = [e.outcome for e in tally.failures if e.hard_input in alike and e is not failure]
        for other in sorted(others, key=_size)[: _MOST_SHRUNK - 1]:
            if _size(smallest) <= _SMALL_ENOUGH or time.monotonic() > deadline:
                break
            other = self._explain(other)
            if (other.gravest[:2], other.cause) == (first.gravest[:2], first.cause):
                smallest = min(smallest, self._shrunk(other, deadline), key=_size)
        return smallest

    def _shrunk(self, outcome: Outcome, deadline: float) -> Outcome:
        """Keep to the same fault: a smaller case may fail for a reason of its own."""
        smallest = outcome
        # A case that fails by a hair shows the reader nothing.
        clearly = min(outcome.gravest.deviation or 0, 3 * (outcome.gravest.limit or 0))

        def fails(case: Case) -> bool:
            nonlocal smallest
            if time.monotonic() > deadline or self._subject.objection(case):
                return False
            other = self.run(case)
            same = other.gravest[:2] == outcome.gravest[:2]
            clear = (other.gravest.deviation or 0) >= clearly
            if same and clear and self._explain(other).cause == outcome.cause:
                smallest = other._replace(cause=outcome.cause)
            return smallest.case is case

        labels = outcome.case.get("y") if self._subject.labels == "classes" else None
        from_zero = labels is not None and labels.dtype.kind == "i" and labels.min() == 0
        shrink(outcome.case, fails, renumber=from_zero)
        return smallest


def _size(outcome: Outcome) -> int:
    return int(np.size(next(iter(outcome.case.values()))))
