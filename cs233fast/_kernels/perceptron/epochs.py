"""What both perceptrons share: the visiting order, the count of mistakes, and when to stop.

The epoch loop is compiled, and may return at any row. All that it needs to go on is in a `Course`.
"""

from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, inlined
from cs233fast._core.data.arrays import Floats, Floats2, Indices, Indices1, Indices2
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.optimize.shuffling import shuffle

CONVERGED, CYCLE, MAX_ITER, PLATEAU = range(4)
STOP_REASONS = ("converged", "cycle", "max_iter", "tol")

# The entries of `Course.clock`.
PLACE, EPOCH, N_RUNNING, N_LOGGED = range(4)

_LOG_EPOCHS = 1024


class Schedule(NamedTuple):
    max_iter: int
    seed: int | None  # None keeps the order fixed


class Course(NamedTuple):
    """The progress of some binary problems that share their visits."""

    clock: Indices1
    order: Indices1
    random: Indices1  # the shuffler's state; empty if the order is fixed
    running: Indices1  # the problems still running come first
    mistakes: Indices1  # in this epoch
    log: Indices2  # mistakes by problem in recent epochs, and -1 once it has stopped
    last_epochs: Indices1
    reasons: Indices1
    snapshots: Floats2  # of the states, at the last epoch that was a power of two; may be empty

    @classmethod
    def start(cls, order: Indices, states: Floats, schedule: Schedule, cycles: bool) -> "Course":
        """`cycles` says that a problem's row of `states` determines all that it does next."""
        n_problems, shuffled = len(states), schedule.seed is not None
        course = cls(
            np.array([0, 0, n_problems, 0], np.int64),
            order.copy(),
            np.array([schedule.seed] if shuffled else [], np.int64),
            np.arange(n_problems, dtype=np.int64),
            np.zeros(n_problems, np.int64),
            np.full((min(schedule.max_iter, _LOG_EPOCHS), n_problems), -1, np.int64),
            np.full(n_problems, schedule.max_iter, np.int64),
            np.full(n_problems, MAX_ITER, np.int64),
            states[: n_problems if cycles and not shuffled else 0].copy(),
        )
        shuffle(course.order, course.random)
        return course


class Record(NamedTuple):
    """How a binary problem went."""

    mistakes_per_epoch: Indices
    stop_reason: str


class Logbook:
    """Empties a course's log between kernel calls."""

    def __init__(self, course: Course, advance: Advance) -> None:
        self._course, self._advance = course, advance
        self._pages: list[Indices] = []

    def is_finished(self) -> bool:
        clock, log = self._course.clock, self._course.log
        if clock[N_LOGGED]:
            self._pages.append(log[: clock[N_LOGGED]].copy())
            self._advance(int(np.count_nonzero(self._pages[-1] >= 0)))
            log[: clock[N_LOGGED]], clock[N_LOGGED] = -1, 0
        return not clock[N_RUNNING]

    def records(self) -> list[Record]:
        return [
            Record(counts[counts >= 0], STOP_REASONS[reason])
            for counts, reason in zip(
                np.concatenate(self._pages).T, self._course.reasons, strict=True
            )
        ]


@inlined
def may_go_on(course: Course) -> bool:
    return bool(course.clock[N_RUNNING] > 0 and course.clock[N_LOGGED] < len(course.log))


@helper
def end_epoch(course: Course, states: Floats) -> None:
    """Log the epoch, retire the problems that are done, and order the next."""
    clock = course.clock
    epoch, n_running = clock[EPOCH] + 1, 0
    for p in course.running[: clock[N_RUNNING]]:
        if course.mistakes[p] == 0:
            course.last_epochs[p], course.reasons[p] = epoch, CONVERGED
        elif len(course.snapshots) and course.reasons[p] == MAX_ITER:
            _look_for_cycle(course, p, states[p], epoch)
        course.log[clock[N_LOGGED], p], course.mistakes[p] = course.mistakes[p], 0
        if epoch < course.last_epochs[p]:
            course.running[n_running] = p
            n_running += 1
    clock[PLACE], clock[EPOCH], clock[N_RUNNING] = 0, epoch, n_running
    clock[N_LOGGED] += 1
    shuffle(course.order, course.random)


@inlined
def _look_for_cycle(course: Course, p: int, state: Floats, epoch: int) -> None:
    """Brent's method. A cycle is left in the state that running to `max_iter` would reach."""
    snapshot, n_same = course.snapshots[p], 0
    while n_same < len(state) and state[n_same] == snapshot[n_same]:
        n_same += 1
    if n_same == len(state):
        taken_at = 1
        while taken_at < epoch:
            taken_at *= 2
        period = epoch - taken_at // 2
        course.last_epochs[p] = epoch + (course.last_epochs[p] - epoch) % period
        course.reasons[p] = CYCLE
    elif epoch & (epoch - 1) == 0:
        for j in range(len(state)):
            snapshot[j] = state[j]
