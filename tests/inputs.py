"""Inputs that break distance code. Each kind maps (rng, rows, columns) to a float64 matrix."""

import numpy as np
from hypothesis import strategies as st

from cs233fast._core.target import SHORT, TALL, WIDTH32, WIDTH64


def normal(rng, n, d):
    return rng.normal(size=(n, d))


def ties(rng, n, d):
    return rng.integers(0, 3, (n, d)).astype(float)


def near_ties(rng, n, d):
    """Sums that are equal on paper, and differ only by the order of rounding."""
    return rng.integers(-2, 3, (n, d)) * 0.1


def duplicates(rng, n, d):
    return normal(rng, 5, d)[rng.integers(0, 5, n)]


def all_equal(rng, n, d):
    return np.repeat(normal(rng, 1, d), n, axis=0)


def equidistant(rng, n, d):
    return np.eye(d)[rng.integers(0, d, n)] * rng.choice([-1.0, 1.0], (n, 1))


def offset(rng, n, d):
    return normal(rng, n, d) + 1.7e9


def mixed_units(rng, n, d):
    return normal(rng, n, d) * 10.0 ** rng.integers(-7, 8, d)


def huge(rng, n, d):
    return normal(rng, n, d) * 1e19


def tiny(rng, n, d):
    return normal(rng, n, d) * 1e-22


def beyond_float32(rng, n, d):
    return normal(rng, n, d) * rng.choice([1e-60, 1e60])


def rows_of_every_scale(rng, n, d):
    return normal(rng, n, d) * 10.0 ** rng.integers(-35, 36, (n, 1))


def huge_cells(rng, n, d):
    X = normal(rng, n, d)
    X[rng.integers(0, n, 3), rng.integers(0, d, 3)] = 1e38
    return X


def outlier(rng, n, d):
    X = normal(rng, n, d)
    X[rng.integers(n)] *= 1e6
    return X


def sentinel(rng, n, d):
    X = normal(rng, n, d)
    X[rng.random(n) < 0.3, 0] = -99999
    return X


def tight_clusters(rng, n, d):
    return 1e4 * normal(rng, 3, d)[rng.integers(0, 3, n)] + 1e-3 * normal(rng, n, d)


def time_series(rng, n, d):
    return np.cumsum(rng.random((n, d)), axis=0)


def low_rank(rng, n, d):
    return normal(rng, n, 3) @ normal(rng, 3, d)


def compressible(rng, n, d):
    return low_rank(rng, n, d) + 0.05 * normal(rng, n, d)


def zero_rows(rng, n, d):
    return normal(rng, n, d) * (rng.random((n, 1)) < 0.7)


KINDS = [
    normal,
    ties,
    near_ties,
    duplicates,
    all_equal,
    equidistant,
    offset,
    mixed_units,
    huge,
    tiny,
    beyond_float32,
    rows_of_every_scale,
    huge_cells,
    outlier,
    sentinel,
    tight_clusters,
    time_series,
    low_rank,
    compressible,
    zero_rows,
]

METRICS = [
    ("euclidean", 2),
    ("sqeuclidean", 2),
    ("manhattan", 2),
    ("chebyshev", 2),
    ("cosine", 2),
    ("minkowski", 3),
    ("minkowski", 1.5),
    ("minkowski", 0.5),
]


def around(*edges):
    return st.sampled_from(sorted({max(edge + step, 1) for edge in edges for step in (-1, 0, 1)}))


row_counts = around(2, WIDTH64, WIDTH32, 2 * WIDTH32, 192, 384) | st.integers(1, 450)
query_counts = around(1, SHORT, TALL, 2 * TALL)
column_counts = around(2, 8, 12, 16, 32, 65)
few_rows = st.integers(4, 40)


@st.composite
def rows_and_queries(draw, rows=row_counts, queries=query_counts, columns=column_counts):
    """Draw training rows and queries of one kind; one query is a copy of a training row."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    kind, n_rows = draw(st.sampled_from(KINDS)), draw(rows)
    data = kind(rng, n_rows + draw(queries), draw(columns))
    data[-1] = data[rng.integers(n_rows)]
    dtypes = st.sampled_from([np.float64] if kind is beyond_float32 else [np.float64, np.float32])
    return data[:n_rows].astype(draw(dtypes)), data[n_rows:].astype(draw(dtypes))


@st.composite
def labelled_rows(draw, kinds=KINDS, rows=few_rows, columns=column_counts):
    """Draw rows of one kind with two to four classes, which are random or follow a column."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    kind, n_rows = draw(st.sampled_from(kinds)), draw(rows)
    X, n_classes = kind(rng, n_rows, draw(columns)), draw(st.integers(2, 4))
    ranks = X[:, 0].argsort().argsort() if draw(st.booleans()) else rng.permutation(n_rows)
    dtypes = [np.float64] if kind is beyond_float32 else [np.float64, np.float32]
    return X.astype(draw(st.sampled_from(dtypes))), ranks * n_classes // n_rows


def separable(rng, n, d, gap=0.1):
    """Return normal rows, pushed `gap` away from a random plane, and their sides as 0 or 1."""
    X, w = normal(rng, n, d), normal(rng, 1, d)[0]
    sides = X @ w > np.median(X @ w)
    return X + np.outer(np.where(sides, gap, -gap), w / np.linalg.norm(w)), sides.astype(int)
