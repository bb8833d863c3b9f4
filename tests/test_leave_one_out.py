import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import cs233ref
from cs233fast import Ridge, RidgeCV
from support import peak_of


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("shape", [(14, 4), (5, 4), (5, 7)])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("units", [1, [1e5, 1e-3, 1]], ids=["even", "mixed"])
def test_leaving_one_out_is_refitting(form, shape, fit_intercept, units):
    rng, weights = np.random.default_rng(0), np.resize([1, 3, 0.5], shape[0])
    X, y = (
        rng.normal(size=shape) * np.resize(units, shape[1]) + 1e9 * fit_intercept,
        rng.normal(size=shape[0]),
    )
    model = RidgeCV([1e-3, 2], fit_intercept=fit_intercept, store_cv_results=True)
    options = {"sample_weight": weights, "fit_intercept": fit_intercept}
    errors = np.array(
        [cs233ref.leave_one_out_errors(X, y, alpha, **options) for alpha in model.alphas]
    )
    assert_allclose(model.fit(form(X), y, weights).cv_results_.T, weights * errors**2, 1e-5)
    assert model.alpha_ == model.alphas[(errors**2 @ weights).argmin()]
    assert_allclose(
        model.coef_, Ridge(model.alpha_, fit_intercept=fit_intercept).fit(X, y, weights).coef_
    )


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("alphas", "repeats"), [([0.1, 1, 10], 0), (np.logspace(-1, 1, 9), 0), ([1e-6, 1], 1)]
)
def test_wide_rows_by_factors_or_eigenvalues(form, fit_intercept, alphas, repeats):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(9, 14)) + 1e9 * fit_intercept, rng.normal(size=9)
    X[:repeats] = X[-1]
    model = RidgeCV(alphas, fit_intercept=fit_intercept, store_cv_results=True).fit(form(X), y)
    errors = [cs233ref.leave_one_out_errors(X, y, a, fit_intercept=fit_intercept) for a in alphas]
    assert_allclose(model.cv_results_.T, np.square(errors), 1e-6)
    refitted = Ridge(model.alpha_, fit_intercept=fit_intercept).fit(X, y)
    assert_allclose(model.coef_, refitted.coef_, 1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_wide_rows_are_left_out_alike_by_both_methods_and_any_threads(dtype):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(410, 700)).astype(dtype), rng.normal(size=(410, 2))
    one, two = (RidgeCV([30, 3], store_cv_results=True, n_jobs=n).fit(X, Y) for n in (1, 2))
    assert_array_equal(one.cv_results_, two.cv_results_)
    many = RidgeCV([30, 3, 4, 5, 6, 7], store_cv_results=True).fit(X, Y)
    assert_allclose(one.cv_results_, many.cv_results_[..., :2], atol=1e-10)
    exact = Ridge(one.alpha_).fit(X.astype(np.float64), Y).coef_
    assert_allclose(one.coef_, exact, atol=1e-7 if dtype is np.float32 else 1e-13)


def with_high_leverage(kind, scale):
    """Whole numbers, so that the dependences are exact."""
    rng = np.random.default_rng(0)
    shape = {"repeats": (7, 9), "tall repeats": (8, 6), "sum": (7, 9)}.get(kind, (12, 5))
    X = np.round(rng.normal(size=shape) * scale)
    if "repeats" in kind:
        X[5:7] = X[2:4]
    elif kind == "sum":
        X[5] = X[2] + X[3] - X[4]
    elif kind == "rare column":
        X[:, 0], X[:, 1] = scale * (np.arange(12) == 3), rng.normal(size=12)
    else:
        X[:, :4] = scale * np.eye(4)[[0, 1] * 5 + [2, 3]]
    return X, rng.normal(size=(len(X), 2))


@pytest.mark.parametrize("kind", ["repeats", "tall repeats", "sum", "rare column", "rare levels"])
@pytest.mark.parametrize("scale", [1e4, 1e8])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_rows_of_leverage_near_one(kind, scale, form, fit_intercept):
    X, Y = with_high_leverage(kind, scale)
    X[:, -1] += 1e9 * fit_intercept
    alphas, weights = [0.1, scale**2, 10], np.resize([1, 3, 0.5], len(X))
    model = RidgeCV(alphas, fit_intercept=fit_intercept, store_cv_results=True)
    options = {"sample_weight": weights, "fit_intercept": fit_intercept}
    errors = [[cs233ref.leave_one_out_errors(X, y, a, **options) for y in Y.T] for a in alphas]
    assert_allclose(model.fit(form(X), Y, weights).cv_results_.T, weights * np.square(errors), 1e-7)


def test_repeated_rows_among_many_empty_columns():
    rng = np.random.default_rng(0)
    X = np.round(rng.normal(size=(10, 20)) * 8) * 10.0 ** rng.integers(0, 5, 20)
    X[-1], Y = X[0], rng.normal(size=(10, 2))
    (wide := scipy.sparse.csr_array(X)).resize((10, 500_000))
    model = RidgeCV(np.logspace(-3, -2, 60), store_cv_results=True)
    errors = cs233ref.leave_one_out_errors(X, Y[:, 0], 1e-3)
    assert_allclose(model.fit(wide, Y).cv_results_[:, 0, 0], np.square(errors), 1e-7)
    assert peak_of(lambda: model.fit(wide, Y)) < 200e6  # coefficients for each alpha take 480 MB


@pytest.mark.parametrize("weight", [1e12, 1e17])
def test_one_very_heavy_row(weight):
    rng, weights = np.random.default_rng(3), np.array([weight, 1, 1, 1, 1, 1])
    X, y = rng.normal(size=(6, 1)), rng.normal(size=6)
    errors = cs233ref.leave_one_out_errors(X, y, 1, sample_weight=weights)
    found = RidgeCV([1], store_cv_results=True).fit(X, y, weights).cv_results_[:, 0]
    assert_allclose(found, weights * np.square(errors), 1e-6)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_large_columns_of_one_row_and_of_two(form):
    rng = np.random.default_rng(0)
    X, y = (rng.random((8, 30)) < 0.3) / 1, rng.normal(size=8)
    X[:, :2] = 0
    X[5:7, 0] = X[2, 1] = 1e9
    found = RidgeCV([1], store_cv_results=True).fit(form(X), y).cv_results_[:, 0]
    assert_allclose(found, np.square(cs233ref.leave_one_out_errors(X, y, 1)), 1e-4)


def assert_refitted(X, y, alphas, form=np.asarray, **options):
    weights = options.get("sample_weight")
    model = RidgeCV(alphas, fit_intercept=options["fit_intercept"], store_cv_results=True)
    squares = np.square([cs233ref.leave_one_out_errors(X, y, a, **options) for a in alphas])
    found = model.fit(form(X), y, weights).cv_results_.T
    assert_allclose(found, squares * (1 if weights is None else weights), 1e-7)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_rows", [4, 9])
@pytest.mark.parametrize(("start", "span"), [(1.7e9, 10**4), (1.7e12, 10**11)])
def test_wide_levels_beside_a_timestamp(form, fit_intercept, n_rows, start, span):
    rng = np.random.default_rng(0)
    levels = np.eye(n_rows)[[3, 2, 2, 2, 0, 0, 1, 5, 6][:n_rows]]
    X = np.column_stack([levels, start + rng.integers(0, span, n_rows)])
    assert_refitted(X, rng.normal(size=n_rows), [1e-6, 1], form, fit_intercept=fit_intercept)


def test_light_rows_beside_a_heavy_one():
    X, y = np.array([[-8, 1], [0, 1], [7, 1], [6, 1], [1, 1], [4, 1]]), [201, 207, 195, 204, 199, 2]
    weights = np.array([1, 1, 1, 1, 1e14, 1])
    assert_refitted(X, y, [1, 10], sample_weight=weights, fit_intercept=False)


def test_a_heavy_row_with_a_column_of_its_own():
    rng, weights = np.random.default_rng(0), np.array([1e7, 1e7 / 3, 1, 1, 1, 1, 1, 1])
    X = rng.normal(size=(8, 3))
    X[:, 0] = 137_441.3 * (np.arange(8) == 0)
    assert_refitted(X, rng.normal(size=8), [1e-6, 1], sample_weight=weights, fit_intercept=True)
