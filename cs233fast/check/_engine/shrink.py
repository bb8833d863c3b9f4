"""Making a failing case as small and as plain as it can be."""

from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any

import numpy as np

from cs233fast.check._engine.findings import Array
from cs233fast.check._engine.subject import POINTS, Case, is_numeric

_ROW_GROUPS = (("X", "y", "weights"), ("queries",), ("centres",), ("points",))
_WITH_COLUMNS = ("X", "queries", "centres", "points", "a", "b", "w", "scores")
_MOST_TRIALS = 1500


def shrink(case: Case, fails: Callable[[Case], bool], *, renumber: bool) -> Case:
    """Return the simplest case found that still fails. `renumber` keeps labels running from 0."""
    n_trials, shrunk = 0, True
    while shrunk:
        shrunk = False
        for simplify in (_smaller_counts, _fewer_rows, _fewer_columns, _rounder_values):
            candidates = simplify(case)
            while n_trials < _MOST_TRIALS and (candidate := next(candidates, None)) is not None:
                if renumber:
                    candidate["y"] = np.unique(candidate["y"], return_inverse=True)[1]
                n_trials += 1
                if fails(candidate):
                    case, candidates, shrunk = candidate, simplify(candidate), True
    return case


def _smaller_counts(case: Case) -> Iterator[Case]:
    for name in (name for name, value in case.items() if isinstance(value, Integral)):
        for count in sorted({1, 2, case[name] // 2, case[name] - 1}):
            if 1 <= count < case[name]:
                yield {**case, name: count}


def _fewer_rows(case: Case) -> Iterator[Case]:
    for group in _ROW_GROUPS:
        names = [name for name in group if name in case]
        for kept in _subsets(len(case[names[0]]) if names else 0):
            yield {**case, **{name: case[name][kept] for name in names}}


def _fewer_columns(case: Case) -> Iterator[Case]:
    names = [name for name in _WITH_COLUMNS if is_numeric(case.get(name))]
    if names and (case[names[0]].ndim == 2 or names[0] != "X"):
        for kept in _subsets(case[names[0]].shape[-1]):
            yield {**case, **{name: case[name][..., kept] for name in names}}


def _rounder_values(case: Case) -> Iterator[Case]:
    """Round all the points together, which keeps copies alike, and then each argument alone."""
    names = [name for name, value in case.items() if np.asarray(value).dtype.kind == "f"]
    for group in ([name for name in names if name in POINTS], *([name] for name in names)):
        for decimals in range(4):
            rounded = {name: _rounded(case[name], decimals) for name in group}
            if all(np.array_equal(rounded[name], case[name]) for name in group):
                break
            yield {**case, **rounded}


def _rounded(value: Any, decimals: int) -> Any:
    return value.round(decimals) + 0 if isinstance(value, np.ndarray) else round(value, decimals)


def _subsets(length: int) -> Iterator[Array]:
    """Yield masks that drop a half, then a quarter, and so on down to each single item."""
    size = length // 2
    while size:
        for start in range(0, length, size):
            yield np.arange(length) // size != start // size
        size //= 2
