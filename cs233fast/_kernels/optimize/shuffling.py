"""Visiting orders and random numbers, drawn inside compiled loops."""

from typing import Any

import numpy as np

from cs233fast._core.compile.jit import inlined, kernel
from cs233fast._core.data.arrays import Indices1


@kernel
def shuffle(order: Indices1, random: Indices1) -> None:
    """Permute `order` by Fisher-Yates, if `random` holds a state for SplitMix64 to advance."""
    if not len(random):
        return
    state = np.uint64(random[0])
    for i in range(len(order) - 1, 0, -1):
        state += np.uint64(0x9E3779B97F4A7C15)
        bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        # Only the high bits are used, so the generator's last xorshift is left out.
        j = np.uint64(np.int64(np.int64(bits >> np.uint64(12)) * 2.0**-52 * (i + 1)))
        order[np.uint64(i)], order[j] = order[j], order[np.uint64(i)]
    random[0] = np.int64(state)


@inlined
def mixed(seed: Any, number: int) -> Any:
    """Return random bits that depend on a seed and a number alone, by SplitMix64."""
    bits = np.uint64(seed) + np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


@inlined
def uniform(seed: Any, number: int) -> float:
    return float(np.int64(mixed(seed, number) >> np.uint64(11)) * 2.0**-53)
