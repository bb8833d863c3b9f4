"""Neighbours by brute force, and every vote that a choice among ties allows."""

from typing import Any, NamedTuple

import numpy as np

from cs233fast.check._definitions.data import Data
from cs233fast.check._definitions.pairwise import Metric
from cs233fast.check._findings import (
    SINGLE_TIE,
    TIE,
    Array,
    Finding,
    Findings,
    Undecided,
    close,
    freedom,
    holds,
    indices,
    measured,
    numbers,
    parts,
    places,
    relative,
)

DISTANCE_TIE = "another tie choice among equidistant rows"
VOTE_TIE = "another tie choice among classes with equal votes"
_SEARCH_TERMS, _SEARCH_PAIRS = 2 * 10**9, 4 * 10**6
_OF_SETS = ("dice", "hamming", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")


class Ranking(NamedTuple):
    """Each query's distance from every row. Those within `tie` of each other rank either way."""

    distances: Array
    order: Array
    k: int
    floor: float
    tie: float

    @classmethod
    def of(
        cls, X: Array, queries: Array, k: int, metric: Metric, single: bool = False
    ) -> "Ranking":
        rooted = metric.name == "euclidean"  # a root would merge adjacent floats
        sums = (Metric("sqeuclidean") if rooted else metric).between(queries, X)
        order = np.argsort(sums, axis=1, kind="stable")
        floor, tie = (1e4 * metric.floor, SINGLE_TIE) if single else (metric.floor, TIE)
        return cls(np.sqrt(sums) if rooted else sums, order, k, floor, tie)

    def among(self, voters: Array) -> "Ranking":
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
            return holds(claim, not missed.any(), _share_of(missed))
        return freedom(claim, DISTANCE_TIE)

    def ballot(self, query: int, says: Array) -> "Ballot":
        line = self.distances[query]
        last = np.partition(line, self.k - 1)[self.k - 1]
        slack = self.tie * (last + self.floor)
        sure, tied = np.flatnonzero(line < last - slack), np.flatnonzero(abs(line - last) <= slack)
        return Ballot(sure, tied, self.k - len(sure), says)


class Ballot(NamedTuple):
    """The rows that must vote on a query, and those at the last distance, of which some do."""

    sure: Array
    tied: Array
    n_open: int
    says: Array  # of every row

    @property
    def has_choice(self) -> bool:
        return len(self.tied) > self.n_open

    def could_elect(self, label: int, codes: Array) -> bool:
        """Seat the label's heaviest tied rows, then try to fill the other seats harmlessly."""
        totals = np.bincount(codes[self.sure], self.says[self.sure], codes.max() + 1)
        waiting = [np.sort(self.says[self.tied[codes[self.tied] == c]]) for c in range(len(totals))]
        seated = waiting[label][::-1][: self.n_open]
        most = (totals[label] + seated.sum()) * (1 + TIE)
        room = sum(
            np.count_nonzero(totals[c] + waiting[c].cumsum() <= most)
            for c in range(len(totals))
            if c != label
        )
        return bool(totals.max() <= most and len(seated) + room >= self.n_open)

    def mean_range(self, values: Array) -> tuple[float, float]:
        """Return the least and the greatest mean of `values` that the open seats allow."""
        if self.has_choice and np.ptp(self.says[self.tied]) > TIE * self.says[self.tied].max():
            voters = values[np.r_[self.sure, self.tied]]
            return voters.min(), voters.max()
        order = self.tied[np.argsort(values[self.tied])]
        low, high = (np.r_[self.sure, ends[: self.n_open]] for ends in (order, order[::-1]))
        return self._mean(values, low), self._mean(values, high)

    def _mean(self, values: Array, voters: Array) -> float:
        return float(self.says[voters] @ values[voters] / self.says[voters].sum())


def judge_votes(
    ranking: Ranking, says: Array, codes: Array, actual: Array, expected: Array
) -> Findings:
    """`says` has a weight for each query and row."""
    claim, lost = "the prediction wins the vote of the nearest rows", np.zeros(len(actual), bool)
    for query in np.flatnonzero(actual != expected).tolist():
        ballot = ranking.ballot(query, says[query])
        lost[query] = not ballot.could_elect(actual[query], codes)
        if not lost[query]:
            yield freedom(claim, DISTANCE_TIE if ballot.has_choice else VOTE_TIE)
    yield holds(claim, not lost.any(), _share_of(lost))


def judge_means(
    claim: str, ranking: Ranking, says: Array, values: Array, actual: Array, expected: Array
) -> Findings:
    """Hold each query's means of the columns of `values` to those expected, or else to a tie."""
    expected, size = expected.copy(), np.abs(values).max(axis=0)
    if ranking.floor and np.ptp(says, axis=1).any():  # weights inherit their distances' rounding
        blur = size * ranking.tie * ranking.floor / ranking.distances.min(axis=1, keepdims=True)
        expected = np.clip(actual, expected - np.nan_to_num(blur), expected + np.nan_to_num(blur))
    for query, column in np.argwhere(np.abs(actual - expected) > 1e-6 * size):
        ballot = ranking.ballot(query, says[query])
        if ballot.has_choice:
            low, high = ballot.mean_range(values[:, column])
            expected[query, column] = np.clip(actual[query, column], low, high)
            yield freedom(claim, DISTANCE_TIE)
    yield close(claim, actual, expected, np.abs(expected) + 1e-3 * size, size)


def verify_search(model: Any, data: Data) -> Findings:
    yield from _judge_search(model, data, *_search(model, data))


def _judge_search(model: Any, data: Data, queries: Array, ranking: Ranking) -> Findings:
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


def verify_classifier(model: Any, data: Data) -> Findings:
    several = isinstance(model.classes_, list)
    outputs = model.classes_ if several else [model.classes_]
    weights = data.weights
    if not several:
        weights = weights * data.class_weights(model)[data.codes(model.classes_)]
    yield from _judge_search(model, data, *(search := _search(model, data)))
    queries, ranking, says = _election(model, data, search, weights)
    predicted, shares = (data.ask(model, name, queries) for name in ("predict", "predict_proba"))
    for output, classes in enumerate(outputs):
        codes, answer = data.codes(classes, output), np.reshape(predicted, (len(queries), -1))
        actual = places(answer[:, output], "predict's result", classes, len(queries))
        members = np.eye(len(classes))[codes]
        expected = _means(ranking, says, members)
        winners = expected.argmax(axis=1)
        if getattr(model, "tie_break", None) == "nearest":
            voters = codes[ranking.nearest()]
            first = np.take_along_axis(expected, voters, 1).argmax(axis=1)
            winners = voters[np.arange(len(voters)), first]
        yield from judge_votes(ranking, says, codes, actual, winners)
        given = numbers(shares[output] if several else shares, "predict_proba", *expected.shape)
        claim = "predict_proba gives the shares of that vote"
        yield from judge_means(claim, ranking, says, members, given, expected)


def verify_regressor(model: Any, data: Data) -> Findings:
    targets = data.y.astype(np.float64)
    yield from _judge_search(model, data, *(search := _search(model, data)))
    queries, ranking, says = _election(model, data, search, np.ones(data.n_rows))
    expected = _means(ranking, says, targets)
    actual = numbers(data.ask(model, "predict", queries), "predict's result", *expected.shape)
    claim = "the prediction is the mean of the nearest rows"
    yield from judge_means(claim, ranking, says, targets, actual, expected)


def _search(model: Any, data: Data, *, between_only: bool = False) -> tuple[Array, Ranking]:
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
    return queries, Ranking.of(X, queries.astype(np.float64), k, metric, data.single)


def _election(
    model: Any, data: Data, search: tuple[Array, Ranking], weights: Array
) -> tuple[Array, Ranking, Array]:
    """Return queries, their ranking of the rows that have weight, and each row's say."""
    rule = model.weights
    queries, ranking = (
        search if rule in (None, "uniform") else _search(model, data, between_only=True)
    )
    distances = ranking.distances
    says = np.ones(distances.shape)
    if rule == "distance":
        exact = (distances == 0) & (weights > 0)
        says = np.where(exact.any(axis=1, keepdims=True), exact, 1 / distances)
    ranking = ranking.among(weights > 0)
    if callable(rule):  # it may depend on a neighbour's rank, so it sees only the k nearest
        nearest = ranking.nearest()
        given = np.asarray(rule(np.take_along_axis(distances, nearest, 1)), np.float64)
        says[:] = given[:, -1:]
        np.put_along_axis(says, nearest, given, 1)
    return queries, ranking, np.where(weights > 0, says * weights, 0)


def _means(ranking: Ranking, says: Array, values: Array) -> Array:
    nearest = ranking.nearest()
    weights = np.take_along_axis(says, nearest, 1)
    totals = np.array([line @ values[rows] for line, rows in zip(weights, nearest, strict=True)])
    return np.asarray(totals / weights.sum(axis=1, keepdims=True))


def _share_of(failed: Array) -> str:
    return f"not for {np.count_nonzero(failed)} of {len(failed)} queries"
