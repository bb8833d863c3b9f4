"""Least squares beside far rows: rotate the columns, and take what those rows force from Y."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.linalg

from cs233fast._core.data.arrays import Array, Floats, Indices
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._kernels.least_squares.problem import Problem, Solution, check_coefficients
from cs233fast._kernels.linalg.far_rows import FAR, RUINOUS, FarRows, find_far_rows, usual_distances
from cs233fast._kernels.linalg.rotation import Bulk, Rotation, uncancelled


def has_far_values(shifted: Floats, sample: Floats) -> bool:
    """Return whether a target may have far values: a quick test, which errs towards yes."""
    ordered = np.sort(sample, axis=0)
    steps = ordered[1:] - ordered[:-1]
    wide = steps > np.maximum(shifted.max(axis=0), -shifted.min(axis=0)) / FAR
    return bool((((steps > 0) & ~wide).sum(axis=0) >= wide.sum(axis=0)).any())


def solve_far(
    problem: Problem,
    samples: tuple[Array, Floats],
    counted: Indices,
    n_threads: int,
    solve: Callable[[Problem], Solution],
) -> Solution | None:
    """Return None if no far row hides anything. `samples` are of X and Y."""
    if problem.magnitudes is not None:
        return None
    X, Y, centred = problem.X, problem.Y, problem.fit_intercept
    least = RUINOUS if problem.positive else FAR
    far = find_far_rows(X, samples[0], n_threads, counted=counted, centred=centred, least=least)
    if far is None:
        return None
    centre, usual = usual_distances(samples[1], centred)
    targets = Y[far.indices if problem.codes is None else problem.codes[far.indices]]
    far_targets, near_targets = Bulk(centre, least * usual).split(targets)
    if problem.positive:  # the constraints do not rotate
        if far_targets.any() or far.varies_where_hidden(X, n_threads)[counted].any():
            raise far.refusal("positive=True")
        return None
    if not (far_targets.any() or far.hide_a_direction()):
        return None
    rotation = far.rotation()
    magnitudes = rotation.applied(np.abs(far.bulk.centre[np.newaxis]) + far.bulk.limits)[1][0]
    rotated = problem._replace(X=rotation.table(X), magnitudes=magnitudes, row_gram=None)
    start, level = np.zeros((Y.shape[1], X.shape[1])), np.zeros(Y.shape[1])
    means = far_targets
    if far_targets.any():
        means = _means_of_equal_rows(far, far_targets, problem.weights)
        with single_threaded_blas():
            start, left = _forced(far, rotation, means)
        Y, level = Y - centre, centre
        Y[far.indices] = near_targets + left
        Y -= X.map_rows(partial(_ordinary_scores, far.bulk, rotation.undone(start)), n_threads)
        rotated = rotated._replace(Y=Y, start=start)
    found = solve(rotated)

    def residuals() -> Floats:
        left = Y - rotated.X.scores(found.coef, found.intercept, n_threads)
        left[far.indices] += far_targets - means
        # The leaders' are tiny. They get their digits from the pivots' normal equations.
        leaders, pivots = far.indices[rotation.leaders], rotation.pivots
        columns = rotated.X.map_rows(lambda rows: rows[:, pivots], n_threads)
        columns *= 1 if problem.weights is None else problem.weights[:, np.newaxis]
        left[leaders], ridge = 0, (found.coef + start)[:, pivots].T * problem.alphas
        with single_threaded_blas():
            left[leaders] = np.linalg.solve(columns[leaders].T, ridge - columns.T @ left)
        return left

    coef = rotation.undone(found.coef + start)
    check_coefficients(coef)
    intercept = found.intercept + (level - coef @ far.bulk.centre)
    return found._replace(coef=coef, intercept=intercept, residuals=residuals)


def _means_of_equal_rows(far: FarRows, targets: Floats, weights: Floats | None) -> Floats:
    """Equal rows act through their mean target. Their residuals would cancel, but not exactly."""
    _, firsts, groups = np.unique(far.values, axis=0, return_index=True, return_inverse=True)
    groups, sums = groups.ravel(), np.zeros((len(firsts), targets.shape[1]))
    shares = np.ones(len(targets)) if weights is None else weights[far.indices]
    np.add.at(sums, groups, shares[:, np.newaxis] * (targets - targets[firsts[groups]]))
    return np.asarray(targets[firsts] + sums / np.bincount(groups, shares)[:, np.newaxis])[groups]


def _forced(far: FarRows, rotation: Rotation, targets: Floats) -> tuple[Floats, Floats]:
    """Return rotated coefficients that fit the leading far rows, and all far rows' residuals."""
    values, terms = (a[:, rotation.pivots] for a in rotation.applied(far.bulk.split(far.values)[0]))
    gains = scipy.linalg.solve_triangular(
        values[rotation.leaders], targets[rotation.leaders], lower=True
    )
    start = np.zeros((targets.shape[1], far.values.shape[1]))
    start[:, rotation.pivots] = gains.T
    sizes = (np.abs(targets) + terms @ np.abs(gains)) * far.values.shape[1] ** 0.5
    return start, uncancelled(targets - values @ gains, sizes)


def _ordinary_scores(bulk: Bulk, coef: Floats, rows: Array) -> Floats:
    with single_threaded_blas():
        return bulk.split(rows)[1] @ coef.T
