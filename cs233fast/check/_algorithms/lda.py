"""LDA's axes solve ``S_B w = value * S_W w``, and its classes are Gaussians of one covariance.

Any scale for the axes is right, and so is any of the usual divisors.
"""

import itertools
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
from scipy.special import softmax

import cs233fast
from cs233fast.check._algorithms.kmeans import cluster_means
from cs233fast.check._algorithms.logistic import judge_probabilities
from cs233fast.check._algorithms.pairwise import unit_rows
from cs233fast.check._algorithms.pca import eigen_residuals, judge_directions, squared_spectrum
from cs233fast.check._engine.data import (
    Data,
    by_class,
    is_scikit_learns,
    linear_scores,
    middle,
    outliers_hide_a_direction,
    precision,
    predicts_linearly,
    read_coefficients,
)
from cs233fast.check._engine.fast_paths import MODERATE, Path, Paths
from cs233fast.check._engine.findings import (
    COARSE,
    EPSILON,
    TIE,
    Array,
    Finding,
    Findings,
    Undecided,
    close,
    freedom,
    holds,
    measured,
    or_freedom,
    relative,
)
from cs233fast.check._engine.results import arrays, numbers
from cs233fast.check._engine.subject import Subject, Trial, encoded

_AXES = "the axes solve S_B w = value * S_W w, the best first"
_POSTERIORS = "the scores are those of Gaussians with one covariance"
_DIVISOR = "n - K instead of n as the divisor"
_LEAST_VARIANCE = 1e-13  # in standard units: less is rounding
_MOST_COLUMNS = 8000
_OFFSET = 1e6  # rounding a class's mean changes the between-class scatter at first order


class _Classes:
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


class _Whitened:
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

    def log_density(self, rows: Array) -> Array:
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
        yield measured(_AXES, max(relative(errors, 1), relative(overlaps, 1)), tight, loose)


def _verify_lda(model: Any, data: Data) -> Findings:
    X, codes, n_classes = data.X, data.codes(model.classes_), len(model.classes_)
    if X.shape[1] > _MOST_COLUMNS:
        raise Undecided("the covariance of so many columns is too large")
    if len(np.unique(codes)) < n_classes:
        raise ValueError("The model was fitted on classes that y lacks.")
    if outliers_hide_a_direction(X.copy(), centred=True):
        raise Undecided("a few huge rows hide the others in their rounding")
    classes = _Classes(X, codes, data.centre)
    priors = classes.counts if model.priors is None else np.asarray(model.priors, np.float64)
    priors = priors / priors.sum()
    tight, loose = (1e-3, 2e-2) if data.single else (1e-7, 1e-4)
    covariance, means = _covariance(model, classes, priors, codes), classes.means + data.centre
    error = np.abs(numbers(model.means_, "means_", *means.shape) - means)
    error = (error - 4 * precision(model.means_) * np.abs(means)).clip(0)
    spreads = np.sqrt(covariance.diagonal()) + np.ptp(means, axis=0)
    spreads += EPSILON * abs(means[0]) / tight
    yield measured("means_ are the classes' means", relative(error, spreads), tight, loose)

    keeps_all = is_scikit_learns(model) and model.solver != "svd"
    space = _Whitened(classes.means, covariance, priors, 0 if keeps_all else model.tol)
    # With priors or shrinkage, scikit-learn's "eigen" solver takes another matrix for S_B.
    adjusted = model.priors is not None or model.shrinkage or model.covariance_estimator
    if hasattr(model, "scalings_") and not (keeps_all and adjusted):
        axes = numbers(model.scalings_, "scalings_", X.shape[1], None).T
        yield from space.judge_axes(axes, tight, loose)
        centre = np.zeros(X.shape[1]) if keeps_all else priors @ means
        yield _judge_projection(model, data, centre, axes[: model.n_components][: n_classes - 1])

    coef, biases = read_coefficients(model, data, 1 if n_classes == 2 else n_classes)
    rows = X[data.sample()]
    log_density = space.log_density(rows - data.centre)
    scores, sizes = linear_scores(rows, coef, biases)
    scores = by_class(scores)
    likely = priors > 0
    actual, log_density = scores[:, likely] - np.log(priors[likely]), log_density[:, likely]
    rounding = 16 * EPSILON * sizes[:, likely[-len(coef) :]].max(initial=0)
    yield _judge_scores(actual, log_density, 1 - n_classes / len(X), rounding, tight, loose)
    yield predicts_linearly(model, data, coef, biases)
    yield judge_probabilities(model, data, coef, biases)


def _judge_projection(model: Any, data: Data, centre: Array, axes: Array) -> Finding:
    rows = data.sample()
    given = data.output(model, "transform", rows, len(axes))
    sizes = np.abs(data.X[rows]).max(axis=0) @ np.abs(axes.T)
    deviation = relative(given - (data.X[rows] - centre) @ axes.T, sizes)
    return measured("transform projects on the axes", deviation, COARSE if data.single else TIE)


def _covariance(model: Any, classes: _Classes, priors: Array, codes: Array) -> Array:
    """An estimated covariance is taken as given."""
    if isinstance(model.shrinkage, str) or model.covariance_estimator is not None:
        return numbers(model.covariance_, "covariance_", *classes.means.shape[1:] * 2)
    if model.solver == "svd" and model.shrinkage is None:
        return classes.covariance()
    covariance, share = classes.covariance((priors / classes.counts)[codes]), model.shrinkage or 0
    level = covariance.diagonal().mean() * np.eye(len(covariance))
    return np.asarray((1 - share) * covariance + share * level)


def _judge_scores(
    actual: Array, log_density: Array, factor: float, rounding: float, tight: float, loose: float
) -> Finding:
    """Only the differences among a row's scores matter."""

    def deviation(expected: Array) -> float:
        errors = (np.ptp(actual - expected, axis=1) - rounding).clip(0)
        return relative(errors, 1 + np.ptp(expected, axis=1).max())

    finding = measured(_POSTERIORS, deviation(log_density), tight, loose)
    return or_freedom(finding, deviation(log_density * factor), loose, _DIVISOR)


def _judge_scatter(trial: Trial, X: Array, y: Array) -> Findings:
    expected = np.array(trial.expected)
    size = np.sqrt(np.outer(*[expected.sum(axis=0).diagonal()] * 2)) + 1e-20 * np.abs(X).max() ** 2
    n, n_classes = len(X), len(set(y.tolist()))
    given = arrays(trial.actual, within=size.shape, between=size.shape)
    for name, actual, wanted, own in zip(
        ("within", "between"), given, expected, (n - n_classes, n_classes - 1), strict=True
    ):
        claim = f"the {name}-class scatter is the reference's"
        yield _up_to_a_factor(claim, actual, wanted, size, [1 / max(d, 1) for d in (n, n - 1, own)])


def _judge_axes(trial: Trial, X: Array, y: Array) -> Findings:
    best, expected = map(np.array, trial.expected)
    axes, values = arrays(trial.actual, axes=best.shape, values=expected.shape)
    classes, n = _classes(X, y), len(X)
    n_classes = len(classes.counts)
    divisors = itertools.product((1, n, n - 1, n - n_classes), (1, n, n - 1, n_classes - 1))
    claim = "the values are the reference's"
    factors = [within / between for within, between in divisors]
    yield _up_to_a_factor(claim, values, expected, expected[0] + 1e-9, factors)
    yield from _whitened(classes).judge_axes(axes, 1e-7, 100 * COARSE)
    yield from judge_directions(_AXES, unit_rows(axes), unit_rows(best))
    lengths = np.linalg.norm(best, axis=1)
    alike = np.abs((unit_rows(axes) * unit_rows(best)).sum(axis=1)) > 1 - COARSE
    if relative((np.linalg.norm(axes, axis=1) - lengths)[alike], lengths[alike]) > 1e-7:
        yield freedom(_AXES, "the scale of the axes")


def _judge_posteriors(trial: Trial, X: Array, y: Array, queries: Array) -> Findings:
    claim, expected = "the posteriors are the reference's", np.array(trial.expected)
    actual, classes = numbers(trial.actual, "the result", *expected.shape), _classes(X, y)
    finding = close(claim, actual, expected, 1)
    if finding.verdict == "wrong":
        priors = classes.counts / len(X)
        log_density = _whitened(classes).log_density(queries - middle(X))
        for name, lost in (("n - K", len(priors)), ("n-1", 1)):
            other = softmax(log_density * (1 - lost / len(X)) + np.log(priors), axis=1)
            if close(claim, actual, other, 1).verdict != "wrong":
                finding = freedom(claim, f"{name} instead of n as the divisor")
    yield finding


def _up_to_a_factor(
    claim: str, actual: Array, expected: Array, size: Any, factors: list[float]
) -> Finding:
    finding = close(claim, actual, expected, size)
    rescaled = (close(claim, actual / factor, expected, size) for factor in factors)
    if finding.verdict == "wrong" and any(each.verdict != "wrong" for each in rescaled):
        return freedom(claim, "covariances instead of sums")
    return finding


def _classes(X: Array, y: Array) -> _Classes:
    if not _has_a_regular_scatter_within_classes(X, y):
        raise Undecided("the reference needs a within-class scatter that is not singular")
    return _Classes(X, encoded(y)[1], middle(X))


def _has_a_regular_scatter_within_classes(X: Array, y: Array, **_: Any) -> bool:
    X = X.astype(np.float64)
    classes = _Classes(X, encoded(y)[1], middle(X))
    covariance, ranges = classes.covariance(), np.ptp(X, axis=0)
    means_differ = ranges.all() and np.ptp(classes.means / ranges, axis=0).max() > 1e-6
    if not means_differ:
        return False
    return bool(np.linalg.eigvalsh(covariance / ranges / ranges[:, None])[0] > 1e-7)


def _has_every_axis(X: Array, y: Array) -> bool:
    """An axis that separates nothing is arbitrary, and some solvers make it complex."""
    if not _has_a_regular_scatter_within_classes(X, y):
        return False
    values = _whitened(_classes(X.astype(np.float64), y)).values[: len(set(y.tolist())) - 1]
    return bool(values[-1] > 1e-6 * values[0])


def _whitened(classes: _Classes) -> _Whitened:
    return _Whitened(classes.means, classes.covariance(), classes.counts / classes.counts.sum())


def _hazard(trial: Trial, y: Array, **_: Array) -> str:
    return "a class with one row" if np.bincount(encoded(y)[1]).min() == 1 else ""


def lda(X: Array, y: Array) -> Any:
    model = cs233fast.LinearDiscriminantAnalysis().fit(X, y)
    axes = model.scalings_.T
    return axes, np.einsum("ki,ij,kj->k", axes, model.between_scatter_, axes) / len(X)


def scatter_matrices(X: Array, y: Array) -> Any:
    model = cs233fast.LinearDiscriminantAnalysis().fit(X, y)
    return model.within_scatter_, model.between_scatter_


def lda_predict_proba(X: Array, y: Array, queries: Array, **options: Any) -> Any:
    return cs233fast.LinearDiscriminantAnalysis(**options).fit(X, y).predict_proba(queries)


def fast_paths() -> Paths:
    for function in (scatter_matrices, lda, lda_predict_proba):
        yield Path(function.__name__, "", function, MODERATE)


_subject = partial(Subject, rows=(12, 24), columns=(2, 4), offset=_OFFSET, hazard=_hazard)
_regular = _has_a_regular_scatter_within_classes
SUBJECTS = [
    _subject("scatter_matrices", _judge_scatter),
    _subject("lda", _judge_axes, least_rows=6, condition=_has_every_axis),
    _subject("lda_predict_proba", _judge_posteriors, least_rows=6, condition=_regular),
]
DEFINITIONS = {"LinearDiscriminantAnalysis": _verify_lda}
HARD_INPUTS = {
    "a class with one row": "np.cov divides by n - 1, which is zero. Add up the outer products "
    "instead.",
}
