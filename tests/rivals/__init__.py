"""Other people's implementations, as they tend to be written: some right, and some with a bug."""

from rivals import boosting, linear, margins, neighbors, projections, textbook
from rivals.registry import CORRECT, FRAGILE, PLANTED

__all__ = [
    "CORRECT",
    "FRAGILE",
    "PLANTED",
    "boosting",
    "linear",
    "margins",
    "neighbors",
    "projections",
    "textbook",
]
