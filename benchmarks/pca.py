"""Time, peak memory and unexplained variance of PCA."""

from benchmarks._suite import _Suite
from cs233fast import PCA

PROBLEMS = {
    "narrow": (PCA(5), (500_000, 20, 5)),
    "tall": (PCA(20), (30_000, 500, 20)),
    "wide": (PCA(20), (500, 20_000, 20)),
}


class Components(_Suite):
    problems, params = PROBLEMS, tuple(PROBLEMS)
    method = "transform"

    def track_loss(self, problem: str) -> float:
        return float(1 - self.model.explained_variance_ratio_.sum())
