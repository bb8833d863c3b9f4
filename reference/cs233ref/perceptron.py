"""The perceptron and its dual form, for labels of -1 and 1."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from cs233ref.kernels import dot
from cs233ref.pairwise import Row, Rows

Point = TypeVar("Point")
Orders = Iterable[Sequence[int]]
Plane = tuple[list[float], float]


def perceptron(
    X: Rows,
    y: Row,
    max_iter: int,
    *,
    orders: Orders | None = None,
    eta0: float = 1,
    sample_weight: Row | None = None,
    fit_intercept: bool = True,
    average: bool = False,
    pocket: bool = False,
) -> tuple[list[float], float, list[int]]:
    """Return the weights, the bias and each epoch's mistakes, up to a clean epoch or `max_iter`.

    `orders` gives each epoch's visiting order. `average` returns the mean of the planes held
    after each visit of all `max_iter` epochs. `pocket` returns the plane with the least weight of
    training errors, among each epoch's last and longest-held; of equals, the latest.

    >>> perceptron([[2], [-1]], [1, -1], 10)
    ([2.0], 1.0, [1, 0])
    """
    weights = [1.0] * len(X) if sample_weight is None else [float(s) for s in sample_weight]
    w, b = [0.0] * len(X[0]), 0.0
    held: list[list[Plane]] = []  # by epoch, the plane after each visit
    mistakes: list[int] = []
    for order in _epochs(orders, len(X), max_iter):
        held.append([])
        mistakes.append(0)
        plane = w, b
        for i in (i for i in order if weights[i] > 0):
            if y[i] * (dot(w, X[i]) + b) <= 0:
                step = float(y[i]) * eta0 * weights[i]
                w = [w_j + step * float(x_j) for w_j, x_j in zip(w, X[i], strict=True)]
                b += step if fit_intercept else 0.0
                plane = w, b
                mistakes[-1] += 1
            held[-1].append(plane)
        if mistakes[-1] == 0:
            break
    if average:
        skipped = (max_iter - len(held)) * len(held[-1])
        w, b = _mean_plane([*(run for planes in held for run in _runs(planes)), ((w, b), skipped)])
    elif pocket:
        longest = (max(_runs(planes), key=lambda run: run[1])[0] for planes in held)
        candidates = [p for pair in zip(longest, (h[-1] for h in held), strict=True) for p in pair]
        w, b = min(reversed(candidates), key=lambda plane: _errors(X, y, weights, plane))
    return w, b, mistakes


def kernel_perceptron(
    X: Sequence[Point],
    y: Row,
    kernel: Callable[[Point, Point], float],
    max_iter: int,
    *,
    orders: Orders | None = None,
    fit_intercept: bool = True,
) -> list[int]:
    """Return how often each point was a mistake, up to a clean epoch or `max_iter`.

    A point's score is the sum of ``count * label * (kernel + 1)`` over the training points.

    >>> kernel_perceptron([[2], [-1]], [1, -1], dot, 10)
    [1, 0]
    """
    counts = [0] * len(X)
    for order in _epochs(orders, len(X), max_iter):
        before = sum(counts)
        for i in order:
            erred = [j for j, count in enumerate(counts) if count]
            signed = [counts[j] * y[j] for j in erred]
            score = dot(signed, [kernel(X[j], X[i]) for j in erred])
            if y[i] * (score + (sum(signed) if fit_intercept else 0)) <= 0:
                counts[i] += 1
        if sum(counts) == before:
            break
    return counts


def _epochs(orders: Orders | None, n_rows: int, max_iter: int) -> Orders:
    return itertools.islice(itertools.repeat(range(n_rows)) if orders is None else orders, max_iter)


def _runs(planes: list[Plane]) -> list[tuple[Plane, int]]:
    """Return each plane of an epoch once, with the number of visits after which it was held."""
    runs = (list(run) for _, run in itertools.groupby(planes, key=id))
    return [(run[0], len(run)) for run in runs]


def _mean_plane(runs: list[tuple[Plane, int]]) -> Plane:
    lengths = [length for _, length in runs]
    columns = zip(*([*w, b] for (w, b), _ in runs), strict=True)
    *w, b = (dot(lengths, column) / sum(lengths) for column in columns)
    return w, b


def _errors(X: Rows, y: Row, weights: Row, plane: Plane) -> float:
    w, b = plane
    return dot(weights, [(dot(w, x) + b > 0) != (t > 0) for x, t in zip(X, y, strict=True)])
