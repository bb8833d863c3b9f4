"""The checker's generators as Hypothesis strategies, at the sizes where tiles and blocks end."""

import numpy as np
from hypothesis import strategies as st

from cs233fast._core.compile.target import SHORT, TALL, WIDTH32, WIDTH64
from cs233fast.check._engine import inputs as _inputs
from cs233fast.check._engine.inputs import KINDS, beyond_float32, normal


def __getattr__(name):
    """Each kind of matrix is the checker's."""
    return getattr(_inputs, name)


def around(*edges):
    return st.sampled_from(sorted({max(edge + step, 1) for edge in edges for step in (-1, 0, 1)}))


row_counts = around(2, WIDTH64, WIDTH32, 2 * WIDTH32, 192, 384) | st.integers(1, 450)
query_counts = around(1, SHORT, TALL, 2 * TALL)
column_counts = around(2, 8, 12, 16, 32, 65)
few_rows = st.integers(4, 40)
generators = st.integers(0, 2**32).map(np.random.default_rng)


def dtypes_for(kind):
    return st.sampled_from([np.float64] if kind is beyond_float32 else [np.float64, np.float32])


@st.composite
def rows_and_queries(draw, rows=row_counts, queries=query_counts, columns=column_counts):
    """Draw training rows and queries of one kind; one query is a copy of a training row."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    kind = draw(st.sampled_from(KINDS))
    tables = _inputs.rows_and_queries(rng, kind, draw(rows), draw(queries), draw(columns))
    return tuple(table.astype(draw(dtypes_for(kind))) for table in tables)


@st.composite
def labelled_rows(draw, kinds=KINDS, rows=few_rows, columns=column_counts):
    """Draw rows of one kind with two to four classes, which are random or follow a column."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    kind = draw(st.sampled_from(kinds))
    X = kind(rng, draw(rows), draw(columns))
    y = _inputs.labels(rng, X, draw(st.integers(2, 4)), even=True)
    return X.astype(draw(dtypes_for(kind))), y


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


def separable(rng, n, d, gap=0.1):
    """Return normal rows, pushed `gap` away from a random plane, and their sides as 0 or 1."""
    X, w = normal(rng, n, d), normal(rng, 1, d)[0]
    sides = X @ w > np.median(X @ w)
    return X + np.outer(np.where(sides, gap, -gap), w / np.linalg.norm(w)), sides.astype(int)
