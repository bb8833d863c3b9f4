"""LAPACK on the lower triangles of Fortran-ordered matrices, in place and without the GIL.

SciPy's wrappers hold the GIL, and NumPy's take longer to copy a matrix than to factor it.
"""

import ctypes
from collections.abc import Callable

from numba.extending import get_cython_function_address

from cs233fast._core.data.arrays import Array


def _routine(name: str, *options: bytes) -> Callable[[Array], bool]:
    """The function returns whether it succeeded."""
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    compiled = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * (len(options) + 4))(address)

    def call(matrix: Array) -> bool:
        size, failed = ctypes.byref(ctypes.c_int64(len(matrix))), ctypes.c_int64(0)
        compiled(*options, size, matrix.ctypes.data, size, ctypes.byref(failed))
        return not failed.value

    return call


_FACTOR = {"d": _routine("dpotrf", b"L"), "f": _routine("spotrf", b"L")}
_INVERT = {"d": _routine("dtrtri", b"L", b"N"), "f": _routine("strtri", b"L", b"N")}


def factor(matrix: Array) -> bool:
    """Take the Cholesky factor, and return whether the matrix has one."""
    return _FACTOR[matrix.dtype.char](matrix)


def invert(triangle: Array) -> None:
    _INVERT[triangle.dtype.char](triangle)
