"""Choosing, from a sample, whether to project sketches on their principal axes, and on how many.

Nothing here can change an answer: `Sketcher` bounds the error of whatever basis it is given.
"""

import numpy as np
import scipy.linalg

from cs233fast._core.data.arrays import Array
from cs233fast._core.data.samples import sample_rows
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._kernels.neighbors.sketch import Scaling, Sketcher

_SIZES = (16, 32, 48, 96, 144, 192)  # of a sketch; the larger fill whole panels at every width
_SAMPLE_ROWS, _PROBE_ROWS = 2048, 64
_SURVIVOR_COST = 16  # of a term in estimating a row that passes, against a term in a tile
_PROJECTION_COST = 2  # of a term in projecting a row
_LEAST_GAIN = 1.5


def projection_may_pay(X: Array, n_queries: int) -> bool:
    """Return whether the tiles would cost several times the search for axes and the projecting."""
    return X.shape[1] >= 48 and n_queries >= 400 and n_queries * len(X) >= 10**7


def find_projection(X: Array, scaling: Scaling, k: int, n_queries: int) -> Sketcher | None:
    """Return a sketcher that projects, or None if too many rows would pass its bound."""
    sizes = [size for size in _SIZES if 2 * size <= min(X.shape[1], len(X) // 4)]
    if not sizes:
        return None
    points = _without_outliers(scaling.apply(X[sample_rows(len(X), _SAMPLE_ROWS)]))
    mean = points.mean(axis=0)
    points -= mean
    points /= np.abs(points).max() or 1  # keeps the products below finite
    n_probes = min(_PROBE_ROWS, len(points) // 4)
    with single_threaded_blas():
        basis = _principal_axes(points[n_probes:], sizes[-1] - 1)
        rank = min(-(-k * len(points) // len(X)), len(points) - n_probes)
        rates = _pass_rates(points, n_probes, basis, sizes, rank)
        costs = np.array(sizes) * (1 + _PROJECTION_COST * X.shape[1] / n_queries)  # per pair
        costs += _SURVIVOR_COST * X.shape[1] * rates
        if costs.min() * _LEAST_GAIN > X.shape[1]:
            return None
        scaling = scaling._replace(centre=scaling.centre + mean.astype(np.float64) / scaling.scale)
        sketcher = Sketcher(scaling, basis[: sizes[costs.argmin()] - 1])
    return sketcher if sketcher.epsilon <= 1 / 16 else None  # the proof assumes it


def _without_outliers(points: Array) -> Array:
    """Shorten the longest rows, which would each become a principal axis."""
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


def _pass_rates(points: Array, n_probes: int, basis: Array, sizes: list[int], rank: int) -> Array:
    """Return, per size, the share of rows whose bound is within a probe's rank-th distance."""
    norms = np.einsum("ij,ij->i", points, points)
    projected = points @ basis.T

    def rdists(sketches: Array) -> Array:
        products = sketches[:n_probes] @ sketches[n_probes:].T
        return np.asarray(norms[:n_probes, None] + norms[n_probes:] - 2 * products)

    radii = np.partition(rdists(points), rank - 1, axis=1)[:, rank - 1 : rank]
    rates = []
    for size in sizes:
        kept = projected[:, : size - 1]
        residual = np.sqrt(np.maximum(norms - np.einsum("ij,ij->i", kept, kept), 0))
        rates.append(np.mean(rdists(np.column_stack([kept, residual])) <= radii))
    return np.array(rates)
