"""The penalised cross-entropy and its derivatives, from the sums of each shard's rows.

Planes have their bias first. Two classes have one plane, for the second.
"""

import itertools
from typing import NamedTuple

import numpy as np

from cs233fast._core.arrays import Floats, Indices, Table
from cs233fast._core.entries import row_length
from cs233fast._core.samples import sample_median
from cs233fast._core.shards import column_ranges, team_for
from cs233fast._core.sparse import Sparse
from cs233fast._kernels.logistic.binary import BinaryLosses
from cs233fast._kernels.logistic.design import Frame
from cs233fast._kernels.logistic.losses import Losses, Place


class Point(NamedTuple):
    place: Place
    value: float
    gradient: Floats
    mean_curvatures: Floats  # by plane, over the rows

    @property
    def planes(self) -> Floats:
        return self.place.planes


class Objective:
    def __init__(
        self,
        X: Table,
        codes: Indices,
        weights: Floats,
        n_planes: int,
        C: float,
        fit_intercept: bool,
        n_threads: int,
    ) -> None:
        self.X, self._codes, self.weights, self.n_threads = X, codes, weights, n_threads
        self.shape, self.row_length = (n_planes, X.shape[1] + 1), row_length(X) + 1
        centre = X.sample_median() if isinstance(X, Sparse) else sample_median(X)
        self.shift = centre * fit_intercept
        lows, highs = column_ranges(X, n_threads)
        reach = np.maximum(highs - self.shift, self.shift - lows)
        # Powers of two scale exactly. A column too small to matter under the penalty stays small.
        self.scales = np.ldexp(
            1.0, -np.frexp(np.maximum(reach, 1e-100 / C**0.5 + 1e-300))[1] * (reach > 0)
        )
        self.penalties = np.append(0, np.square(self.scales / C**0.5))
        self.learned = np.append(float(fit_intercept), reach > 0)
        self._numbers = itertools.count()
        self.kind = BinaryLosses if n_planes == 1 and not isinstance(X, Sparse) else Losses

        def losses_of(rows: slice, n_threads: int) -> Losses:
            frame = Frame(
                self.shift, self.scales, n_planes, n_threads, (rows.stop - rows.start) / len(X)
            )
            return self.kind(codes[rows], weights[rows], rows.start, frame)

        self.team = team_for(X, n_threads, losses_of)

    def start(self, warm: tuple[Floats, Floats] | None) -> Floats:
        """Return planes for the class shares, or for `warm` weights and biases if better."""
        planes, shares = np.zeros(self.shape), np.bincount(self._codes, self.weights)
        logs = np.log(shares.clip(1e-200))
        planes[:, 0] = (logs if len(planes) > 1 else np.diff(logs)) * self.learned[0]
        if warm is None:
            return planes
        coef, intercept = warm
        given = np.column_stack([intercept + coef @ self.shift, coef / self.scales]) * self.learned
        return given if self.at(given).value <= self.at(planes).value else planes

    def in_given_units(self, planes: Floats) -> tuple[Floats, Floats]:
        """Return the weights and biases."""
        coef = planes[:, 1:] * self.scales
        return coef, planes[:, 0] - coef @ self.shift

    def at(self, planes: Floats) -> Point:
        place, pulls = Place(next(self._numbers), planes), self.penalties * planes
        loss, slopes, curvatures = self.team.total(self.kind.at, place)
        value, gradient = loss + np.vdot(planes, pulls) / 2, (slopes + pulls) * self.learned
        return Point(place, float(value), gradient, curvatures / len(self.weights))

    def hessian_times(self, point: Point, direction: Floats, dtype: type[np.floating]) -> Floats:
        size = max(direction.max(), -direction.min(), 1e-300)
        unit = (direction / size).astype(dtype, copy=False)
        product = size * self.team.total(self.kind.hessian_times, point.place, unit)
        product += self.penalties * direction
        product *= self.learned
        return np.asarray(product)
