"""Every public estimator, and everything that a fitted one can be asked."""

import warnings
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import issparse
from sklearn.utils.validation import check_is_fitted

import cs233fast
from cs233fast._registry import ESTIMATORS

NAMES = list(ESTIMATORS)
_SMALL_NETWORK = {"hidden_layer_sizes": (12,), "max_iter": 40, "learning_rate_init": 0.03}
# Each class with its defaults, as far as small data allows, and the settings that take other code.
VARIANTS = {
    **{name: (name, {}) for name in NAMES},
    "KMeans": ("KMeans", {"n_clusters": 2}),
    "KNeighborsClassifierCV": ("KNeighborsClassifierCV", {"cv": 2}),
    "DBSCAN": ("DBSCAN", {"eps": 1.5, "min_samples": 3}),
    "LogisticRegressionCV": ("LogisticRegressionCV", {"Cs": [0.1, 1], "cv": 2}),
    **{name: (name, {"alpha": 0.02}) for name in ("Lasso", "ElasticNet")},
    **{name: (name, {"alphas": 4, "cv": 2}) for name in ("LassoCV", "ElasticNetCV")},
    **{name: (name, {"radius": 7.0}) for name in NAMES if name.startswith("Radius")},
    **{name: (name, {"n_estimators": 5}) for name in NAMES if "Forest" in name or "Trees" in name},
    "AdaBoostRegressor": ("AdaBoostRegressor", {"n_estimators": 5}),
    **{name: (name, _SMALL_NETWORK) for name in ("MLPClassifier", "MLPRegressor")},
    "CNNClassifier": ("CNNClassifier", {**_SMALL_NETWORK, "channels": 4, "image_shape": (1, -1)}),
    "MLPClassifier-lbfgs": ("MLPClassifier", {**_SMALL_NETWORK, "solver": "lbfgs"}),
    "LogisticRegression-l1": ("LogisticRegression", {"l1_ratio": 1.0}),
    "KMeans-cosine": ("KMeans", {"n_clusters": 2, "metric": "cosine"}),
    "KNeighborsClassifier-weighted": (
        "KNeighborsClassifier", {"weights": "distance", "class_weight": "balanced", "p": 1}
    ),
    "Perceptron-average": ("Perceptron", {"average": True}),
    "SVC-linear": ("SVC", {"kernel": "linear", "probability": True}),
    "LinearSVC-hinge": ("LinearSVC", {"loss": "hinge"}),
    "PCA-whiten": ("PCA", {"n_components": 1, "whiten": True}),
    "LinearDiscriminantAnalysis-auto": (
        "LinearDiscriminantAnalysis", {"solver": "eigen", "shrinkage": "auto"}
    ),
    "KernelRidge-rbf": ("KernelRidge", {"kernel": "rbf"}),
}  # fmt: skip
METHODS = ("predict", "predict_proba", "decision_function", "transform", "kneighbors")
NEGATIVE = -7.5
BAD_VALUES = ["nonsense", NEGATIVE, np.nan, object(), np.ones((2, 3, 2))]  # for any parameter

every_variant = pytest.mark.parametrize("variant", VARIANTS)


def taking(kind):
    return [name for name, entry in ESTIMATORS.items() if kind in entry.inputs]


def make(variant, **changes):
    name, settings = VARIANTS[variant]
    model = getattr(cs233fast, name)(**settings)
    short = {"max_iter": 20} if "Perceptron" in name else {}
    seeded = {"random_state": 0} if "random_state" in model.get_params() else {}
    return model.set_params(**{**short, **seeded, **changes})


def arguments_after_x(function, y):
    return {
        **dict.fromkeys(("k_means", "kmeans_plusplus", "kneighbors_graph"), (2,)),
        **dict.fromkeys(("polynomial_features", "radius_neighbors_graph"), (2,)),
        **dict.fromkeys(("lasso_path", "enet_path"), (y,)),
        **dict.fromkeys(("silhouette_samples", "silhouette_score"), (y,)),
    }.get(function, ())


def reaching_every_row(variant):
    """Return settings under which no query is an outlier, whatever the data's units."""
    return {"radius": 1e100} if variant.startswith("Radius") else {}


def classes(n_rows=60, n_columns=4, n_classes=3, seed=0):
    """Return overlapping normal classes."""
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % n_classes
    means = rng.normal(size=(n_classes, n_columns)) * 3 / np.sqrt(n_columns)
    return means[y] + rng.normal(size=(n_rows, n_columns)), y


@contextmanager
def quietly():
    """Pass over the warnings that are meant for users. A RuntimeWarning is still a fault."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        warnings.simplefilter("error", RuntimeWarning)
        yield


def fitted(variant, X, y, **changes):
    with quietly():
        return make(variant, **changes).fit(X, y)


def answers(model, X):
    found = {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}
    if not found:
        check_is_fitted(model)
        found = {"labels_": model.labels_}
    return {
        name: each.toarray() if issparse(each) else np.asarray(each) for name, each in found.items()
    }


def saved_state(value, without=()):
    """Return what is saved of a model, with the same for the models that it holds."""
    if type(value).__name__ in NAMES:
        return {
            k: saved_state(v, without) for k, v in value.__getstate__().items() if k not in without
        }
    return [saved_state(each, without) for each in value] if type(value) is list else value


def assert_same_answers(actual, expected):
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        assert_array_equal(actual[name], values, err_msg=name)
