"""The loop over working sets, compiled so that small problems run side by side without the GIL.

It returns to Python for whatever needs threads or the caller's kernel, and picks up from its
ledger. Either way the iterates are the same.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, inlined, kernel
from cs233fast._core.compile.target import TALL
from cs233fast._core.data.arrays import EPSILON, Floats, Floats2, Indices1, frozen
from cs233fast._kernels.distance.products import Queries, Strip, centre_rows
from cs233fast._kernels.gram.cache import Slots, assign_slots
from cs233fast._kernels.gram.formula import LINEAR, Formula, write_lines
from cs233fast._kernels.gram.sources import Fill, FormulaFill
from cs233fast._kernels.svm.working_set import Dual, Workspace, choose, optimise, pass_on

PAUSED, STOPPED, WANTS_ROWS, WANTS_UPDATE, WANTS_SHRINKING = range(5)
UPDATE_BLOCK = 4096  # wishes, which stay in the L1 cache

_CALL_WORK = 2e7
_SHRINK_EVERY = 8  # rounds
_INLINE_ROWS = 8 * TALL  # computed at a time
_MOST_INLINE_WORK = 1 << 30  # products, for a whole working set

# Work is an estimate, in nanoseconds. `drift` bounds what rounding has added to the wishes.
LEDGER = np.dtype(
    [(name, float) for name in ("gap", "noise", "work", "drift", "travel")]
    + [(name, np.int64) for name in ("n_steps", "n_rounds", "n_members", "n_missing", "n_active")]
    + [("unbounded", np.int64, 2), ("overflowing", np.bool_), ("has_rows", np.bool_)],
    align=True,
)


class Rules(NamedTuple):
    tol: float
    most_steps: float
    most_work: float
    cache_bytes: int
    depth: int
    largest_kernel: float
    threaded_update: bool


class Filler(NamedTuple):
    """What the loop needs to compute rows itself. With no `slots`, it asks for them instead."""

    formula: Formula
    strip: Strip
    queries: Queries
    sums: Floats2
    slots: Indices1

    @classmethod
    def of(cls, columns: Fill, most_rows: int, n_threads: int) -> "Filler":
        if not isinstance(columns, FormulaFill):
            strip = Strip.about(np.zeros(1), frozen(np.zeros((1, 1))), 1)
            return cls._with_room(Formula(LINEAR), strip, 0)
        inline = n_threads == 1 and most_rows * columns.strip.panels.size <= _MOST_INLINE_WORK
        return cls._with_room(*columns, _INLINE_ROWS if inline else 0)

    @classmethod
    def _with_room(cls, formula: Formula, strip: Strip, n_rows: int) -> "Filler":
        rows, centred = np.empty((2, n_rows, len(strip.centre)))
        queries = Queries(rows, centred, np.empty(n_rows), np.arange(n_rows, dtype=np.int64))
        return cls(formula, strip, queries, strip.scratch(), np.empty(n_rows, np.int64))


@kernel
def run_rounds(
    dual: Dual,
    space: Workspace,
    slots: Slots,
    filler: Filler,
    rules: Rules,
    ledger: Annotated[Any, LEDGER],
) -> int:
    """Return why it stopped. The rows to shrink to are left in `space.active`."""
    n_rows, deadline = len(dual.wishes), ledger["work"] + _CALL_WORK
    while ledger["work"] < deadline:
        if not ledger["has_rows"]:
            outcome = _next_working_set(dual, space, rules, ledger)
            if outcome != PAUSED:
                return outcome
            ledger["n_missing"] = assign_slots(slots, space.members[: ledger["n_members"]])
            ledger["has_rows"] = True
            if ledger["n_missing"] and not _fill(filler, slots, ledger["n_missing"]):
                return WANTS_ROWS
        ledger["has_rows"], n_members = False, ledger["n_members"]
        allowed = int(min(rules.most_steps - ledger["n_steps"], 10 * n_members + 500))
        goal = max(0.9 * rules.tol, 0.1 * ledger["gap"], ledger["noise"])
        n_steps, i, j = optimise(dual, space, n_members, slots, goal, allowed)
        if i >= 0:
            ledger["unbounded"][0], ledger["unbounded"][1] = i, j
            return STOPPED
        _account(ledger, rules, n_rows, n_steps, space.changes[:n_members])
        if rules.threaded_update:
            return WANTS_UPDATE
        for first in range(0, n_rows, UPDATE_BLOCK):
            pass_on(space, n_members, slots, dual.wishes, first, first + UPDATE_BLOCK)
    return PAUSED


@inlined
def _next_working_set(dual: Dual, space: Workspace, rules: Rules, ledger: Any) -> int:
    ledger["n_members"], top, bottom, noise, n_support = choose(dual, space, ledger["n_members"])
    ledger["gap"], ledger["noise"], n_rows = top - bottom, noise, len(dual.wishes)
    spent = ledger["n_steps"] >= rules.most_steps or ledger["work"] >= rules.most_work
    if spent or not top - bottom > max(rules.tol, noise):
        return STOPPED
    ledger["n_rounds"] += 1
    ledger["overflowing"] = 8 * n_rows * n_support > rules.cache_bytes
    # Shrinking costs the cached rows, so it waits until they overflow or have paid off.
    due = ledger["overflowing"] or ledger["n_rounds"] > rules.depth // 2
    if due and ledger["n_rounds"] % _SHRINK_EVERY == 0 and n_rows > 2 * len(space.members):
        n_active = 0
        for row in range(n_rows):
            rising = dual.signed[row] < dual.highs[row] and dual.wishes[row] >= bottom
            space.active[n_active] = row
            n_active += rising or (dual.signed[row] > dual.lows[row] and dual.wishes[row] <= top)
        ledger["n_active"] = n_active
        if 2 * n_active <= n_rows:
            return WANTS_SHRINKING
    return PAUSED


@helper
def _fill(filler: Filler, slots: Slots, n_missing: int) -> bool:
    """Compute the missing rows. Return False if Python must, or has an overflow to report."""
    formula, strip, room, sums, targets = filler
    if len(targets) == 0:
        return False
    for first in range(0, n_missing, len(targets)):
        count = min(len(targets), n_missing - first)
        for k, row in enumerate(slots.missing[first : first + count]):
            targets[k] = slots.slot_of[row]
            for j in range(len(strip.centre)):
                room.rows[k, j] = strip.rows[row, j]
            centre_rows(strip.rows[row : row + 1], strip.centre, room.centred[k:], room.norms[k:])
        block = Queries(room.rows[:count], room.centred, room.norms, room.indices[:count])
        zero, stop = 0 * first, len(strip.rows)  # a literal would compile another signature
        if not write_lines(formula, block, strip, zero, stop, sums, slots.values, targets, zero):
            return False
    return True


@inlined
def _account(ledger: Any, rules: Rules, n_rows: int, n_steps: int, changes: Floats) -> None:
    n_changed = 0
    for change in changes:
        n_changed += change != 0
        ledger["travel"] += math.fabs(change)
    ledger["drift"] += EPSILON * (n_changed + 1) * (1 + rules.largest_kernel * ledger["travel"])
    # Fewer of the rows are new as the rounds go on, unless the cache keeps losing them.
    per_value = 0.3 + rules.depth / (40 if ledger["overflowing"] else 10 * ledger["n_rounds"] + 30)
    ledger["work"] += 5e3 + n_rows * (4 + n_changed * per_value) + n_steps * (len(changes) + 60)
    ledger["n_steps"] += n_steps
