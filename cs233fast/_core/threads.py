"""The thread pool, how many threads to use, and keeping BLAS out of their way.

Kernels release the GIL and run on plain threads. Numba's `parallel=True` is avoided: it aborts
when two Python threads enter it, or kills a forked child, depending on its threading layer.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

_MOST_THREADS = 512  # the pool starts a thread only when none is idle


class _Process:
    """The state that a forked child must not inherit: threads, and locks that they may hold."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.pool = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="cs233fast")
        self.blas_lock = threading.Lock()
        self.blas_holders = 0
        self.blas_limit = contextlib.ExitStack()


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
    # joblib and Dask set this for their workers, to share out the cores.
    value = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(value), _core_count()) if value.isdecimal() and int(value) else _core_count()


@functools.cache
def _core_count() -> int:
    return int(joblib.cpu_count())  # respects CPU affinity and cgroup quotas


def start_helpers(task: Callable[[], None], count: int) -> None:
    """Offer `task` to `count` pool threads. It may run late or never, if the system is short."""
    with contextlib.suppress(RuntimeError):
        for _ in range(count):
            _process.pool.submit(task)


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread: its idle workers spin, and take cores from ours.

    The setting is process-wide, so the last of overlapping callers restores it.
    """
    with _process.blas_lock:
        if _process.blas_holders == 0:
            _process.blas_limit.enter_context(_blas().limit(limits=1))
        _process.blas_holders += 1
    try:
        yield
    finally:
        with _process.blas_lock:
            _process.blas_holders -= 1
            if _process.blas_holders == 0:
                _process.blas_limit.close()
