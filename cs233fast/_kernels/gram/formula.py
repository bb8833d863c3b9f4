"""The built-in kernels: a function of the dot product or squared distance, applied to each tile."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core.compile.jit import helper, kernel
from cs233fast._core.compile.target import TALL, VECTORS_PER_LINE, WIDTH64
from cs233fast._core.data.arrays import Array, Floats, Floats1, Floats2, Indices, Indices1, Working2
from cs233fast._core.data.products import squared_norms
from cs233fast._core.data.tables import Dense
from cs233fast._core.simd import (
    line,
    multiply,
    multiply_add,
    splat,
    store,
    stretch,
    sum_of_lanes,
    zeros,
)
from cs233fast._core.simd.elementary import exp_of_negative, tanh
from cs233fast._kernels.distance.encoding import Encoding
from cs233fast._kernels.distance.products import (
    Patch,
    Queries,
    Strip,
    fill_matrix,
    product_tiles,
    squared_distance_tiles,
)

LINEAR, POLYNOMIAL, RBF, SIGMOID = range(4)
FRACTIONAL, COSINE, LAPLACIAN, CHI2, ADDITIVE_CHI2 = range(4, 9)  # `general` computes these


class Formula(NamedTuple):
    kind: int
    gamma: float = 1.0
    coef0: float = 0.0
    degree: Annotated[Any, int] = 1  # a float for FRACTIONAL, which no compiled code sees

    @property
    def has_tiles(self) -> bool:
        return self.kind <= SIGMOID

    def centre_for(self, rows: Array) -> Floats:
        """Return where to put the origin. Only the RBF kernel lets it move."""
        return Dense(rows).sample_median() if self.kind == RBF else np.zeros(rows.shape[1])


def kernel_matrix(
    X: Array,
    Y: Array | None,
    formula: Formula,
    encoding: Encoding,
    dtype: DTypeLike,
    n_threads: int,
) -> Array:
    """Return the kernel of each row of X with each of Y, or among themselves."""

    def fill(patch: Patch) -> None:
        queries, strip, first, stop, lines, _, origin = patch
        fill_lines(formula, queries, strip, slice(first, stop), lines, queries.indices, origin)

    return fill_matrix(X, Y, encoding, dtype, fill, 2, n_threads)


def fill_lines(
    formula: Formula,
    queries: Queries,
    strip: Strip,
    span: slice,
    out: Array,
    slots: Indices,
    origin: int = 0,
) -> None:
    """Write the kernel of query i and each strip row j of `span` to out[slots[i], origin + j]."""
    sums = strip.scratch()
    if not write_lines(formula, queries, strip, span.start, span.stop, sums, out, slots, origin):
        raise overflow(out.dtype)


def kernel_diagonal(formula: Formula, rows: Array) -> Floats:
    """Return each row's kernel with itself, for a kernel of the dot product."""
    values = np.zeros(-(-len(rows) // WIDTH64) * WIDTH64)
    squared_norms(rows, values)
    _apply_everywhere(formula, values)
    if not np.isfinite(values[: len(rows)]).all():
        raise overflow(values.dtype)
    return values[: len(rows)]


def overflow(dtype: np.dtype[np.generic]) -> ValueError:
    return ValueError(f"The kernel overflows {dtype}. Rescale the data, or lower gamma or degree.")


@kernel
def write_lines(
    formula: Formula,
    block: Queries,
    strip: Strip,
    first: int,
    stop: int,
    sums: Floats2,
    out: Working2,
    slots: Indices1,
    origin: int,
) -> bool:
    """The compiled part of `fill_lines`. Return whether every value is finite."""
    n_finite, n_queries = 0, len(block.rows)
    for left in range(first, stop, sums.shape[1]):
        right = min(left + sums.shape[1], stop)
        for top in range(0, n_queries, TALL):
            _kernel_tiles(formula, block, top, strip, left, right, sums)
            for i in range(top, min(top + TALL, n_queries)):
                values, results = sums[i - top], out[slots[i], origin + left : origin + right]
                for j in range(len(results)):
                    results[j] = values[j]
                    n_finite += abs(results[j]) < math.inf
    return n_finite == n_queries * (stop - first)


@kernel
def add_weighted_tiles(
    formula: Formula, block: Queries, strip: Strip, weights: Floats1, sums: Floats2, totals: Floats1
) -> None:
    """Add each query's sum of `weights * kernel` over the strip to its total."""
    for left in range(0, len(weights), sums.shape[1]):
        right = min(left + sums.shape[1], len(weights))
        n_lines = (right - left) // WIDTH64
        for top in range(0, len(totals), TALL):
            _kernel_tiles(formula, block, top, strip, left, right, sums)
            for i in range(top, min(top + TALL, len(totals))):
                values, total = sums[i - top], zeros(sums, (0,), VECTORS_PER_LINE)
                for number in range(n_lines):
                    factors = line(weights, left // WIDTH64 + number, total)
                    total = multiply_add(line(values, number, total), factors, total)
                rest = sum_of_lanes(total)
                for j in range(n_lines * WIDTH64, right - left):
                    rest += values[j] * weights[left + j]
                totals[i] += rest


@helper
def _kernel_tiles(
    formula: Formula, block: Queries, top: int, strip: Strip, left: int, right: int, sums: Floats
) -> None:
    """Write the kernel of a tile's queries, from `top` on, with strip rows left..right."""
    panels = strip.panels[left // WIDTH64 : -(-right // WIDTH64)]
    if formula.kind == RBF:
        squared_distance_tiles(block, top, strip, left, right, sums)
    else:
        product_tiles(block, top, strip.encoding, panels, sums)
    for i in range(min(TALL, len(block.rows) - top)):
        _apply(formula, sums[i, : len(panels) * WIDTH64])


@kernel
def _apply_everywhere(formula: Formula, values: Floats1) -> None:
    _apply(formula, values)


@helper
def _apply(formula: Formula, values: Floats) -> None:
    """Turn whole lines of dot products, or for RBF of squared distances, into kernel values."""
    gamma, coef0 = formula.gamma, formula.coef0
    for number in range(0 if formula.kind == LINEAR else len(values) // WIDTH64):
        x = line(values, number, values)
        if formula.kind == RBF:
            result = exp_of_negative(multiply(x, splat(-gamma)))
        elif formula.kind == SIGMOID:
            result = tanh(multiply_add(x, splat(gamma), splat(coef0)))
        else:
            base, exponent = multiply_add(x, splat(gamma), splat(coef0)), formula.degree
            result = stretch(splat(1.0), x)
            while exponent:
                if exponent & 1:
                    result = multiply(result, base)
                base, exponent = multiply(base, base), exponent >> 1
        store(values, number * WIDTH64, 0, result)
