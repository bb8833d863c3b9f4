"""The compiled loop of the perceptron on explicit weights: visit a row, and update on a mistake."""

import math
from typing import Any, NamedTuple

from cs233fast._core.compile.jit import helper, inlined, kernel
from cs233fast._core.data.arrays import Array, Floats1, Floats2, Indices, Indices1, Input2, Singles2
from cs233fast._core.data.entries import (
    add_row,
    is_sparse,
    prefetch_value,
    row_span,
)
from cs233fast._core.data.sparse import Csr
from cs233fast._core.simd import prefetch
from cs233fast._kernels.linear.scores import deciding_score
from cs233fast._kernels.perceptron.epochs import (
    EPOCH,
    N_RUNNING,
    PLACE,
    PLATEAU,
    Course,
    end_epoch,
    may_go_on,
)
from cs233fast._kernels.perceptron.memory import Memory, challenge_pocket, remember_plane
from cs233fast._kernels.perceptron.sides import (
    Planes,
    doubt_of,
    signed_score,
    sketch_plane,
    sketch_row,
)

_FAR_AHEAD = 24  # visits


class Problems(NamedTuple):
    """Binary problems on the same rows: in problem p, the rows of class `positives[p]` are +1."""

    codes: Indices1
    sample_weights: Floats1
    positives: Indices1
    side_weights: Floats2  # by problem, the class weights of its -1 and +1 rows


class Supply(NamedTuple):
    """The rows for a kernel call: all of them, or those of the places from `first_place` on."""

    X: Input2 | Csr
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

    losses: Floats1
    least_losses: Floats1
    n_stalled: Indices1


@kernel
def run_visits(
    supply: Supply,
    problems: Problems,
    rule: Rule,
    course: Course,
    planes: Planes,
    memory: Memory,
    plateau: Plateau,
    sketches: Singles2,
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
    supply: Supply,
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
def _row_at(supply: Supply, order: Indices, place: int) -> int:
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
    supply: Supply,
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
