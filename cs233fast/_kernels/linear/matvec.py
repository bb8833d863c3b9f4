"""Matrix-vector products with a dense design matrix, which read X in place.

They do so little arithmetic that copying the rows would cost more than using them. A kernel calls
`matvec` on a chunk of rows, and then `rmatvec` while that chunk is still in the cache.
"""

from typing import NamedTuple

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import helper, inlined
from cs233fast._core.compile.target import LANES64
from cs233fast._core.data.arrays import Array, Floats, Floats1, aligned_zeros
from cs233fast._core.data.tables import Table
from cs233fast._kernels.linear.design import Design

_GROUP = 4  # rows that share each load of the scales, the parameters and the sums
_CHUNK_VALUES = 4096  # read twice from the L1 cache
_LEAST_BLOCK_VALUES = 1 << 19

_Group = tuple[simd.Block, ...]  # a vector for each of its rows


class Affine(NamedTuple):
    """A design's shift and scales as `x * scale + offset`: one rounding, for powers of two."""

    scales: Floats1
    offsets: Floats1

    @classmethod
    def of(cls, design: Design) -> "Affine":
        scales = design.scales if len(design.scales) else np.ones(design.shifts.shape[1])
        return cls(pack(scales), pack(-design.shifts[0] * scales))

    def zeros(self, n_rows: int) -> Floats:
        return aligned_zeros((n_rows, len(self.scales)))

    def scratch(self) -> Floats:
        """Return room for a chunk's scores, as a column."""
        return np.empty((max(_CHUNK_VALUES // len(self.scales) // _GROUP, 2) * _GROUP, 1))


def pack(columns: Array, intercept: float = 0.0) -> Floats:
    """Pad a value for each column to whole SIMD vectors, and put the intercept last."""
    packed: Floats = aligned_zeros(((len(columns) // LANES64 + 2) * LANES64,))
    packed[: len(columns)], packed[-1] = columns, intercept
    return packed


def unpack(packed: Floats, n_columns: int) -> Floats:
    return np.concatenate([packed[:, -1:], packed[:, :n_columns]], axis=1)


def block_height(X: Table) -> int:
    least = max(_LEAST_BLOCK_VALUES // (X.shape[1] + 8), 64)
    return min(max(len(X) // 16, least), 4 * least)


@helper
def matvec(X: Array, affine: Affine, params: Floats, scores: Floats) -> None:
    n_whole, n_left = divmod(X.shape[1], LANES64)
    for top in range(0, len(X), _GROUP):
        starts, zero = _starts(X, top), simd.splat(0.0)
        sums = zero, zero, zero, zero
        for v in range(n_whole):
            sums = _accumulate(_load(X, affine, starts, v, LANES64), simd.vector(params, v), sums)
        if n_left:
            group = _load(X, affine, starts, n_whole, n_left)
            sums = _accumulate(group, simd.vector(params, n_whole), sums)
        a, b, c, d = sums
        scores[top, 0] = params[-1] + simd.sum_of_lanes(a)
        scores[top + 1, 0] = params[-1] + simd.sum_of_lanes(b)
        scores[top + 2, 0] = params[-1] + simd.sum_of_lanes(c)
        scores[top + 3, 0] = params[-1] + simd.sum_of_lanes(d)


@helper
def rmatvec(
    X: Array, n_rows: int, affine: Affine, factors: Floats, squared: bool, sums: Floats
) -> None:
    """Add `factors @ rows`, or the same of their squares. Prefetch the rows that follow."""
    n_whole, n_left = divmod(X.shape[1], LANES64)
    for top in range(0, n_rows, _GROUP):
        starts, ahead = _starts(X[:n_rows], top), (top + n_rows) * X.shape[1]
        a, b = factors[top, 0], factors[top + 1, 0] if top + 1 < n_rows else 0.0
        c = factors[top + 2, 0] if top + 2 < n_rows else 0.0
        d = factors[top + 3, 0] if top + 3 < n_rows else 0.0
        sums[-1] += (a + b) + (c + d)
        lanes = simd.splat(a), simd.splat(b), simd.splat(c), simd.splat(d)
        for v in range(n_whole):
            for j in range(0, _GROUP * LANES64, 8):
                simd.prefetch(X, ahead + v * _GROUP * LANES64 + j)
            _add_group(_load(X, affine, starts, v, LANES64), lanes, squared, sums, v)
        if n_left:
            _add_group(_load(X, affine, starts, n_whole, n_left), lanes, squared, sums, n_whole)


@inlined
def _starts(X: Array, top: int) -> tuple[int, ...]:
    """The last row stands in for those of a group that lie beyond it."""
    width, last = X.shape[1], len(X) - 1
    b, c, d = min(top + 1, last), min(top + 2, last), min(top + 3, last)
    return top * width, b * width, c * width, d * width


@inlined
def _load(X: Array, affine: Affine, starts: tuple[int, ...], v: int, count: int) -> _Group:
    scale, offset = simd.vector(affine.scales, v), simd.vector(affine.offsets, v)
    return (
        simd.multiply_add(simd.load_some(X, starts[0] + v * LANES64, count), scale, offset),
        simd.multiply_add(simd.load_some(X, starts[1] + v * LANES64, count), scale, offset),
        simd.multiply_add(simd.load_some(X, starts[2] + v * LANES64, count), scale, offset),
        simd.multiply_add(simd.load_some(X, starts[3] + v * LANES64, count), scale, offset),
    )


@inlined
def _accumulate(group: _Group, weights: simd.Block, sums: _Group) -> _Group:
    return (
        simd.multiply_add(group[0], weights, sums[0]),
        simd.multiply_add(group[1], weights, sums[1]),
        simd.multiply_add(group[2], weights, sums[2]),
        simd.multiply_add(group[3], weights, sums[3]),
    )


@inlined
def _add_group(group: _Group, factors: _Group, squared: bool, sums: Floats, v: int) -> None:
    p, q, r, s = group
    if squared:
        p, q = simd.multiply(p, p), simd.multiply(q, q)
        r, s = simd.multiply(r, r), simd.multiply(s, s)
    part = simd.multiply_add(p, factors[0], simd.multiply(q, factors[1]))
    part = simd.multiply_add(r, factors[2], simd.multiply_add(s, factors[3], part))
    simd.store(sums, v * LANES64, 0, simd.add(simd.vector(sums, v), part))
