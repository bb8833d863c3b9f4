"""Every kind of table gives the same answer to each operation."""

import dask.array
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from cs233fast._core.data import sparse, tables
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import Dense, Streamed
from cs233fast._dask import DaskTable
from cs233fast._validation.cosine import check_lengths

KINDS = {
    "dense": Dense,
    "streamed": lambda X: Streamed(np.asfortranarray(X), np.float64),
    "sparse": lambda X: Sparse.from_matrix(scipy.sparse.csr_array(X)),
    "sharded": lambda X: DaskTable(dask.array.from_array(X, (len(X) // 3, -1)), 1, False),
}
each_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture
def X():
    """Whole numbers in several blocks, with some rows of zeros."""
    rng = np.random.default_rng(0)
    shape = 3 * tables.STREAMED_VALUES // 40, 40
    return 1.0 * rng.integers(-9, 20, shape) * (rng.random(shape) < np.linspace(0, 0.1, 40))


@each_kind
def test_statistics(kind, X):
    table = KINDS[kind](X)
    assert_array_equal(table.column_ranges(2), [X.min(axis=0), X.max(axis=0)])
    assert_array_equal(table.squared_norms(2), np.square(X).sum(axis=1))
    assert_array_equal(table.zero_rows(2), ~X.any(axis=1))
    assert table.first_peak() == np.abs(X[0]).max()
    X[:, 1] = np.arange(len(X))
    assert_array_equal(KINDS[kind](X).sample_median(), Dense(X).sample_median())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_columns", [5, 131, 256])
def test_the_median_of_any_number_of_rows_is_the_upper_middle_one(n_columns, dtype):
    rng = np.random.default_rng(0)
    for n_rows in range(1, 64):
        X = rng.integers(-n_rows, n_rows, (n_rows, n_columns)).astype(dtype) / 3
        assert_array_equal(Dense(X).sample_median(), np.sort(X, axis=0)[n_rows // 2])


@each_kind
def test_rows_are_dense_only_when_asked_for(kind, X):
    table, rows = KINDS[kind](X), np.array([len(X) - 1, 7, 7, 0])
    assert_array_equal(table.dense(rows), X[rows])
    assert_array_equal(table.take(slice(5, 9)).dense(), X[5:9])
    assert table.take(rows).is_sparse == table.is_sparse
    with pytest.raises(TypeError, match="not subscriptable"):
        table[0]


@each_kind
def test_scores_and_unit_rows(kind, X):
    table, coef = KINDS[kind](X), np.arange(80.0).reshape(2, 40)
    assert_array_equal(table.scores(coef, np.array([1.0, 2]), 2), X @ coef.T + [1, 2])
    assert_allclose(table.unit_rows().squared_norms(2), X.any(axis=1), atol=1e-14)


@each_kind
def test_a_row_too_short_for_cosine_is_named_in_any_block(kind, X):
    X[-3] = X[-1] = 1e-100
    with pytest.raises(ValueError, match=f"Row {len(X) - 3} of X is out of range"):
        check_lengths(KINDS[kind](X), "X", "cosine")


def test_taking_all_sparse_rows_copies_nothing(X):
    table = KINDS["sparse"](X)
    assert table.take(slice(0, len(X))) is table


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.uint8])
def test_dense_rows_compress_to_scipys_entries(dtype, monkeypatch):
    monkeypatch.setattr(sparse, "CALL_VALUES", 30)
    X = np.random.default_rng(0).integers(-6, 4, (50, 7)).clip(0).astype(dtype, order="F")
    X[[0, 20, -1]], X[10] = 0, 1
    found, expected = Sparse.from_matrix(X).csr, scipy.sparse.csr_array(X)
    for ours, theirs in zip(found, (expected.indptr, expected.indices, expected.data), strict=True):
        assert np.array_equal(ours, theirs)
