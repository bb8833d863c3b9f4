"""Discriminant axes: whiten the classes' shared covariance, then find the axes of their means."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import Floats, Floats2, Indices, Indices1, Input2, Table
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.samples import CENTRE_SAMPLE_ROWS, sample_median
from cs233fast._core.data.shards import Sharded
from cs233fast._core.parallel.blas import blas_threads_to_factor, single_threaded_blas
from cs233fast._core.parallel.blocks import row_blocks
from cs233fast._core.parallel.progress import Advance, silent
from cs233fast._kernels.linalg.factors import column_lengths, with_fixed_signs
from cs233fast._kernels.linalg.moments import about_the_mean, products
from cs233fast._kernels.linear.rows import CACHED_VALUES, Rows, over_shards

# Along a direction where no class varies, this share of the means' spread stands for the deviation.
_PERFECT = 1e-6
_CLEARLY_BROAD = 1e-3  # of the largest deviation: squaring leaves such a direction ten digits
_SAMPLED_VALUES = 1 << 21
_LEAST_TOL = 3e-7  # a scatter matrix resolves no thinner direction


class Classes(NamedTuple):
    """Each class's mean is its shift plus its offset. `rows` are about the shifts."""

    rows: Rows
    counts: Indices
    offsets: Floats

    @classmethod
    def of(cls, X: Table, codes: Indices, n_threads: int) -> "Classes":
        counts = np.bincount(codes)
        members = np.split(
            np.argsort(codes.astype(np.min_scalar_type(len(counts))), kind="stable"),
            np.cumsum(counts)[:-1],
        )
        size = 5 if isinstance(X, Sharded) else CENTRE_SAMPLE_ROWS  # these rows have to travel
        samples = [some[:: len(some) // size + 1] for some in members]
        shifts: list[Floats] = []
        # Classes are fetched many at a time, since asking shards for rows takes a while.
        for some in row_blocks(len(counts), _SAMPLED_VALUES // (size * X.shape[1])):
            ends = np.cumsum([len(sample) for sample in samples[some]], dtype=np.int64)
            shifts += map(sample_median, np.split(X[np.concatenate(samples[some])], ends[:-1]))
        rows = Rows(X, np.array(shifts), groups=codes)
        return cls(rows, counts, _class_sums(rows, n_threads) / counts[:, np.newaxis])

    def about(self, shares: Floats) -> tuple[Floats, Floats]:
        """Return the mean of the means under these shares, and each mean's offset from it."""
        origin = self.rows.shifts[0]
        means = (self.rows.shifts - origin) + self.offsets
        return origin + shares @ means, means - shares @ means

    def scatter(self, weights: Floats | None, n_threads: int, advance: Advance = silent) -> Floats:
        """Return the scatter within the classes, with a weight for the rows of each."""
        totals, rows = self.counts * (1 if weights is None else weights), self.rows
        if weights is not None:
            rows = rows._replace(roots=np.sqrt(weights)[rows.groups])
        moments = products(rows, n_threads, advance=advance)
        about_the_mean(moments)  # refuses an overflow
        drift = self.offsets * np.sqrt(totals)[:, np.newaxis]
        with single_threaded_blas():
            return np.asarray(moments[1:, 1:] - drift.T @ drift)

    def residuals(self) -> Floats:
        """Return each row about its class's mean: for wide data, less than their scatter."""
        require_memory(48 * self.rows.X.size, "The SVD of X")
        block = self.rows.block(slice(0, self.rows.n_rows))[:, 1:]
        residuals = np.empty(block.shape)
        for some in row_blocks(len(block), CACHED_VALUES // block.shape[1]):
            residuals[some] = block[some] - self.offsets[self.rows.groups[some]]
        return residuals


@over_shards()
def _class_sums(rows: Rows, n_threads: int) -> Floats:
    def work(places: slice) -> Floats:
        part = np.zeros(rows.shifts.shape)
        _add_by_class(rows.X[places], rows.groups[places], rows.shifts, part)
        return part

    size = max(16 * CACHED_VALUES // rows.X.shape[1], 8 * len(rows.shifts))
    return rows.total(work, size, n_threads)


@kernel
def _add_by_class(X: Input2, codes: Indices1, shifts: Floats2, sums: Floats2) -> None:
    for i in range(len(X)):
        x, shift, total = X[i], shifts[codes[i]], sums[codes[i]]
        for j in range(len(x)):
            total[j] += x[j] - shift[j]


def ledoit_wolf(classes: Classes, priors: Floats, n_threads: int) -> Floats:
    """Return the priors' mix of the class covariances, each shrunk in its own standard units."""
    X, depth = classes.rows.X, classes.offsets.shape[1]
    covariance = np.zeros((depth, depth))
    for code in np.flatnonzero((classes.counts > 1) & (priors > 0)):
        chosen, count = np.flatnonzero(classes.rows.groups == code), classes.counts[code]
        rows = Rows(X, classes.rows.shifts[[code]], chosen=chosen)
        offset, scatter = about_the_mean(products(rows, n_threads))
        varying = scatter.diagonal() > 0
        deviations = np.sqrt(np.where(varying, scatter.diagonal() / count, 1))
        correlation, level = scatter / count / np.outer(deviations, deviations), varying.mean()
        standard = rows._replace(shifts=rows.shifts + offset, scales=1 / deviations)
        squares = np.square(correlation).sum()
        noise = (_fourth_powers(standard, n_threads) / count - squares) / count
        distance = squares - depth * level**2
        share = min(max(noise, 0) / distance, 1) if distance > 0 else 0
        # A column that is constant in this class has no unit in which to take a share.
        own = (1 - share) * scatter / count + np.diag(share * level * scatter.diagonal() / count)
        covariance += priors[code] * own
    return covariance


@over_shards()
def _fourth_powers(rows: Rows, n_threads: int) -> float:
    def work(places: slice) -> float:
        return float(np.square(np.square(rows.block(places)[:, 1:]).sum(axis=1)).sum())

    return rows.total(work, CACHED_VALUES // rows.width, n_threads)


def discriminant_axes(
    spread: Floats, is_root: bool, n_free: float, means: Floats, priors: Floats, tol: float
) -> tuple[Floats, Floats, bool]:
    """Return axes as columns, each with unit variance within the classes, and the means' variances.

    `spread` is the covariance, or rows whose products are, and has `n_free` degrees of freedom.
    `means` are about their own mean. Axes beyond the data's rank are zero. Last comes whether a
    direction may have been thin.
    """
    within = column_lengths(spread) if is_root else np.sqrt(spread.diagonal().clip(0))
    between = column_lengths(means)
    varying = np.flatnonzero(within > _PERFECT**2 * between)
    perfect = np.setdiff1d(np.flatnonzero(between), varying)
    units = within[varying]
    standard = (
        spread[:, varying] / units
        if is_root
        else spread[varying][:, varying] / units / units[:, np.newaxis]
    )
    with single_threaded_blas():  # NumPy's and SciPy's threads would spin against each other
        mixed = None if is_root else _whitener_if_broad(standard, tol)
    thin = mixed is None
    if mixed is None:
        with blas_threads_to_factor(standard):
            deviations, directions = (_axes_of_root if is_root else _axes_of)(standard)
        mixed = _whitener(deviations, directions, means[:, varying] / units, n_free, tol)
    mixed /= units
    gaps, axes = _spread_of(means[:, perfect] / between[perfect], 1e-10)
    whitener = np.zeros((len(mixed) + len(gaps), len(within)))
    whitener[: len(mixed), varying] = mixed
    whitener[len(mixed) :, perfect] = axes / (_PERFECT * gaps[:, np.newaxis]) / between[perfect]

    weighted = np.sqrt(priors)[:, np.newaxis] * (means @ whitener.T)
    _, sizes, turns = np.linalg.svd(weighted, full_matrices=False)
    n_axes = min(len(means) - 1, len(within))
    axes, n_found = np.zeros((n_axes, len(within))), min(n_axes, len(sizes))
    axes[:n_found] = turns[:n_found] @ whitener
    variances = np.pad(np.square(sizes[:n_found]), (0, n_axes - n_found))
    return with_fixed_signs(axes).T, variances, thin


def _whitener_if_broad(correlation: Floats, tol: float) -> Floats | None:
    """If no direction is thin, a Cholesky factor whitens as well as eigenvectors, and sooner."""
    if not len(correlation):
        return None
    factor, failed = scipy.linalg.lapack.dpotrf(correlation.T, lower=True)
    if failed:
        return None
    inverse: Floats = scipy.linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    least = max(tol, _LEAST_TOL * len(correlation) ** 0.5)
    return inverse if np.einsum("ij,ij", inverse, inverse) * least**2 < 1 else None


def _axes_of(covariance: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(covariance)
    return np.sqrt(values.clip(0)), vectors.T


def _axes_of_root(rows: Floats) -> tuple[Floats, Floats]:
    """The rows' own products give the axes, if each direction is either broad or empty."""
    lengths, mixes = _axes_of(rows @ rows.T)
    broad = lengths > _CLEARLY_BROAD * lengths[-1]
    spans = mixes @ rows
    if broad.any() and np.linalg.norm(spans[~broad]) <= 1e-11 * lengths[-1]:
        return lengths[broad], spans[broad] / lengths[broad, np.newaxis]
    return np.linalg.svd(rows, full_matrices=False)[1:]


def _whitener(
    deviations: Floats, directions: Floats, means: Floats, n_free: float, tol: float
) -> Floats:
    """Return the broad directions, and thin ones that part the means, over their deviations."""
    resolution = _LEAST_TOL * deviations.max(initial=0)
    broad, thin = deviations > max(tol, resolution), deviations <= max(tol, resolution)
    left_over = means - means @ directions[broad].T @ directions[broad]
    gaps, axes = _spread_of(left_over, max(resolution, 1e-10 * np.abs(means).max(initial=0)))
    actual = np.linalg.norm(axes @ directions[thin].T * deviations[thin], axis=1)
    clear = gaps > np.minimum(actual, tol)
    # With few rows, a direction has no spread by chance. It is then given that of a column.
    by_chance = n_free < 2 * np.count_nonzero(broad)
    floors = np.maximum(actual, 1 if by_chance else _PERFECT * gaps)[clear]
    whitened = directions[broad] / deviations[broad, np.newaxis]
    return np.concatenate([whitened, axes[clear] / floors[:, np.newaxis]])


def _spread_of(means: Floats, least: float) -> tuple[Floats, Floats]:
    """Return the singular values above `least`, and their axes."""
    _, gaps, axes = np.linalg.svd(means, full_matrices=False)
    return gaps[gaps > least], axes[gaps > least]
