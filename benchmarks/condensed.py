"""Time, peak memory and result size of condensing."""

import numpy as np

from cs233fast import CondensedNearestNeighbour


class Condensing:
    params = ("euclidean", "manhattan")
    param_names = ("metric",)
    timeout = 300

    def setup(self, metric: str) -> None:
        self.X = np.random.default_rng(0).standard_normal((20_000, 16))
        self.y = self.X[:, :4].argmax(axis=1)
        self.model = CondensedNearestNeighbour(metric=metric).fit(self.X, self.y)

    def time_fit(self, metric: str) -> None:
        self.model.fit(self.X, self.y)

    def peakmem_fit(self, metric: str) -> None:
        self.model.fit(self.X, self.y)

    def track_prototypes(self, metric: str) -> int:
        return len(self.model.sample_indices_)
