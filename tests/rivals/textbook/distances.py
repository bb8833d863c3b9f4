import itertools
from collections import Counter

import numpy as np

from rivals.registry import planted, textbook


def expanded(A, B):
    return (A**2).sum(axis=1)[:, None] - 2 * A @ B.T + (B**2).sum(axis=1)


def pairwise_distances(X, slip=None):
    squares = expanded(X, X)
    if slip == "no root":
        return squares
    return np.sqrt(np.maximum(squares, 0))


def nearest_neighbors(X, queries, k, slip=None):
    distances = np.sqrt(np.maximum(expanded(queries, X), 0))
    order = np.argpartition(distances, k - 1) if slip == "unsorted" else np.argsort(distances)
    return np.take_along_axis(distances, order[:, :k], axis=1), order[:, :k]


def radius_neighbors(X, queries, radius, slip=None):
    distances = np.sqrt(np.maximum(expanded(queries, X), 0))
    reach = np.sqrt(radius) if slip == "squares" else radius
    found = [np.where(line <= reach)[0] for line in distances]
    return [line[near] for line, near in zip(distances, found, strict=True)], found


def knn_predict(X, y, queries, k, slip=None):
    squares = expanded(queries, X)
    if slip == "no norms":
        squares = -2 * queries @ X.T
    elif slip == "manhattan":
        squares = np.abs(queries[:, None] - X).sum(axis=2)
    nearest = np.argsort(squares, axis=1)[:, :k]
    if slip == "mean label":
        return np.round(y[nearest].mean(axis=1)).astype(np.int64)
    if slip == "two classes":
        return (y[nearest].mean(axis=1) > 0.5).astype(np.int64)
    return np.array([Counter(y[line]).most_common(1)[0][0] for line in nearest])


def knn_predict_proba(X, y, queries, k, slip=None):
    nearest = np.argsort(expanded(queries, X), axis=1)[:, :k]
    counts = np.array([np.bincount(y[line], minlength=y.max() + 1) for line in nearest])
    return counts / (len(X) if slip == "over n" else k)


def knn_regress(X, y, queries, k, slip=None):
    nearest = np.argsort(expanded(queries, X), axis=1)[:, :k]
    return (np.median if slip == "median" else np.mean)(y[nearest], axis=1)


def condense(X, y, slip=None):
    store, changed = [0], True
    while changed:
        changed = False
        for i in range(len(X)):
            nearest = store[np.argmin(np.linalg.norm(X[store] - X[i], axis=1))]
            if i not in store and y[nearest] != y[i]:
                store.append(i)
                changed = slip != "one scan"
    return sorted(store)


def distance_contrast(X, slip=None):
    distances = np.linalg.norm(X[:, None] - X, axis=2)
    ratios = [line.max() / line[line > 0].min() for line in distances]
    return np.mean(ratios) if slip == "mean" else np.median(ratios)


def polynomial_features(X, degree, slip=None):
    columns = range(X.shape[1])
    if slip == "no multiplicity":
        terms = itertools.combinations_with_replacement(columns, degree)
    else:
        terms = itertools.product(columns, repeat=degree)
    return np.column_stack([X[:, list(term)].prod(axis=1) for term in terms])


textbook("distance", "the norm", lambda a, b: np.linalg.norm(a - b))
textbook("distance", "the expanded square", lambda a, b: np.sqrt(max(a @ a - 2 * a @ b + b @ b, 0)))
planted("distance", "the square of the sum", lambda a, b: np.sqrt(np.sum(a - b) ** 2))
textbook("pairwise_distances", "the expanded square", pairwise_distances)
planted("pairwise_distances", "the root forgotten", pairwise_distances, slip="no root")
textbook("dot", "np.dot", np.dot)
planted("dot", "the sum forgotten", lambda a, b: a * b)
textbook("kernel", "a @ b", lambda a, b: a @ b)
planted("kernel", "a constant added", lambda a, b: a @ b + 1)
textbook("pairwise_kernels", "X @ X.T", lambda X: X @ X.T)
planted("pairwise_kernels", "X.T @ X", lambda X: X.T @ X)
textbook("polynomial_features", "every ordered product", polynomial_features)
planted("polynomial_features", "bare monomials", polynomial_features, slip="no multiplicity")
textbook("nearest_neighbors", "the expanded square", nearest_neighbors)
planted("nearest_neighbors", "the farthest", lambda X, queries, k: nearest_neighbors(X, -queries, k))
textbook("radius_neighbors", "the expanded square", radius_neighbors)
planted("radius_neighbors", "the radius against squares", radius_neighbors, slip="squares")
textbook("knn_predict", "the expanded square and argsort", knn_predict)
planted("knn_predict", "the rows' norms dropped", knn_predict, slip="no norms")
planted("knn_predict", "Manhattan distances", knn_predict, slip="manhattan")
planted("knn_predict", "the mean label, rounded", knn_predict, slip="mean label")
planted("knn_predict", "two classes assumed", knn_predict, slip="two classes")
textbook("knn_predict_proba", "the expanded square", knn_predict_proba)
planted("knn_predict_proba", "counts over n", knn_predict_proba, slip="over n")
textbook("knn_regress", "the expanded square", knn_regress)
planted("knn_regress", "the median target", knn_regress, slip="median")
textbook("condense", "Hart's loop", condense)
planted("condense", "a single scan", condense, slip="one scan")
textbook("distance_contrast", "a table of distances", distance_contrast)
planted("distance_contrast", "the mean ratio", distance_contrast, slip="mean")
