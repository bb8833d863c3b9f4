"""Timing the contenders of a row, each in a process of its own."""

import multiprocessing
import statistics
import sys
import time
from multiprocessing.connection import Connection

from benchmarks._shared import SMALL, seconds
from benchmarks.race.datasets import Split
from benchmarks.race.outcome import Result, judge
from benchmarks.race.row import OURS, Contender, Row

TURN_SECONDS = 1e-3 if SMALL else 0.5  # quick calls are repeated within a turn
_PAUSE_SECONDS = 0 if SMALL else 0.3  # lets the last contender's spinning threads fall asleep
# A peer gets no turns if its first call takes this factor, and then these seconds, longer than
# that of the fastest accurate peer. The seconds allow for loading code and starting workers.
BEHIND_FACTOR, BEHIND_SECONDS = 1.5, 3


def run_row(row: Row, n_rounds: int) -> dict[str, Result]:
    """Return each contender's median time, leaving out those whose library is absent.

    The contenders take turns, so that a slow spell of the machine falls on all of them.
    """
    data, context = row.load(), multiprocessing.get_context("spawn")
    pipes: dict[str, Connection] = {}
    results: dict[str, Result] = {}
    processes = []
    try:
        for name, contender in row.contenders.items():
            pipes[name], far_end = context.Pipe()
            processes.append(context.Process(target=_serve, args=(contender, far_end)))
            processes[-1].start()
            far_end.close()
        for pipe in pipes.values():
            pipe.send(data)
        # They import their libraries side by side, and all finish before any is timed.
        for name in [name for name, pipe in pipes.items() if pipe.recv()]:
            pipes[name].send("go")
            taken, result = pipes[name].recv()
            results[name] = Result(taken, row.error(data, result))
        times: dict[str, list[float]] = {name: [] for name in in_contention(row, results)}
        for _ in range(n_rounds):
            for name in times:
                time.sleep(_PAUSE_SECONDS)
                pipes[name].send("go")
                times[name] += pipes[name].recv()
    finally:
        for pipe in pipes.values():
            pipe.close()
        for process in processes:
            process.join()
    for name in row.contenders:
        if name in times:
            results[name] = results[name]._replace(seconds=statistics.median(times[name]))
        figures = "{:9.4f} s   error {:.7g}".format(*results[name]) if name in results else "absent"
        print(f"{row.name:28}{name:30}{figures}", file=sys.stderr)
    return results


def in_contention(row: Row, first_calls: dict[str, Result]) -> list[str]:
    """Return the contenders that are worth timing warm."""
    limit = BEHIND_FACTOR * judge(row, first_calls).peer.seconds + BEHIND_SECONDS
    return [name for name, first in first_calls.items() if name == OURS or first.seconds <= limit]


def _serve(contender: Contender, pipe: Connection) -> None:
    try:
        # Unpickled arrays sit in a bytes object; copies are allocated as a user's arrays are.
        call = contender(Split(*(array.copy() for array in pipe.recv())))
    except ImportError:
        pipe.send(False)
        return
    pipe.send(True)
    if _is_asked(pipe):
        started = time.perf_counter()
        result = call()  # also the warm-up
        pipe.send((time.perf_counter() - started, result))
    while _is_asked(pipe):
        times: list[float] = []
        while sum(times) < TURN_SECONDS:
            times.append(seconds(call))
        pipe.send(times)
    for worker in multiprocessing.active_children():  # joblib's would idle on for minutes
        worker.terminate()


def _is_asked(pipe: Connection) -> bool:
    try:
        return bool(pipe.recv())
    except EOFError:
        return False
