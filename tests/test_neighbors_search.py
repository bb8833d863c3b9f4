"""Every search method against the reference: the same rows, and distances with the same bits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import cs233ref
import inputs
from cs233fast._core.data.tables import Dense
from cs233fast._core.parallel.progress import silent
from cs233fast._kernels.distance.metrics import make_metric
from cs233fast._kernels.neighbors import direct, scan, search, traversal
from cs233fast._kernels.neighbors.radius import within
from cs233fast._kernels.neighbors.search import Searcher
from cs233fast.check._forced import nearest_neighbors, radius_neighbors, searcher_using
from support import assert_agrees, brute_force

FILTERED = [metric for metric in inputs.METRICS if metric[0].endswith(("euclidean", "cosine"))]
METRICS_OF = {
    "scan": inputs.METRICS,
    "direct": inputs.METRICS,
    "kd_tree": [metric for metric in inputs.METRICS if metric[0] != "cosine"],
    "filtered": FILTERED,
    "filtered_scan": FILTERED,
    "projected": FILTERED,
}
thread_counts = st.sampled_from([1, 3])


def methods_built(searcher):
    return [name for name, index in searcher.planner._indexes.items() if index is not None]


@pytest.mark.parametrize("method", METRICS_OF)
@given(inputs.rows_and_queries(), thread_counts, st.data())
def test_nearest_equal_the_reference(method, problem, n_threads, data):
    X, queries = problem
    metric, p = data.draw(st.sampled_from(METRICS_OF[method]))
    k = min(data.draw(st.sampled_from([1, 2, 5, 40, len(X)])), len(X))
    found = nearest_neighbors(method, X, queries, k, n_threads, metric=metric, p=p)
    assert_agrees("nearest_neighbors", found, X, queries, k, within=0, metric=metric, p=p)


@pytest.mark.parametrize("method", METRICS_OF)
@given(inputs.rows_and_queries(), thread_counts, st.data())
def test_rows_within_a_radius_equal_the_reference(method, problem, n_threads, data):
    X, queries = problem
    metric, p = data.draw(st.sampled_from(METRICS_OF[method]))
    on_the_edge = X[data.draw(st.integers(0, len(X) - 1))]
    radius = cs233ref.distance(queries[0], on_the_edge, metric, p)
    found = radius_neighbors(method, X, queries, radius, n_threads, metric=metric, p=p)
    assert_agrees("radius_neighbors", found, X, queries, radius, within=0, metric=metric, p=p)


@given(inputs.rows_and_queries())
def test_the_large_scale_oracle_equals_the_reference(problem):
    X, queries = problem
    found = brute_force(X, queries, len(X))
    assert_agrees("nearest_neighbors", found, X, queries, len(X), within=0)


@pytest.mark.parametrize("n_columns", [3, 9, 40])
@pytest.mark.parametrize("kind", inputs.KINDS)
def test_methods_agree_on_deep_trees(kind, n_columns):
    data = kind(np.random.default_rng(0), 9100, n_columns)
    X, queries = data[:9000], np.vstack([data[9000:], data[:9000:450]])
    expected = brute_force(X, queries, 7)
    for method in METRICS_OF:
        found = searcher_using(method, X).nearest(Dense(queries), 7, 2)
        assert_array_equal(found, expected, err_msg=method)
        alone = searcher_using(method, X).nearest(Dense(queries[:1]), 7, 2)
        assert_array_equal(alone, [each[:1] for each in expected], err_msg=method)


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "cosine", "minkowski"])
@pytest.mark.parametrize("kind", [inputs.near_ties, inputs.zero_rows, inputs.tight_clusters])
def test_other_metrics_on_deep_trees(kind, metric):
    data = kind(np.random.default_rng(1), 6012, 13)
    X, queries = data[:6000], data[6000:]
    expected = cs233ref.nearest_neighbors(X.tolist(), queries.tolist(), 6, metric=metric, p=3)
    for method in ["scan", "direct", "filtered" if metric == "cosine" else "kd_tree"]:
        found = searcher_using(method, X, metric, 3).nearest(Dense(queries), 6, 2)
        assert_array_equal(found, expected, err_msg=method)


@pytest.mark.parametrize("method", METRICS_OF)
def test_work_cut_into_the_smallest_pieces_gives_the_same_answer(method, monkeypatch):
    for module in (scan, traversal, direct):
        monkeypatch.setattr(module, "CALL_WORK", 1)
    monkeypatch.setattr(search, "_BATCH_VALUES", 50 * 6)
    monkeypatch.setattr(scan, "_VALUES_PER_THREAD", 1)
    data = inputs.ties(np.random.default_rng(2), 8107, 6)
    found = searcher_using(method, data[:8000]).nearest(Dense(data[8000:]), 4, 3)
    assert_array_equal(found, brute_force(data[:8000], data[8000:], 4))


@pytest.mark.parametrize("method", METRICS_OF)
def test_thousands_of_neighbours(method):
    data = inputs.near_ties(np.random.default_rng(3), 20_020, 14)
    found = searcher_using(method, data[:20_000]).nearest(Dense(data[20_000:]), 2000, 2)
    assert_array_equal(found, brute_force(data[:20_000], data[20_000:], 2000))


@pytest.mark.parametrize("method", METRICS_OF)
@pytest.mark.parametrize("scale", [1e-140, 1e149])
def test_the_ends_of_the_stated_range(method, scale):
    data = np.random.default_rng(4).uniform(-1, 1, (1020, 14)) * scale
    found = searcher_using(method, data[:1000]).nearest(Dense(data[1000:]), 3, 1)
    assert_array_equal(found, brute_force(data[:1000], data[1000:], 3))


@pytest.mark.parametrize(
    ("kind", "n_columns", "n_queries", "expected"),
    [
        (inputs.normal, 20, 1, []),
        (inputs.normal, 3, 600, ["kd_tree"]),
        (inputs.normal, 128, 600, ["filtered"]),  # a flat spectrum: the probe declines
        (inputs.compressible, 128, 600, ["projected"]),
        # Each of these must leave the filter sharp enough that no query is left unanswered.
        (inputs.offset, 20, 600, ["filtered"]),
        (inputs.huge, 20, 600, ["filtered"]),
        (inputs.tiny, 20, 600, ["filtered"]),
        (inputs.beyond_float32, 20, 600, ["filtered"]),
        (inputs.outlier, 20, 600, ["filtered"]),
        (inputs.huge_cells, 20, 600, ["filtered"]),
        (inputs.time_series, 20, 600, ["filtered"]),
        # These defeat it, and must be handed on.
        (inputs.tight_clusters, 20, 600, ["filtered", "direct"]),
        (inputs.sentinel, 20, 600, ["filtered", "direct"]),
        (inputs.duplicates, 20, 600, ["filtered", "direct"]),
    ],
)
def test_the_search_picks_a_method_to_suit_the_data(kind, n_columns, n_queries, expected):
    data = kind(np.random.default_rng(5), 20_000 + n_queries, n_columns)
    X, queries = data[:20_000], data[20_000:]
    searcher = Searcher(Dense(X), make_metric("euclidean"))
    distances, rows = searcher.nearest(Dense(queries), 5, 2)
    assert methods_built(searcher) == expected
    assert_array_equal((distances[:30], rows[:30]), brute_force(X, queries[:30], 5))


def test_a_stream_of_single_queries_earns_an_index():
    data = inputs.normal(np.random.default_rng(6), 60_060, 16)
    X, queries = data[:60_000], data[60_000:]
    searcher = Searcher(Dense(X), make_metric("euclidean"))
    rows = [searcher.nearest(Dense(query[None]), 3, 2)[1][0] for query in queries]
    assert methods_built(searcher) == ["filtered"]
    assert_array_equal(rows, brute_force(X, queries, 3)[1])


def test_radius_results_are_in_row_order_past_16_bit_row_numbers():
    X = inputs.normal(np.random.default_rng(7), 70_000, 2)
    found = within(searcher_using("kd_tree", X), Dense(X[:3]), 0.5, False, 2, silent)
    expected = np.nonzero(np.linalg.norm(X[:3, None] - X, axis=2) <= 0.5)[1]
    assert_array_equal(found.rows, expected)


def test_the_probe_for_a_projection_copes_with_rows_at_two_scales():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(4000, 64))
    X[rng.random(4000) < 0.52] *= 1e15
    rows = Searcher(Dense(X), make_metric("euclidean")).nearest(Dense(X), 3, 2)[1]
    assert_array_equal(rows[:50], brute_force(X, X[:50], 3)[1])


@pytest.mark.parametrize("n_queries", [2, 5, 7, 30])
@pytest.mark.parametrize("n_columns", [16, 19, 70])
@pytest.mark.parametrize("kind", [inputs.normal, inputs.offset, inputs.duplicates])
def test_a_scan_takes_several_queries_at_once(kind, n_columns, n_queries):
    X, queries = np.split(kind(np.random.default_rng(0), 301 + n_queries, n_columns), [301])
    searcher = Searcher(Dense(X), make_metric("euclidean"))
    assert searcher.planner.choose(n_queries, 4, 1)[0] == "scan"
    for found, expected in zip(
        searcher.nearest(Dense(queries), 4, 2), brute_force(X, queries, 4), strict=True
    ):
        assert_array_equal(found, expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", [inputs.normal, inputs.offset, inputs.duplicates])
def test_a_few_queries_on_long_rows_need_no_index(kind, metric):
    X, queries = np.split(kind(np.random.default_rng(0), 3061, 201), [3011])
    searcher = Searcher(Dense(X), make_metric(metric))
    assert searcher.planner.choose(50, 4, 1)[0] == "filtered_scan"
    expected = nearest_neighbors("scan", X, queries, 4, metric=metric)
    for n_threads in (1, 3):
        assert_array_equal(searcher.nearest(Dense(queries), 4, n_threads), expected)
