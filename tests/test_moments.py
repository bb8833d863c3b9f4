"""The kernels under PCA, LDA, least squares and logistic regression, at awkward sizes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import Dense
from cs233fast._kernels.linalg.moments import gram_and_trace_error, gram_matrix
from cs233fast._kernels.linalg.sparse_outer import has_sparse_gram
from cs233fast._kernels.linear.design import Design


@pytest.fixture(autouse=True)
def in_tiles_at_any_size(monkeypatch):
    monkeypatch.setattr("cs233fast._kernels.linalg.moments._MOST_UNTILED_WORK", 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [1, 256, 257, 3100])
@pytest.mark.parametrize("n_columns", [1, 6, 7, 8, 23, 24, 47, 48, 101, 577])
def test_products_of_small_integers_are_exact(n_columns, n_rows, dtype):
    rng = np.random.default_rng(0)
    X, shift = rng.integers(-9, 9, (n_rows, n_columns)), rng.integers(-3, 3, (1, n_columns))
    scales, row_scales = rng.integers(1, 3, n_columns), rng.integers(0, 3, n_rows)
    design = Design(Dense(X.astype(dtype)), shift * 1.0, scales * 1.0, row_scales=row_scales * 1.0)
    block = np.column_stack([np.ones(n_rows), (X - shift) * scales]) * row_scales[:, None]
    assert_array_equal(gram_matrix(design, 2, dtype), block.T @ block)


@pytest.mark.parametrize("n_columns", [40, 511, 512, 700])
def test_sparse_products_of_small_integers_are_exact(n_columns):
    rng, shape = np.random.default_rng(0), (300, n_columns)
    X, row_scales = rng.integers(-9, 9, shape) * (rng.random(shape) < 0.03), rng.integers(0, 3, 300)
    design = Design(
        Sparse.from_matrix(X * 1.0), np.zeros((1, n_columns)), row_scales=row_scales * 1.0
    )
    block = np.column_stack([np.ones(300), X]) * row_scales[:, None]
    assert has_sparse_gram(design.X)
    assert_array_equal(gram_matrix(design, 2), block.T @ block)


@pytest.mark.parametrize("table", [Dense, Sparse.from_matrix])
@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (50, 7), (9001, 130)], ids=str)
def test_dense_and_sparse_designs_are_the_same_matrix(shape, scaled, n_outputs, table):
    rng, (n_rows, n_columns) = np.random.default_rng(0), shape
    X, shift = rng.integers(-9, 9, shape) * (rng.random(shape) < 0.2) * 1.0, np.eye(1, n_columns)
    design, expected = Design(table(X), shift), np.c_[np.ones(n_rows), X - shift]
    if scaled:
        scales, row_scales = rng.integers(1, 3, n_columns) * 1.0, rng.integers(0, 3, n_rows) * 1.0
        design = design._replace(scales=scales, row_scales=row_scales)
        expected *= np.outer(row_scales, np.r_[1, scales])
    params, vectors = (rng.integers(-3, 3, (n_outputs, n)) * 1.0 for n in (n_columns + 1, n_rows))
    assert_array_equal(design.times(params, 2), expected @ params.T)
    assert_array_equal(design.transposed_times(vectors, 2), vectors @ expected)
    squares = design.blocks(n_outputs, 2).total(design, lambda rows, a: vectors[:, rows] @ a**2)
    assert_array_equal(squares, vectors @ expected**2)
    assert isinstance(design.columns(), type(design.X))
    assert_array_equal(design.columns().dense(), expected.T)


@pytest.mark.parametrize("n_columns", [2, 8, 61])
def test_products_follow_chosen_rows_and_their_groups_through_many_parts(n_columns):
    rng, n_rows = np.random.default_rng(0), 3_000_000 // (n_columns + 8)
    X, shifts = rng.integers(-9, 9, (n_rows, n_columns)), rng.integers(-3, 3, (4, n_columns))
    indices, groups = rng.integers(0, n_rows, n_rows), rng.integers(0, 4, n_rows)
    targets = rng.integers(-3, 3, (4, 3)) * 1.0
    design = Design(Dense(X * 1.0), shifts * 1.0, indices=indices, groups=groups, targets=targets)
    block = np.column_stack([np.ones(n_rows), X - shifts[groups], targets[groups]])[indices]
    assert_array_equal(gram_matrix(design, 2), block.T @ block)


@pytest.mark.parametrize("n_columns", [3, 47, 101])
def test_drift_is_the_error_of_the_float32_trace(n_columns):
    X = np.random.default_rng(0).random((3100, n_columns), np.float32)
    X[::256] *= 1e4
    design = Design(Dense(X), np.zeros((1, n_columns)))
    moments, trace_error = gram_and_trace_error(design, 2, np.float32, True)
    error = moments.diagonal()[1:].sum() - np.square(X, dtype=np.float64).sum()
    assert abs(error) > 1
    assert trace_error == pytest.approx(error, rel=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (5000, 1), (1237, 3), (900, 128), (9, 300)])
def test_column_ranges_see_the_first_and_last_rows(shape):
    X = np.random.default_rng(0).normal(size=shape)
    X[0, 0], X[-1, -1] = -9, 9
    assert_array_equal(Dense(X).column_ranges(1), [X.min(axis=0), X.max(axis=0)])
