"""The methods that run the deciding formula on every row they meet, a panel at a time.

`KdTree` walks one query at a time, which pays while few columns let boxes exclude nearly
everything. `DirectTiles` sweeps blocks of queries. It serves the metrics that have no filter, and
the queries that defeat the filter.
"""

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
from cs233fast._core.parallel.blocks import checkpoint, row_blocks, run_blocks
from cs233fast._core.simd import (
    lanes_at_most,
    line,
    lowest_lane,
    splat,
)
from cs233fast._kernels.distance import metrics
from cs233fast._kernels.distance.metrics import COSINE, POWERS, Metric
from cs233fast._kernels.neighbors.best import Best, offer, precedes, would_enter
from cs233fast._kernels.neighbors.method import CALL_WORK, BlockSearch
from cs233fast._kernels.neighbors.scorer import SCORER, can_reach, conclude, visit
from cs233fast._kernels.neighbors.sweep import sweep, sweep_leaves
from cs233fast._kernels.neighbors.tree import Tree, build_tree, locate

_DEEPEST_TREE = 64
_RUN_PANELS = 16  # scored before any is offered, with their sums in the L1 cache
_FEWEST_WORTH_SORTING = 256  # queries; fewer would share no leaves in the cache


class KdTree:
    block_rows = 2048

    def __init__(self, X: Array, metric: Metric, n_threads: int) -> None:
        self._metric = metric
        self._tree = build_tree(X, X.shape[1], X, WIDTH64, 24, n_threads)
        work_per_panel = 64 * WIDTH64 * X.shape[1] * metrics.work_per_term(metric)
        self._budget = CALL_WORK // work_per_panel

    def prepare(self, queries: Array, n_threads: int) -> tuple[Indices, BlockSearch]:
        if len(queries) < _FEWEST_WORTH_SORTING:
            return np.arange(len(queries), dtype=np.int64), self._search
        return locate(self._tree, queries, n_threads)[1], self._search

    def _search(self, _: Indices, queries: Floats, best: Best) -> None:
        stack = np.empty(_DEEPEST_TREE, np.int64), np.empty(_DEEPEST_TREE)
        sums, budget, n_done = np.empty((1, WIDTH64)), self._budget, 0
        while n_done < len(queries):
            checkpoint()
            n_done = _walk(self._metric, self._tree, queries, best, *stack, sums, n_done, budget)


@kernel
def _walk(
    metric: Metric,
    tree: Tree,
    queries: Floats2,
    best: Best,
    nodes: Indices1,
    bounds: Floats1,
    sums: Floats2,
    first: int,
    panel_budget: int,
) -> int:
    """Search queries from `first` on until the budget is spent. Return the next to search."""
    n_leaves, depth = len(tree.axes), queries.shape[1]
    for query in range(first, len(queries)):
        nodes[0], bounds[0], height = 1, 0.0, 1
        while height:
            height -= 1
            node = nodes[height]
            if not would_enter(best, query, bounds[height], tree.first_rows[node]):
                continue
            if node < n_leaves:
                left, right = 2 * node, 2 * node + 1
                to_left = _sum_to_box(metric, queries[query], tree.lower[left], tree.upper[left])
                to_right = _sum_to_box(metric, queries[query], tree.lower[right], tree.upper[right])
                on_top = precedes(to_left, tree.first_rows[left], to_right, tree.first_rows[right])
                nodes[height + on_top], bounds[height + on_top] = left, to_left
                nodes[height + 1 - on_top], bounds[height + 1 - on_top] = right, to_right
                height += 2
                continue
            for number in range(tree.starts[node - n_leaves], tree.starts[node - n_leaves + 1]):
                panel = tree.panels[number]
                metrics.deciding_tile(metric, queries, (query * depth,), panel, sums, 0)
                _offer_lines(best, query, sums[0], tree.order[number * WIDTH64 :][:WIDTH64])
                panel_budget -= 1
        if panel_budget <= 0:
            return query + 1
    return len(queries)


class Direct(NamedTuple):
    metric: Metric
    queries: Floats2
    best: Best
    query_norms: Floats1  # for cosine only
    row_norms: Floats1
    sums: Floats2

    @classmethod
    def start(
        cls,
        metric: Metric,
        row_norms: Floats,
        norms: Floats,
        places: Indices,
        queries: Floats,
        best: Best,
    ) -> "Direct":
        """Return the scorer of queries whose `cosine_norms` are at `places` in `norms`."""
        query_norms = norms[places] if metric.kind == COSINE else norms
        sums = aligned_empty((SHORT, _RUN_PANELS * WIDTH64), np.float64)
        return cls(metric, queries, best, query_norms, row_norms, sums)


declare(sweep_leaves, {SCORER: Direct})


def cosine_norms(X: Array, metric: Metric, n_threads: int) -> Floats:
    """Return the rows' squared norms if the metric needs them, else nothing."""
    norms = np.empty(len(X) if metric.kind == COSINE else 0)
    blocks = row_blocks(len(norms), (1 << 20) // X.shape[1])
    run_blocks(lambda rows: metrics.squared_norms(X[rows], norms[rows]), blocks, n_threads)
    return norms


class DirectTiles:
    block_rows = 96

    def __init__(self, X: Array, metric: Metric, n_threads: int) -> None:
        self._metric = metric
        self._tree = build_tree(X, X.shape[1], X, WIDTH64, 96, n_threads)
        self._norms = cosine_norms(X, metric, n_threads)

    def prepare(self, queries: Array, n_threads: int) -> tuple[Indices, BlockSearch]:
        homes, order = locate(self._tree, queries, n_threads)
        norms = cosine_norms(queries, self._metric, n_threads)

        def search(places: Indices, block: Floats, best: Best) -> None:
            scorer = Direct.start(self._metric, self._norms, norms, places, block, best)
            sweep(scorer, self._tree, homes[places], 2 * metrics.work_per_term(self._metric))

        return order, search


@implements(conclude, Direct)
def _conclude(scorer: Direct, query: int) -> None:
    """Nothing is ever held back."""


@implements(can_reach, Direct)
def _can_reach(scorer: Direct, tree: Tree, query: int, node: int) -> bool:
    bound = 0.0
    if scorer.metric.kind != COSINE:
        point = scorer.queries[query]
        bound = _sum_to_box(scorer.metric, point, tree.lower[node], tree.upper[node])
    return would_enter(scorer.best, query, bound, tree.first_rows[node])


@implements(visit, Direct)
def _visit(
    scorer: Direct, queries: Indices, panels: Array, order: Indices, first: int, stop: int
) -> None:
    metric, best, n_panels = scorer.metric, scorer.best, scorer.sums.shape[1] // WIDTH64
    for top in range(0, len(queries), SHORT):
        for left in range(first, stop, n_panels):
            some = panels[left : min(left + n_panels, stop)]
            rows = order[left * WIDTH64 : (left + len(some)) * WIDTH64]
            metrics.deciding_tiles(metric, scorer.queries, queries, top, some, scorer.sums)
            for place, query in enumerate(queries[top : top + SHORT]):
                sums = scorer.sums[place]
                for lane in range(len(rows) if metric.kind == COSINE else 0):
                    aa, bb = scorer.query_norms[query], scorer.row_norms[rows[lane]]
                    sums[lane] = metrics.cosine_sum(sums[lane], aa, bb)
                _offer_lines(best, query, sums, rows)


@inlined
def _sum_to_box(metric: Metric, point: Floats, lower: Array, upper: Array) -> float:
    """Run the deciding formula to the box's nearest point.

    Rounding is monotonic, so no row inside has a smaller sum, and the bound needs no slack.
    """
    total = 0.0
    for j in range(len(point)):
        nearest = min(max(point[j], lower[j]), upper[j])
        total = metrics.add_term(metric, total, point[j] - nearest)
    if metric.kind == POWERS:  # pow is not promised to be monotonic in its last bit
        total = max(total - metrics.tolerance(metric, len(point), min(total, 1e308)), 0.0)
    return total


@inlined
def _offer_lines(best: Best, query: int, sums: Floats, rows: Indices) -> None:
    for number in range(-(-len(rows) // WIDTH64)):
        lanes = lanes_at_most(line(sums, number, sums), splat(best.sums[query, 0]))
        while lanes:
            place = number * WIDTH64 + lowest_lane(lanes)
            lanes &= lanes - 1
            if place < len(rows):
                offer(best, query, sums[place], rows[place])
