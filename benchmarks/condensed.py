"""Time, peak memory and result size of condensing."""

from benchmarks._suite import _Suite
from cs233fast import CondensedNearestNeighbour

PROBLEMS = {
    metric: (CondensedNearestNeighbour(metric=metric), (20_000, 16, 4))
    for metric in ("euclidean", "manhattan")
}


class Condensing(_Suite):
    problems, params = PROBLEMS, tuple(PROBLEMS)

    def track_loss(self, problem: str) -> float:
        """Return the share of the rows that are kept."""
        return len(self.model.sample_indices_) / len(self.X)
