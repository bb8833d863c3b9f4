"""A few principal axes of dense rows, by the block Lanczos method on X itself.

A pass multiplies a block of vectors by the scatter, reading each row once. Where the leading
variances stand out, a dozen passes replace the Gram matrix. Where they do not, it soon gives up.
"""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import Floats, Floats2, aligned_zeros
from cs233fast._core.data.samples import sample_rows
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._kernels.linear.design import Design, fill_rows
from cs233fast._kernels.linear.matmul import (
    GROUP,
    add_weighted_rows,
    chunk_height,
    empty_rows,
    multiply_rows,
    padded,
)

_SPARE_VECTORS = 4  # in a block, at least
_FEWEST_PASSES = 10  # that the budget must allow
_PASS_COST = 3  # for each value and vector, in products of a Gram matrix, with 4 vectors' overhead
_LEAST_GAP = 1.3
_BLOCK_VALUES = 1 << 20
_MOST_RESIDUAL = 1e-10  # of the least value that is wanted


class Ritz(NamedTuple):
    offset: Floats  # of the mean from the shift
    values: Floats
    axes: Floats
    total: float  # the scatter's trace


def leading_axes(design: Design, count: int, budget: float, n_threads: int) -> Ritz | None:
    """Return None unless they converge within the time of `budget` products for each value of X."""
    n_vectors = -(-(count + _SPARE_VECTORS) // GROUP) * GROUP
    n_passes = int(budget / (_PASS_COST * (n_vectors + 4)))
    if n_passes < _FEWEST_PASSES or not _may_stand_out(design.X, count, 2 * n_vectors):
        return None
    offset, total = _mean_and_trace(design, n_threads)
    if not 1e-200 < total < 1e200:
        return None
    with single_threaded_blas():
        block = np.random.default_rng(0).standard_normal((n_vectors, len(offset)))
        basis, images, residuals = block[:0], block[:0], list[float]()
        while len(residuals) < n_passes:
            for _ in range(2):  # once leaves what has cancelled
                block = np.linalg.qr((block - block @ basis.T @ basis).T)[0].T
            image = _scatter_times(design, offset, block, n_threads) / total
            basis, images, block = np.vstack([basis, block]), np.vstack([images, image]), image
            values, rotation = np.linalg.eigh(basis @ images.T)
            values, rotation = values[::-1][:count], rotation.T[::-1][:count]
            axes = rotation @ basis
            residual = np.linalg.norm(
                rotation @ images - values[:, np.newaxis] * axes, axis=1
            ).max()
            if residual <= _MOST_RESIDUAL * values[-1]:
                return Ritz(offset, total * values, axes, total)
            residuals.append(residual / max(values[-1], 1e-300))
            if len(residuals) >= 4 and not _is_on_course(residuals, n_passes):
                break
    return None


def _may_stand_out(X: Table, count: int, later: int) -> bool:
    """Return whether a sample's variance number `count` is well above a later one."""
    rows = X.dense(sample_rows(len(X), max(len(X) // 12, 2 * later)))
    with single_threaded_blas(), np.errstate(all="ignore"):
        rows = rows - rows.mean(axis=0)
        gram = rows @ rows.T
        values = np.linalg.eigvalsh(np.where(np.isfinite(gram), gram, 0))[::-1]
    return bool(values[count - 1] > _LEAST_GAP * values[later - 1])


def _is_on_course(residuals: list[float], n_passes: int) -> bool:
    """The rate improves as it goes, so it is given the benefit of the doubt."""
    rate = math.log(residuals[-3] / residuals[-1]) / 2
    return 1.5 * rate * (n_passes - len(residuals)) >= math.log(residuals[-1] / _MOST_RESIDUAL)


def _mean_and_trace(design: Design, n_threads: int) -> tuple[Floats, float]:
    def work(rows: slice) -> tuple[Floats, float]:
        block = design.block(rows)[:, 1:]
        with np.errstate(all="ignore"):  # the caller checks the total
            return block.sum(axis=0), float(np.einsum("ij,ij", block, block))

    sums, squares = design.total(work, _BLOCK_VALUES // 8 // design.width, n_threads)
    with np.errstate(all="ignore"):
        return sums / design.n_rows, squares - float(np.square(sums).sum()) / design.n_rows


def _scatter_times(design: Design, offset: Floats, vectors: Floats, n_threads: int) -> Floats:
    """The column of ones takes the mean off the scores."""
    params = padded(np.column_stack([-vectors @ offset, vectors]), np.float64)
    height = chunk_height(params)

    def work(rows: slice) -> Floats:
        chunk = empty_rows(height, design.width, np.float64)
        sums = aligned_zeros(params.shape, params.dtype)
        scores = np.empty((height, len(params)))
        for some, first, piece in design.pieces(rows, design.n_rows, height):
            _add_products(some, first, piece.stop - piece.start, params, chunk, scores, sums)
        return sums

    size = max(4 * _BLOCK_VALUES // design.width // height, 1) * height
    sums = design.total(work, min(size, max(design.n_rows // 8 // height, 1) * height), n_threads)
    return np.asarray(sums[:, 1 : design.width] - np.outer(sums[:, 0], offset))


@kernel
def _add_products(
    design: Design,
    first: int,
    n_rows: int,
    params: Floats2,
    scratch: Floats2,
    scores: Floats2,
    sums: Floats2,
) -> None:
    for top in range(0, n_rows, len(scratch)):
        chunk = scratch[: n_rows - top]
        fill_rows(design, first + top, chunk)
        multiply_rows(chunk, params, scores)
        add_weighted_rows(chunk, 0, scores, sums)
