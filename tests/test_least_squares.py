from functools import partial

import numpy as np
import pytest
import sklearn.kernel_ridge
import sklearn.linear_model
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes, load_wine

import cs233fast
import cs233ref
import inputs
from cs233fast import KernelRidge, LinearRegression, Ridge, RidgeClassifier, pairwise_kernels
from cs233fast._kernels.least_squares import problem, solver
from cs233fast.check._engine.findings import ROUNDING
from support import assert_agrees, assert_alike, balanced_by_weight

DIABETES = load_diabetes(return_X_y=True, scaled=False)


def assert_exact(model, X, y, weights=None, rtol=1e-9):
    """Hold a model to exact arithmetic, with each coefficient weighed by its column's spread."""
    options = {"alpha": getattr(model, "alpha", 0), "fit_intercept": model.fit_intercept}
    assert_agrees(
        "least_squares", (model.coef_, model.intercept_), X, y, within=rtol, allowed=[ROUNDING],
        sample_weight=weights, **options,
    )  # fmt: skip


@given(
    inputs.labelled_rows(
        [inputs.normal, inputs.ties, inputs.duplicates, inputs.all_equal, inputs.equidistant,
         inputs.mixed_units, inputs.huge, inputs.tiny, inputs.beyond_float32, inputs.zero_rows],
        st.integers(4, 14),
        st.integers(1, 7),
    ),
    st.sampled_from([0, 1e-6, 1]),
    st.booleans(),
    st.booleans(),
)  # fmt: skip
def test_coefficients_are_those_of_exact_arithmetic(problem, alpha, intercept, weighted):
    X, y = problem[0], problem[1] + np.sin(np.arange(len(problem[1])))
    weights = np.resize([0.3, 0, 1, 40], len(y)) if weighted else None
    model = (
        Ridge(alpha, fit_intercept=intercept)
        if alpha
        else LinearRegression(fit_intercept=intercept)
    )
    assert_exact(model.fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize(
    ("degree", "refined", "rtol"), [(2, False, 1e-13), (6, True, 1e-11), (12, False, 1e-6)]
)
def test_polynomials_are_as_accurate_as_qr(degree, refined, rtol):
    X = np.linspace(0, 1, 60)[:, None] ** np.arange(1, degree + 1)
    y = X @ np.arange(1, degree + 1)
    model = Ridge(0).fit(X, y)
    assert_exact(model, X, y, rtol=rtol)
    assert (model.n_iter_ > 1) == refined


@pytest.mark.parametrize("n_columns", [3, 20])
def test_an_offset_changes_no_coefficient(n_columns):
    rng = np.random.default_rng(0)
    X, y = inputs.normal(rng, 12, n_columns) + 1.7e9, rng.normal(size=12) + 1e9
    assert_allclose(
        LinearRegression().fit(X, y).coef_,
        LinearRegression().fit(X - 1.7e9, y - 1e9).coef_,
        atol=1e-11,
    )


@pytest.mark.parametrize(("factor", "offset"), [(2, 0), (0.1, 1000), (1e8, 0)])
def test_rank_is_judged_free_of_units_and_offsets(factor, offset):
    x, other = inputs.normal(np.random.default_rng(0), 2, 25)
    model = LinearRegression().fit(np.c_[x, factor * x + offset, 1e-9 * other], 6 * x + other)
    assert model.rank_ == 2
    assert_allclose(model.coef_[2], 1e9)
    assert_allclose(model.coef_[:2] @ [1, factor], 6)


@pytest.mark.parametrize(
    ("factor", "expected"), [(2, [1.2, 2.4]), (1, [3, 3]), (1e8, [6e-16, 6e-8])]
)
def test_the_shortest_solution(factor, expected):
    x = np.random.default_rng(0).normal(size=25)
    assert_allclose(LinearRegression().fit(np.c_[x, factor * x], 6 * x).coef_, expected)


@pytest.mark.parametrize("n_rows", [8, 442])
@pytest.mark.parametrize("n_targets", [None, 1, 3])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("LinearRegression", {}),
        ("LinearRegression", {"fit_intercept": False}),
        ("Ridge", {"alpha": 30}),
        ("Ridge", {"alpha": 30, "fit_intercept": False}),
    ],
    ids=str,
)
def test_it_matches_scikit_learn(n_rows, n_targets, name, settings):
    X, y, weights = DIABETES[0][:n_rows], DIABETES[1][:n_rows], np.resize([1, 7, 2.5], n_rows)
    y = y if n_targets is None else np.c_[y, np.sqrt(y), -y][:, :n_targets]
    ours, theirs = (
        getattr(library, name)(**settings).fit(X, y, weights)
        for library in (cs233fast, sklearn.linear_model)
    )
    assert_alike(ours.coef_, theirs.coef_, rtol=1e-6)
    assert_alike(ours.predict(X), theirs.predict(X), rtol=1e-7)
    if name == "LinearRegression":
        assert ours.rank_ == theirs.rank_
        assert_allclose(ours.singular_, theirs.singular_, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("shortest", [1, 1e-7])
def test_singular_values_of_wide_rows_of_unlike_lengths(shortest):
    X = inputs.normal(np.random.default_rng(0), 8, 50) * np.geomspace(1, shortest, 8)[:, None]
    model = LinearRegression(fit_intercept=False).fit(X, np.arange(8))
    assert_allclose(model.singular_, np.linalg.svd(X, compute_uv=False), rtol=1e-7)


@pytest.mark.parametrize("model", [LinearRegression(), Ridge()], ids=str)
def test_a_large_column_given_twice_beside_small_ones(model):
    rng, n_rows = np.random.default_rng(0), 40
    times, X = np.round(1.7e9 + rng.uniform(0, 3e8, n_rows)), inputs.normal(rng, n_rows, 3)
    X, y = np.c_[times, X, 2 * times], X @ [1, 2, 3] + rng.normal(size=n_rows)
    assert_exact(model.fit(X, y), X, y)


@pytest.mark.parametrize("heavy", [1e16, 1e40])
def test_one_heavy_row_leaves_the_others_their_digits(heavy):
    X, y, weights = DIABETES[0][:30, 2:5], DIABETES[1][:30], np.where(np.arange(30) == 7, heavy, 1)
    assert_exact(LinearRegression().fit(X, y, weights), X, y, weights)


def test_kernel_ridge_survives_an_offset_or_refuses():
    X, y = DIABETES[0][:40, 2:5] + [1.7e9, 0, 0], DIABETES[1][:40]
    assert_allclose(
        KernelRidge().fit(X, y).predict(X), Ridge(fit_intercept=False).fit(X, y).predict(X)
    )
    with pytest.raises(ValueError, match="alpha=1 is lost"):
        KernelRidge(kernel="poly").fit(X, y)


@pytest.mark.parametrize("method", ["normal", "dual", "qr"])
@pytest.mark.parametrize("shape", [(60, 9), (9, 60)], ids=str)
def test_every_method_solves_the_same_ridge(shape, method, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    monkeypatch.setattr(solver, "choose_method", lambda *_: method)
    if method != "qr":
        monkeypatch.setattr(solver, "solve_qr", None)
    A = X - X.mean(axis=0)
    assert_allclose(Ridge().fit(X, y).coef_, np.linalg.solve(A.T @ A + np.eye(shape[1]), A.T @ y))


def test_each_target_may_have_its_own_alpha():
    X, y = DIABETES
    together = Ridge([1, 1e4]).fit(X, np.c_[y, y]).coef_
    assert_allclose(together, [Ridge(alpha).fit(X, y).coef_ for alpha in (1, 1e4)])


@pytest.mark.parametrize("kind", [inputs.normal, inputs.compressible, inputs.low_rank, inputs.tiny])
@pytest.mark.parametrize("shape", [(5000, 20), (60, 1500)], ids=str)
def test_float32_products_are_refined_to_the_float64_answer(kind, shape, monkeypatch):
    monkeypatch.setattr(problem, "_FEWEST_SINGLE", 1)
    rng = np.random.default_rng(0)
    X, y = kind(rng, *shape).astype(np.float32), rng.normal(size=shape[0])
    single, double = (Ridge(1e-3).fit(data, y) for data in (X, X.astype(float)))
    assert_allclose(single.coef_, double.coef_, atol=1e-9 * np.abs(double.coef_).max())
    assert_allclose(single.intercept_, double.intercept_, atol=1e-10)


@pytest.mark.parametrize("seed", [3, 9])
@pytest.mark.parametrize("alpha", [1e-10, 1e-6])
def test_a_repeated_row_does_not_bias_wide_float32_products(alpha, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.standard_normal((410, 900)).astype(np.float32), rng.standard_normal(410)
    X[1], weights = X[0], 10 ** rng.uniform(-3, 3, 410)
    single, double = (Ridge(alpha).fit(data, y, weights).coef_ for data in (X, X.astype(float)))
    assert_allclose(single, double, atol=1e-9 * np.abs(double).max())


@pytest.mark.parametrize("kind", [inputs.compressible, inputs.low_rank])
def test_the_bits_do_not_depend_on_threads(kind):
    X = kind(np.random.default_rng(0), 20_000, 12)
    assert_array_equal(*(LinearRegression(n_jobs=n).fit(X, np.sin(X[:, 0])).coef_ for n in (1, 7)))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("class_weight", [None, "balanced", {"a": 4}], ids=str)
def test_the_classifier_matches_scikit_learn(n_classes, class_weight):
    X, y = load_wine(return_X_y=True)
    y, weights = np.array(list("abc"))[y % n_classes], np.resize([1, 7, 2.5], len(y))
    ours = RidgeClassifier(class_weight=class_weight).fit(X, y, weights)
    settings = balanced_by_weight({"class_weight": class_weight}, y, weights)
    theirs = sklearn.linear_model.RidgeClassifier(**settings).fit(X, y, weights)
    assert_alike(ours.coef_, theirs.coef_, rtol=1e-6)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-8)
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("name", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.filterwarnings("ignore:Singular matrix")
def test_kernel_ridge_matches_the_reference_and_scikit_learn(name):
    rng = np.random.default_rng(0)
    X, Y, weights = inputs.normal(rng, 30, 3), inputs.normal(rng, 30, 2), np.resize([1, 0, 2.5], 30)
    if name == "sigmoid":  # scikit-learn's fallback drops the weights
        weights = np.sign(weights)
    found = KernelRidge(0.3, kernel=name).fit(X, Y[:, 0])
    kernel = partial(cs233ref.kernel, metric=name)
    assert_agrees("kernel_ridge", found.dual_coef_, X, Y[:, 0], kernel, 0.3, within=1e-12)
    ours = KernelRidge([0.3, 2], kernel=name).fit(X, Y, weights).predict(-X)
    for target, alpha in enumerate([0.3, 2]):
        theirs = sklearn.kernel_ridge.KernelRidge(alpha, kernel=name)
        theirs.fit(X[weights > 0], Y[weights > 0, target], weights[weights > 0])
        assert_allclose(ours[:, target], theirs.predict(-X), atol=1e-9)


def test_every_way_to_give_kernel_ridge_a_kernel_learns_the_same():
    X, y = inputs.normal(np.random.default_rng(0), 20, 3), np.arange(20)
    expected = KernelRidge(kernel="rbf", gamma=2).fit(X, y).predict(X[:3])
    keywords = {"metric": "rbf", "gamma": 2}
    for kernel, data in [
        (pairwise_kernels, X),
        (cs233ref.kernel, X),
        ("precomputed", pairwise_kernels(X, **keywords)),
    ]:
        model = KernelRidge(kernel=kernel, kernel_params=keywords).fit(data, y)
        assert_allclose(model.predict(data[:3]), expected)


def test_a_singular_gram_matrix_gives_least_squares():
    X, y = DIABETES[0][:50, :3], DIABETES[1][:50]
    expected = LinearRegression(fit_intercept=False).fit(X, y).predict(X)
    assert_allclose(KernelRidge(0).fit(X, y).predict(X), expected)


@pytest.mark.parametrize("model", [Ridge(-1), Ridge([1, 2]), KernelRidge("big")], ids=str)
def test_a_bad_alpha_is_refused(model):
    with pytest.raises(ValueError, match="alpha"):
        model.fit(*DIABETES)


@pytest.mark.parametrize("shape", [(300, 7), (20, 60)], ids=str)
@pytest.mark.parametrize("change", ["none", "weights", "dependent", "tiny target", "no intercept"])
@pytest.mark.parametrize("n_targets", [30, 300])
def test_many_targets_are_each_fitted_as_if_alone(n_targets, change, shape):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(5, size=shape), rng.normal(1e6, size=(shape[0], n_targets))
    weights = np.resize([0, 1, 2.5], len(X)) if change == "weights" else None
    X[:, 0] = 2 * X[:, 1] if change == "dependent" else X[:, 0]
    Y[:, -1] *= 1e-200 if change == "tiny target" else 1
    model = Ridge(alpha=0.5 * (change != "dependent"), fit_intercept=change != "no intercept")
    coef, intercept = model.fit(X, Y, weights).coef_, np.broadcast_to(model.intercept_, n_targets)
    for k in 0, -1:
        model.fit(X, Y[:, k], weights)
        assert_allclose(coef[k], model.coef_, rtol=0, atol=1e-9 * np.abs(model.coef_).max())
        assert_allclose(intercept[k], model.intercept_, 1e-9)


@pytest.mark.parametrize(("noise", "alpha"), [(1, 1), (0.02, 1e-3), (1e-5, 1e-6)])
def test_a_wide_float64_ridge_keeps_its_digits_through_float32_products(noise, alpha):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2100, 50)) @ rng.normal(size=(50, 510))
    X += noise * rng.normal(size=X.shape) + 100
    y = X @ rng.normal(size=510) + rng.normal(size=2100)
    stacked = np.vstack([X - X.mean(axis=0), alpha**0.5 * np.eye(510)])
    expected = np.linalg.lstsq(stacked, np.pad(y - y.mean(), (0, 510)), rcond=None)[0]
    error = np.abs(Ridge(alpha).fit(X, y).coef_ - expected).max() / np.abs(expected).max()
    assert error <= 2e-15 * np.linalg.cond(stacked)


def test_a_float64_ridge_is_right_in_units_that_float32_lacks():
    rng, unit = np.random.default_rng(0), 1e-50
    X, y = rng.normal(size=(2100, 510)), rng.normal(size=2100)
    assert_allclose(Ridge(unit**2).fit(X * unit, y).coef_ * unit, Ridge().fit(X, y).coef_, 1e-9)
