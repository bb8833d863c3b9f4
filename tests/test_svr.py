import math

import numpy as np
import pytest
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
