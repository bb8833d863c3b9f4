"""Saved models. The files in saved/ stand for users' files: add to them, and never remake one."""

import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cs233fast import KNeighborsClassifier, NearestNeighbors

SAVED = Path(__file__).with_name("saved")


@pytest.mark.parametrize(
    "name",
    [
        "NearestNeighbors",
        "KNeighborsClassifier",
        "KNeighborsRegressor",
        "KNeighborsClassifierCV",
        "CondensedNearestNeighbour",
        "KMeans",
        "Perceptron",
        "KernelPerceptron",
        "SVC",
        "LinearSVC",
        "LogisticRegression",
        "AdaBoostClassifier",
        "PCA",
        "LinearDiscriminantAnalysis",
        "LinearRegression",
        "Ridge",
        "RidgeClassifier",
        "KernelRidge",
    ],
)
def test_format_1_still_opens(name):
    model, method, queries, expected = pickle.loads((SAVED / f"{name}-1.pickle").read_bytes())
    assert type(model).__name__ == name
    assert_allclose(getattr(model, method)(queries), expected, rtol=1e-12)


def test_the_index_is_not_saved_and_a_mapped_model_rebuilds_it(tmp_path):
    X = np.random.default_rng(0).normal(size=(5000, 12))
    model = NearestNeighbors().fit(X)
    expected = model.kneighbors()
    joblib.dump(model, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < X.nbytes + 2000
    assert_array_equal(joblib.load(tmp_path / "model", mmap_mode="r").kneighbors(), expected)


def test_a_newer_format_is_refused():
    state = KNeighborsClassifier().__getstate__()
    state["_cs233fast_format"] += 1
    with pytest.raises(ValueError, match="Upgrade cs233fast"):
        KNeighborsClassifier().__setstate__(state)
