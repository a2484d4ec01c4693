"""From the DICOM files of an upload to a scan."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from isal.isal_zlib import crc32

from parkpet.imaging.decoding.choices import Choices
from parkpet.imaging.decoding.dicom.effort import Effort
from parkpet.imaging.decoding.dicom.instance import Instance, read_instance
from parkpet.imaging.decoding.dicom.origin import describe
from parkpet.imaging.decoding.dicom.pixels import FrameReader
from parkpet.imaging.decoding.dicom.series import choose
from parkpet.imaging.decoding.dicom.stack import Stack, arrange
from parkpet.imaging.decoding.dicom.tags import silence_pydicom
from parkpet.imaging.decoding.dicom.tracers import TracerReader
from parkpet.imaging.decoding.dynamic import combine
from parkpet.imaging.decoding.files import File
from parkpet.imaging.decoding.limits import Limits
from parkpet.imaging.decoding.scan import Scan
from parkpet.imaging.refusal import Reason, Refusal
from parkpet.imaging.volume import Volume

_BASE_STEPS = 500_000
_MAX_STEPS_PER_SLICE = 4000
_OTHER_SCANS = {"CT": "CT", "MR": "MR", "NM": "SPECT"}


@dataclass(frozen=True, eq=False)
class Study:
    """The tags of an upload's DICOM images. Pixels are left unread until a series is chosen."""

    instances: list[Instance]

    @classmethod
    def of(cls, files: Sequence[File], upload_bytes: int, limits: Limits) -> Self:
        silence_pydicom()
        # Real tags and pixels do not compress to under a byte for each step of parsing.
        effort = Effort(_BASE_STEPS + min(upload_bytes, limits.files * _MAX_STEPS_PER_SLICE))
        instances, slices, tracers = [], 0, TracerReader()
        for file in files:
            if instance := read_instance(file, effort, tracers, limits):
                instances.append(instance)
                slices += len(instance.planes)
                limits.check_files(slices)
        return cls(instances)

    @property
    def has_pet(self) -> bool:
        return any(instance.series for instance in self.instances)

    def read(self, choices: Choices, limits: Limits) -> Scan:
        self._check_one_patient()
        if not self.has_pet:
            raise self._no_pet()
        series, chosen = choose(self.instances, choices)
        stack = arrange(series.planes, series.tags)
        _check_pixels(stack, limits)
        durations = [float(np.median([p.duration_ms for p in frame])) for frame in stack.frames]
        frames = _Frames(stack)
        scan = combine(frames.read, len(stack.frames), durations)
        lossy = ("The images were compressed with loss.",) if series.tags.is_lossy else ()
        source = describe(series.tags, stack, frames.checksum)
        return Scan(scan.volume, chosen + lossy + scan.assumptions, dicom=source)

    def _check_one_patient(self) -> None:
        patients = {
            instance.patient
            for instance in self.instances
            if instance.series or instance.modality in _OTHER_SCANS
        }
        if any(len(set(field) - {""}) > 1 for field in zip(*patients, strict=True)):
            raise Refusal(
                Reason.MULTIPLE_PATIENTS,
                "The files are of more than one patient: their IDs, names or birth dates differ. "
                "Send one patient's study at a time.",
            )

    def _no_pet(self) -> Refusal:
        modalities = {instance.modality for instance in self.instances}
        others = " and ".join(name for code, name in _OTHER_SCANS.items() if code in modalities)
        found = f"{others}, and no PET series" if others else "no PET series"
        return Refusal(Reason.NOT_PET, f"The DICOM files hold {found}. Send the PET series.")


def _check_pixels(stack: Stack, limits: Limits) -> None:
    planes = [plane for frame in stack.frames for plane in frame]
    sources = dict.fromkeys(plane.pixels for plane in planes)
    for pixels in sources:
        pixels.check_readable()
    limits.check_image(
        math.prod(planes[0].pixels.shape) * len(stack.frames[0]),
        len(stack.frames),
        max(pixels.dtype.itemsize for pixels in sources),
    )
    for pixels in sources:
        pixels.check_complete()
    if any(math.isnan(plane.slope) for plane in planes):
        raise Refusal(
            Reason.CORRUPT_FILE, "A slice's rescale slope is not a number. Export the scan again."
        )


class _Frames:
    """Reads time frames, keeping the last file open since a multi-frame one serves them all."""

    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._reader: FrameReader | None = None
        self.checksum = crc32(stack.affine.round(3).tobytes())

    def read(self, frame: int) -> Volume:
        planes = self._stack.frames[frame]
        data = np.empty((len(planes), *planes[0].pixels.shape), np.float32)
        in_file_order = sorted(enumerate(planes), key=lambda p: (id(p[1].pixels), p[1].index))
        for place, plane in in_file_order:
            if self._reader is None or self._reader.pixels is not plane.pixels:
                self._reader = FrameReader(plane.pixels)
            data[place] = self._reader.read(plane.index)
            data[place] *= plane.slope
            data[place] += plane.intercept
        self.checksum = crc32(data.data, self.checksum)
        return Volume(data.T, self._stack.affine)
