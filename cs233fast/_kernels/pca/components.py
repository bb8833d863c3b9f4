"""Principal axes: the leading eigenvectors of the scatter (X - mean)'(X - mean).

A method is tried only if the error estimated for the cheaper ones is too large. Wide data takes
the Gram matrix of its rows for the scatter.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from cs233fast._core.data.arrays import Array, Floats
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.tables import STREAMED_VALUES, Dense, Table
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.blocks import checkpoint
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.linalg.eigen import all_eigenpairs, leading_eigenpairs
from cs233fast._kernels.linalg.factors import (
    column_lengths,
    graded_svd,
    is_graded,
    with_fixed_signs,
)
from cs233fast._kernels.linalg.moments import (
    LEAST_SQUARES,
    blocked_qr,
    gram_and_trace_error,
    is_wide,
    mean_and_scatter,
)
from cs233fast._kernels.linalg.span import combine_rows, row_gram
from cs233fast._kernels.linear.centred import Centred
from cs233fast._kernels.linear.design import Design
from cs233fast._kernels.pca.krylov import leading_axes

_MOST_ERROR = {np.float32: 1e-4, np.float64: 1e-8}  # of a variance, relative
_LEAST_SINGLE_WORK = 1 << 28  # products that make float32 worth a try
_MOST_SPARSE_SCATTER = 1500  # columns
_LANCZOS_SHARE = 8  # it finds at most one in so many of the components
_TINY = 1e-5  # of the total length

Wanted = int | float  # a number of components, or a share of the variance
Method = Literal["scatter", "gram"]


class Spectrum(NamedTuple):
    offset: Floats  # of the mean from the shift
    axes: Floats
    singular_values: Floats
    length: float  # the root of the total scatter
    rest: float  # the root of the scatter along the other axes
    moments: Floats | None = None  # the Gram matrix that it came from
    upper: Floats | None = None  # or the R factor

    def has_tiny_variance(self, n_rows: int) -> bool:
        """Return whether a far row may have cost a variance its digits."""
        values, most = self.singular_values, min(n_rows - 1, len(self.offset))
        least = self.rest if len(values) < most else values[:most].min(initial=np.inf)
        return self.moments is None and bool(least < _TINY * self.length)


def choose_methods(X: Table, wanted: Wanted) -> list[tuple[Method, type[np.floating]]]:
    """Return the eigenproblems to try, in order, each with its dtype. Last comes an SVD."""
    wide = is_wide(X, len(X))
    side, most = (len(X), len(X) / 8) if wide else (X.shape[1], X.shape[1] / 2)
    single = wanted <= most and X.dtype == np.float32 and X.size * side >= _LEAST_SINGLE_WORK
    return [("gram" if wide else "scatter", t) for t in (np.float32, np.float64)[not single :]]


def principal_axes(design: Design, wanted: Wanted, n_threads: int, advance: Advance) -> Spectrum:
    X, (n_rows, n_features) = design.X, design.X.shape
    if X.is_sparse and (spectrum := _from_sparse(design, wanted, n_threads)):
        advance(n_rows)
        return spectrum
    n_bytes = 24 * (n_rows if is_wide(X, n_rows) else n_features) ** 2
    n_bytes += 8 * X.size * (X.is_sparse and is_wide(X, n_rows))
    n_bytes += 32 * n_features * (wanted if isinstance(wanted, int) else 1)
    require_memory(n_bytes, "The principal axes", "Keep fewer components.")
    if spectrum := _from_krylov(design, wanted, n_threads):
        advance(n_rows)
        return spectrum
    for method, dtype in choose_methods(X, wanted):
        if method == "scatter":
            if spectrum := _from_scatter(design, wanted, dtype, n_threads, advance):
                return spectrum
        elif spectrum := _from_gram(X, design.shifts[0], wanted, dtype, n_threads):
            advance(n_rows)
            return spectrum
    if not is_wide(X, n_rows):
        return from_qr(blocked_qr(design, n_threads, advance=advance), wanted, n_rows)
    require_memory(32 * X.size, "The SVD of X")
    block = design.block(slice(0, n_rows))[:, 1:]
    spectrum = _from_factor(block.mean(axis=0), block - block.mean(axis=0), wanted, n_rows)
    advance(n_rows)
    return spectrum


def from_qr(upper: Floats, wanted: Wanted, n_rows: int) -> Spectrum:
    """Return the spectrum of rows whose R factor this is."""
    factor = np.zeros((min(n_rows, upper.shape[1] - 1), upper.shape[1] - 1))
    factor[: len(upper) - 1] = upper[1 : len(factor) + 1, 1:]
    return _from_factor(upper[0, 1:] / upper[0, 0], factor, wanted, n_rows)._replace(upper=upper)


def _from_scatter(
    design: Design, wanted: Wanted, dtype: type[np.floating], n_threads: int, advance: Advance
) -> Spectrum | None:
    single = dtype is np.float32
    moments, trace_error = gram_and_trace_error(design, n_threads, dtype, single, advance=advance)
    squares, least = moments.diagonal()[1:], LEAST_SQUARES[dtype] * moments[0, 0]
    if not (np.isfinite(moments).all() and squares.max() > least):
        return None
    offset, scatter = mean_and_scatter(moments)
    if not (found := _eigenpairs(scatter, wanted, dtype, squares, least)):
        return None
    (values, axes), total = found, float(scatter.trace())
    if (rest := _rest(values, total, len(scatter), dtype, trace_error)) is None:
        return None
    return Spectrum(offset, with_fixed_signs(axes), np.sqrt(values), total**0.5, rest, moments)


def _from_krylov(design: Design, wanted: Wanted, n_threads: int) -> Spectrum | None:
    """For wide rows alone: `partial_fit` goes on from the scatter of tall ones."""
    X, n_rows = design.X, design.n_rows
    if X.is_sparse or not (isinstance(wanted, int) and is_wide(X, n_rows)):
        return None
    # The Gram matrix in X's dtype, and the factorisation that proves its eigenvectors.
    budget = n_rows / (3 if X.dtype == np.float32 else 2) + n_rows**2 / X.shape[1]
    if not (found := leading_axes(design, max(wanted, 1), budget, n_threads)):
        return None
    offset, values, axes, total = found
    rest = _rest(values, total, n_rows - 1, np.float64)
    if rest is None or _would_skew(values):
        return None
    return Spectrum(offset, with_fixed_signs(axes), np.sqrt(values), total**0.5, rest)


def _from_sparse(design: Design, wanted: Wanted, n_threads: int) -> Spectrum | None:
    """Return None if the scatter is cheaper, or the axes are as large as a dense X would be."""
    X, (n_rows, n_features) = design.X, design.X.shape
    if n_features <= min(n_rows, _MOST_SPARSE_SCATTER) or X.size <= STREAMED_VALUES:
        return None
    A = Centred(X, np.ones(n_rows), True, 1, n_threads)
    total, count = float(A.squares.sum()), wanted if isinstance(wanted, int) else 32
    while total and _LANCZOS_SHARE * count <= min(X.shape):
        require_memory(32 * (count + 10) * sum(X.shape), "The principal axes", "Keep fewer.")
        values, axes = _by_lanczos(A, count, total)
        if isinstance(wanted, int) or values.sum() > wanted * total:
            count = _count(np.append(values, max(total - values.sum(), 0)), wanted)
            values, axes = values[:count], with_fixed_signs(axes[:count])
            rest = math.sqrt(max(total - values.sum(), 0))
            if _would_skew(values):
                return None
            return Spectrum(A.offsets, axes, np.sqrt(values), total**0.5, rest)
        count *= 2
    return None


def _by_lanczos(A: Centred, count: int, total: float) -> tuple[Floats, Floats]:
    """Return the scatter's leading eigenpairs, from ARPACK on the shorter side of the rows."""
    n_rows, n_features = A.design.X.shape
    wide = n_rows < n_features
    first, second = (A.transposed_times, A.times) if wide else (A.times, A.transposed_times)

    def product(vector: Floats) -> Floats:
        checkpoint()
        return second(first(vector.reshape(1, -1))) / total

    size = min(n_rows, n_features)
    start = np.random.default_rng(0).standard_normal(size)
    with single_threaded_blas():
        operator = LinearOperator((size, size), product, dtype=np.float64)
        values, vectors = eigsh(operator, count, which="LA", v0=start)
        values, axes = total * values[::-1].clip(0), vectors.T[::-1]
        if wide:
            axes = np.linalg.qr(np.concatenate([first(each[np.newaxis]) for each in axes]).T)[0].T
    return values, axes


def _from_gram(
    X: Table, shift: Floats, wanted: Wanted, dtype: type[np.floating], n_threads: int
) -> Spectrum | None:
    X = Dense(X.dense())
    n_rows, least, squares = len(X), LEAST_SQUARES[dtype] * X.shape[1], np.empty(X.shape[1])

    def centred(columns: slice) -> Array:
        with np.errstate(all="ignore"):  # the cast is exact: a median is one of the values
            block: Array = X.dense()[:, columns] - shift[columns].astype(dtype)
            block -= block.mean(axis=0)
        return block

    def shifted(columns: slice) -> Floats:
        block = X.dense()[:, columns] - shift[columns]
        if dtype is np.float32:  # the trace has lost small squares that follow a large one
            squares[columns] = np.einsum("ij,ij->j", block, block)
        return np.asarray(block)

    gram = row_gram(centred, X.shape, n_threads)
    total = float(gram.trace())
    if n_rows == 1 or not least < total < np.inf:
        return None
    # Centring leaves the last direction empty.
    if not (found := _eigenpairs(gram, min(wanted, n_rows - 1), dtype, gram.diagonal(), least)):
        return None
    values, vectors = found
    if _would_skew(values):
        return None
    coef = np.vstack([np.full(n_rows, 1 / n_rows), vectors - vectors.mean(axis=1, keepdims=True)])
    combined = combine_rows(coef, shifted, X.shape, n_threads)
    offset, axes = combined[0], combined[1:]
    if dtype is np.float32:  # within their span, the axes are found again in float64
        total = float((squares - n_rows * offset**2).sum())
        with single_threaded_blas():
            values, rotation = all_eigenpairs(axes @ axes.T)
            axes = rotation @ axes
    axes /= np.sqrt(values)[:, np.newaxis]
    if wanted == n_rows:
        axes, values = np.vstack([axes, _orthogonal_to(axes)]), np.append(values, 0)
    if (rest := _rest(values, total, n_rows - 1, dtype)) is None:
        return None
    return Spectrum(offset, with_fixed_signs(axes), np.sqrt(values), total**0.5, rest)


def _orthogonal_to(axes: Floats) -> Floats:
    """Return a unit vector at right angles to fewer orthonormal rows than they have columns."""
    least = int(np.square(axes).sum(axis=0).argmin())
    normal = np.eye(1, axes.shape[1], least)[0] - axes[:, least] @ axes
    return np.asarray(normal / np.linalg.norm(normal))


def _eigenpairs(
    matrix: Floats, wanted: Wanted, dtype: type[np.floating], squares: Floats, least: float
) -> tuple[Floats, Floats] | None:
    """Return None if the products' rounding, or their underflow, may have spoilt a value."""
    most, epsilon = wanted if isinstance(wanted, int) else len(matrix), float(np.finfo(dtype).eps)
    values, vectors = leading_eigenpairs(matrix, most, epsilon)
    count = _count(values.clip(0), wanted)
    values, vectors = values[:count], vectors[:count]
    loadings = np.abs(vectors) * np.sqrt(squares)  # a product errs with its two sides' lengths
    errors = 8 * epsilon * loadings.sum(axis=1) * np.linalg.norm(loadings, axis=1)
    errors += 2.0**-50 * values[0] + least * _MOST_ERROR[dtype]
    return (values, vectors) if (errors <= _MOST_ERROR[dtype] * values).all() else None


def _would_skew(values: Floats) -> bool:
    """Return whether the first variance's rounding would turn the last one's axis."""
    return bool(2.0**-48 * values[0] > _MOST_ERROR[np.float64] * values[-1])


def _count(values: Floats, wanted: Wanted) -> int:
    """A share is met by the fewest components that explain more than it."""
    if isinstance(wanted, int):
        return min(wanted, len(values))
    totals = np.cumsum(values)
    return min(int(np.searchsorted(totals, wanted * totals[-1], "right")) + 1, len(values))


def _rest(
    values: Floats, total: float, most_rank: int, dtype: type[np.floating], trace_error: float = 0
) -> float | None:
    """Return the root of the scatter along the other axes, or None if it is lost in rounding."""
    if len(values) >= most_rank:
        return 0.0
    rest = total - float(values.sum())
    error = 8 * float(np.finfo(dtype).eps) * total + abs(trace_error)
    return None if error > _MOST_ERROR[dtype] * rest else math.sqrt(rest)


def _from_factor(offset: Floats, factor: Floats, wanted: Wanted, n_rows: int) -> Spectrum:
    """Take the SVD of rows whose Gram matrix is the scatter. What is only rounding becomes 0."""
    lengths = column_lengths(factor)
    largest, graded = float(lengths.max()), is_graded(lengths)
    values, axes = graded_svd(factor / (largest or 1))
    noise = np.linalg.norm(axes * (lengths / (largest or 1)), axis=1) if graded else values[0]
    values = np.where(values > 2.0**-50 * (4 + n_rows**0.5) * noise, values, 0)
    order = np.argsort(-values, kind="stable")
    count, values, axes = _count(np.square(values[order]), wanted), values[order], axes[order]
    length, rest = (largest * float(np.linalg.norm(part)) for part in (values, values[count:]))
    return Spectrum(offset, with_fixed_signs(axes[:count]), largest * values[:count], length, rest)


def leading(spectrum: Spectrum, count: int) -> Spectrum:
    values = spectrum.singular_values
    rest = float(column_lengths(np.append(values[count:], spectrum.rest)[:, np.newaxis])[0])
    return spectrum._replace(axes=spectrum.axes[:count], singular_values=values[:count], rest=rest)
