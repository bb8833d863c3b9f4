"""An approximate inverse of the Hessian: its diagonal at first, and then a block for each plane.

Blocks are built, and later rebuilt, once the Hessian products since have cost as much as that
would. For two classes the one block is the whole Hessian.
"""

import math

import numpy as np

from cs233fast._core.arrays import Floats
from cs233fast._core.blocks import run_blocks
from cs233fast._core.threads import single_threaded_blas
from cs233fast._kernels.linalg import Cholesky
from cs233fast._kernels.logistic.objective import Objective, Point
from cs233fast._kernels.moments import products

_MOST_BLOCK_BYTES = 512 << 20
_NEGLIGIBLE = 0.02  # of the mean curvature: such rows count on the diagonal only


class Preconditioner:
    def __init__(self, objective: Objective) -> None:
        self._objective, self._diagonal = objective, np.empty(0)
        self._blocks: list[Cholesky] = []
        self._n_uses, self.price = 0, 1.0

    def prepare(self, point: Point) -> None:
        """Get ready for a Newton step. `price` is then that of new blocks, in Hessian products."""
        objective, (n_planes, width) = self._objective, self._objective.shape
        curvatures = objective.curvatures(point).T
        heavy = curvatures > _NEGLIGIBLE * curvatures.mean(axis=1, keepdims=True)
        building = np.count_nonzero(heavy) * width * (width / 40 + 1) + n_planes * (
            width**3 / 60 + 20 * width**2 + 1e5
        )
        using = curvatures.shape[1] * (width * (0.4 + n_planes / 8) + 2 * n_planes) + 3e4
        self.price = building / using if 8 * n_planes * width**2 <= _MOST_BLOCK_BYTES else math.inf
        due = self._n_uses + 2 >= self.price
        if due or not self._blocks:
            self._diagonal = objective.hessian_diagonal(point)
        if not due:
            return

        def factor(k: int) -> Cholesky:
            chosen = np.flatnonzero(heavy[k]) if heavy[k].any() else np.arange(1)
            rows = objective.rows._replace(chosen=chosen, roots=np.sqrt(curvatures[k]))
            block = products(rows, -(-objective.n_threads // n_planes))
            block *= objective.learned * objective.learned[:, np.newaxis]
            np.fill_diagonal(block, self._diagonal[k])
            return Cholesky(block)

        self._blocks, self._n_uses = [], 0
        with single_threaded_blas():
            run_blocks(factor, range(n_planes), objective.n_threads, self._blocks.append)

    def apply(self, residual: Floats) -> Floats:
        self._n_uses += 1
        if self._blocks:
            result = np.array([b.solve(r) for b, r in zip(self._blocks, residual, strict=True)])
        else:
            result = residual / np.where(self._diagonal > 1e-300, self._diagonal, 1)
        return np.asarray(result * self._objective.learned)
