"""The sums for two classes, in one pass over dense rows where they lie."""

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
    Indices,
    Input2,
    Table,
    frozen,
)
from cs233fast._kernels.linear.one_plane import (
    Framing,
    add_rows,
    bias_first,
    block_height,
    lined_up,
    score_rows,
    zero_lines,
)
from cs233fast._kernels.logistic.design import Frame, Summarise
from cs233fast._kernels.logistic.links import two_sided
from cs233fast._kernels.logistic.losses import Local, Losses, Place


class BinaryLosses(Losses):
    """Its blocks are rows of X as they are."""

    def __init__(self, codes: Indices, weights: Floats, first_row: int, frame: Frame) -> None:
        super().__init__(frozen(codes), frozen(weights), first_row, frame)
        self._framing = Framing.about(frame.shift, frame.scales)
        self._squares: dict[int, Floats] = {}

    def at(self, X: Table, place: Place) -> tuple[float, Floats, Floats]:
        kept, plane = self._make_room(X, place), _only_plane(place.planes)

        def work(rows: slice, block: Array) -> tuple[float, Floats]:
            return self._sums(plane, rows, block, kept.among(rows) if kept else None)[1:]

        loss, sums = self._total(X, work)
        sums = bias_first(sums, X.shape[1])
        self._keep(place, kept)
        self._squares = {place.number: sums[1:]}
        return loss, sums[:1], sums[1:, 0]

    def hessian_times(self, X: Table, place: Place, direction: Array) -> Floats:
        """The products are always float64."""
        plane, framing = _only_plane(direction), self._framing

        def work(rows: slice, block: Array) -> Floats:
            curvatures, sums = self._local(place, rows, block).curvatures, zero_lines(1, len(plane))
            _bend(block, framing, plane, curvatures, framing.scratch(), sums)
            return sums

        return bias_first(self._total(X, work), X.shape[1])

    def survey(self, X: Table, place: Place, floors: Floats) -> tuple[Floats, int]:
        if place.number not in self._squares:  # a line search may end on an earlier place
            self.at(X, place)
        if not floors[0]:
            return self._squares[place.number], len(X)
        every = slice(0, len(X))
        n_taken = self._count_taken(every, self._curvatures(X, place, every), floors)
        return self._squares[place.number], n_taken

    def _total(self, X: Table, work: Summarise, dtype: type[np.floating] = np.float64) -> Any:
        return self._frame.total(X, lambda rows: work(rows, self._block(X, rows)), block_height(X))

    def _block(self, X: Table, rows: slice) -> Array:
        return frozen(X[rows])

    def _work_out(self, place: Place, rows: slice, block: Array) -> Local:
        return self._sums(_only_plane(place.planes), rows, block, None)[0]

    def _sums(
        self, plane: Floats, rows: slice, block: Array, into: Local | None
    ) -> tuple[Local, float, Floats]:
        """Also return the loss, and its gradient above the Hessian's diagonal."""
        local, losses = into or Local.empty(len(block), 1), np.empty(len(block))
        scores, sums = self._framing.scratch(), zero_lines(2, len(plane))
        labels = self._codes[rows], self._weights[rows]
        _differentiate(block, self._framing, plane, *labels, scores, local, losses, sums)
        return local, float(losses.sum()), sums


def _only_plane(planes: Array) -> Floats:
    return lined_up(planes[0, 1:], planes[0, 0])


@kernel
def _differentiate(
    X: Input2,
    framing: Framing,
    plane: Floats1,
    codes: FrozenIndices1,
    weights: FrozenFloats1,
    scores: Floats2,
    local: Local,
    losses: Floats1,
    sums: Floats2,
) -> None:
    for first in range(0, len(X), len(scores)):
        chunk, curvatures = X[first : first + len(scores)], local.curvatures[first:]
        slopes, chances = scores[: len(chunk)], local.chances[first:]
        score_rows(chunk, framing, plane, scores)
        two_sided(slopes, codes[first:], weights[first:], chances, curvatures, losses[first:])
        add_rows(X[first:], len(chunk), framing, slopes, False, sums[0])
        add_rows(X[first:], len(chunk), framing, curvatures, True, sums[1])


@kernel
def _bend(
    X: Input2,
    framing: Framing,
    plane: Floats1,
    curvatures: Floats2,
    changes: Floats2,
    sums: Floats2,
) -> None:
    for first in range(0, len(X), len(changes)):
        chunk = X[first : first + len(changes)]
        score_rows(chunk, framing, plane, changes)
        for i in range(len(chunk)):
            bend = changes[i, 0] * curvatures[first + i, 0]
            changes[i, 0] = bend if abs(bend) > 1e-215 else 0.0  # subnormal terms are slow
        add_rows(X[first:], len(chunk), framing, changes, False, sums[0])
