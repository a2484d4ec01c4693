"""What one DICOM file says of its patient, its series and its slices."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from pydicom import uid

from parkpet.imaging.decoding.dicom.effort import Effort
from parkpet.imaging.decoding.dicom.pixels import FIRST_PIXELS_TAG, PIXELS_TAGS, Pixels
from parkpet.imaging.decoding.dicom.planes import Plane, read_planes
from parkpet.imaging.decoding.dicom.tags import TagReader, Tags
from parkpet.imaging.decoding.dicom.tracers import TracerReader
from parkpet.imaging.decoding.files import File, cut_short
from parkpet.imaging.decoding.limits import Limits
from parkpet.imaging.decoding.source import name_words

STEPS_PER_FILE = 100_000
_END_OF_IDENTITY = 0x0011_0000
_FUNCTIONAL_GROUPS = 0x5200_0000
_STEPS_PER_FRAME = 1500
_PET_CLASSES = (
    uid.PositronEmissionTomographyImageStorage,
    uid.EnhancedPETImageStorage,
    uid.LegacyConvertedEnhancedPETImageStorage,
)
_PROJECTIONS = {"REPROJECTION", "MIP", "MAX_IP", "PROJECTION", "LOCALIZER"}
_UNCORRECTED = re.compile(r"(?<![a-z])(nac|no[n _-]{0,2}ac|uncorrected)(?![a-z])", re.IGNORECASE)


class Patient(NamedTuple):
    id: str
    name: str
    birth_date: str


@dataclass(frozen=True)
class SeriesTags:
    uid: str
    number: int | None
    description: str
    sop_class: str
    is_corrected: bool | None
    """For attenuation, or None if the tags do not say."""
    is_emission_stack: bool
    """False for a projection or an attenuation map."""
    is_lossy: bool
    tracers: tuple[str, ...]
    slices: int
    frames: int
    """`slices` and `frames` are as declared, or 0."""


@dataclass(frozen=True, eq=False)
class Instance:
    modality: str
    patient: Patient
    series: SeriesTags | None = None
    """None unless the file holds greyscale PET images."""
    planes: tuple[Plane, ...] = ()


def read_instance(
    file: File, upload: Effort, tracers: TracerReader, limits: Limits
) -> Instance | None:
    """None for a file that holds no image, such as a DICOMDIR or a report."""
    effort = Effort(STEPS_PER_FILE, within=upload)
    reader = TagReader(file, effort)
    sop_class = reader.meta.text("MediaStorageSOPClassUID")
    if not _may_be_image(sop_class):
        return None
    identity = reader.read_until(_END_OF_IDENTITY)
    sop_class = identity.text("SOPClassUID") or sop_class
    if not _may_be_image(sop_class):
        return None
    is_pet_class = sop_class in _PET_CLASSES
    modality = identity.text("Modality").upper() or ("PT" if is_pet_class else "")
    bystander = Instance(modality, _patient(identity))
    if modality != "PT":
        return bystander

    image = reader.read_until(_FUNCTIONAL_GROUPS)
    frames = max(int(image.number("NumberOfFrames")), 1)
    limits.check_files(frames)
    effort.grant(frames * _STEPS_PER_FRAME)
    groups = reader.read_until(FIRST_PIXELS_TAG)
    if reader.next_tag not in PIXELS_TAGS:
        if is_pet_class:
            raise cut_short()
        return None
    if image.number("SamplesPerPixel", 1) != 1 or "PALETTE" in image.words(
        "PhotometricInterpretation"
    ):
        return None
    planes = tuple(read_planes(identity, image, groups, _pixels(file, reader, image, frames)))
    is_screenshot = not is_pet_class and not planes[0].position
    if is_screenshot:
        return None
    series = _series(identity, image, sop_class, tracers.named(image, effort))
    return Instance(modality, bystander.patient, series, planes)


def _may_be_image(sop_class: str) -> bool:
    known = uid.UID_dictionary.get(sop_class)  # type: ignore[attr-defined]
    return known is None or "Image Storage" in known[0]


def _patient(identity: Tags) -> Patient:
    # A scanner's CT and PET halves can pad and capitalise one name differently.
    name = name_words(identity.text("PatientName"))
    return Patient(identity.text("PatientID"), " ".join(name), identity.text("PatientBirthDate"))


def _pixels(file: File, reader: TagReader, image: Tags, frames: int) -> Pixels:
    return Pixels(
        file=file,
        syntax=reader.syntax,
        body_offset=reader.body_offset,
        tag=reader.next_tag,
        offset=reader.pixels_offset,
        length=reader.next_length,
        frames=frames,
        shape=(int(image.number("Rows")), int(image.number("Columns"))),
        bits_allocated=int(image.number("BitsAllocated")),
        bits_stored=int(image.number("BitsStored")),
        is_signed=image.number("PixelRepresentation") == 1,
    )


def _series(identity: Tags, image: Tags, sop_class: str, tracers: tuple[str, ...]) -> SeriesTags:
    description = identity.text("SeriesDescription")
    series_type = set(image.words("SeriesType"))
    kinds = {*identity.words("ImageType"), *series_type}
    is_mu_map = image.text("CountsSource") == "TRANSMISSION" or image.text("Units") == "1CM"
    # A sum of frames often keeps the count of the series it was made from.
    is_static = bool({"STATIC", "WHOLE"} & series_type)
    return SeriesTags(
        uid=image.text("SeriesInstanceUID"),
        number=int(image.number("SeriesNumber")) if image.has("SeriesNumber") else None,
        description=description,
        sop_class=sop_class,
        is_corrected=_is_corrected(image, description),
        is_emission_stack=not is_mu_map and not kinds & _PROJECTIONS,
        is_lossy=image.text("LossyImageCompression") == "01",
        tracers=tracers,
        slices=int(image.number("NumberOfSlices")),
        frames=0 if is_static else int(image.number("NumberOfTimeSlices")),
    )


def _is_corrected(image: Tags, description: str) -> bool | None:
    if enhanced := image.text("AttenuationCorrected"):
        return enhanced == "YES"
    if corrections := image.words("CorrectedImage"):
        return "ATTN" in corrections
    return False if _UNCORRECTED.search(description) else None
