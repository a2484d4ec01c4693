"""The reference models, through the whole pipeline."""

import hashlib

import numpy as np
import pytest

from parkpet.imaging.decoding import decode
from parkpet.imaging.nifti_writer import to_nifti
from parkpet.imaging.refusal import Reason, Refusal
from parkpet.imaging.smoothing import smooth
from parkpet.imaging.volume import Volume, scaling, transform
from parkpet.training.phantom.disease import Condition
from parkpet.training.phantom.simulate import encode
from parkpet.v1 import reader_pb2 as pb
from tests import scans
from tests.forms import FORMS


def test_a_reading_says_what_made_it(reader, msa_scan):
    payload = encode(msa_scan)
    response = reader.read(payload, request_id="abc")
    reading = response.reading
    assert (reading.outcome, reading.pattern) == (pb.OUTCOME_CLASSIFIED, pb.PATTERN_MSA)
    assert len(reading.members) == 6
    assert reading.indices.msa == pytest.approx(np.mean([m.msa for m in reading.members]))
    assert (reading.request_id, reading.input_sha256) == (
        "abc",
        hashlib.sha256(payload).hexdigest(),
    )
    assert reading.model.training_data == pb.TRAINING_DATA_SYNTHETIC
    assert reading.simulated_scan
    assert not response.HasField("maps")


def test_a_closed_gate_withholds_the_indices_but_not_the_residual(reader):
    response = reader.read(encode(scans.subject(Condition.ALZHEIMER).scan()))
    reading = response.reading
    assert (reading.outcome, reading.pattern) == (pb.OUTCOME_NO_PATTERN, pb.PATTERN_UNSPECIFIED)
    assert not reading.HasField("indices")
    assert not reading.members
    assert "dmi" not in response.stage_seconds
    assert reading.anomaly.lma < -0.1


_MEDIAL_TEMPORAL = pytest.mark.xfail(
    reason="At the medial temporal rim, the reference models show only half of a lesion.",
    raises=AssertionError,
    strict=True,
)


@pytest.mark.parametrize("number", [0, pytest.param(1, marks=_MEDIAL_TEMPORAL), 2, 3])
@pytest.mark.parametrize("side", [-1, 1], ids=["left", "right"])
def test_a_planted_lesion_keeps_most_of_its_depth_on_its_own_side(reader, side, number):
    (centre,) = scans.grey_matter_points(np.random.default_rng(number), 1, least_x_mm=16)
    centre[0] = side * abs(centre[0])
    subject = scans.subject(number=number)
    pair = (subject.scan(planted=scans.lesion(centre)), subject.scan())
    response, without = (reader.read(encode(scan), maps=True) for scan in pair)
    assert scans.lesion_depths(response, without, centre)[0] >= 0.6
    assert np.linalg.norm(scans.lowest_point_mm(response) - centre) < 14


def test_the_synthetic_cft_has_a_healthy_striatum(reader, msa_scan):
    cft = decode(reader.read(encode(msa_scan), maps=True).maps.synthetic_cft).volume
    putamina = np.array([[-26.0, 26], [0, 0], [2, 2]])
    assert (cft.sample(putamina) > 3).all()


@pytest.mark.parametrize("name", scans.REAL_TEMPLATES)
@pytest.mark.parametrize(
    "pose", [lambda scan: scan, scans.on_scanner_grid], ids=["as is", "tilted"]
)
@pytest.mark.parametrize(
    ("planted", "expected"),
    [
        (None, pb.PATTERN_UNSPECIFIED),
        ("MSA-P", pb.PATTERN_MSA),
        ("MSA-C", pb.PATTERN_MSA),
        ("PSP", pb.PATTERN_PSP),
    ],
)
def test_real_templates_show_the_planted_pattern_or_none(
    reader, real_data, name, pose, planted, expected
):
    scan = scans.real_template(real_data, name)
    if planted:
        scan = scans.planted(scan, scans.pattern(planted))
    assert reader.read(to_nifti(pose(scan))).reading.pattern == expected


def test_a_header_and_image_pair_reads_as_its_nifti(reader, real_data):
    folder = real_data / "fdg/della-rosa"
    pair, single = (
        reader.read(folder / f).reading for f in ("template-spm99.hdr", "template.nii.gz")
    )
    assert scans.numbers(pair) == pytest.approx(scans.numbers(single), abs=1e-3)


def test_a_dicom_series_with_few_tags_is_read(reader, real_data):
    reading = reader.read(real_data / "fdg/brainweb-dicom.zip").reading
    assert reading.quality.template_match > 0.95
    assert "258 slices" in reading.quality.assumptions[0]


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("not-fdg-brain/sarcoma-ct-dicom", Reason.NOT_PET),
        ("not-fdg-brain/sarcoma-pet-dicom", Reason.NO_BRAIN_FOUND),
        ("not-fdg-brain/sarcoma-pet.nii.gz", Reason.NO_BRAIN_FOUND),
        ("nifti-forms/t1-stored-lr.nii.gz", Reason.NO_BRAIN_FOUND),
        ("nifti-forms/t1-stored-rl.nii.gz", Reason.NO_BRAIN_FOUND),
        ("nifti-forms/t1-nifti2.nii.gz", Reason.NO_BRAIN_FOUND),
        ("nifti-forms/big-endian.nii.gz", Reason.NO_BRAIN_FOUND),
        ("nifti-forms/little-endian.nii.gz", Reason.NO_BRAIN_FOUND),
        ("nifti-forms/with-extension.nii.gz", Reason.NOT_PET),
        ("nifti-forms/five-dimensions.nii.gz", Reason.NOT_A_VOLUME),
        ("nifti-forms/not-nifti.nii", Reason.UNKNOWN_FORMAT),
    ],
)
def test_real_images_that_are_not_brain_fdg_are_refused(reader, real_data, path, reason):
    with pytest.raises(Refusal) as caught:
        reader.read(real_data / path)
    assert caught.value.reason is reason


def mni_points(scan):
    return transform(np.linalg.inv(scans.subject().scanner.pose), scan.grid.points())


def outside_brain(scan):
    return np.nan_to_num(smooth(scan, 14.0).data) < 1500


def with_hot_tongue(scan):
    distance = np.linalg.norm(mni_points(scan) - np.reshape((0, 45, -85), (3, 1, 1, 1)), axis=0)
    return Volume(scan.data + np.float32(60_000) * (distance < 18), scan.affine)


def padded(scan, value):
    data = np.pad(scan.data, ((61, 40), (33, 70), (90, 7)), constant_values=value)
    return Volume(data, scan.affine @ scaling(shift=(-61, -33, -90)))


CHANGES = {
    "far from the origin": lambda scan: scan.moved(scaling(shift=(5000, -3000, 800))),
    "tilted": lambda scan: scans.on_scanner_grid(scan, (12, 5, -8)),
    "padded with zeros": lambda scan: padded(scan, 0),
    "padded with nan": lambda scan: padded(scan, np.nan),
    "hot tongue": with_hot_tongue,
    "nan outside the head": lambda scan: Volume(
        np.where(outside_brain(scan), np.float32(np.nan), scan.data), scan.affine
    ),
    "no negative values": lambda scan: Volume(np.maximum(scan.data, 0), scan.affine),
    "tiny units": lambda scan: Volume(scan.data * np.float32(1e-12), scan.affine),
    "huge units": lambda scan: Volume(scan.data * np.float32(1e20), scan.affine),
}
VARIANTS = FORMS | {name: lambda scan, f=f: to_nifti(f(scan)) for name, f in CHANGES.items()}


@pytest.fixture(scope="module")
def plain_reading(reader, msa_scan):
    return reader.read(to_nifti(msa_scan)).reading


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_form_of_one_scan_reads_the_same(reader, msa_scan, plain_reading, variant):
    response = reader.read(VARIANTS[variant](msa_scan), maps=True)
    reading = response.reading
    assert (reading.outcome, reading.pattern) == (plain_reading.outcome, plain_reading.pattern)
    assert scans.numbers(reading) == pytest.approx(scans.numbers(plain_reading), abs=0.02)
    assert np.linalg.norm(scans.lowest_point_mm(response) - (-28, -6, 3)) < 14


def test_a_scan_normalised_smoothed_and_stripped_by_spm_is_read(reader, msa_scan):
    box = scans.SPM_BOX
    normalised = msa_scan.moved(np.linalg.inv(scans.subject().scanner.pose)).resampled(box)
    smoothed = smooth(normalised, 10.0)
    brain = Volume(scans.anatomy().brain, scans.GRID.affine).resampled(box).data > 0.3
    stripped = Volume(np.where(brain, smoothed.data, np.float32(np.nan)), box.affine)
    assert reader.read(to_nifti(stripped)).reading.pattern == pb.PATTERN_MSA
