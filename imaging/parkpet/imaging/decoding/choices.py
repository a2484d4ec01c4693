"""What the caller says about a scan, where its files may not."""

from dataclasses import dataclass
from enum import StrEnum

from parkpet.imaging.tracer import Tracer


class StoredAs(StrEnum):
    """Which way the voxels run across the head."""

    RADIOLOGICAL = "radiological"
    """From the patient's right to their left."""
    NEUROLOGICAL = "neurological"
    """From the patient's left to their right."""


@dataclass(frozen=True)
class Choices:
    tracer: Tracer = Tracer.FDG
    series: str | None = None
    """A DICOM series' UID, number or description."""
    stored_as: StoredAs | None = None
    """Used only where the header leaves left and right open."""
