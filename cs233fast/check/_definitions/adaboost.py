"""AdaBoost's rounds, replayed from the weak classifiers that were chosen."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cs233fast.check._definitions.data import Data, is_scikit_learns, predicts_the_best
from cs233fast.check._findings import (
    EPSILON,
    TIE,
    Array,
    Findings,
    Undecided,
    holds,
    measured,
    numbers,
    places,
    relative,
)

BEST = "each stump is the best for its round's weights"
VOTES = "each vote follows from its round's weighted error"
STOP = "it stops only at no error, at chance, or after all its rounds"
_SEARCH_VALUES = 2 * 10**8


class Round(NamedTuple):
    """The rows' weights, which add up to 1, as a round finds them."""

    weights: Array
    codes: Array
    n_classes: int
    n_counted: int  # the classes that have weight

    @classmethod
    def first(cls, weights: Array, codes: Array, n_classes: int) -> "Round":
        return cls(weights / weights.sum(), codes, n_classes, len(np.unique(codes[weights > 0])))

    def error(self, guesses: Array) -> float:
        return float(self.weights[guesses != self.codes].sum())

    def is_chance(self, error: float) -> bool:
        return error >= 1 - 1 / self.n_counted - TIE

    def vote(self, error: float) -> float:
        return float(np.log(np.float64(1 - error) / error)) + math.log(self.n_counted - 1)

    def after(self, guesses: Array, vote: float) -> "Round":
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
        costs = [split_costs(left, right, criterion) for _, _, left, right in self.splits(X)]
        unsplit = split_costs(*self.sides(np.ones(len(X), bool)), criterion)
        return float(np.concatenate(costs).min() if any(map(len, costs)) else unsplit)

    def sides(self, goes_left: Array) -> tuple[Array, Array]:
        left = np.bincount(self.codes, self.weights * goes_left, self.n_classes)
        return left, np.bincount(self.codes, self.weights * ~goes_left, self.n_classes)

    def excess(self, X: Array, goes_left: Array, guesses: Array, criterion: str) -> float:
        """Return how much more a stump costs than the best."""
        cost = self.error(guesses)
        if criterion == "gini":
            sides = self.sides(goes_left)
            cost += float(split_costs(*sides, "gini") - split_costs(*sides, "error"))
        return cost - self.least_cost(X, criterion)


def split_costs(left: Array, right: Array, criterion: str) -> Array:
    """The criterion "opposed" is the error of a stump whose two sides never predict alike."""
    if criterion == "opposed":
        return np.asarray((left + right[..., ::-1]).min(axis=-1))
    cost = 0
    for side in (left, right):
        total = side.sum(axis=-1)
        gini = np.square(side).sum(axis=-1) / np.where(total > 0, total, 1)
        cost = cost + total - (gini if criterion == "gini" else side.max(axis=-1))
    return np.asarray(cost)


def verify_adaboost(model: Any, data: Data) -> Findings:
    if getattr(model, "algorithm", None) == "SAMME.R":
        raise Undecided("only discrete AdaBoost is defined here")
    X, classes, learners = data.X, model.classes_, list(model.estimators_)
    votes, errors = (
        numbers(getattr(model, name)[: len(learners)], name, len(learners))
        for name in ("estimator_weights_", "estimator_errors_")
    )
    state, error = Round.first(data.weights, data.codes(classes), len(classes)), 1.0
    if is_scikit_learns(model):
        state = state._replace(n_counted=len(classes))
    criterion = _criterion(model, state.n_counted)
    n_searched = min(max(_SEARCH_VALUES // (X.size * len(classes)), 2), len(learners))
    searched = np.linspace(0, len(learners) - 1, n_searched if criterion else 0).round()
    best = BEST if len(searched) == len(learners) else f"{BEST}, in {n_searched} rounds searched"
    rows = data.sample()
    totals = np.zeros((len(rows), len(classes)))
    for number, learner in enumerate(learners):
        goes_left, guesses = _guesses(learner, data, classes)
        if number in searched:
            yield measured(best, state.excess(X, goes_left, guesses, criterion), TIE, 1e-4)
        error = state.error(guesses)
        vote = model.learning_rate * state.vote(error) if error else 1.0
        yield measured("estimator_errors_ are the replayed ones", abs(errors[number] - error))
        yield measured(VOTES, relative(votes[number] - vote, abs(vote) + 1e-3))
        totals[np.arange(len(rows)), guesses[rows]] += votes[number]
        state = state.after(guesses, vote)
    if criterion and error and len(learners) < model.n_estimators:
        yield holds(STOP, state.is_chance(state.least_cost(X, "error")), "a useful stump is left")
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
        sides = places([learner.left, learner.right], "a stump", classes, 2)
        return goes_left, np.where(goes_left, sides[0], sides[1])
    guesses = places(data.ask(learner, "predict", data.points), "predict", classes, data.n_rows)
    leaves = data.ask(learner, "apply", data.points) if hasattr(learner, "tree_") else guesses
    return leaves == leaves[0], guesses
