"""What both perceptrons share: the order of the rows, the count of mistakes, and when to stop.

The training loop is compiled, and may return at any row. It resumes from a `Progress`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, inlined
from cs233fast._core.data.arrays import Floats, Floats2, Indices, Indices1, Indices2
from cs233fast._core.parallel.blocks import checkpoint
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.optimize.shuffling import shuffle

CONVERGED, CYCLE, MAX_ITER, TOL, INSEPARABLE = range(5)
STOP_REASONS = ("converged", "cycle", "max_iter", "tol", "inseparable")

# The entries of `Progress.counters`.
POSITION, EPOCH, N_RUNNING, N_LOGGED = range(4)

_LOG_EPOCHS = 1024


class Schedule(NamedTuple):
    max_iter: int
    seed: int | None  # None keeps the order fixed
    gives_up: bool = False  # once the classes are proved inseparable


class Progress(NamedTuple):
    """The state of training for binary problems that take the rows in the same order."""

    counters: Indices1
    order: Indices1
    random: Indices1  # the shuffler's state; empty if the order is fixed
    running: Indices1  # the problems still running come first
    mistakes: Indices1  # in this epoch
    log: Indices2  # mistakes by problem in recent epochs, and -1 once it has stopped
    last_epochs: Indices1
    reasons: Indices1
    snapshots: Floats2  # of the states, at the last epoch that was a power of two; may be empty

    @classmethod
    def start(cls, order: Indices, states: Floats, schedule: Schedule, cycles: bool) -> "Progress":
        """`cycles` says that a problem's row of `states` determines all that it does next.

        `order` is shuffled in place, now and after each epoch.
        """
        n_problems, shuffled = len(states), schedule.seed is not None
        progress = cls(
            np.array([0, 0, n_problems, 0], np.int64),
            order,
            np.array([schedule.seed] if shuffled else [], np.int64),
            np.arange(n_problems, dtype=np.int64),
            np.zeros(n_problems, np.int64),
            np.full((min(schedule.max_iter, _LOG_EPOCHS), n_problems), -1, np.int64),
            np.full(n_problems, schedule.max_iter, np.int64),
            np.full(n_problems, MAX_ITER, np.int64),
            states[: n_problems if cycles and not shuffled else 0].copy(),
        )
        shuffle(progress.order, progress.random)
        return progress


class Record(NamedTuple):
    """How a binary problem went."""

    mistakes_per_epoch: Indices
    stop_reason: str


class History:
    """The mistakes of every epoch so far."""

    def __init__(self, progress: Progress, advance: Advance) -> None:
        self._progress, self._advance, self._chunks = progress, advance, list[Indices]()

    def run(self, train: Callable[[], None], n_epochs: int) -> None:
        """Call `train` until that epoch or every problem is over, and empty the log each time."""
        counters, log = self._progress.counters, self._progress.log
        while counters[N_RUNNING] and counters[EPOCH] < n_epochs:
            checkpoint()
            train()
            if n_logged := counters[N_LOGGED]:
                self._chunks.append(log[:n_logged].copy())
                self._advance(int(np.count_nonzero(self._chunks[-1] >= 0)))
                log[:n_logged], counters[N_LOGGED] = -1, 0

    def records(self) -> list[Record]:
        by_problem = zip(np.concatenate(self._chunks).T, self._progress.reasons, strict=True)
        return [Record(counts[counts >= 0], STOP_REASONS[reason]) for counts, reason in by_problem]


@inlined
def can_continue(progress: Progress) -> bool:
    return bool(
        progress.counters[N_RUNNING] > 0 and progress.counters[N_LOGGED] < len(progress.log)
    )


@helper
def end_epoch(progress: Progress, states: Floats) -> None:
    """Log the epoch, retire the problems that are done, and order the next."""
    counters = progress.counters
    epoch, n_running = counters[EPOCH] + 1, 0
    for p in progress.running[: counters[N_RUNNING]]:
        if progress.mistakes[p] == 0:
            progress.last_epochs[p], progress.reasons[p] = epoch, CONVERGED
        elif len(progress.snapshots) and progress.reasons[p] == MAX_ITER:
            _look_for_cycle(progress, p, states[p], epoch)
        progress.log[counters[N_LOGGED], p], progress.mistakes[p] = progress.mistakes[p], 0
        if epoch < progress.last_epochs[p]:
            progress.running[n_running] = p
            n_running += 1
    counters[POSITION], counters[EPOCH], counters[N_RUNNING] = 0, epoch, n_running
    counters[N_LOGGED] += 1
    shuffle(progress.order, progress.random)


@inlined
def _look_for_cycle(progress: Progress, p: int, state: Floats, epoch: int) -> None:
    """Brent's cycle detection. It stops in the state that `max_iter` epochs would reach."""
    snapshot, n_same = progress.snapshots[p], 0
    while n_same < len(state) and state[n_same] == snapshot[n_same]:
        n_same += 1
    if n_same == len(state):
        taken_at = 1
        while taken_at < epoch:
            taken_at *= 2
        period = epoch - taken_at // 2
        progress.last_epochs[p] = epoch + (progress.last_epochs[p] - epoch) % period
        progress.reasons[p] = CYCLE
    elif epoch & (epoch - 1) == 0:
        for j in range(len(state)):
            snapshot[j] = state[j]
