"""Runs and repositories that earlier releases wrote, with what each then read in one phantom."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from google.protobuf.json_format import ParseDict

from parkpet.export.onnx_graph import load_repository, write_onnx
from parkpet.export.samples import sample_input
from parkpet.method.clinical import Clinical
from parkpet.method.manifest import CFT_GENERATOR, GATE, Repository
from parkpet.method.presets import FAST, PAPER
from parkpet.orchestrator.engines.cpu_network import CpuNetwork
from parkpet.orchestrator.local import LocalReader
from parkpet.training.claim import preset_to_follow
from parkpet.training.phantom.simulate import encode
from parkpet.training.run import load_run, train
from parkpet.training.trained import Start
from parkpet.v1 import reader_pb2 as pb
from tests import scans
from tests.tiny import QUIET, TINY

RELEASED = sorted((Path(__file__).parent / "released").iterdir())
pytestmark = pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: folder.name)


def test_a_repository_reads_as_it_did(folder, msa_scan):
    then = ParseDict(json.loads((folder / "reading.json").read_text()), pb.Reading())
    with LocalReader(folder / "models") as reader:
        now = reader.read(encode(msa_scan), clinical=Clinical(age=60)).reading

    def numbers(reading):
        return [*scans.numbers(reading), reading.pd.probability, reading.fused.msa]

    assert (now.model.digest, now.outcome) == (then.model.digest, then.outcome)
    assert numbers(now) == pytest.approx(numbers(then), abs=5e-3)
    for region, earlier in zip(now.regions, then.regions, strict=False):
        assert region.z == pytest.approx(earlier.z, abs=0.2)


def test_a_run_and_its_repository_open_whole(folder):
    run, exported = load_run(folder / "run"), load_repository(Repository.open(folder / "models"))
    assert (run.summary, run.files.keys()) == (exported.summary, exported.files.keys())
    torch.testing.assert_close(run.networks.state_dict(), exported.networks.state_dict())


@pytest.mark.parametrize("model", [GATE, CFT_GENERATOR], ids=lambda model: model.name)
def test_each_kind_of_network_exports_as_it_did(folder, model, tmp_path):
    run, released = load_run(folder / "run"), Repository.open(folder / "models").weights(model)
    batch = sample_input(model, run.summary.preset)
    write_onnx(run.networks[model.name], model, batch.shape[1:], tmp_path / model.file)
    now, then = (CpuNetwork(path)(batch) for path in (tmp_path / model.file, released))
    np.testing.assert_allclose(now, then, atol=1e-4)


def test_training_starts_from_a_repository(folder, cohort_table, tmp_path):
    repository = Repository.open(folder / "models")
    start = Start("earlier", repository.manifest.digest, load_repository(repository))
    one_step = TINY.preset.scaled(0.1).but(pd_classifier=None)
    train(cohort_table, tmp_path, replace(TINY, preset=one_step), QUIET, start)
    before, after = (run.networks[GATE.name] for run in (start.models, load_run(tmp_path)))
    torch.testing.assert_close(after.state_dict(), before.state_dict(), atol=0.01, rtol=0)


def test_a_run_resumes_with_the_recipe_that_it_began_with(folder):
    settings = folder / "run/run.json"
    assert preset_to_follow(settings, FAST) == load_run(folder / "run").summary.preset
    assert preset_to_follow(settings, PAPER) == PAPER
