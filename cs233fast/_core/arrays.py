"""Array types, and allocation that suits the kernels and the machine's memory."""

import contextlib
import functools
import math
import os
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

EPSILON = 2.0**-52  # the spacing of float64 at 1
CENTRE_SAMPLE_ROWS = 63
_CACHE_LINE = 64
_COPIED_VALUES = 1 << 21
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Table(Protocol):
    """Rows of numbers: a clean array, or one of the stand-ins that `tables` describes."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def size(self) -> int: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Any, /) -> Any: ...


def frozen(array: Array) -> Array:
    """Return a read-only view.

    Numba compiles a kernel anew for read-only arrays, so data that may be the caller's always
    takes this form. It also proves that no kernel writes to it.
    """
    view = array.view()
    view.flags.writeable = False
    return view


def as_panels(rows: Array, width: int) -> Array:
    """Transpose each run of `width` rows into an aligned panel. Spare lanes are 0."""
    padded = np.zeros((-(-len(rows) // width), width, rows.shape[1]), rows.dtype)
    padded.reshape(-1, rows.shape[1])[: len(rows)] = rows
    panels = aligned_empty((len(padded), rows.shape[1], width), rows.dtype)
    panels[...] = padded.transpose(0, 2, 1)
    return panels


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return an array that starts on a cache line: a load that straddles two costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(size + _CACHE_LINE, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE
    return buffer[start : start + size].view(dtype).reshape(shape)


def allocate(shape: tuple[int, ...], what: str, dtype: DTypeLike = np.float64) -> Array:
    """Return zeros for a result whose size the caller's input decides, if it fits in memory."""
    if (n_bytes := math.prod(shape) * np.dtype(dtype).itemsize) > memory_limit():
        require_memory(n_bytes, " x ".join(f"{length:,}" for length in shape) + f" {what}")
    return np.zeros(shape, dtype)


def converted(array: Array, dtype: DTypeLike, rows: Indices | None = None) -> Array:
    """Return a C-ordered copy of all or some rows. It is made in pieces, for Ctrl-C's sake."""
    copy = np.empty((len(array if rows is None else rows), *array.shape[1:]), dtype)
    step = max(_COPIED_VALUES // math.prod(array.shape[1:]), 1)
    for start in range(0, len(copy), step):
        piece = slice(start, start + step)
        copy[piece] = array[piece if rows is None else rows[piece]]
    return copy


def sample_rows(n_rows: int, size: int) -> Indices:
    """Return up to `size` distinct row numbers in a scattered order, the same on every call."""
    draw = _kept_draw if size <= CENTRE_SAMPLE_ROWS else _draw
    return draw(n_rows, size)


def _draw(n_rows: int, size: int) -> Indices:
    return frozen(np.random.default_rng(0).choice(n_rows, min(size, n_rows), replace=False))


_kept_draw = functools.lru_cache(16)(_draw)  # making a generator is much of a small fit's time


def sample_median(X: Table) -> Floats:
    """Return a centre for the rows that outliers cannot drag away: the medians of a sample."""
    sample = X[sample_rows(len(X), CENTRE_SAMPLE_ROWS)]
    return np.array(np.sort(sample, axis=0)[len(sample) // 2], np.float64)


def require_memory(n_bytes: int, what: str, advice: str = "Pass fewer rows at a time.") -> None:
    """Raise MemoryError now, since the system would grant the pages and then kill the process."""
    if n_bytes > memory_limit():
        size = f"{n_bytes / 2**30:,.1f}" if n_bytes < 2**80 else f"over {2**50:,}"
        raise MemoryError(
            f"{what} would take {size} GiB, and this process can use "
            f"{memory_limit() / 2**30:,.1f} GiB of memory. {advice}"
        )


@functools.cache
def memory_limit() -> float:
    limits = [math.inf]  # Windows has no sysconf, but it does not overcommit either
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CGROUP_LIMITS:
        with contextlib.suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    return min(limits)
