"""A least-squares problem and its solution, as every method sees them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Floats, Indices
from cs233fast._core.data.tables import Table

_FEWEST_SINGLE = 400  # unknowns: from here, float32 saves more than its refinement costs


class Solution(NamedTuple):
    coef: Floats  # a row per target
    intercept: Floats
    singular_values: Callable[[], Floats]  # of the centred X; right only without a ridge
    rank: int
    n_passes: int
    residuals: Callable[[], Floats] | None = None  # if far rows would drown them in X @ coef
    converged: bool = True


class Problem(NamedTuple):
    X: Table
    Y: Floats
    weights: Floats | None
    alphas: Floats  # one for each target
    fit_intercept: bool = False
    positive: bool = False
    codes: Indices | None = None  # if given, Y has a row for each class, and these pick from it
    magnitudes: Floats | None = None  # the size of each column's values, before X was rotated
    start: Floats | None = None  # coefficients to solve for a change from; Y holds their residuals
    row_gram: Floats | None = None  # the centred rows' products, if known; only without weights

    def precisions(self, n_unknowns: int) -> tuple[type[np.floating], ...]:
        """Return the dtypes in which to try products, in order."""
        if self.positive:
            return (np.float64,)
        n_rows, n_features = self.X.shape
        single = n_unknowns >= max(_FEWEST_SINGLE, 16 * len(self.alphas))  # each must be refined
        if self.X.dtype != np.float32:  # it is refined to the last digits, in several more passes
            is_tall = n_rows >= 4 * n_features and not (self.X.is_sparse or self.X.is_sharded)
            single = is_tall and n_features >= _FEWEST_SINGLE + 100 * len(self.alphas)
        # Without a ridge, singular values are reported, which refinement would not repair.
        return (np.float32, np.float64)[not (single and self.alphas.all()) :]


def intercepts(coef: Floats, offset: Floats) -> Floats:
    return offset[coef.shape[1] :] - coef @ offset[: coef.shape[1]]


def check_coefficients(coef: Floats) -> None:
    if not np.isfinite(coef).all():
        raise ValueError("The coefficients overflow float64. Rescale the data.")
