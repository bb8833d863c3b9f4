import numpy as np

from rivals.registry import correct, fragile, planted


def by_norms(X, centres):
    return np.linalg.norm(X[:, None] - centres, axis=2)


def kmeans(X, centres, max_iter, guard=True, keep_last=False, slip=None):
    for _ in range(max_iter):
        labels = by_norms(X, centres).argmin(axis=1)
        moved = np.array(
            [
                X[labels == j].mean(axis=0) if (labels == j).any() or not guard else centres[j]
                for j in range(len(centres))
            ]
        )
        if slip == "aliased":
            centres[:] = moved
        if slip == "signed move" and (moved - centres).sum() < 1e-6:
            return moved, labels
        if slip == "any" and np.isclose(moved, centres).any():
            return moved, labels
        if np.allclose(moved, centres):
            return (moved if keep_last else centres), labels
        centres = moved
    return centres, labels


def kmeans_to_a_tolerance(X, centres, max_iter, tol=1e-4):
    for _ in range(max_iter):
        labels, old = by_norms(X, centres).argmin(axis=1), centres.copy()
        for j in np.unique(labels):
            centres[j] = X[labels == j].mean(axis=0)
        if np.linalg.norm(centres - old) < tol:
            break
    return centres, by_norms(X, centres).argmin(axis=1)


fragile("kmeans", "stops on allclose", kmeans, "large offsets")
fragile("kmeans", "stops on allclose, after the move", kmeans, "large offsets", keep_last=True)
fragile("kmeans", "no thought for empty clusters", kmeans, "an empty cluster", guard=False)
correct("kmeans", "stops on a move under 1e-4", kmeans_to_a_tolerance)
planted("kmeans", "old and new centres are one array", kmeans, slip="aliased")
planted("kmeans", "stops on the signed move", kmeans, slip="signed move")
planted("kmeans", "stops when any coordinate rests", kmeans, slip="any")
