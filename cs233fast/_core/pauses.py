"""What must wait while a thread imports, compiles, or changes a setting of the whole process."""

import gc
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


def forks_wait_for(lock: Any) -> None:
    """A child forked while another thread held the lock would inherit it, held for ever."""
    if hasattr(os, "register_at_fork"):
        release = lock.release
        os.register_at_fork(before=lock.acquire, after_in_parent=release, after_in_child=release)


@contextmanager
def collection_paused() -> Iterator[None]:
    """Such work makes many objects that all survive, so looking for garbage among them is waste."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextmanager
def interrupts_held() -> Iterator[None]:
    """Deliver Ctrl-C afterwards. LLVM calls back into Python, where it would be swallowed."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    frames: list[FrameType | None] = []
    signal.signal(signal.SIGINT, lambda _, frame: frames.append(frame))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if frames:
            handler(signal.SIGINT, frames[0])
