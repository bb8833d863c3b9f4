"""Splitting a column of categories into two sets. A missing value is one more category.

For two classes or one target, some best split cuts the categories in the order of their means
(Fisher, 1958; Breiman and others, 1984). Otherwise every subset of a few categories is tried, and
many are cut in the order of each class's share or each target's mean.
"""

from typing import Any, NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, inlined
from cs233fast._core.data.arrays import Floats1, Indices1, Indices2, Mask1
from cs233fast._core.data.selection import replace_top
from cs233fast._kernels.optimize.shuffling import mixed, uniform
from cs233fast._kernels.tree.medians import Medians
from cs233fast._kernels.tree.node import (
    ABSOLUTE_ERROR,
    ENTROPY,
    FOR_THRESHOLDS,
    POISSON,
    Node,
)
from cs233fast._kernels.tree.scan import clear_left, judge, search_ranks

MOST_ENUMERATED = 10  # categories in a node


class Categories(NamedTuple):
    number_of: Indices1  # by code: its number among those in the node, or -1
    codes: Indices1  # by number
    sums: Indices2  # by number: each slot's sum, and then the weight and the count
    means: Floats1
    order: Indices2  # the numbers by mean, and each number's place in that order
    goes_left: Mask1  # by code, in the best split

    @classmethod
    def empty(cls, n_codes: int, n_rows: int, n_slots: int) -> "Categories":
        most = min(n_codes, n_rows)
        return cls(
            np.full(n_codes, -1, np.int64), np.empty(most, np.int64),
            np.empty((most, n_slots + 2), np.int64), np.empty(most), np.empty((2, most), np.int64),
            np.empty(n_codes, np.bool_),
        )  # fmt: skip


@helper
def search_categories(node: Node, medians: Medians, found: Categories, column: Any) -> None:
    """`node.keys` holds the codes, and is spoiled."""
    state, count = node.state, _tally(node, found)
    state.loaded, state.is_varied = -1, state.is_varied or count > 1
    n_orders = 1 if state.criterion <= ENTROPY and state.n_slots == 2 else state.n_slots
    is_limited = state.min_leaf > 1 or state.least_weight > 0 or state.criterion == POISSON
    enumerates = count <= MOST_ENUMERATED and (n_orders > 1 or is_limited) and not state.is_random
    if enumerates and state.criterion != ABSOLUTE_ERROR:
        _enumerate(node, medians, found, column, count)
        return
    for number in range(count):
        found.order[0, number] = number
    for slot in range((1 if state.is_random else n_orders) * (count > 1)):
        last = _reorder(node, found, column, count, slot)
        before = state.gain, state.column, state.rank
        search_ranks(node, medians, column, last * state.is_random, last)
        if before != (state.gain, state.column, state.rank):
            for number in range(count):
                found.goes_left[found.codes[number]] = found.order[1, number] <= state.rank
            state.rank = -1  # so that it keeps a tie with a later order


@inlined
def _tally(node: Node, found: Categories) -> int:
    """Sum the rows by category, and put their numbers in `node.keys`. Return how many there are."""
    state, keys, count = node.state, node.keys[: node.state.n_rows], 0
    for i in range(len(keys)):
        code = np.int64(keys[i])
        if found.number_of[code] < 0:
            found.number_of[code], found.codes[count], found.sums[count] = count, code, 0
            count += 1
        keys[i], sums = found.number_of[code], found.sums[found.number_of[code]]
        sums[-2] += node.weights[i]
        sums[-1] += 1
        for output in range(state.n_outputs):
            if state.criterion <= ENTROPY:
                sums[node.terms[output, i]] += node.weights[i]
            else:
                sums[output] += node.terms[output, i]
    for code in found.codes[:count]:
        found.number_of[code] = -1
    state.work += 8 * len(keys)
    return count


@inlined
def _reorder(node: Node, found: Categories, column: Any, count: int, slot: int) -> int:
    """Put each row's place in a new order in `node.keys`. Return the last place to cut after."""
    state, means, (numbers, places) = node.state, found.means, (found.order[0], found.order[1])
    for i in range(state.n_rows):
        node.keys[i] = numbers[np.int64(node.keys[i])]
    seed = mixed(mixed(state.seed, FOR_THRESHOLDS), column.number)
    for number in range(count):
        means[number], numbers[number] = np.inf, 0
    for number in range(count):  # a heap sort, with ties in the order of the codes
        sums, code = found.sums[number], found.codes[number]
        mean = uniform(seed, code + 1) if state.is_random else sums[slot] / sums[-2]
        replace_top(means, numbers, count, mean, code << 32 | number, True)
    for size in range(count - 1, -1, -1):
        number = numbers[0] & 0xFFFFFFFF
        replace_top(means, numbers, size, means[size], numbers[size], True)
        numbers[size], places[number] = number, size
    for i in range(state.n_rows):
        node.keys[i] = places[np.int64(node.keys[i])]
    return int(uniform(seed, 0) * (count - 1)) if state.is_random else count - 2


@inlined
def _enumerate(node: Node, medians: Medians, found: Categories, column: Any, count: int) -> None:
    """Go through the subsets in Gray code, so that each moves one category.

    They are taken in the order of the codes, so that the order of the rows breaks no tie.
    """
    numbers, subset, n_left, weight = found.order[0], 0, 0, 0
    for number in range(count):
        place = 0
        for code in found.codes[:count]:
            place += code < found.codes[number]
        numbers[place] = number
    clear_left(node, medians)
    for step in range(1, 1 << count - 1):
        place = 0
        while not step >> place & 1:
            place += 1
        subset ^= 1 << place
        sums, sign = found.sums[numbers[place]], 1 if subset >> place & 1 else -1
        for slot in range(node.state.n_slots):
            node.left[slot] += sign * sums[slot]
        n_left, weight = n_left + sign * sums[-1], weight + sign * sums[-2]
        if judge(node, medians, column, step, 0, n_left, weight):
            for place in range(count):
                found.goes_left[found.codes[numbers[place]]] = subset >> place & 1
    node.state.work += node.state.n_slots << count
