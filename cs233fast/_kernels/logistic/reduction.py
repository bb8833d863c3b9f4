"""With far more columns than rows, the optimum lies in the rows' span, and is sought there."""

from typing import NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Array, Floats, Table, frozen
from cs233fast._core.data.tables import spare_bytes
from cs233fast._kernels.linalg.span import Span

_SAVED_PRODUCTS = 400  # by a whole fit, in their time, for each value that it need not read


class Reduction(NamedTuple):
    """Planes are weights and biases. The basis is orthonormal, so the penalty is unchanged."""

    span: Span
    centre: Floats

    @classmethod
    def if_wide(cls, X: Table, n_planes: int, centre: Floats, n_threads: int) -> "Reduction | None":
        n_rows, depth = X.shape
        saved = _SAVED_PRODUCTS * (n_planes + 2) * (depth - n_rows)
        pays = depth >= 2 * n_rows and n_rows * (n_rows + depth) <= saved
        if not (pays and isinstance(X, np.ndarray) and 24 * X.size <= spare_bytes(X)):
            return None
        span = Span.if_clear(X - centre, n_threads)
        return span and cls(span, centre)

    def rows(self) -> Array:
        return frozen(self.span.coordinates())

    def lifted(self, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        whole = self.span.lifted(coef)
        return whole, intercept - whole @ self.centre

    def lowered(self, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        return self.span.lowered(coef), intercept + coef @ self.centre
