"""The filter step of filter and refine, for Euclidean and cosine distance: it only discards rows.

For the sketches q of a query and x of a row, |q - x|^2 = |q|^2 - 2 (q.x - |x|^2 / 2). The bracket
is the pair's *score*, which a low-precision tile computes. The higher the score, the nearer the
row, so a query's pruning radius, widened by the error bound, gives it a *score threshold*. Most
tiles have no score that high, and never leave the registers. Rows that pass become `candidates`.

Rounding changes |q - x|^2 by at most epsilon (|q|^2 + |x|^2). Both squared norms are therefore
multiplied by 1 - epsilon, which subtracts that error and leaves a true lower bound.
"""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import declare, helper, implements, inlined, kernel, reordered
from cs233fast._core.compile.target import SHORT, TALL, VECTORS_PER_LINE, WIDTH32
from cs233fast._core.data.arrays import WORKING, Array, Floats, Floats1, Indices, Indices1, Singles2
from cs233fast._core.data.tables import Table
from cs233fast._core.simd.tile import Offsets, sketch_scores
from cs233fast._kernels.distance.metrics import Metric, tolerance
from cs233fast._kernels.neighbors import traversal
from cs233fast._kernels.neighbors.candidates import Candidates, add_candidate, estimate, refine
from cs233fast._kernels.neighbors.heaps import Heaps
from cs233fast._kernels.neighbors.method import BlockSearch, Method, in_float64
from cs233fast._kernels.neighbors.sketch import ABSOLUTE_ERROR, MOST_COLUMNS, Sketcher, Sketches
from cs233fast._kernels.neighbors.tree import Tree, build_tree, locate

_PROJECTED_BOX_AXES = 32  # later axes vary too little to prune a box
_DECISION_COST = 6  # of the deciding formula, in float64 estimates


class Filter(NamedTuple):
    """The scorer that compares sketches. From `points` on, fields are per query, but the last."""

    candidates: Candidates
    rdist_scale: float  # an rdist times this is a squared distance between sketches
    epsilon: float  # see `Sketcher`
    quantised: bool
    work_limit: int  # estimates that a query may waste before it is left to another method
    row_errors: Floats1
    points: Singles2  # these four are the queries' `Sketches`
    packed: Singles2  # the last column holds the score threshold
    norms: Floats1
    errors: Floats1
    box_radii: Floats1  # the pruning radius for boxes, squared; -1 once past the work limit
    n_false_positives: Indices1  # rows that passed the filter, but not their float64 estimate
    scores: Singles2  # scratch for one tile

    @classmethod
    def start(
        cls,
        candidates: Candidates,
        sketcher: Sketcher,
        row_errors: Floats,
        sketches: Sketches,
        indices: Indices,
        work_limit: int = 1 << 62,
    ) -> "Filter":
        """Return the scorer of the queries at `indices` in `sketches`."""
        rdist_scale = sketcher.scaling.scale**2 * (2 if sketcher.scaling.to_unit else 1)
        settings = rdist_scale, sketcher.epsilon, sketcher.quantises, work_limit, row_errors
        of_queries = (array.take(indices, 0) for array in sketches)
        state = np.empty(len(indices)), np.zeros(len(indices), np.int64)
        scores = np.empty((TALL, WIDTH32), np.float32)
        scorer = cls._make((candidates, *settings, *of_queries, *state, scores))
        flush_all(scorer)  # sets the first thresholds
        return scorer


declare(traversal.traverse_leaves, {traversal.SCORER: Filter, WORKING: np.float32})


def has_filter(metric: Metric, n_features: int) -> bool:
    return metric.uses_dot_products and n_features <= MOST_COLUMNS


class FilteredTiles(Method):
    block_rows = 384

    def __init__(self, X: Array, metric: Metric, sketcher: Sketcher, n_threads: int) -> None:
        self._X, self._metric, self._sketcher = X, metric, sketcher
        sketches = sketcher(X, n_threads)
        n_axes = min(sketcher.n_axes, _PROJECTED_BOX_AXES) if sketcher.projects else X.shape[1]
        self._tree = build_tree(sketches.points, n_axes, sketches.packed, WIDTH32, 192, n_threads)
        self._errors = sketches.errors

    def prepare(self, batch: Table, n_threads: int) -> tuple[Indices, BlockSearch]:
        queries = batch.dense()
        sketcher, sketches = self._sketcher, self._sketcher(queries, n_threads)
        leaves, order = locate(self._tree, sketches.points, n_threads)

        def search(indices: Indices, heaps: Heaps) -> Array:
            # `DirectTiles` takes about as long as estimating one row in twelve.
            limit = len(self._X) // 12 + 32 * heaps.rdists.shape[1] + 512
            block = in_float64(queries, indices)
            candidates = Candidates.start(self._metric, self._X, block, heaps)
            scorer = Filter.start(candidates, sketcher, self._errors, sketches, indices, limit)
            traversal.traverse(scorer, self._tree, leaves[indices], 1)
            unanswered = scorer.box_radii < 0  # past the work limit
            flush_all(scorer)
            return unanswered

        return order, search


@kernel
def flush_all(scorer: Filter) -> None:
    """Refine the candidates of every query, and set its thresholds."""
    for query in range(len(scorer.norms)):
        traversal.flush(scorer, query)
        _set_thresholds(scorer, query)


@implements(traversal.flush, Filter)
def _flush(scorer: Filter, query: int) -> None:
    if scorer.candidates.counts[query]:
        refine(scorer.candidates, query)
        _set_thresholds(scorer, query)


@inlined
def _sketch_radius(scorer: Filter, query: int) -> float:
    """Return the query's pruning radius as a squared distance between sketches.

    Under cosine, only the tolerance covers the rounding of the unit vectors: epsilon does not.
    """
    candidates, radius = scorer.candidates, scorer.candidates.radii[query]
    error = tolerance(candidates.metric, candidates.X.shape[1], radius)
    return float(scorer.rdist_scale * (radius + error))


@inlined
def _query_term(scorer: Filter, query: int) -> float:
    """Return (1 - epsilon) |q|^2. This minus 2 * score is a lower bound on |q - x|^2."""
    return float((1.0 - scorer.epsilon) * scorer.norms[query])


@inlined
def _threshold(scorer: Filter, query: int, radius: float) -> float:
    """Return the score below which a row is surely beyond a `_sketch_radius`."""
    return 0.5 * (_query_term(scorer, query) - radius - ABSOLUTE_ERROR)


@inlined
def _interval(scorer: Filter, query: int, row: int, bound: float) -> tuple[float, float]:
    """Return lower and upper bounds on a pair's rdist, given the query term less twice a score."""
    metric, n_features = scorer.candidates.metric, scorer.candidates.X.shape[1]
    error = scorer.errors[query] + scorer.row_errors[row] + ABSOLUTE_ERROR
    inverse = 1 / scorer.rdist_scale
    low, high = (bound - ABSOLUTE_ERROR) * inverse, (bound + error) * inverse
    return low - tolerance(metric, n_features, low), high + tolerance(metric, n_features, high)


@inlined
def _set_thresholds(scorer: Filter, query: int) -> None:
    """Update the query's score threshold and box radius. Past the work limit, nothing passes."""
    radius, epsilon, norm = _sketch_radius(scorer, query), scorer.epsilon, scorer.norms[query]
    # If |q - x| <= r before rounding, then afterwards it is at most (1 + u) r + 2 u |q|.
    to_box = (1.0 + epsilon) * math.sqrt(radius + ABSOLUTE_ERROR) + 2.0 * epsilon * math.sqrt(norm)
    wasted = scorer.n_false_positives[query] + _DECISION_COST * scorer.candidates.n_rejected[query]
    stops = wasted > scorer.work_limit
    scorer.packed[query, -1] = math.inf if stops else _threshold(scorer, query, radius)
    scorer.box_radii[query] = -1.0 if stops else to_box * to_box


@implements(traversal.needs_visit, Filter)
def _needs_visit(scorer: Filter, tree: Tree, query: int, node: int) -> bool:
    gap = _squared_distance_to_box(scorer.points[query], tree.lower[node], tree.upper[node])
    return bool(gap <= scorer.box_radii[query])


@reordered
def _squared_distance_to_box(point: Array, lower: Array, upper: Array) -> np.float32:
    total = np.float32(0.0)
    for j in range(len(lower)):
        gap = point[j] - min(max(point[j], lower[j]), upper[j])
        total += gap * gap
    return total


@implements(traversal.visit, Filter)
def _visit(
    scorer: Filter, queries: Indices, panels: Array, order: Indices, first: int, stop: int
) -> None:
    packed, scores = scorer.packed, scorer.scores
    for top in range(0, len(queries), TALL):
        group, number = queries[top : top + TALL], first
        while number < stop:
            number = _next_hit(packed, group, panels, number, stop, scorer.quantised, scores)
            if number == stop:
                break
            for i in range(len(group)):
                query = group[i]
                threshold = simd.splat(packed[query, -1])
                lanes = simd.lanes_at_most(threshold, simd.line(scores, i, scores))
                if lanes:
                    _check_hits(scorer, order, query, scores[i], number * WIDTH32, lanes)
            number += 1


@helper
def _next_hit(
    packed: Array, group: Indices, panels: Array, first: int, stop: int, int16: bool, scores: Array
) -> int:
    """Return the first panel in which a score reaches its threshold, and store its scores."""
    if len(group) > SHORT:
        tall = simd.offsets_of(group, 0, len(group), packed.shape[1], TALL)
        return _filter_panels(packed, tall, panels, first, stop, int16, scores)
    short = simd.offsets_of(group, 0, len(group), packed.shape[1], SHORT)
    return _filter_panels(packed, short, panels, first, stop, int16, scores)


@inlined
def _filter_panels(
    packed: Array, offsets: Offsets, panels: Array, first: int, stop: int, int16: bool, out: Array
) -> int:
    last, zero = packed.shape[1] - 1, simd.zeros(packed, offsets, VECTORS_PER_LINE)
    for number in range(first, stop):
        panel = panels[number]
        tile = sketch_scores(packed, offsets, panel, int16, zero, simd.line(panel, last, zero))
        if simd.any_reaches(tile, simd.column(packed, offsets, last)):
            simd.store(out, 0, WIDTH32, tile)
            return number
    return stop


@inlined
def _check_hits(
    scorer: Filter, order: Indices, query: int, scores: Array, first: int, lanes: int
) -> None:
    """Add as candidates the rows of one panel that passed the filter: the set bits of `lanes`."""
    candidates, term = scorer.candidates, _query_term(scorer, query)
    line, lanes = simd.line(scores, 0, scores), lanes & (1 << min(len(order) - first, WIDTH32)) - 1
    highest = simd.lanes_at_most(simd.splat(simd.largest_lane(line)), line)
    while lanes:
        lane = simd.lowest_lane(lanes & highest or lanes)  # the nearest may prune the others
        lanes ^= 1 << lane
        row = order[first + lane]
        low, high = _interval(scorer, query, row, term - 2.0 * scores[lane])
        if low > candidates.radii[query]:
            continue
        if high >= candidates.radii[query]:  # the bounds straddle the radius: get tighter ones
            low, high = estimate(candidates, query, row)
            if low > candidates.radii[query]:
                scorer.n_false_positives[query] += 1
                continue
        add_candidate(candidates, query, row, low, high)
        if lanes:  # the radius may have fallen below most of them
            threshold = np.float32(_threshold(scorer, query, _sketch_radius(scorer, query)))
            lanes &= simd.lanes_at_most(simd.splat(threshold), line)
    _set_thresholds(scorer, query)
