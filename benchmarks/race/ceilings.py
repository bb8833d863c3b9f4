"""What this machine can do at best, on all its cores, and how near a row of the race comes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks._shared import SMALL, seconds
from cs233fast._core import simd
from cs233fast._core.compile.jit import kernel
from cs233fast._core.compile.target import TALL, VECTOR_BITS, VECTORS_PER_LINE
from cs233fast._core.data.arrays import Array, aligned_empty
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._core.parallel.threads import thread_count

_ROUNDS, _STREAMED_BYTES = (1000, 1 << 20) if SMALL else (10_000_000, 1 << 30)
_ROWS = tuple(range(TALL))


class Work(NamedTuple):
    """What the textbook method must do for a row."""

    products: float  # multiply-adds
    dtype: str  # in which they are needed
    n_bytes: float  # read or written, if nothing stayed in a cache between passes


class Ceilings(NamedTuple):
    """Each is for one second."""

    float32: float
    float64: float
    n_bytes: float

    @classmethod
    def measure(cls) -> "Ceilings":
        """The three take turns, as a slow spell of the host can outlast one's repeats."""
        turns = [
            (_product_rate(np.float32), _product_rate(np.float64), _bandwidth()) for _ in range(4)
        ]
        return cls(*map(max, zip(*turns, strict=True)))

    def share(self, work: Work, taken: float) -> str:
        """Name the ceiling that binds the textbook method. Over 100% means that we do less."""
        computing, moving = work.products / getattr(self, work.dtype), work.n_bytes / self.n_bytes
        name = work.dtype if computing > moving else "memory"
        return f"{max(computing, moving) / taken:,.0%} of {name}"

    def __str__(self) -> str:
        single, double, moved = (f"{each / 1e9:.0f}" for each in self)
        return (
            f"{single} billion float32 or {double} billion float64 multiply-adds; {moved} GB read"
        )


def _product_rate(dtype: type[np.floating]) -> float:
    n_threads, per_line = thread_count(None), VECTORS_PER_LINE * VECTOR_BITS // np.finfo(dtype).bits

    def work(_: int) -> None:
        tile = aligned_empty((TALL, per_line), dtype)
        tile[:] = 0.5
        _multiply_in_registers(tile, _ROUNDS)

    taken = _fastest(lambda: run_blocks(work, range(n_threads), n_threads))
    return n_threads * _ROUNDS * TALL * per_line / taken


@kernel
def _multiply_in_registers(tile: Array, n_rounds: int) -> None:
    factors = simd.line(tile, 0, tile)
    sums = simd.stretch(simd.column(tile, _ROWS, 0), factors)
    for _ in range(n_rounds):
        sums = simd.multiply_add(sums, factors, factors)
    simd.store(tile, 0, tile.shape[1], sums)


def _bandwidth() -> float:
    numbers, n_threads = np.ones(_STREAMED_BYTES // 4, np.float32), thread_count(None)
    blocks = row_blocks(len(numbers), -(-len(numbers) // n_threads))
    return numbers.nbytes / _fastest(
        lambda: run_blocks(lambda b: numbers[b].max(), blocks, n_threads)
    )


def _fastest(call: Callable[[], object]) -> float:
    return min(seconds(call) for _ in range(9))
