"""How much memory the process may have, and how much of that is still free."""

import contextlib
import functools
import math
import mmap
import os
import sys
from pathlib import Path

if sys.platform != "win32":
    import resource

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_LEAST_JUDGED = 4 << 20  # asking the system would slow smaller calls
_RESERVE = 64 << 20  # of address space: BLAS and LLVM end the process when they find none


def require_memory(n_bytes: float, what: str, advice: str = "Pass fewer rows at a time.") -> None:
    """Raise MemoryError now, since the system would grant the pages and then kill the process.

    `n_bytes` is the most that the step will hold at once, on top of what is in use already.
    """
    if n_bytes >= _LEAST_JUDGED and n_bytes > (free := free_memory()):
        size = f"{n_bytes / 2**30:,.2f}" if n_bytes < 2**80 else f"over {2**50:,}"
        raise MemoryError(
            f"{what} would take {size} GiB, and this process can use {free / 2**30:,.2f} GiB "
            f"more. {advice}"
        )


def free_memory() -> float:
    """Return what is left under the tightest limit."""
    resident, *mapped = _in_use()
    capped = (cap - used - _RESERVE for cap, used in zip(_caps(), mapped, strict=True))
    return max(min(_physical_memory() - resident, *capped), 0)


def memory_limit() -> float:
    """Return the tightest limit, whatever is in use."""
    return min(_physical_memory(), *_caps())


def _in_use() -> tuple[int, int, int]:
    """Return resident memory that no file backs, address space and data. Only Linux tells."""
    try:
        size, resident, shared, _, _, data, _ = Path("/proc/self/statm").read_bytes().split()
    except OSError:
        return 0, 0, 0
    page = mmap.PAGESIZE
    return page * (int(resident) - int(shared)), page * int(size), page * int(data)


def _caps() -> list[float]:
    """Return what `ulimit -v` and `ulimit -d` allow."""
    if sys.platform == "win32":
        return [math.inf, math.inf]
    caps = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return [math.inf if cap == resource.RLIM_INFINITY else cap for cap in caps]


@functools.cache
def _physical_memory() -> float:
    limits = [math.inf]  # Windows has no sysconf, but it does not overcommit either
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CGROUP_LIMITS:
        with contextlib.suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    return min(limits)
