"""Other people's implementations, as they tend to be written: some right, and some with a bug."""

from rivals import (
    boosting,
    clusters,
    inference,
    linear,
    margins,
    neighbors,
    networks,
    projections,
    regression,
    textbook,
    trees,
)
from rivals.registry import CONVERGING, CORRECT, FRAGILE, PLANTED

__all__ = [
    "CONVERGING",
    "CORRECT",
    "FRAGILE",
    "PLANTED",
    "boosting",
    "clusters",
    "inference",
    "linear",
    "margins",
    "neighbors",
    "networks",
    "projections",
    "regression",
    "textbook",
    "trees",
]
