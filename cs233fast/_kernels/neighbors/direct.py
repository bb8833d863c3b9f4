"""Two methods that run the deciding formula on every row of each leaf that they cannot prune.

`KdTree` is the depth-first search of Friedman, Bentley and Finkel, one query at a time. It is best
in few columns, where boxes prune nearly everything. `DirectTiles` takes blocks of queries through
`traversal`. It serves the metrics that have no filter, and the queries that the filter leaves.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import declare, implements, inlined, kernel
from cs233fast._core.compile.target import SHORT, WIDTH64
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    Indices,
    Indices1,
    aligned_empty,
)
from cs233fast._core.data.selection import precedes
from cs233fast._core.data.tables import Dense, Table
from cs233fast._core.parallel.blocks import checkpoint
from cs233fast._core.simd import lanes_at_most, line, lowest_lane, splat
from cs233fast._kernels.distance import metrics
from cs233fast._kernels.distance.metrics import Metric, rdist_to_box
from cs233fast._kernels.distance.vectorised import deciding_tile, deciding_tiles
from cs233fast._kernels.neighbors import traversal
from cs233fast._kernels.neighbors.heaps import Heaps, push, would_enter
from cs233fast._kernels.neighbors.method import CALL_WORK, BlockSearch, Method, in_float64
from cs233fast._kernels.neighbors.tree import Tree, build_tree, locate

_STACK_SIZE = 64
_RUN_PANELS = 16  # measured before any is pushed, with their rdists in the L1 cache
_FEWEST_WORTH_SORTING = 256  # queries; fewer would share no leaves in the cache


class KdTree(Method):
    block_rows = 2048

    def __init__(self, X: Array, metric: Metric, n_threads: int) -> None:
        self._metric = metric
        self._tree = build_tree(X, X.shape[1], X, WIDTH64, 24, n_threads)
        self._budget = CALL_WORK // (64 * WIDTH64 * X.shape[1] * metric.cost)  # of panels

    def prepare(self, batch: Table, n_threads: int) -> tuple[Indices, BlockSearch]:
        queries = batch.dense()
        search = partial(self._search, queries)
        if len(queries) < _FEWEST_WORTH_SORTING:
            return np.arange(len(queries), dtype=np.int64), search
        return locate(self._tree, queries, n_threads)[1], search

    def _search(self, batch: Array, indices: Indices, heaps: Heaps) -> None:
        queries = in_float64(batch, indices)
        scratch = np.empty(_STACK_SIZE, np.int64), np.empty(_STACK_SIZE), np.empty((1, WIDTH64))
        metric, tree, n_done = self._metric, self._tree, 0
        while n_done < len(queries):
            checkpoint()
            n_done = _depth_first(metric, tree, queries, heaps, *scratch, n_done, self._budget)


@kernel
def _depth_first(
    metric: Metric,
    tree: Tree,
    queries: Floats2,
    heaps: Heaps,
    nodes: Indices1,
    bounds: Floats1,
    rdists: Floats2,
    first: int,
    panel_budget: int,
) -> int:
    """Search queries from `first` on until the budget is spent. Return the next to search.

    `nodes` is the stack, and `bounds` holds the rdist to each of their boxes.
    """
    n_leaves, n_features = len(tree.axes), queries.shape[1]
    for query in range(first, len(queries)):
        point, nodes[0], bounds[0], size = queries[query], 1, 0.0, 1
        while size:
            size -= 1
            node = nodes[size]
            if not would_enter(heaps, query, bounds[size], tree.min_rows[node]):
                continue
            if node < n_leaves:  # stack the children, with the nearer on top
                left, right = 2 * node, 2 * node + 1
                to_left = rdist_to_box(metric, point, tree.lower[left], tree.upper[left])
                to_right = rdist_to_box(metric, point, tree.lower[right], tree.upper[right])
                swap = precedes(to_left, tree.min_rows[left], to_right, tree.min_rows[right], True)
                nodes[size + swap], bounds[size + swap] = left, to_left
                nodes[size + 1 - swap], bounds[size + 1 - swap] = right, to_right
                size += 2
                continue
            for number in range(tree.starts[node - n_leaves], tree.starts[node - n_leaves + 1]):
                panel = tree.panels[number]
                offsets = (query * n_features,)
                deciding_tile(metric, queries, offsets, panel, heaps.rdists, rdists, 0)
                _push_all(heaps, query, rdists[0], tree.order[number * WIDTH64 :][:WIDTH64])
                panel_budget -= 1
        if panel_budget <= 0:
            return query + 1
    return len(queries)


class Direct(NamedTuple):
    """The scorer that runs the deciding formula on whole tiles."""

    metric: Metric
    queries: Floats2
    heaps: Heaps
    query_norms: Floats1  # for cosine only
    row_norms: Floats1
    rdists: Floats2

    @classmethod
    def start(
        cls,
        metric: Metric,
        row_norms: Floats,
        norms: Floats,
        indices: Indices,
        queries: Floats,
        heaps: Heaps,
    ) -> "Direct":
        """Return the scorer of queries whose `cosine_norms` are at `indices` in `norms`."""
        query_norms = norms[indices] if metric.on_unit_rows else norms
        rdists = aligned_empty((SHORT, _RUN_PANELS * WIDTH64), np.float64)
        return cls(metric, queries, heaps, query_norms, row_norms, rdists)


declare(traversal.traverse_leaves, {traversal.SCORER: Direct})


def cosine_norms(X: Array, metric: Metric, n_threads: int) -> Floats:
    """Return the rows' squared norms if the metric needs them, else nothing."""
    return Dense(X).squared_norms(n_threads) if metric.on_unit_rows else np.empty(0)


class DirectTiles(Method):
    block_rows = 96

    def __init__(self, X: Array, metric: Metric, n_threads: int) -> None:
        self._metric = metric
        self._tree = build_tree(X, X.shape[1], X, WIDTH64, 96, n_threads)
        self._norms = cosine_norms(X, metric, n_threads)

    def prepare(self, batch: Table, n_threads: int) -> tuple[Indices, BlockSearch]:
        queries = batch.dense()
        leaves, order = locate(self._tree, queries, n_threads)
        norms = cosine_norms(queries, self._metric, n_threads)

        def search(indices: Indices, heaps: Heaps) -> None:
            block = in_float64(queries, indices)
            scorer = Direct.start(self._metric, self._norms, norms, indices, block, heaps)
            traversal.traverse(scorer, self._tree, leaves[indices], 2 * self._metric.cost)

        return order, search


@implements(traversal.flush, Direct)
def _flush(scorer: Direct, query: int) -> None:
    """It keeps no candidates."""


@implements(traversal.needs_visit, Direct)
def _needs_visit(scorer: Direct, tree: Tree, query: int, node: int) -> bool:
    bound = 0.0
    if scorer.metric.minkowski:
        bound = rdist_to_box(
            scorer.metric, scorer.queries[query], tree.lower[node], tree.upper[node]
        )
    return would_enter(scorer.heaps, query, bound, tree.min_rows[node])


@implements(traversal.visit, Direct)
def _visit(
    scorer: Direct, queries: Indices, panels: Array, order: Indices, first: int, stop: int
) -> None:
    metric, heaps, n_panels = scorer.metric, scorer.heaps, scorer.rdists.shape[1] // WIDTH64
    for top in range(0, len(queries), SHORT):
        for left in range(first, stop, n_panels):
            some = panels[left : min(left + n_panels, stop)]
            rows = order[left * WIDTH64 : (left + len(some)) * WIDTH64]
            deciding_tiles(metric, scorer.queries, queries, top, some, heaps.rdists, scorer.rdists)
            for i, query in enumerate(queries[top : top + SHORT]):
                rdists = scorer.rdists[i]
                for lane in range(len(rows) if metric.on_unit_rows else 0):
                    aa, bb = scorer.query_norms[query], scorer.row_norms[rows[lane]]
                    rdists[lane] = metrics.cosine_distance(rdists[lane], aa, bb)
                _push_all(heaps, query, rdists, rows)


@inlined
def _push_all(heaps: Heaps, query: int, rdists: Floats, rows: Indices) -> None:
    """Compare a line of rdists with the heap's top at once, and push those that may enter."""
    for number in range(-(-len(rows) // WIDTH64)):
        lanes = lanes_at_most(line(rdists, number, rdists), splat(heaps.rdists[query, 0]))
        while lanes:
            i = number * WIDTH64 + lowest_lane(lanes)
            lanes &= lanes - 1
            if i < len(rows):
                push(heaps, query, rdists[i], rows[i])
