"""The deciding formula of each metric: for one pair, for a tile, and as a quick estimate.

A pair's *sum* is its distance before any root, in float64, with terms added left to right and
never fused. Sums decide every comparison, so ties fall the same way on every CPU.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core import simd
from cs233fast._core.compile.jit import helper, inlined, kernel, reordered
from cs233fast._core.compile.target import LANES64, SHORT, WIDTH64
from cs233fast._core.data.arrays import Array, Floats, Floats1, Indices, Input2
from cs233fast._core.simd import tile

SQUARES, ABSOLUTES, LARGEST, POWERS, COSINE = range(5)

# Below this, terms may have underflowed by enough to matter.
SMALLEST_SUM = 1e-300
RELATIVE_ERROR = 5e-10  # of a sum in a matrix of distances: half of what is promised


class Metric(NamedTuple):
    """Which terms are summed, their exponent, and which root of the sum is the distance."""

    kind: int
    p: float
    root: float


SQUARED = Metric(SQUARES, 2.0, 1.0)


def make_metric(name: str, p: float = 2.0) -> Metric:
    if name == "cosine":
        return Metric(COSINE, 2.0, 1.0)
    if name == "sqeuclidean":
        return SQUARED
    p = {"euclidean": 2.0, "manhattan": 1.0, "chebyshev": math.inf, "minkowski": float(p)}[name]
    kind = {2.0: SQUARES, 1.0: ABSOLUTES, math.inf: LARGEST}.get(p, POWERS)
    return Metric(kind, p, 1.0 if kind == LARGEST else p)


def work_per_term(metric: Metric) -> int:
    """Return the rough cost of a term against a product's, for sizing blocks of work."""
    return 256 if metric.kind == POWERS else 2


@inlined
def add_term(metric: Metric, total: float, difference: float) -> float:
    if metric.kind == SQUARES:
        return total + difference * difference
    if metric.kind == ABSOLUTES:
        return total + abs(difference)
    if metric.kind == LARGEST:
        return max(total, abs(difference))
    return total + math.pow(abs(difference), metric.p)


@inlined
def cosine_sum(dot: float, aa: float, bb: float) -> float:
    if aa == 0.0 or bb == 0.0:
        return 1.0
    return min(max(1.0 - dot / math.sqrt(aa * bb), 0.0), 2.0)


@helper
def deciding_sum(metric: Metric, query: Floats, row: Array) -> float:
    total = 0.0
    if metric.kind == COSINE:
        aa = bb = 0.0
        for j in range(len(query)):
            a, b = query[j], np.float64(row[j])
            total += a * b
            aa += a * a
            bb += b * b
        return cosine_sum(total, aa, bb)
    for j in range(len(query)):
        total = add_term(metric, total, query[j] - row[j])
    return total


@helper
def deciding_squares(query: Floats, X: Array, rows: Indices, sums: Floats) -> None:
    """Write some rows' sums of squares, a lane each. One alone would wait for each addition."""
    depth, n_whole = len(query), len(query) // LANES64 * LANES64
    for first in range(0, len(rows), LANES64):
        offsets, totals = simd.offsets_of(rows, first, len(rows), depth, LANES64), simd.splat(0.0)
        for j in range(0, n_whole, LANES64):  # a constant count needs no mask
            totals = _add_squares(query, X, offsets, j, LANES64, totals)
        if n_whole < depth:
            totals = _add_squares(query, X, offsets, n_whole, depth - n_whole, totals)
        simd.store_some(sums, first, len(rows) - first, totals)


@inlined
def _add_squares(
    query: Floats, X: Array, offsets: tile.Offsets, first: int, count: int, totals: simd.Block
) -> simd.Block:
    values = simd.load_rows(X, offsets, first, count)
    differences = simd.subtract(simd.load_some(query, first, count), values)
    return simd.add_along_rows(totals, simd.multiply(differences, differences))


@reordered
def estimated_sum(metric: Metric, query: Floats, row: Array) -> float:
    """Return the sum in whatever order is fastest: within `tolerance` of the deciding one."""
    total = 0.0
    if metric.kind == SQUARES:
        for j in range(len(query)):
            difference = query[j] - row[j]
            total += difference * difference
    elif metric.kind == ABSOLUTES:
        for j in range(len(query)):
            total += abs(query[j] - row[j])
    elif metric.kind == COSINE:
        aa = bb = 0.0
        for j in range(len(query)):
            a, b = query[j], np.float64(row[j])
            total += a * b
            aa += a * a
            bb += b * b
        total = cosine_sum(total, aa, bb)
    else:
        total = deciding_sum(metric, query, row)
    return total


@reordered
def estimated_squares(row: Array) -> float:
    """Return a row's sum of squares in float64, in whatever order is fastest."""
    total = 0.0
    for j in range(len(row)):
        total += np.float64(row[j]) * np.float64(row[j])
    return total


@inlined
def place_of_largest(values: Floats) -> int:
    """Return the first place of the largest value."""
    best, largest = 0, values[0]
    for place in range(1, len(values)):
        best, largest = (place, values[place]) if values[place] > largest else (best, largest)
    return best


@inlined
def tolerance(metric: Metric, depth: int, total: float) -> float:
    """Bound the gap between a float64 sum near `total` and the exact one, or another rounding.

    For cosine it also bounds the gap to half the squared distance between computed unit vectors.
    """
    return (depth + 8) * 2.0**-50 * (abs(total) + (1.0 if metric.kind == COSINE else 1e-280))


@inlined
def deciding_tile(
    metric: Metric,
    queries: Floats,
    offsets: tile.Offsets,
    panel: Array,
    sums: Floats,
    start: int,
) -> None:
    """Write a tile's deciding sums to `sums` from column `start` on; for cosine, dot products."""
    stride = sums.shape[1]
    if metric.kind == SQUARES:
        simd.store(sums, start, stride, tile.squared_differences(queries, offsets, panel))
    elif metric.kind == ABSOLUTES:
        simd.store(
            sums, start, stride, tile.absolute_differences(queries, offsets, panel, metric.p)
        )
    elif metric.kind == LARGEST:
        simd.store(sums, start, stride, tile.largest_differences(queries, offsets, panel))
    elif metric.kind == COSINE:
        simd.store(sums, start, stride, tile.products(queries, offsets, panel))
    else:
        for place, offset in enumerate(offsets):
            query = queries[offset // queries.shape[1]]
            for lane in range(panel.shape[1]):
                total = 0.0
                for j in range(len(query)):
                    total += math.pow(abs(query[j] - panel[j, lane]), metric.p)
                sums[place, start + lane] = total


@helper
def deciding_tiles(
    metric: Metric, rows: Floats, places: Indices, top: int, panels: Array, sums: Floats
) -> None:
    """Write the sums of SHORT rows, from `places[top]` on, with every row in `panels`."""
    offsets = simd.offsets_of(places, top, len(places), rows.shape[1], SHORT)
    for number in range(len(panels)):
        deciding_tile(metric, rows, offsets, panels[number], sums, number * WIDTH64)


@kernel
def squared_norms(X: Input2, norms: Floats1) -> None:
    """Write each row's sum of squares, as the deciding formula for cosine adds it."""
    for i in range(len(X)):
        total = 0.0
        for j in range(X.shape[1]):
            total += np.float64(X[i, j]) * np.float64(X[i, j])
        norms[i] = total


@inlined
def distance_from(metric: Metric, total: float) -> float:
    if metric.root == 1.0:
        return total
    return math.sqrt(total) if metric.root == 2.0 else math.pow(total, 1.0 / metric.root)


@helper
def is_out_of_range(metric: Metric, total: float, query: Array, row: Array) -> bool:
    """Return whether a pair's sum or its root overflowed, or underflowed though the rows differ."""
    if total >= SMALLEST_SUM or total != total:
        return not 0.0 < distance_from(metric, total) < math.inf
    differ = False
    if metric.kind != COSINE:
        for j in range(len(query)):
            differ |= query[j] != row[j]
    return differ


def range_error(
    metric: Metric, query: Array, row: Array, pair: str, dtype: DTypeLike = np.float64
) -> ValueError:
    """Explain a pair whose sum `is_out_of_range`, or whose distance overflows `dtype`."""
    gaps = np.abs(query.astype(np.float64) - row)
    column = int(gaps.argmax())
    with np.errstate(over="ignore", under="ignore"):
        small = gaps[column] ** (1 if metric.kind == LARGEST else metric.p) < SMALLEST_SUM
    if not small:
        cause = f"the result does not fit in {np.dtype(dtype)}. Rescale the data"
    else:
        cause = f"the sum of powers is below {SMALLEST_SUM:g}. Rescale or round the data"
    return ValueError(
        f"The distance between {pair} is out of range: their largest difference is "
        f"{gaps[column]:.3g}, in column {column}, so {cause}"
        + (", or choose a p nearer to 2." if metric.kind == POWERS else ".")
    )
