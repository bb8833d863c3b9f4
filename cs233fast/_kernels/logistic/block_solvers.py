"""Applying the inverse of a block-diagonal matrix, many times over."""

from collections.abc import Callable

import numpy as np

from cs233fast._core.compile.jit import kernel, reordered
from cs233fast._core.data.arrays import Array, Floats, Singles2, Singles3
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._kernels.linalg.factors import Cholesky

Solver = Callable[[Floats], Floats]

_MOST_STACKED_WIDTH = 48
_LEAST_STACKED_PIVOT = 1e-5
_BLOCK_VALUES = 1 << 21


def block_solver(blocks: Floats, single: bool, n_threads: int) -> Solver:
    """If the blocks are well conditioned, `single` precision serves, and is quicker."""
    stacks = len(blocks) > 1 and blocks.shape[1] <= _MOST_STACKED_WIDTH
    if stacks and (solver := _stacked_solver(blocks)):
        return solver
    if single:
        return _float32_solver(blocks, n_threads)
    factors: list[Cholesky] = []
    run_blocks(Cholesky, list(blocks), n_threads, factors.append)
    return lambda rhs: np.array([f.solve(r) for f, r in zip(factors, rhs, strict=True)])


def _float32_solver(blocks: Floats, n_threads: int) -> Solver:
    inverses, scales = np.empty(blocks.shape, np.float32), np.empty(blocks.shape[:2])

    def invert(k: int) -> None:
        factor = Cholesky(blocks[k], dtype=np.float32)
        inverses[k], scales[k] = factor.inverse(np.float32), factor.scales

    run_blocks(invert, range(len(blocks)), n_threads)
    groups = row_blocks(len(blocks), _BLOCK_VALUES // blocks[0].size)

    def solve(rhs: Floats) -> Floats:
        scaled = rhs * scales
        sizes = np.abs(scaled).max(axis=1, keepdims=True, initial=1e-300)
        units, results = (scaled / sizes).astype(np.float32), np.zeros(scales.shape, np.float32)
        run_blocks(lambda k: _apply(inverses[k], units[k], results[k]), groups, n_threads)
        return np.asarray(results * (sizes * scales))

    return solve


@kernel
def _apply(triangles: Singles3, vectors: Singles2, results: Singles2) -> None:
    """Add `triangle.T @ triangle @ vector` to each result, reading the triangle once."""
    for k in range(len(triangles)):
        vector, result = vectors[k], results[k]
        for i in range(len(vector)):
            row = triangles[k, i, : i + 1]
            half = _dot(row, vector)
            for j in range(len(row)):
                result[j] += half * row[j]


@reordered
def _dot(a: Array, b: Array) -> np.float32:
    total = np.float32(0.0)
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


def _stacked_solver(matrices: Floats) -> Solver | None:
    """Factor many small matrices in one call. Return None if any needs the care of `Cholesky`."""
    diagonals = np.einsum("kii->ki", matrices)
    if not (np.isfinite(matrices).all() and diagonals.min() > 1e-300):
        return None
    scales = 1 / np.sqrt(diagonals)[:, np.newaxis]
    try:
        lower = np.linalg.cholesky(matrices * scales * scales.transpose(0, 2, 1))
    except np.linalg.LinAlgError:
        return None
    if np.einsum("kii->ki", lower).min() < _LEAST_STACKED_PIVOT:
        return None
    halves = np.linalg.inv(lower) * scales
    return lambda rhs: np.einsum("kij,ki->kj", halves, np.einsum("kij,kj->ki", halves, rhs))
