"""Other people's implementations, as they tend to be written: some right, and some with a bug."""

from rivals import boosting, linear, margins, neighbors, projections
from rivals.registry import CORRECT, PLANTED

__all__ = ["CORRECT", "PLANTED", "boosting", "linear", "margins", "neighbors", "projections"]
