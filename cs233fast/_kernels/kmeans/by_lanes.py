"""Assignment with rows in the lanes, for short rows and one group of centres.

There, picking a row's two best scores out of a vector would cost more than computing them. So the
rows in doubt are packed into a panel, and each lane keeps its own best two as the centres go by.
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
    challenge,
    loosen_upper,
    lower_bound,
    reach_of,
)
from cs233fast._kernels.kmeans.scores import Centres, Rows, base_of

_RUN = 4096
_BEST, _SECOND, _SLOT, _UPPER, _LOWER = range(5)


class _Scratch(NamedTuple):
    active: Indices1
    slots: Indices1
    panel: Singles2
    scores: Singles2  # a line per slot
    leaders: Singles2
    facts: Floats2  # per lane: its base, its leader's margin, and its floor
    row_scores: Singles1


def assign_by_lanes(rows: Rows, centres: Centres, bounds: Bounds) -> None:
    n_centres = len(centres.labels)
    scratch = _Scratch(
        np.empty(_RUN, np.int64),
        np.arange(n_centres, dtype=np.int64),
        aligned_empty((rows.words.shape[1], WIDTH32), np.float32),
        aligned_empty((n_centres + TALL, WIDTH32), np.float32),
        np.empty((5, WIDTH32), np.float32),
        np.zeros((3, WIDTH32)),
        np.empty(n_centres, np.float32),
    )
    _assign(rows, centres, bounds, scratch)


@kernel
def _assign(rows: Rows, centres: Centres, bounds: Bounds, scratch: _Scratch) -> None:
    stop = len(rows.X)
    _, slots, panel, scores, leaders, facts, row_scores = scratch
    bases, margins, floors = facts[0], facts[1], facts[2]
    for start in range(0, stop, _RUN):
        active = scratch.active[: _loosen(bounds, scratch.active, start, min(start + _RUN, stop))]
        for left in range(0, len(active), WIDTH32):
            members = active[left : left + WIDTH32]
            pack_panel(rows.words, active, left, panel)
            for row in active[left + WIDTH32 : left + 2 * WIDTH32]:
                simd.prefetch(rows.words, row * rows.words.shape[1])
            _find_leaders(centres.words, rows.quantised, slots, panel, scores, leaders)
            for lane, row in enumerate(members):
                slot = np.uint32(leaders[_SLOT, lane])
                bounds.labels[np.uint64(row)] = centres.labels[slot]
                bases[lane], margins[lane] = base_of(rows, row), centres.margins[slot]
            for lane in range(WIDTH32):  # on its own, so that it vectorises
                best, second = leaders[_BEST, lane], leaders[_SECOND, lane]
                leaders[_UPPER, lane], floors[lane] = reach_of(
                    rows, bases[lane], best, margins[lane]
                )
                leaders[_LOWER, lane] = lower_bound(bases[lane], second)
            for lane, row in enumerate(members):
                bounds.uppers[np.uint64(row)] = leaders[_UPPER, lane]
                bounds.lowers[np.uint64(row), 0] = leaders[_LOWER, lane]
                if leaders[_SECOND, lane] >= floors[lane]:
                    for other in slots:
                        row_scores[other] = scores[other, lane]
                    challenge(rows, centres, bounds, row, 0, row_scores, floors[lane])


@inlined
def _loosen(bounds: Bounds, active: Indices, first: int, stop: int) -> int:
    """Allow for the centres' moves, and list the rows whose label is now in doubt."""
    n_active, lowers, shifts = np.uint64(0), bounds.lowers.flat, bounds.group_shifts.flat
    for row in range(np.uint64(first), np.uint64(stop)):  # unsigned indices need no wrapping
        lower = (lowers[row] - shifts[np.uint32(bounds.labels[row])]) * NARROWER
        in_doubt = np.uint64(lower <= loosen_upper(bounds, row))
        lowers[row], active[n_active] = lower, row
        n_active += in_doubt
    return int(np.int64(n_active))


@helper
def _find_leaders(
    words: Array, quantised: bool, slots: Indices, panel: Array, scores: Array, leaders: Array
) -> None:
    for top in range(0, len(slots), TALL):
        if len(slots) - top > SHORT:
            tall = simd.offsets_of(slots, top, len(slots), words.shape[1], TALL)
            _score(words, quantised, tall, panel, scores[top:])
        else:
            short = simd.offsets_of(slots, top, len(slots), words.shape[1], SHORT)
            _score(words, quantised, short, panel, scores[top:])
    leader = simd.zeros(words, (0,), VECTORS_PER_LINE)
    best = second = simd.stretch(simd.splat(np.float32(-np.inf)), leader)
    for slot in range(len(slots)):
        line = simd.line(scores, slot, best)
        leader = simd.where_above(line, best, simd.splat(np.float32(slot)), leader)
        second = simd.maximum(second, simd.minimum(best, line))
        best = simd.maximum(line, best)
    simd.store(leaders, _BEST * WIDTH32, WIDTH32, best)
    simd.store(leaders, _SECOND * WIDTH32, WIDTH32, second)
    simd.store(leaders, _SLOT * WIDTH32, WIDTH32, leader)


@inlined
def _score(words: Array, quantised: bool, offsets: Offsets, panel: Array, scores: Array) -> None:
    zero = simd.zeros(words, offsets, VECTORS_PER_LINE)
    seeds = simd.column(words, offsets, words.shape[1] - 1)
    simd.store(scores, 0, WIDTH32, sketch_scores(words, offsets, panel, quantised, zero, seeds))
