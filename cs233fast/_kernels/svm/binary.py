"""One binary C-SVC (Cortes and Vapnik, 1995), where x is a row's feature vector under the kernel:

    minimise ½ |w|² + sum(C * max(0, 1 - y (w·x + b))).

Its dual is a `QuadraticProgram`, and w = sum(beta * x). An infinite C is the hard margin. A
regression has the loss of `tube` instead. `sizes` say how far each row is, as `outliers` defines
it; in most data they are all 1.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Floats
from cs233fast._core.data.sparse import table_of
from cs233fast._core.data.tables import Dense
from cs233fast._kernels.gram.factor import low_rank_factor
from cs233fast._kernels.gram.general import formula_gram
from cs233fast._kernels.gram.matrix import Gram, ScaledGram
from cs233fast._kernels.linalg.far_rows import far_row_error
from cs233fast._kernels.linear.cancellation import allowed_gap, cancellation_error
from cs233fast._kernels.svm.decomposition import (
    Decomposition,
    QuadraticProgram,
    Settings,
    gradient_extremes,
)
from cs233fast._kernels.svm.design import (
    MOST_FILLED_VALUES,
    PreconditionedDesign,
    about_centre,
    centred,
    precondition,
)
from cs233fast._kernels.svm.loss import Loss, norm_bound
from cs233fast._kernels.svm.margins import Optimum, max_margin
from cs233fast._kernels.svm.outliers import FAR, MOST_PROJECTIONS, length_sizes
from cs233fast._kernels.svm.reduction import work_estimate
from cs233fast._kernels.svm.separation import Inseparable
from cs233fast._kernels.svm.tube import Tube
from cs233fast._kernels.svm.working_set import Dual

Method = Literal[
    "small_pairs", "rescaled_outliers", "smo", "interior_on_rows", "interior_on_factor"
]

_MOST_SMALL_ROWS = 256  # in a pair
_MOST_FACTOR_BYTES = 256 << 20
_POLISHING_STEPS = 10**6
_MOST_SIZE = 2.0**28  # of a feature vector, over the ordinary ones
_TOUCHING = 1e-13  # a squared distance between hulls, over the largest kernel value


class Solution(NamedTuple):
    beta: Floats
    bias: float
    weights: Floats | None  # for the linear kernel
    margin: float
    gap: float  # the KKT violation; with far rows and a linear kernel, the relative duality gap
    n_iter: int
    refusal: ValueError | None = None  # if far rows keep it from the optimum
    sigmoid: tuple[float, ...] = ()  # the slope and offset of Platt's fit, if that was made


def choose_methods(gram: Gram, counts: list[int], C: Floats, cache_bytes: int) -> list[Method]:
    """Name the methods for classes with these `counts` of rows. `solve` fixes their order.

    SMO is fastest when the problem is well conditioned, and `small_pairs` runs it on many pairs at
    once. The interior-point method takes over after `_switching_work`. It needs explicit features:
    the rows themselves, or a low-rank factor of the Gram matrix. In pairs with feature vectors
    so long that rounding would swamp their scores, "rescaled_outliers" first scales those down.
    """
    if gram.is_linear:
        return ["smo", "interior_on_rows"]
    methods: list[Method] = []
    small = sum(sorted(counts)[-2:]) <= _MOST_SMALL_ROWS and 8 * len(C) ** 2 <= cache_bytes
    if small and len(counts) > 2 and gram.formula is not None and C.max() < math.inf:
        methods.append("small_pairs")
    squared_lengths = np.abs(gram.diagonal())
    if squared_lengths.max() / _MOST_SIZE**2 > squared_lengths.min():
        methods.append("rescaled_outliers")
    return [*methods, "smo", "interior_on_factor"]


def _switching_work(n_rows: int, rank: int) -> float:
    """SMO may spend half of what the interior-point method would."""
    return work_estimate(n_rows, rank, rank, guessed=False) / 2


def solve(problem: QuadraticProgram, settings: Settings, methods: list[Method]) -> Solution:
    """Return the optimum, or raise Inseparable."""
    if "interior_on_rows" in methods:
        return _solve_linear(problem, settings, methods)
    smo, squared_lengths = Decomposition(problem, settings), problem.gram.diagonal()
    if squared_lengths.max() <= FAR * squared_lengths.min():
        return _solve_dual(smo, np.ones(len(problem.C)), methods)
    sizes = length_sizes(squared_lengths, norm_bound(problem.C))
    if problem.epsilon is not None:
        return _regress_beside_far_rows(smo, sizes, methods)
    rescales = "rescaled_outliers" in methods and sizes.max() > _MOST_SIZE
    if rescales and (found := _solve_rescaled(problem, settings, sizes, methods)):
        return found
    found = _solve_dual(smo, sizes, methods)
    if found.gap <= settings.tol or sizes.max() == 1 or smo.n_steps == settings.max_iter:
        return found
    if not _has_small_duality_gap(smo, found) or (rescales and not found.gap < 1):
        raise cancellation_error(np.abs(found.beta), sizes, problem.gram.rows)
    return found


def _regress_beside_far_rows(smo: Decomposition, sizes: Floats, methods: list[Method]) -> Solution:
    """The fit must pass through such a row, so it cannot be scaled down."""
    if sizes.max() <= _MOST_SIZE:
        found, settings = _solve_dual(smo, np.ones(len(sizes)), methods), smo.settings
        if found.gap <= settings.tol or sizes.max() == 1 or smo.n_steps == settings.max_iter:
            return found
    raise far_row_error(smo.problem.gram.rows[sizes.argmax()], "the kernel")


def _solve_dual(smo: Decomposition, sizes: Floats, methods: list[Method]) -> Solution:
    dual, n_iter = smo.dual, _run_methods(smo, sizes, methods)
    if smo.problem.C[0] == math.inf and not smo.is_optimal:
        _raise_if_inseparable(smo)
    squared_norm = float(dual.beta @ (smo.problem.signs - dual.neg_grad))
    margin = 1 / math.sqrt(squared_norm) if squared_norm > 0 else math.inf
    gap = max(smo.gap, smo.gap_error)
    return Solution(dual.beta, _bias(dual, sizes), None, margin, gap, smo.n_steps + n_iter)


def _run_methods(smo: Decomposition, sizes: Floats, methods: list[Method]) -> int:
    """Run SMO. Each time its steps double, try a pivoted Cholesky factor of the Gram matrix.

    Its rank is the largest at which the interior-point method costs twice SMO's work so far. That
    method finds multipliers for SMO to polish with the true kernel. Return its iterations.
    """
    (gram, signs, C, _), settings, n_rows = smo.problem, smo.settings, len(sizes)
    steps: float = 10 * n_rows + 1000
    most_steps = settings.most_steps(max(10**8, 1000 * n_rows))
    most_rank = min(_MOST_FACTOR_BYTES // (8 * n_rows), n_rows) * ("interior_on_factor" in methods)
    gap = float(np.ptp(signs))
    while True:
        smo.run(min(steps, most_steps) if "smo" in methods else 0)
        if smo.is_optimal or smo.unbounded_pair or smo.n_steps >= most_steps:
            return 0
        rank, is_last_try = most_rank, smo.is_stuck or "smo" not in methods
        earlier_gap, gap = gap, smo.gap
        if not is_last_try and gap * (gap / earlier_gap) ** 2 <= settings.tol:  # it will soon end
            steps *= 2
            continue
        while rank and not is_last_try and _switching_work(n_rows, rank) > smo.work:
            rank = rank * 3 // 4
        features = low_rank_factor(gram, sizes**2, rank, settings.n_threads)
        if features is not None:
            break
        if is_last_try:
            return 0
        steps = most_steps if rank == most_rank else 2 * steps
    # A factor's later columns are tiny in most rows, and that makes no row far.
    design = precondition(centred(features)[0], True, norm_bound(C) if sizes.max() > 1 else 0)
    (_, _, fit), beta = _by_interior_point(design, smo.problem, settings.tol, exact=False)

    def value(dual: Dual) -> float:
        return float(dual.beta @ (signs + dual.neg_grad - 2 * dual.epsilon * np.sign(dual.beta)))

    before, value_before = smo.dual.beta.copy(), value(smo.dual)
    smo.restart_from(beta)
    if value(smo.dual) < value_before - 1e-6 * abs(value_before):
        smo.restart_from(before)  # under the true kernel, the dual objective got worse
    smo.run(min(most_steps, smo.n_steps + _POLISHING_STEPS))
    return fit.n_iter


def _by_interior_point(
    design: PreconditionedDesign, problem: QuadraticProgram, tol: float, exact: bool
) -> tuple[Optimum, Floats]:
    """Also return beta."""
    _, y, C, epsilon = problem
    if epsilon is None:
        best = max_margin(design, Loss(y, C), tol, exact)
        return best, y * best.fit.multipliers
    tube = Tube.of(y, C, epsilon)
    fit = tube.solve(design, tol / tube.unit)
    return Optimum(*design.coefficients(fit.v), fit._replace(residual=0.0)), fit.multipliers


def _solve_rescaled(
    problem: QuadraticProgram, settings: Settings, sizes: Floats, methods: list[Method]
) -> Solution | None:
    """Scale down the longest feature vectors until their scores keep some digits.

    Such a row only confines w to a half-space. Its length matters by its multiplier's share of
    the total, so return None unless that is tiny.
    """
    factors, signs = (_MOST_SIZE / sizes).clip(max=1), problem.signs
    smo = Decomposition(problem._replace(gram=ScaledGram(problem.gram, factors)), settings)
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


def _has_small_duality_gap(smo: Decomposition, found: Solution) -> bool:
    """A far row's gradient is mostly rounding error, so this gap decides instead."""
    (_, signs, C, _), allowed = smo.problem, allowed_gap(smo.settings.tol)
    scores = sum(smo.scores(found.beta * (signs == side)) for side in (1, -1))
    norm = np.sqrt([abs(found.beta @ scores)])  # all that the gap needs of w
    margins = signs * (scores + found.bias)
    return Loss(signs, C).gap(norm, margins, np.abs(found.beta), allowed) <= allowed


def _solve_linear(problem: QuadraticProgram, settings: Settings, methods: list[Method]) -> Solution:
    """Solve about the rows' centre, so that an offset does no harm. The bias absorbs the move.

    The gap is taken from w itself: the Gram matrix may have rounded small columns away.
    """
    gram, signs, C, epsilon = problem
    rows = gram.points[gram.rows]
    moved, centre = centred(rows)
    features, loss = moved.stored(), Loss(signs, C)
    smo = Decomposition(problem._replace(gram=formula_gram(features, gram.formula)), settings)
    used = (
        table_of(rows).used_columns() if moved.is_sparse else np.arange(len(centre), dtype=np.int64)
    )
    # The interior-point method fills sparse rows in, so it is only for those that are small.
    if smo_alone := moved.is_sparse and not 0 < len(signs) * len(used) <= MOST_FILLED_VALUES:
        _solve_dual(smo, np.ones(len(signs)), ["smo"])
    elif "smo" in methods:
        smo.run(
            settings.most_steps(math.inf), _switching_work(len(signs), min(len(signs), len(used)))
        )

    def solution(beta: Floats, w: Floats, n_iter: int) -> Solution:
        dual = smo.dual._replace(beta=beta, neg_grad=signs - features @ w)
        (up_max, low_min), norm = gradient_extremes(dual), math.hypot(*w)
        bias, margin = _bias(dual) - float(w @ centre), 1 / norm if norm else math.inf
        return Solution(beta, bias, w, margin, max(up_max - low_min, 0), n_iter)

    found = solution(smo.dual.beta, smo.dual.beta @ features, smo.n_steps)
    if found.gap <= settings.tol or smo.n_steps == settings.max_iter or smo_alone:
        return found
    rows = np.ascontiguousarray(table_of(rows).dense_columns(used)) if moved.is_sparse else rows
    design, origin = about_centre(rows, norm_bound(C) if epsilon is None else 0)
    best, beta = _by_interior_point(design, problem, settings.tol, exact=True)
    (w, bias, fit), weights = best, np.zeros(len(centre))
    weights[used] = w
    found = solution(beta, weights, smo.n_steps + fit.n_iter)
    if design.far is None:
        return found._replace(gap=max(found.gap, fit.residual))
    # With far rows the duality gap decides, on the scores that `predict` would compute.
    bias -= float(w @ origin)
    scores = Dense(rows).scores(w[np.newaxis], np.array([bias]), 1)
    gap, is_near = best.check_gap(loss, signs * scores[:, 0], settings.tol)
    refusal = None if is_near else design.far.refusal(fit.multipliers, gram.rows)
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
    lower, upper, _, beta, neg_grad, epsilon = dual
    free = np.flatnonzero((lower < beta) & (beta < upper))
    free = free[beta[free] != 0] if epsilon else free
    if sizes is not None and (near := sizes[free] == 1).any():  # far rows have the most rounding
        free = free[near]
    if not len(free):
        return sum(gradient_extremes(dual)) / 2
    return float((neg_grad[free] - epsilon * np.sign(beta[free])).sum()) / len(free)
