"""The networks as estimators: beside scikit-learn's, and in what they add to it."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.neural_network as theirs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from cs233fast import CNNClassifier, MLPClassifier, MLPRegressor
from cs233fast import neural_network as ours
from cs233fast._kernels.neural_network import engine
from cs233fast._validation import tables
from estimators import classes, make
from support import peak_of

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = classes(150, 6)
TARGETS = {
    "classes": ("MLPClassifier", np.array(["a", "b", "c"])[y]),
    "two classes": ("MLPClassifier", y > 0),
    "labels": ("MLPClassifier", (X[:, :3] > 0).astype(int)),
    "one value": ("MLPRegressor", X[:, 0] + y),
    "values": ("MLPRegressor", X[:, :2] ** 2),
}
ATTRIBUTES = "loss_ loss_curve_ best_loss_ validation_scores_ best_validation_score_ n_iter_ t_"


def both(name, **settings):
    settings = {"hidden_layer_sizes": (8, 5), "random_state": 1, "batch_size": 32, **settings}
    return getattr(ours, name)(**settings), getattr(theirs, name)(**settings)


def assert_same_model(mine, other):
    public = {name for name in vars(other) if name.endswith("_") and not name.startswith("_")}
    assert public == {name for name in vars(mine) if name.endswith("_")}
    assert mine.out_activation_ == other.out_activation_
    for name in public & {*ATTRIBUTES.split(), "n_layers_", "n_outputs_"}:
        found, expected = (np.array(getattr(model, name), float) for model in (mine, other))
        assert_allclose(found, expected, rtol=1e-7, err_msg=name)  # None reads as NaN
    for pair in zip(mine.coefs_ + mine.intercepts_, other.coefs_ + other.intercepts_, strict=True):
        assert_allclose(*pair, atol=1e-7)
    method = "predict_proba" if hasattr(mine, "classes_") else "predict"
    assert_allclose(getattr(mine, method)(X), getattr(other, method)(X), atol=1e-7)
    assert method == "predict" or np.array_equal(mine.predict(X), other.predict(X))


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize(
    "settings",
    [
        {"tol": 0.01, "n_iter_no_change": 2, "learning_rate_init": 0.01},
        {"early_stopping": True, "validation_fraction": 0.3, "learning_rate_init": 0.01},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.02, "n_iter_no_change": 1},
        {"solver": "sgd", "learning_rate": "invscaling", "activation": "logistic", "max_iter": 5},
    ],
)
def test_a_seed_gives_scikit_learns_model(kind, settings):
    name, targets = TARGETS[kind]
    weights = np.resize([1, 0.3, 2, 5], len(X))
    models = both(name, **{"max_iter": 40, **settings})
    assert_same_model(*(model.fit(X, targets, sample_weight=weights) for model in models))


@pytest.mark.parametrize("kind", ["classes", "two classes", "labels", "one value"])
def test_lbfgs_takes_scikit_learns_steps(kind):
    name, targets = TARGETS[kind]
    models = both(name, solver="lbfgs", max_iter=8, activation="tanh")
    assert_same_model(*(model.fit(X, targets) for model in models))


@pytest.mark.parametrize("settings", [{}, {"solver": "sgd", "learning_rate": "invscaling"}])
def test_partial_fit_goes_on_as_scikit_learns_does_even_when_saved(settings):
    mine, other = both("MLPClassifier", **settings)
    for rows in (slice(70), y == 1, slice(40, None)):
        mine = pickle.loads(pickle.dumps(mine)).partial_fit(X[rows], y[rows], classes=[0, 1, 2])
        assert_same_model(mine, other.partial_fit(X[rows], y[rows], classes=[0, 1, 2]))


def test_partial_fit_takes_up_a_new_rate():
    model = MLPRegressor(solver="sgd", momentum=0, random_state=0).partial_fit(X, y)
    before = model.coefs_[0]
    model.set_params(learning_rate_init=1e-30).partial_fit(X, y)
    assert_array_equal(model.coefs_[0], before)


def test_a_warm_start_is_not_stopped_by_the_loss_of_other_targets():
    settings = {"learning_rate_init": 0.02, "max_iter": 2000, "warm_start": True, "random_state": 0}
    model, new = (MLPRegressor(hidden_layer_sizes=3, **settings) for _ in range(2))
    new.coefs_, new.intercepts_ = model.fit(X, 0 * y).coefs_, model.intercepts_
    assert_array_equal(model.fit(X, y + 5).predict(X), new.fit(X, y + 5).predict(X))
    assert model.n_iter_ > 50
    with pytest.raises(ValueError, match="fit it without warm_start"):
        model.set_params(hidden_layer_sizes=4).fit(X, y)


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPClassifier-lbfgs", "CNNClassifier"])
def test_class_weights_are_sample_weights_and_a_weight_of_zero_is_no_row(name):
    labels, weights = np.minimum(y + (X[:, 0] > 0), 2), np.resize([1.0, 0, 3, 2], len(X))
    totals, kept = np.bincount(labels, weights), weights > 0
    by_hand = (weights * (totals.sum() / (3 * totals))[labels])[kept]
    expected = make(name, early_stopping=True).fit(X[kept], labels[kept], sample_weight=by_hand)
    found = make(name, early_stopping=True, class_weight="balanced")
    found.fit(np.where(kept[:, None], X, 1e150), labels, sample_weight=weights)
    assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_with_no_weight_is_never_predicted(n_classes):
    model = make("MLPClassifier", max_iter=1, class_weight={0: 0}).fit(X, y % n_classes)
    assert 0 not in model.predict(30 * X)
    assert_allclose(model.predict_proba(X)[:, 1:].sum(axis=1), 1)


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (
            MLPRegressor(solver="sgd", learning_rate_init=5.0),
            (X, y),
            r"epoch \d+.*Lower learning_rate",
        ),
        (
            MLPRegressor(solver="sgd"),
            (X * 1e6, y),
            r"epoch \d+.*X has values as large as 5.*Standardise",
        ),
        (MLPRegressor(solver="sgd"), (X, y * 1e9), "y has values as large as 2e"),
        (MLPRegressor("poisson", solver="lbfgs"), (X * 1e6, y), "iteration 1.*X has"),
        (MLPClassifier(), (np.float32(X * 1e25), y), "X has values"),  # Adam's squares overflow
        (
            MLPClassifier(activation="tanh"),
            (np.float32(np.sign(X) * 3e38).repeat(50, 1), y),
            "X has",
        ),
        (
            CNNClassifier(solver="sgd", learning_rate_init=1e30),
            (np.float32(X[..., None]), y),
            "Lower",
        ),
    ],
)
def test_a_loss_that_is_not_finite_is_explained_and_changes_nothing(model, data, message):
    model.set_params(random_state=0)
    settings = model.get_params()
    model.set_params(learning_rate_init=1e-3, max_iter=1).fit(np.sign(data[0]), y)
    saved = pickle.dumps(model.set_params(**settings))
    with pytest.raises(ValueError, match=f"NaN or infinite.*{message}"):
        model.fit(*data)
    assert pickle.dumps(model) == saved


def test_a_prediction_that_overflows_is_refused():
    model = MLPRegressor("poisson", max_iter=1, random_state=0).fit(X, y)
    with pytest.raises(ValueError, match="output for row"):
        model.predict(np.r_[X, -X] * 1e9)


def test_log_probabilities_stay_finite():
    model = make("MLPClassifier").fit(X, y)
    assert (model.predict_proba(X * 1e4) == 0).any()
    assert np.isfinite(model.predict_log_proba(X * 1e4)).all()
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_stopping_short_is_reported_with_what_remains(solver):
    with pytest.warns(ConvergenceWarning, match=r"(loss|gradient) is \d"):
        MLPClassifier(solver=solver, max_iter=2).fit(X, y)


def test_the_bar_shows_the_loss(capsys):
    model = make("MLPClassifier", verbose=True, max_iter=3).fit(X, y)
    assert f"loss={model.loss_:.5g}" in capsys.readouterr().err


def pixels(n_rows=60, shape=(5, 6, 2)):
    rng = np.random.default_rng(0)
    return rng.integers(0, 256, (n_rows, *shape), np.uint8), np.arange(n_rows) % 3


def small_cnn(**settings):
    return CNNClassifier((3, 4), 3, 5, **{"max_iter": 2, "random_state": 0, **settings})


def test_images_in_any_form_give_one_model():
    images, labels = pixels()
    flat = images.reshape(len(images), -1)
    expected = small_cnn().fit(np.float32(images), labels).predict_proba(images)
    for given, shape in [
        (images, None),
        (np.asfortranarray(images), (5, -1, 2)),
        (np.int16(images), None),
        (flat, (5, 6, 2)),
        (pd.DataFrame(flat).add_prefix("pixel"), [-1, 6, 2]),
        (scipy.sparse.csr_array(np.float32(flat)), (5, 6, 2)),
    ]:
        model = small_cnn(image_shape=shape).fit(given, labels)
        assert_array_equal(model.predict_proba(given), expected)
        assert_array_equal(model.predict_proba(images), expected)
        assert (model.image_shape_, model.n_features_in_) == ((5, 6, 2), 60)
    assert_allclose(
        small_cnn().fit(images.tolist(), labels).predict_proba(flat), expected, atol=1e-3
    )
    steps = FunctionTransformer(np.float32), small_cnn(image_shape=(5, 6, 2))
    assert_array_equal(make_pipeline(*steps).fit(flat, labels).predict_proba(flat), expected)


def test_images_whose_shape_is_unknown_or_other_are_refused():
    images, labels = pixels()
    for given, shape, message in [
        (images.reshape(60, -1), None, "set image_shape"),
        (images.reshape(60, -1), (7, -1), "60 feature"),
        (images, (6, 5, 2), r"images of shape \(5, 6, 2\)"),
        (images[..., None], None, r"got \(60, 5, 6, 2, 1\)"),
        (images[:, :0], None, "empty"),
    ]:
        with pytest.raises(ValueError, match=message):
            small_cnn(image_shape=shape).fit(given, labels)
    with pytest.raises(ValueError, match=r"fitted on \(5, 6, 2\)"):
        small_cnn().fit(images, labels).predict(images.swapaxes(1, 2))


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_map_of_images_is_not_copied(channels_first, dtype, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_MOST_COPIED_VALUES", 3000)
    monkeypatch.setattr(engine, "_CALL_VALUES", 3000)
    images, labels = pixels(8000, (24, 24, 3))
    np.save(
        tmp_path / "X.npy", np.moveaxis(images, 3, 1 if channels_first else 3).astype(dtype, "C")
    )
    file = np.moveaxis(np.load(tmp_path / "X.npy", "r"), 1 if channels_first else 3, 3)
    expected, model = (
        small_cnn(max_iter=1, batch_size=12).fit(images, labels),
        small_cnn(max_iter=1, batch_size=12),
    )
    assert peak_of(lambda: model.fit(file, labels)) < images.nbytes / 4
    assert_array_equal(model.coefs_[0], expected.coefs_[0])


def test_a_network_that_cannot_fit_in_memory_is_refused_at_once():
    with pytest.raises(MemoryError, match="The network"):
        MLPClassifier((10**7, 10**7)).fit(X, y)


@pytest.mark.parametrize("sizes", [(3000, 500), (8, 8), (5,), (9, 9, 9)])
def test_weights_of_other_shapes_get_a_new_optimiser(sizes):
    model = MLPClassifier((9, 9), max_iter=1, random_state=0).fit(X, y)
    other, new = MLPClassifier(sizes, max_iter=1).fit(X, y), MLPClassifier(random_state=0)
    for each in (model, new):
        each.coefs_, each.intercepts_ = other.coefs_, other.intercepts_
        each.set_params(hidden_layer_sizes=sizes).partial_fit(X, y, classes=[0, 1, 2])
    assert_array_equal(model.coefs_[0], new.coefs_[0])


def test_a_class_stays_out_until_it_is_given_weight():
    model = MLPClassifier(class_weight={0: 0}, max_iter=1, warm_start=True, random_state=0)
    for fit, rows in ((model.fit, y >= 0), (model.fit, y >= 0), (model.partial_fit, y > 0)):
        assert not fit(X[rows], y[rows]).predict_proba(X)[:, 0].any()
    assert model.set_params(class_weight=None).partial_fit(X, y).predict_proba(X).all()


def test_lbfgs_warns_if_it_stalls_on_a_slope():
    with pytest.warns(ConvergenceWarning, match="standardise X"):
        MLPClassifier(solver="lbfgs", random_state=0).fit(X + 1.7e9 * np.eye(6)[2], y)


def test_the_epoch_in_which_adams_squares_overflow_is_named():
    with pytest.raises(ValueError, match="in epoch 1,"):
        MLPRegressor(random_state=0).fit(np.float32(X), y * 1e22)
