from collections import Counter

import numpy as np

from rivals.registry import correct, fragile, planted


def expanded(A, B):
    return (A**2).sum(axis=1)[:, None] - 2 * A @ B.T + (B**2).sum(axis=1)


def distances(A, B):
    return np.sqrt(np.maximum(expanded(A, B), 0))


def nearest_neighbors(X, queries, k, measure=distances):
    table = measure(queries, X)
    order = np.argsort(table)[:, :k]
    return np.take_along_axis(table, order, axis=1), order


def radius_neighbors(X, queries, radius):
    table = distances(queries, X)
    found = [np.where(line <= radius)[0] for line in table]
    return [line[near] for line, near in zip(table, found, strict=True)], found


def knn_predict(X, y, queries, k, measure=expanded, partition=False, slip=None):
    table = measure(queries, X)
    nearest = (np.argpartition(table, k) if partition else np.argsort(table))[:, :k]
    if slip == "mean label":
        return np.round(y[nearest].mean(axis=1)).astype(np.int64)
    return np.array([Counter(y[line]).most_common(1)[0][0] for line in nearest])


def knn_predict_proba(X, y, queries, k):
    nearest = np.argsort(expanded(queries, X))[:, :k]
    return np.array([np.bincount(y[line], minlength=y.max() + 1) for line in nearest]) / k


def knn_regress(X, y, queries, k):
    return y[np.argsort(expanded(queries, X))[:, :k]].mean(axis=1)


def condense(X, y):
    store, changed = [0], True
    while changed:
        changed = False
        for i in range(len(X)):
            nearest = store[np.argmin(np.linalg.norm(X[store] - X[i], axis=1))]
            if i not in store and y[nearest] != y[i]:
                store.append(i)
                changed = True
    return store


fragile("pairwise_distances", "the expanded square", lambda X: distances(X, X), "large offsets")
for each in (nearest_neighbors, radius_neighbors, knn_predict, knn_predict_proba, knn_regress):
    fragile(each.__name__, "the expanded square", each, "large offsets")
fragile(
    "nearest_neighbors",
    "the root of the expanded square, not clipped",
    nearest_neighbors,
    "a query equal to a row",
    measure=lambda A, B: np.sqrt(expanded(A, B)),
)
fragile("knn_predict", "argpartition", knn_predict, "k equal to the number of rows", partition=True)
planted("knn_predict", "the rows' norms dropped", knn_predict, measure=lambda A, B: -2 * A @ B.T)
planted("knn_predict", "the mean label, rounded", knn_predict, slip="mean label")
correct("condense", "Hart's loop", condense)
