"""Why a trial failed: for a hard input, for want of iterations, or for a mistake."""

import math
from collections.abc import Callable

from cs233fast.check._findings import COARSE, CONVERGING, WELL_FORMED, worst_deviation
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

    def passes(case: Case | None, *, unfinished: bool = False, within: float = math.inf) -> bool:
        if case is None or subject.objection(case):
            return False
        easier = excused(subject, run(case)) if unfinished else run(case)
        return easier.passed and worst_deviation(easier.findings) <= within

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
    if subject.takes_steps:
        # Rescaling can also shrink a mistake in the objective, so a near miss must vanish.
        fault = outcome.gravest
        diverged = fault.claim == WELL_FORMED or (fault.deviation or 0) > 1
        within = math.inf if diverged else COARSE
        if any(passes(each, unfinished=diverged, within=within) for each in rescaled(case)):
            return outcome._replace(cause=UNSCALED)
    return outcome
