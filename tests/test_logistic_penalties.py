"""L1 penalties, liblinear's objective, and choosing the penalty."""

import numpy as np
import pytest
import scipy.sparse
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.model_selection import GridSearchCV

import cs233ref
from cs233fast import LinearSVC, LogisticRegression, LogisticRegressionCV
from estimators import classes, quietly
from support import assert_verified

both_forms = pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])


@both_forms
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("C", "l1_ratio"), [(0.2, 1), (30, 1), (1, 0.5)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_optimum_is_the_references(form, n_classes, C, l1_ratio, fit_intercept):
    (X, y), weights = classes(30, 3, n_classes), np.resize([1, 0, 2.5, 1], 30)
    options = {"l1_ratio": l1_ratio, "fit_intercept": fit_intercept}
    coef, biases = cs233ref.logistic_regression(X, y, C, sample_weight=weights, **options)
    model = LogisticRegression(C=C, tol=1e-13, **options).fit(form(X), y, weights)
    assert_allclose(model.coef_, coef, atol=1e-5)
    assert_allclose(model.intercept_, biases, atol=1e-5)
    assert_array_equal(model.coef_ == 0, np.equal(coef, 0))


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("scaling", [0.3, 1, 50])
def test_liblinear_penalises_the_intercept(l1_ratio, scaling):
    X, y = classes(40, 3, 2)
    options = {"l1_ratio": l1_ratio, "intercept_scaling": scaling}
    coef, biases = cs233ref.logistic_regression(X + 2, y, 1, **options)
    model = LogisticRegression(solver="liblinear", tol=1e-9, **options).fit(X + 2, y)
    assert_allclose(np.append(model.coef_, model.intercept_), np.append(coef, biases), atol=1e-5)


def test_liblinear_fits_each_class_against_the_rest():
    X, y = classes()
    model = LogisticRegression(solver="liblinear", tol=1e-8).fit(X, y)
    alone = [LogisticRegression(solver="liblinear", tol=1e-8).fit(X, y == k) for k in range(3)]
    shares = np.column_stack([each.predict_proba(X)[:, 1] for each in alone])
    assert_allclose(model.predict_proba(X), shares / shares.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
@pytest.mark.parametrize("C", [0.01, 1, 1e4])
def test_unscaled_data_converges_with_the_defaults(load, C):
    X, y = load(return_X_y=True)
    assert_verified(LogisticRegression(C=C, l1_ratio=1).fit(X, y), X, y)
    assert_verified(LinearSVC("l1", C=C).fit(X, y), X, y)


@both_forms
def test_an_offset_does_no_harm(form):
    X, y = classes(200, 5)
    X, model = np.round(X * 1024) / 1024, LogisticRegression(C=0.1, l1_ratio=1, tol=1e-9)
    expected = model.fit(X, y).coef_
    assert_allclose(model.fit(form(X + 1.7e9), y).coef_, expected, atol=1e-7)


@pytest.mark.parametrize("far", [-99999, 1e9, 3.4e38])
@pytest.mark.parametrize("label", [0, 1])
def test_a_far_row_is_solved_or_refused(far, label):
    X, y = classes(30, 3, 2)
    X[4, :2], y[4] = far, label
    try:
        model = LogisticRegression(l1_ratio=1).fit(X, y)
    except ValueError as error:
        refusal = str(error)
    else:
        assert_allclose(
            model.coef_, cs233ref.logistic_regression(X, y, 1, l1_ratio=1)[0], atol=0.01
        )
        return
    assert abs(far) > 1e6
    assert "Row 4 of X is so far" in refusal


@both_forms
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "settings", [{"penalty": "l1"}, {"multi_class": "crammer_singer"}], ids=str
)
def test_the_other_linear_svms_reach_liblinears_optimum(form, n_classes, settings):
    (X, y), weights = classes(90, 4, n_classes), np.resize([1, 2, 1], 90)
    settings = {"C": 0.3, "tol": 1e-9, "max_iter": 10**5, "intercept_scaling": 2, **settings}
    with quietly():
        expected = sklearn.svm.LinearSVC(**settings, random_state=0).fit(
            X.repeat(weights, 0), y.repeat(weights)
        )
    model = LinearSVC(**settings).fit(form(X), y, weights)
    assert_allclose(model.coef_, expected.coef_, atol=2e-4)
    assert_allclose(model.intercept_, expected.intercept_, atol=2e-4)


@both_forms
@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss"])
def test_cross_validation_equals_a_grid_search(form, scoring):
    (X, y), Cs, ratios = classes(90, 5), [0.02, 3, 0.3], [0, 0.7]
    model = LogisticRegressionCV(Cs=Cs, l1_ratios=ratios, scoring=scoring, tol=1e-12, cv=3)
    model.set_params(use_legacy_attributes=False).fit(form(X), y)
    grid = {"C": Cs, "l1_ratio": ratios}
    search = GridSearchCV(LogisticRegression(tol=1e-12), grid, scoring=scoring, cv=3).fit(X, y)
    assert_allclose(
        model.scores_.mean(axis=0).T.ravel(), search.cv_results_["mean_test_score"], 1e-5
    )
    assert {"C": model.C_, "l1_ratio": model.l1_ratio_} == search.best_params_
    assert_allclose(model.coef_, search.best_estimator_.coef_, atol=1e-5)


@pytest.mark.parametrize("seed", [25, 35])
def test_a_weight_whose_rows_have_lost_their_curvature_can_still_leave(seed, recwarn):
    rng = np.random.default_rng(seed)
    shape = 150, int(rng.choice([40, 70]))
    X = rng.normal(size=shape) * (rng.random(shape) < 0.05)
    y = (X @ rng.normal(size=(shape[1], 3)) + rng.normal(size=(150, 3))).argmax(axis=1)
    model = LogisticRegression(C=1e5 if seed == 25 else 1e3, l1_ratio=1)
    assert model.fit(X, y, 10 ** rng.uniform(-3, 3, 150)).n_iter_[0] < model.max_iter
    assert not recwarn.list


def test_many_sparse_weights_in_use_get_their_joint_step(recwarn):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, 600)) * (rng.random((2500, 600)) < 0.01)
    X[:, 3] = rng.normal(size=2500) + 5
    y = ((X - X.mean(axis=0)) @ rng.normal(size=(600, 5)) + rng.normal(size=(2500, 5))).argmax(1)
    model = LogisticRegression(l1_ratio=1).fit(
        scipy.sparse.csr_array(X), y, rng.integers(0, 3, 2500)
    )
    assert model.n_iter_[0] < 30
    assert not recwarn.list
