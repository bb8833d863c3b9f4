"""What must wait while a thread imports, compiles, or changes a setting of the whole process."""

import ctypes
import gc
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_SIGACTION_BYTES = 512  # more than any system's struct
_unfinished: dict[Callable[[], None], int] = {}  # how to end each pause, and its thread


def forks_wait_for(lock: Any) -> None:
    """A child forked while another thread held the lock would inherit it, held for ever."""
    if hasattr(os, "register_at_fork"):
        release = lock.release
        os.register_at_fork(before=lock.acquire, after_in_parent=release, after_in_child=release)


@contextmanager
def collection_paused() -> Iterator[None]:
    """Such work makes many objects that all survive, so looking for garbage among them is waste.

    A threshold of 0 does it, which leaves `gc.enable` and `gc.disable` to the program.
    """
    threshold = gc.get_threshold()[0]

    def resume() -> None:
        if threshold and not gc.get_threshold()[0]:
            gc.set_threshold(threshold)

    with _ending_with(resume):
        if threshold:
            gc.set_threshold(0)
        yield


@contextmanager
def interrupts_held() -> Iterator[None]:
    """Deliver Ctrl-C afterwards. LLVM calls back into Python, where it would be swallowed."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    frames: list[FrameType | None] = []

    def hold(_: int, frame: FrameType | None) -> None:
        frames.append(frame)

    def resume() -> None:
        if signal.getsignal(signal.SIGINT) is hold:
            _handle_interrupts_with(handler)

    try:
        with _ending_with(resume):
            _handle_interrupts_with(hold)
            yield
    finally:
        if frames:
            handler(signal.SIGINT, frames[0])


def _handle_interrupts_with(handler: Callable[[int, FrameType | None], Any]) -> None:
    """`signal.signal` alone would also drop a handler in C, such as Polars's, and its flags."""
    if os.name != "posix":
        signal.signal(signal.SIGINT, handler)
        return
    sigaction, action = _libc.sigaction, ctypes.create_string_buffer(_SIGACTION_BYTES)
    sigaction(signal.SIGINT, None, action)
    try:
        signal.signal(signal.SIGINT, handler)
    finally:
        sigaction(signal.SIGINT, action, None)


@contextmanager
def _ending_with(resume: Callable[[], None]) -> Iterator[None]:
    try:
        _unfinished[resume] = threading.get_ident()
        yield
    finally:
        resume()
        _unfinished.pop(resume, None)


def _end_other_threads_pauses() -> None:
    """A forked child has lost the threads that would have ended them."""
    for resume, thread in reversed(_unfinished.copy().items()):
        if thread != threading.get_ident():
            resume()
            del _unfinished[resume]


if os.name == "posix":
    _libc = ctypes.CDLL(None)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_end_other_threads_pauses)
