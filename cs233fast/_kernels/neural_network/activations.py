"""Activation functions and dropout, over whole rows in memory, and their derivatives."""

from typing import Any

from cs233fast._core import simd
from cs233fast._core.compile.jit import helper, inlined
from cs233fast._core.compile.target import LANES64
from cs233fast._core.data.arrays import Array
from cs233fast._core.simd.elementary import exp_of_negative, tanh
from cs233fast._kernels.neural_network.layout import IDENTITY, RELU, TANH
from cs233fast._kernels.neural_network.state import constant, lanes_in
from cs233fast._kernels.optimize.shuffling import mixed, uniform


@inlined
def logistic(z: simd.Block) -> tuple[simd.Block, simd.Block]:
    """Return the function of float64 scores, and exp(-abs(z)), from which the loss follows."""
    zero, one = simd.splat(0.0), simd.splat(1.0)
    small = exp_of_negative(simd.subtract(zero, simd.magnitude(z)))
    return simd.divide(simd.where_above(z, zero, one, small), simd.add(one, small)), small


@inlined
def with_nan_of(z: simd.Block, result: simd.Block) -> simd.Block:
    """Overflow must reach the loss, so a result is NaN where z is NaN or infinite."""
    return simd.add(result, simd.subtract(z, z))


@inlined
def _where_positive(memory: Array, test: simd.Block, values: simd.Block) -> simd.Block:
    """It multiplies, because a choice would become a masked store, which is slow on AMD."""
    zero = constant(memory, 0.0)
    return simd.multiply(values, simd.where_above(test, zero, constant(memory, 1.0), zero))


@helper
def activate(memory: Array, start: int, stop: int, activation: int) -> None:
    if activation == RELU:
        for at in range(start, stop, lanes_in(memory)):
            value = simd.vector_at(memory, at)
            simd.store(memory, at, 0, _where_positive(memory, value, value))
    elif activation != IDENTITY:
        for at in range(start, stop, LANES64):
            z = simd.load_some(memory, at, LANES64)
            result = tanh(z) if activation == TANH else logistic(z)[0]
            simd.store_some(memory, at, LANES64, with_nan_of(z, result))


@helper
def times_slope(
    memory: Array, values: int, deltas: int, length: int, activation: int, kept: float
) -> None:
    """Multiply deltas by the derivative. Dropout has divided the values by the share `kept`."""
    one = constant(memory, 1.0)
    for i in range(0, length if activation != IDENTITY else 0, lanes_in(memory)):
        value, delta = simd.vector_at(memory, values + i), simd.vector_at(memory, deltas + i)
        if activation == RELU:
            delta = _where_positive(memory, value, delta)
        else:
            value = simd.multiply(value, constant(memory, kept))
            other = simd.add(one, value) if activation == TANH else value
            delta = simd.multiply(delta, simd.multiply(simd.subtract(one, value), other))
        simd.store(memory, deltas + i, 0, delta)


@helper
def drop(values: Array, share: float, seed: Any, visit: int, layer: int) -> None:
    """Zero a share of one row's values, and scale up the rest. The way back draws the same."""
    key, factor = mixed(mixed(seed, visit), layer), values.dtype.type(1 / (1 - share))
    for j in range(len(values)):
        values[j] *= factor * values.dtype.type(uniform(key, j) >= share)
