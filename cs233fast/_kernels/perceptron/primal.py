"""Rosenblatt's perceptron, one-vs-rest. Each thread trains several classes in one pass."""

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
    POSITION,
    History,
    Progress,
    Record,
    Schedule,
)
from cs233fast._kernels.perceptron.sign_test import (
    Weights,
    rounded_rows,
)
from cs233fast._kernels.perceptron.training_loop import Batch, Plateau, Problems, Rule, train_steps
from cs233fast._kernels.perceptron.variants import Variants

_CALL_WORK = 1 << 26  # products per kernel call
_LEAST_THREADED_WORK = 1 << 18  # products per epoch
_LEAST_PREFETCHED = 1 << 17  # values of X: fewer stay in the L2 cache
_MOST_WEIGHT_BYTES = 512 << 10  # taken through a pass together, so that they stay in the L2 cache


class Training(NamedTuple):
    """The weights to predict with, those to resume from, and how each problem went."""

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
    """Train from the weights in `start`, whose last column holds the biases."""
    n_problems, width = start.shape
    X = X.in_place() if isinstance(X, Streamed) else X
    if len(X) * row_length(X) * n_problems < _LEAST_THREADED_WORK:
        n_threads = 1
    together = min(-(-n_problems // n_threads), _MOST_WEIGHT_BYTES // (8 * width))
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
    model, variants = Weights.copy_of(start), Variants.empty(start, rule.average, rule.pocket)
    plateau = Plateau(
        np.zeros(n_problems), np.full(n_problems, math.inf), variants.n_survived.copy()
    )
    # An average or a loss history is state that the weights do not capture.
    cycles = not rule.average and math.isnan(rule.tol)
    progress = Progress.start(np.flatnonzero(problems.sample_weights), start, schedule, cycles)
    history = History(progress, advance)
    row_buffers = rounded_rows(0 if isinstance(X, Sparse) else width - 1)
    most_steps = max(_CALL_WORK // ((n_problems + 1) * (row_length(X) + 65)), 1)
    while not history.is_finished():
        checkpoint()
        batch, n_steps = _next_rows(X, progress, most_steps)
        finite = train_steps(
            batch, problems, rule, progress, model, variants, plateau, row_buffers, n_steps
        )
        if not (finite and np.isfinite(model.values).all() and np.isfinite(variants.sums).all()):
            raise ValueError("The perceptron's scores overflow float64. Rescale the data.")
    if rule.average and math.isnan(rule.tol):  # converged weights would survive to the end
        n_epochs_left = schedule.max_iter - progress.last_epochs
        for p in np.flatnonzero(n_epochs_left):
            weights = problems.side_weights[p].take(problems.codes == problems.positives[p])
            n_steps_left = float(n_epochs_left[p]) * np.count_nonzero(weights[progress.order])
            variants.sums[p] += n_steps_left * model.values[p]
            variants.n_summed[p] += n_steps_left
    result = variants.best if rule.pocket else model.values
    return Training(result, model.values, variants.sums, variants.n_summed, history.records())


def _next_rows(X: Table, progress: Progress, n_steps: int) -> tuple[Batch, int]:
    """Return the rows for the next steps, and how many steps they serve."""
    if not isinstance(X, Streamed):
        prefetches = len(X) * row_length(X) > _LEAST_PREFETCHED
        return Batch(for_kernels(X), -1, len(X), prefetches), n_steps
    position, n_steps = (
        int(progress.counters[POSITION]),
        min(n_steps, STREAMED_VALUES // X.shape[1] + 1),
    )
    counted = position - len(progress.order)  # the pocket's pass follows the training steps
    visited = progress.order[position : position + n_steps]
    rows = X[visited if counted < 0 else slice(counted, counted + n_steps)]
    return Batch(rows, position, len(rows), False), len(rows)
