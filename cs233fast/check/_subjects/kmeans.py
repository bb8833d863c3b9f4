"""Lloyd's algorithm, judged at the first iteration that differs."""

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
    TIE,
    Array,
    Finding,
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
_CENTRES, _LABELS = "the centres are Lloyd's", "each label is that of the nearest centre"
_MOST_ASSIGNMENTS = 256


def _judge(trial: Trial, X: Array, centres: Array, max_iter: int) -> Findings:
    def after(n_iterations: int) -> Array:
        result = trial.rerun(max_iter=n_iterations) if n_iterations else (centres, None)
        return numbers(parts(result, "centres", "labels")[0], "centres", *centres.shape)

    found, labels = parts(trial.actual, "centres", "labels")
    found, labels = (
        numbers(found, "centres", *centres.shape),
        indices(labels, "labels", len(centres), len(X)),
    )
    findings = list(_judge_centres(X, found, *trial.expected))
    if findings[0].verdict == "wrong":
        findings = list(_judge_first_difference(trial, X, centres, max_iter, after))
    yield from findings

    nearest = _nearest(X, found)
    if nearest[np.arange(len(X)), labels].all():
        moved = any(finding.verdict != "agrees" for finding in findings)
        first = nearest.argmax(axis=1) if moved else trial.expected[1]
        yield holds(_LABELS, True) if (labels == first).all() else freedom(_LABELS, LABEL_TIE)
    else:
        earlier = (after(count) for count in range(max_iter - 1, -1, -1))
        before = next((each for each in earlier if not np.array_equal(each, found)), found)
        means = cluster_means(X, np.ones(len(X)), labels, found)
        stale = _nearest(X, before)[np.arange(len(X)), labels].all() or len(set(labels)) < len(
            found
        )
        yield holds(
            _LABELS, stale and (_matches(X, means, found) or _matches(X, before, found, 1e-2))
        )
        yield freedom(_LABELS, "labels from before the last move")


def _judge_centres(X: Array, found: Array, centres: Any, labels: Any) -> Findings:
    """A centre is right to the rounding of its own size, or of how far its rows are spread."""
    expected, spreads = np.array(centres), np.zeros(len(centres))
    np.maximum.at(spreads, labels, np.abs(X - expected[labels]).max(axis=1))
    scale = spreads[:, None] + 1e-6 * np.abs(expected)
    finding = close(_CENTRES, found, expected, scale, spread(X))
    if finding.verdict == "wrong":
        order = linear_sum_assignment(cdist(expected, found))[1]
        renumbered = close(_CENTRES, found[order], expected, scale, spread(X))
        if renumbered.verdict != "wrong":
            yield from (renumbered, freedom(_CENTRES, "the numbering of the clusters"))
            return
    yield finding


def _judge_first_difference(
    trial: Trial, X: Array, centres: Array, max_iter: int, after: Any
) -> Findings:
    before = centres
    for count in range(1, max_iter + 1):
        found = after(count)
        expected = cs233ref.kmeans(X.tolist(), before.tolist(), 1, **trial.options)
        finding = next(iter(_judge_centres(X, found, *expected)))
        if finding.verdict == "wrong":
            which = _explain_step(X, before, found)
            if count > 1 and not which and np.array_equal(found, before):
                which = "stopping at a small move" * _matches(X, after(count - 2), before, 1e-2)
            remark = which or f"iteration {count} is the first that differs"
            yield Finding(
                "equivalent" if which else "wrong",
                _CENTRES,
                remark,
                None if which else finding.deviation,
            )
            return
        before = found
    # Every step follows from the one before, so the runs parted where rounding broke a tie.
    yield freedom(_CENTRES, CENTRE_TIE)


def _explain_step(X: Array, before: Array, found: Array) -> str:
    """Return the freedom under which one iteration leads from `before` to `found`, if any does."""
    slack, hull = COARSE * spread(X) + 8 * EPSILON * np.abs(X).max(), np.vstack([X, before])
    inside = ((hull.min(axis=0) - slack <= found) & (found <= hull.max(axis=0) + slack)).all()
    for labels in _assignments(X, before):
        occupied = np.unique(labels)
        means = cluster_means(X, np.ones(len(X)), labels, before)[occupied]
        misses = cdist(means, found, "chebyshev") > slack
        n_missing, n_empty = misses[linear_sum_assignment(misses)].sum(), len(before) - len(means)
        # An empty cluster that takes a row also moves the mean of the cluster that it came from.
        n_donors = min(n_empty, np.count_nonzero(cdist(found, X, "chebyshev").min(axis=1) <= slack))
        if inside and n_missing <= n_donors:
            return "another rule for empty clusters" if n_empty else CENTRE_TIE
    return ""


def _assignments(X: Array, centres: Array) -> Iterator[Array]:
    """Yield every labelling that ties allow, in which equal rows have equal labels."""
    distinct, copies = np.unique(X, axis=0, return_inverse=True)
    choices = [np.flatnonzero(line) for line in _nearest(distinct, centres)]
    last = [tuple(each[-1] for each in choices)]
    for count, labels in enumerate(itertools.chain(last, itertools.product(*choices))):
        if count > _MOST_ASSIGNMENTS:
            raise Undecided("there are too many ties to follow")
        yield np.array(labels)[copies.ravel()]


def _nearest(X: Array, centres: Array) -> Array:
    """Return which centres are each row's nearest, to within rounding."""
    distances = cdist(X, centres)
    return np.asarray(distances <= distances.min(axis=1, keepdims=True) * (1 + TIE))


def _matches(X: Array, centres: Array, others: Array, share: float = COARSE) -> bool:
    return bool(np.abs(centres - others).max() <= share * spread(X) + 8 * EPSILON * np.abs(X).max())


SUBJECTS = [Subject("kmeans", _judge, offset=FAR)]
