import json
import shutil

import pytest

from parkpet.method.errors import ParkpetError
from parkpet.method.manifest import GATE, MODELS, Repository, ScanCounts, TrainingData
from parkpet.method.presets import FAST

REFERENCE = Repository.open("reference")


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(REFERENCE.folder, tmp_path / "models")


def test_the_reference_models_are_whole_small_and_simulated():
    assert sum(REFERENCE.weights(model).stat().st_size for model in MODELS) < 25e6
    assert REFERENCE.manifest.training_data is TrainingData.SYNTHETIC
    assert REFERENCE.manifest.preset == FAST


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda manifest: manifest["thresholds"].update(gate=0.123), "has been edited"),
        (lambda manifest: manifest["classes"].reverse(), "has been edited"),
        (lambda manifest: manifest.update(format_version=99), "newer format"),
        (lambda manifest: manifest.update(preparation_version=99), "prepared in another way"),
        (lambda manifest: manifest.pop("thresholds"), "In thresholds: Field required"),
    ],
)
def test_a_changed_manifest_is_not_opened(folder, edit, message):
    manifest = json.loads((folder / "manifest.json").read_text())
    edit(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(ParkpetError, match=message):
        Repository.open(folder)


def test_a_manifest_saved_by_an_editor_on_windows_is_the_same(folder):
    text = json.dumps(json.loads((folder / "manifest.json").read_text()), indent=4, sort_keys=True)
    (folder / "manifest.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert Repository.open(folder).manifest == REFERENCE.manifest


def test_swapped_weights_are_not_loaded(folder):
    shutil.copy(folder / "dmi/1/model.onnx", folder / GATE.file)
    with pytest.raises(ParkpetError, match="differs from the manifest"):
        Repository.open(folder).weights(GATE)


@pytest.mark.parametrize(("simulated", "expected"), [(0, "real"), (1, "mixed")])
def test_one_simulated_scan_in_any_model_shows(simulated, expected):
    counts = {
        "gate": ScanCounts(real=9, simulated=0),
        "dmi": ScanCounts(real=5, simulated=simulated),
    }
    assert REFERENCE.manifest.model_copy(update={"trained_on": counts}).training_data == expected
