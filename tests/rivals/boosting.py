"""AdaBoost and its stumps."""

import itertools

import numpy as np

from rivals.registry import correct, planted


def guesses_of(stump, X):
    return np.where(X[:, stump[0]] <= stump[1], *stump[2:])


def last_best_stump(X, y, weights, gini=False, at_value=False, n_columns=None):
    masses, best, least = np.eye(y.max() + 1)[y] * weights[:, None], None, np.inf
    for j, column in enumerate(X.T[:n_columns]):
        for low, high in itertools.pairwise(np.unique(column)):
            sides = np.array([masses[column <= low].sum(0), masses[column > low].sum(0)])
            purity = np.square(sides).sum(1) / sides.sum(1) if gini else sides.max(1)
            if -purity.sum() <= least:
                best = j, low if at_value else (low + high) / 2, *sides.argmax(axis=1)
                least = -purity.sum()
    return best


def boost(
    X, y, n_estimators, scale=1, update=lambda w, vote, miss: w * np.exp(vote * miss), samme=True,
    gini=None, weighted=True, normalise=True, **settings,
):  # fmt: skip
    weights, n_classes, stumps, votes = np.full(len(y), 1 / len(y)), y.max() + 1, [], []
    gini = n_classes > 2 if gini is None else gini
    for _ in range(n_estimators):
        stump = last_best_stump(X, y, weights if weighted else np.ones(len(y)), gini, **settings)
        miss = guesses_of(stump, X) != y
        error = weights @ miss
        if error >= 1 - 1 / n_classes - 1e-12:
            break
        stumps.append(stump)
        votes.append(scale * np.log((1 - error) / (error + 1e-14) * (n_classes - 1) ** samme))
        if error == 0:
            break
        weights = update(weights, votes[-1], miss)
        weights = weights / weights.sum() if normalise else weights
    return stumps, votes


def symmetric(weights, vote, miss):
    return weights * np.exp(np.where(miss, vote, -vote))


def vote(X, y, queries, n_estimators, equal=False, **settings):
    totals = np.zeros((len(queries), y.max() + 1))
    for stump, weight in zip(*boost(X, y, n_estimators, **settings), strict=True):
        totals[np.arange(len(queries)), guesses_of(stump, queries)] += 1 if equal else weight
    return totals.argmax(axis=1)


correct("best_stump", "last of ties", last_best_stump, "tie choice")
planted("best_stump", "ignores the weights", lambda X, y, w: last_best_stump(X, y, w**0))
correct("adaboost", "halved", boost, "alpha halved", scale=0.5, update=symmetric)
correct("adaboost", "Gini", boost, "Gini stumps", gini=True)
correct("adaboost", "cuts at values", boost, "threshold", at_value=True, gini=False)
planted("adaboost", "halved, with the one-sided update", boost, scale=0.5)
planted("adaboost", "whole, with the symmetric update", boost, update=symmetric)
planted("adaboost", "no log(K - 1)", boost, samme=False)
planted("adaboost", "stumps ignore the weights", boost, weighted=False)
planted("adaboost", "weights are not normalised", boost, normalise=False)
planted("adaboost", "one round short", lambda X, y, n: boost(X, y, max(n - 1, 1)))
correct("adaboost_predict", "halved", vote, "tie choice", scale=0.5, update=symmetric)
correct("adaboost_predict", "Gini, at values", vote, "threshold", gini=True, at_value=True)
planted("adaboost_predict", "equal votes", vote, equal=True)
planted("adaboost_predict", "whole, with the symmetric update", vote, update=symmetric)
planted("adaboost_predict", "stumps ignore the weights", vote, weighted=False)
