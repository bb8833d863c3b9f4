"""One round on an SVM's dual: choose a working set, optimise it, and pass on the changes.

The unknowns are the signed multipliers, `alpha * t`, which lie between bounds and add up to 0. A
row's *wish* is the bias that would put it on its margin. At the optimum, no row that can rise
wishes for more than a row that can fall; the largest excess is the *gap*.
"""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, inlined, kernel
from cs233fast._core.compile.target import WIDTH64
from cs233fast._core.data.arrays import (
    EPSILON,
    Array,
    Floats,
    Floats1,
    Floats2,
    Indices,
    Indices1,
    Indices2,
    Mask1,
    aligned_empty,
)
from cs233fast._core.data.selection import argmax, replace_top
from cs233fast._core.simd import (
    Block,
    add,
    divide,
    largest_lane,
    line,
    magnitude,
    maximum,
    multiply,
    multiply_add,
    splat,
    store,
    stretch,
    subtract,
    where_above,
)
from cs233fast._kernels.gram.cache import Slots

_TINY = 1e-300
# The rows of `Workspace.table`. A bar is 0 where a row may move that way, and otherwise -infinity.
_SIGNED, _WISHES, _DIAGONAL, _RISE_BARS, _FALL_BARS, _PLACES = range(6)


class Dual(NamedTuple):
    lows: Floats1
    highs: Floats1
    diagonal: Floats1
    signed: Floats1
    wishes: Floats1

    def among(self, places: Array) -> "Dual":
        return Dual(*(array[places] for array in self))


class Workspace(NamedTuple):
    members: Indices1
    changes: Floats1  # of the members' signed multipliers
    table: Floats2
    block: Floats1  # the members' Gram matrix, gathered a row at a time
    gathered: Mask1
    heap_keys: Floats2  # the keenest rows to rise, and to fall
    heap_rows: Indices2
    kept: Indices1
    chosen: Mask1  # by row
    active: Indices1

    @classmethod
    def empty(cls, size: int, n_rows: int) -> "Workspace":
        width = -(-size // WIDTH64) * WIDTH64
        table = aligned_empty((6, width), np.float64)
        table[_PLACES] = np.arange(width, dtype=np.int64)
        return cls(
            np.empty(size, np.int64), np.empty(size), table,
            aligned_empty((size * width,), np.float64), np.empty(size, np.bool_),
            np.empty((2, size)), np.empty((2, size), np.int64), np.empty(size, np.int64),
            np.zeros(n_rows, np.bool_), np.empty(n_rows, np.int64),
        )  # fmt: skip


@helper
def choose(dual: Dual, space: Workspace, n_members: int) -> tuple[int, float, float, float, int]:
    """Take the worst violators on each side, and keep the last members that are between bounds.

    Return the number of members, the top and bottom wishes, the rounding noise in their
    difference, and the number of support vectors.
    """
    lows, highs, diagonal, signed, wishes = dual
    n_kept = n_support = 0
    for row in space.members[:n_members]:
        space.kept[n_kept] = row
        n_kept += lows[row] < signed[row] < highs[row]
    for row in range(len(signed)):
        n_support += signed[row] != 0
    # Many new members at once would mostly be wasted rows; few would take many rounds.
    per_side = max(min(max(n_support // 6, 8), len(space.members) // 4), 1)
    if len(signed) == len(space.members) <= 64:
        per_side = len(signed)
    keys, rows = space.heap_keys[:, :per_side], space.heap_rows[:, :per_side]
    keys[:], rows[:], squares = math.inf, 0, 0.0  # negated while they are max-heaps
    for row in range(len(signed)):
        squares += signed[row] * abs(diagonal[row]) * signed[row]
        if (-wishes[row] < keys[0, 0]) & (signed[row] < highs[row]):
            replace_top(keys[0], rows[0], per_side, -wishes[row], row, False)
        if (wishes[row] < keys[1, 0]) & (signed[row] > lows[row]):
            replace_top(keys[1], rows[1], per_side, wishes[row], row, False)
    for i in range(per_side):
        keys[0, i], keys[1, i] = -keys[0, i], -keys[1, i]
    rising, falling = argmax(keys[0]), argmax(keys[1])
    top, bottom, count = keys[0, rising], -keys[1, falling], 0
    for place in range(per_side):
        if keys[0, place] > bottom:
            count = _admit(space, count, rows[0, place])
        if -keys[1, place] < top:
            count = _admit(space, count, rows[1, place])
    for row in space.kept[:n_kept]:
        count = _admit(space, count, row)
    for row in space.members[:count]:
        space.chosen[row] = False
    reach = math.sqrt(max(abs(diagonal[rows[0, rising]]), abs(diagonal[rows[1, falling]])))
    return count, top, bottom, 4 * EPSILON * (reach * math.sqrt(squares) + 1), n_support


@inlined
def _admit(space: Workspace, count: int, row: int) -> int:
    if space.chosen[row] or count == len(space.members):
        return count
    space.members[count], space.chosen[row] = row, True
    return count + 1


@helper
def optimise(
    dual: Dual,
    space: Workspace,
    n_members: int,
    slots: Slots,
    tol: float,
    most_steps: int,
) -> tuple[int, int, int]:
    """Run SMO on the members, choosing each pair by its gain, until their gap is within `tol`.

    Return the steps taken, and the two rows of a step that nothing would bound, or -1 twice.
    """
    table, members = space.table, space.members[:n_members]
    n_lines = -(-n_members // WIDTH64)
    width = n_lines * WIDTH64
    for place in range(n_members, width):
        table[_SIGNED, place] = table[_WISHES, place] = table[_DIAGONAL, place] = 0.0
        table[_RISE_BARS, place] = table[_FALL_BARS, place] = -math.inf
    for place, row in enumerate(members):
        table[_WISHES, place], table[_DIAGONAL, place] = dual.wishes[row], dual.diagonal[row]
        _set_signed(dual, table, place, row, dual.signed[row])
        space.gathered[place] = False
    n_steps, step, first, second = 0, 0.0, table[_SIGNED], table[_SIGNED]
    while n_steps < most_steps:
        i, gap = _step_and_survey(table, n_lines, step, first, second)
        if not gap > tol:
            break
        first = space.block[i * width : (i + 1) * width]
        _gather(space, members, i, slots.values[slots.slot_of[members[i]]], first)
        j = _best_partner(table, n_lines, i, first)
        second = space.block[j * width : (j + 1) * width]
        _gather(space, members, j, slots.values[slots.slot_of[members[j]]], second)
        high, low, both = dual.highs[members[i]], dual.lows[members[j]], first[i] + second[j]
        curvature, floor = both - 2 * first[j], EPSILON * abs(both) + _TINY
        if curvature <= floor and min(high, -low) == math.inf:
            return n_steps, members[i], members[j]
        a, b = table[_SIGNED, i], table[_SIGNED, j]
        best = (table[_WISHES, i] - table[_WISHES, j]) / max(curvature, floor)
        step = min(best, high - a, b - low)
        if not step < 1e290:
            return n_steps, members[i], members[j]
        _set_signed(dual, table, i, members[i], high if step == high - a else min(a + step, high))
        _set_signed(dual, table, j, members[j], low if step == b - low else max(b - step, low))
        n_steps += 1
    for place, row in enumerate(members):
        space.changes[place] = table[_SIGNED, place] - dual.signed[row]
        dual.signed[row] = table[_SIGNED, place]
    return n_steps, -1, -1


@inlined
def _set_signed(dual: Dual, table: Floats, place: int, row: int, value: float) -> None:
    table[_SIGNED, place] = value
    table[_RISE_BARS, place] = 0.0 if value < dual.highs[row] else -math.inf
    table[_FALL_BARS, place] = 0.0 if value > dual.lows[row] else -math.inf


@helper
def _gather(space: Workspace, members: Indices, place: int, whole: Floats, row: Floats) -> None:
    if not space.gathered[place]:
        for k in range(len(members)):
            row[k] = whole[np.uint64(members[k])]
        for k in range(len(members), len(row)):
            row[k] = 0.0
        space.gathered[place] = True


@inlined
def _step_and_survey(
    table: Floats, n_lines: int, step: float, first: Floats, second: Floats
) -> tuple[int, float]:
    """Apply the last step to the wishes. Return the keenest member that can rise, and the gap."""
    tops = bottoms = places = stretch(splat(-math.inf), line(table, 0, table))
    for number in range(n_lines):
        change = subtract(line(second, number, table), line(first, number, table))
        wishes = multiply_add(change, splat(step), line(table[_WISHES], number, table))
        store(table[_WISHES], number * WIDTH64, 0, wishes)
        rising = add(wishes, line(table[_RISE_BARS], number, table))
        places = where_above(rising, tops, line(table[_PLACES], number, table), places)
        tops = maximum(rising, tops)
        bottoms = maximum(subtract(line(table[_FALL_BARS], number, table), wishes), bottoms)
    return _place_of_best(tops, places), largest_lane(tops) + largest_lane(bottoms)


@inlined
def _best_partner(table: Floats, n_lines: int, i: int, row: Floats) -> int:
    """Return the member whose fall, as i rises, gains the most: excess squared over curvature."""
    bests = places = stretch(splat(-math.inf), line(table, 0, table))
    for number in range(n_lines):
        excess = subtract(splat(table[_WISHES, i]), line(table[_WISHES], number, table))
        excess = add(excess, line(table[_FALL_BARS], number, table))
        both = add(line(table[_DIAGONAL], number, table), splat(table[_DIAGONAL, i]))
        floor = multiply_add(magnitude(both), splat(EPSILON), splat(_TINY))
        curvature = maximum(multiply_add(line(row, number, table), splat(-2.0), both), floor)
        gains = divide(multiply(excess, excess), curvature)
        gains = where_above(excess, splat(0.0), gains, splat(-math.inf))
        places = where_above(gains, bests, line(table[_PLACES], number, table), places)
        bests = maximum(gains, bests)
    return _place_of_best(bests, places)


@inlined
def _place_of_best(bests: Block, places: Block) -> int:
    winners = where_above(splat(largest_lane(bests)), bests, splat(0.0), places)
    return int(max(largest_lane(winners), 0.0))


@kernel
def pass_on(
    space: Workspace, n_members: int, slots: Slots, wishes: Floats1, first: int, stop: int
) -> None:
    """Update wishes first..stop for the members' changes."""
    part = wishes[first:stop]
    for place, row in enumerate(space.members[:n_members]):
        change, kernels = space.changes[place], slots.values[slots.slot_of[row], first:stop]
        for k in range(len(part) if change else 0):
            part[k] -= change * kernels[k]
