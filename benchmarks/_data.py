"""Generated data for the classifiers' suites."""

import numpy as np
from numpy.typing import NDArray


def overlapping_classes(
    n_rows: int, n_columns: int, n_classes: int
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return normal classes whose means are about four deviations apart."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, n_classes, n_rows)
    means = rng.standard_normal((n_classes, n_columns)) * np.sqrt(8 / n_columns)
    return means[y] + rng.standard_normal((n_rows, n_columns)), y
