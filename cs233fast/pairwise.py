"""Distances between all pairs of rows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cs233fast._kernels.metrics import make_metric
from cs233fast._kernels.pairwise import pairwise
from cs233fast._validation.matrix import as_matrix, check_cosine_range
from cs233fast._validation.parameters import check_metric, check_n_jobs

__all__ = ["pairwise_distances"]


def pairwise_distances(
    X: ArrayLike,
    Y: ArrayLike | None = None,
    metric: str = "euclidean",
    *,
    n_jobs: int | None = None,
    p: float = 2,
) -> NDArray[np.floating[Any]]:
    """Compute the distance from every row of X to every row of Y.

    Distances are right to 1e-9 relative in float64 and to rounding in float32, however far the
    rows lie from the origin; cosine distances to 1e-12 absolute. Equal rows are exactly 0 apart,
    except that a zero row is at cosine distance 1 from everything.

    Parameters
    ----------
    X : array-like of shape (n_rows_X, n_features)
    Y : array-like of shape (n_rows_Y, n_features), default=None
        None stands for X, and takes half the work.
    metric : {"euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "cosine"}
    n_jobs : int, default=None
        Threads to use; None means every core that this process may use.
    p : float, default=2
        The exponent of the "minkowski" metric.

    Returns
    -------
    distances : ndarray of shape (n_rows_X, n_rows_Y)
        float32 if both inputs are, and float64 otherwise.

    Examples
    --------
    >>> from cs233fast import pairwise_distances
    >>> pairwise_distances([[1.7e9, 0]], [[1.7e9 + 3, 4], [1.7e9, 0]])
    array([[5., 0.]])
    """
    name, parameters = check_metric(metric, p)
    n_threads = check_n_jobs(n_jobs)
    left = as_matrix(X, "X", n_threads)
    right = left if Y is None or Y is X else as_matrix(Y, "Y", n_threads)
    if left.shape[1] != right.shape[1]:
        raise ValueError(f"X has {left.shape[1]} columns, but Y has {right.shape[1]}.")
    if name == "cosine":
        check_cosine_range(left, "X")
        check_cosine_range(right, "Y")
    dtype = np.result_type(left, right)
    others = None if right is left else right
    return pairwise(left, others, make_metric(name, **parameters), dtype, n_threads)
