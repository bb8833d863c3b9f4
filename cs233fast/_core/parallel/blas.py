"""How many threads BLAS uses for our work, without disturbing the program around us.

Most work holds BLAS to one thread: its idle workers spin, and take cores from ours. A large
factorisation has the threads that the program allows. A result's last bits follow that number, and
OpenBLAS has one setting for the whole process, so the two kinds take turns, as readers and a writer
do at a lock. A fork is a writer too: OpenBLAS can hang in one that comes while it works.
"""

import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Callable

import cs233fast._core.compile.jit  # noqa: F401  (a fork must wait for BLAS before it locks the compiler)
from cs233fast._core.data.arrays import Array
from cs233fast._core.parallel import blas_settings
from cs233fast._core.parallel.blas_settings import lock

_LEAST_THREADED_WORK = 5e8  # products: about as long as BLAS's workers go on spinning
_MOST_UNTHREADED_WORK = 1 << 13  # in a product or an LU factorisation, whatever the setting
_PATIENCE_SECONDS = 5.0  # with a reader in the user's code, which may be waiting for the writer

# A thread's modes. Large work may interrupt small work, but has one thread inside single.
_OUTSIDE, _SINGLE, _SMALL, _LARGE, _SWITCHING = range(5)
_ONE_THREAD = (_SINGLE, _SMALL)


class _Thread(threading.local):
    mode = _OUTSIDE


_thread, _moved = _Thread(), threading.Condition(lock)
# Whether each thread is a writer, in order of arrival. The first runs, or all the leading readers.
_queue: dict[int, bool] = {}


class Using(contextlib.ContextDecorator):
    """Puts the calling thread in a mode, for a `with` block or a decorated function."""

    def __init__(self, mode: int) -> None:
        self._mode = mode

    def __enter__(self) -> None:
        if _thread.mode != _SINGLE or self._mode == _OUTSIDE:
            _enter(self._mode)

    @property
    def __exit__(self) -> Callable[..., None]:
        """Ctrl-C during `a @ b` is raised as the exit begins, before any `try` in it could.

        So the mode is also restored if the `with` statement drops its exit unfinished.
        """
        earlier, guard = _thread.mode, list[object]()
        leave = functools.partial(_leave, earlier, guard)
        guard.append(weakref.ref(leave, lambda _: _enter(earlier)))
        return leave


_USING = [Using(mode) for mode in (_OUTSIDE, _SINGLE, _SMALL, _LARGE)]


def single_threaded_blas() -> Using:
    """Hold BLAS to one thread, whatever the work inside asks for."""
    return _USING[_SINGLE]


def using_blas() -> Using:
    """Hold it for a function with small products throughout. Large work must ask for threads."""
    return _USING[_SMALL]


def blas_threads_for(n_products: float) -> Using:
    """Let BLAS wake its workers only for work that repays the time they then take from ours."""
    return _USING[_SMALL if n_products < _LEAST_THREADED_WORK else _LARGE]


def blas_threads_to_factor(matrix: Array) -> Using:
    """The same, for about the work of a matrix's eigenvectors or SVD."""
    return blas_threads_for(5 * matrix.size * min(matrix.shape))


def blas_threads_unless_tiny(n_products: float) -> Using | contextlib.nullcontext[None]:
    """The same, but free for a product or LU factorisation that BLAS would never spread."""
    tiny = n_products <= _MOST_UNTHREADED_WORK
    return contextlib.nullcontext() if tiny else blas_threads_for(n_products)


def blas_released() -> Using:
    """Step aside while only waiting for the work of others."""
    return _USING[_OUTSIDE]


def callers_blas() -> Using:
    """Return the context in which other threads can share this one's work."""
    return _USING[_thread.mode if _thread.mode in _ONE_THREAD else _OUTSIDE]


def give_way() -> None:
    """Let a waiting thread of the other kind have its turn. Call this outside BLAS and any lock."""
    if len(_queue) > 1 and True in _queue.values() and _thread.mode != _OUTSIDE:
        _switch(_thread.mode)


def _leave(earlier: int, guard: list[object], *_: object) -> None:
    _enter(earlier)
    guard.clear()


def _enter(mode: int) -> None:
    current = _thread.mode
    if mode == current or (mode in _ONE_THREAD and current in _ONE_THREAD):
        _thread.mode = mode
    else:
        _switch(mode)


def _switch(mode: int) -> None:
    _thread.mode = _SWITCHING
    blas_settings.hold_for_this_thread(mode in _ONE_THREAD)
    _requeue(None if mode == _OUTSIDE else mode == _LARGE and blas_settings.shares_threads())
    _thread.mode = mode


def _requeue(writer: bool | None) -> None:
    """Leave the queue. Unless `writer` is None, join it again and wait for this thread's turn."""
    me = threading.get_ident()
    with lock:
        _queue.pop(me, None)
        alone = not _queue
        if writer is not None:
            _queue[me] = writer
        if alone:
            blas_settings.hold_for_the_process(writer is False)
            return
        _announce()
        while writer is not None and not _has_turn(me):
            if not _moved.wait(_PATIENCE_SECONDS) and _queue[me] and _readers_lead():
                _queue[me] = False  # other last bits are better than a deadlock
                _announce()


def _announce() -> None:
    blas_settings.hold_for_the_process(_readers_lead())
    _moved.notify_all()


def _readers_lead() -> bool:
    return not next(iter(_queue.values()))


def _has_turn(me: int) -> bool:
    for position, (thread, writer) in enumerate(_queue.items()):
        if writer or thread == me:
            return thread == me and not (writer and position)
    return False


def _after_fork() -> None:
    _switch(_thread.mode)


def _after_fork_in_child() -> None:
    global _moved
    _moved = threading.Condition(lock)
    _queue.clear()
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=functools.partial(_requeue, True),
        after_in_parent=_after_fork,
        after_in_child=_after_fork_in_child,
    )
