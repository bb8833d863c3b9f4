"""One-vs-one: an SVM for each pair of classes, laid out as libsvm does.

Pairs are in lexicographic order, and a pair's score is positive for its first class.
"""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import Array, Floats, Floats2, Indices
from cs233fast._core.data.memory import require_memory
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.blocks import run_blocks
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.gram.expansion import expand
from cs233fast._kernels.gram.sources import Gram
from cs233fast._kernels.svm.binary import Solution, solve
from cs233fast._kernels.svm.decomposition import QuadraticProgram, Settings, working_set_size
from cs233fast._kernels.svm.probability import fit_sigmoid, held_out_scores
from cs233fast._kernels.svm.separation import Inseparable
from cs233fast._kernels.svm.small_pairs import solve_small_pairs

_PAIR_BYTES = 500  # of a solution's own objects
_LEAST_THREADED_ROWS = 400  # in a pair: smaller ones spend their time holding the GIL


class InseparablePair(Exception):
    def __init__(self, classes: tuple[int, int], weights: Floats) -> None:
        self.classes, self.weights = classes, weights


class Calibration(NamedTuple):
    seed: int  # of the folds
    weights: Floats  # by row


class Machines(NamedTuple):
    """The support is sorted by class. A row of `dual_coef` is one of a point's other classes."""

    support: Indices
    dual_coef: Floats
    solutions: list[Solution]  # with no multipliers left in them
    sigmoids: Floats  # by pair, the slope and offset of Platt's fit; may be empty


def train(
    gram: Gram,
    codes: Indices,
    C: Floats,
    settings: Settings,
    calibration: Calibration | None,
    advance: Advance,
) -> Machines:
    """Train on the rows whose C is above zero. Every class must have some."""
    class_rows = [np.flatnonzero((codes == code) & (C > 0)) for code in range(codes.max() + 1)]
    n_pairs = len(class_rows) * (len(class_rows) - 1) // 2
    n_bytes = 8 * len(class_rows) * len(codes) + _PAIR_BYTES * n_pairs
    require_memory(n_bytes, f"Machines for {n_pairs:,} pairs of classes", "Use LinearSVC.")
    pairs = list(itertools.combinations(range(len(class_rows)), 2))
    largest = sum(sorted(map(len, class_rows))[-2:])
    least_bytes = 8 * largest * working_set_size(largest, settings.cache_bytes)
    n_sharing = max(min(settings.n_threads, len(pairs), settings.cache_bytes // least_bytes), 1)
    if largest * gram.cost() < _LEAST_THREADED_ROWS * 48:
        n_sharing = 1
    dual_coef = np.zeros((len(class_rows) - 1, len(codes)))
    solved = solve_small_pairs(gram, class_rows, C, settings, dual_coef)
    settings = settings._replace(n_sharing=n_sharing, n_threads=settings.n_threads // n_sharing)
    solutions, sigmoids = list[Solution](), list[tuple[float, float]]()

    def signed_rows(pair: tuple[int, int]) -> tuple[Indices, Floats]:
        sides = [class_rows[code] for code in pair]
        return np.concatenate(sides), np.repeat([1.0, -1.0], list(map(len, sides)))

    def solve_pair(pair: tuple[int, int]) -> Solution:
        (rows, signs), first, second = signed_rows(pair), class_rows[pair[0]], class_rows[pair[1]]
        try:
            solution = solve(QuadraticProgram(gram.among(rows), signs, C[rows]), settings)
        except Inseparable as proof:
            weights = np.zeros(len(codes))
            weights[rows] = proof.weights
            raise InseparablePair(pair, weights) from None
        if solution.refusal:
            raise solution.refusal
        dual_coef[pair[1] - 1, first] = solution.beta[: len(first)]
        dual_coef[pair[0], second] = solution.beta[len(first) :]
        return solution._replace(beta=np.empty(0))

    def work(pair: tuple[int, int]) -> tuple[Solution, list[tuple[float, float]]]:
        solution = solved.get(pair) or solve_pair(pair)
        if calibration is None:
            return solution, []
        rows, signs = signed_rows(pair)
        # No fold of separable rows needs a larger C than this, and a finite one cannot fail.
        finite = np.where(C[rows] < math.inf, C[rows], 2 * solution.margin**-2)
        beta = dual_coef[np.where(signs > 0, pair[1] - 1, pair[0]), rows]
        whole = solution._replace(beta=beta)
        scores = held_out_scores(gram.among(rows), signs, finite, whole, settings, calibration.seed)
        return solution, [fit_sigmoid(scores, signs, calibration.weights[rows])]

    def merge(result: tuple[Solution, list[tuple[float, float]]]) -> None:
        solutions.append(result[0])
        sigmoids.extend(result[1])
        advance(1)

    with single_threaded_blas():
        idle = len(solved) == len(pairs) and calibration is None
        run_blocks(work, pairs, 1 if idle else n_sharing, merge)
    by_class = np.concatenate(class_rows)
    support = by_class[np.count_nonzero(dual_coef, axis=0)[by_class] > 0]
    return Machines(support, dual_coef[:, support], solutions, np.reshape(sigmoids, (-1, 2)))


def pair_scores(
    support: Gram,
    dual_coef: Floats,
    n_support: Indices,
    queries: Array,
    finish: Callable[[slice, Floats], None],
    n_threads: int,
    advance: Advance,
) -> None:
    """Give `finish` each block of queries with its scores by pair, before the bias."""
    firsts, seconds = np.triu_indices(len(n_support), 1)

    def combine(block: slice, sums: Floats) -> None:
        finish(block, (sums[firsts, :, seconds - 1] + sums[seconds, :, firsts]).T)

    weights, rows = np.ascontiguousarray(dual_coef.T), np.arange(len(queries), dtype=np.int64)
    expand(support, weights, n_support.tolist(), queries, rows, combine, n_threads, advance)


def tally(scores: Floats, n_classes: int, break_ties: bool) -> Floats:
    """Return each class's votes. To break ties, its summed scores add less than a third of one."""
    votes, totals = np.zeros((2, len(scores), n_classes))
    _count_votes(np.ascontiguousarray(scores), break_ties, votes, totals)
    if not math.isfinite(totals.sum()):
        raise ValueError("The scores overflow float64. Rescale the data.")
    return np.asarray(votes + totals / (3 * (np.abs(totals) + 1)) if break_ties else votes)


@kernel
def _count_votes(scores: Floats2, first_wins_zero: bool, votes: Floats2, totals: Floats2) -> None:
    """scikit-learn's "ovr" scores give a 0 to the first class, and libsvm to the second."""
    for i in range(len(scores)):
        pair = 0
        for first in range(votes.shape[1]):
            for second in range(first + 1, votes.shape[1]):
                score, pair = scores[i, pair], pair + 1
                won = (score > 0) | ((score == 0) & first_wins_zero)
                votes[i, first] += won
                votes[i, second] += not won
                totals[i, first] += score
                totals[i, second] -= score
