"""With more columns than rows, the solution is a mix of the rows, found from their products."""

from functools import partial

import numpy as np
from scipy.linalg.blas import dger

from cs233fast._core.data.arrays import Array, Floats
from cs233fast._core.data.memory import require_memory
from cs233fast._core.parallel.blas import blas_threads_to_factor, single_threaded_blas
from cs233fast._core.parallel.blocks import row_blocks
from cs233fast._kernels.least_squares.problem import (
    MOST_REFINEMENTS,
    SINGLE_GOAL,
    Problem,
    Solution,
    error_left,
    intercepts,
)
from cs233fast._kernels.linalg.factors import Cholesky, singular_values
from cs233fast._kernels.linalg.moments import LEAST_SQUARES
from cs233fast._kernels.linalg.span import mixed_rows, row_products
from cs233fast._kernels.linear.rows import CACHED_VALUES, Rows

_MOST_CONDITION = 1e6


def centred_rows(problem: Problem, rows: Rows) -> tuple[Floats, Floats, Floats]:
    """Return the rows about their mean, the column of ones at unit length, and the mean."""
    n_bytes = 8 * rows.n_rows * (rows.width + 4 * rows.n_rows)
    require_memory(n_bytes, "Solving with more columns than rows", "Use fewer columns.")
    block = rows.block(slice(0, rows.n_rows))
    with single_threaded_blas():
        length = float(np.linalg.norm(block[:, 0]))
        ones, root = block[:, 0] / length, block[:, 1:]
        offset = ones @ root / length * problem.fit_intercept
        for some in row_blocks(len(root), 16 * CACHED_VALUES // rows.width):
            dger(-1.0, np.append(0, offset), block[some, 0].copy(), a=block[some].T, overwrite_a=1)
    return root, ones, offset


def solve_wide(
    problem: Problem, root: Floats, ones: Floats, offset: Floats, n_threads: int
) -> Solution | None:
    """Return None if the products of `centred_rows` do not serve."""
    if problem.positive or np.ptp(problem.alphas):
        return None
    with single_threaded_blas():
        for dtype in problem.precisions(len(root)):
            if found := _solve_by_products(problem, root, ones, offset, dtype, n_threads):
                return found
    return None


def _solve_by_products(
    problem: Problem,
    root: Floats,
    ones: Floats,
    offset: Floats,
    dtype: type[np.floating],
    n_threads: int,
) -> Solution | None:
    """Return None if the products, taken in `dtype`, are too coarse to refine."""
    depth, alpha, rank = problem.X.shape[1], problem.alphas[0], len(root) - problem.fit_intercept
    features, targets = root[:, :depth], root[:, depth:]

    def columns_of(some: slice) -> Array:
        with np.errstate(over="ignore"):
            return features[:, some].astype(dtype, copy=False)

    gram = row_products(columns_of, features.shape, n_threads)
    if not LEAST_SQUARES[dtype] < gram.trace() < np.inf:
        return None
    # Centring has emptied the direction of the ones, which the targets have none of either.
    level = gram.diagonal().mean() * problem.fit_intercept
    filled = dger(level, ones, ones, a=gram.T).T
    factor = Cholesky(filled, alpha, dtype)
    if factor.condition() > _MOST_CONDITION or not filled.diagonal().all():
        return None

    def planes_of(mix: Floats) -> Floats:
        return mixed_rows(mix.T, lambda some: features[:, some], features.shape, n_threads)

    def refinement(mix: Floats, coef: Floats) -> Floats:
        scores = mixed_rows(coef, lambda some: features[some].T, features.T.shape, n_threads)
        return factor.solve(targets - scores.T - alpha * mix)

    mix, spectrum = factor.solve(targets), partial(_singular_values, features, gram, rank)
    coef = planes_of(mix)
    if dtype is np.float64:
        coef += planes_of(refinement(mix, coef))
        return Solution(coef, intercepts(coef, offset), spectrum, rank, 2)
    units = np.sqrt(np.einsum("ij,ij->j", features, features))
    for n_passes in range(2, MOST_REFINEMENTS + 2):
        step = planes_of(change := refinement(mix, coef))
        mix, coef = mix + change, coef + step
        # A mix that drifts along dependent rows leaves the coefficients steady, but biased.
        drift = error_left(change.T, mix.T, 1 / factor.scales, n_passes)
        if max(error_left(step, coef, units, n_passes), drift) <= SINGLE_GOAL:
            return Solution(coef, intercepts(coef, offset), spectrum, rank, n_passes)
    return None


def _singular_values(features: Floats, gram: Floats, rank: int) -> Floats:
    """The eigenvalues of the products serve, unless rows of unlike lengths spread them far."""
    with blas_threads_to_factor(gram):
        squares = np.linalg.eigvalsh(gram)[::-1][:rank]
    if rank and squares[-1] * _MOST_CONDITION < squares[0]:
        return singular_values(features)
    return np.pad(np.sqrt(squares), (0, len(gram) - rank))
