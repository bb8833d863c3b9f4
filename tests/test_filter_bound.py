"""Attacks on the inequalities of docs/exactness.md, with the real tile and the real limits."""

import math
from fractions import Fraction
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import inputs
from cs233fast._core.compile.jit import inlined, kernel
from cs233fast._core.compile.target import (
    HAS_INTEGER_TILES,
    LANES32,
    TALL,
    VECTORS_PER_LINE,
    WIDTH32,
)
from cs233fast._core.data.arrays import frozen
from cs233fast._core.data.products import deciding_score, estimated_dot
from cs233fast._core.data.tables import Dense, unit_rows
from cs233fast._kernels.distance import metrics
from cs233fast._kernels.distance.metrics import SQUARED, make_metric
from cs233fast._kernels.kmeans.bounds import lower_bound, upper_bound
from cs233fast._kernels.kmeans.scores import HEIGHT, Sketching, base_of, score_rows
from cs233fast._kernels.neighbors import filtered, sketch
from cs233fast._kernels.neighbors.candidates import Candidates
from cs233fast._kernels.neighbors.heaps import Heaps
from cs233fast._kernels.neighbors.sketch import ABSOLUTE_ERROR, Scaling, Sketcher
from cs233fast._kernels.perceptron import sign_test

ANGULAR = make_metric("cosine")
U, V = Fraction(1, 2**24), Fraction(1, 2**53)
exact = np.vectorize(lambda value: Fraction(float(value)), [object])

needs_integers = pytest.mark.skipif(not HAS_INTEGER_TILES, reason="no int16 tile on this CPU")
both_tiles = pytest.mark.parametrize("integers", [False, pytest.param(True, marks=needs_integers)])
both_metrics = pytest.mark.parametrize("metric", [SQUARED, ANGULAR], ids=["euclidean", "cosine"])
one_tile = inputs.rows_and_queries(
    st.just(WIDTH32), st.just(TALL), st.sampled_from([4, 5, 12, 33, 200, 1500])
)


class Pairs(NamedTuple):
    """Each is by query and row. The pruning radius is the pair's own reduced distance."""

    rdists: np.ndarray
    scores: np.ndarray
    lower: np.ndarray  # L
    thresholds: np.ndarray
    gaps: np.ndarray
    box_radii: np.ndarray
    low: np.ndarray
    high: np.ndarray


@kernel
def measure_tile(scorer, group, panels, points, n_axes, pairs):
    candidates, scores = scorer.candidates, scorer.scores
    filtered._next_hit(scorer.packed, group, panels, np.int64(0), 1, scorer.quantised, scores)
    for i in group:
        for j in range(len(points)):
            total = metrics.deciding_rdist(
                candidates.metric, candidates.queries[i], candidates.X[j]
            )
            pairs.rdists[i, j] = candidates.radii[i] = total
            filtered._set_thresholds(scorer, i)
            pairs.scores[i, j], pairs.thresholds[i, j] = scores[i, j], scorer.packed[i, -1]
            box = points[j, :n_axes]
            pairs.gaps[i, j] = filtered._squared_distance_to_box(scorer.points[i], box, box)
            pairs.box_radii[i, j] = scorer.box_radii[i]
            pairs.lower[i, j] = filtered._query_term(scorer, i) - 2.0 * scores[i, j]
            pairs.low[i, j], pairs.high[i, j] = filtered._interval(scorer, i, j, pairs.lower[i, j])


@kernel
def tolerance(metric, n_features, total):
    return metrics.tolerance(metric, n_features, total)


def make_sketcher(scaling, integers, basis=None):
    with mock.patch.object(sketch, "_FEWEST_TO_QUANTISE", 0 if integers else np.inf):
        return Sketcher(scaling, basis)


def measure(sketcher, metric, X, queries):
    """Return the Pairs, and the widths from the claim's lower bound to its upper."""
    rows, asked = sketcher(frozen(X), 1), sketcher(frozen(queries), 1)
    tables = frozen(np.array(X, np.float64)), np.array(queries, np.float64)
    candidates, group = Candidates.start(metric, *tables, Heaps.nearest(TALL, 1)), np.arange(TALL)
    scorer = filtered.Filter.start(candidates, sketcher, rows.errors, asked, group)
    panels = np.ascontiguousarray(rows.packed.T[None])
    pairs = Pairs(*np.empty((len(Pairs._fields), TALL, WIDTH32)))
    measure_tile(scorer, group, panels, rows.points, sketcher.n_axes, pairs)
    return pairs, asked.errors[:, None] + rows.errors


scale_rows = inlined(sketch._scale_rows.py_func)


@kernel
def scale_in_float64(scaling, X, out, norms, intact):
    scale_rows(scaling, X, out, norms, intact)


def as_computed(X, metric):
    """Return the rows that the claim is about: for cosine, the sketcher's own unit vectors."""
    scaling, rows = Scaling(metric.on_unit_rows, np.zeros(X.shape[1]), 1.0), np.empty(X.shape)
    scale_in_float64(scaling, frozen(X), rows, np.empty(len(X)), np.empty(len(X), bool))
    return rows if scaling.to_unit else X.astype(float)


def squared_distances(queries, X):
    return ((queries[:, None] - X) ** 2).sum(axis=2)


def assert_limits_hold(pairs):
    assert (pairs.scores >= pairs.thresholds).all()
    assert (pairs.gaps <= pairs.box_radii).all()
    assert (pairs.low <= pairs.rdists).all()
    assert (pairs.rdists <= pairs.high).all()


def assert_bounds_hold(sketcher, metric, X, queries, number=np.asarray):
    pairs, width = measure(sketcher, metric, X, queries)
    scaled = (number(as_computed(rows, metric) * sketcher.scaling.scale) for rows in (queries, X))
    truth, lower, error = squared_distances(*scaled), number(pairs.lower), number(ABSOLUTE_ERROR)
    assert (lower - error <= truth).all()
    assert (truth - lower - error <= width).all()
    assert_limits_hold(pairs)


def nearly_parallel(n_columns):
    data = 1.7e9 + 0.01 * np.random.default_rng(0).normal(size=(WIDTH32 + TALL, n_columns))
    return data[:WIDTH32], data[WIDTH32:]


@both_tiles
@both_metrics
@given(one_tile)
@example(nearly_parallel(33))
def test_plain_sketches_bracket_the_rdist(metric, integers, problem):
    scaling = Scaling.fit(problem[0], metric.on_unit_rows)
    assert_bounds_hold(make_sketcher(scaling, integers), metric, *problem)


@both_tiles
@both_metrics
@given(one_tile, st.sampled_from([0, 1e-6, 1e-4]), st.integers(3, 30))
@example(nearly_parallel(33), 0, 30)
def test_projections_bound_the_rdist_even_with_a_skewed_basis(
    metric, integers, problem, skew, n_axes
):
    X, queries = problem
    scaling = Scaling.fit(X, metric.on_unit_rows)
    basis = np.linalg.svd(scaling.apply(X).astype(float), full_matrices=False)[2][:n_axes]
    sketcher = make_sketcher(scaling, integers, (basis * (1 + skew)).astype(np.float32))
    assert_bounds_hold(sketcher, metric, X, queries)


@both_tiles
@given(st.integers(0, 2**32), st.sampled_from([4, 16, 100, 3000]), st.integers(-80, 45))
def test_constant_rows_whose_roundings_all_lean_one_way(integers, seed, n_columns, exponent):
    levels = np.random.default_rng(seed).uniform(-2, 2, (WIDTH32 + TALL, 1)) * 2.0**exponent
    data = np.repeat(levels, n_columns, axis=1)
    sketcher = make_sketcher(Scaling(False, np.zeros(n_columns), 1.0), integers)
    assert_bounds_hold(sketcher, SQUARED, data[:WIDTH32], data[WIDTH32:])


@both_tiles
def test_the_attack_succeeds_against_a_much_smaller_epsilon(integers):
    levels = np.random.default_rng(0).uniform(1, 2, (WIDTH32 + TALL, 1))
    data = np.repeat(levels, 100 if not integers else 99, axis=1)
    sketcher = make_sketcher(Scaling(False, np.zeros(data.shape[1]), 1.0), integers)
    sketcher.epsilon /= 32
    with pytest.raises(AssertionError):
        assert_limits_hold(measure(sketcher, SQUARED, data[:WIDTH32], data[WIDTH32:])[0])


@pytest.mark.parametrize("n_columns", [16, 784])
def test_the_interval_is_narrow_far_from_the_origin(n_columns):
    X, queries = nearly_parallel(n_columns)
    pairs, _ = measure(Sketcher(Scaling.fit(X, False)), SQUARED, X, queries)
    assert (pairs.high - pairs.low < 0.01 * pairs.rdists).all()


@both_tiles
@both_metrics
def test_the_claim_in_rational_arithmetic(metric, integers):
    X, queries = nearly_parallel(4)
    sketcher = make_sketcher(Scaling.fit(X, metric.on_unit_rows), integers)
    assert_bounds_hold(sketcher, metric, X, queries, exact)


def test_cosine_needs_its_tolerance():
    X, queries = nearly_parallel(4)
    sketcher = Sketcher(Scaling.fit(X, True))
    pairs, _ = measure(sketcher, ANGULAR, X, queries)
    bounds = (exact(pairs.lower) - exact(ABSOLUTE_ERROR)) / exact(2 * sketcher.scaling.scale**2)
    a, b = exact(queries), exact(X)
    squared_cosines = (a @ b.T) ** 2 / np.outer((a * a).sum(axis=1), (b * b).sum(axis=1))
    assert ((1 - bounds) ** 2 < squared_cosines).any()  # above the true cosine distance
    assert (bounds > pairs.rdists).any()


@given(one_tile, st.booleans())
def test_the_lemma_on_computed_unit_vectors(problem, lean):
    X, queries = problem[0][:3], problem[1][-2:]
    if lean:  # two values a row, so that the roundings of a long sum lean one way
        X, queries = (np.repeat(rows[:, :2], X.shape[1], axis=1) for rows in (X, queries))
    X, queries = (np.ascontiguousarray(rows[:, :200]) for rows in (X, queries))
    tiled = np.resize(X, (WIDTH32, X.shape[1])), np.resize(queries, (TALL, X.shape[1]))
    rdists = measure(Sketcher(Scaling.fit(X, True)), ANGULAR, *tiled)[0].rdists[:2, :3]
    halves = squared_distances(*(exact(as_computed(rows, ANGULAR)) for rows in (queries, X))) / 2
    gaps, allowed = halves - exact(rdists), Fraction(tolerance(ANGULAR, X.shape[1], 0.0)) / 2
    assert (gaps <= allowed).all()
    assert (-gaps <= allowed)[np.outer(queries.any(axis=1), X.any(axis=1))].all()


def gamma(n, unit=U):
    return n * unit / (1 - n * unit)


@pytest.mark.parametrize("d", [1, 2, 4, 100, 5000, sketch.MOST_COLUMNS])
def test_epsilon_and_the_tolerance_cover_what_the_proofs_add_up(d):
    error = Fraction(make_sketcher(Scaling(False, np.zeros(d), 1.0), False).epsilon)
    assert 2 * gamma(d + 1) + 6 * U + 7 * U <= error  # the three steps, and the spare
    eta = (1 + V) ** 2 / (1 - V) / (1 - gamma(d, V) * (1 + gamma(d, V)) / 2) - 1
    assert eta <= (Fraction(d, 2) + 4) * V
    lemma = 4 * eta + 2 * eta**2 + (2 * d + 6) * V
    assert lemma <= (4 * d + 23) * V <= Fraction(tolerance(ANGULAR, d, 0.0)) / 2


@kernel
def bound_distances(rows, centres, members, scores, lowers, uppers):
    score_rows(rows.packed, rows.quantised, members, centres.panels, scores, False)
    for i in members:
        for k in range(len(centres.values)):
            base = base_of(rows, i)
            lowers[i, k] = lower_bound(base, scores[i, k])
            uppers[i, k] = upper_bound(rows, base, scores[i, k], centres.errors[k])[0]


@pytest.mark.parametrize("spherical", [False, True])
@given(one_tile)
def test_k_means_bounds_bracket_the_distance(spherical, problem):
    X, centres = (unit_rows(rows) if spherical else rows.astype(float) for rows in problem)
    sketched, n_slots = Sketching(Dense(X), 1), -(-TALL // LANES32) * LANES32
    slots = sketched.centres(centres, np.arange(TALL), n_slots)
    scores = np.empty((len(X) + HEIGHT, n_slots), np.float32)
    lowers, uppers = np.empty((2, len(X), TALL))
    bound_distances(
        sketched.rows(Dense(X), slice(None)), slots, np.arange(len(X)), scores, lowers, uppers
    )
    distances = np.sqrt(squared_distances(X, centres)) * math.sqrt(sketched.gain)
    assert (lowers <= distances).all()
    assert (distances <= uppers).all()


@kernel
def measure_side(planes, X, row):
    """Return the float32 score, the bound on its error, and the deciding score."""
    sign_test.round_row(X, 0, row)
    estimate = np.float64(estimated_dot(planes.rounded[0], row, WIDTH32))
    bound = sign_test.error_bound_of(row) * planes.norms[0]
    return estimate, bound, deciding_score(X, 0, planes.values[0], X.shape[1])


def side(weights, row):
    planes = sign_test.Weights.copy_of(weights[None])
    return measure_side(planes, row[None], sign_test.rounded_rows(len(row))[0])


@given(one_tile, st.booleans(), st.integers(-170, 70))
def test_the_perceptrons_bound_covers_its_estimate(problem, lean, exponent):
    row, weights = (rows[0].astype(float) for rows in problem)
    if lean:
        row, weights = np.full(20 * len(row), row[0]), np.full(20 * len(row), weights[0])
    estimate, bound, deciding = side(np.append(weights, weights[0]) * 2.0**exponent, row)
    if math.isfinite(estimate) and math.isfinite(bound):  # otherwise it is not trusted
        assert abs(Fraction(estimate) - Fraction(deciding)) <= bound


@kernel
def doubt_of(row):
    return sign_test.error_bound_of(row)


@pytest.mark.parametrize("n_lines", [1, 2, 1000, sign_test._MOST_LINES])
def test_the_perceptrons_bound_holds_beyond_first_order(n_lines):
    row = np.zeros(n_lines * WIDTH32, np.float32)
    row[0] = 1
    n_roundings = 2 + n_lines + VECTORS_PER_LINE - 1 + int(math.log2(LANES32))
    error = gamma(n_roundings) + gamma(len(row), V) + U  # the last is for underflow
    assert error < Fraction(doubt_of(row)) * (1 - (n_roundings + 1) * U)


def test_the_perceptron_trusts_no_sum_longer_than_its_proof_allows():
    assert doubt_of(np.zeros((sign_test._MOST_LINES + 1) * WIDTH32, np.float32)) == math.inf
