"""Lloyd's algorithm, judged an iteration at a time."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import cs233ref
from cs233fast.check._definitions.kmeans import cluster_means
from cs233fast.check._findings import (
    COARSE,
    EPSILON,
    Array,
    Findings,
    Undecided,
    close,
    freedom,
    holds,
    indices,
    numbers,
    parts,
)
from cs233fast.check._subjects.subject import FAR, Subject, Trial, spread

CENTRE_TIE = "another tie choice among equidistant centres"
LABEL_TIE = "another tie choice for a final label"
_EMPTY = "another rule for empty clusters"
_SMALL_MOVE = "stopping at a small move, while still converging"
_CENTRES, _LABELS = "the centres are Lloyd's", "each label is that of the nearest centre"
_MOST_ASSIGNMENTS = 256
_USUAL_TOL = 1e-4  # of the mean variance, for the squared moves
_REPEATS = 12  # that show whether a function is random


class _Run:
    """The function's own iterates, found by calling it with each count of iterations."""

    def __init__(self, trial: Trial, X: Array, start: Array) -> None:
        self._trial, self._X, self._iterates = trial, X, {0: start}
        self._slack = COARSE * spread(X) + 8 * EPSILON * np.abs(X).max()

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
        yield from (freedom(_CENTRES, which) for which in taken or [CENTRE_TIE])

    def judge_stale_labels(self, found: Array, labels: Array, max_iter: int) -> Findings:
        """Many return the labels that the centres were last computed from."""
        means = cluster_means(self._X, np.ones(len(labels)), labels, found)
        are_means = np.abs(means - found).max() <= self._slack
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
        X, slack, hull = self._X, self._slack, np.vstack([self._X, before])
        if ((found < hull.min(axis=0) - slack) | (found > hull.max(axis=0) + slack)).any():
            return ""
        # An empty cluster that moves onto a row may take it from another cluster's mean.
        on_rows = cdist(found, X, "chebyshev").min(axis=1) <= slack
        n_donors = np.count_nonzero(on_rows) if not np.array_equal(found, before) else 0
        for labels in self._assignments(before):
            means = cluster_means(X, np.ones(len(X)), labels, before)[np.unique(labels)]
            misses, n_empty = cdist(means, found, "chebyshev") > slack, len(before) - len(means)
            if misses[linear_sum_assignment(misses)].sum() <= min(n_empty, n_donors):
                return _EMPTY if n_empty else CENTRE_TIE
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
    deserted = np.setdiff1d(np.arange(len(centres)), labels)  # its rows have since moved on
    spreads[deserted] = cdist(expected[deserted], X, "chebyshev").min(axis=1)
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


SUBJECTS = [Subject("kmeans", _judge, rows=(6, 50), offset=FAR, hazard=_hazard)]
