"""The metrics that every search method serves. Only `vectorised` also tests their `kind`.

A pair's *reduced distance* (`rdist`, as in scikit-learn) is its distance before any root. The
*deciding formula* computes it in float64, column by column from left to right, with no fused
operations. Only that formula settles a comparison, so ties fall the same way on every CPU.

`catalogue` lists these and all the others.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core.compile.jit import helper, inlined, reordered
from cs233fast._core.data.arrays import Array, Floats
from cs233fast._core.data.entries import rows_differ

SQUARES, ABSOLUTES, LARGEST, POWERS, COSINE = range(5)

SMALLEST_SUM = 1e-300  # below this, terms may have underflowed by enough to matter
RELATIVE_ERROR = 5e-10  # of an rdist in a matrix of distances: half of what is promised


class Metric(NamedTuple):
    """All metrics have this one type, so a kernel is compiled once for them all."""

    kind: int  # selects the formula
    p: float = 1.0  # the exponent of each term
    root: float = 1.0  # the distance is this root of the reduced distance
    cost: int = 2  # of a term, against a float32 product; for sizing blocks of work
    tolerance_offset: float = 1e-280  # see `tolerance`
    minkowski: bool = False  # terms are |a - b| ** p, so a k-d tree can bound it
    has_inverted_index: bool = (
        False  # sparse rows can be estimated from the columns that they share
    )
    uses_dot_products: bool = (
        False  # it is a multiple of squared Euclidean distance: the filter applies
    )
    on_unit_rows: bool = False  # the same, once the rows are scaled to length 1

    @property
    def has_lanes(self) -> bool:
        """Whether `vectorised.deciding_rdists` gains anything."""
        return self.kind <= ABSOLUTES

    @property
    def has_tiled_estimates(self) -> bool:
        return self.kind == SQUARES

    @property
    def has_byte_tiles(self) -> bool:
        return self.kind == ABSOLUTES


class Definition(NamedTuple):
    metric: Metric
    aliases: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()


SQUARED = Metric(SQUARES, p=2.0, minkowski=True, has_inverted_index=True, uses_dot_products=True)
METRICS = {
    "euclidean": Definition(SQUARED._replace(root=2.0), ("l2",)),
    "sqeuclidean": Definition(SQUARED),
    "manhattan": Definition(
        Metric(ABSOLUTES, minkowski=True, has_inverted_index=True), ("l1", "cityblock")
    ),
    "chebyshev": Definition(Metric(LARGEST, minkowski=True), ("infinity",)),
    "minkowski": Definition(
        Metric(POWERS, cost=256, minkowski=True, has_inverted_index=True), ("p",), ("p",)
    ),
    "cosine": Definition(
        Metric(
            COSINE,
            tolerance_offset=1.0,
            has_inverted_index=True,
            uses_dot_products=True,
            on_unit_rows=True,
        )
    ),
}
ALIASES = {alias: name for name, entry in METRICS.items() for alias in entry.aliases}
NAME_OF_P = {1.0: "manhattan", 2.0: "euclidean", math.inf: "chebyshev"}


def make_metric(name: str, p: float = 2.0) -> Metric:
    entry = METRICS[NAME_OF_P.get(p, name) if name == "minkowski" else name]
    return entry.metric._replace(p=float(p), root=float(p)) if entry.parameters else entry.metric


Sums = tuple[float, float, float]  # what a formula carries from column to column; first all 0


@inlined
def add_column(metric: Metric, sums: Sums, column: int, a: float, b: float) -> Sums:
    """Add the terms of two rows' values. Sparse rows skip the columns where both are 0."""
    total, aa, bb = sums
    if metric.kind == COSINE:
        return total + a * b, aa + a * a, bb + b * b
    return add_difference(metric, total, a - b), aa, bb


@inlined
def add_difference(metric: Metric, total: float, difference: float) -> float:
    if metric.kind == SQUARES:
        return total + difference * difference
    if metric.kind == ABSOLUTES:
        return total + abs(difference)
    if metric.kind == LARGEST:
        return max(total, abs(difference))
    return total + math.pow(abs(difference), metric.p)


@inlined
def finish(metric: Metric, sums: Sums) -> float:
    """Return the reduced distance."""
    return cosine_distance(*sums) if metric.kind == COSINE else sums[0]


@inlined
def cosine_distance(dot: float, aa: float, bb: float) -> float:
    if aa == 0.0 or bb == 0.0:
        return 1.0
    return min(max(1.0 - dot / math.sqrt(aa * bb), 0.0), 2.0)


@inlined
def distance_from(metric: Metric, rdist: float) -> float:
    if metric.root == 1.0:
        return rdist
    return math.sqrt(rdist) if metric.root == 2.0 else math.pow(rdist, 1.0 / metric.root)


@inlined
def tolerance(metric: Metric, n_features: int, rdist: float) -> float:
    """Bound how far a float64 result near `rdist` is from the exact one, or another rounding.

    The offset covers underflow, or for cosine the absolute error, the unit vectors' included.
    """
    return (n_features + 8) * 2.0**-50 * (abs(rdist) + metric.tolerance_offset)


@helper
def deciding_rdist(metric: Metric, query: Floats, row: Array) -> float:
    total, sums = 0.0, (0.0, 0.0, 0.0)
    if metric.kind <= POWERS:  # apart, so that LLVM moves the choice of term out of the loop
        for j in range(len(query)):
            total = add_difference(metric, total, query[j] - row[j])
        return total
    for j in range(len(query)):
        sums = add_column(metric, sums, j, query[j], np.float64(row[j]))
    return finish(metric, sums)


# The other forms. Each falls back on the deciding formula, or is called only under a flag.


@reordered
def estimated_rdist(metric: Metric, query: Floats, row: Array) -> float:
    """Add in whatever order is fastest. The result is within `tolerance` of the deciding one."""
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
        total = cosine_distance(total, aa, bb)
    else:
        total = deciding_rdist(metric, query, row)
    return total


@inlined
def rdist_to_box(metric: Metric, point: Floats, lower: Array, upper: Array) -> float:
    """For `minkowski`: run the deciding formula to the box's nearest point (MINDIST).

    Rounding is monotonic, so no row in the box gets a smaller result.
    """
    total = 0.0
    for j in range(len(point)):
        nearest = min(max(point[j], lower[j]), upper[j])
        total = add_difference(metric, total, point[j] - nearest)
    if metric.kind == POWERS:  # pow is not promised to be monotonic in its last bit
        total = max(total - tolerance(metric, len(point), min(total, 1e308)), 0.0)
    return total


@inlined
def add_shared_column(metric: Metric, a: float, rows: Array, values: Floats, out: Floats) -> None:
    """For `has_inverted_index`: a query has `a` in a column where `rows` have `values`.

    Add to each `out` the product if `uses_dot_products`, else term(a - b) - term(a) - term(b).
    """
    if metric.kind == ABSOLUTES:
        for k in range(len(rows)):
            out[rows[k]] += abs(a - values[k]) - abs(a) - abs(values[k])
    elif metric.kind == POWERS:
        alone = math.pow(abs(a), metric.p)
        for k in range(len(rows)):
            apart = alone + math.pow(abs(values[k]), metric.p)
            out[rows[k]] += math.pow(abs(a - values[k]), metric.p) - apart
    else:
        for k in range(len(rows)):
            out[rows[k]] += a * values[k]


@reordered
def estimated_squares(row: Array) -> float:
    """Return a row's sum of squares in float64, in whatever order is fastest."""
    total = 0.0
    for j in range(len(row)):
        total += np.float64(row[j]) * np.float64(row[j])
    return total


@helper
def is_out_of_range(metric: Metric, rdist: float, X: Any, i: int, Y: Any, j: int) -> bool:
    """Return whether a pair's distance overflowed, or underflowed though the rows differ."""
    if rdist >= SMALLEST_SUM or rdist != rdist:
        return not 0.0 < distance_from(metric, rdist) < math.inf
    return metric.minkowski and rows_differ(X, i, Y, j)  # others may be 0 for different rows


def range_error(
    metric: Metric, query: Array, row: Array, pair: str, dtype: DTypeLike = np.float64
) -> ValueError:
    """Explain a pair that `is_out_of_range`, or whose distance overflows `dtype`."""
    gaps = np.abs(query.astype(np.float64) - row)
    column, cause = int(gaps.argmax()), f"the result does not fit in {np.dtype(dtype)}. Rescale"
    with np.errstate(over="ignore", under="ignore"):
        if gaps[column] ** metric.p < SMALLEST_SUM:
            cause = f"the sum of powers is below {SMALLEST_SUM:g}. Rescale or round"
    return ValueError(
        f"The distance between {pair} is out of range: their largest difference is "
        f"{gaps[column]:.3g}, in column {column}, so {cause} the data"
        + (", or choose a p nearer to 2." if metric.kind == POWERS else ".")
    )
