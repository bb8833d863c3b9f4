import numpy as np

from rivals.registry import correct, fragile, planted


def softmax(scores):
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def logistic(X, y, C, rate=0.1, steps=200, start=0, binary=False, slip=None):
    """Gradient descent with a fixed step, on the objective over n."""
    n, n_classes = len(X), 2 if binary else y.max() + 1
    targets = y[:, None] if n_classes == 2 else np.eye(n_classes)[y]
    link = sigmoid if n_classes == 2 else softmax
    W = start * np.random.default_rng(0).normal(size=(targets.shape[1], X.shape[1]))
    b = np.zeros(targets.shape[1])
    strength = {"C for 1/C": C, "no penalty": 0}.get(slip, 1 / C)
    for _ in range(steps):
        errors = link(X @ W.T + b) - targets
        dW, db = (errors.T @ X + strength * W) / n, errors.mean(axis=0)
        if slip == "ascent":
            dW, db = -dW, -db
        W, b = W - rate * dW, b - rate * db * (slip != "no bias")
    return W, b


def least_squares(X, y, slip=None):
    A = np.column_stack([X, np.ones(len(X))])
    theta = np.linalg.solve(A.T @ A, A.T @ y)
    return (theta[1:], theta[0]) if slip == "order" else (theta[:-1], theta[-1])


def least_squares_by_descent(X, y, rate=0.05, steps=200, slip=None):
    w, b = np.zeros(X.shape[1]), 0.0
    for _ in range(steps):
        errors = X @ w + b - y
        w -= rate * 2 * X.T @ errors / len(X)
        b -= rate * 2 * errors.mean() * (slip != "no bias")
    return w, b


correct("logistic_regression", "gradient descent", logistic, "still converging")
correct("logistic_regression", "descent from a random start", logistic, "converging", start=1)
fragile("logistic_regression", "descent in long steps", logistic, "unscaled columns", rate=1)
fragile("logistic_regression", "binary descent", logistic, "more than two classes", binary=True)
for slip in ("C for 1/C", "no penalty", "no bias", "ascent"):
    planted("logistic_regression", f"descent, {slip}", logistic, slip=slip)
fragile("least_squares", "normal equations", least_squares, "one row")
fragile("least_squares", "gradient descent", least_squares_by_descent, "unscaled columns")
planted("least_squares", "the bias taken from the wrong end", least_squares, slip="order")
planted("least_squares", "descent, no bias", least_squares_by_descent, slip="no bias")
