"""The thread pool, and how many threads to use.

Kernels release the GIL and run on plain threads. Numba's `parallel=True` is avoided: it aborts
when two Python threads enter it, or kills a forked child, depending on its threading layer.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import joblib

_Result = TypeVar("_Result")

_MOST_THREADS = 512  # the pool starts a thread only when none is idle


class _Process:
    """The state that a forked child must not inherit: threads, and what they hold."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.pool = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="cs233fast")
        self.claims: dict[object, int] = {}  # the threads of each pass that is running


_process = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_process.reset)


def thread_count(n_jobs: int | None) -> int:
    """Return the threads that `n_jobs` asks for. None and -1 mean all, -2 all but one."""
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), _MOST_THREADS)
    spared = 0 if n_jobs is None else -1 - int(n_jobs)
    return max(1, _usable_cores() - spared)


def _usable_cores() -> int:
    if _is_joblib_thread():
        return 1
    # joblib and Dask set this for their workers, to share out the cores.
    value = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(value), _core_count()) if value.isdecimal() and int(value) else _core_count()


def _is_joblib_thread() -> bool:
    """Its threading backend has already spread its tasks over the cores, and sets no variable."""
    if threading.current_thread() is threading.main_thread():
        return False
    return bool(joblib.parallel.get_active_backend()[0].nesting_level)


@functools.cache
def _core_count() -> int:
    return int(joblib.cpu_count())  # respects CPU affinity and cgroup quotas


@contextlib.contextmanager
def helpers(task: Callable[[], None], n_threads: int) -> Iterator[None]:
    """Offer `task` to pool threads, so that with the caller there are up to `n_threads`.

    Callers that overlap share the cores, so a later one may get no help. A task may also run late
    or never, if the system is short of threads.
    """
    claims, claim = _process.claims, object()
    try:
        claims[claim] = 1
        free = max(n_threads, _core_count()) - sum(claims.copy().values())
        claims[claim] += (count := max(min(n_threads - 1, free), 0))
        with contextlib.suppress(RuntimeError):
            for _ in range(count):
                _process.pool.submit(task)
        yield
    finally:
        claims.pop(claim, None)


def in_processes(tasks: Sequence[Callable[[], _Result]]) -> Iterator[_Result]:
    """Yield the tasks' results in order. Threads cannot compile side by side."""
    n_cores = thread_count(None)
    with joblib.parallel_config("loky", inner_max_num_threads=n_cores):
        run = joblib.Parallel(min(n_cores, len(tasks)), return_as="generator", batch_size=1)
        yield from run(joblib.delayed(task)() for task in tasks)
