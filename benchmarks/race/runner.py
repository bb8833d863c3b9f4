"""Timing the contenders of a row, each in a process of its own."""

import multiprocessing
import statistics
import time
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from benchmarks._shared import seconds
from benchmarks.race.datasets import Split
from benchmarks.race.row import Contender, Row

_LEAST_TURN_SECONDS = 0.5  # quick calls are repeated within a turn
_PAUSE_SECONDS = 0.3  # lets the spinning threads of the last contender fall asleep


class Result(NamedTuple):
    seconds: float
    error: float


def run_row(row: Row, n_rounds: int) -> dict[str, Result | None]:
    """Return each contender's median time, or None if its library is absent.

    The contenders take turns, so that a slow spell of the machine falls on all of them.
    """
    data, context = row.load(), multiprocessing.get_context("spawn")
    pipes: dict[str, Connection] = {}
    errors: dict[str, float] = {}
    processes = []
    try:
        for name, contender in row.contenders.items():
            pipe, far_end = context.Pipe()
            processes.append(context.Process(target=_serve, args=(contender, data, far_end)))
            processes[-1].start()
            far_end.close()
            result = pipe.recv()
            if result is not None:
                pipes[name], errors[name] = pipe, row.error(data, result)
        times: dict[str, list[float]] = {name: [] for name in pipes}
        for _ in range(n_rounds):
            for name, pipe in pipes.items():
                time.sleep(_PAUSE_SECONDS)
                pipe.send("go")
                times[name] += pipe.recv()
    finally:
        for pipe in pipes.values():
            pipe.close()
        for process in processes:
            process.join()
    return {
        name: Result(statistics.median(times[name]), errors[name]) if name in pipes else None
        for name in row.contenders
    }


def _serve(contender: Contender, data: Split, pipe: Connection) -> None:
    try:
        # Unpickled arrays sit in a bytes object; copies are allocated as a user's arrays are.
        call = contender(Split(*(array.copy() for array in data)))
        result: Any = call()  # also the warm-up
    except ImportError:
        pipe.send(None)
        return
    pipe.send(result)
    while _is_asked(pipe):
        times: list[float] = []
        while sum(times) < _LEAST_TURN_SECONDS:
            times.append(seconds(call))
        pipe.send(times)
    for worker in multiprocessing.active_children():  # joblib's would idle on for minutes
        worker.terminate()


def _is_asked(pipe: Connection) -> bool:
    try:
        return bool(pipe.recv())
    except EOFError:
        return False
