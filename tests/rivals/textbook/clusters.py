import numpy as np

from rivals.registry import planted, textbook
from rivals.textbook.distances import expanded


def by_norms(X, centres):
    return np.linalg.norm(X[:, None] - centres, axis=2)


def kmeans(X, centres, max_iter, measure=by_norms, guard=True, keep_last=False, slip=None):
    average = np.median if slip == "median" else np.mean
    for _ in range(max_iter):
        labels = measure(X, centres).argmin(axis=1)
        moved = np.array(
            [
                average(X[labels == j], axis=0) if (labels == j).any() or not guard else centres[j]
                for j in range(len(centres))
            ]
        )
        if slip == "aliased":
            centres[:] = moved
        if slip == "damped":
            moved = (centres + moved) / 2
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


textbook("kmeans", "stops on allclose", kmeans)
textbook("kmeans", "stops on allclose, after the move", kmeans, keep_last=True)
textbook("kmeans", "the expanded square", kmeans, measure=expanded)
textbook("kmeans", "no thought for empty clusters", kmeans, guard=False)
textbook("kmeans", "stops on a move under 1e-4", kmeans_to_a_tolerance)
planted("kmeans", "medians for centres", kmeans, slip="median")
planted("kmeans", "old and new centres are one array", kmeans, slip="aliased")
planted("kmeans", "half a step", kmeans, slip="damped")
planted("kmeans", "stops on the signed move", kmeans, slip="signed move")
planted("kmeans", "stops when any coordinate rests", kmeans, slip="any")
