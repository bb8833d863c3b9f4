"""The perceptron's compiled training loop. A step scores one row, and updates on a mistake."""

import math
from typing import Any

import numpy as np

from cs233fast._core.compile.jit import helper, inlined, kernel
from cs233fast._core.compile.target import WIDTH32
from cs233fast._core.data.arrays import Indices
from cs233fast._core.data.entries import add_row, is_sparse, prefetch_value, row_span
from cs233fast._core.data.products import deciding_score, estimated_dot
from cs233fast._core.simd import prefetch
from cs233fast._kernels.perceptron.epochs import (
    EPOCH,
    N_RUNNING,
    POSITION,
    TOL,
    can_continue,
    end_epoch,
)
from cs233fast._kernels.perceptron.lanes import lanes_pay, train_in_lanes
from cs233fast._kernels.perceptron.sign_test import (
    Weights,
    error_bound_of,
    round_row,
    round_weights,
    signed_score,
)
from cs233fast._kernels.perceptron.state import Batch, State, row_at
from cs233fast._kernels.perceptron.variants import Variants, record_weights, update_pocket

_FAR_AHEAD = 24  # steps


@kernel
def train_steps(batch: Batch, state: State, n_steps: int) -> bool:
    """Take at most `n_steps`. Return False if a score overflows.

    With a pocket, an epoch ends with a second pass over the rows, to count the candidates' errors.
    """
    progress, variants, weights = state.progress, state.variants, state.model.values
    counters, n_rows, n_positions = progress.counters, len(progress.order), len(state.visits)
    while n_steps > 0 and can_continue(progress):
        first, running = counters[POSITION], progress.running[: counters[N_RUNNING]]
        stop = min(first + n_steps, n_rows if first < n_rows else n_positions)
        if first >= n_rows:
            _count_errors(batch, state, running, first, stop)
        elif lanes_pay(batch, state, len(running), stop - first):
            if not train_in_lanes(batch, state, running, first, stop):
                return False
        elif not _train_on_rows(batch, state, running, first, stop):
            return False
        counters[POSITION], n_steps = stop, n_steps - (stop - first)
        for p in running:
            if stop == n_rows:
                record_weights(variants, p, weights[p])
            if stop == n_positions and variants.pocket:
                update_pocket(variants, p, weights[p])
            if stop == n_positions and not math.isnan(state.rule.tol):
                _watch_loss(state, p)
        if stop == n_positions:
            end_epoch(progress, weights)
    return True


@inlined
def _train_on_rows(batch: Batch, state: State, running: Indices, first: int, stop: int) -> bool:
    X, problems, rule, model = batch.X, state.problems, state.rule, state.model
    row_buffers, n_features = state.row_buffers, model.values.shape[1] - 1
    # Each problem fetches a share of a coming row: all of it at once would stall the queue.
    start, end, per_line = row_span(X, row_at(batch, first))
    share = ((end - start) // (per_line * len(running)) + 1) * per_line
    round_row(X, row_at(batch, first), row_buffers[first & 1])
    position, is_rounded = first, len(batch.rounded.values) > 0
    while position < stop:
        if is_rounded and len(running) == 1:
            position = _next_doubt(batch, state, running[0], position, stop)
            if position == stop:
                break
        i, row = state.visits[position], row_at(batch, position)
        if is_rounded:
            rounded, error_bound = batch.rounded.values[row], batch.rounded.error_bounds[row]
        else:
            rounded = row_buffers[position & 1]
            round_row(X, row_at(batch, position + 1), row_buffers[~position & 1])
            error_bound = error_bound_of(rounded)
        fetched, row_end, _ = row_span(X, row_at(batch, position + 4))
        row_end *= batch.prefetches
        if batch.prefetches:  # a short row's step is over long before its successor could arrive
            distant = row_at(batch, position + _FAR_AHEAD)
            prefetch(problems.codes, distant)
            prefetch(problems.sample_weights, distant)
            start, end, _ = row_span(X, distant)
            if start < end:
                prefetch_value(X, start)
        code = problems.codes[i]
        for p in running:
            share_end = min(fetched + share, row_end)
            while fetched < share_end:
                prefetch_value(X, fetched)
                fetched += per_line
            positive = code == problems.positives[p]
            side_weight, sign = problems.side_weights[p, int(positive)], 2.0 * positive - 1.0
            if side_weight == 0:
                continue
            margin = sign * signed_score(model, p, X, row, rounded, error_bound)
            if not 0 < margin < math.inf:
                if not abs(margin) < math.inf:
                    return False
                state.progress.mistakes[p] += 1
                if not math.isnan(rule.tol):
                    state.losses[p] -= sign * deciding_score(X, row, model.values[p], n_features)
                step = sign * rule.eta0 * (side_weight * problems.sample_weights[i])
                _update(model, state.variants, p, X, row, step, rule.fit_intercept)
            state.variants.n_survived[p] += 1
        position += 1
    return True


@inlined
def _next_doubt(batch: Batch, state: State, p: int, first: int, stop: int) -> int:
    """Pass over the rows that are surely on their own side. A short row needs a loop this tight."""
    problems, weights, norm = state.problems, state.model.rounded[p], state.model.norms[p]
    values, error_bounds = batch.rounded
    position, n_counted = first, 0
    while position < stop:
        i = np.uint64(state.visits[np.uint64(position)])
        positive = problems.codes[i] == problems.positives[p]
        margin = (2.0 * positive - 1.0) * estimated_dot(weights, values[i], WIDTH32)
        if not error_bounds[i] * norm < margin < math.inf:
            break
        position += 1
        n_counted += problems.side_weights[p, np.uint64(positive)] != 0
    state.variants.n_survived[p] += n_counted
    return position


@inlined
def _update(
    model: Weights, variants: Variants, p: int, X: Any, row: int, step: float, fit_intercept: bool
) -> None:
    if is_sparse(X) and variants.average:
        # The epoch's last weights will count for all its steps. Take back those before this step.
        add_row(X, row, -step * variants.n_survived[p], variants.sums[p])
        variants.sums[p, -1] -= step * variants.n_survived[p] * fit_intercept
    else:
        record_weights(variants, p, model.values[p])
    add_row(X, row, step, model.values[p])
    model.values[p, -1] += step * fit_intercept
    if not is_sparse(X):
        round_weights(model, p)


@helper
def _count_errors(batch: Batch, state: State, running: Indices, first: int, stop: int) -> None:
    problems, variants, rounded = state.problems, state.variants, state.row_buffers[0]
    for position in range(first, stop):
        i, row = state.visits[position], row_at(batch, position)
        round_row(batch.X, row, rounded)
        error_bound = error_bound_of(rounded)
        for p in running:
            positive = problems.codes[i] == problems.positives[p]
            weight = problems.side_weights[p, int(positive)] * problems.sample_weights[i]
            for number, candidate in enumerate((variants.longest, state.model)):
                score = signed_score(candidate, p, batch.X, row, rounded, error_bound)
                variants.errors[p, number] += weight * ((score > 0) != positive)


@inlined
def _watch_loss(state: State, p: int) -> None:
    """Apply scikit-learn's test for a loss that has stopped falling."""
    rule, progress = state.rule, state.progress
    loss, state.losses[p] = state.losses[p] / len(progress.order), 0.0
    state.n_stalled[p] = state.n_stalled[p] + 1 if loss > state.least_losses[p] - rule.tol else 0
    state.least_losses[p] = min(state.least_losses[p], loss)
    if state.n_stalled[p] >= rule.n_iter_no_change:
        progress.last_epochs[p], progress.reasons[p] = progress.counters[EPOCH] + 1, TOL
