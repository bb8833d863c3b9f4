import numpy as np
import pytest
import scipy.sparse
import sklearn.metrics
from numpy.testing import assert_allclose, assert_array_equal

import cs233ref
from cs233fast import pairwise_distances, silhouette, silhouette_samples, silhouette_score
from cs233fast._kernels.silhouette import widths
from estimators import classes
from support import peak_of


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "hamming", "correlation"])
@pytest.mark.parametrize("mirrors", [True, False])
@pytest.mark.parametrize("n_clusters", [2, 9, 40])
def test_the_widths_are_the_references(metric, mirrors, n_clusters, monkeypatch):
    monkeypatch.setattr(silhouette, "_SIDE", 7)
    monkeypatch.setattr(widths, "_MOST_SUMS", 10**6 * mirrors)
    rng = np.random.default_rng(0)
    X, labels = rng.integers(0, 3, (50, 9)), rng.integers(0, n_clusters, 50)
    expected = cs233ref.silhouette_samples(X, labels, metric=metric)
    for rows in (X, scipy.sparse.csr_array(X)):
        assert_allclose(silhouette_samples(rows, labels, metric=metric), expected, atol=1e-12)
    given = pairwise_distances(X, metric=metric)
    assert_allclose(silhouette_samples(given, labels, metric="precomputed"), expected, atol=1e-12)


def test_an_offset_and_the_threads_change_nothing():
    X, y = classes(2000, 10)
    X = np.round(X * 1024) / 1024
    assert_array_equal(silhouette_samples(X, y, n_jobs=1), silhouette_samples(X, y, n_jobs=2))
    expected = sklearn.metrics.silhouette_samples(X, y)
    assert_allclose(silhouette_samples(X + 1.7e9, y), expected, atol=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "correlation"])
def test_long_rows_in_blocks_that_the_threads_share(metric, monkeypatch):
    monkeypatch.setattr(silhouette, "_LARGE_SIDE", 250)
    X, y = classes(600, silhouette._LONG_ROW)
    one, two = (silhouette_samples(X, y, metric=metric, n_jobs=n) for n in (1, 2))
    assert_array_equal(one, two)
    assert_allclose(one, sklearn.metrics.silhouette_samples(X, y, metric=metric), atol=1e-12)


def test_a_sample_is_scikit_learns():
    X, y = classes(200)
    settings = {"sample_size": 50, "random_state": 3, "metric": "minkowski", "p": 3}
    assert_allclose(
        silhouette_score(X, y, **settings), sklearn.metrics.silhouette_score(X, y, **settings)
    )


def test_the_matrix_is_never_held():
    X, y = classes(6000)
    silhouette_score(X[:50], y[:50])
    assert peak_of(lambda: silhouette_score(X, y)) < 30e6


@pytest.mark.parametrize("labels", [[0, 0, 0], [0, 1, 2]])
def test_too_few_or_too_many_clusters_are_refused(labels):
    with pytest.raises(ValueError, match="Valid values are 2 to n_samples - 1"):
        silhouette_score([[0], [1], [2]], labels)
