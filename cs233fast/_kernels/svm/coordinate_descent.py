"""Dual coordinate descent with shrinking (Hsieh et al., 2008), as in LIBLINEAR.

It maximises the dual that `loss` defines. The bias is one more weight, so there is no equality
constraint, and each step optimises a single alpha and updates w to match.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from cs233fast._core.compile.jit import inlined, kernel
from cs233fast._core.data.arrays import Floats, Floats1, Indices1, Input2
from cs233fast._core.data.entries import (
    Csr,
    add_row,
    is_sparse,
    prefetch_value,
    quick_product,
    row_span,
)
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blocks import checkpoint
from cs233fast._kernels.optimize.shuffling import shuffle
from cs233fast._kernels.svm.loss import Loss

_CALL_WORK = 1 << 25  # products per kernel call
_PATIENCE = 5  # passes, before the support vectors are counted
_POSITION, _N_ACTIVE, _N_KEPT = range(3)  # the entries of `Sweeps.counts`
_WORST, _LAST_WORST, _VISITS, _GOAL = range(4)  # of `Sweeps.stats`; worst is a violation


class Problem(NamedTuple):
    """The bias's column is all `bias_scale`, and its weight is the last of w."""

    X: Annotated[Table, Input2 | Csr]  # a table, or its form for kernels
    squared_norms: Floats1
    bias_scale: float
    loss: Loss

    def margins(self, w: Floats) -> Floats:
        scores = self.X.scores(w[None, :-1], w[-1:] * self.bias_scale, 1)[:, 0]
        signs, _, _, offsets = self.loss
        return signs * np.tile(scores, 2) + offsets if len(offsets) else signs * scores

    def objective(self, w: Floats) -> float:
        return self.loss.primal(w, self.margins(w))


class Sweeps(NamedTuple):
    """The state between calls of the kernel. A sweep visits each active row once."""

    w: Floats1
    multipliers: Floats1
    order: Indices1  # the active rows come first
    random: Indices1
    counts: Indices1
    stats: Floats1


class Iterate(NamedTuple):
    w: Floats
    multipliers: Floats
    visits: float
    violation: float  # in the last full sweep
    optimal: Floats | None  # w, rescaled, if it is within `tol`


def descend(
    problem: Problem,
    tol: float,
    most_visits: float,
    gap_tol: float = 0,
    most_support: float = math.inf,
) -> Iterate:
    """Sweep until the margins, or the duality gap over the objective, are within `tol`.

    The gap may have a tolerance of its own. It gives up with over `most_support` support vectors.
    """
    # liblinear's `tol` bounds the range of the gradients, which lie on both sides of 0. The plain
    # hinge feels their errors to first order, and the last passes are cheap, so it goes further.
    goal, optimal = tol / (2 if problem.loss.squared else 4), None
    order, n_features = np.flatnonzero(problem.loss.C), problem.X.shape[1]
    counts, stats = np.array([0, len(order), 0], np.int64), np.array([0, math.inf, 0, math.inf])
    state = np.zeros(n_features + 1), np.zeros(len(problem.loss.C)), order, np.zeros(1, np.int64)
    sweeps, violation = Sweeps(*state, counts, stats), math.inf
    compiled, length = problem._replace(X=problem.X.for_kernels()), problem.X.row_length
    shuffle(order, sweeps.random)
    patience = _PATIENCE * len(order) if most_support < math.inf else math.inf
    while optimal is None and stats[_VISITS] < most_visits:
        if stats[_VISITS] >= patience and np.count_nonzero(sweeps.multipliers) > most_support:
            break
        checkpoint()
        n_visits = min(most_visits - stats[_VISITS], _CALL_WORK // (length + 32), patience)
        found = _sweep(compiled, sweeps, goal, math.ceil(max(n_visits, 1)))
        violation = violation if found < 0 else found
        if 0 <= found <= goal or (violation <= tol and stats[_VISITS] >= most_visits):
            optimal, goal = _if_optimal(problem, sweeps, violation, tol), violation / 4
            if violation == 0:
                break
        elif gap_tol and found >= 0:
            bound = problem.loss.dual(sweeps.w, sweeps.multipliers)
            optimal = (
                sweeps.w if bound >= (1 - gap_tol / 100) * problem.objective(sweeps.w) else None
            )
    return Iterate(sweeps.w, sweeps.multipliers, float(stats[_VISITS]), violation, optimal)


def _if_optimal(problem: Problem, sweeps: Sweeps, violation: float, tol: float) -> Floats | None:
    """Recompute the margins: even a tiny change in w can move a far row's a long way."""
    loss, margins = problem.loss, problem.margins(sweeps.w)
    w, value = loss.rescaled(sweeps.w, margins, violation)
    closed = loss.dual(sweeps.w, sweeps.multipliers) >= (1 - tol) * value
    return w if closed or loss.violation(margins, sweeps.multipliers) <= tol else None


@kernel
def _sweep(problem: Problem, sweeps: Sweeps, tol: float, n_visits: int) -> float:
    """Make up to `n_visits` steps. Return the violation of the last full sweep, or -1."""
    order, counts, stats, violation = sweeps.order, sweeps.counts, sweeps.stats, -1.0
    while n_visits > 0:
        first = counts[_POSITION]
        stop = min(first + n_visits, counts[_N_ACTIVE])
        _update(problem, sweeps, first, stop)
        counts[_POSITION], n_visits = stop, n_visits - max(stop - first, 1)
        stats[_VISITS] += max(stop - first, 1)
        if stop < counts[_N_ACTIVE]:
            break
        worst, n_active = stats[_WORST], counts[_N_KEPT]
        stats[_LAST_WORST] = worst
        if stop == len(order):
            violation, stats[_GOAL] = worst, max(tol, worst / 10)
            if worst <= tol:
                break
        elif worst <= stats[_GOAL]:  # rows shrunk too early get another chance
            n_active = len(order)
        counts[_POSITION], counts[_N_ACTIVE], counts[_N_KEPT], stats[_WORST] = 0, n_active, 0, 0.0
        shuffle(order[:n_active], sweeps.random)
    return violation


@inlined
def _update(problem: Problem, sweeps: Sweeps, first: int, stop: int) -> None:
    """Optimise each multiplier in turn. Shrink those whose gradient holds them at a bound."""
    X, w, order, scale = problem.X, sweeps.w, sweeps.order, problem.bias_scale
    n_kept, worst = sweeps.counts[_N_KEPT], sweeps.stats[_WORST]
    (signs, C, squared, offsets), threshold = problem.loss, sweeps.stats[_LAST_WORST]
    n_rows = len(problem.squared_norms)  # a regression has two multipliers for each
    for at in range(first, stop):
        start, end, per_line = row_span(X, _row_of(order[min(at + 4, stop - 1)], n_rows))
        for ahead in range(
            start, min(end, start + (24 if is_sparse(X) else 8) * per_line), per_line
        ):
            prefetch_value(X, ahead)
        i, row = order[at], _row_of(order[at], n_rows)
        sign, before, upper = signs[i], sweeps.multipliers[i], C[i]
        ridge, upper = (0.5 / upper, math.inf) if squared else (0.0, upper)
        neg_grad = 1 - sign * (quick_product(X, row, w) + scale * w[-1]) - ridge * before
        neg_grad -= offsets[i] if len(offsets) else 0.0
        at_bound = (before == 0 and neg_grad <= 0) or (before == upper and neg_grad >= 0)
        if at_bound and abs(neg_grad) > threshold:
            continue
        order[at], order[n_kept], n_kept = order[n_kept], i, n_kept + 1
        if at_bound or neg_grad == 0:
            continue
        curvature = problem.squared_norms[row] + scale * scale + ridge
        after = min(max(before + neg_grad / curvature, 0.0), upper)
        sweeps.multipliers[i], step = after, sign * (after - before)
        worst = max(worst, abs(neg_grad)) if neg_grad == neg_grad else math.inf
        add_row(X, row, step, w)
        w[-1] += step * scale
    sweeps.counts[_N_KEPT], sweeps.stats[_WORST] = n_kept, worst


@inlined
def _row_of(multiplier: int, n_rows: int) -> int:
    return multiplier - n_rows if multiplier >= n_rows else multiplier
