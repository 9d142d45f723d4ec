"""LAPACK routines that numpy lacks, called without the GIL.

SciPy's wrappers hold the GIL for the whole call, which stalls every other thread of a server.
`numpy.linalg` releases it, and so does ctypes, through which this module calls SciPy's LAPACK.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg import cython_lapack

_get_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_get_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_BLOCK_SIZE = 64  # columns of workspace, for LAPACK's blocked algorithms


@cache
def _load_routine(name: str, argument_count: int) -> Callable[..., None]:
    capsule = cython_lapack.__pyx_capi__[name]
    address = _get_capsule_pointer(capsule, _get_capsule_name(capsule))
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * argument_count)(address)


def _call_routine(name: str, *arguments: bytes | int | np.ndarray) -> None:
    """Pass each argument by reference, and raise LinAlgError unless LAPACK's `info` is 0."""
    info = ctypes.c_int()
    pointers = [
        argument.ctypes.data
        if isinstance(argument, np.ndarray)
        else ctypes.byref(ctypes.c_int(argument))
        if isinstance(argument, int)
        else argument
        for argument in arguments
    ]
    _load_routine(name, len(pointers) + 1)(*pointers, ctypes.byref(info))
    if info.value:
        raise np.linalg.LinAlgError(f"{name} failed with info = {info.value}")


def solve_triangular(
    matrix: np.ndarray, right: np.ndarray, *, lower: bool = True, transpose: bool = False
) -> np.ndarray:
    """Solve with the (n, n) triangular `matrix`, or its transpose, for (n,) or (n, k) `right`."""
    size = len(right)
    if matrix.shape != (size, size):
        raise ValueError(f"matrix has shape {matrix.shape}, and right has {size} rows")
    if matrix.flags.c_contiguous:  # its transpose is in Fortran order, without a copy
        matrix, lower, transpose = matrix.T, not lower, not transpose
    matrix, solution = np.asfortranarray(matrix, np.float64), np.array(right, np.float64, order="F")
    if solution.size:
        flags = b"L" if lower else b"U", b"T" if transpose else b"N", b"N"
        _call_routine("dtrtrs", *flags, size, solution.size // size, matrix, size, solution, size)
    return solution


def invert_lower_triangular(matrix: np.ndarray) -> np.ndarray:
    """Return the inverse of the (n, n) `matrix`, whose upper triangle must be zero."""
    inverse, size = np.array(matrix, np.float64, order="F"), min(matrix.shape)
    _call_routine("dtrtri", b"L", b"N", size, inverse, max(len(inverse), 1))
    return inverse


def factorize_pivoted_qr(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the economic Q and R, and the column order, with matrix[:, order] = Q R."""
    packed = np.array(matrix, np.float64, order="F")
    (row_count, column_count), rank = packed.shape, min(packed.shape)
    order, scales = np.zeros(column_count, np.intc), np.empty(rank)
    work, stride = np.empty(_BLOCK_SIZE * (column_count + 1)), max(row_count, 1)
    _call_routine("dgeqp3", row_count, column_count, packed, stride, order, scales, work, len(work))
    r = np.triu(packed[:rank])
    _call_routine("dorgqr", row_count, rank, rank, packed, stride, scales, work, len(work))
    return packed[:, :rank], r, order - 1
