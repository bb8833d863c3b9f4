"""The exact search of one column: sort its rows by rank, and move them left one at a time.

Every split is judged here, so the limits on leaves and the rule for ties stand in one place. A
split is named by the greatest rank that goes left. Its *gain* is the fall in weighted impurity.
"""

import math
from typing import Any

import numpy as np

from cs233fast._core.compile.jit import helper, inlined
from cs233fast._kernels.tree import medians as median
from cs233fast._kernels.tree.medians import LEFT, RIGHT, Medians
from cs233fast._kernels.tree.node import (
    ABSOLUTE_ERROR,
    ENTROPY,
    GINI,
    POISSON,
    SQUARED_ERROR,
    TIE,
    Node,
)
from cs233fast._kernels.tree.sorting import LOW_HALF, sort_items

ZEROS = LOW_HALF  # the position of the item that stands for a sparse column's zeros


@helper
def search_ranks(node: Node, medians: Medians, column: Any, low: int, high: int) -> None:
    """Try the splits at ranks from `low` to `high` of `node.keys`, with missing rows each side."""
    state, keys, items = node.state, node.keys[: node.state.n_rows], node.items[0]
    lowest, highest, missing = float(low), float(min(high, column.missing - 1)), column.missing
    count = n_missing = 0
    for i in range(len(keys)):
        items[np.uint64(count)] = np.int64(keys[i]) << 32 | i
        count += (keys[i] >= lowest) & (keys[i] <= highest)
        n_missing += keys[i] == missing
    sort_items(items[:count], node.items[1], node.counts, low, high)
    for missing_left in range(1 + (n_missing > 0)):
        clear_left(node, medians)
        n_left = weight = 0
        if low or missing_left:
            n_left, weight = _move_outside(node, medians, lowest, missing if missing_left else -1.0)
        scan_items(node, medians, column, count, n_left, weight, missing_left)
    state.work += 4 * len(keys) + 16 * count


@inlined
def _move_outside(node: Node, medians: Medians, below: float, missing: float) -> tuple[int, int]:
    """Move the rows that lie below a rank, or have the other one. Return their count and weight."""
    state, keys, weights = node.state, node.keys[: node.state.n_rows], node.weights
    count = weight = 0
    for i in range(len(keys)):
        moves = (keys[i] < below) | (keys[i] == missing)
        count, weight = count + moves, weight + moves * weights[i]
    for output in range(state.n_outputs):
        terms, total = node.terms[output], 0
        if state.criterion <= ENTROPY and state.n_slots > 2:
            for i in range(len(keys)):
                moves = (keys[i] < below) | (keys[i] == missing)
                node.left[np.uint64(terms[i])] += moves * weights[i]
        elif state.criterion <= ENTROPY:
            for i in range(len(keys)):
                total += weights[i] if ((keys[i] < below) | (keys[i] == missing)) & terms[i] else 0
            node.left[0], node.left[1] = weight - total, total
        else:
            for i in range(len(keys)):
                total += terms[i] if (keys[i] < below) | (keys[i] == missing) else 0
            node.left[output] = total
    for i in range(len(keys) if state.criterion == ABSOLUTE_ERROR else 0):
        if keys[i] < below or keys[i] == missing:
            median.move_left(node, medians, i)
    return count, weight


@inlined
def clear_left(node: Node, medians: Medians) -> None:
    for slot in range(node.state.n_slots):
        node.left[slot] = 0
    median.clear_left(medians, node.state.n_rows)


@inlined
def scan_items(
    node: Node, medians: Medians, column: Any, count: int, n_left: int, weight: int, side: int
) -> None:
    """Move `count` sorted items, after `n_left` rows of this weight. `side` is as for `judge`."""
    state, items = node.state, node.items[0]
    for at in range(count):
        i = items[at] & LOW_HALF
        if i == ZEROS:  # all has moved but the later items
            n_left, weight = state.n_rows - (count - at - 1), state.weight
            for slot in range(state.n_slots):
                node.left[slot] = node.totals[slot]
            for later in items[at + 1 : count]:
                weight += _move(node, later & LOW_HALF, -1)
        else:
            n_left, weight = n_left + 1, weight + _move(node, i, 1)
            median.move_left(node, medians, i)
        if at + 1 == count or items[at + 1] >> 32 != items[at] >> 32:
            judge(node, medians, column, items[at] >> 32, side, n_left, weight)


@inlined
def _move(node: Node, position: int, sign: int) -> int:
    i = np.uint64(position)
    weight: int = sign * node.weights[i]
    for output in range(node.state.n_outputs):
        if node.state.criterion <= ENTROPY:
            node.left[np.uint64(node.terms[output, i])] += weight
        else:
            node.left[output] += sign * node.terms[output, i]
    return weight


@inlined
def judge(
    node: Node, medians: Medians, column: Any, rank: int, side: int, n_left: int, weight: int
) -> bool:
    """Keep the split that `node.left` describes, and say so, if it is allowed and the best yet.

    `side` is 1 if missing rows go left.
    """
    state = node.state
    if min(n_left, state.n_rows - n_left) < state.min_leaf:
        return False
    if min(weight, state.weight - weight) < state.least_weight:
        return False
    gain = _gain(node, medians, weight)
    if not gain > state.gain + state.tie:
        is_earlier = (column.number, rank, side) < (state.column, state.rank, state.missing_left)
        if not (is_earlier and gain >= state.gain - state.tie and gain > -math.inf):
            return False
    if column.direction:
        left, right = _predictions(node, medians, weight)
        error = TIE * abs(left - right) + 2.0**-50 * max(abs(left), abs(right))
        inside = state.lower - error <= min(left, right) and max(left, right) <= state.upper + error
        if not inside or column.direction * (left - right) > error:
            return False
        state.middle = min(max(left / 2 + right / 2, state.lower), state.upper)
    state.gain, state.left_weight = max(gain, state.gain), weight
    state.column, state.rank, state.missing_left = column.number, rank, side
    return True


@inlined
def _gain(node: Node, medians: Medians, weight: int) -> float:
    """Each formula treats the two sides alike, so a mirrored split has the same bits."""
    state, gain = node.state, 0.0
    a, b, whole = float(weight), float(state.weight - weight), float(state.weight)
    if state.criterion in (GINI, SQUARED_ERROR):
        for slot in range(state.n_slots):
            gap = node.left[slot] * b - (node.totals[slot] - node.left[slot]) * a
            gain += gap * gap
        return gain / (a * b * whole)
    if state.criterion == ABSOLUTE_ERROR:
        left = median.absolute_error(node, medians, LEFT, weight)
        right = median.absolute_error(node, medians, RIGHT, state.weight - weight)
        return float(state.impurity - (left + right))
    for slot in range(state.n_slots):
        x, y, total = node.left[slot], node.totals[slot] - node.left[slot], node.totals[slot]
        if state.criterion == POISSON and min(x, y) == 0:
            return -math.inf
        on_left = x * math.log(x * whole / (total * a)) if x else 0.0
        gain += on_left + (y * math.log(y * whole / (total * b)) if y else 0.0)
    return gain


@inlined
def _predictions(node: Node, medians: Medians, weight: int) -> tuple[float, float]:
    """Return each side's mean or median, or its probability of the second class."""
    state, slot = node.state, node.state.n_slots - 1
    left = node.left[slot] / weight
    right = (node.totals[slot] - node.left[slot]) / (state.weight - weight)
    if state.criterion == ABSOLUTE_ERROR:
        left = median.median_of(node, medians, LEFT, weight)
        right = median.median_of(node, medians, RIGHT, state.weight - weight)
    return state.mean + left * state.unit, state.mean + right * state.unit
