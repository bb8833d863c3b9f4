"""The objective of logistic regression and its derivatives, from the sums over each shard.

    minimise  sum_i s_i cross_entropy(y_i, W x_i + b) + |W|^2 / 2C

With a finite `intercept_scaling`, b over that is penalised as one more weight, as in LIBLINEAR.
`params` is [b, W] for the scaled columns: a row for each class, or one row if there are two.
A `model` is the same in the units of X.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Floats, Indices
from cs233fast._core.data.tables import Table
from cs233fast._kernels.linear.design import Design
from cs233fast._kernels.linear.spreads import ColumnStats
from cs233fast._kernels.logistic.binary import BinaryLosses
from cs233fast._kernels.logistic.losses import Losses, Shard
from cs233fast._kernels.logistic.sparse import SparseBinaryLosses
from cs233fast._kernels.logistic.tiled import TiledLosses
from cs233fast._kernels.logistic.wide import FEWEST_COLUMNS, WideLosses
from cs233fast._kernels.optimize.interface import Iterate, Point
from cs233fast._kernels.optimize.newton import NOISE

_UNSCALED = np.empty(0)


class Problem(NamedTuple):
    X: Table
    codes: Indices
    weights: Floats  # at most 1
    n_scores: int
    C: float
    fit_intercept: bool
    n_threads: int
    intercept_scaling: float = math.inf
    l1_ratio: float = 0.0  # only `elastic_net` takes any other

    @property
    def has_free_intercept(self) -> bool:
        """If so, shifting the columns changes nothing."""
        return self.fit_intercept and math.isinf(self.intercept_scaling)

    def class_totals(self) -> Floats:
        return np.asarray(np.bincount(self.codes, self.weights, max(self.n_scores, 2)), np.float64)

    def base_rates(self) -> Floats:
        """Return the intercepts that give the class frequencies."""
        logs = np.log(self.class_totals().clip(1e-200))
        return np.asarray(logs if self.n_scores > 1 else np.diff(logs))


def choose_losses(design: Design, n_scores: int) -> type[Losses]:
    """Return the quickest way to take the sums. `Losses` itself serves every design."""
    if design.X.is_sparse:
        return SparseBinaryLosses if n_scores == 1 else Losses
    if n_scores > 1 and design.width >= FEWEST_COLUMNS:
        return WideLosses
    return BinaryLosses if n_scores == 1 and not len(design.row_scales) else TiledLosses


def shifted(model: Floats, shift: Floats) -> Floats:
    """Return the model that gives `X - shift` the scores that this one gives X."""
    return np.column_stack([model[:, 0] + model[:, 1:] @ shift, model[:, 1:]])


class Objective:
    def __init__(
        self, problem: Problem, columns: ColumnStats, row_scales: Floats = _UNSCALED
    ) -> None:
        """Each row's scores are multiplied by its entry in `row_scales`, if there are any."""
        X, codes, weights, n_scores, C, fit_intercept, n_threads, intercept_scaling, _ = problem
        self.problem, self.columns, self.row_scales = problem, columns, row_scales
        self.min_weight = float(weights.min(initial=1, where=weights > 0))
        # Powers of two scale exactly. A column too small to matter under the penalty stays small.
        exponents = np.frexp(np.maximum(columns.extents, 1e-100 / C**0.5 + 1e-300))[1]
        scales = np.ldexp(1.0, -exponents * (columns.extents > 0))
        self.scales = np.append(1, scales)
        self.penalties = np.square(np.append(1 / intercept_scaling, scales) / C**0.5)
        self.free = np.append(float(fit_intercept), columns.extents > 0)
        self._numbers = itertools.count()
        design = Design(X, columns.shift[np.newaxis], scales, row_scales=row_scales)
        self.kind = choose_losses(design, n_scores)

        def losses_of(rows: slice, n_threads: int) -> Losses:
            part, share = design.take(rows), (rows.stop - rows.start) / len(X)
            shard = Shard(part, codes[rows], weights[rows], rows.start, share, n_scores, n_threads)
            return self.kind(shard)

        self.total = X.executor(losses_of, n_threads).total

    def start(self, warm: Floats | None) -> Floats:
        """Return the intercepts that give the class frequencies, or `warm` if that is better."""
        params = np.zeros((self.problem.n_scores, len(self.scales)))
        params[:, 0] = self.problem.base_rates() * self.problem.has_free_intercept
        if warm is None:
            return params
        with np.errstate(all="ignore"):  # a wild start is passed over
            given = shifted(warm, self.columns.shift) / self.scales * self.free
            return given if self.at(given).value <= self.at(params).value else params

    def model(self, params: Floats) -> Floats:
        return shifted(params * self.scales, -self.columns.shift)

    def at(self, params: Floats) -> Point:
        iterate, decay = Iterate(next(self._numbers), params), self.penalties * params
        loss, derivatives, curvatures = self.total(self.kind.at, iterate)
        value, gradient = loss + np.vdot(params, decay) / 2, (derivatives + decay) * self.free
        return Point(iterate, float(value), gradient, curvatures / len(self.problem.X))

    def roughly_at(self, params: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient from float32 products. Only `WideLosses` has those."""
        loss, derivatives = self.total(WideLosses.roughly_at, params)
        decay = self.penalties * params
        return float(loss + np.vdot(params, decay) / 2), (derivatives + decay) * self.free

    def hessian_times(self, point: Point, direction: Floats, dtype: type[np.floating]) -> Floats:
        size = max(direction.max(), -direction.min(), 1e-300)
        if point.value < 1e-100 and dtype is np.float64:  # else every term is dropped as tiny
            size *= 1e-100 if size > 1e-200 else 1
        unit = (direction / size).astype(dtype, copy=False)
        product = size * self.total(self.kind.hessian_times, point.iterate, unit)
        product += self.penalties * direction
        product *= self.free
        return np.asarray(product)

    def project(self, params: Floats) -> Floats:
        """A shift common to all the classes changes no probability, and the optimum has none."""
        return params - params.sum(axis=0) / len(params) if len(params) > 1 else params

    def extrapolated(self, point: Point) -> Point:
        """Where every row is far on its own side, longer parameters raise the loss to a power.

        A Newton step only divides it by about e, and a weak penalty may be hundreds of those away.
        """
        if point.value > 1e-3 * self.min_weight:
            return point
        penalty = float(np.vdot(point.params, self.penalties * point.params)) / 2
        if not 0 < 1e6 * penalty < point.value:
            return point
        power = math.log(1e3 * penalty / self.min_weight) / math.log(point.value / self.min_weight)
        longer = self.at(min(power, 2) * point.params)
        return longer if longer.value < point.value else point

    def decrement_bound(self, point: Point) -> float:
        """Bound the next Newton decrement, over the objective, by the penalty's curvature alone.

        As |x| <= 1, eliminating an intercept changes no derivative by more than its own.
        """
        free, curvatures = self.free[1:] > 0, point.mean_curvatures * len(self.problem.X)
        with np.errstate(all="ignore"):  # in units of the objective, or the squares may underflow
            g, penalties = np.abs(point.gradient) / point.value, self.penalties / point.value
            left = np.square(g[:, 1:] + g[:, :1])[:, free] / penalties[1:][free]
            bound = left.sum() + (np.square(g[:, 0]) / (curvatures / point.value)).sum()
        return float(bound) if bound >= 0 else math.inf

    def on_tail(self, before: Point, after: Point) -> bool:
        """Return whether a whole Newton step made some probability fall by much.

        The probabilities that a step predicts, to first order, are dual variables. One is negative
        for a row on the tail: it falls by a factor of e in each step, until it stops mattering.
        """
        least = NOISE * before.value
        return self.total(Losses.count_falling, before.iterate, after.iterate, least) > 0
