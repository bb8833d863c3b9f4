"""Votes among neighbours. Each row of `labels` and `weights` lists one query's, nearest first."""

import numpy as np

from cs233fast._core.arrays import Floats, Indices, require_memory
from cs233fast._core.jit import kernel


def inverse_distances(distances: Floats) -> Floats:
    """Return weights of 1 / distance. Where a query has exact matches, only they count."""
    with np.errstate(divide="ignore", over="ignore"):
        weights = 1 / distances
    exact = np.isinf(weights)
    return np.where(exact[:, :1], exact, weights)


def shares(labels: Indices, weights: Floats, n_classes: int) -> Floats:
    """Return each class's share of each query's vote."""
    n_queries = len(labels)
    require_memory(8 * n_queries * n_classes, f"{n_queries:,} x {n_classes:,} probabilities")
    cells = labels + n_classes * np.arange(n_queries)[:, None]
    totals = np.bincount(cells.ravel(), weights.ravel(), n_queries * n_classes)
    totals = totals.reshape(n_queries, n_classes)
    return np.divide(totals, totals.sum(axis=1, keepdims=True), out=totals)


def winners(
    labels: Indices, weights: Floats, k: int, n_classes: int, nearest_wins_ties: bool
) -> Indices:
    """Return the class that the first k neighbours elect; by default the lowest wins a tie."""
    elected = np.empty(len(labels), np.int64)
    labels, weights = np.ascontiguousarray(labels), np.ascontiguousarray(weights)
    _elect(labels, weights, k, nearest_wins_ties, np.zeros(n_classes), elected)
    return elected


@kernel
def _elect(
    labels: Indices,
    weights: Floats,
    k: int,
    nearest_wins_ties: bool,
    totals: Floats,
    elected: Indices,
) -> None:
    for query in range(len(labels)):
        voted = labels[query, :k]
        for place in range(k):
            totals[voted[place]] += weights[query, place]
        winner = voted[0]
        for label in voted:
            wins_tie = (
                (totals[label] == totals[winner]) & (label < winner) & (not nearest_wins_ties)
            )
            if (totals[label] > totals[winner]) | wins_tie:
                winner = label
        elected[query] = winner
        for label in voted:
            totals[label] = 0.0
