"""The epochs of SGD and Adam with their rules for stopping, and L-BFGS on all the rows at once."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Array, Floats, Indices
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.progress import Advance, annotate
from cs233fast._kernels.neural_network.engine import Engine
from cs233fast._kernels.neural_network.state import ADAM, SQUARED_ERROR, Rule

SCHEDULES = "constant", "invscaling", "adaptive"
_LEAST_ADAPTIVE_RATE = 1e-6
_STEEP = 0.1  # a gradient of this share of the loss is no optimum, nor just a kink of ReLU
_LEAST_RELATIVE_GAIN = 2.220446049250313e-09  # SciPy's default, which float32 cannot resolve


class Settings(NamedTuple):
    rule: Rule
    alpha: float
    rate: float
    schedule: str
    power_t: float
    max_iter: int
    max_fun: int
    tol: float
    n_iter_no_change: float
    shuffle: bool


class Problem(NamedTuple):
    rows: Indices  # those to train on
    targets: Floats  # for every row of X, as are the weights
    weights: Floats | None
    held_out: Indices
    score: Callable[[Floats], float]  # of the last layer's outputs for the rows held out


@dataclass
class History:
    """What one call leaves for the next."""

    rate: float
    n_steps: int = 0
    n_visits: int = 0
    n_stalls: int = 0  # epochs since the last gain of `tol`
    best_loss: float = math.inf
    best_score: float = -math.inf
    losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)


class Outcome(NamedTuple):
    weights: list[Array]
    loss: float
    n_iter: int
    shortfall: str  # why it has not converged, if it has not


class Diverged(Exception):
    """Its argument is the epoch, or 0 if the first weights already overflow."""


def descend(
    engine: Engine,
    problem: Problem,
    settings: Settings,
    history: History,
    random: Callable[[], np.random.RandomState],
    advance: Advance,
) -> Outcome:
    """Train by mini-batches, and bring `history` up to date."""
    rule, order, best = settings.rule, problem.rows.copy(), None
    batches, seed = _Batches(engine, problem, settings), 0
    if rule.dropout:
        seed = int(random().randint(2**63, dtype=np.int64))
    for epoch in range(1, settings.max_iter + 1):
        if settings.shuffle:
            random().shuffle(order)
        batches.set_rates(history)
        loss = batches.run(order, (history.n_visits, seed))[0]
        if not (math.isfinite(loss) and engine.is_finite()):
            raise Diverged(epoch)
        history.n_visits += len(order)
        history.losses.append(loss)
        if len(problem.held_out):
            if not np.isfinite(outputs := engine.scores(problem.held_out)).all():
                raise Diverged(epoch)
            history.scores.append(score := problem.score(outputs))
            gain = score - history.best_score if score > -math.inf else -math.inf
            if gain > 0 or best is None:
                history.best_score, best = score, engine.weights()
        else:
            gain, history.best_loss = history.best_loss - loss, min(history.best_loss, loss)
        annotate(advance, f"loss={loss:.5g}" + (f", score={score:.4f}" if best else ""))
        advance(1)
        if has_stopped := _end_epoch(history, settings, gain):
            break
    shortfall = (
        f"Stochastic Optimizer: Maximum iterations ({epoch}) reached and the optimization hasn't "
        f"converged yet. The loss is {loss:.4g}, and {history.n_stalls} epochs in a row have "
        f"gained less than tol={settings.tol:g}. Raise max_iter."
    )
    return Outcome(best or engine.weights(), loss, epoch, "" if has_stopped else shortfall)


def _end_epoch(history: History, settings: Settings, gain: float) -> bool:
    """Follow SGD's schedule, and return whether to stop."""
    schedule = "constant" if settings.rule.solver == ADAM else settings.schedule
    history.n_stalls = history.n_stalls + 1 if gain < settings.tol else 0
    if schedule == "invscaling":
        history.rate = settings.rate * (history.n_visits + 1.0) ** -settings.power_t
    if history.n_stalls <= settings.n_iter_no_change:
        return False
    if schedule != "adaptive" or history.rate <= _LEAST_ADAPTIVE_RATE:
        return True
    history.rate, history.n_stalls = history.rate / 5, 0
    return False


class _Batches:
    """An epoch's batches. Each is averaged over its own total weight."""

    def __init__(self, engine: Engine, problem: Problem, settings: Settings) -> None:
        self._engine, self._problem, self._settings = engine, problem, settings
        self._pieces = engine.pieces(len(problem.rows))
        firsts = self._pieces[self._pieces["is_first"] > 0]
        self._starts, self._lengths = firsts["start"], firsts["n_batch_rows"].astype(np.int64)
        self._batch_of_piece = np.cumsum(self._pieces["is_first"]) - 1
        self._shares = np.repeat(1 / self._lengths, self._lengths)
        self._pieces["decay"] = settings.alpha / self._pieces["n_batch_rows"]

    def set_rates(self, history: History) -> None:
        rule, rates = self._settings.rule, np.float64(history.rate)
        if rule.solver == ADAM:
            steps = self._batch_of_piece + (history.n_steps + 1.0)
            with np.errstate(under="ignore"):
                rates = rates * np.sqrt(1 - rule.beta_2**steps) / (1 - rule.momentum**steps)
        self._pieces["rate"] = rates
        history.n_steps += len(self._starts)

    def run(self, order: Indices, dropout: tuple[int, int] = (0, 0)) -> tuple[float, float]:
        """Return the mean loss as scikit-learn reports it, and the one whose gradient is taken.

        They differ for the squared error, which it reports as a mean over the outputs.
        """
        _, targets, weights, *_ = self._problem
        with np.errstate(all="ignore"):  # the caller checks the loss
            if weights is not None:
                totals = np.add.reduceat(weights := weights[order], self._starts)
                self._shares = weights / np.repeat(totals, self._lengths)
                self._pieces["decay"] = (self._settings.alpha / totals)[self._batch_of_piece]
            losses, penalty = self._engine.train(
                self._pieces, order, targets, self._shares, dropout
            )
            if weights is not None:
                losses *= self._shares * np.repeat(self._lengths, self._lengths)
            total = float(losses.sum())
        n_averaged = targets.shape[1] if self._settings.rule.loss == SQUARED_ERROR else 1
        return (total / n_averaged + penalty) / len(order), (total + penalty) / len(order)


def minimise(engine: Engine, problem: Problem, settings: Settings, advance: Advance) -> Outcome:
    """Run SciPy's L-BFGS. The engine's batch must hold all the rows."""
    from scipy.optimize import minimize  # slow to import

    start = engine.weights()
    batches, ends = _Batches(engine, problem, settings), np.cumsum([each.size for each in start])
    finite_losses: list[float] = []

    def load(flat: Floats) -> None:
        parts = zip(start, ends, strict=True)
        engine.set_weights([flat[end - each.size : end].reshape(each.shape) for each, end in parts])

    def objective(flat: Floats) -> tuple[float, Floats]:
        load(flat)
        loss, gradient = batches.run(problem.rows)[1], _flattened(engine.gradients())
        if math.isfinite(loss) and np.isfinite(gradient).all():
            finite_losses[:] = [loss]
            return loss, gradient
        if not finite_losses:
            raise Diverged(0)
        return 2 * finite_losses[0] + 1, np.zeros_like(flat)  # so that the line search backs off

    def report(intermediate_result: Any) -> None:
        annotate(advance, f"loss={intermediate_result.fun:.5g}")
        advance(1)

    least_gain = max(_LEAST_RELATIVE_GAIN, float(np.finfo(start[0].dtype).eps))
    options = {"maxiter": settings.max_iter, "maxfun": settings.max_fun, "gtol": settings.tol}
    with single_threaded_blas(), np.errstate(all="ignore"):
        result = minimize(
            objective,
            _flattened(start),
            method="L-BFGS-B",
            jac=True,
            callback=report,
            options={**options, "ftol": least_gain},
        )
        load(result.x)
    if not math.isfinite(loss := batches.run(problem.rows)[0]):
        raise Diverged(result.nit)
    slope, n_iter = np.abs(result.jac).max(), min(result.nit, settings.max_iter)
    shortfall = (
        f"lbfgs failed to converge after {n_iter} iteration(s): {result.message}. The largest "
        f"entry of the gradient is {slope:.2g}, and tol is {settings.tol:g}. Raise max_iter or "
        "max_fun, or standardise X."
    )
    is_short = result.status or slope > max(settings.tol, _STEEP * max(loss, 1))
    return Outcome(engine.weights(), loss, n_iter, shortfall if is_short else "")


def _flattened(arrays: list[Array]) -> Floats:
    return np.concatenate([each.ravel() for each in arrays], dtype=np.float64)
