"""The float32 filter, for Euclidean and cosine distance: tiles that only ever discard.

A pair's *score* is the dot product of its sketches, less half the row's squared norm. The higher
the score, the nearer the row, so each query carries the least score that could still matter: its
floor. A tile whose scores are all below their floors never leaves the registers.
"""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import declare, helper, implements, inlined, kernel, reordered
from cs233fast._core.compile.target import SHORT, TALL, VECTORS_PER_LINE, WIDTH32
from cs233fast._core.data.arrays import WORKING, Array, Floats, Floats1, Indices, Indices1, Singles2
from cs233fast._core.simd.tile import Offsets, sketch_scores
from cs233fast._kernels.distance.metrics import COSINE, SQUARES, Metric, tolerance
from cs233fast._kernels.neighbors.best import Best
from cs233fast._kernels.neighbors.method import BlockSearch
from cs233fast._kernels.neighbors.scorer import SCORER, can_reach, conclude, visit
from cs233fast._kernels.neighbors.shortlist import Shortlist, estimate, propose, settle
from cs233fast._kernels.neighbors.sketch import ABSOLUTE_SLACK, MOST_COLUMNS, Sketcher, Sketches
from cs233fast._kernels.neighbors.sweep import sweep, sweep_leaves
from cs233fast._kernels.neighbors.tree import Tree, build_tree, locate

_PROJECTED_BOX_AXES = 32  # later axes are too narrow to keep a query from a box
_DECISION_COST = 6  # in estimates


class Filter(NamedTuple):
    shortlist: Shortlist
    gain: float  # squared distance between sketches, per unit of sum
    slack: float
    quantised: bool
    patience: int  # estimates that a query may waste before it is given up
    row_margins: Floats1
    points: Singles2  # from here on, of the queries
    words: Singles2  # the last column holds their floors
    norms: Floats1
    margins: Floats1
    reaches: Floats1  # per query: the squared distance to the farthest box that could matter
    n_wasted: Indices1
    scores: Singles2

    @classmethod
    def start(
        cls,
        shortlist: Shortlist,
        sketcher: Sketcher,
        row_margins: Floats,
        sketches: Sketches,
        places: Indices,
        patience: int = 1 << 62,
    ) -> "Filter":
        """Return the scorer of the queries at `places` in `sketches`."""
        gain = sketcher.frame.scale**2 * (2 if sketcher.frame.to_unit else 1)
        settings = gain, sketcher.slack, sketcher.quantises, patience, row_margins
        points, words, norms, margins = (array.take(places, 0) for array in sketches)
        reaches, n_wasted = np.empty(len(places)), np.zeros(len(places), np.int64)
        scores = np.empty((TALL, WIDTH32), np.float32)
        scorer = cls(shortlist, *settings, points, words, norms, margins, reaches, n_wasted, scores)
        _conclude_all(scorer)  # sets the first limits
        return scorer


declare(sweep_leaves, {SCORER: Filter, WORKING: np.float32})


def has_filter(metric: Metric, n_columns: int) -> bool:
    return metric.kind in (SQUARES, COSINE) and n_columns <= MOST_COLUMNS


class FilteredTiles:
    block_rows = 192

    def __init__(self, X: Array, metric: Metric, sketcher: Sketcher, n_threads: int) -> None:
        self._X, self._metric, self._sketcher = X, metric, sketcher
        sketches = sketcher(X, n_threads)
        n_axes = min(sketcher.n_axes, _PROJECTED_BOX_AXES) if sketcher.projects else X.shape[1]
        self._tree = build_tree(sketches.points, n_axes, sketches.words, WIDTH32, 192, n_threads)
        self._margins = sketches.margins

    def prepare(self, queries: Array, n_threads: int) -> tuple[Indices, BlockSearch]:
        sketches = self._sketcher(queries, n_threads)
        homes, order = locate(self._tree, sketches.points, n_threads)

        def search(places: Indices, block: Floats, best: Best) -> Array:
            # A plainer method takes about as long as estimating one row in twelve.
            patience = len(self._X) // 12 + 32 * best.sums.shape[1] + 512
            shortlist = Shortlist.start(self._metric, self._X, block, best)
            scorer = Filter.start(
                shortlist, self._sketcher, self._margins, sketches, places, patience
            )
            sweep(scorer, self._tree, homes[places], 1)
            given_up = scorer.reaches < 0
            _conclude_all(scorer)
            return given_up

        return order, search


@kernel
def _conclude_all(scorer: Filter) -> None:
    for query in range(len(scorer.norms)):
        conclude(scorer, query)
        _set_limits(scorer, query)


@implements(conclude, Filter)
def _conclude(scorer: Filter, query: int) -> None:
    if scorer.shortlist.counts[query]:
        settle(scorer.shortlist, query)
        _set_limits(scorer, query)


@inlined
def _limit(scorer: Filter, query: int) -> float:
    """Return the query's ceiling as a squared distance between sketches.

    Under cosine, only the tolerance covers the rounding of the unit vectors: the slack does not.
    """
    shortlist, ceiling = scorer.shortlist, scorer.shortlist.ceilings[query]
    return float(
        scorer.gain * (ceiling + tolerance(shortlist.metric, shortlist.X.shape[1], ceiling))
    )


@inlined
def _base(scorer: Filter, query: int) -> float:
    """Return what, less twice a score, bounds the squared distance between sketches."""
    return float((1.0 - scorer.slack) * scorer.norms[query])


@inlined
def _floor(scorer: Filter, query: int, limit: float) -> float:
    return 0.5 * (_base(scorer, query) - limit - ABSOLUTE_SLACK)


@inlined
def _interval(scorer: Filter, query: int, row: int, bound: float) -> tuple[float, float]:
    """Return an interval around a pair's sum, given the base less twice its score."""
    metric, depth, per_gain = scorer.shortlist.metric, scorer.shortlist.X.shape[1], 1 / scorer.gain
    margin = scorer.margins[query] + scorer.row_margins[row] + ABSOLUTE_SLACK
    low, high = (bound - ABSOLUTE_SLACK) * per_gain, (bound + margin) * per_gain
    return low - tolerance(metric, depth, low), high + tolerance(metric, depth, high)


@inlined
def _set_limits(scorer: Filter, query: int) -> None:
    """Turn the query's ceiling into its floor and reach, or give it up."""
    shortlist, slack, norm = scorer.shortlist, scorer.slack, scorer.norms[query]
    limit = _limit(scorer, query)
    reach = (1.0 + slack) * math.sqrt(limit + ABSOLUTE_SLACK) + 2.0 * slack * math.sqrt(norm)
    given_up = (
        scorer.n_wasted[query] + _DECISION_COST * shortlist.n_rejected[query] > scorer.patience
    )
    scorer.words[query, -1] = math.inf if given_up else _floor(scorer, query, limit)
    scorer.reaches[query] = -1.0 if given_up else reach * reach


@implements(can_reach, Filter)
def _can_reach(scorer: Filter, tree: Tree, query: int, node: int) -> bool:
    gap = _squared_gap(scorer.points[query], tree.lower[node], tree.upper[node])
    return bool(gap <= scorer.reaches[query])


@reordered
def _squared_gap(point: Array, lower: Array, upper: Array) -> np.float32:
    total = np.float32(0.0)
    for j in range(len(lower)):
        gap = point[j] - min(max(point[j], lower[j]), upper[j])
        total += gap * gap
    return total


@implements(visit, Filter)
def _visit(
    scorer: Filter, queries: Indices, panels: Array, order: Indices, first: int, stop: int
) -> None:
    words, scores = scorer.words, scorer.scores
    for top in range(0, len(queries), TALL):
        group, number = queries[top : top + TALL], first
        while number < stop:
            number = _next_hit(words, group, panels, number, stop, scorer.quantised, scores)
            if number == stop:
                break
            for place in range(len(group)):
                query = group[place]
                floor = simd.splat(words[query, -1])
                lanes = simd.lanes_at_most(floor, simd.line(scores, place, scores))
                if lanes:
                    _take_lanes(scorer, order, query, scores[place], number * WIDTH32, lanes)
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
    last, zero = words.shape[1] - 1, simd.zeros(words, offsets, VECTORS_PER_LINE)
    for number in range(first, stop):
        panel = panels[number]
        tile = sketch_scores(words, offsets, panel, quantised, zero, simd.line(panel, last, zero))
        if simd.any_reaches(tile, simd.column(words, offsets, last)):
            simd.store(scores, 0, WIDTH32, tile)
            return number
    return stop


@inlined
def _take_lanes(
    scorer: Filter, order: Indices, query: int, scores: Array, first: int, lanes: int
) -> None:
    shortlist, base = scorer.shortlist, _base(scorer, query)
    line, lanes = simd.line(scores, 0, scores), lanes & (1 << min(len(order) - first, WIDTH32)) - 1
    leaders = simd.lanes_at_most(simd.splat(simd.largest_lane(line)), line)
    while lanes:
        lane = simd.lowest_lane(lanes & leaders or lanes)  # the best may rule out the others
        lanes ^= 1 << lane
        row = order[first + lane]
        low, high = _interval(scorer, query, row, base - 2.0 * scores[lane])
        if low > shortlist.ceilings[query]:
            continue
        if high >= shortlist.ceilings[query]:  # too wide to tell: look at the row itself
            low, high = estimate(shortlist, query, row)
            if low > shortlist.ceilings[query]:
                scorer.n_wasted[query] += 1
                continue
        propose(shortlist, query, row, low, high)
        if lanes:  # the ceiling may have fallen below most of them
            floor = simd.splat(np.float32(_floor(scorer, query, _limit(scorer, query))))
            lanes &= simd.lanes_at_most(floor, line)
    _set_limits(scorer, query)
