"""Probabilities from scores: Platt's sigmoid for each pair, coupled as by Wu, Lin and Weng."""

import numpy as np
from scipy.special import expit

from cs233fast._core.arrays import Floats
from cs233fast._kernels.gram.expansion import weighted_sums
from cs233fast._kernels.gram.sources import Gram
from cs233fast._kernels.svm.binary import solve
from cs233fast._kernels.svm.descent import Settings

_N_FOLDS = 5
_LEAST_PROBABILITY = 1e-7


def held_out_scores(
    gram: Gram, signs: Floats, limits: Floats, settings: Settings, seed: int
) -> Floats:
    """Return each row's score under a machine trained without its stratified fold."""
    order = np.random.default_rng(seed).permutation(len(signs))
    order, scores = order[np.argsort(signs[order], kind="stable")], np.empty(len(signs))
    for fold in range(min(_N_FOLDS, len(signs))):
        held = order[fold::_N_FOLDS]
        rest = np.setdiff1d(order, held, assume_unique=True)
        if np.ptp(signs[rest]) == 0:
            scores[held] = signs[rest[0]]
            continue
        machine = solve(gram.among(rest), signs[rest], limits[rest], settings)
        if machine.weights is None:
            kept = np.flatnonzero(machine.signed)
            support, weights = gram.among(rest[kept]), machine.signed[kept, np.newaxis]
            sums = weighted_sums(support, weights, gram.points, gram.rows[held], settings.n_threads)
            scores[held] = sums[:, 0] + machine.bias
        else:
            scores[held] = gram.points[gram.rows[held]] @ machine.weights + machine.bias
    return scores


def fit_sigmoid(scores: Floats, signs: Floats) -> tuple[float, float]:
    """Return A and B for `P(+1) = 1 / (1 + exp(A * score + B))`, by Newton's method.

    The targets stop short of 0 and 1, so the optimum is finite.
    """
    n_positive = np.count_nonzero(signs > 0)
    targets = np.where(signs > 0, 1 / (n_positive + 2), 1 - 1 / (len(signs) - n_positive + 2))
    rows = np.column_stack([scores, np.ones(len(scores))])

    def loss(line: Floats) -> float:
        z = rows @ line
        return float((np.logaddexp(0, z) - targets * z).sum())

    line = np.zeros(2)
    for _ in range(100):
        chances = expit(rows @ line)
        gradient = (chances - targets) @ rows
        hessian = (rows.T * (chances * (1 - chances))) @ rows
        step, before = np.linalg.lstsq(hessian, gradient, rcond=None)[0], loss(line)
        while gradient @ step > 1e-12 and loss(line - step) > before:
            step /= 2
        line -= step
        if gradient @ step <= 1e-12:
            break
    return float(line[0]), float(line[1])


def couple(scores: Floats, slopes: Floats, offsets: Floats, n_classes: int) -> Floats:
    """Return the class probabilities whose ratios best fit those of the pairs, in least squares."""
    firsts, seconds = np.triu_indices(n_classes, 1)
    wins = np.zeros((len(scores), n_classes, n_classes))
    chances = expit(-(scores * slopes + offsets)).clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    wins[:, firsts, seconds], wins[:, seconds, firsts] = chances, 1 - chances
    # Adding 1 everywhere stands for the constraint that the probabilities add up to 1.
    system = 1 - wins * wins.transpose(0, 2, 1)
    system[:, np.arange(n_classes), np.arange(n_classes)] += np.square(wins).sum(axis=1)
    solution = np.linalg.solve(system, np.ones((len(scores), n_classes, 1)))[..., 0]
    solution = np.maximum(solution, np.finfo(float).tiny)
    return np.asarray(solution / solution.sum(axis=1, keepdims=True))
