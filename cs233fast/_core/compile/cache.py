"""An on-disk cache of compiled kernels that cannot go stale.

Numba's own cache watches only the file that defines a function, so a caller keeps running the
old code of a callee edited elsewhere. It also shares one index between signatures, which two
processes can corrupt. Here an entry is one file, written atomically, whose checksum also covers
the kernel's `fingerprint`. Its folder is named for the sources of our part of the compiler.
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
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np

from cs233fast._core.compile import shipped
from cs233fast._core.compile.fingerprint import digest, fingerprint
from cs233fast._core.compile.numba_hooks import INSTRUCTION_SET, user_cache_folder

_PACKAGE = Path(__file__).resolve().parents[2]
_SETTINGS = "jit.py", "numba_hooks.py", "target.py"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_NOTICE = (
    "cs233fast: compiling for this CPU, which takes some seconds. `cs233fast warm` does it ahead."
)
_QUIET_SECONDS = 1


def _digest_compiler() -> str | None:
    """Cover Numba's settings and the code that emits LLVM. Return None if they cannot be read."""
    try:
        settings = [(_PACKAGE / "_core" / "compile" / name).read_bytes() for name in _SETTINGS]
        simd = [path.read_bytes() for path in sorted((_PACKAGE / "_core" / "simd").glob("*.py"))]
        return digest(*settings, *(source for source in simd if b"llvmlite" in source))
    except OSError:
        return None


_SOURCES = _digest_compiler()


@functools.cache
def _folders() -> list[Path]:
    """Return where entries may live, best first. No two installations share a folder."""
    if _SOURCES is None:
        return []
    private = f"cs233fast-{digest(_PACKAGE)}"
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, private, _SOURCES)]
    own, user = _PACKAGE / "__pycache__" / "kernels" / _SOURCES, user_cache_folder()
    return [own, Path(user, private, _SOURCES)] if user else [own]


def _environment() -> tuple[object, ...]:
    versions = sys.version, numba.__version__, np.__version__
    return INSTRUCTION_SET, versions, (numba.config.BOUNDSCHECK, numba.config.OPT)


def shipped_sets() -> list[shipped.KernelSet]:
    return shipped.kernel_sets(_SOURCES) if _SOURCES else []


def own_manifest() -> dict[str, Any]:
    return shipped.manifest(_SOURCES)


@functools.cache
def _usable_sets() -> list[tuple[Path, bytes]]:
    folders = (each.folder for each in shipped_sets() if not each.objection)
    return [(folder, (folder / shipped.MANIFEST).read_bytes()) for folder in folders]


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
        self._function = function

    def load(self, signature: Any) -> bytes | None:
        if (payload := self.find(signature)) is None:
            _notice.begin()
        return payload

    def find(self, signature: Any) -> bytes | None:
        for path, context in self._places(signature):
            try:
                entry = path.read_bytes()
            except OSError:
                continue
            checksum, payload = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
            if self._checksum(signature, context + payload) == checksum:
                return payload
        return None

    def ship(self, signature: Any, payload: bytes, folder: Path) -> None:
        """The checksum covers the manifest, so that the entry is void beside any other."""
        checksum = self._checksum(signature, (folder / shipped.MANIFEST).read_bytes() + payload)
        (folder / self._file_name(signature)).write_bytes(checksum + payload)

    def _places(self, signature: Any) -> Iterator[tuple[Path, bytes]]:
        """The cache comes first: what is there was compiled for this very CPU."""
        name = self._file_name(signature, *_environment())
        yield from ((folder / name, b"") for folder in _folders())
        for folder, manifest in _usable_sets():
            yield folder / self._file_name(signature), manifest

    def save(self, signature: Any, payload: bytes | None) -> None:
        """`payload` is None for code that cannot be kept."""
        _notice.end()
        # Sources that changed while they were being imported may not be those that ran.
        if payload is None or _digest_compiler() != _SOURCES:
            return
        name = self._file_name(signature, *_environment())
        for folder in _folders():
            with contextlib.suppress(OSError):  # with nowhere to write, each process compiles
                _write_entry(folder / name, self._checksum(signature, payload) + payload)
                return

    def _file_name(self, signature: Any, *environment: object) -> str:
        module = self._function.__module__.removeprefix("cs233fast.")  # Windows limits paths
        return f"{module}.{self._function.__qualname__}-{digest(signature, *environment)}"

    def _checksum(self, signature: Any, payload: bytes) -> bytes:
        return hashlib.sha256(fingerprint(self._function, signature).encode() + payload).digest()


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
