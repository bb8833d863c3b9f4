"""Taking rows down trees. Many go down side by side, a level at a time, with no branches."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, inlined, kernel
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    Indices,
    Indices1,
    Indices2,
    Input2,
    Layout,
    ShortIndices1,
    allocate,
)
from cs233fast._core.data.entries import Csr
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._core.parallel.progress import Advance, silent
from cs233fast._core.simd import prefetch
from cs233fast._kernels.tree.node import ABSOLUTE_ERROR, ENTROPY
from cs233fast._kernels.tree.stored import Stored, statistics

# A row goes to the second child if `sign * x > threshold`. NaN does not, so a sign of -1 turns a
# test round when missing rows go right. A sign of 0 marks categories, and `threshold` is then where
# their list starts. A negative child is the complement of a leaf's number.
_BRANCH = np.dtype(
    [
        ("threshold", np.float64),
        ("sign", np.float32),
        ("feature", np.int32),
        ("children", np.int32, 2),
    ],
    align=True,
)
_BLOCK_LEAVES, _BLOCK_VALUES = 1 << 20, 1 << 18
_SIDE_BY_SIDE = 64  # rows of one tree; more where each tree has few, as they wait for memory
_LEVELS = 3  # between the sweeps that replace those which have reached a leaf
_MOST_DENSE_CLASSES = 2
Leaves = Annotated[Array, Layout(np.int32, 2)]  # by tree and row


class _Forest(NamedTuple):
    branches: Annotated[Array, Layout(_BRANCH, 1)]
    roots: ShortIndices1
    lists: ShortIndices1  # each is its length, whether missing rows go left, and the categories


class _Values(NamedTuple):
    """A row for each leaf, or with `starts`, only the entries that are not 0."""

    starts: Indices1
    codes: ShortIndices1
    values: Floats1


class Predictor:
    """The trees must be sound, and have the same features and outputs."""

    def __init__(self, trees: Sequence[Stored]) -> None:
        self.n_trees, self.width = len(trees), trees[0].width
        sizes = np.array([len(tree.right) for tree in trees], np.int64)
        if sizes.sum() >= 2**31:
            raise ValueError(f"A forest may have 2**31 nodes, and this one has {sizes.sum():,}.")
        self._forest, self._values = _pack(trees, sizes), _leaf_values(trees)
        self._nodes = np.concatenate(
            [np.flatnonzero(tree.right == 0).astype(np.int32) for tree in trees]
        )

    def means(self, X: Table, n_threads: int, advance: Advance = silent) -> Floats:
        """Return the leaves' values for each row, averaged over the trees."""
        totals = allocate((len(X), self.width), "predictions")

        def finish(rows: slice, leaves: Array) -> None:
            _average(leaves, self._values, totals[rows])

        self._walk(X, finish, n_threads, advance)
        return totals

    def nodes(self, X: Table, n_threads: int, advance: Advance = silent) -> Indices:
        """Return the node that each row ends at in each tree."""
        nodes = allocate((len(X), self.n_trees), "leaves", np.int64)

        def finish(rows: slice, leaves: Array) -> None:
            nodes[rows] = self._nodes[~leaves.T]

        self._walk(X, finish, n_threads, advance)
        return nodes

    def _walk(
        self, X: Table, finish: Callable[[slice, Array], None], n_threads: int, advance: Advance
    ) -> None:
        def work(rows: slice) -> int:
            n_rows = rows.stop - rows.start
            leaves = np.empty((self.n_trees, n_rows), np.int32)
            active = np.empty((2, 4 * _SIDE_BY_SIDE), np.int64)
            if isinstance(X, Sparse):
                _walk_sparse(
                    X.csr, rows.start, np.zeros((1, X.shape[1])), self._forest, active, leaves
                )
            else:
                _walk_dense(X.dense(rows), self._forest, active, leaves)
            finish(rows, leaves)
            return int(n_rows)

        # The rows should stay in the cache, but repay bringing each tree into it.
        size = min(
            max(_BLOCK_VALUES // X.row_length, 256),
            _BLOCK_LEAVES // self.n_trees,
            2**30 // X.shape[1],
        )
        run_blocks(work, row_blocks(len(X), size), n_threads, advance)


def _joined(trees: Sequence[Stored], field: str) -> Array:
    return np.concatenate([getattr(tree, field) for tree in trees])


def _pack(trees: Sequence[Stored], sizes: Indices) -> _Forest:
    n_chosen, chosen = _joined(trees, "n_chosen"), _joined(trees, "chosen")
    thresholds, missing_left = _joined(trees, "thresholds"), _joined(trees, "missing_left")
    starts = np.cumsum(n_chosen + 2, dtype=np.int64) - n_chosen - 2
    lists = np.empty(len(chosen) + 2 * len(starts), np.int32)
    is_code = np.ones(len(chosen) + 2 * len(starts), bool)
    is_code[starts] = is_code[starts + 1] = False
    lists[starts] = n_chosen
    lists[starts + 1] = missing_left[np.isnan(thresholds)]
    lists[is_code] = chosen
    forest = _Forest(np.empty(len(thresholds), _BRANCH), np.empty(len(trees), np.int32), lists)
    tests = _joined(trees, "features"), thresholds, np.nextafter(thresholds, math.inf), missing_left
    _link(_joined(trees, "right"), sizes, *tests, starts, np.empty(sizes.max(), np.int32), forest)
    return forest


@kernel
def _link(
    all_right: ShortIndices1,
    sizes: Indices1,
    features: ShortIndices1,
    thresholds: Floats1,
    next_up: Floats1,
    missing_left: Annotated[Array, Layout(np.bool_, 1)],
    list_starts: Indices1,
    numbers: ShortIndices1,
    forest: _Forest,
) -> None:
    first = n_splits = n_leaves = n_lists = 0
    for tree, size in enumerate(sizes):
        right = all_right[first : first + size]
        for node in range(size):
            numbers[node] = n_splits if right[node] else ~n_leaves
            n_splits, n_leaves = n_splits + (right[node] > 0), n_leaves + (right[node] == 0)
        forest.roots[tree], first = numbers[0], first + size
        for node in range(size):
            split = numbers[node]
            if split < 0:
                continue
            branch = forest.branches[split]
            branch.threshold, branch.sign, branch.feature = thresholds[split], 1, features[split]
            left = 0
            if math.isnan(thresholds[split]):
                branch.threshold, branch.sign, n_lists = list_starts[n_lists], 0, n_lists + 1
            elif not missing_left[split]:
                branch.threshold, branch.sign, left = -next_up[split], -1, 1
            branch.children[left] = numbers[node + 1]
            branch.children[1 - left] = numbers[right[node]]


def _leaf_values(trees: Sequence[Stored]) -> _Values:
    no_starts, no_codes, first = np.empty(0, np.int64), np.empty(0, np.int32), trees[0]
    if any(len(tree.directions) or tree.criterion == ABSOLUTE_ERROR for tree in trees):
        values = np.concatenate([statistics(tree).values[tree.right == 0] for tree in trees])
        return _Values(no_starts, no_codes, values.ravel())
    values = _joined(trees, "values")
    if first.criterion > ENTROPY:
        return _Values(no_starts, no_codes, values)
    n_codes, codes = _joined(trees, "n_codes"), _joined(trees, "codes")
    owners = np.repeat(np.arange(len(n_codes), dtype=np.int64), n_codes)
    values /= _joined(trees, "weights")[owners]
    if first.width > _MOST_DENSE_CLASSES:
        return _Values(np.cumsum(np.append(0, n_codes), dtype=np.int64), codes, values)
    whole = np.zeros(len(n_codes) * first.width)
    whole[owners * first.width + codes] = values
    return _Values(no_starts, no_codes, whole)


@kernel
def _walk_dense(X: Input2, forest: _Forest, active: Indices2, leaves: Leaves) -> None:
    _walk_rows(X, forest, active, leaves, 0)


@kernel
def _walk_sparse(
    X: Csr, first: int, row: Floats2, forest: _Forest, active: Indices2, leaves: Leaves
) -> None:
    for i in range(leaves.shape[1]):
        entries = range(X.starts[first + i], X.starts[first + i + 1])
        for entry in entries:
            row[0, X.columns[entry]] = X.values[entry]
        _walk_rows(row, forest, active, leaves, i)
        for entry in entries:
            row[0, X.columns[entry]] = 0


@inlined
def _walk_rows(X: Array, forest: _Forest, active: Indices, leaves: Array, first: int) -> None:
    """Pairs of a tree and a row take turns in `active`, which has their nodes and their items.

    An item has an index into `leaves` in its high half, and one into X in its low.
    """
    nodes, items, cells, count, tree, row = active[0], active[1], leaves.flat, 0, 0, 0
    n_active = _SIDE_BY_SIDE if len(X) >= _SIDE_BY_SIDE else len(nodes)
    while count or tree < len(forest.roots):
        while count < n_active and tree < len(forest.roots):
            if row == 0 and len(X) >= _SIDE_BY_SIDE:
                _fetch_tree(forest, tree, len(X))
            n_new, at = min(n_active - count, len(X) - row), tree * leaves.shape[1] + first
            for i in range(n_new):
                nodes[np.uint64(count + i)] = forest.roots[tree]
                items[np.uint64(count + i)] = (at + row + i) << 32 | (row + i) * X.shape[1]
            count, row = count + n_new, row + n_new
            if row == len(X):
                tree, row = tree + 1, 0
        for _ in range(_LEVELS if len(forest.branches) else 0):
            if len(forest.lists):
                _descend(X.flat, forest, nodes[:count], items, True)
            else:
                _descend(X.flat, forest, nodes[:count], items, False)
        n_before, count = count, 0
        for k in range(n_before):
            node, item = nodes[k], items[k]
            cells[np.int64(np.uint32(item >> 32))] = nodes[np.uint64(count)] = node
            items[np.uint64(count)] = item
            count += node >= 0


@inlined
def _fetch_tree(forest: _Forest, tree: int, n_rows: int) -> None:
    """Reading a tree in order is faster than by the rows' paths, if they will visit most of it."""
    first = forest.roots[tree]
    stop = forest.roots[tree + 1] if tree + 1 < len(forest.roots) else len(forest.branches)
    for split in range(first, stop if first >= 0 and stop - first < 4 * n_rows else 0, 2):
        prefetch(forest.branches, split)


@inlined
def _descend(values: Any, forest: _Forest, nodes: Indices, items: Indices, has_lists: bool) -> None:
    """Go down one level. Those that are at a leaf stay."""
    for k in range(len(nodes)):
        stays = nodes[k] >> 63
        branch = forest.branches[np.uint64(nodes[k] & ~stays)]
        x = values[np.int64(np.uint32(items[k])) + np.int64(np.uint32(branch.feature))]
        is_above = np.float64(branch.sign * x) > branch.threshold
        if has_lists and branch.sign == 0:
            is_above = not _is_listed(forest.lists[int(branch.threshold) :], x)
        child = branch.children[np.uint64(is_above)]  # a choice would be a branch
        nodes[k] = nodes[k] & stays | child & ~stays


@helper
def _is_listed(entry: Array, code: float) -> bool:
    if math.isnan(code):
        return bool(entry[1])
    at, size = 2, entry[0]
    while size > 1:
        at += size // 2 * (entry[at + size // 2] <= code)
        size -= size // 2
    return bool(size and entry[at] == code)


@kernel
def _average(leaves: Leaves, table: _Values, totals: Floats2) -> None:
    starts, codes, values = table
    for numbers in leaves:
        for i in range(len(totals) if len(starts) else 0):
            leaf = np.uint32(~numbers[i])
            for entry in range(np.uint64(starts[leaf]), np.uint64(starts[leaf + 1])):
                totals[i, np.uint32(codes[entry])] += values[entry]
        for k in range(0 if len(starts) else totals.shape[1]):
            for i in range(len(totals)):
                totals[i, k] += values[np.uint64(~numbers[i] * totals.shape[1] + k)]
    for i in range(len(totals)):
        for k in range(totals.shape[1]):
            totals[i, k] /= len(leaves)
