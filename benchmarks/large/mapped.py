"""Fitting and using a 3 GB file of bytes, which has more than 2**31 of them."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import cs233fast as fast
from benchmarks._shared import print_table, seconds_and_peak, sized

N_ROWS, N_COLUMNS = sized(6_000_000), 512
MODELS: list[Any] = [
    fast.KMeans(4, random_state=0),
    fast.PCA(4),
    fast.LinearDiscriminantAnalysis(),
    fast.LogisticRegression(max_iter=3),
    fast.Perceptron(max_iter=2),
    fast.LinearRegression(),
    fast.Ridge(),
    fast.RidgeClassifier(),
]


def report() -> None:
    with tempfile.TemporaryDirectory() as folder:
        X, y = _write(Path(folder, "rows.npy"))
        headings = ["Estimator", "Fit", "Fixed memory", "For each row", "Use", "Beyond its result"]
        print_table([*headings, "Quality"], _measurements(X, y))


def _write(path: Path) -> tuple[Any, Any]:
    """The last of four classes lies wholly beyond byte 2**31."""
    rng, y = np.random.default_rng(0), np.arange(N_ROWS) % 3
    y[-N_ROWS // 4 :] = 3
    means = rng.integers(0, 64, (4, N_COLUMNS), np.uint8)
    X = np.lib.format.open_memmap(path, "w+", np.uint8, (N_ROWS, N_COLUMNS))
    for first in range(0, N_ROWS, 50_000):
        labels = y[first : first + 50_000]
        noise = rng.integers(0, 128, (len(labels), N_COLUMNS), np.uint8)
        X[first : first + len(labels)] = means[labels] + noise
    X.flush()
    return np.load(path, mmap_mode="r"), y


def _measurements(X: Any, y: Any) -> Iterator[list[str]]:
    for model in MODELS:
        model.fit(X[:: N_ROWS // sized(20_000)], y[:: N_ROWS // sized(20_000)])  # loads the kernels
        yield _measure(model, X, y)


def _measure(model: Any, X: Any, y: Any) -> list[str]:
    """A fit on every fourth row tells the fixed memory from that for each row."""
    _, small_peak = seconds_and_peak(lambda: model.fit(X[::4], y[::4]))
    fit_time, peak = seconds_and_peak(lambda: model.fit(X, y))
    per_row = max(peak - small_peak, 0) / (0.75 * len(X))
    answers = list[Any]()
    use = getattr(model, "predict", None) or model.transform
    use_time, use_peak = seconds_and_peak(lambda: answers.append(use(X)))
    return [
        f"`{model}`",
        f"{fit_time:.1f} s",
        f"{(peak - per_row * len(X)) / 1e6:.0f} MB",
        f"{per_row:.0f} B",
        f"{use_time:.1f} s",
        f"{(use_peak - answers[0].nbytes) / 1e6:.0f} MB",
        f"{_agreement(answers[0], y):.3f}",
    ]


def _agreement(answers: Any, y: Any) -> float:
    """Return the share of the answers' variance that lies between the classes."""
    lines = answers.reshape(len(y), -1).astype(float)
    within = sum(lines[y == label].var(axis=0).sum() * np.mean(y == label) for label in range(4))
    return float(1 - within / lines.var(axis=0).sum())
