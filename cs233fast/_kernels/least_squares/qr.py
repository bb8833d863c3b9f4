"""Minimise |X w - y|^2 + alpha |w|^2 by QR, which reveals the rank by column pivoting."""

import numpy as np
import scipy.linalg

from cs233fast._core.data.arrays import EPSILON, Floats
from cs233fast._core.data.memory import require_memory
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.least_squares.dual import Centred, centred_rows
from cs233fast._kernels.least_squares.positive import Unconstrained, solve_positive
from cs233fast._kernels.least_squares.problem import Problem, Solution, intercepts
from cs233fast._kernels.linalg.factors import (
    column_lengths,
    qr_triangle,
    row_basis,
    singular_values,
)
from cs233fast._kernels.linalg.moments import blocked_qr, is_wide
from cs233fast._kernels.linear.design import Design


def centred_factor(problem: Problem, design: Design, n_threads: int, advance: Advance) -> Centred:
    """Return the centred rows if they are wide, and otherwise their R factor."""
    if is_wide(design.X, design.n_rows - 1):
        return centred_rows(problem, design)
    upper = blocked_qr(design, n_threads, advance=advance)
    factor = upper[int(problem.fit_intercept) :, 1:]
    short = len(factor) < min(design.n_rows, design.X.shape[1])  # on wide shards
    offset = upper[0, 1:] / upper[0, 0] * problem.fit_intercept
    return np.pad(factor, [(0, int(short)), (0, 0)]), offset


def solve_qr(
    problem: Problem, design: Design, factor: Floats, offset: Floats, unconstrained: Unconstrained
) -> Solution:
    """`factor` is the centred [X, Y], or any matrix with the same Gram matrix, such as its R.

    A column depends on the others if they explain it to within rounding: that of the values as
    they were given, offset included, and that of the factorisation.
    """
    n_features, alphas = problem.X.shape[1], problem.alphas
    require_memory(32 * factor.size, "Solving by QR", "Use fewer columns.")
    features, targets = factor[:, :n_features], factor[:, n_features:]
    typical = np.median(design.row_scales[design.indices]) if len(design.row_scales) else 1
    length, mean = design.n_rows**0.5 * typical, design.shifts[0] + offset[:n_features]
    magnitudes = np.abs(mean) if problem.magnitudes is None else problem.magnitudes
    lengths, magnitudes = column_lengths(features), magnitudes * length
    noise = 2 * EPSILON * (magnitudes + lengths * (4 + max(design.n_rows, n_features) ** 0.5))
    varying = np.flatnonzero(lengths > noise)
    coef = np.zeros((len(alphas), n_features))
    reduced, basis, rank = features[:, varying], None, len(varying)
    if rank and not (problem.positive and alphas.all()):  # which has no use for the rank
        basis = row_basis(reduced, noise[varying], decorrelate=False)
        rank = basis.shape[1]
    if rank and problem.positive:
        for k, alpha in enumerate(alphas):
            coef[k, varying] = solve_positive(reduced, targets[:, k], alpha, unconstrained)
    elif rank:
        axes = basis if rank < len(varying) else None
        reduced = reduced if axes is None else reduced @ axes
        for alpha in np.unique(alphas):
            some = np.flatnonzero(alphas == alpha)
            start = np.zeros((rank, len(some)))
            if problem.start is not None:
                start = problem.start[np.ix_(some, varying)].T
                start = start if axes is None else axes.T @ start
            solution = solve_full_rank(reduced, targets[:, some], alpha, start)
            coef[np.ix_(some, varying)] = (solution if axes is None else axes @ solution).T
    return Solution(coef, intercepts(coef, offset), lambda: singular_values(features), rank, 1)


def solve_full_rank(features: Floats, targets: Floats, alpha: float, start: Floats) -> Floats:
    """Return the change from `start`, whose residuals the targets are."""
    width = features.shape[1]
    require_memory(32 * width**2 * (alpha > 0), "The ridge's own rows", "Use fewer columns.")
    stacked = np.vstack([features, np.sqrt(alpha) * np.eye(width)]) if alpha else features
    targets = np.vstack([targets, -np.sqrt(alpha) * start]) if alpha else targets
    units = column_lengths(stacked)
    stacked = stacked / units
    order = np.argsort(-np.abs(stacked).max(axis=1), kind="stable")  # heavy rows must come first
    upper = qr_triangle(np.hstack([stacked, targets])[order])[:width]
    solution: Floats = scipy.linalg.solve_triangular(upper[:, :width], upper[:, width:])
    with np.errstate(over="ignore"):
        return solution / units[:, np.newaxis]
