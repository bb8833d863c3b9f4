"""The node that is being split: its rows' weights and targets, and the best split so far.

Weights and weighted targets are rounded to whole numbers of a unit that is 2**-51 of their total in
the node. Sums are then exact in any order, so every way of searching gives a split the same gain.

Each sum has a *slot*. There is one for each class that the node holds, or one for each target.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from cs233fast._core.compile.jit import inlined, reordered
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    Indices1,
    Indices2,
    Layout,
    ShortIndices1,
)
from cs233fast._core.data.entries import sum_of_magnitudes
from cs233fast._kernels.optimize.shuffling import mixed, uniform
from cs233fast._kernels.tree.sorting import N_COUNTS

GINI, ENTROPY, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR = range(5)
TIE = 1e-11  # of the node's impurity: gains this close are equal but for rounding
NO_COLUMN = 1 << 40
FOR_COLUMNS, FOR_THRESHOLDS = 2, 3  # to mix with a node's seed; 0 and 1 give its children's

_LIMITS = (
    "criterion max_depth min_split min_leaf max_features max_leaves most_splits is_random n_outputs"
)
_NODE = "n_rows n_slots n_first_slots weight is_varied loaded drawn_side stamp"
_BEST = "column rank missing_left left_weight"
_PROGRESS = "n_drawn n_searched n_pending n_waiting n_splits n_kept n_chosen work"
_REALS = (
    "min_weight min_decrease least_weight weight_scale mean unit impurity tie lower upper "
    "gain middle drawn_threshold radius gain_unit"
)
# The limits of a tree; the node; its best split; and how far the tree has grown.
STATE = np.dtype(
    [(name, np.int64) for name in f"{_LIMITS} {_NODE} {_BEST} {_PROGRESS}".split()]
    + [(name, np.float64) for name in _REALS.split()]
    + [("seed", np.uint64)],
    align=True,
)
State = Annotated[Any, STATE]


class Targets(NamedTuple):
    """Each has a row for each output."""

    codes: Annotated[Array, Layout(np.int32, 2)]  # classes, numbered on; or the values' ranks
    values: Floats2  # for regression
    edges: Indices1  # where each output's classes start


class Node(NamedTuple):
    """A row's position is its place among the node's rows."""

    state: State
    weights: Indices1  # by position
    terms: Indices2  # by output and position: the class's slot, or the weighted target
    totals: Indices1  # by slot
    left: Indices1
    keys: Floats1  # one column's ranks, by position
    items: Indices2  # room to sort in
    counts: Indices1

    @classmethod
    def empty(cls, state: Any, targets: Targets, n_rows: int) -> "Node":
        n_outputs, n_slots = len(targets.edges) - 1, int(targets.edges[-1])
        return cls(
            state, np.empty(n_rows, np.int64), np.empty((n_outputs, n_rows), np.int64),
            np.empty(n_slots, np.int64), np.empty(n_slots, np.int64), np.empty(n_rows),
            np.empty((2, n_rows + 1), np.int64), np.empty(N_COUNTS, np.int64),
        )  # fmt: skip


@inlined
def prepare(node: Node, targets: Targets, weights: Floats1, rows: ShortIndices1) -> bool:
    """Read the rows' weights and targets. Return whether they are worth splitting."""
    state, n = node.state, len(rows)
    reals = node.keys[:n]
    for i in range(n):
        reals[i] = weights[np.uint32(rows[i])]
    scale, total = _scale_for(sum_of_magnitudes(reals)), 0
    for i in range(n):
        node.weights[i] = max(int(np.rint(reals[i] * scale)), 1)
        total += node.weights[i]
    state.n_rows, state.weight, state.weight_scale = n, total, scale
    state.least_weight = state.min_weight * scale * (1 - TIE)
    state.gain, state.column, state.is_varied, state.loaded = -math.inf, NO_COLUMN, False, -1
    if total < 2 * state.least_weight:
        return False
    if state.criterion <= ENTROPY:
        return _read_classes(node, targets, rows)
    return _read_values(node, targets, rows)


@inlined
def _read_classes(node: Node, targets: Targets, rows: ShortIndices1) -> bool:
    state, totals, slot_of = node.state, node.totals, node.left
    totals[:] = 0
    for output in range(state.n_outputs):
        codes, slots = targets.codes[output], node.terms[output]
        for i in range(len(rows)):
            slots[i] = code = codes[np.uint32(rows[i])]
            totals[np.uint32(code)] += node.weights[i]
    n_slots = 0
    for code in range(len(totals)):
        slot_of[code], totals[n_slots] = n_slots, totals[code]
        n_slots += totals[n_slots] > 0
    if n_slots == state.n_outputs:
        return False
    state.n_first_slots = slot_of[targets.edges[1]] if state.n_outputs > 1 else n_slots
    for output in range(state.n_outputs if n_slots < len(totals) else 0):
        slots = node.terms[output]
        for i in range(len(rows)):
            slots[i] = slot_of[np.uint64(slots[i])]
    impurity, weight = 0.0, float(state.weight)
    for total in totals[:n_slots]:
        others = (state.weight - total) / weight
        impurity += total * (others if state.criterion == GINI else math.log(weight / total))
    state.n_slots, state.impurity, state.mean, state.unit = n_slots, impurity, 0.0, 1.0
    state.tie = TIE * impurity + (1e-15 * weight if state.criterion == ENTROPY else 0.0)
    return True


@inlined
def _read_values(node: Node, targets: Targets, rows: ShortIndices1) -> bool:
    """Targets are taken about their mean, but for Poisson's deviance. All share one unit."""
    state, n, is_counts = node.state, len(rows), node.state.criterion == POISSON
    weights, size, is_varied = node.weights[:n], 0.0, False
    for output in range(state.n_outputs):
        values, terms = targets.values[output], node.terms[output, :n].view(np.float64)
        first = values[rows[0]]
        for i in range(n):
            terms[i] = values[np.uint32(rows[i])] - first
        mean, spread = _mean_and_spread(weights, terms, state.weight)
        origin = -first if is_counts else mean
        for i in range(n):
            terms[i] = weights[i] * (terms[i] - origin)
        state.mean, is_varied = first + origin, is_varied or spread > 0
        size = max(size, sum_of_magnitudes(terms))
    if not is_varied or size < 1e-290:
        return False
    scale, impurity = _scale_for(size), 0.0
    for output in range(state.n_outputs):
        whole, total = node.terms[output, :n], 0
        terms = whole.view(np.float64)
        for i in range(n):
            node.keys[i] = np.rint(terms[i] * scale) + (is_counts & (0 < terms[i] * scale <= 0.5))
        for i in range(n):
            whole[i] = np.int64(node.keys[i])
            total += whole[i]
        node.totals[output] = total
        impurity += _impurity_of_values(state, weights, node.keys[:n], total)
    state.n_slots, state.impurity, state.unit = state.n_outputs, impurity, 1 / scale
    state.tie = TIE * impurity + (1e-15 * size * scale if is_counts else 0.0)
    return True


@reordered
def _impurity_of_values(state: Any, weights: Array, terms: Floats, total: int) -> float:
    """For the absolute error, that about the mean will do as a scale for ties."""
    impurity = 0.0
    if state.criterion == SQUARED_ERROR:
        for i in range(len(terms)):
            impurity += terms[i] * terms[i] / weights[i]
    elif state.criterion == POISSON:
        for i in range(len(terms)):
            if terms[i] > 0:
                impurity += terms[i] * math.log(
                    terms[i] * state.weight / (float(total) * weights[i])
                )
    else:
        impurity = sum_of_magnitudes(terms)
    return max(impurity, 0.0)


@inlined
def _scale_for(total: float) -> float:
    """Return the power of two that brings a total to between 2**51 and 2**52."""
    return 2.0**51 / np.int64(np.float64(total).view(np.int64) & 0x7FF << 52).view(np.float64)


@inlined
def _mean_and_spread(weights: Array, values: Floats, total: int) -> tuple[float, float]:
    weighted = spread = 0.0
    for i in range(len(values)):
        weighted += weights[i] * values[i]
        spread += abs(values[i])
    return weighted / total, spread


@inlined
def draw_threshold(state: Any, column: int, low: float, high: float) -> tuple[float, bool]:
    """Return a random one from `low` to below `high`, and whether missing rows go left."""
    seed = mixed(mixed(state.seed, FOR_THRESHOLDS), column)
    threshold = low + uniform(seed, 0) * (high - low)
    return threshold if threshold < high else low, low < high and uniform(seed, 1) < 0.5
