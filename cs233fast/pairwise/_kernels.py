"""Kernels between all pairs of rows, and the polynomial kernel's feature maps."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cs233fast._kernels.distance.encoding import for_products
from cs233fast._kernels.gram.formula import kernel_matrix
from cs233fast._kernels.gram.general import general_matrix
from cs233fast._kernels.gram.monomials import feature_map
from cs233fast._validation.kernels import MOST_DEGREE, check_formula, check_keywords, is_table
from cs233fast._validation.matrix import as_matrix
from cs233fast._validation.parameters import check_flag, check_integer, check_n_jobs, is_one_of
from cs233fast._validation.tables import as_table
from cs233fast.pairwise._pair import as_pair, as_precomputed, on_objects


def pairwise_kernels(
    X: ArrayLike,
    Y: ArrayLike | None = None,
    metric: Any = "linear",
    *,
    filter_params: bool = False,
    n_jobs: int | None = None,
    **kwds: Any,
) -> NDArray[np.floating[Any]]:
    """Compute the kernel of every row of X with every row of Y.

    The arithmetic is float64. RBF values are right to 1e-9 absolute however far the rows lie from
    the origin, and exactly 1 for equal rows.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows_X, n_features)
    Y : array-like or sparse matrix of shape (n_rows_Y, n_features), default=None
        None stands for X, and takes half the work.
    metric : str or callable, default="linear"
        "linear" is ``<x, y>``, "poly" or "polynomial" ``(gamma * <x, y> + coef0) ** degree``, "rbf"
        ``exp(-gamma * |x - y|^2)``, and "sigmoid" ``tanh(gamma * <x, y> + coef0)``. "laplacian" is
        "rbf" with Manhattan distance, and "cosine" is "linear" on unit rows. "additive_chi2" is
        ``-sum((x - y)^2 / (x + y))``, and "chi2" the exponential of gamma times that. A callable
        takes two rows, and "precomputed" returns X.
    filter_params : bool, default=False
        Ignore keywords that the kernel does not take, instead of refusing them.
    n_jobs : int, default=None
        Threads to use; None means every core that this process may use.
    **kwds
        `gamma` (default ``1 / n_features``, or 1 for "chi2"), `degree` (3) and `coef0` (1). With
        ``coef0=0`` the polynomial kernel is homogeneous.

    Returns
    -------
    kernels : ndarray of shape (n_rows_X, n_rows_Y)
        float32 if both inputs are, and float64 otherwise.

    Examples
    --------
    >>> from cs233fast import pairwise_kernels
    >>> pairwise_kernels([[1, 2]], [[3, 4], [0, 1]], "poly", degree=2, gamma=1, coef0=0)
    array([[121.,   4.]])
    """
    check_flag("filter_params", filter_params)
    n_threads = check_n_jobs(n_jobs)
    read = partial(as_table, n_threads=n_threads, compact=False, sparse=True)
    if is_one_of(metric, "precomputed"):
        values: NDArray[np.floating] = as_precomputed(X, Y, read)
        return values
    if hasattr(metric, "hyperparameters"):  # a Gaussian process's kernel takes whole tables
        return np.asarray(metric(X, Y, **kwds))
    if callable(metric):
        if is_table(X):
            as_pair(X, Y, read)
        return on_objects(partial(metric, **kwds), X, Y)
    given = check_keywords(metric, kwds, filter_params)
    formula = check_formula(metric, **{"gamma": 1, "degree": 3, "coef0": 1} | given)
    left, right = as_pair(X, Y, read)
    if "gamma" not in given and metric != "chi2":
        formula = formula._replace(gamma=1 / left.shape[1])
    dtype = np.result_type(left.dtype, right.dtype)
    if left.is_sparse or right.is_sparse or not formula.has_tiles:
        return general_matrix(left, right, formula, dtype, n_threads)
    others, centre = None if right is left else right.dense(), formula.centre_for(right.dense())
    encoding = for_products(centre, left.dense(), others, n_threads)
    return kernel_matrix(left.dense(), others, formula, encoding, dtype, n_threads)


def polynomial_features(
    X: ArrayLike, degree: int, ordered: bool = False, *, n_jobs: int | None = None
) -> NDArray[np.floating[Any]]:
    """Map rows so that ``<phi(x), phi(z)> = <x, z> ** degree``.

    For the kernel ``(<x, z> + c) ** degree``, first add a column of ``sqrt(c)`` to X.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
    degree : int
    ordered : bool, default=False
        True gives all ``n_features ** degree`` ordered products. False gives each monomial once,
        times the square root of the number of orders of its factors.
    n_jobs : int, default=None
        Threads to use; None means every core that this process may use.

    Returns
    -------
    features : ndarray of shape (n_rows, n_products)
        The products, in lexicographic order of their columns. float32 if X is.

    Raises
    ------
    MemoryError
        At once, with the size, if the result would not fit in memory.

    Examples
    --------
    >>> from cs233fast import polynomial_features
    >>> polynomial_features([[2, 3]], 2, ordered=True)
    array([[4., 6., 6., 9.]])
    >>> polynomial_features([[2, 3]], 2).round(3)  # 6 times the root of 2
    array([[4.   , 8.485, 9.   ]])
    """
    degree = check_integer("degree", degree, 0, MOST_DEGREE)
    ordered, n_threads = check_flag("ordered", ordered), check_n_jobs(n_jobs)
    return feature_map(as_matrix(X, "X", n_threads), degree, ordered, n_threads)
