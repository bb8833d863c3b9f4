"""Making a call here so that it looks like scikit-learn's: its inputs, attributes and dtypes."""

import copy
import functools
import inspect
from importlib import import_module
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from cs233fast._conversion import to_sklearn
from cs233fast._registry import PUBLIC
from cs233fast._validation.frames import is_frame
from cs233fast.accel._objections import (
    Declined,
    check_arguments,
    check_data,
    check_result,
    check_settings,
    require,
)

FUNCTIONS = [name for name, entry in PUBLIC.items() if (entry.sklearn or "").startswith("metrics")]

# scikit-learn answers the rest about as fast from the fitted attributes, which a program may edit.
_ANSWERED = {
    "Neighbors": ("kneighbors", "radius_neighbors", "predict", "predict_proba"),
    "SVC": ("predict", "decision_function"),
    "SVR": ("predict",),
    "Forest": ("predict", "predict_proba"),
    "Trees": ("predict", "predict_proba"),
    "AdaBoost": ("predict", "predict_proba", "decision_function"),
}
# The attributes that scikit-learn gives the dtype of a float32 X.
_LINEAR = "coef_", "intercept_", "singular_", "dual_gap_"
_SINGLE = {
    **dict.fromkeys(("LinearRegression", "Ridge", "RidgeCV", "RidgeClassifier"), _LINEAR),
    **dict.fromkeys(("Lasso", "LassoCV", "ElasticNet", "ElasticNetCV"), _LINEAR),
    **dict.fromkeys(("LogisticRegression", "Perceptron"), _LINEAR),
    "DBSCAN": ("components_",),
    "KernelRidge": ("X_fit_",),
    "KMeans": ("cluster_centers_",),
    "LinearDiscriminantAnalysis": (
        *_LINEAR, "priors_", "means_", "xbar_", "explained_variance_ratio_", "scalings_",
        "covariance_",
    ),
    "PCA": (
        "mean_", "components_", "explained_variance_", "explained_variance_ratio_",
        "singular_values_",
    ),
}  # fmt: skip
_NUMPY_SCALARS = "loss_", "best_loss_", "dual_gap_", "l1_ratio_"
_SINGLE_DISTANCES = "euclidean", "l2", "cosine", "nan_euclidean", "precomputed"
_DOUBLE_KERNELS = ("laplacian",)


def methods_of(kind: type) -> list[str]:
    return ["fit", *["fit_transform"] * (kind.__name__ == "PCA"), *answers_here(kind)]


@functools.cache
def answers_here(kind: type) -> list[str]:
    name = kind.__name__
    found = (
        methods for part, methods in _ANSWERED.items() if part in name and "Linear" not in name
    )
    return [method for method in next(found, ()) if hasattr(kind, method)]


def fitted(
    kind: type, model: Any, given: dict[str, Any]
) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """Return our fitted model, scikit-learn's state for it, and the arguments that it was given."""
    name, settings = kind.__name__, _settings(kind, model)
    check_arguments(*given.values())
    model._validate_params()
    require(not vars(model).get("_skl_callbacks"), "it has callbacks")
    check_settings(name, settings, given.get("sample_weight"))
    check_data(name, settings, given["X"], given.get("y"))
    if "Neighbors" in name:
        # Its fit then only checks and keeps the rows, so a saved model searches by brute force.
        theirs = copy.copy(model)
        theirs.algorithm = "brute"
        kind.fit(theirs, **given)  # type: ignore[attr-defined]
        theirs._fit_X = theirs._fit_X.copy()  # as ours does, so that the two stay alike
        return rebuilt(kind, theirs), _without(vars(theirs), settings), given
    X, names = given["X"], {}
    if _rounds_rows(name):
        validate_data(probe := kind(), X, skip_check_array=True)
        names = {key: value for key, value in vars(probe).items() if key == "feature_names_in_"}
        given = {**given, "X": _rounded(X)}
    if name.startswith("AdaBoost"):
        settings["estimator"] = _our_learner(name, settings["estimator"])
    ours = _our(name)(**settings).fit(**_without(given, {"check_input"}))
    check_result(name, ours)
    theirs = to_sklearn(ours)
    state = {**_without(vars(theirs), vars(kind()).keys()), **names}
    is_widened = settings.get("solver") == "liblinear" or (name == "RidgeCV" and is_frame(X))
    if _is_single(X) and not is_widened:
        state |= {key: _as_single(state[key]) for key in state.keys() & _SINGLE.get(name, ())}
    if name == "KernelRidge" and _is_single(X) and np.can_cast(np.asarray(given["y"]).dtype, "f4"):
        state["dual_coef_"] = _as_single(state["dual_coef_"])
    if name == "PCA" and not isinstance(settings["n_components"], int | None):
        state["n_components_"] = np.int64(ours.n_components_)
    for key in state.keys() & _NUMPY_SCALARS:
        state[key] = np.float64(state[key]) if type(state[key]) is float else state[key]
    if name in ("LinearSVC", "LinearSVR") and not settings["fit_intercept"]:
        state["intercept_"] = 0.0
    if name == "Perceptron" and len(ours.classes_) == 2:
        state["intercept_"] = ours.intercept_.copy()
    return ours, state, given


def rebuilt(kind: type, model: Any) -> Any:
    """Return ours for a model that has none. Only neighbours can have one without a fit."""
    if "Neighbors" not in kind.__name__:
        check_is_fitted(model)
        raise Declined("the model was fitted elsewhere, or has been changed since")
    settings, y = _settings(kind, model), vars(model).get("_y")
    check_settings(kind.__name__, settings)
    if "classes_" in vars(model):
        classes = model.classes_ if model.outputs_2d_ else [model.classes_]
        y = np.column_stack([*map(np.take, classes, y.reshape(len(y), -1).T)])
        y = y if model.outputs_2d_ else y[:, 0]
    settings |= {"metric": model.effective_metric_, "metric_params": model.effective_metric_params_}
    ours = _our(kind.__name__)(**settings).fit(model._fit_X, y)
    if "feature_names_in_" in vars(model):
        ours.feature_names_in_ = model.feature_names_in_
    return ours


def answer(model: Any, ours: Any, method: str, given: dict[str, Any]) -> Any:
    given, name = _without(given, {"self"}), type(ours).__name__
    check_arguments(given.get("X"))
    if _rounds_rows(name):
        validate_data(model, given["X"], skip_check_array=True, reset=False)
        given["X"] = _rounded(given["X"])
    result = getattr(ours, method)(queries := given.pop("X", None), **given)
    if method.endswith("neighbors") and given.get("return_distance", True):
        is_by_pairs = model.effective_metric_ == "cosine" or scipy.sparse.issparse(model._fit_X)
        is_by_pairs &= model.effective_metric_ in _SINGLE_DISTANCES
        if is_by_pairs and _is_single(model._fit_X) and (queries is None or _is_single(queries)):
            distances = (
                result[0].astype("f4") if method == "kneighbors" else _each_as_single(result[0])
            )
            return distances, result[1]
    if method == "predict" and "NeighborsRegressor" in name and model.weights == "uniform":
        return _as_single(result) if model._y.dtype == np.float32 else result
    return result


def computed(name: str, given: dict[str, Any]) -> Any:
    """Return a function's result."""
    own = name.rpartition("_")[0] if name.endswith(("_distances", "_kernel")) else "l2"
    metric = given.get("metric", "l2" if own == "pairwise" else own)
    check_arguments(*(given.get(key) for key in ("X", "Y", "labels")))
    require(isinstance(metric, str), "the metric is a function")
    is_square = given.get("Y") is None or given["Y"] is given["X"]
    if metric in _DOUBLE_KERNELS or ("kernel" not in name and metric not in _SINGLE_DISTANCES):
        # It computes these in float64, whatever it is given.
        given |= {key: _as_double(given[key]) for key in ("X", "Y") if _is_single(given.get(key))}
    result = _our(name)(**given)
    if metric == "cosine" and name.endswith("_distances") and is_square:
        np.fill_diagonal(result, 0)  # even for a row of zeros
    return _as_single(result) if name == "silhouette_samples" and _is_single(given["X"]) else result


def _our(name: str) -> Any:
    return getattr(import_module("cs233fast"), name)


@functools.cache
def _parameter_names(kind: type) -> list[str]:
    return list(inspect.signature(kind).parameters)


def _settings(kind: type, model: Any) -> dict[str, Any]:
    """All are passed on, so scikit-learn's defaults hold."""
    return {name: getattr(model, name) for name in _parameter_names(kind)}


def _our_learner(name: str, learner: Any) -> Any:
    from sklearn import tree

    if learner is None:
        is_stump = name == "AdaBoostClassifier"
        return _our("DecisionTreeClassifier")(max_depth=1) if is_stump else None
    is_tree = type(learner) in (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor)
    require(is_tree, "it boosts something other than a decision tree")
    learner._validate_params()
    return _our(type(learner).__name__)(**_settings(type(learner), learner))


def _rounds_rows(name: str) -> bool:
    return any(part in name for part in ("Tree", "Forest", "AdaBoost"))


def _rounded(X: Any) -> Any:
    """scikit-learn's trees read X as float32, and categories as numbers."""
    return check_array(X, dtype=np.float32, accept_sparse=True, ensure_all_finite=False)


def _is_single(X: Any) -> bool:
    """Return whether scikit-learn would work on X in float32."""
    if is_frame(X):
        X = check_array(X[:1], dtype=[np.float64, np.float32], ensure_all_finite=False)
    return bool(getattr(X, "dtype", None) == np.float32)


def _as_single(value: Any) -> Any:
    return value.astype(np.float32) if hasattr(value, "astype") else value


def _each_as_single(arrays: Any) -> Any:
    return np.fromiter(map(_as_single, arrays), object, len(arrays))


def _as_double(X: Any) -> Any:
    return X.astype(np.float64) if scipy.sparse.issparse(X) else np.asarray(X, np.float64)


def _without(items: dict[str, Any], keys: Any) -> dict[str, Any]:
    return {key: value for key, value in items.items() if key not in keys}
