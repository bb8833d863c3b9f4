"""A fitted model as scikit-learn's class, with the same predictions.

scikit-learn has no public way to make a fitted model, so this sets the private attributes that its
methods read. Nothing here imports an estimator: a model's family is known by its class's name.
"""

import copy
import sys
from importlib import import_module
from typing import Any

from cs233fast._conversion import families, trees
from cs233fast._registry import ESTIMATORS

# Fitted attributes that scikit-learn lacks, or computes, or that are converted apart.
_NOT_COPIED = (
    "categories_", "estimator_", "estimators_", "inertia_history_", "loss_history_", "margin_",
    "mistakes_per_epoch_", "n_mistakes_", "optimality_gap_", "stop_reason_", "tree_",
)  # fmt: skip
_FAMILIES = {
    **dict.fromkeys(("SVC", "SVR"), families.svm),
    **dict.fromkeys(("MLPClassifier", "MLPRegressor"), families.network),
    **dict.fromkeys(("LogisticRegression", "LogisticRegressionCV"), families.logistic),
    **dict.fromkeys((name for name in ESTIMATORS if "Neighbors" in name), families.neighbors),
    **dict.fromkeys((name for name in ESTIMATORS if "Tree" in name), trees.tree),
    **dict.fromkeys((n for n in ESTIMATORS if "Forest" in n or "Trees" in n), trees.forest),
    **dict.fromkeys(("AdaBoostClassifier", "AdaBoostRegressor"), trees.boosted),
    "KMeans": families.k_means,
    "KernelRidge": families.kernel_ridge,
    "LinearDiscriminantAnalysis": families.discriminants,
    "PCA": families.pca,
    "Perceptron": families.perceptron,
    "Ridge": families.ridge,
    "RidgeClassifier": families.ridge,
}
_WITHOUT_A_CLASS = {
    "CNNClassifier": "it has no convolutional network",
    "KernelPerceptron": "it has no kernel perceptron",
}


def to_sklearn(model: Any) -> Any:
    name = next(kind.__name__ for kind in type(model).__mro__ if kind.__name__ in ESTIMATORS)
    if name == "CondensedNearestNeighbour":
        return to_sklearn(model._classifier)
    if name in _WITHOUT_A_CLASS:
        raise families.impossible(model, _WITHOUT_A_CLASS[name])
    if "_weightless" in vars(model):
        raise families.impossible(model, "it could predict a class whose rows have no weight")
    is_search = name == "KNeighborsClassifierCV"
    name = name.removesuffix("CV") if is_search else name
    theirs = their_class(name)()
    settings = {
        key: vars(model)[key] for key in theirs.get_params(deep=False) if key in vars(model)
    }
    vars(theirs).update(copy.deepcopy(settings), **model.best_params_ if is_search else {})
    for key, value in vars(model).items():
        is_fitted = key.endswith("_") and key not in _NOT_COPIED
        if (
            is_fitted
            and not is_search
            and not isinstance(getattr(type(theirs), key, None), property)
        ):
            setattr(theirs, key, copy.deepcopy(value))
    if name in _FAMILIES:
        _FAMILIES[name](model, theirs)
    return theirs


def their_class(name: str) -> Any:
    """A program may have put our class in the place of theirs, but not where that is defined."""
    found = getattr(import_module(f"sklearn.{ESTIMATORS[name].sklearn}"), name)
    if found.__module__.startswith("cs233fast"):
        inside = (each for path, each in list(sys.modules.items()) if path.startswith("sklearn."))
        return next(k for m in inside if (k := vars(m).get(name)) and k.__module__ == m.__name__)
    return found
