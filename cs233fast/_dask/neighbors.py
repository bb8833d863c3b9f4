"""Lazy queries of sharded training rows: every chunk of queries meets every shard."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cs233fast._core.data.arrays import Array, Table
from cs233fast._dask.teams import Sealed, later, sealed
from cs233fast._kernels.neighbors.sharded import Found, ShardSearch, nearest_of_both
from cs233fast._validation.matrix import as_matrix
from cs233fast._validation.rounding import accept_rounding


def models_that_know(model: Any, X: Any, searcher: Any, k: int) -> Callable[[Any], Any]:
    """Return the function from a delayed chunk to a delayed model that has its neighbours."""
    team, shared = X.lazy_team(searcher.part_for), sealed(model)
    search, merge = partial(_search, k), partial(nearest_of_both, k)
    return lambda chunk: later(_knowing, shared, team.lazy_total(search, chunk, merge))


def _search(k: int, part: ShardSearch, X: Table, queries: Array) -> Found:
    if not len(queries):
        return part.nearest(X, np.empty(queries.shape), k)
    # The model that is handed the result judges the rounding.
    return part.nearest(X, as_matrix(queries, "X", compact=True, rounding=accept_rounding), k)


def _knowing(model: Sealed, found: Found) -> Sealed:
    twin = model.content._stand_in()
    twin._found = tuple(found)
    return Sealed(twin)
