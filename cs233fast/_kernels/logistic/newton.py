"""Newton's method, with each step found by preconditioned conjugate gradients.

Every test compares a change in the objective with the objective, so none depends on units.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from cs233fast._core.arrays import Floats
from cs233fast._core.progress import Advance
from cs233fast._core.threads import single_threaded_blas
from cs233fast._kernels.logistic.losses import Losses
from cs233fast._kernels.logistic.objective import Objective, Point
from cs233fast._kernels.logistic.preconditioner import Preconditioner

_FEWEST_PRODUCTS, _MOST_PRODUCTS = 25, 1000  # allowed for one step
_MOST_KEPT_VALUES = 1 << 22
_ROUNDING = 1e-15  # of the objective
_NOISE = 1e-27  # a decrement that the gradient's own rounding could give
_TAIL_SLOPE = 0.2  # a step leaves none of a parabola's slope, and 1/e of an exponential's
_LONGEST_STEP, _MOST_PROBES = 8, 60
_FAR = 1e-2  # of the objective: with such a promise, the model is too poor to solve closely
_MOST_ROUGH_STEPS = 10  # a fit that is still far has hard rows, which rough steps only crawl past


class Outcome(NamedTuple):
    planes: Floats
    values: list[float]  # after each iteration
    gap: float  # the root of the last Newton decrement, over the objective; 0 if within rounding
    unbounded: bool


def minimise(
    objective: Objective, start: Floats, tol: float, max_iter: int, advance: Advance
) -> Outcome:
    """Stop after a step that promised at most `tol**2` of the objective, and changed no row much.

    A row far out on the loss's tail makes steps promise little, while its chance of error still
    falls by a factor of e in each. That ends when it stops holding the others back, or never.
    """
    preconditioner, values = Preconditioner(objective), list[float]()
    unpenalised, small = not objective.penalties.any(), max(tol**2, _NOISE)
    # Below a share of this, every row is on its own side, and longer weights do better for ever.
    lightest = objective.weights[objective.weights > 0].min() * unpenalised
    gap, budget, in_tail, confirming, n_settled = 1.0, _FEWEST_PRODUCTS, False, False, 0
    with single_threaded_blas():
        point = objective.at(_balanced(start))
        while len(values) < max_iter and point.value >= min(tol, 0.5) * lightest:
            preconditioner.prepare(point, confirming)
            far = _FAR * point.value if len(values) < _MOST_ROUGH_STEPS else math.inf
            step, solved = _newton_step(preconditioner, point, gap, far, budget)
            decrement = -float(np.vdot(point.gradient, step))
            gap = math.sqrt(max(decrement, 0) / point.value)
            before, point = point, _search(objective, point, step, decrement)
            values.append(min([point.value, *values[-1:]]))
            advance(1)
            flat = gap**2 <= small
            sliding = flat and _is_sliding(objective, before, point)
            in_tail = flat and (in_tail or sliding)
            settled = flat and (gap**2 <= _NOISE or (solved and not sliding))
            left = _most_left(objective, point) if settled else math.inf
            if settled and (preconditioner.can_confirm or left <= small):
                return Outcome(point.planes, values, 0.0, in_tail and unpenalised)
            n_settled += settled
            # Another step or two may bring that bound within reach, for less than blocks cost.
            confirming = flat and not (left <= 1e4 * small and n_settled <= 2)
            budget = budget if solved else min(2 * budget, _MOST_PRODUCTS)
    unbounded = unpenalised and (in_tail or point.value < lightest / 2)
    return Outcome(point.planes, values or [point.value], gap, unbounded)


def solve_at(objective: Objective, planes: Floats, gradient: Floats) -> Floats:
    """Return the Newton step that another gradient would give, solved for closely."""
    preconditioner = Preconditioner(objective)
    with single_threaded_blas():
        point = objective.at(planes)._replace(gradient=gradient)
        preconditioner.prepare(point, True)
        return _newton_step(preconditioner, point, 0, math.inf, _MOST_PRODUCTS)[0]


def _most_left(objective: Objective, point: Point) -> float:
    """Bound the share of the objective that blocks could yet promise, by the penalty alone.

    No scaled value exceeds 1, so solving for a bias changes no other slope by more than its own.
    """
    slopes, learned = np.abs(point.gradient), objective.learned[1:] > 0
    bends = point.mean_curvatures * len(objective.weights)
    with np.errstate(all="ignore"):
        left = (
            np.square(slopes[:, 1:] + slopes[:, :1])[:, learned] / objective.penalties[1:][learned]
        )
        return float((left.sum() + (np.square(slopes[:, 0]) / bends).sum()) / point.value)


def _is_sliding(objective: Objective, before: Point, after: Point) -> bool:
    least = _NOISE * before.value
    return objective.team.total(Losses.count_sliding, before.place, after.place, least) > 0


def _balanced(planes: Floats) -> Floats:
    """A shift common to all the planes changes no probability, and the optimum has none."""
    return planes - planes.sum(axis=0) / len(planes) if len(planes) > 1 else planes


def _newton_step(
    preconditioner: Preconditioner, point: Point, last_gap: float, far: float, budget: int
) -> tuple[Floats, bool]:
    """Return the step, and whether it was solved for as closely as it needs to be."""
    budget = int(min(max(preconditioner.price, budget), _MOST_PRODUCTS))
    bend = partial(preconditioner.bend, point)
    # The nearer the optimum, the more a closer solution is worth.
    share = min(max(last_gap, 1e-6), 0.05)
    solve = partial(_conjugate_gradients, bend, point.gradient, share, far, budget)
    if preconditioner.stiffness > 1:  # what is left may be that much more than it seems
        share /= preconditioner.stiffness
        solve = partial(_conjugate_directions, bend, point.gradient, share)
    step, solved = solve(preconditioner.apply)
    # A true Newton step promises at least this much. Less means that rounding spoiled it.
    least = np.vdot(point.gradient, preconditioner.apply_diagonal(point.gradient)) / step.size
    if -np.vdot(point.gradient, step) >= least / 4:
        return step, solved
    return solve(preconditioner.apply_diagonal)


def _conjugate_gradients(
    bend: Callable[[Floats], Floats],
    gradient: Floats,
    share: float,
    far: float,
    budget: int,
    precondition: Callable[[Floats], Floats],
) -> tuple[Floats, bool]:
    step, residual = np.zeros(gradient.shape), -_balanced(gradient)
    direction = _balanced(precondition(residual))
    first = size = float(np.vdot(residual, direction))
    promised = 0.0
    for n_products in range(1, budget + 1):
        bent = bend(direction)
        curvature = float(np.vdot(direction, bent))
        if not (size > 0 and curvature > 1e-100 * size):
            return (step if step.any() else direction), True
        step += size / curvature * direction
        gain = size * (size / curvature)
        promised += gain
        # Nash and Sofer's rule: the last product gained under half of the average.
        if promised > max(far, 2 * n_products * gain):
            return step, True
        residual = _balanced(residual - size / curvature * bent)
        improved = _balanced(precondition(residual))
        size, before = float(np.vdot(residual, improved)), size
        # `size` estimates what is left to promise. Its first value can be far too large.
        if size <= share * min(first, promised):
            return step, True
        direction = improved + size / before * direction
    return step, size <= 1e-3 * min(first, promised)


def _conjugate_directions(
    bend: Callable[[Floats], Floats],
    gradient: Floats,
    share: float,
    precondition: Callable[[Floats], Floats],
) -> tuple[Floats, bool]:
    """The same with full orthogonalisation, as a stiff Hessian soon undoes the short recurrence."""
    step, residual, promised = np.zeros(gradient.shape), -_balanced(gradient), 0.0
    n_kept = max(min(_MOST_KEPT_VALUES // step.size, step.size, _MOST_PRODUCTS), 1)
    directions, bents = np.zeros((2, n_kept, step.size))
    for n_products in range(min(_MOST_PRODUCTS, 4 * step.size + 20)):
        direction = _balanced(precondition(residual))
        if not np.vdot(residual, direction) > share * promised:
            return step, True
        if n_products % step.size == 0:  # only rounding is left to orthogonalise
            used = 0
        for _ in range(2):
            direction -= (bents[:used] @ direction.ravel() @ directions[:used]).reshape(step.shape)
        bent = _balanced(bend(direction))
        curvature = float(np.vdot(direction, bent))
        if not curvature > 0:
            return step, True
        direction, bent = direction / math.sqrt(curvature), bent / math.sqrt(curvature)
        length = float(np.vdot(residual, direction))
        step += length * direction
        residual -= length * bent
        promised += length**2
        slot = n_products % step.size % n_kept
        directions[slot], bents[slot], used = direction.ravel(), bent.ravel(), max(used, slot + 1)
    return step, False


def _search(objective: Objective, start: Point, step: Floats, decrement: float) -> Point:
    """Return a lower point along the step."""
    if not decrement > 0:
        return start

    def probe(length: float) -> tuple[Point, float]:
        with np.errstate(all="ignore"):  # a wild step is only shortened
            point = objective.at(start.planes + length * step)
            return point, -float(np.vdot(point.gradient, step)) / decrement

    length, (point, slope_left) = 1.0, probe(1.0)
    if slope_left > 0:
        while slope_left > _TAIL_SLOPE and length < _LONGEST_STEP:
            further, slope_left = probe(length := 2 * length)
            point = further if slope_left > 0 or further.value < point.value else point
        return point
    if point.value <= start.value * (1 + _ROUNDING) - 1e-4 * decrement:
        return point
    # Bisect to where the slope gives way. If that is sudden, one far row is coming back into play,
    # and the next step must start where that row has curvature.
    best, short, long = start, 0.0, 1.0
    for _ in range(_MOST_PROBES):
        length = (
            (short + long) / 2 if short else long / (2 if point.value < 2 * start.value else 16)
        )
        point, slope_left = probe(length)
        best = point if point.value < best.value else best
        short, long = (length, long) if slope_left > 0 else (short, length)
        if point is best and slope_left < 0.7:
            break
    return best
