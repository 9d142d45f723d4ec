"""Reads the .npy format from untrusted bytes, without copying and without ever unpickling."""

import io
import math
from dataclasses import dataclass

import numpy as np
from numpy.lib import format as npy_format

MAX_HEADER_BYTES = 4096

_MAX_AXES = 8
# Version 3 differs from version 2 only in allowing field names outside Latin-1.
_VERSIONS = ((1, 0), (2, 0), (3, 0))


class NpyError(ValueError):
    """The bytes are not a .npy array of real numbers. The message is a clause that says why."""


@dataclass(frozen=True)
class Header:
    dtype: np.dtype
    shape: tuple[int, ...]
    fortran_order: bool
    data_start: int

    @property
    def file_size(self) -> int:
        return self.data_start + math.prod(self.shape) * self.dtype.itemsize

    def check_size(self, size: int) -> None:
        if size != self.file_size:
            raise NpyError(
                f"its header declares {self.file_size:,} bytes, but there are {size:,}; "
                "send the whole file and nothing else"
            )


def read_header(prefix: bytes) -> Header:
    """Parse the header from the first MAX_HEADER_BYTES of a file."""
    stream = io.BytesIO(prefix)
    try:
        is_version_1 = _VERSIONS.index(npy_format.read_magic(stream)) == 0
        read = (
            npy_format.read_array_header_1_0 if is_version_1 else npy_format.read_array_header_2_0
        )
        shape, fortran_order, dtype = read(stream)
    except Exception:  # numpy's parser raises many types, and its messages quote the file
        raise NpyError(
            f"it does not start with a valid header of at most {MAX_HEADER_BYTES} bytes; "
            "write it with numpy.save"
        ) from None
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise NpyError(
            "its dtype is not a real type of up to 64 bits; convert it with astype(float)"
        )
    if len(shape) > _MAX_AXES or not all(type(size) is int and 0 <= size < 2**63 for size in shape):
        raise NpyError("its shape is invalid")
    return Header(np.dtype(dtype.str), shape, fortran_order, stream.tell())


def load_view(file: bytes | bytearray | memoryview) -> np.ndarray:
    """Return the array as a view of `file`, in the file's byte order and layout."""
    header = read_header(bytes(file[:MAX_HEADER_BYTES]))
    header.check_size(len(file))
    flat = np.frombuffer(memoryview(file)[header.data_start :], header.dtype)
    try:
        return flat.reshape(header.shape, order="F" if header.fortran_order else "C")
    except ValueError:
        raise NpyError("its shape is invalid") from None


def to_native_layout(array: np.ndarray) -> np.ndarray:
    """Make `array` C-contiguous, aligned, writable and native-endian, copying only if needed."""
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A", "W"])


def to_buffers(array: np.ndarray) -> tuple[bytes, memoryview]:
    """Return the header and the data of a .npy file. A C-contiguous array is not copied."""
    header = io.BytesIO()
    fields = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    npy_format.write_array_header_1_0(header, fields)
    return header.getvalue(), array.ravel().view(np.uint8).data
