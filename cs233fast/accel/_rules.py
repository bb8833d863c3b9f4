"""What keeps a program's meaning: when to decline, and how to match scikit-learn's results."""

import copy
import functools
import inspect
from importlib import import_module
from typing import Any

import numpy as np
import scipy.sparse
import sklearn
from sklearn.utils import check_array

from cs233fast._conversion import to_sklearn
from cs233fast._registry import PUBLIC
from cs233fast._validation.frames import is_frame

RELEASES = ("1.9",)  # of scikit-learn: those whose private attributes the tests have checked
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
_SINGLE_DISTANCES = "euclidean", "l2", "cosine", "nan_euclidean", "precomputed"
_DOUBLE_KERNELS = ("laplacian",)
_UNWEIGHTED_BALANCE = (
    "SVC",
    "RidgeClassifier",
    "Perceptron",
    "DecisionTreeClassifier",
    "ExtraTreeClassifier",
)


class Declined(Exception):
    """Its text is the reason, for the report."""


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
    _require_plain(*given.values())
    model._validate_params()
    if reason := _objection(name, settings, given):
        raise Declined(reason)
    if "Neighbors" in name:
        # Its fit then only checks and keeps the rows, so a saved model searches by brute force.
        theirs = copy.copy(model)
        theirs.algorithm = "brute"
        kind.fit(theirs, **given)  # type: ignore[attr-defined]
        return rebuilt(kind, theirs), _without(vars(theirs), settings), given
    X, names = given["X"], {}
    if _rounds_rows(name):
        sklearn.utils.validation.validate_data(probe := kind(), X, skip_check_array=True)
        names = {key: value for key, value in vars(probe).items() if key == "feature_names_in_"}
        given = {**given, "X": _rounded(X)}
    if name.startswith("AdaBoost"):
        settings["estimator"] = _our_learner(name, settings["estimator"])
    ours = _our(name)(**settings).fit(**_without(given, {"check_input"}))
    theirs = to_sklearn(ours)
    state = {**_without(vars(theirs), vars(kind()).keys()), **names}
    is_widened = settings.get("solver") == "liblinear" or (name == "RidgeCV" and is_frame(X))
    if _is_single(X) and not is_widened:
        state |= {key: _as_single(state[key]) for key in state.keys() & _SINGLE.get(name, ())}
    if name == "KernelRidge" and _is_single(X) and np.can_cast(np.asarray(given["y"]).dtype, "f4"):
        state["dual_coef_"] = _as_single(state["dual_coef_"])
    if name == "Perceptron" and len(ours.classes_) == 2:
        state["intercept_"] = ours.intercept_.copy()
    return ours, state, given


def rebuilt(kind: type, model: Any) -> Any:
    """Return ours for a model that has none. Only neighbours can have one without a fit."""
    if "Neighbors" not in kind.__name__:
        sklearn.utils.validation.check_is_fitted(model)
        raise Declined("the model was fitted elsewhere, or has been changed since")
    settings, y = _settings(kind, model), vars(model).get("_y")
    if reason := _objection(kind.__name__, settings, {}):
        raise Declined(reason)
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
    _require_plain(given.get("X"))
    if _rounds_rows(name):
        sklearn.utils.validation.validate_data(
            model, given["X"], skip_check_array=True, reset=False
        )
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
    _require_plain(*(given.get(key) for key in ("X", "Y", "labels")))
    if not isinstance(metric, str):
        raise Declined("the metric is a function")
    if metric in _DOUBLE_KERNELS or ("kernel" not in name and metric not in _SINGLE_DISTANCES):
        # It computes these in float64, whatever it is given.
        given |= {key: _as_double(given[key]) for key in ("X", "Y") if _is_single(given.get(key))}
    result = _our(name)(**given)
    return _as_single(result) if name == "silhouette_samples" and _is_single(given["X"]) else result


def _objection(name: str, settings: dict[str, Any], given: dict[str, Any]) -> str:
    """Name a setting under which our result would differ by design, or scikit-learn has none."""
    weights, get = given.get("sample_weight"), settings.get
    if get("warm_start"):
        return "warm_start goes on from scikit-learn's own state"
    if not given.get("check_input", True):
        return "check_input=False is for use inside another estimator"
    if get("verbose"):
        return "verbose asks for scikit-learn's own messages"
    if callable(get("metric")) or (name != "KernelRidge" and callable(get("kernel"))):
        return "the metric or kernel is a function"
    if weights is not None:
        if get("class_weight") == "balanced" and name in _UNWEIGHTED_BALANCE:
            return "scikit-learn balances the classes without sample_weight"
        if get("gamma") == "scale" and get("kernel") not in ("linear", "precomputed"):
            return 'scikit-learn finds gamma="scale" without sample_weight'
        if get("oob_score") or np.any(np.asarray(weights) <= 0):
            return "scikit-learn counts rows of weight zero, and out of bag, otherwise"
        if name.endswith("CV") and sklearn.get_config()["enable_metadata_routing"]:
            return "metadata routing decides where sample_weight goes"
    if name == "LinearDiscriminantAnalysis" and get("solver") != "svd":
        return "scikit-learn scales this solver's axes otherwise" * (get("solver") == "eigen")
    if name == "LinearDiscriminantAnalysis" and (get("shrinkage") or get("covariance_estimator")):
        return "scikit-learn refuses shrinkage with this solver"
    if name == "LogisticRegression":
        has_l1 = get("penalty") in ("l1", "elasticnet") or (
            get("penalty") == "deprecated" and get("l1_ratio")
        )
        return "scikit-learn refuses L1 with this solver" * bool(
            has_l1 and get("solver") not in ("liblinear", "saga")
        )
    return ""


def _require_plain(*values: Any) -> None:
    if ".".join(sklearn.__version__.split(".")[:2]) not in RELEASES:
        raise Declined(f"scikit-learn {sklearn.__version__} is not among {', '.join(RELEASES)}")
    if sklearn.get_config()["array_api_dispatch"]:
        raise Declined("array_api_dispatch is on")
    for value in values:
        is_plain = type(value) in (np.ndarray, np.memmap, list, tuple, bool, int, float, type(None))
        is_labelled = type(value).__module__.partition(".")[0] in ("pandas", "polars")
        if not (is_plain or is_labelled or scipy.sparse.issparse(value)):
            raise Declined(f"an argument is a {type(value).__name__}")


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
    if type(learner) not in (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor):
        raise Declined("it boosts something other than a decision tree")
    learner._validate_params()
    return _our(type(learner).__name__)(**_settings(type(learner), learner))


def _rounds_rows(name: str) -> bool:
    return any(part in name for part in ("Tree", "Forest", "AdaBoost"))


def _rounded(X: Any) -> Any:
    """scikit-learn's trees read X as float32, and categories as numbers."""
    return check_array(X, dtype=np.float32, accept_sparse=True, ensure_all_finite=False)


def _is_single(X: Any) -> bool:
    dtypes = X.dtypes if is_frame(X) else [getattr(X, "dtype", None)]
    return all(str(dtype).lower() == "float32" for dtype in dtypes)


def _as_single(value: Any) -> Any:
    return value.astype(np.float32) if hasattr(value, "astype") else value


def _each_as_single(arrays: Any) -> Any:
    return np.fromiter(map(_as_single, arrays), object, len(arrays))


def _as_double(X: Any) -> Any:
    return X.astype(np.float64) if scipy.sparse.issparse(X) else np.asarray(X, np.float64)


def _without(items: dict[str, Any], keys: Any) -> dict[str, Any]:
    return {key: value for key, value in items.items() if key not in keys}
