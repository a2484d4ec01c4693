import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from parkpet.imaging.field_of_view import binned, canonical, without_padding
from parkpet.imaging.nifti_writer import to_nifti
from parkpet.imaging.smoothing import block_means, smooth
from parkpet.imaging.volume import Volume, rotation, scaling, transform

SLOPE = np.array([0.3, -0.7, 1.1])


@st.composite
def ramps(draw):
    """A volume on any oblique, flipped grid, whose value is a linear function of position."""
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    affine = scaling(rng.uniform(0.8, 3, 3) * rng.choice([-1, 1], 3), rng.uniform(-200, 200, 3))
    affine[:3, :3] = Rotation.random(rng=rng).as_matrix() @ affine[:3, :3]
    grid = Volume(np.zeros(rng.integers(24, 32, 3)), affine).grid
    return Volume(np.tensordot(SLOPE, grid.points(), 1).astype(np.float32), affine)


@pytest.mark.parametrize(
    "change",
    [
        canonical,
        lambda volume: binned(volume, 5.0),
        lambda volume: smooth(volume, 3.0, spacing_mm=4.0),
        lambda volume: volume.cropped(volume.grid.points()[:, 5:20, 3:21, 7:19]),
    ],
    ids=["canonical", "binned", "smooth", "cropped"],
)
@given(ramps())
def test_voxels_keep_their_place_in_the_world(change, volume):
    middle = transform(volume.affine, np.array([[12.3], [11.6], [12.9]]))
    assert change(volume).sample(middle) == pytest.approx(SLOPE @ middle, abs=0.01)


@given(ramps())
def test_a_written_volume_opens_in_nibabel_as_it_was(tmp_path_factory, volume):
    path = tmp_path_factory.getbasetemp() / "written.nii.gz"
    path.write_bytes(to_nifti(volume))
    image = nib.load(path)
    np.testing.assert_array_equal(image.get_fdata(), volume.data)
    np.testing.assert_allclose(image.affine, volume.affine, atol=1e-4)


def test_a_rotation_matches_scipy():
    expected = Rotation.from_euler("xyz", (20, -35, 110), degrees=True).as_matrix()
    np.testing.assert_allclose(rotation((20, -35, 110))[:3, :3], expected, atol=1e-12)


def test_boxes_start_at_the_first_voxel_of_a_flipped_view():
    data = np.random.default_rng(0).random((11, 7, 9), np.float32).T[::-1, ::-1]
    expected = data[:8, :6, :9].reshape(2, 4, 3, 2, 3, 3).mean(axis=(1, 3, 5))
    np.testing.assert_allclose(block_means(data, (4, 2, 3)), expected, rtol=1e-6)


def test_smoothing_matches_scipy_away_from_the_border():
    data = np.random.default_rng(0).random((40, 30, 36), np.float32)
    spacing = np.array([1.0, 2.0, 1.5])
    expected = ndimage.gaussian_filter(data, 5 / 2.3548 / spacing)
    inner = (slice(10, -10),) * 3
    actual = smooth(Volume(data, scaling(spacing)), 5.0).data
    np.testing.assert_allclose(actual[inner], expected[inner], atol=1e-3)


def test_smoothing_does_not_mistake_the_unmeasured_for_zero():
    data = np.full((20, 20, 20), 3.0, np.float32)
    data[:8] = np.nan
    result = smooth(Volume(data, scaling(2.0)), 8.0).data
    assert np.isnan(result[:8]).all()
    np.testing.assert_allclose(result[8:], 3.0, rtol=1e-5)


def test_only_zeros_that_reach_the_border_are_padding():
    data = np.ones((20, 20, 20), np.float32)
    data[:4] = data[10, 10, 10] = 0
    data[15, 12, 9] = np.nan
    result, holes = without_padding(Volume(data, scaling()))
    assert np.isnan(result.data[:5]).all()
    assert result.data[10, 10, 10] == 0
    assert holes.T.tolist() == [[15, 12, 9]]
