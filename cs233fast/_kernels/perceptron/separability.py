"""Proving that a problem has no separating hyperplane, so that training may stop.

Counts of mistakes cannot tell: on separable rows they may stay level for hundreds of epochs. But
if some of the rows are inseparable, all are, and those near the boundary are the likeliest.
"""

from collections.abc import Iterator

import numpy as np

from cs233fast._core.data.arrays import Array, Floats, Indices
from cs233fast._core.data.tables import Dense, Table
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._kernels.linear.design import Design
from cs233fast._kernels.svm.design import normal_equations
from cs233fast._kernels.svm.interior_point import Hinge
from cs233fast._kernels.svm.newton import is_narrow, minimise, minimise_narrow, work_estimate

_FIRST_PAUSE, _LAST_FIRST_PAUSE, _CHEAP_STEPS = 16, 64, 1 << 18
_LEVEL = 0.8  # of the mistakes per epoch, left after the epochs double. 0.7 is usual if separable.
_FEWEST_ROWS = 512  # that a proof takes: fewer are no quicker
_ROWS_PER_COLUMN = 5  # even random labels are separable on 2 (Cover, 1965)
_FEWEST_SAMPLED = 16  # values of a column that show its size
_OVERSPEND = 2  # a proof's estimated time, over that of the training so far
_MOST_VALUES, _MOST_STEPS, _MOST_COMPARED = 1 << 23, 25, 16
_RIDGE = 1e-11
_NEARLY, _ROUNDING = 1e-9, 1e-13  # a weighted sum of signed rows, over its weights or its terms
_LEAST_SLACK, _MOST_CORRECTIONS = 1e-6, 5


def pauses(n_steps: int, max_iter: int) -> Iterator[int]:
    """Yield the epochs after which to look. A cheap epoch of `n_steps` earns more patience."""
    epoch = _FIRST_PAUSE
    while epoch < _LAST_FIRST_PAUSE and 2 * epoch * n_steps <= _CHEAP_STEPS:
        epoch *= 2
    while epoch < max_iter:
        yield epoch
        epoch *= 2


def is_level(mistakes: Indices) -> bool:
    """Return whether the mistakes per epoch have all but ceased to fall."""
    quarter = len(mistakes) // 4
    return bool(mistakes[2 * quarter :].mean() >= _LEVEL * mistakes[quarter : 2 * quarter].mean())


class Prover:
    """Spends about as long as training has, on more rows after each failure."""

    def __init__(self, X: Table, fit_intercept: bool, n_threads: int) -> None:
        self._X, self._fit_intercept, self._n_threads = X, fit_intercept, n_threads
        self._size = max(_FEWEST_ROWS, _ROWS_PER_COLUMN * (X.shape[1] + 1))

    def is_inseparable(
        self, rows: Indices, signs: Floats, weights: Floats, n_steps: int
    ) -> bool | None:
        """Return None if it cannot tell. `n_steps` led to the `weights`, whose last is the bias."""
        X, size = self._X, min(self._size, len(rows))
        scores = X.scores(weights[np.newaxis, :-1], weights[-1:], self._n_threads)[rows, 0]
        if _has_contradiction(X, rows, signs, scores):
            return True
        # In nanoseconds if X were dense: no format may stop sooner than another.
        spent = n_steps * (15 + 0.15 * X.shape[1])
        is_affordable = work_estimate(size, X.shape[1] + 1, X.shape[1] + 1) <= _OVERSPEND * spent
        if not (is_affordable and X.shape[1] < size <= _MOST_VALUES / X.shape[1]):
            return None
        chosen, self._size = _nearest_on_both_sides(signs * scores, size), 2 * self._size
        given, signs = X.dense(rows[chosen]), signs[chosen]
        design = _unit_design(Dense(given), self._fit_intercept)
        if not np.abs(design).max() < 1e100:  # the squares would overflow
            return None
        with single_threaded_blas():
            margins = _best_margins(design, signs, self._n_threads)
            if margins.min() > 0:
                return False if size == len(rows) else None
            return _hulls_meet(design, given, signs, 1 - margins, self._n_threads) or None


def _has_contradiction(X: Table, rows: Indices, signs: Floats, scores: Floats) -> bool:
    """Look for equal rows of both signs, among those of equal score."""
    order = np.lexsort([signs, scores])
    pairs = np.flatnonzero((np.diff(scores[order]) == 0) & (np.diff(signs[order]) != 0))
    return any(np.array_equal(*X.dense(rows[order[i : i + 2]])) for i in pairs[:_MOST_COMPARED])


def _best_margins(rows: Floats, signs: Floats, n_threads: int) -> Floats:
    """Return the signed scores of the hyperplane with the least squared hinge loss."""
    n_rows, width = rows.shape
    problem = Hinge(rows, signs, np.ones(n_rows), np.full(width, _RIDGE))
    start, n_steps = np.zeros(width), 0
    if is_narrow(Dense(rows)):  # it is quicker, but may give up
        C = problem.weights / _RIDGE
        start, n_steps, _ = minimise_narrow(rows.T.copy(), signs, C, _MOST_STEPS)
        margins = problem.margins(start)
        if margins.min() > 0 or _nearly_cancel(rows, signs, 1 - margins):
            return margins
    return problem.margins(minimise(problem, start, 0.0, _MOST_STEPS - n_steps, n_threads)[0])


def _nearly_cancel(rows: Floats, signs: Floats, slacks: Floats) -> bool:
    weights = np.maximum(slacks, 0)
    return bool(np.linalg.norm((signs * weights) @ rows) <= _NEARLY * weights.sum())


def _hulls_meet(rows: Floats, given: Array, signs: Floats, slacks: Floats, n_threads: int) -> bool:
    """Look for positive weights under which the signed rows add up to 0 (Gordan, 1873).

    The slacks of the least loss nearly do, if any weights do. But so they would beside a narrow
    margin, so they are corrected until only rounding is left, in the rows as `given` too.
    """
    if not _nearly_cancel(rows, signs, slacks):
        return False
    weights = np.where(slacks > _LEAST_SLACK * slacks.max(), slacks, 0)
    for _ in range(_MOST_CORRECTIONS):
        kept = np.flatnonzero(weights)
        some, signed = rows[kept], (signs * weights)[kept]
        if not len(kept) or (_cancel(some, signed) and _cancel(given[kept], signed)):
            return len(kept) > 0
        equations = normal_equations(some, weights[kept] ** 0.5, np.zeros(some.shape[1]), n_threads)
        factors = 1 - signs[kept] * (some @ equations.solve(signed @ some))
        weights[kept] *= np.where(factors > 0.1, factors, 0)
    return False


def _cancel(rows: Array, weights: Floats) -> bool:
    return bool((np.abs(weights @ rows) <= _ROUNDING * (np.abs(weights) @ np.abs(rows))).all())


def _nearest_on_both_sides(margins: Floats, size: int) -> Indices:
    """Take the wrong rows that are nearest to the boundary, up to half, and then right ones."""
    order = np.argsort(np.abs(margins), kind="stable")
    wrong, right = order[margins[order] <= 0], order[margins[order] > 0]
    wrong = wrong[: max(size // 2, size - len(right))]
    return np.sort(np.concatenate([wrong, right[: size - len(wrong)]]))


def _unit_design(X: Table, fit_intercept: bool) -> Floats:
    """Return rows that are as separable, with no offset, in units of their usual values."""
    centre = X.sample_median() * fit_intercept
    # A geometric mean, which a far value cannot raise by much; or the least value, if it is rare.
    sizes = np.abs(X.sample().dense() - centre)
    counts, logs = np.count_nonzero(sizes, axis=0), np.log(sizes + (sizes == 0)).sum(axis=0)
    units, rare = np.exp(logs / np.maximum(counts, 1)), np.flatnonzero(counts < _FEWEST_SAMPLED)
    sizes = np.abs(X.dense_columns(rare) - centre[rare])
    units[rare] = sizes.min(axis=0, where=sizes > 0, initial=1e100)
    with np.errstate(over="ignore"):  # such a design proves nothing
        design = Design(X, centre[np.newaxis], 1 / units)
    return np.asarray(design.table(1.0 if fit_intercept else None).dense())
