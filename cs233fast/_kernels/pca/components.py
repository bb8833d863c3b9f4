"""Principal axes, by the cheapest route that resolves those that are wanted.

The scatter matrix in float32, then in float64, then QR and SVD: each is tried only if the error
estimated for the one before is too large. Wide data takes its Gram matrix for the scatter.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from cs233fast._core.data.arrays import Array, Floats, Table
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.samples import sample_median
from cs233fast._core.parallel.blas import blas_threads_to_factor, single_threaded_blas
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.linalg.eigen import all_eigenpairs, leading_eigenpairs
from cs233fast._kernels.linalg.factors import column_lengths, with_fixed_signs
from cs233fast._kernels.linalg.moments import (
    LEAST_SQUARES,
    about_the_mean,
    is_wide,
    products_and_drift,
    triangle,
)
from cs233fast._kernels.linalg.span import mixed_rows, row_products
from cs233fast._kernels.linear.rows import Rows

_MOST_ERROR = {np.float32: 1e-4, np.float64: 1e-8}  # of a variance, relative
_LEAST_SINGLE_WORK = 1 << 28  # products that make float32 worth a try
_GRADED = 1e6  # a ratio of column lengths at which the ordinary SVD loses thin components
_THIN = 1e-5  # of the total length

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
    side = n_rows if is_wide(X, n_rows) else depth
    n_axes = wanted if isinstance(wanted, int) else 1
    require_memory(
        24 * side**2 + 32 * n_axes * depth, "The principal axes", "Keep fewer components."
    )
    if is_wide(X, n_rows):
        for dtype in _precisions(X, n_rows, wanted <= n_rows / 8):
            if spectrum := _from_gram(X, shift, wanted, dtype, n_threads):
                break
        else:
            require_memory(32 * X.size, "The SVD of X")
            block = rows.block(slice(0, n_rows))[:, 1:]
            spectrum = _from_root(block.mean(axis=0), block - block.mean(axis=0), wanted, n_rows)
        advance(n_rows)
        return shift, spectrum, None, None
    for dtype in _precisions(X, depth, wanted <= depth / 2):
        single = dtype is np.float32
        moments, drift = products_and_drift(rows, n_threads, dtype, single, advance=advance)
        if spectrum := _from_moments(moments, drift, wanted, dtype):
            return shift, spectrum, moments, None
    upper = triangle(rows, n_threads, advance=advance)
    return shift, from_triangle(upper, wanted, n_rows), None, upper


def has_thin_axes(spectrum: Spectrum, n_rows: int) -> bool:
    """Return whether a far row may have cost a variance its digits."""
    values, most = spectrum.singular_values, min(n_rows - 1, len(spectrum.offset))
    least = spectrum.rest if len(values) < most else values[:most].min(initial=np.inf)
    return bool(least < _THIN * spectrum.length)


def from_triangle(upper: Floats, wanted: Wanted, n_rows: int) -> Spectrum:
    """Return the spectrum of rows whose `triangle` this is."""
    root = np.zeros((min(n_rows, upper.shape[1] - 1), upper.shape[1] - 1))
    root[: len(upper) - 1] = upper[1 : len(root) + 1, 1:]
    return _from_root(upper[0, 1:] / upper[0, 0], root, wanted, n_rows)


def triangle_from(moments: Floats) -> Floats:
    """Return rows that stand for `products` in a later `triangle`."""
    offset, scatter = about_the_mean(moments)
    lengths = np.sqrt(scatter.diagonal().clip(1e-300))
    with blas_threads_to_factor(scatter):
        values, vectors = np.linalg.eigh(scatter / lengths / lengths[:, np.newaxis])
    root = np.sqrt(values.clip(0))[:, np.newaxis] * vectors.T * lengths
    return np.vstack(
        [np.sqrt(moments[0, 0]) * np.append(1, offset), np.pad(root, [(0, 0), (1, 0)])]
    )


def _precisions(X: Table, side: int, wants_few: bool) -> tuple[type[np.floating], ...]:
    """Return the dtypes in which to try a matrix of products with this side, in order."""
    single = wants_few and X.dtype == np.float32 and X.size * side >= _LEAST_SINGLE_WORK
    return (np.float32, np.float64)[not single :]


def _from_moments(
    moments: Floats, drift: float, wanted: Wanted, dtype: type[np.floating]
) -> Spectrum | None:
    squares, least = moments.diagonal()[1:], LEAST_SQUARES[dtype] * moments[0, 0]
    if not (np.isfinite(moments).all() and squares.max() > least):
        return None
    offset, scatter = about_the_mean(moments)
    values, axes = _eigenpairs(scatter, wanted, dtype)
    if not _are_resolved(values, axes, squares, least, dtype):
        return None
    return _spectrum(offset, axes, values, float(scatter.trace()), len(scatter), dtype, drift)


def _are_resolved(
    values: Floats, vectors: Floats, squares: Floats, least: float, dtype: type[np.floating]
) -> bool:
    """Each product errs by a few roundings of its two sides' lengths, or by underflow."""
    loadings = np.abs(vectors) * np.sqrt(squares)
    errors = (
        8 * float(np.finfo(dtype).eps) * loadings.sum(axis=1) * np.linalg.norm(loadings, axis=1)
    )
    errors += 2.0**-50 * values[0] + least * _MOST_ERROR[dtype]
    return bool((errors <= _MOST_ERROR[dtype] * values).all())


def _from_gram(
    X: Table, shift: Floats, wanted: Wanted, dtype: type[np.floating], n_threads: int
) -> Spectrum | None:
    n_rows, least, squares = len(X), LEAST_SQUARES[dtype] * X.shape[1], np.empty(X.shape[1])

    def centred(columns: slice) -> Array:
        with np.errstate(all="ignore"):
            block = X[:, columns] - shift[columns].astype(dtype)  # a median is one of the values
            block -= block.mean(axis=0)
        return np.asarray(block)

    def shifted(columns: slice) -> Floats:
        block = X[:, columns] - shift[columns]
        if dtype is np.float32:  # the trace has lost small squares that follow a large one
            squares[columns] = np.einsum("ij,ij->j", block, block)
        return np.asarray(block)

    gram = row_products(centred, X.shape, n_threads)
    total = float(gram.trace())
    if n_rows == 1 or not least < total < np.inf:
        return None
    # Centring leaves the last direction empty.
    values, mixes = _eigenpairs(gram, min(wanted, n_rows - 1), dtype)
    if not _are_resolved(values, mixes, gram.diagonal(), least, dtype):
        return None
    if 2.0**-48 * values[0] > _MOST_ERROR[np.float64] * values[-1]:  # the axes would be skewed
        return None
    mixes = np.vstack([np.full(n_rows, 1 / n_rows), mixes - mixes.mean(axis=1, keepdims=True)])
    mixed = mixed_rows(mixes, shifted, X.shape, n_threads)
    offset, axes = mixed[0], mixed[1:]
    if dtype is np.float32:  # within their span, the axes are found again in float64
        total = float((squares - n_rows * offset**2).sum())
        with single_threaded_blas():
            values, turn = all_eigenpairs(axes @ axes.T)
            axes = turn @ axes
    axes /= np.sqrt(values)[:, np.newaxis]
    if wanted == n_rows:
        axes, values = np.vstack([axes, _normal_to(axes)]), np.append(values, 0)
    return _spectrum(offset, axes, values, total, n_rows - 1, dtype)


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
    total: float,
    most_rank: int,
    dtype: type[np.floating],
    drift: float = 0.0,
) -> Spectrum | None:
    """Return None if the variance left to the other axes is lost in the subtraction."""
    rest = total - float(values.sum()) if len(values) < most_rank else 0.0
    error = 8 * float(np.finfo(dtype).eps) * total + abs(drift)
    if len(values) < most_rank and error > _MOST_ERROR[dtype] * rest:
        return None
    return Spectrum(offset, with_fixed_signs(axes), np.sqrt(values), total**0.5, rest**0.5)


def _from_root(offset: Floats, root: Floats, wanted: Wanted, n_rows: int) -> Spectrum:
    """Take the SVD of rows whose products are the scatter. What is only rounding becomes 0."""
    lengths = column_lengths(root)
    largest = float(lengths.max())
    scaled = root / (largest or 1)
    graded = largest > _GRADED * lengths[lengths > 0].min(initial=np.inf)
    if graded and len(root) == root.shape[1]:  # Jacobi's method keeps each value's own digits
        with blas_threads_to_factor(root):
            values, _, vectors, factors, _, _ = scipy.linalg.lapack.dgejsv(
                scaled, joba=0, jobu=3, jobv=0, jobr=0, jobp=0
            )
        values, axes = values * (factors[0] / factors[1]), vectors.T
    elif graded and largest > _GRADED * np.quantile(lengths[lengths > 0], 0.25):
        # The same for wide rows. It is slow on them, so only a minority of long columns earns it.
        with blas_threads_to_factor(root):
            values, vectors, _, factors, _, _ = scipy.linalg.lapack.dgejsv(
                scaled.T, joba=2, jobu=0, jobv=3, jobr=0, jobp=1
            )
        values, axes = values * (factors[0] / factors[1]), vectors.T
    else:
        order = np.argsort(-lengths, kind="stable")
        with blas_threads_to_factor(root):
            _, values, turned = np.linalg.svd(scaled[:, order], full_matrices=False)
        axes = turned[:, np.argsort(order)]
    noise = np.linalg.norm(axes * (lengths / (largest or 1)), axis=1) if graded else values[0]
    values = np.where(values > 2.0**-50 * (4 + n_rows**0.5) * noise, values, 0)
    order = np.argsort(-values, kind="stable")
    count, values, axes = _count(np.square(values[order]), wanted), values[order], axes[order]
    length, rest = (largest * float(np.linalg.norm(part)) for part in (values, values[count:]))
    return Spectrum(offset, with_fixed_signs(axes[:count]), largest * values[:count], length, rest)
