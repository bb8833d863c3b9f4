import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import cs233ref
import inputs
from cs233fast import pairwise_distances
from cs233fast._kernels.distance import products
from support import assert_agrees

SINGLE = np.finfo(np.float32)


@pytest.mark.parametrize(("metric", "p"), inputs.METRICS)
@given(inputs.rows_and_queries(), st.sampled_from([1, 3]))
def test_distances_match_the_reference(metric, p, problem, n_jobs):
    Y, X = problem
    single = X.dtype == Y.dtype == np.float32
    if single:
        assume(np.max(cs233ref.pairwise_distances(X.tolist(), Y.tolist(), metric, p)) < SINGLE.max)
    distances = pairwise_distances(X, Y, metric, p=p, n_jobs=n_jobs)
    assert distances.dtype == (np.float32 if single else np.float64)
    within = SINGLE.eps / 2 + 1e-9 if single else 1e-12 if metric == "cosine" else 1e-9
    expected = np.array(
        assert_agrees("pairwise_distances", distances, X, Y, within=within, metric=metric, p=p)
    )
    assert (distances[expected == 0] == 0).all()


@pytest.mark.parametrize(("metric", "p"), inputs.METRICS)
@pytest.mark.parametrize("kind", [inputs.normal, inputs.tight_clusters, inputs.duplicates])
def test_the_bits_do_not_depend_on_threads_or_on_using_symmetry(kind, metric, p):
    X = kind(np.random.default_rng(0), 401, 19)
    distances = pairwise_distances(X, metric=metric, p=p, n_jobs=1)
    assert_array_equal(distances, distances.T)
    assert not distances.diagonal().any()
    assert_array_equal(pairwise_distances(X, metric=metric, p=p, n_jobs=7), distances)
    assert_array_equal(pairwise_distances(X, X.copy(), metric, p=p, n_jobs=2), distances)


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev"])
@pytest.mark.parametrize("symmetric", [False, True])
def test_many_strips_and_spans(metric, symmetric, monkeypatch):
    monkeypatch.setattr(products, "_STRIP_BYTES", 400 * 8 * 10)
    monkeypatch.setattr(products, "_BLOCK_WORK", 192 * 42 * 100)
    X, Y = np.split(inputs.offset(np.random.default_rng(1), 1900, 10), [900])
    distances = pairwise_distances(X, None if symmetric else Y, metric)
    assert_allclose(distances, cdist(X, X if symmetric else Y, metric), rtol=1e-9)


def test_a_3_4_5_triangle_far_from_the_origin():
    corner = np.full((1, 2), 1.7e9)
    assert pairwise_distances(corner, corner + np.array([3, 4])) == 5


def test_unsigned_bytes_do_not_wrap():
    X = np.array([[0], [10], [250]], np.uint8)
    assert pairwise_distances(X[1:2], X, "manhattan").tolist() == [[10, 0, 240]]


def test_a_zero_row_is_at_cosine_distance_one_from_everything():
    assert pairwise_distances([[0, 0]], [[0, 0], [1, 2]], "cosine").tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("metric", "p", "distance"),
    [("l2", 2, 5), ("cityblock", 2, 7), ("minkowski", 1, 7), ("minkowski", np.inf, 4)],
)
def test_other_names_for_the_metrics(metric, p, distance):
    assert pairwise_distances([[0, 0]], [[3, 4]], metric, p=p) == distance


def test_blocks_that_are_cut_short_still_start_on_a_panel(monkeypatch):
    X = inputs.normal(np.random.default_rng(0), 60, 9)
    monkeypatch.setattr(products, "_BLOCK_WORK", 1)
    assert_allclose(pairwise_distances(X), cdist(X, X), rtol=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
@pytest.mark.parametrize("n_columns", [1, 7, 64])
def test_a_row_or_two_on_either_side_get_the_deciding_formula(metric, n_columns):
    X = inputs.offset(np.random.default_rng(0), 9001, n_columns)
    p, terms = (2 if metric == "euclidean" else 1), np.abs(X[:2, np.newaxis] - X)
    expected = (terms**p).cumsum(axis=2)[:, :, -1] ** (1 / p)
    assert_array_equal(pairwise_distances(X[:2], X, metric), expected)
    assert_array_equal(pairwise_distances(X, X[:1], metric), expected[:1].T)


def test_a_single_column_names_the_pair_that_is_out_of_range():
    X = np.ones((5, 1))
    X[3] = 1e-200
    with pytest.raises(ValueError, match="row 3 of X and row 0 of Y"):
        pairwise_distances(X, [[0]])


@pytest.mark.parametrize("p", [0.1, 0.5, 1.5, 3, 8, 9, 40.5, 2000])
@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_general_powers_keep_their_digits(p, scale):
    scale = scale if p < 100 else 0.9
    X = np.random.default_rng(0).random((40, 30)) * scale
    X[:, 0], X[:, 1] = np.arange(40) % 2 * scale, 0
    A, B = X[::2], X[1::2]
    expected = (np.abs(A[:, np.newaxis] - B) ** p).sum(axis=2) ** (1 / p)
    assert_allclose(pairwise_distances(A, B, "minkowski", p=p), expected, 1e-11)
