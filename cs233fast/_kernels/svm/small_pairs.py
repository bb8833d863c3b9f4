"""Many small pairs of classes, solved in compiled code on one whole Gram matrix.

Each pair is a single working set. Setting up a `Descent` for it would take longer than solving it.
"""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, kernel
from cs233fast._core.data.arrays import (
    EPSILON,
    Floats,
    Floats1,
    Floats2,
    Indices,
    Indices1,
    Indices2,
)
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._kernels.gram.cache import RowCache, Slots, assign_slots
from cs233fast._kernels.gram.formula import LINEAR
from cs233fast._kernels.gram.sources import FormulaSource, Gram
from cs233fast._kernels.svm.binary import Solution
from cs233fast._kernels.svm.descent import Settings
from cs233fast._kernels.svm.working_set import Dual, Workspace, optimise

MOST_PAIR_ROWS = 256
_BLOCK_WORK = 1 << 19  # pairs times their rows squared, in one call
_BIAS, _SQUARED_LENGTH, _GAP, _N_STEPS = range(4)


class _Problem(NamedTuple):
    """Rows are sorted by class, and class c has those from starts[c] to starts[c + 1]."""

    slots: Slots
    starts: Indices1
    limits: Floats1
    tol: float
    most_steps: int


def solve_small_pairs(
    gram: Gram, members: list[Indices], limits: Floats, settings: Settings, dual_coef: Floats
) -> dict[tuple[int, int], Solution]:
    """Return the pairs that were solved, if any, and write their multipliers to `dual_coef`."""
    rows, size = np.concatenate(members), sum(sorted(map(len, members))[-2:])
    curved = isinstance(gram.source, FormulaSource) and gram.source.formula.kind != LINEAR
    fits = size <= MOST_PAIR_ROWS and 8 * len(rows) ** 2 <= settings.cache_bytes
    if not (curved and fits and len(members) > 2 and limits.max() < math.inf):
        return {}
    cache = _whole_matrix(gram.among(rows), settings.n_threads)
    most_steps = min(10 * size + 1000, settings.max_iter or math.inf)
    starts = np.cumsum([0, *map(len, members)], dtype=np.int64)
    problem = _Problem(cache.slots, starts, limits[rows], float(settings.tol), int(most_steps))
    pairs, diagonal = np.column_stack(np.triu_indices(len(members), 1)), gram.among(rows).diagonal()
    signed, facts = np.zeros((len(members) - 1, len(rows))), np.empty((len(pairs), 4))

    def work(some: slice) -> None:
        lows, highs, multipliers, wishes = np.empty((4, len(rows)))
        dual, space = Dual(lows, highs, diagonal, multipliers, wishes), Workspace.empty(size, 0)
        _solve_pairs(problem, pairs[some], dual, space, signed, facts[some])

    run_blocks(work, row_blocks(len(pairs), _BLOCK_WORK // size**2), settings.n_threads)
    dual_coef[:, rows], nothing = signed, np.empty(0)
    return {
        (a, b): Solution(nothing, bias, None, square**-0.5 if square > 0 else math.inf, gap, int(n))
        for (a, b), (bias, square, gap, n) in zip(pairs.tolist(), facts.tolist(), strict=True)
        if gap <= settings.tol
    }


def _whole_matrix(gram: Gram, n_threads: int) -> RowCache:
    cache = RowCache(gram, len(gram.rows), n_threads)
    cache.compute(assign_slots(cache.slots, np.arange(len(gram.rows), dtype=np.int64)))
    return cache


@kernel
def _solve_pairs(
    problem: _Problem,
    pairs: Indices2,
    dual: Dual,
    space: Workspace,
    signed: Floats2,
    facts: Floats2,
) -> None:
    starts, members = problem.starts, space.members
    for number in range(len(pairs)):
        first, second, count = pairs[number, 0], pairs[number, 1], 0 * number
        for code, sign in ((first, 1.0), (second, -1.0)):
            for row in range(starts[code], starts[code + 1]):
                bound = sign * problem.limits[row]
                dual.lows[row], dual.highs[row] = min(bound, 0.0), max(bound, 0.0)
                dual.signed[row], dual.wishes[row], members[count] = 0.0, sign, row
                count += 1
        goal = 0.9 * problem.tol
        facts[number, _N_STEPS] = optimise(
            dual, space, count, problem.slots, goal, problem.most_steps
        )[0]
        _judge(dual, members[:count], problem.slots.values, facts[number])
        for row in members[:count]:
            signed[second - 1 if row < starts[first + 1] else first, row] = dual.signed[row]


@helper
def _judge(dual: Dual, members: Indices, gram: Floats, facts: Floats) -> None:
    """Compute the wishes afresh. The gap is at least what rounding could hide in them."""
    lows, highs, _, signed, wishes = dual
    top, bottom, free_total, n_free, square, size = -math.inf, math.inf, 0.0, 0, 0.0, 1.0
    for row in members:
        score = absolute = 0.0
        for other in members:
            term = signed[np.uint64(other)] * gram[row, np.uint64(other)]
            score, absolute = score + term, absolute + abs(term)
        wish = wishes[row] - score
        square, size = square + signed[row] * score, max(size, absolute)
        rises, falls = signed[row] < highs[row], signed[row] > lows[row]
        top, bottom = max(top, wish) if rises else top, min(bottom, wish) if falls else bottom
        free_total, n_free = free_total + wish * (rises and falls), n_free + (rises and falls)
    facts[_BIAS] = free_total / n_free if n_free else (top + bottom) / 2
    facts[_SQUARED_LENGTH] = square
    facts[_GAP] = max(top - bottom, 0.0) + 2 * len(members) * EPSILON * size
