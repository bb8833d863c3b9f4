"""PCA, with any signs, and any basis for an eigenspace."""

import numpy as np

from cs233fast.check._definitions.pca import (
    ORTHONORMAL,
    RESIDUALS,
    centred,
    eigen_residuals,
    judge_variances,
)
from cs233fast.check._findings import (
    COARSE,
    Array,
    Finding,
    Findings,
    converging,
    freedom,
    measured,
    numbers,
    parts,
    relative,
)
from cs233fast.check._subjects.subject import FAR, Subject, Trial

SIGNS = "the signs of the axes"
ROTATION = "a rotation inside an eigenspace"
_NEARLY_THERE = 0.1  # of each variance


def judge_directions(claim: str, axes: Array, expected: Array) -> Findings:
    """Name the freedom by which unit eigenvectors, already known to be right, differ."""
    cosines = (axes * expected).sum(axis=1)
    if (np.abs(cosines) < 1 - COARSE).any():
        yield freedom(claim, ROTATION)
    if (cosines < COARSE - 1).any():
        yield freedom(claim, SIGNS)


def _judge(trial: Trial, X: Array, n_components: int) -> Findings:
    axes, variances = parts(trial.actual, "axes", "variances")
    axes = numbers(axes, "axes", n_components, X.shape[1])
    variances = numbers(variances, "variances", n_components)
    (mean, root), (best, expected) = centred(X), map(np.array, trial.expected)
    root /= np.sqrt(len(X) - 1)
    # The second term is the square of what rounding the mean can cost.
    blur = 1e-22 * np.abs(mean).max() ** 2
    scale = expected + 1e-5 * expected[0] + blur
    finding = judge_variances(variances, expected, scale, len(X), 1e-8, COARSE)
    if finding.verdict == "wrong":
        finding = judge_variances(variances, expected, expected[:1] + blur, len(X), -1, COARSE)
    yield finding
    yield measured(ORTHONORMAL, relative(axes @ axes.T - np.eye(len(axes)), 1), 1e-8)
    yield measured(
        RESIDUALS, relative(eigen_residuals(root, axes, expected), expected[0] + blur), 1e-8
    )
    yield from judge_directions(RESIDUALS, axes, best)


def _converging(trial: Trial, X: Array, n_components: int) -> Finding | None:
    """Power iteration cut short mixes axes of like variance, and reports what lies along them."""
    axes, variances = parts(trial.actual, "axes", "variances")
    axes = numbers(axes, "axes", n_components, X.shape[1])
    variances = numbers(variances, "variances", n_components)
    root, expected = centred(X)[1] / np.sqrt(len(X) - 1), np.array(trial.expected[1])
    along, overlaps = np.square(root @ axes.T).sum(axis=0), axes @ axes.T - np.eye(len(axes))
    if relative(overlaps.diagonal(), 1) > COARSE or relative(overlaps, 1) > 0.3:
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


SUBJECTS = [
    Subject(
        "pca",
        _judge,
        columns=(2, 5),
        offset=FAR,
        least_rows=2,
        condition=_has_enough_columns_and_some_spread,
        converging=_converging,
    )
]
