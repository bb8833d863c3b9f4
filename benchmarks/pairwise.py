"""Time and peak memory of distance matrices."""

import numpy as np

from cs233fast import pairwise_distances


class Distances:
    params = (["euclidean", "manhattan", "cosine"], [4, 256])
    param_names = ("metric", "columns")
    timeout = 300

    def setup(self, metric: str, n_columns: int) -> None:
        self.X, self.Y = np.random.default_rng(0).standard_normal((2, 3000, n_columns))
        pairwise_distances(self.X[:10], self.Y[:10], metric)

    def time_between_two_sets(self, metric: str, n_columns: int) -> None:
        pairwise_distances(self.X, self.Y, metric)

    def peakmem_between_two_sets(self, metric: str, n_columns: int) -> None:
        pairwise_distances(self.X, self.Y, metric)
