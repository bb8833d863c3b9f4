"""A k-d partition whose leaves are runs of panels. Every indexed method stands on it.

Nodes are numbered as in a heap: the root is 1 and the children of i are 2i and 2i + 1. The splits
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

_SUBTREE_ROWS = 1 << 14  # a subtree of this size is built in one go, while it is in the cache
_BLOCK_VALUES = 1 << 18
_SAMPLED_PER_LEAF = 4
_DESCENDING = 64  # points at a time, so that none waits for its last step


class Tree(NamedTuple):
    order: Indices1  # the training row in each lane of each panel
    panels: Working3
    starts: Indices1  # each leaf's first panel, and then the number of panels
    axes: Indices1  # per inner node
    cuts: Floats1
    lower: Working2  # per node: the corners of its box
    upper: Working2
    first_rows: Indices1  # per node: its lowest training row, to settle ties without a visit

    @classmethod
    def unfilled(
        cls, order: Indices, starts: Indices, points: Array, n_axes: int, cargo: Array, width: int
    ) -> "Tree":
        n_leaves = len(starts) - 1
        panels = aligned_empty((starts[-1], cargo.shape[1], width), cargo.dtype)
        axes, cuts = np.zeros(n_leaves, np.int64), np.zeros(n_leaves)
        lower, upper = np.zeros((2, 2 * n_leaves, n_axes), points.dtype)
        first_rows = np.zeros(2 * n_leaves, np.int64)
        return cls(order, panels, starts, axes, cuts, lower, upper, first_rows)


def build_tree(
    points: Array, n_axes: int, cargo: Array, width: int, leaf_rows: int, n_threads: int
) -> Tree:
    """Partition points on their first `n_axes` columns, into leaves of at least `leaf_rows`.

    The panels hold the matching rows of `cargo`, `width` to a panel.
    """
    points, cargo, n_rows = frozen(points), frozen(cargo), len(cargo)
    n_panels = -(-n_rows // width)
    n_levels = max(n_panels // max(leaf_rows // width, 1), 1).bit_length() - 1
    starts = np.arange(2**n_levels + 1, dtype=np.int64) * n_panels >> n_levels
    tree = Tree.unfilled(np.arange(n_rows, dtype=np.int64), starts, points, n_axes, cargo, width)
    keys = np.empty(n_rows)

    def split(node: int) -> None:
        _split_subtree(points, tree, keys, np.empty((2, n_axes)), node, 1)

    def finish(node: int) -> None:
        _split_subtree(points, tree, keys, np.empty((2, n_axes)), node, n_levels - level)
        _fill_subtree(points, cargo, tree, node, n_levels - level)

    level = min(_levels_above_the_cache(cargo), n_levels)
    for above in range(level):
        run_blocks(split, range(1 << above, 2 << above), n_threads)
    run_blocks(finish, range(1 << level, 2 << level), n_threads)
    _fill_top(tree, 1 << level)
    return tree


def sampled_tree(X: Array, width: int, leaf_rows: int, n_threads: int) -> Tree:
    """Partition X at the cuts of a sample, which is several times faster than at its own.

    The leaves are uneven and may be empty. Each is padded to whole panels with a row of its own.
    """
    n_levels = max(len(X) // leaf_rows, 1).bit_length() - 1
    sample = X.take(sample_rows(len(X), _SAMPLED_PER_LEAF << n_levels), 0)
    nothing = np.empty((len(sample), 0), X.dtype)  # only the cuts are wanted
    guide = build_tree(sample, X.shape[1], nothing, 1, len(sample) >> n_levels, n_threads)
    homes, blocks = np.empty(len(X), np.int64), even_blocks(len(X), max(len(X) // 16, 1 << 16))
    counts = np.zeros((len(blocks), len(guide.axes)), np.int64)

    def count(number: int) -> None:
        for piece in row_blocks(blocks[number].stop - blocks[number].start, 4 * _BLOCK_VALUES):
            checkpoint()
            found = homes[blocks[number]][piece]
            _descend(guide.axes, guide.cuts, X[blocks[number]][piece], found)
            counts[number] += np.bincount(found, minlength=len(guide.axes))

    def deal(number: int) -> None:
        _deal(homes[blocks[number]], blocks[number].start, ends[number], tree.order)

    run_blocks(count, range(len(blocks)), n_threads)
    starts = np.append(0, np.cumsum(-(-counts.sum(axis=0) // width)))
    tree = Tree.unfilled(np.empty(starts[-1] * width, np.int64), starts, X, X.shape[1], X, width)
    ends = starts[:-1] * width + (counts.cumsum(axis=0) - counts)
    run_blocks(deal, range(len(blocks)), n_threads)
    _pad(tree, ends[-1])
    level = min(_levels_above_the_cache(X), n_levels)
    run_blocks(
        lambda node: _fill_subtree(X, X, tree, node, n_levels - level),
        range(1 << level, 2 << level),
        n_threads,
    )
    _fill_top(tree, 1 << level)
    return tree._replace(axes=guide.axes, cuts=guide.cuts)


def _levels_above_the_cache(cargo: Array) -> int:
    most_rows = max(min(_SUBTREE_ROWS, 4 * _BLOCK_VALUES // max(cargo.shape[1], 1)), 1)
    return ((len(cargo) - 1) // most_rows).bit_length()


def locate(tree: Tree, points: Array, n_threads: int) -> tuple[Indices, Indices]:
    """Return each point's leaf, and an order of the points that keeps close ones together."""
    homes = _homes(tree, frozen(points), n_threads)
    short = len(tree.axes) <= 1 << 16  # NumPy has a radix sort for 16-bit keys
    return homes, np.argsort(homes.astype(np.uint16) if short else homes, kind="stable")


def _homes(tree: Tree, points: Array, n_threads: int) -> Indices:
    homes = np.empty(len(points), np.int64)
    run_blocks(
        lambda rows: _descend(tree.axes, tree.cuts, points[rows], homes[rows]),
        row_blocks(len(points), _SUBTREE_ROWS),
        n_threads,
    )
    return homes


@kernel
def _descend(axes: Indices1, cuts: Floats1, points: FrozenWorking2, homes: Indices1) -> None:
    for first in range(0, len(points), _DESCENDING):
        some, nodes = points[first : first + _DESCENDING], homes[first : first + _DESCENDING]
        nodes[:] = 1
        while nodes[0] < len(axes):
            for i in range(len(nodes)):
                node = np.uint64(nodes[i])
                nodes[i] = 2 * nodes[i] + (some[i, np.uint64(axes[node])] > cuts[node])
        for i in range(len(nodes)):
            nodes[i] -= len(axes)


@kernel
def _deal(homes: Indices1, first: int, ends: Indices1, order: Indices1) -> None:
    for i, leaf in enumerate(homes):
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
            for place in range(len(rows)):
                node_keys[place] = points[rows[place], axis]
            _select(node_keys, rows, middle - first)
            tree.axes[node], tree.cuts[node] = axis, keys[middle]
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
def _select(keys: Floats, rows: Indices, rank: int) -> None:
    """Reorder so that no key before `rank` is above the key there, and none after it below."""
    first, stop, seed = 0, len(keys), len(keys)
    while stop - first > 1:
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF  # so that no input order is slow
        third = (stop - first) // 3
        place = first + ((seed * (stop - first - 2 * third)) >> 31)
        a, b, c = keys[place], keys[place + third], keys[place + 2 * third]
        pivot = max(min(a, b), min(max(a, b), c))
        split = first + _move_forward(keys[first:stop], rows[first:stop], pivot)
        if split == first:  # the pivot is the least key: move its copies instead
            above = np.nextafter(pivot, np.inf)
            split = first + _move_forward(keys[first:stop], rows[first:stop], above)
            if rank < split or split == first:
                return
        if rank < split:
            stop = split
        else:
            first = split


@inlined
def _move_forward(keys: Floats, rows: Indices, pivot: float) -> int:
    """Move the keys below `pivot` to the front and count them, with no branch to mispredict."""
    front = np.uint64(0)
    for place in range(len(keys)):
        key, row = keys[place], rows[place]
        keys[place], rows[place] = keys[front], rows[front]
        keys[front], rows[front] = key, row
        front += np.uint64(key < pivot)
    return int(np.int64(front))


@kernel
def _fill_subtree(
    points: FrozenWorking2, cargo: FrozenWorking2, tree: Tree, root: int, n_levels: int
) -> None:
    """Pack the leaves under `root` and measure the boxes."""
    n_leaves, width = len(tree.axes), tree.panels.shape[2]
    for node in range(root << n_levels, (root + 1) << n_levels):
        first, stop = tree.starts[node - n_leaves], tree.starts[node - n_leaves + 1]
        for number in range(first, stop):
            pack_panel(cargo, tree.order, number * width, tree.panels[number])
        rows = tree.order[first * width : stop * width]
        lower, upper, first_row = tree.lower[node], tree.upper[node], len(points)
        lower[:], upper[:] = np.inf, -np.inf
        for row in rows:
            first_row = min(first_row, row)
            point = points[row]
            for j in range(len(lower)):
                lower[j], upper[j] = min(lower[j], point[j]), max(upper[j], point[j])
        tree.first_rows[node] = first_row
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
    tree.first_rows[node] = min(tree.first_rows[left], tree.first_rows[right])
