import numpy as np
import pytest
import torch
from scipy import ndimage
from torch import nn

from parkpet.imaging.anatomy import GRID, anatomy
from parkpet.imaging.inputs import brain_mask
from parkpet.imaging.regions import Region
from parkpet.imaging.smoothing import smooth
from parkpet.imaging.volume import Volume
from parkpet.method.presets import FAST, PAPER, PD_RECIPES, Architecture
from parkpet.training.anomalies import with_anomalies
from parkpet.training.jitter import jitter
from parkpet.training.metaad import dual_path_loss, hinge_loss, main_path_loss, squared_loss
from parkpet.training.networks.classifier import PddNet
from parkpet.training.networks.generator import new_generator
from parkpet.training.networks.pd import PdNet
from parkpet.training.studies.recipes import ablations


def test_the_paper_preset_has_the_authors_networks():
    generator, classifier = new_generator(PAPER.metaad), PddNet(PAPER.classifiers, 3)
    assert sum(p.numel() for p in generator.parameters()) == 3_602_865
    assert sum(p.numel() for p in classifier.parameters()) == pytest.approx(5.83e6, abs=5e3)
    scans = torch.empty(2, 1, 80, 96, 72, device="meta")
    assert generator.to("meta")(scans).shape == scans.shape
    assert PAPER.metaad.input.shape == (80, 96, 72)
    assert classifier.to("meta")(torch.empty(2, 1, 96, 96, 96, device="meta")).shape == (2, 3)
    assert PAPER.classifiers.input.shape == (96, 96, 96)


def test_the_dual_path_loss_is_the_papers_equation():
    real, noised = torch.full((2, 1, 4, 4, 4), 1.0), torch.full((2, 1, 4, 4, 4), 1.5)
    loss, synthetic = dual_path_loss(
        lambda x: 2 * x, lambda x: x / 2 + 0.1, lambda x: x / 8, real, noised, PAPER.metaad.losses
    )
    assert loss.item() == pytest.approx(10 * 0.1 - 0.25 + 1.0 + 5 * 0.6)
    assert hinge_loss(nn.Identity(), real / 4, synthetic).item() == pytest.approx(0.75 + 3)


def test_the_papers_anomaly_is_one_box_that_is_never_negative():
    spec, rng = PAPER.metaad.input, np.random.default_rng(0)
    blank = torch.zeros(4, 1, *spec.shape)
    for field in with_anomalies(blank, [5] * 4, PAPER.metaad.anomalies, spec, rng):
        sides = np.ptp(np.argwhere(field[0].numpy()), axis=0) + 1
        assert field.min() == 0
        assert (sides <= np.array(spec.shape) // 3).all()
        assert field.sum() / sides.prod() == pytest.approx(0.1, abs=0.05)


def test_anomalies_are_as_smooth_as_their_scan():
    spec, recipe = FAST.metaad.input, FAST.metaad.anomalies
    flat = torch.ones(1, 1, *spec.shape)
    sharp, usual, smoothed = (
        with_anomalies(flat, [fwhm_mm], recipe, spec, np.random.default_rng(1))[0, 0].numpy() - 1
        for fwhm_mm in (4, 10, 16)
    )
    np.testing.assert_array_equal(sharp, usual)
    expected = ndimage.gaussian_filter(usual, (16**2 - 10**2) ** 0.5 / 2.355 / 4)
    assert np.abs(smoothed - expected)[brain_mask(spec)].max() < 0.1 * np.abs(usual).max()


def test_only_a_remaining_anomaly_is_emphasised():
    weights = FAST.metaad.losses.but(anomaly_emphasis=10)
    real, noised = torch.tensor([1.0]), torch.tensor([0.7])
    too_little, too_much = (squared_loss(real + e, real, noised, weights) for e in (-0.1, 0.1))
    assert (too_little, too_much) == pytest.approx((0.01 * (1 + 10 * 0.3), 0.01))


def test_carriers_that_find_nothing_map_mean_to_mean_and_undo_each_other():
    there, back = (new_generator(FAST.metaad) for _ in range(2))
    fdg, cft, scan = 0.5 + torch.rand(3, 1, 1, *FAST.metaad.input.shape)
    for generator, means in ((there, (fdg, cft)), (back, (cft, fdg))):
        generator.set_means(*means)
        nn.init.zeros_(generator.exit.weight)
    torch.testing.assert_close(there(fdg), cft)
    torch.testing.assert_close(back(there(scan)), scan)


def test_jitter_changes_voxels_and_leaves_regional_means():
    spec = FAST.classifiers.input
    fields = jitter(8, spec, 0.7, 17.0, np.random.default_rng(0))[:, 0]
    putamen = anatomy().grey * anatomy().within(Region.POSTERIOR_PUTAMEN)
    weights = smooth(Volume(putamen, GRID.affine), 3.0).resampled(spec.grid).data
    assert 0.3 < fields[:, brain_mask(spec)].std() < 0.7
    assert np.abs((fields * weights).sum(axis=(1, 2, 3)) / weights.sum()).max() < 0.03


def test_a_path_without_its_parallel_one_must_remove_the_anomaly_itself():
    real, noised = torch.full((2, 1, 4, 4, 4), 1.0), torch.full((2, 1, 4, 4, 4), 1.5)
    loss, _ = main_path_loss(
        lambda x: 2 * x, lambda x: x / 2, lambda x: x / 6, real, noised, PAPER.metaad.losses
    )
    assert loss.item() == pytest.approx(10 * 0.5 - 0.5)


def test_the_last_ablation_row_is_the_papers_recipe_and_each_other_differs_as_in_its_table():
    rows = list(ablations(PAPER).values())
    assert rows[-1] == PAPER.metaad
    assert [(r.anomalies.path, r.losses.consistency, r.anomalies.noise) for r in rows[1:]] == [
        ("main", 1, "poisson"),
        ("parallel", 0, "poisson"),
        ("parallel", 1, "gaussian"),
        ("parallel", 1, "poisson"),
    ]
    assert rows[0].anomalies.path == "none"


@pytest.mark.parametrize("architecture", Architecture)
@pytest.mark.parametrize("residual", [False, True])
def test_a_pd_classifier_uses_the_residual_only_if_asked(architecture, residual):
    torch.manual_seed(0)
    network = PdNet(PD_RECIPES["fast"].but(architecture=architecture, residual=residual)).eval()
    scans = torch.rand(1, 2, 24, 24, 24).repeat(2, 1, 1, 1, 1)
    scans[1, 1] *= -1
    first, second = network(scans)
    assert torch.allclose(first, second, atol=1e-6) != residual
