"""k-means has converged when labels are nearest and centres are means.

A function is held to Lloyd's algorithm, an iteration at a time.
"""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import cs233fast
import cs233ref
from cs233fast.check._algorithms.pairwise import Metric, unit_rows
from cs233fast.check._engine.data import Data, blocks, precision, ran_out
from cs233fast.check._engine.fast_paths import LargeFit, Path, Paths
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
    holds_for_all,
    measured,
    relative,
)
from cs233fast.check._engine.results import indices, numbers, parts
from cs233fast.check._engine.subject import FAR, Subject, Trial, spread

_CENTRE_TIE = "another tie choice among equidistant centres"
LABEL_TIE = "another tie choice for a final label"
_RELABELLED = "rows that a last move within tol relabelled"
_EMPTY = "another rule for empty clusters"
_SMALL_MOVE = "stopping at a small move, while still converging"
_CENTRES, _LABELS = "the centres are Lloyd's", "each label is that of the nearest centre"
_MOST_ASSIGNMENTS = 256
_USUAL_TOL = 1e-4  # of the mean variance, for the squared moves
_REPEATS = 12  # that show whether a function is random


def cluster_means(X: Array, weights: Array, labels: Array, centres: Array) -> Array:
    """Return each cluster's mean, summed about its centre. An empty cluster keeps its centre."""
    means = centres.copy()
    for cluster in np.unique(labels[weights > 0]):
        members = labels == cluster
        means[cluster] += np.average(X[members] - centres[cluster], 0, weights[members])
    return means


def _verify_kmeans(model: Any, data: Data) -> Findings:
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
    rounding = 4 * eps * np.linalg.norm(centres, axis=1)  # what storing a centre has cost it
    own, best, max_shifts = _distances(X, weights, labels, centres, np.sqrt(2 * allowed))

    tight, floor = (TIE, 1e-4 * variance) if eps == EPSILON else (1e-5, variance)
    excess = np.square(own) - np.square(best + 2 * rounding.max())
    yield measured(_LABELS, relative(excess.clip(0), np.square(own) + floor), tight, 10 * tight)

    means = cluster_means(X, weights, labels, centres)
    if spherical:
        means, max_shifts = unit_rows(means), max_shifts / np.linalg.norm(means, axis=1)
        means[~means.any(axis=1)] = centres[~means.any(axis=1)]
    shifts = (np.linalg.norm(means - centres, axis=1) - rounding).clip(0)
    yield _judge_shifts(model, shifts, max_shifts, allowed, variance, tight)

    inertia = weights @ np.square(own) / (1 + spherical) + blank_weight
    error = abs(numbers(model.inertia_, "inertia_") - inertia)
    error = max(error - weights @ (rounding[labels] * (2 * own + rounding[labels])), 0)
    scale = inertia + 1e-4 * variance * weights.sum()
    yield measured("inertia_ is their cost", relative(error, scale), 10 * tight, 1e-3)

    rows = data.sample()
    answer = indices(data.ask(model, "predict", data.points[rows]), "predict", len(centres), None)
    points = unit_rows(data.X[rows]) if spherical else data.X[rows]
    own, best, _ = _distances(points, np.ones(len(rows)), answer, centres, 0)
    far = np.square(own) - np.square(best + 2 * rounding.max()) > 10 * tight * (
        np.square(own) + floor
    )
    yield holds_for_all("predict gives the nearest centre", far)


def _judge_shifts(
    model: Any, shifts: Array, max_shifts: Array, allowed: float, variance: float, tight: float
) -> Finding:
    """`tol` bounds the last move. The next may be longer, if rows near a border account for it."""
    claim, spread = "each centre is the mean of its rows, within tol", np.sqrt(variance)
    deviation = relative(np.linalg.norm(shifts), spread)
    if np.linalg.norm(shifts) <= np.sqrt(allowed) + tight * spread:
        return Finding("agrees", claim, "", deviation)
    if (shifts <= max_shifts + 10 * tight * spread).all():
        return Finding("equivalent", claim, _RELABELLED, deviation)
    if ran_out(model):
        return Finding("inconclusive", claim, "still converging at max_iter", deviation)
    return Finding("wrong", claim, f"centre {(shifts - max_shifts).argmax()} is not", deviation)


def _variance(X: Array, weights: Array) -> float:
    mean = X[0] + sum(weights[rows] @ (X[rows] - X[0]) for rows in blocks(*X.shape)) / weights.sum()
    squares = (weights[rows] @ np.square(X[rows] - mean) for rows in blocks(*X.shape))
    return float(np.sum(sum(squares)) / weights.sum())


def _distances(
    X: Array, weights: Array, labels: Array, centres: Array, border: float
) -> tuple[Array, Array, Array]:
    """Return each row's distance from its own centre and from the nearest; and how far each mean
    could be moved by the rows that have another centre within `border` of their own."""
    (own, best), moves = np.empty((2, len(X))), np.zeros(len(centres))
    to_centres = Metric().to(centres)
    for rows in blocks(len(X), sum(centres.shape)):
        distances = to_centres(X[rows])
        own[rows] = np.take_along_axis(distances, labels[rows, None], 1)[:, 0]
        best[rows] = distances.min(axis=1)
        near = distances < own[rows, None] + border
        moves += (weights[rows] * (near.sum(axis=1) > 1)) @ (near * distances)
    totals = np.bincount(labels, weights, len(centres))
    return own, best, moves / np.where(totals > 0, totals, 1)


class _Run:
    """The function's own iterates, found by calling it with each count of iterations."""

    def __init__(self, trial: Trial, X: Array, start: Array) -> None:
        self._trial, self._X, self._iterates = trial, X, {0: start}
        self._tolerance = COARSE * spread(X) + 8 * EPSILON * np.abs(X).max()

    def after(self, count: int) -> Array:
        if count not in self._iterates:
            self._iterates[count] = self._call(count)
        return self._iterates[count]

    def judge_steps(self, max_iter: int) -> Findings:
        """Each step starts from the function's own centres, so a freedom excuses no later fault."""
        taken: list[str] = []
        for count in range(1, max_iter + 1):
            before, found = self.after(count - 1), self.after(count)
            step = cs233ref.kmeans(self._X.tolist(), before.tolist(), 1, **self._trial.options)
            finding = next(iter(_judge_centres(self._X, found, *step)))
            if finding.verdict != "wrong":
                continue
            # The move that is tested may be the last one made, or the one that is then not made.
            moves = [np.array(step[0]), *([self.after(count - 2)] if count > 1 else [])]
            if np.array_equal(found, before) and any(self.moved_little(before, m) for m in moves):
                taken.append(_SMALL_MOVE)
            elif which := self._explain(before, found):
                taken.append(which)
            elif taken and self._is_random(count):
                break
            else:
                yield finding._replace(remark=f"iteration {count} is the first that differs")
                return
        # If every step follows from the one before, the runs parted where rounding broke a tie.
        yield from (freedom(_CENTRES, which) for which in taken or [_CENTRE_TIE])

    def judge_stale_labels(self, found: Array, labels: Array, max_iter: int) -> Findings:
        """Many return the labels that the centres were last computed from."""
        means = cluster_means(self._X, np.ones(len(labels)), labels, found)
        are_means = np.abs(means - found).max() <= self._tolerance
        earlier = (self.after(count) for count in range(max_iter - 1, -1, -1))
        before = next((each for each in earlier if not np.array_equal(each, found)), found)
        stale = self.nearest(self._X, before)[np.arange(len(labels)), labels].all()
        excused = not stale and (len(set(labels)) < len(found) or self._is_random(max_iter))
        yield holds(_LABELS, (stale or excused) and (are_means or self.moved_little(before, found)))
        yield freedom(_LABELS, "labels from before the last move")

    def nearest(self, rows: Array, centres: Array) -> Array:
        """Return which centres are each row's nearest, to within rounding."""
        distances = cdist(rows, centres)
        least = distances.min(axis=1, keepdims=True)
        return np.asarray(distances <= least * (1 + self._trial.tie))

    def moved_little(self, before: Array, after: Array) -> bool:
        return bool(np.square(after - before).sum() <= _USUAL_TOL * self._X.var(axis=0).mean())

    def _call(self, count: int) -> Array:
        centres = parts(self._trial.rerun(max_iter=count), "centres", "labels")[0]
        return numbers(centres, "centres", *self._iterates[0].shape)

    def _is_random(self, count: int) -> bool:
        """If so, the iterates came from different runs, and cannot be followed."""
        calls = (each for each in (count - 1, count) * _REPEATS if each)
        return any(not np.array_equal(self._call(each), self.after(each)) for each in calls)

    def _explain(self, before: Array, found: Array) -> str:
        """Return the freedom under which an iteration leads from `before` to `found`, if any."""
        X, tolerance, hull = self._X, self._tolerance, np.vstack([self._X, before])
        if ((found < hull.min(axis=0) - tolerance) | (found > hull.max(axis=0) + tolerance)).any():
            return ""
        # An empty cluster that moves onto a row may take it from another cluster's mean.
        on_rows = cdist(found, X, "chebyshev").min(axis=1) <= tolerance
        n_donors = np.count_nonzero(on_rows) if not np.array_equal(found, before) else 0
        for labels in self._assignments(before):
            means = cluster_means(X, np.ones(len(X)), labels, before)[np.unique(labels)]
            misses, n_empty = cdist(means, found, "chebyshev") > tolerance, len(before) - len(means)
            if misses[linear_sum_assignment(misses)].sum() <= min(n_empty, n_donors):
                return _EMPTY if n_empty else _CENTRE_TIE
        return ""

    def _assignments(self, centres: Array) -> Iterator[Array]:
        """Yield every labelling that ties allow, in which equal rows have equal labels."""
        distinct, copies = np.unique(self._X, axis=0, return_inverse=True)
        choices = [np.flatnonzero(line) for line in self.nearest(distinct, centres)]
        last = [tuple(each[-1] for each in choices)]
        for count, labels in enumerate(itertools.chain(last, itertools.product(*choices))):
            if count > _MOST_ASSIGNMENTS:
                raise Undecided("there are too many ties to follow")
            yield np.array(labels)[copies.ravel()]


def _judge(trial: Trial, X: Array, centres: Array, max_iter: int) -> Findings:
    found, labels = parts(trial.actual, "centres", "labels")
    found, run = numbers(found, "centres", *centres.shape), _Run(trial, X, centres)
    labels = indices(labels, "labels", len(centres), len(X))
    findings = list(_judge_centres(X, found, *trial.expected))
    if findings[0].verdict == "wrong":
        findings = list(run.judge_steps(max_iter))
    yield from findings

    nearest = run.nearest(X, found)
    if nearest[np.arange(len(X)), labels].all():
        moved = any(finding.verdict != "agrees" for finding in findings)
        first = nearest.argmax(axis=1) if moved else trial.expected[1]
        yield holds(_LABELS, True) if (labels == first).all() else freedom(_LABELS, LABEL_TIE)
    else:
        yield from run.judge_stale_labels(found, labels, max_iter)


def _judge_centres(X: Array, found: Array, centres: Any, labels: Any) -> Findings:
    """A centre is right to the rounding of its own size, or of how far its rows are spread."""
    expected, spreads = np.array(centres), np.zeros(len(centres))
    np.maximum.at(spreads, labels, np.abs(X - expected[labels]).max(axis=1))
    emptied = np.setdiff1d(np.arange(len(centres)), labels)  # its rows have since moved on
    spreads[emptied] = cdist(expected[emptied], X, "chebyshev").min(axis=1)
    scale = spreads[:, None] + 1e-6 * np.abs(expected)
    finding = close(_CENTRES, found, expected, scale, spread(X))
    if finding.verdict == "wrong":
        order = linear_sum_assignment(cdist(expected, found))[1]
        renumbered = close(_CENTRES, found[order], expected, scale, spread(X))
        if renumbered.verdict != "wrong":
            yield from (renumbered, freedom(_CENTRES, "the numbering of the clusters"))
            return
    yield finding


def _hazard(trial: Trial, X: Array, centres: Array, max_iter: int) -> str:
    for _ in range(max_iter):
        labels = cdist(X, centres).argmin(axis=1)
        if len(np.unique(labels)) < len(centres):
            return "an empty cluster"
        centres = cluster_means(X, np.ones(len(X)), labels, centres)
    return ""


def _start(rng: Generator, X: Array, others: Array) -> Array:
    """Mostly rows of X. Rows from one end make a long run, and other points an empty cluster."""
    n_centres = int(rng.integers(1, 6))
    if rng.random() < 0.35:
        return np.asarray(X[X[:, 0].argsort()[:n_centres]], np.float64)
    pool = X if rng.random() < 0.7 else np.vstack([X, others])
    return np.asarray(pool[rng.permutation(len(pool))[: min(n_centres, len(X))]], np.float64)


def kmeans(X: Array, centres: Array, max_iter: int, *, sketches: bool = False) -> Any:
    from cs233fast.check._forced import SketchingKMeans  # it loads Numba

    kind = SketchingKMeans if sketches else cs233fast.KMeans
    model = kind(len(centres), init=centres, max_iter=max_iter, tol=0).fit(X)
    return model.cluster_centers_, model.labels_


def fast_paths() -> Paths:
    path = partial(Path, "kmeans", rows=(1, 70), allowed=(_CENTRE_TIE, LABEL_TIE))
    yield path("plain", kmeans, columns=(1, 20))
    yield path("short rows", partial(kmeans, sketches=True), columns=(1, 20))
    yield path("long rows", partial(kmeans, sketches=True), columns=(130, 140))
    for variant, k, shape in (("boxes", 30, (30_000, 2)), ("grouped centres", 100, (4000, 140))):
        yield LargeFit("kmeans", variant, cs233fast.KMeans(k, tol=0, random_state=0), shape)


SUBJECTS = [
    Subject("kmeans", _judge, rows=(6, 50), offset=FAR, hazard=_hazard, draw={"centres": _start})
]
DEFINITIONS = {"KMeans": _verify_kmeans}
HARD_INPUTS = {
    "an empty cluster": "No row is nearest to one of the centres, and the mean of no rows is NaN. "
    "Leave that centre where it is, or move it to a row.",
}
