"""The averaged perceptron (Freund and Schapire, 1999) and the pocket algorithm (Gallant, 1990).

Both go by a weight vector's survival time: the number of steps until its next mistake.
"""

from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, inlined
from cs233fast._core.data.arrays import Floats, Floats1, Floats2, Indices1
from cs233fast._kernels.perceptron.sign_test import Weights, copy_into, round_weights


class Variants(NamedTuple):
    """Each array has an entry per problem."""

    average: bool
    pocket: bool
    n_survived: Indices1  # steps that the current weights have survived in this epoch
    sums: Floats2  # of the weights after each step
    n_summed: Floats1
    longest: Weights  # those that survived longest in this epoch
    longest_survival: Indices1
    errors: Floats2  # of the two candidates: `longest` and the current weights
    best: Floats2
    least_errors: Floats1

    @classmethod
    def empty(cls, start: Floats, average: bool, pocket: bool) -> "Variants":
        n_survived, longest_survival = np.zeros((2, len(start)), np.int64)
        n_summed = np.zeros(len(start))
        return cls(
            average, pocket, n_survived, np.zeros(start.shape), n_summed, Weights.copy_of(start),
            longest_survival, np.zeros((len(start), 2)), start.copy(), np.full(len(start), np.inf),
        )  # fmt: skip


@inlined
def record_weights(variants: Variants, p: int, weights: Floats) -> None:
    """Account for the current weights, before they change or the epoch ends."""
    n_survived, variants.n_survived[p] = variants.n_survived[p], 0
    if variants.average:
        for j in range(len(weights)):
            variants.sums[p, j] += n_survived * weights[j]
        variants.n_summed[p] += n_survived
    if variants.pocket and n_survived > variants.longest_survival[p]:
        copy_into(variants.longest.values[p], weights)
        round_weights(variants.longest, p)
        variants.longest_survival[p] = n_survived


@helper
def update_pocket(variants: Variants, p: int, current: Floats) -> None:
    for number, weights in enumerate((variants.longest.values[p], current)):
        if variants.errors[p, number] <= variants.least_errors[p]:
            variants.least_errors[p] = variants.errors[p, number]
            copy_into(variants.best[p], weights)
        variants.errors[p, number] = 0
    variants.longest_survival[p] = 0
