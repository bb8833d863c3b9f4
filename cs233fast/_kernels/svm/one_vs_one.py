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
from cs233fast._core.data.sparse import table_of
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.gram.expansion import expand
from cs233fast._kernels.gram.matrix import Gram
from cs233fast._kernels.svm.binary import Solution, choose_methods, solve
from cs233fast._kernels.svm.decomposition import QuadraticProgram, Settings
from cs233fast._kernels.svm.kernel_rows import working_set_size
from cs233fast._kernels.svm.probability import fit_sigmoid, held_out_scores
from cs233fast._kernels.svm.separation import Inseparable
from cs233fast._kernels.svm.small_pairs import solve_small_pairs

_PAIR_BYTES = 500  # of a solution's own objects
_LEAST_THREADED_ROWS = 400  # in a pair: smaller ones spend their time holding the GIL
_BLOCK_SCORES = 1 << 16

Finish = Callable[[slice, Floats], None]  # takes a block of queries, and their scores by pair


class Calibration(NamedTuple):
    seed: int  # of the folds
    weights: Floats  # by row


class Machines(NamedTuple):
    """The support is sorted by class. A row of `dual_coef` is one of a point's other classes."""

    support: Indices
    dual_coef: Floats
    solutions: list[Solution]  # with no multipliers left in them


def train(
    gram: Gram,
    codes: Indices,
    C: Floats,
    settings: Settings,
    calibration: Calibration | None,
    advance: Advance,
) -> Machines:
    """Train on the rows whose C is above zero, or raise Inseparable. Each class must have some."""
    order = np.argsort(codes, kind="stable")
    gram = gram.with_estimates(settings.n_threads) if C.max() < math.inf else gram
    order = order[C[order] > 0]
    gram, C, counts = gram.among(order), C[order], np.bincount(codes[order]).tolist()
    starts, n_pairs = np.cumsum([0, *counts], dtype=np.int64), math.comb(len(counts), 2)
    n_bytes = 8 * len(counts) * len(codes) + _PAIR_BYTES * n_pairs
    require_memory(n_bytes, f"Machines for {n_pairs:,} pairs of classes", "Use LinearSVC.")
    methods = choose_methods(gram, counts, C, settings.cache_bytes)
    dual_coef, solutions, solved = np.zeros((len(counts) - 1, len(C))), list[Solution](), {}
    if "small_pairs" in methods:
        solved = solve_small_pairs(gram, starts, C, settings, dual_coef)
    n_sharing = _pairs_at_once(gram, counts, settings)
    settings = settings._replace(n_sharing=n_sharing, n_threads=settings.n_threads // n_sharing)

    def work(pair: tuple[int, int]) -> Solution:
        if pair in solved and calibration is None:
            return solved[pair]
        rows = np.concatenate([np.arange(*starts[c : c + 2], dtype=np.int64) for c in pair])
        signs = np.where(rows < starts[pair[1]], 1.0, -1.0)
        problem = QuadraticProgram(gram.among(rows), signs, C[rows])
        entries = np.where(signs > 0, pair[1] - 1, pair[0]), rows  # of `dual_coef`
        if pair in solved:
            solution = solved[pair]._replace(beta=dual_coef[entries])
        else:
            try:
                solution = solve(problem, settings, methods)
            except Inseparable as proof:
                proof.weights = np.asarray(
                    np.bincount(order[rows], proof.weights, len(codes)), float
                )
                raise
            if solution.refusal:
                raise solution.refusal
            dual_coef[entries] = solution.beta
        if calibration is not None:
            scores = held_out_scores(problem, solution, settings, methods, calibration.seed)
            sigmoid = fit_sigmoid(scores, signs, calibration.weights[order[rows]])
            solution = solution._replace(sigmoid=sigmoid)
        return solution._replace(beta=np.empty(0))

    def merge(solution: Solution) -> None:
        solutions.append(solution)
        advance(1)

    with single_threaded_blas():
        pairs = list(itertools.combinations(range(len(counts)), 2))
        idle = len(solved) == n_pairs and calibration is None
        run_blocks(work, pairs, 1 if idle else n_sharing, merge)
    used = np.flatnonzero(dual_coef.any(axis=0))
    return Machines(order[used], dual_coef[:, used], solutions)


def _pairs_at_once(gram: Gram, counts: list[int], settings: Settings) -> int:
    """Each takes a thread, and a share of the cache that must hold its working set."""
    largest = sum(sorted(counts)[-2:])
    if largest * gram.cost < _LEAST_THREADED_ROWS * 48:
        return 1
    least_bytes = 8 * largest * working_set_size(largest, settings.cache_bytes)
    n_pairs = math.comb(len(counts), 2)
    return max(min(settings.n_threads, n_pairs, settings.cache_bytes // least_bytes), 1)


def linear_scores(
    coef: Floats, biases: Floats, queries: Array, finish: Finish, n_threads: int, advance: Advance
) -> None:
    def work(block: slice) -> int:
        finish(block, table_of(queries[block]).scores(coef, biases, 1))
        return int(block.stop - block.start)

    size = min(_BLOCK_SCORES // len(coef), 256 * _BLOCK_SCORES // coef.size)
    size = size if isinstance(queries, np.ndarray) else max(coef.shape[1], 1024)  # repays a panel
    run_blocks(work, row_blocks(queries.shape[0], size), n_threads, advance)


def kernel_scores(
    support: Gram,
    dual_coef: Floats,
    n_support: Indices,
    biases: Floats,
    queries: Array,
    finish: Finish,
    n_threads: int,
    advance: Advance,
) -> None:
    """A pair's score adds the sums over its two classes' support vectors."""
    firsts, seconds = np.triu_indices(len(n_support), 1)

    def combine(block: slice, sums: Floats) -> None:
        finish(block, (sums[firsts, :, seconds - 1] + sums[seconds, :, firsts]).T + biases)

    weights, rows = np.ascontiguousarray(dual_coef.T), np.arange(queries.shape[0], dtype=np.int64)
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
