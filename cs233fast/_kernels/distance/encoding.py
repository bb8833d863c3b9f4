"""How rows are written for the tiles: centred in float64, or as small integers on a grid."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import inlined, kernel, reordered
from cs233fast._core.data.arrays import Array, Floats, Floats1, Floats2, Input2, frozen
from cs233fast._core.data.grid import LARGEST_MULTIPLE, PER_WORD, likely_step
from cs233fast._core.data.tables import Dense, short_blocks
from cs233fast._core.parallel.blocks import fold_blocks
from cs233fast._kernels.distance.metrics import estimated_squares

FLOATS, SHORTS, BYTES = 1, PER_WORD, 8  # values in each 64 bits
_FEWEST_COLUMNS, _FEWEST_ROWS, _LEAST_WORK = 32, 128, 1 << 24  # that repay checking every value
_NEAR = 2.0**-20  # of a row's length


class Encoding(NamedTuple):
    """A row x is written as `x - centre`, or as the whole numbers `(x - centre) / step`."""

    centre: Floats1
    step: float = 0.0
    per_word: int = FLOATS

    @property
    def width(self) -> int:
        return -(-len(self.centre) // self.per_word)


class _Extremes(NamedTuple):
    """The greatest values over some rows, in steps."""

    depth: float  # below the centre
    height: float
    squares: float  # of a row
    error: float  # a row's distance from the grid, over its length

    @property
    def fit_shorts(self) -> bool:
        return max(self.depth, self.height) <= LARGEST_MULTIPLE and self.squares < 2**31


def for_products(centre: Floats, X: Array, Y: Array | None, n_threads: int) -> Encoding:
    """Use int16 if every row is nearer to a grid than float64's products would round it."""
    found = _find_grid(centre, X, Y, len(centre) * 2.0**-55, n_threads)
    return Encoding(centre, found[0], SHORTS) if found and found[1].fit_shorts else Encoding(centre)


def rounded_to_grid(centre: Floats, X: Array, n_threads: int) -> tuple[Encoding, float] | None:
    """For rows as near to a grid as float32 leaves them: int16, and how far that moves any row."""
    found = _find_grid(centre, X, None, _NEAR, n_threads)
    if not (found and found[1].fit_shorts):
        return None
    step, (*_, squares, error) = found
    return Encoding(centre, step, SHORTS), (error + 2.0**-50) * step * math.sqrt(squares) * 1.001


def for_differences(X: Array, Y: Array | None, n_threads: int) -> Encoding:
    """Use bytes if they give the very sums of absolute differences that float64 would."""
    origin = np.zeros(X.shape[1])
    if found := _find_grid(origin, X, Y, 0.0, n_threads):
        step, (depth, height, *_) = found
        if math.frexp(step)[0] == 0.5 and depth + height <= 255:
            return Encoding(origin - depth * step, step, BYTES)
    return Encoding(origin)


def _find_grid(
    centre: Floats, X: Array, Y: Array | None, most_error: float, n_threads: int
) -> tuple[float, _Extremes] | None:
    tables, n_others = [X] if Y is None else [X, Y], len(X if Y is None else Y)
    is_small = X.shape[1] < _FEWEST_COLUMNS or min(len(X), n_others) < _FEWEST_ROWS
    if is_small or X.size * n_others < _LEAST_WORK:
        return None
    samples = [Dense(table).sample().dense() for table in tables]
    if not (step := likely_step(np.concatenate(samples) - samples[0][0].astype(np.float64))):
        return None

    def work(rows: Array) -> Floats:
        return np.array(_measure(frozen(rows), centre, step))

    def extremes(blocks: Sequence[Array], n_threads: int) -> _Extremes:
        return _Extremes(*fold_blocks(work, blocks, n_threads, lambda a, b: np.maximum(a, b)))

    if not extremes(samples, 1).error <= most_error:
        return None
    found = extremes([table[rows] for table in tables for rows in short_blocks(table)], n_threads)
    return (step, found) if found.error <= most_error else None


@kernel
def _measure(rows: Input2, centre: Floats1, step: float) -> tuple[float, float, float, float]:
    lowest, highest, most_squares, most_error = math.inf, -math.inf, 0.0, 0.0
    for i in range(len(rows)):
        low, high = _range_of(rows[i], centre, 1 / step)
        squares, error = _squares_and_error(rows[i], centre, step)
        lowest, highest = min(lowest, low), max(highest, high)
        most_squares = max(most_squares, squares)
        if error != 0:
            ratio = error / (step * math.sqrt(squares))
            most_error = max(most_error, ratio) if ratio < math.inf else math.inf
    return -lowest, highest, most_squares, most_error


@inlined
def _range_of(row: Array, centre: Floats, inverse: float) -> tuple[float, float]:
    """In integers, since LLVM will not vectorise a float's minimum."""
    low, high = np.int32(2**30), np.int32(-(2**30))
    for j in range(len(row)):
        multiple = np.int32(min(max(np.rint((row[j] - centre[j]) * inverse), -(2.0**30)), 2.0**30))
        low, high = min(low, multiple), max(high, multiple)
    return (-math.inf, math.inf) if max(-low, high) >= 2**30 else (float(low), float(high))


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
    centre, step, per_word = encoding
    for i in range(len(rows)):
        row, out = rows[i], words[i]
        out[-1] = 0.0  # pads the integers
        if per_word == SHORTS:
            norms[i] = step * step * _write_multiples(row, centre, 1 / step, out.view(np.int16))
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
