"""An approximate inverse of the Hessian: its diagonal at first, and then a block for each plane.

Blocks are built, and later rebuilt, once the Hessian products since have cost as much as that
would. For two classes the one block is the whole Hessian.
"""

import math
from collections.abc import Callable

import numpy as np

from cs233fast._core.arrays import Floats
from cs233fast._core.blocks import run_blocks
from cs233fast._core.sparse import Sparse
from cs233fast._core.tables import spare_bytes, threads_within_budget
from cs233fast._core.threads import single_threaded_blas
from cs233fast._kernels.linalg import Cholesky
from cs233fast._kernels.logistic.losses import Losses
from cs233fast._kernels.logistic.objective import Objective, Point

_MOST_BLOCK_BYTES = 512 << 20
_CHEAP, _MOST_PRICE_TO_CONFIRM = 12, 300  # in Hessian products
_LEAST_DAMPING = 1e-13  # keeps rounding errors from driving the weights where no score changes
_FAINTEST = 1e-30  # of the first curvature: the same, where every row has faded
_FIRM = 1e-5  # of the diagonal
_SAMPLED_BELOW = 0.2  # of the mean curvature: lighter rows are taken with a chance in proportion


class Preconditioner:
    def __init__(self, objective: Objective) -> None:
        self._objective, self._diagonal = objective, np.empty(0)
        self.damping = self._first_diagonal = self._inverses = np.empty(0)
        self.dtype: type[np.floating] = np.float64
        self._blocks: list[Callable[[Floats], Floats]] = []
        self._n_uses, self.price = 0, 1.0

    @property
    def can_confirm(self) -> bool:
        """The diagonal is blind to nearly dependent columns, along which much may be left."""
        return bool(self._blocks) or self.price > _MOST_PRICE_TO_CONFIRM

    def prepare(self, point: Point, confirming: bool) -> None:
        """Get ready for a Newton step. `price` is then that of new blocks, in Hessian products.

        `damping` is to be added to the Hessian's diagonal.
        """
        objective, n_planes = self._objective, self._objective.shape[0]
        floors = _SAMPLED_BELOW * point.mean_curvatures
        floors *= self._estimate_price(len(objective.X) * n_planes) > _CHEAP
        squares, n_taken = objective.team.total(Losses.survey, point.place, floors)
        self.price, diagonal = self._estimate_price(n_taken), squares + objective.penalties
        due = self._n_uses + _CHEAP >= self.price or (confirming and not self.can_confirm)
        if not len(self._first_diagonal):
            self._first_diagonal = squares.max(axis=0) / point.value
        self.damping = (
            _LEAST_DAMPING * diagonal.max(axis=0) + _FAINTEST * point.value * self._first_diagonal
        )
        self._diagonal = diagonal + self.damping
        self._inverses = objective.learned / np.where(self._diagonal > 1e-300, self._diagonal, 1)
        # The penalty bounds the conditioning. Where it is firm, float32 curvature is close enough.
        firm = (objective.penalties >= _FIRM * diagonal.clip(1e-6))[:, 1:].all()
        single = firm and self.price > _CHEAP and not isinstance(objective.X, Sparse)
        self.dtype = np.float32 if single else np.float64
        if not due:
            return
        self._blocks, self._n_uses = [], 0
        blocks = objective.team.total(Losses.hessian_blocks, point.place, floors, self.dtype)

        def factor(k: int) -> Callable[[Floats], Floats]:
            block = blocks[k] * objective.learned * objective.learned[:, np.newaxis]
            seen = block.diagonal() + objective.penalties + self.damping
            # The sample may have missed the few rows that use a column.
            np.fill_diagonal(block, np.where(2 * seen < self._diagonal[k], self._diagonal[k], seen))
            factored = Cholesky(block)
            return factored.solve if self.dtype is np.float64 else factored.rough_solver()

        n_threads = threads_within_budget(objective.X, objective.n_threads, 8 * blocks[0].nbytes)
        with single_threaded_blas():
            run_blocks(factor, range(n_planes), n_threads, self._blocks.append)

    def apply(self, residual: Floats) -> Floats:
        self._n_uses += 1
        if not self._blocks:
            return self.apply_diagonal(residual)
        result = np.array([solve(r) for solve, r in zip(self._blocks, residual, strict=True)])
        return np.asarray(result * self._objective.learned)

    def apply_diagonal(self, residual: Floats) -> Floats:
        return residual * self._inverses

    def _estimate_price(self, n_taken: int) -> float:
        (n_planes, width), X = self._objective.shape, self._objective.X
        if 8 * n_planes * width**2 > min(_MOST_BLOCK_BYTES, spare_bytes(X)):
            return math.inf
        factoring = n_planes * (width**3 / 60 + 20 * width**2 + 2e5)
        one_product = (
            len(X) * (self._objective.row_length * (0.4 + n_planes / 8) + 2 * n_planes) + 6e4
        )
        return float((n_taken * (width * (width / 40 + 1) + 20) + factoring) / one_product)
