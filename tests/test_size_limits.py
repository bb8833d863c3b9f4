"""What cannot fit in memory is refused before it is allocated."""

import numpy as np
import pytest

from cs233fast import NearestNeighbors, pairwise_distances
from cs233fast._core import memory
from estimators import classes, make
from support import peak_of

X, y = classes(24)
MANY, SOME = np.arange(400_000), np.arange(2000)
# With 64 MB to use, each of these needs a result or a work array that cannot fit.
TOO_LARGE = {
    "scores": lambda: (
        make("Perceptron", max_iter=1).fit(SOME[:, None], SOME).decision_function(MANY[:, None])
    ),
    "kernel scores": lambda: (
        make("KernelRidge-rbf").fit(X, np.eye(24, 50)).predict(np.zeros((len(MANY), 4)))
    ),
    "votes": lambda: (
        make("AdaBoostClassifier").fit(X[:, :1], range(24)).decision_function(MANY[:, None])
    ),
    "probabilities": lambda: (
        make("KNeighborsClassifier").fit(X[:, :1], range(24)).predict_proba(MANY[:, None])
    ),
    "inverse transform": lambda: (
        make("PCA-whiten").fit(np.eye(3, 50)).inverse_transform(MANY[:, None])
    ),
    "distances to centres": lambda: (
        make("KMeans", n_clusters=24).fit(X[:, :1]).transform(MANY[:, None])
    ),
    "a covariance": lambda: make("PCA-whiten").fit(np.eye(3, 5000)).get_covariance(),
    "coefficients": lambda: make("Ridge").fit(np.eye(3, 5000), np.eye(3, 5000)),
    "planes": lambda: make("Perceptron").partial_fit(np.eye(3, 5000), y[:3], classes=SOME),
    "rounds": lambda: make("AdaBoostClassifier", n_estimators=10**12).fit(X, y),
    "pairs of classes": lambda: make("SVC").fit(SOME[:, None], SOME),
    "a Gram matrix": lambda: make("KernelRidge-rbf").fit(MANY[:, None], MANY),
    "a scatter matrix": lambda: make("LinearDiscriminantAnalysis-auto").fit(*classes(9, 5000)),
    "scores by class": lambda: make("KernelPerceptron").fit(MANY[:, None], MANY % 99),
    "targets by class": lambda: make("RidgeClassifier").fit(SOME[:, None], SOME),
    "tallies by class": lambda: make("AdaBoostClassifier").fit(SOME[:, None], SOME),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", TOO_LARGE.values(), ids=TOO_LARGE)
def test_what_cannot_fit_is_refused_before_it_is_allocated(case, monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 64 << 20)

    def refused():
        with pytest.raises(MemoryError, match=r"would take .* GiB, and this process can use"):
            case()

    assert peak_of(refused) < 64 << 20


def test_many_targets_need_no_matrix_of_their_number_squared(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 64 << 20)
    Y, alphas = np.random.default_rng(0).normal(size=(24, 6000)), np.resize([1, 2, 3.0], 6000)
    model = make("Ridge", alpha=alphas).fit(X, Y)
    for target in (0, 256, 5999):
        alone = make("Ridge", alpha=alphas[target]).fit(X, Y[:, target])
        np.testing.assert_allclose(model.predict(X)[:, target], alone.predict(X), atol=1e-12)


def test_outputs_too_large_for_memory():
    tall = np.zeros((3_000_000, 1))
    with pytest.raises(MemoryError, match=r"3,000,000 x 3,000,000 .* 67,055.23 GiB"):
        pairwise_distances(tall)
    with pytest.raises(MemoryError, match="neighbours of 3,000,000 rows"):
        NearestNeighbors().fit(tall).kneighbors(tall, len(tall))


def test_a_radius_that_takes_in_too_much(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 10**6)
    with pytest.raises(MemoryError, match="within the radius"):
        NearestNeighbors().fit(np.zeros((1000, 2))).radius_neighbors()
