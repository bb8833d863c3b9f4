"""The perceptron with a penalty or early stopping, as stochastic gradient descent on one problem.

Each step scales the weights by `decay`, updates them on a mistake, and applies the cumulative L1
penalty of Tsuruoka, Tsujii and Ananiadou (2009). Without L1, the weights are held as a scale times
a vector. With it, a weight catches up on its idle steps when it is next used. Either way, a step
reads only a row's values that are not 0.
"""

import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, inlined, kernel
from cs233fast._core.data.arrays import Floats, Floats1, Indices, Indices1, Input2
from cs233fast._core.data.entries import Csr, add_row, deciding_product, entry_at, row_span
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blocks import checkpoint, row_blocks, run_blocks
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.optimize.shuffling import shuffle
from cs233fast._kernels.perceptron.epochs import Record, Schedule
from cs233fast._kernels.perceptron.primal import Training
from cs233fast._kernels.perceptron.state import Problems, Rule

_CALL_VALUES = 1 << 22
_SCALE, _LOSS, _MISTAKES, _STEP, _EARLIER = range(5)  # the entries of `_State.totals`


class Penalty(NamedTuple):
    l1: float
    l2: float
    held_out: Indices  # the rows for early stopping, if any


class _State(NamedTuple):
    weights: Floats1  # and then the bias
    steps: Floats1  # by row: the signed size of its update
    fit_intercept: bool
    decay: float
    shrinkage: float
    totals: Floats1
    # From here on, for L1 alone.
    applied: Floats1  # by weight: the signed total of its penalties
    last_steps: Indices1  # the steps of this epoch that it has caught up with
    powers: Floats1  # of the decay
    sums: Floats1  # of the powers before


def train(
    X: Table,
    problems: Problems,
    start: Floats,
    rule: Rule,
    penalty: Penalty,
    schedule: Schedule,
    n_threads: int,
    advance: Advance,
) -> Training:
    X, weights, records = X.in_place(), start.copy(), list[Record]()
    held_out = X.take(penalty.held_out) if len(penalty.held_out) else None

    def work(p: int) -> Record:
        positive = problems.codes == problems.positives[p]
        steps = (
            (2.0 * positive - 1)
            * rule.eta0
            * (problems.side_weights[p].take(positive) * problems.sample_weights)
        )

        def score(state: _State, n_rows: int) -> float:
            w, rows = state.weights, penalty.held_out
            if held_out is None:
                size = np.abs(w[:-1])
                return -float(
                    state.totals[_LOSS] / n_rows
                    + (size * (penalty.l1 + penalty.l2 / 2 * size)).sum()
                )
            right = (held_out.scores(w[np.newaxis, :-1], w[-1:], 1)[:, 0] > 0) == positive[rows]
            return float(np.average(right, weights=problems.sample_weights[rows]))

        order = np.setdiff1d(np.flatnonzero(problems.sample_weights), penalty.held_out)
        return _train_one(
            X,
            _start(weights[p], steps, rule, penalty, len(order)),
            order,
            rule,
            schedule,
            score,
            advance,
        )

    run_blocks(work, range(len(start)), n_threads, records.append)
    return Training(weights, weights, np.zeros(start.shape), np.zeros(len(start)), records)


def _start(weights: Floats, steps: Floats, rule: Rule, penalty: Penalty, n_rows: int) -> _State:
    decay, n_columns = max(1 - rule.eta0 * penalty.l2, 0.0), (len(weights) - 1) * bool(penalty.l1)
    with np.errstate(under="ignore"):
        powers = decay ** np.arange((n_rows + 1) * bool(penalty.l1), dtype=np.float64)
    lazy = np.zeros(n_columns), np.zeros(n_columns, np.int64), powers, np.append(0, powers.cumsum())
    return _State(
        weights,
        steps,
        rule.fit_intercept,
        decay,
        rule.eta0 * penalty.l1,
        np.array([1.0, 0, 0, 0, 0]),
        *lazy,
    )


def _train_one(
    X: Table,
    state: _State,
    order: Indices,
    rule: Rule,
    schedule: Schedule,
    score: Callable[[_State, int], float],
    advance: Advance,
) -> Record:
    random = np.array([] if schedule.seed is None else [schedule.seed], np.int64)
    mistakes, best, n_stalled = list[int](), -math.inf, 0
    while len(mistakes) < schedule.max_iter and n_stalled < rule.n_iter_no_change:
        shuffle(order, random)
        state.totals[_LOSS] = state.totals[_MISTAKES] = 0
        for block in row_blocks(len(order), _CALL_VALUES // (X.row_length + 16)):
            for values, positions, rows in X.gather(order[block]):
                checkpoint()
                _take_steps(values, positions, rows, state)
        _catch_up_all(state)
        if not (np.isfinite(state.weights).all() and np.isfinite(state.totals).all()):
            raise ValueError("The perceptron's scores overflow float64. Rescale the data.")
        mistakes.append(int(state.totals[_MISTAKES]))
        if not math.isnan(rule.tol):
            reached = score(state, max(len(order), 1))
            n_stalled, best = n_stalled + 1 if reached < best + rule.tol else 0, max(best, reached)
        advance(1)
    return Record(
        np.array(mistakes, np.int64), "tol" if n_stalled >= rule.n_iter_no_change else "max_iter"
    )


@kernel
def _take_steps(
    X: Annotated[Any, Input2 | Csr], positions: Indices1, rows: Indices1, state: _State
) -> None:
    w, totals = state.weights, state.totals
    for at in range(len(rows)):
        row, step = positions[at], state.steps[rows[at]]
        start, stop, _ = row_span(X, row)
        for index in range(start, stop if state.shrinkage else start):
            j, x = entry_at(X, row, index)
            if x != 0:
                _catch_up(state, j)
        margin = math.copysign(1.0, step) * (totals[_SCALE] * deciding_product(X, row, w) + w[-1])
        is_wrong = step != 0 and not margin > 0
        totals[_LOSS] -= margin if is_wrong else 0.0
        totals[_MISTAKES] += is_wrong
        totals[_STEP] += 1
        w[-1] += step * (is_wrong and state.fit_intercept)
        if not state.shrinkage:
            totals[_SCALE] *= state.decay
            if totals[_SCALE] < 1e-9:
                _rescale(state)
            if is_wrong:
                add_row(X, row, step / totals[_SCALE], w)
        elif is_wrong:  # otherwise the step is one more idle one
            for index in range(start, stop):
                j, x = entry_at(X, row, index)
                if x != 0:
                    _shrink(state, j, w[j] * state.decay + step * x, totals[_STEP])


@inlined
def _shrink(state: _State, j: Any, value: float, step: float) -> None:
    """Take the value towards 0, by what the weight owes after this step of the epoch."""
    due = (state.totals[_EARLIER] + step) * state.shrinkage
    owed = due + math.copysign(1.0, value) * state.applied[j]
    state.weights[j] = math.copysign(max(abs(value) - owed, 0.0), value) if value else 0.0
    state.applied[j] += state.weights[j] - value
    state.last_steps[j] = int(step)


@inlined
def _catch_up(state: _State, j: Any) -> None:
    """A weight that is not 0 owes nothing, so each idle step takes off one `shrinkage`."""
    now = int(state.totals[_STEP])
    n_idle = now - state.last_steps[j]
    size = abs(state.weights[j])
    sign = math.copysign(1.0, state.weights[j])
    if size and n_idle:
        left = size * state.powers[n_idle] - state.shrinkage * state.sums[n_idle]
        taken = n_idle * state.shrinkage
        if left <= 0:
            left, taken = 0.0, _taken_on_the_way_to_zero(state, size, n_idle)
        state.weights[j] = sign * left
        state.applied[j] -= sign * taken
    state.last_steps[j] = now


@helper
def _taken_on_the_way_to_zero(state: _State, size: float, n_idle: int) -> float:
    whole, beyond = 0, n_idle  # steps that leave it above 0, and that do not
    while beyond - whole > 1:
        middle = (whole + beyond) // 2
        is_above = size * state.powers[middle] > state.shrinkage * state.sums[middle]
        whole, beyond = (middle, beyond) if is_above else (whole, middle)
    left = size * state.powers[whole] - state.shrinkage * state.sums[whole]
    return float(whole * state.shrinkage + left * state.decay)


@helper
def _rescale(state: _State) -> None:
    for j in range(len(state.weights) - 1):
        state.weights[j] *= state.totals[_SCALE]
    state.totals[_SCALE] = 1.0


@kernel
def _catch_up_all(state: _State) -> None:
    _rescale(state)
    for j in range(len(state.applied)):
        _catch_up(state, j)
        state.last_steps[j] = 0
    state.totals[_EARLIER] += state.totals[_STEP]
    state.totals[_STEP] = 0
