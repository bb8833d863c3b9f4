"""Judging a model by the scores that `predict` gives to far rows, rounding included."""

import numpy as np
from scipy.special import xlogy

from cs233fast._core.data.arrays import Floats, Indices, Table
from cs233fast._core.data.shards import executor_for
from cs233fast._core.data.sparse import Sparse, subset
from cs233fast._core.parallel.progress import silent
from cs233fast._kernels.linear.scores import plane_scores
from cs233fast._kernels.logistic.objective import Model, Problem

_MOST_COMPARED_ROWS = 1024


def objective_as_predicted(problem: Problem, model: Model) -> float:
    """Return the objective, with every row at its full size and scored as `predict` scores it."""
    X, codes, weights, _, C, _, n_threads = problem
    executor = executor_for(
        X, n_threads, lambda rows, n_threads: (codes[rows], weights[rows], n_threads)
    )
    return float(executor.total(_loss_in_shard, model) + np.square(model[0] / C**0.5).sum() / 2)


def least_loss(problem: Problem, rows: Indices) -> float:
    """Bound these rows' loss from below: equal rows lose at least the entropy of their labels."""
    rows = rows[:_MOST_COMPARED_ROWS]
    part = subset(problem.X, rows)
    values = part.matrix[:, part.used_columns()].toarray() if isinstance(part, Sparse) else part[:]
    groups, codes = np.unique(values, axis=0, return_inverse=True)[1].ravel(), problem.codes[rows]
    table = np.zeros((groups.max() + 1, codes.max() + 1))
    np.add.at(table, (groups, codes), problem.weights[rows])
    return -float(xlogy(table, table / table.sum(axis=1, keepdims=True)).sum())


def _loss_in_shard(part: tuple[Indices, Floats, int], X: Table, model: Model) -> float:
    codes, weights, n_threads = part
    scores = plane_scores(X, *model, n_threads, silent)
    scores = np.pad(scores, [(0, 0), (int(scores.shape[1] == 1), 0)])
    scores -= np.take_along_axis(scores, codes[:, np.newaxis], axis=1)
    return float((weights * np.logaddexp.reduce(scores, axis=1)).sum())
