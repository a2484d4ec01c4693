import shutil

import numpy as np
import pytest
import torch
from rich.progress import Progress
from torch import nn

from parkpet.imaging.anatomy import GRID, anatomy
from parkpet.imaging.inputs import brain_mask
from parkpet.imaging.regions import Region
from parkpet.imaging.smoothing import smooth
from parkpet.imaging.volume import Volume
from parkpet.method.errors import ParkpetError
from parkpet.method.manifest import TrainingData
from parkpet.method.presets import FAST, PAPER
from parkpet.training import loop
from parkpet.training.anomalies import with_anomalies
from parkpet.training.jitter import jitter
from parkpet.training.metaad import dual_path_loss, hinge_loss
from parkpet.training.networks.classifier import PddNet
from parkpet.training.networks.generator import Generator
from parkpet.training.run import load_run, train
from tests.tiny import QUIET, shrunk


def test_the_paper_preset_has_the_authors_networks():
    generator, classifier = Generator(PAPER.metaad), PddNet(PAPER.classifiers, 3)
    assert sum(p.numel() for p in generator.parameters()) == 3_602_865
    assert sum(p.numel() for p in classifier.parameters()) == pytest.approx(5.83e6, abs=5e3)
    scans = torch.empty(2, 1, 80, 96, 72, device="meta")
    assert generator.to("meta")(scans).shape == scans.shape


def test_the_dual_path_loss_is_the_papers_equation():
    real, noised = torch.full((2, 1, 4, 4, 4), 1.0), torch.full((2, 1, 4, 4, 4), 1.5)
    loss, synthetic = dual_path_loss(
        lambda x: 2 * x, lambda x: x / 2 + 0.1, lambda x: x / 8, real, noised, PAPER.metaad.losses
    )
    assert loss.item() == pytest.approx(10 * 0.1 - 0.25 + 1.0 + 5 * 0.6)
    assert hinge_loss(nn.Identity(), real / 4, synthetic).item() == pytest.approx(0.75 + 3)


def test_the_papers_anomaly_is_one_box_that_is_never_negative():
    spec, rng = PAPER.metaad.input, np.random.default_rng(0)
    for field in with_anomalies(torch.zeros(4, 1, *spec.shape), PAPER.metaad.anomalies, spec, rng):
        sides = np.ptp(np.argwhere(field[0].numpy()), axis=0) + 1
        assert field.min() == 0
        assert (sides <= np.array(spec.shape) // 3).all()
        assert field.sum() / sides.prod() == pytest.approx(0.1, abs=0.05)


def test_jitter_changes_voxels_and_leaves_regional_means():
    spec = FAST.classifiers.input
    fields = jitter(8, spec, 0.7, np.random.default_rng(0))[:, 0]
    putamen = anatomy().grey * anatomy().within(Region.POSTERIOR_PUTAMEN)
    weights = smooth(Volume(putamen, GRID.affine), 3.0).resampled(spec.grid).data
    assert 0.3 < fields[:, brain_mask(spec)].std() < 0.7
    assert np.abs((fields * weights).sum(axis=(1, 2, 3)) / weights.sum()).max() < 0.03


def test_a_finished_run_says_that_its_scans_were_simulated_and_keeps_none(finished_run):
    _, summary = load_run(finished_run)
    assert summary.training_data is TrainingData.SYNTHETIC
    assert summary.trained_on["dmi"].simulated == 30
    assert summary.validation["dmi_scans"] == 18
    assert {path.name for path in finished_run.iterdir()} == {
        "run.json",
        "summary.json",
        "networks.pt",
    }


class Interrupting(Progress):
    """Stops a run in the middle of a stage, as Ctrl-C would."""

    def __init__(self, stage):
        super().__init__(disable=True)
        self.stage = stage

    def advance(self, task_id, advance=1):
        super().advance(task_id, advance)
        if self.tasks[task_id].description == self.stage and self.tasks[task_id].completed == 3:
            raise KeyboardInterrupt


def test_an_interrupted_run_resumes_to_the_same_weights(
    finished_run, cohort_table, tmp_path, monkeypatch
):
    expected, summary = load_run(finished_run)
    monkeypatch.setattr(loop, "SAVE_EVERY_S", 0)
    for stage in ("gate", "fold-2", "dual-path"):
        with pytest.raises(KeyboardInterrupt):
            train(cohort_table, tmp_path, summary.preset, Interrupting(stage), device="cpu")
        assert torch.load(tmp_path / f"checkpoints/{stage}.pt")["step"] == 2
    with pytest.raises(ParkpetError, match="unfinished"):
        load_run(tmp_path)
    assert train(cohort_table, tmp_path, summary.preset, QUIET, device="cpu") == summary
    torch.testing.assert_close(
        load_run(tmp_path)[0].state_dict(), expected.state_dict(), rtol=0, atol=0
    )


def test_another_run_is_not_overwritten(finished_run, cohort_table):
    with pytest.raises(ParkpetError, match="another seed"):
        train(cohort_table, finished_run, load_run(finished_run)[1].preset, QUIET, seed=1)


def test_an_unfit_scan_stops_training_unless_it_may_be_skipped(cohort_table, tmp_path):
    (cohort_table.parent / "junk.nii").write_text("junk")
    table = shutil.copy(cohort_table, cohort_table.with_name("with-junk.csv"))
    lines = [*table.read_text().splitlines(), "junk.nii,x,other"]
    table.write_text("\n".join(lines))
    with pytest.raises(ParkpetError, match=f"line {len(lines)}: "):
        train(table, tmp_path, shrunk(FAST), QUIET)
    summary = train(table, tmp_path, shrunk(FAST), QUIET, skip_refused=True)
    assert summary.trained_on["gate"].real == 0
