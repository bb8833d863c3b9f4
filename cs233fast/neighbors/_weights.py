"""The `weights` parameter: a neighbour's weight, from its distance."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cs233fast._core.data.arrays import Floats
from cs233fast._kernels.neighbors.vote import inverse_distances
from cs233fast._validation.parameters import check_option

Weights = str | Callable[[Floats], Any] | None


def check_weights(weights: Weights) -> None:
    if weights is not None and not callable(weights):
        check_option("weights", weights, ("uniform", "distance"))


def neighbor_weights(weights: Weights, distances: Floats) -> Floats:
    check_weights(weights)
    if not callable(weights):
        return inverse_distances(distances) if weights == "distance" else np.ones(distances.shape)
    given = np.array(weights(distances), np.float64)
    if given.shape != distances.shape:
        raise ValueError(f"weights returned shape {given.shape} for distances {distances.shape}.")
    usable = (given >= 0).all(axis=1) & (given.max(axis=1) > 0) & (given.max(axis=1) <= 1e300)
    for row in np.flatnonzero(~usable)[:1]:
        raise ValueError(
            f"weights returned {given[row]} for query row {row}. A query's weights must be finite, "
            "not negative, and not all zero."
        )
    return given
