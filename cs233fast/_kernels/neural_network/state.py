"""What the kernels are given: a network with its working arrays, and the rows to run through it."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import inlined
from cs233fast._core.data.arrays import (
    Array,
    Floats1,
    Floats2,
    FrozenIndices1,
    FrozenWorking2,
    Indices1,
    Layout,
    Working1,
    frozen,
)
from cs233fast._core.data.entries import Csr
from cs233fast._kernels.neural_network.layout import Layers, Tasks

OUTPUTS = "identity", "logistic", "softmax", "exp"
SQUARED_ERROR, BINARY_LOG_LOSS, LOG_LOSS, POISSON = range(4)  # the loss of each
SOLVERS = "lbfgs", "sgd", "adam"
LBFGS, SGD, ADAM = range(3)

# A run of a batch's rows. The gradients of a batch's pieces are added up before its one update.
PIECE = np.dtype(
    [(name, np.int64) for name in ("start", "stop", "is_first", "is_last")]
    + [("rate", np.float64), ("decay", np.float64), ("n_batch_rows", np.float64)]
)


class Rule(NamedTuple):
    """How to train. With LBFGS, the kernels only leave the gradient in the last of the copies."""

    loss: int = SQUARED_ERROR
    most_loss: float = np.inf  # of one probability
    dropout: float = 0.0
    solver: int = LBFGS
    momentum: float = 0.0  # also Adam's beta_1
    nesterov: bool = False
    beta_2: float = 0.0
    epsilon: float = 0.0


class Network(NamedTuple):
    layers: Layers
    tasks: Tasks
    offsets: FrozenIndices1
    parameters: Working1
    memory: Working1
    lists: Indices1  # scratch space, in equal parts for the threads
    n_weights: int
    sums: int  # where gradients are added up, in `parameters`
    scratch: int
    scratch_length: int
    rule: Rule


class Rows(NamedTuple):
    """A position is a row's place in the order of visits. Of `dense` and `sparse`, one is empty."""

    dense: FrozenWorking2
    sparse: Csr
    indices: Indices1  # the row of X at each position
    targets: Floats2  # by position; one column of class numbers for the softmax
    shares: Floats1  # of the batch's weight
    results: Floats2  # each position's loss, or when predicting its scores
    first_visit: int  # a number for position 0 that no other visit has, for dropout
    seed: int


NO_ROWS = Csr(*(frozen(np.empty(0, dtype)) for dtype in (np.int64, np.uint32, np.float64)))
Pieces = Annotated[Array, Layout(PIECE, 1)]
Record = Any  # a layer, task or piece, whose fields compiled code reads as attributes


@inlined
def lanes_in(array: Array) -> Any:
    return simd.width_of(simd.zeros(array, (0,), 1))


@inlined
def constant(array: Array, number: float) -> simd.Block:
    """Return a number as a block with the array's dtype."""
    return simd.splat(array.dtype.type(number))


@inlined
def panel_width(array: Array, n_columns: int, column: int) -> Any:
    """Return the width of the panel that starts at a column: two vectors, or one at the end."""
    return lanes_in(array) * (1 + (n_columns - column > lanes_in(array)))
