"""PCA and LDA."""

import numpy as np
import scipy.linalg
from scipy.special import softmax

from rivals.registry import correct, planted


def by_svd(X, n_components, centre=True, standardise=False, power=2):
    rows = X - X.mean(axis=0) if centre else X
    rows = rows / rows.std(axis=0).clip(1e-9) if standardise else rows
    _, singular, axes = np.linalg.svd(rows)
    return axes[:n_components], singular[:n_components] ** power / (len(X) - 1)


def by_covariance(X, n_components, order=-1, transpose=True):
    values, vectors = np.linalg.eigh(np.cov(X.T, bias=True))
    axes = vectors.T if transpose else vectors
    return axes[::order][:n_components], values[::order][:n_components]


correct("pca", "SVD", by_svd, "signs")
correct("pca", "covariance over n", by_covariance, "n instead of n-1")
correct("pca", "eigenvectors", by_covariance, "rotation")
planted("pca", "uncentred", by_svd, centre=False)
planted("pca", "standardised", by_svd, standardise=True)
planted("pca", "singular values not squared", by_svd, power=1)
planted("pca", "smallest first", by_covariance, order=1)
planted("pca", "rows of the eigenvector matrix", by_covariance, transpose=False)


def scatter(X, y, weighted=True, about_all_rows=True, pooled=True, divisors=(1, 1)):
    groups = [X[y == label] for label in np.unique(y)]
    means, counts = np.array([rows.mean(axis=0) for rows in groups]), np.bincount(y)
    within = sum(np.cov(rows.T, bias=True) * len(rows) ** pooled for rows in groups)
    offsets = means - (X if about_all_rows else means).mean(axis=0)
    return within / divisors[0], offsets.T * counts**weighted @ offsets / divisors[1]


def generalised(X, y, **settings):
    values, axes = scipy.linalg.eigh(*scatter(X, y, **settings)[::-1])
    return axes.T[::-1][: y.max()], values[::-1][: y.max()]


def by_inverse(X, y, solver=np.linalg.eig):
    within, between = scatter(X, y, divisors=(len(y) - y.max() - 1, len(y)))
    values, axes = solver(np.linalg.inv(within) @ between)
    best = np.argsort(-values.real)[: y.max()]
    return axes.T[best], values[best]


def posteriors(X, y, queries, lost=0, priors=True):
    means = np.array([X[y == label].mean(axis=0) for label in np.unique(y)])
    precision = np.linalg.inv(scatter(X, y)[0] / (len(y) - lost * len(means)))
    offsets = queries[:, None] - means
    squares = np.einsum("qki,ij,qkj->qk", offsets, precision, offsets)
    return softmax(priors * np.log(np.bincount(y)) - squares / 2, axis=1)


correct("scatter_matrices", "over n", lambda X, y: np.divide(scatter(X, y), len(y)), "covariances")
planted("scatter_matrices", "unweighted between-class scatter", scatter, weighted=False)
correct("lda", "generalised eigenproblem", generalised, "scale of the axes")
correct("lda", "inverse of the covariance", by_inverse, "covariances")
planted("lda", "unweighted between-class scatter", generalised, weighted=False)
planted("lda", "about the mean of the means", generalised, about_all_rows=False)
planted("lda", "covariances added, not pooled", generalised, pooled=False)
planted("lda", "a symmetric solver on an asymmetric matrix", by_inverse, solver=np.linalg.eigh)
correct("lda_predict_proba", "unbiased covariance", posteriors, "n - K", lost=1)
planted("lda_predict_proba", "no priors", posteriors, priors=False)
