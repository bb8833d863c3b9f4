"""The explicit feature maps of the homogeneous polynomial kernel."""

import math
from typing import Annotated

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import INPUT, Array, Floats, Floats1, Indices1, Input2, Layout
from cs233fast._core.data.memory import require_memory
from cs233fast._core.parallel.blocks import row_blocks, run_blocks

_BLOCK_VALUES = 1 << 20


def feature_map(X: Array, degree: int, ordered: bool, n_threads: int) -> Array:
    """Return all products of `degree` columns in lexicographic order, with the dtype of X."""
    n_rows, n_features = X.shape
    width = n_features**degree if ordered else math.comb(n_features + degree - 1, degree)
    columns = f"{width:,}" if width < 10**18 else f"about 1e{math.log10(width):.0f}"
    require_memory(
        width * (n_rows * X.itemsize + 8 * (n_threads + 3)),
        f"A map of {n_rows:,} rows to {columns} columns",
        "Lower the degree, or use the polynomial kernel, which needs no map.",
    )
    features = np.empty((n_rows, width), X.dtype)
    scales = np.empty(0) if ordered else _root_multinomials(n_features, degree)

    def fill(rows: slice) -> None:
        products, starts = np.empty(width), np.empty(n_features, np.int64)
        if not _fill_rows(X[rows], degree, scales, products, starts, features[rows]):
            raise ValueError(f"Products of {degree} values overflow {X.dtype}. Rescale the data.")

    run_blocks(fill, row_blocks(n_rows, _BLOCK_VALUES // width), n_threads)
    return features


def _root_multinomials(n_features: int, degree: int) -> Floats:
    """Return the root of the number of orders of each monomial's factors."""
    roots, repeats = np.ones(1), np.zeros(1)  # of the first factor
    firsts = np.full(1, n_features, np.int64)
    for order in range(1, degree + 1):
        starts = np.searchsorted(firsts, np.arange(n_features, dtype=np.int64))
        repeats_by_column = [
            np.where(firsts[start:] == j, repeats[start:] + 1, 1) for j, start in enumerate(starts)
        ]
        firsts = np.repeat(np.arange(n_features, dtype=np.int64), len(roots) - starts)
        repeats = np.concatenate(repeats_by_column)
        roots = np.concatenate([roots[start:] for start in starts]) * np.sqrt(order / repeats)
    return roots


@kernel
def _fill_rows(
    X: Input2,
    degree: int,
    scales: Floats1,
    products: Floats1,
    starts: Indices1,
    features: Annotated[Array, Layout(INPUT, 2)],
) -> bool:
    """Raise each row's products a degree at a time, in place. Return whether all are finite.

    Column j multiplies the products from `starts[j]` on: all of them if there are no `scales`,
    and otherwise those with no factor before j.
    """
    n_finite = 0
    for i in range(len(X)):
        products[0], count = 1.0, 1
        starts[:] = 0
        for _ in range(degree):
            end = count
            for j in range(1, X.shape[1]):
                factors = products[starts[j] : count]
                results = products[end : end + len(factors)]
                for k in range(len(factors)):
                    results[k] = X[i, j] * factors[k]
                starts[j] = end if len(scales) else 0
                end += len(factors)
            for k in range(count):
                products[k] *= X[i, 0]
            count = end
        for k in range(len(scales)):
            products[k] *= scales[k]
        for k in range(count):
            features[i, k] = products[k]
            n_finite += abs(features[i, k]) < math.inf
    return n_finite == features.size
