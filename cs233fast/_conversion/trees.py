"""Trees, and the ensembles of them. scikit-learn's round X to float32."""

import copy
from typing import Any

import numpy as np

from cs233fast._conversion.families import impossible

_FIELDS = {"left_child": "children_left", "right_child": "children_right"}


def tree(ours: Any, theirs: Any) -> None:
    nodes = ours.tree_
    if nodes.categories_left:
        reason = "it splits sets of categories. Draw it with plot.tree, or fit on one-hot columns"
        raise impossible(ours, reason)
    _set_nodes(
        theirs,
        nodes.n_classes,
        nodes.value.copy(),
        nodes.max_depth,
        lambda name: getattr(nodes, name),
    )


def forest(ours: Any, theirs: Any) -> None:
    theirs.estimators_ = [each.to_sklearn() for each in ours.estimators_]
    theirs.estimator_ = theirs.estimator
    theirs._n_samples, theirs._n_samples_bootstrap, theirs._sample_weight = ours._sampler


def boosted(ours: Any, theirs: Any) -> None:
    from sklearn.base import clone
    from sklearn.tree._classes import DecisionTreeClassifier

    if vars(ours).get("_stumps") is None:
        theirs.estimators_ = [*map(_plain, ours.estimators_)]
    else:
        template = DecisionTreeClassifier(max_depth=1)
        theirs.estimators_ = [_stump(ours, clone(template), *each) for each in ours._stumps]
    theirs.estimator_ = clone(theirs.estimators_[0])
    if "random_state" in theirs.estimator_.get_params():
        theirs.estimator_.set_params(random_state=getattr(ours.estimator, "random_state", None))
    theirs.estimator = None if ours.estimator is None else clone(theirs.estimator_)


def _plain(member: Any) -> Any:
    is_ours = type(member).__module__.startswith("cs233fast")
    return member.to_sklearn() if is_ours else copy.deepcopy(member)


def _stump(
    ours: Any, theirs: Any, feature: float, threshold: float, left: float, right: float
) -> Any:
    """A stump keeps no counts, so its nodes get just enough for predictions and importances."""
    theirs.classes_, theirs.n_classes_, theirs.n_outputs_ = ours.classes_.copy(), ours.n_classes_, 1
    theirs.n_features_in_ = theirs.max_features_ = ours.n_features_in_
    leaves = np.eye(ours.n_classes_)[[int(left), int(right)]]
    fields = {
        "children_left": [1, -1, -1],
        "children_right": [2, -1, -1],
        "feature": [int(feature), -2, -2],
        "threshold": [threshold, -2, -2],
        "impurity": [0.5, 0, 0],
        "weighted_n_node_samples": [1, 0.5, 0.5],
    }
    values = np.vstack([leaves.mean(axis=0), leaves])[:, np.newaxis]
    _set_nodes(theirs, [ours.n_classes_], values, 1, lambda name: fields.get(name, 0))
    return theirs


def _set_nodes(theirs: Any, n_classes: Any, values: Any, depth: int, field: Any) -> None:
    from sklearn.tree._tree import NODE_DTYPE, Tree

    nodes = np.zeros(len(values), NODE_DTYPE)
    for name in NODE_DTYPE.names:
        nodes[name] = field(_FIELDS.get(name, name))
    # Rounding a threshold too keeps a value that equals it, such as 2.45, on its left.
    # A midpoint of float32 values has few bits, and is right as it is.
    thresholds = nodes["threshold"]
    with np.errstate(over="ignore"):
        is_long = thresholds.view(np.int64) & 0xFFFFFF > 0
        thresholds[is_long] = thresholds[is_long].astype(np.float32)
    theirs.tree_ = Tree(theirs.n_features_in_, np.asarray(n_classes, np.intp), len(n_classes))
    sizes = {"max_depth": depth, "node_count": len(nodes)}
    theirs.tree_.__setstate__({**sizes, "nodes": nodes, "values": values})
