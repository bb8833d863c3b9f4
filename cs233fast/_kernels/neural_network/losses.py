"""One row's loss, and the deltas of its scores: the predictions less the targets, times a share."""

import math

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import helper, inlined
from cs233fast._core.compile.target import LANES64
from cs233fast._core.data.arrays import Array, Floats
from cs233fast._core.simd.elementary import exp_of_negative, log1p_of_fraction
from cs233fast._kernels.neural_network.activations import logistic
from cs233fast._kernels.neural_network.state import BINARY_LOG_LOSS, LOG_LOSS, POISSON, Rule


@helper
def row_loss(scores: Array, deltas: Array, targets: Floats, share: float, rule: Rule) -> float:
    """Return NaN if a score is not finite. The arrays have room for whole vectors."""
    loss = 0.0
    for score in scores:
        loss += score - score
    if rule.loss == LOG_LOSS:
        return loss + min(_softmax(scores, deltas, int(targets[0]), share), rule.most_loss)
    if rule.loss == BINARY_LOG_LOSS:
        return loss + _binary(scores, deltas, targets, share, rule.most_loss)
    for j in range(len(scores)):
        z, y = np.float64(scores[j]), targets[j]
        if rule.loss == POISSON:
            predicted = math.exp(z)
            loss += predicted - y + (y * (math.log(y) - z) if y else 0.0)
        else:
            predicted = z
            loss += (z - y) * (z - y) / 2
        deltas[j] = (predicted - y) * share
    return loss


@inlined
def _softmax(scores: Array, deltas: Array, label: int, share: float) -> float:
    largest = scores[0]
    for score in scores:
        largest = score if score > largest else largest
    total = simd.splat(0.0)
    for j in range(0, len(scores), LANES64):
        z = simd.subtract(
            simd.load_some(scores, j, len(scores) - j), simd.splat(np.float64(largest))
        )
        simd.store_some(deltas, j, len(scores) - j, exp_of_negative(z))
    for j in range(0, len(scores), LANES64):
        total = simd.add(total, simd.load_some(deltas, j, len(scores) - j))
    normaliser = simd.sum_of_lanes(total)
    own, factor = (deltas[label] / normaliser - 1) * share, share / normaliser
    for j in range(len(scores)):
        deltas[j] *= factor
    deltas[label] = own
    return math.log(normaliser) + (np.float64(largest) - np.float64(scores[label]))


@inlined
def _binary(scores: Array, deltas: Array, targets: Floats, share: float, most: float) -> float:
    total, zero = 0.0, simd.splat(0.0)
    for j in range(0, len(scores), LANES64):
        count = len(scores) - j
        z, y = simd.load_some(scores, j, count), simd.load_some(targets, j, count)
        predicted, small = logistic(z)
        wrong_way = simd.subtract(simd.maximum(z, zero), simd.multiply(y, z))
        losses = simd.minimum(simd.add(wrong_way, log1p_of_fraction(small)), simd.splat(most))
        simd.store_some(deltas, j, count, losses)
        total += simd.sum_of_lanes(simd.load_some(deltas, j, count))
        simd.store_some(
            deltas, j, count, simd.multiply(simd.subtract(predicted, y), simd.splat(share))
        )
    return total
