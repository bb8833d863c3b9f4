"""LDA's axes solve ``S_B w = value * S_W w``, and its classes are Gaussians of one covariance."""

from typing import Any

import numpy as np
import scipy.linalg

from cs233fast.check._definitions.data import (
    Data,
    by_class,
    is_scikit_learns,
    plane_scores,
    precision,
    predicts_by_planes,
    read_planes,
)
from cs233fast.check._definitions.kmeans import cluster_means
from cs233fast.check._definitions.logistic import judge_probabilities
from cs233fast.check._definitions.pairwise import unit_rows
from cs233fast.check._definitions.pca import eigen_residuals, squared_spectrum
from cs233fast.check._findings import (
    COARSE,
    EPSILON,
    TIE,
    Array,
    Finding,
    Findings,
    Undecided,
    freedom,
    holds,
    measured,
    numbers,
    relative,
)

AXES = "the axes solve S_B w = value * S_W w, the best first"
POSTERIORS = "the scores are those of Gaussians with one covariance"
DIVISOR = "n - K instead of n as the divisor"
_LEAST_VARIANCE = 1e-13  # in standard units: less is rounding
_MOST_COLUMNS = 8000


class Classes:
    """The classes' means and the rows' offsets from them, all about the point `centre`."""

    def __init__(self, X: Array, codes: Array, centre: Array) -> None:
        self.counts, self.residuals = np.bincount(codes), X - centre
        firsts = self.residuals[np.unique(codes, return_index=True)[1]]
        self.means = cluster_means(self.residuals, np.ones(len(X)), codes, firsts)
        self.residuals -= self.means[codes]

    def covariance(self, row_weights: Array | None = None) -> Array:
        rows = self.residuals
        if row_weights is not None:
            rows = rows * np.sqrt(row_weights * len(rows))[:, None]
        return np.asarray(rows.T @ rows / len(rows))


class Whitened:
    """The classes in coordinates where their covariance is the identity."""

    def __init__(self, means: Array, covariance: Array, priors: Array, tol: float = 0) -> None:
        """A direction is dropped if its deviation, in standard units, is below `tol`."""
        self._origin = priors @ means
        means = means - self._origin
        units = np.sqrt(covariance.diagonal())
        units = np.where(units > 0, units, np.abs(means).max(axis=0))
        units[units == 0] = 1
        variances, directions = scipy.linalg.eigh(covariance / units / units[:, None])
        flat, standard = variances < max(tol**2, _LEAST_VARIANCE), means / units
        noise = np.sqrt(variances[flat].clip(0)) + 1e-9 * np.abs(standard).max()
        if (np.abs(standard @ directions[:, flat]) > noise).any():
            raise Undecided("the means differ where the classes have no spread: LDA is not defined")
        roots, directions = np.sqrt(variances[~flat]), directions[:, ~flat]
        self._whitener = directions / roots / units[:, None]
        self._for_axes = directions * roots * units[:, None]
        self._means = means @ self._whitener
        self._between = np.sqrt(priors)[:, None] * self._means
        self.values = squared_spectrum(self._between) if len(roots) else np.zeros(1)

    def evidence(self, rows: Array) -> Array:
        """Return each class's log density, less what all share, for centred rows."""
        points = (rows - self._origin) @ self._whitener
        return np.asarray(points @ self._means.T - np.square(self._means).sum(axis=1) / 2)

    def judge_axes(self, axes: Array, tight: float, loose: float) -> Findings:
        """Axes beyond the rank of S_B are free, and so are their scales."""
        n_needed = np.count_nonzero(self.values > max(1e-7 * self.values[0], 1e-20))
        yield holds("no axis is missing", len(axes) >= n_needed, f"there should be {n_needed}")
        turned = unit_rows(axes[:n_needed] @ self._for_axes)
        values = self.values[: len(turned)]
        errors = eigen_residuals(self._between, turned, values) / (values + 1e-2 * self.values[0])
        overlaps = turned @ turned.T - np.eye(len(turned))
        yield measured(AXES, max(relative(errors, 1), relative(overlaps, 1)), tight, loose)


def verify_lda(model: Any, data: Data) -> Findings:
    X, codes, n_classes = data.X, data.codes(model.classes_), len(model.classes_)
    if X.shape[1] > _MOST_COLUMNS:
        raise Undecided("the covariance of so many columns is too large")
    if len(np.unique(codes)) < n_classes:
        raise ValueError("The model was fitted on classes that y lacks.")
    classes = Classes(X, codes, data.centre)
    priors = classes.counts if model.priors is None else np.asarray(model.priors, np.float64)
    priors = priors / priors.sum()
    tight, loose = (1e-3, 2e-2) if data.single else (1e-7, 1e-4)
    covariance, means = _covariance(model, classes, priors, codes), classes.means + data.centre
    error = np.abs(numbers(model.means_, "means_", *means.shape) - means)
    error = (error - 4 * precision(model.means_) * np.abs(means)).clip(0)
    spreads = (
        np.sqrt(covariance.diagonal()) + np.ptp(means, axis=0) + EPSILON * abs(means[0]) / tight
    )
    yield measured("means_ are the classes' means", relative(error, spreads), tight, loose)

    keeps_all = is_scikit_learns(model) and model.solver != "svd"
    space = Whitened(classes.means, covariance, priors, 0 if keeps_all else model.tol)
    # With priors or shrinkage, scikit-learn's "eigen" solver takes another matrix for S_B.
    adjusted = model.priors is not None or model.shrinkage or model.covariance_estimator
    if hasattr(model, "scalings_") and not (keeps_all and adjusted):
        axes = numbers(model.scalings_, "scalings_", X.shape[1], None).T
        yield from space.judge_axes(axes, tight, loose)
        centre = np.zeros(X.shape[1]) if keeps_all else priors @ means
        yield _judge_projection(model, data, centre, axes[: model.n_components][: n_classes - 1])

    coef, biases = read_planes(model, data, 1 if n_classes == 2 else n_classes)
    rows = X[data.sample()]
    evidence = space.evidence(rows - data.centre)
    scores, sizes = plane_scores(rows, coef, biases)
    scores = by_class(scores)
    likely = priors > 0
    actual, evidence = scores[:, likely] - np.log(priors[likely]), evidence[:, likely]
    rounding = 16 * EPSILON * sizes[:, likely[-len(coef) :]].max(initial=0)
    yield _judge_scores(actual, evidence, 1 - n_classes / len(X), rounding, tight, loose)
    yield predicts_by_planes(model, data, coef, biases)
    yield judge_probabilities(model, data, coef, biases)


def _judge_projection(model: Any, data: Data, centre: Array, axes: Array) -> Finding:
    rows = data.sample()
    given = numbers(
        data.ask(model, "transform", data.points[rows]), "transform", len(rows), len(axes)
    )
    sizes = np.abs(data.X[rows]).max(axis=0) @ np.abs(axes.T)
    deviation = relative(given - (data.X[rows] - centre) @ axes.T, sizes)
    return measured("transform projects on the axes", deviation, COARSE if data.single else TIE)


def _covariance(model: Any, classes: Classes, priors: Array, codes: Array) -> Array:
    """An estimated covariance is taken as given."""
    if isinstance(model.shrinkage, str) or model.covariance_estimator is not None:
        return numbers(model.covariance_, "covariance_", *classes.means.shape[1:] * 2)
    if model.solver == "svd" and model.shrinkage is None:
        return classes.covariance()
    covariance, share = classes.covariance((priors / classes.counts)[codes]), model.shrinkage or 0
    level = covariance.diagonal().mean() * np.eye(len(covariance))
    return np.asarray((1 - share) * covariance + share * level)


def _judge_scores(
    actual: Array, evidence: Array, factor: float, rounding: float, tight: float, loose: float
) -> Finding:
    """Only the differences among a row's scores matter."""

    def deviation(expected: Array) -> float:
        errors = (np.ptp(actual - expected, axis=1) - rounding).clip(0)
        return relative(errors, 1 + np.ptp(expected, axis=1).max())

    finding = measured(POSTERIORS, deviation(evidence), tight, loose)
    other = deviation(evidence * factor)
    if finding.verdict != "agrees" and other <= min(loose, (finding.deviation or 0) / 10):
        return freedom(POSTERIORS, DIVISOR)._replace(deviation=other)
    return finding
