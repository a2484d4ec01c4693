import numpy as np
import pytest
from scipy import ndimage

from parkpet.imaging.interpolation import CHUNK_POINTS, interpolate
from parkpet.imaging.volume import Grid, Volume, rotation, scaling

LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "a flipped view": lambda data: data[::-1].copy()[::-1],
}


@pytest.fixture
def data():
    values = np.random.default_rng(0).random((9, 14, 11), np.float32)
    values[values < 0.02] = np.nan
    return values


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_values_match_scipy_inside_outside_and_beside_nan(data, layout, dtype):
    indices = np.random.default_rng(1).uniform(-1, 14, (3, 2, CHUNK_POINTS + 7)).astype(dtype)
    expected = ndimage.map_coordinates(data, indices, order=1, cval=-5)
    np.testing.assert_allclose(interpolate(LAYOUTS[layout](data), indices, -5), expected, atol=1e-6)


@pytest.mark.parametrize("shape", [(4, 3, 5), (1, 3, 5), (4, 1, 5), (4, 3, 1), (1, 1, 1)])
def test_every_voxel_is_found_at_its_own_index(shape):
    data = np.random.default_rng(0).random(shape, np.float32)
    np.testing.assert_allclose(interpolate(data, np.indices(shape, float)), data, atol=1e-6)


@pytest.mark.parametrize("index", [np.nan, np.inf, -np.inf, 1e30, -1e-6])
def test_an_impossible_index_is_outside(data, index):
    assert interpolate(data, np.array([2.0, index, 2.0]), -5) == -5


@pytest.mark.parametrize("layout", LAYOUTS)
def test_resampling_matches_scipy(data, layout):
    grid = Grid((50, 60, 40), rotation((10, -20, 30)) @ scaling(0.25, -1))
    expected = ndimage.affine_transform(
        data, grid.affine[:3], output_shape=grid.shape, order=1, cval=np.nan
    )
    actual = Volume(LAYOUTS[layout](data), np.eye(4)).resampled(grid).data
    np.testing.assert_allclose(actual, expected, atol=1e-6)
