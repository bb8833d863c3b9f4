"""Many small pairs of classes, solved in compiled code on one whole Gram matrix.

Each pair is a single working set. Setting up a `Decomposition` would take longer than solving it.
"""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, kernel
from cs233fast._core.data.arrays import EPSILON, Floats, Floats1, Floats2, Indices1, Indices2
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._kernels.gram.cache import RowCache, Slots
from cs233fast._kernels.gram.matrix import Gram
from cs233fast._kernels.svm.binary import Solution
from cs233fast._kernels.svm.decomposition import Settings
from cs233fast._kernels.svm.rounds import FEW_ROWS, TIGHT_GAP
from cs233fast._kernels.svm.working_set import Dual, Workspace, run_smo

_BLOCK_WORK = 1 << 19  # pairs times their rows squared, in one call
_BIAS, _SQUARED_NORM, _GAP, _N_STEPS = range(4)


class _Problem(NamedTuple):
    """Rows are sorted by class, and class c has those from starts[c] to starts[c + 1]."""

    slots: Slots
    starts: Indices1
    C: Floats1
    tol: float
    most_steps: int


def solve_small_pairs(
    gram: Gram, starts: Indices1, C: Floats, settings: Settings, dual_coef: Floats
) -> dict[tuple[int, int], Solution]:
    """Write the multipliers to `dual_coef`, and return the pairs that reached their optimum."""
    size = int(np.sort(np.diff(starts))[-2:].sum())
    cache = RowCache(gram, len(C), settings.n_threads)
    cache.compute_all()
    most_steps = min(10 * size + 1000, settings.most_steps(math.inf))
    tol = min(settings.tol, TIGHT_GAP) if len(C) <= 2 * FEW_ROWS else settings.tol
    problem = _Problem(cache.slots, starts, C, float(tol), int(most_steps))
    pairs, diagonal = np.column_stack(np.triu_indices(len(starts) - 1, 1)), gram.diagonal()
    results, nothing = np.empty((len(pairs), 4)), np.empty(0)

    def work(some: slice) -> None:
        lower, upper, multipliers, neg_grad = np.empty((4, len(C)))
        dual, space = Dual(lower, upper, diagonal, multipliers, neg_grad), Workspace.empty(size, 0)
        _solve_pairs(problem, pairs[some], dual, space, dual_coef, results[some])

    run_blocks(work, row_blocks(len(pairs), _BLOCK_WORK // size**2), settings.n_threads)
    return {
        (a, b): Solution(nothing, bias, None, square**-0.5 if square > 0 else math.inf, gap, int(n))
        for (a, b), (bias, square, gap, n) in zip(pairs.tolist(), results.tolist(), strict=True)
        if gap <= settings.tol
    }


@kernel
def _solve_pairs(
    problem: _Problem,
    pairs: Indices2,
    dual: Dual,
    space: Workspace,
    dual_coef: Floats2,
    results: Floats2,
) -> None:
    (slots, starts, C, tol, most_steps), working = problem, space.working
    for number in range(len(pairs)):
        first, second, count = pairs[number, 0], pairs[number, 1], 0 * number
        for code, sign in ((first, 1.0), (second, -1.0)):
            for row in range(starts[code], starts[code + 1]):
                bound = sign * C[row]
                dual.lower[row], dual.upper[row] = min(bound, 0.0), max(bound, 0.0)
                dual.beta[row], dual.neg_grad[row], working[count] = 0.0, sign, row
                count += 1
        n_steps, _, _ = run_smo(dual, space, count, slots, 0.9 * tol, most_steps, 1.0)
        results[number, _N_STEPS] = n_steps
        _summarise(dual, working[:count], slots.values, results[number])
        for row in working[:count]:
            dual_coef[second - 1 if row < starts[first + 1] else first, row] = dual.beta[row]


@helper
def _summarise(dual: Dual, working: Indices1, gram: Floats, results: Floats) -> None:
    """Find the bias, |w|² and the gap, which includes a bound on its own rounding error."""
    lower, upper, _, beta, neg_grad, _ = dual
    up_max, low_min, free_total, n_free, square, size = -math.inf, math.inf, 0.0, 0, 0.0, 1.0
    for row in working:
        score = absolute = 0.0
        for other in working:
            term = beta[np.uint64(other)] * gram[row, np.uint64(other)]
            score, absolute = score + term, absolute + abs(term)
        value = neg_grad[row] - score  # `neg_grad` still holds y
        square, size = square + beta[row] * score, max(size, absolute)
        up, down = beta[row] < upper[row], beta[row] > lower[row]
        up_max = max(up_max, value) if up else up_max
        low_min = min(low_min, value) if down else low_min
        free_total, n_free = free_total + value * (up and down), n_free + (up and down)
    results[_BIAS] = free_total / n_free if n_free else (up_max + low_min) / 2
    results[_SQUARED_NORM] = square
    results[_GAP] = max(up_max - low_min, 0.0) + 2 * len(working) * EPSILON * size
