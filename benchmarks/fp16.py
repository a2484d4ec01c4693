"""FP16 against FP32 at full size, in half-precision arithmetic, and a build of every network.

Run from the repository's root, with PARKPET_TEST_DATA set: python -m benchmarks.fp16 [PART...]
"""

import os
import sys
import tempfile
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from benchmarks.gpu_check import seeded
from benchmarks.tables import header, row
from parkpet.export.fp16 import precisions, to_fp16
from parkpet.export.limits import PROBABILITY_LIMIT
from parkpet.export.onnx_graph import write_onnx
from parkpet.export.samples import sample_batch, sample_input
from parkpet.export.tensorrt.builder import PlanBuilder
from parkpet.export.tensorrt.library import Library
from parkpet.imaging.alignment import Aligned, align
from parkpet.imaging.decoding import decode
from parkpet.imaging.inputs import prepare
from parkpet.imaging.refusal import Refusal
from parkpet.imaging.tracer import Tracer
from parkpet.method.anomaly import residual_map
from parkpet.method.decision import Gate, Indices
from parkpet.method.manifest import (
    DMI,
    GATE,
    METAAD,
    MODELS,
    PD_CLASSIFIER,
    SALIENCY,
    Model,
    Repository,
)
from parkpet.method.presets import FAST, PAPER, PD_RECIPES, Preset
from parkpet.orchestrator.engines.cpu_network import CpuNetwork
from parkpet.training.networks.generator import add_spectral_norm, fold_spectral_norm
from parkpet.training.networks.saliency import FullGrad
from parkpet.training.phantom.disease import Condition
from parkpet.training.phantom.subject import Subject
from tests.half_precision import HalfNetwork

TEMPLATES = ("fdg/della-rosa/template.nii.gz", "fdg/chinese-116/template.nii.gz")
REFERENCE = Repository.open("reference")
SEED, STEPS = 9001, 120

Paths = dict[Model, Path]


def scans(phantoms: int) -> list[Aligned]:
    data, conditions = Path(os.environ["PARKPET_TEST_DATA"]), list(Condition)
    real = [decode((data / name).read_bytes()).volume for name in TEMPLATES]
    subjects = (Subject.draw(SEED, n, conditions[-n % len(conditions)]) for n in range(phantoms))
    aligned = [align(volume, Tracer.FDG) for volume in real]
    for subject in subjects:
        with suppress(Refusal):
            aligned.append(align(subject.scan(), Tracer.FDG))
    return aligned


def written(networks: dict[Model, nn.Module], preset: Preset, folder: Path) -> Paths:
    for model, network in networks.items():
        write_onnx(network, model, sample_input(model, preset).shape[1:], folder / model.file)
    return {model: folder / model.file for model in networks}


def every_network(preset: Preset) -> dict[Model, nn.Module]:
    networks = seeded(preset.but(pd_classifier=PD_RECIPES[preset.name]))
    chosen = {model: networks[model.name] for model in (*MODELS, PD_CLASSIFIER)}
    return chosen | {SALIENCY: FullGrad(chosen[DMI].networks).eval()}


def briefly_trained(networks: nn.ModuleDict) -> dict[Model, nn.Module]:
    """A cycle loss on one phantom, at half resolution. It only leaves random weights behind."""
    fdg, cft = (
        torch.tensor(sample_batch(PAPER.metaad.input, tracer))[:1, :, ::2, ::2, 4:68:2]
        for tracer in (Tracer.FDG, Tracer.CFT)
    )
    chain = nn.Sequential(*(networks[step.name] for step in METAAD.steps))
    add_spectral_norm(chain)
    chain.train().to(memory_format=torch.channels_last_3d)
    adam = torch.optim.Adam(chain.parameters(), 1e-3, betas=(0.5, 0.999))
    for _ in range(STEPS):
        with torch.autocast("cpu", torch.bfloat16):
            middle = chain[0](fdg)
            loss = (chain[1](middle) - fdg).abs().mean() + 0.3 * (middle - cft).abs().mean()
        adam.zero_grad()
        loss.backward()
        adam.step()
    fold_spectral_norm(chain)
    chain.to(memory_format=torch.contiguous_format)
    return dict(zip(METAAD.steps, chain, strict=True))


def outputs(networks: dict, preset: Preset, scan: Aligned) -> dict[str, np.ndarray]:
    anatomy = prepare(scan, preset.metaad.input)
    rebuilt = anatomy.data[None, None]
    for step in METAAD.steps:
        rebuilt = networks[step](rebuilt)
    residual = residual_map(anatomy, rebuilt[0, 0])
    smooth = prepare(scan, preset.classifiers.input).data[None]
    inputs = {GATE: smooth, DMI: smooth, PD_CLASSIFIER: np.stack([anatomy.data, residual])}
    given = {m.name: networks[m](x[None])[0] for m, x in inputs.items() if m in networks}
    return given | {"residual": residual[anatomy.seen]}


def outcome(given: dict[str, np.ndarray]) -> tuple[object, float]:
    """By the reference models' cut-offs, and how near the nearest of those is."""
    manifest = REFERENCE.manifest
    gate = Gate(float(given[GATE.name][0]), manifest.thresholds.gate)
    indices = Indices.of(given[DMI.name], manifest.classes, manifest.thresholds)
    cutoff = manifest.thresholds.cutoffs[indices.pattern]
    margins = (gate.probability - gate.threshold, indices.mean[indices.pattern] - cutoff)
    return gate.is_open and (indices.pattern, indices.outcome), min(map(abs, margins))


def compare(
    name: str, paths: Paths, preset: Preset, cases: Sequence[Aligned], fp16_sums: bool = False
) -> None:
    paths = {model: path for model, path in paths.items() if model is not SALIENCY}
    exact = {model: CpuNetwork(path) for model, path in paths.items()}
    half = {model: HalfNetwork(to_fp16(onnx.load(p)), fp16_sums) for model, p in paths.items()}
    pairs = [(outputs(exact, preset, scan), outputs(half, preset, scan)) for scan in cases]
    errors = {
        key: np.concatenate([np.abs(a[key] - b[key]).ravel() for a, b in pairs])
        for key in pairs[0][0]
    }
    changed = "-"
    if GATE in paths:
        margins = [outcome(a)[1] for a, b in pairs if outcome(a)[0] != outcome(b)[0]]
        changed = f"{len(margins)} ({sum(m > PROBABILITY_LIMIT for m in margins)} not near)"
    models = (GATE, DMI, PD_CLASSIFIER)
    row(
        name,
        len(cases),
        *(f"{errors[m.name].max():.1e}" if m.name in errors else "-" for m in models),
        f"{errors['residual'].max():.2%}",
        f"{errors['residual'].mean():.3%}",
        changed,
        f"{max(max(network.peaks.values()) for network in half.values()):.0f}",
    )


def build(name: str, paths: Paths) -> None:
    builder = PlanBuilder(Library.load("rtx"))
    for model, path in paths.items():
        precision, convert = next(iter(precisions([model]).items()))
        start = time.process_time()
        plan = builder.build(model, convert(onnx.load(path)))
        row(name, model.name, precision, f"{time.process_time() - start:.1f}", len(plan) >> 20)


def main(parts: Sequence[str]) -> None:
    """The parts are fast, paper, trained and build."""
    warnings.filterwarnings("ignore", ".*Timing cache operations are no-ops")
    with tempfile.TemporaryDirectory() as name:
        folder, fast, paper = Path(name), {}, {}
        if {"fast", "build"} & set(parts):
            fast = {model: REFERENCE.weights(model) for model in REFERENCE.manifest.models}
            rest = {m: network for m, network in every_network(FAST).items() if m not in fast}
            fast |= written(rest, FAST, folder / "fast")
        if {"paper", "build"} & set(parts):
            paper = written(every_network(PAPER), PAPER, folder / "paper")

        residual = ("Residual, largest", "Residual, mean")
        header("Weights", "Scans", "Gate", "DMI", "PD", *residual, "Outcomes changed", "Peak")
        if "fast" in parts:
            cases = scans(40)
            compare("fast, reference", fast, FAST, cases)
            compare("fast, reference, FP16 sums", fast, FAST, cases[:6], fp16_sums=True)
        if "paper" in parts:
            compare("paper, initial", paper, PAPER, scans(2))
        if "trained" in parts:
            trained = written(briefly_trained(seeded(PAPER)), PAPER, folder / "trained")
            compare(f"paper, {STEPS} steps", trained, PAPER, scans(2))
        if "build" in parts:
            header("Preset", "Model", "Precision", "CPU seconds", "MiB")
            build(FAST.name, fast)
            build(PAPER.name, paper)


if __name__ == "__main__":
    main(sys.argv[1:] or ("fast", "paper", "trained", "build"))
