"""An SVM is optimal when its multipliers and margins meet the KKT conditions."""

import itertools
from typing import Any

import numpy as np
from scipy.optimize import lsq_linear

from cs233fast.check._definitions.data import (
    Data,
    is_scikit_learns,
    one_vs_rest,
    plane_scores,
    predicts_by_planes,
    ran_out,
    read_planes,
)
from cs233fast.check._definitions.descent import NEWTON, Loss, Objective
from cs233fast.check._definitions.pairwise import Kernel
from cs233fast.check._findings import (
    EARLY_STOP,
    EPSILON,
    Array,
    Finding,
    Findings,
    Undecided,
    freedom,
    holds,
    indices,
    measured,
    numbers,
    places,
    relative,
)

BOUNDS = "the multipliers lie between 0 and C"
BALANCE = "the multipliers of the two classes balance"
KKT = "the margins meet the KKT conditions"
WEIGHTS = "coef_ is the weighted sum of the support vectors"
GAP = "the duality gap is closed"
NEAR_MARGIN = 1e-2
NEAR_OPTIMUM = 1e-3  # of the objective


def judge_dual(
    signs: Array, alphas: Array, limits: Array, margins: Array, tol: float, dust: float = 0
) -> Findings:
    """Multipliers within a share `dust` of a bound count as on it, as a QP solver leaves them."""
    size = alphas.max(initial=0)
    outside = np.maximum(-alphas, alphas - limits).clip(0)
    yield measured(BOUNDS, relative(outside, size), 4 * EPSILON)
    yield measured(BALANCE, relative(signs @ alphas, np.abs(alphas).sum()), 1e-8)
    short = np.where(alphas < limits * (1 - 4 * EPSILON) - dust * size, 1 - margins, 0).clip(0)
    over = np.where(alphas > dust * size, margins - 1, 0).clip(0)
    tight = max(tol, 1e-6)
    yield measured(KKT, max(short.max(), over.max()), tight, NEAR_MARGIN, EARLY_STOP)

    prices = np.where(np.isfinite(limits), limits, size)
    losses = prices * (1 - margins).clip(0)
    gap, dual = losses.sum() + alphas @ (margins - 1), alphas.sum() - alphas @ margins / 2
    # Each row that is off by tol adds at most its price times tol.
    per_tol = prices[(alphas > 0) | (margins < 1)].sum() / abs(dual)
    limit = max(NEAR_MARGIN * per_tol, NEAR_OPTIMUM)
    yield measured(GAP, relative(gap, abs(dual)), tight * per_tol, limit, EARLY_STOP)


def verify_svc(model: Any, data: Data) -> Findings:
    data.require_size(model.shape_fit_[0])
    codes, n_classes = data.codes(model.classes_), len(model.classes_)
    limits = data.weights * data.class_weights(model, weighted=not is_scikit_learns(model))[codes]
    limits = np.where(limits > 0, limits * model.C, 0)
    support = indices(model.support_, "support_", data.n_rows, None)
    pairs = list(itertools.combinations(range(n_classes), 2))
    flip = -1 if n_classes == 2 else 1  # the first class of a pair is positive, unless it is alone
    dual_coef = flip * numbers(_dense(model.dual_coef_), "dual_coef_", n_classes - 1, len(support))
    biases = flip * numbers(model.intercept_, "intercept_", len(pairs))
    kernel, sample = Kernel(model, data), data.sample()
    if kernel.is_formula:
        vectors = numbers(
            _dense(model.support_vectors_), "support_vectors_", len(support), data.X.shape[1]
        )
        claim, kept = "support_vectors_ are rows of X", np.flatnonzero(data.weights)
        finding = _are_rows(claim, vectors, data.X[support])
        if finding.verdict == "wrong" and is_scikit_learns(model) and support.max() < len(kept):
            support, finding = kept[support], _are_rows(claim, vectors, data.X[kept[support]])
            yield freedom(claim, "support_ passing over the rows of weight zero")
        yield finding
    if model.kernel == "linear":
        coef = flip * numbers(_dense(model.coef_), "coef_", len(pairs), data.X.shape[1])

    wins = np.zeros((len(sample), n_classes))
    for pair, (first, second) in enumerate(pairs):
        signed = np.zeros(data.n_rows)
        for own, other in ((first, second - 1), (second, first)):
            members = codes[support] == own
            signed[support[members]] = dual_coef[other, members]
        rows = np.flatnonzero(
            ((codes == first) | (codes == second)) & ((limits > 0) | (signed != 0))
        )
        asked, used = np.r_[rows, sample], np.flatnonzero(signed)
        if model.kernel == "linear":
            centred = data.X[used] - data.centre
            size = np.abs(signed).sum() * np.abs(centred).max(axis=0, initial=0)
            if is_scikit_learns(model):  # it adds up the rows as they are
                size += 1e-6 * np.abs(signed[used]) @ np.abs(data.X[used])
            yield measured(WEIGHTS, relative(signed[used] @ centred - coef[pair], size), 1e-8)
            scores, sizes = plane_scores(data.X[asked], coef[[pair]], biases[[pair]])
        else:
            scores, sizes = kernel.sums(asked, used, signed[used, None])
            scores += biases[pair]
        rounding = 4 * EPSILON * sizes.max()
        if rounding > NEAR_MARGIN:
            raise Undecided("the scores are sums that cancel to less than their rounding")
        signs = np.where(codes[rows] == first, 1.0, -1.0)
        margins = signs * scores[: len(rows), 0]
        yield from judge_dual(
            signs, signs * signed[rows], limits[rows], margins, model.tol + rounding
        )
        wins[:, first] += scores[len(rows) :, 0] > 1e-6 + rounding
        wins[:, second] += scores[len(rows) :, 0] < -1e-6 - rounding
    yield _judge_pair_votes(model, data, sample, wins, len(pairs))


def _are_rows(claim: str, vectors: Array, rows: Array) -> Finding:
    return measured(claim, relative(vectors - rows, np.abs(rows).max(initial=0)))


def _judge_pair_votes(model: Any, data: Data, rows: Array, wins: Array, n_pairs: int) -> Finding:
    answer = data.ask(model, "predict", data.points[rows])
    chosen = places(answer, "predict's result", model.classes_, len(rows))
    too_close = n_pairs - wins.sum(axis=1)
    beaten = wins[np.arange(len(rows)), chosen] + too_close < wins.max(axis=1)
    claim = "predict gives the class that wins the most pairs"
    return holds(claim, not beaten.any(), f"not for {beaten.sum()} of {len(rows)} rows")


def _dense(matrix: Any) -> Any:
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def hinge_objective(rows: Array, signs: Array, limits: Array, squared: bool) -> Objective:
    """liblinear's: the bias is the weight of the last column, and is penalised like the others."""

    def loss(scores: Array) -> Loss:
        short = (1 - signs * scores[:, 0]).clip(0)
        slopes, curvatures = -2 * limits * signs * short, 2 * limits * (short > 0)
        return Loss(float(limits @ short ** (1 + squared)), slopes[:, None], curvatures[:, None])

    return Objective(rows, np.ones(rows.shape[1]), loss)


def verify_linear_svc(model: Any, data: Data) -> Findings:
    if model.penalty != "l2" or model.multi_class != "ovr":
        raise Undecided("only the L2 penalty, one class against the rest, is defined here")
    codes = data.codes(model.classes_)
    problems = one_vs_rest(codes, len(model.classes_)).T
    coef, biases = read_planes(model, data, len(problems))
    unit = model.intercept_scaling if model.fit_intercept else 1
    rows = np.c_[data.X, np.full(data.n_rows, unit * model.fit_intercept)]
    by_class, squared = data.class_weights(model)[codes], model.loss != "hinge"
    for signs, plane in zip(problems, np.c_[coef, biases / unit], strict=True):
        limits = model.C * data.weights * np.where((signs > 0) | (len(problems) == 1), by_class, 1)
        objective = hinge_objective(rows, signs, limits, squared)
        tight = min(max(model.tol, 1e-8), NEAR_MARGIN)
        loose, planes = max(NEAR_OPTIMUM, 10 * tight), plane[None]
        if is_scikit_learns(model) and not ran_out(model):
            loose = max(loose, objective.share_of_a_loose_stop(planes))
        if squared:
            yield measured(NEWTON, objective.removable_share(planes), tight, loose, EARLY_STOP)
            continue
        share = 1.0  # the gap to multipliers of zero
        for band in tight * np.array([2, 20, 200]):
            if share > tight:
                gap = _hinge_gap(rows * signs[:, None], limits, plane, max(band, 1e-6))
                share = min(share, gap / objective.value(planes))
        yield measured(GAP, share, tight, loose, EARLY_STOP)
    yield predicts_by_planes(model, data, coef, biases)


def _hinge_gap(rows: Array, limits: Array, w: Array, band: float) -> float:
    """The model keeps no multipliers, so find the best for the rows within `band` of the margin."""
    margins = rows @ w
    alphas = np.where(margins < 1 - band, limits, 0)
    free = (abs(margins - 1) <= band) & (limits > 0)
    if free.any():
        # Equal rows share one multiplier, and each column is fitted in its own units.
        distinct, group = np.unique(rows[free], axis=0, return_inverse=True)
        totals, units = np.bincount(group.ravel(), limits[free]), np.abs(rows).max(axis=0).clip(1)
        matrix, wanted = (distinct * totals[:, None] / units).T, (w - alphas @ rows) / units
        shares = lsq_linear(matrix, wanted, (0, 1), "bvls", tol=1e-14).x
        alphas[free] = limits[free] * shares[group.ravel()]
    rounding = 64 * EPSILON * (alphas @ np.abs(rows))
    residual = (np.abs(w - alphas @ rows) - rounding).clip(0)
    return float(residual @ residual / 2 + limits @ (1 - margins).clip(0) + alphas @ (margins - 1))
