"""Least squares with `positive=True`, by each of its routes."""

import numpy as np
import pytest
import scipy.optimize
import sklearn.linear_model
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes

from cs233fast import LinearRegression, Ridge
from cs233fast._kernels.least_squares import positive


def test_it_matches_scikit_learn():
    ours, theirs = (
        kind(positive=True).fit(*load_diabetes(return_X_y=True, scaled=False))
        for kind in (LinearRegression, sklearn.linear_model.LinearRegression)
    )
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-9)
    assert (ours.coef_ == 0).any()


KINDS = {
    "normal": lambda X: X,
    "correlated": lambda X: X.cumsum(axis=1),
    "nearly equal": lambda X: X[:, :1] + 1e-4 * X,
    "ill-conditioned": lambda X: X[:, :1] + 1e-7 * X,
    "repeated": lambda X: X[:, np.arange(X.shape[1]) // 2],
    "units": lambda X: X * np.logspace(-6, 6, X.shape[1]),
    "a constant": lambda X: X * (np.arange(X.shape[1]) > 0),
}


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("shape", [(90, 40), (30, 45), (12, 60)], ids=str)
@pytest.mark.parametrize("alpha", [0, 1e-3, 10])
def test_it_reaches_the_optimum_of_scipys_solver(kind, shape, alpha, monkeypatch):
    monkeypatch.setattr(positive, "_MOST_DIRECT_WORK", 0)
    rng = np.random.default_rng(0)
    X = kind(rng.normal(size=shape))
    exact = X @ (rng.normal(size=shape[1]).clip(0) / np.abs(X).max(axis=0).clip(1e-9))
    Y = np.column_stack([exact, exact + rng.normal(size=len(X)), -exact])
    stacked = np.vstack([X - X.mean(axis=0), alpha**0.5 * np.eye(shape[1])])
    unit_columns = stacked / np.linalg.norm(stacked, axis=0).clip(1e-300)
    for w, y in zip(Ridge(alpha, positive=True).fit(X, Y).coef_, Y.T, strict=True):
        y = np.pad(y - y.mean(), (0, shape[1]))
        best = np.linalg.norm(
            unit_columns @ scipy.optimize.nnls(unit_columns, y, maxiter=9999)[0] - y
        )
        assert w.min() >= 0
        assert np.linalg.norm(stacked @ w - y) ** 2 <= best**2 + 1e-12 * (y @ y)


def test_the_coefficients_are_refined_past_the_normal_equations():
    rng = np.random.default_rng(0)
    X = np.round(2**14 * rng.normal(size=(200, 1)) + rng.normal(size=(200, 8)) * 4)
    coef = np.array([3, 0, 1, 0, 0, 2, 5, 0])
    assert_allclose(LinearRegression(positive=True).fit(X, X @ coef).coef_, coef, atol=1e-10)
