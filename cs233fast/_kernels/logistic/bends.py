"""A block's share of the softmax Hessian's product with a direction, with the classes in lanes.

BLAS is slow on products this thin. Directions are transposed into panels of one vector's width.
"""

from collections.abc import Callable

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import inlined, kernel
from cs233fast._core.compile.target import LANES64, TALL, VECTOR_BITS
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    FrozenFloats2,
    Indices,
    Indices1,
    Working2,
    Working3,
    as_panels,
)
from cs233fast._core.simd.tile import fused_products

_CHUNK_BYTES = 384 << 10  # of rows, read twice from the L2 cache


def softmax_bends(direction: Array, least: float) -> Callable[[Array, Floats, Floats], Floats]:
    """Return the function that gives a block's share, from its chances and weights.

    Terms below `least` are dropped before they can be subnormal.
    """
    (n_planes, width), lanes = direction.shape, VECTOR_BITS // 8 // direction.itemsize
    panels = as_panels(direction, lanes)
    n_slots = len(panels) * lanes
    size = max(_CHUNK_BYTES // (panels.itemsize * (width + n_slots) * TALL), 4) * TALL
    places = np.arange(max(size, width), dtype=np.int64)

    def share(block: Array, chances: Floats, weights: Floats) -> Floats:
        changes, totals = np.empty((size, n_slots), block.dtype), np.zeros((width, n_slots))
        sums = np.empty((width + TALL, n_slots), block.dtype)
        _add_chunks(block, panels, chances, weights, least, places, changes, sums, totals)
        return totals[:, :n_planes].T

    return share


@kernel
def bend_rows(changes: Floats2, chances: FrozenFloats2, weights: Floats1, least: float) -> None:
    for i in range(len(changes)):
        _bend(changes[i], chances[i], weights[i], least)


@kernel
def _add_chunks(
    block: Working2,
    panels: Working3,
    chances: FrozenFloats2,
    weights: Floats1,
    least: float,
    places: Indices1,
    changes: Working2,
    sums: Working2,
    totals: Floats2,
) -> None:
    for first in range(0, len(block), len(changes)):
        chunk = block[first : first + len(changes)]
        _multiply(chunk, panels, chances[first:], weights[first:], least, places, changes, sums)
        for j in range(len(totals)):
            for k in range(totals.shape[1]):
                totals[j, k] += sums[j, k]


@inlined
def _multiply(
    block: Array,
    panels: Array,
    chances: Floats,
    weights: Floats,
    least: float,
    places: Indices,
    changes: Array,
    sums: Array,
) -> None:
    (n_rows, width), (n_panels, _, lanes) = block.shape, panels.shape
    stride = n_panels * lanes
    for top in range(0, n_rows, TALL):
        rows = simd.offsets_of(places, top, n_rows, width, TALL)
        for p in range(n_panels):
            scores = fused_products(block, rows, panels[p], 0, width, simd.zeros(block, rows, 1))
            simd.store(changes, top * stride + p * lanes, stride, scores)
    for i in range(n_rows):
        _bend(changes[i], chances[i], weights[i], least)
    for left in range(0, width, TALL):
        columns = simd.offsets_of(places, left, width, 1, TALL)
        for p in range(n_panels):
            total = simd.zeros(block, columns, 1)
            for i in range(n_rows):
                bends = simd.line(changes, i * n_panels + p, total)
                total = simd.multiply_add(simd.column(block, columns, i * width), bends, total)
            simd.store(sums, left * stride + p * lanes, stride, total)


@inlined
def _bend(changes: Array, chances: Floats, weight: float, least: float) -> None:
    """Replace changes in a row's scores by those in its slopes."""
    zero, n_classes = simd.splat(0.0), len(chances)
    origins = means = zero
    for k in range(0, n_classes, LANES64):  # a mean in two passes keeps the digits of near ties
        shares, own = _lanes(chances, changes, k)
        origins = simd.multiply_add(shares, own, origins)
    origin = simd.splat(simd.sum_of_lanes(origins) * (n_classes > 1))  # one plane is against 0
    for k in range(0, n_classes, LANES64):
        shares, own = _lanes(chances, changes, k)
        means = simd.multiply_add(shares, simd.subtract(own, origin), means)
    mean = simd.splat(simd.sum_of_lanes(means))
    for k in range(0, n_classes, LANES64):
        shares, own = _lanes(chances, changes, k)
        gaps = simd.subtract(simd.subtract(own, origin), mean)
        bends = simd.multiply(simd.multiply(shares, simd.splat(weight)), gaps)
        bends = simd.where_above(simd.magnitude(bends), simd.splat(least), bends, zero)
        simd.store_some(changes, k, len(changes) - k, bends)


@inlined
def _lanes(chances: Floats, changes: Array, k: int) -> tuple[simd.Block, simd.Block]:
    return simd.load_some(chances, k, len(chances) - k), simd.load_some(
        changes, k, len(changes) - k
    )
