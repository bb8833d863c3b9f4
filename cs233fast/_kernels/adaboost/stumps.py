"""The best stump over all midpoints.

Weights are in fixed point, in units of 2**-60 of their total, so sums are exact in any order. A
split's score is the weight that it classifies rightly, or the total less its Gini impurity.
"""

import math
from functools import partial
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
    Input2,
    Mask1,
)
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._kernels.adaboost.ranking import (
    Presorted,
    SparseColumns,
    rank_columns,
    rank_sparse_columns,
)
from cs233fast._kernels.tree.binning import BINS, LANES, Binned

TIE = 1e-13  # of the total weight: scores this close are equal but for rounding
_TOTAL = 2.0**60
_TIE_WEIGHT = TIE * _TOTAL
_BLOCK_WORK = 1 << 19  # additions to a histogram

Split = tuple[int, float, int, int]  # the feature, the threshold, and the class on each side


class Samples(NamedTuple):
    """The rows, sorted by class, and their weights."""

    rows: Indices1  # of X
    codes: Indices1
    edges: Indices1  # where each class starts
    weights: Indices1
    totals: Indices1  # by class
    gini: bool


class StumpFinder:
    def __init__(
        self, X: Table, rows: Indices, codes: Indices, n_classes: int, gini: bool, n_threads: int
    ) -> None:
        """`rows` are those of X that count, sorted by class, and `codes` their classes."""
        self._n_features, self._n_threads = X.shape[1], n_threads
        edges = np.searchsorted(codes, np.arange(n_classes + 1, dtype=np.int64))
        weights, totals = np.empty(len(rows), np.int64), np.empty(n_classes, np.int64)
        self._samples = Samples(rows, codes, edges, weights, totals, gini)
        kind = _SparseSearch if X.is_sparse else _DenseSearch
        self._search = kind(X, self._samples, n_threads)

    def best(self, weights: Floats) -> tuple[Split, Array]:
        """Return the best stump for weights that add up to 1, and which rows it gets wrong."""
        search, samples, n_classes = self._search, self._samples, len(self._samples.totals)
        _to_fixed_point(weights, samples)
        # Each column's best score, and the values below and above that split.
        scores, lows, highs = splits = np.full((3, self._n_features), -math.inf)
        run_blocks(partial(search.find_splits, splits), search.blocks, self._n_threads)
        feature, threshold = int((scores >= scores.max() - _TIE_WEIGHT).argmax()), math.inf
        if scores[feature] > -math.inf:
            low, high = float(lows[feature]), float(highs[feature])
            middle = low / 2 + high / 2  # between neighbouring floats, this may round up
            threshold = middle if low <= middle < high else low
        wrong = search.rows_above(feature, threshold)
        labels = _label_sides(samples, threshold, np.zeros((2, n_classes), np.int64), wrong)
        return (feature, threshold, *labels), wrong


class _DenseSearch:
    def __init__(self, X: Table, samples: Samples, n_threads: int) -> None:
        self._X, self._samples = X.dense(), samples
        self._parts = rank_columns(self._X, samples.rows, n_threads)
        self._group_of = {
            part.first + int(lane): part
            for part in self._parts
            if isinstance(part, Binned)
            for lane in np.flatnonzero(part.n_bins > 0)
        }
        self.blocks = row_blocks(len(self._parts), _BLOCK_WORK // (LANES * len(samples.rows)))

    def find_splits(self, splits: Floats, block: slice) -> None:
        left = np.empty_like(self._samples.totals)
        counts, sides = np.empty(BINS * LANES, np.int64), np.empty((4, BINS * LANES))
        for part in self._parts[block]:
            if isinstance(part, Binned):
                _search_histogram(self._samples, part, counts, sides, splits)
            else:
                _search_sorted(self._samples, part, self._X, left, splits)

    def rows_above(self, feature: int, threshold: float) -> Array:
        above = np.empty(len(self._samples.rows), np.bool_)
        if group := self._group_of.get(feature):
            lane = feature - group.first
            _mark_bins(group, lane, group.bin_values[lane] > threshold, above)
        else:
            _mark_rows(self._X, self._samples.rows, feature, threshold, above)
        return above


class _SparseSearch:
    def __init__(self, X: Table, samples: Samples, n_threads: int) -> None:
        self._samples = samples
        self._parts = rank_sparse_columns(Sparse.of(X), samples.rows, n_threads)
        self.blocks = row_blocks(len(self._parts), 1)

    def find_splits(self, splits: Floats, block: slice) -> None:
        left = np.empty_like(self._samples.totals)
        _search_sparse(self._samples, self._parts[block.start], left, splits)

    def rows_above(self, feature: int, threshold: float) -> Array:
        above = np.full(len(self._samples.rows) + 1, threshold < 0)
        if threshold < math.inf:
            part = next(part for part in self._parts if part.columns[-1] >= feature)
            entries = slice(*part.starts[part.columns.searchsorted(feature) :][:2])
            above[part.rows[entries]] = part.values[entries] > threshold
        return above[:-1]


@kernel
def _to_fixed_point(weights: Floats1, samples: Samples) -> None:
    for code in range(len(samples.totals)):
        total = 0
        for i in range(samples.edges[code], samples.edges[code + 1]):
            samples.weights[i] = np.int64(weights[i] * _TOTAL + 0.5)
            total += samples.weights[i]
        samples.totals[code] = total


@kernel
def _search_histogram(
    samples: Samples, group: Binned, counts: Indices1, sides: Floats2, splits: Floats2
) -> None:
    """One class at a time, so that its histograms fit the cache.

    `counts` and the rows of `sides` go by rank and then by lane, to score the lanes together.
    Those rows are the left and right sides' scores, and then their weights.
    """
    size = 0
    for n_bins in group.n_bins:
        size = max(size, n_bins * LANES)
    sides[:, :size] = 0
    for code, total in enumerate(samples.totals):
        counts[:size] = 0
        for i in range(samples.edges[code], samples.edges[code + 1]):
            weight, ranks = samples.weights[i], group.bins[np.uint64(i)]
            for lane in range(LANES):
                counts[np.uint64(ranks[lane]) * np.uint64(LANES) + np.uint64(lane)] += weight
        for entry in range(size - LANES):
            counts[entry + LANES] += counts[entry]
        _add_class(counts[:size], total, samples.gini, sides)
    left_scores, right_scores, left_sums, right_sums = sides[0], sides[1], sides[2], sides[3]
    if samples.gini:
        for entry in range(size):
            left_scores[entry] /= max(left_sums[entry], 1.0)
            right_scores[entry] /= max(right_sums[entry], 1.0)
    for lane in range(LANES):
        best, column = -math.inf, group.first + lane
        for rank in range(group.n_bins[lane] - 1):
            score = left_scores[rank * LANES + lane] + right_scores[rank * LANES + lane]
            if score > best + _TIE_WEIGHT:
                splits[0, column] = best = score
                splits[1, column] = group.bin_values[lane, rank]
                splits[2, column] = group.bin_values[lane, rank + 1]


@inlined
def _add_class(left: Indices, total: int, gini: bool, sides: Floats) -> None:
    """Add a class to the terms of `_split_score`, given its weight on the left of each split."""
    left_scores, right_scores, left_sums, right_sums = sides[0], sides[1], sides[2], sides[3]
    for entry in range(len(left)):
        a, b = float(left[entry]), float(total - left[entry])
        if gini:
            left_scores[entry] += a * a
            right_scores[entry] += b * b
            left_sums[entry] += a
            right_sums[entry] += b
        else:
            left_scores[entry] = max(left_scores[entry], a)
            right_scores[entry] = max(right_scores[entry], b)


@kernel
def _search_sorted(
    samples: Samples, part: Presorted, X: Input2, left: Indices1, splits: Floats2
) -> None:
    """Moving a row raises a score by at most its weight, or twice that for Gini. So a split is
    only judged once enough weight has moved since the last for it to be the best.
    """
    column, order = part
    left[:], best, best_position, weight_to_move = 0, -math.inf, -1, 0
    for position in range(len(order)):
        i = np.uint64(order[position] ^ order[position] >> 63)
        left[np.uint64(samples.codes[i])] += samples.weights[i]
        weight_to_move -= samples.weights[i]
        if weight_to_move <= 0 and order[position] < 0:
            score = _split_score(samples, left)
            if score > best + _TIE_WEIGHT:
                best, best_position = score, position
            weight_to_move = int((best - score) / (1 + samples.gini))
    if best_position >= 0:
        splits[0, column] = best
        for side, i in enumerate(order[best_position : best_position + 2]):
            splits[1 + side, column] = X[samples.rows[i ^ i >> 63], column]


@kernel
def _search_sparse(samples: Samples, part: SparseColumns, left: Indices1, splits: Floats2) -> None:
    """As `_search_sorted`. Once the zeros have moved left, only the later entries have not."""
    for number, column in enumerate(part.columns):
        entries = slice(part.starts[number], part.starts[number + 1])
        rows, values = part.rows[entries], part.values[entries]
        left[:], best, weight_to_move = 0, -math.inf, 0
        for position in range(len(rows) - 1):
            i = np.uint64(rows[position])
            if values[position] == 0:
                for code in range(len(left)):
                    left[code] = samples.totals[code]
                for later in rows[position + 1 :]:
                    left[samples.codes[np.uint64(later)]] -= samples.weights[np.uint64(later)]
                weight_to_move = 0
            else:
                left[np.uint64(samples.codes[i])] += samples.weights[i]
                weight_to_move -= samples.weights[i]
            if weight_to_move <= 0 and values[position] < values[position + 1]:
                score = _split_score(samples, left)
                if score > best + _TIE_WEIGHT:
                    splits[0, column] = best = score
                    splits[1, column], splits[2, column] = values[position], values[position + 1]
                weight_to_move = int((best - score) / (1 + samples.gini))


@inlined
def _split_score(samples: Samples, left: Indices) -> float:
    if samples.gini:
        return _gini_score(samples.totals, left)
    most_left = most_right = 0
    for code in range(len(left)):
        most_left = max(most_left, left[code])
        most_right = max(most_right, samples.totals[code] - left[code])
    return float(most_left + most_right)


@reordered
def _gini_score(totals: Indices, left: Indices) -> float:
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
def _mark_bins(group: Binned, lane: int, by_bin: Mask1, above: Mask1) -> None:
    """The bins are still in the cache, while X would cost a line for each row."""
    for i in range(len(above)):
        above[i] = by_bin[group.bins[i, np.uint64(lane)]]


@kernel
def _label_sides(
    samples: Samples, threshold: float, sides: Indices2, wrong: Mask1
) -> tuple[int, int]:
    """Return the heaviest class on each side, the first of equals.

    `wrong` marks the rows above the threshold at first, and at the end those of other classes.
    """
    for code in range(len(samples.totals)):
        some = slice(samples.edges[code], samples.edges[code + 1])
        weights, above, total = samples.weights[some], wrong[some], 0
        for i in range(len(weights)):
            total += weights[i] * above[i]
        sides[0, code], sides[1, code] = samples.totals[code] - total, total
    left = _majority_class(sides[0])
    right = _majority_class(sides[1]) if threshold < math.inf else left
    for i in range(len(wrong)):
        wrong[i] = samples.codes[i] != (right if wrong[i] else left)
    return left, right


@inlined
def _majority_class(totals: Indices) -> int:
    most, code = 0, 0
    for total in totals:
        most = max(most, total)
    while totals[code] < most - _TIE_WEIGHT:
        code += 1
    return code
