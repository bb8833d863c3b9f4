"""Discrete AdaBoost as SAMME (Zhu, Zou, Rosset and Hastie, 2009), and the votes of stumps."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from cs233fast._core.compile.jit import kernel, reordered
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    Indices1,
    Indices2,
    Input2,
    Mask1,
    allocate,
)
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.adaboost.stumps import TIE

_Learner = TypeVar("_Learner")

_LEAST_WEIGHT = 2.0**-52  # as in scikit-learn: it keeps large steps from running away
_BLOCK_VOTES = 1 << 20


def boost(
    learn: Callable[[Floats], tuple[_Learner, Array]],
    weights: Floats,
    n_classes: int,
    n_rounds: int,
    learning_rate: float,
    advance: Advance,
) -> list[tuple[_Learner, float, float]]:
    """Return each round's learner, error and vote. `learn` also says which rows it got wrong."""
    weights, rounds = weights / weights.sum(), list[tuple[_Learner, float, float]]()
    for _ in range(n_rounds):
        learner, wrong = learn(weights)
        missed, hit = _split_weight(weights, wrong)
        error = missed / (missed + hit)
        if error == 0:
            return [*rounds, (learner, 0.0, 1.0)]
        if error >= 1 - 1 / n_classes - TIE:
            break
        vote = learning_rate * (math.log(hit / missed) + math.log(n_classes - 1))
        rounds.append((learner, error, vote))
        # Lowering the others is the same as raising the mistakes, and cannot overflow.
        total = missed + hit * math.exp(-vote)
        _reweigh(weights, wrong, 1 / total, math.exp(-vote) / total)
        advance(1)
    return rounds


@kernel
def _split_weight(weights: Floats1, wrong: Mask1) -> tuple[float, float]:
    return _sum_where(weights, wrong, True), _sum_where(weights, wrong, False)


@reordered
def _sum_where(weights: Floats, flags: Array, wanted: bool) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += weights[i] * (flags[i] == wanted)
    return total


@kernel
def _reweigh(weights: Floats1, wrong: Mask1, for_wrong: float, for_right: float) -> None:
    for i in range(len(weights)):
        weight = max(weights[i] * (for_wrong if wrong[i] else for_right), _LEAST_WEIGHT)
        weights[i] = weight if weights[i] > 0 else 0.0


class Stumps(NamedTuple):
    features: Indices1
    thresholds: Floats1
    labels: Indices2  # each stump's two classes
    votes: Floats1


def stump_votes(
    X: Table, stumps: Stumps, n_classes: int, n_threads: int, advance: Advance
) -> Floats:
    """Return the votes by row and class."""
    totals = allocate((len(X), n_classes), "votes", n_copies=3)
    if X.is_sparse:  # only the stumps' columns are made dense, a block at a time
        columns, features = np.unique(stumps.features, return_inverse=True)
        X = Sparse.from_matrix(X.stored()[:, columns])
        stumps = stumps._replace(features=features.astype(np.int64))

    def work(rows: slice) -> int:
        _add_votes(X.dense(rows), stumps, totals[rows])
        return len(totals[rows])

    blocks = row_blocks(len(X), _BLOCK_VOTES // (len(stumps.votes) + n_classes))
    run_blocks(work, blocks, n_threads, advance)
    return totals


@kernel
def _add_votes(X: Input2, stumps: Stumps, totals: Floats2) -> None:
    features, thresholds, labels, votes = stumps
    for top in range(0, len(X), 16):  # several rows, so that no sum waits for the last
        some, sums = X[top : top + 16], totals[top : top + 16]
        for s in range(len(votes)):
            for i in range(len(some)):
                sums[i, labels[s, int(some[i, features[s]] > thresholds[s])]] += votes[s]
