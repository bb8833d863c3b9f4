"""The multiclass SVM of Crammer and Singer (2001), with a penalised bias as in LIBLINEAR:

    minimise ½ |W|² + sum_i C_i max_k ([k != y_i] + (w_k - w_y_i) · x_i).

Each step makes one row's multipliers optimal, as in Keerthi et al. (2008), "A sequential dual
method for large scale multi-class linear SVMs". They add up to 0, and only y_i's may be positive.
"""

from typing import Annotated, NamedTuple

import numpy as np

from cs233fast._core.compile.jit import inlined, kernel
from cs233fast._core.data.arrays import (
    Floats,
    Floats1,
    Floats2,
    Indices,
    Indices1,
    Input2,
    allocate,
)
from cs233fast._core.data.entries import Csr, add_row, quick_product
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blocks import checkpoint
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.optimize.shuffling import shuffle

_CALL_WORK = 1 << 25
_SHRUNK_PASSES = 4  # the work between two passes over all the rows, in such passes


class _State(NamedTuple):
    X: Annotated[Table, Input2 | Csr]
    codes: Indices1
    C: Floats1
    squared_norms: Floats1  # with the bias's column
    bias_scale: float
    W: Floats2
    multipliers: Floats2
    random: Indices1
    scratch: Floats1


def train(
    X: Table,
    codes: Indices,
    C: Floats,
    bias_scale: float,
    tol: float,
    max_iter: int,
    n_threads: int,
    advance: Advance,
) -> tuple[Floats, int, float]:
    """Return W, the passes over all the rows, and the duality gap over the objective."""
    n_classes, own = int(codes.max()) + 1, (np.arange(len(X), dtype=np.int64), codes)
    W = allocate((n_classes, X.shape[1] + 1), "weights")
    multipliers = allocate((len(X), n_classes), "multipliers", n_copies=3)
    norms, random = X.squared_norms(n_threads) + bias_scale**2, np.zeros(1, np.int64)
    state = _State(
        X.for_kernels(), codes, C, norms, bias_scale, W, multipliers, random, np.empty(n_classes)
    )
    counted = np.flatnonzero((C > 0) & (norms > 0))
    step = max(_CALL_WORK // (n_classes * (X.row_length + 16)), 1)
    gap, fixed_loss = 1.0, float(C[norms == 0].sum())  # no weights change a zero row's
    for n_iter in range(1, max_iter + 1):
        rows, budget = counted.copy(), max((1 + _SHRUNK_PASSES) * len(counted), step // 64)
        while budget > 0 and len(rows):  # each pass keeps the rows that it moved
            shuffle(rows, random)
            budget, moved = budget - len(rows) - 64, []
            for first in range(0, len(rows), step):
                checkpoint()
                moved.append(rows[first : first + _visit(state, rows[first : first + step])])
            rows = np.concatenate(moved)
        advance(1)
        scores = X.scores(W[:, :-1].copy(), W[:, -1] * bias_scale, n_threads)
        scores[own] -= 1
        penalty = float(np.square(W).sum()) / 2
        primal = penalty + float(C @ (scores.max(axis=1) - scores[own]))
        gap = 1 - (float(multipliers[own].sum()) + fixed_loss - penalty) / primal
        if gap <= tol:
            return W, n_iter, gap
    return W, max_iter, gap


@kernel
def _visit(state: _State, rows: Indices1) -> int:
    """Bring the rows whose multipliers changed to the front, and count them."""
    X, W, tops, n_moved = state.X, state.W, state.scratch, 0
    for i in rows:
        alphas, label, norm = state.multipliers[i], state.codes[i], state.squared_norms[i]
        for k in range(len(W)):
            score = quick_product(X, i, W[k]) + state.bias_scale * W[k, -1] + (k != label)
            tops[k] = score / norm - alphas[k] + state.C[i] * (k == label)
        threshold, total, has_moved = _threshold(tops, state.C[i]), 0.0, False
        for k in range(len(W)):
            tops[k] = min(threshold - tops[k], 0.0) if k != label else 0.0
            total += tops[k]
        tops[label] = -total
        for k in range(len(W)):
            step = tops[k] - alphas[k]
            if abs(step) > 1e-14 * state.C[i] or (step != 0 and tops[k] == 0):
                add_row(X, i, step, W[k])
                W[k, -1] += step * state.bias_scale
                alphas[k], has_moved = tops[k], True
        rows[n_moved] = i
        n_moved += has_moved
    return n_moved


@inlined
def _threshold(values: Floats, total: float) -> float:
    """Return the level above which the values add up to `total`, by Michelot's method."""
    threshold, n_before = -np.inf, len(values) + 1
    while True:
        above, count = 0.0, 0
        for value in values:
            above, count = above + value * (value > threshold), count + (value > threshold)
        if not 0 < count < n_before:
            return float(threshold)
        threshold, n_before = (above - total) / count, count
