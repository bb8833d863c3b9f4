"""Metrics with parameters for each column, or missing values: their deciding formulas.

As in `metrics`, terms are added left to right in float64. A query meets a transposed panel of
rows, so that each loop runs along the rows and is vectorised.
"""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, inlined, kernel
from cs233fast._core.data.arrays import Floats, Floats1, Floats2, Indices, Indices2, Input2
from cs233fast._core.data.tables import Table
from cs233fast._kernels.distance.base import Distance

WEIGHTED, MAHALANOBIS, HAVERSINE, HAMMING, CANBERRA, BRAY_CURTIS, NAN_SQUARES, GOWER, CHI2 = range(
    9
)

_PANEL_ROWS = 128
_NO_PARAMETERS = np.empty((0, 0))


class Formula(NamedTuple):
    """`parameters` has a row of weights; and for Gower's, one of ranges. Or it is the matrix VI."""

    kind: int
    p: float = 1.0  # the exponent of a weighted term
    root: float = 1.0
    parameters: Floats2 = _NO_PARAMETERS


class Termwise(Distance):
    def __init__(self, formula: Formula) -> None:
        self.formula = formula
        has_powers = formula.kind == HAVERSINE or formula.p not in (1, 2, math.inf)
        self.cost = len(formula.parameters) if formula.kind == MAHALANOBIS else 1 + 64 * has_powers

    def between(self, A: Table, B: Table) -> Floats:
        queries, rdists = A.dense().astype(np.float64), np.empty((len(A), len(B)))
        _fill(self.formula, queries, B.dense(), *self._scratch(A), rdists)
        return rdists

    def listed(self, A: Table, B: Table, rows: Indices) -> Floats:
        """Return the rdist from each row of A to its own few `rows` of B."""
        queries, rdists = A.dense().astype(np.float64), np.empty(rows.shape)
        _fill_listed(self.formula, queries, B.dense(), rows, *self._scratch(A), rdists)
        return rdists

    def finish(self, rdists: Floats) -> Floats:
        distances = np.array(rdists, order="C")
        if not _finish(self.formula, distances.reshape(-1)):
            raise ValueError("A distance overflows float64. Rescale the data, or lower p.")
        return distances

    def _scratch(self, A: Table) -> tuple[Floats, Floats]:
        return np.empty((A.shape[1], _PANEL_ROWS)), np.empty(_PANEL_ROWS)


@kernel
def _fill(
    formula: Formula, queries: Floats2, X: Input2, panel: Floats2, extra: Floats1, rdists: Floats2
) -> None:
    for first in range(0, len(X), _PANEL_ROWS):
        count = min(_PANEL_ROWS, len(X) - first)
        for lane in range(count):
            for j in range(len(panel)):
                panel[j, lane] = X[first + lane, j]
        for i in range(len(queries)):
            _write_line(formula, queries[i], panel, extra, rdists[i, first : first + count])


@kernel
def _fill_listed(
    formula: Formula,
    queries: Floats2,
    X: Input2,
    rows: Indices2,
    panel: Floats2,
    extra: Floats1,
    rdists: Floats2,
) -> None:
    for i in range(len(queries)):
        for first in range(0, rows.shape[1], _PANEL_ROWS):
            count = min(_PANEL_ROWS, rows.shape[1] - first)
            for lane in range(count):
                for j in range(len(panel)):
                    panel[j, lane] = X[rows[i, first + lane], j]
            _write_line(formula, queries[i], panel, extra, rdists[i, first : first + count])


@helper
def _write_line(formula: Formula, query: Floats, panel: Floats, extra: Floats, out: Floats) -> None:
    kind, lanes = formula.kind, range(len(out))
    for r in lanes:
        out[r] = extra[r] = 0.0
    if kind == HAVERSINE:
        cosine = math.cos(query[0])
        for r in lanes:
            north = math.sin((query[0] - panel[0, r]) / 2)
            east = math.sin((query[1] - panel[1, r]) / 2)
            out[r] = min(
                max(north * north + cosine * math.cos(panel[0, r]) * east * east, 0.0), 1.0
            )
        return
    for j in range(len(query)):
        if kind == MAHALANOBIS:
            _add_row_of_matrix(formula.parameters[j], query, panel, j, extra, out)
        else:
            _add_column(formula, j, query[j], panel[j], extra, out)
    for r in lanes:
        if kind == MAHALANOBIS:
            out[r] = max(out[r], 0.0)
        elif kind == HAMMING:
            out[r] /= len(query)
        elif kind == BRAY_CURTIS and out[r] != 0:
            out[r] /= extra[r]
        elif kind == NAN_SQUARES:
            out[r] *= len(query) / extra[r]
        elif kind == GOWER:
            out[r] /= extra[r]


@inlined
def _add_row_of_matrix(
    row: Floats, query: Floats, panel: Floats, j: int, products: Floats, out: Floats
) -> None:
    for r in range(len(out)):
        products[r] = 0.0
    for k in range(len(query)):
        entry, a, values = row[k], query[k], panel[k]
        for r in range(len(out)):
            products[r] += entry * (a - values[r])
    for r in range(len(out)):
        out[r] += (query[j] - panel[j, r]) * products[r]


@inlined
def _add_column(formula: Formula, j: int, a: float, b: Floats, extra: Floats, out: Floats) -> None:
    kind, p, lanes = formula.kind, formula.p, range(len(out))
    weight = formula.parameters[0, j] if len(formula.parameters) else 1.0
    if weight == 0 or a != a:
        return
    if kind == WEIGHTED and p == 2:
        for r in lanes:
            out[r] += weight * ((a - b[r]) * (a - b[r]))
    elif kind == WEIGHTED and p == 1:
        for r in lanes:
            out[r] += weight * abs(a - b[r])
    elif kind == WEIGHTED and p == math.inf:
        for r in lanes:
            out[r] = max(out[r], abs(a - b[r]))
    elif kind == WEIGHTED:
        for r in lanes:
            out[r] += weight * math.pow(abs(a - b[r]), p)
    elif kind == HAMMING:
        for r in lanes:
            out[r] += 1.0 if a != b[r] else 0.0
    elif kind == CANBERRA:
        for r in lanes:
            out[r] += abs(a - b[r]) / (abs(a) + abs(b[r])) if a != b[r] else 0.0
    elif kind == CHI2:
        for r in lanes:
            out[r] += (a - b[r]) * (a - b[r]) / (a + b[r]) if a != b[r] else 0.0
    elif kind == BRAY_CURTIS:
        for r in lanes:
            out[r] += abs(a - b[r])
            extra[r] += abs(a + b[r])
    elif kind == NAN_SQUARES:
        for r in lanes:
            out[r] += (a - b[r]) * (a - b[r]) if b[r] == b[r] else 0.0
            extra[r] += 1.0 if b[r] == b[r] else 0.0
    else:
        span = formula.parameters[1, j]  # 0 for a column of categories
        for r in lanes:
            term = abs(a - b[r]) / span if span else (1.0 if a != b[r] else 0.0)
            out[r] += weight * term if b[r] == b[r] else 0.0
            extra[r] += weight if b[r] == b[r] else 0.0


@kernel
def _finish(formula: Formula, values: Floats1) -> bool:
    """Turn rdists into distances. Return False if one has overflowed."""
    n_infinite = 0
    for i in range(len(values)):
        n_infinite += values[i] == math.inf
        if formula.kind == HAVERSINE:
            values[i] = 2 * math.asin(math.sqrt(values[i]))
        elif formula.root == 2:
            values[i] = math.sqrt(values[i])
        elif formula.root != 1:
            values[i] = math.pow(values[i], 1 / formula.root)
    return n_infinite == 0 or formula.kind == BRAY_CURTIS
