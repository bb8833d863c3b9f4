"""The metrics beyond Minkowski and cosine distance: their formulas, and each one's search."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.metrics
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.exceptions import DataConversionWarning

import cs233fast
import cs233ref
from cs233fast import NearestNeighbors, pairwise_distances
from cs233fast._kernels.distance import sets
from cs233fast._kernels.neighbors import bitwise, embedded
from estimators import classes

W = np.array([1, 0, 2.5, 0.3, 7])
VI = np.linalg.inv(np.cov(np.random.default_rng(0).normal(size=(5, 8))))
CASES = [
    *(("minkowski", {"p": p, "w": W}, "EmbeddedSearcher") for p in (1, 2, 3, np.inf)),
    ("minkowski", {"p": 0.5, "w": W}, "BlockwiseSearcher"),
    ("seuclidean", {"V": W + 1}, "EmbeddedSearcher"),
    ("mahalanobis", {"VI": VI}, "EmbeddedSearcher"),
    ("mahalanobis", {"VI": np.ones((5, 5))}, "BlockwiseSearcher"),
    ("haversine", {}, "EmbeddedSearcher"),
    ("correlation", {}, "_CorrelationSearcher"),
    ("hamming", {}, "BitwiseSearcher"),
    *((name, {}, "BitwiseSearcher") for name in sets.NAMES if name != "yule"),
    *(
        (name, {}, "BlockwiseSearcher")
        for name in ("yule", "canberra", "braycurtis", "nan_euclidean")
    ),
    ("gower", {"ranges": W, "w": W[::-1] + 1}, "BlockwiseSearcher"),
]
every_case = pytest.mark.parametrize(
    ("metric", "parameters", "searcher"), CASES, ids=[f"{c[0]}{c[1].get('p', '')}" for c in CASES]
)


def rows_for(metric, kind, n_rows, seed=0):
    rng = np.random.default_rng(seed)
    if metric in sets.NAMES:
        return 1.0 * (rng.random((n_rows, 7 if kind == "ties" else 70)) < rng.random((n_rows, 1)))
    shape = n_rows, 2 if metric == "haversine" else 5
    X = rng.integers(0, 3, shape) / 2 if kind == "ties" else rng.normal(size=shape)
    if kind == "offset":  # for angles: a few metres apart, and beyond a pole
        X = X * 1e-7 + [0.9, 2] if metric == "haversine" else X.round(3) + 1.7e9
        X[0] = 2.5
    if metric in ("nan_euclidean", "gower"):
        X[:, 1:][rng.random((n_rows, 4)) < 0.2] = np.nan
    return np.abs(X) if metric == "braycurtis" else X


@every_case
@pytest.mark.parametrize("kind", ["normal", "ties", "offset"])
def test_searches_equal_the_reference(metric, parameters, searcher, kind, monkeypatch):
    monkeypatch.setattr(embedded, "_LEAST_PAIRS", 0)
    X = rows_for(metric, kind, 2 * bitwise._PANEL_ROWS + 30)
    queries = np.vstack([X[:3], rows_for(metric, kind, 5, seed=1)])
    model = NearestNeighbors(metric=metric, metric_params=parameters, p=None).fit(X)
    assert type(model._searcher()).__name__ == searcher
    expected = cs233ref.nearest_neighbors(X, queries, 6, metric=metric, **parameters)
    assert_array_equal(model.kneighbors(queries, 6), expected)
    radius = expected[0][-1][-1]
    expected = cs233ref.radius_neighbors(X, queries, radius, metric=metric, **parameters)
    found = model.radius_neighbors(queries, radius, sort_results=True)
    assert [[each.tolist() for each in part] for part in found] == list(expected)


@every_case
def test_matrices_and_sparse_rows_equal_the_reference(metric, parameters, searcher):
    X, Y = rows_for(metric, "ties", 150), rows_for(metric, "ties", 9, seed=1)
    expected = np.array(cs233ref.pairwise_distances(Y, X, metric, **parameters))
    for form in (np.asarray, scipy.sparse.csr_array):
        assert_allclose(
            pairwise_distances(form(Y), form(X), metric, **parameters), expected, 1e-13, 1e-15
        )
        model = NearestNeighbors(metric=metric, metric_params=parameters, p=None).fit(form(X))
        opened = pickle.loads(pickle.dumps(model))
        assert_allclose(opened.kneighbors(Y)[0], np.sort(expected)[:, :5], 1e-13, 1e-15)
    many = np.vstack([X] * 6)
    assert_array_equal(
        *(pairwise_distances(many, b, metric, **parameters) for b in (None, many.copy()))
    )


@every_case
def test_the_reference_equals_the_published_definitions(metric, parameters, searcher):
    if metric in ("gower", "kulsinski", "matching", "sokalmichener"):
        pytest.skip("SciPy has no such metric")
    X = rows_for(metric, "normal", 12)
    X = X[X.any(axis=1)].astype(bool if metric in sets.NAMES else float)
    expected = sklearn.metrics.pairwise_distances(X[:4], X[4:], metric, **parameters)
    assert_allclose(
        cs233ref.pairwise_distances(X[:4], X[4:], metric, **parameters), expected, atol=1e-7
    )


def test_every_name_of_scikit_learns_is_taken():
    X = rows_for("jaccard", "normal", 30)[:, :2]
    for metric in set().union(*sklearn.neighbors.VALID_METRICS.values()) - {
        "precomputed",
        "pyfunc",
    }:
        assert NearestNeighbors(metric=metric).fit(X).kneighbors()[1].shape == (30, 5)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_variances_default_to_the_rows_own_in_any_units(metric):
    X = np.round(classes()[0] * 1024) / 1024
    expected = sklearn.metrics.pairwise_distances(X, metric=metric)
    assert_allclose(
        pairwise_distances(X * [2.0**20, 2.0**-20, 1, 1] + [0, 0, 1.7e9, 0], metric=metric),
        expected,
        atol=1e-9,
    )
    with pytest.raises(ValueError, match="parameter is required"):
        pairwise_distances(X, X[:3], metric)


def test_gower_on_a_mixed_frame():
    frame = pd.DataFrame(
        {
            "age": [20, 30, None, 60],
            "town": ["Ayr", "Ayr", "Ely", None],
            "grade": pd.Categorical([1, 9, 1, 2]),
            "joined": pd.to_datetime(["2020-01-01", "2020-01-03", "2020-01-05", None]),
        }
    )
    expected = [0, (0.25 + 0 + 1 + 0.5) / 4, (1 + 0 + 1) / 3, (1 + 1) / 2]
    assert_allclose(pairwise_distances(frame, metric="gower")[0], expected)
    model = pickle.loads(pickle.dumps(NearestNeighbors(n_neighbors=4, metric="gower").fit(frame)))
    assert_allclose(model.kneighbors(frame[:1])[0], [expected])
    assert_allclose(model.kneighbors(frame[:1].assign(town="Rye"))[0][0, 0], 0.25)
    rows = [[1, "a"], [3, "b"], [5, "a"]]
    assert pairwise_distances(rows, metric="gower")[0].tolist() == [0, 0.75, 0.5]
    assert pairwise_distances(rows, metric="gower", categorical=[0])[0].tolist() == [0, 1, 0.5]


def test_rows_with_no_column_in_common_come_last():
    X = [[np.nan, 1], [5, np.nan], [9, 9]]
    assert np.isnan(pairwise_distances(X, metric="nan_euclidean")[0, 1])
    distances, rows = (
        NearestNeighbors(n_neighbors=3, metric="nan_euclidean").fit(X).kneighbors(X[:1])
    )
    assert (rows.tolist(), distances[0, -1]) == ([[0, 2, 1]], np.inf)


def test_functions_objects_and_precomputed_distances():
    X, y = classes()
    expected = NearestNeighbors(p=3).fit(X).kneighbors(X[:9])
    for settings in (
        {"metric": lambda a, b, q: (abs(a - b) ** q).sum() ** (1 / q), "metric_params": {"q": 3}},
        {"metric": sklearn.metrics.DistanceMetric.get_metric("minkowski", p=3)},
    ):
        assert_allclose(NearestNeighbors(**settings).fit(X).kneighbors(X[:9]), expected)
    given = cdist(X, X, "minkowski", p=3)
    graph = cs233fast.KNeighborsTransformer(p=3).fit_transform(X)
    for distances in (given, graph):
        model = NearestNeighbors(metric="precomputed").fit(distances)
        assert_allclose(model.kneighbors(distances[:9]), expected)
    chosen = cs233fast.KNeighborsClassifierCV(metric="precomputed").fit(given, y)
    assert chosen.best_score_ == cs233fast.KNeighborsClassifierCV(p=3).fit(X, y).best_score_


@pytest.mark.parametrize("metric", ["haversine", "hamming", "mahalanobis"])
def test_sharded_rows_give_the_same_neighbours_and_can_be_saved(metric):
    X = rows_for(metric, "normal", 200)
    expected = NearestNeighbors(metric=metric).fit(X).kneighbors(X[:9])
    model = NearestNeighbors(metric=metric).fit(da.from_array(X, (70, -1)))
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(each.kneighbors(X[:9]), expected)


@pytest.mark.parametrize(
    ("metric", "parameters", "message"),
    [
        ("haversine", {}, "only valid in 2 dimensions"),
        ("seuclidean", {"V": [1, 2]}, r"V must have shape \(4,\)"),
        ("minkowski", {"w": [1, 1, -1, 1]}, "negative weights"),
        ("mahalanobis", {}, "covariance is singular"),
        ("cosine", {"V": 1}, "takes no metric_params"),
        ("precomputed", {}, "must be square"),
    ],
)
def test_refusals(metric, parameters, message):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors(metric=metric, metric_params=parameters).fit(classes()[0][:, [0, 1, 2, 2]])


def test_numbers_become_sets_with_a_warning():
    with pytest.warns(DataConversionWarning, match="converted to boolean for metric jaccard"):
        assert pairwise_distances([[2, 0, 3], [5, 1, 0]], metric="jaccard")[0, 1] == 2 / 3


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("name", ["RadiusNeighborsClassifier", "RadiusNeighborsRegressor"])
def test_radius_predictions_equal_scikit_learns(name, weights):
    X, y = classes(3000)
    Y, queries = np.c_[y, y[::-1]] * 1.0, X[:900] + 0.01
    ours, theirs = (
        getattr(m, name)(1.2, weights=weights).fit(X, Y) for m in (cs233fast, sklearn.neighbors)
    )
    assert_allclose(ours.predict(queries), theirs.predict(queries))


DAYS, LONG = pd.date_range("2020-01-01", periods=3), [2**60, 2**60 + 1, 2**60 + 2]


@pytest.mark.parametrize(
    ("known", "asked"),
    [
        (pd.Categorical(DAYS.as_unit("ns")), pd.Categorical(DAYS.as_unit("us")[1:])),
        (pd.Categorical([*LONG, None]), pd.Categorical(LONG[1:])),
        (pd.array([*LONG, None], "Int64"), LONG[1:]),
        (pd.Categorical([0.1, 0.2, 0.3]), np.float32([0.2, 0.3])),
    ],
)
def test_gower_matches_categories_by_value(known, asked):
    model = NearestNeighbors(n_neighbors=1, metric="gower", metric_params={"categorical": ["a"]})
    model.fit(pd.DataFrame({"a": known}))
    distances, indices = model.kneighbors(pd.DataFrame({"a": asked}))
    assert (distances.tolist(), indices.tolist()) == ([[0], [0]], [[1], [2]])
