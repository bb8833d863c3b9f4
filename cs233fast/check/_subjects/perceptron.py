"""Both perceptrons, with any sign for a score of zero."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cs233fast.check._findings import (
    Array,
    Finding,
    Findings,
    Undecided,
    close,
    freedom,
    holds,
    numbers,
    parts,
)
from cs233fast.check._subjects.subject import Subject, Trial

NEAR_ZERO = "scores within rounding of zero"
_MISTAKES, _PLANE = "the mistakes are the reference's", "the plane is the sum of their updates"
_STEP = "the size of the step"
_ROUNDING = 1e-12  # of a score's terms
_SPARE_RUNS = 60

# Given each row's mistakes so far and each epoch's, says if a run may yet end as the function did.
_Viable = Callable[[Array, list[int]], Any]


def _judge_primal(trial: Trial, X: Array, y: Array, max_iter: int) -> Findings:
    w, b, mistakes = parts(trial.actual, "weights", "bias", "mistakes per epoch")
    plane = np.append(numbers(w, "weights", X.shape[1]), numbers(b, "bias"))
    mistakes = numbers(mistakes, "mistakes per epoch", None).tolist()
    rows, wanted = np.c_[X, np.ones(len(X))] * y[:, None], np.trim_zeros(mistakes, "b")
    expected = np.trim_zeros(trial.expected[2], "b")
    same = list(_judge_plane(plane, np.append(*trial.expected[:2]), rows))
    if wanted == expected and same[0].verdict != "wrong":
        yield from same
        yield holds(_MISTAKES, True)
        if mistakes != trial.expected[2]:
            yield freedom(_MISTAKES, "the clean epochs that are listed")
        return

    def viable(counts: Array, epochs: list[int]) -> bool:
        so_far = [*wanted, 0][: len(epochs)]
        return epochs[:-1] == so_far[:-1] and epochs[-1] <= so_far[-1]

    # Whole numbers add up exactly, unless the step is a tenth or so.
    whole = bool((X.round() == X).all() and np.abs(X).max() < 1e4)
    searches = (
        _runs(lambda i: rows @ rows[i], y, max_iter, exact, viable)
        for exact in [True, False][not whole :]
    )
    for counts, epochs, which in itertools.chain.from_iterable(searches):
        findings = list(_judge_plane(plane, counts @ rows, rows))
        if np.trim_zeros(epochs, "b") == wanted and findings[0].verdict != "wrong":
            yield from (*findings, freedom(_MISTAKES, which))
            return
    differing = np.flatnonzero(np.diff(_padded(wanted, expected), axis=0))
    if len(differing):
        yield Finding("wrong", _MISTAKES, f"epoch {differing[0] + 1} is the first that differs")
    yield same[0]


def _judge_plane(plane: Array, expected: Array, rows: Array) -> Findings:
    """From a start at zero, the size of the step changes no decision."""
    scale = np.abs(rows).max(axis=0) + np.abs(expected)
    finding, step = close(_PLANE, plane, expected, scale), plane @ expected / (expected @ expected)
    if finding.verdict == "wrong" and step > 0:
        scaled = close(_PLANE, plane / step, expected, scale)
        if scaled.verdict != "wrong":
            yield from (scaled, freedom(_PLANE, _STEP))
            return
    yield finding


def _judge_dual(trial: Trial, X: Array, y: Array, kernel: Any, max_iter: int) -> Findings:
    found = numbers(trial.actual, "the result", len(X))
    if found.tolist() == trial.expected:
        yield holds(_MISTAKES, True)
        return
    if np.array_equal(found * y, trial.expected):
        yield freedom(_MISTAKES, "counts that carry their labels' signs")
        return
    if found.sum() > 0 and np.allclose(found * sum(trial.expected) / found.sum(), trial.expected):
        yield freedom(_MISTAKES, _STEP)
        return
    gram = np.array([[kernel(a, b) + 1 for b in X] for a in X]) * y * y[:, None]
    exact = bool((gram * 1024 == (gram * 1024).round()).all() and np.abs(gram).max() < 1e9)
    runs = _runs(gram.__getitem__, y, max_iter, exact, lambda counts, _: (counts <= found).all())
    for counts, _, which in runs:
        if np.array_equal(counts, found):
            yield freedom(_MISTAKES, which)
            return
    yield Finding("wrong", _MISTAKES, f"they differ after {max_iter} epoch(s)")


def _runs(
    update: Callable[[int], Array], y: Array, max_iter: int, exact: bool, viable: _Viable
) -> Iterator[tuple[Array, list[int], str]]:
    """Yield the mistakes by row and by epoch of each legitimate run, and the freedom it took.

    `update(i)` is what a mistake on row i adds to every row's margin. A margin of zero is a mistake
    always, or for one of the two labels. One that rounding could have changed goes either way.
    """
    update, n_rows = functools.cache(update), len(y)
    for spared, which in ((0, NEAR_ZERO), (1, "the sign of zero"), (-1, "the sign of zero")):
        branches = [(0, np.zeros((3, n_rows)), [0], False)]
        n_visits = _SPARE_RUNS * n_rows * max_iter
        while branches:
            visit, (margins, sizes, counts), epochs, forced = branches.pop()
            while viable(counts, epochs):
                i = visit % n_rows
                if (n_visits := n_visits - 1) < 0:
                    raise Undecided("there are too many ties to follow")
                mistake = forced or margins[i] < 0 or (margins[i] == 0 and y[i] != spared)
                if not (exact or forced) and abs(margins[i]) < _ROUNDING * sizes[i]:
                    branches.append(
                        (visit, np.array([margins, sizes, counts]), epochs.copy(), True)
                    )
                    mistake = False
                if mistake:
                    margins, sizes = margins + update(i), sizes + np.abs(update(i)) + 1
                    counts[i] += 1
                    epochs[-1] += 1
                visit, forced = visit + 1, False
                if visit % n_rows == 0:
                    if epochs[-1] == 0 or len(epochs) == max_iter:
                        yield counts, epochs, which
                        break
                    epochs.append(0)


def _padded(*lists: list[Any]) -> Array:
    return np.array([each + [0] * (max(map(len, lists)) - len(each)) for each in lists])


SUBJECTS = [
    Subject("perceptron", _judge_primal, "signs"),
    Subject("kernel_perceptron", _judge_dual, "signs", rows=(4, 14)),
]
