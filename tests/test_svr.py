import math

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.exceptions import ConvergenceWarning

import cs233ref
from cs233fast import SVR, LinearSVR
from cs233fast.check._algorithms.kernels import settings_for
from cs233fast.check._engine.cases import _KERNELS
from support import assert_verified

both_forms = pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
both_losses = pytest.mark.parametrize(
    "loss", ["epsilon_insensitive", "squared_epsilon_insensitive"]
)


def small(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(14, 3))
    return X, np.sin(X[:, 0]) + X[:, 1] + rng.normal(size=14) / 3, np.resize([1, 0, 2.5, 1], 14)


@both_forms
@pytest.mark.parametrize("kernel", _KERNELS)
@pytest.mark.parametrize(("C", "epsilon"), [(0.3, 0), (1, 0.1), (20, 0.4)])
def test_the_scores_are_the_references(form, kernel, C, epsilon):
    for seed in range(3):
        X, y, weights = small(seed)
        beta, _ = cs233ref.svr(X, y, kernel, C, epsilon=epsilon, sample_weight=weights)
        model = SVR(C=C, epsilon=epsilon, tol=1e-9, **settings_for(kernel)).fit(form(X), y, weights)
        expected = [sum(b * kernel(a, x) for b, a in zip(beta, X, strict=True)) for x in X]
        assert_allclose(model.predict(X) - model.intercept_, expected, atol=1e-6)
        assert_verified(model, X, y, weights)


@both_forms
@both_losses
@pytest.mark.parametrize(("C", "epsilon"), [(0.3, 0), (5, 0.3)])
def test_the_linear_weights_are_the_references(form, loss, C, epsilon):
    for seed in range(3):
        X, y, weights = small(seed)
        options = {"epsilon": epsilon, "loss": loss, "intercept_scaling": 2}
        w, b = cs233ref.linear_svr(X, y, C, sample_weight=weights, **options)
        model = LinearSVR(C=C, tol=1e-10, **options).fit(form(X), y, weights)
        assert_allclose(np.append(model.coef_, model.intercept_), [*w, b], atol=1e-5)


@both_forms
@both_losses
def test_a_row_of_no_weight_is_no_row_to_the_second_order_methods(form, loss):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    X[:, 0] += 1e6
    kept, model = np.arange(len(y)) % 3 > 0, LinearSVR(loss=loss, epsilon=5, tol=1e-8)
    expected = model.fit(X[kept], y[kept]).predict(X)
    assert_allclose(model.fit(form(X), y, 1.0 * kept).predict(X), expected, rtol=1e-5)


def with_placeholders(size, cells=(), targets=()):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(100, 4))
    y = X @ [1, 2, 3, 4] + rng.normal(size=100)
    X[cells or np.s_[:0]], y[list(targets)] = size, size
    return X, y


@both_forms
@both_losses
@pytest.mark.parametrize("cells", [np.s_[0, :2], np.s_[:3, :2], np.s_[:3, :]], ids=str)
@pytest.mark.parametrize("size", [1e9, 1e15, 3.4e38])
def test_far_rows_only_confine_the_linear_weights(form, loss, cells, size):
    """Their scores must stay ordinary, so the weights of their far columns add up to 0."""
    X, y = with_placeholders(size, cells)
    far, others = X[0] == size, (size != X).all(axis=1)
    free = scipy.linalg.null_space([1.0 * far])
    # The far rows can be fitted for nothing, but for their differences from each other.
    lifted = np.c_[np.where(size == X, 0, X) @ free, 1e4 * ~others]
    expected = free @ LinearSVR(loss=loss, tol=1e-8).fit(lifted, y).coef_[:-1]
    assert_allclose(LinearSVR(loss=loss, tol=1e-8).fit(form(X), y).coef_, expected, atol=1e-5)


@both_forms
@pytest.mark.parametrize("model", [LinearSVR(), SVR(kernel="linear"), SVR()], ids=str)
@pytest.mark.parametrize("size", [1e15, -3.4e38])
def test_a_far_target_counts_like_any_outside_the_tube(form, model, size):
    X, y = with_placeholders(np.sign(size) * 100, targets=[0, 7])
    expected = model.set_params(tol=1e-7).fit(X, y).predict(X)
    y[[0, 7]] = size
    assert_allclose(model.fit(form(X), y).predict(X), expected, atol=1e-5)


def test_far_targets_that_a_column_explains_are_fitted():
    X, y = with_placeholders(1e11, targets=range(20))
    X[:, 0] = np.arange(100) < 20
    model = LinearSVR(C=1e14, tol=1e-3).fit(X, y)
    assert_allclose(model.predict(X[:20]), 1e11, rtol=1e-6)


@both_forms
@pytest.mark.parametrize(
    ("model", "targets", "message"),
    [
        (SVR(kernel="linear"), [], "Row 5 of X is so far"),
        (SVR(kernel="poly", gamma=1, degree=2), [], "Row 5 of X is so far"),
        (LinearSVR(), [5], "Row 5 of y is so far"),
        (LinearSVR(loss="squared_epsilon_insensitive"), [5], "Row 5 of y is so far"),
    ],
    ids=str,
)
def test_far_rows_that_would_round_the_rest_away_are_refused(form, model, targets, message):
    X, y = with_placeholders(1e20, np.s_[5, :2], targets)
    with pytest.raises(ValueError, match=message):
        model.fit(form(X), y)


def test_sparse_far_rows_that_are_too_many_to_rotate_are_refused(monkeypatch):
    monkeypatch.setattr("cs233fast._kernels.svm.far_regression.MOST_FILLED_VALUES", 10)
    X, y = with_placeholders(1e20, np.s_[5, :2])
    with pytest.raises(ValueError, match="Row 5 of X is so far"):
        LinearSVR().fit(scipy.sparse.csr_array(X), y)


@pytest.mark.parametrize("cache_size", [200, 1])
def test_it_agrees_with_libsvm_for_any_cache_and_threads(cache_size):
    X, y = make_friedman1(1500, noise=1, random_state=0)
    one, two = (SVR(C=10, cache_size=cache_size, n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(one.dual_coef_, two.dual_coef_)
    assert_allclose(one.predict(X), sklearn.svm.SVR(C=10).fit(X, y).predict(X), atol=5e-3)


@both_forms
@pytest.mark.parametrize(
    "model",
    [SVR(kernel="linear", C=100), LinearSVR(C=100), LinearSVR(loss="squared_epsilon_insensitive")],
    ids=str,
)
def test_unscaled_columns_converge_with_the_defaults(model, form):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    assert_verified(model.fit(form(X), y), X, y)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_offsets_and_the_units_of_y_do_no_harm(kernel):
    X, y = (np.round(each * 1024) / 1024 for each in make_friedman1(150, random_state=0))
    expected = SVR(kernel=kernel, gamma=1, tol=1e-6).fit(X, y).predict(X)
    moved = SVR(kernel=kernel, gamma=1, tol=1e-6).fit(X + 1.7e9, y + 1e8).predict(X + 1.7e9)
    assert_allclose(moved - 1e8, expected, atol=1e-4)
    tiny = SVR(kernel=kernel, gamma=1, tol=1e-6, C=1e-9, epsilon=1e-10).fit(X, y * 1e-9)
    assert_allclose(tiny.predict(X) * 1e9, expected, atol=1e-3)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
def test_a_tube_that_holds_every_row_leaves_no_support(kernel):
    X = np.eye(3)
    model = SVR(kernel=kernel, epsilon=5).fit(X, [1, 2, 7])
    assert (len(model.support_), model.predict(X).tolist()) == (0, [4, 4, 4])


def test_an_infinite_c_fits_within_the_tube_or_says_that_it_cannot():
    X, y, _ = small(0)
    assert np.abs(SVR(C=math.inf).fit(X, y).predict(X) - y).max() < 0.101
    with pytest.raises(ValueError, match="With C=inf every error must be within"):
        SVR(C=math.inf, kernel="linear").fit(X, y)


@pytest.mark.parametrize("kind", [SVR, LinearSVR])
@pytest.mark.parametrize("max_iter", [0, 1])
def test_stopping_short_warns(kind, max_iter):
    with pytest.warns(ConvergenceWarning, match="stopped short of the optimum"):
        kind(max_iter=max_iter).fit(*small(0)[:2])


@pytest.mark.parametrize("far", [1e17, 1e20, 3.4e38])
@pytest.mark.parametrize("loss", ["epsilon_insensitive", "squared_epsilon_insensitive"])
def test_a_far_row_of_no_weight_is_no_row(loss, far):
    rng = np.random.default_rng(0)
    X, counted = rng.normal(size=(200, 4)), np.arange(200) != 3
    y, X[3, :2] = X @ [1, 2, 3, 4] + rng.normal(size=200), far
    expected = LinearSVR(C=100, loss=loss).fit(X[counted], y[counted])
    assert_allclose(LinearSVR(C=100, loss=loss).fit(X, y, 1.0 * counted).coef_, expected.coef_)
