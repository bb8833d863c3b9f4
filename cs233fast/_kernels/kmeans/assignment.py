"""The assignment step: choosing a method, and keeping the bounds of those that have any.

Every method gives each row its nearest centre, and the lowest label among equals.
"""

import math

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.compile.target import LANES32
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    Indices,
    Indices1,
    Input2,
    ShortIndices1,
    Singles1,
    Singles2,
)
from cs233fast._core.data.tables import STREAMED_VALUES, Dense, Table, short_blocks
from cs233fast._core.parallel.blocks import row_blocks, run_blocks, tapering_blocks
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.distance.metrics import SQUARED, Metric, deciding_rdist
from cs233fast._kernels.kmeans.bounds import WIDER, Bounds
from cs233fast._kernels.kmeans.brute_force import BruteForceAssigner, Panels
from cs233fast._kernels.kmeans.expansion import ExpansionAssigner, rdists_to_nearest
from cs233fast._kernels.kmeans.filtering import FilteringAssigner, tree_if_narrow
from cs233fast._kernels.kmeans.hamerly import assign_hamerly
from cs233fast._kernels.kmeans.scores import Sketching
from cs233fast._kernels.kmeans.totals import squared_gaps
from cs233fast._kernels.kmeans.yinyang import assign_yinyang
from cs233fast._kernels.neighbors.search import Searcher
from cs233fast._kernels.neighbors.tree import Tree

_BOUNDS_BUDGET = 256 << 20  # bytes of lower bounds; there is always at least one per row
_GROUP_WIDTH = 128  # a group's tile should cost more than keeping its bound
_MOST_WIDTH_IN_LANES = 64  # longer rows cost more to pack than lanes save
_MOST_CENTRES_IN_LANES = 1 << 12
_LONGEST_SHIFT = 1e38  # beyond every lower bound, yet finite, so that no bound becomes NaN
_CALL_VALUES = 1 << 26
_LEAST_THREADED_VALUES = 3 << 18  # once bounds settle most rows, fewer would not repay a hand-off
_BATCH_VALUES = 1 << 25
_FEWEST_ROWS_TO_SKETCH = 256

Prepared = Panels | Tree | Sketching | None


class BoundsAssigner:
    """Keeps `labels` nearest as the centres move."""

    def __init__(
        self, sketching: Sketching, centres: Floats, n_threads: int, spare: float = math.inf
    ) -> None:
        self._sketching, self._centres, self._n_threads = sketching, centres, n_threads
        n_rows, packed_width = sketching.n_rows, sketching.packed_width
        n_panels = -(-len(centres) // LANES32)
        most_groups = int(min(_BOUNDS_BUDGET, spare)) // (4 * n_rows)
        n_groups = max(min(n_panels * packed_width // _GROUP_WIDTH, most_groups), 1)
        self._group_size = -(-n_panels // n_groups) * LANES32
        self._n_groups = -(-len(centres) // self._group_size)
        self._order = _group_nearby(
            centres, np.arange(len(centres), dtype=np.int64), self._group_size
        )
        self._group_of = np.argsort(self._order) // self._group_size
        self.labels = np.zeros(n_rows, np.int32)
        self._uppers = np.full(n_rows, np.inf, np.float32)
        self._lowers = np.zeros((n_rows, self._n_groups), np.float32)

    def relabel(self, rows: Indices, labels: Indices) -> None:
        """Overrule some labels. Those rows will next be compared with every centre."""
        self.labels[rows], self._uppers[rows] = labels, np.inf

    def assign(self, X: Table, centres: Floats) -> None:
        sketching, n_groups, size = self._sketching, self._n_groups, self._group_size
        lengths = np.sqrt(squared_gaps(centres, self._centres, math.sqrt(sketching.gain)))
        with np.errstate(under="ignore"):
            shifts = np.minimum(lengths, _LONGEST_SHIFT).astype(np.float32) * WIDER
        self._centres = centres
        state = self.labels, self._uppers, self._lowers
        bounds = Bounds(*state, self._group_of, shifts, self._group_shifts(shifts))
        slots = sketching.centres(centres, self._order, n_groups * size)
        short = sketching.packed_width <= _MOST_WIDTH_IN_LANES
        in_lanes = short and n_groups == 1 and len(centres) <= _MOST_CENTRES_IN_LANES
        assign_block = assign_hamerly if in_lanes else assign_yinyang
        values_per_row = slots.panels.size // LANES32 + 64
        most = _CALL_VALUES // values_per_row

        def in_place(block: slice) -> None:
            assign_block(sketching.rows(X, block), slots, bounds.among(block))

        def fetching(block: slice) -> None:
            """Read only the rows whose bounds do not settle their label."""
            with np.errstate(over="ignore"):
                rows = block.start + bounds.among(block).loosen_the_settled()
            for piece in row_blocks(len(rows), STREAMED_VALUES // X.shape[1]):
                some, part = rows[piece], bounds.among(rows[piece])
                assign_block(sketching.rows(X, some), slots, part)
                self.labels[some], self._uppers[some], self._lowers[some] = part[:3]

        work = in_place if X.in_memory else fetching
        is_quick = X.in_memory and len(X) * slots.panels.size // LANES32 < _LEAST_THREADED_VALUES
        n_threads = 1 if is_quick else self._n_threads
        run_blocks(work, tapering_blocks(len(X), most >> 6, most, n_threads), n_threads)

    def _group_shifts(self, shifts: Array) -> Array:
        table = np.empty((len(shifts), self._n_groups), np.float32)
        _longest_other_shifts(shifts, self._order, self._group_size, table)
        return table


@kernel
def _longest_other_shifts(shifts: Singles1, order: Indices1, size: int, table: Singles2) -> None:
    """For each centre and group, write the longest shift of the group's other centres."""
    for group in range(table.shape[1]):
        members = order[group * size : (group + 1) * size]
        farthest, second = members[0], np.float32(0)
        for centre in members[1:]:
            second = max(second, min(shifts[centre], shifts[farthest]))
            farthest = centre if shifts[centre] > shifts[farthest] else farthest
        table[:, group] = shifts[farthest]
        table[farthest, group] = second


Assigner = BruteForceAssigner | ExpansionAssigner | FilteringAssigner | BoundsAssigner


def prepare(X: Table, n_centres: int, n_threads: int, *, once: bool = False) -> Prepared:
    """Choose the method, by making the form of the rows that its starts and iterations share.

    Sparse rows need none, and each shard makes its own.
    """
    if X.is_sparse or X.is_sharded:
        return None
    if panels := Panels.if_small(X, n_centres):
        return panels
    return (not once and tree_if_narrow(X, n_centres, n_threads)) or Sketching(X, n_threads)


def assigner_for(X: Table, prepared: Prepared, centres: Floats, n_threads: int) -> Assigner:
    if prepared is None:
        return ExpansionAssigner(X, n_threads)
    if isinstance(prepared, Panels):
        return BruteForceAssigner(prepared, len(X))
    if isinstance(prepared, Tree):
        return FilteringAssigner(prepared, len(X), n_threads)
    return BoundsAssigner(prepared, centres, n_threads, X.spare_bytes())


def _group_nearby(centres: Floats, labels: Indices, size: int) -> Indices:
    """Order labels so that each run of `size` lies close together, by halving along long axes."""
    n_groups = -(-len(labels) // size)
    if n_groups == 1:
        return labels
    points = centres[labels] - centres[labels].mean(axis=0)
    points /= np.abs(points).max() or 1
    along = (points * points).sum(axis=1)
    for _ in range(3):  # power iteration; einsum, because BLAS would leave its threads spinning
        along = np.einsum("ij,j", points, np.einsum("ij,i", points, along))
    halves = np.split(labels[np.argsort(along)], [n_groups // 2 * size])
    return np.concatenate([_group_nearby(centres, half, size) for half in halves])


def nearest_centres(X: Table, centres: Floats, n_threads: int, advance: Advance) -> Array:
    """Label rows once, with no bounds to keep."""
    if len(X) < _FEWEST_ROWS_TO_SKETCH and not X.is_sparse:
        _, nearest = Searcher(Dense(centres), SQUARED).nearest(X, 1, n_threads, advance)
        return nearest[:, 0].astype(np.int32)
    labels = np.empty(len(X), np.int32)
    # Dense rows are sketched a batch at a time. Sparse ones are read in place.
    for batch in row_blocks(len(X), len(X) if X.is_sparse else _BATCH_VALUES // X.shape[1]):
        rows = X.take(batch)
        prepared = prepare(rows, len(centres), n_threads, once=True)
        assigner = assigner_for(rows, prepared, centres, n_threads)
        assigner.assign(rows, centres)
        labels[batch] = assigner.labels
        advance(batch.stop - batch.start)
    return labels


def rdists_to_centres(X: Table, centres: Floats, labels: Array, n_threads: int) -> Floats:
    """Return each row's squared distance to its centre: if X is dense, by the deciding formula."""
    if X.is_sparse:
        return rdists_to_nearest(X, centres, n_threads)
    rdists = np.empty(len(X))
    run_blocks(
        lambda rows: _rdists_to_centres(
            SQUARED, X.dense(rows), centres, labels[rows], rdists[rows]
        ),
        short_blocks(X),
        n_threads,
    )
    return rdists


@kernel
def _rdists_to_centres(
    metric: Metric, X: Input2, centres: Floats2, labels: ShortIndices1, rdists: Floats1
) -> None:
    for row in range(len(X)):
        rdists[row] = deciding_rdist(metric, centres[labels[row]], X[row])
