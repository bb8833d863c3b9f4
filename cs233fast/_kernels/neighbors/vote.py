"""Votes among neighbours. Each row of `labels` and `weights` lists one query's, nearest first."""

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import Floats, Floats1, Floats2, Indices, Indices1, Indices2
from cs233fast._core.data.memory import require_memory

_TOO_FEW_CLASSES = "classes_ no longer has an entry for every training label."


def inverse_distances(distances: Floats) -> Floats:
    """Return weights of 1 / distance. Where a query has exact matches, only they count."""
    with np.errstate(divide="ignore", over="ignore"):
        weights = 1 / distances
    exact = np.isinf(weights)
    return np.where(exact[:, :1], exact, weights)


def shares(labels: Indices, weights: Floats, n_classes: int) -> Floats:
    """Return each class's share of each query's vote."""
    queries = np.arange(len(labels), dtype=np.int64)[:, None]
    totals = class_totals(queries, labels, weights, len(labels), n_classes)
    totals /= totals.sum(axis=1, keepdims=True)
    return totals


def class_totals(
    queries: Indices, labels: Indices, weights: Floats | None, n_queries: int, n_classes: int
) -> Floats:
    """Add up votes, in the order given, by query and class."""
    require_memory(
        8 * (n_queries * n_classes + labels.size), f"{n_queries:,} x {n_classes:,} probabilities"
    )
    if labels.max(initial=0) >= n_classes:
        raise ValueError(_TOO_FEW_CLASSES)
    cells = (labels + n_classes * queries).ravel()
    votes = None if weights is None else weights.ravel()
    counted = np.bincount(cells, votes, n_queries * n_classes)
    return np.asarray(counted, np.float64).reshape(n_queries, n_classes)


def largest_shares(
    labels: Indices, weights: Floats, n_classes: int, nearest_wins_ties: bool
) -> Indices:
    """Return the winners of votes that may be negative. Ties go as in `winners`."""
    table = shares(labels, weights, n_classes)
    if not nearest_wins_ties:
        return np.asarray(table.argmax(axis=1))
    first = np.take_along_axis(table, labels, axis=1).argmax(axis=1)
    return np.asarray(labels[np.arange(len(labels), dtype=np.int64), first])


def winners(labels: Indices, weights: Floats, n_classes: int, nearest_wins_ties: bool) -> Indices:
    """Return the class in the lead after each vote: column k - 1 is the choice of k neighbours.

    A tie goes to the lowest class, or to the one whose first vote came first. No weight may be
    negative.
    """
    leaders = np.empty(labels.shape, np.int64)
    labels, weights = np.ascontiguousarray(labels), np.ascontiguousarray(weights)
    scratch = np.empty(n_classes), np.arange(n_classes, dtype=np.int64)
    if not _count(labels, weights, nearest_wins_ties, *scratch, leaders):
        raise ValueError(_TOO_FEW_CLASSES)
    return leaders


@kernel
def _count(
    labels: Indices2,
    weights: Floats2,
    nearest_wins_ties: bool,
    totals: Floats1,
    ranks: Indices1,
    leaders: Indices2,
) -> bool:
    for query in range(len(labels)):
        voted = labels[query]
        for i in range(len(voted) - 1, -1, -1):
            if not 0 <= voted[i] < len(totals):
                return False
            totals[voted[i]] = 0.0
            if nearest_wins_ties:
                ranks[voted[i]] = i
        leader = voted[0]
        for i, label in enumerate(voted):
            totals[label] += weights[query, i]  # only this class can have taken the lead
            wins_tie = (totals[label] == totals[leader]) & (ranks[label] < ranks[leader])
            leader = label if (totals[label] > totals[leader]) | wins_tie else leader
            leaders[query, i] = leader
    return True
