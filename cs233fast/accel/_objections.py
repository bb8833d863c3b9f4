"""When to leave a call to scikit-learn, because our result would differ by design."""

from typing import Any

import numpy as np
import scipy.sparse
import sklearn

RELEASES = ("1.9",)  # of scikit-learn: those whose private attributes the tests have checked
_TREES = (
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
)
_UNWEIGHTED_BALANCE = "SVC", "RidgeClassifier", "Perceptron", *_TREES
_LINEAR = "Regression", "Ridge", "Lasso", "ElasticNet"


class Declined(Exception):
    """Its text is the reason, for the report."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Declined(otherwise)


def check_arguments(*values: Any) -> None:
    release = ".".join(sklearn.__version__.split(".")[:2])
    require(release in RELEASES, f"scikit-learn {release} is not among {', '.join(RELEASES)}")
    require(not sklearn.get_config()["array_api_dispatch"], "array_api_dispatch is on")
    for value in values:
        is_plain = type(value) in (np.ndarray, np.memmap, list, tuple, bool, int, float, type(None))
        is_labelled = type(value).__module__.partition(".")[0] in ("pandas", "polars")
        is_known = is_plain or is_labelled or scipy.sparse.issparse(value)
        require(is_known, f"an argument is a {type(value).__name__}")


def check_settings(name: str, settings: dict[str, Any], weights: Any = None) -> None:
    get = settings.get
    require(not get("warm_start"), "warm_start goes on from scikit-learn's own state")
    require(not get("verbose"), "verbose asks for scikit-learn's own messages")
    require(not callable(get("metric")), "the metric is a function")
    require(not callable(get("kernel")) or name == "KernelRidge", "the kernel is a function")
    if name == "LinearDiscriminantAnalysis":
        require(get("solver") != "eigen", "scikit-learn scales this solver's axes otherwise")
        is_shrunk = get("shrinkage") is not None or get("covariance_estimator") is not None
        require(get("solver") != "svd" or not is_shrunk, "scikit-learn refuses this shrinkage")
    if name == "LogisticRegression":
        penalty, takes_l1 = get("penalty"), get("solver") in ("liblinear", "saga")
        has_l1 = get("l1_ratio") if penalty == "deprecated" else penalty in ("l1", "elasticnet")
        require(takes_l1 or not has_l1, "scikit-learn refuses L1 with this solver")
    if weights is not None:
        _check_weighted(name, settings, np.asarray(weights))


def check_data(name: str, settings: dict[str, Any], X: Any, y: Any) -> None:
    require(not scipy.sparse.issparse(y), "y is sparse")
    is_damped = name == "Perceptron" and scipy.sparse.issparse(X) and settings["fit_intercept"]
    require(not is_damped, "scikit-learn damps the intercept on sparse rows")


def check_result(name: str, ours: Any) -> None:
    """These show only once the model is fitted."""
    state = vars(ours)
    if name == "LinearRegression" and state.get("rank_"):
        is_sound = ours.singular_[ours.rank_ - 1] > ours.tol * ours.singular_[0]
        require(is_sound, "scikit-learn drops the singular values below tol")
    for key in state.keys() & {"oob_prediction_", "oob_decision_function_"}:
        require(not np.isnan(state[key]).any(), "some rows were never out of bag")


def _check_weighted(name: str, settings: dict[str, Any], weights: Any) -> None:
    get, ignores = settings.get, "scikit-learn ignores sample_weight in "
    require(
        get("class_weight") != "balanced" or name not in _UNWEIGHTED_BALANCE, ignores + '"balanced"'
    )
    require(
        get("gamma") != "scale" or get("kernel") in ("linear", "precomputed"),
        ignores + 'gamma="scale"',
    )
    require(not get("oob_score"), ignores + "oob_score")
    is_routed = name.endswith("CV") and sklearn.get_config()["enable_metadata_routing"]
    require(not is_routed, "metadata routing decides where sample_weight goes")
    # A tree counts them only in limits that are shares of the rows.
    has_shares = any(isinstance(get(f"min_samples_{each}"), float) for each in ("leaf", "split"))
    passes_over = any(part in name for part in _LINEAR) or (name in _TREES and not has_shares)
    require(passes_over or np.all(weights > 0), "scikit-learn counts rows of weight zero")
