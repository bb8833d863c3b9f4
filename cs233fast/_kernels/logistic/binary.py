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
    Table,
    frozen,
)
from cs233fast._kernels.linear.design import Summarise
from cs233fast._kernels.linear.matvec import Affine, block_height, matvec, pack, rmatvec, unpack
from cs233fast._kernels.logistic.links import sigmoid
from cs233fast._kernels.logistic.losses import Iterate, Losses, RowTerms, Shard


class BinaryLosses(Losses):
    """Its blocks are rows of X as they are."""

    def __init__(self, shard: Shard) -> None:
        super().__init__(shard)
        self._affine = Affine.of(shard.design)
        self._squares: dict[int, Floats] = {}

    def at(self, X: Table, iterate: Iterate) -> tuple[float, Floats, Floats]:
        kept, packed = self._make_room(X, iterate), _packed(iterate.params)

        def work(rows: slice, block: Array) -> tuple[float, Floats]:
            return self._sums(packed, rows, block, kept.take(rows) if kept else None)[1:]

        loss, sums = self._total(X, work)
        sums = unpack(sums, X.shape[1])
        self._keep(iterate, kept)
        self._squares = {iterate.number: sums[1:]}
        return loss, sums[:1], sums[1:, 0]

    def hessian_times(self, X: Table, iterate: Iterate, direction: Array) -> Floats:
        """The products are always float64."""
        packed, affine = _packed(direction), self._affine

        def work(rows: slice, block: Array) -> Floats:
            curvatures, sums = self._terms(iterate, rows, block).curvatures, affine.zeros(1)
            _hessian_product(block, affine, packed, curvatures, affine.scratch(), sums)
            return sums

        return unpack(self._total(X, work), X.shape[1])

    def hessian_diagonal(self, X: Table, iterate: Iterate, cutoffs: Floats) -> tuple[Floats, int]:
        if iterate.number not in self._squares:  # a line search may end on an earlier iterate
            self.at(X, iterate)
        if not cutoffs[0]:
            return self._squares[iterate.number], len(X)
        every = slice(0, len(X))
        n_sampled = self._count_sampled(every, self._curvatures(X, iterate, every), cutoffs)
        return self._squares[iterate.number], n_sampled

    def _total(self, X: Table, work: Summarise, dtype: type[np.floating] = np.float64) -> Any:
        size, n_threads = block_height(X), self._shard.n_threads
        return self._design(X).total(lambda rows: work(rows, self._block(X, rows)), size, n_threads)

    def _block(self, X: Table, rows: slice) -> Array:
        return frozen(X[rows])

    def _compute_terms(self, iterate: Iterate, rows: slice, block: Array) -> RowTerms:
        return self._sums(_packed(iterate.params), rows, block, None)[0]

    def _sums(
        self, packed: Floats, rows: slice, block: Array, into: RowTerms | None
    ) -> tuple[RowTerms, float, Floats]:
        """Also return the loss, and its gradient above the Hessian's diagonal."""
        terms, losses = into or RowTerms.empty(len(block), 1), np.empty(len(block))
        scores, sums = self._affine.scratch(), self._affine.zeros(2)
        labels = self._codes[rows], self._weights[rows]
        _differentiate(block, self._affine, packed, *labels, scores, terms, losses, sums)
        return terms, float(losses.sum()), sums


def _packed(params: Array) -> Floats:
    return pack(params[0, 1:], params[0, 0])


@kernel
def _differentiate(
    X: Input2,
    affine: Affine,
    packed: Floats1,
    codes: FrozenIndices1,
    weights: FrozenFloats1,
    scores: Floats2,
    terms: RowTerms,
    losses: Floats1,
    sums: Floats2,
) -> None:
    for first in range(0, len(X), len(scores)):
        chunk, curvatures = X[first : first + len(scores)], terms.curvatures[first:]
        derivatives, p = scores[: len(chunk)], terms.probabilities[first:]
        matvec(chunk, affine, packed, scores)
        sigmoid(derivatives, codes[first:], weights[first:], p, curvatures, losses[first:])
        rmatvec(X[first:], len(chunk), affine, derivatives, False, sums[0])
        rmatvec(X[first:], len(chunk), affine, curvatures, True, sums[1])


@kernel
def _hessian_product(
    X: Input2, affine: Affine, packed: Floats1, curvatures: Floats2, changes: Floats2, sums: Floats2
) -> None:
    for first in range(0, len(X), len(changes)):
        chunk = X[first : first + len(changes)]
        matvec(chunk, affine, packed, changes)
        for i in range(len(chunk)):
            product = changes[i, 0] * curvatures[first + i, 0]
            changes[i, 0] = product if abs(product) > 1e-215 else 0.0  # subnormal terms are slow
        rmatvec(X[first:], len(chunk), affine, changes, False, sums[0])
