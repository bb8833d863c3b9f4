"""The kernel perceptron. It keeps every row's score, and adds a row of the Gram matrix per mistake.

Only the rows that it errs on, or is about to, are ever computed.
"""

from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import inlined, kernel
from cs233fast._core.data.arrays import Floats2, Indices, Indices1, Indices2
from cs233fast._core.data.memory import require_memory
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.gram.cache import ABSENT, RowCache, assign_slots
from cs233fast._kernels.gram.sources import Gram
from cs233fast._kernels.perceptron.epochs import (
    N_RUNNING,
    PLACE,
    Course,
    Logbook,
    Record,
    Schedule,
    end_epoch,
    may_go_on,
)

_CALL_WORK = 1 << 25  # additions per kernel call
_ROUNDING = 2.0**-49  # of the terms' magnitudes
_LOOKAHEAD = 512  # places searched for the likely next mistakes


class Duals(NamedTuple):
    """Binary problems on the same points: in problem p, those of class `positives[p]` are +1."""

    codes: Indices1
    positives: Indices1
    bias_step: float
    counts: Indices2  # of mistakes, by problem and point
    scores: Floats2  # by problem and point, without the bias, which is the last column
    doubts: Floats2  # what rounding may have added to each score


def train(
    gram: Gram,
    codes: Indices,
    positives: Indices,
    fit_intercept: bool,
    schedule: Schedule,
    cache_bytes: int,
    n_threads: int,
    advance: Advance,
) -> tuple[Indices, list[Record]]:
    """Return the mistakes by problem and point, and how each problem went."""
    n_rows, n_problems = len(codes), len(positives)
    require_memory(32 * n_problems * n_rows, "A score for each row and class")
    counts, scores = np.zeros((n_problems, n_rows), np.int64), np.zeros((n_problems, n_rows + 1))
    duals = Duals(codes, positives, float(fit_intercept), counts, scores, np.zeros(counts.shape))
    cache = RowCache(gram, max(cache_bytes // (8 * n_rows), 1), n_threads)
    wanted = np.empty(min(gram.source.batch, len(cache.slots.values)), np.int64)
    course = Course.start(np.arange(n_rows, dtype=np.int64), scores, schedule, cycles=True)
    logbook = Logbook(course, advance)
    while not logbook.is_finished():
        if n_wanted := _run(duals, course, cache.slots.values, cache.slots.slot_of, wanted):
            cache.compute(assign_slots(cache.slots, wanted[:n_wanted]))
    if not np.isfinite(scores).all():
        raise ValueError("The perceptron's scores overflow float64. Rescale the kernel.")
    return counts, logbook.records()


@kernel
def _run(duals: Duals, course: Course, values: Floats2, slot_of: Indices1, wanted: Indices1) -> int:
    """Go on for a while. If a missing row ends that, return how many rows are `wanted`."""
    clock, n_rows, work = course.clock, len(course.order), 0
    while work < _CALL_WORK and may_go_on(course):
        i = course.order[clock[PLACE]]
        for p in course.running[: clock[N_RUNNING]]:
            work += 4
            if _is_mistake(duals, p, i):
                if slot_of[i] == ABSENT:
                    return _list_coming_mistakes(duals, course, slot_of, wanted)
                sign, scores, row = _sign(duals, p, i), duals.scores[p], values[slot_of[i]]
                for j in range(n_rows):
                    scores[j] += sign * row[j]
                doubts = duals.doubts[p]
                for j in range(n_rows):
                    doubts[j] += _ROUNDING * abs(row[j])
                scores[n_rows] += sign * duals.bias_step
                duals.counts[p, i] += 1
                course.mistakes[p] += 1
                work += n_rows
        clock[PLACE] += 1
        if clock[PLACE] == n_rows:
            end_epoch(course, duals.scores)
    return 0


@inlined
def _list_coming_mistakes(duals: Duals, course: Course, slot_of: Indices, wanted: Indices) -> int:
    """List the uncached rows from this place on that the current scores get wrong."""
    n_wanted, first = 0, course.clock[PLACE]
    for i in course.order[first : first + _LOOKAHEAD]:
        for p in course.running[: course.clock[N_RUNNING] if slot_of[i] == ABSENT else 0]:
            if _is_mistake(duals, p, i):
                wanted[n_wanted] = i
                n_wanted += 1
                break
        if n_wanted == len(wanted):
            break
    return n_wanted


@inlined
def _sign(duals: Duals, p: int, i: int) -> float:
    return 1.0 if duals.codes[i] == duals.positives[p] else -1.0


@inlined
def _is_mistake(duals: Duals, p: int, i: int) -> bool:
    """A score that is 0 on paper must count, whichever way its sum has rounded."""
    score = duals.scores[p, i] + duals.scores[p, -1]
    return bool(_sign(duals, p, i) * score <= duals.doubts[p, i])
