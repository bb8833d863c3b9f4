"""Support vector regression beside far targets and far rows, such as a "no data" code.

Outside the tube, the plain loss has a constant slope. So a target can be moved towards the fit
without changing the optimum, for as long as it stays outside.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from cs233fast._core.data.arrays import Floats, Indices
from cs233fast._core.data.tables import Dense, Table
from cs233fast._kernels.linalg.far_rows import RUINOUS, FarRows, far_row_error, find_far_rows
from cs233fast._kernels.linear.spreads import counted_sample, first_far_row
from cs233fast._kernels.svm.design import MOST_FILLED_VALUES
from cs233fast._kernels.svm.loss import norm_bound
from cs233fast._kernels.svm.outliers import length_sizes

_Solution = TypeVar("_Solution")
_REACHES = 2.0**4, 2.0**8, 2.0**16, 2.0**32  # of clipped targets, over that of the ordinary ones


def with_clipped_targets(
    X: Table | None,
    y: Floats,
    C: Floats,
    epsilon: float,
    solve: Callable[[Floats], _Solution],
    stay_outside: Callable[[_Solution, Floats, Indices], bool] | None,
) -> _Solution:
    """Solve with far targets clipped, so that the others keep their digits.

    `stay_outside` says whether the clipped rows are surely outside the tube, on the side of their
    own targets. The squared loss cannot be clipped, and passes None. A kernel model passes no X.
    """
    column, counted = Dense(y[:, np.newaxis]), np.flatnonzero(C)
    sample = counted_sample(column, C).dense()
    far = find_far_rows(column, sample, 1, counted=counted, least=RUINOUS)
    if far is None:
        return solve(y)
    centre, limit = float(far.bulk.centre[0]), float(far.bulk.limits[0])
    for reach in _REACHES if stay_outside else ():
        room = reach * limit + 2 * epsilon  # a penalised intercept may stay near 0
        clipped = y.clip(min(centre, 0) - room, max(centre, 0) + room)
        found, moved = solve(clipped), np.flatnonzero((clipped != y) & (C > 0))
        if not len(moved) or (stay_outside and stay_outside(found, clipped, moved)):
            return found
    if X is not None and first_far_row(X, C, 1 / norm_bound(C), True, 1, 1) is not None:
        raise ValueError(
            f"Row {far.indices.min()} of y is so far from the rest that, beside the far rows of X, "
            'the fit would lose them in its rounding. If it is a placeholder for "no data", drop '
            "the row."
        )
    return solve(y)


def hiding_rows(X: Table, C: Floats, least: float) -> FarRows | None:
    """Return the rows that are `least` times too far, if they make columns look dependent."""
    if first_far_row(X, C, 1 / norm_bound(C), False, 2, 1) is None:
        return None
    if X.is_sparse and X.size > MOST_FILLED_VALUES:  # too large to fill in
        sizes = length_sizes(X.squared_norms(1), norm_bound(C)) * (C > 0)
        if sizes.max() > least:
            raise far_row_error(int(sizes.argmax()), "the fit")
        return None
    sample, counted = counted_sample(X, C).dense(), np.flatnonzero(C)
    far = find_far_rows(Dense(X.dense()), sample, 1, counted=counted, centred=False, least=least)
    return far if far and far.hide_a_direction() else None
