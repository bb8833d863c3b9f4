"""Decision trees."""

from cs233fast.tree._export import export_graphviz, export_shap, export_text, plot_tree
from cs233fast.tree._structure import Tree
from cs233fast.tree._trees import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "Tree",
    "export_graphviz",
    "export_shap",
    "export_text",
    "plot_tree",
]

for _kind in (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
    Tree,
):
    _kind.__module__ = __name__  # saved models name it
