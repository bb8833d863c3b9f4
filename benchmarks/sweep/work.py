"""What the textbook method must do for a cell. The charges are those of `race.work`."""

from collections.abc import Callable
from typing import Any

import scipy.sparse

from benchmarks.race import work
from benchmarks.race.ceilings import Work

Textbook = Callable[[Any, int], Work]  # of the problem, and its number of classes
_PASSES = 20  # of an optimiser


def _stored(X: Any) -> tuple[int, int]:
    """Return the number of rows, and of values in each."""
    return X.shape[0], max(X.size // X.shape[0], 1)


def _planes(n_classes: int) -> int:
    return 1 if n_classes == 2 else n_classes


def queries(most: int = 1000) -> Textbook:
    """Each query is compared with each row."""
    return lambda p, _: work.pairs(_stored(p.X), min(p.queries.shape[0], most), p.X.dtype.name)


def passes(count: int = _PASSES, n_products: Callable[[int], int] = _planes) -> Textbook:
    """Each pass reads X. `n_products` gives those of each value, from the number of classes."""
    return lambda p, k: work.passes(
        _stored(p.X), count, n_products(k), p.X.dtype.name, p.X.dtype.itemsize
    )


def trees(count: int, power: float = 0.5, depth: int = 0) -> Textbook:
    """Each node searches that power of the number of columns."""
    return lambda p, _: work.levels(
        (p.X.shape[0], round(_stored(p.X)[1] ** power)), count, depth=depth
    )


def all_pairs(problem: Any, n_classes: int) -> Work:
    return work.pairs(_stored(problem.X), problem.X.shape[0] / 2, "float64")


def gram(problem: Any, n_classes: int) -> Work:
    """The smaller of the two Gram matrices; or passes over sparse X."""
    if scipy.sparse.issparse(problem.X):
        return passes()(problem, n_classes)
    return work.moments((max(problem.X.shape), min(problem.X.shape)), 1, "float64")
