import itertools
import warnings
from collections import Counter

import numpy as np
import pytest
import scipy.sparse
import sklearn.linear_model
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning

import cs233ref
import inputs
from cs233fast import Perceptron
from cs233fast._kernels.perceptron import epochs, primal, separability
from support import assert_agrees, balanced_by_weight, signs_by_problem, visiting_orders

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]


def assert_equals_reference(model, X, y, weights):
    options = {
        name: getattr(model, name) for name in ("eta0", "fit_intercept", "average", "pocket")
    } | {"sample_weight": weights}
    for p, signs in enumerate(signs_by_problem(model, y)):
        ran, reason = model.mistakes_per_epoch_[p].tolist(), model.stop_reason_[p]
        orders = visiting_orders(model, np.flatnonzero(weights))
        options["orders"] = list(itertools.islice(orders, model.max_iter))
        problem, mistakes = (X, np.array(signs), model.max_iter), ran
        if reason == "cycle":  # the reference goes on repeating it
            mistakes = ran + cs233ref.perceptron(*problem, **options)[2][len(ran) :]
        result = model.coef_[p], model.intercept_[p], mistakes
        assert_agrees("perceptron", result, *problem, within=0, **options)
        assert (reason == "converged") == (mistakes[-1] == 0)
        assert model.n_mistakes_[p] == sum(ran)


@pytest.mark.parametrize("variant", [{}, {"average": True}, {"pocket": True}], ids=str)
@given(inputs.labelled_rows(), st.booleans(), st.booleans(), st.booleans(), st.integers(1, 12))
def test_weights_equal_the_reference(variant, problem, shuffle, intercept, weighted, max_iter):
    X, y = problem
    weights = np.resize([0.3, 0, 1, 2.5] if weighted else [1.0], len(X))
    model = Perceptron(
        shuffle=shuffle, fit_intercept=intercept, max_iter=max_iter, eta0=0.7**weighted, **variant
    )
    assert_equals_reference(model.fit(X, y, sample_weight=weights), X, y, weights)


@pytest.mark.parametrize("form", [np.asarray, np.float32, scipy.sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3, 11])
@pytest.mark.parametrize("width", [1, 12, 300])
def test_lanes_and_the_filter_both_equal_the_reference(width, n_classes, form):
    """Short rows and many classes take the lanes, and hand over as the classes converge."""
    rng = np.random.default_rng(width)
    X, y = rng.integers(-9, 10, (60, width)) / np.float32(7), np.arange(60) % n_classes
    X = (X * (rng.random(X.shape) < 0.7)).astype(np.float32).astype(float)
    weights = np.resize([0.3, 0, 1, 2.5, 1], len(X))
    model = Perceptron(max_iter=12, eta0=0.7, tol=None).fit(form(X), y, sample_weight=weights)
    assert_equals_reference(model, X, y, weights)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_inseparable_classes_stop_together(n_jobs):
    X, y = load_digits(return_X_y=True)
    X = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-9)
    model = Perceptron(n_jobs=n_jobs).fit(X, y)
    assert model.n_iter_ == 16
    assert model.stop_reason_[[0, 8]].tolist() == ["converged", "inseparable"]
    with pytest.warns(ConvergenceWarning):
        plain = Perceptron(tol=None, max_iter=16).fit(X, y)
    assert_array_equal(model.coef_, plain.coef_)


@pytest.mark.parametrize(
    "settings", [{"tol": None}, {"shuffle": False}, {"average": True}, {"pocket": True}], ids=str
)
def test_only_the_plain_default_gives_up(settings):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 3)), rng.integers(0, 2, 2000)
    assert Perceptron(max_iter=200).fit(X, y).stop_reason_ == "inseparable"
    assert Perceptron(max_iter=200, **settings).fit(X, y).stop_reason_ != "inseparable"


SEPARABLE = {
    "offset": lambda X: X + 30,
    "tiny": lambda X: X * 1e-120,
    "subnormal": lambda X: X * 1e-315,
    "heavy tails": lambda X: np.exp(2 * X),
    "a long row": lambda X: np.vstack([1e9 * X[:1], X[1:]]),
    "units": lambda X: X * 10.0 ** np.arange(-3, 3 * X.shape[1] - 3, 3),
    "sparse": lambda X: scipy.sparse.csr_array((X > -0.5) * (X + 9)),
}


@pytest.mark.parametrize("kind", SEPARABLE)
def test_separable_rows_are_never_given_up(kind, monkeypatch):
    monkeypatch.setattr(separability, "_LEVEL", 0)  # so that it always looks
    n_slow = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = SEPARABLE[kind](rng.normal(size=(2000, 2 + seed % 3)))
        scores = X @ (rng.normal(size=X.shape[1]) / abs(X[1:]).mean(axis=0).clip(1e-300))
        model = Perceptron(max_iter=300).fit(X, scores > np.quantile(scores, 0.7))
        assert model.stop_reason_ != "inseparable"
        n_slow += model.n_iter_ > 64
    assert n_slow


def test_rows_of_weight_zero_and_the_intercept_count_in_a_proof():
    X = np.random.default_rng(0).normal(size=(3000, 3)) + 20
    y, spoilt = X[:, 0] > 20, np.arange(3000) % 10 == 0
    assert Perceptron(max_iter=99).fit(X, y ^ spoilt).stop_reason_ == "inseparable"
    assert (
        Perceptron(max_iter=99).fit(X, y ^ spoilt, sample_weight=~spoilt).stop_reason_ == "max_iter"
    )
    assert Perceptron(max_iter=99, fit_intercept=False).fit(X, y).stop_reason_ == "inseparable"


def test_equal_rows_with_other_labels_stop_wide_sparse_training():
    X = scipy.sparse.random(3000, 20_000, 1e-3, "csr", random_state=np.random.default_rng(0))
    y = np.arange(3000) % 2
    assert Perceptron().fit(X, y).stop_reason_ == "converged"
    model = Perceptron().fit(scipy.sparse.vstack([X, X[:20]]), np.r_[y, 1 - y[:20]])
    assert model.stop_reason_ == "inseparable"


@pytest.mark.parametrize("variant", [{}, {"average": True}, {"pocket": True}], ids=str)
def test_the_bits_do_not_depend_on_threads_or_where_kernels_return(variant, monkeypatch):
    X, y = load_digits(return_X_y=True)
    expected = Perceptron(max_iter=7, n_jobs=1, **variant).fit(X / 7, y)
    monkeypatch.setattr(primal, "_CALL_WORK", 100_000)
    monkeypatch.setattr(epochs, "_LOG_EPOCHS", 2)
    for n_jobs in (2, 10, 7):
        monkeypatch.setattr(primal, "_MOST_ROUNDED", X.size * 2 * (n_jobs != 7))
        model = Perceptron(max_iter=7, n_jobs=n_jobs, **variant).fit(X / 7, y)
        assert_array_equal(model.decision_function(X), expected.decision_function(X))
        assert_array_equal(model.n_mistakes_, expected.n_mistakes_)


@pytest.mark.parametrize("n_classes", [2, 10])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"eta0": 0.3, "fit_intercept": False},
        {"class_weight": "balanced"},
        {"class_weight": {0: 0.1, 1: 3}},
        {"tol": 1e-3, "max_iter": 100},
    ],
    ids=str,
)
def test_weights_equal_scikit_learns(n_classes, settings):
    X, y = load_digits(return_X_y=True)
    X, y, weights = X / 7, y % n_classes, np.resize([0.3, 0, 1], len(X))
    settings = {"shuffle": False, "tol": None, "max_iter": 15} | settings
    for sample_weight in (None, weights)[: 1 if settings["tol"] else 2]:
        ours = Perceptron(**settings).fit(X, y, sample_weight=sample_weight)
        theirs = sklearn.linear_model.Perceptron(**balanced_by_weight(settings, y, sample_weight))
        theirs.fit(X, y, sample_weight=sample_weight)
        assert_array_equal(ours.coef_, theirs.coef_)
        assert_array_equal(ours.intercept_, theirs.intercept_)
        assert (ours.n_iter_, ours.t_) == (theirs.n_iter_, theirs.t_)
        assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("max_iter", range(300, 310))
def test_a_cycle_ends_early_with_the_weights_of_a_full_run(max_iter):
    X, y = np.array([[5.0], [1], [4], [2], [7]]), np.array([1, 0, 0, 1, 1])
    with pytest.warns(ConvergenceWarning, match="repeats"):
        model = Perceptron(shuffle=False, max_iter=max_iter).fit(X, y)
    assert model.stop_reason_ == "cycle"
    assert model.n_iter_ < 100
    assert_equals_reference(model, X, y, np.ones(5))


def test_a_shuffled_run_proves_no_cycle():
    with pytest.warns(ConvergenceWarning, match="max_iter=50"):
        assert Perceptron(max_iter=50).fit(*XOR).stop_reason_ == "max_iter"


@pytest.mark.parametrize("seed", range(10))
def test_separable_data_ends_with_no_errors_and_no_warning(seed):
    X, y = np.arange(1.0, 7.0)[:, None], [0, 0, 0, 1, 1, 1]
    with warnings.catch_warnings(action="error"):
        model = Perceptron(max_iter=2000, random_state=seed).fit(X, y)
    assert model.stop_reason_ == "converged"
    assert model.score(X, y) == 1


def test_each_class_stops_for_its_own_reason():
    model = Perceptron(max_iter=50).fit(*load_iris(return_X_y=True))
    assert model.stop_reason_.tolist() == ["converged", "max_iter", "max_iter"]
    assert len(model.mistakes_per_epoch_[0]) < model.n_iter_ == 50


def test_every_order_is_about_equally_likely():
    orders = itertools.islice(visiting_orders(Perceptron(), range(3)), 6000)
    counts = Counter(map(tuple, orders))
    assert len(counts) == 6
    assert_allclose(list(counts.values()), 1000, rtol=0.12)


@pytest.mark.parametrize("variant", ["average", "pocket"])
def test_the_variants_beat_the_last_weights_on_noisy_labels(variant):
    rng = np.random.default_rng(0)
    X, y = inputs.separable(rng, 500, 5)
    y ^= rng.random(500) < 0.1
    plain, better = (Perceptron(max_iter=30, **{variant: on}).fit(X, y) for on in (False, True))
    assert better.score(X, y) > max(plain.score(X, y), 0.85)


@pytest.mark.parametrize("average", [False, True])
def test_partial_fits_add_up_to_an_epoch(average):
    X, y = load_iris(return_X_y=True)
    X, y = np.round(X * 10), np.array(["c", "a", "b"])[y]
    model = Perceptron(shuffle=False, average=average)
    for rows in np.split(np.arange(150), 5):  # some hold a single class
        model.partial_fit(X[rows], y[rows], classes=["a", "b", "c"])
    whole = Perceptron(shuffle=False, average=average, max_iter=1).fit(X, y)
    for name in ("coef_", "intercept_", "n_mistakes_", "t_"):
        assert_array_equal(getattr(model, name), getattr(whole, name))


def test_an_average_runs_to_max_iter_as_in_scikit_learn():
    X, y = load_iris(return_X_y=True)
    settings = {"average": True, "shuffle": False, "tol": None, "max_iter": 30, "eta0": 1}
    theirs = sklearn.linear_model.SGDClassifier(
        "perceptron", penalty=None, learning_rate="constant", **settings
    )
    assert_allclose(Perceptron(**settings).fit(X, y).coef_, theirs.fit(X, y).coef_)


def test_rows_of_weight_zero_do_not_dilute_the_loss():
    X, y = load_digits(return_X_y=True)
    model, counted = Perceptron(shuffle=False, tol=5), np.arange(len(y)) < 300
    assert_array_equal(
        model.fit(X, y, sample_weight=counted).coef_, model.fit(X[:300], y[:300]).coef_
    )


def test_training_resumes_from_a_warm_start_or_given_weights():
    X, y = load_digits(return_X_y=True)
    first = Perceptron(shuffle=False, max_iter=2, warm_start=True).fit(X, y)
    given = Perceptron(shuffle=False, max_iter=2).fit(X, y, first.coef_, first.intercept_)
    whole = Perceptron(shuffle=False, max_iter=4).fit(X, y)
    assert_array_equal(first.fit(X, y).coef_, whole.coef_)
    assert_array_equal(given.coef_, whole.coef_)


def test_a_score_has_the_sign_of_the_deciding_formula():
    X = inputs.near_ties(np.random.default_rng(0), 2000, 9)
    model = Perceptron(max_iter=1).fit(X, np.arange(2000) % 2)
    model.coef_, model.intercept_ = np.full((1, 9), 0.3), 0.0
    scores = [cs233ref.dot(model.coef_[0], x) for x in X]
    assert_array_equal(np.sign(model.decision_function(X)), np.sign(scores))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Perceptron(penalty="l0").fit(*XOR), "penalty must be one of"),
        (lambda: Perceptron(early_stopping=True).fit(*XOR), "early_stopping"),
        (lambda: Perceptron(average=True, pocket=True).fit(*XOR), "only one"),
        (lambda: Perceptron(eta0=0).fit(*XOR), "eta0"),
        (lambda: Perceptron().fit(XOR[0], [1] * 4), "1 class"),
        (lambda: Perceptron().fit(*XOR, coef_init=[1, 2, 3]), "coef_init must have shape"),
        (lambda: Perceptron(eta0=1e100).fit([[1e150], [1e149]], [0, 1]), "overflow"),
        (lambda: Perceptron().partial_fit(*XOR), "classes must be passed"),
        (lambda: Perceptron().partial_fit(*XOR, classes=[0, 2]), r"not among the classes: \[1\]"),
        (lambda: Perceptron().fit(*XOR).partial_fit(*XOR, classes=[0, 1, 2]), "not the same"),
        (lambda: Perceptron(pocket=True).partial_fit(*XOR, classes=[0, 1]), "pocket"),
        (lambda: Perceptron(warm_start=True).fit(*XOR).fit(XOR[0], [0, 1, 2, 0]), "warm_start"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("placeholder", [-1e9, -1e15, -3e38])
def test_a_placeholder_in_most_rows_is_no_proof_of_inseparability(placeholder):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(500, 3))
        X[rng.random(500) < 0.6, 0] = placeholder
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            assert Perceptron().fit(X, X.sum(axis=1) > 0).stop_reason_ != "inseparable"


def test_sparse_rows_give_up_when_dense_ones_do():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(900, 120)) * (rng.random((900, 120)) < 0.4), rng.integers(0, 2, 900)
    dense, sparse = (Perceptron().fit(rows, y) for rows in (X, scipy.sparse.csr_array(X)))
    assert dense.stop_reason_ == "inseparable"
    assert_array_equal(sparse.coef_, dense.coef_)
