"""What cannot fit in memory is refused before it is allocated."""

import tracemalloc

import numpy as np
import pytest

from cs233fast._core import arrays
from estimators import classes, make

X, y = classes(24)
MANY, SOME = np.arange(400_000), np.arange(2000)
# With 64 MB to use, each of these needs a result or a work array that cannot fit.
TOO_LARGE = {
    "scores": lambda: (
        make("Perceptron", max_iter=1).fit(SOME[:, None], SOME).predict(MANY[:, None])
    ),
    "kernel scores": lambda: (
        make("KernelRidge-rbf").fit(X, np.eye(24, 50)).predict(np.zeros((len(MANY), 4)))
    ),
    "votes": lambda: make("AdaBoostClassifier").fit(X[:, :1], range(24)).predict(MANY[:, None]),
    "probabilities": lambda: (
        make("KNeighborsClassifier").fit(X[:, :1], range(24)).predict_proba(MANY[:, None])
    ),
    "inverse transform": lambda: (
        make("PCA-whiten").fit(np.eye(3, 50)).inverse_transform(MANY[:, None])
    ),
    "distances to centres": lambda: (
        make("KMeans", n_clusters=24).fit(X[:, :1]).transform(MANY[:, None])
    ),
    "rounds": lambda: make("AdaBoostClassifier", n_estimators=10**12).fit(X, y),
    "pairs of classes": lambda: make("SVC").fit(SOME[:, None], SOME),
    "a Gram matrix": lambda: make("KernelRidge-rbf").fit(MANY[:, None], MANY),
    "a scatter matrix": lambda: make("LinearDiscriminantAnalysis-auto").fit(*classes(9, 5000)),
    **{
        f"{name} on many classes": lambda name=name: make(name).fit(MANY[:, None], MANY % 99)
        for name in ("LogisticRegression", "RidgeClassifier", "KernelPerceptron")
    },
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", TOO_LARGE.values(), ids=TOO_LARGE)
def test_what_cannot_fit_is_refused_before_it_is_allocated(case, monkeypatch):
    monkeypatch.setattr(arrays, "_memory_limit", lambda: 64 << 20)
    tracemalloc.start()
    try:
        with pytest.raises(MemoryError, match=r"would take .* GiB, and this process can use"):
            case()
        assert tracemalloc.get_traced_memory()[1] < 64 << 20
    finally:
        tracemalloc.stop()
