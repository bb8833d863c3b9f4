"""The Gram matrix A'A of a design whose values lie on a grid, in int16 tiles.

It is `outer`'s method with four rows in each float64 of the panels. A run of rows takes it only if
each column is as near to the grid as rounding to the dtype of the products would leave it. If each
also spans at most 256 levels, the run may be narrowed to bytes, which give the same sums.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core import simd
from cs233fast._core.compile.jit import helper, inlined, kernel
from cs233fast._core.compile.target import TALL, VECTORS_PER_LINE, WIDTH64
from cs233fast._core.data.arrays import Floats, Floats1, Floats2, Floats3, Indices1, aligned_empty
from cs233fast._core.data.grid import PER_WORD, can_multiply_bytes, likely_step
from cs233fast._kernels.linalg.outer import BAND_BYTES, RUN, Sums
from cs233fast._kernels.linear.design import Design, fill_rows

INTEGER_RUN = PER_WORD * RUN
_FEWEST_COLUMNS, _LEAST_WORK = 96, 1 << 26  # that repay the conversion
_FEWEST_FOR_BYTES = 256  # columns, whose products repay the narrowing several times over
_MOST_COLUMNS = 5000  # a run of more would keep Ctrl-C waiting
_ROUNDINGS = 4  # that a column's distance from the grid may equal


class IntegerScratch(NamedTuple):
    """For one thread."""

    step: float
    tolerance: float  # of a column's squared distance from the grid, over its squares
    tries_bytes: bool
    staged: Floats2
    words: Floats1  # of the staged rows
    squares: Floats2  # by column: of its values, and of their distances from the grid
    panels: Floats3
    numbers: Indices1  # of the columns
    columns: Indices1  # of each column in the panels
    sums: Floats2
    ranges: Floats2  # by column: words of its least and greatest int16
    terms: Floats2  # by column: its least multiple, and the sum of its bytes

    @classmethod
    def zeros(cls, width: int, step: float, dtype: DTypeLike) -> "IntegerScratch":
        numbers = np.arange(width, dtype=np.int64)
        panels = aligned_empty((-(-width // WIDTH64), RUN | 1, WIDTH64), np.float64)
        padded = len(panels) * WIDTH64
        staged = np.zeros((PER_WORD, padded))
        words = np.empty(padded)
        squares = np.empty((2, padded))
        tolerance = (_ROUNDINGS * float(np.finfo(dtype).eps)) ** 2
        columns = numbers // WIDTH64 * panels[0].size + numbers % WIDTH64
        sums = aligned_empty((TALL, WIDTH64), np.float64)
        tries_bytes = width >= _FEWEST_FOR_BYTES and can_multiply_bytes(INTEGER_RUN)
        ranges, terms = np.empty((2, 2, padded))
        return cls(
            step,
            tolerance,
            tries_bytes,
            staged,
            words,
            squares,
            panels,
            numbers,
            columns,
            sums,
            ranges,
            terms,
        )


def grid_step(design: Design, dtype: DTypeLike) -> float:
    """Return the step of a sample of the features, if it is worth trying. Otherwise return 0."""
    X, is_scaled = design.X, len(design.scales) or len(design.row_scales)
    is_small = X.shape[1] < _FEWEST_COLUMNS or design.n_rows * X.shape[1] ** 2 < _LEAST_WORK
    if is_small or is_scaled or X.shape[1] > _MOST_COLUMNS or X.is_sparse or X.is_sharded:
        return 0.0
    sample = X.sample()
    shifted = sample.dense() - sample.sample_median()
    if not (step := likely_step(shifted)):
        return 0.0
    errors = np.linalg.norm(shifted - step * np.rint(shifted / step))
    return step if errors <= _ROUNDINGS * np.finfo(dtype).eps * np.linalg.norm(shifted) else 0.0


@kernel
def add_integer_products(
    design: Design, first: int, n_rows: int, scratch: IntegerScratch, sums: Sums
) -> bool:
    """Add at most an INTEGER_RUN of rows; or return False, and add nothing."""
    if not _pack(design, first, n_rows, scratch):
        return False
    width, n_words = len(sums.gram), -(-n_rows // PER_WORD)
    in_bytes = scratch.tries_bytes and _fit_bytes(scratch, n_words)
    if in_bytes:
        n_words = _narrow(scratch, n_words)
    band = max(BAND_BYTES // scratch.panels.strides[0], 1) * WIDTH64
    for edge in range(0, width, band):
        stop = min(edge + band, width)
        for top in range(0, stop, TALL):
            for left in range(max(edge, top - top % WIDTH64), stop, WIDTH64):
                _add_tile(scratch, n_words, in_bytes, top, left, sums.gram)
    for j in range(min(width, len(sums.squares))):
        sums.squares[j] += scratch.squares[0, j] if j else n_rows
    return True


@helper
def _pack(design: Design, first: int, n_rows: int, scratch: IntegerScratch) -> bool:
    step, tolerance, staged = scratch.step, scratch.tolerance, scratch.staged
    words, squares, panels = scratch.words, scratch.squares, scratch.panels
    squares[:] = 0
    for top in range(0, n_rows, PER_WORD):
        count = min(PER_WORD, n_rows - top)
        fill_rows(design, first + top, staged[:count])
        staged[count:] = 0
        staged[:count, 0] = step  # the column of ones has a step of its own
        _interleave(staged, step, words.view(np.int64), squares[0], squares[1])
        for p in range(len(panels)):
            simd.store(panels[p], top // PER_WORD * WIDTH64, 0, simd.line(words, p, words))
    # These squares bound every sum of products, and every multiple.
    most, n_unfit = 2.0**30 * (1 - 1e-3) * step * step, 0
    for j in range(len(words)):
        n_unfit += not (squares[0, j] < most and squares[1, j] <= tolerance * squares[0, j])
    return n_unfit == 0


@inlined
def _interleave(
    staged: Floats, step: float, words: Indices1, squares: Floats, errors: Floats
) -> None:
    rows, inverse = (staged[0], staged[1], staged[2], staged[3]), 1 / step
    for j in range(len(words)):
        word, square, error = np.int64(0), 0.0, 0.0
        for number in range(PER_WORD):
            value = rows[number][j]
            shifted = value * inverse + 1.5 * 2.0**52  # rounds it into the lowest bits
            left = value - (shifted - 1.5 * 2.0**52) * step
            word |= (np.float64(shifted).view(np.int64) & 0xFFFF) << 16 * number
            square, error = square + value * value, error + left * left + (left != 0) * 1e-200
        words[j], squares[j], errors[j] = word, squares[j] + square, errors[j] + error


@helper
def _fit_bytes(scratch: IntegerScratch, n_words: int) -> bool:
    """Return whether every column does, with the 0 of any padding. If so, record their lows."""
    panels, ranges = scratch.panels, scratch.ranges
    for p in range(len(panels)):
        least = greatest = simd.zeros(panels, (0,), VECTORS_PER_LINE)
        for i in range(n_words):
            line = simd.line(panels[p], i, panels)
            least, greatest = simd.short_minimum(least, line), simd.short_maximum(greatest, line)
        simd.store(ranges[0], p * WIDTH64, 0, least)
        simd.store(ranges[1], p * WIDTH64, 0, greatest)
    lows, highs = ranges[0].view(np.int16), ranges[1].view(np.int16)
    for k in range(0, len(lows), PER_WORD):
        low = min(lows[k], lows[k + 1], lows[k + 2], lows[k + 3])
        if max(highs[k], highs[k + 1], highs[k + 2], highs[k + 3]) - low > 255:
            return False
        lows[k : k + PER_WORD] = scratch.terms[0, k // PER_WORD] = low
    return True


@helper
def _narrow(scratch: IntegerScratch, n_words: int) -> int:
    """Turn each two lines into one, of bytes that count from the lows. Return how many are left."""
    panels, n_left = scratch.panels, (n_words + 1) // 2
    for p in range(len(panels)):
        panel, lows = panels[p], simd.line(scratch.ranges[0], p, panels)
        totals = zero = simd.zeros(panels, (0,), VECTORS_PER_LINE)
        simd.store(panel, n_words * WIDTH64, 0, zero)  # a panel has a line to spare
        for i in range(n_left):
            even, odd = simd.line(panel, 2 * i, zero), simd.line(panel, 2 * i + 1, zero)
            line = simd.interleave_bytes(even, odd, lows)
            simd.store(panel, i * WIDTH64, 0, line)
            totals = simd.add_byte_gaps(line, zero, totals)
        simd.store(scratch.terms[1], p * WIDTH64, 0, simd.from_integers(totals))
    return n_left


@inlined
def _add_tile(
    scratch: IntegerScratch, n_words: int, in_bytes: bool, top: int, left: int, total: Floats
) -> None:
    step, panels, sums, width = scratch.step, scratch.panels, scratch.sums, len(total)
    offsets = simd.offsets_of(scratch.columns, top, width, 1, TALL)
    right = min(left + WIDTH64, width)
    for i in range(top, min(top + TALL, right)):
        for j in range(left, right + 7, 8):
            simd.prefetch(total, i * width + j)
    tile, panel = simd.zeros(panels, offsets, VECTORS_PER_LINE), panels[left // WIDTH64]
    if in_bytes:
        for i in range(n_words):
            simd.keep_rolled()
            column = simd.column(panels, offsets, i * WIDTH64)
            tile = simd.quad_multiply_add(column, simd.line(panel, i, tile), tile)
        tile = _restore_lows(simd.from_integers(tile), scratch, 8.0 * n_words, top, left)
    else:
        for i in range(n_words):
            simd.keep_rolled()
            column = simd.column(panels, offsets, i * WIDTH64)
            tile = simd.pair_multiply_add(column, simd.line(panel, i, tile), tile)
        tile = simd.from_integers(tile)
    simd.store(sums, 0, WIDTH64, tile)
    for i in range(top, min(top + TALL, right)):
        for j in range(max(left, i), right):
            unit = (step if i else 1.0) * (step if j else 1.0)
            total[i, np.uint64(j)] += sums[i - top, np.uint64(j - left)] * unit


@inlined
def _restore_lows(
    tile: simd.Block, scratch: IntegerScratch, n_padded: float, top: int, left: int
) -> simd.Block:
    """For bytes a, b with lows l, m: `(a + l)(b + m) = a(b - 128) + a(m + 128) + l(b + m)`."""
    lows, totals = scratch.terms[0], scratch.terms[1]
    rows = simd.offsets_of(scratch.numbers, top, len(scratch.numbers), 1, TALL)
    line_lows = simd.line(lows, left // WIDTH64, tile)
    line_totals = simd.line(totals, left // WIDTH64, tile)
    tile = simd.multiply_add(
        simd.column(totals, rows, 0), simd.add(line_lows, simd.splat(128.0)), tile
    )
    multiples = simd.multiply_add(line_lows, simd.splat(n_padded), line_totals)
    return simd.multiply_add(simd.column(lows, rows, 0), multiples, tile)
