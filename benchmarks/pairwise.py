"""Time and peak memory of distance matrices, kernel matrices and feature maps."""

import numpy as np

from benchmarks._shared import seconds_and_peak, sized
from cs233fast import pairwise_distances, pairwise_kernels, polynomial_features


class Distances:
    params = (["euclidean", "manhattan", "cosine"], [4, 256])
    param_names = ("metric", "columns")
    timeout = 300

    def setup(self, metric: str, n_columns: int) -> None:
        self.X, self.Y = np.random.default_rng(0).standard_normal((2, sized(3000), n_columns))
        pairwise_distances(self.X[:10], self.Y[:10], metric)

    def time_between_two_sets(self, metric: str, n_columns: int) -> None:
        pairwise_distances(self.X, self.Y, metric)

    def track_peak_megabytes(self, metric: str, n_columns: int) -> float:
        return seconds_and_peak(lambda: pairwise_distances(self.X, self.Y, metric))[1] / 1e6


class Pixels:
    params = ("euclidean", "manhattan", "cosine")
    param_names = ("metric",)
    timeout = 300

    def setup(self, metric: str) -> None:
        self.X = np.random.default_rng(0).integers(0, 256, (sized(3000), 512), np.uint8)
        pairwise_distances(self.X[:200], metric=metric)

    def time_among_themselves(self, metric: str) -> None:
        pairwise_distances(self.X, metric=metric)


class Kernels:
    params = (["poly", "rbf", "sigmoid"], [4, 256])
    param_names = ("metric", "columns")
    timeout = 300

    def setup(self, metric: str, n_columns: int) -> None:
        self.X, self.Y = np.random.default_rng(0).standard_normal((2, sized(3000), n_columns))
        pairwise_kernels(self.X[:10], self.Y[:10], metric)

    def time_between_two_sets(self, metric: str, n_columns: int) -> None:
        pairwise_kernels(self.X, self.Y, metric)


class FeatureMaps:
    params = (False, True)
    param_names = ("ordered",)
    timeout = 300

    def setup(self, ordered: bool) -> None:
        self.X = np.random.default_rng(0).standard_normal((sized(3000), 16))
        polynomial_features(self.X[:10], 3, ordered)

    def time_cubic(self, ordered: bool) -> None:
        polynomial_features(self.X, 3, ordered)
