"""Time to find a separating hyperplane, or the proof that there is none."""

import numpy as np

from benchmarks._shared import sized
from cs233fast import geometry


class Separation:
    params = (True, False)
    param_names = ("separable",)
    timeout = 300

    def setup(self, separable: bool) -> None:
        self.X = np.random.default_rng(0).standard_normal((sized(20_000), 20))
        self.y = self.X.sum(axis=1) > 0 if separable else self.X.prod(axis=1) > 0
        geometry.separate(self.X, self.y)

    def time_separate(self, separable: bool) -> None:
        geometry.separate(self.X, self.y)
