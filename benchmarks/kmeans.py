"""Time, peak memory and inertia of k-means."""

from benchmarks._suite import _Suite
from cs233fast import KMeans

PROBLEMS = {
    "small": (KMeans(8, random_state=0), (2000, 10, 8)),
    "narrow": (KMeans(64, tol=1e-3, random_state=0), (300_000, 3, 20)),
    "wide": (KMeans(128, tol=1e-3, random_state=0), (20_000, 400, 50)),
}


class Clustering(_Suite):
    problems, params = PROBLEMS, tuple(PROBLEMS)

    def track_loss(self, problem: str) -> float:
        return float(self.model.inertia_ / self.X.size)
