"""A decision tree, and the importances of a model's features."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from cs233fast._validation.parameters import check_integer
from cs233fast.plot._models import fitted_with
from cs233fast.plot._style import BLUE, escape, group_style, new_axes

_LETTERS = 20  # in a line of a node's text


def tree(
    model: Any,
    *,
    max_depth: int = 3,
    feature_names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the top of a tree: ours or scikit-learn's, or one of a forest's `estimators_`.

    A split shows its test, and rows that pass it go left. Every node shows its number of rows and
    its prediction, which also sets its colour. With several outputs, that is the first's. Missing
    values go to the heavier side, unless the test says otherwise.
    """
    model = fitted_with(model, "tree_", "tree")
    max_depth = check_integer("max_depth", max_depth, 0, 8)
    nodes, names, places = model.tree_, _names(model, feature_names), dict[int, tuple[float, int]]()
    n_columns = _place(nodes, 0, 0, max_depth, 0, places)
    n_levels = 1 + max(depth for _, depth in places.values())
    if ax is None:
        ax = new_axes()
        ax.figure.set_size_inches(min(max(1.5 * n_columns, 5), 40), 0.6 + 1.2 * n_levels)
    size = np.clip(72 * ax.bbox.width / ax.figure.dpi / n_columns / (0.62 * _LETTERS), 2, 9)
    for node, (x, depth) in places.items():
        children = nodes.children_left[node], nodes.children_right[node]
        for child, answer in zip(children, ("yes", "no"), strict=True):
            if child in places:
                ax.plot([x, places[child][0]], [depth, depth + 1], color="#777777", linewidth=1)
                if node == 0:
                    ax.text(
                        (x + places[child][0]) / 2,
                        0.55,
                        answer,
                        size=size,
                        ha="center",
                        va="bottom",
                    )
        prediction, colour = _prediction(model, node)
        test = (
            [] if children[0] < 0 else [_test(model, node, names) if children[0] in places else "…"]
        )
        parts = (
            textwrap.wrap(each, _LETTERS, max_lines=3, placeholder="…")
            for each in (*test, prediction)
        )
        lines = [line for part in parts for line in part]
        text = "\n".join(
            map(
                escape,
                [*lines, f"{(count := nodes.n_node_samples[node]):,} row{'s' * int(count > 1)}"],
            )
        )
        box = {"boxstyle": "round", "facecolor": colour, "edgecolor": "#777777"}
        ax.text(x, depth, text, size=size, ha="center", va="center", bbox=box)
    ax.set(xlim=(-0.55, n_columns - 0.45), ylim=(n_levels - 0.5, -0.5))
    ax.set_axis_off()
    return ax


def importances(
    model: Any,
    *,
    most: int = 20,
    feature_names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the largest `feature_importances_` as bars.

    They count the fall in impurity on the training rows, and so favour columns with many values.
    """
    model = fitted_with(model, "feature_importances_", "tree or ensemble of trees")
    shares, names = np.asarray(model.feature_importances_), _names(model, feature_names)
    order = np.argsort(-shares, kind="stable")[: check_integer("most", most, 1)]
    ax = new_axes() if ax is None else ax
    labels = [escape(name if len(name := names[j]) <= 40 else f"{name[:39]}…") for j in order]
    ax.barh(range(len(order)), shares[order], color=BLUE, tick_label=labels)
    title = f"The {len(order)} largest of {len(shares):,}" * (len(order) < len(shares))
    ax.set(xlabel="share of the importance", ylim=(len(order) - 0.4, -0.6), title=title)
    return ax


def _names(model: Any, given: Sequence[str] | None) -> list[str]:
    plain = [f"x[{j}]" for j in range(model.n_features_in_)]
    names = [*map(str, getattr(model, "feature_names_in_", plain) if given is None else given)]
    if len(names) != len(plain):
        raise ValueError(f"feature_names must have {len(plain)} entries, got {len(names)}.")
    return names


def _place(nodes: Any, node: int, depth: int, most: int, first: int, places: dict[int, Any]) -> int:
    """Give the leaves columns from `first` on, and centre parents. Return the next free column."""
    if depth == most or nodes.children_left[node] < 0:
        places[node] = first, depth
        return first + 1
    children = nodes.children_left[node], nodes.children_right[node]
    for child in children:
        first = _place(nodes, child, depth + 1, most, first, places)
    places[node] = sum(places[child][0] for child in children) / 2, depth
    return first


def _test(model: Any, node: int, names: list[str]) -> str:
    nodes = model.tree_
    j, threshold = nodes.feature[node], float(nodes.threshold[node])
    if math.isnan(threshold):
        labels = [str(model.categories_[j][code]) for code in nodes.categories_left[node]]
        return (
            f"{names[j]} in {{{', '.join(labels + ['missing'] * nodes.missing_go_to_left[node])}}}"
        )
    if math.isinf(threshold):
        return f"{names[j]} is known"
    children = [nodes.children_left[node], nodes.children_right[node]]
    is_lighter = (
        np.subtract(*nodes.weighted_n_node_samples[children])
        * (0.5 - nodes.missing_go_to_left[node])
        > 0
    )
    missing = (", known", " or missing")[nodes.missing_go_to_left[node]] * bool(is_lighter)
    return f"{names[j]} ≤ {threshold:.{8 if abs(threshold) < 1000 else 15}g}{missing}"


def _prediction(model: Any, node: int) -> tuple[str, tuple[float, ...]]:
    values = model.tree_.value[:, 0]
    if hasattr(model, "classes_"):
        classes = model.classes_[0] if model.n_outputs_ > 1 else model.classes_
        best = values[node].argmax()
        strength, colour = values[node, best] ** 2, group_style(best, None)["color"]
        text = f"{classes[best]} ({values[node, best]:.0%})"
    else:
        strength = (values[node, 0] - values.min()) / (np.ptp(values) or 1)
        text, colour = f"{values[node, 0]:.5g}", BLUE
    return text, tuple(1 - 0.55 * strength * (1 - np.array(to_rgb(colour))))
