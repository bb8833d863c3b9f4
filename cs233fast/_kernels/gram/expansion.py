"""Kernel expansions: weighted sums of kernel values, as blocked products."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from cs233fast._core.data.arrays import Array, Floats, Indices, allocate
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.blocks import checkpoint, row_blocks, run_blocks, tapering_blocks
from cs233fast._core.parallel.progress import Advance, silent
from cs233fast._kernels.distance.products import Queries
from cs233fast._kernels.gram.formula import add_weighted_tiles, overflow
from cs233fast._kernels.gram.matrix import FormulaGram, Gram, rows_at

_BLOCK_ROWS = 96
_CALL_WORK = 1 << 27  # products in a kernel call


def expand(
    support: Gram,
    weights: Floats,
    group_sizes: Sequence[int],
    queries: Array,
    rows: Indices,
    finish: Callable[[slice, Floats], None],
    n_threads: int,
    advance: Advance = silent,
) -> None:
    """Sum `weights * kernel` over each consecutive group of the support, for `queries[rows]`.

    `weights` has a row per support point. `finish` is given each block's slice of `rows` and its
    sums, of shape (groups, queries, columns of weights), on any thread.
    """
    chunks = row_blocks(len(support.rows), support.chunk)
    packs = [support.among(chunk).pack(n_threads) for chunk in chunks]
    edges = [0, *itertools.accumulate(group_sizes)]
    pieces = [
        [
            (group, max(first, chunk.start), min(stop, chunk.stop))
            for group, (first, stop) in enumerate(itertools.pairwise(edges))
            if first < chunk.stop and stop > chunk.start
        ]
        for chunk in chunks
    ]

    def work(block: slice) -> int:
        points = rows_at(queries, rows[block])
        slots = np.arange(block.stop - block.start, dtype=np.int64)
        sums = np.zeros((len(group_sizes), len(slots), weights.shape[1]))
        for chunk, packed, groups in zip(chunks, packs, pieces, strict=True):
            checkpoint()
            values = np.empty((len(slots), chunk.stop - chunk.start))
            support.fill(packed, points, values, slots, 1)
            for group, first, stop in groups:
                columns = slice(first - chunk.start, stop - chunk.start)
                sums[group] += values[:, columns] @ weights[first:stop]
        finish(block, sums)
        return len(slots)

    with single_threaded_blas():
        run_blocks(work, row_blocks(len(rows), _BLOCK_ROWS), n_threads, advance)


def weighted_sums(
    support: Gram,
    weights: Floats,
    queries: Array,
    rows: Indices,
    n_threads: int,
    advance: Advance = silent,
) -> Floats:
    """Return the sums over the whole support: a row per query, a column per column of weights."""
    totals = allocate((len(rows), weights.shape[1]), "scores")
    if isinstance(support, FormulaGram) and weights.shape[1] == 1:
        totals[:], factors = 0, weights[:, 0].astype(np.float64)

        def points(block: slice) -> Queries:
            return support.as_queries(rows_at(queries, rows[block]))

        add_expansion(support, factors, points, totals[:, 0], n_threads, advance)
        return totals

    def finish(block: slice, sums: Floats) -> None:
        totals[block] = sums[0]

    expand(support, weights, [len(weights)], queries, rows, finish, n_threads, advance)
    return totals


def add_expansion(
    support: FormulaGram,
    weights: Floats,
    queries: Callable[[slice], Queries],
    totals: Floats,
    n_threads: int,
    advance: Advance = silent,
) -> None:
    """Add to each query's total, summing each tile of kernel values while it is in the L1 cache."""
    chunks = row_blocks(len(weights), support.chunk)
    strips = [support.among(chunk).pack(n_threads) for chunk in chunks]

    def work(block: slice) -> int:
        points, sums = queries(block), totals[block]
        for chunk, strip in zip(chunks, strips, strict=True):
            checkpoint()
            add_weighted_tiles(
                support.formula, points, strip, weights[chunk], strip.scratch(), sums
            )
        if not np.isfinite(sums).all():
            raise overflow(sums.dtype)
        return len(sums)

    most = max(_CALL_WORK // (support.chunk * support.cost), _BLOCK_ROWS)
    blocks = tapering_blocks(len(totals), _BLOCK_ROWS, most, n_threads)
    run_blocks(work, blocks, n_threads, advance)


def gram_product(gram: Gram, weights: Floats, rows: Indices, n_threads: int) -> Floats:
    """Return the expansion at `gram.points[rows]`, skipping the weights that are 0."""
    used = np.flatnonzero(weights)
    return weighted_sums(gram.among(used), weights[used, None], gram.points, rows, n_threads)[:, 0]
