"""What a solver asks of a smooth convex loss with an L2 penalty. See `logistic` for an example."""

from typing import NamedTuple, Protocol

from cs233fast._core.data.arrays import Floats


class Iterate(NamedTuple):
    number: int  # identifies it in caches
    params: Floats


class Point(NamedTuple):
    iterate: Iterate
    value: float
    gradient: Floats
    mean_curvatures: Floats  # of the rows' losses, by score

    @property
    def params(self) -> Floats:
        return self.iterate.params


class SmoothObjective(Protocol):
    penalties: Floats  # the penalty's second derivatives
    min_weight: float  # of a row; a loss well below it falls for ever as the parameters grow

    def at(self, params: Floats) -> Point: ...
    def roughly_at(self, params: Floats) -> tuple[float, Floats]: ...  # the value and gradient
    def project(self, params: Floats) -> Floats: ...  # away from where the loss is constant
    def extrapolated(self, point: Point) -> Point: ...  # this point, or a lower one
    def decrement_bound(self, point: Point) -> float: ...  # of the next step, over the value
    def on_tail(self, before: Point, after: Point) -> bool: ...  # if so, a decrement proves nothing


class HessianOperator(Protocol):
    cost: float  # of a better preconditioner, in products
    stiffness: float  # how many times far rows multiply the diagonal
    noise: float  # the decrement that the rounding of their scores can give
    is_cheap: bool  # whether a step costs so little that its further digits are worth having
    is_rough: bool  # whether `roughly_at` would be quick here, and good enough to steer by

    def move_to(self, point: Point, confirming: bool) -> None: ...
    def can_confirm(self) -> bool: ...  # that little is left, after a small decrement
    def times(self, direction: Floats) -> Floats: ...
    def estimated_solve(self, residual: Floats) -> Floats: ...
    def precondition(self, residual: Floats) -> Floats: ...  # the same, counted as a product
    def jacobi(self, residual: Floats) -> Floats: ...
