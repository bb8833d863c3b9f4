"""Passes over `Rows`: their outer products, their QR triangle and their projection."""

import threading

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core.data.arrays import Array, Floats, Table, allocate
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.shards import Sharded
from cs233fast._core.data.tables import STREAMED_VALUES, Streamed, threads_within_budget
from cs233fast._core.parallel.blocks import checkpoint, row_blocks, run_blocks
from cs233fast._core.parallel.progress import Advance, silent
from cs233fast._kernels.linalg.factors import qr_triangle
from cs233fast._kernels.linalg.outer import (
    RUN,
    Scratch,
    Sums,
    add_products,
    mirror_upper,
    move_sums,
)
from cs233fast._kernels.linear.rows import CACHED_VALUES, Rows, over_shards

# A smaller mean square may have underflowed.
LEAST_SQUARES = {np.float32: 1e-25, np.float64: 1e-280}
UNEVEN = 1e6  # a ratio of weights
_PARTS = 32  # for the threads to share out
_CALL_WORK = 1 << 29  # products


def is_wide(X: Table, n_rows: int) -> bool:
    """Return whether to work on the rows themselves. Those of shards must stay where they are."""
    return X.shape[1] > n_rows and not isinstance(X, Sharded)


def products(
    rows: Rows, n_threads: int, dtype: DTypeLike = np.float64, *, advance: Advance = silent
) -> Floats:
    """Return the sum of the rows' outer products. Blocks are multiplied in `dtype`.

    The first line holds the total weight, and then the weighted sums.
    """
    return products_and_drift(rows, n_threads, dtype, False, advance=advance)[0]


@over_shards()
def products_and_drift(
    rows: Rows, n_threads: int, dtype: DTypeLike, measured: bool, *, advance: Advance = silent
) -> tuple[Floats, float]:
    """Also return the trace's error past its first entry, or 0 if it is not to be `measured`.

    Small squares that follow a large one are all rounded down, so their errors do not cancel.
    """
    width = rows.width
    require_memory(
        8 * width**2 * (n_threads + 2), f"The {width:,} x {width:,} moments", "Use fewer columns."
    )
    total, spare, own = Sums.zeros(width, measured), list[Sums](), threading.local()
    height = max(_CALL_WORK // (width * (width + 64) * RUN), 1) * RUN

    def work(places: slice) -> tuple[Sums, int]:
        if not hasattr(own, "scratch"):  # fresh pages cost as much as a few dozen rows do
            own.scratch = Scratch.zeros(width, rows.n_rows, dtype)
        try:
            part = spare.pop()
        except IndexError:
            part = Sums.zeros(width, measured)
        for view, first, piece in rows.readable(places, height, RUN):
            checkpoint()
            add_products(view, first, piece.stop - piece.start, own.scratch, part)
        return part, places.stop - places.start

    def merge(summary: tuple[Sums, int]) -> None:
        move_sums(summary[0], total)
        spare.append(summary[0])
        advance(summary[1])

    least = 4 * max(CACHED_VALUES // width // RUN, 1)  # runs in a part, which repay its merging
    n_runs = min(max(rows.n_rows // (_PARTS * RUN), least), 4 * least)
    n_threads = threads_within_budget(rows.X, n_threads, 24 * max(RUN * width, STREAMED_VALUES))
    run_blocks(work, row_blocks(rows.n_rows, n_runs * RUN), n_threads, merge)
    products, squares = total
    mirror_upper(products)
    with np.errstate(all="ignore"):  # the caller checks the total
        drift = (products.diagonal() - squares[:width])[1:].sum() if measured else 0.0
    return products, float(drift)


def about_the_mean(moments: Floats) -> tuple[Floats, Floats]:
    """Turn `products` into the mean's offset from the shift, and the scatter about the mean."""
    if not np.isfinite(moments).all():
        raise ValueError("The sums of squares overflow float64. Rescale the data.")
    offset = moments[0, 1:] / moments[0, 0]
    scatter = np.outer(offset, offset)
    scatter *= -moments[0, 0]
    scatter += moments[1:, 1:]
    return offset, scatter


def stacked_triangle(earlier: Floats, later: Floats) -> Floats:
    """Return the `triangle` of two sets of rows, from each one's own."""
    rows = np.concatenate([earlier, later])
    heavier = later[0, 0] ** 2 > UNEVEN * earlier[0, 0] ** 2  # QR must meet heavy rows first
    return qr_triangle(np.roll(rows, len(later), axis=0) if heavier else rows)


@over_shards(stacked_triangle)
def triangle(rows: Rows, n_threads: int, *, advance: Advance = silent) -> Floats:
    """Return the R of the rows' QR factorisation.

    `R.T @ R` is `products`, but R keeps thin directions that squaring would lose. Without its
    first row and column, it is the R of the rows about their mean.
    """
    merged = [np.empty((0, rows.width))]

    def work(places: slice) -> tuple[Array, int]:
        return qr_triangle(rows.block(places)), places.stop - places.start

    def merge(summary: tuple[Array, int]) -> None:
        merged[0] = qr_triangle(np.concatenate([merged[0], summary[0]]))
        advance(summary[1])

    height = (4 if isinstance(rows.X, Streamed) else 8) * rows.width
    n_held = min(rows.n_rows, height * n_threads)
    require_memory(24 * n_held * rows.width, "The QR factorisation of X", "Use fewer columns.")
    rows.sweep(work, merge, max(CACHED_VALUES // rows.width, height), n_threads)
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
    rows = Rows(X, centre[np.newaxis])
    result = allocate((len(X), axes.shape[1]), "coordinates", dtype)

    def work(places: slice) -> int:
        with np.errstate(all="ignore"):
            result[places] = rows.block(places)[:, 1:] @ axes + offset
        if not np.isfinite(result[places]).all():
            raise ValueError(f"The result overflows {result.dtype}. Rescale the data.")
        return len(result[places])

    rows.sweep(work, advance, max(CACHED_VALUES // rows.width, 192), n_threads)
    return result
