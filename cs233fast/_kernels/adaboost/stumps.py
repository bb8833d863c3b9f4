"""The best stump over all midpoints.

Weights are whole numbers of 2**-60 of their total, so sums are exact in any order. A split's
*purity* is the weight that it gets right, or for Gini the total less its impurity.
"""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import inlined, kernel, reordered
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    Indices,
    Indices1,
    Indices2,
    Indices3,
    Input2,
    Mask1,
)
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._kernels.adaboost.ranking import BINS, LANES, Binned, Ordered, rank_columns

TIE = 1e-13  # of the total weight: purities this close are equal but for rounding
_TOTAL = 2.0**60
_SLACK = TIE * _TOTAL
_BLOCK_WORK = 1 << 19  # tallies
_STRIDE = BINS + 24  # the spare bins keep the lanes off each other's cache sets


class Split(NamedTuple):
    feature: int
    threshold: float
    left: int
    right: int


class Tally(NamedTuple):
    """The rows, sorted by class, and their weights."""

    codes: Indices1
    edges: Indices1  # where each class starts
    weights: Indices1
    totals: Indices1  # by class
    gini: bool


class StumpFinder:
    def __init__(
        self, X: Array, rows: Indices, codes: Indices, n_classes: int, gini: bool, n_threads: int
    ) -> None:
        """`rows` are those of X that count, sorted by class, and `codes` their classes."""
        self._X, self._rows, self._n_threads = X, rows, n_threads
        edges = np.searchsorted(codes, np.arange(n_classes + 1, dtype=np.int64))
        self._tally = Tally(
            codes, edges, np.empty(len(rows), np.int64), np.empty(n_classes, np.int64), gini
        )
        self._parts = rank_columns(X, rows, n_threads)
        self._group_of = {
            part.first + int(lane): part
            for part in self._parts
            if isinstance(part, Binned)
            for lane in np.flatnonzero(part.n_levels > 0)
        }
        self._blocks = row_blocks(len(self._parts), _BLOCK_WORK // (LANES * len(rows)))

    def best(self, weights: Floats) -> tuple[Split, Array]:
        """Return the best stump for weights that add up to 1, and which rows it gets wrong."""
        tally, depth = self._tally, self._X.shape[1]
        _fix_weights(weights, tally)
        purities, bounds = np.full(depth, -math.inf), np.empty((depth, 2))

        def search(block: slice) -> None:
            counts = np.empty((len(tally.totals), LANES, _STRIDE), np.int64)
            sides = np.empty((2, len(tally.totals)), np.int64)
            for part in self._parts[block]:
                if isinstance(part, Binned):
                    _search_bins(tally, part, counts, sides, purities, bounds)
                else:
                    _search_order(tally, part, self._X, self._rows, sides, purities, bounds)

        run_blocks(search, self._blocks, self._n_threads)
        feature, threshold = int((purities >= purities.max() - _SLACK).argmax()), math.inf
        if purities[feature] > -math.inf:
            low, high = bounds[feature].tolist()
            middle = low / 2 + high / 2  # between neighbouring floats, this may round up
            threshold = middle if low <= middle < high else low
        wrong, sides = np.empty(len(weights), np.bool_), np.zeros((2, len(tally.totals)), np.int64)
        if group := self._group_of.get(feature):
            _mark_bins(group, feature - group.first, threshold, np.empty(BINS, np.bool_), wrong)
        else:
            _mark_rows(self._X, self._rows, feature, threshold, wrong)
        left, right = _label_sides(tally, threshold, sides, wrong)
        return Split(feature, threshold, left, right), wrong


@kernel
def _fix_weights(weights: Floats1, tally: Tally) -> None:
    for code in range(len(tally.totals)):
        total = 0
        for i in range(tally.edges[code], tally.edges[code + 1]):
            tally.weights[i] = np.int64(weights[i] * _TOTAL + 0.5)
            total += tally.weights[i]
        tally.totals[code] = total


@kernel
def _search_bins(
    tally: Tally,
    group: Binned,
    counts: Indices3,
    sides: Indices2,
    purities: Floats1,
    bounds: Floats2,
) -> None:
    for code in range(len(counts)):
        table = counts[code]
        for lane in range(LANES):
            table[lane, : max(group.n_levels[lane], 1)] = 0
        for i in range(tally.edges[code], tally.edges[code + 1]):
            weight, bins = tally.weights[i], group.bins[np.uint64(i)]
            for lane in range(LANES):  # a constant stride spares a register for each lane
                table.flat[np.uint64(lane * _STRIDE) + bins[lane]] += weight
    left = sides[0]
    for lane in range(LANES):
        left[:], best, column = 0, -math.inf, group.first + lane
        for rank in range(group.n_levels[lane] - 1):
            for code in range(len(left)):
                left[code] += counts[code, lane, group.bin_of[lane, rank]]
            purity = _purity(tally, left)
            if purity > best + _SLACK:
                purities[column] = best = purity
                bounds[column, 0] = group.levels[lane, rank]
                bounds[column, 1] = group.levels[lane, rank + 1]


@kernel
def _search_order(
    tally: Tally,
    part: Ordered,
    X: Input2,
    rows: Indices1,
    sides: Indices2,
    purities: Floats1,
    bounds: Floats2,
) -> None:
    """Moving a row raises a purity by at most its weight, or twice that for Gini. So a split is
    only judged once enough weight has moved since the last for it to be the best.
    """
    left, order = sides[0], part.order
    left[:], best, best_place, to_go = 0, -math.inf, -1, 0
    for place in range(len(order)):
        i = np.uint64(order[place] ^ order[place] >> 63)
        left[np.uint64(tally.codes[i])] += tally.weights[i]
        to_go -= tally.weights[i]
        if to_go <= 0 and order[place] < 0:
            purity = _purity(tally, left)
            if purity > best + _SLACK:
                best, best_place = purity, place
            to_go = int((best - purity) / (1 + tally.gini))
    if best_place >= 0:
        purities[part.column] = best
        for side, i in enumerate(order[best_place : best_place + 2]):
            bounds[part.column, side] = X[rows[i ^ i >> 63], part.column]


@inlined
def _purity(tally: Tally, left: Indices) -> float:
    if tally.gini:
        return _gini_purity(tally.totals, left)
    most_left = most_right = 0
    for code in range(len(left)):
        most_left = max(most_left, left[code])
        most_right = max(most_right, tally.totals[code] - left[code])
    return float(most_left + most_right)


@reordered
def _gini_purity(totals: Indices, left: Indices) -> float:
    left_sum = right_sum = left_squares = right_squares = 0.0
    for code in range(len(left)):
        a, b = float(left[code]), float(totals[code] - left[code])
        left_sum, left_squares = left_sum + a, left_squares + a * a
        right_sum, right_squares = right_sum + b, right_squares + b * b
    return left_squares / max(left_sum, 1.0) + right_squares / max(right_sum, 1.0)


@kernel
def _mark_rows(X: Input2, rows: Indices1, feature: int, threshold: float, above: Mask1) -> None:
    for i in range(len(rows)):
        above[i] = X[np.uint64(rows[i]), feature] > threshold


@kernel
def _mark_bins(group: Binned, lane: int, threshold: float, by_bin: Mask1, above: Mask1) -> None:
    """The bins are still in the cache, while X would cost a line for each row."""
    for rank in range(group.n_levels[lane]):
        by_bin[group.bin_of[lane, rank]] = group.levels[lane, rank] > threshold
    for i in range(len(above)):
        above[i] = by_bin[group.bins[i, np.uint64(lane)]]


@kernel
def _label_sides(tally: Tally, threshold: float, sides: Indices2, wrong: Mask1) -> tuple[int, int]:
    """Return the heaviest class on each side, the first of equals.

    `wrong` marks the rows above the threshold at first, and at the end those of other classes.
    """
    for code in range(len(tally.totals)):
        some = slice(tally.edges[code], tally.edges[code + 1])
        weights, above, total = tally.weights[some], wrong[some], 0
        for i in range(len(weights)):
            total += weights[i] * above[i]
        sides[0, code], sides[1, code] = tally.totals[code] - total, total
    left = _heaviest(sides[0])
    right = _heaviest(sides[1]) if threshold < math.inf else left
    for i in range(len(wrong)):
        wrong[i] = tally.codes[i] != (right if wrong[i] else left)
    return left, right


@inlined
def _heaviest(totals: Indices) -> int:
    most, code = 0, 0
    for total in totals:
        most = max(most, total)
    while totals[code] < most - _SLACK:
        code += 1
    return code
