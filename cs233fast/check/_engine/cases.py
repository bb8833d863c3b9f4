"""Arguments for a reference function, drawn by the names of its parameters."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

import cs233ref
from cs233fast.check._engine import inputs
from cs233fast.check._engine.findings import Array
from cs233fast.check._engine.hard_inputs import OFFSETS, ONE_COLUMN
from cs233fast.check._engine.inputs import Kind
from cs233fast.check._engine.subject import Case, Subject

_TRIES = 8  # at a case that the reference admits
_KERNELS = [
    cs233ref.dot,
    functools.partial(cs233ref.kernel, metric="rbf", gamma=0.5),
    functools.partial(cs233ref.kernel, metric="poly", gamma=0.25, degree=2),
]


class Family(NamedTuple):
    """A sort of input. Sizes are inclusive ranges; None leaves them to the algorithm."""

    name: str
    kind: Kind = inputs.ordinary
    rows: tuple[int, int] | None = None
    columns: tuple[int, int] | None = None
    classes: tuple[int, int] = (2, 3)
    far: bool = False
    dtype: Any = np.float64
    hard: bool = True  # code with no mistake may fail on it


ORDINARY = Family("ordinary data", hard=False)
FAMILIES = [
    *[ORDINARY] * 4,
    Family("ties", inputs.ties),
    Family("near ties", inputs.near_ties),
    Family("equidistant rows", inputs.equidistant),
    Family("duplicates", inputs.duplicates),
    Family("identical rows", inputs.all_equal),
    Family("zero rows", inputs.zero_rows),
    Family("one row", rows=(1, 1)),
    Family(ONE_COLUMN, columns=(1, 1)),
    Family("more columns than rows", rows=(3, 5), columns=(6, 9)),
    Family("many classes", rows=(18, 24), classes=(5, 9), hard=False),
    Family(OFFSETS, far=True),
    Family("large scores", inputs.large),
]


def cases(
    subject: Subject, families: Sequence[Family], n_cases: int, seed: int
) -> Iterator[tuple[Family, Case]]:
    """Take the families in turn, passing over those that mean nothing to this algorithm."""
    rng = np.random.default_rng(seed)
    suitable = [family for family in families if _suits(family, subject)]
    for number in range(n_cases):
        family = suitable[number % len(suitable)]
        for _ in range(_TRIES):
            if not subject.objection(case := _draw(subject, family, rng)):
                yield family, case
                break


def _suits(family: Family, subject: Subject) -> bool:
    has_classes = "y" in subject.parameters and subject.labels == "classes"
    return (
        (not family.far or subject.offset > 0)
        and (family.classes[0] == 2 or has_classes)
        and (family.kind is not inputs.large or "scores" in subject.parameters)
        and family.kind not in subject.unsuited
        and (family.columns is None or family.columns[1] >= subject.columns[0])
        and (family.rows is None or family.rows[1] >= subject.least_rows)
    )


def _draw(subject: Subject, family: Family, rng: Generator) -> Case:
    def among(low: int, high: int) -> int:
        return int(rng.integers(low, max(low, high) + 1))

    n, d = among(*family.rows or subject.rows), among(*family.columns or subject.columns)
    drawn = inputs.rows_and_queries(rng, family.kind, n, among(2, 8), d)
    X, queries = (np.asarray(rows + family.far * subject.offset, family.dtype) for rows in drawn)
    makers: dict[str, Callable[[], Any]] = {
        "X": lambda: X,
        "points": lambda: X,
        "queries": lambda: queries,
        "a": lambda: X[0],
        "b": lambda: float(rng.normal()) if subject.parameters["b"] is float else queries[0],
        "scores": lambda: X[0],
        "y": lambda: _targets(subject, rng, X, among(*family.classes)),
        "w": lambda: rng.normal(size=d),
        "kernel": lambda: _KERNELS[among(0, len(_KERNELS) - 1)],
        "k": lambda: min(among(1, 7), n),
        "n_components": lambda: among(1, min(n, d)),
        "max_iter": lambda: int(rng.choice([1, 2, 3, 5, 8, 16])),
        "C": lambda: float(rng.choice([0.1, 1, 4])),
        "alpha": lambda: float(rng.choice([0.1, 1, 4])),
    }
    for name, draw in (subject.draw or {}).items():
        makers[name] = functools.partial(draw, rng, X, queries)
    return {name: makers[name]() for name in subject.parameters}


def _targets(subject: Subject, rng: Generator, X: Array, n_classes: int) -> Array:
    if subject.labels == "classes":
        return inputs.labels(rng, X, n_classes)
    if subject.labels == "signs":
        return np.where(inputs.labels(rng, X, 2), 1, -1)
    trend = X[:, 0].argsort().argsort() / len(X)
    return np.asarray(rng.normal(2 + 3 * trend))
