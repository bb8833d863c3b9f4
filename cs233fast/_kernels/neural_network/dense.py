"""Fully connected layers. The first may read sparse rows where they lie."""

from typing import Any

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import helper
from cs233fast._core.data.arrays import Indices
from cs233fast._core.data.entries import Csr
from cs233fast._kernels.neural_network.optimisers import update
from cs233fast._kernels.neural_network.packing import transpose
from cs233fast._kernels.neural_network.products import Left, Right, multiply
from cs233fast._kernels.neural_network.state import Network, Record, constant, lanes_in, panel_width

# A literal 0 would have a type of its own, for which the product would be compiled again.
_ADJACENT: Any = np.int64(0)  # the table of 0, 1, 2...
_NO_BIASES: Any = np.int64(0)


@helper
def forward(network: Network, number: int, start: int, stop: int) -> None:
    layer, after, memory = network.layers[number], network.layers[number + 1], network.memory
    left = Left(layer.inputs, layer.rows + start, stop - start, _ADJACENT, layer.n_in)
    for column in range(0, layer.n_out, 2 * lanes_in(memory)):
        width = panel_width(memory, layer.n_out, column)
        right = Right(layer.weights + column * layer.padded_in, width, width, layer.biases + column)
        out = after.inputs + start * after.stride + column
        multiply(memory, network.offsets, left, network.parameters, right, out, after.stride)


@helper
def backward(network: Network, number: int, start: int, stop: int) -> None:
    """Find the deltas of the inputs, before any derivative of their activation."""
    layer, after, memory = network.layers[number], network.layers[number + 1], network.memory
    left = Left(after.deltas, after.rows + start, stop - start, _ADJACENT, layer.n_out)
    for column in range(0, layer.n_in, 2 * lanes_in(memory)):
        width = panel_width(memory, layer.n_in, column)
        right = Right(layer.transposed + column * layer.padded_out, width, width, _NO_BIASES)
        out = layer.deltas + start * layer.stride + column
        multiply(memory, network.offsets, left, network.parameters, right, out, layer.stride)


@helper
def gradient(network: Network, task: Record, n_rows: int, out: int) -> None:
    """Write the gradient of a task's weights from `out` on."""
    layer = network.layers[task.layer]
    after = network.layers[task.layer + 1]
    memory = network.memory
    width = panel_width(memory, layer.n_out, task.column)
    left = Left(layer.inputs, task.start, task.stop - task.start, layer.rows, n_rows)
    right = Right(after.deltas + task.column, after.stride, width, _NO_BIASES)
    multiply(memory, network.offsets, left, memory, right, out, width)


@helper
def step(network: Network, task: Record, piece: Record, scratch: int) -> float:
    """Update a task's weights by the gradient in scratch space, and any biases that go with them.

    Return the weights' earlier sum of squares.
    """
    layer = network.layers[task.layer]
    after = network.layers[task.layer + 1]
    memory = network.memory
    width, lanes = panel_width(memory, layer.n_out, task.column), lanes_in(memory)
    panel, length = layer.weights + task.column * layer.padded_in, (task.stop - task.start) * width
    squares = update(network, piece, panel + task.start * width, scratch, length, piece.decay)
    transpose(layer, network.offsets, network.parameters, task.start, task.stop, task.column)
    if task.start == 0:
        for lane in range(0, width, lanes):
            total, deltas = constant(memory, 0.0), after.deltas + task.column + lane
            for row in range(piece.stop - piece.start):
                total = simd.add(total, simd.vector_at(memory, deltas + row * after.stride))
            simd.store(memory, scratch + lane, 0, total)
        update(network, piece, layer.biases + task.column, scratch, width, 0.0)
    return squares


@helper
def sparse_forward(network: Network, X: Csr, indices: Indices, start: int) -> None:
    layer, after, parameters = network.layers[0], network.layers[1], network.parameters
    lanes = lanes_in(parameters)
    for row, index in enumerate(indices):
        for column in range(0, layer.n_out, 2 * lanes):
            width = panel_width(parameters, layer.n_out, column)
            # A narrow panel's one vector stands for both.
            vectors, panel = (0, width - lanes), layer.weights + column * layer.padded_in
            total = simd.vectors_at(parameters, vectors, layer.biases + column)
            for entry in range(X.starts[index], X.starts[index + 1]):
                weights = simd.vectors_at(parameters, vectors, panel + X.columns[entry] * width)
                total = simd.multiply_add(constant(parameters, X.values[entry]), weights, total)
            out = after.inputs + (start + row) * after.stride + column
            simd.store_at(network.memory, vectors, out, total)


@helper
def sparse_gradient(network: Network, task: Record, X: Csr, indices: Indices, out: int) -> None:
    layer, after, memory = network.layers[0], network.layers[1], network.memory
    width = panel_width(memory, layer.n_out, task.column)
    vectors, first, stop = (0, width - lanes_in(memory)), task.start, task.stop
    for at in range(out, out + (stop - first) * width, lanes_in(memory)):
        simd.store(memory, at, 0, constant(memory, 0.0))
    for row, index in enumerate(indices):
        entry, count = X.starts[index], X.starts[index + 1] - X.starts[index]
        while count > 1:  # a binary search, to the last entry before the block if there is one
            half = count >> 1
            entry, count = entry + half * (X.columns[np.uint64(entry + half)] < first), count - half
        deltas = simd.vectors_at(memory, vectors, after.deltas + row * after.stride + task.column)
        while entry < X.starts[index + 1] and X.columns[entry] < stop:
            if X.columns[entry] >= first:
                at = out + (X.columns[entry] - first) * width
                value = constant(memory, X.values[entry])
                total = simd.multiply_add(value, deltas, simd.vectors_at(memory, vectors, at))
                simd.store_at(memory, vectors, at, total)
            entry += 1
