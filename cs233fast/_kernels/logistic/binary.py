"""The loss, gradient and Hessian-vector product for two classes, reading dense X in place."""

from typing import Any

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    FrozenFloats1,
    FrozenIndices1,
    Input2,
)
from cs233fast._core.data.tables import Table
from cs233fast._kernels.linear.blocks import Summarise
from cs233fast._kernels.linear.matvec import Affine, block_height, matvec, pack, rmatvec, unpack
from cs233fast._kernels.logistic.links import sigmoid
from cs233fast._kernels.logistic.losses import CURVATURES, Losses, Shard
from cs233fast._kernels.optimize.interface import Iterate

LEAST_TERM = 1e-215  # subnormal terms are slow


class OneScoreLosses(Losses):
    """A subclass's `at` also finds the Hessian's diagonal, and leaves it in `_squares`."""

    def __init__(self, shard: Shard) -> None:
        super().__init__(shard)
        self._squares: dict[int, Floats] = {}

    def hessian_diagonal(self, X: Table, iterate: Iterate, cutoffs: Floats) -> tuple[Floats, int]:
        if iterate.number not in self._squares:  # a line search may end on an earlier iterate
            self.at(X, iterate)
        if not cutoffs[0]:
            return self._squares[iterate.number], len(X)
        every = slice(0, len(X))
        n_sampled = self._count_sampled(every, self._curvatures(X, iterate, every), cutoffs)
        return self._squares[iterate.number], n_sampled


class BinaryLosses(OneScoreLosses):
    """Its blocks are rows of X as they are."""

    has_float32 = True

    @staticmethod
    def value_work(n_scores: int) -> float:
        return 0.3

    def __init__(self, shard: Shard) -> None:
        super().__init__(shard)
        self._affine = Affine.of(shard.design)

    def at(self, X: Table, iterate: Iterate) -> tuple[float, Floats, Floats]:
        self._make_room(X, iterate)

        def work(rows: slice, block: Array) -> tuple[float, Floats]:
            _, sums, losses = self._differentiate(iterate, rows, block)
            return float(losses.sum()), sums

        loss, sums = self._total(X, work)
        sums = unpack(sums, X.shape[1])
        self._squares = {iterate.number: sums[1:]}
        return loss, sums[:1], sums[1:, 0]

    def hessian_times(self, X: Table, iterate: Iterate, direction: Array) -> Floats:
        """The products are always float64."""
        packed, affine = _packed(direction), self._affine

        def work(rows: slice, block: Array) -> Floats:
            curvatures, sums = self._terms(iterate, rows, block)[CURVATURES], affine.zeros(1)
            _hessian_product(block, affine, packed, curvatures, affine.scratch(), sums)
            return sums

        return unpack(self._total(X, work), X.shape[1])

    def _total(self, X: Table, work: Summarise, dtype: type[np.floating] = np.float64) -> Any:
        size, n_threads = block_height(X), self._shard.n_threads
        return self._design(X).total(lambda rows: work(rows, self._block(X, rows)), size, n_threads)

    def _block(self, X: Table, rows: slice) -> Array:
        return X.dense(rows)

    def _differentiate(self, iterate: Iterate, rows: slice, block: Array) -> tuple[Floats, ...]:
        """In place of the derivatives, return the gradient above the Hessian's diagonal."""
        affine, terms, losses = self._affine, self._room_for(iterate, rows), np.empty(len(block))
        packed, sums = _packed(iterate.params), affine.zeros(2)
        by_row = self._codes[rows], self._weights[rows], terms[0], terms[1], losses
        _add_derivatives(block, affine, packed, affine.scratch(), *by_row, sums)
        return terms, sums, losses


def _packed(params: Array) -> Floats:
    return pack(params[0, 1:], params[0, 0])


@kernel
def _add_derivatives(
    X: Input2,
    affine: Affine,
    packed: Floats1,
    scores: Floats2,
    codes: FrozenIndices1,
    weights: FrozenFloats1,
    probabilities: Floats2,
    curvatures: Floats2,
    losses: Floats1,
    sums: Floats2,
) -> None:
    for first in range(0, len(X), len(scores)):
        chunk, p = X[first : first + len(scores)], probabilities[first:]
        derivatives = scores[: len(chunk)]
        matvec(chunk, affine, packed, scores)
        sigmoid(derivatives, codes[first:], weights[first:], p, curvatures[first:], losses[first:])
        rmatvec(X[first:], len(chunk), affine, derivatives, False, sums[0])
        rmatvec(X[first:], len(chunk), affine, curvatures[first:], True, sums[1])


@kernel
def _hessian_product(
    X: Input2, affine: Affine, packed: Floats1, curvatures: Floats2, changes: Floats2, sums: Floats2
) -> None:
    for first in range(0, len(X), len(changes)):
        chunk = X[first : first + len(changes)]
        matvec(chunk, affine, packed, changes)
        for i in range(len(chunk)):
            product = changes[i, 0] * curvatures[first + i, 0]
            changes[i, 0] = product if abs(product) > LEAST_TERM else 0.0
        rmatvec(X[first:], len(chunk), affine, changes, False, sums[0])
