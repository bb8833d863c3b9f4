"""Fast, exact classical machine learning with scikit-learn's interface."""

import threading
from importlib import import_module
from typing import TYPE_CHECKING

from cs233fast._core.compile.pauses import collection_paused, interrupts_held

if TYPE_CHECKING:
    from cs233fast.adaboost import AdaBoostClassifier
    from cs233fast.condensed import CondensedNearestNeighbour
    from cs233fast.exceptions import NotSeparableError
    from cs233fast.kmeans import KMeans
    from cs233fast.lda import LinearDiscriminantAnalysis
    from cs233fast.least_squares import KernelRidge, LinearRegression, Ridge, RidgeClassifier
    from cs233fast.logistic import LogisticRegression
    from cs233fast.neighbors import (
        KNeighborsClassifier,
        KNeighborsClassifierCV,
        KNeighborsRegressor,
        NearestNeighbors,
    )
    from cs233fast.pairwise import pairwise_distances, pairwise_kernels, polynomial_features
    from cs233fast.pca import PCA
    from cs233fast.perceptron import KernelPerceptron, Perceptron
    from cs233fast.svm import SVC, LinearSVC

__version__ = "0.1.0"

__all__ = [
    "PCA",
    "SVC",
    "AdaBoostClassifier",
    "CondensedNearestNeighbour",
    "KMeans",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KernelPerceptron",
    "KernelRidge",
    "LinearDiscriminantAnalysis",
    "LinearRegression",
    "LinearSVC",
    "LogisticRegression",
    "NearestNeighbors",
    "NotSeparableError",
    "Perceptron",
    "Ridge",
    "RidgeClassifier",
    "pairwise_distances",
    "pairwise_kernels",
    "polynomial_features",
]

# Numba and scikit-learn take seconds to import, so each name loads its module on first use.
_MODULE_OF = {
    "AdaBoostClassifier": "adaboost",
    "CondensedNearestNeighbour": "condensed",
    "KMeans": "kmeans",
    "KNeighborsClassifier": "neighbors",
    "KNeighborsClassifierCV": "neighbors",
    "KNeighborsRegressor": "neighbors",
    "KernelPerceptron": "perceptron",
    "KernelRidge": "least_squares",
    "LinearDiscriminantAnalysis": "lda",
    "LinearRegression": "least_squares",
    "LinearSVC": "svm",
    "LogisticRegression": "logistic",
    "NearestNeighbors": "neighbors",
    "NotSeparableError": "exceptions",
    "PCA": "pca",
    "Perceptron": "perceptron",
    "Ridge": "least_squares",
    "RidgeClassifier": "least_squares",
    "SVC": "svm",
    "pairwise_distances": "pairwise",
    "pairwise_kernels": "pairwise",
    "polynomial_features": "pairwise",
}

# scikit-learn's circular imports break if two threads enter them, or Ctrl-C cuts them short.
_importing = threading.RLock()


def __getattr__(name: str) -> object:
    if name in (*_MODULE_OF.values(), "check", "geometry", "plot"):
        return _load(name)
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(_load(_MODULE_OF[name]), name)
    return value


def _load(module: str) -> object:
    with _importing, interrupts_held(), collection_paused():
        return import_module(f"{__name__}.{module}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
