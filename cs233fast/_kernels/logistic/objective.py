"""The objective of logistic regression and its derivatives, from the sums over each shard.

    minimise  sum_i s_i cross_entropy(y_i, W x_i + b) + |W|^2 / 2C

`params` is [b, W] for the scaled columns: a row for each class, or one row if there are two.
"""

import itertools
from typing import NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Floats, Indices, Table
from cs233fast._core.data.entries import row_length
from cs233fast._core.data.shards import executor_for
from cs233fast._kernels.linear.design import Design
from cs233fast._kernels.logistic.binary import BinaryLosses
from cs233fast._kernels.logistic.columns import ColumnStats
from cs233fast._kernels.logistic.losses import Iterate, Losses, Shard, TiledLosses

_UNSCALED = np.empty(0)

Model = tuple[Floats, Floats]  # weights and intercepts, in the units of X


class Point(NamedTuple):
    iterate: Iterate
    value: float
    gradient: Floats
    mean_curvatures: Floats  # by score, over the rows

    @property
    def params(self) -> Floats:
        return self.iterate.params


class Problem(NamedTuple):
    X: Table
    codes: Indices
    weights: Floats  # at most 1
    n_scores: int
    C: float
    fit_intercept: bool
    n_threads: int


def choose_losses(design: Design, n_scores: int) -> type[Losses]:
    """Return the quickest way to take the sums. `Losses` itself serves every design."""
    if not design.is_dense:
        return Losses
    return BinaryLosses if n_scores == 1 and not len(design.row_scales) else TiledLosses


class Objective:
    def __init__(
        self, problem: Problem, columns: ColumnStats, row_scales: Floats = _UNSCALED
    ) -> None:
        """Each row's scores are multiplied by its entry in `row_scales`, if there are any."""
        X, codes, weights, n_scores, C, fit_intercept, n_threads = problem
        self.X, self._codes, self.weights, self.n_threads = X, codes, weights, n_threads
        self.shape, self.row_length = (n_scores, X.shape[1] + 1), row_length(X) + 1
        self.min_weight = float(weights.min(initial=1, where=weights > 0))
        self.shift, extents, spreads = columns
        # Powers of two scale exactly. A column too small to matter under the penalty stays small.
        exponents = np.frexp(np.maximum(extents, 1e-100 / C**0.5 + 1e-300))[1]
        self.scales = np.ldexp(1.0, -exponents * (extents > 0))
        self.spreads = None if spreads is None else np.append(1, spreads * self.scales)
        self.penalties = np.append(0, np.square(self.scales / C**0.5))
        self.free = np.append(float(fit_intercept), extents > 0)
        self._numbers = itertools.count()
        design = Design(X, self.shift[np.newaxis], self.scales, row_scales=row_scales)
        self.kind = choose_losses(design, n_scores)

        def losses_of(rows: slice, n_threads: int) -> Losses:
            part, share = design.take(rows), (rows.stop - rows.start) / len(X)
            shard = Shard(part, codes[rows], weights[rows], rows.start, share, n_scores, n_threads)
            return self.kind(shard)

        self.executor = executor_for(X, n_threads, losses_of)

    def start(self, warm: Model | None) -> Floats:
        """Return the intercepts that give the class frequencies, or `warm` if that is better."""
        params, shares = np.zeros(self.shape), np.bincount(self._codes, self.weights)
        logs = np.log(shares.clip(1e-200))
        params[:, 0] = (logs if len(params) > 1 else np.diff(logs)) * self.free[0]
        if warm is None:
            return params
        with np.errstate(all="ignore"):  # a wild start is passed over
            coef, intercept = warm
            given = np.column_stack([intercept + coef @ self.shift, coef / self.scales])
            given *= self.free
            return given if self.at(given).value <= self.at(params).value else params

    def unscaled(self, params: Floats) -> Model:
        coef = params[:, 1:] * self.scales
        return coef, params[:, 0] - coef @ self.shift

    def iterate(self, params: Floats) -> Iterate:
        return Iterate(next(self._numbers), params)

    def at(self, params: Floats) -> Point:
        iterate, decay = self.iterate(params), self.penalties * params
        loss, derivatives, curvatures = self.executor.total(self.kind.at, iterate)
        value, gradient = loss + np.vdot(params, decay) / 2, (derivatives + decay) * self.free
        return Point(iterate, float(value), gradient, curvatures / len(self.weights))

    def hessian_times(self, point: Point, direction: Floats, dtype: type[np.floating]) -> Floats:
        size = max(direction.max(), -direction.min(), 1e-300)
        if point.value < 1e-100 and dtype is np.float64:  # else every term is dropped as tiny
            size *= 1e-100 if size > 1e-200 else 1
        unit = (direction / size).astype(dtype, copy=False)
        product = size * self.executor.total(self.kind.hessian_times, point.iterate, unit)
        product += self.penalties * direction
        product *= self.free
        return np.asarray(product)
