"""The elastic net, with weights s that add up to 1 and a free intercept, along a path of penalties.

    minimise  sum_i s_i (x_i . w + b - y_i)^2 / 2  +  l1 sum_j |w_j|  +  l2 |w|^2 / 2

Call these inside a context from `blas`.
"""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Floats
from cs233fast._core.data.tables import Dense, Table
from cs233fast._core.parallel.progress import silent
from cs233fast._kernels.least_squares import solver as least_squares
from cs233fast._kernels.least_squares.problem import Problem as RidgeProblem
from cs233fast._kernels.linalg.far_rows import far_row_error
from cs233fast._kernels.linalg.moments import gram_matrix, mean_and_scatter
from cs233fast._kernels.linear.centred import centred_squares
from cs233fast._kernels.linear.columns import Columns, columns_of
from cs233fast._kernels.linear.design import Design
from cs233fast._kernels.linear.spreads import counted_sample, first_far_row
from cs233fast._kernels.optimize.coordinate_descent import CYCLIC, MOST_GRAM, Subproblem
from cs233fast._kernels.optimize.duality import ROUNDING, Penalty
from cs233fast._kernels.optimize.quadratic import Quadratic
from cs233fast._kernels.optimize.working_sets import Moments, Solution, minimise, minimise_on_gram

Method = Literal["gram", "working_sets"]

_COLUMNS_PER_PASS = 100  # a Gram matrix of so many takes about as long as one pass over X
_SMALL_GRAM = 256  # columns
_FIRST_PASSES, _PASSES_PER_FIT = 8, 2  # that working sets take
_LEAST_SHARE = 1e-8  # of its terms: an objective below this needs the residuals themselves


class Settings(NamedTuple):
    fit_intercept: bool
    positive: bool
    tol: float  # of the objective, for the duality gap
    max_epochs: int
    seed: int | None  # for visiting the columns in random order
    n_threads: int


class _Lengths(NamedTuple):
    columns: Floats
    longest: float
    target: float

    @classmethod
    def of(cls, squares: Floats, total_squares: float) -> "_Lengths":
        return cls(np.sqrt(squares), math.sqrt(squares.max()), math.sqrt(total_squares))

    def of_terms(self, params: Floats) -> float:
        """Return the summed lengths of the terms that make up the residuals."""
        return float(np.abs(params).dot(self.columns) + self.target)


def choose_method(X: Table, n_fits: int) -> Method:
    n_passes = _FIRST_PASSES + _PASSES_PER_FIT * n_fits
    small = min(3 * len(X), _SMALL_GRAM)  # working sets would spend longer in Python
    most = 0 if X.is_sparse else min(len(X), MOST_GRAM, _COLUMNS_PER_PASS * n_passes)
    return "gram" if X.shape[1] <= max(small, most) else "working_sets"


class Solver:
    """Prepares X once, for any number of targets, folds and penalties."""

    def __init__(self, X: Table, weights: Floats, settings: Settings, n_fits: int) -> None:
        self._X, self.settings, self._shift = X, settings, np.zeros(X.shape[1])
        if settings.fit_intercept:
            self._shift = counted_sample(X, weights).sample_median()
        self.design, self.method = Design(X, self._shift[np.newaxis]), choose_method(X, n_fits)

    @cached_property
    def columns(self) -> Columns:
        return columns_of(self.design)

    def largest_useful_l1(self, y: Floats, weights: Floats) -> float:
        """Return the least penalty at which every coefficient is 0."""
        weights, centred = weights / weights.sum(), self.settings.fit_intercept
        y = y - self._level(y, weights)
        pulls = self.columns.products(
            weights * (y - centred * weights @ y), self.settings.n_threads
        )
        return float(
            (pulls[0, 1:] if self.settings.positive else np.abs(pulls[0, 1:])).max(initial=0)
        )

    def path(
        self, y: Floats, weights: Floats, penalties: Iterable[tuple[float, float]], start: Floats
    ) -> Iterator[Solution]:
        """Yield the solution for each l1 and l2, each from the last, in the units of X and y."""
        fit_intercept, positive, tol, max_epochs, seed, _ = self.settings
        weights, level = weights / weights.sum(), self._level(y, weights)
        # A power of two scales exactly, and keeps the squares of the target in range.
        targets = y - level
        targets[weights == 0] = 0
        unit = math.ldexp(1.0, math.frexp(max(targets.max(), -targets.min()))[1])
        targets, params = np.divide(targets, unit, out=targets), np.append(0, start / unit)
        random = CYCLIC if seed is None else np.array([seed], np.int64)
        solver: _OnGram | _OnColumns | None = None
        ones = np.ones(len(params))
        for l1, l2 in penalties:
            if not l1:
                yield self._ridge(y, weights, l2)
                continue
            if solver is None:
                solver = (_OnGram if self.method == "gram" else _OnColumns)(self, targets, weights)
            penalty = Penalty(ones * (l1 / unit), ones * l2, positive)
            found = solver.minimise(penalty, params, lambda value: tol * value, max_epochs, random)
            if isinstance(solver, _OnGram) and solver.lacks_digits:
                solver = _OnColumns(self, targets, weights)
                found = solver.minimise(
                    penalty, found.params, lambda v: tol * v, max_epochs, random
                )
            params = found.params
            self._refuse_far_rows(solver.lengths, weights, l1 / unit, params)
            model = unit * params
            model[0] = (level + model[0] - model[1:].dot(self._shift)) * fit_intercept
            yield Solution(model, found.gap * unit**2, *found[2:])

    def _level(self, y: Floats, weights: Floats) -> float:
        sample = counted_sample(Dense(y[:, np.newaxis]), weights)
        return float(sample.sample_median()[0]) * self.settings.fit_intercept

    def _ridge(self, y: Floats, weights: Floats, l2: float) -> Solution:
        fit_intercept, positive, *_, n_threads = self.settings
        rest = weights / weights.max(), np.array([l2 / weights.max()]), fit_intercept, positive
        found = least_squares.solve(
            RidgeProblem(self._X, y[:, np.newaxis], *rest), n_threads, silent
        )
        return Solution(np.append(found.intercept, found.coef), 0.0, 1, found.converged)

    def _refuse_far_rows(
        self, lengths: _Lengths, weights: Floats, l1: float, params: Floats
    ) -> None:
        """The gap allows for rounding. A row that is far in two columns may hide the rest in it."""
        if ROUNDING * lengths.of_terms(params) * lengths.longest <= 1e-3 * l1:
            return
        centred, n_threads = self.settings.fit_intercept, self.settings.n_threads
        if (row := first_far_row(self._X, weights, 0.0, centred, 2, n_threads)) is not None:
            raise far_row_error(row, "an L1 penalty")


class _OnColumns:
    def __init__(self, solver: Solver, y: Floats, weights: Floats) -> None:
        centred, n_threads = solver.settings.fit_intercept, solver.settings.n_threads
        self._quadratic = Quadratic(
            solver.columns, weights, "free" if centred else "none", n_threads
        )
        self._quadratic.set_targets(y)
        self.lengths = _Lengths.of(self._quadratic.squares, self._quadratic.total_squares)
        self.minimise = partial(minimise, self._quadratic)


class _OnGram:
    def __init__(self, solver: Solver, y: Floats, weights: Floats) -> None:
        design, counted = solver.design._replace(targets=y[:, np.newaxis]), weights > 0
        if not counted.all():
            design = design._replace(indices=np.flatnonzero(counted))
        most = weights.max()
        if not (is_even := np.count_nonzero(weights == most) == design.n_rows):
            design = design._replace(row_scales=np.sqrt(weights))
        moments = gram_matrix(design, solver.settings.n_threads) * (most if is_even else 1)
        means, scatter = mean_and_scatter(moments)
        if not solver.settings.fit_intercept:
            means, scatter = 0 * means, moments[1:, 1:]
        squares = centred_squares(moments.diagonal()[1:], moments[0, 1:], means, len(y))
        scatter = np.pad(scatter * np.outer(squares > 0, squares > 0), (1, 0))
        self.lengths = _Lengths.of(scatter.diagonal()[:-1], float(squares[-1]))
        gram, products = scatter[:-1, :-1].copy(), scatter[-1, :-1].copy()
        self._moments = Moments(
            Subproblem.of_gram(gram, products, 0.0), products, scatter[-1, -1].item()
        )
        self._means, self._target_mean = np.append(0, means[:-1]), float(means[-1])
        self.lacks_digits = False  # the last objective was a small difference of large terms

    def minimise(self, *arguments: Any) -> Solution:
        found, value = minimise_on_gram(self._moments, *arguments)
        self.lacks_digits = value < _LEAST_SHARE * self.lengths.of_terms(found.params) ** 2
        found.params[0] = self._target_mean - self._means.dot(found.params)
        return found
