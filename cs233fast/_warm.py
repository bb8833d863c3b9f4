"""`cs233fast warm`: compiling every signature that the kernels declare."""

import pkgutil
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

from cs233fast import _kernels
from cs233fast._core.compile.cache import writable_folder
from cs233fast._core.compile.jit import KERNELS, declared_signatures
from cs233fast._core.parallel.threads import in_processes

_SLOWEST = "tree", "neural_network"  # they have few kernels, but large ones


def run_warm() -> int:
    """Return the exit status."""
    started, folder = time.monotonic(), writable_folder()
    if folder is None:
        print("cs233fast warm: there is nowhere to write. Set NUMBA_CACHE_DIR.", file=sys.stderr)
        return 1
    for name in for_each_package(_compile_package):
        print(f"{time.monotonic() - started:4.0f} s  {name}", flush=True)
    print(f"All is compiled, in {folder}")
    return 0


def for_each_package(work: Callable[[str], str]) -> Iterator[str]:
    """Call `work` on every package's name, on all cores."""
    groups = kernels_by_package()
    # The slowest first, so that the processes finish together.
    names = sorted(groups, key=lambda name: (name not in _SLOWEST, -len(groups[name])))
    return in_processes([partial(work, name) for name in names])


def kernels_by_package() -> dict[str, list[Any]]:
    """Return all the kernels. Those of one package share helpers, which then compile once."""
    for module in pkgutil.walk_packages(_kernels.__path__, f"{_kernels.__name__}."):
        import_module(module.name)
    groups = defaultdict(list)
    for kernel in KERNELS:
        if kernel.__module__.startswith("cs233fast."):
            groups[kernel.__module__.split(".")[-2]].append(kernel)
    return groups


def _compile_package(name: str) -> str:
    for kernel in kernels_by_package()[name]:
        for signature in declared_signatures(kernel):
            kernel.compile(signature)
    return name
