"""Rosenblatt's perceptron, one-vs-rest. Each thread trains several classes in one pass."""

import math
from collections import deque
from functools import partial
from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.target import WIDTH32
from cs233fast._core.data.arrays import Floats
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.perceptron.epochs import (
    EPOCH,
    N_RUNNING,
    PLATEAU,
    POSITION,
    History,
    Progress,
    Record,
    Schedule,
)
from cs233fast._kernels.perceptron.plateau import is_on_plateau, pauses
from cs233fast._kernels.perceptron.sign_test import RoundedRows, Weights, rounded_rows
from cs233fast._kernels.perceptron.training_loop import Batch, Problems, Rule, State, train_steps
from cs233fast._kernels.perceptron.variants import Variants

_CALL_WORK = 1 << 26  # products per kernel call
_LEAST_THREADED_WORK = 1 << 18  # products per epoch
_LEAST_PREFETCHED = 1 << 17  # values of X: fewer stay in the L2 cache
_MOST_ROUNDED = 1 << 20  # values of X that are kept in float32: more would leave the cache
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
    X = X.in_place()
    if len(X) * X.row_length * n_problems < _LEAST_THREADED_WORK:
        n_threads = 1
    is_small = X.array_size > 0 and len(X) * (width + WIDTH32) <= _MOST_ROUNDED
    rounded = RoundedRows.of(X.dense() if is_small else np.empty((0, 0)))
    together = min(-(-n_problems // n_threads), _MOST_WEIGHT_BYTES // (8 * width))
    groups = [
        _Group(X, rounded, problems.take(some), start[some], rule, schedule, advance)
        for some in row_blocks(n_problems, together)
    ]
    if not (schedule.gives_up and _reaches_plateau(X, groups, schedule.max_iter, n_threads)):
        run_blocks(lambda group: group.run(schedule.max_iter), groups, n_threads)
    parts = [group.finish() for group in groups]
    result, last, sums, n_summed = map(np.concatenate, zip(*(p[:4] for p in parts), strict=True))
    return Training(result, last, sums, n_summed, [r for part in parts for r in part.records])


class _Group:
    """Problems that are trained in the same passes over the rows."""

    def __init__(
        self,
        X: Table,
        rounded: RoundedRows,
        problems: Problems,
        start: Floats,
        rule: Rule,
        schedule: Schedule,
        advance: Advance,
    ) -> None:
        n_problems, width = start.shape
        model, variants = Weights.copy_of(start), Variants.empty(start, rule.average, rule.pocket)
        # An average or a loss history is state that the weights do not capture.
        cycles = not rule.average and math.isnan(rule.tol)
        visits = np.tile(np.flatnonzero(problems.sample_weights), 1 + rule.pocket)
        progress = Progress.start(
            visits[: len(visits) // (1 + rule.pocket)], start, schedule, cycles
        )
        row_buffers = rounded_rows(0 if X.is_sparse else width - 1)  # only dense rows are filtered
        losses = np.zeros(n_problems), np.full(n_problems, math.inf), np.zeros(n_problems, np.int64)
        self.state = State(problems, rule, progress, model, variants, visits, row_buffers, *losses)
        self.history, self._X, self._rounded = History(progress, advance), X, rounded
        self._max_iter = schedule.max_iter

    def run(self, n_epochs: int) -> None:
        """Train until so many epochs have run in all."""
        X, state = self._X, self.state
        model, visits, counters = state.model.values, state.visits, state.progress.counters
        most_steps = max(_CALL_WORK // ((len(model) + 1) * (X.row_length + 65)), 1)

        def train_some() -> None:
            position = int(counters[POSITION])
            values, rows, _ = next(X.gather(visits[position : position + most_steps]))
            in_place = np.may_share_memory(rows, visits)  # then the batch follows each shuffle
            n_steps = most_steps if in_place and len(rows) == len(visits) else len(rows)
            n_steps = min(n_steps, (n_epochs - int(counters[EPOCH])) * len(visits) - position)
            prefetches = in_place and len(X) * X.row_length > _LEAST_PREFETCHED
            finite = train_steps(
                Batch(values, rows, position, prefetches, self._rounded), state, n_steps
            )
            if not (finite and np.isfinite(model).all() and np.isfinite(state.variants.sums).all()):
                raise ValueError("The perceptron's scores overflow float64. Rescale the data.")

        self.history.run(train_some, n_epochs)

    def finish(self) -> Training:
        problems, rule, progress, model, variants, *_ = self.state
        if rule.average and math.isnan(rule.tol):  # converged weights would survive to the end
            n_epochs_left = self._max_iter - progress.last_epochs
            for p in np.flatnonzero(n_epochs_left):
                weights = problems.side_weights[p].take(problems.codes == problems.positives[p])
                n_steps_left = float(n_epochs_left[p]) * np.count_nonzero(weights[progress.order])
                variants.sums[p] += n_steps_left * model.values[p]
                variants.n_summed[p] += n_steps_left
        result = variants.best if rule.pocket else model.values
        return Training(
            result, model.values, variants.sums, variants.n_summed, self.history.records()
        )


def _reaches_plateau(X: Table, groups: list[_Group], max_iter: int, n_threads: int) -> bool:
    """Train until any problem is on one. The classes are then inseparable, so all stop there."""
    problems, rule, progress, *_ = groups[0].state
    least_weight = float(problems.sample_weights[progress.order].min())
    snapshots: deque[list[Floats]] = deque(maxlen=5)
    radius = 0.0
    for epoch in pauses(len(progress.order), max_iter):
        run_blocks(partial(_Group.run, n_epochs=epoch), groups, n_threads)
        running = [g.state.progress.running[: g.state.progress.counters[N_RUNNING]] for g in groups]
        if not any(map(len, running)):
            break
        snapshots.append([group.state.model.values.copy() for group in groups])
        if len(snapshots) < 5:
            continue
        radius = radius or math.sqrt(
            X.squared_norms(n_threads)[progress.order].max() + rule.fit_intercept
        )
        for number, group in enumerate(groups):
            records = group.history.records()
            for p in running[number]:
                sides = group.state.problems.side_weights[p]
                least_step = rule.eta0 * least_weight * sides[sides > 0].min()
                weights = [snapshots[age][number][p] for age in (0, 2, 4)]
                if is_on_plateau(
                    records[p].mistakes_per_epoch, weights, least_step, radius, max_iter
                ):
                    for each, problems_left in zip(groups, running, strict=True):
                        each.state.progress.reasons[problems_left] = PLATEAU
                    return True
    return False
