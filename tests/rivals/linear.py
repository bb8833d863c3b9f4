"""Logistic regression and least squares."""

import numpy as np
import sklearn.linear_model
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax

from rivals.margins import gram_of
from rivals.registry import correct, fragile, planted


def cross_entropy(X, y, C, inside=lambda s: s, bias_penalty=0, mean=False, start=0.0):
    rows, binary = np.c_[X, np.ones(len(X))], y.max() == 1
    penalties = np.r_[np.ones(X.shape[1]), bias_penalty] / C

    def objective(flat):
        params = flat.reshape(-1, rows.shape[1])
        scores = np.pad(inside(rows @ params.T), [(0, 0), (int(binary), 0)])
        losses = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(y)), y]
        return (losses.mean() if mean else losses.sum()) + (penalties * params**2).sum() / 2

    params = minimize(objective, np.full((y.max() + 1 - binary) * rows.shape[1], start)).x
    return params.reshape(-1, rows.shape[1])[:, :-1], params.reshape(-1, rows.shape[1])[:, -1]


def lbfgs(X, y, C):
    model = sklearn.linear_model.LogisticRegression(C=C, max_iter=1000).fit(X, y)
    return model.coef_, model.intercept_


def one_against_the_rest(X, y, C):
    fits = [lbfgs(X, y == label, C) for label in range(y.max() == 1, y.max() + 1)]
    return [np.concatenate(part) for part in zip(*fits, strict=True)]


correct("softmax", "log-sum-exp", lambda scores: np.exp(scores - logsumexp(scores)))
fragile("softmax", "no shift", lambda s: np.exp(s) / np.exp(s).sum(), "large scores")
fragile("softmax", "less the mean", lambda s: (e := np.exp(s - s.mean())) / e.sum(), "large scores")
planted("softmax", "a sigmoid inside", lambda scores: softmax(expit(scores)))
correct("logistic_regression", "scikit-learn", lbfgs, "near the optimum")
correct("logistic_regression", "BFGS from ones", cross_entropy, "every bias", start=1.0)
planted("logistic_regression", "a sigmoid inside the softmax", cross_entropy, inside=expit)
planted("logistic_regression", "penalised bias", cross_entropy, bias_penalty=1)
planted("logistic_regression", "mean loss", cross_entropy, mean=True)
planted("logistic_regression", "one against the rest", one_against_the_rest)


def on_raw_columns(X, y):
    *w, b = np.linalg.lstsq(np.c_[X, np.ones(len(X))], y, rcond=None)[0]
    return w, b


def by_pseudoinverse(X, y, ridge=0, centre=True, each_alone=False):
    rows = X - X[0]
    rows = rows - rows.mean(axis=0) if centre else X
    w = np.linalg.pinv(rows.T @ rows + ridge * np.eye(X.shape[1]), 1e-12) @ rows.T @ (y - y.mean())
    if each_alone:
        w = rows.T @ y / np.square(rows).sum(axis=0).clip(1e-300)
    return w, y.mean() - X.mean(axis=0) @ w


def dual_ridge(X, y, kernel, alpha, invert=False):
    system = gram_of(X, kernel) + alpha * np.eye(len(X))
    return np.linalg.inv(system) @ y if invert else np.linalg.solve(system, y)


def by_eigenvalues(X, y, kernel, alpha):
    values, vectors = np.linalg.eigh(gram_of(X, kernel))
    return vectors @ (vectors.T @ y / (values + alpha))


correct("least_squares", "a column of ones", on_raw_columns, "equally well")
correct("least_squares", "centred normal equations", by_pseudoinverse)
planted("least_squares", "no intercept", lambda X, y: (np.linalg.pinv(X) @ y, 0))
planted("least_squares", "a hidden ridge", by_pseudoinverse, ridge=1e-3)
planted("least_squares", "only y is centred", by_pseudoinverse, centre=False)
planted("least_squares", "each column alone", by_pseudoinverse, each_alone=True)
correct("kernel_ridge", "inverse", dual_ridge, invert=True)
correct("kernel_ridge", "eigenvalues", by_eigenvalues)
planted("kernel_ridge", "alpha times n", lambda X, y, k, a: dual_ridge(X, y, k, a * len(X)))
planted("kernel_ridge", "centred targets", lambda X, y, k, a: dual_ridge(X, y - y.mean(), k, a))
planted(
    "kernel_ridge", "alpha everywhere", lambda X, y, k, a: np.linalg.pinv(gram_of(X, k) + a) @ y
)
