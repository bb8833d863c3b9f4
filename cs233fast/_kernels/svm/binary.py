"""One binary C-SVC (Cortes and Vapnik, 1995), where x is a row's feature vector under the kernel:

    minimise ½ |w|² + sum(C * max(0, 1 - y (w·x + b))).

Its dual is the `QuadraticProgram` with p = -1, and w = sum(beta * x). An infinite C is the hard
margin. `sizes` say how far each row is, as `outliers` defines it; in most data they are all 1.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Floats, frozen
from cs233fast._core.parallel.progress import silent
from cs233fast._kernels.gram.factor import low_rank_factor
from cs233fast._kernels.gram.sources import Gram
from cs233fast._kernels.linear.cancellation import allowed_gap, cancellation_error
from cs233fast._kernels.linear.scores import plane_scores
from cs233fast._kernels.svm.decomposition import (
    Decomposition,
    QuadraticProgram,
    Settings,
    gradient_extremes,
)
from cs233fast._kernels.svm.design import PreconditionedDesign, centred
from cs233fast._kernels.svm.margins import max_margin, norm_bound
from cs233fast._kernels.svm.outliers import FAR, length_sizes, row_sizes
from cs233fast._kernels.svm.reduction import work_estimate
from cs233fast._kernels.svm.rounding import MOST_PROJECTIONS, duality_gap
from cs233fast._kernels.svm.separation import Inseparable
from cs233fast._kernels.svm.working_set import Dual

Method = Literal["smo", "interior_on_rows", "interior_on_factor"]

_MOST_FACTOR_BYTES = 256 << 20
_POLISHING_STEPS = 10**6
_MOST_SIZE = 2.0**28  # of a feature vector, over the ordinary ones
_TOUCHING = 1e-13  # a squared distance between hulls, over the largest kernel value


class Solution(NamedTuple):
    beta: Floats
    bias: float
    weights: Floats | None  # for the linear kernel
    margin: float
    gap: float
    n_iter: int
    refusal: ValueError | None = None  # if far rows keep it from the optimum


def choose_methods(gram: Gram) -> list[Method]:
    """Name the methods, in order. SMO is fastest when the problem is well conditioned.

    The interior-point method takes over after `_switching_work`. It needs explicit features: the
    rows themselves, or a low-rank factor of the Gram matrix.
    """
    return ["smo", "interior_on_rows" if gram.is_linear() else "interior_on_factor"]


def _switching_work(n_rows: int, rank: int) -> float:
    """SMO may spend half of what the interior-point method would."""
    return work_estimate(n_rows, rank, guessed=False) / 2


def solve(problem: QuadraticProgram, settings: Settings) -> Solution:
    """Return the optimum, or raise Inseparable."""
    (gram, signs, C, _), methods = problem, choose_methods(problem.gram)
    if "interior_on_rows" in methods:
        return _solve_linear(problem, settings, methods)
    smo = Decomposition(problem, settings)
    if smo.dual.diagonal.max() <= FAR * smo.dual.diagonal.min():  # no row can be far
        return _solve_dual(smo, None, methods)
    sizes = length_sizes(smo.dual.diagonal, norm_bound(C))
    shortens = sizes.max() > _MOST_SIZE
    if shortens and (found := _solve_shortened(problem, settings, sizes, methods)):
        return found
    found = _solve_dual(smo, sizes, methods)
    if found.gap <= settings.tol or sizes.max() == 1 or smo.n_steps == settings.max_iter:
        return found
    # A far row's gradient is mostly rounding error, so the duality gap decides.
    multipliers = np.abs(found.beta)
    scores = sum(smo.scores(found.beta * (signs == side)) for side in (1, -1))
    margins, allowed = signs * (scores + found.bias), allowed_gap(settings.tol)
    gap = duality_gap(margins, C, multipliers, abs(float(found.beta @ scores)), allowed)
    if not gap <= allowed or (shortens and not found.gap < 1):
        raise cancellation_error(multipliers, sizes, gram.rows)
    return found


def _solve_dual(smo: Decomposition, sizes: Floats | None, methods: list[Method]) -> Solution:
    dual = smo.dual
    n_iter = _run_methods(smo, np.ones(len(dual.beta)) if sizes is None else sizes, methods)
    if smo.problem.C[0] == math.inf and not smo.is_optimal:
        _raise_if_inseparable(smo)
    squared_norm = float(dual.beta @ (smo.problem.signs - dual.neg_grad))
    margin = 1 / math.sqrt(squared_norm) if squared_norm > 0 else math.inf
    gap = max(smo.gap, smo.gap_error)
    return Solution(dual.beta, _bias(dual, sizes), None, margin, gap, smo.n_steps + n_iter)


def _run_methods(smo: Decomposition, sizes: Floats, methods: list[Method]) -> int:
    """Each time SMO's steps double, try for a factor. Return the interior-point iterations."""
    (gram, signs, C, _), settings, n_rows = smo.problem, smo.settings, len(sizes)
    steps, most_steps = 10 * n_rows + 1000, settings.max_iter or max(10**8, 1000 * n_rows)
    most_rank = min(_MOST_FACTOR_BYTES // (8 * n_rows), n_rows) * ("interior_on_factor" in methods)
    while True:
        smo.run(min(steps, most_steps) if "smo" in methods else 0)
        if smo.is_optimal or smo.unbounded_pair or smo.n_steps >= most_steps:
            return 0
        rank, is_last_try = most_rank, smo.is_stuck or "smo" not in methods
        while rank and not is_last_try and _switching_work(n_rows, rank) > smo.work:
            rank = rank * 3 // 4
        features = low_rank_factor(gram, smo.dual.diagonal, sizes**2, rank, settings.n_threads)
        if features is not None:
            break
        if is_last_try:
            return 0
        steps = most_steps if rank == most_rank else 2 * steps
    # A factor's later columns are tiny in most rows, and that makes no row far.
    design = PreconditionedDesign.of(
        centred(features)[0], True, norm_bound(C) if sizes.max() > 1 else 0
    )
    fit, dual = max_margin(design, signs, C, settings.tol, exact=False).fit, smo.dual
    before, value_before = dual.beta.copy(), dual.beta @ (signs + dual.neg_grad)
    smo.restart_from(signs * fit.multipliers)
    if dual.beta @ (signs + dual.neg_grad) < value_before - 1e-6 * abs(value_before):
        smo.restart_from(before)  # under the true kernel, the dual objective got worse
    smo.run(min(most_steps, smo.n_steps + _POLISHING_STEPS))
    return fit.n_iter


def _solve_shortened(
    problem: QuadraticProgram, settings: Settings, sizes: Floats, methods: list[Method]
) -> Solution | None:
    """Shorten the farthest feature vectors until their scores keep some digits.

    Such a row only confines w to a half-space. Its length matters by its multiplier's share of
    the total, so return None unless that is tiny.
    """
    factors, signs = (_MOST_SIZE / sizes).clip(max=1), problem.signs
    smo = Decomposition(problem._replace(gram=problem.gram.scaled(factors)), settings)
    far = np.flatnonzero(factors < 1)
    try:
        found = _solve_dual(smo, sizes * factors, methods)
    except Inseparable as proof:
        if proof.weights[far].sum() > 1 / FAR:
            return None
        raise Inseparable(proof.weights * factors, signs) from None
    beta, needed = found.beta, 2 + abs(found.bias)  # of a score before the bias
    if np.abs(beta[far]).sum() * needed > np.abs(beta).sum() / FAR:
        return None
    for _ in range(MOST_PROJECTIONS):  # so that each is outside its margin at full length too
        slacks = needed - signs[far] * smo.scores(beta, far)
        if slacks.max() <= 0:
            return found._replace(beta=beta * factors)
        row = far[slacks.argmax()]
        beta[row] += signs[row] * (slacks.max() + needed) / smo.dual.diagonal[row]
    return None


def _solve_linear(problem: QuadraticProgram, settings: Settings, methods: list[Method]) -> Solution:
    """The gap is taken from w itself: the Gram matrix may have rounded small columns away."""
    gram, signs, C, _ = problem
    features, centre = centred(gram.points[gram.rows])
    moved = Gram(gram.source, frozen(features), np.arange(len(signs), dtype=np.int64))
    smo = Decomposition(problem._replace(gram=moved), settings)
    if "smo" in methods:
        smo.run(settings.max_iter or math.inf, _switching_work(len(signs), min(features.shape)))

    def solution(beta: Floats, w: Floats, n_iter: int) -> Solution:
        dual = smo.dual._replace(beta=beta, neg_grad=signs - features @ w)
        (up_max, low_min), norm = gradient_extremes(dual), math.hypot(*w)
        bias, margin = _bias(dual) - float(w @ centre), 1 / norm if norm else math.inf
        return Solution(beta, bias, w, margin, max(up_max - low_min, 0), n_iter)

    found = solution(smo.dual.beta, smo.dual.beta @ features, smo.n_steps)
    if found.gap <= settings.tol or smo.n_steps == settings.max_iter:
        return found
    design, origin = PreconditionedDesign.about_centre(gram.points[gram.rows], norm_bound(C))
    best = w, bias, fit = max_margin(design, signs, C, settings.tol, exact=True)
    found = solution(signs * fit.multipliers, w, smo.n_steps + fit.n_iter)
    if design.far is None:
        return found._replace(gap=max(found.gap, fit.residual))
    # With far rows the duality gap decides, on the scores that `predict` would compute.
    bias -= float(w @ origin)
    scores = plane_scores(
        frozen(gram.points[gram.rows]), w[np.newaxis], np.array([bias]), 1, silent
    )
    gap, is_near = best.check_gap(signs * scores[:, 0], C, settings.tol)
    sizes = row_sizes(design.far.features, design.far.bulk)
    refusal = None if is_near else cancellation_error(fit.multipliers, sizes, gram.rows)
    return found._replace(bias=bias, gap=gap, refusal=refusal)


def _raise_if_inseparable(smo: Decomposition) -> None:
    """Diverging multipliers, normalised, give the nearest points of the classes' convex hulls."""
    dual, signs = smo.dual, smo.problem.signs
    if smo.unbounded_pair:
        beta = np.zeros(len(signs))
        beta[smo.unbounded_pair] = signs[smo.unbounded_pair]
        smo.restart_from(beta)
    elif dual.neg_grad[signs > 0].max() - dual.neg_grad[signs < 0].min() < 2 - smo.gap_error:
        return  # the classes' scores do not overlap
    total, lengths = np.abs(dual.beta).sum() / 2, np.sqrt(np.abs(dual.diagonal))
    # A far row that takes no part must not make the others look close.
    largest = min(lengths.max(), 16 * np.abs(dual.beta / total) @ lengths) ** 2
    squared_distance = (dual.beta / total) @ (signs - dual.neg_grad) / total
    if not squared_distance >= -1e-6 * largest:
        raise ValueError("The kernel is not positive semi-definite, so C must be finite.")
    if squared_distance <= _TOUCHING * largest:
        raise Inseparable(np.abs(dual.beta), signs)


def _bias(dual: Dual, sizes: Floats | None = None) -> float:
    """At a free variable, `neg_grad` is b. With none, take the middle of the feasible range."""
    free = (dual.lower < dual.beta) & (dual.beta < dual.upper)
    if sizes is not None and (free & (sizes == 1)).any():  # far rows have the most rounding error
        free &= sizes == 1
    return float(dual.neg_grad[free].mean()) if free.any() else sum(gradient_extremes(dual)) / 2
