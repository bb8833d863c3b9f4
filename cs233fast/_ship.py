"""Compiling the kernels that a wheel holds: `python -m cs233fast._ship KIND FOLDER [PACKAGE ...]`.

Numba fixes its target on import, so each instruction set has a process of its own.
"""

import json
import os
import platform
import subprocess
import sys
from functools import partial
from pathlib import Path

_V3 = "sse3 ssse3 sse4.1 sse4.2 popcnt cx16 sahf avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"
_V4 = f"{_V3} avx512f avx512bw avx512cd avx512dq avx512vl"
# The model and features of each. Those with VNNI hold only the kernels that gain from it.
PORTABLE = {
    "avx2": ("x86-64-v3", _V3),
    "avx2-vnni": ("x86-64-v3", f"{_V3} avxvnni"),
    "avx512": ("x86-64-v4", _V4),
    "avx512-vnni": ("x86-64-v4", f"{_V4} avx512vnni"),
}


def ship(kind: str, folder: Path, packages: list[str]) -> None:
    """`kind` is "native", or "portable", which on other CPUs than x86 means their baseline."""
    targets: dict[str, dict[str, str]] = {"native": {}}
    if kind == "portable":
        is_x86 = platform.machine().lower() in ("x86_64", "amd64")
        targets = {
            name: {
                "NUMBA_CPU_NAME": model,
                "NUMBA_CPU_FEATURES": ",".join(f"+{each}" for each in features.split()),
            }
            for name, (model, features) in (
                PORTABLE if is_x86 else {"baseline": ("generic", "")}
            ).items()
        }
    for name, variables in targets.items():
        script = "import sys; from cs233fast._ship import compile_set; compile_set(*sys.argv[1:])"
        command = [sys.executable, "-c", script, str(folder / name), *packages]
        subprocess.run(command, env={**os.environ, **variables}, check=True)


def compile_set(path: str, *packages: str) -> None:
    from cs233fast._core.compile.cache import own_manifest
    from cs233fast._core.compile.shipped import MANIFEST
    from cs233fast._warm import for_each_package

    folder = Path(path)
    folder.mkdir(parents=True)
    (folder / MANIFEST).write_text(json.dumps(own_manifest(), indent=1))
    work = partial(_ship_package, folder)
    for name in map(work, packages) if packages else for_each_package(work):
        print(f"cs233fast: {folder.name}: {name} is compiled", file=sys.stderr, flush=True)


def _ship_package(folder: Path, name: str) -> str:
    from cs233fast._core.compile.cache import KernelCache
    from cs233fast._core.compile.fingerprint import uses
    from cs233fast._core.compile.jit import declared_signatures
    from cs233fast._core.compile.numba_hooks import serialised
    from cs233fast._core.simd import pair_multiply_add
    from cs233fast._warm import kernels_by_package

    for kernel in kernels_by_package()[name]:
        store = KernelCache(kernel.py_func)
        for signature in declared_signatures(kernel):
            if not folder.name.endswith("vnni") or uses(
                kernel.py_func, signature, pair_multiply_add
            ):
                kernel.compile(signature)
                payload = store.find(signature) or serialised(kernel.overloads[signature])
                assert payload is not None, f"{kernel} cannot be kept"
                store.ship(signature, payload, folder)
    return name


if __name__ == "__main__":
    ship(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
