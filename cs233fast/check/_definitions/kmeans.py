"""k-means has converged when labels are nearest and centres are means."""

from typing import Any

import numpy as np

from cs233fast.check._definitions.data import Data, blocks, precision, ran_out
from cs233fast.check._definitions.pairwise import Metric, unit_rows
from cs233fast.check._findings import (
    EPSILON,
    TIE,
    Array,
    Finding,
    Findings,
    holds,
    indices,
    measured,
    numbers,
    relative,
)


def cluster_means(X: Array, weights: Array, labels: Array, centres: Array) -> Array:
    """Return each cluster's mean, summed about its centre. An empty cluster keeps its centre."""
    means = centres.copy()
    for cluster in np.unique(labels[weights > 0]):
        members = labels == cluster
        means[cluster] += np.average(X[members] - centres[cluster], 0, weights[members])
    return means


def verify_kmeans(model: Any, data: Data) -> Findings:
    data.require_size(len(model.labels_))
    X, weights, spherical = data.X, data.weights, getattr(model, "metric", None) == "cosine"
    centres = numbers(model.cluster_centers_, "cluster_centers_", model.n_clusters, X.shape[1])
    labels = indices(model.labels_, "labels_", len(centres), len(X))
    counted = X.any(axis=1) if spherical else np.ones(len(X), bool)
    blank_weight, weights = weights[~counted].sum(), weights[counted]
    X, labels = (unit_rows(X[counted]), labels[counted]) if spherical else (X, labels)

    eps = precision(model.cluster_centers_)
    variance = _variance(X, weights)
    allowed = model.tol * max(variance, _variance(X, np.ones(len(X)))) / X.shape[1]
    blur = 4 * eps * np.linalg.norm(centres, axis=1)  # what storing a centre has cost it
    own, best, reach = _distances(X, weights, labels, centres, np.sqrt(2 * allowed))

    tight, floor = (TIE, 1e-4 * variance) if eps == EPSILON else (1e-5, variance)
    excess = np.square(own) - np.square(best + 2 * blur.max())
    claim = "each label is that of the nearest centre"
    yield measured(claim, relative(excess.clip(0), np.square(own) + floor), tight, 10 * tight)

    means = cluster_means(X, weights, labels, centres)
    if spherical:
        means, reach = unit_rows(means), reach / np.linalg.norm(means, axis=1)
        means[~means.any(axis=1)] = centres[~means.any(axis=1)]
    shifts = (np.linalg.norm(means - centres, axis=1) - blur).clip(0)
    yield _judge_shifts(model, shifts, reach, allowed, variance, tight)

    inertia = weights @ np.square(own) / (1 + spherical) + blank_weight
    error = abs(numbers(model.inertia_, "inertia_") - inertia)
    error = max(error - weights @ (blur[labels] * (2 * own + blur[labels])), 0)
    scale = inertia + 1e-4 * variance * weights.sum()
    yield measured("inertia_ is their cost", relative(error, scale), 10 * tight, 1e-3)

    rows = data.sample()
    answer = indices(data.ask(model, "predict", data.points[rows]), "predict", len(centres), None)
    points = unit_rows(data.X[rows]) if spherical else data.X[rows]
    own, best, _ = _distances(points, np.ones(len(rows)), answer, centres, 0)
    far = np.square(own) - np.square(best + 2 * blur.max()) > 10 * tight * (np.square(own) + floor)
    yield holds("predict gives the nearest centre", not far.any(), f"not for {far.sum()} rows")


def _judge_shifts(
    model: Any, shifts: Array, reach: Array, allowed: float, variance: float, tight: float
) -> Finding:
    """`tol` bounds the last move. The next may be longer, if rows near a border account for it."""
    claim, spread = "each centre is the mean of its rows, within tol", np.sqrt(variance)
    deviation = relative(np.linalg.norm(shifts), spread)
    if np.linalg.norm(shifts) <= np.sqrt(allowed) + tight * spread:
        return Finding("agrees", claim, "", deviation)
    if (shifts <= reach + 10 * tight * spread).all():
        return Finding(
            "equivalent", claim, "rows that a last move within tol relabelled", deviation
        )
    if ran_out(model):
        return Finding("inconclusive", claim, "still converging at max_iter", deviation)
    return Finding("wrong", claim, f"centre {(shifts - reach).argmax()} is not", deviation)


def _variance(X: Array, weights: Array) -> float:
    mean = X[0] + sum(weights[rows] @ (X[rows] - X[0]) for rows in blocks(*X.shape)) / weights.sum()
    squares = (weights[rows] @ np.square(X[rows] - mean) for rows in blocks(*X.shape))
    return float(np.sum(sum(squares)) / weights.sum())


def _distances(
    X: Array, weights: Array, labels: Array, centres: Array, border: float
) -> tuple[Array, Array, Array]:
    """Return each row's distance from its own centre and from the nearest; and how far each mean
    could be moved by the rows that have another centre within `border` of their own."""
    (own, best), pulls = np.empty((2, len(X))), np.zeros(len(centres))
    to_centres = Metric().to(centres)
    for rows in blocks(len(X), sum(centres.shape)):
        distances = to_centres(X[rows])
        own[rows] = np.take_along_axis(distances, labels[rows, None], 1)[:, 0]
        best[rows] = distances.min(axis=1)
        near = distances < own[rows, None] + border
        pulls += (weights[rows] * (near.sum(axis=1) > 1)) @ (near * distances)
    totals = np.bincount(labels, weights, len(centres))
    return own, best, pulls / np.where(totals > 0, totals, 1)
