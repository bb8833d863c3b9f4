"""Rows of a Gram matrix, kept within a fixed amount of memory."""

import numpy as np

from cs233fast._core.arrays import Indices
from cs233fast._core.jit import kernel
from cs233fast._kernels.gram.sources import Gram

ABSENT = -1


class RowCache:
    """Row i is `values[slot_of[i]]`, unless that slot is ABSENT. The oldest row leaves first."""

    def __init__(self, gram: Gram, capacity: int, n_threads: int) -> None:
        n_rows = len(gram.rows)
        capacity = min(capacity, n_rows)
        self.values = np.empty((capacity, n_rows))
        self.slot_of = np.full(n_rows, ABSENT)
        self._gram, self._n_threads = gram, n_threads
        self._fill = gram.source.against(gram.points, gram.rows, n_threads)
        self._owners, self._pinned = np.full(capacity, ABSENT), np.zeros(capacity, np.bool_)
        self._next_slot = 0

    def load(self, wanted: Indices) -> None:
        """Make sure of some distinct rows, no more than the capacity."""
        missing = np.empty_like(wanted)
        n_missing, self._next_slot = _assign_slots(
            wanted, self.slot_of, self._owners, self._pinned, self._next_slot, missing
        )
        if n_missing:
            missing = missing[:n_missing]
            points = self._gram.points[self._gram.rows[missing]]
            self._fill(points, self.values, self.slot_of[missing], self._n_threads)


@kernel
def _assign_slots(
    wanted: Indices, slot_of: Indices, owners: Indices, pinned: Indices, slot: int, missing: Indices
) -> tuple[int, int]:
    """Give slots to the rows that lack one. Return their number, and the next slot in turn."""
    n_missing = 0
    for row in wanted:
        if slot_of[row] == ABSENT:
            missing[n_missing] = row
            n_missing += 1
        else:
            pinned[slot_of[row]] = True
    for row in missing[:n_missing]:
        while pinned[slot]:
            slot = (slot + 1) % len(owners)
        if owners[slot] != ABSENT:
            slot_of[owners[slot]] = ABSENT
        owners[slot], slot_of[row] = row, slot
        slot = (slot + 1) % len(owners)
    for row in wanted:
        pinned[slot_of[row]] = False
    return n_missing, slot
