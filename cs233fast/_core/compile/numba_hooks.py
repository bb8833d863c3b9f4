"""Every use of a private part of Numba, and what happens in a release that lacks it.

Most only save time, and are then left out. Without the rest, the first call of a kernel says which
Numba to install. Importing never fails for any of them.
"""

import contextlib
import functools
import pickle
import pkgutil
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numba

from cs233fast._core.compile.pauses import collection_paused, forks_wait_for, interrupts_held

_ADVICE = "Upgrade cs233fast, or run: pip install 'numba>=0.62,<0.69'"
_CHANGED = (AttributeError, ImportError, TypeError)  # what a renamed or reshaped hook raises


def _find(name: str, fallback: Any = None) -> Any:
    try:
        return pkgutil.resolve_name(f"numba.{name}")
    except _CHANGED:
        return fallback


def _cpu() -> tuple[str, str, str] | None:
    try:
        codegen = _find("core.registry:cpu_target").target_context.codegen()
        triple, name, features = codegen.magic_tuple()
    except (*_CHANGED, ValueError):
        return None
    return triple, name, features


def _instruction_set(triple: str, name: str, features: str) -> tuple[str, ...]:
    """Where every feature is switched on or off, the CPU's model only tunes the code."""
    known = _find("core.codegen:get_host_cpu_features", str)().split(",")
    stated = {feature[1:] for feature in features.split(",")}
    complete = all(known) and stated >= {feature[1:] for feature in known}
    return (triple, features) if complete else (triple, features, name)


CPU = _cpu()  # the triple, name and features that Numba compiles for
INSTRUCTION_SET = CPU and _instruction_set(*CPU)
cgutils = _find("core.cgutils")

# What the vector layer emits its code with.
_ESSENTIAL = [
    *(
        f"core.cgutils:{name}"
        for name in (
            "do_boundscheck", "get_or_insert_function", "pack_array", "true_bit", "unpack_tuple",
            "voidptr_t",
        )
    ),
    *(
        f"core.cpu:CPUContext.{name}"
        for name in (
            "enable_boundscheck", "get_constant_null", "get_data_type", "get_dummy_value",
            "make_array",
        )
    ),
]  # fmt: skip

# No reference counts, and no wrappers that nothing calls.
_KERNEL_OPTIONS = {"_nrt": False, "no_cfunc_wrapper": True}
_HELPER_OPTIONS = {**_KERNEL_OPTIONS, "no_cpython_wrapper": True}

_compiler_lock = _find("core.compiler_lock:global_compiler_lock") or threading.RLock()
forks_wait_for(getattr(_compiler_lock, "_lock", _compiler_lock))


def shortcuts(is_entry_point: bool) -> dict[str, Any]:
    """Return the private options of `numba.njit` that we use, as far as this release has them."""
    wanted = _KERNEL_OPTIONS if is_entry_point else _HELPER_OPTIONS
    known = _find("core.cpu:CPUTargetOptions")
    options: dict[str, Any] = {name: wanted[name] for name in wanted if hasattr(known, name)}
    if hasattr(_Compiler, "compile_extra"):
        options["pipeline_class"] = _KernelCompiler if is_entry_point else _HelperCompiler
    return options


class _InOtherThreads:
    """A flag that is false for the thread that made it."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def __bool__(self) -> bool:
        return threading.get_ident() != self._thread


@contextlib.contextmanager
def jit_enabled() -> Iterator[None]:
    """Suspend NUMBA_DISABLE_JIT in this thread. Our vector operations have no Python form."""
    if not getattr(numba.config, "DISABLE_JIT", False):
        yield
        return
    with _compiler_lock:
        _find("core.config:reload_config", lambda: None)()  # or compiling would, and undo this
        disabled = numba.config.DISABLE_JIT
        try:
            numba.config.DISABLE_JIT = _InOtherThreads()
            yield
        finally:
            numba.config.DISABLE_JIT = disabled


def take_over(dispatcher: Any, store: Any) -> None:
    """Make a kernel compile undisturbed, and keep its code in `store`, a `KernelCache`."""
    if cached := CPU is not None and hasattr(dispatcher, "_cache"):
        dispatcher._cache = _Cache(store)
    if hasattr(dispatcher, "compile"):
        dispatcher.compile = functools.partial(_compile, dispatcher.compile, cached)


def _compile(compile_for: Callable[[Any], Any], cached: bool, signature: Any) -> Any:
    if not cached:
        _warn_of_no_cache()
    # Ctrl-C is held first: raised just as the lock is won, it would leave that locked for ever.
    with interrupts_held(), _compiler_lock, collection_paused(), jit_enabled():
        if missing := [name for name in _ESSENTIAL if _find(name) is None]:
            raise RuntimeError(
                f"cs233fast cannot compile with Numba {numba.__version__}, which lacks "
                f"numba.{missing[0].replace(':', '.')}. {_ADVICE}"
            )
        try:
            return compile_for(signature)
        except Exception as error:
            error.add_note(f"If Numba {numba.__version__} is new, that may be why. {_ADVICE}")
            raise


def user_cache_folder() -> str | None:
    """Return where Numba caches the code of a package that is read-only."""
    try:
        return str(_find("misc.appdirs:AppDirs")(appname="numba", appauthor=False).user_cache_dir)
    except _CHANGED:
        return None


class _Cache(_find("core.caching:NullCache", object)):  # type: ignore[misc]
    """Takes the place of a dispatcher's cache, and turns compiled code into bytes and back."""

    cache_path = None

    def __init__(self, store: Any) -> None:
        self._store = store

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (payload := self._store.load(signature)) is not None:
            with contextlib.suppress(*_CHANGED):
                rebuild = _find("core.compiler:CompileResult._rebuild")
                return rebuild(context, *pickle.loads(payload))
            _warn_of_no_cache()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        self._store.save(signature, serialised(result))


def serialised(result: Any) -> bytes | None:
    """Return the code that was just compiled for one signature, if it can be kept."""
    try:
        if not result.library.has_dynamic_globals:
            return bytes(_find("core.serialize:dumps")(result._reduce()))
    except _CHANGED:
        _warn_of_no_cache()
    return None


@functools.cache
def _warn_of_no_cache() -> None:
    message = f"With Numba {numba.__version__}, cs233fast must compile in every process. {_ADVICE}"
    warnings.warn(message, stacklevel=1)


# A shorter way through the compiler. Numba optimises every function twice and emits its machine
# code, then does all that again inside each caller. Our helpers are never called from Python, and
# there are no reference counts to prune, so one optimisation of the whole kernel is enough. That
# takes about half the time.
_Compiler = _find("core.compiler:Compiler", object)


class _KernelLibrary(_find("core.codegen:JITCodeLibrary", object)):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        """Each kernel optimises its own copy."""

    def _finalize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for shared, own in zip(
            self._shared_module.functions, self._final_module.functions, strict=True
        ):
            if not own.is_declaration:
                if own.linkage.name == "external":
                    shared.linkage = "linkonce_odr"  # so that a kernel may link it many times
                own.linkage = "available_externally"  # so that no code is emitted here
        super()._finalize_final_module()


@functools.cache
def _libraries_work(codegen: Any) -> bool:
    """Try them on no code. A helper's copy for linking must be the one that Numba takes."""
    try:
        for kind in (_KernelLibrary, _HelperLibrary):
            library = kind(codegen, "probe")
            library.enable_object_caching()
            library.add_ir_module(library.create_ir_module("probe"))
            library.finalize()
        return library._get_module_for_linking() is library._shared_module
    except Exception:
        return False


class _KernelCompiler(_Compiler):  # type: ignore[misc, valid-type]
    _library_class = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        with contextlib.suppress(*_CHANGED):
            if _libraries_work(codegen := self.state.targetctx.codegen()):
                self.state.library = self._library_class(codegen, function.__qualname__)
                self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _HelperCompiler(_KernelCompiler):
    _library_class = _HelperLibrary
