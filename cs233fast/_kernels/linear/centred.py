"""Products with weighted rows less their mean, which is never subtracted from a sparse matrix."""

import math

import numpy as np

from cs233fast._core.data.arrays import EPSILON, Floats
from cs233fast._core.data.tables import Table
from cs233fast._kernels.linear.design import Design
from cs233fast._kernels.linear.spreads import counted_sample


class Centred:
    """A mostly filled column is shifted explicitly. Any other's mean is small beside its spread.

    `offsets` are the means' from the design's shift, and `squares` the centred columns' squares.
    """

    def __init__(
        self, X: Table, weights: Floats, centred: bool, n_outputs: int, n_threads: int
    ) -> None:
        shift = counted_sample(X, weights).sample_median() if centred else np.zeros(X.shape[1])
        self.design, self.roots = Design(X, shift[np.newaxis]), np.sqrt(weights)
        self._blocks = self.design.blocks(n_outputs, n_threads)
        sums, squares = self._blocks.total(
            self.design,
            lambda rows, block: (weights[None, rows] @ block, weights[None, rows] @ block**2),
        )
        self.offsets = sums[0, 1:] / sums[0, 0] * centred
        self.squares = centred_squares(squares[0, 1:], sums[0, 1:], self.offsets, len(X))

    def times(self, coef: Floats) -> Floats:
        """Return `coef @ rows.T`."""
        params = np.empty((len(coef), self.design.width))
        params[:, 0], params[:, 1:] = -(coef @ self.offsets), coef
        scores = self._blocks.total(self.design, lambda _, block: [block @ params.T])
        return np.asarray(np.multiply(np.concatenate(scores).T, self.roots, order="C"))

    def transposed_times(self, vectors: Floats) -> Floats:
        """Return `vectors @ rows`."""
        weighted = vectors * self.roots
        sums = self._blocks.total(self.design, lambda rows, block: weighted[:, rows] @ block)
        return np.asarray(sums[:, 1:] - sums[:, :1] * self.offsets)


def centred_squares(squares: Floats, sums: Floats, means: Floats, n_rows: int) -> Floats:
    """Return the columns' squared lengths about their means, or 0 if only rounding is left."""
    if not np.isfinite(squares).all():
        raise ValueError("The sums of squares overflow float64. Rescale the data.")
    centred = squares - sums * means
    return np.where(centred > 8 * EPSILON * math.sqrt(n_rows) * squares, centred, 0.0)
