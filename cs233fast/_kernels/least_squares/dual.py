"""The dual form, for more columns than rows: solve (X X' + alpha I) a = y, and w = X'a."""

from functools import partial

import numpy as np
from scipy.linalg.blas import dger

from cs233fast._core.data.arrays import Array, Floats
from cs233fast._core.data.memory import require_memory
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.blocks import row_blocks
from cs233fast._kernels.least_squares import refinement
from cs233fast._kernels.least_squares.problem import Problem, Solution, intercepts
from cs233fast._kernels.linalg.factors import Cholesky, singular_values_from_gram
from cs233fast._kernels.linalg.moments import LEAST_SQUARES
from cs233fast._kernels.linalg.span import combine_rows, row_gram
from cs233fast._kernels.linear.blocks import CACHED_VALUES
from cs233fast._kernels.linear.design import Design

_MOST_CONDITION = 1e6

Centred = tuple[Floats, Floats]  # the weighted rows of [X, Y] less their mean, and that mean


def centred_rows(problem: Problem, design: Design) -> Centred:
    n_bytes = 8 * design.n_rows * (design.width + 4 * design.n_rows)
    require_memory(n_bytes, "Solving with more columns than rows", "Use fewer columns.")
    block = design.block(slice(0, design.n_rows))
    with single_threaded_blas():
        length, centred = float(np.linalg.norm(block[:, 0])), block[:, 1:]
        offset = block[:, 0] / length @ centred / length * problem.fit_intercept
        for some in row_blocks(len(centred), 16 * CACHED_VALUES // design.width):
            dger(-1.0, np.append(0, offset), block[some, 0].copy(), a=block[some].T, overwrite_a=1)
    return centred, offset


@single_threaded_blas()
def solve_dual(
    problem: Problem, design: Design, rows: Centred, dtype: type[np.floating], n_threads: int
) -> Solution | None:
    """Return None if the Gram matrix, multiplied in `dtype`, is too coarse to refine."""
    (centred, offset), n_features = rows, problem.X.shape[1]
    alpha, rank = problem.alphas[0], len(centred) - problem.fit_intercept
    features, targets = centred[:, :n_features], centred[:, n_features:]

    def columns_of(some: slice) -> Array:
        with np.errstate(over="ignore"):
            return features[:, some].astype(dtype, copy=False)

    known = problem.row_gram
    gram = row_gram(columns_of, features.shape, n_threads) if known is None else known
    if not LEAST_SQUARES[dtype] < gram.trace() < np.inf:
        return None
    # Centring has emptied the direction of the ones, which the targets have none of either.
    level = gram.diagonal().mean() * problem.fit_intercept
    ones = design.row_scales[design.indices] if len(design.row_scales) else np.ones(len(gram))
    ones /= np.linalg.norm(ones)
    regular = dger(level, ones, ones, a=gram.T).T
    factor = Cholesky(regular, alpha, dtype)
    if factor.condition() > _MOST_CONDITION or not regular.diagonal().all():
        return None

    def coef_of(dual: Floats) -> Floats:
        return combine_rows(dual.T, lambda some: features[:, some], features.shape, n_threads)

    dual = factor.solve(targets)
    coef = coef_of(dual)
    norms = np.sqrt(np.einsum("ij,ij->j", features, features)) if dtype is np.float32 else None
    for n_passes in range(2, refinement.MOST_STEPS + 2):
        scores = combine_rows(coef, lambda some: features[some].T, features.T.shape, n_threads)
        change = factor.solve(targets - scores.T - alpha * dual)
        step = coef_of(change)
        dual, coef = dual + change, coef + step
        if norms is not None:  # in float64, one step is enough
            # A dual that drifts along dependent rows leaves the coefficients steady, but biased.
            drift = refinement.error_left(change.T, dual.T, 1 / factor.scales, n_passes)
            if (
                not max(refinement.error_left(step, coef, norms, n_passes), drift)
                <= refinement.FLOAT32_GOAL
            ):
                continue
        spectrum = partial(singular_values_from_gram, gram, rank, lambda: features)
        return Solution(coef, intercepts(coef, offset), spectrum, rank, n_passes)
    return None
