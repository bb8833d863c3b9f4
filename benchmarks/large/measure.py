"""The time of a call, and the memory that it allocates."""

import tracemalloc
from collections.abc import Callable

from benchmarks._shared import seconds


def seconds_and_peak(call: Callable[[], object]) -> tuple[float, int]:
    """The peak, in bytes, counts every array: kernels allocate nothing. Mapped pages are apart."""
    tracemalloc.start()
    try:
        return seconds(call), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
