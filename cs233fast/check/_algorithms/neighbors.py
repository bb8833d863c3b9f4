"""Neighbours by brute force, and every vote that a choice among ties allows."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

import cs233fast
import cs233ref
from cs233fast.check._algorithms.pairwise import METRICS, Metric, metric_of
from cs233fast.check._engine.fast_paths import Path, Paths
from cs233fast.check._engine.findings import Claim, Finding, Findings, Undecided
from cs233fast.check._engine.fit import Fit
from cs233fast.check._engine.numerics import SINGLE_TIE, TIE, Array, encoded, relative, spread
from cs233fast.check._engine.results import class_indices, indices, numbers, parts
from cs233fast.check._engine.subject import FAR, HardInput, Subject
from cs233fast.check._engine.trial import Trial

DISTANCE_TIE = "another tie choice among equidistant rows"
VOTE_TIE = "another tie choice among classes with equal votes"
_SEARCH_TERMS, _SEARCH_PAIRS = 2 * 10**9, 4 * 10**6
_METHODS = {
    "scan": list(METRICS),
    "direct": list(METRICS),
    "kd_tree": [name for name in METRICS if name != "cosine"],
    "filtered": ["euclidean", "cosine"],
    "filtered_scan": ["euclidean", "cosine"],
    "projected": ["euclidean", "cosine"],
}
_OF_SETS = ("dice", "hamming", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
_MEAN = Claim("the prediction is the mean of the nearest rows")
_SHARES = Claim("the shares are those of the nearest rows' vote")
_DISTANCES = Claim("the distances are the reference's")


class _Ranking:
    """Each query's distance from every row. Those within `tie` of each other rank either way."""

    def __init__(self, X: Array, queries: Array, k: int, metric: Metric, single: bool) -> None:
        rooted = (
            metric.name == "euclidean" and not metric.keywords
        )  # a root would merge adjacent floats
        reduced = (Metric("sqeuclidean") if rooted else metric).between(queries.astype(float), X)
        self.queries, self.k = queries, k
        self.distances = np.sqrt(reduced) if rooted else reduced
        self.order = np.argsort(reduced, axis=1, kind="stable")
        self.floor, self.tie = (1e4 * metric.floor, SINGLE_TIE) if single else (metric.floor, TIE)

    def judge(self, rows: Array, expected: Array) -> Finding:
        claim = Claim("the neighbours are the nearest rows, in order")
        found, best = (np.take_along_axis(self.distances, each, 1) for each in (rows, expected))
        repeated = (np.diff(np.sort(rows, axis=1), axis=1) == 0).any(axis=1)
        missed = repeated | (np.abs(found - best) > self.tie * (best + self.floor)).any(axis=1)
        if missed.any() or np.array_equal(rows, expected):
            return claim.fails_for(missed, "queries")
        return claim.up_to(DISTANCE_TIE)


class _Vote:
    """Each query's vote among its k nearest rows of positive weight, by a `weights` rule."""

    def __init__(self, ranking: _Ranking, weights: Array, rule: Any = "uniform") -> None:
        self.ranking, counted, order = ranking, weights > 0, ranking.order
        self.distances = np.where(counted, ranking.distances, np.inf)
        self.nearest = order[counted[order]].reshape(len(order), -1)[:, : ranking.k]
        votes = np.ones(order.shape)
        if rule == "distance":
            exact = self.distances == 0
            votes = np.where(exact.any(axis=1, keepdims=True), exact, 1 / self.distances)
        elif callable(rule):  # it may depend on a neighbour's rank, so it sees only the k nearest
            given = np.asarray(rule(np.take_along_axis(self.distances, self.nearest, 1)), float)
            votes[:] = given[:, -1:]
            np.put_along_axis(votes, self.nearest, given, 1)
        self.votes = np.where(counted, votes * weights, 0)

    def means(self, values: Array) -> Array:
        votes = np.take_along_axis(self.votes, self.nearest, 1)
        totals = [line @ values[rows] for line, rows in zip(votes, self.nearest, strict=True)]
        return np.asarray(np.array(totals) / votes.sum(axis=1, keepdims=True))

    def judge_labels(self, codes: Array, actual: Array, expected: Array) -> Findings:
        claim, lost = Claim("the prediction wins the vote of the nearest rows"), actual != expected
        for query in np.flatnonzero(lost).tolist():
            if (voters := self._voters(query)).could_win(actual[query], codes):
                lost[query] = False
                yield claim.up_to(DISTANCE_TIE if voters.has_choice else VOTE_TIE)
        yield claim.fails_for(lost, "queries")

    def judge_means(self, claim: Claim, values: Array, actual: Array, expected: Array) -> Findings:
        """Hold each query's means of the columns of `values` to those expected, or to a tie."""
        ranking, expected, size = self.ranking, expected.copy(), np.abs(values).max(axis=0)
        if ranking.floor and np.ptp(self.votes, axis=1).any():  # they inherit distances' rounding
            least = self.distances.min(axis=1, keepdims=True)
            bound = np.nan_to_num(size * ranking.tie * ranking.floor / least)
            expected = np.clip(actual, expected - bound, expected + bound)
        for query, column in np.argwhere(np.abs(actual - expected) > 1e-6 * size):
            if (voters := self._voters(query)).has_choice:
                low, high = voters.mean_range(values[:, column])
                expected[query, column] = np.clip(actual[query, column], low, high)
                yield claim.up_to(DISTANCE_TIE)
        yield claim.close(actual, expected, np.abs(expected) + 1e-3 * size, size)

    def _voters(self, query: int) -> "_Voters":
        line, k = self.distances[query], self.ranking.k
        last = np.partition(line, k - 1)[k - 1]
        error_bound = self.ranking.tie * (last + self.ranking.floor)
        sure = np.flatnonzero(line < last - error_bound)
        tied = np.flatnonzero(abs(line - last) <= error_bound)
        return _Voters(sure, tied, k - len(sure), self.votes[query])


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


def _rank_queries(fit: Fit, *, between_only: bool = False, k: int | None = None) -> _Ranking:
    """Rank all the rows for a sample of them, and for points between them."""
    model = fit.model
    fit.require_size(model.n_samples_fit_)
    if model.effective_metric_ == "precomputed":
        raise Undecided("precomputed distances give no new queries")
    if (k := k or getattr(model, "n_neighbors_", model.n_neighbors)) is None:
        raise Undecided("it has no n_neighbors")
    X, rng = fit.X, np.random.default_rng(0)
    metric = Metric(model.effective_metric_, model.effective_metric_params_)
    n_queries = min(_SEARCH_TERMS // X.size, _SEARCH_PAIRS // len(X))
    rows = X[fit.some_rows(int(np.clip(n_queries // 2, 8, 200)))]
    shares = rng.uniform(0.05, 0.45, (len(rows), 1))
    if metric.name in _OF_SETS:
        shares = (rng.random(rows.shape) < shares).astype(np.float64)
    between = rows + shares * (X[rng.choice(len(X), len(rows))] - rows)
    queries = between if between_only else np.vstack([rows, between])
    queries = queries.astype(np.float32 if fit.single else np.float64)
    return _Ranking(X, queries, min(k, len(X)), metric, fit.single)


def _verify_search(fit: Fit, ranking: _Ranking | None = None) -> Findings:
    ranking = ranking or _rank_queries(fit)
    distances, rows = parts(fit.call("kneighbors", ranking.queries), "distances", "indices")
    nearest = ranking.order[:, : ranking.k]
    rows = indices(rows, "kneighbors' indices", fit.n_rows, *nearest.shape)
    yield ranking.judge(rows, nearest)
    true = np.take_along_axis(ranking.distances, rows, 1)
    apart = np.where(ranking.distances > 0, ranking.distances, np.inf).min(axis=1, keepdims=True)
    scale = np.maximum(true[:, -1:], np.where(apart < np.inf, apart, 0)) + ranking.floor
    # Squares, since a root turns a rounding error of 1e-16 at zero into one of 1e-8.
    errors = np.square(numbers(distances, "kneighbors' distances", *rows.shape)) - np.square(true)
    claim = Claim(f"the distances are the true ones, for {len(rows)} queries")
    yield claim.within(relative(errors, np.square(scale)), ranking.tie, 1e-3)


def _vote_of_model(fit: Fit, ranking: _Ranking, weights: Array) -> tuple[_Vote, Array]:
    """Return the vote and its queries. If distance weighs the votes, no query is a row."""
    if fit.model.weights not in (None, "uniform"):
        ranking = _rank_queries(fit, between_only=True)
    return _Vote(ranking, weights, fit.model.weights), ranking.queries


def _verify_classifier(fit: Fit) -> Findings:
    several = isinstance(fit.model.classes_, list)
    weights = fit.weights if several else fit.weights * fit.class_weights()
    yield from _verify_search(fit, ranking := _rank_queries(fit))
    vote, queries = _vote_of_model(fit, ranking, weights)
    predicted, shares = (fit.call(name, queries) for name in ("predict", "predict_proba"))
    for output, classes in enumerate(fit.model.classes_ if several else [fit.classes]):
        codes, answer = fit.encode(classes, output), np.reshape(predicted, (len(queries), -1))
        actual = class_indices(answer[:, output], "predict's result", classes, len(queries))
        members = np.eye(len(classes))[codes]
        expected = vote.means(members)
        winners = expected.argmax(axis=1)
        if getattr(fit.model, "tie_break", None) == "nearest":
            voters = codes[vote.nearest]
            first = np.take_along_axis(expected, voters, 1).argmax(axis=1)
            winners = voters[np.arange(len(voters)), first]
        yield from vote.judge_labels(codes, actual, winners)
        given = numbers(shares[output] if several else shares, "predict_proba", *expected.shape)
        claim = Claim("predict_proba gives the shares of that vote")
        yield from vote.judge_means(claim, members, given, expected)


def _verify_regressor(fit: Fit) -> Findings:
    targets = fit.y.astype(np.float64)
    yield from _verify_search(fit, ranking := _rank_queries(fit))
    vote, queries = _vote_of_model(fit, ranking, np.ones(fit.n_rows))
    expected = vote.means(targets)
    actual = numbers(fit.call("predict", queries), "predict's result", *expected.shape)
    yield from vote.judge_means(_MEAN, targets, actual, expected)


def _within_radius(fit: Fit) -> tuple[Array, Array, Array]:
    """Return queries that have neighbours and none on the edge, their distances and a mask."""
    ranking, radius = _rank_queries(fit, between_only=True, k=1), fit.model.radius
    near = ranking.distances <= radius
    on_edge = np.abs(ranking.distances - radius) <= ranking.tie * (radius + ranking.floor)
    if not (clear := near.any(axis=1) & ~on_edge.any(axis=1)).any():
        raise Undecided("no query of the check has a row clearly within the radius")
    return ranking.queries[clear], ranking.distances[clear], near[clear]


def _radius_means(fit: Fit, values: Array) -> tuple[Array, Array]:
    queries, distances, near = _within_radius(fit)
    if callable(fit.model.weights) or fit.y.shape[1] > 1:
        raise Undecided("only one output, with uniform or distance weights, is defined here")
    votes = near / distances.clip(1e-100) if fit.model.weights == "distance" else 1.0 * near
    return queries, votes @ values / votes.sum(axis=1, keepdims=True)


def _verify_radius_classifier(fit: Fit) -> Findings:
    queries, expected = _radius_means(fit, np.unique(fit.y[:, 0])[None] == fit.y[:, :1])
    given = numbers(fit.call("predict_proba", queries), "predict_proba", *expected.shape)
    yield Claim("predict_proba gives the shares of the vote within the radius").close(
        given, expected, 1
    )
    chosen = class_indices(
        fit.call("predict", queries), "predict's result", fit.classes, len(queries)
    )
    lost = expected[np.arange(len(queries)), chosen] < expected.max(axis=1) - 1e-6
    yield Claim("the prediction wins that vote").fails_for(lost, "queries")


def _verify_radius_regressor(fit: Fit) -> Findings:
    queries, expected = _radius_means(fit, targets := fit.y.astype(np.float64))
    given = numbers(fit.call("predict", queries), "predict's result", *expected.shape)
    claim = Claim("the prediction is the mean of the rows within the radius")
    yield claim.close(given, expected, np.abs(targets).max())


def _judge_graph(fit: Fit, queries: Array, distances: Array, near: Array) -> Finding:
    graph, expected = fit.call("transform", queries), np.where(near, distances, 0)
    expected = expected if fit.model.mode == "distance" else near
    given = numbers(graph, "transform's result", *near.shape)
    return Claim("transform links each query to its neighbours").close(
        given, expected, distances.max(initial=1)
    )


def _verify_transformer(fit: Fit) -> Findings:
    yield from _verify_search(fit)
    k = fit.model.n_neighbors + (fit.model.mode == "distance")
    ranking = _rank_queries(fit, between_only=True, k=k)
    last = np.sort(ranking.distances, axis=1)[:, [ranking.k - 1]]
    near = ranking.distances <= last + ranking.tie * (last + ranking.floor)
    if (clear := near.sum(axis=1) == k).any():
        yield _judge_graph(fit, ranking.queries[clear], ranking.distances[clear], near[clear])


def _judge_nearest(trial: Trial, X: Array, queries: Array, k: int) -> Findings:
    distances, rows = parts(trial.actual, "distances", "indices")
    rows = indices(rows, "indices", len(X), len(queries), k)
    ranking = _Ranking(X, queries, k, metric_of(trial), trial.single)
    yield ranking.judge(rows, np.array(trial.expected[1]))
    distances = numbers(distances, "distances", len(queries), k)
    yield _DISTANCES.close(distances, trial.expected[0], coarse=spread(X, queries))


def _judge_radius(trial: Trial, X: Array, queries: Array, radius: float) -> Findings:
    claim = Claim("the neighbours are the rows within the radius")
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
            yield claim.holds(on_the_edge.all() and len(set(rows)) == len(rows))
            yield claim.up_to("rows on the edge" if differing else "the order of the neighbours")
        yield claim.holds()
        distances = numbers(distances, "distances", len(rows))
        if len(rows):
            yield _DISTANCES.close(distances, wanted, coarse=spread(X, queries))


def _judge_labels(trial: Trial, X: Array, y: Array, queries: Array, k: int) -> Findings:
    actual = class_indices(trial.actual, "the result", np.unique(y), len(queries))
    expected = class_indices(trial.expected, "the result", np.unique(y), len(queries))
    vote = _Vote(_Ranking(X, queries, k, metric_of(trial), trial.single), np.ones(len(X)))
    return vote.judge_labels(encoded(y), actual, expected)


def _judge_means(trial: Trial, X: Array, y: Array, queries: Array, k: int) -> Findings:
    """A class's share of the vote is the mean of its indicator."""
    if trial.subject.labels == "values":
        claim, values = _MEAN, y[:, None].astype(float)
    else:
        claim, values = _SHARES, (y[:, None] == np.unique(y)).astype(float)
    expected = np.reshape(trial.expected, (-1, values.shape[1]))
    actual = numbers(trial.actual, "the result", *expected.shape)
    vote = _Vote(_Ranking(X, queries, k, metric_of(trial), trial.single), np.ones(len(X)))
    return vote.judge_means(claim, values, actual, expected)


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


_ALL_ROWS = HardInput(
    "k equal to the number of rows",
    "There is no row k + 1, which np.argpartition(distances, k) asks for. Partition at k - 1.",
    lambda trial, X, k, **_: k == len(X),
)
SUBJECTS = [
    Subject("nearest_neighbors", _judge_nearest, offset=FAR, hard_input=_ALL_ROWS),
    Subject("radius_neighbors", _judge_radius, offset=FAR, draw={"radius": _radius}),
    Subject("knn_predict", _judge_labels, offset=FAR, hard_input=_ALL_ROWS),
    Subject("knn_predict_proba", _judge_means, offset=FAR, hard_input=_ALL_ROWS),
    Subject("knn_regress", _judge_means, "values", offset=FAR, hard_input=_ALL_ROWS),
]
DEFINITIONS = {
    "KNeighborsClassifier": _verify_classifier,
    "KNeighborsRegressor": _verify_regressor,
    "KNeighborsTransformer": _verify_transformer,
    "NearestNeighbors": _verify_search,
    "RadiusNeighborsClassifier": _verify_radius_classifier,
    "RadiusNeighborsRegressor": _verify_radius_regressor,
    "RadiusNeighborsTransformer": lambda fit: [_judge_graph(fit, *_within_radius(fit))],
}
