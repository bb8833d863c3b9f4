"""Coordinate descent on the dual of a linear SVM whose bias is one more weight, with shrinking."""

import math
from typing import Any, NamedTuple

import numpy as np

from cs233fast._core.arrays import Floats, Indices
from cs233fast._core.blocks import checkpoint
from cs233fast._core.entries import (
    add_row,
    for_kernels,
    prefetch_value,
    quick_product,
    row_length,
    row_span,
)
from cs233fast._core.jit import inlined, kernel
from cs233fast._core.progress import silent
from cs233fast._kernels.planes import plane_scores
from cs233fast._kernels.shuffling import shuffle

_CALL_WORK = 1 << 25  # products per kernel call
_PLACE, _N_ACTIVE, _N_KEPT = range(3)  # the entries of `Sweeps.clock`
_WORST, _LAST_WORST, _VISITS, _GOAL = range(4)  # and of `Sweeps.gauges`


class Linear(NamedTuple):
    """Rows, each with a label of -1 or 1 and its own C. The bias's column is all `bias_scale`."""

    X: Any  # a table, or its form for kernels
    squared_norms: Floats
    bias_scale: float
    signs: Floats
    limits: Floats
    squared_loss: bool

    def margins(self, w: Floats) -> Floats:
        bias = np.array([w[-1] * self.bias_scale])
        return self.signs * plane_scores(self.X, w[np.newaxis, :-1], bias, 1, silent)[:, 0]

    def objective(self, w: Floats, margins: Floats) -> float:
        with np.errstate(over="ignore"):
            losses = np.maximum(1 - margins, 0) ** (1 + self.squared_loss)
            return float(w @ w / 2 + self.limits @ losses)


class Sweeps(NamedTuple):
    w: Floats
    multipliers: Floats
    order: Indices  # the active rows come first
    random: Indices
    clock: Indices
    gauges: Floats


def descend(problem: Linear, tol: float, most_visits: float) -> tuple[Floats, Floats, float, float]:
    """Return the weights, the multipliers, the visits, and the last full sweep's violation."""
    order, depth = np.flatnonzero(problem.limits), problem.X.shape[1]
    clock, gauges = np.array([0, len(order), 0]), np.array([0, math.inf, 0, math.inf])
    state = np.zeros(depth + 1), np.zeros(len(problem.X)), order, np.zeros(1, np.int64)
    sweeps, violation = Sweeps(*state, clock, gauges), math.inf
    compiled, length = problem._replace(X=for_kernels(problem.X)), row_length(problem.X)
    shuffle(order, sweeps.random)
    while violation > tol and gauges[_VISITS] < most_visits:
        checkpoint()
        n_visits = min(most_visits - gauges[_VISITS], _CALL_WORK // (length + 32))
        found = _sweep(compiled, sweeps, tol, math.ceil(max(n_visits, 1)))
        violation = violation if found < 0 else found
    return sweeps.w, sweeps.multipliers, float(gauges[_VISITS]), violation


@kernel
def _sweep(problem: Linear, sweeps: Sweeps, tol: float, n_visits: int) -> float:
    """Make up to `n_visits`. Return the violation of the last sweep over every row, or -1."""
    order, clock, gauges, violation = sweeps.order, sweeps.clock, sweeps.gauges, -1.0
    while n_visits > 0:
        first = clock[_PLACE]
        stop = min(first + n_visits, clock[_N_ACTIVE])
        _visit(problem, sweeps, first, stop)
        clock[_PLACE], n_visits = stop, n_visits - max(stop - first, 1)
        gauges[_VISITS] += max(stop - first, 1)
        if stop < clock[_N_ACTIVE]:
            break
        worst, n_active = gauges[_WORST], clock[_N_KEPT]
        gauges[_LAST_WORST] = worst
        if stop == len(order):
            violation, gauges[_GOAL] = worst, max(tol, worst / 10)
            if worst <= tol:
                break
        elif worst <= gauges[_GOAL]:  # rows set aside too early get another chance
            n_active = len(order)
        clock[_PLACE], clock[_N_ACTIVE], clock[_N_KEPT], gauges[_WORST] = 0, n_active, 0, 0.0
        shuffle(order[:n_active], sweeps.random)
    return violation


@inlined
def _visit(problem: Linear, sweeps: Sweeps, first: int, stop: int) -> None:
    """Make each multiplier optimal. Set aside rows that are held firmly against a bound."""
    X, w, order, scale = problem.X, sweeps.w, sweeps.order, problem.bias_scale
    n_kept, worst, firm = sweeps.clock[_N_KEPT], sweeps.gauges[_WORST], sweeps.gauges[_LAST_WORST]
    for place in range(first, stop):
        start, end, per_line = row_span(X, order[min(place + 4, stop - 1)])
        for coming in range(start, min(end, start + 8 * per_line), per_line):
            prefetch_value(X, coming)
        i = order[place]
        sign, before, limit = problem.signs[i], sweeps.multipliers[i], problem.limits[i]
        ridge, limit = (0.5 / limit, math.inf) if problem.squared_loss else (0.0, limit)
        slope = 1 - sign * (quick_product(X, i, w) + scale * w[-1]) - ridge * before
        held = (before == 0 and slope <= 0) or (before == limit and slope >= 0)
        if held and abs(slope) > firm:
            continue
        order[place], order[n_kept], n_kept = order[n_kept], i, n_kept + 1
        if held or slope == 0:
            continue
        curvature = problem.squared_norms[i] + scale * scale + ridge
        after = min(max(before + slope / curvature, 0.0), limit)
        sweeps.multipliers[i], step = after, sign * (after - before)
        worst = max(worst, abs(slope)) if slope == slope else math.inf
        add_row(X, i, step, w)
        w[-1] += step * scale
    sweeps.clock[_N_KEPT], sweeps.gauges[_WORST] = n_kept, worst
