"""The modified finite Newton method (Keerthi and DeCoste, 2005) for the squared hinge loss:

    minimise ½ |w|² + sum(C * max(0, 1 - y w·x)²).

Each step solves least squares on the rows inside the margin, with an exact line search. It is at
the optimum once that set stays the same. `minimise` uses BLAS, on its design. `minimise_narrow` is
one kernel for a few columns, on X transposed so that every loop runs along the rows. It gives up
where the columns are nearly dependent, or a slack vanishes in rounding.
"""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, inlined, kernel
from cs233fast._core.data.arrays import Floats, Floats1, Floats2
from cs233fast._core.data.entries import regrouped_product
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blocks import checkpoint
from cs233fast._kernels.optimize.line_search import HingeLine, exact_search
from cs233fast._kernels.svm.design import normal_equations
from cs233fast._kernels.svm.interior_point import Hinge

_MOST_COLUMNS = 24
_FEW_ROWS = 1024  # `minimise` would spend its time in Python, so twice the columns are narrow
_MOST_VALUES = 1 << 23  # keeps a step short enough for Ctrl-C
_CALL_VALUES = 1 << 21
_BLOCK = 256  # rows that stay in the L1 cache
_MOST_STEPS = 40
_GOAL = 1e-14  # the decrease that a step predicts, over the objective
_LEAST_PIVOT = 1e-7  # the share of a column's squares that the columns before it must leave
_LEAST_OBJECTIVE = 1e-9  # over that of zero weights
_GOING, _DONE, _FAILED = range(3)


class _Problem(NamedTuple):
    columns: Floats2
    signs: Floats1
    C: Floats1
    least_objective: float


class _State(NamedTuple):
    w: Floats1
    step: Floats1
    slacks: Floats1
    deltas: Floats1  # each margin's change in a whole step
    scratch: Floats2  # for a block of rows
    matrix: Floats2  # the Hessian's lower triangle; in a last line, minus the gradient


def work_estimate(n_rows: int, n_features: int, width: int) -> float:
    """Return roughly the nanoseconds that `minimise` takes. A row costs as `width` dense values."""
    return 8 * (1e5 + n_rows * (20 + width + width**2 / 100) + n_features**3 / 60)


def minimise(
    problem: Hinge, start: Floats, tol: float, max_iter: int, n_threads: int = 1
) -> tuple[Floats, int, float]:
    """Minimise `penalties @ v**2 / 2 + weights @ slacks**2`.

    Return v, the iterations, and by how much the next step would still move a margin. That
    is infinite if the steps have ceased with no proof of the optimum.
    """
    rows, signs, weights, penalties, *_ = problem
    v, n_iter, max_iter = start, 0, min(max_iter, _MOST_STEPS)
    if _objective(problem, v, 1 - problem.margins(v)) > weights.sum():
        v = np.zeros(len(v))
    while True:
        slacks = 1 - problem.margins(v)
        doubled = 2 * weights * (slacks > 0)
        curvatures, pulls = (
            problem.by_row(doubled),
            problem.by_row(doubled * signs * slacks.clip(0)),
        )
        some = rows[active := np.flatnonzero(curvatures)]
        neg_grad, roots = pulls[active] @ some - penalties * v, np.sqrt(curvatures[active])
        step = normal_equations(some, roots, penalties, n_threads).solve(neg_grad)
        deltas = signs * problem.scores(step)
        if neg_grad @ step <= _GOAL * _objective(problem, v, slacks):
            return v, n_iter, 0.0 if _keeps_active_set(weights, slacks, deltas) else math.inf
        if n_iter == max_iter:  # a tiny step may be one that follows rounding in the slacks
            move = float(np.abs(deltas).max())
            return v, n_iter, move if move > tol else math.inf
        base, quad = float(v @ (penalties * step)), float(step @ (penalties * step))
        v = v + exact_search(HingeLine(base, quad, weights, slacks, deltas), 1e-9) * step
        n_iter += 1


def _objective(problem: Hinge, v: Floats, slacks: Floats) -> float:
    return float(v @ (problem.penalties * v) / 2 + problem.weights @ np.maximum(slacks, 0) ** 2)


@kernel
def _keeps_active_set(C: Floats1, slacks: Floats1, deltas: Floats1) -> bool:
    """Return whether a whole step leaves every row clearly on the same side of its margin.

    Only then are the multipliers after a Newton step feasible, so that the decrease which it
    predicts bounds the distance to the optimum. A far row on its margin makes steps look useless.
    """
    n_crossing = 0
    for i in range(len(deltas)):
        after = slacks[i] - 2 * deltas[i]  # twice the step, for "clearly"
        n_crossing += (C[i] > 0) & ((slacks[i] > 0) != (after > 0))
    return n_crossing == 0


def is_narrow(X: Table) -> bool:
    most = max(_MOST_COLUMNS, 2 * _MOST_COLUMNS * (len(X) <= _FEW_ROWS))
    few_columns = X.shape[1] <= min(most, len(X))
    return few_columns and X.in_memory and X.size <= _MOST_VALUES


def minimise_narrow(
    columns: Floats, signs: Floats, C: Floats, max_iter: int
) -> tuple[Floats, int, bool]:
    """Return the weights, the steps taken, and whether those reached the optimum."""
    width, n_rows = columns.shape
    problem = _Problem(columns, signs, C, _LEAST_OBJECTIVE * float(C.sum()))
    vectors = np.zeros(width), np.empty(width), np.ones(n_rows), np.empty(n_rows)
    state = _State(*vectors, np.empty((3, _BLOCK)), np.empty((width + 1, width)))
    outcome, n_steps, most = _GOING, 0, min(max_iter, _MOST_STEPS)
    while outcome == _GOING and n_steps < most:
        checkpoint()
        allowed = min(_CALL_VALUES // columns.size + 1, most - n_steps)
        outcome, taken = _iterate(problem, state, allowed)
        n_steps += taken
    return state.w, n_steps, outcome == _DONE


@kernel
def _iterate(problem: _Problem, state: _State, n_steps: int) -> tuple[int, int]:
    w, step = state.w, state.step
    for taken in range(1, n_steps + 1):
        objective = _derivatives(problem, state)
        decrement = _solve(state.matrix, step)
        if not (decrement < math.inf and problem.least_objective < objective < math.inf):
            return _FAILED, taken
        for first in range(0, len(state.deltas), _BLOCK):
            _margins(problem, step, first, state.deltas[first : first + _BLOCK])
        if decrement <= _GOAL * objective:
            if not _keeps_active_set(problem.C, state.slacks, state.deltas):
                return _FAILED, taken
            for j in range(len(w)):  # in tiny units, this one step is all of the answer
                w[j] += step[j]
            return _DONE, taken
        line = HingeLine(_dot(w, step), _dot(step, step), problem.C, state.slacks, state.deltas)
        length = exact_search(line, 1e-3)
        for j in range(len(w)):
            w[j] += length * step[j]
    return _GOING, n_steps


@helper
def _margins(problem: _Problem, w: Floats, first: int, margins: Floats) -> None:
    for i in range(len(margins)):
        margins[i] = 0.0
    for j in range(len(w)):
        column, weight = problem.columns[j, first:], w[j]
        for i in range(len(margins)):
            margins[i] += weight * column[i]
    signs = problem.signs[first:]
    for i in range(len(margins)):
        margins[i] *= signs[i]


@inlined
def _derivatives(problem: _Problem, state: _State) -> float:
    """Fill in the slacks, the Hessian and the gradient, and return the objective."""
    w, matrix, objective = state.w, state.matrix, _dot(state.w, state.w) / 2
    for j in range(len(w)):
        for k in range(j + 1):
            matrix[j, k] = j == k
        matrix[-1, j] = -w[j]
    for first in range(0, len(state.slacks), _BLOCK):
        slacks, signs = state.slacks[first : first + _BLOCK], problem.signs[first:]
        count, C = len(slacks), problem.C[first:]
        hessian, neg_grad = state.scratch[0, :count], state.scratch[1, :count]  # by score
        scaled = state.scratch[2, :count]
        _margins(problem, w, first, slacks)
        for i in range(count):
            slacks[i] = 1 - slacks[i]
            hessian[i] = 2 * C[i] * (slacks[i] > 0)
            scaled[i] = hessian[i] * slacks[i]
            neg_grad[i] = scaled[i] * signs[i]
        objective += _dot(scaled, slacks) / 2
        for j in range(len(w)):
            column = problem.columns[j, first:]
            matrix[-1, j] += _dot(neg_grad, column)
            for i in range(count):
                scaled[i] = hessian[i] * column[i]
            for k in range(j + 1):
                matrix[j, k] += _dot(scaled, problem.columns[k, first:])
    return objective


@helper
def _solve(matrix: Floats, step: Floats) -> float:
    """Solve by Cholesky's method, in place. Return the Newton decrement, or infinity."""
    width = len(step)
    for j in range(width):
        pivot = matrix[j, j] - _dot(matrix[j, :j], matrix[j])
        if not pivot > _LEAST_PIVOT * matrix[j, j]:
            return math.inf
        matrix[j, j] = math.sqrt(pivot)
        for i in range(j + 1, width + 1):
            matrix[i, j] = (matrix[i, j] - _dot(matrix[j, :j], matrix[i])) / matrix[j, j]
    for j in range(width - 1, -1, -1):
        rest = matrix[width, j]
        for i in range(j + 1, width):
            rest -= matrix[i, j] * step[i]
        step[j] = rest / matrix[j, j]
    return _dot(matrix[width], matrix[width])


@helper
def _dot(a: Floats, b: Floats) -> float:
    """Multiply `a` with as much of `b`. One copy of the vector loop serves every caller."""
    return regrouped_product(a, b)
