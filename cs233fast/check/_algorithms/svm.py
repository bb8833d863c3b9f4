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
from cs233fast.check._engine.convergence import converging
from cs233fast.check._engine.fast_paths import MODERATE, LargeFit, Path, Paths
from cs233fast.check._engine.findings import EARLY_STOP, Claim, Finding, Findings, Undecided
from cs233fast.check._engine.fit import Fit
from cs233fast.check._engine.linear import LinearModel, linear_scores
from cs233fast.check._engine.numerics import EPSILON, Array, relative
from cs233fast.check._engine.objective import NEWTON, Loss, Objective
from cs233fast.check._engine.results import arrays, indices, linear_model
from cs233fast.check._engine.subject import HardInput, Subject, has_two_classes
from cs233fast.check._engine.trial import Trial

BOUNDS = Claim("the multipliers lie between 0 and C")
_BALANCE = Claim("the multipliers of the two classes balance")
KKT = Claim("the margins meet the KKT conditions")
_WEIGHTS = Claim("coef_ is the weighted sum of the support vectors")
_GAP = Claim("the duality gap is closed")
_NEAR_MARGIN = 1e-2
_NEAR_OPTIMUM = 1e-3  # of the objective
_SCORES = Claim("the scores, less the bias, are the reference's")
ANOTHER_OPTIMUM = "another of several optima"
_NEARLY_THERE = 0.1  # of the dual objective


def _judge_dual(
    signs: Array, alphas: Array, bounds: Array, margins: Array, tol: float, near: float = 0
) -> Findings:
    """`bounds` are upper bounds. A QP solver leaves multipliers a share `near` away from one."""
    size = alphas.max(initial=0)
    outside = np.maximum(-alphas, alphas - bounds).clip(0)
    yield BOUNDS.within(relative(outside, size), 4 * EPSILON)
    yield _BALANCE.within(relative(signs @ alphas, np.abs(alphas).sum()), 1e-8)
    short = np.where(alphas < bounds * (1 - 4 * EPSILON) - near * size, 1 - margins, 0).clip(0)
    over = np.where(alphas > near * size, margins - 1, 0).clip(0)
    tight = max(tol, 1e-6)
    yield KKT.within(max(short.max(), over.max()), tight, _NEAR_MARGIN, EARLY_STOP)

    costs = np.where(np.isfinite(bounds), bounds, size)
    losses = costs * (1 - margins).clip(0)
    gap, dual = losses.sum() + alphas @ (margins - 1), alphas.sum() - alphas @ margins / 2
    # Each row that is off by tol adds at most its cost times tol.
    per_tol = costs[(alphas > 0) | (margins < 1)].sum() / abs(dual)
    limit = max(_NEAR_MARGIN * per_tol, _NEAR_OPTIMUM)
    yield _GAP.within(relative(gap, abs(dual)), tight * per_tol, limit, EARLY_STOP)


def _verify_svc(fit: Fit) -> Findings:
    """One-vs-one: each pair of classes is a problem of its own."""
    model = fit.model
    fit.require_size(model.shape_fit_[0])
    codes, n_classes, sample = fit.codes, len(fit.classes), fit.sample
    bounds = fit.weights * fit.class_weights(by_count=fit.is_scikit_learns)
    bounds = np.where(bounds > 0, bounds * model.C, 0)
    support = indices(model.support_, "support_", fit.n_rows, None)
    pairs = list(itertools.combinations(range(n_classes), 2))
    flip = -1 if n_classes == 2 else 1  # the first class of a pair is positive, unless it is alone
    dual_coef = flip * fit.attribute("dual_coef_", n_classes - 1, len(support))
    biases, kernel = flip * fit.attribute("intercept_", len(pairs)), Kernel(fit)
    if kernel.is_formula:
        finding, kept = _judge_support_vectors(fit, support), np.flatnonzero(fit.weights)
        if finding.wrong and fit.is_scikit_learns and support.max() < len(kept):
            support, freedom = kept[support], "support_ passing over the rows of weight zero"
            finding = finding.or_up_to(freedom, _judge_support_vectors(fit, support))
        yield finding
    if model.kernel == "linear":
        coef = flip * fit.attribute("coef_", len(pairs), fit.X.shape[1])

    wins = np.zeros((len(sample), n_classes))
    for pair, (first, second) in enumerate(pairs):
        signed = np.zeros(fit.n_rows)
        for own, other in ((first, second - 1), (second, first)):
            members = codes[support] == own
            signed[support[members]] = dual_coef[other, members]
        in_pair = (codes == first) | (codes == second)
        rows = np.flatnonzero(in_pair & ((bounds > 0) | (signed != 0)))
        asked, used = np.r_[rows, sample], np.flatnonzero(signed)
        if model.kernel == "linear":
            centred = fit.X[used] - fit.centre
            size = np.abs(signed).sum() * np.abs(centred).max(axis=0, initial=0)
            if fit.is_scikit_learns:  # it adds up the rows as they are
                size += 1e-6 * np.abs(signed[used]) @ np.abs(fit.X[used])
            yield _WEIGHTS.within(relative(signed[used] @ centred - coef[pair], size), 1e-8)
            scores, sizes = linear_scores(fit.X[asked], coef[[pair]], biases[[pair]])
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
    chosen, too_close = fit.predicted(fit.classes), len(pairs) - wins.sum(axis=1)
    beaten = wins[np.arange(len(sample)), chosen] + too_close < wins.max(axis=1)
    yield Claim("predict gives the class that wins the most pairs").fails_for(beaten)


def _judge_support_vectors(fit: Fit, support: Array) -> Finding:
    rows = fit.X[support]
    errors = fit.attribute("support_vectors_", *rows.shape) - rows
    size = np.abs(rows).max(initial=0)
    return Claim("support_vectors_ are rows of X").within(relative(errors, size))


def hinge_objective(rows: Array, bounds: Array, goals: Array, squared: bool) -> Objective:
    """liblinear's: the bias is the weight of the last column, and is penalised like the others.

    A row, times its sign, loses by how far its score is short of its goal.
    """

    def loss(scores: Array) -> Loss:
        short = (goals - scores[:, 0]).clip(0)
        derivatives, curvatures = -2 * bounds * short, 2 * bounds * (short > 0)
        return Loss(
            float(bounds @ short ** (1 + squared)), derivatives[:, None], curvatures[:, None]
        )

    return Objective(rows, np.ones(rows.shape[1]), loss)


def _verify_linear_svc(fit: Fit) -> Findings:
    model = fit.model
    if model.multi_class != "ovr":
        raise Undecided("only one class against the rest is defined here")
    linear = LinearModel(fit, fit.signs)
    rows, solutions = linear.as_in_liblinear()
    class_weights, goals = fit.class_weights(), np.ones(fit.n_rows)
    for signs, w in zip(fit.signs.T, solutions, strict=True):
        weighted = (signs > 0) | (len(solutions) == 1)
        bounds = model.C * fit.weights * np.where(weighted, class_weights, 1)
        yield judge_hinges(fit, rows * signs[:, None], bounds, goals, w, model.loss != "hinge")
    yield linear.judge_predict()


def judge_hinges(
    fit: Fit, rows: Array, bounds: Array, goals: Array, w: Array, squared: bool
) -> Finding:
    objective = hinge_objective(rows, bounds, goals, squared)
    if getattr(fit.model, "penalty", "l2") == "l1":
        objective = objective._replace(penalties=0 * objective.penalties, l1=objective.penalties)
    tight = min(max(fit.model.tol, 1e-8), _NEAR_MARGIN)
    loose, params = max(_NEAR_OPTIMUM, 10 * tight), w[None]
    if fit.is_scikit_learns and not fit.hit_max_iter:
        loose = max(loose, objective.loose_tolerance(params))
    if squared:
        return NEWTON.within(objective.newton_gain(params), tight, loose, EARLY_STOP)
    share, unit = 1.0, min(np.abs(goals).max(), 1)  # the gap to multipliers of zero
    for band in tight * np.array([2, 20, 200]):
        if share > tight:
            gap = _hinge_gap(rows, bounds, goals, w, unit * max(band, 1e-6))
            share = min(share, relative(gap, objective.value(params)))
    return _GAP.within(share, tight, loose, EARLY_STOP)


def _hinge_gap(rows: Array, bounds: Array, goals: Array, w: Array, band: float) -> float:
    """The model keeps no multipliers, so find the best for the rows within `band` of the margin."""
    slacks = goals - rows @ w
    alphas = np.where(slacks > band, bounds, 0)
    free = (abs(slacks) <= band) & (bounds > 0)
    if free.any():
        # Equal rows share one multiplier, and each column is fitted in its own units.
        distinct, group = np.unique(rows[free], axis=0, return_inverse=True)
        totals, units = np.bincount(group.ravel(), bounds[free]), np.abs(rows).max(axis=0).clip(1)
        matrix, wanted = (distinct * totals[:, None] / units).T, (w - alphas @ rows) / units
        shares = lsq_linear(matrix, wanted, (0, 1), "bvls", tol=1e-14).x
        alphas[free] = bounds[free] * shares[group.ravel()]
    rounding = 64 * EPSILON * (alphas @ np.abs(rows))
    residual = (np.abs(w - alphas @ rows) - rounding).clip(0)
    return float(residual @ residual / 2 + bounds @ slacks.clip(0) - alphas @ slacks)


def _judge_multipliers(trial: Trial, X: Array, y: Array, kernel: Any, C: float) -> Findings:
    alphas, bias = arrays(trial.actual, multipliers=y.shape, bias=())
    gram = gram_matrix(kernel, X)
    bounds = C * np.asarray(trial.options.get("sample_weight", np.ones(len(X))), np.float64)
    scores, expected = gram @ (y * alphas), np.array(trial.expected[0])
    yield from _judge_dual(y, alphas, bounds, y * (scores + bias), 0, near=1e-4)
    deviation = relative(scores - gram @ (y * expected))
    yield _SCORES.within(deviation, 1e-4, 0.3, EARLY_STOP)
    if relative(alphas - expected, expected.max()) > 0.1 or abs(bias - trial.expected[1]) > 0.1:
        yield _SCORES.up_to(ANOTHER_OPTIMUM)


def _judge_primal(trial: Trial, X: Array, y: Array, C: float) -> Findings:
    found, best = (linear_model(each, X.shape[1]) for each in (trial.actual, trial.expected))
    yield _primal_objective(trial, X, y, C).judge(found, best, 1e-5, _NEAR_OPTIMUM)


def _primal_objective(trial: Trial, X: Array, y: Array, C: float) -> Objective:
    squared = trial.options.get("loss") != "hinge"
    return hinge_objective(
        np.c_[X, np.ones(len(X))] * y[:, None], np.full(len(X), C), np.ones(len(X)), squared
    )


def _dual_converging(trial: Trial, X: Array, y: Array, kernel: Any, C: float) -> Finding | None:
    """Its multipliers are feasible and nearly optimal, and its bias is no further off than they."""
    found = _judge_multipliers(trial, X, y, kernel, C)
    if any(each.wrong and each.claim in (BOUNDS, _BALANCE) for each in found):
        return None
    alphas, bias = arrays(trial.actual, multipliers=y.shape, bias=())
    signed, best, gram = y * alphas, y * np.array(trial.expected[0]), gram_matrix(kernel, X)
    reached, most = (y @ each - each @ gram @ each / 2 for each in (signed, best))
    if abs(bias - trial.expected[1]) > 3 * np.abs(gram @ (signed - best)).max():
        return None
    left = 1 - reached / most
    return converging(left) if left <= _NEARLY_THERE else None


def _has_no_free_multiplier(trial: Trial, C: float, **_: Any) -> bool:
    alphas = np.array(trial.expected[0])
    return not ((alphas > 1e-6 * alphas.max()) & (alphas < (1 - 1e-6) * C)).any()


def svm(X: Array, y: Array, kernel: Any, C: float) -> Any:
    model = cs233fast.SVC(C=C, tol=1e-8, **settings_for(kernel)).fit(X, y)
    return np.bincount(model.support_, np.abs(model.dual_coef_[0]), len(X)), model.intercept_[0]


def linear_svm(X: Array, y: Array, C: float, **options: Any) -> Any:
    model = cs233fast.LinearSVC(C=C, tol=1e-8, max_iter=10**6, **options).fit(X, y)
    return model.coef_, model.intercept_


def fast_paths() -> Paths:
    yield Path("svm", "", svm, MODERATE, allowed=(ANOTHER_OPTIMUM,))
    for kernel in ("rbf", "linear"):
        yield LargeFit("svm", kernel, cs233fast.SVC(kernel=kernel), (3000, 20))
    yield LargeFit("svm", "integer products", cs233fast.SVC(), (800, 41), 2, on_grid=True)
    yield LargeFit("svm", "small pairs", cs233fast.SVC(), (600, 20), 8)
    for loss in ("squared_hinge", "hinge"):
        yield Path("linear_svm", loss, linear_svm, MODERATE, options={"loss": loss}, n_cases=10)
        yield LargeFit("linear_svm", loss, cs233fast.LinearSVC(loss=loss), (3000, 30))


_ALL_AT_BOUNDS = HardInput(
    "no support vector on the margin",
    "Every multiplier is 0 or C, so the usual formula for the bias has no row to work from. Take "
    "the middle of the interval that the KKT conditions leave.",
    _has_no_free_multiplier,
)
_subject = partial(
    Subject,
    labels="signs",
    rows=(4, 12),
    columns=(1, 4),
    least_rows=2,
    precondition=has_two_classes,
)
SUBJECTS = [
    _subject("svm", _judge_multipliers, hard_input=_ALL_AT_BOUNDS, converging=_dual_converging),
    _subject("linear_svm", _judge_primal, objective=_primal_objective),
]
DEFINITIONS = {"LinearSVC": _verify_linear_svc, "SVC": _verify_svc}
