"""Stochastic descent, momentum and Adam, on each of the three linear objectives."""

import numpy as np

from rivals.registry import converging, planted
from rivals.textbook.fits import sigmoid, softmax


def descend(
    name, X, y, C=None, method="plain", rate=0.01, epochs=30, batch=1, shuffle=False, slip=None
):
    """Minimise the objective over n, or for the SVM over n * C. The bias is the last weight."""
    A, n, rng = np.c_[X, np.ones(len(X))], len(X), np.random.default_rng(0)
    targets, penalties = y[:, None], np.zeros(A.shape[1])
    if name == "logistic_regression":
        targets = targets if y.max() == 1 else np.eye(y.max() + 1)[y]
    if C:
        penalties[:] = 1 / (C if slip == "penalty not over n" else C * n)
        penalties[-1] *= name == "linear_svm" or slip == "penalised bias"
    W, m, v = np.zeros((3, targets.shape[1], A.shape[1]))
    t = 0
    for _ in range(epochs):
        order = rng.permutation(n) if shuffle else np.arange(n - (slip == "skips the last row"))
        for start in range(0, len(order), batch):
            rows, t = order[start : start + batch], t + 1
            g = SLOPES[name](A[rows] @ W.T, targets[rows]).T @ A[rows] / len(rows) + penalties * W
            g[:, -1] *= slip != "no bias"
            if method == "Adam":
                m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
                W -= rate * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
            elif method == "Pegasos":
                W -= g * C * n / t
                W /= max(np.linalg.norm(W) / np.sqrt(2 * C * n), 1)
            else:
                m = 0.9 * m * (method == "momentum") + g
                W -= rate * m
    return W[:, :-1], W[:, -1]


SLOPES = {
    "least_squares": lambda scores, y: scores - y,
    "logistic_regression": lambda scores, y: (sigmoid if y.shape[1] == 1 else softmax)(scores) - y,
    "linear_svm": lambda scores, y: -2 * y * np.maximum(1 - y * scores, 0),
}
METHODS = {
    "SGD": {},
    "shuffled mini-batches": {"batch": 4, "shuffle": True, "rate": 0.02, "epochs": 60},
    "momentum": {"method": "momentum", "batch": 99, "epochs": 100},
    "Adam": {"method": "Adam", "batch": 99, "epochs": 200},
    "Adam on mini-batches": {"method": "Adam", "batch": 4, "shuffle": True, "rate": 0.03},
}


def solver(name):
    return lambda *arguments, **settings: descend(name, *arguments, **settings)


for name in SLOPES:
    for description, settings in METHODS.items():
        converging(name, description, solver(name), **settings)
converging("linear_svm", "Pegasos", solver("linear_svm"), method="Pegasos", shuffle=True)
for name, slip, settings in [
    ("least_squares", "no bias", {}),
    ("least_squares", "skips the last row", {"batch": 99, "method": "momentum", "epochs": 200}),
    ("logistic_regression", "penalty not over n", {}),
    ("logistic_regression", "penalised bias", {"batch": 99, "method": "momentum", "epochs": 100}),
    (
        "linear_svm",
        "penalty not over n",
        {"method": "Adam", "batch": 99, "rate": 0.05, "epochs": 200},
    ),
]:
    planted(name, f"{settings.get('method', 'SGD')}, {slip}", solver(name), slip=slip, **settings)
