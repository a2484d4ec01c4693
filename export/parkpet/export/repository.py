"""Writing a model repository, whole or not at all."""

import tempfile
from pathlib import Path

from rich.progress import Progress
from torch import nn

from parkpet.export.onnx_graph import write_onnx
from parkpet.export.parity import checked_output, sample_batch
from parkpet.export.triton_config import ensemble_config, model_config
from parkpet.imaging.tracer import Tracer
from parkpet.method.errors import require_new_folder
from parkpet.method.manifest import (
    FDG_GENERATOR,
    MANIFEST,
    METAAD,
    MODELS,
    Manifest,
    Summary,
    file_digest,
)


def _write(
    networks: nn.ModuleDict, summary: Summary, name: str, folder: Path, progress: Progress
) -> Manifest:
    shapes: dict[str, tuple[int, ...]] = {}
    for model in progress.track(MODELS, description="export"):
        recipe = summary.preset.metaad if model in METAAD.steps else summary.preset.classifiers
        batch = sample_batch(recipe.input, Tracer.CFT if model is FDG_GENERATOR else Tracer.FDG)
        write_onnx(networks[model.name], model, recipe.input.shape, folder / model.file)
        output = checked_output(networks[model.name], folder / model.file, batch)
        shapes |= {model.input: batch.shape[1:], model.output: output.shape[1:]}

    files = {model.file: file_digest(folder / model.file) for model in MODELS}
    manifest = Manifest.of(summary, name, files)
    configs = {model.name: model_config(model, shapes, manifest.digest) for model in MODELS}
    configs[METAAD.name] = ensemble_config(METAAD, shapes, manifest.digest)
    # Triton wants a version folder for an ensemble too, and git and wheels drop empty ones.
    (folder / METAAD.name / "1").mkdir(parents=True)
    (folder / METAAD.name / "1/README").write_text("An ensemble has no weights of its own.\n")
    for model_name, config in configs.items():
        (folder / model_name / "config.pbtxt").write_text(config)
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return manifest


def export(
    networks: nn.ModuleDict, summary: Summary, name: str, folder: Path, progress: Progress
) -> Manifest:
    """Write a Triton model repository into a new folder, if every model matches torch."""
    require_new_folder(folder)
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".export-") as scratch:
        staged = Path(scratch) / "models"
        manifest = _write(networks, summary, name, staged, progress)
        staged.replace(folder)
    return manifest
