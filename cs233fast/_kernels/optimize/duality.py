"""The duality gap of penalised least squares, and the columns that it proves to be unused.

    minimise  |y - A w|^2 / 2  +  sum_j l1_j |w_j|  +  sum_j l2_j w_j^2 / 2

With r = y - A w, the correlations are A'r. The screening rule is the gap-safe sphere of Fercoq,
Gramfort and Salmon (2015), "Mind the duality gap: safer rules for the Lasso".
"""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, inlined, kernel
from cs233fast._core.data.arrays import EPSILON, Floats, Floats1

ROUNDING = 32 * EPSILON  # of a correlation, over the lengths of its column and of r's terms
_LEAST_CURVATURE = 1e-8  # assumed, as a share of the diagonal, where no penalty gives a bound


class Penalty(NamedTuple):
    """An entry for each coordinate. Without L2, either every `l1` is positive or none is."""

    l1: Floats1
    l2: Floats1
    positive: bool = False

    def value(self, coef: Floats) -> float:
        sizes = np.abs(coef)
        return float(np.vdot(sizes, self.l1 + self.l2 * (0.5 * sizes)))


@kernel
def duality_gap(
    penalty: Penalty, squares: Floats1, coef: Floats1, correlations: Floats1, rss: float
) -> float:
    """Bound the distance to the least objective. It is 0 where only rounding is left.

    `squares` are the columns' squared lengths, and `rss` is |r|^2. A column of length 0 is ignored.
    """
    noise = ROUNDING * _size(squares, coef, rss)
    rescaled, _ = _rescaled_gap(penalty, squares, coef, correlations, rss, noise)
    return min(rescaled, _conjugate_gap(penalty, squares, coef, correlations, noise))


@kernel
def screen(
    penalty: Penalty,
    squares: Floats1,
    coef: Floats1,
    correlations: Floats1,
    rss: float,
    slacks: Floats1,
) -> None:
    """Zero the `squares` of columns that no optimum uses. Write how far the others are from use.

    A slack is negative if the column would lower the objective, -inf if it is in use already, and
    inf if it was discarded.
    """
    size = _size(squares, coef, rss)
    gap, scale = _rescaled_gap(penalty, squares, coef, correlations, rss, ROUNDING * size)
    radius = math.sqrt(2 * gap + 8 * ROUNDING * size * size) + 2 * ROUNDING * size
    for j in range(len(coef)):
        length, pull = math.sqrt(squares[j] + penalty.l2[j]), _pull(penalty, correlations[j])
        if coef[j] != 0:
            slacks[j] = -math.inf
        elif squares[j] == 0 or scale * pull + radius * length < penalty.l1[j]:
            squares[j], slacks[j] = 0.0, math.inf
        else:
            slacks[j] = (penalty.l1[j] - pull) / length


@inlined
def _pull(penalty: Penalty, correlation: float) -> float:
    return correlation if penalty.positive else abs(correlation)


@helper
def _size(squares: Floats, coef: Floats, rss: float) -> float:
    """Bound the lengths of the terms that make up r."""
    size = math.sqrt(max(rss, 0.0))
    for j in range(len(coef)):
        if coef[j] != 0:
            size += abs(coef[j]) * math.sqrt(squares[j])
    return size


@helper
def _rescaled_gap(
    penalty: Penalty, squares: Floats, coef: Floats, correlations: Floats, rss: float, noise: float
) -> tuple[float, float]:
    """Take the L2 penalty as further rows, and shrink r until it is feasible. Say by how much."""
    l1, l2, scale, total, gap = penalty.l1, penalty.l2, 1.0, max(rss, 0.0), 0.0
    for j in range(len(coef)):
        pull = _pull(penalty, correlations[j] - l2[j] * coef[j])
        if scale * pull > l1[j] and squares[j] > 0:
            pull -= noise * math.sqrt(squares[j])
            scale = l1[j] / pull if scale * pull > l1[j] else scale
    for j in range(len(coef)):
        if coef[j] != 0:
            along = math.copysign(1.0, coef[j]) * (correlations[j] - l2[j] * coef[j])
            gap += abs(coef[j]) * max(l1[j] - scale * along - noise * math.sqrt(squares[j]), 0.0)
            total += l2[j] * coef[j] * coef[j]
    return gap + total * (1 - scale) ** 2 / 2, scale


@helper
def _conjugate_gap(
    penalty: Penalty, squares: Floats, coef: Floats, correlations: Floats, noise: float
) -> float:
    """Take r itself as the dual point, which an L2 penalty makes feasible."""
    gap = 0.0
    for j in range(len(coef)):
        l1, l2, w, error = penalty.l1[j], penalty.l2[j], coef[j], noise * math.sqrt(squares[j])
        if squares[j] == 0:
            continue
        if l2 == 0 and l1 > 0:
            return math.inf
        held = min(correlations[j] if penalty.positive else max(correlations[j], -l1), l1)
        left = max(abs(correlations[j] - held - l2 * w) - error, 0.0)
        gap += left / (l2 if l2 > 0 else _LEAST_CURVATURE * squares[j]) * left / 2
        gap += max((l1 - error) * abs(w) - held * w, 0.0)
    return gap
