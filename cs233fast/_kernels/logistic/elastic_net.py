"""Logistic regression with an L1 part in its penalty: the cross-entropy, for `proximal_newton`."""

from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr, xlogy

from cs233fast._core.data.arrays import Floats, Indices, frozen
from cs233fast._kernels.logistic.links import sigmoid
from cs233fast._kernels.logistic.objective import Problem
from cs233fast._kernels.optimize import proximal_newton
from cs233fast._kernels.optimize.newton import Solution, Stopping


def by_proximal_newton(problem: Problem, warm: Floats | None, stop: Stopping) -> Solution:
    X, codes, weights, n_scores, C, fit_intercept, n_threads, scaling, l1_ratio = problem
    cold = np.zeros((n_scores, 1 + X.shape[1]))
    cold[:, 0] = problem.base_rates() * problem.has_free_intercept
    loss = _Sigmoid(codes, weights) if n_scores == 1 else _Softmax(codes, weights, n_scores)
    l1, l2 = l1_ratio / C, (1 - l1_ratio) / C
    posed = proximal_newton.Problem(X, loss, l1, l2, fit_intercept, scaling, n_threads)
    return proximal_newton.solve(posed, [cold] if warm is None else [cold, warm], stop)


class _Terms(NamedTuple):
    """What `links.sigmoid` gives at these scores."""

    scores: Floats
    slopes: Floats
    rarer: Floats
    curvatures: Floats
    value: float


class _Sigmoid:
    """The one score is that of the second class. The latest scores' terms are kept."""

    def __init__(self, codes: Indices, weights: Floats) -> None:
        self.weights, self._codes = weights, codes
        self._latest: _Terms | None = None

    def value(self, scores: Floats) -> float:
        return self._at(scores).value

    def derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        terms = self._at(scores)
        return terms.slopes, terms.curvatures

    def coupling(self, scores: Floats) -> Floats:
        return np.zeros(scores.shape)

    def conjugate_gap(self, scores: Floats, scale: float) -> float:
        if scale == 1:
            return 0.0
        rarer = self._at(scores).rarer
        is_right = (scores[0] > 0) == self._codes
        own, rest = np.where(is_right, 1 - rarer, rarer), np.where(is_right, rarer, 1 - rarer)
        moved = (1 - scale) * rest
        terms = (own + moved) * np.log1p(moved / own) + xlogy(scale, scale) * rest
        return float(self.weights @ terms)

    def _at(self, scores: Floats) -> _Terms:
        if self._latest is None or self._latest.scores is not scores:
            slopes, (rarer, curvatures, losses) = scores.T.copy(), np.empty((3, *scores.T.shape))
            sigmoid(
                slopes, frozen(self._codes), frozen(self.weights), rarer, curvatures, losses[:, 0]
            )
            self._latest = _Terms(scores, slopes.T, rarer[:, 0], curvatures.T, float(losses.sum()))
        return self._latest


class _Softmax:
    def __init__(self, codes: Indices, weights: Floats, n_scores: int) -> None:
        self.weights, self._own = weights, np.arange(n_scores, dtype=np.int64)[:, None] == codes

    def value(self, scores: Floats) -> float:
        top = scores.max(axis=0)
        exps = np.exp(scores - top)
        own = np.where(self._own, scores, 0).sum(axis=0)
        others = np.where(self._own, 0, exps).sum(axis=0)
        # A small loss keeps its digits.
        return float(self.weights @ (top - own + np.log1p(others + np.expm1(own - top))))

    def derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        p, others = self._probabilities(scores)
        return self.weights * np.where(self._own, -others, p), self.weights * p * others

    def coupling(self, scores: Floats) -> Floats:
        return np.asarray(np.sqrt(self.weights) * self._probabilities(scores)[0])

    def conjugate_gap(self, scores: Floats, scale: float) -> float:
        """That is the divergence from the probabilities of their mixture with the labels."""
        p, others = self._probabilities(scores)
        own, rest = (np.where(self._own, each, 0).sum(axis=0) for each in (p, others))
        terms = rel_entr(own + (1 - scale) * rest, own.clip(1e-300)) + rel_entr(scale * rest, rest)
        return float(self.weights @ terms)

    def _probabilities(self, scores: Floats) -> tuple[Floats, Floats]:
        """Also return one less each. For a row's own class, that keeps its digits."""
        p = np.exp(scores - scores.max(axis=0))
        p /= p.sum(axis=0)
        return p, np.where(self._own, np.where(self._own, 0, p).sum(axis=0), 1 - p)
