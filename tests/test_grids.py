"""Values on a grid are multiplied as integers, and give the results that float64 does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from cs233fast import (
    PCA,
    SVC,
    SVR,
    LinearDiscriminantAnalysis,
    LinearRegression,
    Ridge,
    pairwise_distances,
    pairwise_kernels,
)
from cs233fast._core.compile.target import HAS_INTEGER_TILES
from cs233fast._core.data import grid
from cs233fast._core.data.tables import Dense, Streamed
from cs233fast._kernels.distance import encoding
from cs233fast._kernels.gram.formula import RBF, Formula
from cs233fast._kernels.gram.matrix import FormulaGram
from cs233fast._kernels.linalg import moments
from cs233fast._kernels.linear.design import Design

pytestmark = pytest.mark.skipif(not HAS_INTEGER_TILES, reason="no integer tiles on this CPU")


def whole(shape, low=0, high=256):
    return np.random.default_rng(0).integers(low, high, shape) * 1.0


def spoilt(X, value):
    X = X.copy()
    X[-1, -1] = value
    return X


def spanning(X, n_levels):
    X = X.copy()
    X[-2:, -1] = 0, n_levels - 1
    return X


@pytest.fixture(autouse=True)
def without_byte_products(monkeypatch):
    """The tests that want them ask for them, whatever the CPU."""
    monkeypatch.setattr(grid, "HAS_BYTE_PRODUCTS", False)


@pytest.fixture
def encodings(monkeypatch):
    """The values to a word, of each strip that is packed."""
    from cs233fast._kernels.distance.products import Strip

    used, pack = set(), Strip.of
    monkeypatch.setattr(Strip, "of", lambda *a: used.add(a[1].per_word) or pack(*a))
    monkeypatch.setattr(encoding, "_LEAST_WORK", 0)
    return used


@pytest.fixture
def runs(monkeypatch):
    """Whether each run of rows was taken in integers."""
    taken, add = [], moments.add_integer_products
    monkeypatch.setattr(
        moments, "add_integer_products", lambda *a: taken.append(add(*a)) or taken[-1]
    )
    return taken


@pytest.mark.parametrize("step", [1, 0.25, 1 / 255, 3e7])
def test_the_step_is_found(step):
    assert grid.likely_step(whole((63, 40), -100, 100) * step) == pytest.approx(step, rel=4e-16)


@pytest.mark.parametrize("values", [np.zeros((9, 9)), np.random.default_rng(0).normal(size=(9, 9))])
def test_other_values_have_no_step(values):
    assert grid.likely_step(values) == 0


@pytest.mark.parametrize("n_columns", [32, 33, 39, 203])
@pytest.mark.parametrize(
    ("change", "for_products", "for_manhattan"),
    [
        (lambda X: X, 4, 8),
        (lambda X: (X - 128).astype(np.float32) / 4, 4, 8),
        (lambda X: X / 255, 4, 1),
        (lambda X: spanning(X, 257), 4, 1),
        (lambda X: spoilt(X, 7 + 1e-9), 1, 1),
        (lambda X: spoilt(X, 1e-200), None, 1),
        (lambda X: spoilt(X, 40_000), 1, 1),
        (lambda X: spoilt(X, 1e30), 1, 1),
        (lambda X: np.vstack([X, np.full(X.shape[1], 9000)]), 1, 1),  # its squares overflow int32
        (lambda X: X.astype(np.float32) / 255, 1, 1),  # which is 3e-8 from the grid
    ],
)
def test_distances(change, for_products, for_manhattan, n_columns, encodings):
    X = change(whole((300, n_columns)))
    X[1] = X[-2]
    A, B, rounding = X[:131], X[131:], np.finfo(X.dtype).eps / 2
    for metric, expected in ("l2", for_products), ("cosine", for_products), ("l1", for_manhattan):
        encodings.clear()
        found = pairwise_distances(A, B, metric)
        truth = cdist(A, B, {"l2": "euclidean", "l1": "cityblock"}.get(metric, metric))
        assert_allclose(found, truth, rounding + 1e-13, 1e-14 * (metric == "cosine"))
        assert found[1, -2] == 0
        assert expected is None or encodings == {expected}
    assert_array_equal(pairwise_distances(X, metric="l1")[:131, 131:], found)


def test_an_offset_does_no_harm(encodings):
    X = whole((200, 40))
    for metric in "euclidean", "cityblock":
        assert_array_equal(
            pairwise_distances(X + 1e9 * (metric == "euclidean") + 999, metric=metric),
            cdist(X, X, metric),
        )
    assert encodings == {4, 8}


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_kernels(kernel, encodings, monkeypatch):
    X = whole((300, 50)) / 255
    found = pairwise_kernels(X[:140], X[140:], kernel)
    assert encodings == {4}
    monkeypatch.setattr(grid, "HAS_INTEGER_TILES", False)
    assert_allclose(found, pairwise_kernels(X[:140], X[140:], kernel), 1e-13)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_svm_takes_queries_on_or_off_its_grid(n_jobs, encodings, monkeypatch):
    X = whole((600, 41))
    y, queries = X[:, :9].sum(axis=1) > 1150, [X, X + 0.3, X[:5]]
    model = SVC(tol=1e-9, n_jobs=n_jobs).fit(X, y)
    assert encodings == {4}
    found = [*map(model.decision_function, queries)]
    monkeypatch.setattr(grid, "HAS_INTEGER_TILES", False)
    plain = SVC(tol=1e-9).fit(X, y)
    for scores, rows in zip(found, queries, strict=True):
        assert_allclose(scores, plain.decision_function(rows), atol=1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(7301, 96), (7170, 101), (1027, 577)], ids=str)
def test_moments_of_whole_numbers_are_exact(shape, dtype, runs):
    X = whole(shape, -1000, 1000).astype(dtype)
    shift = Dense(X).sample_median()
    block = np.column_stack([np.ones(len(X)), X - shift])
    for table in Dense(X), Streamed(np.asfortranarray(X), dtype):
        design = Design(table, shift[np.newaxis])
        gram, trace_error = moments.gram_and_trace_error(design, 2, dtype, True)
        assert_array_equal(gram, block.T @ block)
        assert trace_error == 0
    assert any(runs)


@pytest.mark.parametrize("value", [0.5, 40_000, 1e100])
def test_only_a_run_that_leaves_the_grid_is_taken_in_floats(value, runs):
    X = whole((2500, 200))
    X[1500, 7] = value
    design = Design(Dense(X), np.full((1, 200), 100.0))
    block = design.block(slice(0, len(X)))
    assert_allclose(moments.gram_matrix(design, 1), block.T @ block, 1e-14)
    assert runs == [True, False, True]


@pytest.mark.parametrize(
    ("make", "attribute", "dtype", "rtol"),
    [
        (lambda: PCA(5), "explained_variance_", np.float64, 1e-12),
        (lambda: PCA(5), "explained_variance_", np.float32, 1e-6),
        (LinearDiscriminantAnalysis, "coef_", np.float64, 1e-10),
        (LinearRegression, "coef_", np.float64, 1e-10),
        (Ridge, "coef_", np.float32, 1e-9),
    ],
)
def test_estimators(make, attribute, dtype, rtol, runs, monkeypatch):
    X, y = whole((2100, 400)).astype(dtype) / 255, np.arange(2100) % 3
    found = getattr(make().fit(X, y), attribute)
    assert runs
    assert all(runs)
    monkeypatch.setattr(grid, "HAS_INTEGER_TILES", False)
    expected = getattr(make().fit(X.astype(float), y), attribute)
    assert_allclose(found, expected, rtol=0, atol=rtol * np.abs(expected).max())


BYTE_CASES = {
    "pixels": (lambda X: X / 255, True),
    "signed": (lambda X: (X - 128).astype(np.float32), True),
    "only the extremes": (lambda X: 255.0 * (X > 20), True),
    "an offset in each column": (lambda X: X + np.arange(X.shape[1]) % 7 * 90 - 300, True),
    "256 levels": (lambda X: spanning(X, 256), True),
    "257 levels": (lambda X: spanning(X, 257), False),
}


@pytest.mark.parametrize("n_columns", [32, 33, 39, 203])
@pytest.mark.parametrize(("change", "fits"), BYTE_CASES.values(), ids=BYTE_CASES)
def test_products_of_bytes_have_the_bits_of_int16(change, fits, n_columns, encodings, monkeypatch):
    X = change(whole((300, n_columns)))
    X[1] = X[-3]

    def matrices():
        return [
            *(pairwise_distances(X[:131], X[131:], metric) for metric in ("l2", "cosine")),
            *(pairwise_kernels(X, metric=kernel) for kernel in ("linear", "poly", "rbf")),
        ]

    expected = matrices()
    assert encodings == {encoding.SHORTS}
    encodings.clear()
    monkeypatch.setattr(grid, "HAS_BYTE_PRODUCTS", True)
    assert_array_equal(*(np.concatenate(each, axis=None) for each in (matrices(), expected)))
    assert encodings == {encoding.BYTES if fits else encoding.SHORTS}


@pytest.mark.parametrize(
    ("n_columns", "per_word"), [(65_793, encoding.BYTES), (65_794, encoding.SHORTS)]
)
def test_products_of_bytes_never_overflow(n_columns, per_word, encodings, monkeypatch):
    monkeypatch.setattr(grid, "HAS_BYTE_PRODUCTS", True)
    monkeypatch.setattr(encoding, "_FEWEST_ROWS", 0)
    X = np.repeat([[127.0], [-128.0], [126.0], [127.0]], n_columns, axis=1)
    assert_array_equal(pairwise_kernels(X, metric="linear"), X @ X.T)
    assert encodings == {per_word}


@pytest.mark.parametrize("shape", [(1091, 257), (2117, 300), (1120, 577)], ids=str)
@pytest.mark.parametrize(("change", "fits"), BYTE_CASES.values(), ids=BYTE_CASES)
def test_moments_of_bytes_have_the_bits_of_int16(change, fits, shape, runs, monkeypatch):
    X = change(whole(shape))
    design = Design(Dense(X), Dense(X).sample_median()[np.newaxis])
    expected, in_bytes, add = moments.gram_matrix(design, 1), [], moments.add_integer_products

    def watch(design, first, n_rows, scratch, sums):
        scratch.terms[:] = np.nan
        is_taken = add(design, first, n_rows, scratch, sums)
        in_bytes.append(not np.isnan(scratch.terms).any())
        return is_taken

    monkeypatch.setattr(grid, "HAS_BYTE_PRODUCTS", True)
    monkeypatch.setattr(moments, "add_integer_products", watch)
    assert_array_equal(moments.gram_matrix(design, 1), expected)
    assert all(runs)
    assert in_bytes == [True] * (len(X) // 1024) + [fits]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", [SVC, SVR])
def test_an_svm_on_bytes_equals_the_one_on_int16(kind, dtype, encodings, monkeypatch):
    X = whole((2500, 67))
    X, y = (X / 255).astype(dtype), X[:, :8].sum(axis=1) > 1020
    expected = kind().fit(X, y)
    monkeypatch.setattr(grid, "HAS_BYTE_PRODUCTS", True)
    found = kind().fit(X, y)
    assert encoding.BYTES in encodings
    assert_array_equal(found.dual_coef_, expected.dual_coef_)


def test_manhattan_bytes_count_from_each_columns_least_value(encodings):
    X = whole((200, 40)) + np.arange(40) * 1e9
    assert_array_equal(pairwise_distances(X, metric="l1"), cdist(X, X, "cityblock"))
    assert encodings == {encoding.BYTES}


def test_squares_that_overflow_hide_no_value_off_the_grid(encodings):
    X = whole((1000, 40)) * 2.0**-20
    X[:, 0], X[-2, 5] = 1e150, 0.4 * 2.0**-20
    assert_array_equal(pairwise_distances(X, metric="l1"), cdist(X, X, "cityblock"))


def float32_pixels(n_rows=400, n_columns=64):
    X = whole((n_rows, n_columns))
    return (X / 255).astype(np.float32), (X[:, :8].sum(axis=1) > 1020) ^ (X[:, 9] > 230)


@pytest.mark.parametrize("gamma", [1e-3, 0.1, 30.0])
def test_estimated_kernel_values_are_within_their_bound(gamma, encodings):
    X = float32_pixels()[0]
    X[1::2, 1:] = X[::2, 1:]  # near pairs, where a large gamma is steep
    gram = FormulaGram(X, Formula(RBF, gamma)).with_estimates(2).estimated()
    errors = gram.against(X, 1) - np.exp(-gamma * cdist(X, X, "sqeuclidean"))
    assert encodings == {encoding.SHORTS}
    assert gram.error / 1000 < np.abs(errors).max() <= gram.error


@pytest.mark.parametrize(("C", "tol"), [(1, 1e-3), (100, 1e-3), (1e4, 1e-3), (1, 1e-9)])
@pytest.mark.parametrize("kind", [SVC, SVR])
def test_an_svm_on_estimates_meets_its_tolerance_on_the_true_values(kind, C, tol, encodings):
    X, y = float32_pixels()
    model, targets = kind(C=C, tol=tol, gamma=0.02).fit(X, y), 2.0 * y - 1 if kind is SVC else y
    assert encoding.SHORTS in encodings
    beta = np.bincount(model.support_, model.dual_coef_[0], len(X))
    slopes = targets - np.exp(-0.02 * cdist(X, X, "sqeuclidean")) @ beta
    epsilon = getattr(model, "epsilon", 0)
    lower, upper = (np.minimum(targets, 0), np.maximum(targets, 0)) if kind is SVC else (-1, 1)
    rising = (slopes - np.where(beta >= 0, epsilon, -epsilon))[beta < C * upper]
    falling = (slopes + np.where(beta <= 0, epsilon, -epsilon))[beta > C * lower]
    assert rising.max() - falling.min() <= tol
