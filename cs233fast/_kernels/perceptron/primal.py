"""The perceptron on explicit weights. Each thread takes some classes through one pass together."""

import math
from typing import Any, NamedTuple

import numpy as np

from cs233fast._core.arrays import Array, Floats, Indices, Table
from cs233fast._core.blocks import checkpoint, row_blocks, run_blocks
from cs233fast._core.entries import (
    add_row,
    for_kernels,
    is_sparse,
    prefetch_value,
    row_length,
    row_span,
)
from cs233fast._core.jit import helper, inlined, kernel
from cs233fast._core.progress import Advance
from cs233fast._core.simd import prefetch
from cs233fast._core.sparse import Sparse
from cs233fast._core.tables import STREAMED_VALUES, Streamed
from cs233fast._kernels.perceptron.epochs import (
    EPOCH,
    N_RUNNING,
    PLACE,
    PLATEAU,
    Course,
    Logbook,
    Record,
    Schedule,
    end_epoch,
    may_go_on,
)
from cs233fast._kernels.perceptron.memory import Memory, challenge_pocket, remember_plane
from cs233fast._kernels.perceptron.sides import (
    Planes,
    doubt_of,
    row_sketches,
    signed_score,
    sketch_plane,
    sketch_row,
)
from cs233fast._kernels.planes import deciding_score

_CALL_WORK = 1 << 26  # products per kernel call
_LEAST_THREADED_WORK = 1 << 18  # products per epoch
_FAR_AHEAD = 24  # visits
_LEAST_PREFETCHED = 1 << 17  # values of X: fewer stay in the L2 cache
_MOST_PLANE_BYTES = 512 << 10  # taken through a pass together, so that they stay in the L2 cache


class Problems(NamedTuple):
    """Binary problems on the same rows: in problem p, the rows of class `positives[p]` are +1."""

    codes: Indices
    sample_weights: Floats
    positives: Indices
    side_weights: Floats  # by problem, the class weights of its -1 and +1 rows


class _Supply(NamedTuple):
    """The rows for a kernel call: all of them, or those of the places from `first_place` on."""

    X: Any
    first_place: int  # -1 for all
    n_rows: int
    prefetches: bool


class Rule(NamedTuple):
    eta0: float
    fit_intercept: bool
    average: bool
    pocket: bool
    tol: float  # NaN for none
    n_iter_no_change: int


class Plateau(NamedTuple):
    """scikit-learn's test for a loss that has stopped falling."""

    losses: Floats
    least_losses: Floats
    n_stalled: Indices


class Training(NamedTuple):
    """The planes to predict with, those to train on from, and how each problem went."""

    result: Floats
    last: Floats
    sums: Floats
    n_summed: Floats
    records: list[Record]


def train(
    X: Table,
    problems: Problems,
    start: Floats,
    rule: Rule,
    schedule: Schedule,
    n_threads: int,
    advance: Advance,
) -> Training:
    """Train from the planes in `start`, whose last column holds the biases."""
    n_problems, width = start.shape
    X = X.in_place() if isinstance(X, Streamed) else X
    if len(X) * row_length(X) * n_problems < _LEAST_THREADED_WORK:
        n_threads = 1
    together = min(-(-n_problems // n_threads), _MOST_PLANE_BYTES // (8 * width))
    parts: list[Training] = []

    def work(some: slice) -> Training:
        positives, side_weights = problems.positives[some], problems.side_weights[some]
        chosen = problems._replace(positives=positives, side_weights=side_weights)
        return _train_together(X, chosen, start[some], rule, schedule, advance)

    run_blocks(work, row_blocks(n_problems, together), n_threads, parts.append)
    result, last, sums, n_summed = map(np.concatenate, zip(*(p[:4] for p in parts), strict=True))
    return Training(result, last, sums, n_summed, [r for part in parts for r in part.records])


def _train_together(
    X: Table, problems: Problems, start: Floats, rule: Rule, schedule: Schedule, advance: Advance
) -> Training:
    n_problems, width = start.shape
    planes, memory = Planes.copy_of(start), Memory.empty(start, rule.average, rule.pocket)
    plateau = Plateau(np.zeros(n_problems), np.full(n_problems, math.inf), memory.n_held.copy())
    # An average or a loss history is state that the weights do not capture.
    cycles = not rule.average and math.isnan(rule.tol)
    course = Course.start(np.flatnonzero(problems.sample_weights), start, schedule, cycles)
    logbook = Logbook(course, advance)
    sketches = row_sketches(0 if isinstance(X, Sparse) else width - 1)
    most_visits = max(_CALL_WORK // ((n_problems + 1) * (row_length(X) + 65)), 1)
    while not logbook.is_finished():
        checkpoint()
        supply, n_visits = _next_rows(X, course, most_visits)
        finite = _run(supply, problems, rule, course, planes, memory, plateau, sketches, n_visits)
        if not (finite and np.isfinite(planes.weights).all() and np.isfinite(memory.sums).all()):
            raise ValueError("The perceptron's scores overflow float64. Rescale the data.")
    if rule.average and math.isnan(rule.tol):  # a converged plane would be held to the end
        n_epochs_left = schedule.max_iter - course.last_epochs
        for p in np.flatnonzero(n_epochs_left):
            weights = problems.side_weights[p].take(problems.codes == problems.positives[p])
            n_visits_left = float(n_epochs_left[p]) * np.count_nonzero(weights[course.order])
            memory.sums[p] += n_visits_left * planes.weights[p]
            memory.n_summed[p] += n_visits_left
    result = memory.best if rule.pocket else planes.weights
    return Training(result, planes.weights, memory.sums, memory.n_summed, logbook.records())


def _next_rows(X: Table, course: Course, n_visits: int) -> tuple[_Supply, int]:
    """Return the rows for the next visits, and how many visits they serve."""
    if not isinstance(X, Streamed):
        return _Supply(
            for_kernels(X), -1, len(X), len(X) * row_length(X) > _LEAST_PREFETCHED
        ), n_visits
    place, n_visits = int(course.clock[PLACE]), min(n_visits, STREAMED_VALUES // X.shape[1] + 1)
    counted = place - len(course.order)
    rows = X[
        course.order[place : place + n_visits]
        if counted < 0
        else slice(counted, counted + n_visits)
    ]
    return _Supply(rows, place, len(rows), False), len(rows)


@kernel
def _run(
    supply: _Supply,
    problems: Problems,
    rule: Rule,
    course: Course,
    planes: Planes,
    memory: Memory,
    plateau: Plateau,
    sketches: Array,
    n_visits: int,
) -> bool:
    """Go on for `n_visits` at most. Return False if a score overflows.

    With a pocket, an epoch has a further place for each row, to count the challengers' errors.
    """
    clock, n_rows = course.clock, len(course.order)
    n_places = n_rows + rule.pocket * len(problems.codes)
    while n_visits > 0 and may_go_on(course):
        first, running = clock[PLACE], course.running[: clock[N_RUNNING]]
        stop = min(first + n_visits, n_rows if first < n_rows else n_places)
        if first >= n_rows:
            _count_errors(
                supply,
                problems,
                running,
                planes,
                memory,
                sketches[0],
                first - n_rows,
                stop - n_rows,
            )
        elif not _visit(supply, problems, rule, course, planes, memory, plateau, sketches, stop):
            return False
        clock[PLACE], n_visits = stop, n_visits - (stop - first)
        for p in running:
            if stop == n_rows:
                remember_plane(memory, p, planes.weights[p])
            if stop == n_places and rule.pocket:
                challenge_pocket(memory, p, planes.weights[p])
            if stop == n_places and not math.isnan(rule.tol):
                _watch_loss(rule, course, plateau, p, n_rows)
        if stop == n_places:
            end_epoch(course, planes.weights)
    return True


@inlined
def _visit(
    supply: _Supply,
    problems: Problems,
    rule: Rule,
    course: Course,
    planes: Planes,
    memory: Memory,
    plateau: Plateau,
    sketches: Array,
    stop: int,
) -> bool:
    X, order, running = supply.X, course.order, course.running[: course.clock[N_RUNNING]]
    first, depth = course.clock[PLACE], planes.weights.shape[1] - 1
    # Each problem fetches a share of a coming row: all of it at once would stall the queue.
    start, end, per_line = row_span(X, _row_at(supply, order, first))
    share = ((end - start) // (per_line * len(running)) + 1) * per_line
    sketch_row(X, _row_at(supply, order, first), sketches[first & 1])
    for place in range(first, stop):
        i, row, sketch = order[place], _row_at(supply, order, place), sketches[place & 1]
        sketch_row(X, _row_at(supply, order, place + 1), sketches[~place & 1])
        fetched, row_end, _ = row_span(X, _row_at(supply, order, place + 4))
        row_end *= supply.prefetches
        if supply.prefetches:  # a short row's visit is over long before its successor could arrive
            distant = order[min(place + _FAR_AHEAD, len(order) - 1)]
            prefetch(problems.codes, distant)
            prefetch(problems.sample_weights, distant)
            start, end, _ = row_span(X, distant)
            if start < end:
                prefetch_value(X, start)
        code, doubt = problems.codes[i], doubt_of(sketch)
        for p in running:
            share_end = min(fetched + share, row_end)
            while fetched < share_end:
                prefetch_value(X, fetched)
                fetched += per_line
            positive = code == problems.positives[p]
            side_weight, sign = problems.side_weights[p, int(positive)], 2.0 * positive - 1.0
            if side_weight == 0:
                continue
            margin = sign * signed_score(planes, p, X, row, sketch, doubt)
            if not 0 < margin < math.inf:
                if not abs(margin) < math.inf:
                    return False
                course.mistakes[p] += 1
                if not math.isnan(rule.tol):
                    plateau.losses[p] -= sign * deciding_score(X, row, planes.weights[p], depth)
                step = sign * rule.eta0 * (side_weight * problems.sample_weights[i])
                _update(planes, memory, p, X, row, step, rule.fit_intercept)
            memory.n_held[p] += 1
    return True


@inlined
def _row_at(supply: _Supply, order: Indices, place: int) -> int:
    """Return where the row of a visit is in `supply.X`; past the end, the last."""
    if supply.first_place < 0:
        return int(order[min(place, len(order) - 1)])
    return min(place - supply.first_place, supply.n_rows - 1)


@helper
def _update(
    planes: Planes, memory: Memory, p: int, X: Any, row: int, step: float, fit_intercept: bool
) -> None:
    if is_sparse(X) and memory.average:
        # The epoch's last plane will count for all its visits. Take back those before this step.
        add_row(X, row, -step * memory.n_held[p], memory.sums[p])
        memory.sums[p, -1] -= step * memory.n_held[p] * fit_intercept
    else:
        remember_plane(memory, p, planes.weights[p])
    add_row(X, row, step, planes.weights[p])
    planes.weights[p, -1] += step * fit_intercept
    if not is_sparse(X):
        sketch_plane(planes, p)


@helper
def _count_errors(
    supply: _Supply,
    problems: Problems,
    running: Indices,
    planes: Planes,
    memory: Memory,
    sketch: Array,
    first: int,
    stop: int,
) -> None:
    for i in range(first, stop):
        row = i if supply.first_place < 0 else i - first
        sketch_row(supply.X, row, sketch)
        doubt = doubt_of(sketch)
        for p in running:
            positive = problems.codes[i] == problems.positives[p]
            weight = problems.side_weights[p, int(positive)] * problems.sample_weights[i]
            for number, challenger in enumerate((memory.longest, planes)):
                score = signed_score(challenger, p, supply.X, row, sketch, doubt)
                memory.errors[p, number] += weight * ((score > 0) != positive)


@inlined
def _watch_loss(rule: Rule, course: Course, plateau: Plateau, p: int, n_rows: int) -> None:
    loss, plateau.losses[p] = plateau.losses[p] / n_rows, 0.0
    stalled = loss > plateau.least_losses[p] - rule.tol
    plateau.n_stalled[p] = plateau.n_stalled[p] + 1 if stalled else 0
    plateau.least_losses[p] = min(plateau.least_losses[p], loss)
    if plateau.n_stalled[p] >= rule.n_iter_no_change:
        course.last_epochs[p], course.reasons[p] = course.clock[EPOCH] + 1, PLATEAU
