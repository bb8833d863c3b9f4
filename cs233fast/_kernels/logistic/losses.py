"""The sums over one shard's rows: their weighted cross-entropy, and its derivatives.

Each row's chances are kept for the last few places, if there is room. Otherwise every pass works
them out again.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Array, Floats, Floats2, Indices, Table, frozen
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import STREAMED_VALUES, spare_bytes, threads_within_budget
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._kernels.linalg.moments import products
from cs233fast._kernels.logistic.bends import bend_rows, softmax_bends
from cs233fast._kernels.logistic.design import DenseDesign, Frame, SparseDesign, Summarise
from cs233fast._kernels.logistic.links import softmax, two_sided

_KEPT_PLACES = 3
_LEAST_THREADED_WORK = 1 << 21  # for one block: less is spent waiting for the GIL
_BATCH_CURVATURES = 1 << 21


class Place(NamedTuple):
    number: int  # the same for the same planes
    planes: Floats


class Local(NamedTuple):
    """By row and plane."""

    chances: Floats2  # with one plane, that of the rarer outcome
    curvatures: Floats2  # each row's weight in each plane's own block of the Hessian

    @classmethod
    def empty(cls, n_rows: int, n_planes: int) -> "Local":
        return cls(*np.empty((2, n_rows, n_planes)))

    def among(self, rows: slice) -> "Local":
        return Local(self.chances[rows], self.curvatures[rows])


class Losses:
    def __init__(self, codes: Indices, weights: Floats, first_row: int, frame: Frame) -> None:
        self._codes, self._weights, self._first_row, self._frame = codes, weights, first_row, frame
        self._design: DenseDesign | SparseDesign | None = None
        self._kept: dict[int, Local] = {}

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self._codes, self._weights, self._first_row, self._frame)

    def at(self, X: Table, place: Place) -> tuple[float, Floats, Floats]:
        """Return the loss, its gradient, and each plane's total curvature."""
        kept, losses = self._make_room(X, place), np.empty(len(X))

        def work(rows: slice, block: Any) -> tuple[Floats, Floats]:
            into = kept.among(rows) if kept else None
            local, slopes, losses[rows] = self._differentiate(place, rows, block, into)
            return slopes.T @ block, np.einsum("ij->j", local.curvatures)

        gradient, curvatures = self._total(X, work)
        self._keep(place, kept)
        return float(losses.sum()), gradient, curvatures

    def hessian_times(self, X: Table, place: Place, direction: Array) -> Floats:
        """The products are taken in the dtype of `direction`."""
        dtype = direction.dtype.type
        least = float(np.finfo(dtype).tiny) ** 0.7
        bends = None if isinstance(X, Sparse) else softmax_bends(direction, least)

        def work(rows: slice, block: Any) -> Floats:
            chances, curvatures = self._local(place, rows, block)
            if bends:
                return bends(block, frozen(chances), self._weights[rows])
            if len(direction) > 1:
                changes = block @ direction.T
                bend_rows(changes, frozen(chances), self._weights[rows], least)
                return np.asarray(changes.T @ block)
            changes = curvatures[:, 0] * (block @ direction[0])
            return np.array(np.where(np.abs(changes) > least, changes, 0) @ block, ndmin=2)

        return np.asarray(self._total(X, work, dtype))

    def survey(self, X: Table, place: Place, floors: Floats) -> tuple[Floats, int]:
        """Return the Hessian's diagonal, and how many rows `hessian_blocks` would take in all."""

        def work(rows: slice, block: Any) -> tuple[Floats, int]:
            curvatures = self._local(place, rows, block).curvatures
            n_taken = self._count_taken(rows, curvatures, floors)
            if isinstance(block, SparseDesign):
                return block.weighted_sums(curvatures.T, squared=True), n_taken
            return curvatures.T @ np.square(block), n_taken

        squares, n_taken = self._total(X, work)
        return squares, n_taken

    def hessian_blocks(
        self, X: Table, place: Place, floors: Floats, dtype: type[np.floating]
    ) -> Floats:
        """Return each plane's own block. Rows below its floor are sampled in proportion."""
        (n_planes, width), n_threads = place.planes.shape, self._frame.n_threads
        view, blocks = self._frame.rows(X), np.zeros((n_planes, width, width))

        def add_batch(batch: slice) -> None:
            curvatures = self._curvatures(X, place, batch)

            def add_plane(k: int) -> None:
                roots = np.empty(len(X))  # the pages of other batches are never touched
                own = np.ascontiguousarray(curvatures[:, k])
                np.sqrt(np.maximum(own, floors[k]), out=roots[batch])
                if len(view.roots):
                    roots[batch] *= view.roots[batch]
                rows = view._replace(roots=roots)
                if floors[k] or len(own) < len(X):
                    chosen = np.flatnonzero(own >= self._draws[batch] * floors[k])
                    if not len(chosen):
                        return
                    rows = rows._replace(chosen=batch.start + chosen)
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

    def by_row(self, X: Table, place: Place) -> Floats:
        """Return each row's loss, times its weight."""
        losses = np.empty(len(X))

        def work(rows: slice, block: Any) -> int:
            losses[rows] = self._differentiate(place, rows, block)[2]
            return 0

        self._total(X, work)
        return losses

    @cached_property
    def _draws(self) -> Floats:
        return np.random.default_rng(self._first_row).random(len(self._codes))

    def _count_taken(self, rows: slice, curvatures: Floats, floors: Floats) -> int:
        return int(np.count_nonzero(curvatures >= self._draws[rows, np.newaxis] * floors))

    def _make_room(self, X: Table, place: Place) -> Local | None:
        self._kept = dict(list(self._kept.items())[1 - _KEPT_PLACES :])
        room = 16 * _KEPT_PLACES * len(X) * len(place.planes) <= spare_bytes(X) / 2
        return Local.empty(len(X), len(place.planes)) if room else None

    def _keep(self, place: Place, local: Local | None) -> None:
        if local:
            self._kept[place.number] = local

    def _total(self, X: Table, work: Summarise, dtype: type[np.floating] = np.float64) -> Any:
        if self._design is None:
            frame = self._frame
            self._design = (
                SparseDesign(X, frame) if isinstance(X, Sparse) else DenseDesign(X, frame)
            )
        return self._design.total(X, work, dtype)

    def _block(self, X: Table, rows: slice) -> Array:
        return self._frame.rows(X).block(rows)

    def _local(self, place: Place, rows: slice, block: Any) -> Local:
        if kept := self._kept.get(place.number):
            return kept.among(rows)
        return self._work_out(place, rows, block)

    def _work_out(self, place: Place, rows: slice, block: Any) -> Local:
        return self._differentiate(place, rows, block)[0]

    def _curvatures(self, X: Table, place: Place, batch: slice) -> Floats:
        if kept := self._kept.get(place.number):
            return kept.curvatures[batch]
        parts: list[Floats] = []

        def work(piece: slice) -> Floats:
            rows = slice(batch.start + piece.start, batch.start + piece.stop)
            return self._work_out(place, rows, self._block(X, rows)).curvatures

        pieces = row_blocks(batch.stop - batch.start, STREAMED_VALUES // (X.shape[1] + 1))
        run_blocks(work, pieces, self._frame.n_threads, parts.append)
        return np.concatenate(parts)

    def _differentiate(
        self, place: Place, rows: slice, block: Any, into: Local | None = None
    ) -> tuple[Local, Floats, Floats]:
        """Also return the slopes of the rows' losses by score, and those losses."""
        scores = np.asarray(block @ place.planes.T.astype(block.dtype, copy=False), np.float64)
        local, losses = into or Local.empty(*scores.shape), np.empty(len(scores))
        differentiate = two_sided if scores.shape[1] == 1 else softmax
        differentiate(scores, self._codes[rows], self._weights[rows], *local, losses)
        return local, scores, losses
