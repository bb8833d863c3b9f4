"""`cs233fast info`: what this installation runs on."""

import platform
from importlib import metadata

import cs233fast
from cs233fast._core.compile.cache import KernelCache, shipped_sets, writable_folder
from cs233fast._core.compile.jit import declared_signatures
from cs233fast._core.compile.numba_hooks import CPU
from cs233fast._core.compile.target import VECTOR_BITS
from cs233fast._core.parallel.threads import thread_count
from cs233fast._warm import kernels_by_package

_PACKAGES = "numba", "llvmlite", "numpy", "scipy", "scikit-learn"
_INSTRUCTION_SETS = {
    "+avx512f": "AVX-512",
    "+avx2": "AVX2",
    "+avx": "AVX",
    "+neon": "NEON",
    "+sse2": "SSE2",
}


def run_info() -> int:
    triple, model, features = CPU or ("unknown", "unknown", "")
    names = (name for feature, name in _INSTRUCTION_SETS.items() if feature in features.split(","))
    sets, kernels = shipped_sets(), [k for group in kernels_by_package().values() for k in group]
    in_use = [each.folder.name for each in sets if not each.objection]
    ready = [
        KernelCache(k.py_func).find(s) is not None for k in kernels for s in declared_signatures(k)
    ]
    lines = [
        ("cs233fast", cs233fast.__version__),
        ("Python", f"{platform.python_version()} on {triple}"),
        *((name, metadata.version(name)) for name in _PACKAGES),
        ("Instruction set", f"{next(names, 'baseline')}, {VECTOR_BITS}-bit vectors ({model})"),
        ("Threads", str(thread_count(None))),
        (
            "Shipped code",
            f"in use: {', '.join(in_use)}" if in_use else "not in use" if sets else "none",
        ),
        *(
            (f"  {each.folder.name}", f"unused: {each.objection}")
            for each in sets
            if each.objection
        ),
        (
            "Compiled kernels",
            f"{sum(ready)} of {len(ready)}" + "; `cs233fast warm` does the rest" * (not all(ready)),
        ),
        ("Cache", str(writable_folder() or "nowhere to write")),
    ]
    for name, value in lines:
        print(f"{name:18}{value}")
    return 0
