"""The sums over one shard's rows: their weighted cross-entropy, and its derivatives.

Each row's probabilities are kept for the last few iterates, if there is room. Otherwise every pass
computes them again.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Array, Floats, Floats2, Indices, Table, frozen
from cs233fast._core.data.tables import STREAMED_VALUES, spare_bytes, threads_within_budget
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._kernels.linalg.moments import gram_matrix
from cs233fast._kernels.linear.design import Blocks, Design, Summarise
from cs233fast._kernels.logistic.hessian_product import multiply_rows, softmax_product
from cs233fast._kernels.logistic.links import sigmoid, softmax

_KEPT_ITERATES = 3
_LEAST_THREADED_WORK = 1 << 21  # for one block: less is spent waiting for the GIL
_BATCH_CURVATURES = 1 << 21


class Iterate(NamedTuple):
    number: int  # identifies it in the caches
    params: Floats


class RowTerms(NamedTuple):
    """By row and score."""

    probabilities: Floats2  # with one score, that of the rarer outcome
    curvatures: Floats2  # each row's weight in each score's own block of the Hessian

    @classmethod
    def empty(cls, n_rows: int, n_scores: int) -> "RowTerms":
        return cls(*np.empty((2, n_rows, n_scores)))

    def take(self, rows: slice) -> "RowTerms":
        return RowTerms(self.probabilities[rows], self.curvatures[rows])


class Shard(NamedTuple):
    design: Design  # without X, which each call brings
    codes: Indices
    weights: Floats
    first_row: int
    share: float  # of all the rows
    n_scores: int
    n_threads: int


class Losses:
    """For any design matrix, through its products."""

    def __init__(self, shard: Shard) -> None:
        self._shard, self._codes, self._weights = shard, frozen(shard.codes), frozen(shard.weights)
        self._blocks: Blocks | None = None
        self._kept: dict[int, RowTerms] = {}

    def __reduce__(self) -> tuple[type, tuple[Shard]]:
        return type(self), (self._shard,)

    def at(self, X: Table, iterate: Iterate) -> tuple[float, Floats, Floats]:
        """Return the loss, its gradient, and each score's total curvature."""
        kept, losses = self._make_room(X, iterate), np.empty(len(X))

        def work(rows: slice, block: Any) -> tuple[Floats, Floats]:
            into = kept.take(rows) if kept else None
            terms, derivatives, losses[rows] = self._differentiate(iterate, rows, block, into)
            return derivatives.T @ block, np.einsum("ij->j", terms.curvatures)

        gradient, curvatures = self._total(X, work)
        self._keep(iterate, kept)
        return float(losses.sum()), gradient, curvatures

    def hessian_times(self, X: Table, iterate: Iterate, direction: Array) -> Floats:
        least = _least_term(direction)

        def work(rows: slice, block: Any) -> Any:
            terms, changes = self._terms(iterate, rows, block), block @ direction.T
            if len(direction) > 1:
                multiply_rows(changes, frozen(terms.probabilities), self._weights[rows], least)
                return changes.T @ block
            changes *= terms.curvatures
            return np.where(np.abs(changes) > least, changes, 0).T @ block

        return np.asarray(self._total(X, work))

    def hessian_diagonal(self, X: Table, iterate: Iterate, cutoffs: Floats) -> tuple[Floats, int]:
        """Return the Hessian's diagonal, and how many rows `hessian_blocks` would take in all."""

        def work(rows: slice, block: Any) -> tuple[Floats, int]:
            curvatures = self._terms(iterate, rows, block).curvatures
            return curvatures.T @ block**2, self._count_sampled(rows, curvatures, cutoffs)

        squares, n_sampled = self._total(X, work)
        return squares, n_sampled

    def hessian_blocks(
        self, X: Table, iterate: Iterate, cutoffs: Floats, dtype: type[np.floating]
    ) -> Floats:
        """Return the Hessian's diagonal blocks. Rows of little curvature are sampled."""
        (n_scores, width), n_threads = iterate.params.shape, self._shard.n_threads
        design, blocks = self._design(X), np.zeros((n_scores, width, width))

        def add_batch(batch: slice) -> None:
            curvatures = self._curvatures(X, iterate, batch)

            def add_score(k: int) -> None:
                row_scales = np.empty(len(X))  # the pages of other batches are never touched
                own = np.ascontiguousarray(curvatures[:, k])
                np.sqrt(np.maximum(own, cutoffs[k]), out=row_scales[batch])
                if len(design.row_scales):
                    row_scales[batch] *= design.row_scales[batch]
                rows = design._replace(row_scales=row_scales)
                if cutoffs[k] or len(own) < len(X):
                    indices = np.flatnonzero(own >= self._draws[batch] * cutoffs[k])
                    if not len(indices):
                        return
                    rows = rows._replace(indices=batch.start + indices)
                blocks[k] += gram_matrix(rows, -(-n_threads // n_scores), dtype)

            in_parallel = threads_within_budget(X, n_threads, 64 * width**2 + 16 * len(X))
            small = len(X) * width * (width + 64) < _LEAST_THREADED_WORK
            run_blocks(add_score, range(n_scores), 1 if small else in_parallel)

        with single_threaded_blas():
            height = len(X) if iterate.number in self._kept else _BATCH_CURVATURES // n_scores
            for batch in row_blocks(len(X), height):
                add_batch(batch)
        return blocks

    def count_falling(self, X: Table, before: Iterate, after: Iterate, least: float) -> int:
        """Count the probabilities that fell by much, among those with a weight above `least`."""

        def work(rows: slice, block: Any) -> int:
            old, new = (self._terms(each, rows, block).probabilities for each in (before, after))
            matters = old * self._weights[rows, np.newaxis] > least
            return int(np.count_nonzero(matters & (new < 0.7 * old)))

        return int(self._total(X, work))

    def by_row(self, X: Table, iterate: Iterate) -> Floats:
        """Return each row's loss, times its weight."""
        losses = np.empty(len(X))

        def work(rows: slice, block: Any) -> int:
            losses[rows] = self._differentiate(iterate, rows, block)[2]
            return 0

        self._total(X, work)
        return losses

    @cached_property
    def _draws(self) -> Floats:
        return np.random.default_rng(self._shard.first_row).random(len(self._codes))

    def _count_sampled(self, rows: slice, curvatures: Floats, cutoffs: Floats) -> int:
        return int(np.count_nonzero(curvatures >= self._draws[rows, np.newaxis] * cutoffs))

    def _make_room(self, X: Table, iterate: Iterate) -> RowTerms | None:
        self._kept = dict(list(self._kept.items())[1 - _KEPT_ITERATES :])
        room = 16 * _KEPT_ITERATES * len(X) * len(iterate.params) <= spare_bytes(X) / 2
        return RowTerms.empty(len(X), len(iterate.params)) if room else None

    def _keep(self, iterate: Iterate, terms: RowTerms | None) -> None:
        if terms:
            self._kept[iterate.number] = terms

    def _total(self, X: Table, work: Summarise, dtype: type[np.floating] = np.float64) -> Any:
        design, shard = self._design(X), self._shard
        self._blocks = self._blocks or design.blocks(shard.n_scores, shard.n_threads, shard.share)
        return self._blocks.total(design, work, dtype)

    def _design(self, X: Table) -> Design:
        return self._shard.design._replace(X=X)

    def _block(self, X: Table, rows: slice) -> Array:
        return self._design(X).block(rows)

    def _terms(self, iterate: Iterate, rows: slice, block: Any) -> RowTerms:
        if kept := self._kept.get(iterate.number):
            return kept.take(rows)
        return self._compute_terms(iterate, rows, block)

    def _compute_terms(self, iterate: Iterate, rows: slice, block: Any) -> RowTerms:
        return self._differentiate(iterate, rows, block)[0]

    def _curvatures(self, X: Table, iterate: Iterate, batch: slice) -> Floats:
        if kept := self._kept.get(iterate.number):
            return kept.curvatures[batch]
        parts: list[Floats] = []

        def work(piece: slice) -> Floats:
            rows = slice(batch.start + piece.start, batch.start + piece.stop)
            return self._compute_terms(iterate, rows, self._block(X, rows)).curvatures

        pieces = row_blocks(batch.stop - batch.start, STREAMED_VALUES // (X.shape[1] + 1))
        run_blocks(work, pieces, self._shard.n_threads, parts.append)
        return np.concatenate(parts)

    def _differentiate(
        self, iterate: Iterate, rows: slice, block: Any, into: RowTerms | None = None
    ) -> tuple[RowTerms, Floats, Floats]:
        """Also return the derivatives of the rows' losses by score, and those losses."""
        scores = np.asarray(block @ iterate.params.T.astype(block.dtype, copy=False), np.float64)
        terms, losses = into or RowTerms.empty(*scores.shape), np.empty(len(scores))
        differentiate = sigmoid if scores.shape[1] == 1 else softmax
        differentiate(scores, self._codes[rows], self._weights[rows], *terms, losses)
        return terms, scores, losses


class TiledLosses(Losses):
    """Takes Hessian-vector products of dense blocks in register tiles, in the direction's dtype."""

    def hessian_times(self, X: Table, iterate: Iterate, direction: Array) -> Floats:
        product = softmax_product(direction, _least_term(direction))

        def work(rows: slice, block: Array) -> Floats:
            probabilities = self._terms(iterate, rows, block).probabilities
            return product(block, frozen(probabilities), self._weights[rows])

        return np.asarray(self._total(X, work, direction.dtype.type))


def _least_term(direction: Array) -> float:
    """Smaller terms are dropped before they can be subnormal, which is slow."""
    return float(float(np.finfo(direction.dtype).tiny) ** 0.7)
