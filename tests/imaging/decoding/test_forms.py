from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from parkpet.imaging.decoding import decode
from parkpet.imaging.volume import Volume
from tests import forms
from tests.imaging.decoding.samples import assert_anonymous, assert_same, lopsided

EXACT = [name for name in forms.FORMS if "oblique" not in name]


def tolerance(name):
    """Aligning frames interpolates them, even where they have not moved."""
    return 1e-2 if "dynamic" in name else 2e-4


@pytest.mark.parametrize("name", EXACT)
def test_every_form_gives_the_same_volume(name):
    scan = decode(forms.FORMS[name](lopsided()))
    assert_same(scan.volume, lopsided(), tolerance(name))
    assert_anonymous(" ".join(scan.assumptions))
    assert not scan.simulated


@pytest.mark.parametrize("name", ["nifti oblique", "dicom oblique"])
def test_an_oblique_scan_keeps_a_spot_in_its_place(name):
    grid = lopsided((24, 20, 16)).grid
    spot_mm = np.array([-18.0, 42.0, -232.0])
    squared_mm = ((grid.points().T - spot_mm).T ** 2).sum(axis=0)
    volume = decode(forms.FORMS[name](Volume(np.exp(-squared_mm / 20), grid.affine))).volume
    centre_mm = (volume.grid.points() * volume.data).sum(axis=(1, 2, 3)) / volume.data.sum()
    np.testing.assert_allclose(centre_mm, spot_mm, atol=0.1)


@pytest.mark.parametrize("save", [forms.nifti, forms.dicom])
def test_all_48_axis_orders_give_the_same_volume(save):
    volume = lopsided((5, 4, 3))
    assert len(forms.AXIS_ORDERS) == 48
    for order, flips in forms.AXIS_ORDERS:
        assert_same(decode(save(forms.reordered(volume, order, flips))).volume, volume)


def test_threads_do_not_disturb_each_other():
    volumes = [lopsided(seed=seed) for seed in range(len(EXACT))]
    payloads = [forms.FORMS[name](volume) for name, volume in zip(EXACT, volumes, strict=True)]
    with ThreadPoolExecutor(8) as pool:
        for name, scan, volume in zip(EXACT, pool.map(decode, payloads), volumes, strict=True):
            assert_same(scan.volume, volume, tolerance(name))
