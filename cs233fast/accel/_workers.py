"""Acceleration in joblib's worker processes, which start as new interpreters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import joblib
from joblib.parallel import LokyBackend

from cs233fast.accel import _state


@dataclass
class _Task:
    function: Callable[[], Any]
    check: bool
    compare: bool
    log: str

    def __call__(self) -> Any:
        """Workers are kept for later calls, which may come after `undo`."""
        from cs233fast.accel import _patches

        _patches.install()
        earlier, _state.current = _state.current, _state.Session(self.check, self.compare, self.log)
        try:
            return self.function()
        finally:
            _state.current = earlier


def _accelerated(function: Callable[[], Any]) -> Callable[[], Any]:
    if (session := _state.current) is None:
        return function
    return _Task(function, session.check, session.compare, session.shared_log())


class _Backend(LokyBackend):
    def submit(self, func: Any, callback: Any = None) -> Any:
        return super().submit(_accelerated(func), callback)

    if not hasattr(LokyBackend, "submit"):  # its name before joblib 1.5

        def apply_async(self, func: Any, callback: Any = None) -> Any:
            return super().apply_async(_accelerated(func), callback)


def install() -> None:
    joblib.register_parallel_backend("loky", _Backend)


def remove() -> None:
    joblib.register_parallel_backend("loky", LokyBackend)
