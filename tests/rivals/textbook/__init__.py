"""Each algorithm as a student writes it in NumPy, with the usual mistakes as `slip`."""

from rivals.textbook import boosting, clusters, distances, fits, margins, optimisers, projections

__all__ = ["boosting", "clusters", "distances", "fits", "margins", "optimisers", "projections"]
