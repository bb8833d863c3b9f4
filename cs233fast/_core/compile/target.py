"""The shape of a tile on the CPU that Numba compiles for."""

from typing import NamedTuple

from cs233fast._core.compile.numba_hooks import CPU


class Target(NamedTuple):
    vector_bits: int
    tall: int  # rows in a full tile
    vectors_per_line: int
    pair_product: str | None = None  # the instruction that multiplies and adds pairs of int16
    byte_differences: str | None = None  # and the one that adds up the distances between bytes


def describe(triple: str, features: str) -> Target:
    """Fill the registers with sums, less a line and a few broadcasts: 24 of 32, or 12 of 16."""
    enabled = features.split(",")
    if "+avx512bw" in enabled:
        return Target(512, 8, 3, "avx512.pmaddw.d.512", "avx512.psad.bw.512")
    if "+avx512f" in enabled:
        return Target(512, 8, 3)
    if "+avx2" in enabled:
        return Target(256, 6, 2, "avx2.pmadd.wd", "avx2.psad.bw")
    if "+avx" in enabled:
        return Target(256, 6, 2)
    if triple.startswith("x86_64"):
        return Target(128, 6, 2, "sse2.pmadd.wd", "sse2.psad.bw")
    return Target(128, 8, 3) if triple.startswith(("aarch64", "arm64")) else Target(128, 6, 2)


def quad_product(vector_bits: int, features: str) -> str | None:
    """Name the instruction that multiplies and adds fours of bytes, on a CPU with VNNI.

    It is no part of `Target`, since code compiled without it runs on the same arrays.
    """
    feature = {512: "+avx512vnni", 256: "+avxvnni"}.get(vector_bits)
    return f"avx512.vpdpbusd.{vector_bits}" if feature in features.split(",") else None


_triple, _, _features = CPU or ("", "", "")  # every CPU can run the narrowest tile
VECTOR_BITS, TALL, VECTORS_PER_LINE, PAIR_PRODUCT, BYTE_DIFFERENCES = describe(_triple, _features)
QUAD_PRODUCT = quad_product(VECTOR_BITS, _features)
HAS_INTEGER_TILES = PAIR_PRODUCT is not None
HAS_BYTE_PRODUCTS = QUAD_PRODUCT is not None
IS_X86 = _triple.startswith("x86_64")

# The height for leftover rows, and for tiles that need registers for their differences. It leaves
# enough independent sums to hide the latency of an addition.
SHORT = 4

LANES32, LANES64 = VECTOR_BITS // 32, VECTOR_BITS // 64
WIDTH32 = VECTORS_PER_LINE * LANES32  # numbers in a float32 line
WIDTH64 = VECTORS_PER_LINE * LANES64
