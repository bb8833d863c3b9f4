"""scikit-learn's functions that print and draw a tree, for ours."""

from typing import Any


def _call(function: str, model: Any, *arguments: Any, **keywords: Any) -> Any:
    from sklearn.tree import _export  # a program may put these functions in the place of its own

    model = model.to_sklearn() if hasattr(model, "to_sklearn") else model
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
