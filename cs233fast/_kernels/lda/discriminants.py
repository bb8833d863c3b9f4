"""Fisher's discriminants: solve S_B w = lambda S_W w by whitening S_W, and an SVD of the means."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import Floats, Floats2, Indices, Indices1, Input2
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.samples import CENTRE_SAMPLE_ROWS
from cs233fast._core.data.tables import Dense, Table
from cs233fast._core.parallel.blas import blas_threads_to_factor, single_threaded_blas
from cs233fast._core.parallel.blocks import row_blocks
from cs233fast._core.parallel.progress import Advance, silent
from cs233fast._kernels.linalg.factors import column_lengths, with_fixed_signs
from cs233fast._kernels.linalg.moments import gram_matrix, mean_and_scatter
from cs233fast._kernels.linear.blocks import CACHED_VALUES
from cs233fast._kernels.linear.design import Design, over_shards

# Along a direction where no class varies, this share of the means' spread stands for the deviation.
_PERFECT = 1e-6
_CLEARLY_REGULAR = 1e-3  # of the largest deviation: squaring leaves such a direction ten digits
_SAMPLED_VALUES = 1 << 21
_LEAST_TOL = 3e-7  # a scatter matrix resolves no smaller deviation


class Classes(NamedTuple):
    """Each class's mean is its shift plus its offset. `design` is about the shifts."""

    design: Design
    counts: Indices
    offsets: Floats

    @classmethod
    def of(cls, X: Table, codes: Indices, n_threads: int) -> "Classes":
        counts = np.bincount(codes)
        order = np.argsort(codes.astype(np.min_scalar_type(len(counts))), kind="stable")
        size = 5 if X.is_sharded else CENTRE_SAMPLE_ROWS  # these rows have to travel
        samples = [some[:: len(some) // size + 1] for some in np.split(order, counts.cumsum()[:-1])]
        shifts: list[Floats] = []
        # Classes are fetched many at a time, since asking shards for rows takes a while.
        for some in row_blocks(len(counts), _SAMPLED_VALUES // (size * X.shape[1])):
            ends = np.cumsum([len(sample) for sample in samples[some]], dtype=np.int64)
            parts = np.split(X.dense(np.concatenate(samples[some])), ends[:-1])
            shifts += [Dense(part).sample_median() for part in parts]
        design = Design(X, np.array(shifts), groups=codes)
        return cls(design, counts, _class_sums(design, n_threads) / counts[:, np.newaxis])

    def about(self, shares: Floats) -> tuple[Floats, Floats]:
        """Return the mean of the means under these shares, and each mean's offset from it."""
        origin = self.design.shifts[0]
        means = (self.design.shifts - origin) + self.offsets
        return origin + shares @ means, means - shares @ means

    def scatter(self, weights: Floats | None, n_threads: int, advance: Advance = silent) -> Floats:
        """Return the scatter within the classes, with a weight for the rows of each."""
        totals, design = self.counts * (1 if weights is None else weights), self.design
        if weights is not None:
            design = design._replace(row_scales=np.sqrt(weights)[design.groups])
        moments = gram_matrix(design, n_threads, advance=advance)
        mean_and_scatter(moments)  # refuses an overflow
        drift = self.offsets * np.sqrt(totals)[:, np.newaxis]
        with single_threaded_blas():
            return np.asarray(moments[1:, 1:] - drift.T @ drift)

    def residuals(self) -> Floats:
        """Return each row about its class's mean: for wide data, less than their scatter."""
        require_memory(48 * self.design.X.size, "The SVD of X")
        block = self.design.block(slice(0, self.design.n_rows))[:, 1:]
        residuals = np.empty(block.shape)
        for some in row_blocks(len(block), CACHED_VALUES // block.shape[1]):
            residuals[some] = block[some] - self.offsets[self.design.groups[some]]
        return residuals


@over_shards()
def _class_sums(design: Design, n_threads: int) -> Floats:
    def work(batch: slice) -> Floats:
        part = np.zeros(design.shifts.shape)
        _add_by_class(design.X.dense(batch), design.groups[batch], design.shifts, part)
        return part

    size = max(16 * CACHED_VALUES // design.X.shape[1], 8 * len(design.shifts))
    return design.total(work, size, n_threads)


@kernel
def _add_by_class(X: Input2, codes: Indices1, shifts: Floats2, sums: Floats2) -> None:
    for i in range(len(X)):
        x, shift, total = X[i], shifts[codes[i]], sums[codes[i]]
        for j in range(len(x)):
            total[j] += x[j] - shift[j]


def ledoit_wolf(classes: Classes, priors: Floats, n_threads: int) -> Floats:
    """Return the priors' mix of the class covariances, each shrunk in its own standard units."""
    X, n_features = classes.design.X, classes.offsets.shape[1]
    covariance = np.zeros((n_features, n_features))
    for code in np.flatnonzero((classes.counts > 1) & (priors > 0)):
        indices, count = np.flatnonzero(classes.design.groups == code), classes.counts[code]
        design = Design(X, classes.design.shifts[[code]], indices=indices)
        offset, scatter = mean_and_scatter(gram_matrix(design, n_threads))
        varying = scatter.diagonal() > 0
        deviations = np.sqrt(np.where(varying, scatter.diagonal() / count, 1))
        correlation, level = scatter / count / np.outer(deviations, deviations), varying.mean()
        standard = design._replace(shifts=design.shifts + offset, scales=1 / deviations)
        squares = np.square(correlation).sum()
        noise = (_fourth_powers(standard, n_threads) / count - squares) / count
        distance = squares - n_features * level**2
        share = min(max(noise, 0) / distance, 1) if distance > 0 else 0
        # A column that is constant in this class has no unit in which to take a share.
        own = (1 - share) * scatter / count + np.diag(share * level * scatter.diagonal() / count)
        covariance += priors[code] * own
    return covariance


@over_shards()
def _fourth_powers(design: Design, n_threads: int) -> float:
    def work(batch: slice) -> float:
        return float(np.square(np.square(design.block(batch)[:, 1:]).sum(axis=1)).sum())

    return design.total(work, CACHED_VALUES // design.width, n_threads)


class Discriminants(NamedTuple):
    centre: Floats
    axes: Floats  # a row each, with unit variance within the classes, or zero beyond the rank
    variances: Floats  # of the means, along the axes
    coef: Floats
    intercept: Floats
    singular: bool  # whether the covariance may have been


def discriminants(
    classes: Classes, priors: Floats, spread: Floats, is_factor: bool, tol: float
) -> Discriminants:
    """`spread` is the covariance, or with `is_factor` a matrix A for which that is A'A."""
    (centre, means), dof = classes.about(priors), classes.design.n_rows - len(priors)
    whitener, singular = _whitener(spread, is_factor, means, dof, tol)
    weighted = np.sqrt(priors)[:, np.newaxis] * (means @ whitener.T)
    _, sizes, rotation = np.linalg.svd(weighted, full_matrices=False)
    n_axes = min(len(means) - 1, len(centre))
    axes, variances = np.zeros((n_axes, len(centre))), np.zeros(n_axes)
    axes[: len(sizes)], variances[: len(sizes)] = rotation[:n_axes] @ whitener, sizes[:n_axes] ** 2
    axes = with_fixed_signs(axes)

    projected = means @ axes.T  # where the covariance is the identity
    with np.errstate(divide="ignore"):  # a prior of 0 must lose to any finite score
        levels = np.maximum(np.log(priors), -1e300) - np.square(projected).sum(axis=1) / 2
    coef = projected @ axes
    if len(coef) == 2:
        coef, levels = np.diff(coef, axis=0), np.diff(levels)
    return Discriminants(centre, axes, variances, coef, levels - coef @ centre, singular)


def _whitener(
    spread: Floats, is_factor: bool, means: Floats, dof: int, tol: float
) -> tuple[Floats, bool]:
    """Return rows that whiten the covariance, and whether it may be singular."""
    within = column_lengths(spread) if is_factor else np.sqrt(spread.diagonal().clip(0))
    between = column_lengths(means)
    varying = np.flatnonzero(within > _PERFECT**2 * between)
    perfect = np.setdiff1d(np.flatnonzero(between), varying)
    units = within[varying]
    standard = (spread if is_factor else spread[varying])[:, varying] / units
    standard = standard if is_factor else standard / units[:, np.newaxis]
    with single_threaded_blas():  # NumPy's and SciPy's threads would spin against each other
        whitening = None if is_factor else _cholesky_whitener(standard, tol)
    singular = whitening is None
    if whitening is None:
        with blas_threads_to_factor(standard):
            deviations, directions = (_axes_of_factor if is_factor else _axes_of)(standard)
        whitening = _eigen_whitener(deviations, directions, means[:, varying] / units, dof, tol)
    whitening /= units
    gaps, axes = _truncated_svd(means[:, perfect] / between[perfect], 1e-10)
    whitener = np.zeros((len(whitening) + len(gaps), len(within)))
    whitener[: len(whitening), varying] = whitening
    whitener[len(whitening) :, perfect] = axes / (_PERFECT * gaps[:, np.newaxis]) / between[perfect]
    return whitener, singular


def _cholesky_whitener(correlation: Floats, tol: float) -> Floats | None:
    """If it is far from singular, a Cholesky factor whitens as well as eigenvectors, and sooner."""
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


def _axes_of_factor(rows: Floats) -> tuple[Floats, Floats]:
    """The rows' Gram matrix gives the axes, if each singular value is either large or zero."""
    lengths, vectors = _axes_of(rows @ rows.T)
    regular = lengths > _CLEARLY_REGULAR * lengths[-1]
    spans = vectors @ rows
    if regular.any() and np.linalg.norm(spans[~regular]) <= 1e-11 * lengths[-1]:
        return lengths[regular], spans[regular] / lengths[regular, np.newaxis]
    return np.linalg.svd(rows, full_matrices=False)[1:]


def _eigen_whitener(
    deviations: Floats, directions: Floats, means: Floats, dof: int, tol: float
) -> Floats:
    """Return the directions that vary, and null ones that part the means, over their deviations."""
    resolution = _LEAST_TOL * deviations.max(initial=0)
    regular, singular = deviations > max(tol, resolution), deviations <= max(tol, resolution)
    left_over = means - means @ directions[regular].T @ directions[regular]
    gaps, axes = _truncated_svd(left_over, max(resolution, 1e-10 * np.abs(means).max(initial=0)))
    actual = np.linalg.norm(axes @ directions[singular].T * deviations[singular], axis=1)
    clear = gaps > np.minimum(actual, tol)
    # With few rows, a direction has no spread by chance. It is then given that of a column.
    by_chance = dof < 2 * np.count_nonzero(regular)
    floors = np.maximum(actual, 1 if by_chance else _PERFECT * gaps)[clear]
    whitened = directions[regular] / deviations[regular, np.newaxis]
    return np.concatenate([whitened, axes[clear] / floors[:, np.newaxis]])


def _truncated_svd(means: Floats, least: float) -> tuple[Floats, Floats]:
    """Return the singular values above `least`, and their axes."""
    _, gaps, axes = np.linalg.svd(means, full_matrices=False)
    return gaps[gaps > least], axes[gaps > least]
