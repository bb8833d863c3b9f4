"""Rows that are far from the rest, such as those that hold a placeholder, hide no optimum."""

import itertools
import math

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning

import cs233ref
from cs233fast import LogisticRegression
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import Dense
from cs233fast._kernels.linear import spreads as spread_module
from placeholders import PLACEHOLDER, far_rows, near_rows

pytestmark = pytest.mark.filterwarnings("error")


def objective(coef, intercept, X, y, C=1.0, weights=1.0):
    scores = X @ np.transpose(coef) + intercept
    scores = np.pad(scores, [(0, 0), (1, 0)]) if len(coef) == 1 else scores
    losses = logsumexp(scores - scores[np.arange(len(y)), y, np.newaxis], axis=1)
    return np.sum(weights * losses) + np.square(coef).sum() / 2 / C


def reached(model, X, y, weights=1.0):
    return objective(model.coef_, model.intercept_, X, y, model.C, weights)


def assert_changes_nothing(X, y, far, form=np.asarray, weights=None, **settings):
    """The far rows get the classes that the others' optimum gives them, so it stays the optimum."""
    clean = LogisticRegression(tol=1e-7, **settings).fit(X, y, weights)
    rows, labels = np.r_[X, far], np.r_[y, clean.predict(far)]
    weights = np.ones(len(y)) if weights is None else weights
    every = np.r_[weights, np.ones(len(far))]
    model = LogisticRegression(**settings).fit(form(rows), labels, every)
    assert reached(model, rows, labels, every) <= reached(clean, X, y, weights) * (1 + 1e-8)


def lower_bound(X, y, far, labels):
    """Weak duality: a row's loss is at least `-a * margin` over any class, for `a` in [0, 1]."""
    n_classes, rows = y.max() + 1, np.c_[X, np.ones(len(X))]
    eye, first = np.eye(n_classes), int(n_classes == 2)
    margins = np.array([
        np.outer(eye[own] - eye[k], np.r_[x, 1] / np.abs(x).max())[first:].ravel()
        for x, own in zip(far, labels, strict=True) for k in range(n_classes) if k != own
    ])  # fmt: skip

    def value_and_slopes(theta, pull=0.0):
        params = theta.reshape(n_classes - first, -1)
        errors = softmax(np.pad(rows @ params.T, [(0, 0), (first, 0)]), axis=1) - eye[y]
        slopes = errors[:, first:].T @ rows + np.pad(params[:, :-1], [(0, 0), (0, 1)])
        value = objective(params[:, :-1], params[:, -1], X, y)
        return value - np.sum(pull * theta), slopes.ravel() - pull

    start, sides = np.zeros(margins.shape[1]), scipy.optimize.LinearConstraint(margins, 0)
    best = scipy.optimize.minimize(
        value_and_slopes, start, jac=True, method="SLSQP", constraints=sides, tol=1e-13
    )
    tight = margins[margins @ best.x < 1e-7]
    pull = scipy.optimize.nnls(tight.T, value_and_slopes(best.x)[1])[0] @ tight
    return scipy.optimize.minimize(value_and_slopes, best.x, (pull,), jac=True, tol=1e-9).fun


@pytest.mark.parametrize("n_classes", [2, 3, 7])
@pytest.mark.parametrize("kind", ["cell", "row", "rows", "levels", "cells"])
def test_far_rows_on_their_own_side_change_nothing(kind, n_classes):
    for size in (1e6, 1e10, 1e16, PLACEHOLDER, 1e150):
        assert_changes_nothing(*near_rows(n_classes), far_rows(kind, size))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "settings",
    [
        {"form": scipy.sparse.csr_array},
        {"form": np.float32},
        {"fit_intercept": False},
        {"weights": np.resize([1, 0, 2.5], 120)},
        {"C": math.inf},
        {"C": math.inf, "form": scipy.sparse.csr_array},
        {"C": 1e-3},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_every_route_passes_over_a_placeholder(settings, n_classes):
    X, y = near_rows(n_classes)
    X = (X * (np.abs(X) > 0.7) * 64).round() / 64  # mostly zeros, and the same in float32
    for kind, size in itertools.product(["cell", "row"], [2.0**27, PLACEHOLDER]):
        assert_changes_nothing(X, y, (far_rows(kind, size) * 64).round() / 64, **settings)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_wide_rows_pass_over_a_placeholder(n_classes):
    for kind in ("cell", "rows"):
        assert_changes_nothing(*near_rows(n_classes, 20, 90), far_rows(kind, 1e100, 90))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_memory_maps_and_shards_pass_over_a_placeholder(n_classes, tmp_path):
    def mapped(rows):
        np.save(tmp_path / "rows.npy", np.asfortranarray(rows))
        return np.load(tmp_path / "rows.npy", mmap_mode="r")

    def sharded(rows):
        return pytest.importorskip("dask.array").from_array(rows, chunks=(70, -1))

    for form in (mapped, sharded):
        assert_changes_nothing(*near_rows(n_classes), far_rows("rows", PLACEHOLDER), form)


@pytest.mark.parametrize("n_copies", [200, 20_000])
def test_a_placeholder_in_most_rows_does_not_erase_the_rest(n_copies):
    assert_changes_nothing(*near_rows(2), far_rows("cell", PLACEHOLDER).repeat(n_copies, axis=0))


def test_a_far_value_in_a_rare_column_of_small_units_is_seen():
    X, y = near_rows(2, 2000)
    X[40:, 0] = 0
    assert_changes_nothing(X * 1e-30, y, np.eye(1, 4), C=math.inf)


@pytest.mark.parametrize(("placeholder", "weight"), [(PLACEHOLDER, 1), (1e150, 0), (0, 0)])
def test_an_offset_does_no_harm_beside_placeholders(placeholder, weight):
    (X, y), far = near_rows(3), np.full((300, 4), placeholder)
    X += 1.7e9
    clean = LogisticRegression().fit(X, y)
    rows, labels = np.r_[X, far], np.r_[y, clean.predict(far)]
    model = LogisticRegression().fit(rows, labels, np.r_[np.ones(len(y)), [weight] * len(far)])
    assert_allclose(model.coef_, clean.coef_, atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3, 5])
@pytest.mark.parametrize("kind", ["cell", "row", "rows", "cells"])
def test_far_rows_on_the_wrong_side_reach_a_dual_bound(kind, n_classes):
    (X, y), far = near_rows(n_classes), far_rows(kind, 1e13)
    labels = (LogisticRegression().fit(X, y).predict(far) + 1) % n_classes
    bound, every = lower_bound(X, y, far, labels), np.r_[y, labels]
    for size, form, weight in [
        (1e13, np.asarray, 1),
        (PLACEHOLDER, scipy.sparse.csr_array, 1),
        (1e150, np.asarray, 1e-20),
    ]:
        rows, weights = np.r_[X, far_rows(kind, size)], np.r_[np.ones(len(y)), [weight] * len(far)]
        model = LogisticRegression().fit(form(rows), every, weights)
        assert reached(model, rows, every, weights) == pytest.approx(bound, rel=2e-8)


@pytest.mark.parametrize(
    ("n_classes", "labels", "sizes", "n_far_columns"),
    [
        (2, [0], [1e6], 2),
        (3, [1], [1e9], 1),
        (2, [0, 1, 1], [PLACEHOLDER] * 3, 1),  # a weight near 0 settles these
        (3, [0, 1, 2], [1e100] * 3, 1),
        (2, [0, 1, 1, 0], [1e9, 2e9, -1e20, 3e15], 1),
        (3, [0, 1, 0], [1e10] * 3, 1),  # two classes' weights must tie
        (2, [0, 1, 1], [1e10] * 3, 2),  # two columns must cancel
    ],
)
def test_far_rows_that_contradict_agree_with_the_reference(n_classes, labels, sizes, n_far_columns):
    X, y = near_rows(n_classes, 24, 2)
    X[: len(sizes), :n_far_columns], y[: len(labels)] = np.c_[sizes], labels
    params = cs233ref.logistic_regression(X.tolist(), y.tolist(), 1.0)
    model = LogisticRegression().fit(X, y)
    assert_allclose(model.coef_, params[0], atol=1e-4)
    assert reached(model, X, y) == pytest.approx(objective(*params, X, y), rel=1e-6)


def test_equal_rows_of_two_classes_may_leave_those_classes_tied():
    X, y = near_rows(3, seed=2)
    clean = LogisticRegression().fit(X, y)
    leaders = np.argsort(clean.coef_[:, 0])[1:]
    far, labels = far_rows("cell", PLACEHOLDER).repeat(2, axis=0), np.r_[y, leaders]
    for form in (np.asarray, scipy.sparse.csr_array):
        model = LogisticRegression().fit(form(np.r_[X, far]), labels)
        assert_allclose(model.predict_proba(far)[:, leaders], 0.5)
        assert reached(model, X, y) == pytest.approx(lower_bound(X, y, far, leaders), rel=1e-8)


def as_predicted(model, X, y):
    losses = -model.predict_log_proba(X)[np.arange(len(y)), y]
    return losses.sum() + np.square(model.coef_).sum() / 2


@pytest.mark.parametrize("n_classes", [2, 3, 5])
@pytest.mark.parametrize("n_far_columns", [1, 2, 4])
@pytest.mark.parametrize("labels", [(0, 1), (0, 1, 2, 1, 0, 0, 1)], ids=len)
def test_a_placeholder_in_several_classes_is_solved_or_refused(n_classes, n_far_columns, labels):
    """From 1e7 on, the placeholder's size no longer changes the least objective."""
    X, y = near_rows(n_classes, 60, seed=n_far_columns == 4)
    far, y[: len(labels)] = np.s_[: len(labels), :n_far_columns], np.mod(labels, n_classes)
    X[far] = 1e7
    least = as_predicted(LogisticRegression().fit(X, y), X, y)
    for size in (1e11, 1e13, 1e16, PLACEHOLDER):
        X[far] = size
        try:
            model = LogisticRegression().fit(X, y)
        except ValueError as error:
            refusal = str(error)
        else:
            refusal, found = None, as_predicted(model, X, y)
            assert found == pytest.approx(least, rel=1e-4)
            assert model.loss_history_[-1] * len(y) == pytest.approx(found, rel=1e-6)
        if refusal:
            assert size > 1e12
            assert (n_classes, n_far_columns) != (2, 1)  # a weight near 0 settles that
            assert "drop or impute" in refusal


@pytest.mark.parametrize("form", ["dense", "sparse", "sharded"])
@pytest.mark.parametrize("C", [1, math.inf])
def test_a_refusal_names_the_first_such_row_and_leaves_the_model(form, C):
    X, y = near_rows(2)
    model = LogisticRegression(C=C, warm_start=True).fit(X, y)
    expected = model.decision_function(X)
    rows, labels = np.r_[X, np.full((3, 4), PLACEHOLDER)], np.r_[y, 1, 1, 0]
    if form == "sharded":
        rows = pytest.importorskip("dask.array").from_array(rows, chunks=(70, -1))
    with pytest.raises(ValueError, match=r"^Row 120 .* drop or impute"):
        model.fit(scipy.sparse.csr_array(rows) if form == "sparse" else rows, labels)
    assert_array_equal(model.decision_function(X), expected)


def test_a_fit_that_rounding_stalls_at_the_optimum_is_kept(recwarn):
    X, y = near_rows(4, 1500, 12)
    far, values = np.random.default_rng(0).random(1500) < 0.02, []
    for size in (1e7, 1e12):
        X[far] = size
        values.append(as_predicted(LogisticRegression(max_iter=45).fit(X, y), X, y))
    assert values[1] == pytest.approx(values[0], rel=1e-6)


def test_rows_that_contradict_but_weigh_nothing_are_not_refused():
    X, y = near_rows(2)
    clean = LogisticRegression().fit(X, y)
    rows, labels = np.r_[X, np.full((3, 4), PLACEHOLDER)], np.r_[y, 1, 1, 0]
    for weight in (0, 1e-60):
        model = LogisticRegression().fit(rows, labels, np.r_[np.ones(120), [weight] * 3])
        assert_allclose(model.coef_, clean.coef_, atol=1e-4)


@pytest.mark.parametrize("kind", ["cell", "row"])
def test_the_reference_passes_over_a_placeholder(kind):
    (X, y), far = near_rows(2, 20, 2), far_rows(kind, PLACEHOLDER, 2)
    coef, intercept = cs233ref.logistic_regression(X.tolist(), y.tolist(), 1.0)
    labels = [*y.tolist(), int(far[0] @ coef[0] > 0)]
    found = cs233ref.logistic_regression(np.r_[X, far].tolist(), labels, 1.0)
    assert_allclose(np.c_[found], np.c_[coef, intercept], atol=1e-9)


@pytest.mark.parametrize("shift", [0, 1])
def test_warm_starts_reach_the_same_optimum(shift):
    (X, y), far = near_rows(3), far_rows("rows", PLACEHOLDER)
    model = LogisticRegression(C=0.01, warm_start=True).fit(X, y)
    rows, labels = np.r_[X, far], np.r_[y, (model.predict(far) + shift) % 3]
    expected = LogisticRegression().fit(rows, labels).coef_
    assert_allclose(model.fit(rows, labels).set_params(C=1).fit(rows, labels).coef_, expected, 1e-3)
    assert model.fit(rows, labels).n_iter_[0] <= 2


def test_running_out_of_steps_between_stages_warns():
    (X, y), far = near_rows(2), far_rows("row", PLACEHOLDER)
    rows, labels = np.r_[X, far], np.r_[y, 1 - LogisticRegression().fit(X, y).predict(far)]
    for max_iter in range(1, LogisticRegression().fit(rows, labels).n_iter_[0], 2):
        with pytest.warns(ConvergenceWarning, match="max_iter"):
            assert LogisticRegression(max_iter=max_iter).fit(rows, labels).n_iter_ == max_iter


def test_separable_rows_with_a_far_one_still_warn():
    with pytest.warns(ConvergenceWarning, match="separable"):
        LogisticRegression(C=math.inf).fit([[0], [1], [2], [3], [1e38]], [0, 0, 1, 1, 1])


def test_the_bits_do_not_depend_on_threads():
    X, y = near_rows(2, 15_000, 30)
    X[[5, 9000, 14_000]] *= 1e38
    one, many = (LogisticRegression(n_jobs=n).fit(X, y) for n in (1, 5))
    assert_array_equal(np.c_[one.coef_, one.intercept_], np.c_[many.coef_, many.intercept_])


def test_ordinary_rows_take_no_pass_to_look_for_far_ones(monkeypatch):
    monkeypatch.setattr(spread_module, "_tally_shard", None)
    monkeypatch.setattr(spread_module, "_largest", None)
    X, y = near_rows(3, 500)
    for rows, C in [(X, 1), (X * 1e7 + 1.7e9, 1), (X, math.inf), (scipy.sparse.csr_array(X), 1)]:
        LogisticRegression(C=C).fit(rows, y)


@pytest.mark.parametrize("table", [Dense, Sparse.from_matrix])
@pytest.mark.parametrize("some", [[1, 2], [0, 1, 2, 3]], ids=len)
def test_spreads_and_distances_follow_their_definitions(some, table):
    X, shift, counted = near_rows(2)[0].round(), np.array([0, 1.0, 0, -2]), np.arange(120) % 3 > 0
    distances, beyond, factors = np.abs(X - shift), np.resize([0, 1.0], len(some)), np.arange(4.0)
    spreads = spread_module.spreads_among(table(X), counted, 1, np.array(some), shift, beyond)
    for spread, values, least in zip(spreads, distances[counted].T[some], beyond, strict=True):
        assert spread == pytest.approx(np.mean(values[values > least] ** -0.5) ** -2)
    largest = spread_module.largest_distances(table(X), shift, factors, 1)
    assert_array_equal(largest, (distances * factors).max(axis=1))


@pytest.mark.parametrize("unit", [1e20, 1e140])
def test_separable_rows_in_huge_units_reach_the_optimum(unit):
    """There the loss's slope along the weights balances the penalty's."""
    X, y = load_wine(return_X_y=True)
    model = LogisticRegression().fit(X * unit, y)
    scores = model.decision_function(X * unit)
    behind = scores[np.arange(len(y)), y, np.newaxis] - scores
    pull = np.sum(softmax(scores, axis=1) * behind)
    assert pull / np.square(model.coef_).sum() == pytest.approx(1, rel=1e-3)
