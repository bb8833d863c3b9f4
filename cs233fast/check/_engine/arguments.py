"""A user's own arguments for a reference function, checked and made into a case."""

import contextlib
from numbers import Integral, Real
from typing import Any

import numpy as np

from cs233fast.check._engine.findings import Array
from cs233fast.check._engine.subject import Case, Subject

_TABLES = ("X", "queries", "centres", "points")


def read_case(subject: Subject, arguments: tuple[Any, ...]) -> Case:
    if len(arguments) != len(subject.parameters):
        raise TypeError(
            f"cs233ref.{subject.name} requires {', '.join(subject.parameters)}. Pass all of them, "
            f"or none to have them generated; got {len(arguments)}."
        )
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
            return _as_numbers(name, value, 2)
        return np.fromiter(value, object)
    if name == "y" and subject.labels == "classes":
        return _with_axes(name, np.array(list(value) if isinstance(value, str) else value), 1)
    return _as_numbers(name, value, 2 if name in _TABLES else 1)


def _as_numbers(name: str, value: Any, n_axes: int) -> Array:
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
