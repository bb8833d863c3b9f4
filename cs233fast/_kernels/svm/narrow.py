"""The squared hinge loss on a few columns: all of Newton's method in one kernel.

X is transposed, so that every loop runs along the rows. Where the columns are nearly dependent, or
a deficit vanishes in rounding, it gives up, and the general methods start afresh.
"""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, inlined, kernel
from cs233fast._core.data.arrays import Floats, Floats1, Floats2, Table
from cs233fast._core.data.entries import regrouped_product
from cs233fast._core.parallel.blocks import checkpoint
from cs233fast._kernels.optimize.line_search import best_length, keeps_sides

MOST_COLUMNS = 24
_MOST_VALUES = 1 << 23  # keeps a step short enough for Ctrl-C
_CALL_VALUES = 1 << 21
_RUN = 256  # rows that stay in the L1 cache
_MOST_STEPS = 40
_GOAL = 1e-14  # the decrease that a step promises, over the objective
_LEAST_PIVOT = 1e-7  # the share of a column's squares that the columns before it must leave
_LEAST_OBJECTIVE = 1e-9  # over that of zero weights
_GOING, _DONE, _FAILED = range(3)


class _Problem(NamedTuple):
    columns: Floats2
    signs: Floats1
    limits: Floats1
    least_objective: float


class _State(NamedTuple):
    w: Floats1
    step: Floats1
    deficits: Floats1
    gains: Floats1  # of the margins, along the step
    run: Floats2
    matrix: Floats2  # the Hessian's lower triangle; in a last line, minus the gradient


def columns_if_narrow(X: Table, bias_scale: float) -> Floats | None:
    """Return X transposed, and the bias's column, if this method suits it."""
    n_rows, depth = X.shape
    if not isinstance(X, np.ndarray) or depth > min(MOST_COLUMNS, n_rows) or X.size > _MOST_VALUES:
        return None
    columns = np.empty((depth + 1, n_rows))
    columns[:-1], columns[-1] = X.T, bias_scale
    return columns


def minimise_narrow(
    columns: Floats, signs: Floats, limits: Floats, max_iter: int
) -> tuple[Floats, int] | None:
    """Return the optimal weights and the steps taken, or None."""
    width, n_rows = columns.shape
    problem = _Problem(columns, signs, limits, _LEAST_OBJECTIVE * float(limits.sum()))
    vectors = np.zeros(width), np.empty(width), np.ones(n_rows), np.empty(n_rows)
    state = _State(*vectors, np.empty((3, _RUN)), np.empty((width + 1, width)))
    outcome, n_steps, most = _GOING, 0, min(max_iter, _MOST_STEPS)
    while outcome == _GOING and n_steps < most:
        checkpoint()
        outcome, taken = _iterate(
            problem, state, min(_CALL_VALUES // columns.size + 1, most - n_steps)
        )
        n_steps += taken
    return (state.w, n_steps) if outcome == _DONE else None


@kernel
def _iterate(problem: _Problem, state: _State, n_steps: int) -> tuple[int, int]:
    w, step = state.w, state.step
    for taken in range(1, n_steps + 1):
        objective = _expand(problem, state)
        promised = _solve(state.matrix, step)
        if not (promised < math.inf and problem.least_objective < objective < math.inf):
            return _FAILED, taken
        for first in range(0, len(state.gains), _RUN):
            _margins(problem, step, first, state.gains[first : first + _RUN])
        if promised <= _GOAL * objective:
            if not keeps_sides(problem.limits, state.deficits, state.gains):
                return _FAILED, taken
            for j in range(len(w)):  # in tiny units, this one step is all of the answer
                w[j] += step[j]
            return _DONE, taken
        base, bend = _dot(w, step), _dot(step, step)
        length = best_length(base, bend, problem.limits, state.deficits, state.gains, 1e-3)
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
def _expand(problem: _Problem, state: _State) -> float:
    """Fill in the deficits and the matrix, and return the objective."""
    w, matrix, objective = state.w, state.matrix, _dot(state.w, state.w) / 2
    for j in range(len(w)):
        for k in range(j + 1):
            matrix[j, k] = j == k
        matrix[-1, j] = -w[j]
    for first in range(0, len(state.deficits), _RUN):
        deficits, signs = state.deficits[first : first + _RUN], problem.signs[first:]
        count, limits = len(deficits), problem.limits[first:]
        bends, pulls, scaled = state.run[0, :count], state.run[1, :count], state.run[2, :count]
        _margins(problem, w, first, deficits)
        for i in range(count):
            deficits[i] = 1 - deficits[i]
            bends[i] = 2 * limits[i] * (deficits[i] > 0)
            scaled[i] = bends[i] * deficits[i]
            pulls[i] = scaled[i] * signs[i]
        objective += _dot(scaled, deficits) / 2
        for j in range(len(w)):
            column = problem.columns[j, first:]
            matrix[-1, j] += _dot(pulls, column)
            for i in range(count):
                scaled[i] = bends[i] * column[i]
            for k in range(j + 1):
                matrix[j, k] += _dot(scaled, problem.columns[k, first:])
    return objective


@helper
def _solve(matrix: Floats, step: Floats) -> float:
    """Solve by Cholesky's method, in place. Return the promised decrease, or infinity."""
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
