"""Giving up on a problem that more epochs will not separate.

Counts of mistakes alone cannot tell: on separable rows far from the origin they stay level for
hundreds of epochs, while the weights move steadily one way. So three signs must agree.
"""

from collections.abc import Iterator

import numpy as np

from cs233fast._core.data.arrays import Floats, Indices

_FIRST_EPOCH, _FEWEST_STEPS = 64, 1 << 16  # before any verdict: a short run ends by chance
_LEVEL = 0.9  # of the mistakes per epoch, left after the epochs double. 0.7 is usual if separable.
_STEADY = 1.5  # the distance moved, when the epochs double. A steady drift gives 2.
_BEYOND_REACH = 20  # Novikoff's bound, over the mistakes that `max_iter` epochs could make


def pauses(n_rows: int, max_iter: int) -> Iterator[int]:
    """Yield the epochs after which to look, two for each doubling. The first four only record."""
    first = _FIRST_EPOCH
    while first * n_rows < _FEWEST_STEPS:
        first *= 2
    epoch = first // 4
    while max(epoch, first) < max_iter:
        yield epoch
        epoch += epoch // (3 if epoch % 3 == 0 else 2)


def is_on_plateau(
    mistakes: Indices, weights: list[Floats], least_step: float, radius: float, max_iter: int
) -> bool:
    """`weights` are those after a quarter, a half and all of the epochs so far."""
    quarter = len(mistakes) // 4
    earlier, later = mistakes[quarter : 2 * quarter], mistakes[2 * quarter :]
    with np.errstate(all="ignore"):
        before, since = np.linalg.norm(np.diff(weights, axis=0), axis=1)
        # Each update moves along the best separator by its step times the margin, or more.
        most_margin = since / (least_step * later.sum())
        bound = np.square(radius / most_margin)
    return bool(
        later.mean() >= _LEVEL * earlier.mean()
        and since <= _STEADY * before
        and bound >= _BEYOND_REACH * later.mean() * max_iter
    )
