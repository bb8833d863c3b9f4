"""Ridge regression, with weights s and an unpenalised intercept, and the choice of its method.

minimise  sum_i s_i (x_i . w + b - y_i)^2 + alpha |w|^2
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Literal

import numpy as np

from cs233fast._core.data.arrays import Floats, frozen
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.samples import CENTRE_SAMPLE_ROWS, sample_median, sample_rows
from cs233fast._core.parallel.blas import blas_threads_to_factor, using_blas
from cs233fast._core.parallel.blocks import row_blocks
from cs233fast._core.parallel.progress import Advance, silent
from cs233fast._kernels.least_squares.dual import Centred, centred_rows, solve_dual
from cs233fast._kernels.least_squares.far_rows import has_far_values, solve_far
from cs233fast._kernels.least_squares.normal import solve_normal
from cs233fast._kernels.least_squares.problem import Problem, Solution
from cs233fast._kernels.least_squares.qr import solve_qr
from cs233fast._kernels.linalg.moments import UNEVEN, blocked_qr, is_wide
from cs233fast._kernels.linear.design import Design

_LEAST_TARGETS = 256  # in a group

Method = Literal["normal", "dual", "qr"]


def choose_method(problem: Problem, n_rows: int) -> Method:
    """Return the method to try first. QR takes over if the problem proves ill-conditioned."""
    if problem.magnitudes is not None:  # only QR allows for the rounding of a rotation
        return "qr"
    if not is_wide(problem.X, n_rows - 1):
        return "normal"
    if problem.positive:  # a ridge makes the normal equations definite, and active sets reuse them
        return "normal" if problem.alphas.all() and problem.X.shape[1] <= 2 * n_rows else "qr"
    return "qr" if np.ptp(problem.alphas) else "dual"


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
    coef, intercept, _, _, n_passes, residuals = zip(*parts, strict=True)
    return parts[0]._replace(
        coef=np.vstack(coef),
        intercept=np.concatenate(intercept),
        n_passes=max(n_passes),
        residuals=(lambda: np.hstack([each() for each in residuals])) if all(residuals) else None,
    )


def _solve_group(problem: Problem, n_threads: int, advance: Advance) -> Solution:
    X, Y, weights, _, fit_intercept, _, codes, *_ = problem
    counted = np.arange(len(X), dtype=np.int64) if weights is None else np.flatnonzero(weights)
    sample = counted[sample_rows(len(counted), CENTRE_SAMPLE_ROWS)]
    if weights is not None and weights.max() > UNEVEN * weights[counted].min():
        # The centre must then be near the heavy rows, and QR must meet them first.
        counted = counted[np.argsort(-weights[counted], kind="stable")]
        sample = np.random.default_rng(0).choice(len(X), len(sample), p=weights / weights.sum())
    samples = X[sample], Y[sample if codes is None else codes[sample]]
    x_shift, y_shift = (sample_median(part) * fit_intercept for part in samples)
    design = Design(X, x_shift[np.newaxis], targets=np.ascontiguousarray(Y - y_shift))
    if codes is not None:
        design = design._replace(groups=codes)
    if weights is not None:
        design = design._replace(row_scales=np.sqrt(weights), indices=counted)

    again = partial(_solve_group, n_threads=n_threads, advance=advance)
    around_far_rows = partial(solve_far, problem, samples, counted, n_threads, again)
    # A far target can drown the other rows however well the columns are conditioned.
    far_target = codes is None and has_far_values(design.targets, samples[1])
    if far_target and (rotated := around_far_rows()):
        return _finite(rotated)
    method, found = choose_method(problem, design.n_rows), None
    centred = cache(partial(centred_rows, problem, design))
    for dtype in problem.precisions(design.n_rows if method == "dual" else X.shape[1]):
        if method == "normal":
            found = found or solve_normal(problem, design, dtype, n_threads, advance)
        elif method == "dual":
            found = found or solve_dual(problem, centred(), dtype, n_threads)
    if not (found or far_target) and (rotated := around_far_rows()):
        return _finite(rotated)
    found = _finite(found or _solve_by_qr(problem, design, centred, n_threads, advance))
    return found._replace(intercept=found.intercept + (y_shift - found.coef @ x_shift))


def _finite(found: Solution) -> Solution:
    if not np.isfinite(found.coef).all():
        raise ValueError("The coefficients overflow float64. Rescale the data.")
    return found


def _solve_by_qr(
    problem: Problem, design: Design, rows: Callable[[], Centred], n_threads: int, advance: Advance
) -> Solution:
    if is_wide(design.X, design.n_rows - 1):
        factor, _, offset = rows()
    else:
        upper = blocked_qr(design, n_threads, advance=advance)
        offset = upper[0, 1:] / upper[0, 0] * problem.fit_intercept
        factor = upper[int(problem.fit_intercept) :, 1:]
        short = len(factor) < min(design.n_rows, design.X.shape[1])  # on wide shards
        factor = np.pad(factor, [(0, int(short)), (0, 0)])
    with blas_threads_to_factor(factor):
        return solve_qr(problem, design, factor, offset, partial(_solve_unconstrained, n_threads))


def _solve_unconstrained(n_threads: int, features: Floats, y: Floats, alpha: float) -> Floats:
    problem = Problem(frozen(features), y[:, np.newaxis], None, np.array([alpha]), False, False)
    return np.asarray(solve(problem, n_threads, silent).coef[0])
