"""Small uploads that claim, or unpack to, far more than a scan."""

import gzip
import struct
import zipfile
import zlib
from functools import cache

import nibabel as nib
from pydicom import uid

from parkpet.imaging.refusal import Reason
from tests import forms
from tests.imaging.decoding.samples import lopsided

BOMB_BYTES = 64 << 20
EMPTY_ITEM = b"\xfe\xff\0\xe0\0\0\0\0"


def claiming(*shape):
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    header.set_sform(lopsided().affine, "scanner")
    return header.binaryblock + bytes(4)


@cache
def endless_gzip():
    """Gzip members follow each other, so 4 MB unpack to 4 GiB."""
    return gzip.compress(bytes(16 << 20)) * 256


def dicom_start(syntax=uid.ExplicitVRLittleEndian):
    content = forms.dicom_file(forms.dicom_slices(lopsided())[0], syntax)
    return content[: 144 + struct.unpack_from("<I", content, 140)[0]]


def zip_claiming(size):
    payload = bytearray(forms.zipped({"a": b"a", "b": b"b"}))
    for entry in payload.index(b"PK\1\2"), payload.rindex(b"PK\1\2"):
        struct.pack_into("<I", payload, entry + 24, size)
    return bytes(payload)


def zip_with_entries(count):
    payload = forms.zipped({"a": b""})
    start, end = payload.index(b"PK\1\2"), payload.index(b"PK\5\6")
    directory, tail = payload[start:end] * count, bytearray(payload[end:])
    struct.pack_into("<I", tail, 12, len(directory))
    return payload[:start] + directory + tail


def frame_claiming(syntax, size_format):
    """The tags give 10 rows and 12 columns, and the compressed frames 30,000 of each."""
    small = (12, 10) if syntax == uid.JPEG2000Lossless else (10, 12)
    true, false = (struct.pack(size_format, *size) for size in (small, (30_000, 30_000)))
    payload = forms.dicom_enhanced(lopsided(), syntax)
    start = payload.index(b"\xe0\x7f\x10\0")
    return payload[:start] + payload[start:].replace(true, false)


HOSTILE = {
    "huge volume": (Reason.TOO_LARGE, lambda: claiming(30_000, 30_000, 30_000)),
    "huge series": (Reason.TOO_LARGE, lambda: claiming(500, 500, 500, 100)),
    "countless frames": (Reason.TOO_LARGE, lambda: claiming(2, 2, 2, 30_000) + bytes(1 << 20)),
    "absent voxels": (Reason.CORRUPT_FILE, lambda: gzip.compress(claiming(700, 700, 700))),
    "endless gzip": (Reason.UNKNOWN_FORMAT, endless_gzip),
    "endless nifti": (Reason.CORRUPT_FILE, lambda: forms.nifti_gz(lopsided()) + endless_gzip()),
    "endless dicom": (Reason.CORRUPT_FILE, lambda: gzip.compress(dicom_start()) + endless_gzip()),
    "endless deflated dicom": (
        Reason.CORRUPT_FILE,
        lambda: (
            dicom_start(uid.DeflatedExplicitVRLittleEndian)
            + zlib.compress(bytes(BOMB_BYTES), 1, wbits=-15)
        ),
    ),
    "endless sequence": (
        Reason.CORRUPT_FILE,
        lambda: dicom_start() + b"\x08\0\x40\x11SQ\0\0\xff\xff\xff\xff" + EMPTY_ITEM * 1_000_000,
    ),
    "huge tag": (
        Reason.CORRUPT_FILE,
        lambda: gzip.compress(dicom_start() + b"\x09\0\1\x10OB\0\0\0\0\0\xf0") + endless_gzip(),
    ),
    "huge slices": (Reason.TOO_LARGE, lambda: forms.dicom(lopsided(), Rows=60_000, Columns=60_000)),
    "absent pixels": (
        Reason.CORRUPT_FILE,
        lambda: forms.dicom(lopsided(), Rows=7000, Columns=7000),
    ),
    "countless slices": (Reason.TOO_LARGE, lambda: forms.dicom(lopsided(), NumberOfFrames=10**9)),
    "huge jpeg": (Reason.CORRUPT_FILE, lambda: frame_claiming(uid.JPEGLosslessSV1, ">2H")),
    "huge jpeg-ls": (Reason.CORRUPT_FILE, lambda: frame_claiming(uid.JPEGLSLossless, ">2H")),
    "huge jpeg 2000": (Reason.CORRUPT_FILE, lambda: frame_claiming(uid.JPEG2000Lossless, ">2I")),
    "huge zip": (Reason.TOO_LARGE, lambda: zip_claiming(3 << 30)),
    "countless entries": (Reason.TOO_LARGE, lambda: zip_with_entries(300_000)),
    "bzip2 zip": (Reason.UNKNOWN_FORMAT, lambda: forms.zipped({"a": b"a"}, zipfile.ZIP_BZIP2)),
}
