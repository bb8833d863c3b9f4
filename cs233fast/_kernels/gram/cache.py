"""Rows of a Gram matrix, kept within a fixed amount of memory."""

from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import Floats2, Indices1, Mask1
from cs233fast._kernels.gram.matrix import Gram, rows_at

ABSENT = -1


class Slots(NamedTuple):
    """Row i is `values[slot_of[i]]`, unless that slot is ABSENT. The oldest row leaves first."""

    values: Floats2
    slot_of: Indices1
    owners: Indices1  # the row in each slot
    pinned: Mask1
    next_slot: Indices1  # one entry: the slot to reuse next
    missing: Indices1  # the rows that were last given slots, and are yet to be computed


class RowCache:
    def __init__(self, gram: Gram, capacity: int, n_threads: int) -> None:
        n_rows = len(gram.rows)
        capacity = min(capacity, n_rows)
        self.slots = Slots(
            np.empty((capacity, n_rows)),
            np.full(n_rows, ABSENT, np.int64),
            np.full(capacity, ABSENT, np.int64),
            np.zeros(capacity, np.bool_),
            np.zeros(1, np.int64),
            np.empty(capacity, np.int64),
        )
        self.gram, self.packed, self.n_threads = gram, gram.pack(n_threads), n_threads

    def compute(self, n_missing: int) -> None:
        """Fill the slots that `assign_slots` last gave out."""
        missing = self.slots.missing[:n_missing]
        points = rows_at(self.gram.points, self.gram.rows[missing])
        slots = self.slots.slot_of[missing]
        self.gram.fill(self.packed, points, self.slots.values, slots, self.n_threads)

    def compute_all(self) -> None:
        self.compute(assign_slots(self.slots, np.arange(len(self.gram.rows), dtype=np.int64)))


@kernel
def assign_slots(slots: Slots, wanted: Indices1) -> int:
    """Make room for some distinct rows, no more than the capacity. Return how many are missing."""
    _, slot_of, owners, pinned, next_slot, missing = slots
    n_missing, slot = 0, next_slot[0]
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
    next_slot[0] = slot
    return n_missing
