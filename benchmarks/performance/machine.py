"""What a run was made on."""

import hashlib
import platform
import subprocess
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

from benchmarks._shared import SMALL, Record
from cs233fast._core.compile.numba_hooks import CPU
from cs233fast._core.compile.target import VECTOR_BITS
from cs233fast._core.parallel.threads import thread_count

ROOT = Path(__file__).resolve().parents[2]
_PACKAGES = (
    "numba", "numpy", "scipy", "dask", "scikit-learn", "scikit-learn-intelex", "faiss-cpu",
    "pykdtree", "imbalanced-learn", "aoclda", "skglm", "glum", "snapml", "torch",
)  # fmt: skip


def describe() -> Record:
    """Results may be mixed only if all of "setup" is the same."""
    sources = b"".join(path.read_bytes() for path in sorted(ROOT.glob("cs233fast/**/*.py")))
    installed = {package.name: package.version for package in metadata.distributions()}
    setup = {
        "host": platform.node(),
        "system": platform.system(),
        "cpu": f"{_cpu_model()} ({CPU[1] if CPU else platform.machine()})",
        "cores": thread_count(None),
        "vector_bits": VECTOR_BITS,
        "python": platform.python_version(),
        "versions": {name: installed[name] for name in _PACKAGES if name in installed},
        "library": hashlib.sha256(sources).hexdigest()[:12],
        "small": SMALL,
    }
    return {
        "setup": setup,
        "date": str(datetime.now(UTC).date()),
        "commit": _git("rev-parse", "--short", "HEAD") or "unknown",
        "edited": bool(_git("status", "--porcelain", "cs233fast", "benchmarks")),
    }


def _cpu_model() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor())


def _git(*arguments: str) -> str:
    command = ["git", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip()
