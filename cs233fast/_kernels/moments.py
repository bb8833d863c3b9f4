"""Passes that see the rows about a nearby point, a block at a time, with no copy of X.

Subtracting before multiplying is what keeps an offset harmless. The point need not be the mean:
a median of a few rows is close enough to correct for afterwards.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core.arrays import Array, Floats, Indices, allocate, require_memory
from cs233fast._core.blocks import row_blocks, run_blocks
from cs233fast._core.jit import kernel
from cs233fast._core.progress import Advance, silent
from cs233fast._core.threads import single_threaded_blas
from cs233fast._kernels.linalg import qr_triangle

_Summary = TypeVar("_Summary")

CACHED_VALUES = 1 << 16  # in a block that is read twice
LEAST_SQUARES = {
    np.float32: 1e-25,
    np.float64: 1e-280,
}  # a smaller mean square may have underflowed
_FILLED_VALUES = 1 << 23  # in one kernel call
_MOST_BLOCK_WORK = 1 << 32  # products in a call to BLAS
_NO_ROWS, _NO_WEIGHTS, _NO_TARGETS = np.empty(0, np.int64), np.empty(0), np.empty((0, 0))


class Rows(NamedTuple):
    """A view whose rows are `root * [1, (x - shift) * scale, extra]`, with `root**2` the weight.

    An empty array stands for: every row in order, the first shift, no scaling, no weights, and
    no extra columns. The last three arrays and `groups` go by the row numbers of X.
    """

    X: Array
    shifts: Floats
    scales: Floats = _NO_WEIGHTS
    chosen: Indices = _NO_ROWS
    groups: Indices = _NO_ROWS
    roots: Floats = _NO_WEIGHTS
    extra: Floats = _NO_TARGETS

    @property
    def n_rows(self) -> int:
        return len(self.chosen) or len(self.X)

    @property
    def width(self) -> int:
        return int(1 + self.X.shape[1] + self.extra.shape[1])

    def block(self, places: slice, dtype: DTypeLike = np.float64) -> Array:
        block = np.empty((places.stop - places.start, self.width), dtype)
        for piece in row_blocks(len(block), _FILLED_VALUES // self.width):
            _fill(self, places.start + piece.start, block[piece])
        return block

    def sweep(
        self,
        work: Callable[[slice], _Summary],
        merge: Callable[[_Summary], object] | None,
        size: int,
        n_threads: int,
    ) -> None:
        with single_threaded_blas():
            run_blocks(work, row_blocks(self.n_rows, size), n_threads, merge)


@kernel
def _fill(rows: Rows, first: int, block: Array) -> None:
    X, shifts, scales, chosen, groups, roots, extra = rows
    depth = X.shape[1]
    for place in range(len(block)):
        i = chosen[first + place] if len(chosen) else first + place
        x, shift, out = X[i], shifts[groups[i] if len(groups) else 0], block[place, 1:]
        block[place, 0] = root = roots[i] if len(roots) else 1.0
        if len(scales):
            for j in range(depth):
                out[j] = (x[j] - shift[j]) * scales[j] * root
        else:
            for j in range(depth):
                out[j] = (x[j] - shift[j]) * root
        for j in range(extra.shape[1]):
            out[depth + j] = extra[i, j] * root


def products(
    rows: Rows, n_threads: int, dtype: DTypeLike = np.float64, advance: Advance = silent
) -> Floats:
    """Return the sum of the rows' outer products. Blocks are multiplied in `dtype`.

    The first line holds the total weight, and then the weighted sums.
    """
    width = rows.width
    require_memory(
        8 * width**2 * (n_threads + 2), f"The {width:,} x {width:,} moments", "Use fewer columns."
    )
    total = np.zeros((width, width))

    def work(places: slice) -> tuple[Array, int]:
        block = rows.block(places, dtype)
        with np.errstate(all="ignore"):  # the caller checks the total
            return block.T @ block, len(block)

    def merge(summary: tuple[Array, int]) -> None:
        with np.errstate(all="ignore"):
            np.add(total, summary[0], out=total)
        advance(summary[1])

    size = max(CACHED_VALUES // width, min(4 * width, _MOST_BLOCK_WORK // width**2), 256)
    rows.sweep(work, merge, size, n_threads)
    return total


def about_the_mean(moments: Floats) -> tuple[Floats, Floats]:
    """Turn `products` into the mean's offset from the shift, and the scatter about the mean."""
    if not np.isfinite(moments).all():
        raise ValueError("The sums of squares overflow float64. Rescale the data.")
    offset = moments[0, 1:] / moments[0, 0]
    return offset, moments[1:, 1:] - np.outer(offset, offset) * moments[0, 0]


def triangle(
    rows: Rows, n_threads: int, start: Floats | None = None, advance: Advance = silent
) -> Floats:
    """Return the R of the rows' QR factorisation, stacked under an earlier one if given.

    `R.T @ R` is `products`, but R keeps thin directions that squaring would lose. Without its
    first row and column, it is the R of the rows about their mean.
    """
    merged = [np.empty((0, rows.width)) if start is None else start]

    def work(places: slice) -> tuple[Array, int]:
        return qr_triangle(rows.block(places)), places.stop - places.start

    def merge(summary: tuple[Array, int]) -> None:
        merged[0] = qr_triangle(np.concatenate([merged[0], summary[0]]))
        advance(summary[1])

    rows.sweep(work, merge, max(CACHED_VALUES // rows.width, 8 * rows.width), n_threads)
    return merged[0]


def project(
    X: Array,
    centre: Floats,
    axes: Floats,
    dtype: DTypeLike,
    n_threads: int,
    advance: Advance,
    offset: Floats | float = 0.0,
) -> Array:
    """Return `(X - centre) @ axes + offset`, computed in float64."""
    rows, result = (
        Rows(X, centre[np.newaxis]),
        allocate((len(X), axes.shape[1]), "coordinates", dtype),
    )

    def work(places: slice) -> int:
        with np.errstate(all="ignore"):
            result[places] = rows.block(places)[:, 1:] @ axes + offset
        if not np.isfinite(result[places]).all():
            raise ValueError(f"The result overflows {result.dtype}. Rescale the data.")
        return len(result[places])

    rows.sweep(work, advance, max(CACHED_VALUES // rows.width, 192), n_threads)
    return result
