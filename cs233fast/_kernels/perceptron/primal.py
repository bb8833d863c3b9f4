"""Rosenblatt's perceptron, one-vs-rest. Each thread trains several classes in one pass."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.target import LANES64, WIDTH32
from cs233fast._core.data.arrays import Floats, Indices
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.perceptron.epochs import (
    EPOCH,
    INSEPARABLE,
    N_RUNNING,
    POSITION,
    History,
    Progress,
    Record,
    Schedule,
)
from cs233fast._kernels.perceptron.lanes import empty_panel
from cs233fast._kernels.perceptron.separability import Prover, is_level, pauses
from cs233fast._kernels.perceptron.sign_test import RoundedRows, Weights, rounded_rows
from cs233fast._kernels.perceptron.state import Batch, Problems, Rule, State
from cs233fast._kernels.perceptron.training_loop import train_steps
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
    # In lanes, a sparse entry finds all its weights in one cache line, however wide X is.
    most = max(_MOST_WEIGHT_BYTES // (8 * width), LANES64 if X.is_sparse else 1)
    together = min(-(-n_problems // n_threads), most)
    n_groups = -(-n_problems // together)
    require_memory(8 * len(X) * n_groups, "The rows' order for each class", "Use fewer classes.")
    groups = [
        _Group(X, rounded, problems.take(some), start[some], rule, schedule, advance)
        for some in row_blocks(n_problems, together)
    ]
    if schedule.gives_up:
        _run_until_inseparable(X, groups, schedule.max_iter, n_threads)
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
        self.state = State(
            problems,
            rule,
            progress,
            model,
            variants,
            visits,
            row_buffers,
            empty_panel(width),
            *losses,
        )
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
            batch = Batch(values, rows, position, float(X.row_length), prefetches, self._rounded)
            finite = train_steps(batch, state, n_steps)
            if not (finite and np.isfinite(model).all() and np.isfinite(state.variants.sums).all()):
                raise ValueError("The perceptron's scores overflow float64. Rescale the data.")

        self.history.run(train_some, n_epochs)

    def running(self) -> Indices:
        progress = self.state.progress
        return progress.running[: progress.counters[N_RUNNING]]

    def stop(self, reason: int) -> None:
        progress = self.state.progress
        progress.reasons[self.running()], progress.counters[N_RUNNING] = reason, 0

    def problem(self, p: int) -> tuple[Indices, Floats, Floats]:
        """Return the rows that count in a problem, their signs, and its weights."""
        problems = self.state.problems
        positive = problems.codes == problems.positives[p]
        rows = np.flatnonzero(
            (problems.sample_weights > 0) & (problems.side_weights[p].take(positive) > 0)
        )
        return rows, 2.0 * positive[rows] - 1, self.state.model.values[p]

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


def _run_until_inseparable(X: Table, groups: list[_Group], max_iter: int, n_threads: int) -> None:
    """Train until any problem is proved inseparable. So then are the classes, and all stop."""
    _, rule, progress, *_ = groups[0].state
    prover, separable = Prover(X, rule.fit_intercept, n_threads), set[tuple[int, int]]()
    n_rows, n_problems = len(progress.order), sum(len(g.state.model.values) for g in groups)
    for epoch in pauses(n_rows * n_problems, max_iter):
        run_blocks(partial(_Group.run, n_epochs=epoch), groups, n_threads)
        if not any(len(group.running()) for group in groups):
            return
        records = [group.history.records() for group in groups]
        n_epochs = sum(len(record.mistakes_per_epoch) for some in records for record in some)
        suspects = [
            (mistakes[-1], number, p)
            for number, group in enumerate(groups)
            for p in group.running().tolist()
            if (number, p) not in separable
            and is_level(mistakes := records[number][p].mistakes_per_epoch)
        ]
        if suspects:
            _, number, p = max(suspects, key=lambda suspect: suspect[0])
            verdict = prover.is_inseparable(*groups[number].problem(p), n_epochs * n_rows)
            if verdict:
                for group in groups:
                    group.stop(INSEPARABLE)
            elif verdict is not None:
                separable.add((number, p))
