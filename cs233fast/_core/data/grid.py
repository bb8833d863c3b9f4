"""Values on a grid: whole multiples of one step, as pixels, counts and quantised embeddings are.

Their products can be taken in int16, at four times the rate of float64. With VNNI, columns of at
most 256 levels can be multiplied as bytes, in half the instructions, to the same sums. A sample
only suggests the step. Whoever uses it checks every value.
"""

import numpy as np

from cs233fast._core.compile.target import HAS_BYTE_PRODUCTS, HAS_INTEGER_TILES
from cs233fast._core.data.arrays import Floats

PER_WORD = 4  # int16 in the 64 bits of a float64, which carries them through the float tiles
LARGEST_MULTIPLE = np.iinfo(np.int16).max
_LEAST_STEP, _LARGEST_STEP = 1e-15, 1e15  # so that no square leaves the range of float32


def can_multiply_bytes(n_terms: int) -> bool:
    """Return whether the CPU can, and a sum of so many products is sure to fit int32."""
    return HAS_BYTE_PRODUCTS and n_terms * 255 * 128 < 2**31


def likely_step(shifted: Floats) -> float:
    """Return the step of a sample, less one of each column's values. 0 stands for none."""
    sizes = np.abs(shifted)
    least, largest = sizes.min(where=sizes > 0, initial=np.inf), sizes.max()
    in_range = _LEAST_STEP <= least <= _LARGEST_STEP and largest <= LARGEST_MULTIPLE * least
    if not (HAS_INTEGER_TILES and in_range):
        return 0.0
    step = largest / round(largest / least)
    multiples = np.rint(sizes / step)
    errors = sizes - step * multiples
    if np.abs(errors).max() > step / 64:
        return 0.0
    return float(step + (errors * multiples).sum() / np.square(multiples).sum())
