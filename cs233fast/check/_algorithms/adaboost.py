"""AdaBoost's rounds, replayed from the weak classifiers that were chosen.

Any choice among equally good stumps is right, and so is either scale for the votes.
"""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

import cs233fast
from cs233fast.check._engine.data import Data, is_scikit_learns, predicts_the_best
from cs233fast.check._engine.fast_paths import LargeFit, Path, Paths
from cs233fast.check._engine.findings import (
    EPSILON,
    TIE,
    Array,
    Finding,
    Findings,
    Malformed,
    Undecided,
    freedom,
    gather,
    gravest,
    holds,
    measured,
    relative,
)
from cs233fast.check._engine.results import class_indices, indices, numbers, parts, shaped
from cs233fast.check._engine.subject import (
    FAR,
    Subject,
    Trial,
    encoded,
    has_two_classes,
    whole_number,
)

_BEST = "each stump is the best for its round's weights"
_VOTES = "each vote follows from its round's weighted error"
_STOP = "it stops only at no error, at chance, or after all its rounds"
_SEARCH_VALUES = 2 * 10**8
_STUMP_TIE = "another tie choice among equally good stumps"
_IN_THE_GAP = "where a threshold lies between two values"
_CRITERIA = {
    "error": "stumps of least error",
    "gini": "Gini stumps",
    "opposed": "stumps whose sides always differ",
}
_MOST_ROUNDS = 3000


class _Round(NamedTuple):
    """The rows' weights, which add up to 1, as a round finds them."""

    weights: Array
    codes: Array
    n_classes: int
    n_counted: int  # the classes that have weight

    @classmethod
    def first(cls, weights: Array, codes: Array, n_classes: int) -> "_Round":
        return cls(weights / weights.sum(), codes, n_classes, len(np.unique(codes[weights > 0])))

    @classmethod
    def of_labels(cls, y: Array, weights: Any = 1) -> "_Round":
        classes, codes = encoded(y)
        return cls.first(np.ones(len(y)) * weights, codes, len(classes))

    def error(self, guesses: Array) -> float:
        return float(self.weights[guesses != self.codes].sum())

    def is_chance(self, error: float) -> bool:
        return error >= 1 - 1 / self.n_counted - TIE

    def vote(self, error: float) -> float:
        return float(np.log(np.float64(1 - error) / error)) + math.log(self.n_counted - 1)

    def after(self, guesses: Array, vote: float) -> "_Round":
        weights = self.weights * np.exp(-vote * (guesses == self.codes))
        weights = np.where(self.weights > 0, (weights / weights.sum()).clip(EPSILON), 0)
        return self._replace(weights=weights)

    def splits(self, X: Array) -> Iterator[tuple[int, Array, Array, Array]]:
        """Yield each column, its distinct values, and the class weights either side of each gap."""
        rows = np.flatnonzero(self.weights)
        for j in range(X.shape[1]):
            values, ranks = np.unique(X[rows, j], return_inverse=True)
            cells = ranks * self.n_classes + self.codes[rows]
            masses = np.bincount(cells, self.weights[rows], len(values) * self.n_classes)
            masses = masses.reshape(len(values), -1)
            yield j, values, masses.cumsum(axis=0)[:-1], masses[::-1].cumsum(axis=0)[-2::-1]

    def least_cost(self, X: Array, criterion: str) -> float:
        costs = [_split_costs(left, right, criterion) for _, _, left, right in self.splits(X)]
        unsplit = _split_costs(*self.sides(np.ones(len(X), bool)), criterion)
        return float(np.concatenate(costs).min() if any(map(len, costs)) else unsplit)

    def sides(self, goes_left: Array) -> tuple[Array, Array]:
        left = np.bincount(self.codes, self.weights * goes_left, self.n_classes)
        return left, np.bincount(self.codes, self.weights * ~goes_left, self.n_classes)

    def excess(self, X: Array, goes_left: Array, guesses: Array, criterion: str) -> float:
        """Return how much more a stump costs than the best."""
        cost = self.error(guesses)
        if criterion == "gini":
            sides = self.sides(goes_left)
            cost += float(_split_costs(*sides, "gini") - _split_costs(*sides, "error"))
        return cost - self.least_cost(X, criterion)


def _split_costs(left: Array, right: Array, criterion: str) -> Array:
    """The criterion "opposed" is the error of a stump whose two sides never predict alike."""
    if criterion == "opposed":
        return np.asarray((left + right[..., ::-1]).min(axis=-1))
    cost = 0
    for side in (left, right):
        total = side.sum(axis=-1)
        gini = np.square(side).sum(axis=-1) / np.where(total > 0, total, 1)
        cost = cost + total - (gini if criterion == "gini" else side.max(axis=-1))
    return np.asarray(cost)


def _verify_adaboost(model: Any, data: Data) -> Findings:
    if getattr(model, "algorithm", None) == "SAMME.R":
        raise Undecided("only discrete AdaBoost is defined here")
    X, classes, learners = data.X, model.classes_, list(model.estimators_)
    votes, errors = (
        numbers(getattr(model, name)[: len(learners)], name, len(learners))
        for name in ("estimator_weights_", "estimator_errors_")
    )
    state, error = _Round.first(data.weights, data.codes(classes), len(classes)), 1.0
    if is_scikit_learns(model):
        state = state._replace(n_counted=len(classes))
    criterion = _criterion(model, state.n_counted)
    n_searched = min(max(_SEARCH_VALUES // (X.size * len(classes)), 2), len(learners))
    searched = np.linspace(0, len(learners) - 1, n_searched if criterion else 0).round()
    best = _BEST if len(searched) == len(learners) else f"{_BEST}, in {n_searched} rounds searched"
    rows = data.sample()
    totals = np.zeros((len(rows), len(classes)))
    for number, learner in enumerate(learners):
        goes_left, guesses = _guesses(learner, data, classes)
        if number in searched:
            yield measured(best, state.excess(X, goes_left, guesses, criterion), TIE, 1e-4)
        error = state.error(guesses)
        vote = model.learning_rate * state.vote(error) if error else 1.0
        yield measured("estimator_errors_ are the replayed ones", abs(errors[number] - error))
        yield measured(_VOTES, relative(votes[number] - vote, abs(vote) + 1e-3))
        totals[np.arange(len(rows)), guesses[rows]] += votes[number]
        state = state.after(guesses, vote)
    if criterion and error and len(learners) < model.n_estimators:
        yield holds(_STOP, state.is_chance(state.least_cost(X, "error")), "a useful stump is left")
    yield predicts_the_best(model, data, rows, totals, TIE * np.abs(votes).sum())


def _criterion(model: Any, n_classes: int) -> str:
    """Return what the stumps minimise; nothing, for other weak classifiers."""
    if model.estimator is not None:
        tree = model.estimator.get_params()
        plain = type(model.estimator)(max_depth=1).get_params() if "splitter" in tree else None
        is_stump = {**tree, "random_state": None} == plain and tree["splitter"] == "best"
        return "gini" if is_stump else ""
    criterion = getattr(model, "criterion", "gini")
    return criterion.replace("auto", "gini" if n_classes > 2 else "error")


def _guesses(learner: Any, data: Data, classes: Array) -> tuple[Array, Array]:
    """Return which rows a stump sends left, and any weak classifier's guesses."""
    if hasattr(learner, "threshold") and hasattr(learner, "left"):
        goes_left = data.X[:, learner.feature] <= learner.threshold
        sides = class_indices([learner.left, learner.right], "a stump", classes, 2)
        return goes_left, np.where(goes_left, sides[0], sides[1])
    guesses = data.predicted(learner, slice(None), classes)
    leaves = data.ask(learner, "apply", data.points) if hasattr(learner, "tree_") else guesses
    return leaves == leaves[0], guesses


class _Stump(NamedTuple):
    """It may cut anywhere from `low` to `high`. Its sides are indices into the classes."""

    feature: int
    low: float
    high: float
    left: int
    right: int

    @classmethod
    def read(cls, stump: Any, X: Array, classes: Array) -> "_Stump":
        feature, threshold, *sides = parts(stump, "feature", "threshold", "left", "right")
        at = float(_possibly_infinite(threshold, "a threshold"))
        left, right = class_indices(sides, "a stump", classes, 2)
        return cls(int(indices(feature, "a feature", X.shape[1])), at, at, left, right)

    def goes_left(self, X: Array) -> Array:
        return np.asarray(X[:, self.feature] <= self.low / 2 + self.high / 2)

    def guesses(self, X: Array) -> Array:
        return np.where(self.goes_left(X), self.left, self.right)

    def either_way(self, X: Array) -> Array:
        return np.asarray((self.low < X[:, self.feature]) & (X[:, self.feature] < self.high))


def _possibly_infinite(value: Any, name: str, *shape: int) -> Array:
    array = shaped(value, name, *shape)
    return numbers(array.clip(-1e300, 1e300) if array.dtype.kind == "f" else array, name, *shape)


def _criteria(n_classes: int) -> list[str]:
    """The reference's comes first."""
    return ["error", "gini", "opposed"] if n_classes == 2 else ["gini", "error"]


def _judge_stump(trial: Trial, X: Array, y: Array, weights: Array) -> Findings:
    classes, state = np.unique(y), _Round.of_labels(y, weights)
    stump, expected = (_Stump.read(each, X, classes) for each in (trial.actual, trial.expected))
    claim = "the stump has the least error"
    criteria = ["error", "opposed"][: 1 + (len(classes) == 2)]
    excesses = [state.excess(X, stump.goes_left(X), stump.guesses(X), each) for each in criteria]
    yield measured(claim, min(excesses), TIE, TIE)
    if excesses[0] > TIE:
        yield freedom(claim, _CRITERIA["opposed"])
    elif stump != expected:
        yield freedom(claim, _how_they_differ(X, stump, expected))


def _judge_rounds(trial: Trial, X: Array, y: Array, n_estimators: int) -> Findings:
    classes, (stumps, votes) = np.unique(y), parts(trial.actual, "stumps", "votes")
    if not np.iterable(stumps) or len(stumps := list(stumps)) > n_estimators:
        raise Malformed(f"stumps should be a list of at most {n_estimators}")
    stumps = [_Stump.read(stump, X, classes) for stump in stumps]
    expected = [_Stump.read(stump, X, classes) for stump in trial.expected[0]]
    votes = _possibly_infinite(votes, "votes", len(stumps))
    if stumps == expected:
        wanted = np.array(trial.expected[1])
        finding = measured(_VOTES, relative(votes - wanted, wanted + 1e-5))
        if finding.verdict == "agrees":
            yield from (holds("the stumps are the reference's", True), finding)
            return
    first, criteria = _Round.of_labels(y), _criteria(len(classes))
    replays = [gather(_replay(X, first, stumps, votes, n_estimators, each)) for each in criteria]
    passed = [number for number, each in enumerate(replays) if gravest(each).verdict != "wrong"]
    yield from replays[passed[0]] if passed else max(replays, key=len)
    if passed and passed[0]:
        yield freedom(_BEST, _CRITERIA[criteria[passed[0]]])
    elif passed and (differ := [(a, b) for a, b in zip(stumps, expected, strict=False) if a != b]):
        yield freedom(_BEST, _how_they_differ(X, *differ[0]))


def _replay(
    X: Array, state: _Round, stumps: list[_Stump], votes: Array, n_rounds: int, criterion: str
) -> Findings:
    """Follow the function's own stumps, so that a tie in one round excuses nothing in the next."""
    scale, error = 0.0, 1.0
    for number, (stump, given) in enumerate(zip(stumps, votes, strict=True), 1):
        guesses, where = stump.guesses(X), f"round {number} is the first that differs"
        excess = state.excess(X, stump.goes_left(X), guesses, criterion)
        if excess > 1e-7:
            yield Finding("wrong", _BEST, where, excess)
            return
        yield holds(_BEST, True)
        if (error := state.error(guesses)) == 0:
            yield holds(_VOTES, given > 0, where)
            if given != 1 or number < len(stumps):
                yield freedom(_VOTES, "what follows a perfect stump")
            continue
        vote = state.vote(error)
        if state.is_chance(error):
            yield freedom(_STOP, "keeping a stump that is no better than chance")
        else:
            scale = scale or (0.5 if given < 0.75 * vote else 1)
        finding = measured(_VOTES, relative(given - (scale or 1) * vote, abs(vote) + 0.1))
        if finding.verdict == "wrong":
            yield finding._replace(remark=where)
            return
        yield finding
        state = state.after(guesses, vote)
    if scale == 0.5:
        yield freedom(_VOTES, "alpha halved, with the symmetric update")
    if error and len(stumps) < n_rounds:
        least = state.least_cost(X, criterion.replace("gini", "error"))
        yield holds(_STOP, state.is_chance(least), f"it stops after {len(stumps)} round(s)")


def _how_they_differ(X: Array, stump: _Stump, expected: _Stump) -> str:
    same_cut = stump.feature == expected.feature and stump[3:] == expected[3:]
    if same_cut and np.array_equal(stump.goes_left(X), expected.goes_left(X)):
        return _IN_THE_GAP
    return _STUMP_TIE


def _judge_predictions(
    trial: Trial, X: Array, y: Array, queries: Array, n_estimators: int
) -> Findings:
    """The stumps are hidden, so look for any legitimate run that predicts this way."""
    classes, claim = np.unique(y), "the prediction wins the vote of the best stumps"
    actual = class_indices(trial.actual, "the result", classes, len(queries))
    if classes[actual].tolist() == trial.expected:
        yield holds(claim, True)
        return
    first, criteria = _Round.of_labels(y), _criteria(len(classes))
    for criterion in criteria:
        for totals, in_gap in _ensembles(X, first, queries, n_estimators, criterion):
            won = totals[np.arange(len(queries)), actual] >= totals.max(axis=1) * (1 - TIE)
            if (won | in_gap).all():
                which = _STUMP_TIE if won.all() else _IN_THE_GAP
                yield freedom(claim, which if criterion == criteria[0] else _CRITERIA[criterion])
                return
    yield holds(claim, False, "no choice among tied stumps gives it")


def _ensembles(
    X: Array, first: _Round, queries: Array, n_rounds: int, criterion: str
) -> Iterator[tuple[Array, Array]]:
    """Yield each run's votes on the queries, and which queries fell in the gap of a stump."""
    branches = [(first, np.zeros((len(queries), first.n_classes)), np.zeros(len(queries), bool), 0)]
    for _ in range(_MOST_ROUNDS):
        if not branches:
            return
        state, totals, in_gap, n_done = branches.pop()
        if n_done == n_rounds:
            yield totals, in_gap
            continue
        for stump in _best_stumps(X, queries, state, criterion):
            error = state.error(guesses := stump.guesses(X))
            vote = 0 if state.is_chance(error) else state.vote(error) if error else 1
            voted = totals + vote * np.eye(state.n_classes)[stump.guesses(queries)]
            ends = n_rounds if error == 0 or vote == 0 else n_done + 1
            branches.append(
                (state.after(guesses, vote), voted, in_gap | stump.either_way(queries), ends)
            )
    raise Undecided("there are too many ties to follow")


def _best_stumps(X: Array, queries: Array, state: _Round, criterion: str) -> list[_Stump]:
    """Return one stump for each way of being best that the rows or the queries can tell apart."""
    least, found = state.least_cost(X, criterion), {}
    whole = state.sides(np.ones(len(X), bool))[0][None]
    unsplit = (0, np.full(2, np.inf), whole, 0 * whole)
    for j, values, left, right in itertools.chain(state.splits(X), [unsplit]):
        for gap in np.flatnonzero(_split_costs(left, right, criterion) <= least + TIE):
            heaviest = (
                np.flatnonzero(each[gap] >= each[gap].max() - TIE) for each in (left, right)
            )
            choices: Any = itertools.product(*heaviest)
            if criterion == "opposed":
                errors = left[gap] + right[gap, ::-1]
                choices = [(1 - side, side) for side in np.flatnonzero(errors <= least + TIE)]
            for a, b in choices:
                stump = _Stump(j, values[gap], values[gap + 1] if a != b else values[gap], a, b)
                marks = stump.guesses(X), stump.guesses(queries), stump.either_way(queries)
                found[np.concatenate(marks).tobytes()] = stump
    return list(found.values())


def _has_a_useful_stump(X: Array, y: Array, weights: Any = 1, **_: Any) -> bool:
    """Otherwise there is nothing to boost, and an error is as good an answer as any."""
    if not has_two_classes(y) or not np.ptp(X, axis=0).any() or not np.all(weights):
        return False
    first = _Round.of_labels(y, weights)
    return not first.is_chance(first.least_cost(X, "error"))


def _hazard(trial: Trial, X: Array, y: Array, **_: Any) -> str:
    return "a perfect stump" if _Round.of_labels(y).least_cost(X, "error") <= TIE else ""


def _weights(rng: Generator, X: Array, _: Array) -> Array:
    weights = rng.random(len(X)) + 0.05 if rng.random() < 0.7 else np.ones(len(X))
    return np.asarray(weights / weights.sum())


def adaboost(X: Array, y: Array, n_estimators: int, **options: Any) -> Any:
    model = cs233fast.AdaBoostClassifier(n_estimators=n_estimators, **options).fit(X, y)
    return model.estimators_, model.estimator_weights_[: len(model)]


def adaboost_predict(X: Array, y: Array, queries: Array, n_estimators: int) -> Any:
    return cs233fast.AdaBoostClassifier(n_estimators=n_estimators).fit(X, y).predict(queries)


def fast_paths() -> Paths:
    for criterion in ("error", "gini"):
        options = {"criterion": criterion}
        yield Path("adaboost", f"{criterion}, histograms", adaboost, options=options)
        model = cs233fast.AdaBoostClassifier(n_estimators=10, criterion=criterion)
        yield LargeFit("adaboost", f"{criterion}, sorted columns", model, (2000, 20))
    yield Path("adaboost_predict", "", adaboost_predict)


_DRAW: dict[str, Any] = {"weights": _weights, "n_estimators": whole_number(1, 5)}
_subject = partial(
    Subject,
    rows=(6, 16),
    columns=(1, 3),
    least_rows=2,
    offset=FAR,
    condition=_has_a_useful_stump,
    draw=_DRAW,
)
SUBJECTS = [
    _subject("best_stump", _judge_stump),
    _subject("adaboost", _judge_rounds, hazard=_hazard),
    _subject("adaboost_predict", _judge_predictions, hazard=_hazard),
]
DEFINITIONS = {"AdaBoostClassifier": _verify_adaboost}
HARD_INPUTS = {
    "a perfect stump": "Its error is zero, so log((1 - error) / error) is infinite and the next "
    "weights are NaN. Stop at that round.",
}
