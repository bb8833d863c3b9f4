"""What the iterative linear models minimise at their default C, for a model of either library."""

from typing import Any

import numpy as np
from scipy.special import log_softmax


def _scores(model: Any, X: Any) -> Any:
    return X @ np.atleast_2d(model.coef_).astype(float).T + model.intercept_


def _weights(model: Any, with_intercept: bool) -> Any:
    return np.append(model.coef_, model.intercept_ * with_intercept).astype(float)


def _cross_entropy(model: Any, X: Any, y: Any) -> float:
    scores = _scores(model, X)
    logs = log_softmax(np.pad(scores, [(0, 0), (int(scores.shape[1] == 1), 0)]), axis=1)
    return -float(logs[y[:, np.newaxis] == model.classes_].sum())


def logistic(model: Any, X: Any, y: Any) -> float:
    return _cross_entropy(model, X, y) + float(np.square(_weights(model, False)).sum()) / 2


def l1_logistic(model: Any, X: Any, y: Any) -> float:
    """LIBLINEAR's, which penalises the intercept."""
    return _cross_entropy(model, X, y) + float(np.abs(_weights(model, True)).sum())


def squared_hinge(model: Any, X: Any, y: Any) -> float:
    scores = _scores(model, X)
    signs = np.where(y[:, np.newaxis] == model.classes_[-scores.shape[1] :], 1, -1)
    losses = np.square(np.maximum(1 - signs * scores, 0))
    return float(losses.sum() + np.square(_weights(model, True)).sum() / 2)


def absolute_error(model: Any, X: Any, y: Any) -> float:
    losses = np.abs(_scores(model, X)[:, 0] - y)
    return float(losses.sum() + np.square(_weights(model, True)).sum() / 2)
