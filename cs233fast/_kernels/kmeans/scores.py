"""Sketched rows against sketched centres, in tiles one vector wide.

A narrow tile wastes few lanes on ten centres, and lets the bounds skip centres in small groups.
"""

from typing import NamedTuple

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import helper, inlined
from cs233fast._core.compile.target import LANES32
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    Indices,
    Indices1,
    Input2,
    Singles2,
    Singles3,
    Table,
    as_panels,
    frozen,
)
from cs233fast._core.data.samples import CENTRE_SAMPLE_ROWS, sample_rows
from cs233fast._core.simd.tile import sketch_scores, streamed_scores
from cs233fast._kernels.distance.metrics import SQUARED, Metric
from cs233fast._kernels.neighbors.sketch import (
    ABSOLUTE_ERROR,
    CLAMP,
    MOST_COLUMNS,
    Scaling,
    Sketcher,
)

HEIGHT = 8  # enough independent sums to hide the latency of a product


class Rows(NamedTuple):
    """The data and its sketches. Bounds are in the sketches' units: `gain` per unit of sum."""

    metric: Metric
    X: Input2
    words: Singles2
    margin_rate: float  # a row's margin, per unit of its base
    quantised: bool
    gain: float


class Centres(NamedTuple):
    """Centres in slots, a vector's worth to a panel. Spare slots score minus infinity."""

    values: Floats2  # by label
    labels: Indices1  # from here on, by slot
    words: Singles2
    margins: Floats1
    panels: Singles3


class Sketched:
    """Sketches rows in one frame, and centres whenever they move.

    The sketches of an array are made once. Those of any other table are made for each use.
    """

    def __init__(self, X: Table, n_threads: int) -> None:
        sample = X[sample_rows(len(X), CENTRE_SAMPLE_ROWS)]
        self._sketcher = sketcher = Sketcher(Scaling.fit(_head(sample), to_unit=False))
        self.n_rows, self.n_words = len(X), sketcher.packed_width
        epsilon = sketcher.epsilon
        rate = 2 * epsilon / (1 - epsilon) if X.shape[1] <= MOST_COLUMNS else np.inf
        self.gain = sketcher.scaling.scale**2
        self._settings = rate, sketcher.quantises, self.gain
        self._words = self._sketch(X, n_threads) if isinstance(X, np.ndarray) else None

    def rows(self, X: Table, some: slice | Indices) -> Rows:
        block = frozen(X[some])
        words = self._sketch(block, 1) if self._words is None else self._words[some]
        return Rows(SQUARED, block, words, *self._settings)

    def _sketch(self, X: Array, n_threads: int) -> Array:
        return self._sketcher(_head(X), n_threads, keep_points=False).packed

    def centres(self, values: Floats, labels: Indices, n_slots: int) -> Centres:
        """Put the centres `labels` in the first of `n_slots` slots, a multiple of LANES32."""
        _, words, _, margins = self._sketcher(_head(values[labels]), 1, keep_points=False)
        padded = np.zeros((n_slots, words.shape[1]), np.float32)
        padded[: len(words)], padded[len(words) :, -1] = words, -np.inf
        return Centres(values, labels, words, margins, as_panels(padded, LANES32))


def _head(X: Array) -> Array:
    """The bounds are proved up to MOST_COLUMNS. Those columns still give a lower bound."""
    return frozen(np.ascontiguousarray(X[:, :MOST_COLUMNS]))


@inlined
def base_of(rows: Rows, row: int) -> float:
    """Return what, less twice a score, is a lower bound. Reading it off the seed saves a fetch."""
    return float(-2.0 * rows.words[np.uint64(row), rows.words.shape[1] - 1] - ABSOLUTE_ERROR)


@inlined
def margin_of(rows: Rows, base: float) -> float:
    """Return the row's part of the gap from lower to upper bound: infinite if it may be clamped."""
    return rows.margin_rate * (base + 2.0 * ABSOLUTE_ERROR) if base < 0.5 * CLAMP**2 else np.inf


@helper
def score_rows(
    words: Array, quantised: bool, members: Indices, panels: Array, scores: Array, cold: bool
) -> None:
    """Write the scores of row `members[i]` to line i of `scores`, which has HEIGHT spare lines.

    If the rows are `cold`, and so in no cache, each tile fetches the next one's.
    """
    stride = scores.shape[1]
    for top in range(0, len(members), HEIGHT):
        offsets = simd.offsets_of(members, top, len(members), words.shape[1], HEIGHT)
        zero = simd.zeros(words, offsets, 1)
        coming = members[top + HEIGHT :]
        for number in range(len(panels)):
            seeds = simd.line(panels[number], words.shape[1] - 1, zero)
            if cold and quantised and number == 0 and len(coming) >= HEIGHT:
                tile = streamed_scores(words, offsets, coming, panels[number], zero, seeds)
            else:
                tile = sketch_scores(words, offsets, panels[number], quantised, zero, seeds)
            simd.store(scores, top * stride + number * LANES32, stride, tile)


@inlined
def best_score(scores: Array) -> np.float32:
    largest = simd.vector(scores, 0)
    for number in range(1, len(scores) // LANES32):
        largest = simd.maximum(largest, simd.vector(scores, number))
    return np.float32(simd.largest_lane(largest))


@inlined
def find_score(scores: Array, score: np.float32) -> int:
    """Return a place of the best score. It does not branch: the place is unpredictable."""
    place = 0
    for number in range(len(scores) // LANES32):
        lanes = simd.lanes_at_most(simd.splat(score), simd.vector(scores, number))
        found = number * LANES32 + simd.lowest_lane(lanes | (1 << LANES32))
        place = found if lanes else place
    return place
