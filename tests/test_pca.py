import numpy as np
import pandas as pd
import pytest
import sklearn.decomposition
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

import cs233ref
import inputs
from cs233fast import PCA
from cs233fast._kernels.pca import components as pca
from cs233fast._kernels.pca import krylov
from cs233fast.check._algorithms.pca import ROTATION, SIGNS
from support import assert_agrees, peak_of

DIGITS = load_digits().data


def with_spectrum(n_rows, deviations, n_columns=None):
    """Return rows with exactly these deviations, along random axes."""
    rng, k = np.random.default_rng(0), len(deviations)
    scores = np.linalg.qr(np.c_[np.ones(n_rows), rng.normal(size=(n_rows, k))])[0][:, 1:]
    axes = np.linalg.qr(rng.normal(size=(n_columns or k, k)))[0]
    return scores * (np.sqrt(n_rows - 1) * np.array(deviations)) @ axes.T


@given(inputs.labelled_rows(rows=st.integers(4, 30), columns=st.integers(1, 9)), st.data())
def test_variances_and_distinct_axes_match_the_reference(problem, data):
    X = problem[0]
    k = data.draw(st.integers(1, min(X.shape)))
    model, centred = PCA(k).fit(X), X - np.median(X.astype(float), axis=0)
    assert_agrees(
        "pca", (model.components_, model.explained_variance_), X, k, allowed=[ROTATION, SIGNS]
    )
    # Only an axis whose variance nearly ties may take those freedoms.
    axes, variances = map(np.array, cs233ref.pca(centred.tolist(), X.shape[1]))
    rounding = 1e-13 * variances[0] + 1e-30 * np.abs(X.astype(float)).max() ** 2
    gaps = np.abs(variances[:k, None] - variances) + np.eye(k, len(variances)) * variances[0]
    distinct = gaps.min(axis=1) > 1e7 * rounding
    assert_allclose(model.components_[distinct], axes[:k][distinct], atol=1e-6)


@pytest.mark.parametrize("X", [DIGITS, DIGITS[:40]], ids=["tall", "wide"])
@pytest.mark.parametrize("n_components", [3, 30, 0.9])
@pytest.mark.parametrize("whiten", [False, True])
def test_it_matches_scikit_learn(X, n_components, whiten):
    ours, theirs = (
        kind(n_components, whiten=whiten, svd_solver="full").fit(X)
        for kind in (PCA, sklearn.decomposition.PCA)
    )
    for name in (name for name in vars(theirs) if name.endswith("_") and name[0] != "_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9, err_msg=name)
    Z = theirs.transform(X)
    assert_allclose(ours.transform(X), Z, atol=1e-9)
    assert_allclose(ours.inverse_transform(Z), theirs.inverse_transform(Z), atol=1e-9)
    theirs.whiten = False  # which scikit-learn lets distort the covariance
    assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-9)
    assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-9)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X))


@pytest.mark.parametrize("offset", [np.float32(30_000), np.float64(1.7e9)])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_an_offset_changes_nothing(offset, method):
    X = np.tile([[3, 4], [-3, -4], [2, -1.5], [-2, 1.5]], (25, 1)).astype(offset.dtype) + offset
    model = getattr(PCA(), method)(X)
    assert_allclose(model.explained_variance_, [1250 / 99, 312.5 / 99], rtol=1e-12)
    assert_allclose(model.components_, [[0.6, 0.8], [0.8, -0.6]], atol=1e-12)
    assert model.transform(X).dtype == offset.dtype


@pytest.mark.parametrize(("n_rows", "n_columns"), [(80, 4), (10, 200)])
def test_thin_components_keep_their_digits(n_rows, n_columns):
    X = with_spectrum(n_rows, [1, 1e-3, 1e-6, 1e-9], n_columns)
    model = PCA(4, whiten=True).fit(X)
    assert_allclose(np.sqrt(model.explained_variance_), [1, 1e-3, 1e-6, 1e-9], rtol=1e-5)
    assert_allclose(model.transform(X).var(axis=0, ddof=1), 1, rtol=1e-5)


def test_columns_in_any_units_are_whitened():
    X = inputs.normal(np.random.default_rng(0), 200, 40) * 10.0 ** np.resize([-12, 0, 12], 40)
    assert_allclose(np.cov(PCA(whiten=True).fit_transform(X).T), np.eye(40), atol=1e-8)


@pytest.mark.parametrize(
    "X", [DIGITS, DIGITS[:20], np.ones((5, 3)), DIGITS[:1], DIGITS[:, [5, 5, 6]]]
)
def test_components_with_no_variance_whiten_to_zero(X):
    model = PCA(whiten=True).fit(X)
    Z, rank = model.transform(X), np.linalg.matrix_rank(X - X.mean(axis=0))
    assert np.count_nonzero(model.explained_variance_) == rank
    assert not Z[:, rank:].any()
    assert_allclose(model.inverse_transform(Z), X, atol=1e-9)
    assert_allclose(model.components_ @ model.components_.T, np.eye(min(X.shape)), atol=1e-9)


def test_one_large_float32_column_leaves_the_other_axes_their_digits():
    X = np.random.default_rng(0).standard_normal((2000, 600)).astype(np.float32)
    X[:, 0] *= 230
    single, double = (PCA(5).fit(data).components_ for data in (X, X.astype(float)))
    assert_allclose(single, double, atol=1e-5)


@pytest.mark.parametrize(
    ("thinnest", "scale", "expected"),
    [
        (0.3, 1, [np.float32]),
        (1e-3, 1, [np.float32, np.float64]),
        (0.3, 1e-24, [np.float32, np.float64]),
        (0.3, 1e20, [np.float32, np.float64]),
    ],
)
def test_float32_is_redone_when_it_may_be_off(thinnest, scale, expected, monkeypatch):
    X = np.float32(scale * with_spectrum(3000, [1, 0.5, thinnest, *[0.9 * thinnest] * 5]))
    used = []
    products = pca.gram_and_trace_error
    monkeypatch.setattr(pca, "_LEAST_SINGLE_WORK", 0)
    monkeypatch.setattr(
        pca, "gram_and_trace_error", lambda *a, **k: used.append(a[2]) or products(*a, **k)
    )
    variances = PCA(3).fit(X).explained_variance_
    assert used == expected
    assert_allclose(variances, np.square([1, 0.5, thinnest]) * scale**2, rtol=1e-4)


@pytest.mark.parametrize(
    ("thinnest", "scale", "offset", "expected"),
    [
        (0.3, 1, 0, [np.float32]),
        (0.3, 1, 3000, [np.float32]),
        (1e-2, 1, 0, [np.float32, np.float64]),
        (0.3, 1e-24, 0, [np.float32, np.float64]),
        (0.3, 1e20, 0, [np.float32, np.float64]),
    ],
)
def test_wide_float32_is_redone_when_it_may_be_off(thinnest, scale, offset, expected, monkeypatch):
    X = np.float32(scale * with_spectrum(60, [1, 0.5, thinnest, *[thinnest / 2] * 5], 500) + offset)
    exact, used, from_gram = PCA(3).fit(X.astype(float)), [], pca._from_gram
    monkeypatch.setattr(pca, "_LEAST_SINGLE_WORK", 0)
    monkeypatch.setattr(pca, "_from_gram", lambda *a: used.append(a[3]) or from_gram(*a))
    model = PCA(3).fit(X)
    assert used == expected
    assert_allclose(model.explained_variance_, exact.explained_variance_, rtol=1e-9)
    assert_allclose(model.noise_variance_, exact.noise_variance_, rtol=1e-4)
    assert_allclose(model.mean_, exact.mean_, rtol=1e-14, atol=1e-14 * scale)
    assert_allclose(model.components_, exact.components_, atol=1e-6)
    assert_allclose(model.components_ @ model.components_.T, np.eye(3), atol=1e-10)


@pytest.mark.parametrize("methods", [[("scatter", np.float64)], [("gram", np.float64)], []])
@pytest.mark.parametrize("shape", [(60, 9), (9, 60)], ids=str)
def test_every_method_finds_the_same_axes(shape, methods, monkeypatch):
    X = np.random.default_rng(0).normal(size=shape)
    monkeypatch.setattr(pca, "choose_methods", lambda *_: methods)
    if methods:
        monkeypatch.setattr(pca, "_from_factor", None)
    model, (_, values, axes) = PCA(3).fit(X), np.linalg.svd(X - X.mean(axis=0))
    assert_allclose(model.singular_values_, values[:3])
    assert_allclose(np.abs(model.components_ @ axes[:3].T), np.eye(3), atol=1e-12)


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("size", [2500, 5000])
def test_float32_flags_after_two_large_values_keep_their_variance(size, wide):
    X = np.random.default_rng(0).normal(size=(3000, 400))
    X = np.float32(np.vstack([X[0] * size, X[1] * size / 10, X[2:] > 0]))
    X = X.T if wide else X
    variances = np.linalg.svd(X - X.mean(axis=0, dtype=float), compute_uv=False) ** 2 / (len(X) - 1)
    assert_allclose(PCA(1).fit(X).noise_variance_, variances[1:].mean(), rtol=1e-4)


@pytest.mark.parametrize(("first", "n_components"), [("partial_fit", 5), ("fit", 5), ("fit", 0.9)])
def test_partial_fits_add_up_to_one_fit(first, n_components):
    X = DIGITS + 1.7e9
    model, whole = getattr(PCA(n_components), first)(X[:100]), PCA(n_components).fit(X)
    for batch in np.split(X[100:], [1, 3, 500]):
        model.partial_fit(batch)
    for name in ("components_", "explained_variance_", "noise_variance_", "mean_", "n_samples_"):
        assert_allclose(getattr(model, name), getattr(whole, name), rtol=1e-10, atol=1e-10)


def test_thin_directions_survive_in_the_noise_and_into_partial_fit():
    X = with_spectrum(400, [1e9, 1, 1, 1])
    assert_allclose(PCA(1).fit(X).noise_variance_, 1, rtol=1e-5)
    assert_allclose(
        PCA(2).fit(X[:200]).partial_fit(X[200:]).explained_variance_, [1e18, 1], rtol=1e-5
    )


def test_partial_fit_starts_from_one_row_and_keeps_thin_components():
    X, model = with_spectrum(30, [1, 1e-9]), PCA(2)
    for row in X:
        model.partial_fit([row])
    assert_allclose(model.explained_variance_, [1, 1e-18], rtol=1e-5)


def test_it_makes_no_copy_of_x_and_its_bits_do_not_depend_on_threads():
    X = inputs.normal(np.random.default_rng(0), 100_000, 30)
    one = PCA(5, n_jobs=1).fit(X)
    many = PCA(5, n_jobs=3)
    assert peak_of(lambda: many.fit(X)) < X.nbytes / 5
    assert_array_equal(one.transform(X), many.transform(X))


def test_set_output_names_the_components():
    frame = pd.DataFrame(DIGITS[:9, 2:5], columns=list("abc"), index=range(10, 19))
    result = PCA(2).set_output(transform="pandas").fit_transform(frame)
    assert (list(result.columns), result.index[0]) == (["pca0", "pca1"], 10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PCA(65).fit(DIGITS), "n_components=65"),
        (lambda: PCA(1.5).fit(DIGITS), "between 0 and 1"),
        (lambda: PCA("mle").fit(DIGITS[:9]), "'mle' is only supported"),
        (lambda: PCA().fit(DIGITS).get_precision(), "singular"),
        (lambda: PCA(2).fit(DIGITS).inverse_transform(DIGITS), "2 components"),
        (lambda: PCA(2).fit(DIGITS[:9]).partial_fit(DIGITS), "partial_fit from the start"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("kind", ["spiked", "repeated", "offset", "low rank", "flat"])
def test_few_components_of_wide_rows(kind, dtype, monkeypatch):
    monkeypatch.setattr(krylov, "_PASS_COST", 1)  # as if the rows were many more
    found, leading_axes = [], pca.leading_axes
    monkeypatch.setattr(pca, "leading_axes", lambda *a: found.append(leading_axes(*a)) or found[-1])
    rng, sizes = np.random.default_rng(0), [9, 9, 9, 2] if kind == "repeated" else [9, 7, 5, 3]
    left, right = (np.linalg.qr(rng.normal(size=(n, 4)))[0] for n in (300, 701))
    X = rng.normal(size=(300, 701)) * (kind != "low rank") + 1e4 * (kind == "offset")
    X = (X + 100 * (kind != "flat") * left * sizes @ right.T).astype(dtype)
    model, others = PCA(3, n_jobs=1).fit(X), PCA(3, n_jobs=3).fit(X)
    assert (found[0] is None) == (kind == "flat")
    assert_array_equal(model.components_, others.components_)
    _, values, axes = np.linalg.svd(X - X.mean(axis=0, dtype=float), full_matrices=False)
    assert_allclose(model.singular_values_, values[:3], 1e-9)
    assert_allclose(model.explained_variance_ratio_, values[:3] ** 2 / (values**2).sum(), 1e-9)
    assert_allclose(np.abs(model.components_ @ axes[:3].T), np.eye(3), atol=1e-7)
