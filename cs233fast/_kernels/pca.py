"""Principal axes, by the cheapest route that resolves those that are wanted.

The scatter matrix in float32, then in float64, then QR and SVD: each is tried only if the error
estimated for the one before is too large. Wide data takes its Gram matrix for the scatter.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from cs233fast._core.arrays import Floats, Table, require_memory
from cs233fast._core.blocks import run_blocks
from cs233fast._core.progress import Advance
from cs233fast._core.samples import sample_median
from cs233fast._core.threads import single_threaded_blas
from cs233fast._kernels.eigen import leading_eigenpairs
from cs233fast._kernels.linalg import column_lengths, with_fixed_signs
from cs233fast._kernels.moments import LEAST_SQUARES, about_the_mean, is_wide, products, triangle
from cs233fast._kernels.rows import Rows
from cs233fast._kernels.span import column_blocks, row_products

_MOST_ERROR = {np.float32: 1e-4, np.float64: 1e-8}  # of a variance, relative
_LEAST_SINGLE_WORK = 1 << 28  # products that make float32 worth a try
_GRADED = 1e6  # a ratio of column lengths at which the ordinary SVD loses thin components

Wanted = int | float  # a number of components, or a share of the variance


class Spectrum(NamedTuple):
    offset: Floats  # of the mean from the shift
    axes: Floats
    singular_values: Floats
    length: float  # the root of the total scatter
    rest: float  # the root of the scatter along the other axes


def principal_axes(
    X: Table, wanted: Wanted, n_threads: int, advance: Advance
) -> tuple[Floats, Spectrum, Floats | None, Floats | None]:
    """Return the shift, the spectrum, and the `products` or `triangle` that it came from."""
    (n_rows, depth), shift = X.shape, sample_median(X)
    rows = Rows(X, shift[np.newaxis])
    if is_wide(X, n_rows):
        spectrum = _from_gram(X, shift, wanted, n_threads)
        if spectrum is None:
            require_memory(32 * X.size, "The SVD of X")
            block = rows.block(slice(0, n_rows))[:, 1:]
            spectrum = _from_root(block.mean(axis=0), block - block.mean(axis=0), wanted, n_rows)
        advance(n_rows)
        return shift, spectrum, None, None
    single = X.dtype == np.float32 and X.size * depth >= _LEAST_SINGLE_WORK and wanted <= depth / 2
    for dtype in (np.float32, np.float64)[not single :]:
        moments = products(rows, n_threads, dtype, advance=advance)
        if spectrum := _from_moments(moments, wanted, dtype):
            return shift, spectrum, moments, None
    upper = triangle(rows, n_threads, advance=advance)
    return shift, from_triangle(upper, wanted, n_rows), None, upper


def from_triangle(upper: Floats, wanted: Wanted, n_rows: int) -> Spectrum:
    """Return the spectrum of rows whose `triangle` this is."""
    root = np.zeros((min(n_rows, upper.shape[1] - 1), upper.shape[1] - 1))
    root[: len(upper) - 1] = upper[1 : len(root) + 1, 1:]
    return _from_root(upper[0, 1:] / upper[0, 0], root, wanted, n_rows)


def triangle_from(moments: Floats) -> Floats:
    """Return rows that stand for `products` in a later `triangle`."""
    offset, scatter = about_the_mean(moments)
    lengths = np.sqrt(scatter.diagonal().clip(1e-300))
    values, vectors = np.linalg.eigh(scatter / lengths / lengths[:, np.newaxis])
    root = np.sqrt(values.clip(0))[:, np.newaxis] * vectors.T * lengths
    return np.vstack(
        [np.sqrt(moments[0, 0]) * np.append(1, offset), np.pad(root, [(0, 0), (1, 0)])]
    )


def _from_moments(moments: Floats, wanted: Wanted, dtype: type[np.floating]) -> Spectrum | None:
    squares = moments.diagonal()[1:]
    if not (np.isfinite(moments).all() and squares.max() > LEAST_SQUARES[dtype] * moments[0, 0]):
        return None
    offset, scatter = about_the_mean(moments)
    values, axes = _eigenpairs(scatter, wanted, dtype)
    # Each entry of the scatter errs by a few roundings of its two columns' lengths.
    loadings = np.abs(axes) * np.sqrt(squares)
    errors = (
        8 * float(np.finfo(dtype).eps) * loadings.sum(axis=1) * np.linalg.norm(loadings, axis=1)
    )
    errors += 2.0**-50 * values[0] + LEAST_SQUARES[dtype] * moments[0, 0] * _MOST_ERROR[dtype]
    if (errors > _MOST_ERROR[dtype] * values).any():
        return None
    return _spectrum(offset, axes, values, scatter, len(scatter), dtype)


def _from_gram(X: Table, shift: Floats, wanted: Wanted, n_threads: int) -> Spectrum | None:
    n_rows, depth = X.shape
    offset = np.empty(depth)

    def centred(columns: slice) -> Floats:
        block = X[:, columns] - shift[columns]
        offset[columns] = block.mean(axis=0)
        block -= offset[columns]
        return np.asarray(block)

    gram = row_products(centred, X.shape, n_threads)
    if n_rows == 1 or not LEAST_SQUARES[np.float64] < gram.trace() < np.inf:
        return None
    # Centring leaves the last direction empty.
    values, mixes = _eigenpairs(gram, min(wanted, n_rows - 1), np.float64)
    if 2.0**-48 * values[0] > _MOST_ERROR[np.float64] * values[-1]:
        return None
    axes, mixes = np.empty((len(values), depth)), mixes / np.sqrt(values)[:, np.newaxis]
    with single_threaded_blas():
        blocks = column_blocks(n_rows, depth)
        run_blocks(lambda c: np.copyto(axes[:, c], mixes @ centred(c)), blocks, n_threads)
    if wanted == n_rows:
        axes, values = np.vstack([axes, _normal_to(axes)]), np.append(values, 0)
    return _spectrum(offset, axes, values, gram, n_rows - 1, np.float64)


def _normal_to(axes: Floats) -> Floats:
    """Return a unit vector at right angles to fewer orthonormal rows than they have columns."""
    least = int(np.square(axes).sum(axis=0).argmin())
    normal = np.eye(1, axes.shape[1], least)[0] - axes[:, least] @ axes
    return np.asarray(normal / np.linalg.norm(normal))


def _eigenpairs(matrix: Floats, wanted: Wanted, dtype: type[np.floating]) -> tuple[Floats, Floats]:
    most = wanted if isinstance(wanted, int) else len(matrix)
    values, vectors = leading_eigenpairs(matrix, most, float(np.finfo(dtype).eps))
    count = _count(values.clip(0), wanted)
    return values[:count], vectors[:count]


def _count(values: Floats, wanted: Wanted) -> int:
    """A share is met by the fewest components that explain more than it."""
    if isinstance(wanted, int):
        return min(wanted, len(values))
    totals = np.cumsum(values)
    return min(int(np.searchsorted(totals, wanted * totals[-1], "right")) + 1, len(values))


def _spectrum(
    offset: Floats,
    axes: Floats,
    values: Floats,
    matrix: Floats,
    most_rank: int,
    dtype: type[np.floating],
) -> Spectrum | None:
    """Return None if the variance left to the other axes is lost in the subtraction."""
    total = float(matrix.trace())
    rest = total - float(values.sum()) if len(values) < most_rank else 0.0
    if (
        len(values) < most_rank
        and 8 * float(np.finfo(dtype).eps) * total > _MOST_ERROR[dtype] * rest
    ):
        return None
    return Spectrum(offset, with_fixed_signs(axes), np.sqrt(values), total**0.5, rest**0.5)


def _from_root(offset: Floats, root: Floats, wanted: Wanted, n_rows: int) -> Spectrum:
    """Take the SVD of rows whose products are the scatter. What is only rounding becomes 0."""
    lengths = column_lengths(root)
    largest = float(lengths.max())
    scaled = root / (largest or 1)
    graded = largest > _GRADED * lengths[lengths > 0].min(initial=np.inf)
    if graded and len(root) == root.shape[1]:  # Jacobi's method keeps each value's own digits
        values, _, vectors, factors, _, _ = scipy.linalg.lapack.dgejsv(
            scaled, joba=0, jobu=3, jobv=0, jobr=0, jobp=0
        )
        values, axes = values * (factors[0] / factors[1]), vectors.T
    else:
        order = np.argsort(-lengths, kind="stable")
        _, values, turned = np.linalg.svd(scaled[:, order], full_matrices=False)
        axes = turned[:, np.argsort(order)]
    noise = np.linalg.norm(axes * (lengths / (largest or 1)), axis=1) if graded else values[0]
    values = np.where(values > 2.0**-50 * (4 + n_rows**0.5) * noise, values, 0)
    order = np.argsort(-values, kind="stable")
    count, values, axes = _count(np.square(values[order]), wanted), values[order], axes[order]
    length, rest = (largest * float(np.linalg.norm(part)) for part in (values, values[count:]))
    return Spectrum(offset, with_fixed_signs(axes[:count]), largest * values[:count], length, rest)
