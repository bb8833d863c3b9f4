"""A block's share of the softmax Hessian's product with a direction, with the classes in lanes.

BLAS is slow on products this thin. Directions are transposed into panels of one vector's width.
"""

from collections.abc import Callable

import numpy as np

from cs233fast._core.arrays import Array, Floats, Indices, as_panels
from cs233fast._core.jit import inlined, kernel
from cs233fast._core.simd import column, line, multiply_add, offsets_of, store, zeros
from cs233fast._core.target import TALL, VECTOR_BITS
from cs233fast._core.tile import fused_products

_CHUNK_BYTES = 384 << 10  # of rows, read twice from the L2 cache


def softmax_bends(direction: Array, least: float) -> Callable[[Array, Floats, Floats], Floats]:
    """Return the function that gives a block's share, from its chances and weights.

    Terms below `least` are dropped before they can be subnormal.
    """
    (n_planes, width), lanes = direction.shape, VECTOR_BITS // 8 // direction.itemsize
    panels = as_panels(direction, lanes)
    n_slots = len(panels) * lanes
    size = max(_CHUNK_BYTES // (panels.itemsize * (width + n_slots) * TALL), 4) * TALL
    places = np.arange(max(size, width))

    def share(block: Array, chances: Floats, weights: Floats) -> Floats:
        changes, totals = np.empty((size, n_slots), block.dtype), np.zeros((width, n_slots))
        sums = np.empty((width + TALL, n_slots), block.dtype)
        _add_chunks(block, panels, chances, weights, least, places, changes, sums, totals)
        return totals[:, :n_planes].T

    return share


@kernel
def bend_rows(changes: Floats, chances: Floats, weights: Floats, least: float) -> None:
    for i in range(len(changes)):
        _bend(changes[i], chances[i], weights[i], least)


@kernel
def _add_chunks(
    block: Array,
    panels: Array,
    chances: Floats,
    weights: Floats,
    least: float,
    places: Indices,
    changes: Array,
    sums: Array,
    totals: Floats,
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
        rows = offsets_of(places, top, n_rows, width, TALL)
        for p in range(n_panels):
            scores = fused_products(block, rows, panels[p], 0, width, zeros(block, rows, 1))
            store(changes, top * stride + p * lanes, stride, scores)
    for i in range(n_rows):
        _bend(changes[i], chances[i], weights[i], least)
    for left in range(0, width, TALL):
        columns = offsets_of(places, left, width, 1, TALL)
        for p in range(n_panels):
            total = zeros(block, columns, 1)
            for i in range(n_rows):
                bends = line(changes, i * n_panels + p, total)
                total = multiply_add(column(block, columns, i * width), bends, total)
            store(sums, left * stride + p * lanes, stride, total)


@inlined
def _bend(changes: Array, chances: Floats, weight: float, least: float) -> None:
    """Replace changes in a row's scores by those in its slopes."""
    origin = mean = 0.0
    for k in range(len(chances)):  # measured from a likely class, a small bend keeps its digits
        origin = changes[k] if chances[k] > 0.5 else origin
    for k in range(len(chances)):
        mean += chances[k] * (changes[k] - origin)
    for k in range(len(chances)):
        bend = weight * chances[k] * ((changes[k] - origin) - mean)
        changes[k] = bend if abs(bend) > least else 0.0
