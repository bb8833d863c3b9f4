"""The one matrix product, behind dense layers, convolutions and their gradients.

An entry of the left matrix lies at its row's offset plus its column's, and both come from tables.
So the left matrix may be rows of activations, their transpose, or an image's patches.
"""

from typing import NamedTuple

from cs233fast._core import simd
from cs233fast._core.compile.jit import helper, inlined
from cs233fast._core.compile.target import TALL
from cs233fast._core.data.arrays import Array, Indices
from cs233fast._kernels.neural_network.state import lanes_in

_DEPTH = 256  # lines of a panel that stay in the first cache while all the rows pass


class Left(NamedTuple):
    start: int  # in memory
    rows: int  # where the table starts in `offsets`
    n_rows: int
    columns: int
    n_columns: int


class Right(NamedTuple):
    start: int
    stride: int
    width: int  # one vector or two
    biases: int  # where they lie in the same array; 0 for none


@helper
def multiply(
    memory: Array, offsets: Indices, left: Left, panels: Array, right: Right, out: int, stride: int
) -> None:
    """Write rows `stride` apart in `memory`, from `out` on. It writes whole tiles of rows."""
    rows, operands = simd.offsets_of(offsets, 0, 1, 1, TALL), (left, right, out, stride)
    if right.width > lanes_in(memory):
        tile, line = simd.zeros(memory, rows, 2), simd.zeros(memory, (0,), 2)
        _tiles(memory, offsets, panels, operands, tile, line)
    else:
        narrow, vector = simd.zeros(memory, rows, 1), simd.zeros(memory, (0,), 1)
        _tiles(memory, offsets, panels, operands, narrow, vector)


@inlined
def _tiles(
    memory: Array,
    offsets: Indices,
    panels: Array,
    operands: tuple[Left, Right, int, int],
    tile: simd.Block,
    line: simd.Block,
) -> None:
    left, right, out, stride = operands
    n_blocks = (left.n_columns + _DEPTH - 1) // _DEPTH
    depth, source = (left.n_columns + n_blocks - 1) // n_blocks, memory[left.start :]
    for first in range(0, left.n_columns, depth):
        columns = offsets[left.columns + first : left.columns + min(first + depth, left.n_columns)]
        for row in range(0, left.n_rows, TALL):
            rows = simd.offsets_of(offsets, left.rows + row, left.rows + left.n_rows, 1, TALL)
            total, at = tile, right.start + first * right.stride
            if first:
                total = simd.load(memory, out + row * stride, stride, tile)
            elif right.biases:
                total = simd.stretch(simd.load(panels, right.biases, 0, line), tile)
            for k in range(len(columns)):
                lanes = simd.load(panels, at + k * right.stride, 0, line)
                total = simd.multiply_add(simd.column(source, rows, columns[k]), lanes, total)
            simd.store(memory, out + row * stride, stride, total)
