"""Moving weights between the matrices that users see and the panels that kernels read."""

from collections.abc import Sequence

import numpy as np

from cs233fast._core.data.arrays import Array
from cs233fast._kernels.neural_network.layout import Plan, lanes_of, round_up


class Packing:
    """Weights are a list of each layer's, followed by each layer's biases."""

    def __init__(self, plan: Plan, shapes: Sequence[tuple[int, ...]], parameters: Array) -> None:
        self._plan, self._shapes, self._parameters = plan, shapes, parameters
        self._lanes = lanes_of(parameters.dtype)
        fields = ["weights", "biases", "transposed", "n_vectors", "covered"]
        self._layers = list(zip(*(plan.layers[name][:-1].tolist() for name in fields), strict=True))

    def write(self, weights: Sequence[Array], shift: int = 0) -> None:
        """`shift` leads to another array in the layout of the weights."""
        for number, (start, biases, transposed, n_vectors, covered) in enumerate(self._layers):
            n_out = self._shapes[number][-1]
            matrix = weights[number].reshape(-1, n_out)
            for panels, part in self._pairs(start + shift, matrix):
                panels[...] = part
            self._parameters[biases + shift :][:n_out] = weights[len(self._layers) + number]
            if shift or not transposed:
                continue
            if n_vectors:
                filters = self._parameters[transposed:][: n_out * n_vectors * self._lanes]
                filters.reshape(n_out, -1)[:, self._plan.offsets[covered:][: len(matrix)]] = (
                    matrix.T
                )
            else:
                for panels, part in self._pairs(transposed, matrix.T):
                    panels[...] = part

    def read(self, shift: int = 0) -> list[Array]:
        matrices, vectors = [], []
        for shape, (start, biases, *_) in zip(self._shapes, self._layers, strict=True):
            matrices.append(np.empty(shape, self._parameters.dtype))
            for panels, part in self._pairs(start + shift, matrices[-1].reshape(-1, shape[-1])):
                part[...] = panels
            vectors.append(self._parameters[biases + shift :][: shape[-1]].copy())
        return matrices + vectors

    def _pairs(self, start: int, matrix: Array) -> list[tuple[Array, Array]]:
        """Return views of the whole panels and of a last one, each with its part of the matrix."""
        (n_in, n_out), width = matrix.shape, 2 * self._lanes
        padded_in, (n_whole, n_left), pairs = round_up(n_in, self._lanes), divmod(n_out, width), []
        middle = start + n_whole * width * padded_in
        if n_whole:
            panels = self._parameters[start:middle].reshape(n_whole, padded_in, width)[:, :n_in]
            pairs.append(
                (panels, matrix[:, : n_whole * width].reshape(n_in, -1, width).swapaxes(0, 1))
            )
        if n_left:
            last = self._parameters[middle:][: n_in * round_up(n_left, self._lanes)]
            pairs.append((last.reshape(n_in, -1)[:, :n_left], matrix[:, n_whole * width :]))
        return pairs
