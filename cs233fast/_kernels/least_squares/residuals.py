"""The pass over the rows that refines a least-squares solution."""

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import (
    Floats,
    Floats1,
    Floats2,
    FrozenFloats2,
    Input2,
    frozen,
)
from cs233fast._kernels.linear.one_plane import (
    Framing,
    add_rows,
    bias_first,
    block_height,
    lined_up,
    score_rows,
    zero_lines,
)
from cs233fast._kernels.linear.rows import CACHED_VALUES, Rows, over_shards


@over_shards()
def residual_products(rows: Rows, n_threads: int, coef: Floats, intercept: Floats) -> Floats:
    """Return the products of the residuals with a column of ones, and with each feature."""
    if len(coef) == 1 and not len(rows.roots):
        return _of_one_target(rows, n_threads, lined_up(coef[0], intercept[0]))
    planes = np.column_stack([intercept, coef])

    def work(places: slice) -> Floats:
        block = rows.block(places)
        features, targets = block[:, : planes.shape[1]], block[:, planes.shape[1] :]
        return np.asarray((targets.T - planes @ features.T) @ features)

    return rows.total(work, max(CACHED_VALUES // rows.width, 64), n_threads).T


def _of_one_target(rows: Rows, n_threads: int, plane: Floats) -> Floats:
    X = rows.X
    framing = Framing.about(rows.shifts[0], np.ones(X.shape[1]))

    def work(places: slice) -> Floats:
        targets = rows.extra[rows.groups[places] if len(rows.groups) else places]
        sums = zero_lines(1, len(plane))
        _add_residuals(frozen(X[places]), framing, plane, frozen(targets), framing.scratch(), sums)
        return sums

    return bias_first(rows.total(work, block_height(X), n_threads), X.shape[1]).T


@kernel
def _add_residuals(
    X: Input2,
    framing: Framing,
    plane: Floats1,
    targets: FrozenFloats2,
    scores: Floats2,
    sums: Floats2,
) -> None:
    for first in range(0, len(X), len(scores)):
        chunk = X[first : first + len(scores)]
        score_rows(chunk, framing, plane, scores)
        for i in range(len(chunk)):
            scores[i, 0] = targets[first + i, 0] - scores[i, 0]
        add_rows(X[first:], len(chunk), framing, scores, False, sums[0])
