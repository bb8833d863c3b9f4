"""Prediction by dense layers whose weights are read where they lie, one row at a time.

For a few rows, or sparse ones, that takes less time than packing them. The terms are added in the
order of the packed product, so the bits are the same.
"""

from collections.abc import Sequence

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    FrozenWorking1,
    FrozenWorking2,
    Indices1,
    Working1,
    allocate,
    clean,
    frozen,
)
from cs233fast._core.data.entries import Csr
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._core.parallel.progress import Advance
from cs233fast._core.simd import control
from cs233fast._kernels.neural_network.activations import activate
from cs233fast._kernels.neural_network.layout import (
    ACTIVATIONS,
    IDENTITY,
    Architecture,
    lanes_of,
    round_up,
)
from cs233fast._kernels.neural_network.state import NO_ROWS, lanes_in

# Costs, in the multiplications of a packed product.
_PRODUCT, _PACKING, _LAYING_OUT = 4, 40, 2_000_000
_BLOCK_PRODUCTS, _BLOCK_VALUES = 1 << 23, 1 << 17


def is_faster(architecture: Architecture, X: Table) -> bool:
    extra = (_PRODUCT - 1) * len(X) * architecture.products_per_row(X)
    return (
        not architecture.image_shape and extra < _PACKING * architecture.n_weights() + _LAYING_OUT
    )


def scores(
    architecture: Architecture,
    weights: Sequence[Array],
    X: Table,
    dtype: np.dtype[np.generic],
    n_threads: int,
    advance: Advance,
) -> Floats:
    """Return the last layer's outputs."""
    shapes, lanes = architecture.shapes, lanes_of(dtype)
    arrays = [frozen(_at_least(lanes, clean(each, dtype))) for each in weights]
    hidden = [ACTIVATIONS.index(architecture.activation)] * (len(shapes) - 1)
    layers = list(zip(arrays, arrays[len(shapes) :], [*hidden, IDENTITY], strict=False))
    results = allocate((len(X), shapes[-1][1]), "scores", n_copies=3)
    widest = max(len(biases) for _, biases, _ in layers)

    def work(rows: slice) -> int:
        n_rows, sparse, longest = rows.stop - rows.start, NO_ROWS, X.shape[1]
        if X.is_sparse:
            dense, sparse = np.empty((0, 0), dtype), X.for_kernels()
            longest = int(np.diff(sparse.starts[rows.start : rows.stop + 1]).max())
        else:
            dense = clean(X.dense(rows), dtype)
        lists = np.empty(longest + 2 * widest, np.int64), np.empty(longest + widest, dtype)
        for matrix, biases, activation in layers:
            out = np.zeros((n_rows, round_up(len(biases), lanes)), dtype)
            _layer(
                frozen(dense), sparse, rows.start, matrix, biases, activation, *lists, out.ravel()
            )
            dense = out
        results[rows] = dense[:, : results.shape[1]]
        return int(n_rows)

    size = min(_BLOCK_PRODUCTS // architecture.products_per_row(X), _BLOCK_VALUES // widest)
    run_blocks(work, row_blocks(len(X), size), n_threads, advance)
    return results


def _at_least(lanes: int, array: Array) -> Array:
    """Return a matrix or biases with at least one vector of columns."""
    if array.shape[-1] >= lanes:
        return array
    wider = np.zeros((*array.shape[:-1], lanes), array.dtype)
    wider[..., : array.shape[-1]] = array
    return wider


@kernel
def _layer(
    dense: FrozenWorking2,
    sparse: Csr,
    first_row: int,
    matrix: FrozenWorking2,
    biases: FrozenWorking1,
    activation: int,
    starts: Indices1,
    values: Working1,
    out: Working1,
) -> None:
    """List each row's inputs that are not 0, with where their weights start, and add those up."""
    mode = control.change_mode(-1, control.FLUSH_SUBNORMALS)
    (n_in, n_out), lanes = matrix.shape, lanes_in(out)
    stride = (n_out + lanes - 1) // lanes * lanes
    vectors = starts[len(values) :][: stride // lanes]
    for i in range(len(vectors)):
        vectors[i] = min(i * lanes, n_out - lanes)  # the last two overlap, and agree where they do
    for row in range(len(out) // stride):
        count = 0
        if len(dense):
            for j in range(n_in):
                starts[np.uint64(count)], values[np.uint64(count)] = j * n_out, dense[row, j]
                count += dense[row, j] != 0
        else:
            for entry in range(sparse.starts[first_row + row], sparse.starts[first_row + row + 1]):
                starts[count], values[count] = sparse.columns[entry] * n_out, sparse.values[entry]
                count += 1
        for first in range(0, len(vectors), 8):
            columns = simd.offsets_of(vectors, first, len(vectors), 1, 8)
            total = simd.vectors_at(biases, columns, 0)
            for i in range(count):
                weights = simd.vectors_at(matrix, columns, starts[i])
                total = simd.multiply_add(simd.splat(values[i]), weights, total)
            simd.store_at(out, columns, row * stride, total)
    activate(out, 0, len(out), activation)
    control.change_mode(0, mode)
