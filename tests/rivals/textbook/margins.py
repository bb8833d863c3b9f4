import itertools

import numpy as np
from scipy.optimize import linprog, minimize

from rivals.registry import planted, textbook
from rivals.textbook.fits import gram


def perceptron(X, y, max_iter, slip=None):
    w, b, mistakes = np.zeros(X.shape[1]), 0.0, []
    for _ in range(max_iter):
        mistakes.append(0)
        for x, t in zip(X, y, strict=True):
            if t * (w @ x + b) < 0 if slip == "strict" else t * (w @ x + b) <= 0:
                w += t * x
                b += 1 if slip == "bias" else t
                mistakes[-1] += 1
        if mistakes[-1] == 0:
            break
    return w, b, mistakes


def kernel_perceptron(X, y, kernel, max_iter, slip=None):
    K, counts = gram(X, kernel) + (slip != "no bias"), np.zeros(len(X))
    for _ in range(max_iter):
        for i in range(len(X)):
            if np.sign((counts * y) @ K[:, i]) != y[i]:
                counts[i] += 1
    return counts


def simplified_smo(X, y, kernel, C, tol=1e-3, max_passes=10, slip=None):
    """Platt's SMO with a random second multiplier, as in the CS229 notes."""
    rng, K, n = np.random.default_rng(0), gram(X, kernel), len(X)
    alpha, b, passes = np.zeros(n), 0.0, 0
    while passes < max_passes:
        changed = 0
        for i in range(n):
            Ei = (alpha * y) @ K[i] + b - y[i]
            if not ((y[i] * Ei < -tol and alpha[i] < C) or (y[i] * Ei > tol and alpha[i] > 0)):
                continue
            j = (i + rng.integers(1, n)) % n
            Ej, ai, aj = (alpha * y) @ K[j] + b - y[j], alpha[i], alpha[j]
            if y[i] != y[j]:
                low, high = max(0, aj - ai), min(C, C + aj - ai)
            else:
                low, high = max(0, ai + aj - C), min(C, ai + aj)
            if slip == "bounds":
                low, high = 0, C
            eta = 2 * K[i, j] - K[i, i] - K[j, j]
            if low == high or eta >= 0:
                continue
            new = np.clip(aj - y[j] * (Ei - Ej) / eta, low, high)
            if abs(new - aj) < 1e-5:
                continue
            alpha[j], alpha[i] = new, ai + y[i] * y[j] * (aj - new)
            di, dj = y[i] * (alpha[i] - ai), y[j] * (alpha[j] - aj)
            b1, b2 = b - Ei - di * K[i, i] - dj * K[i, j], b - Ej - di * K[i, j] - dj * K[j, j]
            b = b1 if 0 < alpha[i] < C else b2 if 0 < alpha[j] < C else (b1 + b2) / 2
            changed += 1
        passes = 0 if changed and slip != "bounds" else passes + 1
    return alpha, -b if slip == "sign of the bias" else b


def dual_by_slsqp(X, y, kernel, C, slip=None):
    K = gram(X, kernel)
    Q, limit = np.outer(y, y) * K, C / 2 if slip == "half of C" else C
    alpha = minimize(
        lambda a: a @ Q @ a / 2 - a.sum(),
        np.zeros(len(X)),
        jac=lambda a: Q @ a - 1,
        bounds=[(0, limit)] * len(X),
        constraints=() if slip == "no balance" else {"type": "eq", "fun": lambda a: a @ y},
        method="SLSQP",
    ).x
    free, gaps = (alpha > 1e-6) & (alpha < limit - 1e-6), y - K @ (alpha * y)
    if slip == "bias from every support vector":
        return alpha, gaps[alpha > 1e-6].mean()
    if free.any():
        return alpha, gaps[free].mean()
    up = (alpha < limit / 2) == (y > 0)
    return alpha, (gaps[up].max() + gaps[~up].min()) / 2


def linear_svm(X, y, C, rate=0.001, steps=1000, decay=False, slip=None):
    """(Sub)gradient descent on the squared hinge, with the bias as one more weight."""
    A = np.column_stack([X, np.full(len(X), slip != "no bias")])
    w = np.zeros(A.shape[1])
    for step in range(steps):
        slack = 1 - y * (A @ w)
        slack = slack if slip == "no maximum" else np.maximum(slack, 0)
        pull = {"hinge": slack > 0, "no 2": slack}.get(slip, 2 * slack)
        gradient = w * (slip != "no penalty") - C * (pull * y) @ A
        w -= rate / (np.sqrt(step + 1) if decay else 1) * gradient
    return w[:-1], w[-1]


def signed_distance(X, w, b, slip=None):
    return (X @ w + b) / (w @ w if slip == "squared norm" else np.linalg.norm(w))


def margin(X, y, w, b, slip=None):
    distances = signed_distance(X, w, b)
    return np.min(np.abs(distances) if slip == "absolute" else y * distances)


def separable(X, y, slip=None):
    A = np.column_stack([X, np.full(len(X), slip != "no bias")]) * np.array(y)[:, None]
    return linprog(np.zeros(A.shape[1]), -A, -np.ones(len(A)), bounds=(None, None)).success


def shatters(points, slip=None):
    if slip == "counts":
        return len(points) <= points.shape[1] + 1
    labellings = itertools.product((-1, 1), repeat=len(points))
    return all(separable(points, y, slip) for y in labellings)


def mistake_bound(X, y, slip=None):
    A = np.column_stack([X, np.ones(len(X))]) * y[:, None]
    constraint = {"type": "ineq", "fun": lambda w: A @ w - 1}
    w = minimize(lambda w: w @ w / 2, np.zeros(A.shape[1]), constraints=constraint).x
    ratio = np.linalg.norm(A, axis=1).max() * np.linalg.norm(w)
    return ratio if slip == "not squared" else ratio**2


textbook("perceptron", "Rosenblatt's loop", perceptron)
planted("perceptron", "a score of zero is no mistake", perceptron, slip="strict")
planted("perceptron", "the bias only grows", perceptron, slip="bias")
textbook("kernel_perceptron", "by np.sign", kernel_perceptron)
planted("kernel_perceptron", "the bias forgotten", kernel_perceptron, slip="no bias")
textbook("svm", "simplified SMO", simplified_smo)
textbook("svm", "the dual by SLSQP", dual_by_slsqp)
for slip in ("bounds", "sign of the bias"):
    planted("svm", f"simplified SMO, {slip}", simplified_smo, slip=slip)
for slip in ("half of C", "no balance", "bias from every support vector"):
    planted("svm", f"SLSQP, {slip}", dual_by_slsqp, slip=slip)
textbook("linear_svm", "1,000 steps of 0.001", linear_svm)
textbook("linear_svm", "falling steps", linear_svm, rate=0.01, decay=True)
for slip in ("no bias", "no maximum", "hinge", "no 2", "no penalty"):
    planted("linear_svm", f"descent, {slip}", linear_svm, slip=slip)
textbook("signed_distance", "the formula", signed_distance)
planted("signed_distance", "over the squared norm", signed_distance, slip="squared norm")
textbook("margin", "the formula", margin)
planted("margin", "absolute distances", margin, slip="absolute")
textbook("separable", "a linear program", separable)
planted("separable", "planes through the origin", separable, slip="no bias")
textbook("shatters", "every labelling", shatters)
planted("shatters", "planes through the origin", shatters, slip="no bias")
planted("shatters", "counts the points", shatters, slip="counts")
textbook("mistake_bound", "the margin by SLSQP", mistake_bound)
planted("mistake_bound", "the square forgotten", mistake_bound, slip="not squared")
