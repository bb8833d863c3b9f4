import numpy as np

from rivals.registry import planted, textbook


def best_stump(X, y, weights, slip=None):
    weights = np.ones(len(X)) if slip == "unweighted" else weights
    best, least = None, np.inf
    for j in range(X.shape[1]):
        for threshold in np.unique(X[:, j]):
            left = X[:, j] <= threshold
            votes = [np.bincount(y[side], weights[side], y.max() + 1) for side in (left, ~left)]
            error = weights.sum() - votes[0].max() - votes[1].max()
            if error < least:
                best, least = (j, threshold, votes[0].argmax(), votes[1].argmax()), error
    return best


def predict(stump, X):
    feature, threshold, left, right = stump
    return np.where(X[:, feature] <= threshold, left, right)


def adaboost(X, y, n_estimators, guard=1e-10, halve=False, slip=None):
    weights, n_classes, stumps, votes = np.full(len(X), 1 / len(X)), y.max() + 1, [], []
    for _ in range(n_estimators):
        stumps.append(best_stump(X, y, weights))
        missed = predict(stumps[-1], X) != y
        error = weights[missed].sum()
        alpha = np.log((1 - error + guard) / (error + guard)) + np.log(n_classes - 1)
        votes.append(alpha / 2 if halve else alpha)
        weights *= np.exp(votes[-1] * (2 * missed - 1 if halve or slip == "twice" else missed))
        if slip != "not normalised":
            weights /= weights.sum()
    return stumps, votes


def adaboost_predict(X, y, queries, n_estimators, slip=None):
    totals = np.zeros((len(queries), y.max() + 1))
    for stump, vote in zip(*adaboost(X, y, n_estimators), strict=True):
        totals[np.arange(len(queries)), predict(stump, queries)] += 1 if slip else vote
    return totals.argmax(axis=1)


textbook("best_stump", "every value as a threshold", best_stump)
planted("best_stump", "the weights ignored", best_stump, slip="unweighted")
textbook("adaboost", "1e-10 against division by zero", adaboost)
textbook("adaboost", "half of alpha", adaboost, halve=True)
textbook("adaboost", "no thought for a perfect stump", adaboost, guard=0)
planted("adaboost", "the weights never normalised", adaboost, slip="not normalised")
planted("adaboost", "a whole alpha in the symmetric update", adaboost, slip="twice")
textbook("adaboost_predict", "weighted votes", adaboost_predict)
planted("adaboost_predict", "one vote for each stump", adaboost_predict, slip="equal votes")
