"""The update of a run of weights, made while their gradient is still in the first cache."""

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import helper
from cs233fast._kernels.neural_network.state import ADAM, LBFGS, Network, Record, constant, lanes_in


@helper
def update(
    network: Network, piece: Record, start: int, gradient: int, length: int, decay: float
) -> float:
    """Apply the gradient that lies in memory. Return the weights' earlier sum of squares.

    Before a batch's last piece, it is only added to the sums, and the result is 0.
    """
    parameters, memory, rule = network.parameters, network.memory, network.rule
    first = start + network.n_weights
    second = start + 2 * network.n_weights
    sums = start + network.sums
    squares, rate = constant(memory, 0.0), constant(memory, -piece.rate)
    beta_1, rest_1 = constant(memory, rule.momentum), constant(memory, 1 - rule.momentum)
    beta_2, rest_2 = constant(memory, rule.beta_2), constant(memory, 1 - rule.beta_2)
    is_first, is_last = piece.is_first, piece.is_last
    for i in range(0, length, lanes_in(memory)):
        slope = simd.vector_at(memory, gradient + i)
        if not is_first:
            slope = simd.add(simd.vector_at(parameters, sums + i), slope)
        if not is_last:
            simd.store(parameters, sums + i, 0, slope)
            continue
        weight = simd.vector_at(parameters, start + i)
        squares = simd.multiply_add(weight, weight, squares)
        slope = simd.multiply_add(weight, constant(memory, decay), slope)
        if rule.solver == LBFGS:
            simd.store(parameters, sums + i, 0, slope)
            continue
        moment = simd.vector_at(parameters, first + i)
        if rule.solver == ADAM:
            moment = simd.multiply_add(beta_1, moment, simd.multiply(rest_1, slope))
            square = simd.multiply(simd.multiply(rest_2, slope), slope)
            square = simd.multiply_add(beta_2, simd.vector_at(parameters, second + i), square)
            simd.store(parameters, second + i, 0, square)
            scale = simd.add(simd.square_root(square), constant(memory, rule.epsilon))
            change = simd.divide(simd.multiply(rate, moment), scale)
        else:
            descent = simd.multiply(rate, slope)
            moment = simd.multiply_add(beta_1, moment, descent)
            change = simd.multiply_add(beta_1, moment, descent) if rule.nesterov else moment
        simd.store(parameters, first + i, 0, moment)
        simd.store(parameters, start + i, 0, simd.add(weight, change))
    return np.float64(simd.sum_of_lanes(squares))
