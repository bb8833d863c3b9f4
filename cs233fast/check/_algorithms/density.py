"""DBSCAN's clusters are the connected components of its core rows."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.random import Generator
from scipy.sparse.csgraph import connected_components

import cs233fast
import cs233ref
from cs233fast.check._algorithms.pairwise import Metric, metric_of
from cs233fast.check._engine.fast_paths import LargeFit, Path, Paths
from cs233fast.check._engine.findings import Claim, Findings, Undecided
from cs233fast.check._engine.fit import Fit
from cs233fast.check._engine.numerics import SINGLE_TIE, TIE, Array, blocks
from cs233fast.check._engine.results import indices, numbers
from cs233fast.check._engine.subject import FAR, Subject
from cs233fast.check._engine.trial import Trial

_MOST_PAIRS = 5 * 10**7
_CLUSTERS = Claim("the clusters are the connected core rows")
_BORDERS = Claim("each other row joins a cluster that reaches it, if any does")


def _graph(X: Array, metric: Metric, eps: float) -> Any:
    pieces, distances_of = [], metric.to(X)
    for rows in blocks(len(X), len(X)):
        pieces.append(
            scipy.sparse.csr_array(
                X[rows] <= eps if metric.name == "precomputed" else distances_of(X[rows]) <= eps
            )
        )
        if sum(piece.nnz for piece in pieces) > _MOST_PAIRS:
            raise Undecided("too many pairs are within eps for the check to hold them")
    return scipy.sparse.csr_array(
        scipy.sparse.vstack(pieces) + scipy.sparse.identity(len(X), bool, "csr")
    )


def _judge_on(graph: Any, labels: Array, is_core: Array) -> Findings:
    cores, others = np.flatnonzero(is_core), np.flatnonzero(~is_core)
    components = (
        connected_components(graph[cores][:, cores], directed=False)[1] if len(cores) else cores
    )
    n_pairs = len(set(zip(components, labels[cores], strict=True)))
    yield _CLUSTERS.holds(
        (labels[cores] >= 0).all() and n_pairs == len(set(components)) == len(set(labels[cores]))
    )
    rows, reached = graph[others][:, cores].nonzero()
    joined = np.bincount(rows, labels[others[rows]] == labels[cores[reached]], len(others)) > 0
    is_reached = np.bincount(rows, minlength=len(others)) > 0
    yield _BORDERS.fails_for(np.where(is_reached, ~joined, labels[others] != -1))


def _judge(
    X: Array,
    metric: Metric,
    eps: float,
    tie: float,
    least: int,
    weights: Array,
    labels: Array,
    cores: Any,
) -> Findings:
    """Rows at exactly `eps` are neighbours. If rounding could move some across, nothing is sure."""
    graph = _graph(X, metric, eps * (1 + tie))
    is_core = graph @ weights >= least * (1 - 1e-12)
    found = []
    if cores is not None:
        claimed = np.isin(np.arange(len(X)), cores)
        is_core = np.where(weights == 0, is_core & claimed, is_core)
        found.append(
            Claim("the core rows have min_samples within eps").fails_for(claimed != is_core)
        )
    found += _judge_on(graph, labels, is_core)
    if any(each.wrong for each in found):
        inexact = graph.nnz - _graph(X, metric, eps * (1 - tie)).nnz
        if inexact and not (X.round() == X).all():
            raise Undecided("some rows are within rounding of eps from each other")
    return found


def _verify_dbscan(fit: Fit) -> Findings:
    model = fit.model
    fit.require_size(len(model.labels_))
    if model.metric == "precomputed" and scipy.sparse.issparse(fit.given):
        raise Undecided("a sparse graph is not defined here")
    metric = Metric(model.metric, {"p": model.p, **(model.metric_params or {})})
    cores = indices(model.core_sample_indices_, "core_sample_indices_", fit.n_rows, None)
    labels = fit.attribute("labels_", fit.n_rows)
    tie = SINGLE_TIE if fit.single and fit.is_scikit_learns else TIE
    return _judge(fit.X, metric, model.eps, tie, model.min_samples, fit.weights, labels, cores)


def _judge_labels(trial: Trial, X: Array, eps: float, min_samples: int) -> Findings:
    labels = numbers(trial.actual, "the result", len(X))
    if labels.tolist() == trial.expected:
        return [_CLUSTERS.holds()]
    found = _judge(X, metric_of(trial), eps, trial.tie, min_samples, np.ones(len(X)), labels, None)
    return [*found, _CLUSTERS.up_to("the clusters' numbers, or a border row's choice among them")]


def _eps(rng: Generator, X: Array, queries: Array) -> float:
    """At times exactly the distance between two rows."""
    apart = sorted(cs233ref.distance(X[0], row) for row in X)[min(3, len(X) - 1)]
    return (apart or 1) * float(rng.choice([1, 0.8, 1.1]))


def dbscan(X: Array, eps: float, min_samples: int) -> Any:
    return cs233fast.DBSCAN(eps, min_samples=min_samples).fit(X).labels_


def fast_paths() -> Paths:
    yield Path("dbscan", "", dbscan, rows=(2, 120), within=0)
    for variant, n_columns, eps in (("k-d tree", 3, 0.3), ("filter", 16, 3.7)):
        yield LargeFit("dbscan", variant, cs233fast.DBSCAN(eps), (3000, n_columns))


_DRAW = {"eps": _eps, "min_samples": lambda rng, *_: int(rng.integers(2, 6))}
SUBJECTS = [Subject("dbscan", _judge_labels, columns=(1, 3), offset=FAR, draw=_DRAW)]
DEFINITIONS = {"DBSCAN": _verify_dbscan}
