import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cs233fast._core.compile.target import LANES64
from cs233fast._core.data.selection import FEW_KEYS, replace_largest
from cs233fast._kernels.neighbors.heaps import NO_ROW, Heaps, merge_heaps, sort_heaps

SIZES = [1, 2, LANES64 + 1, 4 * LANES64 + 3, FEW_KEYS, FEW_KEYS + 1]


@numba.njit
def tops(keys, values):
    seen = np.empty_like(values)
    for i, value in enumerate(values):
        if value < keys[0]:
            replace_largest(keys, value)
        seen[i] = keys[0]
    return seen


@pytest.mark.parametrize("k", SIZES)
@pytest.mark.parametrize("share", [0.5, 3])
def test_heaps_are_sorted_by_rdist_then_row_with_empty_entries_last(k, share):
    rng, n_rows = np.random.default_rng(k), int(share * k)
    rdists = rng.integers(0, 5, (4, n_rows)).astype(float)
    rows = rng.integers(0, k + 1, rdists.shape)  # some pairs repeat
    heaps = Heaps.nearest(4, k)
    merge_heaps(heaps, rdists, rows)
    sort_heaps(heaps.rdists, heaps.rows)
    for query in range(4):
        pairs = sorted(zip(rdists[query], rows[query], strict=True)) + [(np.inf, NO_ROW)] * k
        assert [*zip(heaps.rdists[query], heaps.rows[query], strict=True)] == pairs[:k]


@pytest.mark.parametrize("k", SIZES)
def test_the_largest_key_is_the_kth_smallest_so_far(k):
    values, keys = np.random.default_rng(k).integers(0, 2 * k, 4 * k) / 1, np.full(k, np.inf)
    expected = [np.sort([*values[: i + 1], *keys])[k - 1] for i in range(len(values))]
    assert_array_equal(tops(keys, values), expected)
    assert_array_equal(np.sort(keys), np.sort(values)[:k])
