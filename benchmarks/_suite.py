"""What the suites of the estimators share: their data, and what is measured."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

from sklearn.exceptions import ConvergenceWarning

from benchmarks._shared import normal_classes, seconds_and_peak, sized

Shape = tuple[int, int, int]  # rows, columns, classes


class _Suite:
    """asv passes over a class whose name starts with an underscore."""

    problems: ClassVar[Mapping[str, tuple[Any, Shape]]]
    method = "predict"
    param_names = ("problem",)
    timeout = 300

    def setup(self, problem: str) -> None:
        """The first calls load or compile the kernels."""
        warnings.simplefilter("ignore", ConvergenceWarning)  # some iterations are capped
        self.model, (n_rows, n_columns, n_classes) = self.problems[problem]
        self.X, self.y = self.data(sized(n_rows), sized(n_columns), n_classes)
        self.time_fit(problem)
        self.time_use(problem)

    def data(self, *shape: int) -> tuple[Any, Any]:
        return normal_classes(*shape)

    def time_fit(self, problem: str) -> None:
        self.model.fit(self.X, self.y)

    def time_use(self, problem: str) -> None:
        getattr(self.model, self.method)(self.X)

    def track_peak_megabytes(self, problem: str) -> float:
        """asv's own measure would be swamped by the compiler's memory."""
        steps = self.time_fit, self.time_use
        return max(seconds_and_peak(partial(step, problem))[1] for step in steps) / 1e6

    def track_loss(self, problem: str) -> float:
        """Return one less the model's own score on its training rows."""
        return float(1 - self.model.score(self.X, self.y))
