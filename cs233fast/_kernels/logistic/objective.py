"""The weighted cross-entropy and its derivatives, each in one threaded pass over the rows.

Planes have their bias first. Two classes have one plane, for the second.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cs233fast._core.arrays import Array, Floats, Indices, frozen, require_memory, sample_median
from cs233fast._core.jit import kernel
from cs233fast._kernels.logistic.bends import as_panels, softmax_bends
from cs233fast._kernels.metrics import place_of_largest
from cs233fast._kernels.moments import CACHED_VALUES, Rows

_SMALLEST_EXPONENT = -700.0  # keeps probabilities clear of subnormal numbers, which are slow
_MOST_KEPT_BYTES = 128 << 20


class Point(NamedTuple):
    planes: Floats
    value: float
    gradient: Floats
    chances: Floats  # by row and plane; with one plane, the chance of the rarer outcome
    curvatures: Floats  # each row's weight in each plane's own block of the Hessian


class Objective:
    def __init__(
        self,
        X: Array,
        codes: Indices,
        weights: Floats,
        n_planes: int,
        C: float,
        fit_intercept: bool,
        n_threads: int,
    ) -> None:
        require_memory(56 * len(X) * n_planes, "The probabilities of every row")
        self.codes, self.weights, self.n_threads = codes, weights, n_threads
        self.shape = n_planes, X.shape[1] + 1
        self.shift = sample_median(X) * fit_intercept
        reach = np.maximum(X.max(axis=0) - self.shift, self.shift - X.min(axis=0))
        # Powers of two scale exactly. A column too small to matter under the penalty stays small.
        self.scales = np.ldexp(
            1.0, -np.frexp(np.maximum(reach, 1e-100 / C**0.5 + 1e-300))[1] * (reach > 0)
        )
        self.rows = Rows(X, self.shift[np.newaxis], self.scales)
        self.penalties = np.append(0, np.square(self.scales / C**0.5))
        self.learned = np.append(float(fit_intercept), reach > 0)
        least = max(CACHED_VALUES // (self.shape[1] + n_planes), 64)
        self._size = min(max(len(X) // 16, least), 8 * least)  # fewer blocks need the GIL less
        self._blocks: dict[tuple[int, type], Array] | None = (
            {} if 12 * X.size <= _MOST_KEPT_BYTES else None
        )

    def at(self, planes: Floats) -> Point:
        (chances, curvatures), losses = (
            np.empty((2, len(self.codes), len(planes))),
            np.empty(len(self.codes)),
        )

        def slopes(places: slice, block: Floats) -> Floats:
            scores, given = block @ planes.T, (self.codes[places], self.weights[places])
            _differentiate(scores, *given, chances[places], curvatures[places], losses[places])
            return np.asarray(scores.T @ block)

        gradient = (self._sum(slopes) + self.penalties * planes) * self.learned
        value = losses.sum() + np.vdot(planes, self.penalties * planes) / 2
        return Point(planes, float(value), gradient, frozen(chances), curvatures)

    def hessian_times(self, point: Point, direction: Floats, dtype: type[np.floating]) -> Floats:
        size = np.abs(direction).max(initial=1e-300)
        unit, least = (direction / size).astype(dtype), float(np.finfo(dtype).tiny) ** 0.7
        panels = as_panels(unit) if len(unit) > 1 else unit

        def bends(places: slice, block: Array) -> Array:
            if len(unit) > 1:
                return softmax_bends(
                    block, panels, point.chances[places], self.weights[places], least
                )
            changes = point.curvatures[places, 0] * (block @ unit[0])
            return np.asarray(np.where(np.abs(changes) > least, changes, 0).astype(dtype) @ block)

        product = size * self._sum(bends, dtype) + self.penalties * direction
        return np.asarray(product * self.learned)

    def hessian_diagonal(self, point: Point) -> Floats:
        squares = self._sum(lambda some, block: point.curvatures[some].T @ np.square(block))
        return np.asarray(squares + self.penalties)

    def _sum(
        self, summarise: Callable[[slice, Array], Array], dtype: type[np.floating] = np.float64
    ) -> Floats:
        total, kept = np.zeros(self.shape), self._blocks

        def work(places: slice) -> Array:
            if kept is None:
                return summarise(places, self.rows.block(places, dtype))
            if (places.start, dtype) not in kept:
                kept[places.start, dtype] = self.rows.block(places, dtype)
            return summarise(places, kept[places.start, dtype])

        self.rows.sweep(
            work, lambda part: np.add(total, part, out=total), self._size, self.n_threads
        )
        return total


@kernel
def _differentiate(
    scores: Floats,
    codes: Indices,
    weights: Floats,
    chances: Floats,
    curvatures: Floats,
    losses: Floats,
) -> None:
    """Write the chances, curvatures and losses, and replace the scores by the losses' slopes."""
    for i in range(len(scores)):
        line, own, weight = scores[i], codes[i], weights[i]
        if len(line) == 1:
            sign = 2.0 * own - 1.0
            margin = sign * line[0]
            odds = math.exp(max(-abs(margin), _SMALLEST_EXPONENT))
            chances[i, 0] = rarer = odds / (1 + odds)
            curvatures[i, 0] = weight * rarer * (1 - rarer)
            losses[i] = weight * (math.log1p(odds) + max(-margin, 0.0))
            line[0] = -sign * weight * (rarer if margin > 0 else 1 - rarer)
            continue
        top, others = place_of_largest(line), 0.0
        for k in range(len(line)):
            chances[i, k] = math.exp(max(line[k] - line[top], _SMALLEST_EXPONENT))
            others += chances[i, k] * (k != top)
        losses[i], share = weight * (math.log1p(others) + (line[top] - line[own])), 1 / (1 + others)
        for k in range(len(line)):
            chances[i, k] *= share
            line[k] = weight * chances[i, k]
            curvatures[i, k] = line[k] * (1 - chances[i, k])
        curvatures[i, top] = line[top] * (others * share)  # 1 - chance would have lost its digits
        line[own] = -weight * (others * share if own == top else 1 - chances[i, own])
