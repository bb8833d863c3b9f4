"""The deciding formula of `metrics`, with a row in each vector lane. The bits are the same."""

import math

from cs233fast._core import simd
from cs233fast._core.compile.jit import helper, inlined
from cs233fast._core.compile.target import LANES64, SHORT, VECTORS_PER_LINE, WIDTH64
from cs233fast._core.data.arrays import Array, Floats, Indices
from cs233fast._core.simd import tile
from cs233fast._core.simd.elementary import rough_power
from cs233fast._kernels.distance.metrics import (
    ABSOLUTES,
    COSINE,
    LARGEST,
    SQUARES,
    Metric,
    deciding_rdist,
)


@inlined
def deciding_rdists(metric: Metric, query: Floats, X: Array, rows: Indices, out: Floats) -> None:
    if metric.kind <= ABSOLUTES and len(rows) > 1:
        _deciding_lanes(metric.kind == SQUARES, query, X, rows, out)
    else:
        for i in range(len(rows)):
            out[i] = deciding_rdist(metric, query, X[rows[i]])


@helper
def _deciding_lanes(squared: bool, query: Floats, X: Array, rows: Indices, out: Floats) -> None:
    """Give each row a vector lane. One row alone would wait for each addition."""
    n_features, n_whole = len(query), len(query) // LANES64 * LANES64
    for first in range(0, len(rows), LANES64):
        offsets = simd.offsets_of(rows, first, len(rows), n_features, LANES64)
        totals = simd.splat(0.0)
        for j in range(0, n_whole, LANES64):  # a constant count needs no mask
            totals = _add_terms(squared, query, X, offsets, j, LANES64, totals)
        if n_whole < n_features:
            totals = _add_terms(squared, query, X, offsets, n_whole, n_features - n_whole, totals)
        simd.store_some(out, first, len(rows) - first, totals)


@inlined
def _add_terms(
    squared: bool,
    query: Floats,
    X: Array,
    offsets: tile.Offsets,
    first: int,
    count: int,
    totals: simd.Block,
) -> simd.Block:
    values = simd.load_rows(X, offsets, first, count)
    differences = simd.subtract(simd.load_some(query, first, count), values)
    terms = simd.multiply(differences, differences) if squared else simd.magnitude(differences)
    return simd.add_along_rows(totals, terms)


@inlined
def deciding_tile(
    metric: Metric,
    rows: Floats,
    offsets: tile.Offsets,
    panel: Array,
    limits: Floats,
    out: Floats,
    start: int,
) -> None:
    """Write a tile's rdists to `out` from column `start` on; if `on_unit_rows`, dot products.

    Those that are surely above their row's first entry in `limits` may be estimates. If there are
    no limits, so may all.
    """
    stride = out.shape[1]
    if metric.kind == SQUARES:
        simd.store(out, start, stride, tile.squared_differences(rows, offsets, panel))
    elif metric.kind == ABSOLUTES:
        simd.store(out, start, stride, tile.absolute_differences(rows, offsets, panel, metric.p))
    elif metric.kind == LARGEST:
        simd.store(out, start, stride, tile.largest_differences(rows, offsets, panel))
    elif metric.kind == COSINE:
        simd.store(out, start, stride, tile.products(rows, offsets, panel))
    else:
        for i, offset in enumerate(offsets):
            row = offset // rows.shape[1]
            limit = limits[row, 0] if len(limits) else 0.0
            _sums_of_powers(metric, rows[row], panel, limit, out[i, start : start + WIDTH64])


@helper
def _sums_of_powers(metric: Metric, query: Floats, panel: Array, limit: float, out: Floats) -> None:
    """The deciding formula calls `pow` for each term, so a vectorised estimate comes first."""
    p, total = metric.p, simd.zeros(query, (0,), VECTORS_PER_LINE)
    is_whole, is_estimated = p == math.floor(p) and p <= 8, 0.1 <= p <= 1000
    for j in range(len(query) if is_estimated else 0):
        term = gaps = simd.magnitude(
            simd.subtract(simd.splat(query[j]), simd.line(panel, j, total))
        )
        for _ in range(int(p) - 1 if is_whole else 0):
            term = simd.multiply(term, gaps)
        total = simd.add(total, term if is_whole else rough_power(gaps, p))
    simd.store(out, 0, 0, total)
    least = max(limit * (1 + 2.0**-36 + len(query) * 2.0**-50), 1e-12 if p < 1 else 1e-270)
    for lane in range(WIDTH64):
        if not least < out[lane] < 1e290:
            out[lane] = deciding_rdist(metric, query, panel[:, lane])


@helper
def deciding_tiles(
    metric: Metric,
    rows: Floats,
    indices: Indices,
    top: int,
    panels: Array,
    limits: Floats,
    out: Floats,
) -> None:
    """Run `deciding_tile` on SHORT rows, from `indices[top]` on, and each of `panels`."""
    offsets = simd.offsets_of(indices, top, len(indices), rows.shape[1], SHORT)
    for number in range(len(panels)):
        deciding_tile(metric, rows, offsets, panels[number], limits, out, number * WIDTH64)
