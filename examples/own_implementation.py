"""Check two k-NN classifiers of your own. One is right, and one only on ordinary data."""

from typing import Any

import numpy as np

from cs233fast import check


def vote(squares: Any, y: Any, k: int) -> list[Any]:
    return [np.bincount(y[line.argsort()[:k]]).argmax() for line in squares]


def by_differences(X: Any, y: Any, queries: Any, k: int) -> list[Any]:
    return vote(np.square(queries[:, None] - X).sum(axis=2), y, k)


def by_products(X: Any, y: Any, queries: Any, k: int) -> list[Any]:
    return vote(np.square(X).sum(axis=1) - 2 * queries @ X.T, y, k)


for mine in (by_differences, by_products):
    print(check.compare("knn_predict", mine), end="\n\n")
