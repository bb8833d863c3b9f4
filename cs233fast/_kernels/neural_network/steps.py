"""Many steps of training in one compiled call, shared between threads.

A piece of a batch has two phases. In the first, chunks of its rows go forward and back. In the
second, each task finds the gradient of a block of weights over all the rows, and updates it. No
sum is split between threads, so any number of them gives the same bits.

Handing work to a thread takes as long as a small batch, so the threads stay in the kernel and wait
for each other by spinning. Each starts on its own share, then takes from the ends of the others'.
None depends on another being there.
"""

from typing import NamedTuple

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import helper, inlined, kernel
from cs233fast._core.compile.target import TALL
from cs233fast._core.data.arrays import CACHE_LINE, Floats1, Indices1
from cs233fast._core.simd import control
from cs233fast._kernels.neural_network import convolution, dense
from cs233fast._kernels.neural_network.activations import activate, drop, times_slope
from cs233fast._kernels.neural_network.losses import row_loss
from cs233fast._kernels.neural_network.state import Network, Pieces, Record, Rows

_MOST_SPINS = 4000  # a fraction of a millisecond; then the one awaited has likely lost its core
_FETCHED_BYTES, _MOST_ROWS_AHEAD = 4096, 16
COUNTER_LENGTH = 16  # the first has its cache lines to itself


class Schedule(NamedTuple):
    pieces: Pieces
    n_threads: int
    n_chunks: int
    n_tasks: int  # 0 to predict
    # The chunks and tasks finished so far; then, for each, the last phase in which it was claimed.
    counters: Indices1
    penalties: Floats1  # each task's part of the loss


@kernel
def run_steps(network: Network, rows: Rows, schedule: Schedule, thread: int) -> bool:
    """Return False to give way to another thread. The next call goes on from there."""
    mode = control.change_mode(-1, control.FLUSH_SUBNORMALS)
    counters, per_piece = schedule.counters, schedule.n_chunks + schedule.n_tasks
    phase, n_spins = control.atomic_read(counters, 0) // per_piece * 2, 0
    while phase < 2 * len(schedule.pieces) and n_spins < _MOST_SPINS:
        if (
            control.atomic_read(counters, 0)
            < phase // 2 * per_piece + phase % 2 * schedule.n_chunks
        ):
            control.pause()
            n_spins += 1
        else:
            control.atomic_add(counters, 0, _take_part(network, rows, schedule, thread, phase))
            phase, n_spins = phase + 1, 0
    control.change_mode(0, mode)
    return n_spins < _MOST_SPINS


@inlined
def _take_part(network: Network, rows: Rows, schedule: Schedule, thread: int, phase: int) -> int:
    """Do what is not yet claimed in a phase, and return how many chunks or tasks that was."""
    piece, n_threads, n_done = schedule.pieces[phase // 2], schedule.n_threads, 0
    n_items = schedule.n_tasks if phase % 2 else schedule.n_chunks
    claims = COUNTER_LENGTH + phase % 2 * schedule.n_chunks
    n_rows, scratch = piece.stop - piece.start, network.scratch + thread * network.scratch_length
    n_tiles = (n_rows + TALL - 1) // TALL
    for turn in range(n_threads):
        owner = (thread + turn) % n_threads
        first, stop = owner * n_items // n_threads, (owner + 1) * n_items // n_threads
        for i in range(stop - first):
            item = stop - 1 - i if turn else first + i
            if control.atomic_max(schedule.counters, claims + item, phase + 1) > phase:
                break
            n_done += 1
            if phase % 2:
                squares = _run_task(network, rows, network.tasks[item], piece, scratch)
                schedule.penalties[item] += squares * piece.decay * piece.n_batch_rows / 2
                continue
            start, end = item * n_tiles // n_items * TALL, (item + 1) * n_tiles // n_items * TALL
            if start < end:
                chunk = piece.start, start, min(end, n_rows)
                _forward(network, rows, chunk, schedule.n_tasks > 0, scratch)
                if schedule.n_tasks:
                    part = len(network.lists) // n_threads
                    _backward(network, rows, chunk, scratch, network.lists[thread * part :])
    return n_done


@helper
def _forward(
    network: Network, rows: Rows, chunk: tuple[int, int, int], trains: bool, scratch: int
) -> None:
    """A chunk is the position of its piece, and a run of that piece's rows."""
    (position, start, stop), memory = chunk, network.memory
    if len(rows.dense):
        _gather(network, rows, chunk)
    for number in range(len(network.layers) - 1):
        layer, after = network.layers[number], network.layers[number + 1]
        if trains:
            _drop(network, rows, chunk, number, layer.inputs)
        if layer.n_pooled:
            for row in range(start, stop):
                convolution.forward(network, number, row, scratch)
        elif number or len(rows.dense):
            dense.forward(network, number, start, stop)
        else:
            dense.sparse_forward(network, rows.sparse, rows.indices[position:][start:stop], start)
        outputs = after.inputs + start * after.stride
        activate(memory, outputs, outputs + (stop - start) * after.stride, layer.activation)
    last = network.layers[-1]
    for row in range(start, stop):
        scores, at = memory[last.inputs + row * last.stride :][: last.n_in], position + row
        if trains:
            deltas, targets = memory[last.deltas + row * last.stride :], rows.targets[at]
            rows.results[at, 0] = row_loss(scores, deltas, targets, rows.shares[at], network.rule)
        else:
            for j in range(len(scores)):
                rows.results[at, j] = scores[j]


@inlined
def _gather(network: Network, rows: Rows, chunk: tuple[int, int, int]) -> None:
    """Copy rows of X into the first layer's inputs, and meanwhile fetch those that come later."""
    (position, start, stop), layer, X = chunk, network.layers[0], rows.dense
    per_line = CACHE_LINE // X.itemsize
    n_fetched = min(X.shape[1], _FETCHED_BYTES // X.itemsize)
    n_ahead = min(_FETCHED_BYTES // X.itemsize // n_fetched, _MOST_ROWS_AHEAD)
    for row in range(start, stop):
        later = rows.indices[min(position + row + n_ahead, len(rows.indices) - 1)] * X.shape[1]
        for j in range(0, n_fetched + per_line - 1, per_line):
            simd.prefetch(X, later + j)
        source = X[rows.indices[position + row]]
        corner = layer.inputs + row * layer.stride + layer.corner
        for line in range(layer.n_lines):
            target = network.memory[corner + line * layer.line_stride :]
            first = line * layer.line_length
            for j in range(layer.line_length):
                target[j] = source[np.uint64(first + j)]


@helper
def _backward(
    network: Network, rows: Rows, chunk: tuple[int, int, int], scratch: int, corners: Indices1
) -> None:
    _, start, stop = chunk
    for number in range(len(network.layers) - 2, -1, -1):
        layer = network.layers[number]
        if layer.n_pooled:
            for row in range(start, stop):
                convolution.backward(network, number, row, scratch, corners)
        elif number:
            dense.backward(network, number, start, stop)
            _drop(network, rows, chunk, number, layer.deltas)
            values = layer.inputs + start * layer.stride
            deltas = layer.deltas + start * layer.stride
            activation, kept = network.layers[number - 1].activation, 1 - network.rule.dropout
            times_slope(
                network.memory, values, deltas, (stop - start) * layer.stride, activation, kept
            )


@inlined
def _drop(network: Network, rows: Rows, chunk: tuple[int, int, int], number: int, at: int) -> None:
    (position, start, stop), layer = chunk, network.layers[number]
    for row in range(start, stop if layer.is_dropped and network.rule.dropout else 0):
        values = network.memory[at + row * layer.stride :][: layer.n_in]
        drop(values, network.rule.dropout, rows.seed, rows.first_visit + position + row, number)


@inlined
def _run_task(network: Network, rows: Rows, task: Record, piece: Record, scratch: int) -> float:
    if network.layers[task.layer].n_pooled:
        return convolution.step(network, task, piece, scratch)
    if task.layer or len(rows.dense):
        dense.gradient(network, task, piece.stop - piece.start, scratch)
    else:
        indices = rows.indices[piece.start : piece.stop]
        dense.sparse_gradient(network, task, rows.sparse, indices, scratch)
    return dense.step(network, task, piece, scratch)
