"""The grid of the sweep, and the timing of one cell."""

import functools
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse

from benchmarks._shared import SMALL, in_new_process, normal_classes, seconds
from benchmarks.race.ceilings import Ceilings
from benchmarks.sweep.profile import hot_modules
from benchmarks.sweep.tasks import TASKS, Problem, Task, our_call, their_call

ROWS = (100,) if SMALL else (100, 1000, 10_000, 100_000, 1_000_000)
COLUMNS = (2, 20) if SMALL else (2, 20, 200, 2000)
MOST_VALUES = 2e7
MOST_SECONDS = 2.0  # a series ends where its next cell is likely to take longer
_REPEATED_SECONDS, MOST_REPEATS = 0.05, 5
_PAUSE_SECONDS = 0 if SMALL else 0.05  # lets the other library's spinning threads fall asleep
OBJECTIVE_TOLERANCE = 1e-5
_TIGHTER = [{}, *({"tol": 10.0 ** -(5 + i), "max_iter": 2000 << i} for i in range(5))]
_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+avx,+avx2,+fma",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


class Condition(NamedTuple):
    dtype: str
    spread: str
    n_threads: int
    avx2: bool = False

    def __str__(self) -> str:
        threads = "1 thread" if self.n_threads == 1 else f"{self.n_threads} threads"
        return f"{self.dtype}, {self.spread}, {threads}" + ", AVX2" * self.avx2


CONDITIONS = (
    Condition("float64", "clustered", 2),
    Condition("float32", "uniform", 2),
    Condition("float32", "clustered", 1),
    Condition("float64", "uniform", 2, avx2=True),
    Condition("float64", "sparse", 2),
)


class Cell(NamedTuple):
    condition: str
    task: str
    n_rows: int
    n_columns: int
    ours: float
    theirs: float
    # The rest is found only for a loss.
    as_good: float = 0.0  # scikit-learn's time to our objective; infinite if that leaves no lead
    ceiling: str = ""
    profile: str = ""

    @property
    def stops_short(self) -> bool:
        return math.isinf(self.as_good)

    @property
    def is_cliff(self) -> bool:
        return self.ours > self.theirs + max(0.1 * self.theirs, 1e-3)


def measure(condition: Condition, names: list[str]) -> list[Cell]:
    """Thread counts and instruction sets are read once, at start-up."""
    target = _AVX2 if condition.avx2 else {}
    warm = [sys.executable, "-m", "cs233fast", "warm"]
    subprocess.run(warm, env={**os.environ, **target}, check=True, stdout=subprocess.DEVNULL)
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(condition.n_threads))
    return in_new_process(functools.partial(_sweep, condition, names), **threads, **target)


def _sweep(condition: Condition, names: list[str]) -> list[Cell]:
    cells, is_sparse = [], condition.spread == "sparse"
    names = [name for name in names if TASKS[name].takes_sparse or not is_sparse]
    for n_columns in COLUMNS[is_sparse:]:  # two columns are never sparse
        print(f"{condition}: {n_columns:,} columns", file=sys.stderr)
        running = sorted(names, key=lambda name: TASKS[name].n_classes)
        for n_rows in (n for n in ROWS if n * n_columns <= MOST_VALUES):
            for name in running.copy():
                cell = _measure(condition, name, n_rows, n_columns)
                if max(cell.ours, cell.theirs) * 10 ** TASKS[name].power > MOST_SECONDS:
                    running.remove(name)
                cells.append(cell)
    return cells


def _measure(condition: Condition, name: str, n_rows: int, n_columns: int) -> Cell:
    """Take the fastest run of each. Noise is far more often slow, so a loss gets more turns."""
    task = TASKS[name]
    problem = make_problem(condition, n_rows, n_columns, task.n_classes)
    cell = Cell(str(condition), name, n_rows, n_columns, math.inf, math.inf)
    for _ in range(3):
        ours, theirs = _fastest(our_call(task, problem)), _time_theirs(condition, task, problem)
        cell = cell._replace(ours=min(cell.ours, ours), theirs=min(cell.theirs, theirs))
        if not cell.is_cliff:
            return cell
    return cell._replace(
        as_good=_time_as_good(cell, task, problem),
        ceiling=_ceilings().share(task.textbook(problem, task.n_classes), cell.ours),
        profile=hot_modules(our_call(task, problem, n_jobs=1)),
    )


@functools.cache
def _ceilings() -> Ceilings:
    """Return those of this process's threads and instruction set."""
    return Ceilings.measure()


def _time_as_good(cell: Cell, task: Task, problem: Problem) -> float:
    """Tighten scikit-learn's settings until it is as good, or no longer clearly faster."""
    if task.objective is None:
        return cell.theirs
    goal = task.objective(our_call(task, problem)(), *problem[:2]) * (1 + OBJECTIVE_TOLERANCE)
    for settings in _TIGHTER:
        call = their_call(task, problem, **settings)
        taken = _fastest(call) if settings else cell.theirs
        if not cell._replace(theirs=taken).is_cliff:
            break
        if task.objective(call(), *problem[:2]) <= goal:
            return taken
    return math.inf


def _time_theirs(condition: Condition, task: Task, problem: Problem) -> float:
    alone = _fastest(their_call(task, problem))
    if not task.takes_jobs or condition.n_threads == 1 or alone < 0.01:
        return alone
    return min(alone, _fastest(their_call(task, problem, n_jobs=condition.n_threads)))


def _fastest(call: Callable[[], object]) -> float:
    time.sleep(_PAUSE_SECONDS)
    times = [seconds(call)]
    while sum(times) < _REPEATED_SECONDS and len(times) < MOST_REPEATS:
        times.append(seconds(call))
    return min(times)


@functools.lru_cache(1)
def make_problem(condition: Condition, n_rows: int, n_columns: int, n_classes: int) -> Problem:
    """There is a query for every ten rows, from 20 to 1,000. Planes label the uniform rows.

    Sparse rows are uniform ones that keep about the square root of their number of values.
    """
    n_all = n_rows + min(max(n_rows // 10, 20), 1000)
    if condition.spread == "clustered":
        X, y = normal_classes(n_all, n_columns, n_classes)
    else:
        rng = np.random.default_rng(0)
        X, planes = rng.random((n_all, n_columns)), rng.standard_normal((n_columns, n_classes))
        kept = n_columns**-0.5 if condition.spread == "sparse" else 1
        X = X * (rng.random(X.shape) < kept) if kept < 1 else X
        scores = (X - 0.5 * kept) @ (planes / np.linalg.norm(planes, axis=0)) / kept**0.5
        y = (scores + 0.1 * rng.standard_normal(scores.shape)).argmax(axis=1)
    X = scipy.sparse.csr_matrix(X) if condition.spread == "sparse" else X.astype(condition.dtype)
    return Problem(X[:n_rows], y[:n_rows], X[n_rows:])
