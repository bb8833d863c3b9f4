import numpy as np

from rivals.margins import gram_of
from rivals.registry import correct, fragile, planted


def perceptron(X, y, max_iter, slip=None):
    w, b, mistakes = np.zeros(X.shape[1]), 0.0, []
    for _ in range(max_iter):
        mistakes.append(0)
        for x, t in zip(X, y, strict=True):
            if t * (w @ x + b) <= 0:
                w += t * x
                b += 1 if slip == "bias" else t
                mistakes[-1] += 1
        if mistakes[-1] == 0:
            break
    return w, b, mistakes


def kernel_perceptron(X, y, kernel, max_iter):
    K, counts = gram_of(X, kernel) + 1, np.zeros(len(X))
    for _ in range(max_iter):
        for i in range(len(X)):
            if np.sign((counts * y) @ K[:, i]) != y[i]:
                counts[i] += 1
    return counts


def simplified_smo(X, y, kernel, C, tol=1e-3, max_passes=10, slip=None):
    """Platt's SMO with a random second multiplier, as in the CS229 notes."""
    rng, K, n = np.random.default_rng(0), gram_of(X, kernel), len(X)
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
    return alpha, b


def linear_svm(X, y, C, rate=0.001, steps=200, slip=None):
    """Gradient descent on the squared hinge, with the bias as one more weight."""
    A = np.column_stack([X, np.ones(len(X))])
    w = np.zeros(A.shape[1])
    for _ in range(steps):
        slack = 1 - y * (A @ w)
        slack = slack if slip == "no maximum" else np.maximum(slack, 0)
        w -= rate * (w - 2 * C * (slack * y) @ A)
    return w[:-1], w[-1]


correct("perceptron", "Rosenblatt's loop", perceptron)
planted("perceptron", "the bias only grows", perceptron, slip="bias")
correct("kernel_perceptron", "by np.sign", kernel_perceptron)
fragile("svm", "simplified SMO", simplified_smo, "no support vector on the margin")
planted("svm", "simplified SMO, clipped to 0 and C alone", simplified_smo, slip="bounds")
correct("linear_svm", "gradient descent", linear_svm, "still converging")
planted("linear_svm", "descent, no maximum", linear_svm, slip="no maximum")
