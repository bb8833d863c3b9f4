"""Moving weights between the matrices that users see and the panels that kernels read."""

from collections.abc import Sequence

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import inlined, kernel
from cs233fast._core.data.arrays import (
    Array,
    FrozenIndices1,
    FrozenWorking2,
    Indices,
    Working1,
    Working2,
    clean,
    frozen,
)
from cs233fast._kernels.neural_network.layout import BLOCK, Layers, Plan
from cs233fast._kernels.neural_network.state import Record, lanes_in, panel_width


def pack(plan: Plan, weights: Sequence[Array], parameters: Array, shift: int) -> None:
    """`weights` has each layer's, then each layer's biases. `shift` leads to another copy."""
    n_layers = len(weights) // 2
    for number, start in enumerate(plan.layers["biases"][:-1].tolist()):
        biases = weights[n_layers + number]
        parameters[start + shift :][: len(biases)] = biases
        matrix = frozen(clean(weights[number], parameters.dtype).reshape(-1, len(biases)))
        _pack(matrix, plan.layers, number, plan.offsets, parameters, shift)


def unpack(
    plan: Plan, shapes: Sequence[tuple[int, ...]], parameters: Array, shift: int
) -> list[Array]:
    matrices, vectors = [np.empty(shape, parameters.dtype) for shape in shapes], []
    for number, start in enumerate(plan.layers["biases"][:-1].tolist()):
        vectors.append(parameters[start + shift :][: shapes[number][-1]].copy())
        _unpack(
            parameters, shift, plan.layers, number, matrices[number].reshape(-1, shapes[number][-1])
        )
    return matrices + vectors


@kernel
def _pack(
    matrix: FrozenWorking2,
    layers: Layers,
    number: int,
    offsets: FrozenIndices1,
    parameters: Working1,
    shift: int,
) -> None:
    layer, lanes = layers[number], lanes_in(parameters)
    for first in range(0, layer.n_in, BLOCK):
        stop = min(first + BLOCK, layer.n_in)
        for column in range(0, layer.n_out, 2 * lanes):
            width = panel_width(parameters, layer.n_out, column)
            panel, count = shift + layer.weights + column * layer.padded_in, layer.n_out - column
            for j in range(first, stop):
                _copy(matrix, j * layer.n_out + column, parameters, panel + j * width, count)
            if shift == 0:
                transpose(layer, offsets, parameters, first, stop, column)


@kernel
def _unpack(
    parameters: Working1, shift: int, layers: Layers, number: int, matrix: Working2
) -> None:
    layer = layers[number]
    for first in range(0, layer.n_in, BLOCK):
        for column in range(0, layer.n_out, 2 * lanes_in(parameters)):
            width = panel_width(parameters, layer.n_out, column)
            panel, count = shift + layer.weights + column * layer.padded_in, layer.n_out - column
            for j in range(first, min(first + BLOCK, layer.n_in)):
                _copy(parameters, panel + j * width, matrix, j * layer.n_out + column, count)


@inlined
def _copy(source: Array, start: int, target: Array, at: int, count: int) -> None:
    """Copy two vectors, or `count` numbers if that is less."""
    if count >= 2 * lanes_in(source):
        simd.store(target, at, 0, simd.load(source, start, 0, simd.zeros(source, (0,), 2)))
    else:
        for i in range(count):
            target.flat[at + i] = source.flat[start + i]


@inlined
def transpose(
    layer: Record, offsets: Indices, parameters: Array, start: int, stop: int, column: int
) -> None:
    """Bring the transposed copy, if any, up to date with some rows of one panel of weights."""
    lanes, width = lanes_in(parameters), panel_width(parameters, layer.n_out, column)
    panel = layer.weights + column * layer.padded_in
    if layer.transposed and layer.n_pooled:
        covered = offsets[layer.covered :]
        for lane in range(min(width, layer.n_out - column)):
            target = layer.transposed + (column + lane) * layer.n_vectors * lanes
            for j in range(start, stop):
                weight = parameters[np.uint64(panel + j * width + lane)]
                parameters[np.uint64(target + covered[np.uint64(j)])] = weight
    elif layer.transposed:
        for j in range(start, stop, lanes):
            first = j - j % (2 * lanes)
            across = panel_width(parameters, layer.n_in, first)
            corner = layer.transposed + first * layer.padded_out + j - first
            for lane in range(0, width, lanes):
                source, target = panel + j * width + lane, corner + (column + lane) * across
                simd.transpose_square(parameters, source, width, target, across)
