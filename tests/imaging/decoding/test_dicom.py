import gzip
import io
import logging
import warnings
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import uid

from parkpet.imaging.decoding import Choices, decode
from parkpet.imaging.refusal import Reason
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Volume
from tests import forms
from tests.forms import dataset, dicom_slices, dicom_zip
from tests.imaging.decoding.samples import assert_anonymous, assert_same, lopsided, refused

VOLUME, OTHER = lopsided(), lopsided(seed=1)
SYNTAXES = [
    uid.ExplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
]


def labelled(drug=None, nuclide=None):
    codes = nuclide and [dataset(CodeMeaning=nuclide)]
    item = dataset(Radiopharmaceutical=drug, RadionuclideCodeSequence=codes)
    return {"RadiopharmaceuticalInformationSequence": [item]}


def test_lps_becomes_ras():
    slices = dicom_slices(VOLUME, ImageOrientationPatient=[1, 0, 0, 0, 1, 0], PixelSpacing=[4, 5])
    for index, plane in enumerate(slices):
        plane.ImagePositionPatient = [10, 20, 30 + 6 * index]
    expected = [[-5, 0, 0, -10], [0, -4, 0, -20], [0, 0, 6, 30], [0, 0, 0, 1]]
    np.testing.assert_allclose(decode(dicom_zip(slices)).volume.affine, expected)


def test_a_tilted_gantry_keeps_its_shear():
    affine = VOLUME.affine.copy()
    affine[1, 2] = 0.8
    sheared = Volume(VOLUME.data, affine)
    assert_same(decode(forms.dicom(sheared)).volume, sheared)


def test_a_tiny_slope_and_an_intercept_are_applied():
    tiny = Volume(VOLUME.data * np.float32(1e-9), VOLUME.affine)
    assert_same(decode(forms.dicom(tiny)).volume, tiny)
    shifted = decode(forms.dicom(VOLUME, RescaleIntercept=3)).volume
    assert_same(shifted, Volume(VOLUME.data + 3, VOLUME.affine))


def test_the_sign_is_taken_from_the_highest_stored_bit():
    stored = np.full(120, 0x0FFF, "<u2").tobytes()
    payload = forms.dicom(VOLUME, BitsStored=12, HighBit=11, RescaleSlope=1, PixelData=stored)
    assert np.all(decode(payload).volume.data == -1)


@pytest.mark.parametrize("name", ["RLE", "jpeg_ls_lossless", "jp2klossless", "bigendian"])
def test_pixels_from_other_encoders_are_read(name):
    """pydicom ships one slice, encoded in each of these ways by DCMTK and GDCM."""
    samples = Path(pydicom.__file__).parent / "data" / "test_files"
    files = {}
    for height in (0, 3):
        plane = pydicom.dcmread(samples / f"MR_small_{name}.dcm")
        plane.Modality, plane.ImagePositionPatient = "PT", [0, 0, height]
        plane.save_as(buffer := io.BytesIO())
        files[str(height)] = buffer.getvalue()
    expected = pydicom.dcmread(samples / "MR_small.dcm").pixel_array
    np.testing.assert_array_equal(decode(forms.zipped(files)).volume.data[:, :, 0].T, expected)


def test_files_without_a_preamble_and_gzipped_files_are_read():
    files = {}
    for index, plane in enumerate(dicom_slices(VOLUME)):
        pydicom.dcmwrite(bare := io.BytesIO(), plane, implicit_vr=True)
        files[f"{index}"] = bare.getvalue() if index % 2 else gzip.compress(forms.dicom_file(plane))
    assert_same(decode(forms.zipped(files)).volume, VOLUME)


def test_sequences_of_undefined_length_are_read():
    image = forms.enhanced(dicom_slices(VOLUME))
    for element in image.iterall():
        element.is_undefined_length = element.VR == "SQ"
    assert_same(decode(forms.dicom_file(image, uid.ImplicitVRLittleEndian)).volume, VOLUME)


def test_an_enhanced_file_may_scale_by_its_real_world_mapping():
    image = forms.enhanced(dicom_slices(VOLUME))
    for frame in image.PerFrameFunctionalGroupsSequence:
        rescale = frame.PixelValueTransformationSequence[0]
        mapping = dataset(RealWorldValueSlope=float(rescale.RescaleSlope))
        frame.RealWorldValueMappingSequence, rescale.RescaleSlope = [mapping], 1
    assert_same(decode(forms.dicom_file(image)).volume, VOLUME)


def test_files_sent_twice_count_once():
    assert_same(decode(dicom_zip(dicom_slices(VOLUME) * 2)).volume, VOLUME)


def test_dicom_is_read_before_a_nifti_beside_it():
    files = forms.dicom_files(dicom_slices(VOLUME)) | {"mask.nii": forms.nifti(OTHER)}
    scan = decode(forms.zipped(files))
    assert_same(scan.volume, VOLUME)
    assert "NIfTI" in scan.assumptions[-1]


@pytest.mark.parametrize(
    "tags",
    [
        {"CorrectedImage": ["DECY"]},
        {"CorrectedImage": ["DECY"], "SeriesInstanceUID": f"1.2.3.{forms.STUDY_DATE}.3"},
        {"CorrectedImage": None, "SeriesDescription": "Brain_NAC"},
    ],
)
def test_the_corrected_series_is_read_and_the_scan_says_so(tags):
    scan = decode(dicom_zip(dicom_slices(OTHER, 1, **tags) + dicom_slices(VOLUME)))
    assert_same(scan.volume, VOLUME)
    assert scan.assumptions == (
        "Read PET series 3 (7 slices of 12×10, attenuation-corrected).",
        "Left out 1 PET series as not attenuation-corrected.",
    )


@pytest.mark.parametrize(
    "tags",
    [
        {"SeriesType": ["STATIC", "REPROJECTION"]},
        {"ImageType": ["DERIVED", "SECONDARY", "MIP"]},
        {"CountsSource": "TRANSMISSION"},
        {"SamplesPerPixel": 3},
        labelled("FDOPA"),
    ],
)
def test_a_series_that_cannot_be_meant_is_passed_over(tags):
    payload = dicom_zip(dicom_slices(OTHER, 1, **tags) + dicom_slices(VOLUME))
    assert_same(decode(payload).volume, VOLUME)


def test_uncorrected_pet_is_refused_even_when_asked_for():
    uncorrected = dicom_slices(VOLUME, 1, CorrectedImage=["DECY"])
    refused(dicom_zip(uncorrected), Reason.NOT_ATTENUATION_CORRECTED)
    refused(forms.dicom_file(forms.enhanced(uncorrected)), Reason.NOT_ATTENUATION_CORRECTED)
    both = dicom_zip(uncorrected + dicom_slices(VOLUME))
    refused(both, Reason.NOT_ATTENUATION_CORRECTED, Choices(series="1"))


def test_two_fit_series_are_listed_and_either_can_be_picked():
    payload = dicom_zip(dicom_slices(OTHER) + dicom_slices(VOLUME, 4))
    for reason, request in (Reason.AMBIGUOUS_SERIES, None), (Reason.SERIES_NOT_FOUND, "Quixote"):
        message = refused(payload, reason, Choices(series=request))
        assert all(part in message for part in ("series 3 (7 slices", "series 4 (7", "--series"))
    for request in "4", f"1.2.3.{forms.STUDY_DATE}.4", "quixote^alonso BRAIN 4":
        assert_same(decode(payload, Choices(series=request)).volume, VOLUME)
    assert_same(decode(payload, Choices(series="3")).volume, OTHER)


@pytest.mark.parametrize("number", [None, 7])
def test_series_without_numbers_of_their_own_can_be_picked_by_place(number):
    slices = dicom_slices(OTHER, SeriesNumber=number) + dicom_slices(VOLUME, 4, SeriesNumber=number)
    assert "series #2" in refused(dicom_zip(slices), Reason.AMBIGUOUS_SERIES)
    assert_same(decode(dicom_zip(slices), Choices(series="#2")).volume, VOLUME)


@pytest.mark.parametrize("tags", [{"PatientID": "other"}, {"PatientName": "Panza^Sancho"}])
def test_two_patients_are_refused_whatever_is_picked(tags):
    for stranger in dicom_slices(OTHER, 4, **tags), forms.ct_slices(OTHER, **tags):
        payload = dicom_zip(dicom_slices(VOLUME) + stranger)
        refused(payload, Reason.MULTIPLE_PATIENTS, Choices(series="3"))


def test_one_name_written_two_ways_is_one_patient():
    ct = forms.ct_slices(OTHER, PatientName="QUIXOTE^ALONSO^^^", PatientID="")
    assert_same(decode(dicom_zip(dicom_slices(VOLUME) + ct)).volume, VOLUME)


@pytest.mark.parametrize("modality", ["CT", "MR"])
def test_another_modality_is_refused_by_name(modality):
    assert modality in refused(forms.dicom(VOLUME, Modality=modality), Reason.NOT_PET)


@pytest.mark.parametrize(
    ("tags", "tracer", "named"),
    [
        (labelled("18F-Fluorodopa for Quixote"), Tracer.FDG, "FDOPA"),
        (labelled("[11C]CFT"), Tracer.FDG, "--tracer cft"),
        (labelled("FP-CIT"), Tracer.FDG, "dopaminergic"),
        (labelled("Florbetapir F^18^"), Tracer.FDG, "amyloid"),
        (labelled(nuclide="^11^Carbon"), Tracer.FDG, "carbon-11"),
        (labelled("FDG -- fluorodeoxyglucose"), Tracer.CFT, "--tracer fdg"),
    ],
)
def test_a_tracer_tag_that_contradicts_the_caller_is_refused(tags, tracer, named):
    payload = forms.dicom(VOLUME, **tags)
    assert named in refused(payload, Reason.WRONG_TRACER, Choices(tracer=tracer))


@pytest.mark.parametrize("is_undefined_length", [False, True])
def test_each_series_has_its_own_tracer(is_undefined_length):
    other = dicom_slices(OTHER, 1, **labelled("18F-FDOPA"))
    slices = other + dicom_slices(VOLUME, 2, **labelled("18F-FDG"))
    for plane in slices:
        plane["RadiopharmaceuticalInformationSequence"].is_undefined_length = is_undefined_length
    scan = decode(dicom_zip(slices))
    assert_same(scan.volume, VOLUME)
    assert "Left out 1 PET series as of another tracer." in scan.assumptions


@pytest.mark.parametrize(
    ("tags", "tracer"),
    [
        (labelled("Solution", "^18^Fluorine"), Tracer.FDG),
        (labelled("2-deoxy-2-[18F]fluoro-D-glucose", "C-111A1"), Tracer.FDG),
        (labelled(nuclide="^11^Carbon"), Tracer.CFT),
        ({"RadiopharmaceuticalInformationSequence": None, "CorrectedImage": None}, Tracer.FDG),
        ({"BodyPartExamined": "CHEST"}, Tracer.FDG),
    ],
)
def test_tags_that_prove_nothing_do_not_refuse(tags, tracer):
    assert_same(decode(forms.dicom(VOLUME, **tags), Choices(tracer=tracer)).volume, VOLUME)


@pytest.mark.parametrize(
    ("kept", "declared"),
    [([0, 1, 2, 4, 5, 6], None), ([0, 1, 3], None), ([0, 1, 2, 3], 7), ([0, 2, 4, 6], 7)],
)
def test_missing_slices_are_refused(kept, declared):
    slices = dicom_slices(VOLUME, NumberOfSlices=declared)
    refused(dicom_zip([slices[index] for index in kept]), Reason.MISSING_SLICES)


@pytest.mark.parametrize("missing", [1, 7])
def test_a_half_sent_dynamic_series_is_refused(missing):
    slices = forms.dynamic_slices([VOLUME] * 3, [60] * 3)
    refused(dicom_zip(slices[:-missing]), Reason.MISSING_SLICES)


def test_one_slice_is_refused():
    refused(forms.dicom_file(dicom_slices(VOLUME)[0]), Reason.NOT_A_VOLUME)


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_truncated_slice_is_refused(syntax):
    files = forms.dicom_files(dicom_slices(VOLUME), syntax)
    name = next(iter(files))
    for cut in 20, 300:
        refused(forms.zipped(files | {name: files[name][:-cut]}), Reason.CORRUPT_FILE)


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_pixels_of_another_size_than_declared_are_refused(syntax):
    ten_rows, five_rows = (b"\x28\0\x10\0US\2\0" + bytes([rows, 0]) for rows in (10, 5))
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        payload = forms.dicom(VOLUME, syntax, Rows=5)
    else:
        files = forms.dicom_files(dicom_slices(VOLUME), syntax)
        payload = forms.zipped({k: v.replace(ten_rows, five_rows) for k, v in files.items()})
    refused(payload, Reason.CORRUPT_FILE)


@pytest.mark.parametrize(
    "change",
    [
        {"ImagePositionPatient": None},
        {"ImagePositionPatient": [31, -14, -242]},
        {"ImagePositionPatient": [41, -14, -241]},
        {"ImageOrientationPatient": [0, 1, 0, 1, 0, 0]},
        {"PixelSpacing": [3, 3]},
    ],
)
def test_a_slice_out_of_line_is_refused(change):
    slices = dicom_slices(VOLUME)
    slices[3] = dicom_slices(VOLUME, **change)[3]
    refused(dicom_zip(slices), Reason.BAD_GEOMETRY)


def test_two_reconstructions_in_one_series_are_not_mixed():
    refused(dicom_zip(dicom_slices(VOLUME) + dicom_slices(OTHER)), Reason.BAD_GEOMETRY)


def test_no_warning_or_log_line_quotes_a_tag(caplog, capfd):
    files = forms.dicom_files(dicom_slices(VOLUME, SpecificCharacterSet="ISO_IR 192"))
    payload = forms.zipped(
        {
            name: data.replace(b"ISO_IR 192", b"Quixote   ").replace(b"brain", b"\xff\x1brai")
            for name, data in files.items()
        }
    )
    with warnings.catch_warnings(record=True) as caught, caplog.at_level(logging.DEBUG):
        warnings.simplefilter("always")
        assert_same(decode(payload).volume, VOLUME)
    assert not caught
    assert_anonymous("".join(capfd.readouterr()))
    assert not logging.getLogger("pydicom").propagate
