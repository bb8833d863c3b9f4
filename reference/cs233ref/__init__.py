"""The algorithms of cs233fast in plain Python, to read and to check other code against.

Everything here works on lists of floats with the standard library alone. Other sequences of
numbers, NumPy arrays included, are read as such lists.
"""

from cs233ref.adaboost import adaboost, adaboost_predict, best_stump
from cs233ref.condensed import condense
from cs233ref.convolution import convolve, max_pool
from cs233ref.density import dbscan
from cs233ref.geometry import (
    distance_contrast,
    margin,
    mistake_bound,
    separable,
    shatters,
    signed_distance,
)
from cs233ref.inference import least_squares_standard_errors, logistic_standard_errors
from cs233ref.kernels import dot, kernel, pairwise_kernels, polynomial_features
from cs233ref.kmeans import kmeans
from cs233ref.lasso import elastic_net
from cs233ref.lda import lda, lda_predict_proba, scatter_matrices
from cs233ref.least_squares import kernel_ridge, least_squares, leave_one_out_errors
from cs233ref.logistic import logistic_regression, softmax
from cs233ref.neighbors import (
    knn_predict,
    knn_predict_proba,
    knn_regress,
    nearest_neighbors,
    radius_neighbors,
)
from cs233ref.neural_network import cnn_forward, cnn_gradients, mlp_forward, mlp_gradients
from cs233ref.pairwise import distance, pairwise_distances
from cs233ref.pca import pca
from cs233ref.perceptron import kernel_perceptron, perceptron
from cs233ref.silhouette import silhouette_samples
from cs233ref.svm import linear_svm, linear_svr, svm, svr
from cs233ref.tree import best_split, decision_tree, regression_tree

__all__ = [
    "adaboost",
    "adaboost_predict",
    "best_split",
    "best_stump",
    "cnn_forward",
    "cnn_gradients",
    "condense",
    "convolve",
    "dbscan",
    "decision_tree",
    "distance",
    "distance_contrast",
    "dot",
    "elastic_net",
    "kernel",
    "kernel_perceptron",
    "kernel_ridge",
    "kmeans",
    "knn_predict",
    "knn_predict_proba",
    "knn_regress",
    "lda",
    "lda_predict_proba",
    "least_squares",
    "least_squares_standard_errors",
    "leave_one_out_errors",
    "linear_svm",
    "linear_svr",
    "logistic_regression",
    "logistic_standard_errors",
    "margin",
    "max_pool",
    "mistake_bound",
    "mlp_forward",
    "mlp_gradients",
    "nearest_neighbors",
    "pairwise_distances",
    "pairwise_kernels",
    "pca",
    "perceptron",
    "polynomial_features",
    "radius_neighbors",
    "regression_tree",
    "scatter_matrices",
    "separable",
    "shatters",
    "signed_distance",
    "silhouette_samples",
    "softmax",
    "svm",
    "svr",
]
