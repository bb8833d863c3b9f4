import numpy as np

from rivals.registry import correct, fragile, planted
from rivals.textbook.fits import softmax


def pca(X, n_components, slip=None):
    centred = X - X.mean(axis=0)
    values, vectors = np.linalg.eig(centred.T @ centred / (len(X) - 1))
    order = np.arange(len(values)) if slip == "unsorted" else np.argsort(values)[::-1]
    return vectors.T[order[:n_components]], values[order[:n_components]]


def pca_by_powers(X, n_components, steps=100, slip=None):
    covariance, axes, variances = np.atleast_2d(np.cov(X.T)), [], []
    for _ in range(n_components):
        v = np.random.default_rng(0).normal(size=X.shape[1])
        for _ in range(steps):
            v = covariance @ v
            v /= np.linalg.norm(v)
        axes.append(v)
        variances.append(v @ covariance @ v)
        if slip != "no deflation":
            covariance = covariance - variances[-1] * np.outer(v, v)
    return np.array(axes), np.array(variances)


def scatter_matrices(X, y, cov=False):
    within, between = np.zeros((2, X.shape[1], X.shape[1]))
    for label in np.unique(y):
        rows = X[y == label]
        mean = rows.mean(axis=0)
        within += np.cov(rows.T) * (len(rows) - 1) if cov else (rows - mean).T @ (rows - mean)
        offset = mean - X.mean(axis=0)
        between += len(rows) * np.outer(offset, offset)
    return within, between


def lda(X, y, slip=None):
    within, between = scatter_matrices(X, y)
    inverse = np.linalg.inv(within)
    values, vectors = np.linalg.eig(
        inverse * between if slip == "elementwise" else inverse @ between
    )
    order = np.argsort(values.real)[::-1][: len(np.unique(y)) - 1]
    return vectors[:, order].real.T, values[order].real


def lda_predict_proba(X, y, queries):
    classes, counts = np.unique(y, return_counts=True)
    means = np.array([X[y == label].mean(axis=0) for label in classes])
    inverse = np.linalg.inv(scatter_matrices(X, y)[0] / (len(X) - len(classes)))
    biases = -0.5 * np.diag(means @ inverse @ means.T) + np.log(counts / len(X))
    return softmax(queries @ inverse @ means.T + biases)


correct("pca", "eig of the covariance", pca)
planted("pca", "eig, not sorted", pca, slip="unsorted")
fragile("pca", "power iteration", pca_by_powers, "more columns than rows")
planted("pca", "power iteration with no deflation", pca_by_powers, slip="no deflation")
fragile(
    "scatter_matrices", "np.cov of each class", scatter_matrices, "a class with one row", cov=True
)
correct("lda", "eig of inv(Sw) @ Sb", lda)
planted("lda", "* for @", lda, slip="elementwise")
fragile("lda_predict_proba", "linear discriminants", lda_predict_proba, "large offsets")
