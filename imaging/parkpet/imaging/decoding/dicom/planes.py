"""The slices in a classic or an enhanced multi-frame DICOM file."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from parkpet.imaging.decoding.dicom.pixels import Pixels
from parkpet.imaging.decoding.dicom.tags import Tags


class Moment(NamedTuple):
    """Orders the images of one position in time. Scanners fill in different fields of it."""

    temporal_index: float
    reference_ms: float
    acquired: str
    trigger_ms: float
    image_index: float


@dataclass(frozen=True, eq=False)
class Plane:
    """One slice of one time frame, in DICOM's LPS millimetres."""

    pixels: Pixels
    index: int
    instance_uid: str
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    spacing_mm: tuple[float, ...]
    slope: float
    intercept: float
    moment: Moment
    duration_ms: float


def read_planes(identity: Tags, image: Tags, groups: Tags, pixels: Pixels) -> Iterator[Plane]:
    """The arguments are a file's tags in their three stages, and its pixel data."""
    shared = groups.items("SharedFunctionalGroupsSequence")[:1]
    per_frame = groups.items("PerFrameFunctionalGroupsSequence")
    instance_uid = identity.text("SOPInstanceUID")
    acquired = identity.text("AcquisitionDate") + identity.text("AcquisitionTime")
    for index in range(pixels.frames):
        frame = _Frame([*per_frame[index : index + 1], *shared], image)
        content = frame.group("FrameContentSequence")
        slope, intercept = frame.rescale()
        is_placed = pixels.frames == 1 or index < len(per_frame)
        position = frame.group("PlanePositionSequence").numbers("ImagePositionPatient")
        yield Plane(
            pixels,
            index,
            instance_uid,
            position if is_placed else (),
            frame.group("PlaneOrientationSequence").numbers("ImageOrientationPatient"),
            frame.group("PixelMeasuresSequence").numbers("PixelSpacing"),
            slope,
            intercept,
            Moment(
                content.number("TemporalPositionIndex"),
                image.number("FrameReferenceTime"),
                content.text("FrameAcquisitionDateTime")
                or content.text("FrameReferenceDateTime")
                or acquired,
                image.number("TriggerTime"),
                image.number("ImageIndex"),
            ),
            content.number("FrameAcquisitionDuration") or image.number("ActualFrameDuration"),
        )


@dataclass(frozen=True)
class _Frame:
    functional_groups: list[Tags]
    image: Tags

    def group(self, keyword: str) -> Tags:
        """The frame's own group, else the shared one, else the tags of a classic image."""
        for groups in self.functional_groups:
            for item in groups.items(keyword):
                return item
        return self.image

    def rescale(self) -> tuple[float, float]:
        """The slope is NaN if its tag is there but unreadable."""
        tags = self.group("PixelValueTransformationSequence")
        slope = tags.number("RescaleSlope", math.nan if tags.has("RescaleSlope") else 1.0)
        intercept = tags.number("RescaleIntercept")
        if (slope, intercept) != (1, 0):
            return slope, intercept
        # Some enhanced files leave the rescale as an identity and scale each frame here.
        mapping = self.group("RealWorldValueMappingSequence")
        return mapping.number("RealWorldValueSlope", 1.0), mapping.number("RealWorldValueIntercept")
