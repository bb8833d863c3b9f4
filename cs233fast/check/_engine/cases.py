"""Arguments for a reference function, by the names of its parameters: generated, or a user's."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

import cs233ref
from cs233fast.check._engine import inputs
from cs233fast.check._engine.numerics import Array
from cs233fast.check._engine.subject import Case, Subject

_TABLES = ("X", "queries", "centres", "points")
_TRIES = 8  # at a case that the reference admits
_KERNELS = [
    cs233ref.dot,
    functools.partial(cs233ref.kernel, metric="rbf", gamma=0.5),
    functools.partial(cs233ref.kernel, metric="poly", gamma=0.25, degree=2),
]


class Family(NamedTuple):
    """A sort of input. Sizes are inclusive ranges; None leaves them to the algorithm."""

    name: str
    kind: inputs.Kind = inputs.ordinary
    rows: tuple[int, int] | None = None
    columns: tuple[int, int] | None = None
    classes: tuple[int, int] = (2, 3)
    far: bool = False
    dtype: Any = np.float64
    hard: bool = True  # code with no mistake may fail on it


ORDINARY = Family("ordinary data", hard=False)
GIVEN = Family("the given data", hard=False)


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
    if subject.own_cases:
        return subject.own_cases.draw(rng, X)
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
        "n_estimators": lambda: among(1, 5),
        "degree": lambda: among(1, 3),
        "max_iter": lambda: int(rng.choice([1, 2, 3, 5, 8, 16])),
        "C": lambda: float(rng.choice([0.1, 1, 4])),
        "alpha": lambda: float(rng.choice([0.1, 1, 4])),
    }
    for name, draw in subject.draw.items():
        makers[name] = functools.partial(draw, rng, X, queries)
    return {name: makers[name]() for name in subject.parameters}


def _targets(subject: Subject, rng: Generator, X: Array, n_classes: int) -> Array:
    if subject.labels == "classes":
        return inputs.labels(rng, X, n_classes)
    if subject.labels == "signs":
        return np.where(inputs.labels(rng, X, 2), 1, -1)
    trend = X[:, 0].argsort().argsort() / len(X)
    return np.asarray(rng.normal(2 + 3 * trend))


def read_case(subject: Subject, arguments: tuple[Any, ...]) -> Case:
    if len(arguments) != len(subject.parameters):
        raise TypeError(
            f"cs233ref.{subject.name} requires {', '.join(subject.parameters)}. Pass all of them, "
            f"or none to have them generated; got {len(arguments)}."
        )
    if subject.own_cases:
        return subject.own_cases.read(dict(zip(subject.parameters, arguments, strict=True)))
    case = {
        name: _read(subject, name, value)
        for name, value in zip(subject.parameters, arguments, strict=True)
    }
    lengths = {name: len(case[name]) for name in ("X", "y", "weights") if name in case}
    with_columns = [name for name in (*_TABLES, "a", "b", "w") if np.ndim(case.get(name, 0))]
    widths = {} if "kernel" in case else {name: case[name].shape[-1] for name in with_columns}
    for what, sizes in (("rows", lengths), ("columns", widths)):
        if len(set(sizes.values())) > 1:
            raise ValueError(f"The arguments differ in their numbers of {what}: {sizes}.")
    if subject.labels == "signs" and "y" in case and set(case["y"].tolist()) - {-1, 1}:
        raise ValueError(f"cs233ref.{subject.name} takes labels of -1 and 1.")
    return case


def _read(subject: Subject, name: str, value: Any) -> Any:
    if name == "kernel":
        if not callable(value):
            raise TypeError(f"kernel must be a function of two points, got {value!r}.")
        return value
    if subject.parameters[name] in (int, float):
        whole = subject.parameters[name] is int
        if not isinstance(value, Integral if whole else Real):
            raise TypeError(f"{name} must be a {'whole ' * whole}number, got {value!r}.")
        return value
    if name == "X" and "kernel" in subject.parameters:
        with contextlib.suppress(ValueError):
            return as_numbers(name, value, 2)
        return np.fromiter(value, object)
    if name == "y" and subject.labels == "classes":
        return _with_axes(name, np.array(list(value) if isinstance(value, str) else value), 1)
    return as_numbers(name, value, 2 if name in _TABLES else 1)


def as_numbers(name: str, value: Any, n_axes: int) -> Array:
    try:
        array = np.array(value)
        array = array if array.dtype.kind in "iuf" else array.astype(np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a rectangular array of numbers.") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return _with_axes(name, array, n_axes)


def _with_axes(name: str, array: Array, n_axes: int) -> Array:
    if array.ndim != n_axes or not array.size:
        raise ValueError(f"{name} must be a {n_axes}D array that is not empty, got {array.shape}.")
    return array
