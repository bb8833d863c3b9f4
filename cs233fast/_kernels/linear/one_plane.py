"""Products of dense rows with a single plane, read in place.

So thin a product does little arithmetic, and copying the rows would cost more than using them. A
kernel scores a chunk of rows, and then reads it again, from the cache, to add the rows up.
"""

from typing import NamedTuple

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import helper, inlined
from cs233fast._core.compile.target import LANES64
from cs233fast._core.data.arrays import Array, Floats, Floats1, Table, aligned_empty

_GROUP = 4  # rows that share each load of the frame, the plane and the sums
_CHUNK_VALUES = 4096  # read twice from the L1 cache
_LEAST_BLOCK_VALUES = 1 << 19

_Group = tuple[simd.Block, ...]  # a vector for each of its rows


class Framing(NamedTuple):
    """A value counts as `x * scale + offset`. That rounds once, as scales are powers of two."""

    scales: Floats1
    offsets: Floats1

    @classmethod
    def about(cls, shift: Floats, scales: Floats) -> "Framing":
        return cls(lined_up(scales), lined_up(-shift * scales))

    def scratch(self) -> Floats:
        """Return room for a chunk's scores, as a column."""
        return np.empty((max(_CHUNK_VALUES // len(self.scales) // _GROUP, 2) * _GROUP, 1))


def lined_up(columns: Array, bias: float = 0.0) -> Floats:
    """The kernels' form of a plane, or of sums: whole vectors of columns, and the bias last."""
    line: Floats = zero_lines(1, (len(columns) // LANES64 + 2) * LANES64)[0]
    line[: len(columns)], line[-1] = columns, bias
    return line


def zero_lines(n_lines: int, length: int) -> Floats:
    lines = aligned_empty((n_lines, length), np.float64)
    lines.fill(0)
    return lines


def bias_first(lines: Floats, n_columns: int) -> Floats:
    return np.concatenate([lines[:, -1:], lines[:, :n_columns]], axis=1)


def block_height(X: Table) -> int:
    least = max(_LEAST_BLOCK_VALUES // (X.shape[1] + 8), 64)
    return min(max(len(X) // 16, least), 4 * least)


@helper
def score_rows(X: Array, framing: Framing, plane: Floats, scores: Floats) -> None:
    n_whole, n_left = divmod(X.shape[1], LANES64)
    for top in range(0, len(X), _GROUP):
        starts, zero = _starts(X, top), simd.splat(0.0)
        sums = zero, zero, zero, zero
        for v in range(n_whole):
            sums = _accumulate(_framed(X, framing, starts, v, LANES64), simd.vector(plane, v), sums)
        if n_left:
            group = _framed(X, framing, starts, n_whole, n_left)
            sums = _accumulate(group, simd.vector(plane, n_whole), sums)
        a, b, c, d = sums
        scores[top, 0] = plane[-1] + simd.sum_of_lanes(a)
        scores[top + 1, 0] = plane[-1] + simd.sum_of_lanes(b)
        scores[top + 2, 0] = plane[-1] + simd.sum_of_lanes(c)
        scores[top + 3, 0] = plane[-1] + simd.sum_of_lanes(d)


@helper
def add_rows(
    X: Array, n_rows: int, framing: Framing, factors: Floats, squared: bool, sums: Floats
) -> None:
    """Add the first framed rows, or their squares, each times its factor. Fetch the next rows."""
    n_whole, n_left = divmod(X.shape[1], LANES64)
    for top in range(0, n_rows, _GROUP):
        starts, coming = _starts(X[:n_rows], top), (top + n_rows) * X.shape[1]
        a, b = factors[top, 0], factors[top + 1, 0] if top + 1 < n_rows else 0.0
        c = factors[top + 2, 0] if top + 2 < n_rows else 0.0
        d = factors[top + 3, 0] if top + 3 < n_rows else 0.0
        sums[-1] += (a + b) + (c + d)
        lanes = simd.splat(a), simd.splat(b), simd.splat(c), simd.splat(d)
        for v in range(n_whole):
            for j in range(0, _GROUP * LANES64, 8):
                simd.prefetch(X, coming + v * _GROUP * LANES64 + j)
            _add_group(_framed(X, framing, starts, v, LANES64), lanes, squared, sums, v)
        if n_left:
            _add_group(_framed(X, framing, starts, n_whole, n_left), lanes, squared, sums, n_whole)


@inlined
def _starts(X: Array, top: int) -> tuple[int, ...]:
    """The last row stands in for those of a group that lie beyond it."""
    width, last = X.shape[1], len(X) - 1
    return (
        top * width,
        min(top + 1, last) * width,
        min(top + 2, last) * width,
        min(top + 3, last) * width,
    )


@inlined
def _framed(X: Array, framing: Framing, starts: tuple[int, ...], v: int, count: int) -> _Group:
    scale, offset = simd.vector(framing.scales, v), simd.vector(framing.offsets, v)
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
