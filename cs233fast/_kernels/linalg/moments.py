"""Passes over a design matrix A: its Gram matrix A'A, the R of its QR, and its projection."""

import threading

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core.data.arrays import Array, Floats, allocate
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.tables import STREAMED_VALUES, Table
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.blocks import checkpoint, row_blocks, run_blocks
from cs233fast._core.parallel.progress import Advance, silent
from cs233fast._kernels.linalg.factors import qr_triangle
from cs233fast._kernels.linalg.integer_outer import (
    INTEGER_RUN,
    IntegerScratch,
    add_integer_products,
    grid_step,
)
from cs233fast._kernels.linalg.outer import (
    RUN,
    Scratch,
    Sums,
    add_products,
    mirror_upper,
    move_sums,
)
from cs233fast._kernels.linalg.sparse_outer import has_sparse_gram, upper_gram
from cs233fast._kernels.linear.blocks import CACHED_VALUES
from cs233fast._kernels.linear.design import Design, over_shards

# A smaller mean square may have underflowed.
LEAST_SQUARES = {np.float32: 1e-25, np.float64: 1e-280}
UNEVEN = 1e6  # a ratio of weights
_PARTS = 32  # for the threads to share out
_CALL_WORK = 1 << 29  # products
_MOST_UNTILED_WORK = 1 << 21  # for less, setting up the tiles takes longer than BLAS does


def is_wide(X: Table, n_rows: int) -> bool:
    """Return whether to work on the rows themselves. Those of shards must stay where they are."""
    return X.shape[1] > n_rows and not X.is_sharded


def gram_matrix(
    design: Design, n_threads: int, dtype: DTypeLike = np.float64, *, advance: Advance = silent
) -> Floats:
    """Return the sum of the rows' outer products. Blocks are multiplied in `dtype`.

    The first row holds the total weight, and then the weighted sums.
    """
    return gram_and_trace_error(design, n_threads, dtype, False, advance=advance)[0]


@over_shards()
def gram_and_trace_error(
    design: Design, n_threads: int, dtype: DTypeLike, measured: bool, *, advance: Advance = silent
) -> tuple[Floats, float]:
    """Also return the trace's error past its first entry, or 0 if it is not to be `measured`.

    Small squares that follow a large one are all rounded down, so their errors do not cancel.
    """
    width = design.width
    require_memory(
        8 * width**2 * (n_threads + 2), f"The {width:,} x {width:,} moments", "Use fewer columns."
    )
    if has_sparse_gram(design.X):
        return _sparse_gram(design, n_threads, advance), 0.0
    if (
        design.n_rows * width * (width + 16) <= _MOST_UNTILED_WORK
        and dtype is np.float64
        and not measured
    ):
        block = design.block(slice(0, design.n_rows))
        advance(len(block))
        with single_threaded_blas(), np.errstate(all="ignore"):
            return block.T @ block, 0.0
    total, spare, local = Sums.zeros(width, measured), list[Sums](), threading.local()
    height = max(_CALL_WORK // (width * (width + 64) * RUN), 1) * RUN
    step = 0.0 if design.targets.size else grid_step(design, dtype)
    run = INTEGER_RUN if step else RUN

    def add_floats(batch: slice, part: Sums) -> None:
        if not hasattr(local, "floats"):  # fresh pages cost as much as a few dozen rows do
            local.floats = Scratch.zeros(width, design.n_rows, dtype)
        for readable, first, piece in design.pieces(batch, height, RUN):
            checkpoint()
            add_products(readable, first, piece.stop - piece.start, local.floats, part)

    def add_integers(batch: slice, part: Sums) -> None:
        if not hasattr(local, "integers"):
            local.integers = IntegerScratch.zeros(width, step, dtype)
        for readable, first, piece in design.pieces(batch, run, run):
            checkpoint()
            if not add_integer_products(
                readable, first, piece.stop - piece.start, local.integers, part
            ):
                add_floats(slice(batch.start + piece.start, batch.start + piece.stop), part)

    def work(batch: slice) -> tuple[Sums, int]:
        try:
            part = spare.pop()
        except IndexError:
            part = Sums.zeros(width, measured)
        (add_integers if step else add_floats)(batch, part)
        return part, batch.stop - batch.start

    def merge(summary: tuple[Sums, int]) -> None:
        move_sums(summary[0], total)
        spare.append(summary[0])
        advance(summary[1])

    least = 4 * max(CACHED_VALUES // width // RUN, 1)  # runs in a part, which repay its merging
    n_runs = min(max(design.n_rows // (_PARTS * run), least), 4 * least)
    n_threads = design.X.threads_within_budget(n_threads, 24 * max(run * width, STREAMED_VALUES))
    run_blocks(work, row_blocks(design.n_rows, n_runs * run), n_threads, merge)
    gram, squares = total
    mirror_upper(gram)
    with np.errstate(all="ignore"):  # the caller checks the total
        trace_error = (gram.diagonal() - squares[:width])[1:].sum() if measured else 0.0
    return gram, float(trace_error)


def _sparse_gram(design: Design, n_threads: int, advance: Advance) -> Floats:
    features = design.sparse_rows()
    gram, width = upper_gram(features, None, n_threads), features.shape[1]
    if design.targets.size:
        gram = np.pad(gram, (0, design.width - width))
        targets = design.targets[design.groups] if len(design.groups) else design.targets
        targets = targets * (design.row_scales[:, np.newaxis] if len(design.row_scales) else 1)
        targets = targets[design.indices] if len(design.indices) else targets
        gram[:width, width:] = (
            features.weighted_sum(targets[:, 0], n_threads)[:, np.newaxis]
            if targets.shape[1] == 1
            else features.transposed().times(targets.T, n_threads)
        )
        with single_threaded_blas(), np.errstate(all="ignore"):
            gram[width:, width:] = targets.T @ targets
    mirror_upper(gram)
    advance(design.n_rows)
    return gram


def mean_and_scatter(moments: Floats) -> tuple[Floats, Floats]:
    """Turn `gram_matrix` into the mean's offset from the shift, and the scatter about the mean."""
    if not np.isfinite(moments).all():
        raise ValueError("The sums of squares overflow float64. Rescale the data.")
    offset = moments[0, 1:] / moments[0, 0]
    scatter = np.outer(offset, offset)
    scatter *= -moments[0, 0]
    scatter += moments[1:, 1:]
    return offset, scatter


def merge_qr(earlier: Floats, later: Floats) -> Floats:
    """Return the R of two sets of rows, from the R of each."""
    rows = np.concatenate([earlier, later])
    heavier = later[0, 0] ** 2 > UNEVEN * earlier[0, 0] ** 2  # QR must meet heavy rows first
    return qr_triangle(np.roll(rows, len(later), axis=0) if heavier else rows)


@over_shards(merge_qr)
def blocked_qr(design: Design, n_threads: int, *, advance: Advance = silent) -> Floats:
    """Return the R of the rows' QR factorisation, by tall-and-skinny QR (TSQR).

    `R.T @ R` is `gram_matrix`, but R keeps small singular values that squaring would lose.
    Without its first row and column, it is the R of the rows about their mean.
    """
    merged = [np.empty((0, design.width))]

    def work(batch: slice) -> tuple[Array, int]:
        return qr_triangle(design.block(batch)), batch.stop - batch.start

    def merge(summary: tuple[Array, int]) -> None:
        merged[0] = qr_triangle(np.concatenate([merged[0], summary[0]]))
        advance(summary[1])

    height = (8 if design.X.in_memory else 4) * design.width
    n_held = min(design.n_rows, height * n_threads)
    require_memory(24 * n_held * design.width, "The QR factorisation of X", "Use fewer columns.")
    design.for_each_block(work, merge, max(CACHED_VALUES // design.width, height), n_threads)
    return merged[0]


def project(
    X: Table,
    centre: Floats,
    axes: Floats,
    dtype: DTypeLike,
    n_threads: int,
    advance: Advance,
    offset: Floats | float = 0.0,
) -> Array:
    """Return `(X - centre) @ axes + offset`, computed in float64."""
    design, size = Design(X, centre[np.newaxis]), max(CACHED_VALUES // X.row_length, 192)
    if X.is_sparse:  # subtracting the whole centre would fill every column
        shift = X.sample_median()
        with single_threaded_blas():
            params = np.column_stack([(shift - centre) @ axes + offset, axes.T])
        design, size = Design(X, shift[np.newaxis]), max(size, X.shape[1])
    result = allocate((len(X), axes.shape[1]), "coordinates", dtype)

    def work(batch: slice) -> int:
        with np.errstate(all="ignore"):
            if X.is_sparse:
                result[batch] = design._replace(X=X.take(batch)).times(params, 1)
            else:
                result[batch] = design.block(batch)[:, 1:] @ axes + offset
        if not np.isfinite(result[batch]).all():
            raise ValueError(f"The result overflows {result.dtype}. Rescale the data.")
        return len(result[batch])

    design.for_each_block(work, advance, size, n_threads)
    return result
