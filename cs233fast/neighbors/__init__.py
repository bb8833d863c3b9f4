"""Exact nearest neighbours: search, classification and regression."""

from cs233fast.neighbors._classifier import KNeighborsClassifier
from cs233fast.neighbors._classifier_cv import KNeighborsClassifierCV
from cs233fast.neighbors._regressor import KNeighborsRegressor
from cs233fast.neighbors._unsupervised import NearestNeighbors

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "NearestNeighbors",
]
