"""Lloyd's iterations: label the rows, refill empty clusters, move the centres to the means."""

from typing import NamedTuple

import numpy as np

from cs233fast._core.arrays import Array, Floats, Indices, converted, require_memory
from cs233fast._core.blocks import row_blocks
from cs233fast._core.progress import Advance
from cs233fast._kernels.kmeans.assignment import Assigner, sums_to_centres
from cs233fast._kernels.kmeans.scores import Sketched
from cs233fast._kernels.kmeans.sums import ClusterSums
from cs233fast._kernels.metrics import SMALLEST_SUM

_BLOCK_VALUES = 1 << 20


class Settings(NamedTuple):
    max_iter: int
    tol: float  # on the centres' total squared shift, in units of the mean column variance
    spherical: bool  # the rows are unit vectors, and the centres are kept so
    n_threads: int


class Clustering(NamedTuple):
    centres: Floats
    labels: Array
    inertias: list[float]  # after each iteration
    n_occupied: int
    excess_shift: float  # the last shift, in the units of `tol`, if it was above it; else 0


def lloyd(
    sketched: Sketched, weights: Floats, centres: Floats, settings: Settings, advance: Advance
) -> Clustering:
    X, n_threads = sketched.rows.X, settings.n_threads
    assigner = Assigner(sketched, centres, n_threads)
    sums = ClusterSums(X, weights, centres, n_threads)
    assigner.assign(centres)
    sums.follow(assigner.labels)
    variance = _mean_variance(X, weights, sums, centres)
    inertias: list[float] = []
    converged, shift = False, 0.0
    while not converged and len(inertias) < settings.max_iter:
        if not sums.occupied.all():
            empty = np.flatnonzero(~sums.occupied)
            taken = _farthest_rows(X, weights, centres, assigner.labels, len(empty), n_threads)
            assigner.relabel(taken, empty[: len(taken)])
            sums.follow(assigner.labels)
        moved = sums.means(centres)
        if settings.spherical:
            moved = _onto_sphere(moved, centres)
        with np.errstate(over="ignore"):
            shift = float(np.square(moved - centres).sum())
        converged = shift <= settings.tol * variance
        centres = moved
        assigner.assign(centres)
        sums.follow(assigner.labels)
        inertias.append(float(sums.inertias(centres).sum()))
        advance(1)
    excess = 0.0 if converged else shift / variance if variance else np.inf
    return Clustering(centres, assigner.labels, inertias, int(sums.occupied.sum()), excess)


def unit_rows(X: Array) -> Floats:
    """Return the rows scaled to length 1, in float64. Zero rows stay zero."""
    require_memory(8 * X.size, "A float64 copy of X")
    units = converted(X, np.float64)
    for rows in row_blocks(len(X), _BLOCK_VALUES // X.shape[1]):
        lengths = np.sqrt(np.square(units[rows]).sum(axis=1, keepdims=True))
        units[rows] /= np.where(lengths > 0, lengths, 1)
    return units


def _onto_sphere(means: Floats, fallback: Floats) -> Floats:
    squares = np.square(means).sum(axis=1, keepdims=True)
    # Scaling a unit row again can move it off the identical rows that it stands for, and cycle.
    is_unit = np.abs(squares - 1) <= (means.shape[1] + 8) * 2.0**-52
    return np.where(squares > SMALLEST_SUM, np.where(is_unit, means, unit_rows(means)), fallback)


def _mean_variance(X: Array, weights: Floats, sums: ClusterSums, centres: Floats) -> float:
    """Return the mean of the columns' variances, and refuse data for which it is out of range."""
    with np.errstate(all="ignore"):
        shares, means = sums.weights / sums.weights.sum(), sums.means(centres)
        base = means[shares.argmax()]
        mean = base + np.einsum("i,ij", shares, means - base)
        scatter = sums.inertias(np.broadcast_to(mean, means.shape)).sum() / sums.weights.sum()
    if not np.isfinite(scatter):
        raise ValueError("X is out of range: its weighted sum of squares overflows. Rescale it.")
    if scatter < SMALLEST_SUM and np.ptp(X[weights > 0], axis=0).any():
        raise ValueError(f"X is out of range: its variance is below {SMALLEST_SUM:g}. Rescale it.")
    return float(scatter / X.shape[1])


def _farthest_rows(
    X: Array, weights: Floats, centres: Floats, labels: Array, count: int, n_threads: int
) -> Indices:
    """Return up to `count` distinct rows that are off their centres, farthest first."""
    sums = sums_to_centres(X, centres, labels, n_threads)
    candidates = np.flatnonzero((sums > 0) & (weights > 0))
    taken: dict[bytes, int] = {}
    for row in candidates[np.argsort(-sums[candidates], kind="stable")]:
        taken.setdefault((X[row] + 0.0).tobytes(), row)  # adding 0 turns -0 into 0
        if len(taken) == count:
            break
    return np.array(list(taken.values()), np.int64)
