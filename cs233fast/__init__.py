"""Fast, exact classical machine learning with scikit-learn's interface."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cs233fast.condensed import CondensedNearestNeighbour
    from cs233fast.kmeans import KMeans
    from cs233fast.neighbors import (
        KNeighborsClassifier,
        KNeighborsClassifierCV,
        KNeighborsRegressor,
        NearestNeighbors,
    )
    from cs233fast.pairwise import pairwise_distances

__version__ = "0.1.0"

__all__ = [
    "CondensedNearestNeighbour",
    "KMeans",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "NearestNeighbors",
    "pairwise_distances",
]

# Numba and scikit-learn take seconds to import, so each name loads its module on first use.
_MODULE_OF = {
    "CondensedNearestNeighbour": "condensed",
    "KMeans": "kmeans",
    "KNeighborsClassifier": "neighbors",
    "KNeighborsClassifierCV": "neighbors",
    "KNeighborsRegressor": "neighbors",
    "NearestNeighbors": "neighbors",
    "pairwise_distances": "pairwise",
}


def __getattr__(name: str) -> object:
    if name in _MODULE_OF.values():
        return import_module(f"{__name__}.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
