"""Training several problems at once on short rows, with a problem in each SIMD lane.

Each lane adds its terms left to right and unfused. That is the deciding formula, so there is no
filter, and the weights are those of `training_loop`, to the bit.
"""

import math

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import helper, inlined
from cs233fast._core.compile.target import LANES64
from cs233fast._core.data.arrays import Floats, Indices, aligned_empty
from cs233fast._core.data.entries import entry_at, is_sparse, prefetch_value, row_span
from cs233fast._kernels.perceptron.sign_test import round_weights
from cs233fast._kernels.perceptron.state import Batch, State, row_at

# A panel has a line for each weight, and then these.
_POSITIVE_CLASS, _NEGATIVE_WEIGHT, _POSITIVE_WEIGHT, _MISTAKES, _LOSS = range(5)
_AHEAD = 12  # steps


def empty_panel(width: int) -> Floats:
    return aligned_empty((width + _LOSS + 1, LANES64), np.float64)


@inlined
def lanes_pay(batch: Batch, state: State, n_problems: int, n_steps: int) -> bool:
    """Compare about the cycles that these steps would take each way."""
    if state.rule.average or state.rule.pocket:
        return False
    sparse = is_sparse(batch.X)
    in_lanes = 20 + (3 if sparse else 2) * batch.row_length + 16 * len(state.panel) / n_steps
    singly = 30 + (2 if sparse else 0.25) * batch.row_length
    return bool(-(-n_problems // LANES64) * in_lanes < n_problems * singly)


@helper
def train_in_lanes(batch: Batch, state: State, running: Indices, first: int, stop: int) -> bool:
    """Return False if a score overflows."""
    for lane in range(0, len(running), LANES64):
        some = running[lane : lane + LANES64]
        _fill_panel(state, some)
        if not _train_panel(batch, state, first, stop):
            return False
        _read_panel(state, some)
        for p in some[: 0 if is_sparse(batch.X) else LANES64]:
            round_weights(state.model, p)
    return True


@inlined
def _fill_panel(state: State, some: Indices) -> None:
    """A spare lane has no weight on either side, so it never makes a mistake."""
    problems, weights, panel = state.problems, state.model.values, state.panel
    width, last = weights.shape[1], len(some) - 1
    for j in range(width):
        for lane in range(LANES64):
            panel[j, lane] = weights[some[min(lane, last)], j]
    facts = panel[width:]
    facts[:] = 0
    for lane, p in enumerate(some):
        facts[_POSITIVE_CLASS, lane], facts[_LOSS, lane] = problems.positives[p], state.losses[p]
        facts[_NEGATIVE_WEIGHT, lane] = problems.side_weights[p, 0]
        facts[_POSITIVE_WEIGHT, lane] = problems.side_weights[p, 1]


@inlined
def _read_panel(state: State, some: Indices) -> None:
    weights, panel = state.model.values, state.panel
    width = weights.shape[1]
    for j in range(width):
        for lane in range(len(some)):
            weights[some[lane], j] = panel[j, lane]
    for lane, p in enumerate(some):
        state.progress.mistakes[p] += int(panel[width + _MISTAKES, lane])
        state.losses[p] = panel[width + _LOSS, lane]


@inlined
def _train_panel(batch: Batch, state: State, first: int, stop: int) -> bool:
    X, problems, rule, panel = batch.X, state.problems, state.rule, state.panel
    width = state.model.values.shape[1]
    classes = simd.vector(panel, width + _POSITIVE_CLASS)
    if_negative = simd.vector(panel, width + _NEGATIVE_WEIGHT)
    if_positive = simd.vector(panel, width + _POSITIVE_WEIGHT)
    zero, loss = simd.vector(panel, width + _MISTAKES), simd.vector(panel, width + _LOSS)
    one, minus_one = simd.add(zero, simd.splat(1.0)), simd.add(zero, simd.splat(-1.0))
    mistakes = overflows = zero
    for position in range(first, stop):
        if batch.prefetches:
            _prefetch_step(batch, state, position + _AHEAD)
        i, row = np.uint64(state.visits[np.uint64(position)]), row_at(batch, position)
        start, end, _ = row_span(X, row)
        scores = zero
        for index in range(start, end):
            column, value = entry_at(X, row, index)
            scores = simd.add(scores, simd.multiply(simd.vector(panel, column), simd.splat(value)))
        scores = simd.add(scores, simd.vector(panel, width - 1))
        differs = simd.magnitude(simd.subtract(classes, simd.splat(float(problems.codes[i]))))
        signs = simd.where_above(differs, zero, minus_one, one)
        side_weights = simd.where_above(differs, zero, if_negative, if_positive)
        margins = simd.where_above(side_weights, zero, simd.multiply(signs, scores), one)
        overflows = simd.multiply_add(margins, zero, overflows)  # NaN, once one is not finite
        if not simd.lanes_at_most(margins, zero):
            continue
        mistakes = simd.add(mistakes, simd.where_above(margins, zero, zero, one))
        loss = simd.subtract(loss, simd.minimum(margins, zero))
        sizes = simd.multiply(side_weights, simd.splat(problems.sample_weights[i]))
        steps = simd.multiply(simd.multiply(signs, simd.splat(rule.eta0)), sizes)
        steps = simd.where_above(margins, zero, zero, steps)
        for index in range(start, end):
            column, value = entry_at(X, row, index)
            _add_to_line(panel, column, simd.multiply(steps, simd.splat(value)))
        if rule.fit_intercept:
            _add_to_line(panel, width - 1, steps)
    simd.store(panel, (width + _MISTAKES) * LANES64, 0, mistakes)
    simd.store(panel, (width + _LOSS) * LANES64, 0, loss)
    return not math.isnan(simd.sum_of_lanes(overflows))


@inlined
def _add_to_line(panel: Floats, number: int, changes: simd.Block) -> None:
    line = np.int64(number)
    simd.store(panel, line * LANES64, 0, simd.add(simd.vector(panel, line), changes))


@inlined
def _prefetch_step(batch: Batch, state: State, position: int) -> None:
    row = row_at(batch, position)
    simd.prefetch(state.problems.codes, row)
    simd.prefetch(state.problems.sample_weights, row)
    start, end, per_line = row_span(batch.X, row)
    while start < end:
        prefetch_value(batch.X, start)
        start += per_line
