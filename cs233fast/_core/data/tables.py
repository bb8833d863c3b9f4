"""Tables that are not one clean array in memory, and how a pass reads them.

Indexing any table by rows gives a clean block: C-ordered float32 or float64. A pass that asks only
for blocks therefore serves arrays, memory maps and sparse matrices alike.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core.data.arrays import Array, Floats, Table, converted, frozen
from cs233fast._core.data.memory import free_memory, memory_limit
from cs233fast._core.parallel.blocks import row_blocks

STREAMED_VALUES = 1 << 18  # in a block that is converted for one use
STREAMED_SPARE = 64 << 20
_BLOCK_BUDGET = 128 << 20  # for all the threads' blocks of a streamed table


class Indirect:
    """A table whose blocks are made on demand."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape, self.size, self.dtype = shape, shape[0] * shape[1], np.dtype(dtype)

    def __len__(self) -> int:
        return self.shape[0]


class Streamed(Indirect):
    """Rows that stay where they lie, in any dtype and order. `change` is applied to each block."""

    def __init__(
        self,
        source: Table,
        dtype: DTypeLike,
        spare: float = STREAMED_SPARE,
        change: Callable[[Array], Array] | None = None,
    ) -> None:
        super().__init__(source.shape, dtype)
        self.source, self.spare, self._change = source, spare, change

    def __getitem__(self, rows: Any) -> Array:
        block = self.source[rows]
        block = block if self._change is None else self._change(block)
        with np.errstate(over="ignore"):  # a long double that overflows is reported as infinity
            return frozen(block if is_clean(block, self.dtype) else block.astype(self.dtype, "C"))

    def in_place(self) -> Table:
        """Return the array itself if a kernel can read it as it is."""
        usable = self._change is None and is_clean(self.source, self.dtype)
        return self[:] if usable else self


def is_clean(array: Any, dtype: DTypeLike) -> bool:
    return bool(array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned)


def spare_bytes(X: Table) -> float:
    """Return what a fit may keep, for speed's sake, beyond a few numbers per row."""
    if isinstance(X, Streamed):
        return X.spare
    return min(memory_limit() / 4, free_memory() / 2 if X.size > STREAMED_VALUES else math.inf)


def threads_within_budget(X: Table, n_threads: int, bytes_each: int) -> int:
    """Use fewer threads on a streamed table if their blocks would take too much memory."""
    most = _BLOCK_BUDGET // bytes_each if isinstance(X, Streamed) else n_threads
    return max(min(n_threads, most), 1)


def short_blocks(X: Table) -> list[slice]:
    return row_blocks(len(X), STREAMED_VALUES // X.shape[1])


def unit_rows(X: Array) -> Floats:
    """Return a copy with the rows at unit length. Zero rows stay so."""
    units = converted(X, np.float64)
    for rows in short_blocks(X):
        lengths = np.sqrt(np.square(units[rows]).sum(axis=1, keepdims=True))
        units[rows] /= np.where(lengths > 0, lengths, 1)
    return units
