"""What a perceptron may remember of the planes that it has left: their sum, or the best of them."""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper
from cs233fast._core.data.arrays import Floats, Floats1, Floats2, Indices1
from cs233fast._kernels.perceptron.sides import Planes, copy_into, sketch_plane


class Memory(NamedTuple):
    """Each array has an entry per problem."""

    average: bool
    pocket: bool
    n_held: Indices1  # visits after which the current plane was held, this epoch
    sums: Floats2  # of the planes held after each visit
    n_summed: Floats1
    longest: Planes  # this epoch's longest-lived plane
    n_longest: Indices1
    errors: Floats2  # of the two challengers: the longest-lived plane and the current one
    best: Floats2
    least_errors: Floats1

    @classmethod
    def empty(cls, start: Floats, average: bool, pocket: bool) -> "Memory":
        (n_held, n_longest), n_summed = np.zeros((2, len(start)), np.int64), np.zeros(len(start))
        return cls(
            average, pocket, n_held, np.zeros(start.shape), n_summed, Planes.copy_of(start),
            n_longest, np.zeros((len(start), 2)), start.copy(), np.full(len(start), math.inf),
        )  # fmt: skip


@helper
def remember_plane(memory: Memory, p: int, weights: Floats) -> None:
    """Account for the current plane, before it changes or its epoch ends."""
    n_held, memory.n_held[p] = memory.n_held[p], 0
    if memory.average:
        for j in range(len(weights)):
            memory.sums[p, j] += n_held * weights[j]
        memory.n_summed[p] += n_held
    if memory.pocket and n_held > memory.n_longest[p]:
        copy_into(memory.longest.weights[p], weights)
        sketch_plane(memory.longest, p)
        memory.n_longest[p] = n_held


@helper
def challenge_pocket(memory: Memory, p: int, current: Floats) -> None:
    for number, weights in enumerate((memory.longest.weights[p], current)):
        if memory.errors[p, number] <= memory.least_errors[p]:
            memory.least_errors[p] = memory.errors[p, number]
            copy_into(memory.best[p], weights)
        memory.errors[p, number] = 0
    memory.n_longest[p] = 0
