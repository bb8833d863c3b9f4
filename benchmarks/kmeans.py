"""Time, peak memory and inertia of k-means."""

import numpy as np

from cs233fast import KMeans

PROBLEMS = {"narrow": (300_000, 3, 64), "wide": (20_000, 400, 128)}  # rows, columns, clusters


class Clustering:
    params = tuple(PROBLEMS)
    param_names = ("shape",)
    timeout = 300

    def setup(self, shape: str) -> None:
        n_rows, n_columns, k = PROBLEMS[shape]
        rng = np.random.default_rng(0)
        self.X = rng.standard_normal((n_rows, 12)) @ rng.standard_normal((12, n_columns))
        self.model = KMeans(k, tol=1e-3, random_state=0).fit(self.X)

    def time_fit(self, shape: str) -> None:
        self.model.fit(self.X)

    def time_predict(self, shape: str) -> None:
        self.model.predict(self.X)

    def peakmem_fit(self, shape: str) -> None:
        self.model.fit(self.X)

    def track_inertia(self, shape: str) -> float:
        return self.model.inertia_
