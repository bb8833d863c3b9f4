"""With far more columns than rows, the optimum lies in the rows' span, and is sought there."""

from typing import NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Array, Floats, Table, frozen
from cs233fast._core.data.tables import spare_bytes
from cs233fast._kernels.linalg.span import Span

_SAVED_PRODUCTS = 400  # by a whole fit, in their time, for each value that it need not read


class RowSpace(NamedTuple):
    """The basis is orthonormal, so the penalty is unchanged."""

    span: Span
    centre: Floats

    @classmethod
    def if_wide(cls, X: Table, n_scores: int, centre: Floats, n_threads: int) -> "RowSpace | None":
        n_rows, n_features = X.shape
        saved = _SAVED_PRODUCTS * (n_scores + 2) * (n_features - n_rows)
        pays = n_features >= 2 * n_rows and n_rows * (n_rows + n_features) <= saved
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
