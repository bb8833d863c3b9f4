"""The classical models on all of Fashion-MNIST, by Xiao, Rasul and Vollgraf. It takes some minutes.

The data comes from Debian's dataset-fashion-mnist if that is installed, and otherwise from OpenML.
"""

import gzip
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import fetch_openml
from sklearn.exceptions import ConvergenceWarning

import cs233fast as fast

FOLDER = Path("/usr/share/datasets/fashion-mnist")
MODELS = [
    fast.KNeighborsClassifier(),
    fast.KNeighborsClassifierCV(),
    fast.CondensedNearestNeighbour(),
    fast.Perceptron(max_iter=10, average=True),
    fast.KernelPerceptron("rbf", max_iter=2),
    fast.SVC(C=10),
    fast.LinearSVC(),
    fast.LogisticRegression(),
    fast.AdaBoostClassifier(n_estimators=200),
    fast.DecisionTreeClassifier(criterion="entropy", max_depth=10),
    fast.RandomForestClassifier(criterion="entropy", max_depth=100, random_state=0),
    fast.LinearDiscriminantAnalysis(),
    fast.RidgeClassifier(),
]


def read(kind: str, header_bytes: int) -> Any:
    files = (FOLDER / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k"))
    return np.frombuffer(b"".join(gzip.open(f).read()[header_bytes:] for f in files), np.uint8)


def load() -> tuple[Any, Any, Any, Any]:
    """Return the training rows and their labels, then those for testing. Pixels run from 0 to 1."""
    if FOLDER.is_dir():
        pixels, labels = read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8)
    else:
        pixels, labels = fetch_openml(data_id=40996, return_X_y=True, as_frame=False)
    X = np.ascontiguousarray(pixels, np.float32) / 255
    return X[:60_000], labels[:60_000], X[60_000:], labels[60_000:]


if __name__ == "__main__":
    X, y, X_test, y_test = load()
    # The perceptrons' epochs are capped on purpose.
    warnings.filterwarnings("ignore", ".*perceptron", ConvergenceWarning)
    print("| Model | Accuracy | Fit | Predict |\n|---|---|---|---|")
    for model in MODELS:
        started = time.perf_counter()
        model.fit(X, y)
        fitted = time.perf_counter()
        accuracy = model.score(X_test, y_test)
        times = f"{fitted - started:.2f} s | {time.perf_counter() - fitted:.2f} s"
        print(f"| `{model}` | {accuracy:.4f} | {times} |", flush=True)
