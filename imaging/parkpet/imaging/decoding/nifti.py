"""NIfTI-1, NIfTI-2 and Analyze images, in one file or as a header and image pair."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel import Nifti1Header, Nifti2Header, Spm2AnalyzeHeader

from parkpet.imaging.decoding.choices import Choices
from parkpet.imaging.decoding.dynamic import combine
from parkpet.imaging.decoding.files import (
    CHUNK_BYTES,
    File,
    cut_short,
    read_exactly,
    read_to_end,
    skip,
    split_name,
)
from parkpet.imaging.decoding.geometry import check_shape
from parkpet.imaging.decoding.limits import Limits
from parkpet.imaging.decoding.orientation import Header, place
from parkpet.imaging.decoding.scan import Scan
from parkpet.imaging.nifti_writer import SIMULATED_MARK
from parkpet.imaging.refusal import Reason, Refusal
from parkpet.imaging.volume import Floats, Volume

_MAX_EXTENSION_BYTES = 64 << 20
_MAX_SIDECAR_BYTES = 1 << 20
_SINGLE_FILE_MAGICS = (b"n+1", b"n+2")


def is_header(file: File) -> bool:
    return split_name(file.name)[1] != ".img" and _parse_header(file.head) is not None


def read(file: File, files: Sequence[File], choices: Choices, limits: Limits) -> Scan:
    """Read the image whose header is in `file`, with any of `files` that share its stem."""
    header = _parse_header(file.head)
    assert header is not None
    stem = split_name(file.name)[0]
    beside = {split_name(f.name)[1]: f for f in files if split_name(f.name)[0] == stem}
    shape, frames = _shape(header)
    dtype = _dtype(header)
    limits.check_image(math.prod(shape), frames, dtype.itemsize)
    source, offset = _locate_voxels(header, file, beside.get(".img"))
    voxels = _Voxels(_Layout(source, offset, shape, frames, dtype), *_rescale(header))
    affine, sides = place(header, beside.get(".mat"), choices.stored_as)
    durations = _durations(beside.get(".json")) if frames > 1 else None
    scan = combine(lambda index: Volume(voxels.frame(index), affine), frames, durations)
    simulated = header["descrip"].item().startswith(SIMULATED_MARK.encode())
    return Scan(scan.volume, sides + scan.assumptions, simulated)


@dataclass(frozen=True)
class _Layout:
    file: File
    offset: int
    shape: tuple[int, ...]
    frames: int
    dtype: np.dtype[Any]

    def start_of(self, frame: int) -> int:
        return self.offset + frame * math.prod(self.shape) * self.dtype.itemsize


class _Voxels:
    """Reads frames in chunks, so that the stored values are never held beside the result."""

    def __init__(self, layout: _Layout, slope: float, intercept: float) -> None:
        if layout.start_of(layout.frames) > layout.file.max_bytes:
            raise cut_short()
        self._layout, self._slope, self._intercept = layout, slope, intercept
        self._stream, self._position = layout.file.open(), 0

    def frame(self, index: int) -> Floats:
        layout = self._layout
        if layout.start_of(index) < self._position:
            self._stream, self._position = layout.file.open(), 0
        skip(self._stream, layout.start_of(index) - self._position)
        values = np.empty(math.prod(layout.shape), np.float32)
        step = CHUNK_BYTES // layout.dtype.itemsize
        for start in range(0, values.size, step):
            chunk = values[start : start + step]
            stored = read_exactly(self._stream, chunk.size * layout.dtype.itemsize)
            chunk[:] = np.frombuffer(stored, layout.dtype)
            if self._slope != 1:
                chunk *= self._slope
            if self._intercept != 0:
                chunk += self._intercept
        self._position = layout.start_of(index + 1)
        if index == layout.frames - 1:
            read_to_end(self._stream)
        return values.reshape(layout.shape, order="F")


def _parse_header(head: bytes) -> Header | None:
    kinds: tuple[type[Header], ...] = (Nifti1Header, Nifti2Header, Spm2AnalyzeHeader)
    for kind in kinds:
        size = kind.sizeof_hdr
        order = {size.to_bytes(4, "little"): "<", size.to_bytes(4, "big"): ">"}.get(head[:4])
        if order and kind.may_contain_header(head):  # type: ignore[no-untyped-call]
            # nibabel's checks log, and replace a missing voxel size with 1 mm.
            return kind(head[:size], order, check=False)
    return None


def _shape(header: Header) -> tuple[tuple[int, ...], int]:
    """The shape of a frame, and the number of frames."""
    rank, *sizes = (int(size) for size in header["dim"])
    sizes = sizes[:rank]
    if not 1 <= rank <= 7 or min(sizes) < 0 or 0 in sizes[:3]:
        raise Refusal(
            Reason.CORRUPT_FILE, "The header gives an impossible image size. Export the scan again."
        )
    check_shape(sizes[:3])
    if any(size > 1 for size in sizes[4:]):
        raise Refusal(
            Reason.NOT_A_VOLUME,
            "The image has several values per voxel, as a vector field does. "
            "Send a 3D PET volume or a 4D dynamic series.",
        )
    return tuple(sizes[:3]), max(sizes[3:], default=1) or 1


def _dtype(header: Header) -> np.dtype[Any]:
    dtype: np.dtype[Any] = header.get_data_dtype()  # type: ignore[no-untyped-call]
    if dtype.kind not in "iuf" or dtype.itemsize > 8:
        raise Refusal(
            Reason.NOT_A_VOLUME,
            "The voxels are colours, complex numbers or of another type that PET does not use. "
            "Send the PET volume as integers or floats.",
        )
    return dtype


def _locate_voxels(header: Header, file: File, image: File | None) -> tuple[File, int]:
    offset = int(header["vox_offset"])
    if not 0 <= offset <= _MAX_EXTENSION_BYTES:
        raise Refusal(
            Reason.CORRUPT_FILE,
            "The header puts the voxels at an impossible offset. Export the scan again.",
        )
    if isinstance(header, Nifti1Header) and header["magic"].item() in _SINGLE_FILE_MAGICS:
        return file, max(offset, header.single_vox_offset)
    if image is None:
        raise Refusal(
            Reason.CORRUPT_FILE,
            "The header came without its .img file. Send both, with the same stem, in one zip.",
        )
    return image, offset


def _rescale(header: Header) -> tuple[float, float]:
    slope, intercept = header.get_slope_inter()  # type: ignore[no-untyped-call]
    return float(slope or 1), float(intercept or 0)


def _durations(sidecar: File | None) -> list[float] | None:
    """Frame durations from a BIDS sidecar, since NIfTI has no field for them."""
    if sidecar is None:
        return None
    try:
        content = json.loads(sidecar.open().read(_MAX_SIDECAR_BYTES))
        return [float(duration) for duration in content["FrameDuration"]]
    except (KeyError, TypeError, ValueError):
        return None
