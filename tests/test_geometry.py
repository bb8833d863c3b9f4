import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import cs233ref
import inputs
from cs233fast import SVC, NotSeparableError, Perceptron, geometry
from support import assert_agrees, assert_hulls_meet


@given(inputs.generators, st.integers(1, 30), st.sampled_from([1, 1e-300, 1e300]))
def test_distances_and_projections_match_the_reference(rng, n_columns, scale):
    X, (w,), y = inputs.normal(rng, 6, n_columns), inputs.normal(rng, 1, n_columns), [1, -1] * 3
    distances = geometry.signed_distance(X, w * scale, 0.3 * scale)
    assert_agrees("signed_distance", distances, X, w, 0.3, within=1e-14)
    assert_agrees("margin", geometry.margin(X, y, w, 0.3), X, y, w, 0.3, within=1e-14)
    assert_allclose(geometry.unit_normal(w * scale), w / np.linalg.norm(w))
    along = geometry.vector_projection(X, w * scale)
    assert_allclose(along, np.outer(X @ w / (w @ w), w), atol=1e-13)
    assert_allclose(geometry.scalar_projection(X[0], w), X[0] @ w / np.linalg.norm(w), atol=1e-13)


def test_a_models_plane_has_the_models_margin():
    X, y = inputs.separable(np.random.default_rng(0), 50, 3)
    model = SVC(kernel="linear", C=np.inf, tol=1e-9).fit(X, np.array(["no", "yes"])[y])
    assert_allclose(geometry.margin(X, y, model.coef_, model.intercept_), model.margin_[0])
    assert_allclose(geometry.separate(X, y).margin, model.margin_[0])


@given(
    inputs.labelled_rows(
        [inputs.normal, inputs.ties, inputs.duplicates, inputs.all_equal, inputs.mixed_units,
         inputs.offset, inputs.huge, inputs.tiny, inputs.outlier, inputs.zero_rows],
        st.integers(4, 14),
        st.integers(1, 6),
    )
)  # fmt: skip
def test_separate_decides_as_exact_arithmetic_does_and_shows_why(problem):
    X, y = problem[0].astype(float), problem[1] % 2
    result, signs = geometry.separate(X, y), 2 * y - 1
    assert_agrees("separable", bool(result), X, signs)
    if result:
        assert_allclose(cs233ref.margin(X, signs, result.w, result.b), result.margin, rtol=1e-3)
    else:
        assert_hulls_meet(X, y, result.weights, result.point)


@pytest.mark.parametrize("gap", [1e-6, 1e-9, 1e-12])
@pytest.mark.parametrize("d", [1, 5])
def test_a_thin_gap_far_from_the_centre_is_found(gap, d):
    rng = np.random.default_rng(0)
    X = inputs.normal(rng, 500, d)
    X[:100, 0], y = 1, np.r_[np.arange(100) % 2, X[100:, 0] > 1]
    X[:, 0] += gap * (2 * y - 1)
    X = X @ np.linalg.qr(inputs.normal(rng, d, d))[0]
    assert_allclose(geometry.separate(X, y).margin, gap, rtol=1e-2)


@pytest.mark.parametrize("label", [-1, 0, 1])
def test_one_class_is_separable(label):
    X = [[-3.0, 1], [2, 5]]
    result = geometry.separate(X, [label] * 2)
    assert geometry.margin(X, [label] * 2, result.w, result.b) >= 1


@given(
    inputs.generators,
    st.integers(2, 40),
    st.integers(1, 5),
    st.sampled_from([0.2, 1, 5]),
    st.booleans(),
)
def test_the_perceptron_stays_within_the_mistake_bound(rng, n_rows, n_columns, scale, shuffle):
    X, y = inputs.separable(rng, n_rows, n_columns, gap=0.2)
    X = scale * X + rng.normal(size=n_columns)
    bound = geometry.mistake_bound(X, y)
    model = Perceptron(max_iter=int(bound) + 1, shuffle=shuffle).fit(X, y)
    assert model.stop_reason_ == "converged"
    assert model.n_mistakes_[0] <= bound * (1 + 1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_the_mistake_bound_is_the_tightest(seed):
    X, y = inputs.separable(np.random.default_rng(seed), 12, 3, gap=0.3)
    assert_agrees("mistake_bound", geometry.mistake_bound(X, y), X, 2 * y - 1, within=1e-6)


def test_inseparable_rows_have_no_bound_and_the_proof_can_be_pickled():
    with pytest.raises(NotSeparableError, match="'a' and 'b' are not separable") as caught:
        geometry.mistake_bound([[0], [1], [4]], ["a", "b", "a"])
    assert_allclose(pickle.loads(pickle.dumps(caught.value)).weights, [0.75, 1, 0.25])


@given(
    inputs.generators,
    st.integers(1, 5),
    st.integers(1, 3),
    st.sampled_from([inputs.ties, inputs.normal]),
)
def test_shattering_matches_the_reference(rng, n_points, n_columns, kind):
    points = kind(rng, n_points, n_columns)
    assert_agrees("shatters", geometry.shatters(points), points)


@pytest.mark.parametrize("kind", [inputs.normal, inputs.offset, inputs.mixed_units])
@pytest.mark.parametrize("d", [1, 2, 5, 18])
def test_hyperplanes_have_vc_dimension_d_plus_one(kind, d):
    points = kind(np.random.default_rng(d), d + 2, d)
    assert geometry.shatters(points[:-1])
    assert not geometry.shatters(points)
    first, second, point, weights = geometry.radon_partition(points)
    assert sorted(itertools.chain(first, second)) == list(range(d + 2))
    assert_hulls_meet(points, np.isin(range(d + 2), first), weights, point)


def test_points_in_line_but_for_rounding_are_dependent():
    points = [[0.1, 0.3], [0.2, 0.6], [0.3, 0.9]]
    assert not geometry.shatters(points)
    assert geometry.radon_partition(points).second.tolist() == [1]
    assert geometry.shatters(np.float32([[2**24 - 2], [2**24 - 1]]))


def test_contrast_matches_the_reference_and_fades_with_dimension():
    rng = np.random.default_rng(0)
    X = inputs.ties(rng, 60, 3)
    assert_agrees("distance_contrast", geometry.distance_contrast(X), X)
    low, middle, high = (geometry.distance_contrast(rng.random((2500, d))) for d in (2, 20, 500))
    assert low > 10 * middle > 10 * high > 10
    assert high < 1.3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: geometry.unit_normal([0, 0]), "w is zero"),
        (lambda: geometry.vector_projection([1, 2], [0, 0]), "w is zero"),
        (lambda: geometry.margin([[1], [2]], [0, 1], [0], 1), "w is zero"),
        (lambda: geometry.unit_normal(np.eye(2)), "w must have shape"),
        (lambda: geometry.signed_distance([[1, 2]], [1], 0), "2 columns, but w has 1"),
        (lambda: geometry.signed_distance([[1]], [1], np.nan), "b contains NaN"),
        (lambda: geometry.separate(np.eye(3), [0, 1, 2]), "two classes, got 3"),
        (lambda: geometry.shatters(np.eye(21)), "Too many points"),
        (lambda: geometry.radon_partition(np.eye(3)), "affinely independent"),
        (lambda: geometry.distance_contrast([[1], [1]]), "two distinct rows"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
