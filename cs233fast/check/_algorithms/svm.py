"""An SVM is optimal when its multipliers and margins meet the KKT conditions.

Where there are several optima, any will do.
"""

import itertools
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import lsq_linear

import cs233fast
from cs233fast.check._algorithms.kernels import Kernel, gram_matrix, settings_for
from cs233fast.check._engine.convergence import judge_descent
from cs233fast.check._engine.data import (
    Data,
    is_scikit_learns,
    linear_scores,
    one_vs_rest,
    predicts_linearly,
    ran_out,
    read_coefficients,
    with_intercept_column,
)
from cs233fast.check._engine.fast_paths import MODERATE, LargeFit, Path, Paths
from cs233fast.check._engine.findings import (
    EARLY_STOP,
    EPSILON,
    Array,
    Finding,
    Findings,
    Undecided,
    converging,
    freedom,
    holds_for_all,
    measured,
    relative,
)
from cs233fast.check._engine.objective import NEWTON, Loss, Objective, judge_optimum
from cs233fast.check._engine.results import arrays, indices, linear_model, numbers
from cs233fast.check._engine.subject import Subject, Trial, has_two_classes

BOUNDS = "the multipliers lie between 0 and C"
_BALANCE = "the multipliers of the two classes balance"
KKT = "the margins meet the KKT conditions"
_WEIGHTS = "coef_ is the weighted sum of the support vectors"
_GAP = "the duality gap is closed"
_NEAR_MARGIN = 1e-2
_NEAR_OPTIMUM = 1e-3  # of the objective
_SCORES = "the scores, less the bias, are the reference's"
ANOTHER_OPTIMUM = "another of several optima"
_NEARLY_THERE = 0.1  # of the dual objective


def _judge_dual(
    signs: Array, alphas: Array, bounds: Array, margins: Array, tol: float, near: float = 0
) -> Findings:
    """`bounds` are upper bounds. A QP solver leaves multipliers a share `near` away from one."""
    size = alphas.max(initial=0)
    outside = np.maximum(-alphas, alphas - bounds).clip(0)
    yield measured(BOUNDS, relative(outside, size), 4 * EPSILON)
    yield measured(_BALANCE, relative(signs @ alphas, np.abs(alphas).sum()), 1e-8)
    short = np.where(alphas < bounds * (1 - 4 * EPSILON) - near * size, 1 - margins, 0).clip(0)
    over = np.where(alphas > near * size, margins - 1, 0).clip(0)
    tight = max(tol, 1e-6)
    yield measured(KKT, max(short.max(), over.max()), tight, _NEAR_MARGIN, EARLY_STOP)

    costs = np.where(np.isfinite(bounds), bounds, size)
    losses = costs * (1 - margins).clip(0)
    gap, dual = losses.sum() + alphas @ (margins - 1), alphas.sum() - alphas @ margins / 2
    # Each row that is off by tol adds at most its cost times tol.
    per_tol = costs[(alphas > 0) | (margins < 1)].sum() / abs(dual)
    limit = max(_NEAR_MARGIN * per_tol, _NEAR_OPTIMUM)
    yield measured(_GAP, relative(gap, abs(dual)), tight * per_tol, limit, EARLY_STOP)


def _verify_svc(model: Any, data: Data) -> Findings:
    data.require_size(model.shape_fit_[0])
    codes, n_classes = data.codes(model.classes_), len(model.classes_)
    bounds = data.weights * data.class_weights(model, weighted=not is_scikit_learns(model))[codes]
    bounds = np.where(bounds > 0, bounds * model.C, 0)
    support = indices(model.support_, "support_", data.n_rows, None)
    pairs = list(itertools.combinations(range(n_classes), 2))
    flip = -1 if n_classes == 2 else 1  # the first class of a pair is positive, unless it is alone
    dual_coef = flip * numbers(model.dual_coef_, "dual_coef_", n_classes - 1, len(support))
    biases = flip * numbers(model.intercept_, "intercept_", len(pairs))
    kernel, sample = Kernel(model, data), data.sample()
    if kernel.is_formula:
        shape = len(support), data.X.shape[1]
        vectors = numbers(model.support_vectors_, "support_vectors_", *shape)
        claim, kept = "support_vectors_ are rows of X", np.flatnonzero(data.weights)
        finding = _are_rows(claim, vectors, data.X[support])
        if finding.verdict == "wrong" and is_scikit_learns(model) and support.max() < len(kept):
            support, finding = kept[support], _are_rows(claim, vectors, data.X[kept[support]])
            yield freedom(claim, "support_ passing over the rows of weight zero")
        yield finding
    if model.kernel == "linear":
        coef = flip * numbers(model.coef_, "coef_", len(pairs), data.X.shape[1])

    wins = np.zeros((len(sample), n_classes))
    for pair, (first, second) in enumerate(pairs):
        signed = np.zeros(data.n_rows)
        for own, other in ((first, second - 1), (second, first)):
            members = codes[support] == own
            signed[support[members]] = dual_coef[other, members]
        in_pair = (codes == first) | (codes == second)
        rows = np.flatnonzero(in_pair & ((bounds > 0) | (signed != 0)))
        asked, used = np.r_[rows, sample], np.flatnonzero(signed)
        if model.kernel == "linear":
            centred = data.X[used] - data.centre
            size = np.abs(signed).sum() * np.abs(centred).max(axis=0, initial=0)
            if is_scikit_learns(model):  # it adds up the rows as they are
                size += 1e-6 * np.abs(signed[used]) @ np.abs(data.X[used])
            yield measured(_WEIGHTS, relative(signed[used] @ centred - coef[pair], size), 1e-8)
            scores, sizes = linear_scores(data.X[asked], coef[[pair]], biases[[pair]])
        else:
            scores, sizes = kernel.sums(asked, used, signed[used, None])
            scores += biases[pair]
        rounding = 4 * EPSILON * sizes.max()
        if rounding > _NEAR_MARGIN:
            raise Undecided("the scores are sums that cancel to less than their rounding")
        signs = np.where(codes[rows] == first, 1.0, -1.0)
        margins = signs * scores[: len(rows), 0]
        alphas, tol = signs * signed[rows], model.tol + rounding
        yield from _judge_dual(signs, alphas, bounds[rows], margins, tol)
        wins[:, first] += scores[len(rows) :, 0] > 1e-6 + rounding
        wins[:, second] += scores[len(rows) :, 0] < -1e-6 - rounding
    chosen, too_close = data.predicted(model, sample, model.classes_), len(pairs) - wins.sum(axis=1)
    beaten = wins[np.arange(len(sample)), chosen] + too_close < wins.max(axis=1)
    yield holds_for_all("predict gives the class that wins the most pairs", beaten)


def _are_rows(claim: str, vectors: Array, rows: Array) -> Finding:
    return measured(claim, relative(vectors - rows, np.abs(rows).max(initial=0)))


def _hinge_objective(rows: Array, signs: Array, bounds: Array, squared: bool) -> Objective:
    """liblinear's: the bias is the weight of the last column, and is penalised like the others."""

    def loss(scores: Array) -> Loss:
        short = (1 - signs * scores[:, 0]).clip(0)
        slopes, curvatures = -2 * bounds * signs * short, 2 * bounds * (short > 0)
        return Loss(float(bounds @ short ** (1 + squared)), slopes[:, None], curvatures[:, None])

    return Objective(rows, np.ones(rows.shape[1]), loss)


def _verify_linear_svc(model: Any, data: Data) -> Findings:
    if model.penalty != "l2" or model.multi_class != "ovr":
        raise Undecided("only the L2 penalty, one class against the rest, is defined here")
    codes = data.codes(model.classes_)
    problems = one_vs_rest(codes, len(model.classes_)).T
    coef, biases = read_coefficients(model, data, len(problems))
    rows, solutions = with_intercept_column(model, data.X, coef, biases)
    class_weights, squared = data.class_weights(model)[codes], model.loss != "hinge"
    for signs, w in zip(problems, solutions, strict=True):
        weighted = (signs > 0) | (len(problems) == 1)
        bounds = model.C * data.weights * np.where(weighted, class_weights, 1)
        objective = _hinge_objective(rows, signs, bounds, squared)
        tight = min(max(model.tol, 1e-8), _NEAR_MARGIN)
        loose, params = max(_NEAR_OPTIMUM, 10 * tight), w[None]
        if is_scikit_learns(model) and not ran_out(model):
            loose = max(loose, objective.loose_tolerance(params))
        if squared:
            yield measured(NEWTON, objective.newton_gain(params), tight, loose, EARLY_STOP)
            continue
        share = 1.0  # the gap to multipliers of zero
        for band in tight * np.array([2, 20, 200]):
            if share > tight:
                gap = _hinge_gap(rows * signs[:, None], bounds, w, max(band, 1e-6))
                share = min(share, gap / objective.value(params))
        yield measured(_GAP, share, tight, loose, EARLY_STOP)
    yield predicts_linearly(model, data, coef, biases)


def _hinge_gap(rows: Array, bounds: Array, w: Array, band: float) -> float:
    """The model keeps no multipliers, so find the best for the rows within `band` of the margin."""
    margins = rows @ w
    alphas = np.where(margins < 1 - band, bounds, 0)
    free = (abs(margins - 1) <= band) & (bounds > 0)
    if free.any():
        # Equal rows share one multiplier, and each column is fitted in its own units.
        distinct, group = np.unique(rows[free], axis=0, return_inverse=True)
        totals, units = np.bincount(group.ravel(), bounds[free]), np.abs(rows).max(axis=0).clip(1)
        matrix, wanted = (distinct * totals[:, None] / units).T, (w - alphas @ rows) / units
        shares = lsq_linear(matrix, wanted, (0, 1), "bvls", tol=1e-14).x
        alphas[free] = bounds[free] * shares[group.ravel()]
    rounding = 64 * EPSILON * (alphas @ np.abs(rows))
    residual = (np.abs(w - alphas @ rows) - rounding).clip(0)
    return float(residual @ residual / 2 + bounds @ (1 - margins).clip(0) + alphas @ (margins - 1))


def _judge_multipliers(trial: Trial, X: Array, y: Array, kernel: Any, C: float) -> Findings:
    alphas, bias = arrays(trial.actual, multipliers=y.shape, bias=())
    gram = gram_matrix(kernel, X)
    bounds = C * np.asarray(trial.options.get("sample_weight", np.ones(len(X))), np.float64)
    scores, expected = gram @ (y * alphas), np.array(trial.expected[0])
    yield from _judge_dual(y, alphas, bounds, y * (scores + bias), 0, near=1e-4)
    deviation = relative(scores - gram @ (y * expected), 1)
    yield measured(_SCORES, deviation, 1e-4, 0.3, EARLY_STOP)
    if relative(alphas - expected, expected.max()) > 0.1 or abs(bias - trial.expected[1]) > 0.1:
        yield freedom(_SCORES, ANOTHER_OPTIMUM)


def _judge_primal(trial: Trial, X: Array, y: Array, C: float) -> Findings:
    found, best = (linear_model(each, X.shape[1]) for each in (trial.actual, trial.expected))
    claim, objective = "the coefficients are the reference's", _primal_objective(trial, X, y, C)
    yield judge_optimum(claim, objective, found, best, 1e-5, _NEAR_OPTIMUM)


def _primal_objective(trial: Trial, X: Array, y: Array, C: float) -> Objective:
    squared = trial.options.get("loss") != "hinge"
    return _hinge_objective(np.c_[X, np.ones(len(X))], y, np.full(len(X), C), squared)


def _dual_converging(trial: Trial, X: Array, y: Array, kernel: Any, C: float) -> Finding | None:
    """Its multipliers are feasible and nearly optimal, and its bias is no further off than they."""
    found = _judge_multipliers(trial, X, y, kernel, C)
    if any(each.verdict == "wrong" and each.claim in (BOUNDS, _BALANCE) for each in found):
        return None
    alphas, bias = arrays(trial.actual, multipliers=y.shape, bias=())
    signed, best, gram = y * alphas, y * np.array(trial.expected[0]), gram_matrix(kernel, X)
    reached, most = (y @ each - each @ gram @ each / 2 for each in (signed, best))
    if abs(bias - trial.expected[1]) > 3 * np.abs(gram @ (signed - best)).max():
        return None
    left = 1 - reached / most
    return converging(left) if left <= _NEARLY_THERE else None


def _dual_hazard(trial: Trial, C: float, **_: Any) -> str:
    alphas = np.array(trial.expected[0])
    free = (alphas > 1e-6 * alphas.max()) & (alphas < (1 - 1e-6) * C)
    return "" if free.any() else "no support vector on the margin"


def _primal_converging(trial: Trial, X: Array, y: Array, C: float) -> Finding | None:
    return judge_descent(trial, _primal_objective(trial, X, y, C), X=X, y=y, C=C)


def svm(X: Array, y: Array, kernel: Any, C: float, sample_weight: Any = None) -> Any:
    model = cs233fast.SVC(C=C, tol=1e-8, **settings_for(kernel)).fit(X, y, sample_weight)
    return np.bincount(model.support_, np.abs(model.dual_coef_[0]), len(X)), model.intercept_[0]


def linear_svm(X: Array, y: Array, C: float, **options: Any) -> Any:
    model = cs233fast.LinearSVC(C=C, tol=1e-8, max_iter=10**6, **options).fit(X, y)
    return model.coef_, model.intercept_


def fast_paths() -> Paths:
    yield Path("svm", "", svm, MODERATE, allowed=(ANOTHER_OPTIMUM,))
    for kernel in ("rbf", "linear"):
        yield LargeFit("svm", kernel, cs233fast.SVC(kernel=kernel), (3000, 20))
    yield LargeFit("svm", "small pairs", cs233fast.SVC(), (600, 20), 8)
    for loss in ("squared_hinge", "hinge"):
        yield Path("linear_svm", loss, linear_svm, MODERATE, options={"loss": loss}, n_cases=10)
        yield LargeFit("linear_svm", loss, cs233fast.LinearSVC(loss=loss), (3000, 30))


_subject = partial(
    Subject, labels="signs", rows=(4, 12), columns=(1, 4), least_rows=2, condition=has_two_classes
)
SUBJECTS = [
    _subject("svm", _judge_multipliers, hazard=_dual_hazard, converging=_dual_converging),
    _subject("linear_svm", _judge_primal, converging=_primal_converging, takes_steps=True),
]
DEFINITIONS = {"LinearSVC": _verify_linear_svc, "SVC": _verify_svc}
HARD_INPUTS = {
    "no support vector on the margin": "Every multiplier is 0 or C, so the usual formula for the "
    "bias has no row to work from. Take the middle of the interval that the KKT conditions leave.",
}
