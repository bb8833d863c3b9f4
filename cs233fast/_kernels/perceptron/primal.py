"""The perceptron on explicit weights. Each thread takes some classes through one pass together."""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Floats, Table
from cs233fast._core.data.entries import (
    for_kernels,
    row_length,
)
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import STREAMED_VALUES, Streamed
from cs233fast._core.parallel.blocks import checkpoint, row_blocks, run_blocks
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.perceptron.epochs import (
    PLACE,
    Course,
    Logbook,
    Record,
    Schedule,
)
from cs233fast._kernels.perceptron.memory import Memory
from cs233fast._kernels.perceptron.sides import (
    Planes,
    row_sketches,
)
from cs233fast._kernels.perceptron.visits import Plateau, Problems, Rule, Supply, run_visits

_CALL_WORK = 1 << 26  # products per kernel call
_LEAST_THREADED_WORK = 1 << 18  # products per epoch
_LEAST_PREFETCHED = 1 << 17  # values of X: fewer stay in the L2 cache
_MOST_PLANE_BYTES = 512 << 10  # taken through a pass together, so that they stay in the L2 cache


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
        finite = run_visits(
            supply, problems, rule, course, planes, memory, plateau, sketches, n_visits
        )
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


def _next_rows(X: Table, course: Course, n_visits: int) -> tuple[Supply, int]:
    """Return the rows for the next visits, and how many visits they serve."""
    if not isinstance(X, Streamed):
        prefetches = len(X) * row_length(X) > _LEAST_PREFETCHED
        return Supply(for_kernels(X), -1, len(X), prefetches), n_visits
    place, n_visits = int(course.clock[PLACE]), min(n_visits, STREAMED_VALUES // X.shape[1] + 1)
    counted = place - len(course.order)  # a pocket's places follow the visits
    visited = course.order[place : place + n_visits]
    rows = X[visited if counted < 0 else slice(counted, counted + n_visits)]
    return Supply(rows, place, len(rows), False), len(rows)
