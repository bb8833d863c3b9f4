import math

import numpy as np
import pytest
import sklearn.linear_model
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning

import inputs
from cs233fast import LogisticRegression
from cs233fast._core.data.tables import Dense
from cs233fast._kernels.linear import spreads
from cs233fast._kernels.logistic import hessian, losses, objective, solver, wide
from cs233fast._kernels.optimize import quasi_newton
from cs233fast.check._engine.objective import NEWTON
from support import assert_agrees, assert_verified, skip_on_older_scikit_learn

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
IRIS, WINE, CANCER = (load(return_X_y=True) for load in (load_iris, load_wine, load_breast_cancer))


def noisy_classes(n_rows, n_columns, n_classes):
    rng = np.random.default_rng(0)
    X = inputs.normal(rng, n_rows, n_columns)
    scores = X @ rng.normal(size=(n_columns, n_classes)) + 2 * rng.gumbel(size=(n_rows, n_classes))
    return X, scores.argmax(axis=1)


def assert_stationary(model, X, y):
    """Newton's step may promise tol**2 of the objective, and gains half of what it promises."""
    assert_verified(model, X, y, limits={NEWTON: max(model.tol**2 / 2, 1e-15)})


@given(
    inputs.labelled_rows(
        [inputs.normal, inputs.ties, inputs.duplicates, inputs.all_equal], columns=st.integers(1, 4)
    ),
    st.sampled_from([0.01, 1, 100]),
    st.booleans(),
    st.booleans(),
)
def test_the_optimum_is_the_references(problem, C, weighted, intercept):
    X, y = problem[0].astype(float), problem[1]
    weights = np.resize([0.3, 1, 4] if weighted else [1.0], len(y))
    model = LogisticRegression(C=C, tol=1e-7, fit_intercept=intercept).fit(X, y, weights)
    params, options = (model.coef_, model.intercept_), {"fit_intercept": intercept}
    assert_agrees("logistic_regression", params, X, y, C, sample_weight=weights, **options)
    assert len(model.coef_) == 1 or abs(model.intercept_.mean()) < 1e-9


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"C": math.inf},
        {"class_weight": "balanced"},
        {"class_weight": {1: 5}, "C": 0.01},
        {"fit_intercept": False},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Setting penalty")
def test_defaults_reach_scikit_learns_optimum(n_classes, settings):
    if settings.get("class_weight") == "balanced":
        skip_on_older_scikit_learn("balance counts, not sample weights")
    (X, y), weights = noisy_classes(400, 5, n_classes), np.resize([1, 0, 2.5], 400)
    ours = LogisticRegression(**settings).fit(X, y, weights)
    theirs = sklearn.linear_model.LogisticRegression(solver="newton-cg", tol=1e-12, **settings)
    theirs.fit(X, y, weights)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=ours.tol)
    shift = theirs.coef_.mean(axis=0) * (n_classes > 2)  # free, if there is no penalty
    assert_allclose(
        ours.set_params(tol=1e-8).fit(X, y, weights).coef_, theirs.coef_ - shift, atol=1e-7
    )


@given(
    inputs.labelled_rows(
        [inputs.mixed_units, inputs.tiny, inputs.outlier, inputs.sentinel,
         inputs.time_series, inputs.low_rank, inputs.duplicates],
        st.integers(4, 200),
    ),
    st.sampled_from([1e-4, 1, 1e4]),
)  # fmt: skip
def test_defaults_reach_the_optimum_at_any_scale(problem, C):
    assert_stationary(LogisticRegression(C=C).fit(*problem), *problem)


@pytest.mark.parametrize("seed", range(10))
def test_far_rows_among_many_classes_leave_the_optimum_within_reach(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 13))
    y = (X @ rng.normal(size=(13, 8))).argmax(axis=1)
    X[:3] *= 1e5
    assert LogisticRegression(C=1e4).fit(X, y).n_iter_[0] < 70


@pytest.mark.parametrize("data", [IRIS, WINE, CANCER, load_digits(return_X_y=True)])
def test_raw_columns_take_few_steps_that_each_go_downhill(data):
    model = LogisticRegression().fit(*data)
    assert_stationary(model, *data)
    assert len(model.loss_history_) == model.n_iter_[0] < 30
    assert (np.diff(model.loss_history_) <= 0).all()
    losses = -model.predict_log_proba(data[0])[np.arange(len(data[1])), data[1]]
    assert_allclose(
        model.loss_history_[-1], losses.mean() + np.square(model.coef_).sum() / 2 / len(losses)
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_units_and_offsets_change_neither_the_answer_nor_the_steps(n_classes):
    X, y = noisy_classes(300, 3, n_classes)
    moved = X * [2.0**-40, 1, 2.0**12] + [0, 1e6, 1.7e9]
    plain, other = (LogisticRegression(penalty=None).fit(data, y) for data in (X, moved))
    assert_allclose(other.predict_proba(moved), plain.predict_proba(X), atol=1e-6)
    assert other.n_iter_ == plain.n_iter_


@pytest.mark.parametrize("size", [1e6, 1e9, 1e12])
def test_a_far_row_on_its_own_side_does_not_hold_the_weights_at_zero(size):
    X, y = noisy_classes(200, 1, 2)
    expected = LogisticRegression().fit(X, y)
    model = LogisticRegression().fit(np.r_[X, [[size]]], np.r_[y, expected.predict([[size]])])
    assert_allclose(model.coef_, expected.coef_, rtol=1e-4)


@pytest.mark.parametrize(("n_classes", "n_columns"), [(2, 3), (3, 3), (2, 150)])
def test_a_signal_in_the_difference_of_two_large_columns_is_found(n_classes, n_columns):
    X, y = noisy_classes(2000, n_columns, n_classes)
    starts = np.random.default_rng(1).uniform(0, 1e6, 2000)
    plain, mixed = np.c_[starts, X], np.c_[starts, starts + X[:, 0], X[:, 1:]]
    expected = LogisticRegression(C=math.inf).fit(plain, y).loss_history_[-1]
    assert_allclose(LogisticRegression(C=math.inf).fit(mixed, y).loss_history_[-1], expected)


def test_extreme_scores_keep_their_log_probabilities():
    model = LogisticRegression().fit([[-2.0], [-1], [1], [2]], [0, 0, 1, 1])
    queries = [[60.0], [-5000.0]]
    scores = model.decision_function(queries)
    expected = -np.c_[np.logaddexp(0, scores), np.logaddexp(0, -scores)]
    assert_allclose(model.predict_log_proba(queries), expected, rtol=1e-12)
    assert_allclose(model.predict_proba(queries).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[0], [1], [2], [3]], [0, 0, 1, 1]),
        ([[0], [1], [1], [3]], [0, 0, 1, 1]),  # only rows on the boundary overlap
        IRIS,  # only one class stands apart
        CANCER,
    ],
)
def test_separable_data_without_a_penalty_warns(X, y):
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = LogisticRegression(C=math.inf).fit(X, y)
    assert np.isfinite(model.coef_).all()
    assert model.score(X, y) >= 0.75


@pytest.mark.parametrize("n_classes", [2, 6])
@pytest.mark.parametrize("seed", range(6))
def test_rare_levels_of_dependent_columns_warn_and_stay_accurate(n_classes, seed):
    rng = np.random.default_rng(seed)
    X = np.hstack(np.eye(20)[np.minimum(rng.zipf(1.5, (500, 2)), 20).T - 1])
    y = rng.integers(0, n_classes, 500)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = LogisticRegression(C=math.inf).fit(X, y)
    expected = LogisticRegression(C=1e7).fit(X, y).predict_proba(X)
    assert_allclose(model.predict_proba(X), expected, atol=1e-3)


def test_separable_data_converges_under_a_faint_penalty():
    data = load_digits(return_X_y=True)
    assert_stationary(LogisticRegression(C=1e8).fit(*data), *data)


def test_a_class_of_weight_zero_is_never_predicted():
    (X, y), counted = IRIS, IRIS[1] > 0
    model = LogisticRegression().fit(X, y, counted)
    assert model.predict_proba(X)[:, 0].max() < 1e-12
    assert (model.predict(X[counted]) == y[counted]).mean() > 0.9


def test_a_warm_start_at_the_optimum_takes_one_step():
    model = LogisticRegression(warm_start=True).fit(*WINE)
    coef = model.coef_
    assert model.fit(*WINE).n_iter_ == 1
    assert_allclose(model.coef_, coef, atol=1e-5)


def test_the_bits_do_not_depend_on_threads_or_on_keeping_blocks(monkeypatch):
    X, y = load_digits(return_X_y=True)
    expected = LogisticRegression(n_jobs=1).fit(X, y).coef_
    monkeypatch.setattr("cs233fast._kernels.linear.blocks._MOST_KEPT_BYTES", 0)
    assert_array_equal(LogisticRegression(n_jobs=7).fit(X, y).coef_, expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(5, 1), (258, 7), (131, 8), (67, 17), (41, 700), (9001, 130)])
def test_the_sums_of_two_classes_at_awkward_sizes(shape, dtype):
    rng = np.random.default_rng(0)
    X, y = (1000 + rng.normal(size=shape)).astype(dtype), np.arange(shape[0]) % 2
    weights, (params, direction) = rng.random(shape[0]), rng.normal(0, 0.2, (2, 1, shape[1] + 1))
    problem = objective.Problem(Dense(X), y, weights, 1, math.inf, True, 2)
    sums = objective.Objective(problem, spreads.ColumnStats.of(Dense(X), weights, True, 2))
    point = sums.at(params)

    rows = np.column_stack([np.ones(len(X)), X - sums.columns.shift]) * sums.scales
    scores = rows @ params[0]
    probabilities = 1 / (1 + np.exp(-scores))
    assert_allclose(point.value, weights @ (np.logaddexp(0, scores) - y * scores), 1e-12)
    assert_allclose(point.gradient[0], (weights * (probabilities - y)) @ rows, atol=1e-10)
    product = (weights * probabilities * (1 - probabilities) * (rows @ direction[0])) @ rows
    assert_allclose(sums.hessian_times(point, direction, np.float64)[0], product, atol=1e-10)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("n_classes", [3, 4, 5, 11])
@pytest.mark.parametrize(
    "shape", [(13, 63), (67, 96), (259, 131), (41, 2500), (9001, 130)], ids=str
)
def test_the_sums_over_long_rows_at_awkward_sizes(shape, n_classes, dtype):
    rng = np.random.default_rng(0)
    X, y = (1000 + rng.normal(size=shape)).astype(dtype), np.arange(shape[0]) % n_classes
    weights = rng.random(shape[0])
    params, direction = rng.normal(0, 0.2, (2, n_classes, shape[1] + 1))
    problem = objective.Problem(Dense(X), y, weights, n_classes, math.inf, True, 2)
    sums = objective.Objective(problem, spreads.ColumnStats.of(Dense(X), weights, True, 2))
    assert sums.kind is wide.WideLosses
    point, (rough_value, rough_gradient) = sums.at(params), sums.roughly_at(params)

    rows = np.column_stack([np.ones(len(X)), X - sums.columns.shift]) * sums.scales
    p, changes = softmax(rows @ params.T, axis=1), rows @ direction.T
    value = -weights @ np.log(p[np.arange(len(y)), y])
    gradient = (weights * (p - np.eye(n_classes)[y]).T) @ rows
    product = (weights * (p * (changes - (p * changes).sum(axis=1, keepdims=True))).T) @ rows
    squares = sums.total(sums.kind.hessian_diagonal, point.iterate, np.zeros(n_classes))[0]
    assert_allclose(squares, (weights * (p * (1 - p)).T) @ rows**2, 1e-10)
    for found, expected, rtol in [
        (point.value, value, 1e-12),
        (point.gradient, gradient, 1e-12),
        (sums.hessian_times(point, direction, np.float64), product, 1e-12),
        (rough_value, value, 1e-5),
        (rough_gradient, gradient, 1e-5),
        (sums.hessian_times(point, direction, np.float32), product, 1e-5),
    ]:
        assert_allclose(found, expected, rtol=0, atol=rtol * np.abs(expected).max())


def test_quasi_newton_steps_change_neither_the_optimum_nor_the_bits_on_any_threads(monkeypatch):
    X, y = noisy_classes(3000, 300, 5)
    calls, roughly_at = [], objective.Objective.roughly_at
    monkeypatch.setattr(
        objective.Objective, "roughly_at", lambda *a: calls.append(1) or roughly_at(*a)
    )
    model = LogisticRegression(n_jobs=1).fit(X, y)
    assert calls
    monkeypatch.setattr(Dense, "spare_bytes", lambda _: X.size * 6)  # no room for the copy
    monkeypatch.setattr(hessian.Hessian, "_estimate_cost", lambda *_: 20.0)
    one, many = (LogisticRegression(n_jobs=n).fit(X, y) for n in (1, 7))
    assert_array_equal(one.coef_, many.coef_)
    monkeypatch.setattr(quasi_newton, "_MOST_ROUNDS", 0)
    least = LogisticRegression(tol=1e-9).fit(X, y).loss_history_[-1]
    for each in model, one:
        assert least * (1 - 1e-13) <= each.loss_history_[-1] <= least * (1 + 1e-8)


def test_two_classes_in_many_blocks_have_the_same_bits_on_any_threads():
    X, y = noisy_classes(12_000, 130, 2)
    one, many = (LogisticRegression(n_jobs=n).fit(X, y) for n in (1, 7))
    assert_array_equal(one.coef_, many.coef_)
    assert_stationary(many, X, y)


def test_float32_curvature_finds_the_same_optimum(monkeypatch):
    X, y = noisy_classes(1500, 300, 4)
    used = set()
    hessian_times = objective.Objective.hessian_times
    monkeypatch.setattr(
        objective.Objective, "hessian_times", lambda *a: used.add(a[3]) or hessian_times(*a)
    )
    assert_stationary(LogisticRegression(tol=1e-9).fit(X, y), X, y)
    assert np.float32 in used


def test_the_diagonal_alone_converges_when_blocks_do_not_fit(monkeypatch):
    monkeypatch.setattr(hessian, "_MOST_BLOCK_BYTES", 0)
    assert_stationary(LogisticRegression().fit(*WINE), *WINE)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_plain_products_find_the_optimum_on_dense_rows_too(n_classes, monkeypatch):
    monkeypatch.setattr(objective, "choose_losses", lambda *_: losses.Losses)
    X, y = noisy_classes(1500, 300, n_classes)
    assert_stationary(LogisticRegression(tol=1e-9).fit(X, y), X, y)


def test_stopping_short_warns_with_the_gap():
    with pytest.warns(ConvergenceWarning, match="max_iter=2.*gap was"):
        LogisticRegression(max_iter=2).fit(*WINE)


@pytest.mark.parametrize(
    "settings", [{"penalty": "l0"}, {"l1_ratio": 1.5}, {"solver": "simplex"}, {"C": 0}], ids=str
)
def test_refusals_name_the_parameter(settings):
    with pytest.raises(ValueError, match=rf"\b{next(iter(settings))}\b"):
        LogisticRegression(**settings).fit(*IRIS)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("change", ["none", "offset", "one large column", "a row twice"])
def test_wide_rows_have_the_same_optimum_in_their_span(change, intercept, n_classes, monkeypatch):
    X, y = noisy_classes(30, 200, n_classes)
    X += 1.7e9 * (change == "offset") * intercept
    X[:, 0] *= 1e6 if change == "one large column" else 1
    X[1] = X[0] if change == "a row twice" else X[1]
    spans, if_clear = [], solver.Span.if_clear
    monkeypatch.setattr(solver.Span, "if_clear", lambda *a: spans.append(if_clear(*a)) or spans[-1])
    settings, weights = {"tol": 1e-7, "fit_intercept": intercept}, np.resize([0, 1, 4], len(y))
    model = LogisticRegression(warm_start=True, **settings).fit(X, y, weights)
    assert model.fit(X, y, weights).n_iter_[0] <= 2
    assert any(spans) == (change in ("none", "offset"))
    monkeypatch.setattr(solver, "choose_method", lambda *_: "newton")
    direct = LogisticRegression(**settings).fit(X, y, weights)
    assert_allclose(model.coef_, direct.coef_, atol=1e-7)
    assert_allclose(model.predict_proba(X), direct.predict_proba(X), atol=1e-5)
