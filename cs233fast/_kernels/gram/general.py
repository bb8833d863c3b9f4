"""Built-in kernels that the tiles of `formula` do not serve: the rarer ones, and sparse rows."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core.data.arrays import Array, Floats, allocate
from cs233fast._core.data.sparse import Sparse, table_of
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._kernels.distance import termwise
from cs233fast._kernels.distance.encoding import Encoding
from cs233fast._kernels.distance.metrics import SQUARED, make_metric
from cs233fast._kernels.distance.pairwise import pairwise
from cs233fast._kernels.distance.postings import Postings, sparse_pairwise
from cs233fast._kernels.gram import formula as kinds
from cs233fast._kernels.gram.formula import Formula, kernel_matrix, overflow
from cs233fast._kernels.gram.matrix import FormulaGram, Gram

_METRICS = {
    kinds.RBF: SQUARED,
    kinds.LAPLACIAN: make_metric("manhattan"),
    kinds.COSINE: make_metric("cosine"),
}
_BLOCK_PAIRS = 1 << 18


def formula_gram(points: Any, formula: Formula) -> Gram:
    has_tiles = formula.has_tiles and isinstance(points, np.ndarray)
    return (FormulaGram if has_tiles else GeneralGram)(points, formula)


class Packed:
    """Rows, in the form that gives their kernel with any others."""

    def __init__(self, formula: Formula, rows: Table) -> None:
        self._formula, self.rows, self._metric = formula, rows, _METRICS.get(formula.kind)
        self._index: Any = None
        if formula.kind in (kinds.CHI2, kinds.ADDITIVE_CHI2):
            _refuse_negative(rows, "Y")
        elif isinstance(rows, Sparse):
            self._index = Postings.of(rows, self._metric) if self._metric else rows.transposed()

    def against(self, queries: Table) -> Floats:
        return _finished(self._formula, self._sums(self.rows.alike(queries)))

    def _sums(self, queries: Table) -> Floats:
        """Return the dot products or distances that the kernel is a function of."""
        if self._formula.kind in (kinds.CHI2, kinds.ADDITIVE_CHI2):
            _refuse_negative(queries, "X")
            distance = termwise.Termwise(termwise.Formula(termwise.CHI2))
            return distance.matrix(queries, self.rows, np.float64, 1)
        if isinstance(self._index, Postings):
            return sparse_pairwise(queries, self.rows, self._index, np.float64, 1)
        if self._index is not None:
            return Sparse.of(queries).dense_product(self._index)
        if self._metric:
            return pairwise(queries, self.rows, self._metric, np.float64, 1)
        origin = Encoding(np.zeros(queries.shape[1]))
        return kernel_matrix(
            queries.dense(), self.rows.dense(), Formula(kinds.LINEAR), origin, np.float64, 1
        )

    def blocks(self, n_queries: int, n_threads: int) -> list[slice]:
        share = -(-n_queries // n_threads)
        least = _BLOCK_PAIRS // len(self.rows)
        return row_blocks(
            n_queries, min(max(share, least // 4), max(least, 1 if self.rows.is_sparse else 96))
        )


def general_matrix(X: Table, Y: Table, formula: Formula, dtype: DTypeLike, n_threads: int) -> Array:
    packed = Packed(formula, Sparse.of(Y) if X.is_sparse else Y)
    matrix = allocate((len(X), len(Y)), "kernel values", dtype)

    def work(rows: slice) -> None:
        with np.errstate(over="ignore"):
            matrix[rows] = packed.against(X.take(rows))
        if not np.isfinite(matrix[rows]).all():
            raise overflow(matrix.dtype)

    run_blocks(work, packed.blocks(len(X), n_threads), n_threads)
    return matrix


class GeneralGram(Gram):
    batch, chunk = 8, 8192

    def __init__(self, points: Any, formula: Formula) -> None:
        super().__init__(points)
        self.formula, self.is_linear = formula, formula.kind == kinds.LINEAR
        self.cost = 4 * table_of(points).row_length + 64

    def pack(self, n_threads: int) -> Packed:
        return Packed(self.formula, table_of(self.points).take(self.rows))

    def fill(self, packed: Any, queries: Any, out: Floats, slots: Array, n_threads: int) -> None:
        table = table_of(queries)

        def work(rows: slice) -> None:
            out[slots[rows]] = packed.against(table.take(rows))

        run_blocks(work, packed.blocks(len(table), n_threads), n_threads)

    def whole(self, n_threads: int) -> Array:
        return self.against(self.points, n_threads)

    def _compute_diagonal(self) -> Floats:
        norms, kind = table_of(self.points).take(self.rows).squared_norms(1), self.formula.kind
        if kind == kinds.COSINE:
            return np.asarray(norms > 0, np.float64)
        return _finished(self.formula, norms * (kind < kinds.COSINE and kind != kinds.RBF))


def _finished(formula: Formula, sums: Floats) -> Floats:
    kind, gamma, coef0, degree = formula
    with np.errstate(all="ignore"):
        if kind in (kinds.RBF, kinds.LAPLACIAN, kinds.CHI2):
            return np.exp(np.multiply(sums, -gamma, out=sums), out=sums)
        if kind in (kinds.COSINE, kinds.ADDITIVE_CHI2):
            return np.subtract(float(kind == kinds.COSINE), sums, out=sums)
        values = sums if kind == kinds.LINEAR else gamma * sums + coef0
        if kind == kinds.FRACTIONAL and values.min() < 0:
            raise ValueError(
                f"The polynomial kernel raises {values.min():g} to the power degree={degree:g}, "
                "which has no real value. Raise coef0, or use a whole degree."
            )
        if kind != kinds.LINEAR:
            values = np.tanh(values) if kind == kinds.SIGMOID else values**degree
    if not np.isfinite(values).all():
        raise overflow(values.dtype)
    return np.asarray(values)


def _refuse_negative(rows: Table, name: str) -> None:
    if rows.entries()[0].min(initial=0) < 0:
        raise ValueError(
            f"{name} contains negative values, which a chi-squared kernel cannot take."
        )
