"""Bounded, silent access to a DICOM file's tags.

pydicom parses the structure. Values are taken from the raw bytes, since scanners break the rules
on lengths and characters that pydicom's own conversion checks and reports.
"""

import io
import logging
import math
import warnings
import zlib
from collections.abc import Iterable
from typing import Self

import numpy as np
from pydicom import uid
from pydicom.charset import decode_bytes
from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.dataset import Dataset
from pydicom.filereader import read_dataset, read_sequence
from pydicom.tag import BaseTag

from parkpet.imaging.decoding.dicom.effort import Effort, Tape
from parkpet.imaging.decoding.files import (
    CHUNK_BYTES,
    DICOM_PREAMBLE_BYTES,
    File,
    Stream,
    has_dicom_preamble,
    skip,
)

_BINARY_NUMBERS = {"US": "u2", "SS": "i2", "UL": "u4", "SL": "i4", "FL": "f4", "FD": "f8"}
_LAST_META_TAG = 0x0002_FFFF


def silence_pydicom() -> None:
    """Keep pydicom's warnings and log lines, which quote tag values, from the host's output."""
    logging.getLogger("pydicom").propagate = False
    # `catch_warnings` is not thread-safe, so the filter stays.
    warnings.filterwarnings("ignore", module=r"pydicom(\.|$)")


class Tags:
    """One data set. A tag that is absent, empty or malformed reads as empty."""

    def __init__(self, dataset: Dataset, effort: Effort) -> None:
        # Plain integers are far quicker to look up than pydicom's tags.
        self._elements = {int(tag): element for tag, element in dataset.items()}
        charset = dataset.original_character_set or "iso8859"
        self._encodings = [charset] if isinstance(charset, str) else charset
        self._effort = effort
        self._sequences: dict[str, list[Self]] = {}

    def text(self, keyword: str) -> str:
        value = self._bytes(keyword)
        return decode_bytes(value, self._encodings, set()).strip("\0 ") if value else ""

    def words(self, keyword: str) -> list[str]:
        """The values of a code string."""
        return self.text(keyword).upper().replace("\\", " ").split()

    def numbers(self, keyword: str) -> tuple[float, ...]:
        element = self._element(keyword)
        if not isinstance(element, RawDataElement) or not element.value:
            return ()
        vr = dictionary_VR(element.tag) if element.VR in (None, "UN") else str(element.VR)
        try:
            if vr in _BINARY_NUMBERS:
                order = "<" if element.is_little_endian else ">"
                return tuple(np.frombuffer(element.value, order + _BINARY_NUMBERS[vr]).tolist())
            return tuple(map(float, element.value.strip(b"\0 ").split(b"\\")))
        except ValueError:
            return ()

    def number(self, keyword: str, default: float = 0.0) -> float:
        values = self.numbers(keyword)
        return values[0] if values and math.isfinite(values[0]) else default

    def has(self, keyword: str) -> bool:
        return bool(self._bytes(keyword).strip(b" "))

    def items(self, keyword: str) -> list[Self]:
        if keyword not in self._sequences:
            self._sequences[keyword] = [
                type(self)(item, self._effort) for item in self._sequence(keyword)
            ]
        return self._sequences[keyword]

    def stored(self, keywords: Iterable[str]) -> list[object] | None:
        """Equal only where those tags read alike. None if pydicom has not kept their bytes."""
        stored: list[object] = [self._encodings]
        for keyword in keywords:
            element = self._element(keyword)
            if isinstance(element, DataElement):
                return None
            stored.append(element and element._replace(value_tell=0))
        return stored

    def _sequence(self, keyword: str) -> list[Dataset]:
        element = self._element(keyword)
        if isinstance(element, DataElement):
            return list(element.value)
        if element is None or not element.value:
            return []
        tape = Tape(io.BytesIO(element.value), self._effort).as_file()
        is_implicit = element.is_implicit_VR or element.VR == "UN"
        return list(
            read_sequence(tape, is_implicit, element.is_little_endian, element.length, "iso8859")
        )

    def _bytes(self, keyword: str) -> bytes:
        element = self._element(keyword)
        return (element.value or b"") if isinstance(element, RawDataElement) else b""

    def _element(self, keyword: str) -> DataElement | RawDataElement | None:
        return self._elements.get(keyword_dict[keyword])


class TagReader:
    """Parses a file in stages, so that one of no interest is left after its first tags."""

    def __init__(self, file: File, effort: Effort) -> None:
        self._effort = effort
        tape = Tape(file.open(), effort)
        tape.seek(DICOM_PREAMBLE_BYTES if has_dicom_preamble(file) else 0)
        meta = read_dataset(
            tape.as_file(), False, True, stop_when=lambda tag, *_: int(tag) > _LAST_META_TAG
        )
        self.meta = Tags(meta, effort)
        self.syntax = self.meta.text("TransferSyntaxUID") or uid.ImplicitVRLittleEndian
        self.body_offset = tape.tell()
        if self.syntax == uid.DeflatedExplicitVRLittleEndian:
            tape = Tape(open_body(file, self.body_offset, self.syntax), effort)
        self._tape, self._body_start = tape, tape.tell()
        self._is_implicit = self.syntax == uid.ImplicitVRLittleEndian
        self.next_tag = self.next_length = 0

    def read_until(self, end_tag: int) -> Tags:
        """The tags from here up to `end_tag`. `next_tag` is then the first not read, or 0."""
        self.next_tag = 0

        def is_past(tag: BaseTag, _: str | None, length: int) -> bool:
            if int(tag) >= end_tag:
                self.next_tag, self.next_length = int(tag), length
            return bool(self.next_tag)

        is_little = self.syntax != uid.ExplicitVRBigEndian
        dataset = read_dataset(
            self._tape.as_file(), self._is_implicit, is_little, stop_when=is_past
        )
        self._is_implicit = bool(dataset.original_encoding[0])
        return Tags(dataset, self._effort)

    @property
    def pixels_offset(self) -> int:
        """Where in the body the value of `next_tag` starts, if that holds pixels."""
        return self._tape.tell() - self._body_start + (8 if self._is_implicit else 12)


def open_body(file: File, body_offset: int, syntax: str) -> Stream:
    """The data set that follows the file meta information."""
    stream = file.open()
    skip(stream, body_offset)
    return _Inflater(stream) if syntax == uid.DeflatedExplicitVRLittleEndian else stream


class _Inflater:
    """Inflates only as much as is read, where pydicom would inflate the whole file."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._zlib = stream, zlib.decompressobj(-zlib.MAX_WBITS)

    def read(self, size: int) -> bytes:
        parts = []
        while size and not self._zlib.eof:
            deflated = self._zlib.unconsumed_tail or self._stream.read(CHUNK_BYTES)
            parts.append(self._zlib.decompress(deflated, size))
            if not deflated and not parts[-1]:
                break
            size -= len(parts[-1])
        return b"".join(parts)
