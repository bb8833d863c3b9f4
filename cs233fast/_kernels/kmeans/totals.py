"""Each cluster's sums about an origin near it, so that offsets cost no digits."""

from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import kernel, reordered
from cs233fast._core.compile.target import LANES64
from cs233fast._core.data.arrays import Array, Floats, Floats1, Floats2, FrozenFloats2, frozen
from cs233fast._core.simd import load_some, multiply, multiply_add, splat, subtract, sum_of_lanes

COUNT, WEIGHT, SQUARES, ABS_WEIGHT, ABS_SQUARES = range(5)


class Totals(NamedTuple):
    origins: Floats2
    offsets: Floats2  # weighted sums of row - origin
    scalars: Floats2  # a line per cluster; SQUARES sums weight * |row - origin|**2

    @property
    def weights(self) -> Floats:
        return self.scalars[:, WEIGHT]

    @property
    def occupied(self) -> Array:
        """Which clusters have a row of non-zero weight."""
        return self.scalars[:, COUNT] > 0

    def means(self, fallback: Floats) -> Floats:
        """Return the means, with rows of `fallback` for the empty clusters."""
        means = fallback.copy()
        _write_means(self, means)
        return means

    def inertias(self, centres: Floats) -> Floats:
        """Return each cluster's weighted sum of squared distances to its row of `centres`."""
        inertias = np.zeros(len(centres))
        _write_inertias(self, frozen(np.ascontiguousarray(centres)), inertias)
        return inertias

    def merged(self, other: "Totals") -> "Totals":
        """Add the totals of other rows. Each cluster keeps the origin of its heavier part."""
        origins = np.where((other.weights > self.weights)[:, None], other.origins, self.origins)
        with np.errstate(all="ignore"):
            offsets, scalars = self.offsets + other.offsets, self.scalars + other.scalars
            for part in (self, other):
                offsets += part.weights[:, None] * (part.origins - origins)
            scalars[:, SQUARES] = self.inertias(origins) + other.inertias(origins)
        return Totals(origins, offsets, scalars)


def squared_gaps(a: Floats, b: Floats, scale: float = 1.0) -> Floats:
    """Return the squared length of each row of `(a - b) * scale`."""
    squares = np.empty(len(a))
    _write_gaps(frozen(np.ascontiguousarray(a)), frozen(np.ascontiguousarray(b)), scale, squares)
    return squares


@kernel
def _write_gaps(a: FrozenFloats2, b: FrozenFloats2, scale: float, squares: Floats1) -> None:
    for k in range(len(a)):
        total = splat(0.0)
        for j in range(0, a.shape[1], LANES64):
            count = a.shape[1] - j
            gaps = subtract(load_some(a[k], j, count), load_some(b[k], j, count))
            gaps = multiply(gaps, splat(scale))
            total = multiply_add(gaps, gaps, total)
        squares[k] = sum_of_lanes(total)


@kernel
def _write_means(totals: Totals, means: Floats2) -> None:
    for k in range(len(means)):
        mean, origin, offset = means[k], totals.origins[k], totals.offsets[k]
        for j in range(len(mean) if totals.scalars[k, COUNT] > 0 else 0):
            mean[j] = offset[j] / totals.scalars[k, WEIGHT] + origin[j]


@kernel
def _write_inertias(totals: Totals, centres: FrozenFloats2, inertias: Floats1) -> None:
    for k in range(len(centres)):
        if totals.scalars[k, COUNT] > 0:
            squares, products = _about(centres[k], totals.origins[k], totals.offsets[k])
            inertia = totals.scalars[k, SQUARES] + (
                totals.scalars[k, WEIGHT] * squares - 2 * products
            )
            inertias[k] = 0.0 if inertia < 0 else inertia


@reordered
def _about(centre: Floats, origin: Floats, offset: Floats) -> tuple[float, float]:
    squares = products = 0.0
    for j in range(len(centre)):
        gap = centre[j] - origin[j]
        squares, products = squares + gap * gap, products + gap * offset[j]
    return squares, products
