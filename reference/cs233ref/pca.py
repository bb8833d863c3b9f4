"""Principal component analysis."""

from cs233ref.linalg import Matrix, column_means, scatter, signed, symmetric_eigen
from cs233ref.pairwise import Rows


def pca(X: Rows, n_components: int) -> tuple[Matrix, list[float]]:
    """Return the leading axes, and the variance along each, with n - 1 for the divisor.

    >>> pca([[0, 5], [2, 5], [4, 5]], 1)
    ([[1.0, 0.0]], [4.0])
    """
    values, axes = symmetric_eigen(scatter(X, column_means(X)))
    variances = [max(value, 0.0) / (len(X) - 1) for value in values]
    return [signed(axis) for axis in axes[:n_components]], variances[:n_components]
