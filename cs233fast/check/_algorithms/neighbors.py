"""Neighbours by brute force, and every vote that a choice among ties allows."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

import cs233fast
import cs233ref
from cs233fast.check._algorithms.pairwise import METRICS, Metric, metric_of
from cs233fast.check._engine.data import Data
from cs233fast.check._engine.fast_paths import Path, Paths
from cs233fast.check._engine.findings import (
    SINGLE_TIE,
    TIE,
    Array,
    Finding,
    Findings,
    Undecided,
    close,
    freedom,
    holds,
    holds_for_all,
    measured,
    relative,
)
from cs233fast.check._engine.results import class_indices, indices, numbers, parts
from cs233fast.check._engine.subject import FAR, Subject, Trial, encoded, spread

DISTANCE_TIE = "another tie choice among equidistant rows"
VOTE_TIE = "another tie choice among classes with equal votes"
_SEARCH_TERMS, _SEARCH_PAIRS = 2 * 10**9, 4 * 10**6
_METHODS = {
    "scan": list(METRICS),
    "direct": list(METRICS),
    "kd_tree": [name for name in METRICS if name != "cosine"],
    "filtered": ["euclidean", "cosine"],
    "projected": ["euclidean", "cosine"],
}
_OF_SETS = ("dice", "hamming", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
_MEAN = "the prediction is the mean of the nearest rows"
_DISTANCES = "the distances are the reference's"


class _Ranking(NamedTuple):
    """Each query's distance from every row. Those within `tie` of each other rank either way."""

    distances: Array
    order: Array
    k: int
    floor: float
    tie: float

    @classmethod
    def of(
        cls, X: Array, queries: Array, k: int, metric: Metric, single: bool = False
    ) -> "_Ranking":
        rooted = metric.name == "euclidean"  # a root would merge adjacent floats
        reduced = (Metric("sqeuclidean") if rooted else metric).between(queries, X)
        order = np.argsort(reduced, axis=1, kind="stable")
        floor, tie = (1e4 * metric.floor, SINGLE_TIE) if single else (metric.floor, TIE)
        return cls(np.sqrt(reduced) if rooted else reduced, order, k, floor, tie)

    def among(self, voters: Array) -> "_Ranking":
        order = self.order[voters[self.order]].reshape(len(self.order), -1)
        return self._replace(distances=np.where(voters, self.distances, np.inf), order=order)

    def nearest(self) -> Array:
        return self.order[:, : self.k]

    def judge(self, rows: Array, expected: Array) -> Finding:
        claim = "the neighbours are the nearest rows, in order"
        found, best = (np.take_along_axis(self.distances, each, 1) for each in (rows, expected))
        repeated = (np.diff(np.sort(rows, axis=1), axis=1) == 0).any(axis=1)
        missed = repeated | (np.abs(found - best) > self.tie * (best + self.floor)).any(axis=1)
        if missed.any() or np.array_equal(rows, expected):
            return holds_for_all(claim, missed, "queries")
        return freedom(claim, DISTANCE_TIE)

    def voters_of(self, query: int, votes: Array) -> "_Voters":
        line = self.distances[query]
        last = np.partition(line, self.k - 1)[self.k - 1]
        error_bound = self.tie * (last + self.floor)
        sure = np.flatnonzero(line < last - error_bound)
        tied = np.flatnonzero(abs(line - last) <= error_bound)
        return _Voters(sure, tied, self.k - len(sure), votes)


class _Voters(NamedTuple):
    """The rows that must vote on a query, and those at the last distance, of which some do."""

    sure: Array
    tied: Array
    n_wanted: int
    votes: Array  # of every row

    @property
    def has_choice(self) -> bool:
        return len(self.tied) > self.n_wanted

    def could_win(self, label: int, codes: Array) -> bool:
        """Take the label's heaviest tied rows, then fill up to k with rows that do not beat it."""
        totals = np.bincount(codes[self.sure], self.votes[self.sure], codes.max() + 1)
        tied_codes, votes = codes[self.tied], self.votes[self.tied]
        tied_votes = [np.sort(votes[tied_codes == c]) for c in range(len(totals))]
        taken = tied_votes[label][::-1][: self.n_wanted]
        most = (totals[label] + taken.sum()) * (1 + TIE)
        room = sum(
            np.count_nonzero(totals[c] + tied_votes[c].cumsum() <= most)
            for c in range(len(totals))
            if c != label
        )
        return bool(totals.max() <= most and len(taken) + room >= self.n_wanted)

    def mean_range(self, values: Array) -> tuple[float, float]:
        """Return the least and the greatest mean of `values` that a choice of tied rows allows."""
        if self.has_choice and np.ptp(self.votes[self.tied]) > TIE * self.votes[self.tied].max():
            voters = values[np.r_[self.sure, self.tied]]
            return voters.min(), voters.max()
        order = self.tied[np.argsort(values[self.tied])]
        low, high = (np.r_[self.sure, ends[: self.n_wanted]] for ends in (order, order[::-1]))
        return self._mean(values, low), self._mean(values, high)

    def _mean(self, values: Array, voters: Array) -> float:
        return float(self.votes[voters] @ values[voters] / self.votes[voters].sum())


def _judge_votes(
    ranking: _Ranking, votes: Array, codes: Array, actual: Array, expected: Array
) -> Findings:
    """`votes` has a weight for each query and row."""
    claim, lost = "the prediction wins the vote of the nearest rows", np.zeros(len(actual), bool)
    for query in np.flatnonzero(actual != expected).tolist():
        voters = ranking.voters_of(query, votes[query])
        lost[query] = not voters.could_win(actual[query], codes)
        if not lost[query]:
            yield freedom(claim, DISTANCE_TIE if voters.has_choice else VOTE_TIE)
    yield holds_for_all(claim, lost, "queries")


def _judge_means(
    claim: str, ranking: _Ranking, votes: Array, values: Array, actual: Array, expected: Array
) -> Findings:
    """Hold each query's means of the columns of `values` to those expected, or else to a tie."""
    expected, size = expected.copy(), np.abs(values).max(axis=0)
    if ranking.floor and np.ptp(votes, axis=1).any():  # weights inherit their distances' rounding
        bound = size * ranking.tie * ranking.floor / ranking.distances.min(axis=1, keepdims=True)
        expected = np.clip(actual, expected - np.nan_to_num(bound), expected + np.nan_to_num(bound))
    for query, column in np.argwhere(np.abs(actual - expected) > 1e-6 * size):
        voters = ranking.voters_of(query, votes[query])
        if voters.has_choice:
            low, high = voters.mean_range(values[:, column])
            expected[query, column] = np.clip(actual[query, column], low, high)
            yield freedom(claim, DISTANCE_TIE)
    yield close(claim, actual, expected, np.abs(expected) + 1e-3 * size, size)


def _verify_search(model: Any, data: Data) -> Findings:
    yield from _judge_search(model, data, *_search(model, data))


def _judge_search(model: Any, data: Data, queries: Array, ranking: _Ranking) -> Findings:
    answer = parts(data.ask(model, "kneighbors", queries), "distances", "indices")
    shape = len(queries), ranking.k
    rows = indices(answer[1], "kneighbors' indices", data.n_rows, *shape)
    yield ranking.judge(rows, ranking.nearest())
    true = np.take_along_axis(ranking.distances, rows, 1)
    apart = np.where(ranking.distances > 0, ranking.distances, np.inf).min(axis=1, keepdims=True)
    scale = np.maximum(true[:, -1:], np.where(apart < np.inf, apart, 0)) + ranking.floor
    # Squares, since a root turns a rounding error of 1e-16 at zero into one of 1e-8.
    errors = np.square(numbers(answer[0], "kneighbors' distances", *shape)) - np.square(true)
    claim = f"the distances are the true ones, for {len(queries)} queries"
    yield measured(claim, relative(errors, np.square(scale)), ranking.tie, 1e-3)


def _verify_classifier(model: Any, data: Data) -> Findings:
    several = isinstance(model.classes_, list)
    outputs = model.classes_ if several else [model.classes_]
    weights = data.weights
    if not several:
        weights = weights * data.class_weights(model)[data.codes(model.classes_)]
    yield from _judge_search(model, data, *(search := _search(model, data)))
    queries, ranking, votes = _weighted_vote(model, data, search, weights)
    predicted, shares = (data.ask(model, name, queries) for name in ("predict", "predict_proba"))
    for output, classes in enumerate(outputs):
        codes, answer = data.codes(classes, output), np.reshape(predicted, (len(queries), -1))
        actual = class_indices(answer[:, output], "predict's result", classes, len(queries))
        members = np.eye(len(classes))[codes]
        expected = _means(ranking, votes, members)
        winners = expected.argmax(axis=1)
        if getattr(model, "tie_break", None) == "nearest":
            voters = codes[ranking.nearest()]
            first = np.take_along_axis(expected, voters, 1).argmax(axis=1)
            winners = voters[np.arange(len(voters)), first]
        yield from _judge_votes(ranking, votes, codes, actual, winners)
        given = numbers(shares[output] if several else shares, "predict_proba", *expected.shape)
        claim = "predict_proba gives the shares of that vote"
        yield from _judge_means(claim, ranking, votes, members, given, expected)


def _verify_regressor(model: Any, data: Data) -> Findings:
    targets = data.y.astype(np.float64)
    yield from _judge_search(model, data, *(search := _search(model, data)))
    queries, ranking, votes = _weighted_vote(model, data, search, np.ones(data.n_rows))
    expected = _means(ranking, votes, targets)
    actual = numbers(data.ask(model, "predict", queries), "predict's result", *expected.shape)
    yield from _judge_means(_MEAN, ranking, votes, targets, actual, expected)


def _search(model: Any, data: Data, *, between_only: bool = False) -> tuple[Array, _Ranking]:
    """Rank all the rows for a sample of them, and for points between them."""
    data.require_size(model.n_samples_fit_)
    if model.effective_metric_ == "precomputed":
        raise Undecided("precomputed distances give no new queries")
    if getattr(model, "n_neighbors_", model.n_neighbors) is None:
        raise Undecided("it has no n_neighbors")
    X, rng = data.X, np.random.default_rng(0)
    metric = Metric.of(model.effective_metric_, model.effective_metric_params_)
    n_queries = min(_SEARCH_TERMS // X.size, _SEARCH_PAIRS // len(X))
    rows = X[data.sample(int(np.clip(n_queries // 2, 8, 200)))]
    shares = rng.uniform(0.05, 0.45, (len(rows), 1))
    if metric.name in _OF_SETS:
        shares = (rng.random(rows.shape) < shares).astype(np.float64)
    between = rows + shares * (X[rng.choice(len(X), len(rows))] - rows)
    queries = between if between_only else np.vstack([rows, between])
    queries = queries.astype(np.float32 if data.single else np.float64)
    k = min(getattr(model, "n_neighbors_", model.n_neighbors), len(X))
    return queries, _Ranking.of(X, queries.astype(np.float64), k, metric, data.single)


def _weighted_vote(
    model: Any, data: Data, search: tuple[Array, _Ranking], weights: Array
) -> tuple[Array, _Ranking, Array]:
    """Return queries, their ranking of the rows that have weight, and each row's vote weight."""
    rule = model.weights
    uniform = rule in (None, "uniform")
    queries, ranking = search if uniform else _search(model, data, between_only=True)
    distances = ranking.distances
    votes = np.ones(distances.shape)
    if rule == "distance":
        exact = (distances == 0) & (weights > 0)
        votes = np.where(exact.any(axis=1, keepdims=True), exact, 1 / distances)
    ranking = ranking.among(weights > 0)
    if callable(rule):  # it may depend on a neighbour's rank, so it sees only the k nearest
        nearest = ranking.nearest()
        given = np.asarray(rule(np.take_along_axis(distances, nearest, 1)), np.float64)
        votes[:] = given[:, -1:]
        np.put_along_axis(votes, nearest, given, 1)
    return queries, ranking, np.where(weights > 0, votes * weights, 0)


def _means(ranking: _Ranking, votes: Array, values: Array) -> Array:
    nearest = ranking.nearest()
    weights = np.take_along_axis(votes, nearest, 1)
    totals = np.array([line @ values[rows] for line, rows in zip(weights, nearest, strict=True)])
    return np.asarray(totals / weights.sum(axis=1, keepdims=True))


def _judge_nearest(trial: Trial, X: Array, queries: Array, k: int) -> Findings:
    distances, rows = parts(trial.actual, "distances", "indices")
    rows = indices(rows, "indices", len(X), len(queries), k)
    ranking = _Ranking.of(X, queries, k, metric_of(trial), trial.single)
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
        class_indices(each, "the result", classes, len(queries))
        for each in (trial.actual, trial.expected)
    )
    yield from _judge_votes(*_uniform_vote(trial, X, queries, k), codes, actual, expected)


def _judge_shares(trial: Trial, X: Array, y: Array, queries: Array, k: int) -> Findings:
    classes, codes = encoded(y)
    claim, members = "the shares are those of the nearest rows' vote", np.eye(len(classes))[codes]
    yield from _judge_mean_of(claim, trial, _uniform_vote(trial, X, queries, k), members)


def _judge_targets(trial: Trial, X: Array, y: Array, queries: Array, k: int) -> Findings:
    targets = y[:, None].astype(float)
    yield from _judge_mean_of(_MEAN, trial, _uniform_vote(trial, X, queries, k), targets)


def _judge_mean_of(
    claim: str, trial: Trial, vote: tuple[_Ranking, Array], values: Array
) -> Findings:
    expected = np.reshape(trial.expected, (-1, values.shape[1]))
    actual = numbers(trial.actual, "the result", *expected.shape)
    yield from _judge_means(claim, *vote, values, actual, expected)


def _uniform_vote(trial: Trial, X: Array, queries: Array, k: int) -> tuple[_Ranking, Array]:
    ranking = _Ranking.of(X, queries, k, metric_of(trial), trial.single)
    return ranking, np.ones(ranking.distances.shape)


def _hazard(trial: Trial, X: Array, k: int, **_: Array) -> str:
    return "k equal to the number of rows" if k == len(X) else ""


def _radius(rng: Generator, X: Array, queries: Array) -> float:
    """At times exactly a row's distance."""
    return cs233ref.distance(queries[0], rng.choice(X)) * float(rng.choice([1, 0.8, 1.1]))


def knn_predict(X: Array, y: Array, queries: Array, k: int, **options: Any) -> Any:
    return cs233fast.KNeighborsClassifier(k, **options).fit(X, y).predict(queries)


def knn_predict_proba(X: Array, y: Array, queries: Array, k: int, **options: Any) -> Any:
    return cs233fast.KNeighborsClassifier(k, **options).fit(X, y).predict_proba(queries)


def knn_regress(X: Array, y: Array, queries: Array, k: int, **options: Any) -> Any:
    return cs233fast.KNeighborsRegressor(k, **options).fit(X, y).predict(queries)


def fast_paths() -> Paths:
    from cs233fast.check._forced import nearest_neighbors, radius_neighbors  # they load Numba

    path = partial(Path, rows=(1, 400), columns=(2, 34), within=0)
    for method, metrics in _METHODS.items():
        for metric in metrics:
            search = partial(nearest_neighbors, method)
            options = {"metric": metric, "p": METRICS[metric]}
            yield path("nearest_neighbors", f"{method}, {metric}", search, options=options)
        yield path("radius_neighbors", method, partial(radius_neighbors, method))
    yield Path("knn_predict", "", knn_predict)
    yield Path("knn_predict_proba", "", knn_predict_proba, options={"weights": "distance"})
    yield Path("knn_regress", "", knn_regress)


SUBJECTS = [
    Subject("nearest_neighbors", _judge_nearest, offset=FAR, hazard=_hazard),
    Subject("radius_neighbors", _judge_radius, offset=FAR, draw={"radius": _radius}),
    Subject("knn_predict", _judge_labels, offset=FAR, hazard=_hazard),
    Subject("knn_predict_proba", _judge_shares, offset=FAR, hazard=_hazard),
    Subject("knn_regress", _judge_targets, "values", offset=FAR, hazard=_hazard),
]
DEFINITIONS = {
    "KNeighborsClassifier": _verify_classifier,
    "KNeighborsRegressor": _verify_regressor,
    "NearestNeighbors": _verify_search,
}
HARD_INPUTS = {
    "k equal to the number of rows": "There is no row k + 1, which np.argpartition(distances, k) "
    "asks for. Partition at k - 1.",
}
