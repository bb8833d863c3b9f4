import numpy as np

from rivals.registry import planted, textbook


def softmax(scores, shift=True, slip=None):
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True) * shift)
    return powers / (1 + powers if slip == "sigmoids" else powers.sum(axis=-1, keepdims=True))


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def logistic(X, y, C, rate=0.1, steps=1000, tol=0, slip=None):
    """Gradient descent with a fixed step, on the objective over n."""
    n, n_classes = len(X), y.max() + 1
    targets = y[:, None] if n_classes == 2 else np.eye(n_classes)[y]
    link = sigmoid if n_classes == 2 or slip == "one against the rest" else softmax
    W, b = np.zeros((targets.shape[1], X.shape[1])), np.zeros(targets.shape[1])
    strength = {"C for 1/C": C, "twice": 2 / C, "mean loss": n / C, "none": 0}.get(slip, 1 / C)
    for _ in range(steps):
        scores = X @ W.T + b
        errors = (scores if slip == "no link" else link(scores)) - targets
        if slip == "squared error":
            errors = errors * link(scores) * (1 - link(scores))
        dW, db = (errors.T @ X + strength * W) / n, errors.mean(axis=0)
        if slip == "penalised bias":
            db = db + b / C / n
        if slip == "ascent":
            dW, db = -dW, -db
        W, b = W - rate * dW, b - rate * db * (slip != "no bias")
        if tol and max(np.abs(dW).max(), np.abs(db).max()) < tol:
            break
    return W, b


def least_squares(X, y, solve=np.linalg.solve, slip=None):
    A = np.column_stack([X, np.full(len(X), slip != "no intercept")])
    ridge = {"ridge": 1.0, "no intercept": 1e-12}.get(slip, 0)
    theta = solve(A.T @ A + ridge * np.eye(A.shape[1]), A.T @ y)
    return (theta[1:], theta[0]) if slip == "order" else (theta[:-1], theta[-1])


def least_squares_by_descent(X, y, rate=0.01, steps=2000, slip=None):
    w, b = np.zeros(X.shape[1]), 0.0
    for _ in range(steps):
        errors = X @ w + b - y
        if slip == "absolute":
            errors = np.sign(errors)
        w -= rate * 2 * X.T @ errors / len(X)
        b -= rate * 2 * errors.mean() * (slip != "no bias")
    return w, b


def gram(X, kernel):
    return np.array([[kernel(a, b) for b in X] for a in X])


def kernel_ridge(X, y, kernel, alpha, slip=None):
    ridge = alpha if slip == "everywhere" else alpha * np.eye(len(X))
    return np.linalg.inv(gram(X, kernel) + ridge * (len(X) if slip == "times n" else 1)) @ y


textbook("softmax", "shifted by the largest score", softmax)
textbook("softmax", "as the formula reads", softmax, shift=False)
planted("softmax", "a sigmoid of each score", softmax, slip="sigmoids")
textbook("logistic_regression", "1,000 steps of 0.1", logistic)
textbook("logistic_regression", "1,000 steps of 0.01", logistic, rate=0.01)
textbook("logistic_regression", "100 steps of 0.1", logistic, steps=100)
textbook("logistic_regression", "to a gradient of 1e-4", logistic, steps=10_000, tol=1e-4)
for slip in ("C for 1/C", "twice", "mean loss", "none"):
    planted("logistic_regression", f"descent, with the penalty {slip}", logistic, slip=slip)
for slip in (
    "penalised bias", "no bias", "ascent", "no link", "squared error", "one against the rest",
):  # fmt: skip
    planted("logistic_regression", f"descent, {slip}", logistic, slip=slip)
textbook("least_squares", "normal equations", least_squares)
textbook("least_squares", "inv", least_squares, solve=lambda A, b: np.linalg.inv(A) @ b)
textbook("least_squares", "pinv", least_squares, solve=lambda A, b: np.linalg.pinv(A) @ b)
textbook("least_squares", "gradient descent", least_squares_by_descent)
for slip in ("no intercept", "ridge", "order"):
    planted("least_squares", f"normal equations, {slip}", least_squares, slip=slip)
for slip in ("absolute", "no bias"):
    planted("least_squares", f"descent, {slip}", least_squares_by_descent, slip=slip)
textbook("kernel_ridge", "the inverse", kernel_ridge)
planted("kernel_ridge", "alpha added to every entry", kernel_ridge, slip="everywhere")
planted("kernel_ridge", "alpha times n", kernel_ridge, slip="times n")
