import numpy as np

from rivals.registry import correct, fragile, planted


def best_stump(X, y, weights):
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


def adaboost(X, y, n_estimators, guard=1e-10, slip=None):
    weights, n_classes, stumps, votes = np.full(len(X), 1 / len(X)), y.max() + 1, [], []
    for _ in range(n_estimators):
        stumps.append(best_stump(X, y, weights))
        missed = predict(stumps[-1], X) != y
        error = weights[missed].sum()
        alpha = np.log((1 - error + guard) / (error + guard)) + np.log(n_classes - 1)
        votes.append(alpha)
        weights *= np.exp(alpha * (~missed if slip == "right rows" else missed))
        weights /= weights.sum()
    return stumps, votes


def adaboost_predict(X, y, queries, n_estimators):
    totals = np.zeros((len(queries), y.max() + 1))
    for stump, vote in zip(*adaboost(X, y, n_estimators), strict=True):
        totals[np.arange(len(queries)), predict(stump, queries)] += vote
    return totals.argmax(axis=1)


correct("best_stump", "every value as a threshold", best_stump)
correct("adaboost", "1e-10 against division by zero", adaboost)
fragile("adaboost", "nothing against division by zero", adaboost, "a perfect stump", guard=0)
planted("adaboost", "the right rows weighted up", adaboost, slip="right rows")
correct("adaboost_predict", "weighted votes", adaboost_predict)
