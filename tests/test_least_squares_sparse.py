"""Least squares and PCA on sparse rows, the choice of a ridge, and labels side by side."""

import numpy as np
import pytest
import scipy.sparse
import sklearn.decomposition
import sklearn.linear_model
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

from cs233fast import PCA, LinearRegression, Ridge, RidgeClassifier, RidgeCV
from cs233fast._kernels.least_squares import solver
from cs233fast._kernels.pca import components
from support import peak_of


def one_hot(n_rows, n_levels, seed=0):
    """Three full encodings, which depend on each other, beside a timestamp and a small column."""
    rng = np.random.default_rng(seed)
    codes = (n_levels * rng.random((n_rows, 3)) ** 2).astype(int) + n_levels * np.arange(3)
    X = np.zeros((n_rows, 3 * n_levels + 2))
    np.put_along_axis(X, codes, 1, axis=1)
    X[:, -2:] = rng.integers(0, 100, (n_rows, 2)) * [1, 2.0**-12] + [1.7e9, 0]
    return X, (X - X[0]) @ rng.normal(size=X.shape[1]) + rng.normal(size=n_rows)


@pytest.mark.parametrize("budget", [0, 5000, np.inf], ids=["factors", "either", "iterations"])
@pytest.mark.parametrize("shape", [(400, 12), (40, 40)])
@pytest.mark.parametrize(
    "model", [LinearRegression(), Ridge([0.1, 5]), Ridge(positive=True)], ids=str
)
def test_sparse_rows_give_the_dense_fit(model, shape, budget, monkeypatch):
    (X, y), weights = one_hot(*shape), np.resize([1, 0, 2.5], shape[0])
    Y = np.c_[y, y[::-1]]
    expected = model.fit(X, Y, weights).coef_
    monkeypatch.setattr(solver, "iteration_budget", lambda _: budget)
    assert_allclose(model.fit(scipy.sparse.csr_array(X), Y, weights).coef_, expected, 1e-6, 1e-6)
    assert_allclose(np.average(model.predict(X) - Y, 0, weights), 0, atol=1e-4)


def test_a_far_row_is_rotated_where_that_fits_and_otherwise_refused(monkeypatch):
    X, y = one_hot(200, 5)
    X[3, :3] = 1e20
    expected = Ridge().fit(X, y).coef_
    monkeypatch.setattr(solver, "iteration_budget", lambda _: 5000)
    assert_allclose(Ridge().fit(scipy.sparse.csr_array(X), y).coef_, expected)
    monkeypatch.setattr(solver, "iteration_budget", lambda _: np.inf)
    with pytest.raises(ValueError, match="Row 3 of X is so far"):
        Ridge().fit(scipy.sparse.csr_array(X), y)


@pytest.mark.parametrize(
    "model", [LinearRegression(), Ridge(), RidgeClassifier(), RidgeCV(), PCA(3)], ids=str
)
def test_sparse_rows_are_never_made_dense(model):
    rng = np.random.default_rng(0)
    entries = np.arange(8000) // 10, rng.integers(0, 100_000, 8000)
    X, y = scipy.sparse.csr_array((rng.random(8000), entries)), np.arange(800) % 3
    use = getattr(model.fit(X, y), "predict", None) or model.transform
    assert peak_of(lambda: (model.fit(X, y), use(X))) < 80e6  # 640 MB when dense


@pytest.mark.parametrize("n_components", [4, 0.5])
@pytest.mark.parametrize("shape", [(900, 100), (300, 300)])
@pytest.mark.parametrize("lanczos", [False, True])
def test_sparse_pca_is_the_dense_one(shape, n_components, lanczos, monkeypatch):
    X = one_hot(*shape)[0]
    X[:, -2] = 1.7e9 + X[:, -2] % 2
    expected = PCA(n_components).fit(X)
    monkeypatch.setattr(components, "_MOST_SPARSE_SCATTER", 0 if lanczos else 5000)
    model = PCA(n_components).fit(sparse := scipy.sparse.csr_array(X))
    for name in ("explained_variance_", "explained_variance_ratio_", "noise_variance_", "mean_"):
        assert_allclose(getattr(model, name), getattr(expected, name), 1e-8, err_msg=name)
    assert_allclose(model.transform(sparse)[:, :4], expected.transform(X)[:, :4], atol=1e-6)
    assert_allclose(model.score(sparse), model.score(X))


@pytest.mark.parametrize("seed", range(6))
def test_minkas_rank_is_scikit_learns_in_any_units(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 9)) * (1 + rng.exponential(size=9) * (np.arange(9) <= seed))
    expected = sklearn.decomposition.PCA("mle").fit(X)
    for unit in (1, 1e-20):
        model = PCA("mle").fit(X * unit)
        assert model.n_components_ == expected.n_components_
        assert_allclose(model.noise_variance_ / unit**2, expected.noise_variance_)


def test_no_components():
    X = one_hot(30, 3)[0][:, :5]
    model = PCA(0).fit(X)
    assert model.transform(X).shape == (30, 0)
    assert_allclose(model.noise_variance_, X.var(axis=0, ddof=1).mean())


def test_folds_equal_a_grid_search():
    (X, y), alphas = one_hot(90, 6), np.logspace(-2, 2, 20)
    model, search = RidgeCV(alphas, cv=3).fit(X, y), GridSearchCV(Ridge(), {"alpha": alphas}, cv=3)
    assert model.alpha_ == search.fit(X, y).best_params_["alpha"]
    assert model.best_score_ == pytest.approx(search.best_score_)


@pytest.mark.parametrize("n_labels", [2, 3])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_several_labels_are_scikit_learns(n_labels, class_weight):
    X = np.random.default_rng(0).normal(size=(50, 4))
    Y = (X[:, :n_labels] + X[:, 3:] ** 2 > 0).astype(int)
    expected = sklearn.linear_model.RidgeClassifier(class_weight=class_weight).fit(X, Y)
    model = RidgeClassifier(class_weight=class_weight).fit(X, Y)
    assert_allclose(model.decision_function(X), expected.decision_function(X))
    assert_array_equal(model.predict(X), expected.predict(X))
    with pytest.raises(ValueError, match="share two values"):
        model.fit(X, Y + np.arange(n_labels))
