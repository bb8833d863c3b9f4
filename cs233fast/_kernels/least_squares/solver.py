"""Choosing a route.

The normal equations serve while they are well conditioned, refined against the rows themselves.
Otherwise the rows are reduced by blocked QR, and solved on a basis of what they span.
"""

import numpy as np

from cs233fast._core.arrays import require_memory
from cs233fast._core.blas import blas_threads_to_factor, using_blas
from cs233fast._core.blocks import row_blocks
from cs233fast._core.progress import Advance
from cs233fast._core.samples import CENTRE_SAMPLE_ROWS, sample_median, sample_rows
from cs233fast._kernels.least_squares.normal import solve_normal
from cs233fast._kernels.least_squares.orthogonal import solve_root
from cs233fast._kernels.least_squares.problem import Problem, Solution
from cs233fast._kernels.least_squares.wide import solve_wide
from cs233fast._kernels.moments import UNEVEN, is_wide, triangle
from cs233fast._kernels.rows import Rows

_LEAST_TARGETS = 256  # in a group


@using_blas()
def solve(problem: Problem, n_threads: int, advance: Advance) -> Solution:
    """Targets ride along as further columns, at a quadratic cost, so very many go in groups."""
    groups = row_blocks(len(problem.alphas), max(min(problem.X.shape), _LEAST_TARGETS))
    require_memory(
        32 * problem.X.shape[1] * len(problem.alphas), "The coefficients", "Use fewer targets."
    )
    parts = [
        _solve_group(
            problem._replace(Y=problem.Y[:, some], alphas=problem.alphas[some]), n_threads, advance
        )
        for some in groups
    ]
    coef, intercept, _, _, n_passes = zip(*parts, strict=True)
    return parts[0]._replace(
        coef=np.vstack(coef), intercept=np.concatenate(intercept), n_passes=max(n_passes)
    )


def _solve_group(problem: Problem, n_threads: int, advance: Advance) -> Solution:
    X, Y, weights, _, fit_intercept, _, codes = problem
    counted = np.arange(len(X)) if weights is None else np.flatnonzero(weights)
    sample = counted[sample_rows(len(counted), CENTRE_SAMPLE_ROWS)]
    if weights is not None and weights.max() > UNEVEN * weights[counted].min():
        # The centre must then be near the heavy rows, and QR must meet them first.
        counted = counted[np.argsort(-weights[counted], kind="stable")]
        sample = np.random.default_rng(0).choice(len(X), len(sample), p=weights / weights.sum())
    samples = X[sample], Y[sample if codes is None else codes[sample]]
    x_shift, y_shift = (sample_median(part) * fit_intercept for part in samples)
    rows = Rows(X, x_shift[np.newaxis], extra=np.ascontiguousarray(Y - y_shift))
    rows = rows if codes is None else rows._replace(groups=codes)
    rows = rows if weights is None else rows._replace(roots=np.sqrt(weights), chosen=counted)
    wide = is_wide(X, len(counted) - 1)
    found = (
        solve_wide(problem, rows, n_threads)
        if wide
        else _solve_tall(problem, rows, n_threads, advance)
    )
    if not np.isfinite(found.coef).all():
        raise ValueError("The coefficients overflow float64. Rescale the data.")
    return found._replace(intercept=found.intercept + (y_shift - found.coef @ x_shift))


def _solve_tall(problem: Problem, rows: Rows, n_threads: int, advance: Advance) -> Solution:
    X = problem.X
    for dtype in problem.precisions(X.shape[1]):
        if found := solve_normal(problem, rows, dtype, n_threads, advance):
            return found
    upper = triangle(rows, n_threads, advance=advance)
    offset = upper[0, 1:] / upper[0, 0] * problem.fit_intercept
    root = upper[int(problem.fit_intercept) :, 1:]
    root = np.pad(root, [(0, int(len(root) < min(rows.n_rows, X.shape[1]))), (0, 0)])  # wide shards
    with blas_threads_to_factor(root):
        return solve_root(problem, rows, root, offset)
