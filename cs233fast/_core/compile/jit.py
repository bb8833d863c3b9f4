"""The decorators that compile every kernel, so that the options are set in one place.

Compiled code never allocates: callers pass in outputs and scratch space. That lets it run without
Numba's reference counting, whose atomic operations on shared arrays would stall the threads.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload

from cs233fast._core.compile.cache import KernelCache
from cs233fast._core.compile.fingerprint import IMPLEMENTATIONS
from cs233fast._core.compile.numba_hooks import jit_enabled, shortcuts, take_over
from cs233fast._core.compile.signatures import Case, Signature, signatures

_Function = TypeVar("_Function", bound=Callable[..., Any])

# fastmath is spelled out because a callee that leaves it unset inherits its caller's.
_OPTIONS = {"fastmath": False, "error_model": "numpy"}
_ENTRY_POINT = {**_OPTIONS, **shortcuts(is_entry_point=True), "nogil": True}
_INTERNAL = {**_OPTIONS, **shortcuts(is_entry_point=False)}


KERNELS: dict[Any, list[Case]] = {}  # all that have been imported


def kernel(function: _Function) -> _Function:
    """Compile an entry point: callable from Python, cached on disk, run without the GIL.

    Its annotations declare its `signatures`, which are compiled ahead or on first use.
    """
    dispatcher = _jit(function, _ENTRY_POINT)
    take_over(dispatcher, KernelCache(function))
    KERNELS[dispatcher] = [{}]
    return dispatcher


def declare(kernel: Callable[..., Any], *cases: Case) -> None:
    """Add signatures to a kernel with a `Choice` that has no values of its own."""
    KERNELS[kernel] += cases


def declared_signatures(kernel: Any) -> list[Signature]:
    return signatures(kernel.py_func, KERNELS[kernel])


def helper(function: _Function) -> _Function:
    """Compile a function that only compiled code may call."""
    return _jit(function, _INTERNAL)


def inlined(function: _Function) -> _Function:
    """Compile a helper into its callers, so that its arguments stay in registers."""
    return _jit(function, {**_INTERNAL, "forceinline": True})


def reordered(function: _Function) -> _Function:
    """Compile an inlined helper whose sums may be regrouped, and therefore vectorised."""
    fastmath = {"reassoc", "contract", "nsz"}
    return _jit(function, {**_INTERNAL, "forceinline": True, "fastmath": fastmath})


def _jit(function: _Function, options: dict[str, Any]) -> _Function:
    with jit_enabled():
        return cast(_Function, numba.njit(**options)(function))


def implements(generic: Callable[..., Any], owner: type) -> Callable[[_Function], _Function]:
    """Make a function the body of `generic` for calls whose first argument is an `owner`.

    That is ndarray, or a class of named tuple. This is how compiled code takes a strategy: a
    function passed as an argument cannot be cached.
    """

    def register(function: _Function) -> _Function:
        def select(first: Any, *_: Any) -> _Function | None:
            is_array = isinstance(first, numba.types.Array)
            kind = np.ndarray if is_array else getattr(first, "instance_class", None)
            return function if kind is owner else None

        overload(generic, jit_options={**_INTERNAL, "forceinline": True}, strict=False)(select)
        IMPLEMENTATIONS.setdefault(generic, {})[owner] = function
        return function

    return register
