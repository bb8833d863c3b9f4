"""Assignment of sparse rows, by |x|^2 + |c|^2 - 2 x.c. The deciding formula settles close calls."""

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    Indices,
    Indices1,
    Mask2,
    ShortIndices1,
)
from cs233fast._core.data.entries import Csr
from cs233fast._core.data.sparse import BLOCK_PRODUCTS, Sparse, as_panel
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._kernels.distance.metrics import RELATIVE_ERROR, SQUARED, Metric
from cs233fast._kernels.distance.postings import deciding_rdist

_DECIDED_TERMS = 1 << 24


class ExpansionAssigner:
    """It keeps no bounds: in so many columns, they would spare few rows."""

    def __init__(self, X: Table, n_threads: int) -> None:
        self._norms, self._n_threads = X.squared_norms(n_threads), n_threads
        self.labels = np.zeros(len(X), np.int32)
        self.rdists, self.error_bounds = np.empty((2, len(X)))  # to each row's centre

    def relabel(self, rows: Indices, labels: Indices) -> None:
        self.labels[rows] = labels

    def assign(self, X: Table, centres: Floats) -> None:
        X = Sparse.of(X)
        panel, sizes = as_panel(centres, self._n_threads), np.einsum("ij,ij->i", centres, centres)
        rate, rivals = _error_rate(X), list[tuple[Indices, Indices]]()

        def work(rows: slice) -> tuple[Indices, Indices]:
            products = np.empty((rows.stop - rows.start, len(centres)))
            X.multiply(rows, panel, products)
            close = np.empty(products.shape, np.bool_)
            state = self.labels[rows], self.rdists[rows], self.error_bounds[rows]
            tied = np.empty(len(products), np.int64)
            n_tied = _choose(products, self._norms[rows], sizes, rate, *state, tied, close)
            numbers, labels = np.nonzero(close[:n_tied])
            return tied[numbers] + rows.start, labels

        blocks = X.blocks(BLOCK_PRODUCTS // (len(centres) // 4 + 6))
        run_blocks(work, blocks, self._n_threads, rivals.append)
        rows, labels = map(np.concatenate, zip(*rivals, strict=True))
        if len(rows):
            rdists = deciding_rdists(X, rows, centres, labels, self._n_threads)
            firsts = np.flatnonzero(np.diff(rows, prepend=-1))
            least = np.repeat(
                np.minimum.reduceat(rdists, firsts), np.diff(firsts, append=len(rows))
            )
            lowest = np.minimum.reduceat(np.where(rdists == least, labels, len(centres)), firsts)
            self.labels[rows[firsts]], self.rdists[rows], self.error_bounds[rows] = lowest, least, 0


def _error_rate(X: Table) -> float:
    """The deciding formula may round once for every column, since a centre may use them all."""
    return (X.shape[1] + 8) * 2.0**-50


def relative_error(X: Table) -> float:
    """Return how far, relatively, `rdists_to_nearest` may be from the deciding formula."""
    return max(RELATIVE_ERROR, 64 * _error_rate(X))


def rdists_to_nearest(X: Table, centres: Floats, n_threads: int) -> Floats:
    """Return each row's squared distance to its nearest centre, recomputed if it cancelled."""
    found = ExpansionAssigner(X, n_threads)
    found.assign(X, centres)
    rough = np.flatnonzero(~(found.error_bounds <= relative_error(X) * found.rdists))
    found.rdists[rough] = deciding_rdists(X, rough, centres, found.labels[rough], n_threads)
    return found.rdists


def deciding_rdists(
    X: Table, rows: Indices, centres: Floats, labels: Array, n_threads: int = 1
) -> Floats:
    """Return the exact squared distance from each of `rows` to the centre beside it in `labels`."""
    used, indices = np.unique(labels, return_inverse=True)
    sparse, rdists = Sparse.from_matrix(centres[used]), np.empty(len(rows))
    csr = X.for_kernels()
    run_blocks(
        lambda some: _decide(SQUARED, csr, rows[some], sparse.csr, indices[some], rdists[some]),
        row_blocks(len(rows), _DECIDED_TERMS // (X.row_length + sparse.row_length) // 16),
        n_threads,
    )
    return rdists


@kernel
def _choose(
    products: Floats2,
    norms: Floats1,
    sizes: Floats1,
    rate: float,
    labels: ShortIndices1,
    rdists: Floats1,
    error_bounds: Floats1,
    tied: Indices1,
    close: Mask2,
) -> int:
    """Label the rows, and count those with near-ties. List those, and flag their close centres."""
    n_tied, largest = 0, 0.0
    for size in sizes:
        largest = max(largest, size)
    for i in range(len(products)):
        line, norm, best, least, rival = products[i], norms[i], 0, np.inf, np.inf
        for k in range(len(line)):
            line[k] = rdist = (norm + sizes[k]) - 2.0 * line[k]
            best, rival = k if rdist < least else best, min(rival, max(rdist, least))
            least = min(rdist, least)
        labels[i], rdists[i] = best, line[best]
        error_bounds[i] = rate * (norm + sizes[best] + 1e-280)
        reach, n_close = line[best] + error_bounds[i], 0
        if rival - rate * (norm + largest) > reach:
            continue
        for k in range(len(line)):
            close[n_tied, k] = not line[k] - rate * (norm + sizes[k]) > reach
            n_close += close[n_tied, k]
        tied[n_tied], n_tied = i, n_tied + (n_close > 1)
    return n_tied


@kernel
def _decide(
    metric: Metric, X: Csr, rows: Indices1, centres: Csr, labels: Indices1, rdists: Floats1
) -> None:
    for index in range(len(rows)):
        rdists[index] = deciding_rdist(metric, X, rows[index], centres, labels[index])
