"""Sketches: float32 stand-ins for rows, whose distances bound the true ones.

A row is made a unit vector (for cosine), centred, scaled by a power of two and clamped, all in
float64, and only then rounded. With a basis it is then projected, and gains one more coordinate
that bounds the length of what the projection dropped. A long sketch is also quantised to int16 for
the tiles, with a unit of its own. docs/exactness.md proves the bounds.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, kernel
from cs233fast._core.compile.target import PAIR_PRODUCT, TALL, VECTORS_PER_LINE, WIDTH32
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Indices,
    Indices1,
    Input2,
    Layout,
    Mask1,
    Singles2,
    Singles3,
    as_panels,
    frozen,
)
from cs233fast._core.data.samples import CENTRE_SAMPLE_ROWS, sample_median, sample_rows
from cs233fast._core.data.tables import unit_rows
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._core.simd import add, offsets_of, store, zeros
from cs233fast._core.simd.tile import fused_products
from cs233fast._kernels.distance.metrics import estimated_squares

MOST_COLUMNS = 1 << 17  # the proof assumes it; by then the slack lets most rows through anyway
ABSOLUTE_SLACK = 2.0**-90  # covers every float32 underflow
CLAMP = 2.0**40  # no float32 sum of squares can overflow
_LARGEST_SHIFT = 450  # the square of the scale stays finite
_INTEGER_LENGTH = 32000  # of a quantised sketch: int16 holds each entry, int32 each dot product
_LEAST_DEPTH_FOR_INTEGERS = 12  # below it, converting the sums costs what the products save
_RUN = 64  # terms of a projection added in a row; short runs keep its error bound small


def rounding_bound(n_operations: int) -> float:
    """Bound the relative error after a chain of float32 operations."""
    return n_operations * 2.0**-24 / (1 - n_operations * 2.0**-24)


class Frame(NamedTuple):
    """How rows are brought near the origin and to about unit length."""

    to_unit: bool
    centre: Floats1
    scale: float

    @classmethod
    def around(cls, X: Array, to_unit: bool) -> "Frame":
        sample = X[sample_rows(len(X), CENTRE_SAMPLE_ROWS)].astype(np.float64)
        sample = unit_rows(sample) if to_unit else sample
        centre = sample_median(sample)
        extents = np.abs(sample - centre).max(axis=1)
        extents = np.sort(extents[extents > 0])
        shift = -math.frexp(extents[len(extents) // 2])[1] if len(extents) else 0
        return cls(to_unit, centre, 2.0 ** min(max(shift, -_LARGEST_SHIFT), _LARGEST_SHIFT))

    def place(self, X: Array) -> Array:
        points = np.empty(X.shape, np.float32)
        _place_rows(self, frozen(X), points, np.empty(len(X)), np.empty(len(X), np.bool_))
        return points


class Sketches(NamedTuple):
    points: Array
    words: Array  # for the tiles: the points, or their int16 pairs and unit; then a score's seed
    norms: Floats  # squared, before any projection
    margins: Floats  # a row's part of the gap from lower to upper bound; infinite if there is none


class Sketcher:
    """Makes sketches, and states their error: `slack` times the two rows' squared norms.

    For cosine that is the error from the computed unit vectors, whose own is left to `tolerance`.
    """

    def __init__(self, frame: Frame, basis: Array | None = None) -> None:
        self.frame, self.projects = frame, basis is not None
        n_columns = len(frame.centre)
        if basis is None:
            self.n_axes = self.depth = n_columns
            self.slack = 2 * rounding_bound(n_columns + 8)
        else:
            self.n_axes, self.depth = len(basis), len(basis) + 1
            self._panels, self._drift = as_panels(basis, WIDTH32, np.float32), _drift(basis)
            self.slack = 3 * self._drift + 4 * rounding_bound(len(basis) + 8)
        self.quantises = PAIR_PRODUCT is not None and self.depth >= _LEAST_DEPTH_FOR_INTEGERS
        if self.quantises:
            self.slack += 1.125 * math.sqrt(self.depth) / _INTEGER_LENGTH
        self.n_words = -(-self.depth // 2) + 2 if self.quantises else self.depth + 1

    def __call__(self, X: Array, n_threads: int, *, keep_points: bool = True) -> Sketches:
        """Sketch the rows of X. Only boxes need the points, so they may be left out."""
        n_floats = self.depth + 1  # the spare column is for seeds
        words = np.empty((len(X), self.n_words), np.float32)
        points = np.empty((len(X), n_floats * keep_points), np.float32) if self.quantises else words
        sketches = Sketches(points, words, np.empty(len(X)), np.empty(len(X)))

        def fill(rows: slice) -> None:
            norms = sketches.norms[rows]
            block = points[rows] if points.size else np.empty((len(norms), n_floats), np.float32)
            placed = np.empty(X[rows].shape, np.float32) if self.projects else block
            faithful = np.empty(len(block), np.bool_)  # not clamped, nor a zero row under cosine
            _place_rows(self.frame, X[rows], placed, norms, faithful)
            bounded = faithful & (not self.projects)
            sketches.margins[rows] = np.where(bounded, 2 * self.slack * norms, np.inf)
            if self.projects:
                sums = np.empty((TALL, len(self._panels) * WIDTH32), np.float32)
                places = np.arange(len(block), dtype=np.int64)
                _project(placed, places, norms, self._panels, 1 + 3 * self._drift, sums, block)
            if self.quantises:
                _quantise(block, words[rows], words[rows].view(np.int16))
            words[rows, -1] = norms * (-0.5 * (1 - self.slack))

        block_rows = max((1 << 18) // X.shape[1] // TALL, 1) * TALL
        run_blocks(fill, row_blocks(len(X), block_rows), n_threads)
        return sketches


def _drift(basis: Array) -> float:
    """Bound how far a computed projection lies from an exact one, per unit of the row's length."""
    n_axes, n_columns = basis.shape
    exact = basis.astype(np.float64)
    skew = float(np.linalg.norm(exact @ exact.T - np.eye(n_axes)))
    return skew + math.sqrt(n_axes) * rounding_bound(_RUN + n_columns // _RUN + 8) * (1 + skew)


@kernel
def _place_rows(frame: Frame, X: Input2, points: Singles2, norms: Floats1, faithful: Mask1) -> None:
    centre, scale = frame.centre, frame.scale
    for i in range(len(X)):
        row, point = X[i], points[i]
        length = math.sqrt(estimated_squares(row)) if frame.to_unit else 1.0
        shrink = 1.0 / length if length > 0.0 else 0.0
        for j in range(len(row)):
            point[j] = min(max((row[j] * shrink - centre[j]) * scale, -CLAMP), CLAMP)
        norms[i] = estimated_squares(point[: len(row)])
        faithful[i] = length > 0.0 and norms[i] < CLAMP * CLAMP


@kernel
def _quantise(
    points: Singles2, words: Singles2, integers: Annotated[Array, Layout(np.int16, 2)]
) -> None:
    """Write each point as whole multiples of its own unit. `integers` is `words` as int16."""
    depth = points.shape[1] - 1
    for i in range(len(points)):
        point, multiples = points[i, :depth], integers[i]
        unit = np.float32(max(math.sqrt(estimated_squares(point)) / _INTEGER_LENGTH, 2.0**-70))
        per_unit = 1.0 / np.float64(unit)
        for j in range(depth):
            multiples[j] = np.int32(np.rint(point[j] * per_unit))
        multiples[depth] = 0  # completes the last pair, if the depth is odd
        words[i, -2] = unit


@kernel
def _project(
    placed: Singles2,
    places: Indices1,
    norms: Floats1,
    panels: Singles3,
    inflation: float,
    sums: Singles2,
    points: Singles2,
) -> None:
    n_axes = points.shape[1] - 2
    for top in range(0, len(placed), TALL):
        _project_group(placed, places, top, panels, sums)
        for i in range(top, min(top + TALL, len(placed))):
            projection = sums[i - top, :n_axes]
            for j in range(n_axes):
                points[i, j] = projection[j]
            dropped = max(inflation * norms[i] - estimated_squares(projection), 0.0)
            points[i, n_axes] = math.sqrt(dropped + 2.0**-120)


@helper
def _project_group(placed: Array, places: Indices, top: int, panels: Array, sums: Array) -> None:
    depth = placed.shape[1]
    offsets = offsets_of(places, top, len(places), depth, TALL)
    nothing = zeros(placed, offsets, VECTORS_PER_LINE)
    for number in range(len(panels)):
        total = nothing
        for first in range(0, depth, _RUN):
            stop = min(first + _RUN, depth)
            total = add(
                total, fused_products(placed, offsets, panels[number], first, stop, nothing)
            )
        store(sums, number * WIDTH32, sums.shape[1], total)
