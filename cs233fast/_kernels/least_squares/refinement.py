"""Iterative refinement: its stopping rule, and X'(y - X w - b) from the rows themselves."""

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import Floats, Floats1, Floats2, FrozenFloats2, Input2, frozen
from cs233fast._kernels.linear.blocks import CACHED_VALUES
from cs233fast._kernels.linear.design import Design, over_shards
from cs233fast._kernels.linear.matvec import Affine, block_height, matvec, pack, rmatvec, unpack

MOST_STEPS = 5
FLOAT32_GOAL = 1e-10  # a thousandth of what rounding X to float32 has already done


def error_left(step: Floats, coef: Floats, units: Floats, n_passes: int) -> float:
    """Estimate what a refining step has left: each shrinks the error by about the first's size."""
    sizes = np.abs(step * units).max(axis=1) / np.abs(coef * units).max(axis=1).clip(1e-300)
    return float(sizes.max() ** (1 + 1 / (n_passes - 1)))


@over_shards()
def residual_products(design: Design, n_threads: int, coef: Floats, intercept: Floats) -> Floats:
    """Return the products of the residuals with a column of ones, and with each feature."""
    if len(coef) == 1 and not len(design.row_scales):
        return _of_one_target(design, n_threads, pack(coef[0], intercept[0]))
    params = np.column_stack([intercept, coef])

    def work(batch: slice) -> Floats:
        block = design.block(batch)
        features, targets = block[:, : params.shape[1]], block[:, params.shape[1] :]
        return np.asarray((targets.T - params @ features.T) @ features)

    return design.total(work, max(CACHED_VALUES // design.width, 64), n_threads).T


@over_shards()
def target_products(design: Design, n_threads: int) -> tuple[Floats, Floats]:
    """Return the same of the targets themselves, and each one's sum of squares."""
    width = 1 + design.X.shape[1]
    if design.width == width + 1 and not len(design.row_scales):
        targets = design.targets[design.groups] if len(design.groups) else design.targets
        return _of_one_target(design, n_threads, pack(np.zeros(width - 1))), np.square(targets).sum(
            axis=0
        )

    def work(batch: slice) -> tuple[Floats, Floats]:
        features, targets = np.hsplit(design.block(batch), [width])
        with np.errstate(all="ignore"):  # the caller checks the total
            return features.T @ targets, np.einsum("ij,ij->j", targets, targets)

    return design.total(work, max(4 * CACHED_VALUES // design.width, 256), n_threads)


def _of_one_target(design: Design, n_threads: int, params: Floats) -> Floats:
    X, affine = design.X, Affine.of(design)

    def work(batch: slice) -> Floats:
        targets = design.targets[design.groups[batch] if len(design.groups) else batch]
        sums = affine.zeros(1)
        _add_residuals(X.dense(batch), affine, params, frozen(targets), affine.scratch(), sums)
        return sums

    return unpack(design.total(work, block_height(X), n_threads), X.shape[1]).T


@kernel
def _add_residuals(
    X: Input2, affine: Affine, params: Floats1, y: FrozenFloats2, scores: Floats2, sums: Floats2
) -> None:
    for first in range(0, len(X), len(scores)):
        chunk = X[first : first + len(scores)]
        matvec(chunk, affine, params, scores)
        for i in range(len(chunk)):
            scores[i, 0] = y[first + i, 0] - scores[i, 0]
        rmatvec(X[first:], len(chunk), affine, scores, False, sums[0])
