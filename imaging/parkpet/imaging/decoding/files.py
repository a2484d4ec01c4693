"""The files in an upload, as streams that unpack only what is read."""

import io
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import PurePosixPath, PureWindowsPath
from typing import Protocol

from isal import igzip

from parkpet.imaging.decoding.limits import Limits
from parkpet.imaging.refusal import Reason, Refusal

CHUNK_BYTES = 1 << 18
DEFLATE_MAX_RATIO = 1032  # Two bits for a run of 258 bytes (RFC 1951).
DICOM_PREAMBLE_BYTES = 132
_HEAD_BYTES = 540  # A NIfTI-2 header, the longest that tells a format.
_TRAILING_BYTES = 1 << 20
_DIRECTORY_BYTES_PER_FILE = 2048
_GZIP_MAGIC = b"\x1f\x8b\x08"
_ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
_ZIP_DIRECTORY_ENTRY = b"PK\x01\x02"
_ZIP_ENCRYPTED = 0x1
# Old archives drop the preamble. Their files open with one of the first tags of group 2 or 8.
_BARE_DICOM = re.compile(rb"\x02\0[\0-\x10]\0|\x08\0[\0-\x60]\0")


class Stream(Protocol):
    def read(self, size: int, /) -> bytes: ...


@dataclass(frozen=True, eq=False)
class File:
    """One file, gunzipped if need be. Its name serves only to pair it with others."""

    name: str
    stored_bytes: int
    open_stored: Callable[[], Stream]

    def open(self) -> Stream:
        stream = self.open_stored()
        return igzip.IGzipFile(fileobj=stream, mode="rb") if self._is_gzip else stream  # type: ignore[no-untyped-call]

    @cached_property
    def head(self) -> bytes:
        return self.open().read(_HEAD_BYTES) if self._is_gzip else self._stored_head

    @property
    def max_bytes(self) -> int:
        """The most that the file can unpack to, whatever its header claims."""
        return self.stored_bytes * (DEFLATE_MAX_RATIO if self._is_gzip else 1)

    @cached_property
    def _is_gzip(self) -> bool:
        # Raw voxels can begin with any bytes.
        is_raw = self.name.lower().endswith(".img")
        return not is_raw and self._stored_head.startswith(_GZIP_MAGIC)

    @cached_property
    def _stored_head(self) -> bytes:
        return self.open_stored().read(_HEAD_BYTES)


def split_name(name: str) -> tuple[str, str]:
    """The stem that pairs a file with others, and the suffix that gives its part."""
    plain = name.lower().removesuffix(".gz")
    suffix = PurePosixPath(plain).suffix
    return name[: len(plain) - len(suffix)], suffix


def is_clutter(name: str) -> bool:
    """Whether macOS left this file beside the real one."""
    path = PurePosixPath(name)
    return "__MACOSX" in path.parts or path.name.startswith("._") or path.name == ".DS_Store"


def has_dicom_preamble(file: File) -> bool:
    return file.head[:DICOM_PREAMBLE_BYTES][128:] == b"DICM"


def is_dicom(file: File) -> bool:
    if has_dicom_preamble(file):
        return True
    return split_name(file.name)[1] != ".img" and bool(_BARE_DICOM.match(file.head))


def unpack(payload: bytes, limits: Limits) -> list[File]:
    """The members of a zip, or else the payload as one file."""
    limits.check_upload(len(payload))
    if not payload.startswith(_ZIP_MAGICS):
        return [File("", len(payload), partial(io.BytesIO, payload))]
    source = _ZipSource(payload, limits)
    archive = zipfile.ZipFile(source)
    source.is_listed = True
    members = [member for member in archive.infolist() if not member.is_dir()]
    limits.check_files(len(members))
    limits.check_unpacked(sum(member.file_size for member in members))
    for member in members:
        _check_member(member)
    return [
        File(member.filename, member.file_size, partial(archive.open, member))
        for member in members
        if not is_clutter(member.filename)
    ]


def read_exactly(stream: Stream, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise cut_short()
    return data


def skip(stream: Stream, size: int) -> None:
    for start in range(0, size, CHUNK_BYTES):
        read_exactly(stream, min(CHUNK_BYTES, size - start))


def read_to_end(stream: Stream) -> None:
    """Reach the end of a file, where gzip and zip verify their checksums."""
    if len(stream.read(_TRAILING_BYTES)) == _TRAILING_BYTES:
        raise Refusal(
            Reason.CORRUPT_FILE,
            "A file holds far more data than its header describes. Export the scan again.",
        )


def cut_short() -> Refusal:
    return Refusal(
        Reason.CORRUPT_FILE,
        "A file is truncated: it ends before its image does. Send the whole file again.",
    )


class _ZipSource(io.BytesIO):
    """Counts the entries as zipfile fetches the directory, before it makes an object of each."""

    def __init__(self, payload: bytes, limits: Limits) -> None:
        super().__init__(payload)
        self._limits = limits
        self.is_listed = False

    def read(self, size: int | None = -1, /) -> bytes:
        if self.is_listed:
            return super().read(size)
        self._limits.check_files((size or 0) // _DIRECTORY_BYTES_PER_FILE)
        data = super().read(size)
        # Half of the entries may be folders.
        self._limits.check_files(data.count(_ZIP_DIRECTORY_ENTRY) // 2)
        return data


def _check_member(member: zipfile.ZipInfo) -> None:
    path = PureWindowsPath(member.filename)  # Splits at both kinds of slash.
    if path.anchor or ".." in path.parts:
        raise Refusal(
            Reason.CORRUPT_FILE,
            "The zip has an entry that points outside its folder. Zip the scan's folder again.",
        )
    # zipfile bounds its output only for these two methods.
    is_bounded = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    if not is_bounded or member.flag_bits & _ZIP_ENCRYPTED:
        raise Refusal(
            Reason.UNKNOWN_FORMAT,
            "The zip is encrypted, or compressed by a method other than deflate. "
            "Zip it again with the standard method and no password.",
        )
