"""The loop of `decomposition`, compiled so that small problems run side by side without the GIL.

It returns to Python for whatever needs threads or the caller's kernel, and then resumes from its
`STATUS` record. Either way the iterates are the same.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, inlined, kernel
from cs233fast._core.compile.target import TALL
from cs233fast._core.data.arrays import EPSILON, Floats, Floats2, Indices1, frozen
from cs233fast._kernels.distance.encoding import Encoding, encode_rows
from cs233fast._kernels.distance.products import Queries, Strip
from cs233fast._kernels.gram.cache import RowCache, Slots, assign_slots
from cs233fast._kernels.gram.formula import LINEAR, Formula, write_lines
from cs233fast._kernels.gram.matrix import LEAST_THREADED_WORK
from cs233fast._kernels.svm.working_set import (
    Dual,
    Workspace,
    run_smo,
    select,
    slopes,
    update_gradient,
)

PAUSED, STOPPED, WANTS_ROWS, WANTS_UPDATE, WANTS_SHRINKING = range(5)
UPDATE_BLOCK = 4096  # entries of the gradient, which stay in the L1 cache
# So few rows take no time, so they go on towards the optimum, where every form of X agrees.
FEW_ROWS, TIGHT_GAP = 128, 1e-10

_CALL_WORK = 2e7
# With more free variables than a working set holds, the rounds are block Gauss-Seidel iterations,
# which over-relaxation speeds up (Mangasarian and Musicant, 1999).
_RELAXATION = 1.4
_SHRINK_EVERY = 8  # rounds
_INLINE_ROWS = 8 * TALL  # computed at a time
_MOST_INLINE_WORK = 1 << 30  # products, for a whole working set

# `gap_error` is the rounding error of a fresh gradient, and `drift` bounds what updates have added.
# `allowance` is what estimated kernel values may hide of the gap.
STATUS = np.dtype(
    [(name, float) for name in ("gap", "gap_error", "allowance", "work", "drift", "total_change")]
    + [(name, np.int64) for name in ("n_steps", "n_rounds", "n_working", "n_missing", "n_active")]
    + [("unbounded", np.int64, 2), ("cache_full", np.bool_), ("has_rows", np.bool_)],
    align=True,
)


class Options(NamedTuple):
    tol: float
    most_steps: float
    most_work: float
    cache_bytes: int
    cost: int  # products for one kernel value
    largest_kernel: float
    largest_linear: float
    updates_in_python: bool
    kernel_error: float  # of any value, if they are estimates


class InlineRows(NamedTuple):
    """What the loop needs to compute kernel rows itself. With no `slots`, it asks Python."""

    formula: Formula
    strip: Strip
    queries: Queries
    sums: Floats2
    slots: Indices1

    @classmethod
    def of(cls, cache: RowCache, most_rows: int) -> "InlineRows":
        if cache.gram.has_tiles:
            formula, strip = cache.gram.formula, cache.packed
            most = _MOST_INLINE_WORK if cache.n_threads == 1 else LEAST_THREADED_WORK
            inline = most_rows * strip.panels.size <= most
        else:  # the kernel's signature still needs a formula
            formula, inline = Formula(LINEAR), False
            strip = Strip.of(frozen(np.zeros((1, 1))), Encoding(np.zeros(1)), 1)
        n_rows = _INLINE_ROWS * inline
        rows, words = (np.empty((n_rows, each.shape[1])) for each in (strip.rows, strip.panels))
        queries = Queries(rows, words, np.empty(n_rows), np.arange(n_rows, dtype=np.int64))
        return cls(formula, strip, queries, strip.scratch(), np.empty(n_rows, np.int64))


@kernel
def run_rounds(
    dual: Dual,
    space: Workspace,
    slots: Slots,
    inline: InlineRows,
    options: Options,
    status: Annotated[Any, STATUS],
) -> int:
    """Select a working set, fetch its kernel rows, run SMO, update the gradient; and repeat.

    Return why it stopped. The rows to shrink to are left in `space.active`.
    """
    n_rows, deadline = len(dual.neg_grad), status.work + _CALL_WORK
    while status.work < deadline:
        if not status.has_rows:
            outcome = _next_working_set(dual, space, options, status)
            if outcome != PAUSED:
                return outcome
            status.has_rows = True
            if not len(slots.values):
                return WANTS_ROWS
            status.n_missing = assign_slots(slots, space.working[: status.n_working])
            if status.n_missing and not _compute_rows(inline, slots, status.n_missing):
                return WANTS_ROWS
        status.has_rows, n_working = False, status.n_working
        allowed = int(min(options.most_steps - status.n_steps, 10 * n_working + 500))
        goal = max(0.9 * _target(options, status), 0.1 * status.gap, status.gap_error)
        if n_rows <= FEW_ROWS:
            goal = min(goal, max(TIGHT_GAP * options.largest_linear, status.gap_error))
        is_crowded = n_working == len(space.working) and not len(slots.values)
        relaxation = _RELAXATION if is_crowded else 1.0
        n_steps, i, j = run_smo(dual, space, n_working, slots, goal, allowed, relaxation)
        if i >= 0:
            status.unbounded[0], status.unbounded[1] = i, j
            return STOPPED
        _count_work(status, options, n_rows, n_steps, space.changes[:n_working])
        if options.updates_in_python:
            return WANTS_UPDATE
        for first in range(0, n_rows, UPDATE_BLOCK):
            update_gradient(space, n_working, slots, dual.neg_grad, first, first + UPDATE_BLOCK)
    return PAUSED


@inlined
def _target(options: Options, status: Any) -> float:
    """Return the gap that proves `tol`. If estimates cannot, it is for exact values to go on."""
    left = options.tol - status.allowance
    return float(left if left >= options.tol / 8 else options.tol)


@inlined
def _next_working_set(dual: Dual, space: Workspace, options: Options, status: Any) -> int:
    """Return PAUSED unless it is over. Shrinking drops bounded variables in no violation."""
    n_working, up_max, low_min, terms, n_support = select(dual, space, status.n_working)
    status.n_working, gap_error = n_working, 4 * EPSILON * (terms + options.largest_linear)
    status.gap, status.gap_error, n_rows = up_max - low_min, gap_error, len(dual.neg_grad)
    status.allowance = 0.0
    for multiplier in dual.beta[: n_rows * (options.kernel_error > 0)]:
        status.allowance += 2 * options.kernel_error * math.fabs(multiplier)
    spent = status.n_steps >= options.most_steps or status.work >= options.most_work
    if spent or not up_max - low_min > max(_target(options, status), gap_error):
        return STOPPED
    status.n_rounds += 1
    status.cache_full = 8 * n_rows * n_support > options.cache_bytes
    # Shrinking costs the cached rows, so it waits until the cache is full or they have paid off.
    due = status.cache_full or status.n_rounds > options.cost // 2
    if due and status.n_rounds % _SHRINK_EVERY == 0 and n_rows > 2 * len(space.working):
        n_active = 0
        for row in range(n_rows):
            rising, falling = slopes(dual, row)
            up = dual.beta[row] < dual.upper[row] and rising >= low_min
            space.active[n_active] = row
            n_active += up or (dual.beta[row] > dual.lower[row] and falling <= up_max)
        status.n_active = n_active
        # Once the cache is full its rows are soon lost anyway, so a smaller gain is worth taking.
        if n_active <= n_rows * (0.8 if status.cache_full else 0.5):
            return WANTS_SHRINKING
    return PAUSED


@helper
def _compute_rows(inline: InlineRows, slots: Slots, n_missing: int) -> bool:
    """Compute the missing rows. Return False if Python must, or has an overflow to report."""
    formula, strip, spare, sums, targets = inline
    if len(targets) == 0:
        return False
    for first in range(0, n_missing, len(targets)):
        count = min(len(targets), n_missing - first)
        for k, row in enumerate(slots.missing[first : first + count]):
            targets[k] = slots.slot_of[row]
            for j in range(strip.rows.shape[1]):
                spare.rows[k, j] = strip.rows[row, j]
            encode_rows(strip.rows[row : row + 1], strip.encoding, spare.words[k:], spare.norms[k:])
        block = Queries(spare.rows[:count], spare.words, spare.norms, spare.indices[:count])
        zero, stop = 0 * first, len(strip.rows)  # a literal would compile another signature
        if not write_lines(formula, block, strip, zero, stop, sums, slots.values, targets, zero):
            return False
    return True


@inlined
def _count_work(status: Any, options: Options, n_rows: int, n_steps: int, changes: Floats) -> None:
    n_changed = 0
    for change in changes:
        n_changed += change != 0
        status.total_change += math.fabs(change)
    terms = options.largest_linear + options.largest_kernel * status.total_change
    status.drift += EPSILON * (n_changed + 1) * terms
    # Fewer of the rows are new as the rounds go on, unless the cache keeps losing them.
    per_value = 0.3 + options.cost / (40 if status.cache_full else 10 * status.n_rounds + 30)
    status.work += 5e3 + n_rows * (4 + n_changed * per_value) + n_steps * (len(changes) + 60)
    status.n_steps += n_steps
