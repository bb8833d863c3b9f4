"""Weighted least squares with L1 and L2 penalties, on the columns of a dense or sparse `Design`.

    minimise  sum_i s_i (y_i - a_i . w)^2 / 2  +  sum_j l1_j |w_j|  +  sum_j l2_j w_j^2 / 2

Row a_i is the design's, so w[0] is the intercept, and w, l1 and l2 have `design.width` entries:

    columns = columns_of(design)                        # once; it does not depend on s or y
    quadratic = Quadratic(columns, s, "free", n_threads)
    quadratic.set_targets(y)
    found = minimise(quadratic, Penalty(l1, l2), start, goal_at, max_epochs)

`intercept` is "free" (l1[0] and l2[0] are not used), "penalised" (w[0] is like any other) or "none"
(it is 0). Rows with s_i = 0 are left out. A `Quadratic` keeps its working set, so a path of
penalties should reuse one. Call all this inside a context from `blas`.

Each round solves for the columns in use and those that most violate optimality, and then checks
all the others, as in Massias, Gramfort and Salmon (2018), "Celer: a fast solver for the Lasso".
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import Floats, Floats1, Indices
from cs233fast._core.data.entries import add_row
from cs233fast._kernels.optimize.coordinate_descent import CYCLIC, Subproblem, descend
from cs233fast._kernels.optimize.duality import Penalty, duality_gap, screen
from cs233fast._kernels.optimize.quadratic import Quadratic

SPARE_WORK = 1e6  # too little to notice, so it goes on towards the exact optimum
_LEAST_ADDED, _LEAST_SPARE = 100, 16  # columns: that a round may add; that it takes in case
_PROGRESS = 0.1  # of the gap, for a round to leave


class Solution(NamedTuple):
    params: Floats  # the intercept, and then the coefficients
    gap: float
    n_epochs: int  # an epoch is as many updates as there are columns
    converged: bool


def minimise(
    quadratic: Quadratic,
    penalty: Penalty,
    start: Floats,
    goal_at: Callable[[float], float],
    max_epochs: int,
    random: Indices = CYCLIC,
) -> Solution:
    """Stop once the gap is at most `goal_at(objective)`, or after `max_epochs`."""
    squares, (l1, l2, positive) = quadratic.squares.copy(), penalty
    coef = np.where((squares > 0) & ((start > 0) | (not positive)), start, 0.0)
    n_columns, slacks = max(int(np.count_nonzero(squares)), 1), np.empty(len(coef))
    n_updates, work, pass_work = 0, 0.0, quadratic.columns.n_values
    while True:
        correlations, rss = quadratic.move_to(coef)
        gap, work = duality_gap(penalty, squares, coef, correlations, rss), work + pass_work
        goal = goal_at(rss / 2 + penalty.value(coef))
        n_left = int(max_epochs) * n_columns - n_updates
        has_spare = work < SPARE_WORK and (n_updates or not coef.any())
        if not gap > goal * (not has_spare) or n_left <= 0:
            break
        screen(penalty, squares, coef, correlations, rss, slacks)
        members = quadratic.admit(slacks, _n_wanted(slacks, quadratic))
        if not len(members):
            gap = 0.0
            break
        is_last = np.count_nonzero(squares[members]) == np.count_nonzero(squares)
        part = coef[members]
        descent = descend(
            quadratic.subproblem(squares),
            Penalty(l1[members], l2[members], positive),
            part,
            goal if is_last else max(_PROGRESS * gap, goal / 2),
            -(-n_left // len(members)),
            max(SPARE_WORK - work, pass_work / 2),
            random,
            np.argsort(members),
        )
        coef[members], work = part, work + descent.work
        n_updates += descent.n_sweeps * len(members)
    if not math.isfinite(gap):
        raise ValueError("The sums of squares overflow float64. Rescale the data.")
    n_epochs = min(-(-n_updates // n_columns), max_epochs)
    return Solution(quadratic.with_intercept(coef), gap, n_epochs, gap <= goal)


def _n_wanted(slacks: Floats, quadratic: Quadratic) -> int:
    n_used, n_negative = (int(np.count_nonzero(each)) for each in (slacks == -np.inf, slacks < 0))
    n_added = min(n_negative - n_used, max(n_used, _LEAST_ADDED), quadratic.most_added(n_used))
    return n_used + n_added + max(n_added // 4, _LEAST_SPARE)


class Moments(NamedTuple):
    problem: Subproblem  # of the columns' Gram matrix
    products: Floats  # of each with the target
    total_squares: float  # of the target


def minimise_on_gram(
    moments: Moments,
    penalty: Penalty,
    start: Floats,
    goal_at: Callable[[float], float],
    max_epochs: int,
    random: Indices = CYCLIC,
) -> tuple[Solution, float]:
    """The same with no intercept. Also return the objective."""
    (problem, products, total_squares), n_epochs, spare_work = moments, 0, SPARE_WORK
    coef = np.where(problem.squares > 0, np.maximum(start, 0) if penalty.positive else start, 0.0)
    while True:
        gap, value = _move_to(problem, penalty, coef, products, total_squares)
        goal = goal_at(value)
        if not gap > goal * bool(n_epochs or np.count_nonzero(coef)) or n_epochs >= max_epochs:
            return Solution(coef, gap, n_epochs, gap <= goal), value
        descent = descend(
            problem, penalty, coef, goal / 2, max_epochs - n_epochs, spare_work, random
        )
        n_epochs, spare_work = n_epochs + descent.n_sweeps, 0


@kernel
def _move_to(
    problem: Subproblem, penalty: Penalty, coef: Floats1, products: Floats1, total_squares: float
) -> tuple[float, float]:
    """Compute a Gram problem's state afresh. Return the gap and the objective."""
    correlations, rss, cost = problem.state, total_squares, 0.0
    for j in range(len(coef)):
        correlations[j] = products[j]
    for j in range(len(coef)):
        if coef[j] != 0:
            add_row(problem.rows, j, -coef[j], correlations)
    for j in range(len(coef)):
        rss -= coef[j] * (products[j] + correlations[j])
        cost += abs(coef[j]) * (penalty.l1[j] + penalty.l2[j] * (0.5 * abs(coef[j])))
    problem.totals[0] = rss = max(rss, 0.0)
    return duality_gap(penalty, problem.squares, coef, correlations, rss), rss / 2 + cost
