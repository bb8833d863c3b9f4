"""Ridge regression, with weights s and an unpenalised intercept, and the choice of its method.

minimise  sum_i s_i (x_i . w + b - y_i)^2 + alpha |w|^2
"""

import math
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Array, Floats, Indices
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.samples import CENTRE_SAMPLE_ROWS, rows_by_weight, sample_rows
from cs233fast._core.data.tables import STREAMED_VALUES, Dense
from cs233fast._core.parallel.blas import blas_threads_to_factor, using_blas
from cs233fast._core.parallel.blocks import row_blocks
from cs233fast._core.parallel.progress import Advance, silent
from cs233fast._kernels.least_squares.dual import Centred, centred_rows, solve_dual
from cs233fast._kernels.least_squares.far_rows import has_far_values, solve_far
from cs233fast._kernels.least_squares.iterative import MOST_ITERATIONS, solve_iterative
from cs233fast._kernels.least_squares.normal import solve_normal
from cs233fast._kernels.least_squares.problem import Problem, Solution, check_coefficients
from cs233fast._kernels.least_squares.qr import centred_factor, solve_qr
from cs233fast._kernels.linalg.far_rows import far_row_error
from cs233fast._kernels.linalg.moments import UNEVEN, is_wide
from cs233fast._kernels.linear.design import Design
from cs233fast._kernels.linear.spreads import first_far_row

_LEAST_TARGETS = 256  # in a group
_MOST_FACTORED = 4096  # sparse columns
_MOST_WIDE_VALUES = STREAMED_VALUES  # the methods for wide rows take them as one dense block
_ITERATION_WORK = 50  # dense products that take as long as an iteration does for one entry
_FEWEST_ITERATIONS = 50  # that are worth a try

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
    """QR takes targets as further columns, at a quadratic cost, so very many go in groups."""
    groups = row_blocks(len(problem.alphas), max(min(problem.X.shape), _LEAST_TARGETS))
    require_memory(
        32 * problem.X.shape[1] * len(problem.alphas), "The coefficients", "Use fewer targets."
    )
    is_plain = not (problem.X.is_sparse or problem.positive or np.ptp(problem.alphas))
    if len(groups) > 1 and is_plain and (found := _all_at_once(problem, n_threads, advance)):
        return found
    problems = (problem._replace(Y=problem.Y[:, k], alphas=problem.alphas[k]) for k in groups)
    parts = [_solve_group(each, n_threads, advance) for each in problems]
    coef, intercept, _, _, n_passes, residuals, converged = zip(*parts, strict=True)
    return parts[0]._replace(
        coef=np.vstack(coef),
        intercept=np.concatenate(intercept),
        n_passes=max(n_passes),
        converged=all(converged),
        residuals=(lambda: np.hstack([each() for each in residuals])) if all(residuals) else None,
    )


def iteration_budget(problem: Problem) -> float:
    """Return the iterations on sparse X that would take as long as a factorisation."""
    X, (n_rows, n_features) = problem.X, problem.X.shape
    if n_features > (_MOST_FACTORED if n_features < n_rows else _MOST_WIDE_VALUES / n_rows):
        return math.inf
    # Only a ridge makes sure that a Gram matrix will do. QR and the dual form take dense blocks.
    products = X.size * min(X.shape) * 4.0
    if problem.alphas.all() and n_features < n_rows:
        products = 20 * n_rows * X.row_length**2 + n_features**3 / 3
    elif problem.alphas.all() and choose_method(problem, n_rows) == "dual":
        products /= 3
    return products / (_ITERATION_WORK * (n_rows * X.row_length * len(problem.alphas) + 20_000))


def _solve_group(problem: Problem, n_threads: int, advance: Advance) -> Solution:
    budget = iteration_budget(problem) if problem.X.is_sparse else 0
    if budget < _FEWEST_ITERATIONS:
        return _by_factorisation(problem, n_threads, advance)
    X, is_last, least = problem.X, math.isinf(budget), float(problem.alphas.min()) ** 0.5
    weights = np.ones(len(X)) if problem.weights is None else problem.weights
    row = first_far_row(X, weights, least, problem.fit_intercept, 2, n_threads)
    if row is not None and is_last:
        raise far_row_error(row, "an iteration on so many sparse columns")
    if row is None:
        found = solve_iterative(
            problem, int(min(budget, MOST_ITERATIONS)), is_last, n_threads, advance
        )
        if found.converged or is_last:
            check_coefficients(found.coef)
            return found
    return _by_factorisation(problem, n_threads, advance)


class _Shifted(NamedTuple):
    """A problem about the medians of a sample."""

    problem: Problem
    design: Design
    y_shift: Floats
    samples: tuple[Array, Floats]  # of X and Y
    counted: Indices
    has_far_target: bool  # which can drown the other rows however well the columns are conditioned

    @classmethod
    def of(cls, problem: Problem) -> "_Shifted":
        (X, Y, weights), codes = problem[:3], problem.codes
        counted = np.arange(len(X), dtype=np.int64) if weights is None else np.flatnonzero(weights)
        sample = counted[sample_rows(len(counted), CENTRE_SAMPLE_ROWS)]
        if weights is not None and weights.max() > UNEVEN * weights[counted].min():
            # The centre must then be near the heavy rows, and QR must meet them first.
            counted = counted[np.argsort(-weights[counted], kind="stable")]
            sample = rows_by_weight(weights)
        samples = X.dense(sample), Y[sample if codes is None else codes[sample]]
        x_shift, y_shift = (Dense(part).sample_median() * problem.fit_intercept for part in samples)
        design = Design(X, x_shift[np.newaxis], targets=np.ascontiguousarray(Y - y_shift))
        if codes is not None:
            design = design._replace(groups=codes)
        if weights is not None:
            design = design._replace(row_scales=np.sqrt(weights), indices=counted)
        is_far = codes is None and has_far_values(design.targets, samples[1])
        return cls(problem, design, y_shift, samples, counted, is_far)

    def centred(self) -> Centred | None:
        """Return what the dual form needs, if that is the method to try."""
        is_dual = choose_method(self.problem, self.design.n_rows) == "dual"
        return centred_rows(self.problem, self.design) if is_dual else None

    def by_cholesky(
        self, centred: Centred | None, n_threads: int, advance: Advance
    ) -> Solution | None:
        problem, design, found = self.problem, self.design, None
        for dtype in problem.precisions(design.n_rows if centred else problem.X.shape[1]):
            if centred:
                found = found or solve_dual(problem, design, centred, dtype, n_threads)
            elif choose_method(problem, design.n_rows) == "normal":
                found = found or solve_normal(problem, design, dtype, n_threads, advance)
        return found and self.undone(found)

    def undone(self, found: Solution) -> Solution:
        check_coefficients(found.coef)
        shift = self.y_shift - found.coef @ self.design.shifts[0]
        return found._replace(intercept=found.intercept + shift)


def _all_at_once(problem: Problem, n_threads: int, advance: Advance) -> Solution | None:
    shifted = _Shifted.of(problem)
    return (
        None
        if shifted.has_far_target
        else shifted.by_cholesky(shifted.centred(), n_threads, advance)
    )


def _by_factorisation(problem: Problem, n_threads: int, advance: Advance) -> Solution:
    shifted = _Shifted.of(problem)
    again = partial(_by_factorisation, n_threads=n_threads, advance=advance)
    around_far_rows = partial(
        solve_far, problem, shifted.samples, shifted.counted, n_threads, again
    )
    if shifted.has_far_target and (rotated := around_far_rows()):
        return rotated
    if found := shifted.by_cholesky(centred := shifted.centred(), n_threads, advance):
        return found
    if not shifted.has_far_target and (rotated := around_far_rows()):
        return rotated
    factor, offset = centred or centred_factor(problem, shifted.design, n_threads, advance)
    with blas_threads_to_factor(factor):
        found = solve_qr(
            problem, shifted.design, factor, offset, partial(_unconstrained, n_threads)
        )
    return shifted.undone(found)


def _unconstrained(n_threads: int, features: Floats, y: Floats, alpha: float) -> Floats:
    problem = Problem(Dense(features), y[:, np.newaxis], None, np.array([alpha]))
    return np.asarray(solve(problem, n_threads, silent).coef[0])
