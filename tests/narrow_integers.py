"""Makes NumPy's default integer 32 bits wide for our code, as on Windows with NumPy 1."""

import functools
import sys

import numpy as np

MAKERS = (
    "arange", "array", "asarray", "ascontiguousarray", "full", "zeros", "ones", "empty",
    "cumsum", "append", "concatenate", "repeat", "tile", "where", "sum",
)  # fmt: skip


def asks_for_64_bits(value):
    if isinstance(value, list | tuple):
        return any(map(asks_for_64_bits, value))
    if type(value) is int:
        return abs(value) >= 2**31
    dtype = value if isinstance(value, np.dtype) else getattr(value, "dtype", None)
    return value is np.int64 or (isinstance(dtype, np.dtype) and dtype.itemsize == 8)


def narrowed(make):
    @functools.wraps(make)
    def narrow(*arguments, **options):
        made = make(*arguments, **options)
        ours = sys._getframe(1).f_globals["__name__"].startswith("cs233fast")
        if ours and getattr(made, "dtype", None) == np.int64:
            return made if asks_for_64_bits([*arguments, *options.values()]) else np.int32(made)
        return made

    return narrow


def install():
    for name in MAKERS:
        setattr(np, name, narrowed(getattr(np, name)))
