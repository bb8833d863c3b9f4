import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cs233fast._kernels.neighbors.ordering import sorted_by_query, sorted_by_row

KEYS = {
    "even": lambda rng, n: rng.random(n),
    "crowded": lambda rng, n: np.exp(100 * rng.normal(size=n)),
    "tied": lambda rng, n: rng.integers(0, 3, n) * 1.0,
    "equal": lambda rng, n: np.zeros(n),
    "subnormal": lambda rng, n: rng.integers(0, 9, n) * 5e-324,
    "infinite": lambda rng, n: np.where(rng.random(n) < 0.1, np.inf, rng.random(n)),
}


@pytest.mark.parametrize("n_pairs", [0, 1, 7, 5000])
@pytest.mark.parametrize("kind", KEYS)
def test_pairs_are_sorted_by_query_then_key_then_row(kind, n_pairs):
    rng = np.random.default_rng(0)
    queries, rows = 2 * rng.integers(0, 4, n_pairs), rng.permutation(n_pairs)
    keys = KEYS[kind](rng, n_pairs)
    order, sizes = sorted_by_query(9, queries, keys, rows)
    assert_array_equal(order, np.lexsort([rows, keys, queries]))
    assert_array_equal(sizes, np.bincount(queries, minlength=9))


@pytest.mark.parametrize("n_rows", [40, 10**6])
@pytest.mark.parametrize("n_pairs", [0, 1, 300])
def test_pairs_are_sorted_by_query_then_row(n_pairs, n_rows):
    queries, rows = np.divmod(np.random.default_rng(0).choice(9 * n_rows, n_pairs, False), n_rows)
    order, sizes = sorted_by_row(9, queries, rows)
    assert_array_equal(order, np.lexsort([rows, queries]))
    assert_array_equal(sizes, np.bincount(queries, minlength=9))
