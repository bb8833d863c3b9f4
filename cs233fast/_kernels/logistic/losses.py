"""The sums over one shard's rows: their weighted cross-entropy, and its derivatives.

The rows' `terms` are two arrays by row and score: the probabilities and the curvatures of `links`.
They are kept for the last few iterates, if there is room. Otherwise each pass computes them again.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Array, Floats, Indices, frozen
from cs233fast._core.data.tables import STREAMED_VALUES, Table
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._kernels.linalg.moments import gram_matrix
from cs233fast._kernels.linear.blocks import Blocks, Summarise
from cs233fast._kernels.linear.design import Design
from cs233fast._kernels.logistic.links import sigmoid, softmax, softmax_hessian_times
from cs233fast._kernels.optimize.interface import Iterate

PROBABILITIES, CURVATURES = range(2)
_KEPT_ITERATES = 3
_LEAST_THREADED_WORK = 1 << 21  # for one block: less is spent waiting for the GIL
_BATCH_CURVATURES = 1 << 21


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

    has_float32 = False  # whether a float32 direction makes `hessian_times` or its blocks quicker
    has_rough_gradient = False

    @staticmethod
    def value_work(n_scores: int) -> float:
        """Return about the nanoseconds that `hessian_times` takes for each value of X."""
        return 0.4 + n_scores / 8

    def __init__(self, shard: Shard) -> None:
        self._shard, self._codes, self._weights = shard, frozen(shard.codes), frozen(shard.weights)
        self._blocks: Blocks | None = None
        self._kept: dict[int, Floats] = {}

    def __reduce__(self) -> tuple[type, tuple[Shard]]:
        return type(self), (self._shard,)

    def at(self, X: Table, iterate: Iterate) -> tuple[float, Floats, Floats]:
        """Return the loss, its gradient, and each score's total curvature."""
        self._make_room(X, iterate)
        losses = np.empty(len(X))

        def work(rows: slice, block: Any) -> tuple[Floats, Floats]:
            terms, derivatives, losses[rows] = self._differentiate(iterate, rows, block)
            return derivatives.T @ block, np.einsum("ij->j", terms[CURVATURES])

        gradient, curvatures = self._total(X, work)
        return float(losses.sum()), gradient, curvatures

    def hessian_times(self, X: Table, iterate: Iterate, direction: Array) -> Floats:
        least = least_term(direction)

        def work(rows: slice, block: Any) -> Any:
            terms, changes = self._terms(iterate, rows, block), block @ direction.T
            if len(direction) > 1:
                probabilities = frozen(terms[PROBABILITIES])
                softmax_hessian_times(changes, probabilities, self._weights[rows], least)
                return changes.T @ block
            changes *= terms[CURVATURES]
            return np.where(np.abs(changes) > least, changes, 0).T @ block

        return np.asarray(self._total(X, work))

    def hessian_diagonal(self, X: Table, iterate: Iterate, cutoffs: Floats) -> tuple[Floats, int]:
        """Return the Hessian's diagonal, and how many rows `hessian_blocks` would take in all."""

        def work(rows: slice, block: Any) -> tuple[Floats, int]:
            curvatures = self._terms(iterate, rows, block)[CURVATURES]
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

            in_parallel = X.threads_within_budget(n_threads, 64 * width**2 + 16 * len(X))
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
            old, new = (self._terms(each, rows, block)[PROBABILITIES] for each in (before, after))
            matters = old * self._weights[rows, np.newaxis] > least
            return int(np.count_nonzero(matters & (new < 0.7 * old)))

        return int(self._total(X, work))

    def by_row(self, X: Table, params: Floats) -> Floats:
        """Return each row's loss, times its weight."""
        iterate = Iterate(-1, params)  # a number that is never kept
        parts = self._total(X, lambda rows, block: [self._differentiate(iterate, rows, block)[2]])
        return np.concatenate(parts)

    @cached_property
    def _draws(self) -> Floats:
        return np.random.default_rng(self._shard.first_row).random(len(self._codes))

    def _count_sampled(self, rows: slice, curvatures: Floats, cutoffs: Floats) -> int:
        return int(np.count_nonzero(curvatures >= self._draws[rows, np.newaxis] * cutoffs))

    def _make_room(self, X: Table, iterate: Iterate) -> None:
        self._kept = dict(list(self._kept.items())[1 - _KEPT_ITERATES :])
        n_bytes = 16 * _KEPT_ITERATES * len(X) * len(iterate.params)
        if self._kept or n_bytes <= X.spare_bytes() / 2:
            self._kept[iterate.number] = np.empty((2, len(X), len(iterate.params)))

    def _room_for(self, iterate: Iterate, rows: slice) -> Floats:
        if iterate.number in self._kept:
            return self._kept[iterate.number][:, rows]
        return np.empty((2, rows.stop - rows.start, len(iterate.params)))

    def _total(self, X: Table, work: Summarise, dtype: type[np.floating] = np.float64) -> Any:
        return self._blocks_of(X).total(self._design(X), work, dtype)

    def _blocks_of(self, X: Table) -> Blocks:
        *_, share, n_scores, n_threads = self._shard
        self._blocks = self._blocks or self._design(X).blocks(n_scores, n_threads, share)
        return self._blocks

    def _design(self, X: Table) -> Design:
        return self._shard.design._replace(X=X)

    def _block(self, X: Table, rows: slice) -> Array:
        return self._design(X).block(rows)

    def _terms(self, iterate: Iterate, rows: slice, block: Any) -> Floats:
        if iterate.number in self._kept:
            return self._kept[iterate.number][:, rows]
        return self._differentiate(iterate, rows, block)[0]

    def _curvatures(self, X: Table, iterate: Iterate, batch: slice) -> Floats:
        if iterate.number in self._kept:
            return self._kept[iterate.number][CURVATURES, batch]
        curvatures = np.empty((batch.stop - batch.start, len(iterate.params)))

        def work(piece: slice) -> None:
            rows = slice(batch.start + piece.start, batch.start + piece.stop)
            curvatures[piece] = self._terms(iterate, rows, self._block(X, rows))[CURVATURES]

        pieces = row_blocks(len(curvatures), STREAMED_VALUES // (X.shape[1] + 1))
        run_blocks(work, pieces, self._shard.n_threads)
        return curvatures

    def _differentiate(self, iterate: Iterate, rows: slice, block: Any) -> tuple[Floats, ...]:
        """Return the rows' terms, the derivatives of their losses by score, and those losses."""
        scores = np.asarray(block @ iterate.params.T.astype(block.dtype, copy=False), np.float64)
        terms, losses = self._room_for(iterate, rows), np.empty(len(scores))
        link = sigmoid if scores.shape[1] == 1 else softmax
        link(scores, self._codes[rows], self._weights[rows], terms[0], terms[1], losses)
        return terms, scores, losses


def least_term(direction: Array) -> float:
    """Smaller terms are dropped before they can be subnormal, which is slow."""
    return float(float(np.finfo(direction.dtype).tiny) ** 0.7)
