"""How rows are written for the tiles: centred in float64, or as small integers on a grid."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import inlined, kernel, reordered
from cs233fast._core.data.arrays import Array, Floats, Floats1, Floats2, Input2, frozen
from cs233fast._core.data.grid import LARGEST_MULTIPLE, PER_WORD, can_multiply_bytes, likely_step
from cs233fast._core.data.samples import CENTRE_SAMPLE_ROWS, sample_rows
from cs233fast._core.data.tables import short_blocks
from cs233fast._core.parallel.blocks import fold_blocks
from cs233fast._kernels.distance.metrics import estimated_squares

FLOATS, SHORTS, BYTES = 1, PER_WORD, 8  # values in each 64 bits
_FEWEST_COLUMNS, _FEWEST_ROWS, _LEAST_WORK = 32, 128, 1 << 24  # that repay checking every value
_SAMPLED_VALUES = 1 << 14  # of each table, to suggest a step
_NEAR = 2.0**-20  # of a row's length


class Encoding(NamedTuple):
    """A row x is written as `x - centre`, or as the whole numbers `(x - centre) / step`.

    Bytes that are to be multiplied count from each column's least such number, in `lows`.
    """

    centre: Floats1
    step: float = 0.0
    per_word: int = FLOATS
    lows: Floats1 = np.empty(0)

    @property
    def width(self) -> int:
        return -(-len(self.centre) // self.per_word) + (2 if len(self.lows) else 0)

    @property
    def cost(self) -> int:
        """Of a product. Bytes count as int16, so that a solver takes the same steps on both."""
        return -(-len(self.centre) // min(self.per_word, SHORTS)) + 32


class _Extremes(NamedTuple):
    """The extreme values over some rows, in steps from the centre."""

    lows: Floats  # by column
    highs: Floats
    squares: float  # of a row
    error: float  # a row's distance from the grid, over its length

    @property
    def fit_bytes(self) -> bool:
        return bool((self.highs - self.lows).max() <= 255)

    def merged(self, other: "_Extremes") -> "_Extremes":
        lows, highs = np.minimum(self.lows, other.lows), np.maximum(self.highs, other.highs)
        return _Extremes(
            lows, highs, max(self.squares, other.squares), max(self.error, other.error)
        )

    def for_products(self, centre: Floats, step: float) -> Encoding:
        """Return the narrowest integers that hold the rows and their products, if any do."""
        if max(-self.lows.min(), self.highs.max()) > LARGEST_MULTIPLE or self.squares >= 2**31:
            return Encoding(centre)
        if can_multiply_bytes(len(centre)) and self.fit_bytes:
            return Encoding(centre, step, BYTES, self.lows)
        return Encoding(centre, step, SHORTS)


def for_products(centre: Floats, X: Array, Y: Array | None, n_threads: int) -> Encoding:
    """Use integers if every row is nearer to a grid than float64's products would round it."""
    found = _find_grid(centre, X, Y, len(centre) * 2.0**-55, n_threads)
    return found[1].for_products(centre, found[0]) if found else Encoding(centre)


def rounded_to_grid(centre: Floats, X: Array, n_threads: int) -> tuple[Encoding, float] | None:
    """For rows as near to a grid as float32 leaves them: integers, and how far any row moves."""
    if not (found := _find_grid(centre, X, None, _NEAR, n_threads)):
        return None
    step, extremes = found
    shift = (extremes.error + 2.0**-50) * step * math.sqrt(extremes.squares) * 1.001
    encoding = extremes.for_products(centre, step)
    return (encoding, shift) if encoding.step else None


def for_differences(X: Array, Y: Array | None, n_threads: int) -> Encoding:
    """Use bytes if they give the very sums of absolute differences that float64 would."""
    origin = np.zeros(X.shape[1])
    if found := _find_grid(origin, X, Y, 0.0, n_threads):
        step, extremes = found
        if math.frexp(step)[0] == 0.5 and extremes.fit_bytes:
            return Encoding(extremes.lows * step, step, BYTES)
    return Encoding(origin)


def _find_grid(
    centre: Floats, X: Array, Y: Array | None, most_error: float, n_threads: int
) -> tuple[float, _Extremes] | None:
    tables, n_others = [X] if Y is None else [X, Y], len(X if Y is None else Y)
    is_small = X.shape[1] < _FEWEST_COLUMNS or min(len(X), n_others) < _FEWEST_ROWS
    if is_small or X.size * n_others < _LEAST_WORK:
        return None
    n_sampled = min(max(_SAMPLED_VALUES // X.shape[1], 4), CENTRE_SAMPLE_ROWS)
    samples = [table[sample_rows(len(table), n_sampled)] for table in tables]
    if not (step := likely_step(np.concatenate(samples) - samples[0][0].astype(np.float64))):
        return None

    def work(rows: Array) -> _Extremes:
        lows, highs = np.full(len(centre), np.inf), np.full(len(centre), -np.inf)
        return _Extremes(lows, highs, *_measure(frozen(rows), centre, step, lows, highs))

    def extremes(blocks: Sequence[Array], n_threads: int) -> _Extremes:
        return fold_blocks(work, blocks, n_threads, _Extremes.merged)

    if not extremes(samples, 1).error <= most_error:
        return None
    found = extremes([table[rows] for table in tables for rows in short_blocks(table)], n_threads)
    return (step, found) if found.error <= most_error else None


@kernel
def _measure(
    rows: Input2, centre: Floats1, step: float, lows: Floats1, highs: Floats1
) -> tuple[float, float]:
    most_squares, most_error = 0.0, 0.0
    for i in range(len(rows)):
        _widen_ranges(rows[i], centre, 1 / step, lows, highs)
        squares, error = _squares_and_error(rows[i], centre, step)
        most_squares = max(most_squares, squares)
        if error != 0:
            ratio = error / (step * math.sqrt(squares))
            most_error = max(most_error, ratio) if ratio < math.inf else math.inf
    # Squares that overflow would make any error look like 0.
    return most_squares, most_error if most_squares < math.inf else math.inf


@inlined
def _widen_ranges(row: Array, centre: Floats, inverse: float, lows: Floats, highs: Floats) -> None:
    for j in range(len(row)):
        multiple = np.rint((row[j] - centre[j]) * inverse)
        lows[j], highs[j] = min(lows[j], multiple), max(highs[j], multiple)


@inlined
def _nearest(value: float, centre: float, step: float, inverse: float) -> tuple[float, float]:
    """Return the nearest multiple, and what is left. Unlike its caller, it is not regrouped."""
    multiple = np.rint((value - centre) * inverse)
    return multiple, (value - centre) - multiple * step


@reordered
def _squares_and_error(row: Array, centre: Floats, step: float) -> tuple[float, float]:
    """Return the sum of the multiples' squares, and the row's distance from the grid."""
    squares, errors, n_off, inverse = 0.0, 0.0, 0, 1 / step
    for j in range(len(row)):
        multiple, error = _nearest(row[j], centre[j], step, inverse)
        squares += multiple * multiple
        errors += error * error
        n_off += error != 0
    return squares, math.sqrt(errors) + n_off * 1e-150  # for squares that underflowed


@kernel
def encode_rows(rows: Input2, encoding: Encoding, words: Floats2, norms: Floats1) -> None:
    """Also write the squared norms of the centred rows."""
    centre, step, per_word, lows = encoding
    for i in range(len(rows)):
        row, out = rows[i], words[i]
        out[-1] = 0.0  # pads the integers
        if per_word == SHORTS:
            norms[i] = step * step * _write_multiples(row, centre, 1 / step, out.view(np.int16))
        elif len(lows):
            norms[i] = step * step * _write_factors(row, centre, 1 / step, lows, out)
        elif per_word == BYTES:
            norms[i] = step * step * _write_multiples(row, centre, 1 / step, out.view(np.uint8))
        else:
            for j in range(len(centre)):
                out[j] = row[j] - centre[j]
            norms[i] = estimated_squares(out)


@inlined
def _write_multiples(row: Array, centre: Floats, inverse: float, multiples: Array) -> int:
    squares = np.int64(0)
    for j in range(len(centre)):
        multiple = np.int32(np.rint((row[j] - centre[j]) * inverse))
        multiples[j] = multiple
        squares += multiple * multiple
    return int(squares)


@reordered
def _write_factors(row: Array, centre: Floats, inverse: float, lows: Floats, out: Floats) -> float:
    """Write each multiple less its column's low, and the terms of `tile.byte_products`.

    For bytes a, b with low l: `(a + l)(b + l) = a(b - 128) + a(l + 128) + l(b + l)`. Every sum is
    a whole number below 2^53, and so exact in any order.
    """
    levels, squares, as_query, as_strip = out.view(np.uint8), 0.0, 0.0, 0.0
    out[-3] = 0.0  # pads the bytes
    for j in range(len(centre)):
        multiple = _nearest(row[j], centre[j], 1.0, inverse)[0]
        levels[j] = np.int32(multiple - lows[j])
        squares += multiple * multiple
        as_query += (multiple - lows[j]) * (lows[j] + 128)
        as_strip += lows[j] * multiple
    out[-2], out[-1] = as_query, as_strip
    return squares
