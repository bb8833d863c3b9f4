"""Holding the loaded BLAS libraries to one thread, and giving the program its settings back."""

import functools
import itertools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the libraries are listed)
from threadpoolctl import ThreadpoolController

from cs233fast._core.compile.pauses import forks_wait_for

lock = threading.RLock()
forks_wait_for(lock)


class _Shared(NamedTuple):
    """A setting of the whole process."""

    path: str
    get: Callable[[], int]
    set: Callable[[int], object]


_Swap = Callable[[int], int]  # changes a setting of the calling thread, and returns the old value


class _Thread(threading.local):
    earlier: tuple[tuple[_Swap, int], ...] = ()


_thread = _Thread()
_programs: dict[str, int] = {}  # the program's own value of each shared setting, while it is held


def hold_for_this_thread(held: bool) -> None:
    """Hold or release the libraries that have a setting for each thread."""
    if held and not _thread.earlier:
        for swap in _settings()[1]:
            _thread.earlier += ((swap, swap(1)),)
    elif _thread.earlier and not held:
        for swap, n_threads in reversed(_thread.earlier):  # two may share an OpenMP runtime
            swap(n_threads)
        _thread.earlier = ()


def hold_for_the_process(held: bool) -> None:
    """Hold or release the others. The caller has the lock."""
    for path, get, set_to in _settings()[0] if held or _programs else ():
        if held and path not in _programs:
            _programs[path] = get()
            set_to(1)
        elif path in _programs and not held:
            if get() == 1:  # otherwise the program has set it since, by a call of its own
                set_to(_programs[path])
            del _programs[path]


def shares_threads() -> bool:
    """Return whether the program allows a library with a shared setting more than one thread."""
    with lock:
        counts = [_programs.get(path, get()) for path, get, _ in _settings()[0]]
    return max(counts, default=1) > 1


@functools.cache
def _settings() -> tuple[list[_Shared], list[_Swap]]:
    shared, swaps = [], []
    with lock:
        for library in ThreadpoolController().select(user_api="blas").lib_controllers:
            if swap := _swap_of(library):
                swaps.append(swap)
            elif library.num_threads:
                controller: Any = type(library)
                methods = [functools.partial(each, library) for each in _wrapped(controller)]
                shared.append(_Shared(library.filepath, *_in_c(library) or methods))
    return shared, swaps


def _in_c(library: Any) -> list[Any]:
    """Return OpenBLAS's own getter and setter, which take less time than threadpoolctl's."""
    for prefix, suffix in itertools.product(("", "scipy_"), ("", "64_", "_64")):
        names = [f"{prefix}openblas_{verb}_num_threads{suffix}" for verb in ("get", "set")]
        if library.internal_api == "openblas" and hasattr(library.dynlib, names[0]):
            return [getattr(library.dynlib, name) for name in names]
    return []


def _swap_of(library: Any) -> _Swap | None:
    """Whether threadpoolctl would set these for the thread or for the process varies by release."""
    functions = library.dynlib
    if library.internal_api == "mkl":
        return getattr(functions, "MKL_Set_Num_Threads_Local", None)
    on_openmp = library.internal_api == "openblas" and library.threading_layer == "openmp"
    if not (on_openmp and hasattr(functions, "omp_set_num_threads")):
        return None

    def swap(n_threads: int) -> int:
        earlier: int = functions.omp_get_max_threads()
        functions.omp_set_num_threads(n_threads)
        return earlier

    return swap


@functools.cache
def _wrapped(controller: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Make threadpoolctl read and write the program's value while we hold a setting.

    Otherwise a `threadpool_limits` block that began meanwhile would save our 1, and restore it for
    good after we had finished. Return the original getter and setter.
    """
    # From release 3.8, OpenBLAS's public setter obeys only the thread that owns the setting. Below
    # it, that rule still holds for the program, and we neither need the ownership nor take it.
    setter = next(n for n in ("_real_set_num_threads", "set_num_threads") if hasattr(controller, n))
    get, set_to = controller.get_num_threads, getattr(controller, setter)

    def get_programs(library: Any) -> Any:
        with lock:
            return _programs.get(library.filepath) or get(library)

    def set_programs(library: Any, num_threads: int) -> None:
        with lock:
            if library.filepath in _programs:
                _programs[library.filepath] = num_threads
            else:
                set_to(library, num_threads)

    controller.get_num_threads = get_programs
    setattr(controller, setter, set_programs)
    return get, set_to
