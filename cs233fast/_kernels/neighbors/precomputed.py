"""Neighbours from given distances: row i of a table holds query i's, to each training row.

In a sparse table only the stored entries can be neighbours, and a stored 0 is a distance.
"""

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import Floats, Floats2, Indices, Indices2, Input2
from cs233fast._core.data.entries import Csr
from cs233fast._core.data.selection import replace_top
from cs233fast._core.data.sparse import table_of
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blocks import run_blocks
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.neighbors.heaps import NO_ROW, Heaps, sort_heaps
from cs233fast._kernels.neighbors.radius import Pairs, Visit


class PrecomputedSearcher:
    """Selects among all the columns, or those listed in `among`, and numbers them as listed."""

    def __init__(self, among: Indices | None = None) -> None:
        self._among = among

    def nearest(
        self, queries: Table, k: int, n_threads: int, advance: Advance
    ) -> tuple[Floats, Indices]:
        distances, rows, *_ = Heaps.nearest(len(queries), k)

        def select(block: slice) -> int:
            table = self._take(queries, block)
            if table.is_sparse:
                _require_entries(table.for_kernels(), k, block.start)
                _push_entries(table.for_kernels(), distances[block], rows[block])
            else:
                push_values(table.dense(), 0, distances[block], rows[block])
            sort_heaps(distances[block], rows[block])
            if (rows[block, -1] == NO_ROW).any():
                raise ValueError("The training array was changed after fit, and now holds NaN.")
            return len(table)

        run_blocks(select, queries.blocks(), n_threads, advance)
        return distances, rows

    def pairs(
        self, queries: Table, radius: float, visit: Visit, n_threads: int, advance: Advance
    ) -> None:
        def select(block: slice) -> int:
            table = self._take(queries, block)
            ids = np.arange(block.start, block.stop, dtype=np.int64)
            if table.is_sparse:
                starts, columns, values = table.for_kernels()
                positions = np.repeat(ids - block.start, np.diff(starts))
                rows = columns.astype(np.int64)
                visit(Pairs(ids, positions, rows, values, values).where(values <= radius))
            else:
                visit(pairs_in(ids, table.dense().astype(np.float64, copy=False), radius))
            return len(ids)

        run_blocks(select, queries.blocks(), n_threads, advance)

    def _take(self, queries: Table, block: slice) -> Table:
        table = queries.take(block)
        return table if self._among is None else table_of(table.stored()[:, self._among])


def pairs_in(ids: Indices, distances: Floats, radius: float, rdists: Floats | None = None) -> Pairs:
    cells = np.flatnonzero(distances <= radius)
    found = (each.ravel()[cells] for each in (distances if rdists is None else rdists, distances))
    return Pairs(ids, *np.divmod(cells, distances.shape[1]), *found)


def _require_entries(graph: Csr, k: int, first: int) -> None:
    counts = np.diff(graph.starts)
    if counts.min() < k:
        raise ValueError(
            f"{k} neighbors per samples are required, but some samples have only {counts.min()} "
            f"neighbors in precomputed graph matrix, such as row {first + counts.argmin()}. Ask "
            "for fewer, or build the graph with more. A search without X needs one entry more."
        )


# Columns come in order, so a later one must be strictly nearer to enter.


@kernel
def push_values(table: Input2, first: int, distances: Floats2, rows: Indices2) -> None:
    for query in range(len(table)):
        line, keys, top = table[query], distances[query], distances[query, 0]
        for row in range(len(line)):
            if line[row] < top:
                replace_top(keys, rows[query], len(keys), np.float64(line[row]), first + row, True)
                top = keys[0]


@kernel
def _push_entries(graph: Csr, distances: Floats2, rows: Indices2) -> None:
    for query in range(len(distances)):
        keys = distances[query]
        for entry in range(graph.starts[query], graph.starts[query + 1]):
            if graph.values[entry] < keys[0]:
                row = int(graph.columns[entry])
                replace_top(keys, rows[query], len(keys), graph.values[entry], row, True)
