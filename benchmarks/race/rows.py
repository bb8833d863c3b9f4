"""All the rows of the race."""

from benchmarks.race import (
    adaboost,
    condensed,
    defaults,
    density,
    haversine,
    kmeans,
    lasso,
    lda,
    least_squares,
    logistic,
    neighbors,
    neural_network,
    pairwise,
    pca,
    perceptron,
    silhouette,
    svm,
    svr,
    tree,
)
from benchmarks.race.row import Row

FAMILIES = (
    neighbors,
    pairwise,
    condensed,
    kmeans,
    perceptron,
    svm,
    logistic,
    adaboost,
    pca,
    lda,
    least_squares,
    lasso,
    svr,
    density,
    silhouette,
    haversine,
    tree,
    neural_network,
    defaults,
)
ROWS: list[Row] = [row for family in FAMILIES for row in family.ROWS]
