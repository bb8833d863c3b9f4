"""Attacks on the inequalities of docs/exactness.md, with scores from the real tile."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import inputs
from cs233fast._core.arrays import frozen
from cs233fast._core.jit import kernel
from cs233fast._core.target import PAIR_PRODUCT, TALL, WIDTH32
from cs233fast._kernels.neighbors import sketch
from cs233fast._kernels.neighbors.filtered import _next_hit
from cs233fast._kernels.neighbors.sketch import ABSOLUTE_SLACK, Frame, Sketcher

needs_integers = pytest.mark.skipif(PAIR_PRODUCT is None, reason="no int16 tile on this CPU")
both_tiles = pytest.mark.parametrize("integers", [False, pytest.param(True, marks=needs_integers)])
one_tile = inputs.rows_and_queries(
    st.just(WIDTH32), st.just(TALL), st.sampled_from([4, 5, 12, 33, 200, 1500])
)


@kernel
def score_tile(words, group, panels, quantised, scores):
    return _next_hit(words, group, panels, np.int64(0), len(panels), quantised, scores)


def make_sketcher(frame, integers, basis=None):
    with mock.patch.object(sketch, "_LEAST_DEPTH_FOR_INTEGERS", 0 if integers else np.inf):
        return Sketcher(frame, basis)


def measure(sketcher, X, queries):
    """Return the lower bounds, true scaled sums, widths of the intervals, and the sketches."""
    rows, asked = sketcher(frozen(X), 1), sketcher(frozen(queries), 1)
    words, scores = asked.words.copy(), np.empty((TALL, WIDTH32), np.float32)
    words[:, -1] = -np.inf
    panels = np.ascontiguousarray(rows.words.T[None])
    assert score_tile(words, np.arange(TALL), panels, sketcher.quantises, scores) == 0
    lower = (1 - sketcher.slack) * asked.norms[:, None] - 2 * scores.astype(float)
    differences = (queries.astype(float)[:, None] - X.astype(float)) * sketcher.frame.scale
    width = asked.margins[:, None] + rows.margins
    return lower, (differences**2).sum(axis=2), width, rows, asked


def assert_bounds_hold(sketcher, X, queries):
    lower, truth, width, rows, asked = measure(sketcher, X, queries)
    assert (lower - ABSOLUTE_SLACK <= truth).all()
    assert (truth <= lower + width + ABSOLUTE_SLACK).all()
    axes, slack = slice(sketcher.n_axes), sketcher.slack
    gaps = ((asked.points[:, None, axes] - rows.points[:, axes]) ** 2).sum(axis=2)
    reach = (1 + slack) * np.sqrt(truth + ABSOLUTE_SLACK) + 2 * slack * np.sqrt(asked.norms)[
        :, None
    ]
    assert (gaps <= reach**2).all()


@both_tiles
@given(one_tile)
def test_plain_sketches_bracket_the_sum(integers, problem):
    X, queries = problem
    assert_bounds_hold(make_sketcher(Frame.around(X, False), integers), X, queries)


@both_tiles
@given(one_tile, st.sampled_from([0, 1e-6, 1e-4]), st.integers(3, 30))
def test_projections_bound_the_sum_even_with_a_skewed_basis(integers, problem, skew, n_axes):
    X, queries = problem
    frame = Frame.around(X, False)
    basis = np.linalg.svd(frame.place(X).astype(float), full_matrices=False)[2][:n_axes]
    sketcher = make_sketcher(frame, integers, (basis * (1 + skew)).astype(np.float32))
    assert_bounds_hold(sketcher, X, queries)


@both_tiles
@given(st.integers(0, 2**32), st.sampled_from([4, 16, 100, 3000]), st.integers(-80, 45))
def test_constant_rows_whose_roundings_all_lean_one_way(integers, seed, n_columns, exponent):
    levels = np.random.default_rng(seed).uniform(-2, 2, (WIDTH32 + TALL, 1)) * 2.0**exponent
    data = np.repeat(levels, n_columns, axis=1)
    sketcher = make_sketcher(Frame(False, np.zeros(n_columns), 1.0), integers)
    assert_bounds_hold(sketcher, data[:WIDTH32], data[WIDTH32:])


@both_tiles
def test_the_attack_succeeds_against_a_much_smaller_slack(integers):
    levels = np.random.default_rng(0).uniform(1, 2, (WIDTH32 + TALL, 1))
    data = np.repeat(levels, 100 if not integers else 99, axis=1)
    sketcher = make_sketcher(Frame(False, np.zeros(data.shape[1]), 1.0), integers)
    sketcher.slack /= 32
    with pytest.raises(AssertionError):
        assert_bounds_hold(sketcher, data[:WIDTH32], data[WIDTH32:])


@pytest.mark.parametrize("n_columns", [16, 784])
def test_the_interval_is_narrow_far_from_the_origin(n_columns):
    data = inputs.offset(np.random.default_rng(0), WIDTH32 + TALL, n_columns)
    X, queries = data[:WIDTH32], data[WIDTH32:]
    _, truth, width, _, _ = measure(Sketcher(Frame.around(X, False)), X, queries)
    assert (width < 0.01 * truth).all()
