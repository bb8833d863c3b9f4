"""The damped Hessian at a point, and its preconditioner: Jacobi, and later a block for each score.

Blocks are built, and later rebuilt, once the Hessian-vector products since have cost as much as
that would. For two classes the one block is the whole Hessian.
"""

import math

import numpy as np

from cs233fast._core.data.arrays import Floats
from cs233fast._kernels.logistic.block_solvers import Solver, block_solver
from cs233fast._kernels.logistic.losses import Losses
from cs233fast._kernels.logistic.objective import Objective
from cs233fast._kernels.optimize.interface import Point

_MOST_BLOCK_BYTES = 512 << 20
_CHEAP, _MOST_COST_TO_CONFIRM = 12, 300  # in Hessian products
_HEAD_START = 3  # products that a step is likely to save by new blocks
_NEGLIGIBLE_WORK = 1e6  # blocks that cost less are made for every step
_LEAST_DAMPING = 1e-13  # keeps rounding errors from driving the weights where no score changes
_FLOOR = 1e-30  # of the first curvature: the same, where every row's has vanished
_STIFF = 1e6  # beyond this, a Hessian that is summed has lost too much of the near rows' share
_LEAST_PENALTY = 1e-5  # of the diagonal
_SAMPLED_BELOW = 0.2  # of the mean curvature: lighter rows are sampled in proportion to theirs
_MOST_ROWS_PER_COLUMN = 12  # in a sample: more would hardly improve a block


class Hessian:
    def __init__(self, objective: Objective) -> None:
        self._objective, problem = objective, objective.problem
        self._damping = self._first_diagonal = self._inverses = np.empty(0)
        self._solve_blocks: Solver | None = None
        self._n_uses, self.cost, self.stiffness, self.noise = 0, 1.0, 1.0, 0.0
        self.is_rough = self.is_cheap = False
        value_work = objective.kind.value_work(problem.n_scores)
        self._spare_bytes = problem.X.spare_bytes()
        row_work = (problem.X.row_length + 1) * value_work + 2 * problem.n_scores
        self._product_work = len(problem.X) * row_work + 6e4  # about nanoseconds

    def can_confirm(self) -> bool:
        """The diagonal is blind to nearly dependent columns, along which much may be left."""
        return self._solve_blocks is not None or self.cost > _MOST_COST_TO_CONFIRM

    def move_to(self, point: Point, confirming: bool) -> None:
        """Get ready for a Newton step. `cost` is then that of new blocks, in Hessian products."""
        objective, problem = self._objective, self._objective.problem
        most_rows = _MOST_ROWS_PER_COLUMN * len(objective.scales)
        cutoffs = max(_SAMPLED_BELOW, len(problem.X) / most_rows) * point.mean_curvatures
        cutoffs *= self._estimate_cost(len(problem.X) * problem.n_scores) > _CHEAP
        cutoffs *= objective.columns.spreads is None  # a far row matters even with little curvature
        squares, n_rows = objective.total(objective.kind.hessian_diagonal, point.iterate, cutoffs)
        self.cost, diagonal = self._estimate_cost(n_rows), squares + objective.penalties
        self._set_damping(point, squares, diagonal.max(axis=0))
        # The penalty bounds the conditioning. If it is large, float32 curvature will do.
        penalised = (objective.penalties >= _LEAST_PENALTY * diagonal.clip(1e-6))[:, 1:].all()
        single = penalised and self.cost > _CHEAP and self.stiffness == 1
        single = single and objective.kind.has_float32
        self._point, self._dtype = point, np.float32 if single else np.float64
        self.is_rough = bool(single) and objective.kind.has_rough_gradient
        self._matrix: Floats | None = None  # the losses' Hessian, if the one block is exactly that
        diagonal += self._damping
        self._inverses = objective.free / np.where(diagonal > 1e-300, diagonal, 1)
        due = self._n_uses + _HEAD_START >= self.cost or (confirming and not self.can_confirm())
        self.is_cheap = self.cost * self._product_work < _NEGLIGIBLE_WORK
        if due or self.is_cheap:
            self._build_blocks(cutoffs, diagonal, single)

    def times(self, direction: Floats) -> Floats:
        """Multiply by the damped Hessian, with no pass over the rows if that is at hand."""
        objective, damping = self._objective, self._damping
        if self._matrix is not None:
            return np.asarray(
                direction @ self._matrix + (objective.penalties + damping) * direction
            )
        return objective.hessian_times(self._point, direction, self._dtype) + damping * direction

    def precondition(self, residual: Floats) -> Floats:
        self._n_uses += 1
        return self.estimated_solve(residual)

    def estimated_solve(self, residual: Floats) -> Floats:
        if self._solve_blocks is None:
            return self.jacobi(residual)
        return np.asarray(self._solve_blocks(residual) * self._objective.free)

    def jacobi(self, residual: Floats) -> Floats:
        return residual * self._inverses

    def _set_damping(self, point: Point, squares: Floats, largest: Floats) -> None:
        """Damp by the diagonal that rows within a few spreads of the centre would give."""
        objective, typical = self._objective, largest
        if not len(self._first_diagonal):
            self._first_diagonal = squares.max(axis=0) / point.value
        if objective.columns.spreads is not None:
            spreads = np.append(1, objective.columns.spreads) * objective.scales
            total = point.mean_curvatures.max() * len(objective.problem.X)
            typical = np.minimum(largest, objective.penalties + total * np.square(4 * spreads))
        self.stiffness = float(np.max(largest / np.maximum(typical, 1e-300), initial=1))
        roundings = 2.0**-51 * point.params if self.stiffness > 1 else None
        self.noise = 0.0 if roundings is None else float(np.vdot(squares, np.square(roundings)))
        self._damping = _LEAST_DAMPING * typical + _FLOOR * point.value * self._first_diagonal

    def _build_blocks(self, cutoffs: Floats, diagonal: Floats, single: bool) -> None:
        objective, problem = self._objective, self._objective.problem
        self._solve_blocks, self._n_uses = None, 0
        blocks = objective.total(Losses.hessian_blocks, self._point.iterate, cutoffs, self._dtype)
        fixed, diagonals = objective.free == 0, np.einsum("kii->ki", blocks)
        blocks[:, fixed], blocks[:, :, fixed] = 0, 0
        if len(blocks) == 1 and not cutoffs[0] and not single and self.stiffness < _STIFF:
            self._matrix = blocks[0].copy()
        seen = diagonals + objective.penalties + self._damping
        # The sample may have missed the few rows that use a column.
        diagonals[:] = np.where(2 * seen < diagonal, diagonal, seen)
        n_threads = problem.X.threads_within_budget(problem.n_threads, 8 * blocks[0].nbytes)
        self._solve_blocks = block_solver(blocks, single, n_threads)

    def _estimate_cost(self, n_sampled: int) -> float:
        problem, width = self._objective.problem, len(self._objective.scales)
        if 8 * problem.n_scores * width**2 > min(_MOST_BLOCK_BYTES, self._spare_bytes):
            return math.inf
        factoring = problem.n_scores * (width**3 / 60 + 20 * width**2 + 2e5)
        return float((n_sampled * (width * (width / 40 + 1) + 20) + factoring) / self._product_work)
