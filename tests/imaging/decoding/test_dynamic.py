import json

import nibabel as nib
import numpy as np
import pytest

from parkpet.imaging.decoding import decode
from parkpet.imaging.registration import motion
from parkpet.imaging.volume import Grid, Volume
from tests import forms
from tests.imaging.decoding.samples import assert_same, lopsided

FRAMES = [lopsided(seed=seed) for seed in range(3)]
DURATIONS_S = [60, 300, 120]
SIDECAR = json.dumps({"FrameDuration": DURATIONS_S}).encode()


@pytest.fixture
def still(monkeypatch):
    """Noise cannot be aligned, and the weights are tested apart from the alignment."""
    monkeypatch.setattr(motion, "realign", lambda frame, reference: frame)


def mean(weights=None):
    return Volume(np.average([f.data for f in FRAMES], axis=0, weights=weights), FRAMES[0].affine)


@pytest.mark.usefixtures("still")
@pytest.mark.parametrize(
    "save",
    [
        forms.dicom_zip,
        lambda slices: forms.dicom_file(forms.enhanced(slices)),
        lambda _: forms.zipped({"a.nii": forms.nifti_dynamic(FRAMES), "a.json": SIDECAR}),
    ],
)
def test_frames_are_weighted_by_duration(save):
    scan = decode(save(forms.dynamic_slices(FRAMES, DURATIONS_S)))
    assert_same(scan.volume, mean(DURATIONS_S))
    assert scan.assumptions[-1] == "3 frames were aligned and averaged, weighted by duration."


@pytest.mark.usefixtures("still")
def test_frames_without_durations_count_equally():
    scan = decode(forms.nifti_dynamic(FRAMES))
    assert_same(scan.volume, mean())
    assert "equally" in scan.assumptions[-1]


@pytest.mark.usefixtures("still")
def test_a_voxel_is_averaged_over_the_frames_that_measured_it():
    first, second = lopsided(), lopsided(seed=1)
    first.data[:2] = second.data[0] = np.nan
    data = decode(forms.nifti_dynamic([first, second])).volume.data
    assert np.isnan(data[0]).all()
    np.testing.assert_allclose(data[1], second.data[1])


def head(shift_mm):
    grid = Grid((48, 56, 44), nib.affines.from_matvec(4 * np.eye(3), [-94, -110, -86]))
    points = grid.points().T - shift_mm
    brain = 1 / (1 + np.exp(12 * (np.linalg.norm(points / (62, 78, 55), axis=-1) - 1)))
    spots = sum(
        np.exp(-((points - centre) ** 2).sum(axis=-1) / 150)
        for centre in [(-25, 10, 0), (20, -40, 15), (5, 45, -20)]
    )
    return Volume((brain + spots).T.astype(np.float32), grid.affine)


def test_a_head_that_moved_between_frames_is_not_blurred():
    early, late = head((7, -5, 4)), head((0, 0, 0))
    data = decode(forms.nifti_dynamic([early, late])).volume.data
    unaligned = np.abs((early.data + late.data) / 2 - late.data).max()
    assert np.abs(data - late.data).max() < unaligned / 4
