"""scikit-learn's gallery, with and without the accelerator: `python -m benchmarks.gallery FOLDER`.

FOLDER is `examples` in its source distribution. The two ways run side by side, with one thread
each. Every example starts from a process that has imported scikit-learn and matplotlib already.
"""

import argparse
import contextlib
import multiprocessing
import os
import re
import runpy
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

_DOWNLOADS = re.compile(
    r"fetch_\w+\(|urlretrieve|urlopen|url = |scipy\.datasets|https?://\S+\.(csv|gz|zip)\b"
)
_PRELOADED = [
    "matplotlib.pyplot",
    "pandas",
    "sklearn.datasets",
    "sklearn.ensemble",
    "sklearn.cluster",
]


class Run(NamedTuple):
    error: str = ""
    seconds: float = 0.0
    n_here: int = 0
    reasons: tuple[str, ...] = ()  # for falling back


def _run(path: Path, accelerated: bool, core: int, pipe: Connection) -> None:
    os.setsid()  # so that its workers can be ended with it
    os.sched_setaffinity(0, [core])
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.argv[:], error, started = [str(path)], "", time.perf_counter()
        acceleration = __import__("cs233fast").accelerate() if accelerated else None
        try:
            runpy.run_path(str(path), run_name="__main__")
        except Exception as raised:
            error = f"{type(raised).__name__}: {raised}"[:200]
        seconds, calls = time.perf_counter() - started, acceleration.calls() if acceleration else {}
    reasons = tuple(f"{name}: {why}" for name, each in calls.items() for why in each.fallbacks)
    pipe.send(Run(error, seconds, sum(each.n_here for each in calls.values()), reasons))


def run_example(path: Path, accelerated: bool, core: int, limit: float) -> Run:
    context = multiprocessing.get_context("forkserver")
    near, far = context.Pipe(duplex=False)
    process = context.Process(target=_run, args=(path, accelerated, core, far))
    process.start()
    far.close()
    try:
        return near.recv() if near.poll(limit) else Run("it ran out of time")
    except EOFError:
        return Run("it crashed")
    finally:
        assert process.pid is not None
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--limit", type=float, default=30, help="seconds for one example")
    given = parser.parse_args()
    os.environ.update(MPLBACKEND="Agg", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    multiprocessing.set_forkserver_preload(_PRELOADED)
    every = sorted(given.folder.resolve().rglob("plot_*.py"))
    paths = [path for path in every if not _DOWNLOADS.search(path.read_text("utf-8"))]
    cores = sorted(os.sched_getaffinity(0))

    def run_all(accelerated: bool) -> list[Run]:
        runs = []
        for number, path in enumerate(paths):
            runs.append(run_example(path, accelerated, cores[-accelerated], given.limit))
            print(
                number,
                path.stem,
                "accelerated" * accelerated,
                *runs[-1],
                file=sys.stderr,
                flush=True,
            )
        return runs

    with ThreadPoolExecutor(2) as pool:
        plain, ours = pool.map(run_all, (False, True))
    both = [(a, b) for a, b in zip(plain, ours, strict=True) if not a.error and not b.error]
    used = [(a, b) for a, b in both if b.n_here]
    print(f"{len(paths)} of {len(every)} examples need no download.")
    n_plain, n_ours = (sum(not each.error for each in runs) for runs in (plain, ours))
    print(f"Finished: {n_plain} plain, {n_ours} accelerated.")
    print(f"{len(used)} ran something here, and {sum(bool(b.reasons) for _, b in both)} fell back.")
    for label, pairs in ("that finish both ways", both), ("that ran something here", used):
        theirs, accelerated = (sum(pair[side].seconds for pair in pairs) for side in (0, 1))
        print(f"The {len(pairs)} {label}: {theirs:.0f} s plain, {accelerated:.0f} s accelerated.")


if __name__ == "__main__":
    main()
