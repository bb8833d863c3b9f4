"""A convolution with ReLU and 2 x 2 max pooling.

On the way forward, patches are read in place and the output channels lie in the lanes. On the way
back, at most one pixel in four has a delta, so those are listed and the lanes run along a patch.
"""

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import helper, inlined
from cs233fast._core.compile.target import TALL
from cs233fast._core.data.arrays import Array, Indices
from cs233fast._kernels.neural_network.layout import BLOCK
from cs233fast._kernels.neural_network.optimisers import update
from cs233fast._kernels.neural_network.packing import transpose
from cs233fast._kernels.neural_network.products import Left, Right, multiply
from cs233fast._kernels.neural_network.state import Network, Record, constant, lanes_in, panel_width


@helper
def forward(network: Network, number: int, row: int, scratch: int) -> None:
    layer, after = network.layers[number], network.layers[number + 1]
    memory, offsets, lanes = network.memory, network.offsets, lanes_in(network.memory)
    image, out = layer.inputs + row * layer.stride, after.inputs + row * after.stride
    chosen = layer.chosen + row * layer.n_pooled * layer.padded_out
    # The last vector's spare lanes, which are 0, fall on the next pixel. So it must go first.
    for column in range((layer.n_out - 1) // (2 * lanes) * 2 * lanes, -1, -2 * lanes):
        width = panel_width(memory, layer.n_out, column)
        right = Right(layer.weights + column * layer.padded_in, width, width, layer.biases + column)
        for first in range(0, layer.n_pooled, BLOCK // 4):
            count = min(BLOCK // 4, layer.n_pooled - first)
            left = Left(image, layer.pixels + 4 * first, 4 * count, layer.patch, layer.n_in)
            multiply(memory, offsets, left, network.parameters, right, scratch, width)
            for i in range(count):
                target = out + offsets[np.uint64(layer.pooled + first + i)] + column
                flags = chosen + (first + i) * layer.padded_out + column
                for lane in range(0, width, lanes):
                    largest, which = _pool(memory, scratch + 4 * i * width + lane, width)
                    simd.store(memory, target + lane, 0, largest)
                    simd.store(memory, flags + lane, 0, which)


@inlined
def _pool(memory: Array, start: int, stride: int) -> tuple[simd.Block, simd.Block]:
    """Return the largest of 0 and four vectors, and the first place that has it, from 0 to 4."""
    largest = which = total = constant(memory, 0.0)
    for place in range(4):
        value = simd.vector_at(memory, start + place * stride)
        which = simd.where_above(value, largest, constant(memory, place + 1), which)
        largest, total = simd.maximum(value, largest), simd.add(total, value)
    return simd.multiply_add(total, constant(memory, 0.0), largest), which  # keeps any NaN


@helper
def backward(network: Network, number: int, row: int, scratch: int, corners: Indices) -> None:
    """Add an image's gradient to that of its tile of rows, and find the deltas of its pixels."""
    layer, memory, lanes = network.layers[number], network.memory, lanes_in(network.memory)
    length, values = layer.n_vectors * lanes, memory[scratch:]
    partials = layer.partials + row // TALL * layer.n_out * (length + lanes)
    if row % TALL == 0:
        _clear(memory, partials, layer.n_out * (length + lanes))
    if layer.deltas:
        _clear(memory, layer.deltas + row * layer.stride, layer.stride)
    for channel in range(layer.n_out):
        count = _list_deltas(network, number, row, channel, corners, values)
        partial, total = partials + channel * (length + lanes), constant(memory, 0.0)
        simd.store(values, count, 0, total)
        for i in range(0, count, lanes):
            total = simd.add(total, simd.vector_at(values, i))
        memory[partial + length] += simd.sum_of_lanes(total)  # the bias
        # So many vectors' gradients, and then their weights, are in registers at once.
        place, listed = (number, row, channel, partial), (corners[:count], values)
        if layer.n_vectors % 5 == 0:
            _spread(network, place, listed, 5)
        else:
            _spread(network, place, listed, 6)


@inlined
def _spread(
    network: Network, place: tuple[int, int, int, int], listed: tuple[Indices, Array], size: int
) -> None:
    """Pass one channel's deltas over their patches, `size` vectors of a patch at a time."""
    (number, row, channel, partial), (corners, values) = place, listed
    layer, memory, offsets = network.layers[number], network.memory, network.offsets
    image, earlier = layer.inputs + row * layer.stride, layer.deltas + row * layer.stride
    n_vectors, side_by_side = layer.n_vectors, layer.vectors + layer.n_vectors
    transposed = layer.transposed + channel * n_vectors * lanes_in(memory)
    for first in range(0, n_vectors if len(corners) else 0, size):
        # A short last group repeats a vector, which gets the same result each time.
        apart = simd.offsets_of(offsets, layer.vectors + first, side_by_side, 1, size)
        packed = simd.offsets_of(offsets, side_by_side + first, side_by_side + n_vectors, 1, size)
        sums = simd.vectors_at(memory, packed, partial)
        for i, corner in enumerate(corners):
            inputs = simd.vectors_at(memory, apart, image + corner)
            sums = simd.multiply_add(simd.splat(values[i]), inputs, sums)
        simd.store_at(memory, packed, partial, sums)
        if layer.deltas:
            weights = simd.vectors_at(network.parameters, packed, transposed)
            for i, corner in enumerate(corners):
                deltas = simd.vectors_at(memory, apart, earlier + corner)
                deltas = simd.multiply_add(simd.splat(values[i]), weights, deltas)
                simd.store_at(memory, apart, earlier + corner, deltas)


@inlined
def _list_deltas(
    network: Network, number: int, row: int, channel: int, corners: Indices, values: Array
) -> int:
    """List one channel's deltas and the corners of their patches, and return their number."""
    layer, after, memory = network.layers[number], network.layers[number + 1], network.memory
    pixels, pooled = network.offsets[layer.pixels - 1 :], network.offsets[layer.pooled :]
    chosen = memory[layer.chosen + row * layer.n_pooled * layer.padded_out + channel :]
    deltas, stride = memory[after.deltas + row * after.stride + channel :], layer.padded_out
    count = 0
    for i in range(layer.n_pooled):
        place = np.int64(chosen[np.uint64(i * stride)])
        corners[np.uint64(count)] = pixels[np.uint64(4 * i + place)]  # overwritten if that is 0
        values[np.uint64(count)] = deltas[np.uint64(pooled[i])]
        count += int(place > 0)
    return count


@inlined
def _clear(memory: Array, start: int, length: int) -> None:
    for at in range(start, start + length, lanes_in(memory)):
        simd.store(memory, at, 0, constant(memory, 0.0))


@helper
def step(network: Network, task: Record, piece: Record, scratch: int) -> float:
    """Update a panel of filters and their biases. Return the filters' earlier sum of squares."""
    layer, memory, parameters = network.layers[task.layer], network.memory, network.parameters
    width, lanes = panel_width(memory, layer.n_out, task.column), lanes_in(memory)
    length, covered = layer.n_vectors * lanes, network.offsets[layer.covered :]
    n_channels, per_tile = min(width, layer.n_out - task.column), layer.n_out * (length + lanes)
    partials = layer.partials + task.column * (length + lanes)
    for tile in range(1, (piece.stop - piece.start + TALL - 1) // TALL):
        for at in range(partials, partials + n_channels * (length + lanes), lanes):
            more = simd.vector_at(memory, at + tile * per_tile)
            simd.store(memory, at, 0, simd.add(simd.vector_at(memory, at), more))
    biases, panel = scratch + layer.n_in * width, layer.weights + task.column * layer.padded_in
    _clear(memory, scratch, (layer.n_in + 1) * width)
    for lane in range(n_channels):
        partial = partials + lane * (length + lanes)
        memory[biases + lane] = memory[partial + length]
        for j in range(layer.n_in):
            memory[np.uint64(scratch + j * width + lane)] = memory[np.uint64(partial + covered[j])]
    update(network, piece, layer.biases + task.column, biases, width, 0.0)
    squares = update(network, piece, panel, scratch, layer.n_in * width, piece.decay)
    transpose(layer, network.offsets, parameters, task.start, task.stop, task.column)
    return squares
