"""The estimators, against the reference and against scikit-learn."""

import numpy as np
import pytest
import scipy.sparse
import sklearn.neighbors
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import cs233ref
import inputs
from cs233fast import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from support import assert_agrees, assert_alike, peak_of

metrics = st.sampled_from(inputs.METRICS)
weightings = st.sampled_from(["uniform", "distance"])


@given(
    inputs.rows_and_queries(),
    metrics,
    weightings,
    st.sampled_from(["first", "nearest"]),
    st.sampled_from([None, [0, 1, 2], [0.1, 0.2, 0.3]]),
    inputs.generators,
)
def test_the_classifier_equals_the_reference(problem, metric, weights, tie_break, levels, rng):
    X, queries = problem
    y = rng.choice(["ant", "bee", "cat", "dog"], len(X))
    sample_weight = levels and np.r_[1, rng.choice(levels, len(X) - 1)]
    k = min(rng.integers(1, 9), np.count_nonzero(sample_weight) if levels else len(X))
    options = {"metric": metric[0], "p": metric[1], "weights": weights}
    model = KNeighborsClassifier(k, tie_break=tie_break, **options).fit(X, y, sample_weight)
    problem, options = (X, y, queries, k), {**options, "sample_weight": sample_weight}
    assert_agrees("knn_predict", model.predict(queries), *problem, tie_break=tie_break, **options)
    shares = model.predict_proba(queries)
    assert_agrees("knn_predict_proba", shares, *problem, within=1e-14, **options)


@given(inputs.rows_and_queries(), metrics, weightings, inputs.generators)
def test_the_regressor_matches_the_reference(problem, metric, weights, rng):
    X, queries = problem
    y, k = rng.random(len(X)), min(rng.integers(1, 9), len(X))
    options = {"metric": metric[0], "p": metric[1], "weights": weights}
    predictions = KNeighborsRegressor(k, **options).fit(X, y).predict(queries)
    assert_agrees("knn_regress", predictions, X, y, queries, k, within=1e-14, **options)


@given(inputs.rows_and_queries(rows=st.integers(4, 40)), metrics)
def test_without_queries_each_row_is_searched_among_the_others(problem, metric):
    X, options = problem[0], {"metric": metric[0], "p": metric[1]}
    model = NearestNeighbors(n_neighbors=3, **options).fit(X)
    distances, rows = model.kneighbors()
    radius = distances[0, -1]
    within = model.radius_neighbors(radius=radius, sort_results=True)[1]
    ranking = cs233ref.nearest_neighbors(X, X, len(X), **options)
    for i, line in enumerate(zip(*ranking, strict=True)):
        others = [(distance, row) for distance, row in zip(*line, strict=True) if row != i]
        assert list(zip(distances[i], rows[i], strict=True)) == others[:3]
        assert within[i].tolist() == [row for distance, row in others if distance <= radius]


@pytest.fixture
def ordinary():
    rng = np.random.default_rng(0)
    return rng.normal(size=(700, 6)), rng.integers(0, 3, (700, 2)), rng.normal(size=(90, 6))


@pytest.mark.parametrize("weights", ["uniform", "distance", None, lambda d: np.exp(-d)])
@pytest.mark.parametrize("outputs", [0, slice(None)])
@pytest.mark.parametrize("ours", [KNeighborsClassifier, KNeighborsRegressor])
def test_predictions_match_scikit_learn(ordinary, ours, outputs, weights):
    X, Y, queries = ordinary
    theirs = getattr(sklearn.neighbors, ours.__name__)
    a, b = (cls(4, weights=weights).fit(X, Y[:, outputs]) for cls in (ours, theirs))
    for asked in (queries, None):
        assert_alike(a.predict(asked), b.predict(asked))
        if hasattr(b, "predict_proba"):
            assert_alike(a.predict_proba(asked), b.predict_proba(asked))


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("graph", ["kneighbors_graph", "radius_neighbors_graph"])
def test_graphs_match_scikit_learn(ordinary, graph, mode):
    X, _, queries = ordinary
    models = [
        cls(radius=1.5).fit(X) for cls in (NearestNeighbors, sklearn.neighbors.NearestNeighbors)
    ]
    for asked in (queries, None):
        ours, theirs = (getattr(model, graph)(asked, mode=mode) for model in models)
        assert ours.format == "csr"
        assert_allclose(ours.toarray(), theirs.toarray())


@pytest.mark.parametrize(
    "options", [{}, {"p": 1}, {"metric_params": {"p": 3}}, {"metric": "cosine"}]
)
@pytest.mark.filterwarnings("ignore:Parameter p is found")
def test_metric_parameters_mean_what_they_do_in_scikit_learn(ordinary, options):
    X, _, queries = ordinary
    ours = NearestNeighbors(**options).fit(X)
    theirs = sklearn.neighbors.NearestNeighbors(**options).fit(X)
    assert ours.effective_metric_ == theirs.effective_metric_
    assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries))


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="an older scikit-learn")
@pytest.mark.parametrize("graph", ["kneighbors_graph", "radius_neighbors_graph"])
def test_graphs_follow_the_sparse_interface(graph):
    model = NearestNeighbors(n_neighbors=1).fit([[0], [1]])
    for name, kind in (("spmatrix", scipy.sparse.csr_matrix), ("sparray", scipy.sparse.csr_array)):
        with sklearn.config_context(sparse_interface=name):
            assert type(getattr(model, graph)()) is kind


def test_radius_results_are_by_index_unless_sorted_and_may_be_empty():
    model = NearestNeighbors(radius=3).fit([[3], [1], [2], [9]])
    rows = model.radius_neighbors([[0], [50]], return_distance=False)
    assert [line.tolist() for line in rows] == [[0, 1, 2], []]
    assert model.radius_neighbors([[0]], sort_results=True)[1][0].tolist() == [1, 2, 0]
    assert model.radius_neighbors([[0]], np.inf)[1][0].tolist() == [0, 1, 2, 3]


def test_rows_are_ranked_before_the_root():
    X = np.array([[1.0, 2.0**-26], [1.0, 0.0]])  # sums one float apart, with the same root
    distances, rows = NearestNeighbors(n_neighbors=2).fit(X).kneighbors([[0, 0]])
    assert (distances.tolist(), rows.tolist()) == ([[1, 1]], [[1, 0]])


@pytest.mark.parametrize(("tie_break", "winner"), [("first", "ant"), ("nearest", "bee")])
def test_tied_votes(tie_break, winner):
    model = KNeighborsClassifier(2, tie_break=tie_break).fit([[1], [9]], ["bee", "ant"])
    assert model.predict([[2]]) == winner


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "shares"),
    [
        (None, None, [3 / 4, 1 / 4]),
        ("balanced", None, [1 / 2, 1 / 2]),
        ("balanced", [1, 5, 2, 9], [1 / 2, 1 / 2]),
        ({"b": 6}, None, [1 / 3, 2 / 3]),
        ({"b": 6}, [1, 1, 1, 2], [1 / 5, 4 / 5]),
        (None, [1e150, 1e150, 1e150, 1e150], [3 / 4, 1 / 4]),
    ],
)
def test_class_and_sample_weights_multiply_the_votes(class_weight, sample_weight, shares):
    model = KNeighborsClassifier(4, class_weight=class_weight)
    model.fit([[0], [1], [2], [3]], list("aaab"), sample_weight)
    assert_allclose(model.predict_proba([[0]]), [shares])


def test_rows_of_zero_weight_do_not_vote_but_are_still_neighbours():
    model = KNeighborsClassifier(1).fit([[0], [1], [5]], list("abc"), [0, 1, 1])
    assert model.predict([[0]]) == "b"
    assert model.predict(None).tolist() == ["b", "c", "b"]
    assert model.kneighbors([[0]], return_distance=False) == 0


def test_a_failed_fit_leaves_the_model_whole():
    model = KNeighborsClassifier(1).fit([[0], [1]], ["a", "b"])
    with pytest.raises(ValueError, match="continuous"):
        model.fit([[0, 0], [1, 1]], [0.5, 1.5])
    assert model.predict([[0.9]]) == "b"


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_no_matrix_of_queries_by_rows_is_held(metric):
    X = np.random.default_rng(0).normal(size=(20_000, 8))
    model = NearestNeighbors(metric=metric, n_jobs=2)
    model.fit(X).kneighbors(X[:100])  # compiles
    assert peak_of(lambda: model.fit(X).kneighbors(X)) < len(X) ** 2 / 20  # bytes


@pytest.mark.parametrize("n_jobs", [2, 7, -1])
def test_the_same_bits_for_any_n_jobs(n_jobs):
    X = inputs.near_ties(np.random.default_rng(0), 5000, 20)
    expected = NearestNeighbors(n_jobs=1).fit(X).kneighbors()
    assert_array_equal(NearestNeighbors(n_jobs=n_jobs).fit(X).kneighbors(), expected)
