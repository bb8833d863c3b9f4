"""Descent on an SVM's dual, by rounds on working sets, with a cache and shrinking.

The iterates depend on the data and `cache_bytes` alone. The threads, and the share of the cache
that a problem is given, only decide how often a row is computed again.
"""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Floats, Indices
from cs233fast._core.parallel.blocks import checkpoint, row_blocks, run_blocks
from cs233fast._core.parallel.progress import Advance, silent
from cs233fast._kernels.gram.cache import RowCache
from cs233fast._kernels.gram.expansion import weighted_sums
from cs233fast._kernels.gram.sources import Gram
from cs233fast._kernels.svm import rounds
from cs233fast._kernels.svm.working_set import Dual, Workspace, pass_on

_FEWEST_MEMBERS, _MOST_MEMBERS = 16, 512
_LEAST_THREADED_UPDATES = 1 << 21


class Settings(NamedTuple):
    tol: float
    max_iter: int | None
    cache_bytes: int
    n_sharing: int = 1  # problems that divide the cache among them
    n_threads: int = 1
    count_steps: Advance = silent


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
        self.gap, self.noise, self.n_steps, self.work = 2.0, 0.0, 0, 0.0
        self.unbounded_pair: list[int] = []
        self._gram, self._signs, self._settings = gram, signs, settings
        self._ledger = np.zeros(1, rounds.LEDGER)[0]

    @property
    def is_optimal(self) -> bool:
        return max(self.gap, self.noise) <= self._settings.tol

    @property
    def is_stuck(self) -> bool:
        """Whether more steps would only follow rounding errors, or never end."""
        return bool(self.unbounded_pair) or not self.gap > self.noise

    def restart_from(self, signed: Floats) -> None:
        """Take these multipliers, and compute the wishes afresh."""
        self.dual.signed[:], self.unbounded_pair = signed, []
        self.dual.wishes[:] = self._signs - self.scores(
            signed, np.arange(len(signed), dtype=np.int64)
        )
        self._ledger["drift"], self._ledger["travel"] = 0, np.abs(signed).sum()

    def run(self, most_steps: float, most_work: float = math.inf) -> None:
        """Go on until the gap is within `tol`, or it is stuck, or a total reaches its limit."""
        tol, largest_kernel = self._settings.tol, float(np.abs(self.dual.diagonal).max())
        rules = rounds.Rules(
            tol, float(most_steps), most_work, self._settings.cache_bytes, self._gram.depth(),
            largest_kernel, False,
        )  # fmt: skip
        while not self.unbounded_pair:
            active = self._descend(self.dual, self._gram, rules)
            if active is not None:
                self._descend_shrunk(active, rules)
            elif self.gap <= tol < self.gap + 2 * self._ledger["drift"]:
                self.restart_from(self.dual.signed)
            else:
                return

    def _descend_shrunk(self, active: Indices, rules: rounds.Rules) -> None:
        before = self.dual.signed.copy()
        part, rows = self.dual.among(active), active
        while True:
            still = self._descend(part, self._gram.among(rows), rules)
            self.dual.signed[rows] = part.signed
            if still is None:
                break
            part, rows = part.among(still), rows[still]
        self.unbounded_pair = [int(rows[place]) for place in self.unbounded_pair]
        idle = np.setdiff1d(np.arange(len(before), dtype=np.int64), rows, assume_unique=True)
        self.dual.wishes[idle] -= self.scores(self.dual.signed - before, idle)
        self.dual.wishes[rows] = part.wishes

    def _descend(self, dual: Dual, gram: Gram, rules: rounds.Rules) -> Indices | None:
        """Run rounds on these rows. If most of them should be set aside, return the others."""
        _, _, cache_bytes, n_sharing, n_threads, count_steps = self._settings
        n_rows, size = len(gram.rows), working_set_size(len(gram.rows), cache_bytes)
        cache = RowCache(gram, max(cache_bytes // (8 * n_rows * n_sharing), size), n_threads)
        space = Workspace.empty(size, n_rows)
        filler = rounds.Filler.of(cache.columns, size, n_threads)
        threaded = n_threads > 1 and n_rows * size >= _LEAST_THREADED_UPDATES
        rules, ledger = rules._replace(threaded_update=threaded), self._ledger
        ledger["n_rounds"], ledger["n_members"], ledger["unbounded"] = 0, 0, -1

        def update(rows: slice) -> None:
            pass_on(space, ledger["n_members"], cache.slots, dual.wishes, rows.start, rows.stop)

        outcome = rounds.PAUSED
        while outcome not in (rounds.STOPPED, rounds.WANTS_SHRINKING):
            checkpoint()
            outcome = rounds.run_rounds(dual, space, cache.slots, filler, rules, ledger)
            count_steps(int(ledger["n_steps"]) - self.n_steps)
            self.n_steps = int(ledger["n_steps"])
            if outcome == rounds.WANTS_ROWS:
                cache.compute(ledger["n_missing"])
            elif outcome == rounds.WANTS_UPDATE:
                run_blocks(update, row_blocks(n_rows, rounds.UPDATE_BLOCK), n_threads)
        self.gap, self.noise = float(ledger["gap"]), float(ledger["noise"])
        self.work = float(ledger["work"])
        self.unbounded_pair = [row for row in ledger["unbounded"].tolist() if row >= 0]
        return space.active[: ledger["n_active"]] if outcome == rounds.WANTS_SHRINKING else None

    def scores(self, signed: Floats, places: Indices) -> Floats:
        """Return the scores of some rows under these multipliers, before the bias."""
        support, gram = np.flatnonzero(signed), self._gram
        weights, n_threads = signed[support, np.newaxis], self._settings.n_threads
        rows = gram.rows[places]
        return weighted_sums(gram.among(support), weights, gram.points, rows, n_threads)[:, 0]
