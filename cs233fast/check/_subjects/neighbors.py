"""Neighbours and their votes."""

import numpy as np

from cs233fast.check._definitions.neighbors import Ranking, judge_means, judge_votes
from cs233fast.check._definitions.pairwise import Metric
from cs233fast.check._findings import (
    Array,
    Findings,
    close,
    freedom,
    holds,
    indices,
    numbers,
    parts,
    places,
)
from cs233fast.check._subjects.subject import FAR, Subject, Trial, encoded, spread

_DISTANCES = "the distances are the reference's"


def metric_of(trial: Trial) -> Metric:
    return Metric.of(trial.options.get("metric", "euclidean"), {"p": trial.options.get("p", 2)})


def _judge_nearest(trial: Trial, X: Array, queries: Array, k: int) -> Findings:
    distances, rows = parts(trial.actual, "distances", "indices")
    rows = indices(rows, "indices", len(X), len(queries), k)
    ranking = _ranking(trial, X, queries, k)
    yield ranking.judge(rows, np.array(trial.expected[1]))
    distances = numbers(distances, "distances", len(queries), k)
    yield close(_DISTANCES, distances, trial.expected[0], coarse=spread(X, queries))


def _judge_radius(trial: Trial, X: Array, queries: Array, radius: float) -> Findings:
    claim = "the neighbours are the rows within the radius"
    true = metric_of(trial).between(queries, X)
    by_query = (
        parts(part, *["a list for a query"] * len(queries))
        for part in parts(trial.actual, "distances", "indices")
    )
    for line, distances, rows, wanted, expected in zip(
        true, *by_query, *trial.expected, strict=True
    ):
        rows = indices(rows, "indices", len(X), None)
        if rows.tolist() != expected:
            differing, wanted = list(set(rows.tolist()) ^ set(expected)), line[rows]
            on_the_edge = np.abs(line[differing] - radius) <= trial.tie * radius
            yield holds(claim, on_the_edge.all() and len(set(rows)) == len(rows))
            yield freedom(claim, "rows on the edge" if differing else "the order of the neighbours")
        yield holds(claim, True)
        distances = numbers(distances, "distances", len(rows))
        if len(rows):
            yield close(_DISTANCES, distances, wanted, coarse=spread(X, queries))


def _judge_labels(trial: Trial, X: Array, y: Array, queries: Array, k: int) -> Findings:
    classes, codes = encoded(y)
    actual, expected = (
        places(each, "the result", classes, len(queries)) for each in (trial.actual, trial.expected)
    )
    yield from judge_votes(*_election(trial, X, queries, k), codes, actual, expected)


def _judge_shares(trial: Trial, X: Array, y: Array, queries: Array, k: int) -> Findings:
    classes, codes = encoded(y)
    claim = "the shares are those of the nearest rows' vote"
    yield from _judge_means(
        claim, trial, _election(trial, X, queries, k), np.eye(len(classes))[codes]
    )


def _judge_targets(trial: Trial, X: Array, y: Array, queries: Array, k: int) -> Findings:
    claim = "the prediction is the mean of the nearest rows"
    yield from _judge_means(claim, trial, _election(trial, X, queries, k), y[:, None].astype(float))


def _judge_means(
    claim: str, trial: Trial, election: tuple[Ranking, Array], values: Array
) -> Findings:
    expected = np.reshape(trial.expected, (-1, values.shape[1]))
    actual = numbers(trial.actual, "the result", *expected.shape)
    yield from judge_means(claim, *election, values, actual, expected)


def _ranking(trial: Trial, X: Array, queries: Array, k: int) -> Ranking:
    return Ranking.of(X, queries, k, metric_of(trial), trial.single)


def _election(trial: Trial, X: Array, queries: Array, k: int) -> tuple[Ranking, Array]:
    return _ranking(trial, X, queries, k), np.ones((len(queries), len(X)))


def _hazard(trial: Trial, X: Array, k: int, **_: Array) -> str:
    return "k equal to the number of rows" if k == len(X) else ""


SUBJECTS = [
    Subject("nearest_neighbors", _judge_nearest, offset=FAR, hazard=_hazard),
    Subject("radius_neighbors", _judge_radius, offset=FAR),
    Subject("knn_predict", _judge_labels, offset=FAR, hazard=_hazard),
    Subject("knn_predict_proba", _judge_shares, offset=FAR, hazard=_hazard),
    Subject("knn_regress", _judge_targets, "values", offset=FAR, hazard=_hazard),
]
