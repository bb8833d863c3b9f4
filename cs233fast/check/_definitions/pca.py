"""Principal axes are the leading eigenvectors of the covariance."""

from typing import Any

import numpy as np
import scipy.linalg

from cs233fast.check._definitions.data import Data, is_scikit_learns, middle, precision
from cs233fast.check._findings import (
    EPSILON,
    Array,
    Finding,
    Findings,
    Undecided,
    freedom,
    gravest,
    holds,
    measured,
    numbers,
    relative,
)

ORTHONORMAL = "the axes are orthonormal"
VARIANCES = "the variances are the largest eigenvalues of the covariance"
RESIDUALS = "each axis is an eigenvector, for its variance"
DIVISOR = "n instead of n-1 as the divisor"
_SUMMARY = ("explained_variance_ratio_", "singular_values_")


def centred(X: Array) -> tuple[Array, Array]:
    """Return the mean, and the rows about it. Two steps keep an offset from costing digits."""
    start = middle(X)
    rows = X - start
    rest = rows.mean(axis=0)
    rows -= rest
    return start + rest, rows


def squared_spectrum(root: Array) -> Array:
    """Return the eigenvalues of ``root.T @ root``, largest first, as many as its shorter side."""
    gram = root.T @ root if len(root) >= root.shape[1] else root @ root.T
    if not np.isfinite(gram).all():
        raise Undecided("the check's own arithmetic overflows")
    return np.asarray(scipy.linalg.eigvalsh(gram)[::-1].clip(0))


def eigen_residuals(root: Array, axes: Array, values: Array) -> Array:
    """Return the length of ``root.T @ root @ axis - value * axis``, for each row of `axes`."""
    errors = (root @ axes.T).T @ root - values[:, None] * axes
    size = np.abs(errors).max(initial=0) or 1
    return np.asarray(size * np.linalg.norm(errors / size, axis=1))


def judge_variances(
    variances: Array, expected: Array, scale: Array, n_rows: int, tight: float, loose: float
) -> Finding:
    finding = measured(VARIANCES, relative(variances - expected, scale), tight, loose)
    other = relative(variances * n_rows / max(n_rows - 1, 1) - expected, scale)
    if finding.verdict != "agrees" and other <= min(loose, (finding.deviation or 0) / 10):
        return freedom(VARIANCES, DIVISOR)._replace(deviation=other)
    return finding


def verify_pca(model: Any, data: Data) -> Findings:
    data.require_size(getattr(model, "n_samples_", None))
    (mean, root), (n_rows, depth) = centred(data.X), data.X.shape
    root /= np.sqrt(max(n_rows - 1, 1))
    axes = numbers(model.components_, "components_", None, depth)
    if not len(axes):
        raise Undecided("it keeps no components")
    variances = numbers(model.explained_variance_, "explained_variance_", len(axes))
    spectrum = np.pad(squared_spectrum(root), (0, len(axes)))
    expected, spread = spectrum[: len(axes)], np.sqrt(spectrum.sum())
    floor, tight, loose = (1e-3, 1e-3, 2e-2) if data.single else (1e-4, 1e-7, 1e-4)
    scale = expected + floor * spectrum[0] + np.square(4 * EPSILON * mean).sum() / tight

    stored = numbers(model.mean_, "mean_", depth)
    error = (np.abs(stored - mean) - 4 * precision(model.mean_) * np.abs(mean)).clip(0)
    yield measured("mean_ is the mean", relative(error, spread), tight, loose)
    yield measured(ORTHONORMAL, relative(axes @ axes.T - np.eye(len(axes)), 1), tight, loose)
    exact = [
        judge_variances(variances, expected, scale, n_rows, tight, loose),
        measured(RESIDUALS, relative(eigen_residuals(root, axes, expected), scale), tight, loose),
    ]
    if gravest(exact).verdict == "wrong" and _is_randomized(model, n_rows, depth):
        exact = list(
            _judge_approximation(np.square(root @ axes.T).sum(axis=0), variances, expected)
        )
    yield from exact
    yield from _judge_summary(
        model, variances, spectrum.sum(), n_rows, min(data.X.shape), tight, loose
    )

    rows = data.sample()
    deviations = np.sqrt(variances.clip(0)) if model.whiten else np.ones(len(axes))
    given = numbers(data.ask(model, "transform", data.points[rows]), "transform", None, len(axes))
    errors = given * deviations - (data.X[rows] - stored) @ axes.T
    errors = errors[:, variances > floor * tight * spectrum[0]]
    yield measured("transform projects on the axes", relative(errors, spread), tight, loose)


def _judge_summary(
    model: Any, variances: Array, total: float, n_rows: int, most: int, tight: float, loose: float
) -> Findings:
    asked, shares = model.n_components, variances.cumsum() / (total or 1)
    right = asked == "mle" or len(variances) == min(asked or most, most)
    if asked != "mle" and asked and asked < 1:
        enough = shares[-1] >= asked - tight or len(variances) == most or not total
        right = enough and (shares[:-1] <= asked + tight).all()
    yield holds("there are as many components as n_components asks", right)
    ratios, singular = (numbers(getattr(model, name), name, len(variances)) for name in _SUMMARY)
    errors = ratios * total - variances, np.square(singular) / max(n_rows - 1, 1) - variances
    claim = "the ratios and singular values follow from the variances"
    yield measured(claim, relative(errors, variances.max()), tight, max(loose, 2 / n_rows))


def _is_randomized(model: Any, n_rows: int, depth: int) -> bool:
    """Apply scikit-learn's documented rule for choosing its approximate solver."""
    if not is_scikit_learns(model) or model.svd_solver not in ("auto", "randomized"):
        return False
    exact = (depth <= 1000 and n_rows >= 10 * depth) or max(n_rows, depth) <= 500
    few = len(model.components_) < 0.8 * min(n_rows, depth)
    return model.svd_solver == "randomized" or (few and not exact)


def _judge_approximation(captured: Array, variances: Array, expected: Array) -> Findings:
    why = "the approximation of a randomized solver"
    missed = 1 - captured.sum() / expected.sum()
    yield measured("the axes capture the most variance", missed, 0, 0.1, why)
    yield measured(
        "the variances are those along them", relative(variances - captured, expected), 0, 0.1, why
    )
