"""The Hessian-vector product of the softmax loss, on dense rows, in register tiles.

Row x, with probabilities p, adds (diag(p) - p p') V x x' for the direction V. BLAS is slow on
products this narrow, so V is transposed into panels with a class in each SIMD lane.
"""

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import kernel
from cs233fast._core.compile.target import TALL, VECTOR_BITS
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats2,
    FrozenFloats1,
    FrozenFloats2,
    Indices1,
    Working2,
    Working3,
    as_panels,
    frozen,
)
from cs233fast._core.data.tables import Table
from cs233fast._core.simd.tile import fused_products
from cs233fast._kernels.logistic.links import softmax_hessian_times
from cs233fast._kernels.logistic.losses import PROBABILITIES, Losses, least_term
from cs233fast._kernels.optimize.interface import Iterate

_CHUNK_BYTES = 384 << 10  # of rows, read twice from the L2 cache


class TiledLosses(Losses):
    has_float32 = True

    def hessian_times(self, X: Table, iterate: Iterate, direction: Array) -> Floats:
        """The products are in the direction's dtype."""
        (n_scores, width), lanes = direction.shape, VECTOR_BITS // 8 // direction.itemsize
        panels, least = as_panels(direction, lanes), least_term(direction)
        n_slots = len(panels) * lanes
        size = max(_CHUNK_BYTES // (panels.itemsize * (width + n_slots) * TALL), 4) * TALL
        indices = np.arange(max(size, width), dtype=np.int64)

        def work(rows: slice, block: Array) -> Floats:
            p = frozen(self._terms(iterate, rows, block)[PROBABILITIES])
            weights = self._weights[rows]
            changes, totals = np.empty((size, n_slots), block.dtype), np.zeros((width, n_slots))
            sums = np.empty((width + TALL, n_slots), block.dtype)
            _add_products(block, panels, p, weights, least, indices, changes, sums, totals)
            return totals[:, :n_scores].T

        return np.asarray(self._total(X, work, direction.dtype.type))


@kernel
def _add_products(
    block: Working2,
    panels: Working3,
    probabilities: FrozenFloats2,
    weights: FrozenFloats1,
    least: float,
    indices: Indices1,
    changes: Working2,
    sums: Working2,
    totals: Floats2,
) -> None:
    width, (n_panels, _, lanes) = block.shape[1], panels.shape
    stride = n_panels * lanes
    for first in range(0, len(block), len(changes)):
        chunk = block[first : first + len(changes)]
        for top in range(0, len(chunk), TALL):
            rows = simd.offsets_of(indices, top, len(chunk), width, TALL)
            for p in range(n_panels):
                tile = fused_products(chunk, rows, panels[p], 0, width, simd.zeros(chunk, rows, 1))
                simd.store(changes, top * stride + p * lanes, stride, tile)
        softmax_hessian_times(changes[: len(chunk)], probabilities[first:], weights[first:], least)
        for left in range(0, width, TALL):
            columns = simd.offsets_of(indices, left, width, 1, TALL)
            for p in range(n_panels):
                total = simd.zeros(chunk, columns, 1)
                for i in range(len(chunk)):
                    terms = simd.line(changes, i * n_panels + p, total)
                    total = simd.multiply_add(simd.column(chunk, columns, i * width), terms, total)
                simd.store(sums, left * stride + p * lanes, stride, total)
        for j in range(width):
            for k in range(stride):
                totals[j, k] += sums[j, k]
