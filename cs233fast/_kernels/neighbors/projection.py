"""Finding out from a sample whether the rows are compressible, and along which axes.

Nothing here can change an answer: the sketch measures whatever basis it is given.
"""

import numpy as np
import scipy.linalg

from cs233fast._core.data.arrays import Array
from cs233fast._core.data.samples import sample_rows
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._kernels.neighbors.sketch import Frame, Sketcher

_DEPTHS = (16, 32, 48, 96, 144, 192)  # the deeper ones fill whole panels at every vector width
_SAMPLE_ROWS, _PROBE_ROWS = 2048, 64
_SURVIVOR_COST = 16  # of a term in a survivor's full sum, against a term in a tile
_PROJECTION_COST = 2  # of a term in projecting a row
_LEAST_GAIN = 1.5


def projection_may_pay(X: Array, n_queries: int) -> bool:
    """Return whether the tiles would cost several times the search for axes and the projecting."""
    return X.shape[1] >= 48 and n_queries >= 400 and n_queries * len(X) >= 10**7


def find_projection(X: Array, frame: Frame, k: int, n_queries: int) -> Sketcher | None:
    """Return a sketcher that projects, or None if too many rows would pass its bound."""
    depths = [depth for depth in _DEPTHS if 2 * depth <= min(X.shape[1], len(X) // 4)]
    if not depths:
        return None
    points = _without_outliers(frame.place(X[sample_rows(len(X), _SAMPLE_ROWS)]))
    mean = points.mean(axis=0)
    points -= mean
    points /= np.abs(points).max() or 1  # keeps the products below finite
    n_probes = min(_PROBE_ROWS, len(points) // 4)
    with single_threaded_blas():
        basis = _principal_axes(points[n_probes:], depths[-1] - 1)
        rank = min(-(-k * len(points) // len(X)), len(points) - n_probes)
        shares = _surviving_shares(points, n_probes, basis, depths, rank)
        costs = np.array(depths) * (1 + _PROJECTION_COST * X.shape[1] / n_queries)  # per pair
        costs += _SURVIVOR_COST * X.shape[1] * shares
        if costs.min() * _LEAST_GAIN > X.shape[1]:
            return None
        frame = frame._replace(centre=frame.centre + mean.astype(np.float64) / frame.scale)
        sketcher = Sketcher(frame, basis[: depths[costs.argmin()] - 1])
    return sketcher if sketcher.slack <= 1 / 16 else None  # the proof assumes it


def _without_outliers(points: Array) -> Array:
    """Pull in the longest rows, which would each claim an axis."""
    lengths = np.linalg.norm(points, axis=1)
    limit = 4 * np.median(lengths)
    far = lengths > limit
    points[far] *= (limit / lengths[far])[:, None]
    return points


def _principal_axes(points: Array, n_axes: int) -> Array:
    """Approximate the leading axes by a step of subspace iteration, as orthonormal float32 rows."""
    spanning = points.T @ (points @ points[:n_axes].T)
    axes = scipy.linalg.qr(spanning, mode="economic", check_finite=False)[0]
    projected = points @ axes
    rotation = np.linalg.eigh(projected.T @ projected)[1][:, ::-1]
    return np.ascontiguousarray((axes @ rotation).T)


def _surviving_shares(
    points: Array, n_probes: int, basis: Array, depths: list[int], rank: int
) -> Array:
    """Return, per depth, the share of rows whose bound is within a probe's rank-th distance."""
    norms = np.einsum("ij,ij->i", points, points)
    projected = points @ basis.T

    def sums(sketches: Array) -> Array:
        products = sketches[:n_probes] @ sketches[n_probes:].T
        return np.asarray(norms[:n_probes, None] + norms[n_probes:] - 2 * products)

    limits = np.partition(sums(points), rank - 1, axis=1)[:, rank - 1 : rank]
    shares = []
    for depth in depths:
        kept = projected[:, : depth - 1]
        dropped = np.sqrt(np.maximum(norms - np.einsum("ij,ij->i", kept, kept), 0))
        shares.append(np.mean(sums(np.column_stack([kept, dropped])) <= limits))
    return np.array(shares)
