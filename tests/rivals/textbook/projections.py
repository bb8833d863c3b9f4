import numpy as np

from rivals.registry import planted, textbook
from rivals.textbook.fits import softmax


def pca(X, n_components, slip=None):
    centred = X if slip == "uncentred" else X - X.mean(axis=0)
    values, vectors = np.linalg.eig(centred.T @ centred / (len(X) - 1))
    order = np.arange(len(values)) if slip == "unsorted" else np.argsort(values)[::-1]
    axes = vectors if slip == "rows" else vectors.T
    return axes[order[:n_components]], values[order[:n_components]]


def pca_by_cov(X, n_components):
    values, vectors = np.linalg.eigh(np.cov(X, rowvar=False))
    return vectors[:, ::-1][:, :n_components].T, values[::-1][:n_components]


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


def scatter_matrices(X, y, slip=None):
    within, between = np.zeros((2, X.shape[1], X.shape[1]))
    for label in np.unique(y):
        rows = X[y == label]
        mean = rows.mean(axis=0)
        within += (rows - mean).T @ (rows - mean)
        offset = mean - X.mean(axis=0)
        between += (1 if slip == "unweighted" else len(rows)) * np.outer(offset, offset)
    return within, between


def lda(X, y, slip=None):
    within, between = scatter_matrices(X, y, slip)
    inverse = np.linalg.inv(within)
    solver = np.linalg.eigh if slip == "eigh" else np.linalg.eig
    values, vectors = solver(inverse * between if slip == "elementwise" else inverse @ between)
    order = np.argsort(values.real)[::-1][: len(np.unique(y)) - 1]
    return vectors[:, order].real.T, values[order].real


def lda_predict_proba(X, y, queries, slip=None):
    classes, counts = np.unique(y, return_counts=True)
    means = np.array([X[y == label].mean(axis=0) for label in classes])
    inverse = np.linalg.inv(scatter_matrices(X, y)[0] / (len(X) - len(classes)))
    biases = -0.5 * np.diag(means @ inverse @ means.T)
    if slip != "no priors":
        biases += np.log(counts / len(X))
    return softmax(queries @ inverse @ means.T + biases)


textbook("pca", "eig of the covariance", pca)
textbook("pca", "eigh of np.cov", pca_by_cov)
textbook("pca", "power iteration", pca_by_powers)
for slip in ("uncentred", "unsorted", "rows"):
    planted("pca", f"eig, {slip}", pca, slip=slip)
planted("pca", "power iteration with no deflation", pca_by_powers, slip="no deflation")
textbook("scatter_matrices", "a loop over the classes", scatter_matrices)
planted("scatter_matrices", "class sizes forgotten", scatter_matrices, slip="unweighted")
textbook("lda", "eig of inv(Sw) @ Sb", lda)
for slip in ("unweighted", "eigh", "elementwise"):
    planted("lda", f"inv(Sw) @ Sb, {slip}", lda, slip=slip)
textbook("lda_predict_proba", "linear discriminants", lda_predict_proba)
planted("lda_predict_proba", "the priors forgotten", lda_predict_proba, slip="no priors")
