"""The 4×4 matrices in the .mat file that SPM keeps beside an Analyze image.

`scipy.io.loadmat` is not used, because a damaged file can crash the process inside it.
"""

import struct
import zlib
from collections.abc import Iterator
from itertools import islice

import numpy as np

from parkpet.imaging.decoding.files import File
from parkpet.imaging.volume import Floats

_MAX_BYTES = 1 << 16
_NAMES = (b"mat", b"M")
_V4_TYPES = ("f8", "f4", "i4", "i2", "u2", "u1")
_V5_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8"}
_V5_HEADER_BYTES = 128
_V5_COMPRESSED = 15

_Variable = tuple[bytes, str, bytes]
"""A name, a NumPy type and the values in column order."""


def read_matrices(file: File) -> dict[str, Floats]:
    """Those of `mat` and `M` that the file has. Of one matrix per frame, the first."""
    content = file.open().read(_MAX_BYTES)
    variables = _version_5(content) if content.startswith(b"MATLAB") else _version_4(content)
    return {
        name.decode(): np.frombuffer(values, dtype, 16).reshape(4, 4).T.astype(np.float64)
        for name, dtype, values in variables
        if name in _NAMES
    }


def _version_4(content: bytes) -> Iterator[_Variable]:
    # The thousands of the type code give the byte order, and its tens the number type.
    order = "<" if int.from_bytes(content[:4], "little") < 1000 else ">"
    while content:
        code, rows, columns, _, name_bytes = struct.unpack_from(f"{order}5I", content)
        dtype = order + _V4_TYPES[code // 10 % 10]
        start = 20 + name_bytes
        end = start + rows * columns * np.dtype(dtype).itemsize
        yield content[20:start].rstrip(b"\0"), dtype, content[start:end]
        content = content[end:]


def _version_5(content: bytes) -> Iterator[_Variable]:
    order = "<" if content[:_V5_HEADER_BYTES].endswith(b"IM") else ">"
    for kind, array in _elements(content[_V5_HEADER_BYTES:], order):
        if kind == _V5_COMPRESSED:
            _, array = next(_elements(zlib.decompressobj().decompress(array, _MAX_BYTES), order))
        _flags, _shape, (_, name), *parts = islice(_elements(array, order), 4)
        if name in _NAMES:
            yield name, order + _V5_TYPES[parts[0][0]], parts[0][1]


def _elements(content: bytes, order: str) -> Iterator[tuple[int, bytes]]:
    while content:
        kind, size = struct.unpack_from(f"{order}2I", content)
        if small_size := kind >> 16:
            yield kind & 0xFFFF, content[4 : 4 + small_size]
            content = content[8:]
        else:
            yield kind, content[8 : 8 + size]
            padding = 0 if kind == _V5_COMPRESSED else -size % 8
            content = content[8 + size + padding :]
