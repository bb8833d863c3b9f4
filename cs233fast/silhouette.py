"""The silhouette: how much nearer each row is to its own cluster than to the next."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from cs233fast._core.data.arrays import Floats
from cs233fast._core.data.sparse import table_of
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.progress import progress
from cs233fast._kernels.distance.products import BLOCK_ROWS
from cs233fast._kernels.silhouette.widths import widths
from cs233fast._validation.metrics import check_metric
from cs233fast._validation.parameters import check_common, check_integer, check_n_jobs
from cs233fast._validation.tables import as_table
from cs233fast._validation.targets import as_classes

__all__ = ["silhouette_samples", "silhouette_score"]

_SIDE, _LARGE_SIDE = 576, 1536  # of a block of distances
_LONG_ROW = 1024  # such rows are slow to prepare for many small blocks, so threads share large ones


def silhouette_samples(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: Any = "euclidean",
    n_jobs: int | None = None,
    verbose: bool | int = False,
    **kwds: Any,
) -> Floats:
    """Return each row's silhouette width, ``(b - a) / max(a, b)``, between -1 and 1.

    a is its mean distance to the other rows of its cluster, and b the least mean distance to
    another cluster. A row alone in its cluster gets 0. The distances are never all held at once.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    labels : array-like of shape (n_samples,)
        From 2 to ``n_samples - 1`` distinct ones.
    metric, n_jobs, **kwds
        As in `pairwise_distances`.
    verbose : bool, default=False
        Show a progress bar.

    Examples
    --------
    >>> from cs233fast import silhouette_samples
    >>> silhouette_samples([[0], [1], [5]], ["a", "a", "b"]).tolist()
    [0.8, 0.75, 0.0]
    """
    return _widths(X, labels, metric, None, None, n_jobs=n_jobs, verbose=verbose, **kwds)


def silhouette_score(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: int | np.random.RandomState | None = None,
    **kwds: Any,
) -> float:
    """Return the mean of `silhouette_samples`, whose parameters it takes.

    With a `sample_size`, only so many rows take part. `random_state` draws them.

    Examples
    --------
    >>> from cs233fast import silhouette_score
    >>> round(silhouette_score([[0], [1], [5]], ["a", "a", "b"]), 3)
    0.517
    """
    if sample_size is not None:
        check_integer("sample_size", sample_size, 1)
    return float(_widths(X, labels, metric, sample_size, random_state, **kwds).mean())


def _widths(
    X: Any,
    labels: Any,
    metric: Any,
    sample_size: int | None,
    random_state: Any,
    /,
    n_jobs: int | None = None,
    verbose: bool | int = False,
    **kwds: Any,
) -> Floats:
    check_common(verbose, random_state)
    measure, n_threads = check_metric(metric, 2, kwds), check_n_jobs(n_jobs)
    read = partial(as_table, name="X", n_threads=n_threads, compact=False, sparse=True)
    X = X.tocsr() if scipy.sparse.issparse(X) else X  # an absent distance is 0
    measure, table = measure.read_training(X, read, n_threads)
    codes, rows = as_classes(labels, len(table), least=1)[1], np.arange(len(table), dtype=np.int64)
    if sample_size is not None:
        rows = check_random_state(random_state).permutation(len(table))[:sample_size]
    codes = np.unique(codes[rows], return_inverse=True)[1]
    if not 1 < codes.max() + 1 < len(codes):
        raise ValueError(
            f"Number of labels is {codes.max() + 1}. Valid values are 2 to n_samples - 1 "
            "(inclusive)"
        )
    order = np.argsort(codes, kind="stable")
    rows, result = rows[order], np.empty(len(rows))
    side = _LARGE_SIDE if table.is_sparse else _SIDE
    side = min(side, -(-len(rows) // (6 * BLOCK_ROWS)) * BLOCK_ROWS)  # for the threads to share
    if given := measure.is_a("precomputed"):
        _check_diagonal(table)

        def block_of(top: slice, left: slice) -> Floats:
            return table_of(table.stored()[np.ix_(rows[top], rows[left])]).dense()

    else:
        distance, table = measure.distance(table.shape[1]), table.take(rows)
        n_threads, per_block = n_threads if distance.is_threadsafe else 1, 1
        if not table.is_sparse and side < _SIDE and table.row_length >= _LONG_ROW:
            side, n_threads, per_block = _LARGE_SIDE, 1, n_threads

        def block_of(top: slice, left: slice) -> Floats:
            others = None if top == left else table.take(left)
            return distance.matrix(table.take(top), others, np.float64, per_block)

    with progress(len(rows), "silhouette", "row", verbose) as advance:
        result[order] = widths(block_of, codes[order], side, not given, n_threads, advance)
    return result


def _check_diagonal(distances: Table) -> None:
    if np.abs(distances.stored().diagonal()).max() > 100 * np.finfo(distances.stored().dtype).eps:
        raise ValueError(
            "The precomputed distance matrix contains non-zero elements on the diagonal. Use "
            "np.fill_diagonal(X, 0)."
        )
