from typing import get_args

import numpy as np
import pytest
import scipy.sparse
import sklearn.svm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning

import inputs
from cs233fast import LinearSVC, LinearSVR
from cs233fast._kernels.svm import linear, newton, newton_cg
from support import assert_agrees, signs_by_problem, skip_on_older_scikit_learn

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
both_losses = pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])


def objective(model, X, y):
    margins = (2 * y - 1) * model.decision_function(X)
    losses = np.maximum(1 - margins, 0) ** (1 if model.loss == "hinge" else 2)
    return (np.square(model.coef_).sum() + model.intercept_[0] ** 2) / 2 + model.C * losses.sum()


def force(patch, *methods):
    n_passes = 10**8 if "coordinate_descent" in methods else 0
    patch.setattr(linear, "choose_methods", lambda *_: (methods, n_passes))


each_method = pytest.mark.parametrize(
    ("loss", "method"),
    [("hinge", "coordinate_descent"), ("hinge", "interior_point")]
    + [("squared_hinge", method) for method in get_args(linear.Method) if method != "projection"],
)


@each_method
def test_each_method_alone_finds_the_same_optimum(loss, method, monkeypatch):
    X, y = load_iris(return_X_y=True)
    model = LinearSVC(loss=loss, tol=1e-8, max_iter=10**9)
    expected = model.fit(X - 3, y).decision_function(X - 3)
    force(monkeypatch, method)
    assert_allclose(model.fit(X - 3, y).decision_function(X - 3), expected, atol=1e-6)


@each_method
@given(
    inputs.labelled_rows(
        [inputs.normal, inputs.ties, inputs.zero_rows], st.integers(4, 12), st.integers(1, 14)
    ),
    st.sampled_from([0.05, 0.5]),
    st.sampled_from([0, 1, 2]),
)
def test_each_method_finds_the_references_optimum(loss, method, problem, C, scale):
    X, y = problem
    weights = np.resize([1, 0.5, 0, 2], len(y))
    model = LinearSVC(
        loss=loss, C=C, tol=1e-7, fit_intercept=scale > 0, intercept_scaling=scale, max_iter=10**9
    )
    with pytest.MonkeyPatch.context() as patch:
        force(patch, method, "interior_point")  # rows exactly on the margin can stop Newton's
        model.fit(X, y, weights)
    for p, signs in enumerate(signs_by_problem(model, y)):
        plane = model.coef_[p], model.intercept_[p]
        options = {"loss": loss, "intercept_scaling": scale, "sample_weight": weights}
        assert_agrees("linear_svm", plane, X, np.array(signs), C, within=1e-5, **options)


def one_hot_table(last_column="plain"):
    """Its groups of columns are each dependent on the bias, and the last column is numeric."""
    rng = np.random.default_rng(0)
    levels, numbers = np.minimum(rng.zipf(1.4, (1500, 6)), 10) - 1, rng.standard_normal(1500)
    X = np.column_stack([np.eye(10)[levels].reshape(1500, -1), numbers])
    scores = X @ rng.standard_normal(61) + rng.standard_normal(1500)
    X[:, -1] = {"large": 1e5 * numbers, "offset": 1.7e9 + numbers}.get(last_column, numbers)
    X[7, -1] = 1e30 if last_column == "far" else X[7, -1]
    return X, (scores > np.median(scores)).astype(int)


@pytest.mark.parametrize("last_column", ["plain", "large", "offset", "far"])
@pytest.mark.parametrize("C", [0.01, 1, 1e4])
def test_a_sparse_copy_of_one_hot_rows_leads_to_their_optimum(last_column, C, monkeypatch):
    X, y = one_hot_table(last_column)
    found = LinearSVC(C=C).fit(X, y)
    monkeypatch.setattr(linear, "_MOST_FILLED", 0)
    assert objective(found, X, y) <= (1 + 1e-4) * objective(LinearSVC(C=C).fit(X, y), X, y)


def test_coordinate_descent_goes_on_while_the_support_vectors_are_few(monkeypatch):
    X, _ = one_hot_table()
    monkeypatch.delattr(newton_cg, "minimise")
    monkeypatch.setattr(
        linear, "choose_methods", lambda *_: (["coordinate_descent", "newton_cg"], 1000)
    )
    X = np.column_stack([X[:, :-1], 10.0 * (X[:, 9] > 0), np.zeros((1500, 500))])
    assert LinearSVC().fit(X, X[:, 9]).score(X, X[:, 9]) == 1


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_newton_cg_settles_one_hot_rows_with_no_factorisation(form, monkeypatch):
    (X, y), weights = one_hot_table(), np.resize([1, 0, 2, 0.5], 1500)
    exact = sklearn.svm.LinearSVC(tol=1e-12).fit(X, y, weights)
    monkeypatch.delattr(linear, "precondition")
    found = LinearSVC().fit(form(X), y, weights)
    assert found.n_iter_ < 25
    assert_allclose(found.decision_function(X), exact.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("model", [LinearSVC(loss="hinge"), LinearSVR()], ids=repr)
def test_many_sparse_one_hot_columns_and_an_income_reach_the_optimum(model):
    """Coordinate descent alone gets nowhere on them."""
    rng = np.random.default_rng(0)
    X = np.eye(100)[rng.integers(0, 100, (1200, 8))].reshape(1200, -1)
    y = X @ rng.standard_normal(800)
    X = scipy.sparse.csr_array(np.column_stack([X, rng.lognormal(10, 1, 1200)]))
    y = y > 0 if isinstance(model, LinearSVC) else y
    assert model.fit(X, y).score(X, y) > 0.95


def test_other_methods_take_over_where_newton_cg_gives_up(monkeypatch):
    X, y = one_hot_table()
    expected = LinearSVC().fit(X, y)
    monkeypatch.setattr(newton_cg, "_MOST_PRODUCTS", 1)
    assert objective(LinearSVC().fit(X, y), X, y) == pytest.approx(objective(expected, X, y))


@both_losses
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3, 1: 0.5}], ids=str)
def test_the_objective_is_scikit_learns(loss, n_classes, class_weight):
    if class_weight == "balanced":
        skip_on_older_scikit_learn("balance counts, not sample weights")
    X, y = load_iris(return_X_y=True)
    X, y, weights = X - 3, y % n_classes, np.resize([1, 2, 0.5, 4], 150)
    settings = {"loss": loss, "class_weight": class_weight, "intercept_scaling": 2, "C": 0.3}
    ours = LinearSVC(tol=1e-8, **settings).fit(X, y, weights)
    theirs = sklearn.svm.LinearSVC(tol=1e-9, max_iter=10**6, dual=True, random_state=0, **settings)
    theirs.fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)


@both_losses
@pytest.mark.parametrize("C", [1, 1e8])
@pytest.mark.parametrize(
    "kind", [inputs.normal, inputs.mixed_units, inputs.offset, inputs.sentinel, inputs.low_rank]
)
@pytest.mark.parametrize("shape", [(20, 60), (6000, 6)])
def test_no_nearby_plane_is_better_at_any_scale(loss, C, kind, shape):
    rng = np.random.default_rng(0)
    X = kind(rng, *shape)
    y = (X[:, 1] > np.median(X[:, 1])) ^ (rng.random(len(X)) < 0.1)
    model = LinearSVC(loss=loss, C=C).fit(X, y)
    best, coef, centre = objective(model, X, y), model.coef_, X.mean(axis=0)
    for step in 10.0 ** np.repeat([-1, -2, -3], 10):
        change = step * rng.normal(size=shape[1]) / X.std(axis=0)
        model.coef_ = coef + change - centre * (change @ centre) / (centre @ centre)
        assert objective(model, X, y) > best * (1 - 1e-3)


@both_losses
def test_it_converges_on_raw_data_where_liblinear_does_not(loss):
    X, y = load_breast_cancer(return_X_y=True)
    with pytest.warns(ConvergenceWarning):
        theirs = sklearn.svm.LinearSVC(loss=loss, dual=True, random_state=0).fit(X, y)
    assert objective(LinearSVC(loss=loss).fit(X, y), X, y) < 0.9 * objective(theirs, X, y)


@both_losses
@pytest.mark.parametrize("weight", [1e-6, 1e5, 1e12])
def test_uneven_weights_converge(loss, weight):
    X, y = load_breast_cancer(return_X_y=True)
    shuffles = [np.random.default_rng(seed).permutation(len(y)) for seed in range(8)]
    for order in [np.arange(len(y)), *shuffles]:  # each rounds differently
        model = LinearSVC(loss=loss, class_weight={1: weight}).fit(X[order], y[order])
        assert (model.predict(X)[y == (weight > 1)] == (weight > 1)).all()


@both_losses
def test_the_bits_do_not_depend_on_threads(loss):
    X, y = load_digits(return_X_y=True)
    assert_array_equal(*(LinearSVC(loss=loss, n_jobs=n).fit(X, y).coef_ for n in (1, 7)))


@both_losses
@pytest.mark.parametrize("max_iter", [1, 3])
def test_stopping_short_warns(loss, max_iter):
    with pytest.warns(ConvergenceWarning, match="a margin is off by"):
        model = LinearSVC(loss=loss, max_iter=max_iter).fit(*load_breast_cancer(return_X_y=True))
    assert model.n_iter_ == max_iter


@pytest.mark.parametrize(
    "settings",
    [{"penalty": "l0"}, {"multi_class": "ovo"}, {"C": np.inf}, {"intercept_scaling": 0}],
    ids=str,
)
def test_refusals_name_the_parameter(settings):
    with pytest.raises(ValueError, match=rf"\b{next(iter(settings))}\b"):
        LinearSVC(**settings).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize(
    ("offset", "C", "gives_up"), [(0, 1, False), (1.7e9, 1, True), (0, 1e20, True)]
)
def test_the_narrow_method_is_right_or_gives_up(offset, C, gives_up, monkeypatch):
    X = np.random.default_rng(0).normal(size=(700, 9))
    y, X = (X.sum(axis=1) > 0).astype(int), X + offset
    columns = np.ascontiguousarray(np.vstack([X.T, np.ones(700)]))
    found = newton.minimise_narrow(columns, 2.0 * y - 1, np.full(700, float(C)), 99)
    assert found[2] != gives_up
    ours = objective(LinearSVC(C=C).fit(X, y), X, y)
    monkeypatch.setattr(newton, "_MOST_COLUMNS", 0)
    assert ours == pytest.approx(objective(LinearSVC(C=C, tol=1e-6).fit(X, y), X, y), rel=1e-5)


@pytest.mark.parametrize(("unit", "C"), [(1e-8, 1), (1, 1e-20)])
def test_weights_too_small_to_lower_the_objective_are_still_found(unit, C):
    X = np.array([[-2.0], [-1], [1], [2]]) * unit
    assert_allclose(LinearSVC(C=C).fit(X, [0, 0, 1, 1]).coef_, [[12 * C * unit]], rtol=1e-9)
