"""The networks against the reference, step for step, and both against finite differences."""

import itertools
import math

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import cs233ref
from cs233fast import CNNClassifier, MLPClassifier, MLPRegressor
from cs233fast._kernels.neural_network import engine, unpacked
from cs233ref.backpropagation import Architecture, backpropagate, forward_pass
from cs233ref.neural_network import SGD, Adam, train_network

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ACTIVATIONS = ["identity", "logistic", "tanh", "relu"]
TOLERANCE = {"rtol": 1e-9, "atol": 1e-10}  # the one that the manual states


def problem(kind, n_rows, shape, seed=0):
    """Return X, y as the estimator takes it, and y as the reference does."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, *shape))
    if kind == "softmax":
        y = np.arange(n_rows) % 5
        return X, y, np.eye(5)[y]
    Y = {
        "binary": np.arange(n_rows)[:, None] % 2,
        "multilabel": rng.integers(0, 2, (n_rows, 9)),
        "squared_error": rng.normal(size=(n_rows, 3)),
        "poisson": rng.poisson(1.5, (n_rows, 2)),
    }[kind]
    return X, Y.squeeze(), Y


def mlp(kind, **settings):
    is_regression = kind in ("squared_error", "poisson")
    return MLPRegressor(kind, **settings) if is_regression else MLPClassifier(**settings)


def as_layers(coefs, intercepts):
    pairs = zip(coefs, intercepts, strict=True)
    return [np.vstack([coef.reshape(-1, len(biases)), biases]) for coef, biases in pairs]


def architecture_of(model):
    n_convolutions = sum(coef.ndim == 4 for coef in model.coefs_)
    shape = getattr(model, "image_shape_", (1, 1, 1))
    return Architecture(model.activation, model.out_activation_, shape, n_convolutions)


def first_layers(model, random):
    layers = []
    for coef in model.coefs_:
        factor = 2 if model.activation == "logistic" and coef.ndim == 2 else 6
        bound = math.sqrt(factor / (coef[..., 0].size + coef[..., 0, :].size))
        layers.append(random.uniform(-bound, bound, (coef[..., 0].size + 1, coef.shape[-1])))
    return layers


def split_mix(seed, number):
    bits = (seed + (number + 1) * 0x9E3779B97F4A7C15) % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> shift) * factor % 2**64
    return bits ^ bits >> 31


def dropout_masks(model, seed, visit):
    masks = []
    for number, coef in enumerate(model.coefs_):
        if number and coef.ndim == 2:
            key = split_mix(split_mix(seed, visit), number)
            draws = np.array([(split_mix(key, j) >> 11) / 2**53 for j in range(len(coef))])
            masks.append(((draws >= model.dropout) / (1 - model.dropout)).tolist())
        else:
            height, width, _ = getattr(model, "image_shape_", (1, 1, 1))
            n_pixels = -(-height // 2**number) * -(-width // 2**number)
            masks.append([1.0] * n_pixels * coef.shape[-2])
    return masks


def assert_follows_the_reference(model, X, y, Y, weights=None, tolerance=TOLERANCE):
    model.set_params(random_state=3).fit(X, y, sample_weight=weights)
    X = (X.toarray() if scipy.sparse.issparse(X) else X).reshape(len(Y), -1)
    random, order, size = np.random.RandomState(3), np.arange(len(X)), model.batch_size
    start = first_layers(model, random)
    seed = int(random.randint(2**63, dtype=np.int64)) if model.dropout else 0
    batches, rates, masks, visits = [], [], [], itertools.count()
    for epoch in range(model.max_iter):
        order = order[random.permutation(len(X))] if model.shuffle else order
        batches += (new := [order[i : i + size] for i in range(0, len(X), size)])
        decay = (epoch * len(X) + 1) ** model.power_t if model.learning_rate == "invscaling" else 1
        rates += [model.learning_rate_init / decay] * len(new)
    if model.dropout:
        masks = [[dropout_masks(model, seed, next(visits)) for _ in batch] for batch in batches]
    optimiser = SGD(rates, model.momentum, model.nesterovs_momentum)
    if model.solver == "adam":
        optimiser = Adam(rates[0], model.beta_1, model.beta_2, model.epsilon)
    architecture = architecture_of(model)
    layers, losses = train_network(
        X.tolist(), Y.tolist(), start, architecture, batches, optimiser, model.alpha, weights, masks
    )
    for found, expected in zip(as_layers(model.coefs_, model.intercepts_), layers, strict=True):
        assert_allclose(found, expected, **tolerance)
    if model.out_activation_ != "identity":  # whose loss is reported as a mean over the outputs
        curve = np.multiply(losses, [*map(len, batches)]).reshape(model.max_iter, -1).sum(axis=1)
        assert_allclose(model.loss_curve_, curve / len(X), **tolerance)
    return layers


@pytest.mark.parametrize("kind", ["softmax", "binary", "multilabel", "squared_error", "poisson"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_adam_follows_the_reference(kind, activation):
    settings = {"max_iter": 3, "batch_size": 10, "alpha": 0.3, "learning_rate_init": 0.01}
    model = mlp(kind, hidden_layer_sizes=(7, 3), activation=activation, **settings)
    weights = np.random.default_rng(1).uniform(0.2, 3, 23) if activation != "relu" else None
    assert_follows_the_reference(model, *problem(kind, 23, (5,)), weights)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"nesterovs_momentum": False, "momentum": 0.5},
        {"momentum": 0, "shuffle": False},
        {"learning_rate": "invscaling", "power_t": 0.3},
    ],
)
def test_sgd_follows_the_reference(settings):
    model = MLPClassifier((6,), solver="sgd", max_iter=4, batch_size=7, learning_rate_init=0.1)
    assert_follows_the_reference(model.set_params(**settings), *problem("softmax", 20, (3,)))


@pytest.mark.parametrize(
    ("n_columns", "hidden"),
    [(1, ()), (1, (1,)), (49, (17,)), (8, (33, 50)), (300, (4,)), (2, (270, 3)), (16, (16, 32, 8))],
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_awkward_widths_follow_the_reference(n_columns, hidden, dtype):
    X, y, Y = problem("softmax", 13, (n_columns,))
    model = MLPClassifier(
        hidden, "tanh", solver="sgd", max_iter=2, batch_size=9, learning_rate_init=0.1
    )
    tolerance = TOLERANCE if dtype == np.float64 else {"rtol": 1e-4, "atol": 1e-5}
    layers = assert_follows_the_reference(model, X := X.astype(dtype), y, Y, None, tolerance)
    scores = [forward_pass(x, layers, architecture_of(model))[-1].outputs for x in X]
    assert_allclose(model.predict_proba(X), [*map(cs233ref.softmax, scores)], **tolerance)
    assert {each.dtype for each in (*model.coefs_, model.predict_proba(X))} == {np.dtype(dtype)}


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_a_batch_in_pieces_follows_the_reference(solver):
    model = MLPClassifier((4,), solver=solver, max_iter=2, batch_size=600, alpha=1.0)
    weights = np.random.default_rng(0).uniform(0.5, 2, 700)
    assert_follows_the_reference(model, *problem("softmax", 700, (2,)), weights)


@pytest.mark.parametrize(
    ("n_columns", "hidden"), [(7, (3,)), (2000, (9,)), (30, (37, 2)), (30, ())]
)
def test_sparse_rows_follow_the_reference(n_columns, hidden):
    X, y, Y = problem("softmax", 14, (n_columns,))
    X[np.abs(X) < 1.2] = X[3] = 0
    model = MLPClassifier(hidden, max_iter=2, batch_size=8)
    assert_follows_the_reference(model, sparse := scipy.sparse.csr_array(X), y, Y)
    for rows in (slice(None), slice(3, 4), slice(2)):
        assert_allclose(model.predict_proba(sparse[rows]), model.predict_proba(X[rows]), rtol=1e-12)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_dropout_follows_the_reference(activation):
    model = MLPClassifier((9, 6), activation, dropout=0.3, max_iter=2, batch_size=8)
    assert_follows_the_reference(model, *problem("softmax", 15, (4,)))


@pytest.mark.parametrize(
    ("shape", "channels", "size", "hidden", "settings"),
    [
        ((6, 6), (3, 4), 3, (5,), {}),
        ((7, 5, 3), (5, 2), 3, (), {"activation": "tanh"}),
        ((5, 8, 2), (2, 3), 2, (4,), {"dropout": 0.4, "activation": "logistic"}),
        ((3, 3), (6, 3), 5, (3,), {}),
        ((1, 1), (2, 2, 2), 3, (2,), {}),
        ((1, 29), (4,), 4, (), {"solver": "sgd", "learning_rate_init": 0.1}),
        ((4, 3, 2), (19, 35), 1, (), {}),
        ((4, 4), (17, 9), 3, (), {}),
        ((9, 9), (2, 2, 3), 3, (), {}),
    ],
)
def test_convolutions_follow_the_reference(shape, channels, size, hidden, settings):
    model = CNNClassifier(channels, size, hidden, max_iter=2, batch_size=9, alpha=0.1, **settings)
    X, y, Y = problem("softmax", 11, shape)
    layers = assert_follows_the_reference(model, X, y, Y)
    traces = [forward_pass(x.ravel(), layers, architecture_of(model)) for x in X]
    expected = [cs233ref.softmax(each[-1].outputs) for each in traces]
    assert_allclose(model.predict_proba(X), expected, **TOLERANCE)


@pytest.mark.parametrize("channels", [(6, 16), (19, 35), (33, 3)])
def test_convolutions_in_float32_follow_those_in_float64(channels):
    X, y, _ = problem("softmax", 300, (7, 6, 2))
    settings = {"solver": "sgd", "max_iter": 2, "batch_size": 290, "learning_rate_init": 0.05}
    single, double = (
        CNNClassifier(channels, 3, (20,), random_state=0, **settings).fit(X.astype(dtype), y)
        for dtype in (np.float32, np.float64)
    )
    for found, expected in zip(single.coefs_, double.coefs_, strict=True):
        assert found.dtype == np.float32
        assert_allclose(found, expected, atol=2e-6)


def test_pooling_sends_the_gradient_to_the_first_largest_value():
    """The filter sees only its centre, so four pixels tie, and their neighbours tell which won."""
    X = np.zeros((2, 2, 2, 2))
    X[..., 0], X[..., 1] = 1, [[10, 20], [30, 40]]
    model = CNNClassifier(1, 1, (), solver="sgd", momentum=0, alpha=0, learning_rate_init=1.0)
    model.coefs_ = [np.array([1.0, 0]).reshape(1, 1, 2, 1), np.ones((1, 1))]
    model.intercepts_ = [np.zeros(1), -np.ones(1)]
    model.partial_fit(X, [1, 1], classes=[0, 1])
    assert_allclose(model.coefs_[0].ravel(), [1.5, 5])


@pytest.mark.parametrize(
    ("kind", "shape", "activation"),
    [
        *zip(
            ["softmax", "multilabel", "squared_error", "poisson"],
            [(3,)] * 4,
            ACTIVATIONS,
            strict=True,
        ),
        ("softmax", (5, 3, 2), "tanh"),
    ],
)
def test_gradients_equal_finite_differences(kind, shape, activation):
    """One plain step of length 1 subtracts the gradient, and reports the loss before it."""
    X, y, Y = problem(kind, 10, shape)
    weights = np.linspace(0.5, 2, 10)
    model = CNNClassifier((2, 2), 2) if len(shape) > 1 else mlp(kind)
    model.set_params(hidden_layer_sizes=(4,), activation=activation, alpha=0.2, max_iter=1)
    model.set_params(random_state=0).fit(X, y)
    model.set_params(solver="sgd", momentum=0, learning_rate_init=1.0, warm_start=True)
    start, architecture = as_layers(model.coefs_, model.intercepts_), architecture_of(model)
    stepped = as_layers(model.fit(X, y, sample_weight=weights).coefs_, model.intercepts_)

    def reference():
        return backpropagate(X.reshape(10, -1), Y, start, architecture, 0.2, weights)

    for layer, after, gradient in zip(start, stepped, reference()[1], strict=True):
        slopes = np.empty(layer.shape)
        for index, weight in np.ndenumerate(layer.copy()):
            losses = []
            for layer[index] in (weight + 1e-6, weight - 1e-6):
                losses.append(reference()[0])
            layer[index], slopes[index] = weight, (losses[0] - losses[1]) / 2e-6
        assert_allclose(gradient, slopes, atol=1e-7)
        assert_allclose(layer - after, slopes, atol=1e-7)


@pytest.mark.parametrize("kind", ["softmax", "binary", "squared_error", "poisson"])
def test_lbfgs_reaches_a_stationary_point_of_the_reference(kind):
    X, y, Y = problem(kind, 300, (2,))
    model = mlp(kind, hidden_layer_sizes=(3,), activation="tanh", solver="lbfgs", alpha=3.0)
    model.set_params(tol=1e-6, max_iter=2000, random_state=0).fit(X, y)
    layers = as_layers(model.coefs_, model.intercepts_)
    _, gradients = backpropagate(X, Y, layers, architecture_of(model), model.alpha)
    assert max(np.abs(each).max() for each in gradients) < 1e-4


@pytest.fixture
def eager_threads(monkeypatch):
    monkeypatch.setattr(engine, "_THREAD_PRODUCTS", 1)
    monkeypatch.setattr(engine, "_CALL_PRODUCTS_PER_THREAD", 1)


@pytest.mark.usefixtures("eager_threads")
@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (MLPClassifier((70, 40), batch_size=50, dropout=0.2), (110,)),
        (MLPClassifier((70,), batch_size=300, solver="sgd", early_stopping=True), (110,)),
        (MLPClassifier((40,), solver="lbfgs"), (60,)),
        (CNNClassifier((5, 40), batch_size=45), (7, 7)),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_number_of_threads_gives_the_same_bits(model, shape, dtype):
    X, y, _ = problem("softmax", 400, shape)
    X, results = X.astype(dtype), []
    for n_jobs in (1, 2, 3, 7):
        model.set_params(n_jobs=n_jobs, max_iter=3, random_state=0).fit(X, y)
        results.append([*model.coefs_, *model.intercepts_, model.loss_, model.predict_proba(X)])
    for result in results[1:]:
        for found, expected in zip(result, results[0], strict=True):
            assert_array_equal(found, expected)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_packed_and_unpacked_weights_predict_the_same_bits(activation, dtype, monkeypatch):
    X, y, _ = problem("softmax", 300, (270,))
    X, found = np.maximum(X, 0).astype(dtype), []
    model = MLPClassifier((150, 3, 17), activation, max_iter=1, random_state=0).fit(X, y)
    for is_unpacked in (False, True):
        monkeypatch.setattr(unpacked, "is_faster", lambda *_, answer=is_unpacked: answer)
        found += [model.predict_proba(rows) for rows in (X, scipy.sparse.csr_array(X))]
    for each in found[1:]:
        assert_array_equal(each, found[0])


def test_an_epoch_in_many_calls_has_the_same_bits(monkeypatch):
    X, y, _ = problem("softmax", 700, (6,))
    model = MLPClassifier((9,), batch_size=300, dropout=0.5, max_iter=2, random_state=0)
    expected = model.fit(X, y).predict_proba(X), model.loss_curve_
    monkeypatch.setattr(engine, "_CALL_PRODUCTS", 1)
    assert_array_equal(model.fit(X, y).predict_proba(X), expected[0])
    assert model.loss_curve_ == expected[1]


def test_subnormal_numbers_are_flushed_only_inside_the_kernels():
    MLPRegressor(max_iter=1).fit([[1.0], [2.0]], [1, 2])
    assert np.float64(1e-308) / np.float64(1e5) > 0
