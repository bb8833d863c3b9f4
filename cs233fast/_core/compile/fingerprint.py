"""A digest of all that goes into a kernel's machine code, and of nothing else.

It follows the kernel's bytecode through the functions, constants and named tuples that it names. A
comment, a docstring or a Python driver in the same file therefore changes nothing.
"""

import hashlib
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

# Each generic function's bodies, by the class of its first argument. `jit.implements` adds them.
IMPLEMENTATIONS: dict[Callable[..., Any], dict[type, Callable[..., Any]]] = {}


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def fingerprint(function: Callable[..., Any], signature: tuple[Any, ...]) -> str:
    """Leave out the code that emits LLVM, which is part of the compiler: see `cache`."""
    return digest(*_walk(function, signature)[1])


def _walk(function: Callable[..., Any], signature: tuple[Any, ...]) -> tuple["_Walk", list[object]]:
    walk = _Walk()
    parts = [walk.describe(each) for each in (*_tuple_classes(signature), function)]
    # Other bodies cannot be called, and whether they are imported varies between processes.
    while bodies := walk.new_implementations():
        parts += map(walk.describe, bodies)
    return walk, parts


def uses(function: Callable[..., Any], signature: tuple[Any, ...], other: object) -> bool:
    """Return whether a kernel's code reaches another function of ours."""
    return other in _walk(function, signature)[0]


def _tuple_classes(types: tuple[Any, ...]) -> Iterator[type]:
    for each in types:
        if isinstance(each, numba.types.BaseNamedTuple):
            yield each.instance_class
        if isinstance(each, numba.types.BaseTuple):
            yield from _tuple_classes(each.types)


class _Walk:
    def __init__(self) -> None:
        self._seen: dict[Any, None] = {np.ndarray: None}  # a set that keeps its order

    def __contains__(self, value: object) -> bool:
        return value in self._seen

    def new_implementations(self) -> list[Callable[..., Any]]:
        return [
            bodies[owner]
            for generic in self._seen
            if (bodies := IMPLEMENTATIONS.get(generic))
            for owner in self._seen
            if owner in bodies and bodies[owner] not in self._seen
        ]

    def describe(self, value: Any, names: tuple[str, ...] = ()) -> object:
        """`names` are all that the code at hand reads, and so any that it takes from a module."""
        if isinstance(value, ModuleType):
            ours = value.__name__.startswith("cs233fast")
            return self._globals(vars(value), names) if ours else value.__name__
        if hasattr(value, "py_func"):
            options = sorted(map(self._option, value.targetoptions.items()))
            return options, self.describe(value.py_func)
        if isinstance(value, tuple):
            return self.describe(type(value)), [self.describe(each) for each in value]
        if isinstance(value, frozenset):
            return sorted(map(repr, value))
        if isinstance(value, np.ndarray):
            return value.dtype.descr, value.shape, value.tobytes()
        if isinstance(value, CodeType):
            return self._code(value)
        if callable(value) and hasattr(value, "__name__"):
            return self._callable(value)
        return repr(value)  # one that holds an address never matches, which is safe

    def _callable(self, value: Any) -> object:
        name = getattr(value, "__module__", None) or "", value.__name__
        if value in self._seen or not name[0].startswith("cs233fast"):
            return name
        self._seen[value] = None
        if not isinstance(value, FunctionType):
            return name, getattr(value, "_fields", None)
        cells = tuple(cell.cell_contents for cell in value.__closure__ or ())
        code, used = value.__code__, self._globals(value.__globals__, _names(value.__code__))
        return name, self._code(code), used, self.describe((value.__defaults__, cells))

    def _code(self, code: CodeType) -> object:
        # No kernel handles text, so a string is a docstring, unless it names a keyword or a field.
        constants = [c for c in code.co_consts if not isinstance(c, str) or c.isidentifier()]
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        return code.co_code, code.co_names, parameters, self.describe(tuple(constants))

    def _globals(self, namespace: dict[str, Any], names: tuple[str, ...]) -> object:
        return [
            (name, self.describe(namespace[name], names)) for name in names if name in namespace
        ]

    @staticmethod
    def _option(item: tuple[str, Any]) -> str:
        name, value = item
        return f"{name}={sorted(value) if isinstance(value, set) else value}"


def _names(code: CodeType) -> tuple[str, ...]:
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each)]
    return *code.co_names, *inner
