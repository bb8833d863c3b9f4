"""The algorithms of cs233fast in plain Python, to read and to check other code against.

Everything here works on lists of floats with the standard library alone. Other sequences of
numbers, NumPy arrays included, are read as such lists.
"""

from cs233ref.condensed import condense
from cs233ref.kmeans import kmeans
from cs233ref.neighbors import (
    knn_predict,
    knn_predict_proba,
    knn_regress,
    nearest_neighbors,
    radius_neighbors,
)
from cs233ref.pairwise import distance, pairwise_distances

__all__ = [
    "condense",
    "distance",
    "kmeans",
    "knn_predict",
    "knn_predict_proba",
    "knn_regress",
    "nearest_neighbors",
    "pairwise_distances",
    "radius_neighbors",
]
