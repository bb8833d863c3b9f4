"""AdaBoost, with any choice among equally good stumps, and either scale for its votes."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cs233fast.check._definitions.adaboost import BEST, STOP, VOTES, Round, split_costs
from cs233fast.check._findings import (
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
    indices,
    measured,
    numbers,
    parts,
    places,
    relative,
    shaped,
)
from cs233fast.check._subjects.subject import FAR, Subject, Trial, encoded

_STUMP_TIE = "another tie choice among equally good stumps"
_CRITERIA = {
    "error": "stumps of least error",
    "gini": "Gini stumps",
    "opposed": "stumps whose sides always differ",
}
_MOST_ROUNDS = 3000


class _Stump(NamedTuple):
    """It may cut anywhere from `low` to `high`. Its sides are places among the classes."""

    feature: int
    low: float
    high: float
    left: int
    right: int

    @classmethod
    def read(cls, stump: Any, n_columns: int, classes: Array) -> "_Stump":
        feature, threshold, *sides = parts(stump, "feature", "threshold", "left", "right")
        at = float(_possibly_infinite(threshold, "a threshold"))
        left, right = places(sides, "a stump", classes, 2)
        return cls(int(indices(feature, "a feature", n_columns)), at, at, left, right)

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
    classes, codes = encoded(y)
    stump, expected = (
        _Stump.read(each, X.shape[1], classes) for each in (trial.actual, trial.expected)
    )
    state = Round.first(weights.astype(float), codes, len(classes))
    claim = "the stump has the least error"
    criteria = ["error", "opposed"][: 1 + (len(classes) == 2)]
    excesses = [state.excess(X, stump.goes_left(X), stump.guesses(X), each) for each in criteria]
    yield measured(claim, min(excesses), TIE, TIE)
    if excesses[0] > TIE:
        yield freedom(claim, _CRITERIA["opposed"])
    elif stump != expected:
        yield freedom(claim, _how_they_differ(X, stump, expected))


def _judge_rounds(trial: Trial, X: Array, y: Array, n_estimators: int) -> Findings:
    classes, codes = encoded(y)
    stumps, votes = parts(trial.actual, "stumps", "votes")
    if not np.iterable(stumps) or len(stumps := list(stumps)) > n_estimators:
        raise Malformed(f"stumps should be a list of at most {n_estimators}")
    stumps, expected = (
        [_Stump.read(stump, X.shape[1], classes) for stump in each]
        for each in (stumps, trial.expected[0])
    )
    votes = _possibly_infinite(votes, "votes", len(stumps))
    if stumps == expected:
        wanted = np.array(trial.expected[1])
        finding = measured(VOTES, relative(votes - wanted, wanted + 1e-5))
        if finding.verdict == "agrees":
            yield from (holds("the stumps are the reference's", True), finding)
            return
    first, criteria = Round.first(np.ones(len(X)), codes, len(classes)), _criteria(len(classes))
    replays = [gather(_replay(X, first, stumps, votes, n_estimators, each)) for each in criteria]
    passed = [number for number, each in enumerate(replays) if gravest(each).verdict != "wrong"]
    yield from replays[passed[0]] if passed else max(replays, key=len)
    if passed and passed[0]:
        yield freedom(BEST, _CRITERIA[criteria[passed[0]]])
    elif passed:
        for ours, theirs in [
            pair for pair in zip(stumps, expected, strict=False) if pair[0] != pair[1]
        ][:1]:
            yield freedom(BEST, _how_they_differ(X, ours, theirs))


def _replay(
    X: Array, state: Round, stumps: list[_Stump], votes: Array, n_rounds: int, criterion: str
) -> Findings:
    """Follow the function's own stumps, so that a tie in one round excuses nothing in the next."""
    scale, error = 0.0, 1.0
    for number, (stump, given) in enumerate(zip(stumps, votes, strict=True), 1):
        guesses, where = stump.guesses(X), f"round {number} is the first that differs"
        excess = state.excess(X, stump.goes_left(X), guesses, criterion)
        if excess > 1e-7:
            yield Finding("wrong", BEST, where, excess)
            return
        yield holds(BEST, True)
        if (error := state.error(guesses)) == 0:
            yield holds(VOTES, given > 0, where)
            if given != 1 or number < len(stumps):
                yield freedom(VOTES, "what follows a perfect stump")
            continue
        vote = state.vote(error)
        if state.is_chance(error):
            yield freedom(STOP, "keeping a stump that is no better than chance")
        else:
            scale = scale or (0.5 if given < 0.75 * vote else 1)
        finding = measured(VOTES, relative(given - (scale or 1) * vote, abs(vote) + 0.1))
        if finding.verdict == "wrong":
            yield finding._replace(remark=where)
            return
        yield finding
        state = state.after(guesses, vote)
    if scale == 0.5:
        yield freedom(VOTES, "alpha halved, with the symmetric update")
    if error and len(stumps) < n_rounds:
        least = state.least_cost(X, criterion.replace("gini", "error"))
        yield holds(STOP, state.is_chance(least), f"it stops after {len(stumps)} round(s)")


def _how_they_differ(X: Array, stump: _Stump, expected: _Stump) -> str:
    same_cut = stump.feature == expected.feature and stump[3:] == expected[3:]
    if same_cut and np.array_equal(stump.goes_left(X), expected.goes_left(X)):
        return "where a threshold lies between two values"
    return _STUMP_TIE


def _judge_predictions(
    trial: Trial, X: Array, y: Array, queries: Array, n_estimators: int
) -> Findings:
    """The stumps are hidden, so look for any legitimate run that predicts this way."""
    (classes, codes), claim = encoded(y), "the prediction wins the vote of the best stumps"
    actual = places(trial.actual, "the result", classes, len(queries))
    if classes[actual].tolist() == trial.expected:
        yield holds(claim, True)
        return
    first, criteria = Round.first(np.ones(len(X)), codes, len(classes)), _criteria(len(classes))
    for criterion in criteria:
        for totals, loose in _ensembles(X, first, queries, n_estimators, criterion):
            won = totals[np.arange(len(queries)), actual] >= totals.max(axis=1) * (1 - TIE)
            if (won | loose).all():
                which = _STUMP_TIE if won.all() else "where a threshold lies between two values"
                yield freedom(claim, which if criterion == criteria[0] else _CRITERIA[criterion])
                return
    yield holds(claim, False, "no choice among tied stumps gives it")


def _ensembles(
    X: Array, first: Round, queries: Array, n_rounds: int, criterion: str
) -> Iterator[tuple[Array, Array]]:
    """Yield each run's votes on the queries, and which queries fell in the gap of a stump."""
    branches = [(first, np.zeros((len(queries), first.n_classes)), np.zeros(len(queries), bool), 0)]
    for _ in range(_MOST_ROUNDS):
        if not branches:
            return
        state, totals, loose, depth = branches.pop()
        if depth == n_rounds:
            yield totals, loose
            continue
        for stump in _best_stumps(X, queries, state, criterion):
            error = state.error(guesses := stump.guesses(X))
            vote = 0 if state.is_chance(error) else state.vote(error) if error else 1
            voted = totals + vote * np.eye(state.n_classes)[stump.guesses(queries)]
            ends = n_rounds if error == 0 or vote == 0 else depth + 1
            branches.append(
                (state.after(guesses, vote), voted, loose | stump.either_way(queries), ends)
            )
    raise Undecided("there are too many ties to follow")


def _best_stumps(X: Array, queries: Array, state: Round, criterion: str) -> list[_Stump]:
    """Return one stump for each way of being best that the rows or the queries can tell apart."""
    least, found = state.least_cost(X, criterion), {}
    whole = state.sides(np.ones(len(X), bool))[0][None]
    unsplit = (0, np.full(2, np.inf), whole, 0 * whole)
    for j, values, left, right in itertools.chain(state.splits(X), [unsplit]):
        for gap in np.flatnonzero(split_costs(left, right, criterion) <= least + TIE):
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
    classes, codes = encoded(y)
    if len(classes) < 2 or not np.ptp(X, axis=0).any() or not np.all(weights):
        return False
    first = Round.first(np.ones(len(X)) * weights, codes, len(classes))
    return not first.is_chance(first.least_cost(X, "error"))


def _hazard(trial: Trial, X: Array, y: Array, **_: Any) -> str:
    classes, codes = encoded(y)
    first = Round.first(np.ones(len(X)), codes, len(classes))
    return "a perfect stump" if first.least_cost(X, "error") <= TIE else ""


_SHAPE: dict[str, Any] = {"rows": (6, 16), "columns": (1, 3), "least_rows": 2, "offset": FAR}
SUBJECTS = [
    Subject("best_stump", _judge_stump, condition=_has_a_useful_stump, **_SHAPE),
    Subject("adaboost", _judge_rounds, condition=_has_a_useful_stump, hazard=_hazard, **_SHAPE),
    Subject(
        "adaboost_predict",
        _judge_predictions,
        condition=_has_a_useful_stump,
        hazard=_hazard,
        **_SHAPE,
    ),
]
