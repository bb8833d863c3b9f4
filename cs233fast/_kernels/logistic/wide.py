"""The sums over long dense rows. Each chunk is scored and added up within the cache."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    Floats3,
    FrozenFloats1,
    FrozenFloats2,
    FrozenIndices1,
    Singles2,
    Working2,
    aligned_zeros,
    frozen,
)
from cs233fast._core.data.tables import Table
from cs233fast._kernels.linear.blocks import Summarise
from cs233fast._kernels.linear.design import Design, fill_rows
from cs233fast._kernels.linear.matmul import (
    add_weighted_rows,
    chunk_height,
    empty_rows,
    multiply_rows,
    padded,
)
from cs233fast._kernels.logistic.links import softmax, softmax_hessian_times
from cs233fast._kernels.logistic.losses import CURVATURES, PROBABILITIES, Losses, Shard, least_term
from cs233fast._kernels.optimize.interface import Iterate

FEWEST_COLUMNS = 64  # shorter rows spend their time on adding up the lanes
_N_BLOCKS, _LEAST_BLOCK_WORK, _MOST_BLOCK_VALUES = 16, 1 << 22, 1 << 21
_LEAST_SINGLE = least_term(np.empty(0, np.float32))


class WideLosses(Losses):
    """Its blocks are designs. A float32 copy of their rows is kept, if there is room."""

    has_float32 = has_rough_gradient = True

    @staticmethod
    def value_work(n_scores: int) -> float:
        return 0.3 + n_scores / 12

    def __init__(self, shard: Shard) -> None:
        super().__init__(shard)
        self._has_room: bool | None = None
        self._copies: dict[int, Array] = {}

    def at(self, X: Table, iterate: Iterate) -> tuple[float, Floats, Floats]:
        self._make_room(X, iterate)

        def work(rows: slice, design: Design) -> tuple[float, Floats, Floats]:
            terms, gradient, losses = self._differentiate(iterate, rows, design)
            return float(losses.sum()), gradient, np.einsum("ij->j", terms[CURVATURES])

        loss, gradient, curvatures = self._total(X, work)
        return loss, gradient, curvatures

    def roughly_at(self, X: Table, params: Floats) -> tuple[float, Floats]:
        """Return the loss and its gradient, from float32 products."""
        (n_scores, width), vectors = params.shape, _relative(params)

        def work(rows: slice, design: Design) -> tuple[float, Floats]:
            block = self._float32_rows(design, rows)
            sums = aligned_zeros(vectors.shape, vectors.dtype)
            scores = np.empty((chunk_height(vectors), n_scores), np.float32)
            terms, losses = np.empty((3, *scores.shape)), np.empty(len(block))
            by_row = self._codes[rows], self._weights[rows], losses
            _add_rough_derivatives(block, vectors, scores, terms, *by_row, sums)
            return float(losses.sum()), sums[: n_scores - 1, :width].astype(np.float64)

        loss, gradient = self._total(X, work)
        return loss, _with_last(gradient)

    def hessian_times(self, X: Table, iterate: Iterate, direction: Array) -> Floats:
        """The products are in the direction's dtype."""
        (n_scores, width), single = direction.shape, direction.dtype == np.float32
        vectors = _relative(direction) if single else padded(direction, np.float64)
        least = least_term(direction)

        def work(rows: slice, design: Design) -> Floats:
            block = self._float32_rows(design, rows) if single else _copy(design, rows, np.float64)
            p = frozen(self._terms(iterate, rows, design)[PROBABILITIES])
            changes = np.empty((chunk_height(vectors), n_scores), block.dtype)
            sums = aligned_zeros(vectors.shape, vectors.dtype)
            _add_products(block, vectors, p, self._weights[rows], least, changes, sums)
            return sums[: n_scores - single, :width].astype(np.float64)

        product: Floats = self._total(X, work)
        return _with_last(product) if single else product

    def hessian_diagonal(self, X: Table, iterate: Iterate, cutoffs: Floats) -> tuple[Floats, int]:
        params = padded(iterate.params, np.float64)

        def work(rows: slice, design: Design) -> tuple[Floats, int]:
            curvatures = self._terms(iterate, rows, design)[CURVATURES]
            sums = aligned_zeros(params.shape, params.dtype)
            chunk = empty_rows(chunk_height(sums), design.width, np.float64)
            for some, first, piece in design.pieces(rows, len(X), len(chunk)):
                _add_squares(some, first, curvatures[piece], chunk, sums)
            n_sampled = self._count_sampled(rows, curvatures, cutoffs)
            return sums[: len(cutoffs), : design.width], n_sampled

        squares, n_sampled = self._total(X, work)
        return squares, n_sampled

    def _float32_rows(self, design: Design, rows: slice) -> Array:
        if (block := self._copies.get(rows.start)) is None:
            block = _copy(design, rows, np.float32)
            if self._has_room is None:
                self._has_room = len(design.X) * block[0].nbytes <= design.X.spare_bytes() / 2
            if self._has_room:
                self._copies[rows.start] = block
        return block

    def _total(self, X: Table, work: Summarise, dtype: type[np.floating] = np.float64) -> Any:
        design, n_columns = self._design(X), X.shape[1]
        least = _LEAST_BLOCK_WORK // (n_columns * (self._shard.n_scores + 4))
        size = max(min(max(len(X) // _N_BLOCKS, least), _MOST_BLOCK_VALUES // n_columns), 64)
        return design.total(lambda rows: work(rows, design), size, self._shard.n_threads)

    def _block(self, X: Table, rows: slice) -> Any:
        return self._design(X)

    def _differentiate(self, iterate: Iterate, rows: slice, block: Any) -> tuple[Floats, ...]:
        """In place of the derivatives, return the gradient."""
        terms, losses = self._room_for(iterate, rows), np.empty(rows.stop - rows.start)
        params, n_scores = padded(iterate.params, np.float64), len(iterate.params)
        chunk = empty_rows(chunk_height(params), block.width, np.float64)
        scores, sums = np.empty((len(chunk), n_scores)), aligned_zeros(params.shape, params.dtype)
        codes, weights = self._codes[rows], self._weights[rows]
        for some, first, piece in block.pieces(rows, len(losses), len(chunk)):
            by_row = codes[piece], weights[piece], terms[0, piece], terms[1, piece], losses[piece]
            _add_derivatives(some, first, params, chunk, scores, *by_row, sums)
        return terms, sums[:n_scores, : block.width], losses


def _relative(vectors: Array) -> Array:
    """Return float32 vectors less the last, and without it: a common shift changes nothing."""
    return padded(vectors[:-1] - vectors[-1], np.float32)


def _with_last(sums: Floats) -> Floats:
    """The classes' sums cancel. Only a large penalty lets one be a difference, as with float32."""
    return np.vstack([sums, -sums.sum(axis=0)])


def _copy(design: Design, rows: slice, dtype: DTypeLike) -> Array:
    return design.fill(rows, empty_rows(rows.stop - rows.start, design.width, dtype))


@kernel
def _add_derivatives(
    design: Design,
    first: int,
    params: Floats2,
    scratch: Floats2,
    scores: Floats2,
    codes: FrozenIndices1,
    weights: FrozenFloats1,
    probabilities: Floats2,
    curvatures: Floats2,
    losses: Floats1,
    sums: Floats2,
) -> None:
    for top in range(0, len(codes), len(scratch)):
        chunk = scratch[: len(codes) - top]
        fill_rows(design, first + top, chunk)
        multiply_rows(chunk, params, scores)
        terms = probabilities[top:], curvatures[top:], losses[top:]
        softmax(scores[: len(chunk)], codes[top:], weights[top:], *terms)
        add_weighted_rows(chunk, 0, scores, sums)


@kernel
def _add_rough_derivatives(
    block: Singles2,
    vectors: Singles2,
    scores: Singles2,
    terms: Floats3,
    codes: FrozenIndices1,
    weights: FrozenFloats1,
    losses: Floats1,
    sums: Singles2,
) -> None:
    for top in range(0, len(block), len(scores)):
        chunk, derivatives = block[top : top + len(scores)], terms[0, : len(block) - top]
        scores[:, -1] = 0
        multiply_rows(chunk, vectors, scores)
        for i in range(derivatives.size):
            derivatives.flat[i] = scores.flat[i]
        softmax(derivatives, codes[top:], weights[top:], terms[1], terms[2], losses[top:])
        for i in range(derivatives.size):
            term = derivatives.flat[i]
            scores.flat[i] = term if abs(term) > _LEAST_SINGLE else 0.0
        add_weighted_rows(chunk, chunk.size, scores, sums)


@kernel
def _add_squares(
    design: Design, first: int, curvatures: Floats2, scratch: Floats2, sums: Floats2
) -> None:
    for top in range(0, len(curvatures), len(scratch)):
        chunk = scratch[: len(curvatures) - top]
        fill_rows(design, first + top, chunk)
        for i in range(len(chunk)):
            row = chunk[i]
            for j in range(len(row)):
                row[j] *= row[j]
        add_weighted_rows(chunk, 0, curvatures[top:], sums)


@kernel
def _add_products(
    block: Working2,
    vectors: Working2,
    probabilities: FrozenFloats2,
    weights: FrozenFloats1,
    least: float,
    changes: Working2,
    sums: Working2,
) -> None:
    """A last class that has no vector is held still."""
    for top in range(0, len(block), len(changes)):
        chunk = block[top : top + len(changes)]
        changes[:, -1] = 0
        multiply_rows(chunk, vectors, changes)
        softmax_hessian_times(changes[: len(chunk)], probabilities[top:], weights[top:], least)
        add_weighted_rows(chunk, chunk.size, changes, sums)
