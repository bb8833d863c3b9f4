"""exp, log1p and tanh on float64 blocks, to a few ulps. LLVM would call libm for every lane."""

import math

from cs233fast._core.compile.jit import inlined
from cs233fast._core.simd import (
    Block,
    add,
    divide,
    exponent_field,
    low_bits_as_exponent,
    magnitude,
    maximum,
    minimum,
    multiply,
    multiply_add,
    splat,
    stretch,
    subtract,
    where_above,
)

_LEAST_EXPONENT = -708.0  # below it, exp is subnormal
_LOG2_E = 1 / math.log(2)
# log 2 in two parts. The first has 32 bits, so its whole multiples are exact.
_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# Adding this rounds to a whole number, and leaves it in the lowest bits as a biased exponent.
_ROUNDER = 1.5 * 2.0**52 + 1023
# (exp(r) - 1 - r) / r^2 for |r| <= log(2) / 2, highest power first: its Taylor series after
# Chebyshev economisation. That leaves exp(r) - 1 within a fifth of an ulp.
_EXP = (
    2.5105209030726063e-08, 2.7620079240013075e-07, 2.7557255419156705e-06, 2.480152131499479e-05,
    0.00019841269874805898, 0.0013888888917201732, 0.00833333333332614, 0.04166666666662415,
    0.1666666666666667, 0.5000000000000001,
)  # fmt: skip
_ATANH = tuple(2 / order for order in range(33, 0, -2))


@inlined
def exp_of_negative(x: Block) -> Block:
    """Return exp(x) for x <= 0. Results below 4e-308 become 0."""
    power, rest = _split_exp(x)
    return where_above(x, splat(_LEAST_EXPONENT), multiply_add(power, rest, power), splat(0.0))


@inlined
def log1p_of_fraction(x: Block) -> Block:
    """Return log(1 + x) for x from 0 to 1, as twice the inverse tanh of x / (2 + x)."""
    s = divide(x, add(x, splat(2.0)))
    floored = maximum(s, splat(1e-100))  # subnormal squares are slow
    square, series = multiply(floored, floored), stretch(splat(_ATANH[0]), x)
    for coefficient in _ATANH[1:]:
        series = multiply_add(series, square, splat(coefficient))
    return multiply(series, s)


@inlined
def rough_power(x: Block, p: float) -> Block:
    """Return x**p, within (1000 + p) * 2**-50 of itself.

    An x under 1e-300 gives 0. A result beyond 1e-307 or 1e307 is clamped near there.
    """
    field = exponent_field(x)
    inverse = low_bits_as_exponent(subtract(splat(2.0**53 + 2046), field))
    fraction = log1p_of_fraction(subtract(multiply(x, inverse), splat(1.0)))
    log = multiply_add(subtract(field, splat(2.0**52 + 1023)), splat(math.log(2)), fraction)
    power, rest = _split_exp(minimum(multiply(log, splat(p)), splat(-_LEAST_EXPONENT)))
    return where_above(x, splat(1e-300), multiply_add(power, rest, power), splat(0.0))


@inlined
def tanh(x: Block) -> Block:
    power, rest = _split_exp(multiply(magnitude(x), splat(-2.0)))
    expm1 = multiply_add(power, rest, subtract(power, splat(1.0)))  # keeps its digits near 0
    negative = divide(expm1, add(expm1, splat(2.0)))
    return where_above(x, splat(0.0), magnitude(negative), negative)


@inlined
def _split_exp(x: Block) -> tuple[Block, Block]:
    """Return a power of two and a small `rest`, with exp(x) = power * (1 + rest)."""
    x = maximum(x, splat(_LEAST_EXPONENT))
    rounded = multiply_add(x, splat(_LOG2_E), splat(_ROUNDER))
    k = subtract(rounded, splat(_ROUNDER))
    r = multiply_add(k, splat(-_LOG_2_LOW), multiply_add(k, splat(-_LOG_2_HIGH), x))
    # Odd and even terms apart: one chain of multiply-adds would wait on its own latency.
    square, odd, even = multiply(r, r), stretch(splat(_EXP[0]), x), stretch(splat(_EXP[1]), x)
    for i in range(2, len(_EXP), 2):
        odd = multiply_add(odd, square, splat(_EXP[i]))
        even = multiply_add(even, square, splat(_EXP[i + 1]))
    return low_bits_as_exponent(rounded), multiply_add(multiply_add(odd, r, even), square, r)
