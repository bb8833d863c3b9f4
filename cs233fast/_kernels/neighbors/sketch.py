"""Sketches: low-precision copies of rows, whose distances bound the true ones.

A row is made a unit vector (for cosine), centred, scaled by a power of two and clamped, all in
float64, and then rounded to float32. With a basis it is projected, and one more coordinate bounds
the length of the residual. A long sketch is also quantised to int16, with a step size of its own.

Neither clamping nor projecting can lengthen a distance, so the lower bound holds after them. The
upper bound does not. "The filter" in docs/exactness.md proves both, and derives the constants.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, kernel
from cs233fast._core.compile.target import HAS_INTEGER_TILES, TALL, VECTORS_PER_LINE, WIDTH32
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
from cs233fast._core.data.tables import Dense, unit_rows
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._core.simd import add, offsets_of, store, zeros
from cs233fast._core.simd.tile import fused_products
from cs233fast._kernels.distance.metrics import estimated_squares

MOST_COLUMNS = 1 << 17  # the proof assumes it; by then the filter passes most rows anyway
ABSOLUTE_ERROR = 2.0**-90  # covers every float32 underflow
CLAMP = 2.0**40  # no float32 sum of squares can overflow
_LARGEST_SHIFT = 450  # the square of the scale stays finite
_QUANTISED_NORM = 32000  # of a quantised sketch: int16 holds each entry, int32 each dot product
_FEWEST_TO_QUANTISE = 12  # coordinates; with fewer, converting the results costs what int16 saves
_SUM_BLOCK = 64  # terms of a projection added in a row; short runs keep its error bound small


def rounding_bound(n_operations: int) -> float:
    """Bound the relative error after a chain of float32 operations: Higham's gamma."""
    return n_operations * 2.0**-24 / (1 - n_operations * 2.0**-24)


class Scaling(NamedTuple):
    """The shift and scale that bring rows near the origin, and to about unit length."""

    to_unit: bool
    centre: Floats1
    scale: float

    @classmethod
    def fit(cls, X: Array, to_unit: bool) -> "Scaling":
        sample = Dense(X).sample().dense().astype(np.float64)
        sample = unit_rows(sample) if to_unit else sample
        centre = Dense(sample).sample_median()
        extents = np.abs(sample - centre).max(axis=1)
        extents = np.sort(extents[extents > 0])
        shift = -math.frexp(extents[len(extents) // 2])[1] if len(extents) else 0
        return cls(to_unit, centre, 2.0 ** min(max(shift, -_LARGEST_SHIFT), _LARGEST_SHIFT))

    def apply(self, X: Array) -> Array:
        points = np.empty(X.shape, np.float32)
        _scale_rows(self, frozen(X), points, np.empty(len(X)), np.empty(len(X), np.bool_))
        return points


class Sketches(NamedTuple):
    points: Array
    packed: Array  # the point, or its int16 pairs and step size; then -(1 - epsilon) |x|^2 / 2
    norms: Floats  # squared, before any projection
    errors: Floats  # what a row adds to the error interval's width; infinite with no upper bound


class Sketcher:
    """Makes sketches, with the error bound `epsilon` * (|a|^2 + |b|^2) on |a - b|^2.

    For cosine that is the error from the computed unit vectors, whose own is left to `tolerance`.
    """

    def __init__(self, scaling: Scaling, basis: Array | None = None) -> None:
        self.scaling, self.projects = scaling, basis is not None
        n_features = len(scaling.centre)
        if basis is None:
            self.n_axes = self.size = n_features
            self.epsilon = 2 * rounding_bound(n_features + 8)
        else:
            self.n_axes, self.size = len(basis), len(basis) + 1
            self._panels = as_panels(basis, WIDTH32, np.float32)
            self._projection_error = _basis_error(basis)
            self.epsilon = 3 * self._projection_error + 4 * rounding_bound(len(basis) + 8)
        self.quantises = HAS_INTEGER_TILES and self.size >= _FEWEST_TO_QUANTISE
        if self.quantises:
            self.epsilon += 1.125 * math.sqrt(self.size) / _QUANTISED_NORM
        self.packed_width = -(-self.size // 2) + 2 if self.quantises else self.size + 1

    def __call__(self, X: Array, n_threads: int, *, keep_points: bool = True) -> Sketches:
        """Sketch the rows of X. Only boxes need the points, so they may be left out."""
        width = self.size + 1  # and the term that the dot product is added to
        packed = np.empty((len(X), self.packed_width), np.float32)
        points = np.empty((len(X), width * keep_points), np.float32) if self.quantises else packed
        sketches = Sketches(points, packed, np.empty(len(X)), np.empty(len(X)))

        def fill(rows: slice) -> None:
            norms = sketches.norms[rows]
            block = points[rows] if points.size else np.empty((len(norms), width), np.float32)
            scaled = np.empty(X[rows].shape, np.float32) if self.projects else block
            intact = np.empty(len(block), np.bool_)  # not clamped, nor a zero row under cosine
            _scale_rows(self.scaling, X[rows], scaled, norms, intact)
            bounded = intact & (not self.projects)
            sketches.errors[rows] = np.where(bounded, 2 * self.epsilon * norms, np.inf)
            if self.projects:
                dots = np.empty((TALL, len(self._panels) * WIDTH32), np.float32)
                indices = np.arange(len(block), dtype=np.int64)
                _project(
                    scaled,
                    indices,
                    norms,
                    self._panels,
                    1 + 3 * self._projection_error,
                    dots,
                    block,
                )
            if self.quantises:
                _quantise(block, packed[rows], packed[rows].view(np.int16))
            packed[rows, -1] = norms * (-0.5 * (1 - self.epsilon))

        block_rows = max((1 << 18) // X.shape[1] // TALL, 1) * TALL
        run_blocks(fill, row_blocks(len(X), block_rows), n_threads)
        return sketches


def _basis_error(basis: Array) -> float:
    """Bound a projection's distance from an exact one, per unit of length: the proof's rho."""
    n_axes, n_features = basis.shape
    exact = basis.astype(np.float64)
    skew = float(np.linalg.norm(exact @ exact.T - np.eye(n_axes)))
    return skew + math.sqrt(n_axes) * rounding_bound(_SUM_BLOCK + n_features // _SUM_BLOCK + 8) * (
        1 + skew
    )


@kernel
def _scale_rows(scaling: Scaling, X: Input2, out: Singles2, norms: Floats1, intact: Mask1) -> None:
    centre, scale = scaling.centre, scaling.scale
    for i in range(len(X)):
        row, point = X[i], out[i]
        length = math.sqrt(estimated_squares(row)) if scaling.to_unit else 1.0
        shrink = 1.0 / length if length > 0.0 else 0.0
        for j in range(len(row)):
            point[j] = min(max((row[j] * shrink - centre[j]) * scale, -CLAMP), CLAMP)
        norms[i] = estimated_squares(point[: len(row)])
        intact[i] = length > 0.0 and norms[i] < CLAMP * CLAMP


@kernel
def _quantise(
    points: Singles2, packed: Singles2, integers: Annotated[Array, Layout(np.int16, 2)]
) -> None:
    """Write each point as whole multiples of its own step. `integers` is `packed` as int16."""
    size = points.shape[1] - 1
    for i in range(len(points)):
        point, multiples = points[i, :size], integers[i]
        step = np.float32(max(math.sqrt(estimated_squares(point)) / _QUANTISED_NORM, 2.0**-70))
        inverse = 1.0 / np.float64(step)
        for j in range(size):
            multiples[j] = np.int32(np.rint(point[j] * inverse))
        multiples[size] = 0  # completes the last pair, if it is short
        packed[i, -2] = step


@kernel
def _project(
    scaled: Singles2,
    indices: Indices1,
    norms: Floats1,
    panels: Singles3,
    inflation: float,
    dots: Singles2,
    points: Singles2,
) -> None:
    n_axes = points.shape[1] - 2
    for top in range(0, len(scaled), TALL):
        _project_group(scaled, indices, top, panels, dots)
        for i in range(top, min(top + TALL, len(scaled))):
            projection = dots[i - top, :n_axes]
            for j in range(n_axes):
                points[i, j] = projection[j]
            residual = max(inflation * norms[i] - estimated_squares(projection), 0.0)
            points[i, n_axes] = math.sqrt(residual + 2.0**-120)


@helper
def _project_group(scaled: Array, indices: Indices, top: int, panels: Array, dots: Array) -> None:
    n_features = scaled.shape[1]
    offsets = offsets_of(indices, top, len(indices), n_features, TALL)
    zero = zeros(scaled, offsets, VECTORS_PER_LINE)
    for number in range(len(panels)):
        total = zero
        for first in range(0, n_features, _SUM_BLOCK):
            stop = min(first + _SUM_BLOCK, n_features)
            total = add(total, fused_products(scaled, offsets, panels[number], first, stop, zero))
        store(dots, number * WIDTH32, dots.shape[1], total)
