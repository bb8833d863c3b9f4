"""Our trees for other tools: scikit-learn's functions that print and draw them, and SHAP."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from cs233fast.exceptions import UnsupportedError
from cs233fast.tree._structure import Tree


def _call(function: str, model: Any, *arguments: Any, **keywords: Any) -> Any:
    from sklearn.tree import _export  # a program may put these functions in the place of its own

    if isinstance(nodes := getattr(model, "tree_", None), Tree):
        model = model.to_sklearn()
        model.tree_.threshold[:] = nodes.threshold  # the copy rounds them, for its float32 rows
    elif hasattr(model, "to_sklearn"):
        model = model.to_sklearn()
    return getattr(_export, function)(model, *arguments, **keywords)


def export_text(decision_tree: Any, **options: Any) -> str:
    """Return a tree's rules as text. The options are those of scikit-learn's function.

    Examples
    --------
    >>> from cs233fast.tree import DecisionTreeClassifier, export_text
    >>> model = DecisionTreeClassifier().fit([[1], [2]], ["a", "b"])
    >>> print(export_text(model, feature_names=["size"]).strip())
    |--- size <= 1.50
    |   |--- class: a
    |--- size >  1.50
    |   |--- class: b
    """
    return str(_call("export_text", decision_tree, **options))


def export_graphviz(decision_tree: Any, out_file: Any = None, **options: Any) -> Any:
    """Write or return a tree in the DOT language, as scikit-learn's function does."""
    return _call("export_graphviz", decision_tree, out_file, **options)


def plot_tree(decision_tree: Any, **options: Any) -> Any:
    """Draw a tree as scikit-learn's function does. `cs233fast.plot.tree` also draws categories."""
    return _call("plot_tree", decision_tree, **options)


def export_shap(model: Any) -> dict[str, Any]:
    """Return a fitted tree or forest in the form that `shap.TreeExplainer` takes.

    The thresholds stay float64, so the SHAP values add up to the model's own `predict`, or
    `predict_proba` for a classifier. Several outputs lie side by side, each padded with zeros to
    the largest number of classes.

    Examples
    --------
    >>> from cs233fast.tree import DecisionTreeRegressor, export_shap
    >>> model = DecisionTreeRegressor().fit([[1.7e9], [1.7e9 + 1]], [0, 1])
    >>> export_shap(model)["trees"][0]["thresholds"].tolist()
    [1700000000.5, -2.0, -2.0]
    """
    check_is_fitted(model)
    members = model.estimators_ if hasattr(model, "bootstrap") else [model]
    picks_columns = hasattr(model, "estimators_features_")  # as bagging does
    if picks_columns or not all(hasattr(each, "tree_") for each in members):
        raise TypeError(f"export_shap takes a tree or a forest, not {type(model).__name__}.")
    classifies = is_classifier(model)
    return {
        "trees": [_shap_arrays(each.tree_, 1 / len(members)) for each in members],
        "input_dtype": np.float64 if isinstance(members[0].tree_, Tree) else np.float32,
        "objective": "binary_crossentropy" if classifies else "squared_error",
        "tree_output": "probability" if classifies else "raw_value",
    }


def _shap_arrays(nodes: Any, share: float) -> dict[str, Any]:
    if getattr(nodes, "categories_left", None):
        raise UnsupportedError("SHAP cannot read splits of categories. Fit on one-hot columns.")
    left, right = nodes.children_left, nodes.children_right
    return {
        "children_left": left,
        "children_right": right,
        "children_default": np.where(nodes.missing_go_to_left, left, right),
        "features": nodes.feature,
        "thresholds": nodes.threshold,
        "values": nodes.value.reshape(nodes.node_count, -1) * share,
        # SHAP overwrites these with the counts of its background rows.
        "node_sample_weight": nodes.weighted_n_node_samples.copy(),
    }
