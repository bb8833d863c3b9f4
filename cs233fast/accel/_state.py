"""Whether the accelerator is on, and what it has done."""

import contextlib
import json
import os
import tempfile
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Call(NamedTuple):
    name: str  # of the estimator or function
    seconds: float
    fallback: str = ""  # why it ran on scikit-learn, if it did
    their_seconds: float | None = None
    verdict: str = ""


@dataclass
class Tally:
    n_here: int = 0
    seconds_here: float = 0.0
    fallbacks: Counter[str] = field(default_factory=Counter)  # by reason
    seconds_fallen_back: float = 0.0
    their_seconds: float = 0.0  # for the calls that ran here, with `compare`
    verdicts: Counter[str] = field(default_factory=Counter)

    def add(self, call: Call) -> None:
        if call.fallback:
            self.fallbacks[call.fallback] += 1
            self.seconds_fallen_back += call.seconds
            return
        self.n_here, self.seconds_here = self.n_here + 1, self.seconds_here + call.seconds
        self.their_seconds += call.their_seconds or 0.0
        self.verdicts.update([call.verdict] if call.verdict else [])


class Session:
    """Other processes write their calls to `log`, from which the first one reads them."""

    def __init__(self, check: bool = False, compare: bool = False, log: str = "") -> None:
        self.check, self.compare = check, compare
        self._tallies: dict[str, Tally] = defaultdict(Tally)
        self._owner, self._log, self._n_read = 0 if log else os.getpid(), log, 0

    def shared_log(self) -> str:
        with lock:
            if not self._log:
                self._folder = tempfile.TemporaryDirectory(prefix="cs233fast-")
                self._log = str(Path(self._folder.name, "calls"))
        return self._log

    def record(self, call: Call) -> None:
        if self._owner == os.getpid():
            with lock:
                self._tallies[call.name].add(call)
        elif self._log:
            with contextlib.suppress(OSError), open(self._log, "ab", buffering=0) as file:
                file.write(json.dumps(call).encode() + b"\n")

    def tallies(self) -> dict[str, Tally]:
        with lock, contextlib.suppress(OSError):
            for line in Path(self._log).read_bytes().split(b"\n")[self._n_read : -1]:
                call = Call(*json.loads(line))
                self._tallies[call.name].add(call)
                self._n_read += 1
        return dict(self._tallies)


class _Thread(threading.local):
    is_suspended = False


current: Session | None = None
lock, _thread = threading.RLock(), _Thread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )


def active() -> Session | None:
    return None if _thread.is_suspended else current


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    """Let this thread's calls go to scikit-learn, uncounted."""
    earlier, _thread.is_suspended = _thread.is_suspended, True
    try:
        yield
    finally:
        _thread.is_suspended = earlier
