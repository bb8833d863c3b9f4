"""Memory maps are read a block at a time, and give the answer of the same rows in memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cs233fast import PCA, LogisticRegression
from cs233fast._base import dispatch
from cs233fast._core.data import tables
from cs233fast._validation import tables as validation
from estimators import answers, classes, every_variant, fitted, make, quietly, reaching_every_row
from support import peak_of

STREAMED = [
    *((name, {}) for name in ("KMeans-cosine", "PCA", "PCA-whiten", "LinearDiscriminantAnalysis")),
    *((name, {}) for name in ("LinearDiscriminantAnalysis-auto", "LinearRegression", "Ridge")),
    *((name, {}) for name in ("RidgeClassifier", "Perceptron", "Perceptron-average")),
    ("LogisticRegression", {}),
    ("KMeans", {"n_clusters": 20}),
    ("KMeans", {"n_clusters": 3, "init": np.zeros((3, 150))}),
    ("Perceptron", {"pocket": True, "shuffle": False}),
    ("Ridge", {"positive": True}),
    *((name, {"max_iter": 2}) for name in ("MLPClassifier-lbfgs", "MLPRegressor", "CNNClassifier")),
]


def pixels(n_rows, n_columns, n_classes=3):
    X, y = classes(n_rows, n_columns, n_classes)
    return (X * 12 + 60).round().clip(0, 127), y


def mapped(X, path, dtype=np.uint8, order="C"):
    np.save(path / "X.npy", X.astype(dtype, order))
    return np.load(path / "X.npy", mmap_mode="r")


@pytest.fixture
def everything_is_large(monkeypatch):
    monkeypatch.setattr(validation, "_MOST_COPIED_VALUES", 3000)
    monkeypatch.setattr(dispatch, "_BATCH_VALUES", 3000)


@pytest.mark.parametrize(("variant", "settings"), STREAMED, ids=lambda each: str(each)[:40])
def test_a_fit_has_the_bits_of_one_in_memory(variant, settings, tmp_path, everything_is_large):
    X, y = pixels(4000, 150)
    X[:, 5] = X[:, 4] if variant == "LinearRegression" else X[:, 5]
    file = mapped(X, tmp_path)
    with quietly():
        models = [make(variant, **settings).fit(rows, y) for rows in (file, np.array(file))]
    found, expected = (answers(model, X[:50]) for model in models)
    for name, values in expected.items():
        if variant == "LinearRegression" or "positive" in settings:
            assert_allclose(found[name], values, 1e-10, 1e-12)  # QR takes shorter blocks
        else:
            assert_array_equal(found[name], values)


@pytest.mark.parametrize("pocket", [False, True])
@pytest.mark.parametrize("n_rows", [40, 4000])  # an epoch in one batch, or in several
def test_a_perceptron_follows_each_shuffle(n_rows, pocket, tmp_path, everything_is_large):
    (X, y), weights = pixels(n_rows, 150), np.resize([0.3, 0, 1], n_rows)
    file, model = mapped(X, tmp_path), make("Perceptron", max_iter=4, pocket=pocket)
    with quietly():
        found, expected = (model.fit(rows, y, sample_weight=weights).coef_ for rows in (file, X))
    assert_array_equal(found, expected)


@pytest.mark.parametrize("variant", ["PCA", "LinearDiscriminantAnalysis", "Ridge"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_long_rows_are_summed_in_the_same_runs(variant, dtype, tmp_path, everything_is_large):
    X, y = classes(2500, 300)
    file = mapped(X, tmp_path, dtype)
    found, expected = (
        answers(make(variant).fit(rows, y), X[:5]) for rows in (file, np.array(file))
    )
    for name, values in expected.items():
        assert_array_equal(found[name], values)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_logistic_regression_need_keep_no_chances(
    n_classes, tmp_path, everything_is_large, monkeypatch
):
    X, y = pixels(3000, 12, n_classes)
    monkeypatch.setattr(tables.Streamed.__init__, "__defaults__", (50_000, None))
    found = LogisticRegression().fit(mapped(X, tmp_path), y)
    assert_allclose(found.coef_, LogisticRegression().fit(X, y).coef_, atol=1e-9)


@pytest.mark.parametrize("dtype", ["?", "i1", ">u2", "i4", "u8", "f2", "f4", ">f4", "f8", "g"])
@pytest.mark.parametrize("order", "CF")
def test_every_dtype_and_order(dtype, order, tmp_path, everything_is_large):
    X, y = pixels(600, 9)
    file = mapped(X > 60 if dtype == "?" else X, tmp_path, dtype, order)
    for variant in ("KMeans", "PCA", "Perceptron", "Ridge"):
        with quietly():
            found, expected = (
                answers(make(variant).fit(rows, y), rows) for rows in (file, np.array(file))
            )
        for name, values in expected.items():
            assert found[name].dtype == values.dtype
            assert_allclose(found[name], values, 1e-6 if values.itemsize == 4 else 1e-9, 1e-12)


@every_variant
def test_every_answer_comes_in_batches(variant, tmp_path, everything_is_large):
    X, y = pixels(600, 9)
    model = fitted(variant, X[:90], y[:90], **reaching_every_row(variant))
    found = answers(model, mapped(X, tmp_path))
    for name, values in answers(model, X).items():
        assert_allclose(found[name], values, 1e-9, 1e-12)


def test_answers_of_other_shapes_are_streamed_too(tmp_path, everything_is_large):
    X, y = pixels(600, 9)
    file, search = mapped(X, tmp_path), make("NearestNeighbors", radius=30).fit(X[:90])
    for graph in (search.kneighbors_graph, search.radius_neighbors_graph):
        assert_array_equal(*(graph(rows, mode="distance").toarray() for rows in (file, X)))
    boosted = make("AdaBoostClassifier", n_estimators=5).fit(X, y)
    assert_array_equal(*(list(boosted.staged_predict(rows)) for rows in (file, X)))


def test_partial_fits_and_scores(tmp_path, everything_is_large):
    X, y = pixels(600, 9)
    for variant in ("PCA-whiten", "Perceptron"):
        models = []
        for rows in (mapped(X, tmp_path), X):
            known = {"classes": [0, 1, 2]} if variant == "Perceptron" else {}
            models.append(make(variant).partial_fit(rows, y, **known).partial_fit(rows, y))
        assert models[0].score(mapped(X, tmp_path), y) == pytest.approx(models[1].score(X, y))
    model = make("KMeans").fit(X)
    assert model.score(mapped(X, tmp_path), sample_weight=y) == model.score(X, sample_weight=y)


def test_a_bad_value_is_reported_with_its_own_row(tmp_path, everything_is_large):
    X, _ = pixels(600, 9)
    model = PCA().fit(X)
    with pytest.raises(ValueError, match="more digits than float64"):
        PCA().fit(mapped(X.astype(int) + 2**60, tmp_path, np.int64))
    X[555, 2] = np.nan
    for call in (model.fit, model.transform):
        with pytest.raises(ValueError, match="NaN in row 555, column 2"):
            call(mapped(X, tmp_path, np.float16))


def test_an_overriding_method_is_applied_once(tmp_path, everything_is_large):
    class Shifted(LogisticRegression):
        def predict(self, X):
            return super().predict(X) + 1

    X, y = pixels(600, 9)
    model = Shifted().fit(X, y)
    assert_array_equal(model.predict(mapped(X, tmp_path)), model.predict(X))


@pytest.mark.parametrize(
    ("variant", "settings"),
    [
        ("KMeans", {"max_iter": 2}),
        ("KMeans-cosine", {"max_iter": 2, "init": "random", "n_init": 1}),
        ("PCA-whiten", {}),
        ("LinearDiscriminantAnalysis", {"n_components": 1}),
        ("LogisticRegression", {"max_iter": 1}),
        ("Perceptron", {"max_iter": 1}),
        ("RidgeClassifier", {}),
    ],
    ids=str,
)
def test_memory_grows_by_a_few_numbers_for_each_row(variant, settings, tmp_path):
    """A float32 copy would take 256 bytes a row, and a number for each class 240."""
    X, y = pixels(3000, 64, 30)
    file, y = mapped(np.tile(X.astype(np.uint8), (80, 1)), tmp_path), np.tile(y, 80)
    model = make(variant, n_jobs=1, **settings)
    use = model.transform if variant == "PCA-whiten" else model.predict
    with quietly():
        peaks = [
            peak_of(lambda n=n: (model.fit(file[:n], y[:n]), use(file[:n])))
            for n in (80_000, 80_000, 240_000)
        ]
    assert (peaks[2] - peaks[1]) / 160_000 < 100


def test_a_wide_float64_ridge_has_the_bits_of_one_in_memory(tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(8400, 510)), rng.normal(size=8400)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_array_equal(*(make("Ridge").fit(rows, y).coef_ for rows in (mapped, X)))
