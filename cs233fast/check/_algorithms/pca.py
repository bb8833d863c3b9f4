"""Principal axes are the leading eigenvectors of the covariance.

Any signs are right, and so is any basis for an eigenspace.
"""

from typing import Any

import numpy as np
import scipy.linalg

import cs233fast
from cs233fast.check._engine.convergence import converging
from cs233fast.check._engine.fast_paths import LargeFit, Path, Paths
from cs233fast.check._engine.findings import Claim, Finding, Findings, Undecided, worst
from cs233fast.check._engine.fit import Fit
from cs233fast.check._engine.numerics import COARSE, EPSILON, Array, middle, precision, relative
from cs233fast.check._engine.results import arrays
from cs233fast.check._engine.subject import FAR, Subject
from cs233fast.check._engine.trial import Trial

_ORTHONORMAL = Claim("the axes are orthonormal")
_VARIANCES = Claim("the variances are the largest eigenvalues of the covariance")
_RESIDUALS = Claim("each axis is an eigenvector, for its variance")
_DIVISOR = "n instead of n-1 as the divisor"
_SUMMARY = ("explained_variance_ratio_", "singular_values_")
SIGNS = "the signs of the axes"
ROTATION = "a rotation inside an eigenspace"
_NEARLY_THERE = 0.1  # of each variance


def _covariance_root(X: Array) -> tuple[Array, Array]:
    """Return the mean, and the centred rows over sqrt(n - 1). Two steps keep an offset's digits."""
    start = middle(X)
    rows = X - start
    rest = rows.mean(axis=0)
    rows -= rest
    rows /= np.sqrt(max(len(X) - 1, 1))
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


def _judge_variances(
    variances: Array, expected: Array, scale: Array, n_rows: int, tight: float, loose: float
) -> Finding:
    finding = _VARIANCES.within(relative(variances - expected, scale), tight, loose)
    other = relative(variances * n_rows / max(n_rows - 1, 1) - expected, scale)
    return finding.or_closer(_DIVISOR, other, loose)


def _verify_pca(fit: Fit) -> Findings:
    fit.require_size(getattr(fit.model, "n_samples_", None))
    (mean, root), (n_rows, n_features) = _covariance_root(fit.X), fit.X.shape
    axes = fit.attribute("components_", None, n_features)
    if not len(axes):
        raise Undecided("it keeps no components")
    variances = fit.attribute("explained_variance_", len(axes))
    spectrum = np.pad(squared_spectrum(root), (0, len(axes)))
    expected, size = spectrum[: len(axes)], np.sqrt(spectrum.sum())
    floor, tight, loose = (1e-3, 1e-3, 2e-2) if fit.single else (1e-4, 1e-7, 1e-4)
    scale = expected + floor * spectrum[0] + np.square(4 * EPSILON * mean).sum() / tight

    stored = fit.attribute("mean_", n_features)
    error = (np.abs(stored - mean) - 4 * precision(fit.model.mean_) * np.abs(mean)).clip(0)
    yield Claim("mean_ is the mean").within(relative(error, size), tight, loose)
    yield _ORTHONORMAL.within(relative(axes @ axes.T - np.eye(len(axes))), tight, loose)
    exact = [
        _judge_variances(variances, expected, scale, n_rows, tight, loose),
        _RESIDUALS.within(relative(eigen_residuals(root, axes, expected), scale), tight, loose),
    ]
    if worst(exact).wrong and _is_randomized(fit):
        exact = list(_judge_approximation(root, axes, variances, expected))
    yield from exact
    yield from _judge_summary(fit, variances, spectrum.sum(), tight, loose)

    deviations = np.sqrt(variances.clip(0)) if fit.model.whiten else np.ones(len(axes))
    errors = fit.output("transform", len(axes)) * deviations - (fit.X[fit.sample] - stored) @ axes.T
    errors = errors[:, variances > floor * tight * spectrum[0]]
    yield Claim("transform projects on the axes").within(relative(errors, size), tight, loose)


def _judge_summary(
    fit: Fit, variances: Array, total: float, tight: float, loose: float
) -> Findings:
    n_rows, most = fit.n_rows, min(fit.X.shape)
    asked, shares = fit.model.n_components, variances.cumsum() / (total or 1)
    right = asked == "mle" or len(variances) == min(asked or most, most)
    if asked != "mle" and asked and asked < 1:
        enough = shares[-1] >= asked - tight or len(variances) == most or not total
        right = enough and (shares[:-1] <= asked + tight).all()
    yield Claim("there are as many components as n_components asks").holds(right)
    ratios, singular = (fit.attribute(name, len(variances)) for name in _SUMMARY)
    errors = ratios * total - variances, np.square(singular) / max(n_rows - 1, 1) - variances
    claim = Claim("the ratios and singular values follow from the variances")
    yield claim.within(relative(errors, variances.max()), tight, max(loose, 2 / n_rows))


def _is_randomized(fit: Fit) -> bool:
    """Apply scikit-learn's documented rule for choosing its approximate solver."""
    model, (n_rows, n_features) = fit.model, fit.X.shape
    if not fit.is_scikit_learns or model.svd_solver not in ("auto", "randomized"):
        return False
    exact = (n_features <= 1000 and n_rows >= 10 * n_features) or max(n_rows, n_features) <= 500
    few = len(model.components_) < 0.8 * min(n_rows, n_features)
    return model.svd_solver == "randomized" or (few and not exact)


def _judge_approximation(root: Array, axes: Array, variances: Array, expected: Array) -> Findings:
    captured, why = np.square(root @ axes.T).sum(axis=0), "the approximation of a randomized solver"
    missed, error = 1 - captured.sum() / expected.sum(), relative(variances - captured, expected)
    yield Claim("the axes capture the most variance").within(missed, 0, 0.1, why)
    yield Claim("the variances are those along them").within(error, 0, 0.1, why)


def judge_directions(claim: Claim, axes: Array, expected: Array) -> Findings:
    """Name the freedom by which unit eigenvectors, already known to be right, differ."""
    cosines = (axes * expected).sum(axis=1)
    if (np.abs(cosines) < 1 - COARSE).any():
        yield claim.up_to(ROTATION)
    if (cosines < COARSE - 1).any():
        yield claim.up_to(SIGNS)


def _read(trial: Trial, X: Array, n_components: int) -> list[Array]:
    return arrays(trial.actual, axes=(n_components, X.shape[1]), variances=(n_components,))


def _judge(trial: Trial, X: Array, n_components: int) -> Findings:
    axes, variances = _read(trial, X, n_components)
    (mean, root), (best, expected) = _covariance_root(X), map(np.array, trial.expected)
    # The second term is the square of what rounding the mean can cost.
    rounding = 1e-22 * np.abs(mean).max() ** 2
    scale = expected + 1e-5 * expected[0] + rounding
    finding = _judge_variances(variances, expected, scale, len(X), 1e-8, COARSE)
    if finding.wrong:
        finding = _judge_variances(variances, expected, expected[:1] + rounding, len(X), -1, COARSE)
    yield finding
    yield _ORTHONORMAL.within(relative(axes @ axes.T - np.eye(len(axes))), 1e-8)
    residuals = eigen_residuals(root, axes, expected)
    yield _RESIDUALS.within(relative(residuals, expected[0] + rounding), 1e-8)
    yield from judge_directions(_RESIDUALS, axes, best)


def _converging(trial: Trial, X: Array, n_components: int) -> Finding | None:
    """Power iteration cut short mixes axes of like variance, and reports what lies along them."""
    axes, variances = _read(trial, X, n_components)
    root, expected = _covariance_root(X)[1], np.array(trial.expected[1])
    along, overlaps = np.square(root @ axes.T).sum(axis=0), axes @ axes.T - np.eye(len(axes))
    if relative(overlaps.diagonal()) > COARSE or relative(overlaps) > 0.3:
        return None
    mixed = relative(eigen_residuals(root, axes, along), expected)
    for given in (variances, variances * len(X) / (len(X) - 1)):
        first_is_between = along[0] * (1 - COARSE) <= given[0] <= expected[0] * (1 + COARSE)
        if first_is_between and mixed > COARSE / 10 and relative(given - along, expected) <= mixed:
            left = relative(along - expected, expected)
            return converging(left) if left <= _NEARLY_THERE else None
    return None


def _has_enough_columns_and_some_spread(X: Array, n_components: int) -> bool:
    return X.shape[1] >= max(n_components, 2) and bool(np.ptp(X, axis=0).any())


def pca(X: Array, n_components: int) -> Any:
    model = cs233fast.PCA(n_components).fit(X)
    return model.components_, model.explained_variance_


def fast_paths() -> Paths:
    for variant, rows in (("tall", (10, 30)), ("wide", (3, 5))):
        yield Path("pca", variant, pca, rows=rows, columns=(6, 9), allowed=(ROTATION, SIGNS))
    yield LargeFit("pca", "float32 products", cs233fast.PCA(3), (8000, 200))
    yield LargeFit("pca", "integer products", cs233fast.PCA(3), (2500, 200), on_grid=True)


SUBJECTS = [
    Subject(
        "pca",
        _judge,
        columns=(2, 5),
        offset=FAR,
        least_rows=2,
        precondition=_has_enough_columns_and_some_spread,
        converging=_converging,
    )
]
DEFINITIONS = {"PCA": _verify_pca}
