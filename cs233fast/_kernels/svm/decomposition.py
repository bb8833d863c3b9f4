"""The decomposition method with shrinking (Joachims, 1999), for LIBSVM's quadratic programme:

    minimise ½ betaᵀ K beta - yᵀ beta + epsilon * sum(abs(beta)),  subject to sum(beta) = 0.

To classify, epsilon is 0 and 0 <= y * beta <= C. For regression, abs(beta) <= C: that is one
variable for each row, where LIBSVM has two. Each round optimises a `working_set`
with the other variables fixed. The iterates depend on the data and `cache_bytes` alone: threads,
and a problem's share of the cache, only decide how often a kernel row is computed again.
"""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Floats, Indices
from cs233fast._core.parallel.blocks import checkpoint
from cs233fast._core.parallel.progress import Advance, silent
from cs233fast._kernels.gram.expansion import gram_product
from cs233fast._kernels.gram.matrix import Gram
from cs233fast._kernels.svm import rounds
from cs233fast._kernels.svm.kernel_rows import kernel_rows
from cs233fast._kernels.svm.working_set import Dual


class QuadraticProgram(NamedTuple):
    gram: Gram  # K
    signs: Floats  # or the targets of a regression
    C: Floats  # the upper bounds
    epsilon: float | None = None  # only for a regression


class Settings(NamedTuple):
    tol: float
    max_iter: int | None
    cache_bytes: int
    n_sharing: int = 1  # problems that divide the cache among them
    n_threads: int = 1
    count_steps: Advance = silent

    def most_steps(self, otherwise: float) -> float:
        return otherwise if self.max_iter is None else self.max_iter


def gradient_extremes(dual: Dual) -> tuple[float, float]:
    """Return `up_max` and `low_min`, as `working_set` defines them."""
    lower, upper, _, beta, neg_grad, epsilon = dual
    rising = neg_grad - np.where(beta >= 0, epsilon, -epsilon) if epsilon else neg_grad
    falling = neg_grad + np.where(beta <= 0, epsilon, -epsilon) if epsilon else neg_grad
    up_max = rising.max(initial=-math.inf, where=beta < upper)
    return float(up_max), float(falling.min(initial=math.inf, where=beta > lower))


class Decomposition:
    """Starts from alpha = 0. Between calls of `run`, the whole gradient is up to date."""

    def __init__(self, problem: QuadraticProgram, settings: Settings) -> None:
        gram, signs, C, epsilon = problem
        self.problem, self.settings, self._targets = problem, settings, signs
        lower, upper = -C, C.copy()
        if epsilon is None:
            lower, upper = np.minimum(signs * C, 0), np.maximum(signs * C, 0)
        self.dual = Dual(
            lower, upper, gram.diagonal(), np.zeros(len(C)), signs.copy(), epsilon or 0.0
        )
        self.gap, self.gap_error, self.n_steps, self.work = math.inf, 0.0, 0, 0.0
        self.unbounded_pair: list[int] = []
        self._status, self._gram = np.zeros(1, rounds.STATUS)[0], gram.estimated()

    @property
    def is_optimal(self) -> bool:
        return max(self.gap, self.gap_error) <= self.settings.tol

    @property
    def is_stuck(self) -> bool:
        """Whether more steps would only follow rounding errors, or never end."""
        return bool(self.unbounded_pair) or not self.gap > self.gap_error

    def restart_from(self, beta: Floats) -> None:
        """Take these multipliers, and compute the gradient afresh."""
        self.dual.beta[:], self.unbounded_pair = beta, []
        self.dual.neg_grad[:] = self._targets - self.scores(beta)
        self._status["drift"], self._status["total_change"] = 0, np.abs(beta).sum()

    def run(self, most_steps: float, most_work: float = math.inf) -> None:
        """Go on until the gap is within `tol`, or it is stuck, or a total reaches its limit.

        Estimated kernel values give way to exact ones, unless they have proved `tol`.
        """
        self._run(most_steps, most_work)
        if self._gram.error:
            self.gap += float(self._status["allowance"] + 2 * self._status["drift"])
            self._gram = self.problem.gram
            if not self.is_optimal:
                self.restart_from(self.dual.beta)
                self._run(most_steps, most_work)

    def _run(self, most_steps: float, most_work: float) -> None:
        tol, largest_kernel = self.settings.tol, float(np.abs(self.dual.diagonal).max())
        options = rounds.Options(
            tol, float(most_steps), most_work, self.settings.cache_bytes, self._gram.cost,
            largest_kernel, float(np.abs(self._targets).max()), False, self._gram.error,
        )  # fmt: skip
        while not self.unbounded_pair:
            active = self._run_rounds(self.dual, self._gram, options)
            if active is not None:
                self._run_shrunk(active, options)
            elif self.gap <= tol < self.gap + 2 * self._status["drift"]:
                self.restart_from(self.dual.beta)
            else:
                return

    def _run_shrunk(self, active: Indices, options: rounds.Options) -> None:
        """Optimise the active rows alone, and then reconstruct the gradient of the others."""
        before = self.dual.beta.copy()
        part, rows = self.dual.among(active), active
        while True:
            left = self._run_rounds(part, self._gram.among(rows), options)
            self.dual.beta[rows] = part.beta
            if left is None:
                break
            part, rows = part.among(left), rows[left]
        self.unbounded_pair = [int(rows[i]) for i in self.unbounded_pair]
        inactive = np.setdiff1d(np.arange(len(before), dtype=np.int64), rows, assume_unique=True)
        self.dual.neg_grad[inactive] -= self.scores(self.dual.beta - before, inactive)
        self.dual.neg_grad[rows] = part.neg_grad

    def _run_rounds(self, dual: Dual, gram: Gram, options: rounds.Options) -> Indices | None:
        """Run rounds on these rows. If shrinking would drop most of them, return the others."""
        _, _, cache_bytes, n_sharing, n_threads, count_steps = self.settings
        regression, status = self.problem.epsilon is not None, self._status
        source = kernel_rows(gram, regression, cache_bytes, n_sharing, n_threads)
        space, slots = source.space, source.cache.slots
        inline = rounds.InlineRows.of(source.cache, len(space.working))
        options = options._replace(updates_in_python=source.updates_in_python)
        if not len(slots.values):
            options = options._replace(cache_bytes=0)
        status["n_rounds"], status["n_working"], status["unbounded"] = 0, 0, -1
        outcome = rounds.PAUSED
        while outcome not in (rounds.STOPPED, rounds.WANTS_SHRINKING):
            checkpoint()
            outcome = rounds.run_rounds(dual, space, slots, inline, options, status)
            count_steps(int(status["n_steps"]) - self.n_steps)
            self.n_steps = int(status["n_steps"])
            if outcome == rounds.WANTS_ROWS:
                source.fetch(status)
            elif outcome == rounds.WANTS_UPDATE:
                source.update(status["n_working"], dual.neg_grad)
        self.gap, self.gap_error = float(status["gap"]), float(status["gap_error"])
        self.work = float(status["work"])
        self.unbounded_pair = [row for row in status["unbounded"].tolist() if row >= 0]
        return space.active[: status["n_active"]] if outcome == rounds.WANTS_SHRINKING else None

    def scores(self, beta: Floats, indices: Indices | slice = slice(None)) -> Floats:
        """Return `(K @ beta)[indices]`: the decision function before the bias."""
        gram = self._gram
        return gram_product(gram, beta, gram.rows[indices], self.settings.n_threads)
