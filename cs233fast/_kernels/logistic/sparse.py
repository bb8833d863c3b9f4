"""The loss, gradient and Hessian-vector product for two classes, each in one pass over sparse X."""

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    FrozenFloats1,
    FrozenIndices1,
)
from cs233fast._core.data.entries import Csr, quick_product
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import Table
from cs233fast._kernels.linear.blocks import SparseBlock
from cs233fast._kernels.logistic.binary import LEAST_TERM, OneScoreLosses
from cs233fast._kernels.logistic.links import sigmoid
from cs233fast._kernels.logistic.losses import CURVATURES
from cs233fast._kernels.optimize.interface import Iterate

_RUN = 64  # rows, whose entries are still in the L1 cache when they are read again


class SparseBinaryLosses(OneScoreLosses):
    def at(self, X: Table, iterate: Iterate) -> tuple[float, Floats, Floats]:
        self._make_room(X, iterate)
        rows, params = self._rows_of(X), np.ascontiguousarray(iterate.params[0])
        terms, losses = self._room_for(iterate, slice(0, len(X))), np.empty(len(X))

        def add(some: slice, sums: Floats) -> None:
            by_row = (
                self._codes[some],
                self._weights[some],
                terms[0, some],
                terms[1, some],
                losses[some],
            )
            _add_derivatives(rows.csr, some.start, params, np.empty((_RUN, 1)), *by_row, sums)

        sums = rows.total(add, (len(params), 2), self._shard.n_threads).T.copy()
        self._squares = {iterate.number: sums[1:]}
        return float(losses.sum()), sums[:1], sums[1:, 0]

    def hessian_times(self, X: Table, iterate: Iterate, direction: Array) -> Floats:
        if iterate.number not in self._kept:
            return super().hessian_times(X, iterate, direction)
        curvatures, n_threads = self._kept[iterate.number][CURVATURES, :, 0], self._shard.n_threads
        product = self._rows_of(X).gram_times(curvatures, direction[0], n_threads, LEAST_TERM)
        return product[np.newaxis]

    def _rows_of(self, X: Table) -> Sparse:
        blocks = self._blocks_of(X)
        assert isinstance(blocks, SparseBlock)
        return blocks.rows


@kernel
def _add_derivatives(
    X: Csr,
    first: int,
    params: Floats1,
    scores: Floats2,
    codes: FrozenIndices1,
    weights: FrozenFloats1,
    probabilities: Floats2,
    curvatures: Floats2,
    losses: Floats1,
    sums: Floats2,
) -> None:
    """A column's line of `sums` holds its derivative, and then its entry of the diagonal."""
    for top in range(0, len(codes), len(scores)):
        run = scores[: len(codes) - top]
        for i in range(len(run)):
            run[i, 0] = quick_product(X, first + top + i, params)
        sigmoid(
            run, codes[top:], weights[top:], probabilities[top:], curvatures[top:], losses[top:]
        )
        for i in range(len(run)):
            row, slope, curvature = first + top + i, run[i, 0], curvatures[top + i, 0]
            for entry in range(np.uint64(X.starts[row]), np.uint64(X.starts[row + 1])):
                column, value = X.columns[entry], X.values[entry]
                sums[column, 0] += slope * value
                sums[column, 1] += curvature * value * value
