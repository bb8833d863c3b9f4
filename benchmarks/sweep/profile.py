"""Where a call spends its time."""

import cProfile
import pstats
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

_SECONDS, _N_SHOWN = 0.1, 3
_LEFT_OUT = {"_kernels", "_core"}


def hot_modules(call: Callable[[], object]) -> str:
    """Name the modules with the most time. The call must use one thread, as only one is seen."""
    call()
    profiler, ends = cProfile.Profile(builtins=False), time.perf_counter() + _SECONDS
    while time.perf_counter() < ends:
        profiler.runcall(call)
    times = Counter[str]()
    for (path, _, _), (_, _, own, _, _) in vars(pstats.Stats(profiler))["stats"].items():
        times[_module_of(Path(path))] += own
    total = times.total()
    return ", ".join(f"{name} {own / total:.0%}" for name, own in times.most_common(_N_SHOWN))


def _module_of(path: Path) -> str:
    """Another library counts as one module."""
    backwards = path.with_suffix("").parts[::-1]
    for depth, part in enumerate(backwards):
        if part == "cs233fast":
            return ".".join(p for p in backwards[:depth][::-1] if p not in _LEFT_OUT)
        if part == "site-packages":
            return backwards[depth - 1]
    return "standard library"
