"""The sums over one shard's rows: their weighted cross-entropy, and its derivatives.

Each row's chances are kept for the last few places, if there is room. Otherwise every pass works
them out again.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cs233fast._core.arrays import Array, Floats, Indices, Table, frozen
from cs233fast._core.blocks import row_blocks, run_blocks
from cs233fast._core.sparse import Sparse
from cs233fast._core.tables import STREAMED_VALUES, spare_bytes, threads_within_budget
from cs233fast._core.threads import single_threaded_blas
from cs233fast._kernels.logistic.bends import bend_rows, softmax_bends
from cs233fast._kernels.logistic.design import DenseDesign, Frame, SparseDesign, Summarise
from cs233fast._kernels.logistic.links import softmax, two_sided
from cs233fast._kernels.moments import products

_KEPT_PLACES = 3
_LEAST_THREADED_WORK = 1 << 21  # for one block: less is spent waiting for the GIL
_BATCH_CURVATURES = 1 << 21


class Place(NamedTuple):
    number: int  # the same for the same planes
    planes: Floats


class _Local(NamedTuple):
    """By row and plane."""

    chances: Floats  # with one plane, that of the rarer outcome
    curvatures: Floats  # each row's weight in each plane's own block of the Hessian


class Losses:
    def __init__(self, codes: Indices, weights: Floats, first_row: int, frame: Frame) -> None:
        self._codes, self._weights, self._first_row, self._frame = codes, weights, first_row, frame
        self._draws = np.empty(0)
        self._design: DenseDesign | SparseDesign | None = None
        self._kept: dict[int, _Local] = {}

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Losses, (self._codes, self._weights, self._first_row, self._frame)

    def at(self, X: Table, place: Place) -> tuple[float, Floats, Floats]:
        """Return the loss, its gradient, and each plane's total curvature."""
        shape, losses = (len(X), len(place.planes)), np.empty(len(X))
        room = 16 * _KEPT_PLACES * math.prod(shape) <= spare_bytes(X) / 2
        self._kept = dict(list(self._kept.items())[1 - _KEPT_PLACES :])
        kept = _Local(*np.empty((2, *shape))) if room else None

        def work(rows: slice, block: Any) -> tuple[Floats, Floats]:
            into = kept and _Local(kept.chances[rows], kept.curvatures[rows])
            local, slopes, losses[rows] = self._differentiate(place, rows, block, into)
            return slopes.T @ block, np.einsum("ij->j", local.curvatures)

        gradient, curvatures = self._total(X, work)
        if kept:
            self._kept[place.number] = kept
        return float(losses.sum()), gradient, curvatures

    def hessian_times(self, X: Table, place: Place, direction: Array) -> Floats:
        """The products are taken in the dtype of `direction`."""
        dtype = direction.dtype.type
        least = float(np.finfo(dtype).tiny) ** 0.7
        in_tiles = len(direction) > 1 and not isinstance(X, Sparse)
        bends = softmax_bends(direction, least) if in_tiles else None

        def work(rows: slice, block: Any) -> Floats:
            chances, curvatures = self._local(place, rows, block)
            if bends:
                return bends(block, frozen(chances), self._weights[rows])
            if len(direction) > 1:
                changes = block @ direction.T
                bend_rows(changes, frozen(chances), self._weights[rows], least)
                return np.asarray(changes.T @ block)
            changes = curvatures[:, 0] * (block @ direction[0])
            changes = np.where(np.abs(changes) > least, changes, 0).astype(block.dtype)
            return np.array(changes @ block, np.float64, ndmin=2)

        return np.asarray(self._total(X, work, dtype))

    def survey(self, X: Table, place: Place, floors: Floats) -> tuple[Floats, int]:
        """Return the Hessian's diagonal, and how many rows `hessian_blocks` would take in all."""

        def work(rows: slice, block: Any) -> tuple[Floats, int]:
            curvatures = self._local(place, rows, block).curvatures
            n_taken = int(np.count_nonzero(curvatures >= self._draws[rows, np.newaxis] * floors))
            if isinstance(block, SparseDesign):
                return block.weighted_sums(curvatures.T, squared=True), n_taken
            return curvatures.T @ np.square(block), n_taken

        squares, n_taken = self._total(X, work)
        return squares, n_taken

    def hessian_blocks(
        self, X: Table, place: Place, floors: Floats, dtype: type[np.floating]
    ) -> Floats:
        """Return each plane's own block. Rows below its floor are sampled in proportion."""
        self._prepare(X)
        (n_planes, width), n_threads = place.planes.shape, self._frame.n_threads
        view, blocks = self._frame.rows(X), np.zeros((n_planes, width, width))

        def add_batch(batch: slice) -> None:
            curvatures = self._curvatures(X, place, batch)

            def add_plane(k: int) -> None:
                roots = np.empty(len(X))  # the pages of other batches are never touched
                own = np.ascontiguousarray(curvatures[:, k])
                chosen = np.flatnonzero(own >= self._draws[batch] * floors[k])
                np.sqrt(np.maximum(own, floors[k]), out=roots[batch])
                if len(chosen):
                    listed = chosen[:0] if len(chosen) == len(X) else batch.start + chosen
                    rows = view._replace(chosen=listed, roots=roots)
                    blocks[k] += products(rows, -(-n_threads // n_planes), dtype)

            in_parallel = threads_within_budget(X, n_threads, 64 * width**2 + 16 * len(X))
            small = len(X) * width * (width + 64) < _LEAST_THREADED_WORK
            run_blocks(add_plane, range(n_planes), 1 if small else in_parallel)

        with single_threaded_blas():
            height = len(X) if place.number in self._kept else _BATCH_CURVATURES // n_planes
            for batch in row_blocks(len(X), height):
                add_batch(batch)
        return blocks

    def count_sliding(self, X: Table, before: Place, after: Place, least: float) -> int:
        """Count the chances that fell by much, among those with a weight above `least`."""

        def work(rows: slice, block: Any) -> int:
            old, new = (self._local(place, rows, block).chances for place in (before, after))
            matters = old * self._weights[rows, np.newaxis] > least
            return int(np.count_nonzero(matters & (new < 0.7 * old)))

        return int(self._total(X, work))

    def _prepare(self, X: Table) -> DenseDesign | SparseDesign:
        if self._design is None:
            self._draws = np.random.default_rng(self._first_row).random(len(X))
            frame = self._frame
            self._design = (
                SparseDesign(X, frame) if isinstance(X, Sparse) else DenseDesign(X, frame)
            )
        return self._design

    def _total(self, X: Table, work: Summarise, dtype: type[np.floating] = np.float64) -> Any:
        return self._prepare(X).total(X, work, dtype)

    def _local(self, place: Place, rows: slice, block: Any) -> _Local:
        if kept := self._kept.get(place.number):
            return _Local(kept.chances[rows], kept.curvatures[rows])
        return self._differentiate(place, rows, block)[0]

    def _curvatures(self, X: Table, place: Place, batch: slice) -> Floats:
        if kept := self._kept.get(place.number):
            return kept.curvatures[batch]
        view, parts = self._frame.rows(X), list[Floats]()

        def work(piece: slice) -> Floats:
            rows = slice(batch.start + piece.start, batch.start + piece.stop)
            return self._local(place, rows, view.block(rows)).curvatures

        pieces = row_blocks(batch.stop - batch.start, STREAMED_VALUES // view.width)
        run_blocks(work, pieces, self._frame.n_threads, parts.append)
        return np.concatenate(parts)

    def _differentiate(
        self, place: Place, rows: slice, block: Any, into: _Local | None = None
    ) -> tuple[_Local, Floats, Floats]:
        """Also return the slopes of the rows' losses by score, and those losses."""
        scores = np.asarray(block @ place.planes.T.astype(block.dtype, copy=False), np.float64)
        local, losses = into or _Local(*np.empty((2, *scores.shape))), np.empty(len(scores))
        differentiate = two_sided if scores.shape[1] == 1 else softmax
        differentiate(scores, self._codes[rows], self._weights[rows], *local, losses)
        return local, scores, losses
