"""Multi-layer perceptrons and convolutional networks: their outputs, gradients and training.

`coefs` has a matrix of shape (inputs, outputs) for each dense layer. Before those, a convolutional
network has filters, as `convolve` takes them; ReLU and `max_pool` follow each.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from cs233ref.backpropagation import Architecture, backpropagate, forward_pass, output_loss
from cs233ref.convolution import flattened, nested, shape_of
from cs233ref.linalg import Matrix
from cs233ref.pairwise import Row, Rows


def mlp_forward(
    X: Rows, coefs: Sequence[Rows], intercepts: Rows, *, activation: str = "relu"
) -> list[Any]:
    """Return each layer's outputs, for every row. The last layer's are the softmax's probabilities.

    A last layer with one output has the logistic function instead.

    >>> mlp_forward([[2]], [[[1, -1]], [[0, 0], [5, 0]]], [[0, 0], [0, 0]])
    [[[2.0, 0.0]], [[0.5, 0.5]]]
    """
    return cnn_forward(X, coefs, intercepts, activation=activation)


def cnn_forward(X: Any, coefs: Any, intercepts: Rows, *, activation: str = "relu") -> list[Any]:
    """As `mlp_forward`, for images of shape (n, height, width, channels).

    A convolution's outputs are those after pooling. A dense layer reads them in that order.
    """
    layers, architecture = _network(X, coefs, intercepts, activation)
    outputs: list[Any] = [[] for _ in layers]
    for x in X:
        traces = forward_pass(flattened(x), layers, architecture)
        for found, trace, biases in zip(outputs, traces, intercepts, strict=True):
            sides = [(side + 1) // 2 for side in trace.shape[:2]] if trace.chosen else []
            found.append(nested(trace.outputs, (*sides, len(biases))))
        scores = outputs[-1][-1]
        outputs[-1][-1] = output_loss(scores, [0] * len(scores), architecture.output)[1]
    return outputs


def mlp_gradients(
    X: Rows, y: Sequence[int], coefs: Sequence[Rows], intercepts: Rows, *, activation: str = "relu"
) -> tuple[list[Any], Matrix]:
    """Return the gradients of the mean cross-entropy, in the shapes of `coefs` and `intercepts`.

    >>> mlp_gradients([[4]], [1], [[[0, 0]]], [[0, 0]])
    ([[[2.0, -2.0]]], [[0.5, -0.5]])
    """
    return cnn_gradients(X, y, coefs, intercepts, activation=activation)


def cnn_gradients(
    X: Any, y: Sequence[int], coefs: Any, intercepts: Rows, *, activation: str = "relu"
) -> tuple[list[Any], Matrix]:
    """As `mlp_gradients`, for the network of `cnn_forward`."""
    layers, architecture = _network(X, coefs, intercepts, activation)
    classes = range(n_outputs) if (n_outputs := len(intercepts[-1])) > 1 else [1]
    Y = [[float(label == each) for each in classes] for label in y]
    _, gradients = backpropagate([flattened(x) for x in X], Y, layers, architecture)
    pairs = zip(gradients, coefs, strict=True)
    weights = [nested(flattened(gradient[:-1]), shape_of(coef)) for gradient, coef in pairs]
    return weights, [gradient[-1] for gradient in gradients]


def _network(
    X: Any, coefs: Any, intercepts: Rows, activation: str
) -> tuple[list[Matrix], Architecture]:
    layers = []
    for coef, biases in zip(coefs, intercepts, strict=True):
        values = flattened(coef) + flattened(biases)
        layers.append(nested(values, (len(values) // len(biases), len(biases))))
    height, width, channels = (*shape_of(X[0]), 1, 1)[:3]
    n_convolutions = sum(len(shape_of(coef)) == 4 for coef in coefs)
    output = "softmax" if len(intercepts[-1]) > 1 else "logistic"
    return layers, Architecture(activation, output, (height, width, channels), n_convolutions)


class Adam(NamedTuple):
    """Kingma and Ba (2015), with the corrections for bias folded into the rate."""

    rate: float = 0.001
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8

    def change(self, gradient: float, moments: list[float], step: int) -> float:
        moments[0] = self.beta_1 * moments[0] + (1 - self.beta_1) * gradient
        moments[1] = self.beta_2 * moments[1] + (1 - self.beta_2) * gradient * gradient
        rate = self.rate * math.sqrt(1 - self.beta_2**step) / (1 - self.beta_1**step)
        return -rate * moments[0] / (math.sqrt(moments[1]) + self.epsilon)


class SGD(NamedTuple):
    """Stochastic gradient descent with momentum. `rates` has one for each step."""

    rates: Row
    momentum: float = 0.9
    nesterov: bool = True

    def change(self, gradient: float, moments: list[float], step: int) -> float:
        descent = -self.rates[step - 1] * gradient
        moments[0] = self.momentum * moments[0] + descent
        return self.momentum * moments[0] + descent if self.nesterov else moments[0]


def train_network(
    X: Rows,
    Y: Rows,
    start: Sequence[Rows],
    architecture: Architecture,
    batches: Sequence[Sequence[int]],
    optimiser: Adam | SGD,
    alpha: float = 0.0,
    sample_weight: Row | None = None,
    masks: Sequence[Sequence[Rows]] = (),
) -> tuple[list[Matrix], list[float]]:
    """Take a step on each batch of row numbers. Return the layers, and the loss before each step.

    >>> line, descent = Architecture(output="identity"), SGD([0.25, 0.25], momentum=0)
    >>> train_network([[1]], [[4]], [[[0], [0]]], line, [[0], [0]], descent)
    ([[[1.5], [1.5]]], [8.0, 2.0])
    """
    layers = [[[float(w) for w in row] for row in layer] for layer in start]
    moments = [[[[0.0, 0.0] for _ in row] for row in layer] for layer in layers]
    losses = []
    for step, batch in enumerate(batches, 1):
        rows, targets = [X[i] for i in batch], [Y[i] for i in batch]
        weights = None if sample_weight is None else [sample_weight[i] for i in batch]
        loss, gradients = backpropagate(
            rows, targets, layers, architecture, alpha, weights, masks[step - 1] if masks else ()
        )
        losses.append(loss)
        for layer, gradient, state in zip(layers, gradients, moments, strict=True):
            for i, row in enumerate(layer):
                for j in range(len(row)):
                    row[j] += optimiser.change(gradient[i][j], state[i][j], step)
    return layers, losses
