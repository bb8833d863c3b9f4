"""Each row's label and distance bounds, and how scores turn into them.

A row has an upper bound on the distance to its centre, and for each group of centres a lower bound
on the distance to the others in it (Yinyang k-means; one group is Hamerly's method). When centres
move, the bounds loosen by as much. docs/exactness.md has the proof.
"""

from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, inlined
from cs233fast._core.data.arrays import Array, Indices, Indices1, ShortIndices1, Singles1, Singles2
from cs233fast._kernels.distance.metrics import deciding_rdist, estimated_rdist, tolerance
from cs233fast._kernels.kmeans.scores import SketchedCentres, SketchedRows, error_of
from cs233fast._kernels.neighbors.sketch import ABSOLUTE_ERROR

# Every float32 step on a bound ends with one of these, which outweighs its roundings.
WIDER, NARROWER = np.float32(1 + 2.0**-21), np.float32(1 - 2.0**-21)


class Bounds(NamedTuple):
    labels: ShortIndices1
    uppers: Singles1
    lowers: Singles2
    group_of: Indices1  # from here on, by label
    shifts: Singles1
    group_shifts: Singles2  # per group, the longest shift of another centre

    def among(self, rows: slice | Indices) -> "Bounds":
        return Bounds(self.labels[rows], self.uppers[rows], self.lowers[rows], *self[3:])

    def loosen_the_settled(self) -> Indices:
        """Allow for the centres' moves in the rows that keep their label. Return the others."""
        uppers = (self.uppers + self.shifts[self.labels]) * WIDER
        lowers = (self.lowers - self.group_shifts[self.labels]) * NARROWER
        settled = (lowers > uppers[:, np.newaxis]).all(axis=1)
        self.uppers[settled], self.lowers[settled] = uppers[settled], lowers[settled]
        return np.flatnonzero(~settled)


@inlined
def loosen_upper(bounds: Bounds, row: int) -> np.float32:
    upper = (bounds.uppers[row] + bounds.shifts[np.uint32(bounds.labels[row])]) * WIDER
    bounds.uppers[row] = upper
    return np.float32(upper)


@inlined
def upper_bound(
    rows: SketchedRows, base: float, score: float, error: float
) -> tuple[np.float32, float]:
    """Return an upper bound on a centre's distance, and the least score that might beat it."""
    high = base - 2.0 * score + error_of(rows, base) + error + 2.0 * ABSOLUTE_ERROR
    high += 2.0 * tolerance(rows.metric, rows.X.shape[1], 0.0) * rows.gain + 2.0**-24 * high
    return np.sqrt(np.float32(high)) * WIDER, 0.5 * (base - high)


@inlined
def lower_bound(base: float, score: float) -> np.float32:
    return np.float32(np.sqrt(np.float32(max(base - 2.0 * score, 0.0))) * NARROWER)


@helper
def resolve_near_ties(
    rows: SketchedRows,
    centres: SketchedCentres,
    bounds: Bounds,
    row: int,
    first: int,
    scores: Array,
    threshold: float,
) -> None:
    """Compare in float64 with the centres from slot `first` on whose scores reach `threshold`."""
    metric, point, current = rows.metric, rows.X[row], bounds.labels[row]
    winner, least = np.int64(current), estimated_rdist(metric, centres.values[current], point)
    for index, label in enumerate(centres.labels[first : first + len(scores)]):
        if scores[index] < threshold or label == current:
            continue
        total = estimated_rdist(metric, centres.values[label], point)
        nearer = total < least
        if abs(total - least) <= 4.0 * tolerance(metric, len(point), least):
            ours = deciding_rdist(metric, centres.values[label], point)
            theirs = deciding_rdist(metric, centres.values[winner], point)
            nearer = (ours < theirs) | ((ours == theirs) & (label < winner))
        if nearer:
            winner, least = label, total
    if winner != current:  # the upper bound holds for a nearer centre too
        bounds.labels[row], bounds.lowers[row, bounds.group_of[current]] = winner, 0.0
