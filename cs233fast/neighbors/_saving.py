"""The training rows in a saved model: an array, or the plain parts of a sparse matrix."""

from typing import Any

import scipy.sparse

from cs233fast._core.data.arrays import Table
from cs233fast._core.data.shards import Sharded
from cs233fast._core.data.sparse import Sparse
from cs233fast._validation.tables import as_sparse


def saved_rows(X: Table) -> Any:
    if isinstance(X, Sharded):
        raise TypeError(
            "This model's training rows are a Dask array, so it cannot be saved or copied. Save "
            "the array, and fit again: that only checks it."
        )
    if not isinstance(X, Sparse):
        return X
    return X.matrix.data, X.matrix.indices, X.matrix.indptr, *X.shape


def opened_rows(saved: Any) -> Any:
    if not isinstance(saved, tuple):
        return saved
    return as_sparse(scipy.sparse.csr_array(saved[:3], saved[3:]), "The saved X")
