"""The hinge loss on many rows, solved on the few near the margin.

Rows well outside the margin cost nothing, and are dropped. Those well inside cost a linear term,
so each class's are merged into their mean. If the result leaves every such row on the side
assumed, it is optimal for them all. This adapts Portnoy and Koenker's (1997) preprocessing for
quantile regression.
"""

import math

import numpy as np

from cs233fast._core.data.arrays import Array, Floats
from cs233fast._core.data.samples import sample_rows
from cs233fast._core.data.sparse import table_of
from cs233fast._kernels.svm import interior_point
from cs233fast._kernels.svm.interior_point import Fit, Hinge

_SAMPLED = 4  # one row in this many makes the guess, if there is none


def work_estimate(n_rows: int, n_features: int, width: int, guessed: bool) -> float:
    """Return roughly the nanoseconds that `minimise` takes. A row costs as `width` dense values."""
    n_kept = min(2 * _first_size(n_rows, n_features, guessed), n_rows)
    work = interior_point.work_estimate(n_kept, n_features, width)
    return work + 10 * n_rows * (width + 10)


def minimise(problem: Hinge, tol: float, max_iter: int, guess: Floats | None = None) -> Fit:
    """Solve as `interior_point.minimise` does, from a `guess` at v if there is one."""
    rows, signs, weights, *_ = problem
    size, n_iter = _first_size(len(signs), rows.shape[1], guess is not None), 0
    if 3 * size > np.count_nonzero(weights):
        return interior_point.minimise(problem, tol, max_iter)
    if guess is None:
        some = np.flatnonzero(weights)
        some = np.sort(some[sample_rows(len(some), len(some) // _SAMPLED)])
        sample = problem.among(some)._replace(penalties=problem.penalties / _SAMPLED)
        guess = minimise(sample, tol, max_iter).v
    surpluses = signs * (rows @ guess) - 1
    inside, distances = surpluses < 0, np.where(weights > 0, np.abs(surpluses), math.inf)
    kept = _least(distances, size)
    while 2 * np.count_nonzero(kept) <= len(signs):
        fit = _minimise_on(problem, kept, inside & ~kept, tol, max_iter)
        surpluses, n_iter = signs * (rows @ fit.v) - 1, n_iter + fit.n_iter
        errors = np.where(inside, surpluses, -surpluses) * (~kept & (weights > 0))
        wrong = errors > min(tol / 4, 1e-7)
        if not wrong.any():
            return fit._replace(n_iter=n_iter)
        if np.count_nonzero(wrong) > size // 4:  # a wild result says less than the guess does
            size *= 2
            kept |= _least(distances, size)
        kept |= wrong & _least(-errors, size // 4)
        size += size // 8  # so that the rounds are few
    fit = interior_point.minimise(problem, tol, max_iter)
    return fit._replace(n_iter=n_iter + fit.n_iter)


def _first_size(n_rows: int, n_features: int, guessed: bool) -> int:
    """A sample's guess misplaces some multiple of sqrt(n_rows * n_features) rows."""
    spread = math.isqrt(n_rows * n_features)
    return n_features + 256 + (spread // 4 if guessed else 3 * spread)


def _least(values: Floats, count: int) -> Array:
    chosen = np.zeros(len(values), np.bool_)
    chosen[np.argpartition(values, min(count, len(values) - 1))[:count]] = True
    return chosen


def _minimise_on(problem: Hinge, kept: Array, merged: Array, tol: float, max_iter: int) -> Fit:
    rows, signs, weights, penalties, far_ratio, _ = problem
    sides = np.array([sign for sign in (-1.0, 1.0) if weights[merged & (signs == sign)].any()])
    merged_weights = weights * merged * (signs == sides[:, np.newaxis])
    totals = merged_weights.sum(axis=1)
    rows = table_of(rows[kept]).with_rows(merged_weights @ rows / totals[:, np.newaxis]).stored()
    signs, weights = np.append(signs[kept], sides), np.append(weights[kept], totals)
    reduced = Hinge(rows, signs, weights, penalties, far_ratio)
    fit, n_kept = interior_point.minimise(reduced, tol, max_iter), np.count_nonzero(kept)
    multipliers = (fit.multipliers[n_kept:] / totals) @ merged_weights
    multipliers[kept] = fit.multipliers[:n_kept]
    return fit._replace(multipliers=multipliers)
