"""One volume, saved in each of the forms in which scans arrive.

The writers use nibabel and pydicom, and share nothing with the decoder.
"""

import copy
import gzip
import io
import itertools
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import imagecodecs
import nibabel as nib
import numpy as np
import pydicom
from numpy.typing import DTypeLike
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate
from scipy.io import savemat
from scipy.spatial.transform import Rotation

from parkpet.imaging.volume import Floats, Grid, Volume

PATIENT_NAME = "Quixote^Alonso"
PATIENT_ID = "QX-77120"
STUDY_DATE = "20310415"
MIRROR = np.diag([-1.0, 1, 1, 1])
AXIS_ORDERS = list(
    itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3))
)
"""The 48 pairs of an order and flips that `reordered` takes."""


def reordered(volume: Volume, order: Sequence[int], flips: Sequence[int] = (1, 1, 1)) -> Volume:
    """The same voxels in the same places, stored along other axes."""
    image = nib.Nifti1Image(volume.data, volume.affine)
    turned = image.as_reoriented(np.column_stack([order, flips]))
    return Volume(np.asarray(turned.dataobj), turned.affine)


def oblique(volume: Volume) -> Volume:
    """The same anatomy in the same place, interpolated onto a tilted grid that holds all of it."""
    axes = Rotation.from_euler("xyz", (12, -7, 9), degrees=True).as_matrix()
    axes = axes * volume.grid.spacing_mm.min()
    corners = np.array(list(itertools.product(*((0, size - 1) for size in volume.data.shape))))
    indices = np.linalg.solve(axes, nib.affines.apply_affine(volume.affine, corners).T)
    shape = tuple(int(size) + 2 for size in np.ptp(indices, axis=1))
    grid = Grid(shape, nib.affines.from_matvec(axes, axes @ indices.min(axis=1)))
    return volume.resampled(grid, outside=0.0)


def zipped(files: Mapping[str, bytes], method: int = zipfile.ZIP_STORED) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method, compresslevel=1)
    return buffer.getvalue()


def nifti(
    volume: Volume,
    *,
    kind: type[nib.Nifti1Image] = nib.Nifti1Image,
    dtype: DTypeLike = np.float32,
    byte_order: str = "<",
    **fields: Any,
) -> bytes:
    """`fields` overwrite those of the header."""
    image = kind(volume.data, None, kind.header_class(endianness=byte_order))
    image.set_data_dtype(np.dtype(dtype))
    image.header.set_sform(volume.affine, "scanner")
    image.header.set_qform(volume.affine, "scanner")
    for name, value in fields.items():
        image.header[name] = value
    return image.to_bytes()


def nifti_gz(volume: Volume) -> bytes:
    return gzip.compress(nifti(volume), compresslevel=1, mtime=0)


def nifti_in_metres(volume: Volume) -> bytes:
    return nifti(volume.moved(np.diag([1e-3, 1e-3, 1e-3, 1])), xyzt_units=1)


def nifti_dynamic(frames: Sequence[Volume]) -> bytes:
    return nifti(Volume(np.stack([frame.data for frame in frames], axis=-1), frames[0].affine))


def nifti_with_mirrored_sform(volume: Volume) -> bytes:
    """Only the qform is true."""
    return nifti(volume, srow_x=-volume.affine[0])


def pair_files(volume: Volume, kind: Any = nib.Nifti1Pair) -> dict[str, bytes]:
    image = kind(volume.data.astype(np.float32), volume.affine)
    files = {name: io.BytesIO() for name, _ in kind.files_types}
    image.to_file_map(kind.make_file_map(files))
    return {"scan.hdr": files["header"].getvalue(), "scan.img": files["image"].getvalue()}


def analyze(volume: Volume) -> bytes:
    """With nothing that fixes left and right. The volume's axes must be in x, y, z order."""
    return zipped(pair_files(volume, nib.Spm2AnalyzeImage))


def spm_mat(affine: Floats, name: str = "mat", **options: Any) -> bytes:
    """SPM counts voxels from 1."""
    buffer = io.BytesIO()
    savemat(buffer, {name: affine @ nib.affines.from_matvec(np.eye(3), [-1] * 3)}, **options)
    # The text that opens a version 5 file holds the time of writing.
    content = buffer.getvalue()
    return b"MATLAB 5.0".ljust(116) + content[116:] if content.startswith(b"MATLAB") else content


def analyze_with_mat(volume: Volume, **options: Any) -> bytes:
    mat = spm_mat(volume.affine, **options)
    return zipped({**pair_files(volume, nib.Spm2AnalyzeImage), "scan.mat": mat})


def dataset(**tags: Any) -> Dataset:
    """A tag whose value is None is left out."""
    result = Dataset()
    for keyword, value in tags.items():
        if value is not None:
            setattr(result, keyword, value)
    return result


def dicom_slices(volume: Volume, number: int = 3, **tags: Any) -> list[Dataset]:
    """A classic PET series with a slope per slice. `tags` overwrite each slice's, or drop them."""
    lps = np.diag([-1, -1, 1, 1]) @ volume.affine
    spacing = np.linalg.norm(lps[:3, :3], axis=0)
    columns, rows, count = volume.data.shape
    common = {
        "SOPClassUID": uid.PositronEmissionTomographyImageStorage,
        "Modality": "PT",
        "PatientName": PATIENT_NAME,
        "PatientID": PATIENT_ID,
        "StudyDate": STUDY_DATE,
        "StudyInstanceUID": f"1.2.3.{STUDY_DATE}",
        "SeriesInstanceUID": f"1.2.3.{STUDY_DATE}.{number}",
        "SeriesNumber": number,
        "SeriesDescription": f"{PATIENT_NAME} brain {number}",
        "CorrectedImage": ["DECY", "ATTN", "SCAT"],
        "RadiopharmaceuticalInformationSequence": [
            dataset(Radiopharmaceutical="Fluorodeoxyglucose")
        ],
        "NumberOfSlices": count,
        "ImageOrientationPatient": _decimals((lps[:3, :2] / spacing[:2]).T.flat),
        "PixelSpacing": _decimals(spacing[1::-1]),
        "Rows": rows,
        "Columns": columns,
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
        "RescaleIntercept": 0,
    }
    slices = []
    for index in range(count):
        plane = np.nan_to_num(volume.data[:, :, index].T.astype(np.float64))
        slope = np.abs(plane).max() / 32767 or 1.0
        own = {
            "SOPInstanceUID": f"1.2.4.{number}.{tags.get('FrameReferenceTime', 0)}.{index}",
            "InstanceNumber": index + 1,
            "ImagePositionPatient": _decimals((lps @ (0, 0, index, 1))[:3]),
            "RescaleSlope": _decimals([slope])[0],
            "PixelData": np.rint(plane / slope).astype("<i2").tobytes(),
        }
        slices.append(dataset(**(common | own | tags)))
    return slices


def dynamic_slices(frames: Sequence[Volume], durations_s: Sequence[int]) -> list[Dataset]:
    starts_s = itertools.accumulate(durations_s, initial=0)
    return [
        plane
        for frame, start_s, duration_s in zip(frames, starts_s, durations_s, strict=False)
        for plane in dicom_slices(
            frame,
            SeriesType=["DYNAMIC", "IMAGE"],
            NumberOfTimeSlices=len(frames),
            FrameReferenceTime=1000 * start_s,
            ActualFrameDuration=1000 * duration_s,
        )
    ]


def enhanced(slices: Sequence[Dataset]) -> Dataset:
    """Classic slices as the frames of one enhanced PET object, in shuffled order."""
    slices = _shuffled(slices)
    times = sorted({plane.get("FrameReferenceTime", 0) for plane in slices})
    result = copy.deepcopy(slices[0])
    result.SOPClassUID = uid.EnhancedPETImageStorage
    result.NumberOfFrames = len(slices)
    result.AttenuationCorrected = "YES" if "ATTN" in result.CorrectedImage else "NO"
    result.PixelData = b"".join(plane.PixelData for plane in slices)
    result.SharedFunctionalGroupsSequence = [
        dataset(
            PixelMeasuresSequence=[dataset(PixelSpacing=result.PixelSpacing)],
            PlaneOrientationSequence=[
                dataset(ImageOrientationPatient=result.ImageOrientationPatient)
            ],
        )
    ]
    result.PerFrameFunctionalGroupsSequence = [
        dataset(
            PlanePositionSequence=[dataset(ImagePositionPatient=plane.ImagePositionPatient)],
            PixelValueTransformationSequence=[
                dataset(RescaleSlope=plane.RescaleSlope, RescaleIntercept=0)
            ],
            FrameContentSequence=[
                dataset(
                    TemporalPositionIndex=times.index(plane.get("FrameReferenceTime", 0)) + 1,
                    FrameAcquisitionDuration=float(plane.get("ActualFrameDuration", 600_000)),
                )
            ],
        )
        for plane in slices
    ]
    for keyword in _CLASSIC_ONLY:
        result.pop(keyword, None)
    return result


_CLASSIC_ONLY = (
    *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "RescaleSlope"),
    *("RescaleIntercept", "CorrectedImage", "NumberOfSlices", "NumberOfTimeSlices"),
    *("FrameReferenceTime", "ActualFrameDuration", "SeriesType"),
)
_ENCODERS: dict[str, Callable[[Any], bytes]] = {
    uid.JPEGLosslessSV1: lambda pixels: imagecodecs.jpeg8_encode(
        pixels.view("u2"), lossless=True, predictor=1, bitspersample=16
    ),
    uid.JPEGLSLossless: lambda pixels: imagecodecs.jpegls_encode(pixels.view("u2")),
    uid.JPEG2000Lossless: partial(imagecodecs.jpeg2k_encode, codecformat="j2k", reversible=True),
}


def dicom_file(source: Dataset, syntax: str = uid.ExplicitVRLittleEndian) -> bytes:
    result = Dataset({element.tag: copy.copy(element) for element in source})
    result.file_meta = FileMetaDataset()
    result.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    if syntax == uid.RLELossless:
        result.compress(syntax, encoding_plugin="pydicom", generate_instance_uid=False)
    elif syntax in _ENCODERS:
        frames = np.frombuffer(result.PixelData, "<i2").reshape(-1, result.Rows, result.Columns)
        result.PixelData = encapsulate([bytes(_ENCODERS[syntax](frame)) for frame in frames])
        result["PixelData"].VR = "OB"
    elif syntax == uid.ExplicitVRBigEndian:
        result.PixelData = np.frombuffer(result.PixelData, "<i2").astype(">i2").tobytes()
    result.file_meta.TransferSyntaxUID = syntax
    buffer = io.BytesIO()
    pydicom.dcmwrite(buffer, result, enforce_file_format=True)
    return buffer.getvalue()


def dicom_files(
    slices: Sequence[Dataset], syntax: str = uid.ExplicitVRLittleEndian
) -> dict[str, bytes]:
    """In shuffled order, under names with no extension."""
    return {
        f"{PATIENT_NAME}/IM{index:05}": dicom_file(plane, syntax)
        for index, plane in enumerate(_shuffled(slices))
    }


def dicom_zip(slices: Sequence[Dataset], syntax: str = uid.ExplicitVRLittleEndian) -> bytes:
    return zipped(dicom_files(slices, syntax))


def dicom(volume: Volume, syntax: str = uid.ExplicitVRLittleEndian, **tags: Any) -> bytes:
    return dicom_zip(dicom_slices(volume, **tags), syntax)


def dicom_enhanced(volume: Volume, syntax: str = uid.ExplicitVRLittleEndian) -> bytes:
    return dicom_file(enhanced(dicom_slices(volume)), syntax)


def ct_slices(volume: Volume, **tags: Any) -> list[Dataset]:
    return dicom_slices(volume, 2, SOPClassUID=uid.CTImageStorage, Modality="CT", **tags)


def whole_study(volume: Volume) -> bytes:
    """The PET among all else that an archive exports. The other images are mirrored."""
    decoy = volume.moved(MIRROR)
    report = dataset(SOPClassUID=uid.BasicTextSRStorage, SOPInstanceUID="1.2.5", Modality="SR")
    directory = dataset(SOPClassUID=uid.MediaStorageDirectoryStorage, SOPInstanceUID="1.2.6")
    screenshots = dicom_slices(
        decoy, 99, SOPClassUID=uid.SecondaryCaptureImageStorage, ImagePositionPatient=None
    )[:2]
    uncorrected = dicom_slices(decoy, 1, CorrectedImage=["DECY"])
    images = [*dicom_slices(volume), *uncorrected, *ct_slices(decoy), *screenshots, report]
    others = {
        "DICOMDIR": dicom_file(directory),
        ".DS_Store": b"\0\0\0\1Bud1",
        "__MACOSX/._IM00000": b"\0\5\x16\7",
        "report.pdf": b"%PDF-1.4",
        "screenshot.png": b"\x89PNG\r\n\x1a\n",
        "empty": b"",
    }
    return zipped(others | dicom_files(images), zipfile.ZIP_DEFLATED)


def _decimals(values: Iterable[float]) -> list[str]:
    return [f"{value:.9g}" for value in values]


def _shuffled(slices: Sequence[Dataset]) -> list[Dataset]:
    return [slices[index] for index in np.random.default_rng(0).permutation(len(slices))]


FORMS: dict[str, Callable[[Volume], bytes]] = {
    "nifti": nifti,
    "nifti gzip": nifti_gz,
    "nifti in a zip": lambda volume: zipped({"scan.nii.gz": nifti_gz(volume)}),
    "nifti flipped left to right": lambda volume: nifti(reordered(volume, (0, 1, 2), (-1, 1, 1))),
    "nifti sagittal": lambda volume: nifti(reordered(volume, (2, 0, 1), (1, -1, -1))),
    "nifti oblique": lambda volume: nifti(oblique(volume)),
    "nifti qform only": partial(nifti, sform_code=0, srow_x=0),
    "nifti sform only": partial(nifti, qform_code=0, quatern_b=1),
    "nifti-2": partial(nifti, kind=nib.Nifti2Image),
    "nifti big-endian": partial(nifti, byte_order=">"),
    "nifti scaled integers": partial(nifti, dtype=np.int16),
    "nifti trailing axis": lambda volume: nifti_dynamic([volume]),
    "nifti in metres": nifti_in_metres,
    "nifti dynamic": lambda volume: nifti_dynamic([volume, volume]),
    "nifti pair": lambda volume: zipped(pair_files(volume)),
    "analyze with mat": analyze_with_mat,
    "dicom": dicom,
    "dicom implicit": partial(dicom, syntax=uid.ImplicitVRLittleEndian),
    "dicom big-endian": partial(dicom, syntax=uid.ExplicitVRBigEndian),
    "dicom deflated": partial(dicom, syntax=uid.DeflatedExplicitVRLittleEndian),
    "dicom rle": partial(dicom, syntax=uid.RLELossless),
    "dicom jpeg lossless": partial(dicom, syntax=uid.JPEGLosslessSV1),
    "dicom jpeg-ls": partial(dicom, syntax=uid.JPEGLSLossless),
    "dicom jpeg 2000": partial(dicom, syntax=uid.JPEG2000Lossless),
    "dicom monochrome1": partial(dicom, PhotometricInterpretation="MONOCHROME1"),
    "dicom without instance numbers": partial(dicom, InstanceNumber=None),
    "dicom with repeated instance numbers": partial(dicom, InstanceNumber=1),
    "dicom coronal": lambda volume: dicom(reordered(volume, (0, 2, 1), (-1, 1, -1))),
    "dicom oblique": lambda volume: dicom(oblique(volume)),
    "dicom dynamic": lambda volume: dicom_zip(dynamic_slices([volume, volume], [300, 600])),
    "dicom enhanced": dicom_enhanced,
    "dicom enhanced jpeg-ls": partial(dicom_enhanced, syntax=uid.JPEGLSLossless),
    "dicom enhanced dynamic": lambda volume: dicom_file(
        enhanced(dynamic_slices([volume, volume], [300, 600]))
    ),
    "dicom whole study": whole_study,
}
"""Every form that reads as the volume itself with the default choices.

Only the oblique ones interpolate. DICOM has no NaN, and stores it as 0.
"""
