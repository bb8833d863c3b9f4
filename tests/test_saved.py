"""Saved models. The files in saved/ stand for users' files: add to them, and never remake one."""

import copy
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

from cs233fast import LinearRegression, LogisticRegression, NearestNeighbors, Perceptron
from estimators import NAMES, VARIANTS, answers, assert_same_answers, classes, make, quietly
from support import run_python

SAVED = Path(__file__).with_name("saved")
X, y = classes(300, 14)
every_variant = pytest.mark.parametrize("variant", VARIANTS)


def fitted(variant, rows=X, labels=y):
    with quietly():
        return make(variant).fit(rows, labels)


@pytest.mark.parametrize("file", sorted(path.name for path in SAVED.iterdir()))
def test_every_saved_model_still_opens(file):
    model, method, queries, expected = pickle.loads((SAVED / file).read_bytes())
    assert type(model).__name__ == file.partition("-")[0]
    for opened in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(getattr(opened, method)(queries), expected, rtol=1e-12)


@pytest.mark.parametrize("name", NAMES)
def test_every_format_of_every_class_has_a_file(name):
    newest = make(name).__getstate__()["_cs233fast_format"]
    assert all((SAVED / f"{name}-{number}.pickle").exists() for number in range(1, newest + 1))


def through_joblib(model, path, mmap_mode=None):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode=mmap_mode)


def through_skops(model, path):
    """Nothing but the class itself, and a frame's dtypes, should need trusting."""
    skops.io.dump(model, path)
    return skops.io.load(path, trusted=[type(model), "numpy.dtype"])


ROUND_TRIPS = {
    "pickle": lambda model, _: pickle.loads(pickle.dumps(model)),
    "joblib": through_joblib,
    "mapped": lambda model, path: through_joblib(model, path, "r"),
    "skops": through_skops,
}


@every_variant
@pytest.mark.parametrize("route", ROUND_TRIPS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_round_trip_changes_no_answer(variant, route, dtype, tmp_path):
    frame = pd.DataFrame(X.astype(dtype)).add_prefix("column")
    model = fitted(variant, frame, y if dtype is np.float32 else y * 2)
    expected = answers(model, frame)
    opened = ROUND_TRIPS[route](model, tmp_path / "model")
    assert_same_answers(answers(opened, frame), expected)
    if hasattr(model, "partial_fit"):
        assert_same_answers(*(answers(m.partial_fit(frame, 0 * y), frame) for m in (opened, model)))


def is_plain(value):
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return type(value) in (list, tuple, dict) and all(map(is_plain, items))
    return isinstance(value, np.ndarray | np.generic | int | float | str | None)


@every_variant
def test_the_state_is_plain_and_use_adds_nothing_to_it(variant):
    model = fitted(variant)
    before = pickle.dumps(model)
    answers(model, np.tile(X, (4, 1)))
    assert pickle.dumps(model) == before
    assert [name for name, value in model.__getstate__().items() if not is_plain(value)] == []


def test_a_large_search_saves_its_rows_and_no_index(tmp_path):
    rows = np.random.default_rng(0).normal(size=(5000, 12))
    model = NearestNeighbors().fit(rows)
    expected = model.kneighbors()
    assert_array_equal(through_joblib(model, tmp_path / "model", "r").kneighbors(), expected)
    assert (tmp_path / "model").stat().st_size < rows.nbytes + 2000


@pytest.mark.parametrize("name", NAMES)
def test_a_newer_format_is_refused(name):
    state = fitted(name).__getstate__()
    state["_cs233fast_format"] += 1
    with pytest.raises(ValueError, match=f"This {name} was saved in format .* Upgrade cs233fast"):
        make(name).__setstate__(state)


def test_linear_models_predict_from_weights_set_by_hand():
    regressor = LinearRegression()
    regressor.coef_, regressor.intercept_ = [2, 3], 1
    assert regressor.predict([[1, 1]]).tolist() == [6]
    for classifier in (LogisticRegression(), Perceptron(shuffle=False)):
        classifier.coef_, classifier.intercept_, classifier.classes_ = [[2, 3]], [1], ["no", "yes"]
        assert classifier.predict([[1, 1], [-1, -1]]).tolist() == ["yes", "no"]
        with pytest.raises(ValueError, match="expecting 2 features"):
            classifier.predict([[1, 1, 1]])
    assert classifier.partial_fit([[1, 0]], ["no"]).coef_.tolist() == [[1, 3]]


@pytest.mark.parametrize("variant", [name for name in VARIANTS if is_classifier(make(name))])
def test_classes_may_be_renamed_by_hand(variant):
    boosted = make("AdaBoostClassifier", estimator=LogisticRegression(), n_estimators=3).fit(X, y)
    for model in (fitted(variant), boosted):
        expected, model.classes_ = model.predict(X), ["c", "b", "a"]
        assert model.predict(X).tolist() == ["cba"[code] for code in expected]


def test_other_attributes_set_by_hand_are_obeyed_or_refused():
    search = NearestNeighbors().fit(X)
    search.kneighbors()
    search.n_samples_fit_, search.effective_metric_ = 3, "manhattan"
    assert search.kneighbors_graph(X[:2]).shape == (2, len(X))
    assert_array_equal(search.kneighbors(), NearestNeighbors(p=1).fit(X).kneighbors())
    spherical = fitted("KMeans-cosine")
    spherical.cluster_centers_ *= [[1], [10]]
    assert_array_equal(spherical.predict(X), spherical.labels_)
    for variant, name, method in (
        ("AdaBoostClassifier", "estimator_weights_", "predict_proba"),
        ("PCA-whiten", "explained_variance_", "score"),
    ):
        model = fitted(variant)
        setattr(model, name, -getattr(model, name))
        with pytest.raises(ValueError, match=name):
            getattr(model, method)(X)


def spoilings(value):
    """Yield values that a compiled kernel could not safely be given in place of this one."""
    if isinstance(value, np.ndarray) and value.size:
        yield from (value[:1], value[..., :1], value[:0], value.ravel(), np.tile(value, 2))
        yield np.concatenate([value, value])
        if value.dtype.kind in "if":
            yield from (value + 10**6, -1 - np.abs(value) * 10**4, np.asfortranarray(value))
    elif isinstance(value, int | np.integer) and not isinstance(value, bool):
        yield from (0, -1, 1, value + 1)
    elif isinstance(value, tuple):
        for place, item in enumerate(value):
            yield from ((*value[:place], each, *value[place + 1 :]) for each in spoilings(item))


def spoil_everything():
    """Spoil each saved value in turn. An index out of bounds may come from NumPy, not a kernel."""
    n_refused = 0
    for variant in VARIANTS:
        model = fitted(variant)
        state = model.__getstate__()
        for name in state.keys() - model.get_params().keys() - {"_cs233fast_format"}:
            for value in spoilings(state[name]):
                width = value if name == "n_features_in_" and value > 0 else X.shape[1]
                rows = np.resize(X, (len(X), width))
                try:
                    opened = make(variant)
                    opened.__setstate__(copy.deepcopy({**state, name: value}))
                    with np.errstate(all="ignore"), quietly():
                        answers(opened, rows)
                        getattr(opened, "partial_fit", lambda *_: None)(rows, y)
                except (ValueError, TypeError):
                    n_refused += 1
                except IndexError as error:
                    is_public, in_kernel = name[0] != "_", str(error) == "index is out of bounds"
                    if is_public or in_kernel:
                        print(variant, name, np.shape(value), error)
                except Exception as error:
                    print(variant, name, np.shape(value), repr(error))
    return n_refused


def test_spoiled_attributes_never_reach_a_kernel():
    script = "import test_saved; print(test_saved.spoil_everything() > 400)"
    assert run_python(script, cwd=Path(__file__).parent) == "True"
