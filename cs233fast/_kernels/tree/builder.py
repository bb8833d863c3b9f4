"""Growing whole trees on one training set: the room for `growth`, its threads, and the result."""

import math
from typing import Any, NamedTuple

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import Array, Floats, Indices, Indices1, ShortIndices1
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blocks import checkpoint, run_blocks
from cs233fast._core.parallel.progress import Advance, silent
from cs233fast._kernels.tree import growth, leaves
from cs233fast._kernels.tree.bounds import Histograms
from cs233fast._kernels.tree.categories import Categories
from cs233fast._kernels.tree.dense import DenseSearch
from cs233fast._kernels.tree.growth import PENDING, SPLIT, Frontier, Splits
from cs233fast._kernels.tree.medians import Medians
from cs233fast._kernels.tree.node import (
    ABSOLUTE_ERROR,
    ENTROPY,
    SQUARED_ERROR,
    STATE,
    Node,
    Targets,
)
from cs233fast._kernels.tree.pruning import pruning_path
from cs233fast._kernels.tree.ranking import SparseRanks, rank
from cs233fast._kernels.tree.sparse import SparseSearch
from cs233fast._kernels.tree.stored import Stored

NO_LIMIT = 1 << 62
ROW_BYTES = 100  # that a tree holds for each of its rows while it grows, at most
_LEAST_THREADED_WORK = 1 << 19  # values that a node searches
_MOST_SHARED_LEVELS = 12
_NO_INTEGERS, _NO_REALS = np.empty(0, np.int32), np.empty(0)


class Settings(NamedTuple):
    criterion: int
    is_random: bool
    max_depth: int
    min_split: int  # rows
    min_leaf: int
    min_weight_fraction: float
    max_features: int
    max_leaves: int  # or 0, to grow depth first
    min_decrease: float
    ccp_alpha: float
    directions: Indices


def as_tree_targets(y: Array, n_classes: Indices, criterion: int) -> Targets:
    """y has a column for each output: its classes' indices, or its values."""
    edges = np.cumsum([0, *n_classes], dtype=np.int64)
    if criterion <= ENTROPY:
        return Targets(np.array((y + edges[:-1]).T, np.int32, order="C"), np.empty((0, 0)), edges)
    codes = np.empty((0, 0), np.int32)
    if criterion == ABSOLUTE_ERROR:
        codes = np.array([np.unique(each, return_inverse=True)[1] for each in y.T], np.int32)
    return Targets(codes, np.ascontiguousarray(y.T), edges)


class Builder:
    """It ranks X once. Threads may then share it."""

    def __init__(
        self, X: Table, n_categories: Indices, targets: Targets, settings: Settings, n_threads: int
    ) -> None:
        self.X, self.targets, self.settings = X, targets, settings
        self.ranks = rank(X, n_categories, settings.directions, settings.is_random, n_threads)
        self.n_codes = int(n_categories.max()) + 1 if n_categories.any() else 0
        # Gains are compared in a unit that keeps the targets' squares in range.
        spread = float(np.ptp(targets.values)) if targets.values.size else 0.5
        self._gain_unit = math.ldexp(1.0, math.frexp(spread)[1])
        self._n_classes = np.diff(targets.edges).astype(np.int32)
        constrained = settings.directions.any()
        self._directions = settings.directions.astype(np.int32) if constrained else _NO_INTEGERS

    def grow(
        self, weights: Floats, seed: int, n_threads: int = 1, advance: Advance = silent
    ) -> Stored:
        """`advance` counts the rows that have reached their leaves."""
        exponent = math.frexp(weights.max())[1]
        weights = np.ldexp(weights, -exponent)
        rows = np.flatnonzero(weights > 0).astype(np.int32)
        positions = np.zeros(len(weights) * isinstance(self.ranks, SparseRanks), np.int64)
        shared = _Shared(weights, rows, positions, self._limits(float(weights.sum())), advance)
        frontier = [(0, len(rows), 0, 0, -math.inf, math.inf, 0.0, seed)]
        parts: list[_Subtree] = []
        large = max(len(rows) / (4 * n_threads), _LEAST_THREADED_WORK / self.settings.max_features)
        for _ in range(
            _MOST_SHARED_LEVELS if n_threads > 1 and not self.settings.max_leaves else 0
        ):
            if not (some := [root for root in frontier if root[1] - root[0] > large]):
                break
            frontier, first = [root for root in frontier if root not in some], len(parts)
            run_blocks(lambda root: _grow(self, shared, root, 1), some, n_threads, parts.append)
            frontier += [child for part in parts[first:] for child in part.pending]
        frontier.sort(key=lambda root: root[0] - root[1])
        most = self.settings.max_leaves - 1 if self.settings.max_leaves else NO_LIMIT
        run_blocks(lambda root: _grow(self, shared, root, most), frontier, n_threads, parts.append)
        splits, chosen = _in_preorder(parts, len(parts) > 1 or most < NO_LIMIT)
        parts.clear()
        tree = self._summarise(splits, chosen, weights, rows, exponent)
        if self.settings.ccp_alpha:
            is_left = pruning_path(tree, self.settings.ccp_alpha)[2]
            tree = self._summarise(splits[is_left], chosen, weights, rows, exponent)
        return tree

    def _limits(self, total_weight: float) -> Array:
        settings, state = self.settings, np.zeros(1, STATE)
        for name in STATE.fields.keys() & settings._fields if STATE.fields else ():
            state[name] = getattr(settings, name)
        least = settings.min_decrease * total_weight * len(self._n_classes) / self._gain_unit
        least /= {SQUARED_ERROR: self._gain_unit, ENTROPY: 1 / math.log(2)}.get(
            settings.criterion, 1
        )
        state["min_decrease"], state["gain_unit"] = least or -math.inf, self._gain_unit
        state["min_weight"] = settings.min_weight_fraction * total_weight
        state["n_outputs"], state["n_pending"] = len(self._n_classes), 1
        return state

    def _summarise(
        self, splits: Array, chosen: Array, weights: Floats, rows: Array, exponent: int
    ) -> Stored:
        criterion, edges = self.settings.criterion, np.empty(len(splits) + 2, np.int64)
        right = np.zeros(2 * len(splits) + 1, np.int32)
        _number_nodes(splits, np.zeros(len(rows) + 1, np.int32), edges, right)
        n_codes, codes, impurities = _NO_INTEGERS, _NO_INTEGERS, _NO_REALS
        if criterion <= ENTROPY:
            totals, n_codes, codes, values = leaves.class_totals(self.targets, weights, rows, edges)
            values = np.ldexp(values, exponent)
        else:
            runs = edges[:-1], edges[1:]
            if criterion == ABSOLUTE_ERROR:
                runs = np.empty(len(right), np.int64), np.empty(len(right), np.int64)
                runs[0][right == 0], runs[0][right > 0] = edges[:-1], splits["start"]
                runs[1][right == 0], runs[1][right > 0] = edges[1:], splits["stop"]
            totals, values, impurities = leaves.centres(
                criterion, self.targets, weights, rows, *runs
            )
            totals = totals[right == 0] if criterion == ABSOLUTE_ERROR else totals
        return Stored(
            criterion, self.X.shape[1], self._n_classes, self._directions, right,
            splits["feature"].copy(), self._thresholds(splits), splits["missing_left"].copy(),
            *_category_lists(splits, chosen), np.diff(edges).astype(np.int32),
            np.ldexp(totals, exponent), n_codes, codes, values, impurities,
        )  # fmt: skip

    def _thresholds(self, splits: Array) -> Floats:
        """Each is the midpoint, or the lower value if that rounds to the upper."""
        thresholds = splits["threshold"].copy()
        if not self.settings.is_random and len(between := np.flatnonzero(thresholds == 0)):
            X, columns = self.X.stored(), splits["feature"][between].astype(np.int64)
            rows = np.array([splits["low"].take(between), splits["high"].take(between)], np.int64)
            if self.X.array_size:  # a flat index is several times faster
                low, high = X.take(rows * X.shape[1] + columns).astype(float)
            else:
                low, high = (np.ravel(X[each, columns]).astype(float) for each in rows)
            middle = low / 2 + high / 2
            thresholds[between] = np.where((low <= middle) & (middle < high), middle, low)
        return thresholds


@kernel
def _number_nodes(
    splits: Splits, leaves_before: ShortIndices1, edges: Indices1, right: ShortIndices1
) -> None:
    """Find where each leaf's rows start, and each node's right child."""
    for split in splits:
        leaves_before[split.middle] = 1
    edges[0], edges[-1], count = 0, len(leaves_before) - 1, 0
    for row in range(1, len(leaves_before) - 1):
        if count < len(splits):
            edges[count + 1] = row
        count += leaves_before[row]
        leaves_before[row] = count
    # In preorder, a split comes after the earlier splits and the leaves to its left.
    for number, split in enumerate(splits):
        before = leaves_before[split.start]
        right[number + before] = number - before + 2 * leaves_before[split.middle]


class _Shared(NamedTuple):
    weights: Floats
    rows: Array
    positions: Indices
    limits: Array
    advance: Advance


class _Subtree(NamedTuple):
    splits: Array
    chosen: Array
    pending: list[Any]


def _grow(builder: Builder, shared: _Shared, root: Any, most_splits: int) -> _Subtree:
    (state,), targets, ranks = shared.limits.copy(), builder.targets, builder.ranks
    n_rows, n_slots, n_columns = root[1] - root[0], int(targets.edges[-1]), len(ranks.columns)
    state["most_splits"], node = most_splits, Node.empty(state, targets, n_rows)
    medians = Medians.empty(builder.settings.criterion, len(targets.edges) - 1, n_rows)
    categories = Categories.empty(builder.n_codes, n_rows, n_slots)
    search: DenseSearch | SparseSearch
    if isinstance(ranks, SparseRanks):
        search = SparseSearch(ranks, shared.positions, np.zeros(n_columns, np.int64))
    else:
        search = DenseSearch(ranks, Histograms.empty(n_rows, n_slots))
    n_waiting, counted = min(2 * builder.settings.max_leaves, n_rows), root[0]
    frontier = Frontier(
        np.empty(64, PENDING), np.empty(min(n_rows, 4096), SPLIT),
        np.empty(4 * builder.n_codes, np.int32), np.empty(n_waiting, PENDING), np.empty(n_waiting),
        np.empty(n_waiting, np.int64), np.arange(n_columns, dtype=np.int64),
        np.empty(n_columns, np.int64),
    )  # fmt: skip
    frontier.pending[0], outcome = root, growth.PAUSED
    while outcome != growth.DONE:
        checkpoint()
        scratch = node, medians, categories, frontier
        outcome = growth.grow(search, targets, shared.weights, shared.rows, *scratch)
        if outcome == growth.FULL:
            frontier = frontier._replace(
                pending=_with_room(frontier.pending, state["n_pending"] + 3, n_rows + 3),
                splits=_with_room(frontier.splits, state["n_splits"] + 1, n_rows),
                chosen=_with_room(frontier.chosen, state["n_chosen"] + builder.n_codes, NO_LIMIT),
            )
        elif most_splits == NO_LIMIT and state["n_pending"]:
            reached = int(frontier.pending[state["n_pending"] - 1]["start"])
            shared.advance(reached - counted)
            counted = reached
    pending = frontier.pending[: state["n_pending"] * (not n_waiting)].tolist()
    shared.advance(0 if pending else root[1] - counted)
    splits = frontier.splits[: state["n_splits"]]
    kept = splits[splits["is_kept"]] if n_waiting else splits
    return _Subtree(kept, frontier.chosen[: state["n_chosen"]], pending)


def _with_room(array: Array, needed: int, most: int) -> Array:
    if needed <= len(array):
        return array
    larger = np.empty(min(3 * needed, most), array.dtype)
    larger.view(np.uint8)[: array.nbytes] = array.view(np.uint8)
    return larger


def _in_preorder(parts: list[_Subtree], is_shuffled: bool) -> tuple[Array, Array]:
    if not is_shuffled:
        return parts[0][:2]
    n_chosen = 0
    for part in parts:
        for end in ("low", "high") if n_chosen else ():
            part.splits[end][np.isnan(part.splits["threshold"])] += n_chosen
        n_chosen += len(part.chosen)
    # Records are slow to move field by field.
    splits = np.concatenate([part.splits.view(f"V{SPLIT.itemsize}") for part in parts])
    starts, stops = (splits.view(SPLIT)[end].astype(np.int64) for end in ("start", "stop"))
    order = np.argsort((starts << 32) - stops, kind="stable")
    return splits[order].view(SPLIT), np.concatenate([part.chosen for part in parts])


def _category_lists(splits: Array, chosen: Array) -> tuple[Array, Array]:
    if not len(chosen) and not np.isnan(splits["threshold"]).any():
        return _NO_INTEGERS, _NO_INTEGERS
    some = splits[np.isnan(splits["threshold"])]
    sizes = some["high"] - some["low"]
    owners = np.repeat(np.arange(len(some), dtype=np.int64), sizes)
    codes = chosen[np.arange(len(owners)) + (some["high"] - sizes.cumsum())[owners]]
    return sizes, codes[np.lexsort((codes, owners))]
