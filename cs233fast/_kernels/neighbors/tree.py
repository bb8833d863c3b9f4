"""Building a balanced k-d tree (Bentley) with bounding boxes, for every indexed method.

Nodes are numbered as in a heap: the root is 1 and the children of i are 2i and 2i + 1. A node is
split near its median on the axis of most variance, and a leaf's rows are packed as panels. Splits
only affect speed. Answers rest on the boxes, which are measured from the rows themselves.
"""

from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, inlined, kernel
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    FrozenWorking2,
    Indices,
    Indices1,
    Working2,
    Working3,
    aligned_empty,
    frozen,
)
from cs233fast._core.data.samples import sample_rows
from cs233fast._core.parallel.blocks import checkpoint, even_blocks, row_blocks, run_blocks
from cs233fast._core.simd.tile import pack_panel
from cs233fast._kernels.distance.products import pack_panels

_SUBTREE_ROWS = 1 << 14  # a subtree of this size is built in one go, while it is in the cache
_BLOCK_VALUES = 1 << 18
_SAMPLED_PER_LEAF = 4
_DESCENT_BATCH = 64  # points descend together, which hides the latency of each step


class Tree(NamedTuple):
    order: Indices1  # the training row in each lane of each panel
    panels: Working3
    starts: Indices1  # each leaf's first panel, and then the number of panels
    axes: Indices1  # per inner node: a point goes right if point[axis] > threshold
    thresholds: Floats1
    lower: Working2  # per node: the corners of its box
    upper: Working2
    min_rows: Indices1  # per node: its lowest training row, to settle ties without a visit

    @classmethod
    def unfilled(
        cls, order: Indices, starts: Indices, points: Array, n_axes: int, values: Array, width: int
    ) -> "Tree":
        n_leaves = len(starts) - 1
        panels = aligned_empty((starts[-1], values.shape[1], width), values.dtype)
        axes, thresholds = np.zeros(n_leaves, np.int64), np.zeros(n_leaves)
        lower, upper = np.zeros((2, 2 * n_leaves, n_axes), points.dtype)
        min_rows = np.zeros(2 * n_leaves, np.int64)
        return cls(order, panels, starts, axes, thresholds, lower, upper, min_rows)


def single_leaf(values: Array, first_row: int, width: int) -> Tree:
    """Return a tree of rows that are numbered from `first_row`, in their order, with no box."""
    rows = np.arange(len(values), dtype=np.int64)
    starts = np.array([0, -(-len(values) // width)], np.int64)
    tree = Tree.unfilled(rows + first_row, starts, values, 0, values, width)
    pack_panels(values, rows, tree.panels)
    return tree


def build_tree(
    points: Array, n_axes: int, values: Array, width: int, leaf_rows: int, n_threads: int
) -> Tree:
    """Partition points on their first `n_axes` columns, into leaves of at least `leaf_rows`.

    The panels hold the matching rows of `values`, `width` to a panel.
    """
    points, values, n_rows = frozen(points), frozen(values), len(values)
    n_panels = -(-n_rows // width)
    n_levels = max(n_panels // max(leaf_rows // width, 1), 1).bit_length() - 1
    starts = np.arange(2**n_levels + 1, dtype=np.int64) * n_panels >> n_levels
    tree = Tree.unfilled(np.arange(n_rows, dtype=np.int64), starts, points, n_axes, values, width)
    keys = np.empty(n_rows)

    def split(node: int) -> None:
        _split_subtree(points, tree, keys, np.empty((2, n_axes)), node, 1)

    def finish(node: int) -> None:
        _split_subtree(points, tree, keys, np.empty((2, n_axes)), node, n_levels - level)
        _fill_subtree(points, values, tree, node, n_levels - level)

    level = min(_levels_above_the_cache(values), n_levels)
    for above in range(level):
        run_blocks(split, range(1 << above, 2 << above), n_threads)
    run_blocks(finish, range(1 << level, 2 << level), n_threads)
    _fill_top(tree, 1 << level)
    return tree


def sampled_tree(X: Array, width: int, leaf_rows: int, n_threads: int) -> Tree:
    """Partition X at the splits of a sample, which is several times faster than at its own.

    The leaves are uneven and may be empty. Each is padded to whole panels by repeating a row.
    """
    n_levels = max(len(X) // leaf_rows, 1).bit_length() - 1
    sample = X.take(sample_rows(len(X), _SAMPLED_PER_LEAF << n_levels), 0)
    empty = np.empty((len(sample), 0), X.dtype)  # only the splits are wanted
    on_sample = build_tree(sample, X.shape[1], empty, 1, len(sample) >> n_levels, n_threads)
    leaves, blocks = np.empty(len(X), np.int64), even_blocks(len(X), max(len(X) // 16, 1 << 16))
    counts = np.zeros((len(blocks), len(on_sample.axes)), np.int64)

    def count(number: int) -> None:
        for piece in row_blocks(blocks[number].stop - blocks[number].start, 4 * _BLOCK_VALUES):
            checkpoint()
            found = leaves[blocks[number]][piece]
            _descend(on_sample.axes, on_sample.thresholds, X[blocks[number]][piece], found)
            counts[number] += np.bincount(found, minlength=len(on_sample.axes))

    def scatter(number: int) -> None:
        _scatter(leaves[blocks[number]], blocks[number].start, ends[number], tree.order)

    run_blocks(count, range(len(blocks)), n_threads)
    starts = np.append(0, np.cumsum(-(-counts.sum(axis=0) // width)))
    tree = Tree.unfilled(np.empty(starts[-1] * width, np.int64), starts, X, X.shape[1], X, width)
    ends = starts[:-1] * width + (counts.cumsum(axis=0) - counts)
    run_blocks(scatter, range(len(blocks)), n_threads)
    _pad(tree, ends[-1])
    level = min(_levels_above_the_cache(X), n_levels)
    roots = range(1 << level, 2 << level)
    run_blocks(lambda node: _fill_subtree(X, X, tree, node, n_levels - level), roots, n_threads)
    _fill_top(tree, 1 << level)
    return tree._replace(axes=on_sample.axes, thresholds=on_sample.thresholds)


def _levels_above_the_cache(values: Array) -> int:
    most_rows = max(min(_SUBTREE_ROWS, 4 * _BLOCK_VALUES // max(values.shape[1], 1)), 1)
    return ((len(values) - 1) // most_rows).bit_length()


def locate(tree: Tree, points: Array, n_threads: int) -> tuple[Indices, Indices]:
    """Return each point's leaf, and an order of the points that keeps close ones together."""
    points, leaves = frozen(points), np.empty(len(points), np.int64)
    blocks, splits = row_blocks(len(points), _SUBTREE_ROWS), (tree.axes, tree.thresholds)
    run_blocks(lambda rows: _descend(*splits, points[rows], leaves[rows]), blocks, n_threads)
    short = len(tree.axes) <= 1 << 16  # NumPy has a radix sort for 16-bit keys
    return leaves, np.argsort(leaves.astype(np.uint16) if short else leaves, kind="stable")


@kernel
def _descend(axes: Indices1, thresholds: Floats1, points: FrozenWorking2, leaves: Indices1) -> None:
    for first in range(0, len(points), _DESCENT_BATCH):
        some, nodes = points[first : first + _DESCENT_BATCH], leaves[first : first + _DESCENT_BATCH]
        nodes[:] = 1
        while nodes[0] < len(axes):
            for i in range(len(nodes)):
                node = np.uint64(nodes[i])
                nodes[i] = 2 * nodes[i] + (some[i, np.uint64(axes[node])] > thresholds[node])
        for i in range(len(nodes)):
            nodes[i] -= len(axes)


@kernel
def _scatter(leaves: Indices1, first: int, ends: Indices1, order: Indices1) -> None:
    """The last step of a counting sort of the rows by leaf."""
    for i, leaf in enumerate(leaves):
        order[ends[leaf]] = first + i
        ends[leaf] += 1


@kernel
def _pad(tree: Tree, ends: Indices1) -> None:
    for leaf, end in enumerate(ends):
        for lane in range(end, tree.starts[leaf + 1] * tree.panels.shape[2]):
            tree.order[lane] = tree.order[end - 1]


@kernel
def _split_subtree(
    points: FrozenWorking2, tree: Tree, keys: Floats1, moments: Floats2, root: int, n_levels: int
) -> None:
    n_leaves, width = len(tree.axes), tree.panels.shape[2]
    span = n_leaves  # leaves under a node of the current level
    while span * root >= 2 * n_leaves:
        span //= 2
    for level in range(n_levels):
        for node in range(root << level, (root + 1) << level):
            leaf = node * span - n_leaves
            first, middle = tree.starts[leaf] * width, tree.starts[leaf + span // 2] * width
            stop = min(tree.starts[leaf + span] * width, len(points))
            rows, node_keys = tree.order[first:stop], keys[first:stop]
            axis = _widest_axis(points, rows, moments)
            for i in range(len(rows)):
                node_keys[i] = points[rows[i], axis]
            _quickselect(node_keys, rows, middle - first)
            tree.axes[node], tree.thresholds[node] = axis, keys[middle]
        span //= 2


@inlined
def _widest_axis(points: Array, rows: Indices, moments: Floats) -> int:
    """Return the axis along which a sample of the rows varies most."""
    n_axes, n_samples = moments.shape[1], min(len(rows), 12 + len(rows) // 32, 64)
    for j in range(n_axes):
        moments[0, j] = moments[1, j] = 0.0
    origin, step = points[rows[0]], len(rows) // n_samples
    for sample in range(n_samples):
        point = points[rows[sample * step]]
        for j in range(n_axes):
            offset = np.float64(point[j]) - origin[j]
            moments[0, j] += offset
            moments[1, j] += offset * offset
    widest, widest_spread = 0, 0.0
    for j in range(n_axes):
        spread = moments[1, j] - moments[0, j] / n_samples * moments[0, j]
        if spread > widest_spread:
            widest, widest_spread = j, spread
    return widest


@helper
def _quickselect(keys: Floats, rows: Indices, rank: int) -> None:
    """Reorder so that no key before `rank` is above the key there, and none after it below."""
    first, stop, seed = 0, len(keys), len(keys)
    while stop - first > 1:
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF  # so that no input order is slow
        third = (stop - first) // 3
        i = first + ((seed * (stop - first - 2 * third)) >> 31)
        a, b, c = keys[i], keys[i + third], keys[i + 2 * third]
        pivot = max(min(a, b), min(max(a, b), c))
        split = first + _partition(keys[first:stop], rows[first:stop], pivot)
        if split == first:  # the pivot is the least key: move its copies instead
            above = np.nextafter(pivot, np.inf)
            split = first + _partition(keys[first:stop], rows[first:stop], above)
            if rank < split or split == first:
                return
        if rank < split:
            stop = split
        else:
            first = split


@inlined
def _partition(keys: Floats, rows: Indices, pivot: float) -> int:
    """Move the keys below `pivot` to the front and count them: Lomuto's scheme, branch-free."""
    front = np.uint64(0)
    for i in range(len(keys)):
        key, row = keys[i], rows[i]
        keys[i], rows[i] = keys[front], rows[front]
        keys[front], rows[front] = key, row
        front += np.uint64(key < pivot)
    return int(np.int64(front))


@kernel
def _fill_subtree(
    points: FrozenWorking2, values: FrozenWorking2, tree: Tree, root: int, n_levels: int
) -> None:
    """Pack the leaves under `root` and measure the boxes."""
    n_leaves, width = len(tree.axes), tree.panels.shape[2]
    for node in range(root << n_levels, (root + 1) << n_levels):
        first, stop = tree.starts[node - n_leaves], tree.starts[node - n_leaves + 1]
        for number in range(first, stop):
            pack_panel(values, tree.order, number * width, tree.panels[number])
        rows = tree.order[first * width : stop * width]
        lower, upper, min_row = tree.lower[node], tree.upper[node], len(points)
        lower[:], upper[:] = np.inf, -np.inf
        for row in rows:
            min_row = min(min_row, row)
            point = points[row]
            for j in range(len(lower)):
                lower[j], upper[j] = min(lower[j], point[j]), max(upper[j], point[j])
        tree.min_rows[node] = min_row
    for level in range(n_levels - 1, -1, -1):
        for node in range(root << level, (root + 1) << level):
            _enclose_children(tree, node)


@kernel
def _fill_top(tree: Tree, stop: int) -> None:
    for node in range(stop - 1, 0, -1):
        _enclose_children(tree, node)


@inlined
def _enclose_children(tree: Tree, node: int) -> None:
    left, right = 2 * node, 2 * node + 1
    for j in range(tree.lower.shape[1]):
        tree.lower[node, j] = min(tree.lower[left, j], tree.lower[right, j])
        tree.upper[node, j] = max(tree.upper[left, j], tree.upper[right, j])
    tree.min_rows[node] = min(tree.min_rows[left], tree.min_rows[right])
