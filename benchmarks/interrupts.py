"""How long Ctrl-C takes to land, in each long loop."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import cs233fast as fast
from benchmarks._shared import SMALL, Record, sized
from cs233fast import geometry

N_ROWS, N_COLUMNS = sized(100_000), 100
MOMENTS = (0.05,) if SMALL else (0.1, 0.4, 1, 2)  # seconds into a job

# Each takes rows and labels.
JOBS: dict[str, Callable[[Any, Any], object]] = {
    "neighbours": lambda X, y: fast.NearestNeighbors().fit(X).kneighbors(),
    "neighbours, p=2.5": lambda X, y: fast.NearestNeighbors(p=2.5).fit(X).kneighbors(),
    "radius": lambda X, y: fast.NearestNeighbors().fit(X).radius_neighbors(),
    "radius, crowded": lambda X, y: (
        fast.NearestNeighbors().fit(X[:, :3]).radius_neighbors(X[:10_000, :3], sort_results=True)
    ),
    "choosing k": lambda X, y: fast.KNeighborsClassifierCV().fit(X, y),
    "condensing": lambda X, y: fast.CondensedNearestNeighbour().fit(X, y),
    "distances": lambda X, y: fast.pairwise_distances(X[:4000], metric="minkowski", p=2.5),
    "kernels": lambda X, y: fast.pairwise_kernels(X[:4000], metric="rbf"),
    "k-means": lambda X, y: fast.KMeans(100, tol=0, n_init=100).fit(X),
    "perceptron": lambda X, y: fast.Perceptron(max_iter=10**9).fit(X, y),
    "kernel perceptron": lambda X, y: fast.KernelPerceptron().fit(X, y),
    "svc": lambda X, y: fast.SVC().fit(X, y),
    "svc, linear": lambda X, y: fast.SVC(kernel="linear").fit(X, y),
    "linear svc": lambda X, y: fast.LinearSVC(loss="hinge").fit(X, y),
    "separating": lambda X, y: geometry.separate(X, y > 0),
    "logistic": lambda X, y: fast.LogisticRegression().fit(X, y),
    "adaboost": lambda X, y: fast.AdaBoostClassifier(n_estimators=10**6).fit(X, y),
    "tree": lambda X, y: fast.DecisionTreeRegressor(criterion="absolute_error").fit(X, y),
    "forest": lambda X, y: fast.RandomForestClassifier().fit(X, y),
    "network": lambda X, y: fast.MLPClassifier((2000, 2000), n_iter_no_change=200).fit(X, y),
    "network, L-BFGS": lambda X, y: fast.MLPRegressor(solver="lbfgs", tol=0).fit(X, y),
    "convolution": lambda X, y: fast.CNNClassifier(image_shape=(1, -1)).fit(X, y),
    "pca": lambda X, y: fast.PCA().fit_transform(X),
    "lda": lambda X, y: fast.LinearDiscriminantAnalysis().fit(X, y),
    "least squares": lambda X, y: fast.LinearRegression().fit(X, y).predict(X),
    "least squares, positive": lambda X, y: fast.Ridge(positive=True).fit(X, y),
}


def noise(n_rows: int, n_columns: int) -> tuple[Any, Any]:
    """Return rows and labels with nothing to learn, which keeps every method busy."""
    rng = np.random.default_rng(0)
    return rng.standard_normal((n_rows, n_columns)), rng.integers(0, 3, n_rows)


def interrupt(job: Callable[[], object], after: float) -> float:
    """Repeat a job until a SIGINT ends it. Return the seconds that it took to notice."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT))
    due = time.monotonic() + after
    try:
        timer.start()
        while True:
            job()
    except KeyboardInterrupt:
        return time.monotonic() - due
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)


class Interrupts:
    params, param_names = list(JOBS), ("job",)
    unit, timeout = "seconds", 300

    def setup(self, job: str) -> None:
        warnings.simplefilter("ignore")
        self.data = noise(N_ROWS, N_COLUMNS)
        interrupt(lambda: JOBS[job](*self.data), MOMENTS[-1])  # loads its kernels

    def track_longest_wait(self, job: str) -> float:
        return max(interrupt(lambda: JOBS[job](*self.data), after) for after in MOMENTS)


def measure() -> list[Record]:
    suite, records = Interrupts(), []
    for job in JOBS:
        suite.setup(job)
        records.append({"job": job, "wait": suite.track_longest_wait(job)})
    return records
