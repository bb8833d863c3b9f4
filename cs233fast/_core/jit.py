"""The decorators that compile every kernel, so that the options are set in one place.

Compiled code never allocates: callers pass in outputs and scratch space. That lets it run without
Numba's reference counting, whose atomic operations on shared arrays would stall the threads.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload

from cs233fast._core.cache import KernelCache
from cs233fast._core.pauses import collection_paused, forks_wait_for, interrupts_held
from cs233fast._core.pipeline import HelperCompiler, KernelCompiler

_Function = TypeVar("_Function", bound=Callable[..., Any])

# fastmath is spelled out because a callee that leaves it unset inherits its caller's.
_OPTIONS = {"fastmath": False, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INTERNAL = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": HelperCompiler}

forks_wait_for(global_compiler_lock._lock)


def kernel(function: _Function) -> _Function:
    """Compile an entry point: callable from Python, cached on disk, run without the GIL."""
    dispatcher = numba.njit(nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    dispatcher.compile = _undisturbed(dispatcher.compile)
    return cast(_Function, dispatcher)


def _undisturbed(compile_for: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def compile_whole(signature: Any) -> Any:
        # Ctrl-C is held first: raised just as the lock is won, it would leave that locked for ever.
        with interrupts_held(), global_compiler_lock, collection_paused():
            return compile_for(signature)

    return compile_whole


def helper(function: _Function) -> _Function:
    """Compile a function that only compiled code may call."""
    return cast(_Function, numba.njit(**_INTERNAL)(function))


def inlined(function: _Function) -> _Function:
    """Compile a helper into its callers, so that its arguments stay in registers."""
    return cast(_Function, numba.njit(forceinline=True, **_INTERNAL)(function))


def reordered(function: _Function) -> _Function:
    """Compile an inlined helper whose sums may be regrouped, and therefore vectorised."""
    options = {**_INTERNAL, "fastmath": {"reassoc", "contract", "nsz"}}
    return cast(_Function, numba.njit(forceinline=True, **options)(function))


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
        return function

    return register
