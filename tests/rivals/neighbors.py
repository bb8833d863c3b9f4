"""Distances, neighbours, condensing and k-means."""

from collections import Counter

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist, squareform

from rivals.registry import correct, fragile, planted


def broadcast(A, B=None):
    return np.linalg.norm(A[:, None] - (A if B is None else B), axis=2)


correct("distance", "norm", lambda a, b: np.linalg.norm(a - b))
planted("distance", "no root", lambda a, b: np.square(a - b).sum())
correct("pairwise_distances", "broadcast", broadcast)
correct("pairwise_distances", "scipy", lambda X: squareform(pdist(X)))
correct("pairwise_distances", "seven decimals", lambda X: cdist(X, X).round(7), "rounding")
planted("pairwise_distances", "one triangle", lambda X: np.triu(broadcast(X)))
planted("pairwise_distances", "manhattan", lambda X: cdist(X, X, "cityblock"))
planted("pairwise_distances", "padded root", lambda X: np.sqrt(broadcast(X) ** 2 + 1e-6))


def search(X, queries, k, skip=0, metric="euclidean", last_wins=False):
    distances = cdist(queries, X, metric)
    order = np.argsort(distances[:, ::-1] if last_wins else distances, axis=1, kind="stable")
    rows = (len(X) - 1 - order if last_wins else order)[:, min(skip, len(X) - k) :][:, :k]
    return np.take_along_axis(distances, rows, 1), rows


def in_a_tree(X, queries, k):
    return KDTree(X, leafsize=2).query(queries, range(1, k + 1))


def within(X, queries, radius, squared=False):
    distances = cdist(queries, X)
    rows = [np.flatnonzero(line ** (1 + squared) < radius) for line in distances]
    return [line[each] for line, each in zip(distances, rows, strict=True)], rows


def majority(labels):
    return np.bincount(labels).argmax()


def knn(X, y, queries, k, find=search, elect=majority, **settings):
    return [elect(y[rows]) for rows in find(X, queries, k, **settings)[1]]


def shares(X, y, queries, k, extra=0):
    counts = np.eye(y.max() + 1)[y[in_a_tree(X, queries, k)[1]]].sum(axis=1) + extra
    return counts / counts.sum(axis=1, keepdims=True)


def first_seen(labels):
    return Counter(labels.tolist()).most_common(1)[0][0]


correct("nearest_neighbors", "k-d tree", in_a_tree, "tie choice")
correct("nearest_neighbors", "last of ties", search, "tie choice", last_wins=True)
planted("nearest_neighbors", "skips the nearest", search, skip=1)
planted("nearest_neighbors", "squared distances", search, metric="sqeuclidean")
planted("nearest_neighbors", "farthest first", lambda *a: [r[:, ::-1] for r in search(*a)])
correct("radius_neighbors", "open ball, unsorted", within, "edge")
planted("radius_neighbors", "squares against the radius", within, squared=True)
correct("knn_predict", "stable sort", knn)
correct("knn_predict", "k-d tree", knn, "equidistant", find=in_a_tree)
correct("knn_predict", "counter", knn, "equal votes", elect=first_seen)
planted("knn_predict", "skips the nearest", knn, skip=1)
planted("knn_predict", "manhattan", knn, metric="cityblock")
planted("knn_predict", "median label", knn, elect=lambda labels: int(np.median(labels)))
planted("knn_predict", "one neighbour more", lambda X, y, Q, k: knn(X, y, Q, min(k + 1, len(X))))
correct("knn_predict_proba", "k-d tree", shares, "tie choice")
planted("knn_predict_proba", "smoothed", shares, extra=0.01)
correct("knn_regress", "k-d tree", knn, "tie choice", find=in_a_tree, elect=np.mean)
planted("knn_regress", "median", knn, elect=np.median)


def hart(X, y, n_scans=10**6, last_wins=False, at_once=True, add_right=False):
    distances, store = broadcast(X), [0]
    for _ in range(n_scans):
        before = list(store)
        for i in (i for i in range(len(X)) if i not in before):
            known = sorted(store if at_once else before, reverse=last_wins)
            if (y[known[distances[i, known].argmin()]] == y[i]) == add_right:
                store.append(i)
        if store == before:
            break
    return sorted(store)


def hart_with_a_mask(X, y):
    kept, grown = np.arange(len(X)) == 0, True
    while grown:
        grown = False
        for i in np.flatnonzero(~kept):
            if y[kept][cdist(X[[i]], X[kept]).argmin()] != y[i]:
                kept[i] = grown = True
    return np.flatnonzero(kept)[::-1]


correct("condense", "last of ties", hart, "tie choice", last_wins=True)
correct("condense", "mask", hart_with_a_mask, "order")
planted("condense", "one scan only", hart, n_scans=1)
planted("condense", "adds after the scan", hart, at_once=False)
planted("condense", "adds the right ones", hart, add_right=True)
planted("condense", "keeps everything", lambda X, y: list(range(len(X))))


def lloyd(
    X, centres, max_iter, middle=np.mean, metric="euclidean", last_wins=False, stale=False,
    empty=lambda X, centre: centre,
):  # fmt: skip
    def assign():
        distances = cdist(X, centres, metric)
        return len(centres) - 1 - distances[:, ::-1].argmin(1) if last_wins else distances.argmin(1)

    for _ in range(max_iter):
        labels = assign()
        for j in range(len(centres)):
            centres[j] = middle(X[labels == j], axis=0) if j in labels else empty(X, centres[j])
    return centres, labels if stale else assign()


def lloyd_in_sorted_order(X, centres, max_iter):
    for _ in range(max_iter):
        members = np.eye(len(centres))[broadcast(X, centres).argmin(axis=1)]
        counts = members.sum(axis=0)[:, None]
        centres = np.where(counts > 0, X[0] + members.T @ (X - X[0]) / counts, X[-1])
    centres = centres[np.argsort(centres[:, 0])]
    return centres, broadcast(X, centres).argmin(axis=1)


def stops_at_an_empty_cluster(X, centres, max_iter):
    for _ in range(max_iter):
        if len(set(cdist(X, centres).argmin(axis=1))) == len(centres):
            centres = lloyd(X, centres, 1)[0]
    return centres, cdist(X, centres).argmin(axis=1)


correct("kmeans", "a row for an empty cluster", lloyd, "empty", empty=lambda X, centre: X[-1])
fragile("kmeans", "stops at an empty cluster", stops_at_an_empty_cluster, "an empty cluster")
planted("kmeans", "five iterations at most", lambda X, centres, n: lloyd(X, centres, min(n, 5)))
correct("kmeans", "empty clusters stay", lloyd, "empty clusters")
correct("kmeans", "last of ties", lloyd, "tie choice", last_wins=True)
correct("kmeans", "labels of the last assignment", lloyd, "before the last move", stale=True)
correct("kmeans", "sorted centres", lloyd_in_sorted_order, "numbering")
planted("kmeans", "medians", lloyd, middle=np.median)
planted("kmeans", "manhattan", lloyd, metric="cityblock")
fragile("kmeans", "origin for an empty cluster", lloyd, "an empty cluster", empty=lambda X, _: 0)
planted("kmeans", "one iteration only", lambda X, centres, max_iter: lloyd(X, centres, 1))
planted("kmeans", "one iteration more", lambda X, centres, n: lloyd(X, centres, n + 1))
