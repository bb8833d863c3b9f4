"""Helpers shared by the tests."""

import os
import subprocess
import sys
import textwrap

import numpy as np

from cs233fast._kernels.metrics import make_metric
from cs233fast._kernels.neighbors.search import Searcher
from cs233fast._kernels.shuffling import shuffle


def brute_force(X, queries, k):
    """Return the reference's Euclidean neighbours, at sizes that the reference is too slow for."""
    sums = np.zeros((len(queries), len(X)))
    for a, b in zip(queries.T.astype(float), X.T.astype(float), strict=True):
        differences = a[:, None] - b
        sums += differences * differences
    rows = np.argsort(sums, axis=1, kind="stable")[:, :k]
    return np.sqrt(np.take_along_axis(sums, rows, axis=1)), rows


def searcher_using(method, X, metric="euclidean", p=2):
    """Return a searcher that tries `method` first, however small the problem."""
    searcher = Searcher(X, make_metric(metric, p))
    names = {"scan": [], "direct": ["direct"]}.get(method, [method, "direct"])
    searcher.planner._suitable = lambda n_queries, k: names
    searcher.planner._pays = lambda name: True
    return searcher


def methods_built(searcher):
    return [name for name, index in searcher.planner._indexes.items() if index is not None]


def run_python(code, *arguments, cwd=None, **environment):
    """Run a script in a new interpreter, and return what it printed."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env={**os.environ, **{name: str(value) for name, value in environment.items()}},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


def visiting_orders(model, rows):
    """Yield the order of `rows` in each epoch of a perceptron's fit."""
    seed = model._schedule().seed
    order, state = np.array(rows), np.array([] if seed is None else [seed], np.int64)
    while True:
        shuffle(order, state)
        yield order.tolist()


def signs_by_problem(model, y):
    """Return the labels of each one-vs-rest problem."""
    positives = model.classes_[1:] if len(model.classes_) == 2 else model.classes_
    return [np.where(y == label, 1, -1).tolist() for label in positives]


def assert_hulls_meet(X, y, weights, point):
    """Check a proof: both classes' weighted means are `point`, within 1e-8 of a column's range."""
    assert (weights >= 0).all()
    slack = 1e-8 * np.ptp(X, axis=0) + np.spacing(np.abs(point))
    for label in np.unique(y[weights > 0]):
        assert abs(weights[y == label].sum() - 1) < 1e-12
        assert (np.abs(weights[y == label] @ (X[y == label] - point)) <= slack).all()
    assert len(np.unique(y[weights > 0])) == 2
