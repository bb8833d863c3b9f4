"""The penalised cross-entropy and its derivatives, from the sums of each shard's rows.

Planes have their bias first. Two classes have one plane, for the second.
"""

import itertools
from typing import NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Floats, Indices, Table
from cs233fast._core.data.entries import row_length
from cs233fast._core.data.shards import executor_for
from cs233fast._core.data.sparse import Sparse
from cs233fast._kernels.logistic.binary import BinaryLosses
from cs233fast._kernels.logistic.columns import Columns
from cs233fast._kernels.logistic.design import Frame
from cs233fast._kernels.logistic.losses import Losses, Place

_NO_SHRINKS = np.empty(0)

Planes = tuple[Floats, Floats]  # weights and biases, in the units of X


class Point(NamedTuple):
    place: Place
    value: float
    gradient: Floats
    mean_curvatures: Floats  # by plane, over the rows

    @property
    def planes(self) -> Floats:
        return self.place.planes


class Problem(NamedTuple):
    X: Table
    codes: Indices
    weights: Floats  # at most 1
    n_planes: int
    C: float
    fit_intercept: bool
    n_threads: int


class Objective:
    def __init__(self, problem: Problem, columns: Columns, shrinks: Floats = _NO_SHRINKS) -> None:
        """Each row's scores are multiplied by its entry in `shrinks`, if there are any."""
        X, codes, weights, n_planes, C, fit_intercept, n_threads = problem
        self.X, self._codes, self.weights, self.n_threads = X, codes, weights, n_threads
        self.shape, self.row_length = (n_planes, X.shape[1] + 1), row_length(X) + 1
        self.lightest = float(weights.min(initial=1, where=weights > 0))
        self.shift, reach, spreads = columns
        # Powers of two scale exactly. A column too small to matter under the penalty stays small.
        self.scales = np.ldexp(
            1.0, -np.frexp(np.maximum(reach, 1e-100 / C**0.5 + 1e-300))[1] * (reach > 0)
        )
        self.spreads = None if spreads is None else np.append(1, spreads * self.scales)
        self.penalties = np.append(0, np.square(self.scales / C**0.5))
        self.learned = np.append(float(fit_intercept), reach > 0)
        self._numbers = itertools.count()
        in_place = n_planes == 1 and not isinstance(X, Sparse) and not len(shrinks)
        self.kind = BinaryLosses if in_place else Losses

        def losses_of(rows: slice, n_threads: int) -> Losses:
            share = (rows.stop - rows.start) / len(X)
            frame = Frame(self.shift, self.scales, n_planes, n_threads, share, shrinks[rows])
            return self.kind(codes[rows], weights[rows], rows.start, frame)

        self.executor = executor_for(X, n_threads, losses_of)

    def start(self, warm: Planes | None) -> Floats:
        """Return planes for the class shares, or for `warm` weights and biases if better."""
        planes, shares = np.zeros(self.shape), np.bincount(self._codes, self.weights)
        logs = np.log(shares.clip(1e-200))
        planes[:, 0] = (logs if len(planes) > 1 else np.diff(logs)) * self.learned[0]
        if warm is None:
            return planes
        with np.errstate(all="ignore"):  # a wild start is passed over
            coef, intercept = warm
            given = np.column_stack([intercept + coef @ self.shift, coef / self.scales])
            given *= self.learned
            return given if self.at(given).value <= self.at(planes).value else planes

    def in_given_units(self, planes: Floats) -> Planes:
        coef = planes[:, 1:] * self.scales
        return coef, planes[:, 0] - coef @ self.shift

    def place(self, planes: Floats) -> Place:
        return Place(next(self._numbers), planes)

    def at(self, planes: Floats) -> Point:
        place, pulls = self.place(planes), self.penalties * planes
        loss, slopes, curvatures = self.executor.total(self.kind.at, place)
        value, gradient = loss + np.vdot(planes, pulls) / 2, (slopes + pulls) * self.learned
        return Point(place, float(value), gradient, curvatures / len(self.weights))

    def hessian_times(self, point: Point, direction: Floats, dtype: type[np.floating]) -> Floats:
        size = max(direction.max(), -direction.min(), 1e-300)
        if point.value < 1e-100 and dtype is np.float64:  # else every term is dropped as tiny
            size *= 1e-100 if size > 1e-200 else 1
        unit = (direction / size).astype(dtype, copy=False)
        product = size * self.executor.total(self.kind.hessian_times, point.place, unit)
        product += self.penalties * direction
        product *= self.learned
        return np.asarray(product)
