"""The compiled loop that splits nodes, depth first or best first (Breiman and others, 1984).

A node's rows are a run of one array, and splitting reorders that run. Its random numbers come
from its path alone, so nodes may be split in any order, on any thread.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from cs233fast._core.compile.jit import inlined, kernel
from cs233fast._core.data.arrays import Array, Floats1, Indices, Indices1, Layout, ShortIndices1
from cs233fast._core.data.selection import precedes, replace_top
from cs233fast._kernels.optimize.shuffling import mixed, uniform
from cs233fast._kernels.tree.categories import Categories
from cs233fast._kernels.tree.dense import DenseSearch
from cs233fast._kernels.tree.medians import Medians, order_targets
from cs233fast._kernels.tree.node import (
    ABSOLUTE_ERROR,
    FOR_COLUMNS,
    NO_COLUMN,
    SQUARED_ERROR,
    TIE,
    Node,
    Targets,
    prepare,
)
from cs233fast._kernels.tree.search import begin_node, load_column, search_columns
from cs233fast._kernels.tree.sorting import LOW_HALF, sort_items
from cs233fast._kernels.tree.sparse import SparseSearch

PAUSED, FULL, DONE = range(3)
_CALL_WORK = 1 << 24
_NO_ROW = (1 << 63) - 1

# A node that is yet to be split. Its predictions are confined to lie from `lower` to `upper`.
PENDING = np.dtype(
    [(name, np.int64) for name in ("start", "stop", "depth", "direction")]
    + [(name, np.float64) for name in ("lower", "upper", "middle")]
    + [("seed", np.uint64)],
    align=True,
)
# The threshold lies between the values of two rows, unless it was drawn. For categories, `low` and
# `high` are the ends of a run in `Frontier.chosen`, and the threshold is NaN.
SPLIT = np.dtype(
    [(name, np.int32) for name in ("start", "middle", "stop", "feature", "low", "high")]
    + [("threshold", np.float64), ("missing_left", np.bool_), ("is_kept", np.bool_)],
    align=True,
)
Splits = Annotated[Array, Layout(SPLIT, 1)]


class Frontier(NamedTuple):
    pending: Annotated[Array, Layout(PENDING, 1)]  # a stack, with the node in hand on top
    splits: Splits
    chosen: ShortIndices1  # the categories that go left
    waiting: Annotated[Array, Layout(PENDING, 1)]  # best first: the node of each split
    heap_gains: Floats1
    heap_splits: Indices1  # negated, so that the earlier of equals is first
    order: Indices1  # of the columns
    swaps: Indices1


@kernel
def grow(
    search: DenseSearch | SparseSearch,
    targets: Targets,
    weights: Floats1,
    all_rows: ShortIndices1,
    node: Node,
    medians: Medians,
    categories: Categories,
    frontier: Frontier,
) -> int:
    """Go on for a while. It may pause inside a node, and wants more room if it returns FULL."""
    state, n_columns = node.state, len(frontier.order)
    state.work = 0
    while state.work < _CALL_WORK:
        outcome = PAUSED if state.n_drawn else _next_node(state, frontier, categories)
        if outcome != PAUSED:
            return outcome
        pending = frontier.pending[state.n_pending - 1]
        rows = all_rows[pending.start : pending.stop]
        if not state.n_drawn:
            state.work += 100 + 16 * len(rows) * state.n_outputs + len(node.totals)
            state.seed, state.lower, state.upper = pending.seed, pending.lower, pending.upper
            may_split = pending.depth < state.max_depth and len(rows) >= state.min_split
            if not (may_split and prepare(node, targets, weights, rows)):
                state.n_pending -= 1
                continue
            if state.criterion == ABSOLUTE_ERROR:
                order_targets(node, medians, targets, rows)
            begin_node(search, node, rows, pending.start)
            _draw_columns(node, frontier, state.max_features)
        drawn = frontier.order[state.n_searched : state.n_drawn]
        n_done = search_columns(search, node, medians, categories, rows, pending.start, drawn)
        state.n_searched += n_done
        # When the columns come in order, no later one can beat a split that leaves no impurity.
        is_perfect = state.max_features == n_columns and state.gain >= state.impurity * (
            1 - TIE / 2
        )
        if state.n_searched < state.n_drawn and not is_perfect:
            continue
        if not state.is_varied and state.n_drawn < n_columns:
            _draw_columns(node, frontier, state.n_drawn + 1)
            continue
        for k in range(state.n_drawn if state.max_features < n_columns else 0):
            frontier.order[k], frontier.order[frontier.swaps[k]] = k, frontier.swaps[k]
        state.n_drawn, state.n_searched, state.n_pending = 0, 0, state.n_pending - 1
        to_decrease = state.unit / state.gain_unit / state.weight_scale
        if state.criterion == SQUARED_ERROR:
            to_decrease *= state.unit / state.gain_unit
        if (
            state.column != NO_COLUMN
            and (state.gain + state.tie) * to_decrease >= state.min_decrease
        ):
            column = search.ranks.columns[state.column]
            load_column(search, node, column, rows, pending.start)
            _split(node, categories, frontier, column, rows)
            pending.middle, pending.direction = state.middle, column.direction
            if state.max_leaves:
                _wait(state, frontier, state.gain * to_decrease)
            else:
                _keep(state, frontier, state.n_splits, pending)
            state.n_splits += 1
    return PAUSED


@inlined
def _next_node(state: Any, frontier: Frontier, categories: Categories) -> int:
    """See that a node is pending, and that there is room for what its split will need."""
    if state.n_kept >= state.most_splits or not (state.n_pending or state.n_waiting):
        return DONE
    if (
        state.n_pending + 3 > len(frontier.pending)
        or state.n_splits == len(frontier.splits)
        or state.n_chosen + len(categories.codes) > len(frontier.chosen)
    ):
        return FULL
    if not state.n_pending:
        gains, numbers, last = frontier.heap_gains, frontier.heap_splits, state.n_waiting - 1
        best, state.n_waiting = -numbers[0], last
        replace_top(gains, numbers, last, gains[last], numbers[last], True)
        _keep(state, frontier, best, frontier.waiting[best])
    return PAUSED


@inlined
def _draw_columns(node: Node, frontier: Frontier, count: int) -> None:
    """Go on with a Fisher-Yates shuffle, until the first `count` columns are drawn."""
    state, order, first = node.state, frontier.order, node.state.n_drawn
    state.n_drawn, seed = count, mixed(state.seed, FOR_COLUMNS)
    if state.max_features == len(order):
        return
    for k in range(first, count):
        frontier.swaps[k] = other = k + int(uniform(seed, k) * (len(order) - k))
        order[k], order[other] = order[other], order[k]
    if first == 0 and 8 < count < state.n_rows // 2:  # neighbouring columns share cache lines
        _sort_columns(node, order[:count], len(order))


@inlined
def _sort_columns(node: Node, columns: Indices, n_columns: int) -> None:
    for k in range(len(columns)):
        columns[k] <<= 32
    sort_items(columns, node.items[1], node.counts, 0, n_columns)
    for k in range(len(columns)):
        columns[k] >>= 32


@inlined
def _split(
    node: Node, categories: Categories, frontier: Frontier, column: Any, rows: Array
) -> None:
    """Record the best split, and put the rows that go left first. `node.keys` has its column."""
    state = node.state
    keys = node.keys[: len(rows)]
    pending = frontier.pending[node.state.n_pending]
    split, rank, missing = frontier.splits[state.n_splits], float(state.rank), column.missing
    left_is_heavier = 2 * state.left_weight > state.weight * (1 + TIE / 2)
    split.feature, split.threshold, split.low, split.is_kept = column.number, math.nan, -1, False
    if column.is_categorical:
        rank = 0.0
        side = _choose_categories(state, categories, frontier, column, keys, left_is_heavier)
    elif state.is_random:
        split.threshold, side, missing = state.drawn_threshold, state.drawn_side, math.inf
    else:
        side = _find_neighbours(split, keys, rows, rank, missing, state.missing_left)
    split.missing_left = left_is_heavier if side < 0 else side
    beyond, spare, n_left = missing if side == 1 else math.inf, node.items[1], 0
    for i in range(len(rows)):
        rows[np.uint64(n_left)] = spare[np.uint64(i - n_left)] = rows[i]
        n_left += (keys[i] <= rank) | (keys[i] >= beyond)
    for i in range(len(rows) - n_left):
        rows[np.uint64(n_left + i)] = spare[i]
    split.start, split.middle, split.stop = pending.start, pending.start + n_left, pending.stop


@inlined
def _find_neighbours(
    split: Any, keys: Array, rows: Array, rank: float, missing: float, missing_left: int
) -> int:
    """Record a row on each side of the cut. Return the side of the missing rows, or -1."""
    below, above, n_missing, cut, absent = 0, _NO_ROW, 0, int(rank), int(min(missing, 2.0**32))
    for i in range(len(keys)):
        key = int(keys[i])  # as integers, the loop is vectorised
        below = max(below, i if key == cut else 0)
        above = min(above, key << 32 | i if key > cut else _NO_ROW)
        n_missing += key == absent
    if above == _NO_ROW or above >> 32 == absent:
        split.threshold = math.inf
    else:
        split.threshold, split.low, split.high = 0.0, rows[below], rows[above & LOW_HALF]
    return missing_left if n_missing else -1


@inlined
def _choose_categories(
    state: Any, categories: Categories, frontier: Frontier, column: Any, keys: Array, flips: bool
) -> int:
    """List the lighter side's categories, which go left: those that the node lacks then go right.

    Turn the keys to 0 and 1. Return whether missing rows go left.
    """
    split, missing_left, is_listed = frontier.splits[state.n_splits], False, categories.number_of
    split.low = state.n_chosen
    for i in range(len(keys)):
        code = int(keys[i])
        keys[i] = categories.goes_left[code] == flips
        if not keys[i] and code == column.n_ranks - 1:
            missing_left = True
        elif not keys[i] and is_listed[code] < 0:
            frontier.chosen[state.n_chosen], is_listed[code] = code, 0
            state.n_chosen += 1
    split.high = state.n_chosen
    for code in frontier.chosen[split.low : split.high]:
        is_listed[code] = -1
    return int(missing_left)


@inlined
def _wait(state: Any, frontier: Frontier, gain: float) -> None:
    """Put the new split in the heap."""
    gains, numbers, at = frontier.heap_gains, frontier.heap_splits, state.n_waiting
    frontier.waiting[state.n_splits] = frontier.pending[state.n_pending]
    while at and precedes(
        gains[(at - 1) // 2], numbers[(at - 1) // 2], gain, -state.n_splits, True
    ):
        gains[at], numbers[at], at = gains[(at - 1) // 2], numbers[(at - 1) // 2], (at - 1) // 2
    gains[at], numbers[at], state.n_waiting = gain, -state.n_splits, state.n_waiting + 1


@inlined
def _keep(state: Any, frontier: Frontier, number: int, parent: Any) -> None:
    """Make a split's children pending, the left one on top. `parent` may lie where they will."""
    split, depth, seed = frontier.splits[number], parent.depth + 1, parent.seed
    lower, middle, upper, direction = parent.lower, parent.middle, parent.upper, parent.direction
    for side in (1, 0):
        child, order = frontier.pending[state.n_pending], direction * (2 * side - 1)
        child.start, child.stop = (
            (split.middle, split.stop) if side else (split.start, split.middle)
        )
        child.lower, child.upper = middle if order > 0 else lower, middle if order < 0 else upper
        child.depth, child.seed, state.n_pending = depth, mixed(seed, side), state.n_pending + 1
    split.is_kept, state.n_kept = True, state.n_kept + 1
