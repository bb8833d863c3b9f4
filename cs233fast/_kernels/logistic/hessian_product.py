"""The Hessian-vector product of the softmax loss, over one block of rows.

Row x, with probabilities p, adds (diag(p) - p p') V x x' for the direction V. BLAS is slow on
products this narrow, so V is transposed into panels with a class in each SIMD lane.
"""

from collections.abc import Callable

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import inlined, kernel
from cs233fast._core.compile.target import LANES64, TALL, VECTOR_BITS
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats2,
    FrozenFloats1,
    FrozenFloats2,
    Indices,
    Indices1,
    Working2,
    Working3,
    as_panels,
)
from cs233fast._core.simd.tile import fused_products

_CHUNK_BYTES = 384 << 10  # of rows, read twice from the L2 cache


def softmax_product(direction: Array, least: float) -> Callable[[Array, Floats, Floats], Floats]:
    """Return the function that gives a block's product, from its probabilities and weights."""
    (n_scores, width), lanes = direction.shape, VECTOR_BITS // 8 // direction.itemsize
    panels = as_panels(direction, lanes)
    n_slots = len(panels) * lanes
    size = max(_CHUNK_BYTES // (panels.itemsize * (width + n_slots) * TALL), 4) * TALL
    indices = np.arange(max(size, width), dtype=np.int64)

    def product(block: Array, probabilities: Floats, weights: Floats) -> Floats:
        changes, totals = np.empty((size, n_slots), block.dtype), np.zeros((width, n_slots))
        sums = np.empty((width + TALL, n_slots), block.dtype)
        _add_chunks(block, panels, probabilities, weights, least, indices, changes, sums, totals)
        return totals[:, :n_scores].T

    return product


@kernel
def multiply_rows(changes: Floats2, p: FrozenFloats2, weights: FrozenFloats1, least: float) -> None:
    for i in range(len(changes)):
        _multiply_row(changes[i], p[i], weights[i], least)


@kernel
def _add_chunks(
    block: Working2,
    panels: Working3,
    p: FrozenFloats2,
    weights: FrozenFloats1,
    least: float,
    indices: Indices1,
    changes: Working2,
    sums: Working2,
    totals: Floats2,
) -> None:
    for first in range(0, len(block), len(changes)):
        chunk = block[first : first + len(changes)]
        _multiply(chunk, panels, p[first:], weights[first:], least, indices, changes, sums)
        for j in range(len(totals)):
            for k in range(totals.shape[1]):
                totals[j, k] += sums[j, k]


@inlined
def _multiply(
    block: Array,
    panels: Array,
    probabilities: Floats,
    weights: Floats,
    least: float,
    indices: Indices,
    changes: Array,
    sums: Array,
) -> None:
    (n_rows, width), (n_panels, _, lanes) = block.shape, panels.shape
    stride = n_panels * lanes
    for top in range(0, n_rows, TALL):
        rows = simd.offsets_of(indices, top, n_rows, width, TALL)
        for p in range(n_panels):
            scores = fused_products(block, rows, panels[p], 0, width, simd.zeros(block, rows, 1))
            simd.store(changes, top * stride + p * lanes, stride, scores)
    for i in range(n_rows):
        _multiply_row(changes[i], probabilities[i], weights[i], least)
    for left in range(0, width, TALL):
        columns = simd.offsets_of(indices, left, width, 1, TALL)
        for p in range(n_panels):
            total = simd.zeros(block, columns, 1)
            for i in range(n_rows):
                products = simd.line(changes, i * n_panels + p, total)
                total = simd.multiply_add(simd.column(block, columns, i * width), products, total)
            simd.store(sums, left * stride + p * lanes, stride, total)


@inlined
def _multiply_row(changes: Array, probabilities: Floats, weight: float, least: float) -> None:
    """Multiply the changes in a row's scores by `weight * (diag(p) - p p')`, in place."""
    zero, n_classes = simd.splat(0.0), len(probabilities)
    origins = means = zero
    for k in range(0, n_classes, LANES64):  # a mean in two passes keeps the digits of near ties
        p, v = _lanes(probabilities, changes, k)
        origins = simd.multiply_add(p, v, origins)
    origin = simd.splat(simd.sum_of_lanes(origins) * (n_classes > 1))  # a single score is against 0
    for k in range(0, n_classes, LANES64):
        p, v = _lanes(probabilities, changes, k)
        means = simd.multiply_add(p, simd.subtract(v, origin), means)
    mean = simd.splat(simd.sum_of_lanes(means))
    for k in range(0, n_classes, LANES64):
        p, v = _lanes(probabilities, changes, k)
        gaps = simd.subtract(simd.subtract(v, origin), mean)
        products = simd.multiply(simd.multiply(p, simd.splat(weight)), gaps)
        products = simd.where_above(simd.magnitude(products), simd.splat(least), products, zero)
        simd.store_some(changes, k, len(changes) - k, products)


@inlined
def _lanes(p: Floats, v: Array, k: int) -> tuple[simd.Block, simd.Block]:
    return simd.load_some(p, k, len(p) - k), simd.load_some(v, k, len(v) - k)
