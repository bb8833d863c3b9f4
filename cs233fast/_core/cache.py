"""An on-disk cache of compiled kernels that cannot go stale.

Numba's own cache watches only the file that defines a function, so a caller keeps running the
old code of a callee edited elsewhere. It also shares one index between signatures, which two
processes can corrupt. Here the key covers every kernel source, and each entry is one
self-checking file that is written atomically.
"""

import contextlib
import functools
import hashlib
import math
import os
import shutil
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np

from cs233fast._core.numba_hooks import CPU, user_cache_folder

_PACKAGE = Path(__file__).resolve().parents[1]
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_NOTICE = (
    "cs233fast: compiling for this CPU, which takes some seconds. `cs233fast warm` does it ahead."
)
_QUIET_SECONDS = 1


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _digest_sources() -> str | None:
    """Return a digest of all compiled code, or None where the sources cannot be read."""
    paths = sorted([*_PACKAGE.glob("_core/**/*.py"), *_PACKAGE.glob("_kernels/**/*.py")])
    try:
        return _digest(*(path.read_bytes() for path in paths)) if paths else None
    except OSError:
        return None


_SOURCES = _digest_sources()


@functools.cache
def _folders() -> list[Path]:
    """Return where entries may live, best first. No two installations share a folder."""
    if _SOURCES is None:
        return []
    private = f"cs233fast-{_digest(_PACKAGE)}"
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, private, _SOURCES)]
    own, user = _PACKAGE / "__pycache__" / "kernels" / _SOURCES, user_cache_folder()
    return [own, Path(user, private, _SOURCES)] if user else [own]


def writable_folder() -> Path | None:
    """Return the folder that new entries go to, if there is one."""
    for folder in _folders():
        with contextlib.suppress(OSError):
            _write_entry(folder / "probe", b"")
            (folder / "probe").unlink(missing_ok=True)
            return folder
    return None


class _Notice:
    """Tells a terminal why nothing is happening, once for each run of kernels that compile."""

    _ended = -math.inf

    def begin(self) -> None:
        with contextlib.suppress(AttributeError, OSError, ValueError):  # there may be no stderr
            if time.monotonic() - self._ended > _QUIET_SECONDS and sys.stderr.isatty():
                print(_NOTICE, file=sys.stderr, flush=True)
        self._ended = math.inf

    def end(self) -> None:
        self._ended = time.monotonic()


_notice = _Notice()


class KernelCache:
    """The compiled code of one kernel, by signature."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def load(self, signature: Any) -> bytes | None:
        name = self._file_name(signature)
        for folder in _folders():
            try:
                entry = (folder / name).read_bytes()
            except OSError:
                continue
            checksum, payload = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                return payload
        _notice.begin()
        return None

    def save(self, signature: Any, payload: bytes | None) -> None:
        """`payload` is None for code that cannot be kept."""
        _notice.end()
        # Sources that changed under a running process no longer describe what it compiled.
        if payload is None or _digest_sources() != _SOURCES:
            return
        name = self._file_name(signature)
        for folder in _folders():
            with contextlib.suppress(OSError):  # with nowhere to write, each process compiles
                _write_entry(folder / name, hashlib.sha256(payload).digest() + payload)
                return

    def _file_name(self, signature: Any) -> str:
        versions = sys.version, numba.__version__, np.__version__
        settings = numba.config.BOUNDSCHECK, numba.config.OPT
        return f"{self._name}-{_digest(signature, CPU, versions, settings)}"


def _write_entry(path: Path, entry: bytes) -> None:
    folder = path.parent
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"{uuid.uuid4().hex}.draft"
    try:
        draft.write_bytes(entry)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    for outdated in folder.parent.iterdir():
        if outdated != folder:
            shutil.rmtree(outdated, ignore_errors=True)
