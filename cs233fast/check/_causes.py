"""Why a trial failed: for a hard input, for want of iterations, or for a mistake."""

from collections.abc import Callable

from cs233fast.check._findings import CONVERGING
from cs233fast.check._hard_inputs import (
    OFFSETS,
    UNSCALED,
    ZERO_DISTANCE,
    near_the_origin,
    off_the_rows,
    rescaled,
)
from cs233fast.check._subjects.subject import Case, Subject
from cs233fast.check._trial import Outcome, excused, hazard_in


def cause_of(subject: Subject, run: Callable[[Case], Outcome], outcome: Outcome) -> Outcome:
    """Return a failed outcome with its `cause`, which stays empty if nothing excuses it.

    Where a difficulty can be taken out of the case, it is blamed only if the function then passes.
    """

    def passes(case: Case | None) -> bool:
        if case is None or subject.objection(case):
            return False
        easier = run(case)
        return easier.passed or excused(subject, easier).passed

    case = outcome.case
    if subject.offset and (moved := near_the_origin(case)):
        if subject.objection(moved):
            return outcome
        easier = run(moved)
        cause = OFFSETS if easier.passed else cause_of(subject, run, easier).cause
        return outcome._replace(cause=OFFSETS if cause == CONVERGING else cause)
    if (unfinished := excused(subject, outcome)).cause:
        return unfinished
    if passes(off_the_rows(case)):
        return outcome._replace(cause=ZERO_DISTANCE)
    if hazard := hazard_in(subject, outcome):
        return outcome._replace(cause=hazard)
    if subject.takes_steps and any(map(passes, rescaled(case))):
        return outcome._replace(cause=UNSCALED)
    return outcome
