"""The stored values of a DICOM file's frames."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import generate_frames

from parkpet.imaging.decoding.dicom.codecs import COMPRESSED_SYNTAXES, decompress
from parkpet.imaging.decoding.dicom.effort import Effort, Tape
from parkpet.imaging.decoding.dicom.tags import open_body
from parkpet.imaging.decoding.files import (
    DEFLATE_MAX_RATIO,
    File,
    Stream,
    cut_short,
    read_exactly,
    read_to_end,
    skip,
)
from parkpet.imaging.refusal import Reason, Refusal

FIRST_PIXELS_TAG = 0x7FE0_0008
_FLOAT_TYPES = {0x7FE0_0008: "f4", 0x7FE0_0009: "f8"}
PIXELS_TAGS = (*_FLOAT_TYPES, 0x7FE0_0010)
_PLAIN_SYNTAXES = (
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
)
_UNDEFINED_LENGTH = 0xFFFF_FFFF
_STEPS_PER_FRAME = 1000


@dataclass(frozen=True, eq=False)
class Pixels:
    """Where a file's pixel data lies and how it is stored."""

    file: File
    syntax: str
    body_offset: int
    tag: int
    offset: int
    length: int
    frames: int
    shape: tuple[int, int]
    bits_allocated: int
    bits_stored: int
    is_signed: bool

    @property
    def dtype(self) -> np.dtype[Any]:
        order = ">" if self.syntax == uid.ExplicitVRBigEndian else "<"
        integer = f"{'i' if self.is_signed else 'u'}{self.bits_allocated // 8}"
        return np.dtype(order + _FLOAT_TYPES.get(self.tag, integer))

    @property
    def frame_bytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.dtype.itemsize

    def check_readable(self) -> None:
        is_known = self.syntax in (*_PLAIN_SYNTAXES, *COMPRESSED_SYNTAXES)
        if not is_known or self.bits_allocated not in (8, 16, 32, 64):
            raise Refusal(
                Reason.UNKNOWN_FORMAT,
                "The DICOM pixels are encoded in a way that cannot be read. "
                "Export them uncompressed, or as RLE, JPEG, JPEG-LS or JPEG 2000.",
            )

    def check_complete(self) -> None:
        if self.syntax in COMPRESSED_SYNTAXES:
            return
        is_deflated = self.syntax == uid.DeflatedExplicitVRLittleEndian
        room = self.file.max_bytes * (DEFLATE_MAX_RATIO if is_deflated else 1)
        needed = self.frames * self.frame_bytes
        if needed > min(self.length, room):
            raise cut_short()
        if self.length == _UNDEFINED_LENGTH or self.length > needed + self.frame_bytes // 2 + 1:
            raise Refusal(
                Reason.CORRUPT_FILE,
                "A slice's pixels do not match the size in its tags. Export the scan again.",
            )

    def open(self) -> Stream:
        stream = open_body(self.file, self.body_offset, self.syntax)
        skip(stream, self.offset)
        return stream


class FrameReader:
    """Reads one file's frames. In rising order, they cost a single pass through it."""

    def __init__(self, pixels: Pixels) -> None:
        self.pixels = pixels
        self._stream, self._next = pixels.open(), 0
        self._compressed = self._split() if pixels.syntax in COMPRESSED_SYNTAXES else []

    def read(self, index: int) -> NDArray[Any]:
        pixels = self.pixels
        if self._compressed:
            values = decompress(self._compressed[index], pixels.syntax, pixels.shape, pixels.dtype)
        else:
            values = np.frombuffer(self._plain(index), pixels.dtype).reshape(pixels.shape)
        unused = pixels.bits_allocated - pixels.bits_stored
        if values.dtype.kind == "f" or not 0 < unused < pixels.bits_allocated:
            return values
        # Clears the bits above those stored, or extends the sign into them.
        extended: NDArray[Any] = values << unused >> unused
        return extended

    def _plain(self, index: int) -> bytes:
        pixels = self.pixels
        if index < self._next:
            self._stream, self._next = pixels.open(), 0
        skip(self._stream, (index - self._next) * pixels.frame_bytes)
        data = read_exactly(self._stream, pixels.frame_bytes)
        self._next = index + 1
        if self._next == pixels.frames:
            read_to_end(self._stream)
        return data

    def _split(self) -> list[bytes]:
        count = self.pixels.frames
        effort = Effort(count * _STEPS_PER_FRAME)
        # Noise can compress to twice its size, and pydicom may pass over the data twice.
        effort.grant(for_bytes=4 * count * self.pixels.frame_bytes)
        tape = Tape(self._stream, effort).as_file()
        frames = list(islice(generate_frames(tape, number_of_frames=count), count))
        if len(frames) < count:
            raise cut_short()
        read_to_end(self._stream)
        return frames
