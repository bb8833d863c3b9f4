"""Coordinate descent on the dual of a linear SVM whose bias is one more weight, with shrinking."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from cs233fast._core.compile.jit import inlined, kernel
from cs233fast._core.data.arrays import Floats, Floats1, Indices1, Input2, Table
from cs233fast._core.data.entries import (
    add_row,
    for_kernels,
    prefetch_value,
    quick_product,
    row_length,
    row_span,
)
from cs233fast._core.data.sparse import Csr
from cs233fast._core.parallel.blocks import checkpoint
from cs233fast._core.parallel.progress import silent
from cs233fast._kernels.linear.scores import plane_scores
from cs233fast._kernels.optimize.shuffling import shuffle

_CALL_WORK = 1 << 25  # products per kernel call
_PLACE, _N_ACTIVE, _N_KEPT = range(3)  # the entries of `Sweeps.clock`
_WORST, _LAST_WORST, _VISITS, _GOAL = range(4)  # and of `Sweeps.gauges`


class Linear(NamedTuple):
    """Rows, each with a label of -1 or 1 and its own C. The bias's column is all `bias_scale`."""

    X: Annotated[Table, Input2 | Csr]  # a table, or its form for kernels
    squared_norms: Floats1
    bias_scale: float
    signs: Floats1
    limits: Floats1
    squared_loss: bool

    def margins(self, w: Floats) -> Floats:
        bias = np.array([w[-1] * self.bias_scale])
        return self.signs * plane_scores(self.X, w[np.newaxis, :-1], bias, 1, silent)[:, 0]

    def objective(self, w: Floats, margins: Floats) -> float:
        with np.errstate(over="ignore"):
            losses = np.maximum(1 - margins, 0) ** (1 + self.squared_loss)
            return float(w @ w / 2 + self.limits @ np.where(self.limits > 0, losses, 0))

    def lifted(self, w: Floats, margins: Floats, violation: float) -> tuple[Floats, float]:
        """Stretch w over the margins' last errors, if that pays. Return it with its objective.

        With a large C, those errors cost the most.
        """
        stretches = 1, 1 + 1e-12, 1 + 1e-9, 1 + 2 * min(violation, 0.1)
        value, by = min((self.objective(by * w, by * margins), by) for by in stretches)
        return by * w, value

    def implied_deficits(self, multipliers: Floats) -> Floats:
        """Return those that the multipliers ask of the rows which are not at a bound."""
        return multipliers / np.where(
            self.squared_loss & (self.limits > 0), 2 * self.limits, np.inf
        )

    def violation(self, margins: Floats, multipliers: Floats) -> float:
        """Return the worst error in a row's margin."""
        slopes = 1 - margins - self.implied_deficits(multipliers)
        rising = self.limits > (0 if self.squared_loss else multipliers)
        return float(
            np.abs(slopes).max(initial=0, where=np.where(slopes > 0, rising, multipliers > 0))
        )

    def lower_bound(self, w: Floats, multipliers: Floats) -> float:
        """Return the dual objective, for multipliers that add up to w."""
        return float(multipliers @ (1 - self.implied_deficits(multipliers) / 2) - w @ w / 2)


class Sweeps(NamedTuple):
    w: Floats1
    multipliers: Floats1
    order: Indices1  # the active rows come first
    random: Indices1
    clock: Indices1
    gauges: Floats1


class Descended(NamedTuple):
    w: Floats
    multipliers: Floats
    visits: float
    violation: float  # in the last full sweep
    proven: Floats | None  # w as lifted, if it is within `tol`


def descend(problem: Linear, tol: float, most_visits: float) -> Descended:
    """Sweep until the margins, or the duality gap over the objective, are within `tol`."""
    # liblinear's `tol` bounds the range of the slopes, which lie on both sides of 0. The plain
    # hinge feels their errors to first order, and the last passes are cheap, so it goes further.
    goal, proven = tol / (2 if problem.squared_loss else 4), None
    order, depth = np.flatnonzero(problem.limits), problem.X.shape[1]
    clock, gauges = np.array([0, len(order), 0], np.int64), np.array([0, math.inf, 0, math.inf])
    state = np.zeros(depth + 1), np.zeros(len(problem.X)), order, np.zeros(1, np.int64)
    sweeps, violation = Sweeps(*state, clock, gauges), math.inf
    compiled, length = problem._replace(X=for_kernels(problem.X)), row_length(problem.X)
    shuffle(order, sweeps.random)
    while proven is None and gauges[_VISITS] < most_visits:
        checkpoint()
        n_visits = min(most_visits - gauges[_VISITS], _CALL_WORK // (length + 32))
        found = _sweep(compiled, sweeps, goal, math.ceil(max(n_visits, 1)))
        violation = violation if found < 0 else found
        if 0 <= found <= goal or (violation <= tol and gauges[_VISITS] >= most_visits):
            proven, goal = _if_optimal(problem, sweeps, violation, tol), violation / 4
            if violation == 0:
                break
    return Descended(sweeps.w, sweeps.multipliers, float(gauges[_VISITS]), violation, proven)


def _if_optimal(problem: Linear, sweeps: Sweeps, violation: float, tol: float) -> Floats | None:
    """A sweep proves nothing: the least move after a far row's visit can upset its margin."""
    margins = problem.margins(sweeps.w)
    w, value = problem.lifted(sweeps.w, margins, violation)
    closed = problem.lower_bound(sweeps.w, sweeps.multipliers) >= (1 - tol) * value
    return w if closed or problem.violation(margins, sweeps.multipliers) <= tol else None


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
