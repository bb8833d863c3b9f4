"""Searching dense ranks: histograms discard most splits, and `scan` decides among the rest."""

import math
from typing import Any, NamedTuple

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import helper, implements, inlined
from cs233fast._core.compile.target import LANES64
from cs233fast._core.data.arrays import Array, Indices
from cs233fast._core.simd import add, maximum, minimum, multiply_add, splat, subtract, where_above
from cs233fast._kernels.tree import bounds, search
from cs233fast._kernels.tree.bounds import (
    CHUNK,
    HIGH,
    LOW,
    MISSING,
    MISSING_SIDE,
    NUMBER,
    ROUNDER,
    TOP_BOUND,
    TOP_EDGE,
    WIDTH,
    Histograms,
)
from cs233fast._kernels.tree.categories import Categories, search_categories
from cs233fast._kernels.tree.medians import Medians
from cs233fast._kernels.tree.node import ENTROPY, SQUARED_ERROR, Node, draw_threshold
from cs233fast._kernels.tree.ranking import MISSING_VALUE, DenseRanks
from cs233fast._kernels.tree.scan import search_ranks

# How rows are put in bins: by equal ranges of ranks; by their order in the node; by a threshold.
_BY_RANGE, _BY_ORDER, _BY_THRESHOLD = range(3)
_MOST_ORDERED = bounds.LEAST_BINS  # rows: the order is found by comparing all pairs
_CACHED_BYTES = 1 << 15  # a node with no more ranks finds them where its parent left them
_AHEAD = 16  # rows whose ranks are being fetched


class DenseSearch(NamedTuple):
    ranks: DenseRanks
    histograms: Histograms


@inlined
def _is_filtered(node: Node) -> bool:
    return bool(node.state.criterion <= SQUARED_ERROR and node.state.n_rows > 2)


@implements(search.begin_node, DenseSearch)
def _begin_node(dense: DenseSearch, node: Node, rows: Array, start: int) -> None:
    if _is_filtered(node):
        bounds.describe_node(node, dense.histograms)


@implements(search.load_column, DenseSearch)
def _load_column(dense: DenseSearch, node: Node, column: Any, rows: Array, start: int) -> None:
    if node.state.loaded != column.number:
        _load(dense.ranks, node.state, node.keys, column, rows)


@helper
def _load(ranks: DenseRanks, state: Any, keys: Array, column: Any, rows: Array) -> None:
    packed, row_bytes, offset, mask = ranks.packed, ranks.row_bytes, column.offset, column.mask
    for i in range(len(rows) if row_bytes else 0):
        keys[i] = simd.word_at(packed, rows[i] * row_bytes + offset) & mask
    for i in range(0 if row_bytes else len(rows)):
        keys[i] = _value(ranks, column, rows[i])
    state.loaded = column.number
    if state.is_random and not column.is_categorical:
        low, high, missing, n_missing = math.inf, -math.inf, column.missing, 0
        for i in range(len(rows)):
            low, high = min(low, keys[i]), max(high, keys[i] if keys[i] < missing else -math.inf)
            n_missing += keys[i] == missing
        state.drawn_threshold, cut, missing_left = _draw_cut(ranks, state, column, low, high)
        state.drawn_side = missing_left if n_missing else -1
        beyond = missing if missing_left else math.inf
        for i in range(len(rows)):
            keys[i] = (keys[i] > cut) & (keys[i] < beyond)


@inlined
def _value(ranks: DenseRanks, column: Any, row: int) -> float:
    at = np.uint64(row * ranks.row_step + column.offset)
    value = np.float64(ranks.singles[at]) if len(ranks.singles) else ranks.doubles[at]
    absent = column.n_ranks - 1.0 if column.is_categorical else MISSING_VALUE
    return float(value if value == value else absent)


@inlined
def _draw_cut(
    ranks: DenseRanks, state: Any, column: Any, low: float, high: float
) -> tuple[float, float, bool]:
    """Return a random threshold, the greatest key within it, and whether missing rows go left."""
    if not ranks.row_bytes or high < low:
        threshold, missing_left = draw_threshold(state, column.number, low, high)
        return threshold, threshold, missing_left
    values, first, passed = ranks.values[column.table :], int(low) // LANES64, splat(0.0)
    ends = values[np.uint64(low)], values[np.uint64(high)]
    threshold, missing_left = draw_threshold(state, column.number, *ends)
    for number in range(first, int(high) // LANES64 + 1):  # counting beats a binary search
        passed = where_above(
            simd.vector(values, number), splat(threshold), passed, add(passed, splat(1.0))
        )
    return threshold, first * LANES64 + simd.sum_of_lanes(passed) - 1, missing_left


@implements(search.search_columns, DenseSearch)
def _search_columns(
    dense: DenseSearch,
    node: Node,
    medians: Medians,
    categories: Categories,
    rows: Array,
    start: int,
    drawn: Indices,
) -> int:
    state, lanes, columns = node.state, dense.histograms.lanes, dense.ranks.columns
    is_filtered, n_bins, method, first = _is_filtered(node), 0, _BY_RANGE, 0
    drawn = drawn[: LANES64 if is_filtered else 1]
    if is_filtered:
        n_bins, method = _bound_columns(dense, node, rows, drawn)
        for lane in range(len(drawn)):  # the likeliest column sets the bar for the others
            lead = lanes[TOP_EDGE, lane] - lanes[TOP_EDGE, first]
            is_better = lead > state.tie or (lead >= -state.tie and drawn[lane] < drawn[first])
            first = lane if is_better else first
    error = bounds.rounding_error(node, n_bins)
    for turn in range(len(drawn)):
        lane = first if turn == 0 else turn - (turn <= first)
        column = columns[drawn[lane]]
        is_bounded = is_filtered and not column.is_categorical
        state.is_varied |= is_bounded and lanes[TOP_BOUND, lane] > -math.inf
        if is_bounded and not lanes[TOP_BOUND, lane] >= _least_to_win(state, column) - error:
            continue
        search.load_column(dense, node, column, rows, start)
        if column.is_categorical:
            search_categories(node, medians, categories, column)
        elif is_bounded and method != _BY_THRESHOLD:
            _search_bins(dense.histograms, node, medians, column, lane, n_bins, method)
        else:
            low = high = node.keys[0]
            for key in node.keys[: 0 if is_bounded else len(rows)]:
                low, high = min(low, key), max(high, key)
            if is_bounded or low < high:
                state.is_varied = True
                search_ranks(node, medians, column, 0, 0 if state.is_random else int(high))
    state.work += 100 + len(rows) * len(drawn) * state.n_outputs + 2 * n_bins * state.n_slots
    return len(drawn)


@inlined
def _least_to_win(state: Any, column: Any) -> float:
    least = state.gain + (state.tie if column.number > state.column else -state.tie)
    return float(max(least, -1.0))


@inlined
def _search_bins(
    histograms: Histograms,
    node: Node,
    medians: Medians,
    column: Any,
    lane: int,
    n_bins: int,
    method: int,
) -> None:
    """Scan the runs of bins that could win.

    The best edge sets the bar at first. If the limits on leaves forbid it, the bar is lowered.
    """
    state, error = node.state, bounds.rounding_error(node, n_bins)
    hoped = -1.0 if state.criterion == ENTROPY else histograms.lanes[TOP_EDGE, lane] - error
    while True:
        bar, first, last = max(_least_to_win(state, column), hoped - state.tie) - error, -1, -1
        for number in range(n_bins):
            wins = number < n_bins - 1 and histograms.bounds[number * LANES64 + lane] >= bar
            if first >= 0 and (number == n_bins - 1 or (wins and number - last > 8 + n_bins // 4)):
                low, high = _ranks_in(histograms, node, lane, method, first, last)
                search_ranks(node, medians, column, low, high)
                first = -1
            if wins:
                first, last = number if first < 0 else first, number
        if state.gain >= hoped - state.tie or hoped == -1.0:
            return
        hoped = -1.0


@inlined
def _ranks_in(
    histograms: Histograms, node: Node, lane: int, method: int, first: int, last: int
) -> tuple[int, int]:
    low, width = histograms.lanes[LOW, lane], histograms.lanes[WIDTH, lane]
    if method == _BY_RANGE:
        return int(max(low + (first - 1) * width + 1, low)), int(low + last * width)
    low, high, line = math.inf, 0.0, bounds.n_sums(node) * LANES64
    for i in range(node.state.n_rows):
        cell = histograms.cell_halves[2 * (i * LANES64 + lane)]
        low = min(low, node.keys[i] if cell >= first * line else math.inf)
        high = max(high, node.keys[i] if cell < (last + 1) * line else 0.0)
    return int(low), int(high)


@inlined
def _bound_columns(dense: DenseSearch, node: Node, rows: Array, drawn: Indices) -> tuple[int, int]:
    """Fill in the histograms and their bounds. Return the number of bins, and how they are cut."""
    ranks, histograms, state, n = dense.ranks, dense.histograms, node.state, len(rows)
    lanes, size, most_ranks = histograms.lanes, bounds.n_sums(node), 0
    for lane in range(LANES64):
        column = ranks.columns[drawn[min(lane, len(drawn) - 1)]]
        histograms.fields[lane], histograms.fields[LANES64 + lane] = column.offset, column.mask
        lanes[LOW, lane], lanes[HIGH, lane] = 0, column.n_ranks - 1
        lanes[MISSING, lane], most_ranks = column.missing, max(most_ranks, column.n_ranks)
    room = min(len(histograms.sums) // (size * LANES64), bounds.MOST_BINS)
    if n <= CHUNK or most_ranks >= room or state.is_random:
        _measure_ranges(dense, rows, drawn, state.is_random)
    low, high = simd.vector(lanes, LOW), simd.vector(lanes, HIGH)
    n_exact = int(min(simd.largest_lane(subtract(high, low)), 1e9)) + 2
    n_bins, method = min(max(2 * n // (size + 4), 16), room), _BY_RANGE
    if state.is_random:
        n_bins, method = 2, _BY_THRESHOLD
        for lane in range(len(drawn)):
            column = ranks.columns[drawn[lane]]
            ends = lanes[LOW, lane], -math.inf if column.is_categorical else lanes[HIGH, lane]
            _, lanes[LOW, lane], missing_left = _draw_cut(ranks, state, column, *ends)
            lanes[HIGH, lane] = column.missing if missing_left else math.inf
    elif n <= _MOST_ORDERED and n < n_exact:
        n_bins, method = n, _BY_ORDER
    elif n_exact <= min(2 * n_bins, room) or most_ranks < room <= n // 8:
        n_bins = n_exact
    is_coarse = method == _BY_RANGE and n_bins < n_exact
    width = _rounded(multiply_add(subtract(high, low), splat(1 / (n_bins - 2)), splat(0.5 - 1e-4)))
    simd.store(lanes, WIDTH * LANES64, 0, maximum(width, splat(1.0)) if is_coarse else splat(1.0))
    for number in range(n_bins * size):
        simd.store(histograms.sums, number * LANES64, 0, splat(0.0))
    for first in range(0, n, CHUNK):
        some = rows[first : first + CHUNK]
        if n > CHUNK:
            _gather(dense, some, drawn)
        _find_cells(histograms, len(some), n_bins, size, method)
        if len(drawn) == LANES64:  # a constant spares a test for each lane
            bounds.add_rows(node, histograms, first, len(some), LANES64)
        else:
            bounds.add_rows(node, histograms, first, len(some), len(drawn))
    has_missing = where_above(simd.vector(lanes, MISSING), high, splat(0.0), splat(1.0))
    simd.store(lanes, MISSING_SIDE * LANES64, 0, has_missing)
    for side in range(1 + (simd.largest_lane(has_missing) > 0 and not state.is_random)):
        bounds.bound_gains(node, histograms, n_bins, is_coarse, side)
    return n_bins, method


@inlined
def _measure_ranges(dense: DenseSearch, rows: Array, drawn: Indices, skips_missing: int) -> None:
    """This leaves the last chunk's keys gathered."""
    lanes, low, high = dense.histograms.lanes, splat(math.inf), splat(-math.inf)
    beyond = simd.vector(lanes, MISSING) if skips_missing else splat(math.inf)
    for first in range(0, len(rows), CHUNK):
        some = rows[first : first + CHUNK]
        _gather(dense, some, drawn)
        for i in range(len(some)):
            keys = simd.vector(dense.histograms.keys, i)
            low = minimum(keys, low)
            high = maximum(where_above(beyond, keys, keys, splat(-math.inf)), high)
    simd.store(lanes, LOW * LANES64, 0, low)
    simd.store(lanes, HIGH * LANES64, 0, high)


@inlined
def _gather(dense: DenseSearch, rows: Array, drawn: Indices) -> None:
    ranks, keys, fields = dense.ranks, dense.histograms.keys, dense.histograms.fields
    if ranks.row_bytes:
        offsets = simd.offsets_of(fields, 0, 2 * LANES64, 1, LANES64)
        masks = simd.offsets_of(fields, LANES64, 2 * LANES64, 1, LANES64)
        n_far = len(rows) - _AHEAD if len(rows) * ranks.row_bytes > _CACHED_BYTES else 0
        are_adjacent = True
        for lane in range(LANES64):
            are_adjacent &= (offsets[lane] == offsets[0] + lane) & (masks[lane] == 255)
        if are_adjacent:
            for i in range(len(rows)):
                ahead = rows[np.uint64(min(i + 4 * _AHEAD, len(rows) - 1))] * ranks.row_bytes
                simd.prefetch(ranks.packed, ahead + offsets[-1])
                found = simd.bytes_at(ranks.packed, rows[i] * ranks.row_bytes + offsets[0])
                simd.store(keys, i * LANES64, 0, found)
            return
        for i in range(len(rows)):
            if i < n_far:
                ahead = rows[np.uint64(i + _AHEAD)] * ranks.row_bytes
                for lane in range(1, LANES64, 2):
                    simd.prefetch(ranks.packed, ahead + offsets[lane])
            found = simd.masked_words(ranks.packed, offsets, rows[i] * ranks.row_bytes, masks)
            simd.store(keys, i * LANES64, 0, found)
        return
    for i in range(len(rows)):
        for lane in range(LANES64):
            column = ranks.columns[drawn[min(lane, len(drawn) - 1)]]
            keys[i * LANES64 + lane] = _value(ranks, column, rows[i])


@inlined
def _find_cells(histograms: Histograms, count: int, n_bins: int, size: int, method: int) -> None:
    """The least and the greatest rank have bins of their own, as they are often heavy."""
    lanes, zero, one = histograms.lanes, splat(0.0), splat(1.0)
    low, high, width = simd.vector(lanes, LOW), simd.vector(lanes, HIGH), simd.vector(lanes, WIDTH)
    scale, origin = simd.divide(one, width), simd.vector(lanes, NUMBER)
    start = subtract(add(low, splat(0.5)), simd.multiply(width, splat(0.5)))
    last, stride = splat(n_bins - 1.0), splat(float(size * LANES64))
    for i in range(count if method == _BY_THRESHOLD else 0):
        keys = simd.vector(histograms.keys, i)
        number = where_above(high, keys, where_above(keys, low, one, zero), zero)
        simd.store(histograms.cells, i * LANES64, 0, multiply_add(number, stride, origin))
    for i in range(count if method == _BY_RANGE else 0):
        keys = simd.vector(histograms.keys, i)
        number = where_above(
            high, keys, _rounded(simd.multiply(subtract(keys, start), scale)), last
        )
        simd.store(histograms.cells, i * LANES64, 0, multiply_add(number, stride, origin))
    for i in range(0, count if method == _BY_ORDER else 0, 2):  # two rows share each load
        pair = simd.load_rows(
            histograms.keys, (i * LANES64, min(i + 1, count - 1) * LANES64), 0, LANES64
        )
        numbers = simd.stretch(zero, pair)
        for j in range(count):
            numbers = where_above(pair, simd.vector(histograms.keys, j), add(numbers, one), numbers)
        cells = multiply_add(where_above(high, pair, numbers, last), stride, origin)
        simd.store(histograms.cells, i * LANES64, LANES64, cells)


@inlined
def _rounded(x: simd.Block) -> simd.Block:
    return subtract(add(x, splat(1.5 * ROUNDER)), splat(1.5 * ROUNDER))
