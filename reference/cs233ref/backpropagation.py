"""A network's forward pass, and its gradients by backpropagation.

A network is a list of layers, each a matrix with a row for each input and, last, one of biases.
Given an `image_shape`, the first `n_convolutions` are filters, followed by ReLU and max pooling.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cs233ref.convolution import Shape, filtered, patches, pooling_choices
from cs233ref.linalg import Matrix
from cs233ref.logistic import softmax
from cs233ref.pairwise import Row, Rows

# Each function, and its derivative in terms of its value.
ACTIVATIONS: dict[str, tuple[Callable[[float], float], Callable[[float], float]]] = {
    "identity": (lambda z: z, lambda a: 1.0),
    "logistic": (lambda z: math.exp(-_softplus(-z)), lambda a: a * (1 - a)),
    "tanh": (math.tanh, lambda a: 1 - a * a),
    "relu": (lambda z: max(z, 0.0), lambda a: float(a > 0)),
}


class Architecture(NamedTuple):
    """`output` is "softmax", "logistic", "identity" or "exp", and decides the loss."""

    activation: str = "relu"
    output: str = "softmax"
    image_shape: Shape = (1, 1, 1)
    n_convolutions: int = 0


class Trace(NamedTuple):
    """What one layer did on the way forward."""

    inputs: list[float]
    outputs: list[float]  # the last layer's are scores, before the output function
    shape: Shape  # of a convolution's inputs
    chosen: list[int]  # by its pooling


def forward_pass(
    x: Row, layers: Sequence[Rows], architecture: Architecture, masks: Rows = ()
) -> list[Trace]:
    """Run one row through the layers. For dropout, each one's inputs are multiplied by its mask.

    >>> layers = [[[1, -1], [0, 0]], [[2], [3], [1]]]
    >>> [trace.outputs for trace in forward_pass([4], layers, Architecture())]
    [[4.0, 0.0], [9.0]]
    """
    values, shape, traces = [float(value) for value in x], architecture.image_shape, []
    for number, layer in enumerate(layers):
        inputs = [a * m for a, m in zip(values, masks[number], strict=True)] if masks else values
        if number < architecture.n_convolutions:
            image = filtered(inputs, shape, layer[:-1], layer[-1])
            chosen, pooled_shape = pooling_choices(image, (*shape[:2], len(layer[-1])))
            values = [max(image[index], 0.0) for index in chosen]
            traces.append(Trace(inputs, values, shape, chosen))
            shape = pooled_shape
            continue
        values = [float(bias) for bias in layer[-1]]
        for a, weights in zip(inputs, layer[:-1], strict=True):
            for j, weight in enumerate(weights):
                values[j] += a * float(weight)
        if number < len(layers) - 1:
            values = [ACTIVATIONS[architecture.activation][0](z) for z in values]
        traces.append(Trace(inputs, values, shape, []))
    return traces


def output_loss(scores: Row, targets: Row, output: str) -> tuple[float, list[float]]:
    """Return a row's loss and its predictions. Each loss's gradient is predictions - targets."""
    pairs = [(z, float(y)) for z, y in zip(scores, targets, strict=True)]
    if output == "softmax":
        normaliser = max(scores) - math.log(max(softmax(scores)))
        return math.fsum(y * (normaliser - z) for z, y in pairs), softmax(scores)
    if output == "logistic":
        losses = [y * _softplus(-z) + (1 - y) * _softplus(z) for z, y in pairs]
        return math.fsum(losses), [ACTIVATIONS["logistic"][0](z) for z in scores]
    if output == "exp":  # half the Poisson deviance
        losses = [(y * (math.log(y) - z) if y else 0) - y + math.exp(z) for z, y in pairs]
        return math.fsum(losses), [math.exp(z) for z in scores]
    return math.fsum((z - y) * (z - y) / 2 for z, y in pairs), list(scores)


def backpropagate(
    X: Rows,
    Y: Rows,
    layers: Sequence[Rows],
    architecture: Architecture,
    alpha: float = 0.0,
    sample_weight: Row | None = None,
    masks: Sequence[Rows] = (),
) -> tuple[float, list[Matrix]]:
    """Return a batch's loss, and its gradient in the shape of `layers`.

    The loss is the rows' weighted sum plus ``alpha * |W|^2 / 2``, over their total weight.

    >>> backpropagate([[2]], [[1]], [[[3], [0]]], Architecture(output="identity"))
    (12.5, [[[10.0], [5.0]]])
    """
    weights = [1.0] * len(X) if sample_weight is None else [float(w) for w in sample_weight]
    total = math.fsum(weights)
    squares = (float(w) * float(w) for layer in layers for row in layer[:-1] for w in row)
    loss = alpha * math.fsum(squares) / 2 / total
    gradients = [
        [*([alpha * float(w) / total for w in row] for row in layer[:-1]), [0.0] * len(layer[-1])]
        for layer in layers
    ]
    for i, (x, y, weight) in enumerate(zip(X, Y, weights, strict=True)):
        traces = forward_pass(x, layers, architecture, masks[i] if masks else ())
        row_loss, predictions = output_loss(traces[-1].outputs, y, architecture.output)
        loss += row_loss * weight / total
        # The derivative of the loss by each output of the layer in hand.
        deltas = [(p - float(t)) * weight / total for p, t in zip(predictions, y, strict=True)]
        for number in reversed(range(len(layers))):
            is_dense = number >= architecture.n_convolutions
            if number < len(layers) - 1:
                slope = ACTIVATIONS[architecture.activation if is_dense else "relu"][1]
                deltas = [d * slope(a) for d, a in zip(deltas, traces[number].outputs, strict=True)]
            deltas = _go_back(traces[number], deltas, layers[number], gradients[number])
            if masks:
                deltas = [d * m for d, m in zip(deltas, masks[i][number], strict=True)]
    return loss, gradients


def _go_back(trace: Trace, deltas: Row, layer: Rows, gradient: Matrix) -> list[float]:
    """Add to a layer's gradient, and return the deltas of its inputs.

    A dense layer is a convolution with one patch, which is all its inputs.
    """
    seen = [[(row, row) for row in range(len(trace.inputs))]]
    if trace.chosen:
        seen = patches(trace.shape, math.isqrt((len(layer) - 1) // trace.shape[2]))
    earlier = [0.0] * len(trace.inputs)
    for output, delta in zip(trace.chosen or range(len(deltas)), deltas, strict=True):
        pixel, column = divmod(output, len(layer[-1]))
        gradient[-1][column] += delta
        for row, index in seen[pixel]:
            gradient[row][column] += trace.inputs[index] * delta
            earlier[index] += float(layer[row][column]) * delta
    return earlier


def _softplus(z: float) -> float:
    return max(z, 0.0) + math.log1p(math.exp(-abs(z)))
