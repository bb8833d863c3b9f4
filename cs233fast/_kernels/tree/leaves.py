"""Summaries of runs of rows: their classes' weights, or their targets' means or medians."""

import numpy as np

from cs233fast._core.compile.jit import inlined, kernel
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    Indices,
    Indices1,
    Indices2,
    ShortIndices1,
)
from cs233fast._core.parallel.blocks import checkpoint
from cs233fast._kernels.tree.node import ABSOLUTE_ERROR, POISSON, Targets
from cs233fast._kernels.tree.sorting import LOW_HALF, N_COUNTS, sort_items
from cs233fast._kernels.tree.stored import deviance

_CALL_ROWS = 1 << 21
_HALF = 0.5 - 1e-13  # of the weight, less what rounding may lose


def class_totals(
    targets: Targets, weights: Floats, rows: Array, edges: Indices
) -> tuple[Floats, Array, Array, Floats]:
    """Return each run's weight and number of classes, and then those classes and their weights."""
    n_leaves, width = len(edges) - 1, int(targets.edges[-1])
    most = min(n_leaves * width, len(rows) * len(targets.codes))
    totals, n_codes = np.empty(n_leaves), np.empty(n_leaves, np.int32)
    codes, masses = np.empty(most, np.int32), np.empty(most)
    found = totals, n_codes, codes, masses
    count = _count_classes(targets, weights, rows, edges, np.zeros(width), *found)
    return totals, n_codes, codes[:count].copy(), masses[:count].copy()


@kernel
def _count_classes(
    targets: Targets,
    weights: Floats1,
    rows: ShortIndices1,
    edges: Indices1,
    by_code: Floats1,
    totals: Floats1,
    n_codes: ShortIndices1,
    codes: ShortIndices1,
    masses: Floats1,
) -> int:
    count = 0
    for leaf in range(len(totals)):
        first, total = count, 0.0
        for row in rows[edges[leaf] : edges[leaf + 1]]:
            total += weights[row]
            for output in range(len(targets.codes)):
                code = targets.codes[output, row]
                if not by_code[code]:
                    codes[count], count = code, count + 1
                by_code[code] += weights[row]
        for at in range(first, count):
            masses[at], by_code[codes[at]] = by_code[codes[at]], 0.0
        totals[leaf], n_codes[leaf] = total, count - first
    return count


def centres(
    criterion: int, targets: Targets, weights: Floats, rows: Array, starts: Indices, stops: Indices
) -> tuple[Floats, Floats, Floats]:
    """Return each run's weight, its means or medians, and its impurity."""
    totals, impurities = np.empty(len(starts)), np.zeros(len(starts))
    values = np.empty((len(starts), len(targets.values)))
    items = np.empty((2, len(rows) * (criterion == ABSOLUTE_ERROR)), np.int64)
    scratch, done = (items, np.empty(N_COUNTS, np.int64)), 0
    while done < len(starts):
        checkpoint()
        runs = (starts[done:], stops[done:])
        results = (totals[done:], values[done:], impurities[done:])
        done += _find_centres(criterion, targets, weights, rows, *runs, *scratch, *results)
    return totals, values.ravel(), impurities


@kernel
def _find_centres(
    criterion: int,
    targets: Targets,
    weights: Floats1,
    all_rows: ShortIndices1,
    starts: Indices1,
    stops: Indices1,
    items: Indices2,
    counts: Indices1,
    totals: Floats1,
    centres: Floats2,
    impurities: Floats1,
) -> int:
    """Return how many runs it did."""
    work = 0
    for run in range(len(starts)):
        if work > _CALL_ROWS:
            return run
        rows, total = all_rows[starts[run] : stops[run]], 0.0
        for row in rows:
            total += weights[row]
        totals[run], work = total, work + len(rows) * len(targets.values)
        for output, y in enumerate(targets.values):
            if criterion == ABSOLUTE_ERROR:
                centre = _median(y, targets.codes[output], weights, rows, total, items, counts)
            else:
                centre = _mean(y, weights, rows, total)
            impurity = 0.0
            for row in rows:
                error = abs(y[row] - centre)
                if criterion != ABSOLUTE_ERROR:
                    error = deviance(y[row], centre) if criterion == POISSON else error * error
                impurity += weights[row] * error
            centres[run, output] = centre
            impurities[run] += impurity / (total * len(targets.values))
    return len(starts)


@inlined
def _mean(y: Floats, weights: Floats, rows: Array, total: float) -> float:
    """The sum is compensated, by Knuth's two-sum. Equal targets have exactly their own value."""
    high = low = spread = 0.0
    scale = 1.0 if total > 1e-3 else 1 / total  # light rows' products must not underflow
    for row in rows:
        term, before = weights[row] * scale * y[row], high
        high, spread = before + term, spread + abs(y[row] - y[rows[0]])
        part = high - before
        low += (before - (high - part)) + (term - part)
    return float((high + low) / (total * scale) if spread else y[rows[0]])


@inlined
def _median(
    y: Floats,
    ranks: Array,
    weights: Floats,
    rows: Array,
    total: float,
    items: Indices,
    counts: Indices,
) -> float:
    """If half the weight lies below a gap, it is the middle of that gap."""
    order = items[0, : len(rows)]
    for i, row in enumerate(rows):
        order[i] = np.int64(ranks[row]) << 32 | row
    sort_items(order, items[1], counts, 0, len(ranks))
    median = 0.0
    for step in (1, -1):
        passed = 0.0
        for item in order[::step]:
            passed += weights[item & LOW_HALF]
            if passed >= _HALF * total:
                median += y[item & LOW_HALF] / 2
                break
    return median
