from unittest import mock

import imblearn.pipeline
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import inputs
from cs233fast import CondensedNearestNeighbour, KNeighborsClassifier
from cs233fast._kernels.condensed import hart as condensed
from support import assert_agrees, brute_force

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot be told")


def noisy_labels(rng, X, n_classes):
    """Mostly a function of the first column, so that rows are absorbed and later come back."""
    ranks = np.argsort(np.argsort(X[:, 0], kind="stable"))
    return (ranks * n_classes // len(X) + (rng.random(len(X)) < 0.1)) % n_classes


@given(
    inputs.rows_and_queries(rows=st.integers(1, 130)),
    st.sampled_from(inputs.METRICS),
    st.integers(1, 5),
    st.booleans(),
    st.sampled_from([1, 3]),
    st.sampled_from([1, 1 << 18]),
    st.integers(0, 2**32 - 1),
)
def test_prototypes_equal_the_reference(problem, metric, n_classes, shuffle, n_jobs, size, seed):
    X, options = problem[0], {"metric": metric[0], "p": metric[1]}
    y = noisy_labels(np.random.default_rng(seed), X, n_classes)
    model = CondensedNearestNeighbour(shuffle=shuffle, random_state=seed, n_jobs=n_jobs, **options)
    sizes = {"_BLOCK_TERMS": size, "_CHUNK_BYTES": size, "_BLOCKS_PER_BATCH": 2}
    with mock.patch.multiple(condensed, **sizes, _LEAST_FILTERED_TERMS=seed % 2 * 10**8):
        model.fit(X, y)
    order = np.random.RandomState(seed).permutation(len(X)) if shuffle else None
    expected = assert_agrees("condense", model.sample_indices_, X, y, order=order, **options)
    assert model.absorbed_indices_.tolist() == sorted(set(range(len(X))) - set(expected))


def scan_by_brute_force(X, y):
    """The reference's rule with NumPy's speed: return the prototypes and the number of passes."""
    chosen, sums, nearest = np.zeros(len(X), bool), np.full(len(X), np.inf), np.zeros(len(X), int)

    def add(row):
        chosen[row] = True
        new = np.cumsum((X - X[row]) * (X - X[row]), axis=1)[:, -1]
        nearer = (new < sums) | ((new == sums) & (row < nearest))
        sums[nearer], nearest[nearer] = new[nearer], row

    add(0)
    n_passes, n_before = 0, 0
    while chosen.sum() > n_before:
        n_passes, n_before = n_passes + 1, chosen.sum()
        for row in range(len(X)):
            if not chosen[row] and y[nearest[row]] != y[row]:
                add(row)
    return np.flatnonzero(chosen), n_passes


@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        (inputs.near_ties, (9000, 6)),
        (inputs.tight_clusters, (5000, 14)),
        (inputs.offset, (5000, 14)),
        (inputs.compressible, (6400, 48)),
    ],
)
def test_many_blocks_and_projections_change_no_decision(kind, shape):
    rng = np.random.default_rng(0)
    X = kind(rng, *shape)
    y = noisy_labels(rng, X, 3) if shape[1] < 48 else (X[:, 0] > 0) + (X[:, 1] > 0) * 2
    model = CondensedNearestNeighbour(n_jobs=3).fit(X, y)
    prototypes, n_passes = scan_by_brute_force(X, y)
    assert_array_equal(model.sample_indices_, prototypes)
    assert model.n_passes_ == n_passes


@pytest.fixture
def overlapping():
    rng = np.random.default_rng(1)
    X = rng.random((300, 2))
    return X, np.where(X[:, 0] + 0.2 * rng.normal(size=300) > 0.6, "high", "low")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shuffle", [False, True])
def test_it_is_the_consistent_1nn_classifier_on_its_prototypes(overlapping, shuffle):
    X, y = overlapping
    model = CondensedNearestNeighbour(shuffle=shuffle, random_state=0)
    kept, labels = model.fit_resample(X, y)
    assert len(kept) < len(X)
    assert model.score(X, y) == 1
    assert_array_equal(model.predict(X + 0.05), labels[brute_force(kept, X + 0.05, 1)[1][:, 0]])


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_gives_a_frame(library):
    X = library.DataFrame({"u": [0, 1, 2, 50, 51], "v": [0.5] * 5})
    kept, labels = CondensedNearestNeighbour().fit_resample(X, library.Series(list("pppqq")))
    assert (type(kept), type(labels)) == (library.DataFrame, library.Series)
    assert list(kept.dtypes) == list(X.dtypes)
    assert (list(kept["u"]), list(labels)) == ([0, 50], ["p", "q"])


def test_a_pandas_index_is_carried_along():
    X = pd.DataFrame({"u": [0, 1, 50]}, index=[9, 4, 7])
    kept, labels = CondensedNearestNeighbour().fit_resample(X, pd.Series(list("ppq"), X.index))
    assert list(kept.index) == list(labels.index) == [9, 7]


def test_in_an_imbalanced_learn_pipeline(overlapping):
    X, y = overlapping
    pipeline = imblearn.pipeline.make_pipeline(CondensedNearestNeighbour(), KNeighborsClassifier(1))
    assert pipeline.fit(X, y).score(X, y) == 1
    assert pipeline[-1].n_samples_fit_ == len(CondensedNearestNeighbour().fit_resample(X, y)[0])


def test_identical_rows_with_different_labels_are_counted():
    X, y = [[0], [0], [0], [5], [5], [9], [9], [7]], list("abaccabb")
    with pytest.warns(UserWarning, match="^5 rows cannot be told.*misclassify 2 of them"):
        model = CondensedNearestNeighbour().fit(X, y)
    assert model.score(X, y) == 6 / 8


def test_a_zero_row_under_cosine_is_reported():
    with pytest.warns(UserWarning, match="^1 rows .*or zero.*misclassify 1 of them"):
        CondensedNearestNeighbour(metric="cosine").fit([[1, 0], [2, 0], [0, 0]], [0, 0, 1])


@pytest.mark.parametrize(
    ("settings", "X", "y", "message"),
    [
        ({"shuffle": "yes"}, [[0], [1]], [0, 1], "shuffle must be True or False"),
        ({}, [[0], [1]], [[0, 1], [1, 0]], "one column"),
        ({}, [[0], [1e-170]], [0, 1], "rows 1 and 0 of X is out of range"),
        ({"p": 50}, [[0], [1e7]], [0, 1], "rows 1 and 0 of X is out of range"),
    ],
)
def test_refusals(settings, X, y, message):
    with pytest.raises(ValueError, match=message):
        CondensedNearestNeighbour(**settings).fit(X, y)
