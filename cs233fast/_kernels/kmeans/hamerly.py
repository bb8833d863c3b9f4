"""Assignment by Hamerly's method (2010), with one lower bound a row. It suits short rows.

There, picking a row's two best scores out of a vector would cost more than computing them. So the
unsettled rows are packed into a panel, and each lane keeps its own best two as the centres go by.
"""

from typing import NamedTuple

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import helper, inlined, kernel
from cs233fast._core.compile.target import SHORT, TALL, VECTORS_PER_LINE, WIDTH32
from cs233fast._core.data.arrays import (
    Array,
    Floats2,
    Indices,
    Indices1,
    Singles1,
    Singles2,
    aligned_empty,
)
from cs233fast._core.simd.tile import Offsets, pack_panel, sketch_scores
from cs233fast._kernels.kmeans.bounds import (
    NARROWER,
    Bounds,
    loosen_upper,
    lower_bound,
    resolve_near_ties,
    upper_bound,
)
from cs233fast._kernels.kmeans.scores import SketchedCentres, SketchedRows, base_of

_RUN = 4096
_BEST, _SECOND, _SLOT, _UPPER, _LOWER = range(5)


class _Scratch(NamedTuple):
    active: Indices1
    slots: Indices1
    panel: Singles2
    scores: Singles2  # a line per slot
    nearest_two: Singles2
    per_lane: Floats2  # per lane: its base, its best centre's error, and its score threshold
    row_scores: Singles1


def assign_hamerly(rows: SketchedRows, centres: SketchedCentres, bounds: Bounds) -> None:
    n_centres = len(centres.labels)
    scratch = _Scratch(
        np.empty(_RUN, np.int64),
        np.arange(n_centres, dtype=np.int64),
        aligned_empty((rows.packed.shape[1], WIDTH32), np.float32),
        aligned_empty((n_centres + TALL, WIDTH32), np.float32),
        np.empty((5, WIDTH32), np.float32),
        np.zeros((3, WIDTH32)),
        np.empty(n_centres, np.float32),
    )
    _assign(rows, centres, bounds, scratch)


@kernel
def _assign(
    rows: SketchedRows, centres: SketchedCentres, bounds: Bounds, scratch: _Scratch
) -> None:
    stop = len(rows.X)
    _, slots, panel, scores, nearest_two, per_lane, row_scores = scratch
    bases, errors, thresholds = per_lane[0], per_lane[1], per_lane[2]
    for start in range(0, stop, _RUN):
        active = scratch.active[: _loosen(bounds, scratch.active, start, min(start + _RUN, stop))]
        for left in range(0, len(active), WIDTH32):
            members = active[left : left + WIDTH32]
            pack_panel(rows.packed, active, left, panel)
            for row in active[left + WIDTH32 : left + 2 * WIDTH32]:
                simd.prefetch(rows.packed, row * rows.packed.shape[1])
            _find_nearest_two(centres.packed, rows.quantised, slots, panel, scores, nearest_two)
            for lane, row in enumerate(members):
                slot = np.uint32(nearest_two[_SLOT, lane])
                bounds.labels[np.uint64(row)] = centres.labels[slot]
                bases[lane], errors[lane] = base_of(rows, row), centres.errors[slot]
            for lane in range(WIDTH32):  # on its own, so that it vectorises
                best, second = nearest_two[_BEST, lane], nearest_two[_SECOND, lane]
                nearest_two[_UPPER, lane], thresholds[lane] = upper_bound(
                    rows, bases[lane], best, errors[lane]
                )
                nearest_two[_LOWER, lane] = lower_bound(bases[lane], second)
            for lane, row in enumerate(members):
                bounds.uppers[np.uint64(row)] = nearest_two[_UPPER, lane]
                bounds.lowers[np.uint64(row), 0] = nearest_two[_LOWER, lane]
                if nearest_two[_SECOND, lane] >= thresholds[lane]:
                    for other in slots:
                        row_scores[other] = scores[other, lane]
                    resolve_near_ties(rows, centres, bounds, row, 0, row_scores, thresholds[lane])


@inlined
def _loosen(bounds: Bounds, active: Indices, first: int, stop: int) -> int:
    """Allow for the centres' moves, and list the rows whose label may have changed."""
    n_active, lowers, shifts = np.uint64(0), bounds.lowers.flat, bounds.group_shifts.flat
    for row in range(np.uint64(first), np.uint64(stop)):  # unsigned indices need no wrapping
        lower = (lowers[row] - shifts[np.uint32(bounds.labels[row])]) * NARROWER
        unsettled = np.uint64(lower <= loosen_upper(bounds, row))
        lowers[row], active[n_active] = lower, row
        n_active += unsettled
    return int(np.int64(n_active))


@helper
def _find_nearest_two(
    packed: Array, quantised: bool, slots: Indices, panel: Array, scores: Array, nearest_two: Array
) -> None:
    for top in range(0, len(slots), TALL):
        if len(slots) - top > SHORT:
            tall = simd.offsets_of(slots, top, len(slots), packed.shape[1], TALL)
            _score(packed, quantised, tall, panel, scores[top:])
        else:
            short = simd.offsets_of(slots, top, len(slots), packed.shape[1], SHORT)
            _score(packed, quantised, short, panel, scores[top:])
    leader = simd.zeros(packed, (0,), VECTORS_PER_LINE)
    best = second = simd.stretch(simd.splat(np.float32(-np.inf)), leader)
    for slot in range(len(slots)):
        line = simd.line(scores, slot, best)
        leader = simd.where_above(line, best, simd.splat(np.float32(slot)), leader)
        second = simd.maximum(second, simd.minimum(best, line))
        best = simd.maximum(line, best)
    simd.store(nearest_two, _BEST * WIDTH32, WIDTH32, best)
    simd.store(nearest_two, _SECOND * WIDTH32, WIDTH32, second)
    simd.store(nearest_two, _SLOT * WIDTH32, WIDTH32, leader)


@inlined
def _score(packed: Array, quantised: bool, offsets: Offsets, panel: Array, scores: Array) -> None:
    zero = simd.zeros(packed, offsets, VECTORS_PER_LINE)
    initial = simd.column(packed, offsets, packed.shape[1] - 1)
    simd.store(scores, 0, WIDTH32, sketch_scores(packed, offsets, panel, quantised, zero, initial))
