"""Affine dependence among a few points, and the spread of distances among many."""

import numpy as np

from cs233fast._core.arrays import Array, Floats
from cs233fast._core.blocks import checkpoint, row_blocks
from cs233fast._kernels.metrics import make_metric
from cs233fast._kernels.pairwise import pairwise

_BLOCK_DISTANCES = 1 << 22
_BLOCK_LABELLINGS = 1 << 14


def affine_dependence(points: Array) -> Floats | None:
    """Return weights, not all zero, that add up to 0 and make the points cancel; or None.

    Points count as dependent if the rounding of their own coordinates could have made them so.
    """
    rows, rounding = _lifted(points)
    left, singular_values, _ = np.linalg.svd(rows, full_matrices=len(rows) > rows.shape[1])
    if len(singular_values) == len(rows) and singular_values[-1] > rounding:
        return None
    weights = left[:, -1] * (np.abs(left[:, -1]) > 1e-14)
    return np.asarray(weights * np.sign(weights[np.flatnonzero(weights)[0]]))


def fits_every_labelling(points: Array) -> bool:
    """Fit a plane to each labelling by least squares, and see whether it separates.

    The last label stays fixed, since negating a plane gives the opposite labelling.
    """
    rows, n_points = _lifted(points)[0], len(points)
    to_plane = np.linalg.pinv(rows, 0).T
    for block in row_blocks(2 ** (n_points - 1), _BLOCK_LABELLINGS):
        numbers = np.arange(block.start, block.stop)[:, np.newaxis]
        labellings = 2.0 * (numbers >> np.arange(n_points) & 1) - 1
        if (labellings * ((labellings @ to_plane) @ rows.T)).min() <= 0:
            return False
    return True


def _lifted(points: Array) -> tuple[Floats, float]:
    """Return the points free of offset and units, with a 1 appended, and their rounding error."""
    moved = np.subtract(points, points[0], dtype=np.float64)
    spreads, sizes = np.abs(moved).max(axis=0), np.abs(points).max(axis=0).astype(np.float64)
    errors = sizes * 2.0**-53
    varying = spreads > 2 * errors
    rows = np.column_stack([moved[:, varying] / spreads[varying], np.ones(len(points))])
    rounding = np.linalg.norm(errors[varying] / spreads[varying]) + 2.0**-50 * rows.shape[1] ** 0.5
    return rows, float(rounding * len(points) ** 0.5)


def contrast_ratios(X: Array, n_threads: int) -> Floats:
    """Return each row's farthest distance over its nearest above zero."""
    ratios, metric = np.empty(len(X)), make_metric("euclidean")
    for rows in row_blocks(len(X), max(_BLOCK_DISTANCES // len(X), 64)):
        checkpoint()
        distances = pairwise(X[rows], X, metric, np.float64, n_threads)
        nearest = distances.min(axis=1, initial=np.inf, where=distances > 0)
        ratios[rows] = distances.max(axis=1) / nearest
    return ratios
