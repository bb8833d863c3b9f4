"""A kernel's signatures, read from its annotations.

Each array is annotated with its dtype and number of axes, by one of the names in `data.arrays`. A
named tuple's fields are annotated likewise. There is a signature for each member of a union, and
for each value of a `Choice`.
"""

import inspect
import itertools
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

import numba
import numpy as np

from cs233fast._core.data.arrays import Choice, Layout

Signature = tuple[Any, ...]
Case = Mapping[Choice, Any]


def signatures(function: Callable[..., Any], cases: Sequence[Case]) -> list[Signature]:
    """Each of `cases` fixes some choices. The rest take every value."""
    hints = typing.get_type_hints(function, include_extras=True)
    parameters = [hints[name] for name in inspect.signature(function).parameters]
    found = [types for case in cases for types, _ in _each_of(parameters, case)]
    return list(dict.fromkeys(found))


def _each_of(annotations: Sequence[Any], case: Case) -> list[tuple[Signature, Case]]:
    """Return the ways to type them all, each with the choices that it made."""
    ways: list[tuple[Signature, Case]] = [((), case)]
    for annotation in annotations:
        ways = [
            ((*earlier, latest), chosen)
            for earlier, so_far in ways
            for latest, chosen in _types(annotation, so_far)
        ]
    return ways


def _types(annotation: Any, case: Case) -> list[tuple[Any, Case]]:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return _types(arguments[-1], case)
    if isinstance(annotation, Choice):
        values = [case[annotation]] if annotation in case else annotation.values
        return [way for value in values for way in _types(value, {**case, annotation: value})]
    if isinstance(annotation, Layout):
        return [
            (numba.types.Array(dtype, annotation.ndim, "C", not annotation.writable), chosen)
            for dtype, chosen in _types(annotation.dtype, case)
        ]
    if origin is not None:  # a union
        return list(itertools.chain(*(_types(member, case) for member in arguments)))
    if hasattr(annotation, "_fields"):
        fields = list(typing.get_type_hints(annotation, include_extras=True).values())
        return [
            (numba.types.BaseTuple.from_types(types, annotation), chosen)
            for types, chosen in _each_of(fields, case)
        ]
    dtype = np.dtype(np.int64 if annotation is int else annotation)
    return [(numba.from_dtype(dtype), case)]
