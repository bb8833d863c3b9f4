"""Each cluster's sums about an anchor near it, so that offsets cost no digits."""

from typing import NamedTuple

import numpy as np

from cs233fast._core.arrays import Array, Floats

COUNT, WEIGHT, SQUARES, WEIGHT_TRAFFIC, SQUARES_TRAFFIC = range(5)


class Totals(NamedTuple):
    anchors: Floats
    offsets: Floats  # weighted sums of row - anchor
    scalars: Floats  # a line per cluster; SQUARES sums weight * |row - anchor|**2

    @property
    def weights(self) -> Floats:
        return self.scalars[:, WEIGHT]

    @property
    def occupied(self) -> Array:
        """Which clusters have a row of non-zero weight."""
        return self.scalars[:, COUNT] > 0

    def means(self, fallback: Floats) -> Floats:
        """Return the means, with rows of `fallback` for the empty clusters."""
        with np.errstate(all="ignore"):
            means: Floats = self.offsets / self.weights[:, None]
            means += self.anchors
        means[~self.occupied] = fallback[~self.occupied]
        return means

    def inertias(self, centres: Floats) -> Floats:
        """Return each cluster's weighted sum of squared distances to its row of `centres`."""
        with np.errstate(all="ignore"):
            gaps = centres - self.anchors
            change = self.weights * np.einsum("ij,ij->i", gaps, gaps)
            change -= 2 * np.einsum("ij,ij->i", gaps, self.offsets)
            return np.where(self.occupied, np.maximum(self.scalars[:, SQUARES] + change, 0), 0)

    def merged(self, other: "Totals") -> "Totals":
        """Add the totals of other rows. Each cluster keeps the anchor of its heavier part."""
        anchors = np.where((other.weights > self.weights)[:, None], other.anchors, self.anchors)
        with np.errstate(all="ignore"):
            offsets, scalars = self.offsets + other.offsets, self.scalars + other.scalars
            for part in (self, other):
                offsets += part.weights[:, None] * (part.anchors - anchors)
            scalars[:, SQUARES] = self.inertias(anchors) + other.inertias(anchors)
        return Totals(anchors, offsets, scalars)
