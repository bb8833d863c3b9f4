"""Compiled kernels that come with the package, and which of them this process may run.

Each set is a folder of cache entries, with a manifest of what it was compiled for.
"""

import functools
import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numba

from cs233fast._core.compile.numba_hooks import CPU
from cs233fast._core.compile.target import describe

FOLDER = Path(__file__).resolve().parents[2] / "_compiled"
MANIFEST = "manifest.json"


class KernelSet(NamedTuple):
    folder: Path
    objection: str  # why it cannot be used; empty if it can
    n_features: int = 0


def manifest(compiler: str | None) -> dict[str, Any]:
    """Describe the code that this process compiles. `compiler` is a digest of our part."""
    triple, _, features = CPU or ("", "", "")
    return {
        "Python": f"{sys.implementation.cache_tag}{getattr(sys, 'abiflags', '')}",
        "Numba": numba.__version__,
        "system": triple.partition("darwin")[0],  # the rest is the version of macOS
        "compiler": compiler,
        "settings": f"bounds checks {bool(numba.config.BOUNDSCHECK)}, {numba.config.OPT!r}",
        "features": [name for name in features.split(",") if name.startswith("+")],
    }


@functools.cache
def kernel_sets(compiler: str | None) -> list[KernelSet]:
    """Return them all, those that use the most of a CPU first."""
    ours = manifest(compiler)
    found = [_judge(path, ours) for path in sorted(FOLDER.glob(f"*/{MANIFEST}"))]
    return sorted(found, key=lambda each: -each.n_features)


def _judge(path: Path, ours: dict[str, Any]) -> KernelSet:
    try:
        theirs = json.loads(path.read_bytes())
        features = set(theirs["features"])
        differing = [name for name in ours if name != "features" and theirs[name] != ours[name]]
        tile = describe(theirs["system"], ",".join(features))
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return KernelSet(path.parent, "its manifest is damaged")
    objection = ""
    if differing:
        objection = f"it is for {differing[0]} {theirs[differing[0]]}, not {ours[differing[0]]}"
    elif lacking := sorted(features - set(ours["features"])):
        objection = f"this CPU lacks {', '.join(name[1:] for name in lacking[:4])}"
    elif tile != describe(ours["system"], ",".join(ours["features"])):
        objection = "this CPU has wider vectors"  # and the Python side lays out arrays for those
    return KernelSet(path.parent, objection, len(features))
