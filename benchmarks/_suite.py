"""What the suites of the supervised models share: their data, and what is measured."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

Shape = tuple[int, int, int]  # rows, columns, classes


class _Suite:
    """asv passes over a class whose name starts with an underscore."""

    problems: ClassVar[Mapping[str, tuple[Any, Shape]]]
    method = "predict"
    param_names = ("problem",)
    timeout = 300

    def setup(self, problem: str) -> None:
        """Make normal classes whose means are about four deviations apart."""
        self.model, (n_rows, n_columns, n_classes) = self.problems[problem]
        rng = np.random.default_rng(0)
        self.y = rng.integers(0, n_classes, n_rows)
        means = rng.standard_normal((n_classes, n_columns)) * np.sqrt(8 / n_columns)
        self.X = means[self.y] + rng.standard_normal((n_rows, n_columns))
        self.time_fit(problem)
        self.time_use(problem)

    def time_fit(self, problem: str) -> None:
        self.model.fit(self.X, self.y)

    def time_use(self, problem: str) -> None:
        getattr(self.model, self.method)(self.X)

    def peakmem_fit(self, problem: str) -> None:
        self.time_fit(problem)

    def track_loss(self, problem: str) -> float:
        """Return one less the model's own score on its training rows."""
        return float(1 - self.model.score(self.X, self.y))
