"""A weight of 2 is the row twice, and a weight of 0 is no row, in all that comes from the data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from estimators import answers, classes, make

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

REPEATING = {
    "SVC": {"tol": 1e-9},
    "LinearSVC": {"tol": 1e-9},
    "LogisticRegression": {"tol": 1e-12},
    "RidgeClassifier": {},
    "Ridge": {"positive": True},
    "LinearRegression": {},
    "KernelRidge-rbf": {"gamma": "scale"},
    "AdaBoostClassifier": {"n_estimators": 4},
}
OTHERS = {
    "Perceptron": {"shuffle": False, "average": True},
    "KNeighborsClassifier": {},
    "KMeans": {"init": np.eye(2, 4)},
}


def balanced(name):
    model = make(name, **{**REPEATING, **OTHERS}[name])
    return model.set_params(class_weight="balanced") if hasattr(model, "class_weight") else model


def assert_close(actual, expected):
    for method, values in expected.items():
        assert_allclose(actual[method], values, atol=1e-6, err_msg=method)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", REPEATING)
def test_whole_weights_are_repeated_rows(name, n_classes):
    X, y = classes(n_classes=n_classes)
    counts = np.random.default_rng(0).integers(0, 3, len(y)) + 4 * (y == 0)
    repeated = balanced(name).fit(X.repeat(counts, axis=0), y.repeat(counts))
    weighted = balanced(name).fit(X, y, sample_weight=counts)
    assert_close(answers(weighted, X), answers(repeated, X))


@pytest.mark.parametrize("placeholder", [999_999, 1e150])
@pytest.mark.parametrize("name", {**REPEATING, **OTHERS})
def test_rows_of_weight_zero_change_nothing(name, placeholder):
    X, y = classes()
    padded, labels = np.r_[np.full((70, 4), placeholder), X], np.r_[np.zeros(70, int), y]
    masked = balanced(name).fit(padded, labels, sample_weight=np.arange(130) >= 70)
    actual, expected = answers(masked, X), answers(balanced(name).fit(X, y), X)
    expected.pop("kneighbors", None)  # it numbers the rows as given
    assert_close(actual, expected)


@pytest.mark.parametrize("name", ["LinearSVC", "RidgeClassifier", "Perceptron"])
@pytest.mark.parametrize("n_classes", [2, 6])
def test_a_class_with_no_weight_is_never_predicted(name, n_classes):
    X, y = classes(n_classes=n_classes)
    queries = 30 * np.random.default_rng(0).normal(size=(500, 4))
    model = make(name, fit_intercept=False).fit(X + 1, y, sample_weight=y != 0)
    assert 0 not in model.predict(queries)
    assert 0 in model.fit(X + 1, y).predict(queries)


def test_boosting_does_not_count_a_class_with_no_weight():
    X, y = classes()
    masked = make("AdaBoostClassifier").fit(X, y, sample_weight=y != 0)
    dropped = make("AdaBoostClassifier").fit(X[y != 0], y[y != 0])
    assert_allclose(masked.estimator_weights_, dropped.estimator_weights_)
    assert_array_equal(masked.predict(X), dropped.predict(X))


def test_the_perceptron_balances_the_total_weights():
    X, y = classes(n_classes=2)
    weights = 1.0 + 2 * y
    by_hand = make("Perceptron", class_weight={0: 2, 1: 2 / 3}).fit(X, y, sample_weight=weights)
    model = make("Perceptron", class_weight="balanced").fit(X, y, sample_weight=weights)
    assert_allclose(model.coef_, by_hand.coef_)
