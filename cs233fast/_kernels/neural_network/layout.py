"""Where a network's numbers lie, in the two flat arrays that the kernels work on.

`parameters` has the weights and biases, then each of the optimiser's arrays in the same layout,
then transposed weights for the way back. A matrix is cut into panels of two vectors of columns.

`memory` has each layer's inputs and their deltas for one piece of a batch, then each thread's
scratch space. An image lies there inside the zeros that pad it, so a patch needs no test for edges.
"""

import functools
import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from cs233fast._core.compile.target import TALL, VECTOR_BITS
from cs233fast._core.data.arrays import CACHE_LINE, Array, FrozenIndices1, Indices, Layout, frozen
from cs233fast._core.data.tables import Table

ACTIVATIONS = "identity", "logistic", "tanh", "relu"
IDENTITY, LOGISTIC, TANH, RELU = range(4)
BLOCK = 48  # inputs in a task, or pixels in a product: whole tiles, vectors and pooling windows
_SPARSE_BLOCK = 20 * BLOCK  # each task must search every row for its columns
_MOST_ROWS = 264  # in a piece, so that a panel of its deltas stays in the first cache
_MOST_PIECE_PRODUCTS = 1 << 30

# A last record describes the scores. "Table" means a position in `offsets`.
_FIELDS = [
    "n_in",  # the weights of one output
    "n_out",
    "padded_in",  # to whole vectors
    "padded_out",
    "activation",  # of the outputs
    "is_dropped",  # whether dropout applies to the inputs
    "weights",
    "biases",
    "transposed",  # 0 if there is no need
    "inputs",
    "deltas",  # of the inputs; 0 for the first layer
    "stride",  # between rows of either
    "rows",  # table of multiples of the stride
    "n_lines",  # the inputs are so many lines of pixels, or one line
    "line_length",
    "line_stride",
    "corner",  # where the first line starts
    # The rest are for convolutions.
    "n_pooled",  # pixels after pooling
    "pixels",  # table of the corners of the four patches behind each of those
    "pooled",  # table of where each goes in the next layer's inputs
    "patch",  # table of a patch's inputs, from its corner
    "vectors",  # table of the vectors that cover a patch
    "n_vectors",
    "covered",  # table of where each input of a patch lies in those vectors
    "chosen",  # which of the four each output took, from 1; 0 if it is not positive
    "partials",  # gradients, summed over each tile of rows
]
_LAYER = np.dtype([(name, np.int64) for name in _FIELDS])
_TASK = np.dtype([(name, np.int64) for name in ("layer", "start", "stop", "column")])
Layers = Annotated[Array, Layout(_LAYER, 1, writable=False)]
Tasks = Annotated[Array, Layout(_TASK, 1, writable=False)]


class Architecture(NamedTuple):
    shapes: tuple[tuple[int, ...], ...]  # of each layer's weights; filters have four axes
    activation: str
    image_shape: tuple[int, ...] = ()

    def all_shapes(self) -> list[tuple[int, ...]]:
        """Return those of each layer's weights, and then of each layer's biases."""
        return [*self.shapes, *(shape[-1:] for shape in self.shapes)]

    def n_weights(self) -> int:
        return sum(map(math.prod, self.shapes))

    def products_per_row(self, X: Table | None = None) -> int:
        """Return the multiplications on the way forward, which are fewer if X is sparse."""
        height, width, _ = self.image_shape or (1, 1, 1)
        total = 0
        if X is not None and X.is_sparse:
            total = min(X.row_length - X.shape[1], 0) * self.shapes[0][1]
        for shape in self.shapes:
            total += math.prod(shape) * (height * width if len(shape) == 4 else 1)
            height, width = (height + 1) // 2, (width + 1) // 2
        return total

    def rows_per_piece(self) -> int:
        """A larger batch is taken in pieces, which bounds memory and the wait for Ctrl-C."""
        return min(
            max(_MOST_PIECE_PRODUCTS // self.products_per_row() // TALL, 2) * TALL, _MOST_ROWS
        )


class Plan(NamedTuple):
    layers: Layers
    tasks: Tasks  # the blocks of weights that a step updates
    offsets: FrozenIndices1  # starts with 0, 1, 2...
    n_weights: int  # the length of the weights and biases, and of each array like them
    n_parameters: int
    scratch: int  # where the first thread's starts
    scratch_length: int


def lanes_of(dtype: np.dtype[Any]) -> int:
    return VECTOR_BITS // 8 // dtype.itemsize


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


@functools.lru_cache(maxsize=16)
def plan_for(
    architecture: Architecture, dtype: np.dtype[Any], n_rows: int, is_sparse: bool, n_copies: int
) -> Plan:
    """`n_copies` counts the weights and the arrays like them. With one, nothing can be trained."""
    return _Planner(architecture, dtype, round_up(n_rows, TALL), is_sparse).plan(n_copies)


class _Region:
    """Hands out the parts of an array, each on a cache line."""

    def __init__(self, line: int, length: int = 0) -> None:
        self._line, self.length = line, length

    def take(self, length: int) -> int:
        start, self.length = self.length, self.length + round_up(length, self._line)
        return start


class _Planner:
    def __init__(
        self, architecture: Architecture, dtype: np.dtype[Any], n_rows: int, is_sparse: bool
    ) -> None:
        self._architecture, self._n_rows, self._is_sparse = architecture, n_rows, is_sparse
        self._lanes, self._line = lanes_of(dtype), CACHE_LINE // dtype.itemsize
        self._memory = _Region(self._line, self._line)  # so that 0 can mean none
        sizes = [size for shape in architecture.shapes if len(shape) == 2 for size in shape]
        self._tables = [np.arange(max(sizes[is_sparse:]))]

    def plan(self, n_copies: int) -> Plan:
        shapes, trains = self._architecture.shapes, n_copies > 1
        layers, parameters = self._describe(), _Region(self._line)
        for layer in layers[:-1]:
            layer["weights"] = parameters.take(layer["padded_in"] * layer["padded_out"])
            layer["biases"] = parameters.take(layer["padded_out"])
        n_weights = self._odd_lines(parameters.length)
        parameters.length = n_weights * n_copies
        for number, layer in enumerate(layers):
            layer["inputs"] = self._memory.take(self._n_rows * layer["stride"])
            layer["rows"] = self._table(np.arange(self._n_rows) * layer["stride"])
            if trains and number:
                layer["deltas"] = self._memory.take(self._n_rows * layer["stride"])
            length = layer["n_vectors"] * self._lanes or layer["padded_in"]
            if trains and 0 < number < len(shapes):
                layer["transposed"] = parameters.take(length * layer["padded_out"])
            if layer["n_pooled"]:
                n_chosen = self._n_rows * layer["n_pooled"] * layer["padded_out"]
                layer["chosen"] = self._memory.take(n_chosen)
                n_partials = self._n_rows // TALL * layer["n_out"] * (length + self._lanes)
                layer["partials"] = self._memory.take(n_partials * trains)
        tasks = [
            task for number in range(len(shapes) * trains) for task in self._tasks(layers, number)
        ]
        most_inputs = max([BLOCK, *(stop - start for _, start, stop, _ in tasks)])
        n_scratch = max(
            (most_inputs + TALL) * 2 * self._lanes,
            *(each["n_pooled"] + self._lanes for each in layers),
        )
        records = np.array([tuple(layer.values()) for layer in layers], _LAYER)
        arrays = records, np.array(tasks, _TASK), np.concatenate(self._tables, dtype=np.int64)
        sizes = n_weights, parameters.length, self._memory.length, self._odd_lines(n_scratch)
        return Plan(frozen(arrays[0]), frozen(arrays[1]), frozen(arrays[2]), *sizes)

    def _describe(self) -> list[dict[str, int]]:
        shapes, activation, image = self._architecture
        layers = [dict.fromkeys(_FIELDS, 0) for _ in range(len(shapes) + 1)]
        for number, shape in enumerate([*shapes, (shapes[-1][-1], 0)]):
            layer, n_in = layers[number], math.prod(shape[:-1])
            layer.update(n_in=n_in, padded_in=round_up(n_in, self._lanes))
            layer.update(n_out=shape[-1], padded_out=round_up(shape[-1], self._lanes))
            if len(shape) == 4:
                # Deltas are added to overlapping patches, which stalls unless their vectors match.
                pixel = round_up(image[2], self._lanes) if number else image[2]
                self._describe_convolution(layer, image, shape[0], pixel)
            else:
                layer.update(n_lines=1, line_length=n_in, is_dropped=0 < number < len(shapes))
                # Pooling stores whole vectors, so it may write past the last input.
                layer["stride"] = self._odd_lines(n_in + self._lanes * bool(image))
                layer["activation"] = ACTIVATIONS.index(activation) * (number < len(shapes) - 1)
                pixel = image[2] if image else 0
            if number and layers[number - 1]["n_pooled"]:
                lines = np.arange(image[0]) * (layer["line_stride"] or image[1] * pixel)
                pooled = np.add.outer(lines, np.arange(image[1]) * pixel)
                layers[number - 1]["pooled"] = self._table(layer["corner"] + pooled)
            if len(shape) == 4:
                image = (image[0] + 1) // 2, (image[1] + 1) // 2, shape[-1]
        if self._is_sparse:
            layers[0]["stride"] = 0
        return layers

    def _describe_convolution(
        self, layer: dict[str, int], image: tuple[int, ...], size: int, pixel: int
    ) -> None:
        """`pixel` is the distance from one to the next."""
        (height, width, channels), padded_run = image, round_up(size * pixel, self._lanes)
        line_stride = max((width + size - 1) * pixel, padded_run)  # so no two vectors overlap
        layer.update(n_lines=height, line_length=width * pixel, line_stride=line_stride)
        layer["corner"] = (size - 1) // 2 * (line_stride + pixel)
        layer["stride"] = self._odd_lines((height + size - 1) * line_stride + self._lanes)
        # An odd last line or column fills its windows by standing in them twice.
        ys, xs = (np.arange(round_up(n, 2)).clip(max=n - 1).reshape(-1, 2) for n in (height, width))
        pixels = np.add.outer(ys * line_stride, xs * pixel).transpose(0, 2, 1, 3)
        layer.update(n_pooled=len(ys) * len(xs), pixels=self._table(pixels))
        lines = np.arange(size)[:, np.newaxis]
        run = (lines * pixel + np.arange(channels)).ravel()
        layer["patch"] = self._table(lines * line_stride + run)
        layer["covered"] = self._table(lines * padded_run + run)
        layer["vectors"] = self._table(lines * line_stride + np.arange(0, padded_run, self._lanes))
        layer["n_vectors"] = size * padded_run // self._lanes
        # The transposed filters and their gradients hold those vectors side by side.
        self._table(np.arange(layer["n_vectors"]) * self._lanes)

    def _tasks(self, layers: list[dict[str, int]], number: int) -> list[tuple[int, int, int, int]]:
        layer, height = layers[number], _SPARSE_BLOCK if self._is_sparse and not number else BLOCK
        height = layer["n_in"] if layer["n_pooled"] else height
        return [
            (number, start, min(start + height, layer["n_in"]), column)
            for start in range(0, layer["n_in"], height)
            for column in range(0, layer["n_out"], 2 * self._lanes)
        ]

    def _table(self, entries: Indices) -> int:
        self._tables.append(entries.ravel())
        return sum(map(len, self._tables[:-1]))

    def _odd_lines(self, length: int) -> int:
        """Rows that are an odd number of cache lines apart use every set of a cache."""
        return (-(-length // self._line) | 1) * self._line
