"""Descent on an SVM's dual, by rounds on working sets, with a cache and shrinking.

The iterates depend on the data and `cache_bytes` alone. The threads, and the share of the cache
that a problem is given, only decide how often a row is computed again.
"""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core.arrays import Floats, Indices
from cs233fast._core.blocks import checkpoint, row_blocks, run_blocks
from cs233fast._kernels.gram.cache import RowCache
from cs233fast._kernels.gram.expansion import weighted_sums
from cs233fast._kernels.gram.sources import Gram
from cs233fast._kernels.svm.working_set import EPSILON, Dual, Workspace, choose, optimise, pass_on

_FEWEST_MEMBERS, _MOST_MEMBERS = 16, 512
_SHRINK_EVERY = 8  # rounds
_UPDATE_BLOCK = 4096  # wishes, which stay in the L1 cache
_LEAST_THREADED_UPDATES = 1 << 20


class Settings(NamedTuple):
    tol: float
    max_iter: int | None
    cache_bytes: int
    n_sharing: int = 1  # problems that divide the cache among them
    n_threads: int = 1


def working_set_size(n_rows: int, cache_bytes: int) -> int:
    fitting = cache_bytes // (4 * 8 * n_rows)  # in a quarter of the cache
    return min(max(fitting, _FEWEST_MEMBERS), _MOST_MEMBERS, n_rows)


def extreme_wishes(dual: Dual) -> tuple[float, float]:
    """Return the most that a row which can rise wishes for, and the least that one can fall to."""
    top = dual.wishes.max(initial=-math.inf, where=dual.signed < dual.highs)
    return float(top), float(dual.wishes.min(initial=math.inf, where=dual.signed > dual.lows))


class Descent:
    """Between calls of `run`, the wishes of all the rows are up to date."""

    def __init__(self, gram: Gram, signs: Floats, limits: Floats, settings: Settings) -> None:
        lows, highs = np.minimum(signs * limits, 0), np.maximum(signs * limits, 0)
        self.dual = Dual(lows, highs, gram.diagonal(), np.zeros(len(signs)), signs.copy())
        self.gap, self.noise = 2.0, 0.0
        self.unbounded_pair: list[int] = []
        self.n_steps, self.work = 0, 0.0  # the work is an estimate, in nanoseconds
        self._gram, self._signs, self._settings = gram, signs, settings
        self._largest_kernel = float(np.abs(self.dual.diagonal).max())
        self._drift = self._travel = 0.0

    @property
    def is_optimal(self) -> bool:
        return max(self.gap, self.noise) <= self._settings.tol

    @property
    def is_stuck(self) -> bool:
        """Whether more steps would only follow rounding errors, or never end."""
        return bool(self.unbounded_pair) or not self.gap > self.noise

    def restart_from(self, signed: Floats) -> None:
        self.dual.signed[:], self.unbounded_pair = signed, []
        self._recompute_wishes()

    def run(self, most_steps: float, most_work: float = math.inf) -> None:
        """Go on until the gap is within `tol`, or it is stuck, or a total reaches its limit."""
        while True:
            active = self._descend(self.dual, self._gram, most_steps, most_work)
            if active is not None:
                self._descend_shrunk(active, most_steps, most_work)
            elif self._drift and self.gap <= self._settings.tol < self.gap + 2 * self._drift:
                self._recompute_wishes()
            else:
                return

    def _descend_shrunk(self, active: Indices, most_steps: float, most_work: float) -> None:
        before = self.dual.signed.copy()
        part, rows = self.dual.among(active), active
        while True:
            still = self._descend(part, self._gram.among(rows), most_steps, most_work)
            self.dual.signed[rows] = part.signed
            if still is None:
                break
            part, rows = part.among(still), rows[still]
        if self.unbounded_pair:
            self.unbounded_pair = rows[self.unbounded_pair].tolist()
        idle = np.setdiff1d(np.arange(len(before)), rows, assume_unique=True)
        self.dual.wishes[idle] -= self._scores(self.dual.signed - before, idle)
        self.dual.wishes[rows] = part.wishes

    def _descend(
        self, dual: Dual, gram: Gram, most_steps: float, most_work: float
    ) -> Indices | None:
        """Run rounds on these rows. If most of them should be set aside, return the others."""
        tol, _, cache_bytes, n_sharing, n_threads = self._settings
        n_rows, size = len(gram.rows), working_set_size(len(gram.rows), cache_bytes)
        space, cache, n_members, n_rounds = Workspace.empty(size, n_rows), None, 0, 0
        while True:
            checkpoint()
            n_members, top, bottom, self.noise, n_support = choose(dual, space, n_members)
            self.gap, n_rounds = top - bottom, n_rounds + 1
            finished = self.gap <= tol or self.is_stuck
            if finished or self.n_steps >= most_steps or self.work >= most_work:
                return None
            # Shrinking costs the cached rows, so it waits until they overflow or have paid off.
            overflowing = 8 * n_rows * n_support > cache_bytes
            if n_rounds % _SHRINK_EVERY == 0 and (overflowing or n_rounds > gram.depth() // 2):
                rising = (dual.signed < dual.highs) & (dual.wishes >= bottom)
                active = np.flatnonzero(rising | (dual.signed > dual.lows) & (dual.wishes <= top))
                if 2 * len(active) <= n_rows and n_rows > 2 * size:
                    return active
            capacity = max(cache_bytes // (8 * n_rows * n_sharing), size)
            cache = cache or RowCache(gram, capacity, n_threads)
            cache.load(space.members[:n_members])
            allowed = int(min(most_steps - self.n_steps, 10 * n_members + 500))
            goal = max(0.9 * tol, 0.1 * self.gap, self.noise)
            n_steps, *pair = optimise(
                dual, space, n_members, cache.values, cache.slot_of, goal, allowed
            )
            if pair[0] >= 0:
                self.unbounded_pair = pair
                return None
            n_changed = self._pass_on(dual, space, n_members, cache)
            self.n_steps += n_steps
            per_value = gram.depth() / (40 if overflowing else 10 * n_rounds + 30) + 0.3
            self.work += 5e4 + n_rows * (4 + n_changed * per_value) + n_steps * (n_members + 60)

    def _pass_on(self, dual: Dual, space: Workspace, n_members: int, cache: RowCache) -> int:
        """Update the wishes, and the bound on what rounding has added to them."""
        n_rows, totals = len(dual.wishes), list[tuple[int, float]]()
        arguments = space.members[:n_members], space.changes, cache.values, cache.slot_of
        run_blocks(
            lambda rows: pass_on(*arguments, dual.wishes, rows.start, rows.stop),
            row_blocks(n_rows, _UPDATE_BLOCK),
            self._settings.n_threads if n_rows * n_members >= _LEAST_THREADED_UPDATES else 1,
            totals.append,
        )
        n_changed, travel = totals[0]
        self._travel += travel
        self._drift += EPSILON * (n_changed + 1) * (1 + self._largest_kernel * self._travel)
        return n_changed

    def _recompute_wishes(self) -> None:
        signed = self.dual.signed
        self.dual.wishes[:] = self._signs - self._scores(signed, np.arange(len(signed)))
        self._drift, self._travel = 0.0, float(np.abs(signed).sum())

    def _scores(self, signed: Floats, places: Indices) -> Floats:
        support, gram = np.flatnonzero(signed), self._gram
        weights, n_threads = signed[support, np.newaxis], self._settings.n_threads
        rows = gram.rows[places]
        return weighted_sums(gram.among(support), weights, gram.points, rows, n_threads)[:, 0]
