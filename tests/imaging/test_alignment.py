import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from parkpet.imaging.alignment import align
from parkpet.imaging.anatomy import GRID, anatomy
from parkpet.imaging.inputs import brain_mask, prepare, prepare_each
from parkpet.imaging.nifti_writer import to_nifti
from parkpet.imaging.regions import Region
from parkpet.imaging.smoothing import smooth
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Volume, scaling, transform
from parkpet.method.presets import FAST, PAPER
from parkpet.training.phantom.disease import Condition, Disease
from parkpet.training.phantom.subject import Subject
from tests import scans

SPEC = FAST.metaad.input


def error_mm(subject, aligned, motion=None):
    brain = brain_mask(SPEC)
    found = aligned.transform.on(SPEC.grid)[:, brain]
    found = found if motion is None else transform(np.linalg.inv(motion), found)
    return np.linalg.norm(subject.to_mni(found) - SPEC.grid.points()[:, brain], axis=0).mean()


@pytest.mark.parametrize("number", range(12))
def test_random_phantoms_land_within_a_voxel_of_the_truth(number):
    subject = Subject.draw(scans.SEED, number)
    assert error_mm(subject, align(subject.scan(), Tracer.FDG)) < 2.5


@pytest.mark.parametrize("condition", [Condition.HEALTHY, Condition.IPD])
def test_cft_registers_with_or_without_its_putamen(condition):
    subject = scans.subject(condition)
    assert error_mm(subject, align(subject.scan(Tracer.CFT), Tracer.CFT)) < 3.5


@pytest.mark.parametrize("size", [0.72, 1.15])
@pytest.mark.parametrize(
    "degrees", [(30, 0, 0), (-30, 0, 0), (0, 30, 0), (0, 0, -30), (18, 18, 18)]
)
def test_any_size_of_head_registers_at_a_steep_tilt(size, degrees):
    subject = scans.subject()
    motion = scaling(shift=(900, -400, 1500))
    tilt = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    motion[:3, :3] = size * tilt @ np.linalg.inv(subject.scanner.pose[:3, :3])
    scan = subject.scan().moved(motion)
    corners = scan.grid.points()[:, ::111, ::111, ::83].reshape(3, -1)
    shape = tuple(np.ceil(np.ptp(corners, axis=1) / 2.5).astype(int))
    upright = scan.resampled(Volume(np.empty(shape), scaling(2.5, corners.min(axis=1))).grid, 0)
    assert error_mm(subject, align(upright, Tracer.FDG), motion) < 2.5


def test_the_brain_is_found_above_a_body_with_hotter_organs():
    subject = scans.subject()
    head = subject.scan()
    data = np.pad(head.data, ((50, 50), (0, 0), (220, 0)))
    x, y, z = np.ogrid[-106:106, -56:56, 0 : data.shape[2]]
    data += 2500 * (((x / 95) ** 2 + (y / 50) ** 2 < 1) & (z < 200))
    data += 2500 * ((x**2 + y**2 < 26**2) & (z >= 200) & (z < 220))
    data += 25_000 * ((x - 15) ** 2 + y**2 + (z - 140) ** 2 < 20**2)
    data += 200_000 * (x**2 + y**2 + (z - 25) ** 2 < 17**2)
    body = Volume(data, head.affine @ scaling(shift=(-50, 0, -220)))
    assert error_mm(subject, align(body, Tracer.FDG)) < 2.5


@pytest.mark.parametrize("condition", [c for c in Condition if c is not Condition.HEALTHY])
def test_severe_disease_is_registered_and_not_refused(condition):
    subject = replace(scans.subject(), disease=Disease(condition, 2.5, 0.3, 0.4))
    assert error_mm(subject, align(subject.scan(), Tracer.FDG)) < 2.5


def test_an_infarct_of_most_of_a_hemisphere_is_not_refused():
    subject = scans.subject()
    scan = subject.scan(planted=1 - 0.8 * scans.ellipsoid((-45, -15, 15), (30, 60, 40)))
    assert error_mm(subject, align(scan, Tracer.FDG)) < 3.5


@pytest.mark.parametrize("fwhm_mm", [3.0, 6.0, 10.0, 16.0])
def test_resolution_is_estimated(fwhm_mm):
    scan = scans.subject(fwhm_mm=fwhm_mm, noise=0.02).scan()
    assert align(scan, Tracer.FDG).quality.fwhm_mm == pytest.approx(fwhm_mm, abs=2.0)


def test_only_the_missing_smoothing_is_added():
    sharp = scans.subject(fwhm_mm=4.0).scan()
    first, second = (prepare(align(s, Tracer.FDG), SPEC).data for s in (sharp, smooth(sharp, 7.0)))
    assert np.abs(first - second)[brain_mask(SPEC)].mean() < 0.012


@pytest.mark.parametrize("fwhm_mm", [4.0, 9.5])
def test_models_prepared_together_get_what_each_gets_alone(fwhm_mm):
    aligned = align(scans.subject(fwhm_mm=fwhm_mm).scan(), Tracer.FDG)
    shifted = SPEC.model_copy(update={"origin_mm": (-76, -110, -70)})
    specs = [FAST.classifiers.input, SPEC, shifted, PAPER.metaad.input]
    for spec, together in zip(specs, prepare_each(aligned, specs), strict=True):
        np.testing.assert_array_equal(together.data, prepare(aligned, spec).data)


def test_slow_libraries_load_only_when_needed():
    script = """
import sys
from parkpet.imaging import alignment, decoding, inputs, nifti_writer, tracer
assert "nibabel" not in sys.modules and "scipy" not in sys.modules
alignment.align(decoding.decode(sys.stdin.buffer.read()).volume, tracer.Tracer.FDG)
assert not {"scipy.linalg", "scipy.ndimage", "scipy.spatial"} & set(sys.modules)
"""
    subprocess.run(
        [sys.executable, "-c", script], input=to_nifti(scans.subject().scan()), check=True
    )


def test_what_is_out_of_view_is_neither_low_nor_scored():
    whole = scans.subject().scan()
    aligned = align(whole, Tracer.FDG)
    height_mm = transform(np.linalg.inv(aligned.transform.affine), whole.grid.points())[2]
    clipped = align(Volume(whole.data * (height_mm > -50), whole.affine), Tracer.FDG)
    before, after = prepare(aligned, SPEC), prepare(clipped, SPEC)
    lost = brain_mask(SPEC) & (SPEC.grid.points()[2] < -54)
    assert not after.seen[lost].any()
    assert after.data[lost].mean() == pytest.approx(before.data[lost].mean(), rel=0.15)
    assert 0.7 < clipped.quality.coverage[Region.CEREBELLUM] < 0.97


def test_each_intensity_scale_is_as_its_name_says(msa_scan):
    aligned = align(msa_scan, Tracer.FDG)
    specs = (FAST.metaad.input, PAPER.classifiers.input, PAPER.metaad.input)
    mean, z_score, min_max = (prepare(aligned, spec).data for spec in specs)
    assert mean[brain_mask(specs[0])].mean() == pytest.approx(1)
    assert z_score[brain_mask(specs[1])].mean() == pytest.approx(0, abs=1e-4)
    assert z_score[brain_mask(specs[1])].std() == pytest.approx(1)
    assert (min_max.min(), min_max.max()) == pytest.approx((-1, 1), abs=0.1)


@pytest.mark.parametrize(
    ("region", "mni_mm"),
    [
        (Region.POSTERIOR_PUTAMEN, (-29, -9, 3)),
        (Region.CAUDATE, (13, 13, 9)),
        (Region.THALAMUS, (-11, -19, 7)),
        (Region.PONS, (1, -27, -33)),
        (Region.CEREBELLUM, (31, -67, -33)),
    ],
)
def test_the_atlas_names_textbook_coordinates(region, mni_mm):
    inside = Volume(anatomy().within(region).astype(float), GRID.affine)
    assert inside.sample(np.reshape(mni_mm, (3, 1))) == 1
