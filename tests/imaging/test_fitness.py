import numpy as np
import pytest
from scipy import ndimage

from parkpet.imaging.alignment import align
from parkpet.imaging.anatomy import GRID, anatomy
from parkpet.imaging.refusal import Reason, Refusal
from parkpet.imaging.smoothing import smooth
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Volume, scaling, transform
from parkpet.training.phantom.disease import Condition
from tests import scans


@pytest.fixture(scope="module")
def scan():
    return scans.subject().scan()


def refusal(volume, tracer=Tracer.FDG):
    with pytest.raises(Refusal) as caught:
        align(volume, tracer)
    return caught.value


def mni_points(scan):
    return transform(np.linalg.inv(scans.subject().scanner.pose), scan.grid.points())


def imaged(grey, white, fluid, scalp):
    head = anatomy()
    tissue = head.grey * grey + head.white * white + head.scalp * scalp
    tissue += np.maximum(head.brain - head.grey - head.white, 0) * fluid
    return scans.subject(fwhm_mm=3.0).scanner.image(tissue, np.random.default_rng(0))


@pytest.mark.parametrize("value", [0.0, np.nan, np.inf, 7.0, -3.0])
def test_a_blank_image_is_empty(value):
    blank = Volume(np.full((64, 64, 64), value, np.float32), scaling(3.0))
    assert refusal(blank).reason is Reason.EMPTY_IMAGE


def test_noise_is_no_brain():
    noise = np.random.default_rng(0).random((90, 90, 70), np.float32)
    assert refusal(Volume(noise, scaling(2.5))).reason is Reason.NO_BRAIN_FOUND


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_voxel_that_overflows_the_fit_is_refused(scan):
    distance = np.linalg.norm(mni_points(scan), axis=0)
    data = np.where(distance == distance.min(), np.float32(-1e30), scan.data)
    assert refusal(Volume(data, scan.affine)).reason is Reason.NO_BRAIN_FOUND


def test_ct_is_told_by_its_values():
    head = anatomy()
    hounsfield = 1030 * np.minimum(head.brain + head.scalp, 1) - 1000
    assert refusal(Volume(hounsfield, GRID.affine)).reason is Reason.NOT_PET


@pytest.mark.parametrize(
    "tissues",
    [(0.6, 1.0, 0.1, 0.0), (0.55, 0.4, 1.0, 0.5), (0.6, 0.48, 0.1, 0.6), (1.0, 1.0, 1.0, 0.0)],
    ids=["stripped T1", "T2", "FLAIR", "a mask"],
)
def test_a_brain_without_fdg_contrast_is_not_pet(tissues):
    assert refusal(imaged(*tissues)).reason is Reason.NOT_PET


@pytest.mark.parametrize("condition", [Condition.HEALTHY, Condition.IPD])
def test_a_dopamine_scan_sent_as_fdg_is_the_wrong_tracer(condition):
    assert refusal(scans.subject(condition).scan(Tracer.CFT)).reason is Reason.WRONG_TRACER


def test_fdg_sent_as_cft_is_the_wrong_tracer(scan):
    assert refusal(scan, Tracer.CFT).reason is Reason.WRONG_TRACER


@pytest.mark.parametrize("name", scans.REAL_TEMPLATES)
def test_a_real_brain_without_attenuation_correction_is_refused(real_data, name):
    """Attenuated here by the chords of an ellipsoid of water, with no use of the product's map."""
    real = scans.real_template(real_data, name)
    affine = align(real, Tracer.FDG).transform.affine
    radii = np.reshape((78, 98, 88), (3, 1, 1, 1))
    centred = transform(np.linalg.inv(affine), real.grid.points())
    point = (centred - np.reshape((0, -17, 0), (3, 1, 1, 1))) / radii
    survivors = []
    for angle in np.linspace(0, np.pi, 8, endpoint=False):
        ray = np.reshape((np.cos(angle), np.sin(angle), 0), (3, 1, 1, 1)) / radii
        a, b, c = (ray**2).sum(), (ray * point).sum(axis=0), (point**2).sum(axis=0) - 1
        survivors.append(np.exp(-0.0096 * 2 * np.sqrt(np.maximum(b**2 - a * c, 0)) / a))
    uncorrected = Volume(real.data * np.mean(survivors, axis=0), real.affine)
    assert refusal(uncorrected).reason is Reason.NOT_ATTENUATION_CORRECTED


@pytest.mark.parametrize("padding", [0.0, np.nan])
@pytest.mark.parametrize(("axis", "least_mm"), [(2, -30), (0, -35)], ids=["cerebellum", "side"])
def test_a_brain_partly_out_of_view_is_incomplete(scan, axis, least_mm, padding):
    clipped = np.where(mni_points(scan)[axis] > least_mm, scan.data, np.float32(padding))
    found = refusal(Volume(clipped, scan.affine))
    assert found.reason is Reason.INCOMPLETE_COVERAGE
    assert "% needed" in found.message


@pytest.mark.parametrize(
    "blend",
    [
        lambda data: ndimage.shift(data, 0.4, order=3),
        lambda data: ndimage.gaussian_filter(data, 1.5),
    ],
    ids=["splines", "smoothing"],
)
def test_padding_that_is_no_longer_exactly_zero_is_still_out_of_view(scan, blend):
    clipped = blend(scan.data * (mni_points(scan)[2] > -32))
    assert refusal(Volume(clipped, scan.affine)).reason is Reason.INCOMPLETE_COVERAGE


def test_an_absurdly_hot_voxel_is_refused(scan):
    data = scan.data.copy()
    data[50, 50, 50] = 1e8
    assert refusal(Volume(data, scan.affine)).reason is Reason.IMPLAUSIBLE_VALUES


@pytest.mark.parametrize("padding", [0.0, np.nan])
def test_a_blank_slice_is_a_missing_slice(scan, padding):
    data = scan.data.copy()
    data[:, :, 50] = padding
    assert refusal(Volume(data, scan.affine)).reason is Reason.MISSING_SLICES


@pytest.mark.parametrize("blank", [0.0, np.nan])
def test_a_hole_is_refused_and_a_stray_voxel_is_not(scan, blank):
    distance = np.linalg.norm(mni_points(scan) - np.reshape((-26, 0, 2), (3, 1, 1, 1)), axis=0)
    with_hole = Volume(np.where(distance < 7, np.float32(blank), scan.data), scan.affine)
    assert refusal(with_hole).reason is Reason.MISSING_VOXELS
    stray = Volume(np.where(distance == distance.min(), blank, scan.data), scan.affine)
    assert align(stray, Tracer.FDG).quality.match > 0.95


@pytest.mark.parametrize("flips", [(-1, -1, 1), (1, -1, -1), (-1, 1, -1), (1, -1, 1), (1, 1, -1)])
def test_a_header_that_turns_the_head_around_is_refused(scan, flips):
    assert refusal(scan.moved(scaling(flips))).reason is Reason.NO_BRAIN_FOUND


@pytest.mark.parametrize("unit", [0.001, 0.1, 10, 1000])
def test_a_header_in_the_wrong_unit_is_refused(scan, unit):
    assert refusal(scan.moved(scaling(unit))).reason is Reason.BAD_GEOMETRY


def test_a_scan_smoothed_past_use_is_refused(scan):
    assert refusal(smooth(scan, 23.0)).reason is Reason.TOO_SMOOTH
