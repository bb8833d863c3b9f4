"""Time, peak memory and training loss on sparse rows and on memory maps."""

import tempfile
from typing import Any

import numpy as np

import cs233fast as fast
from benchmarks._shared import normal_classes
from benchmarks._suite import _Suite
from benchmarks.race.datasets import text

ON_TEXT = {
    "neighbours": (fast.KNeighborsClassifier(metric="cosine"), (5000, 20_000, 2)),
    "perceptron": (fast.Perceptron(max_iter=5), (20_000, 50_000, 5)),
    "linear svc": (fast.LinearSVC(), (20_000, 50_000, 5)),
    "logistic": (fast.LogisticRegression(), (20_000, 50_000, 2)),
}
ON_MAPS = {
    "lda": (fast.LinearDiscriminantAnalysis(), (200_000, 64, 4)),
    "perceptron": (fast.Perceptron(max_iter=2), (200_000, 64, 4)),
    "logistic": (fast.LogisticRegression(), (200_000, 64, 2)),
}


class SparseRows(_Suite):
    problems, params = ON_TEXT, tuple(ON_TEXT)

    def data(self, *shape: int) -> tuple[Any, Any]:
        n_rows, n_terms, n_classes = shape
        X, topics, _ = text(n_rows, 1, n_terms)
        return X, topics % n_classes


class MemoryMaps(_Suite):
    problems, params = ON_MAPS, tuple(ON_MAPS)

    def data(self, *shape: int) -> tuple[Any, Any]:
        X, y = normal_classes(*shape)
        with tempfile.TemporaryFile() as file:
            mapped = np.memmap(file, np.uint8, "w+", shape=X.shape)
        mapped[:] = (128 + 16 * X).clip(0, 255)
        return mapped, y
