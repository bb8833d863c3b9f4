"""The kernel perceptron (Aizerman, Braverman and Rozonoer, 1964).

It keeps every row's score, and a mistake on row i adds row i of the Gram matrix to the scores. So
only the Gram rows of mistakes, and of likely next mistakes, are ever computed.
"""

from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import inlined, kernel
from cs233fast._core.data.arrays import Floats2, Indices, Indices1, Indices2
from cs233fast._core.data.memory import require_memory
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.gram.cache import ABSENT, RowCache, assign_slots
from cs233fast._kernels.gram.matrix import Gram
from cs233fast._kernels.perceptron.epochs import (
    N_RUNNING,
    POSITION,
    History,
    Progress,
    Record,
    Schedule,
    can_continue,
    end_epoch,
)

_CALL_WORK = 1 << 25  # additions per kernel call
_ROUNDING = 2.0**-49  # of the terms' magnitudes
_LOOKAHEAD = 512  # positions in the order that are searched for the likely next mistakes


class DualState(NamedTuple):
    """Binary problems on the same points: in problem p, those of class `positives[p]` are +1."""

    codes: Indices1
    positives: Indices1
    bias_step: float
    counts: Indices2  # of mistakes, by problem and point
    scores: Floats2  # by problem and point, without the bias, which is the last column
    error_bounds: Floats2  # what rounding may have added to each score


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
    error_bounds = np.zeros(counts.shape)
    state = DualState(codes, positives, float(fit_intercept), counts, scores, error_bounds)
    cache = RowCache(gram, max(cache_bytes // (8 * n_rows), 1), n_threads)
    wanted = np.empty(min(gram.batch, len(cache.slots.values)), np.int64)
    progress = Progress.start(np.arange(n_rows, dtype=np.int64), scores, schedule, cycles=True)

    def train_some() -> None:
        if n_wanted := _run(state, progress, cache.slots.values, cache.slots.slot_of, wanted):
            cache.compute(assign_slots(cache.slots, wanted[:n_wanted]))

    history = History(progress, advance)
    history.run(train_some, schedule.max_iter)
    if not np.isfinite(scores).all():
        raise ValueError("The perceptron's scores overflow float64. Rescale the kernel.")
    return counts, history.records()


@kernel
def _run(
    state: DualState, progress: Progress, values: Floats2, slot_of: Indices1, wanted: Indices1
) -> int:
    """Train for a while. If a Gram row is not cached, stop and return how many are `wanted`."""
    counters, n_rows, work = progress.counters, len(progress.order), 0
    while work < _CALL_WORK and can_continue(progress):
        i = progress.order[counters[POSITION]]
        for p in progress.running[: counters[N_RUNNING]]:
            work += 4
            if _is_mistake(state, p, i):
                if slot_of[i] == ABSENT:
                    return _list_next_mistakes(state, progress, slot_of, wanted)
                sign, scores, row = _sign(state, p, i), state.scores[p], values[slot_of[i]]
                for j in range(n_rows):
                    scores[j] += sign * row[j]
                error_bounds = state.error_bounds[p]
                for j in range(n_rows):
                    error_bounds[j] += _ROUNDING * abs(row[j])
                scores[n_rows] += sign * state.bias_step
                state.counts[p, i] += 1
                progress.mistakes[p] += 1
                work += n_rows
        counters[POSITION] += 1
        if counters[POSITION] == n_rows:
            end_epoch(progress, state.scores)
    return 0


@inlined
def _list_next_mistakes(
    state: DualState, progress: Progress, slot_of: Indices, wanted: Indices
) -> int:
    """List the uncached rows from this position on that the current scores get wrong."""
    n_wanted, first = 0, progress.counters[POSITION]
    for i in progress.order[first : first + _LOOKAHEAD]:
        for p in progress.running[: progress.counters[N_RUNNING] if slot_of[i] == ABSENT else 0]:
            if _is_mistake(state, p, i):
                wanted[n_wanted] = i
                n_wanted += 1
                break
        if n_wanted == len(wanted):
            break
    return n_wanted


@inlined
def _sign(state: DualState, p: int, i: int) -> float:
    return 1.0 if state.codes[i] == state.positives[p] else -1.0


@inlined
def _is_mistake(state: DualState, p: int, i: int) -> bool:
    """A score that is 0 on paper must count, whichever way its sum has rounded."""
    score = state.scores[p, i] + state.scores[p, -1]
    return bool(_sign(state, p, i) * score <= state.error_bounds[p, i])
