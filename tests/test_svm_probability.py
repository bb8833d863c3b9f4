"""SVC's probabilities rise with its scores, and follow the weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import log_loss

from cs233fast import SVC
from estimators import classes


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("C", [1e-6, 1e-3, 0.1, 10])
@pytest.mark.parametrize("n_rows", [2, 3, 7, 24, 103])
def test_they_keep_the_order_of_the_scores(kernel, C, n_rows):
    for seed in range(4):
        X, y = classes(n_rows, 2, 2, seed)
        y = np.random.default_rng(seed).permutation(y) if seed == 3 else y
        model = SVC(kernel=kernel, C=C, probability=True, random_state=seed).fit(X, y)
        queries = classes(200, 2, 2, seed)[0]
        rising = model.predict_proba(queries)[np.argsort(model.decision_function(queries)), 1]
        assert (np.diff(rising) >= 0).all()
        assert rising[-1] > rising[0]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("n_each", "C"), [(3, 0.1), (12, 0.01), (52, 0.001)])
def test_a_small_c_still_tells_distant_classes_apart(n_classes, n_each, C):
    y = np.arange(n_each * n_classes) % n_classes
    X = np.eye(3)[y] + 0.05 * np.random.default_rng(0).normal(size=(len(y), 3))
    own = (
        SVC(C=C, probability=True, random_state=0).fit(X, y).predict_proba(X)[np.arange(len(y)), y]
    )
    assert own.min() > (0.5 if n_each < 10 else 0.75)


@pytest.mark.parametrize("scale", [1, 1e-3, 100])
def test_a_table_of_counts_calibrates_to_its_shares(scale):
    X, y = np.tile([[-1.0], [-1], [1], [1]], (50, 1)), np.tile([0, 1], 100)
    model = SVC(kernel="linear", C=1 / scale, probability=True, random_state=0)
    model.fit(X, y, sample_weight=scale * np.tile([9, 1, 2, 8], 50))
    assert_allclose(model.predict_proba([[-1], [1]])[:, 1], [0.1, 0.8], atol=0.02)


def test_one_far_row_does_not_flatten_them():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 1))
    y = rng.random(400) < expit(3 * X[:, 0])
    model, queries = SVC(kernel="linear", probability=True, random_state=0), [[-1], [0], [1]]
    expected = model.fit(X, y).predict_proba(queries)
    assert_allclose(model.fit([*X, [1e6]], [*y, True]).predict_proba(queries), expected, atol=0.03)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("seed", range(6))
def test_mostly_equal_rows_do_not_make_them_overconfident(kernel, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3000, 1)) * (rng.random((3000, 1)) < 0.3)
    y = rng.random(3000) < expit(2 * X[:, 0])
    model = SVC(kernel=kernel, probability=True, random_state=0).fit(X[:1000], y[:1000])
    assert log_loss(y[1000:], model.predict_proba(X[1000:])) < 0.7  # a coin has 0.693


def test_rows_of_almost_no_weight_change_almost_nothing():
    X, y = classes(200, 2, 2)
    crowd = X.mean(axis=0) + 0.01 * np.random.default_rng(0).normal(size=(600, 2))
    model = SVC(kernel="linear", probability=True, random_state=0)
    expected = model.fit(X, y).predict_proba(X)
    model.fit([*X, *crowd], np.resize(y, 800), sample_weight=np.repeat([1, 1e-12], [200, 600]))
    assert_allclose(model.predict_proba(X), expected, atol=0.05)
