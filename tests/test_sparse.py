"""Sparse input gives the answer of its dense form, which the other tests hold to the reference."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import inputs
from cs233fast import NearestNeighbors, pairwise_distances
from cs233fast._kernels.svm import newton
from estimators import NAMES, answers, classes, fitted, make, quietly, taking
from support import assert_agrees, assert_verified, peak_of

SPARSE = set(taking("sparse"))
# By default these hold every axis, every pair of rows, or several sets of coefficients.
SMALL_RESULTS = {
    "PCA": {"n_components": 2},
    "RidgeCV": {"cv": 2},
    **{name: {"hidden_layer_sizes": 1, "max_iter": 2} for name in NAMES if "MLP" in name},
    **{name: {"alphas": [0.01]} for name in ("LassoCV", "ElasticNetCV")},
    **{name: {"radius": 1.0} for name in NAMES if name.startswith("Radius")},
}
METRICS = [{"metric": name} for name in ("euclidean", "manhattan", "chebyshev", "cosine")]
METRICS.append({"metric": "minkowski", "p": 3})
csr = scipy.sparse.csr_array


def thinned(X, share=0.3):
    return X * (np.random.default_rng(0).random(X.shape) < share)


def counts(n_rows=200, n_columns=40):
    """Return small whole numbers, so that ties abound; with empty and repeated rows."""
    X, y = classes(n_rows, n_columns)
    X = thinned(X.round(), 0.15)
    X[7], X[20:23], X[:, 3] = 0, X[2], 0
    return X, y


def stamped():
    X, y = classes(200, 30)
    X = thinned(X)
    X[:, 5] = 1.7e9 + X[:, 6] + np.arange(200) % 7
    return X, y


TABLES = {"counts": counts(), "reals": (thinned(classes(150, 300)[0], 0.1), classes(150)[1])}
TABLES["stamped"] = stamped()
every_table = pytest.mark.parametrize(("X", "y"), TABLES.values(), ids=TABLES)


def both(variant, X, y, weights=None, **settings):
    keywords = {} if weights is None else {"sample_weight": weights}
    with quietly():
        return [make(variant, **settings).fit(rows, y, **keywords) for rows in (csr(X), X)]


@pytest.mark.parametrize("metric", METRICS, ids=str)
@given(inputs.rows_and_queries(), st.sampled_from([0.2, 0.7, 1]), st.integers(1, 9))
def test_searches_and_distances_equal_the_dense_ones(metric, tables, share, k):
    X, queries = (thinned(table, share) for table in tables)
    k, dense = min(k, len(X)), NearestNeighbors(**metric).fit(X)
    try:
        expected, distances = dense.kneighbors(queries, k), pairwise_distances(queries, X, **metric)
    except ValueError as error:
        if "out of range" not in str(error):
            raise
        return
    sparse = NearestNeighbors(**metric).fit(csr(X))
    for model, asked in ((sparse, csr(queries)), (sparse, queries), (dense, csr(queries))):
        assert_array_equal(model.kneighbors(asked, k), expected)
    found = pairwise_distances(csr(queries), csr(X), **metric)
    assert found.dtype == distances.dtype
    assert_agrees("pairwise_distances", found, queries, X, **metric)


@pytest.mark.parametrize("metric", METRICS, ids=str)
@every_table
def test_the_other_queries_equal_the_dense_ones(X, y, metric):
    sparse, dense = both("NearestNeighbors", X, y, **metric)
    assert_array_equal(sparse.kneighbors(), dense.kneighbors())
    radius = np.median(dense.kneighbors()[0])
    found = sparse.radius_neighbors_graph(csr(X), radius, "distance", sort_results=True)
    expected = dense.radius_neighbors_graph(X, radius, "distance", sort_results=True)
    for part in ("indptr", "indices", "data"):
        assert_array_equal(getattr(found, part), getattr(expected, part))
    for pair in ((csr(X), None), (csr(X), X), (X, csr(X))):
        assert_allclose(
            pairwise_distances(*pair, **metric), pairwise_distances(X, **metric), 2e-9, 1e-12
        )


@pytest.mark.parametrize(
    ("variant", "settings"),
    [
        ("KNeighborsClassifier-weighted", {}),
        ("KNeighborsRegressor", {}),
        ("KNeighborsClassifierCV", {}),
        ("KNeighborsClassifierCV", {"cv": "loo"}),
        ("CondensedNearestNeighbour", {}),
        ("CondensedNearestNeighbour", {"metric": "cosine"}),
    ],
    ids=str,
)
@every_table
def test_neighbour_models_are_identical_and_can_be_saved(X, y, variant, settings):
    sparse, dense = both(variant, X, y, **settings)
    for model in (sparse, pickle.loads(pickle.dumps(sparse))):
        for name, expected in answers(dense, X[::-2] * 2).items():
            assert_array_equal(getattr(model, name)(csr(X[::-2] * 2)), expected)


@pytest.mark.parametrize(
    "settings", [{}, {"pocket": True}, {"tol": 1e-3}, {"average": True}], ids=str
)
@every_table
def test_perceptron_weights_are_identical(X, y, settings):
    sparse, dense = both(
        "Perceptron", X, y, np.resize([1, 0, 0.3], len(X) + 1)[1:] + (y == 1), **settings
    )
    assert_array_equal(sparse.n_mistakes_, dense.n_mistakes_)
    rounding = 1e-12 * np.abs(dense.coef_).max() * ("average" in settings)
    assert_allclose(sparse.coef_, dense.coef_, 0, rounding)
    assert_allclose(sparse.intercept_, dense.intercept_, 0, rounding)
    assert_array_equal(dense.decision_function(csr(X)) > 0, dense.decision_function(X) > 0)


@pytest.mark.parametrize("init", ["k-means++", "random", "rows", "one point"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("table", ["reals", "stamped"])
def test_k_means_takes_the_same_steps(table, metric, init):
    X, y = TABLES[table]
    X = X if metric == "euclidean" else X[:, 6:]
    init = {"rows": X[:11], "one point": X[[1] * 11]}.get(init, init)
    sparse, dense = both("KMeans", X, y, 1.0 + y, n_clusters=11, init=init, metric=metric, tol=0)
    assert_array_equal(sparse.labels_, dense.labels_)
    assert_array_equal(sparse.predict(csr(X)), sparse.labels_)
    assert_allclose(sparse.inertia_history_, dense.inertia_history_, 1e-7)
    assert_allclose(sparse.cluster_centers_, dense.cluster_centers_, 1e-12, 1e-12)
    assert_allclose(sparse.transform(csr(X)), sparse.transform(X), 2e-9, 1e-12)
    assert sparse.score(csr(X)) == pytest.approx(sparse.score(X), 1e-9)


def test_k_means_settles_ties_and_copies_as_the_dense_form_does():
    X, y = counts()
    for start in (X[:9], X[[2, 20, 21, 7]]):
        sparse, dense = both("KMeans", X, y, n_clusters=len(start), init=start, max_iter=1)
        assert_allclose(sparse.cluster_centers_, dense.cluster_centers_, 0, 1e-14)
        assert_array_equal(dense.predict(csr(X)), dense.labels_)
    copies = np.tile(thinned(classes(3, 20)[0]) / 3, (7, 1))
    assert_array_equal(
        both("KMeans", copies, None, n_clusters=3, init=copies[:3])[0].cluster_centers_, copies[:3]
    )


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("variant", ["LogisticRegression", "LinearSVC", "LinearSVC-hinge"])
@pytest.mark.parametrize("table", ["counts", "reals", "units"])
def test_optimisers_reach_the_optimum_without_a_warning(table, variant, n_classes, recwarn):
    X, y = TABLES.get(table, TABLES["counts"])
    X, y = X * np.logspace(-2, 3, X.shape[1]) if table == "units" else X, y % n_classes
    model = make(variant, **({"tol": 1e-9} if "hinge" in variant else {})).fit(csr(X), y)
    assert not recwarn.list
    assert_verified(model, X, y)
    assert_allclose(
        model.decision_function(csr(X)), make(variant).fit(X, y).decision_function(X), 1e-3, 1e-2
    )


def test_an_offset_does_logistic_regression_no_harm():
    X, y = stamped()
    sparse, dense = both("LogisticRegression", X, y)
    assert_allclose(sparse.coef_, dense.coef_, atol=1e-6)


def scrambled(X):
    """Return X with each entry split in two, out of order, beside stored zeros."""
    rows = [np.random.default_rng(0).permutation(np.tile(np.flatnonzero(x), 2)) for x in X]
    values = np.concatenate([[*(x[columns] / 2), 0] for x, columns in zip(X, rows, strict=True)])
    starts = np.cumsum([0] + [len(columns) + 1 for columns in rows])
    return csr(
        (values, np.concatenate([[*columns, 0] for columns in rows]).astype(int), starts), X.shape
    )


def with_long_indices(X):
    matrix = csr(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


FORMS = {
    **{
        name: getattr(scipy.sparse, f"{name}_matrix")
        for name in ("csr", "csc", "coo", "lil", "dok", "bsr")
    },
    "scrambled": scrambled,
    "long indices": with_long_indices,
    "int8": lambda X: csr(X.astype(np.int8)),
    "float32": lambda X: csr(X.astype(np.float32)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_is_read_alike_and_left_unchanged(form):
    X, y = counts(60, 12)
    given = form(X)
    before = pickle.dumps(given)
    assert_array_equal(*(NearestNeighbors().fit(rows).kneighbors(rows) for rows in (given, X)))
    with quietly():
        assert_array_equal(*(make("Perceptron").fit(rows, y).coef_ for rows in (given, X)))
    assert pickle.dumps(given) == before


@pytest.mark.parametrize("name", sorted(SPARSE - {"CNNClassifier"}))  # its layers are as wide as X
def test_nothing_is_made_dense_and_threads_change_no_bit(name):
    n_rows, n_columns, rng = 2000, 200_000, np.random.default_rng(0)
    y = np.arange(n_rows) % 2
    columns = (rng.zipf(1.3, (n_rows, 8)) * 2 + y[:, None]) % n_columns
    X = csr(
        (rng.random(columns.size), columns.ravel(), np.arange(0, columns.size + 1, 8)),
        (n_rows, n_columns),
    )
    found = {}
    with quietly():
        one, three = (make(name, n_jobs=n, **SMALL_RESULTS.get(name, {})) for n in (1, 3))
        expected = answers(one.fit(X, y), X)
        peak = peak_of(lambda: found.update(answers(three.fit(X, y), X)))
    assert peak < 8 * n_rows * n_columns / 50
    for method, values in expected.items():
        assert_array_equal(found[method], values)


@pytest.mark.parametrize("name", sorted(SPARSE - {"AdaBoostClassifier"}))  # it has no stump
def test_a_matrix_with_no_entries_is_ordinary_input(name, monkeypatch):
    monkeypatch.setattr(newton, "_MOST_COLUMNS", 0)  # every score ties, so both need one method
    X, y = np.zeros((12, 3)), np.arange(12) % 2
    sparse, dense = both(name, X, y)
    found = answers(sparse, csr(X))
    for method, expected in answers(dense, X).items():
        assert_allclose(found[method], expected, atol=1e-12)


@pytest.mark.parametrize("name", sorted(set(NAMES) - SPARSE))
def test_the_others_refuse_it_and_say_what_to_do(name):
    X, y = classes()
    model = fitted(name, X, y)
    for call in (lambda rows: model.fit(rows, y), lambda rows: answers(model, rows)):
        with pytest.raises(TypeError, match=r"X is sparse.* Use X.toarray\(\)"):
            call(csr(X))


def damaged(part, place, value, form=csr):
    matrix = form(np.array([[1.0, 0, 2], [0, 0, 0], [0, 3, 4]]))
    getattr(matrix, part)[place] = value
    return matrix


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (damaged("data", 2, np.nan), "NaN in row 2, column 1"),
        (damaged("data", 1, 1e200), "in row 0, column 2, which is out of range"),
        (damaged("indices", 1, 3), "not a sound sparse matrix"),
        (damaged("indices", 0, -1), "not a sound sparse matrix"),
        (damaged("indptr", 1, 4), "not a sound sparse matrix"),
        (damaged("indices", 1, 99, scipy.sparse.csc_array), "not a sound sparse matrix"),
        (damaged("col", 1, 99, scipy.sparse.coo_array), "not a sound sparse matrix"),
        (csr((0, 3)), "is empty"),
        (csr((2, 2**31)), r"under 2\*\*31"),
        (csr([[1j]]), "Complex"),
        (csr([[1e-170], [2e-170]]), "out of range"),
    ],
)
def test_bad_matrices_are_refused_by_name(X, message):
    for call in (pairwise_distances, lambda rows: NearestNeighbors().fit(rows).kneighbors(None, 1)):
        with pytest.raises(ValueError, match=message):
            call(X)


@pytest.mark.parametrize("n_columns", [5, 40])
def test_a_linear_svm_takes_an_empty_column_among_few(n_columns):
    X, y = classes(150, n_columns)
    X = thinned(X) * (np.arange(n_columns) > 0)
    sparse, dense = both("LinearSVC", X, y)
    assert_allclose(sparse.coef_, dense.coef_, atol=1e-9)


def test_a_linear_regression_machine_converges_beside_an_offset(recwarn):
    rng = np.random.default_rng(0)
    X = thinned(rng.normal(size=(2500, 600)), 0.01)
    X[:, 3] = rng.normal(size=2500) + 100
    y = (X - X.mean(axis=0)) @ rng.normal(size=600) + rng.normal(size=2500)
    assert make("LinearSVR").fit(csr(X), y).n_iter_ < 1000
    assert not recwarn.list
