"""One binary SVM.

Descent on the dual is fastest when the problem is well conditioned. When it has taken as long as
the interior-point method would, that method takes over, on the rows themselves for the linear
kernel and otherwise on a factor of the Gram matrix.
"""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Floats, frozen
from cs233fast._core.parallel.progress import silent
from cs233fast._kernels.gram.factor import low_rank_factor
from cs233fast._kernels.gram.formula import LINEAR
from cs233fast._kernels.gram.sources import FormulaSource, Gram
from cs233fast._kernels.linear.cancellation import allowed_gap, cancellation_error
from cs233fast._kernels.linear.scores import plane_scores
from cs233fast._kernels.svm.descent import Descent, Settings, extreme_wishes
from cs233fast._kernels.svm.design import Design, centred
from cs233fast._kernels.svm.margins import best_plane, longest_weights
from cs233fast._kernels.svm.outliers import FAR, length_sizes, row_sizes
from cs233fast._kernels.svm.reduction import work_estimate
from cs233fast._kernels.svm.rounding import MOST_PROJECTIONS, duality_gap
from cs233fast._kernels.svm.separation import Inseparable
from cs233fast._kernels.svm.working_set import Dual

_MOST_FACTOR_BYTES = 256 << 20
_POLISHING_STEPS = 10**6
_MOST_SIZE = 2.0**28  # of a feature vector, over the ordinary ones
_TOUCHING = 1e-13  # a squared distance between hulls, over the largest kernel value


class Solution(NamedTuple):
    signed: Floats
    bias: float
    weights: Floats | None  # for the linear kernel
    margin: float
    gap: float
    n_iter: int
    refusal: ValueError | None = None  # if far rows keep it from the optimum


def solve(gram: Gram, signs: Floats, limits: Floats, settings: Settings) -> Solution:
    """Solve for rows with labels `signs` and a C each, or raise Inseparable."""
    if isinstance(gram.source, FormulaSource) and gram.source.formula.kind == LINEAR:
        return _solve_linear(gram, signs, limits, settings)
    descent = Descent(gram, signs, limits, settings)
    sizes = length_sizes(descent.dual.diagonal, longest_weights(limits))
    shortens = sizes.max() > _MOST_SIZE
    if shortens and (found := _solve_shortened(gram, signs, limits, sizes, settings)):
        return found
    found = _solve_dual(descent, gram, signs, limits, sizes, settings)
    if found.gap <= settings.tol or sizes.max() == 1 or descent.n_steps == settings.max_iter:
        return found
    every, multipliers = np.arange(len(signs), dtype=np.int64), np.abs(found.signed)
    scores = sum(descent.scores(found.signed * (signs == side), every) for side in (1, -1))
    margins, allowed = signs * (scores + found.bias), allowed_gap(settings.tol)
    gap = duality_gap(margins, limits, multipliers, abs(float(found.signed @ scores)), allowed)
    if not gap <= allowed or (shortens and not found.gap < 1):
        raise cancellation_error(multipliers, sizes, gram.rows)
    return found


def _solve_dual(
    descent: Descent, gram: Gram, signs: Floats, limits: Floats, sizes: Floats, settings: Settings
) -> Solution:
    n_iter, dual = _descend_or_jump(descent, gram, signs, limits, sizes, settings), descent.dual
    if limits[0] == math.inf and not descent.is_optimal:
        _raise_if_inseparable(descent, signs)
    squared_length = float(dual.signed @ (signs - dual.wishes))
    margin = 1 / math.sqrt(squared_length) if squared_length > 0 else math.inf
    gap, bias = max(descent.gap, descent.noise), _bias(dual, sizes)
    return Solution(dual.signed, bias, None, margin, gap, descent.n_steps + n_iter)


def _solve_shortened(
    gram: Gram, signs: Floats, limits: Floats, sizes: Floats, settings: Settings
) -> Solution | None:
    """Shorten the farthest feature vectors until their scores keep some digits.

    Such a row only asks that w lie in a half-space. Its length matters by its multiplier's share of
    the total, so return None unless that is tiny.
    """
    factors = (_MOST_SIZE / sizes).clip(max=1)
    short, far = gram.scaled(factors), np.flatnonzero(factors < 1)
    descent = Descent(short, signs, limits, settings)
    try:
        found = _solve_dual(descent, short, signs, limits, sizes * factors, settings)
    except Inseparable as proof:
        if proof.weights[far].sum() > 1 / FAR:
            return None
        raise Inseparable(proof.weights * factors, signs) from None
    signed, needed = found.signed, 2 + abs(found.bias)  # of a score before the bias
    if np.abs(signed[far]).sum() * needed > np.abs(signed).sum() / FAR:
        return None
    for _ in range(MOST_PROJECTIONS):  # so that each is outside its margin at full length too
        deficits = needed - signs[far] * descent.scores(signed, far)
        if deficits.max() <= 0:
            return found._replace(signed=signed * factors)
        row = far[deficits.argmax()]
        signed[row] += signs[row] * (deficits.max() + needed) / descent.dual.diagonal[row]
    return None


def _descend_or_jump(
    descent: Descent, gram: Gram, signs: Floats, limits: Floats, sizes: Floats, settings: Settings
) -> int:
    """Each time the steps double, try for an affordable factor. Return its iterations."""
    n_rows = len(signs)
    steps, most_steps = 10 * n_rows + 1000, settings.max_iter or max(10**8, 1000 * n_rows)
    most_rank = min(_MOST_FACTOR_BYTES // (8 * n_rows), n_rows)
    while True:
        descent.run(min(steps, most_steps))
        if descent.is_optimal or descent.unbounded_pair or descent.n_steps >= most_steps:
            return 0
        rank = _affordable_rank(n_rows, most_rank, math.inf if descent.is_stuck else descent.work)
        features = low_rank_factor(gram, descent.dual.diagonal, sizes**2, rank, settings.n_threads)
        if features is not None:
            # A factor's later columns are tiny in most rows, and that makes no row far.
            longest = longest_weights(limits) if sizes.max() > 1 else 0
            design = Design.of(centred(features)[0], True, longest)
            n_iter = _jump(descent, design, signs, limits, settings.tol)
            descent.run(min(most_steps, descent.n_steps + _POLISHING_STEPS))
            return n_iter
        if descent.is_stuck:
            return 0
        steps = most_steps if rank == most_rank else 2 * steps


def _solve_linear(gram: Gram, signs: Floats, limits: Floats, settings: Settings) -> Solution:
    """The gap is taken from the weights themselves: the Gram matrix may have lost small columns."""
    features, centre = centred(gram.points[gram.rows])
    n_rows, depth = features.shape
    descent = Descent(
        Gram(gram.source, frozen(features), np.arange(n_rows, dtype=np.int64)),
        signs,
        limits,
        settings,
    )
    descent.run(
        settings.max_iter or math.inf, work_estimate(n_rows, min(depth, n_rows), guessed=False) / 2
    )

    def solution(signed: Floats, w: Floats, n_iter: int) -> Solution:
        dual = descent.dual._replace(signed=signed, wishes=signs - features @ w)
        (top, bottom), length = extreme_wishes(dual), math.hypot(*w)
        margin = 1 / length if length else math.inf
        return Solution(
            signed, _bias(dual) - float(w @ centre), w, margin, max(top - bottom, 0), n_iter
        )

    found = solution(descent.dual.signed, descent.dual.signed @ features, descent.n_steps)
    if found.gap <= settings.tol or descent.n_steps == settings.max_iter:
        return found
    design, origin = Design.about_centre(gram.points[gram.rows], longest_weights(limits))
    best = w, bias, fit = best_plane(design, signs, limits, settings.tol, exact=True)
    found = solution(signs * fit.multipliers, w, descent.n_steps + fit.n_iter)
    if design.far is None:
        return found._replace(gap=max(found.gap, fit.imbalance))
    # A far row's gradient is rounding, so the duality gap must judge, on the scores as predicted.
    bias -= float(w @ origin)
    scores = plane_scores(
        frozen(gram.points[gram.rows]), w[np.newaxis], np.array([bias]), 1, silent
    )
    gap, is_near = best.judged(signs * scores[:, 0], limits, settings.tol)
    sizes = row_sizes(design.far.features, design.far.bulk)
    refusal = None if is_near else cancellation_error(fit.multipliers, sizes, gram.rows)
    return found._replace(bias=bias, gap=gap, refusal=refusal)


def _affordable_rank(n_rows: int, rank: int, work: float) -> int:
    while rank and work_estimate(n_rows, rank, guessed=False) > 2 * work:
        rank = rank * 3 // 4
    return rank


def _jump(descent: Descent, design: Design, signs: Floats, limits: Floats, tol: float) -> int:
    """Move to the optimum for these features, unless the true kernel rates it lower."""
    dual = descent.dual
    _, multipliers, n_iter, _ = best_plane(design, signs, limits, tol, exact=False).fit
    before, value_before = dual.signed.copy(), dual.signed @ (signs + dual.wishes)
    descent.restart_from(signs * multipliers)
    if dual.signed @ (signs + dual.wishes) < value_before - 1e-6 * abs(value_before):
        descent.restart_from(before)
    return n_iter


def _raise_if_inseparable(descent: Descent, signs: Floats) -> None:
    """Multipliers that have run away, scaled down, weigh the nearest points of the two hulls."""
    dual = descent.dual
    if descent.unbounded_pair:
        signed = np.zeros(len(signs))
        signed[descent.unbounded_pair] = signs[descent.unbounded_pair]
        descent.restart_from(signed)
    elif dual.wishes[signs > 0].max() - dual.wishes[signs < 0].min() < 2 - descent.noise:
        return  # the classes' scores do not overlap
    total, lengths = np.abs(dual.signed).sum() / 2, np.sqrt(np.abs(dual.diagonal))
    # A far row that takes no part must not make the others look close.
    largest = min(lengths.max(), 16 * np.abs(dual.signed / total) @ lengths) ** 2
    squared_distance = (dual.signed / total) @ (signs - dual.wishes) / total
    if not squared_distance >= -1e-6 * largest:
        raise ValueError("The kernel is not positive semi-definite, so C must be finite.")
    if squared_distance <= _TOUCHING * largest:
        raise Inseparable(np.abs(dual.signed), signs)


def _bias(dual: Dual, sizes: Floats | None = None) -> float:
    """Rows between their bounds fix the bias. With none, take the middle of what is allowed."""
    free = (dual.lows < dual.signed) & (dual.signed < dual.highs)
    if sizes is not None and (free & (sizes == 1)).any():  # far rows' wishes are the noisiest
        free &= sizes == 1
    return float(dual.wishes[free].mean()) if free.any() else sum(extreme_wishes(dual)) / 2
