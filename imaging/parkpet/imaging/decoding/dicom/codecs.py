"""One compressed DICOM frame to its stored values."""

import struct
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import uid

from parkpet.imaging.decoding.files import cut_short
from parkpet.imaging.refusal import Reason, Refusal

_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
_JPEG_LS = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)
_JPEG_2000 = (
    uid.JPEG2000Lossless,
    uid.JPEG2000,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.HTJ2K,
)
COMPRESSED_SYNTAXES = (uid.RLELossless, *_JPEG, *_JPEG_LS, *_JPEG_2000)

_START_OF_FRAME = (0xC0, 0xC1, 0xC2, 0xC3, 0xF7)
_MAX_SEGMENTS = 256
_END_OF_IMAGE = b"\xff\xd9"
_START_OF_JPEG_2000 = b"\xff\x4f\xff\x51"
_MAX_TILES = 1024
_RLE_HEADER = struct.Struct("<16I")


def decompress(
    data: bytes, syntax: str, shape: tuple[int, int], dtype: np.dtype[Any]
) -> NDArray[Any]:
    if syntax == uid.RLELossless:
        return _rle(data, shape, dtype)
    # libjpeg would fill the rest of a short frame with grey.
    if _END_OF_IMAGE not in data[-16:]:
        raise cut_short()
    # A codec allocates what the frame's own header claims, which the limits have not seen.
    if syntax in _JPEG_2000:
        data = data[data.index(_START_OF_JPEG_2000) :]
        _require(_jpeg_2000_size(data) == (*shape, 1))
        pixels = imagecodecs.jpeg2k_decode(data)
    else:
        _require(_jpeg_size(data) == (*shape, 1))
        pixels = (imagecodecs.jpeg8_decode if syntax in _JPEG else imagecodecs.jpegls_decode)(data)
    return pixels.reshape(shape).astype(dtype, copy=False)


def _rle(data: bytes, shape: tuple[int, int], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Each byte of a pixel has its own PackBits segment, the highest first (PS3.5, annex G)."""
    count, *starts = _RLE_HEADER.unpack_from(data)
    _require(count == dtype.itemsize)
    size = shape[0] * shape[1]
    interleaved = np.empty((size, count), np.uint8)
    ends = [*starts[1:count], len(data)]
    for byte, (start, end) in enumerate(zip(starts, ends, strict=False)):
        # A segment's padding byte opens a run, which the added no-op byte completes.
        segment = imagecodecs.packbits_decode(data[start:end] + b"\x80", out=size + 128)
        _require(size <= len(segment) <= size + 2)
        interleaved[:, byte] = np.frombuffer(segment, np.uint8, size)
    return interleaved.view(dtype.newbyteorder(">")).reshape(shape)


def _jpeg_size(data: bytes) -> tuple[int, ...]:
    """Rows, columns and components, from the frame header of JPEG or JPEG-LS."""
    position = 2
    for _ in range(_MAX_SEGMENTS):
        prefix, marker, length = struct.unpack_from(">BBH", data, position)
        if prefix != 0xFF:
            break
        if marker in _START_OF_FRAME:
            return struct.unpack_from(">HHB", data, position + 5)
        position += 1 if marker == 0xFF else 2 + length
    return ()


def _jpeg_2000_size(data: bytes) -> tuple[int, ...]:
    """Rows, columns and components, from the SIZ segment."""
    width, height, left, top, tile_width, tile_height = struct.unpack_from(">6I", data, 8)
    _require(max(width / tile_width, 1) * max(height / tile_height, 1) <= _MAX_TILES)
    return height - top, width - left, *struct.unpack_from(">H", data, 40)


def _require(matches: bool) -> None:
    if not matches:
        raise Refusal(
            Reason.CORRUPT_FILE,
            "A compressed slice does not match the size in its tags. Export the scan again.",
        )
