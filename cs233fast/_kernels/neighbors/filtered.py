"""The float32 filter, for Euclidean and cosine distance: tiles that only ever discard.

A pair's *score* is the dot product of its sketches, less half the row's squared norm. The higher
the score, the nearer the row, so each query carries the least score that could still matter: its
floor. A tile whose scores are all below their floors never leaves the registers.
"""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core import simd
from cs233fast._core.arrays import Array, Floats, Indices
from cs233fast._core.jit import helper, implements, inlined, kernel, reordered
from cs233fast._core.target import SHORT, TALL, WIDTH32
from cs233fast._core.tile import Offsets, fused_products, integer_products
from cs233fast._kernels.metrics import COSINE, Metric, tolerance
from cs233fast._kernels.neighbors import sweep
from cs233fast._kernels.neighbors.best import Best
from cs233fast._kernels.neighbors.method import BlockSearch
from cs233fast._kernels.neighbors.shortlist import Shortlist, estimate, propose, settle
from cs233fast._kernels.neighbors.sketch import ABSOLUTE_SLACK, Sketcher, Sketches
from cs233fast._kernels.neighbors.tree import Tree, build_tree, locate

_PROJECTED_BOX_AXES = 32  # later axes are too narrow to keep a query from a box
_DECISION_COST = 6  # in estimates


class _Filter(NamedTuple):
    shortlist: Shortlist
    gain: float  # squared distance between sketches, per unit of sum
    slack: float
    quantised: bool
    patience: int  # estimates that a query may waste before it is given up
    row_margins: Array  # in the tree's order
    points: Array  # from here on, of the queries
    words: Array  # the last column holds their floors
    norms: Floats
    margins: Floats
    reaches: Floats  # per query: the squared distance to the farthest box that could matter
    n_wasted: Indices
    scores: Array


class FilteredTiles:
    block_rows = 192

    def __init__(self, X: Array, metric: Metric, sketcher: Sketcher, n_threads: int) -> None:
        self._X, self._metric, self._sketcher = X, metric, sketcher
        self._gain = sketcher.frame.scale**2 * (2 if metric.kind == COSINE else 1)
        sketches = sketcher(X, n_threads)
        n_axes = min(sketcher.n_axes, _PROJECTED_BOX_AXES) if sketcher.projects else X.shape[1]
        self._tree = build_tree(sketches.points, n_axes, sketches.words, WIDTH32, 192, n_threads)
        self._row_margins = self._margins(sketches)[self._tree.order]

    def prepare(self, queries: Array, n_threads: int) -> tuple[Indices, BlockSearch]:
        sketches = self._sketcher(queries, n_threads)
        margins = self._margins(sketches)
        homes, order = locate(self._tree, sketches.points, n_threads)

        def search(places: Indices, block: Floats, best: Best) -> Array:
            # A plainer method takes about as long as estimating one row in twelve.
            patience = len(self._X) // 12 + 32 * best.sums.shape[1] + 512
            scorer = _Filter(
                Shortlist.start(self._metric, self._X, block, best),
                self._gain,
                self._sketcher.slack,
                self._sketcher.quantises,
                patience,
                self._row_margins,
                sketches.points[places],
                sketches.words[places],
                sketches.norms[places],
                margins[places],
                np.empty(len(block)),
                np.zeros(len(block), np.int64),
                np.empty((TALL, WIDTH32), np.float32),
            )
            _settle_all(scorer)
            sweep.sweep(scorer, self._tree, homes[places], 1)
            given_up = scorer.reaches < 0
            _settle_all(scorer)
            return given_up

        return order, search

    def _margins(self, sketches: Sketches) -> Floats:
        """Return each row's part of the gap between a pair's lower and upper bound."""
        bounded = sketches.faithful & (not self._sketcher.projects)
        return np.where(bounded, 2 * self._sketcher.slack * sketches.norms, np.inf)


@kernel
def _settle_all(scorer: _Filter) -> None:
    for query in range(len(scorer.norms)):
        settle(scorer.shortlist, query)
        _set_limits(scorer, query)


@inlined
def _set_limits(scorer: _Filter, query: int) -> None:
    """Turn the query's ceiling into its floor and reach, or give it up."""
    shortlist, slack, norm = scorer.shortlist, scorer.slack, scorer.norms[query]
    ceiling = shortlist.ceilings[query]
    limit = scorer.gain * (ceiling + tolerance(shortlist.metric, shortlist.X.shape[1], ceiling))
    floor = 0.5 * ((1.0 - slack) * norm - limit - ABSOLUTE_SLACK)
    reach = (1.0 + slack) * math.sqrt(limit + ABSOLUTE_SLACK) + 2.0 * slack * math.sqrt(norm)
    given_up = (
        scorer.n_wasted[query] + _DECISION_COST * shortlist.n_rejected[query] > scorer.patience
    )
    scorer.words[query, -1] = math.inf if given_up else floor
    scorer.reaches[query] = -1.0 if given_up else reach * reach


@implements(sweep.can_reach, _Filter)
def _can_reach(scorer: _Filter, tree: Tree, query: int, node: int) -> bool:
    gap = _squared_gap(scorer.points[query], tree.lower[node], tree.upper[node])
    return bool(gap <= scorer.reaches[query])


@reordered
def _squared_gap(point: Array, lower: Array, upper: Array) -> np.float32:
    total = np.float32(0.0)
    for j in range(len(lower)):
        gap = point[j] - min(max(point[j], lower[j]), upper[j])
        total += gap * gap
    return total


@implements(sweep.visit, _Filter)
def _visit(scorer: _Filter, tree: Tree, queries: Indices, leaf: int) -> None:
    words, scores = scorer.words, scorer.scores
    stop = tree.starts[leaf + 1]
    for top in range(0, len(queries), TALL):
        group, number = queries[top : top + TALL], tree.starts[leaf]
        while number < stop:
            number = _next_hit(words, group, tree.panels, number, stop, scorer.quantised, scores)
            if number == stop:
                break
            for place in range(len(group)):
                query = group[place]
                floor = simd.splat(words[query, -1])
                lanes = simd.lanes_at_most(floor, simd.line(scores, place, scores))
                if lanes:
                    _take_lanes(scorer, tree.order, query, scores[place], number * WIDTH32, lanes)
            number += 1


@helper
def _next_hit(
    words: Array,
    group: Indices,
    panels: Array,
    first: int,
    stop: int,
    quantised: bool,
    scores: Array,
) -> int:
    """Return the first panel in which a score reaches its floor, and store its scores."""
    if len(group) > SHORT:
        tall = simd.offsets_of(group, 0, len(group), words.shape[1], TALL)
        return _filter_panels(words, tall, panels, first, stop, quantised, scores)
    short = simd.offsets_of(group, 0, len(group), words.shape[1], SHORT)
    return _filter_panels(words, short, panels, first, stop, quantised, scores)


@inlined
def _filter_panels(
    words: Array,
    offsets: Offsets,
    panels: Array,
    first: int,
    stop: int,
    quantised: bool,
    scores: Array,
) -> int:
    last = words.shape[1] - 1
    for number in range(first, stop):
        panel = panels[number]
        if quantised:
            tile = integer_products(words, offsets, panel, last - 1)
            tile = simd.multiply(tile, simd.line(panel, last - 1, words))
            units = simd.column(words, offsets, last - 1)
            tile = simd.multiply_add(tile, units, simd.line(panel, last, words))
        else:
            seeds = simd.repeat(simd.line(panel, last, words), offsets)
            tile = fused_products(words, offsets, panel, 0, last, seeds)
        if simd.any_reaches(tile, simd.column(words, offsets, last)):
            simd.store(scores, 0, WIDTH32, tile)
            return number
    return stop


@inlined
def _take_lanes(
    scorer: _Filter, order: Indices, query: int, scores: Array, first: int, lanes: int
) -> None:
    shortlist = scorer.shortlist
    base, per_gain = (1.0 - scorer.slack) * scorer.norms[query], 1.0 / scorer.gain
    while lanes:
        lane = simd.lowest_lane(lanes)
        lanes &= lanes - 1
        if first + lane >= len(order):
            break
        bound = base - 2.0 * scores[lane]
        low = (bound - ABSOLUTE_SLACK) * per_gain
        margin = scorer.margins[query] + scorer.row_margins[first + lane] + ABSOLUTE_SLACK
        high = (bound + margin) * per_gain
        low -= tolerance(shortlist.metric, shortlist.X.shape[1], low)
        high += tolerance(shortlist.metric, shortlist.X.shape[1], high)
        if low > shortlist.ceilings[query]:
            continue
        row = order[first + lane]
        if high >= shortlist.ceilings[query]:  # too wide to tell: look at the row itself
            low, high = estimate(shortlist, query, row)
            if low > shortlist.ceilings[query]:
                scorer.n_wasted[query] += 1
                continue
        propose(shortlist, query, row, low, high)
    _set_limits(scorer, query)
