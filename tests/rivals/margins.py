"""Kernels, perceptrons, SVMs and their geometry."""

import itertools

import numpy as np
import sklearn.svm
from scipy.optimize import linprog, minimize
from scipy.spatial.distance import cdist
from sklearn.preprocessing import PolynomialFeatures

from rivals.registry import correct, fragile, planted


def gram_of(X, kernel):
    return np.array([[kernel(a, b) for b in X] for a in X])


def ordered_products(X, degree):
    return np.array([list(map(np.prod, itertools.product(x, repeat=degree))) for x in X])


correct("dot", "numpy", np.dot)
planted("dot", "drops the last term", lambda a, b: a[:-1] @ b[:-1])
correct("kernel", "sum", lambda a, b: sum(a * b))
planted("kernel", "adds one", lambda a, b: a @ b + 1)
correct("pairwise_kernels", "product", lambda X: X @ X.T)
planted("pairwise_kernels", "columns", lambda X: X.T @ X)
correct("polynomial_features", "ordered", ordered_products, "same kernel")
planted(
    "polynomial_features",
    "no multinomial roots",
    lambda X, degree: PolynomialFeatures((degree, degree), include_bias=False).fit_transform(X),
)


def rosenblatt(X, y, max_iter, erred=lambda t, s: t * s <= 0, step=1, bias=1, stop=True):
    w, b, mistakes = np.zeros(X.shape[1]), 0, []
    while len(mistakes) < max_iter and not (stop and mistakes[-1:] == [0]):
        mistakes.append(0)
        for x, t in zip(X, y, strict=True):
            if erred(t, w[::-1] @ x[::-1] + b):
                w, b, mistakes[-1] = w + step * t * x, b + step * t * bias, mistakes[-1] + 1
    return w, b, mistakes


def batch_perceptron(X, y, max_iter):
    w, mistakes, rows = np.zeros(X.shape[1] + 1), [], np.c_[X, np.ones(len(X))] * y[:, None]
    while len(mistakes) < max_iter and mistakes[-1:] != [0]:
        wrong = rows @ w <= 0
        w, mistakes = w + rows[wrong].sum(axis=0), [*mistakes, wrong.sum()]
    return w[:-1], w[-1], mistakes


def zero_is_positive(t, score):
    return t != (1 if score >= 0 else -1)


correct("perceptron", "zero is positive", rosenblatt, "sign of zero", erred=zero_is_positive)
correct("perceptron", "double steps", rosenblatt, "size of the step", step=2)
correct("perceptron", "steps of a tenth", rosenblatt, "size of the step", step=0.1)
correct("perceptron", "never stops early", rosenblatt, "clean epochs", stop=False)
planted("perceptron", "zero is no mistake", rosenblatt, erred=lambda t, s: t * s < 0)
planted("perceptron", "no bias", rosenblatt, bias=0)
planted("perceptron", "margin of one", rosenblatt, erred=lambda t, s: t * s < 1)
planted("perceptron", "updates once an epoch", batch_perceptron)


def dual_perceptron(X, y, kernel, max_iter, erred=lambda t, s: t * s <= 0, bias=1, most=np.inf):
    gram, counts = gram_of(X, kernel) + bias, np.zeros(len(X))
    for _, i in itertools.product(range(max_iter), range(len(X))):
        counts[i] = min(counts[i] + erred(y[i], (counts * y) @ gram[i]), most)
    return counts


def running_scores(X, y, kernel, max_iter):
    scores, counts = np.zeros(len(X)), [0] * len(X)
    for i in list(range(len(X))) * max_iter:
        if y[i] * scores[i] <= 0:
            counts[i] += 1
            scores += [y[i] * (kernel(X[i], x) + 1) for x in X]
    return counts


correct("kernel_perceptron", "running scores", running_scores)
correct(
    "kernel_perceptron", "zero is positive", dual_perceptron, "sign of zero", erred=zero_is_positive
)
planted("kernel_perceptron", "no bias", dual_perceptron, bias=0)
planted("kernel_perceptron", "counts stop at one", dual_perceptron, most=1)
planted(
    "kernel_perceptron", "ignores the kernel", lambda X, y, _, n: dual_perceptron(X, y, np.dot, n)
)


def libsvm(X, y, kernel, C):
    model, alphas = sklearn.svm.SVC(C=C, kernel="precomputed"), np.zeros(len(X))
    model.fit(gram_of(X, kernel), y)
    alphas[model.support_] = np.abs(model.dual_coef_[0])
    return alphas, model.intercept_[0]


def quadratic_program(X, y, kernel, C, balanced=True, bias_from_all=False):
    gram = gram_of(X, kernel)
    Q = gram * y * y[:, None]
    alphas = minimize(
        lambda a: (a @ Q @ a / 2 - a.sum(), Q @ a - 1), np.zeros(len(y)), jac=True, tol=1e-13,
        method="SLSQP", bounds=[(0, C)] * len(y), options={"maxiter": 1000},
        constraints=[{"type": "eq", "fun": lambda a: a @ y, "jac": lambda a: y}] * balanced,
    ).x  # fmt: skip
    residuals = y - gram @ (alphas * y)
    if bias_from_all:
        return alphas, residuals[alphas > 1e-6].mean()
    losses = [np.maximum(y * (residuals - b), 0).sum() for b in residuals]
    return alphas, residuals[np.argmin(losses)]


def negated_bias(*arguments):
    alphas, bias = libsvm(*arguments)
    return alphas, -bias


correct("svm", "libsvm", libsvm, "near the optimum")
correct("svm", "quadratic program", quadratic_program, "several optima")
planted("svm", "no equality constraint", quadratic_program, balanced=False)
planted("svm", "bias from bounded rows too", quadratic_program, bias_from_all=True)
planted("svm", "C over n", lambda X, y, kernel, C: libsvm(X, y, kernel, C / len(X)))
planted("svm", "negated bias", negated_bias)


def liblinear(X, y, C, **settings):
    model = sklearn.svm.LinearSVC(C=C, max_iter=10**5, random_state=0, **settings).fit(X, y)
    return model.coef_, model.intercept_


def primal_descent(X, y, C, bias_penalty=1, penalty=1):
    rows = np.c_[X, np.ones(len(X))] * y[:, None]
    penalties = penalty * np.r_[np.ones(X.shape[1]), bias_penalty]

    def objective(w):
        short = np.maximum(1 - rows @ w, 0)
        return penalties @ w**2 / 2 + C * short @ short, penalties * w - 2 * C * short @ rows

    w = minimize(objective, np.zeros(rows.shape[1]), jac=True).x
    return w[:-1], w[-1]


correct("linear_svm", "liblinear", liblinear, "near the optimum")
correct("linear_svm", "BFGS", primal_descent)
planted("linear_svm", "plain hinge", liblinear, loss="hinge")
planted("linear_svm", "free bias", primal_descent, bias_penalty=0)
planted("linear_svm", "penalty not halved", primal_descent, penalty=2)


def by_linear_program(X, y, bias=1):
    rows = np.c_[X, np.full(len(X), bias)] * y[:, None]
    return linprog(np.zeros(rows.shape[1]), -rows, -np.ones(len(X)), bounds=(None, None)).success


def novikoff(X, y, power=2):
    rows = np.c_[X, np.ones(len(X))] * y[:, None]
    constraint = {"type": "ineq", "fun": lambda w: rows @ w - 1, "jac": lambda w: rows}
    w = minimize(
        lambda w: (w @ w, 2 * w),
        np.zeros(rows.shape[1]),
        jac=True,
        constraints=constraint,
        tol=1e-12,
    ).x
    return (np.linalg.norm(rows, axis=1).max() * np.linalg.norm(w)) ** power


def contrast(X, middle=np.median):
    distances = cdist(X, X)
    return middle(distances.max(axis=1) / np.where(distances > 0, distances, np.inf).min(axis=1))


correct("signed_distance", "numpy", lambda X, w, b: (X @ w + b) / np.linalg.norm(w))
planted("signed_distance", "no norm", lambda X, w, b: X @ w + b)
correct("margin", "numpy", lambda X, y, w, b: min(y * (X @ w + b)) / np.sqrt(w @ w))
planted("margin", "unsigned", lambda X, y, w, b: min(abs(X @ w + b)) / np.sqrt(w @ w))
correct("separable", "linear program", by_linear_program)
planted("separable", "through the origin", by_linear_program, bias=0)
correct("mistake_bound", "quadratic program", novikoff)
planted("mistake_bound", "not squared", novikoff, power=1)
correct("shatters", "rank", lambda P: np.linalg.matrix_rank(np.c_[P, np.ones(len(P))]) == len(P))
fragile("shatters", "counts the points", lambda P: len(P) <= P.shape[1] + 1, "identical rows")
planted("shatters", "forgets the bias", lambda P: np.linalg.matrix_rank(P) == len(P))
correct("distance_contrast", "scipy", contrast)
planted("distance_contrast", "mean", contrast, middle=np.mean)
