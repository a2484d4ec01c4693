"""parkpet beside what else could read a scan: nibabel, ANTs and the papers' networks.

Run from the repository's root: make bench
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from benchmarks.timing import LARGE, SMALL, USUAL, in_ms, patient, print_table, timed
from parkpet.export.onnx_graph import write_onnx
from parkpet.imaging.volume import Floats
from parkpet.method.manifest import (
    CFT_GENERATOR,
    DMI,
    FDG_GENERATOR,
    GATE,
    MANIFEST,
    METAAD,
    MODELS,
    Manifest,
    Model,
    Repository,
    file_digest,
)
from parkpet.method.presets import PAPER
from parkpet.orchestrator import machine
from parkpet.orchestrator.client import Client
from parkpet.orchestrator.engines.cpu_network import openvino
from parkpet.orchestrator.local import LocalReader
from parkpet.orchestrator.reader import Reader
from parkpet.training.networks.served import untrained
from tests import forms, processes

SIZES = (SMALL, USUAL, LARGE)
SUBJECTS = 3
A, B, B_FP32, OURS, FAST = "A", "B", "B in FP32", "`paper`", "`fast`"

Networks = dict[Model, Callable[[Floats], Floats]]
Inputs = Callable[[Path], tuple[tuple[Floats, Floats], float]]


def write_repository(networks: nn.ModuleDict, folder: Path) -> None:
    """Untrained weights cost what trained ones do. The gate is always open, so that all run."""
    for model in MODELS:
        recipe = PAPER.metaad if model in METAAD.steps else PAPER.classifiers
        write_onnx(networks[model.name], model, (1, *recipe.input.shape), folder / model.file)
    reference = Repository.open("reference").manifest.summary
    summary = reference.but(preset=PAPER, thresholds=reference.thresholds.but(gate=0))
    files = {model.file: file_digest(folder / model.file) for model in MODELS}
    (folder / MANIFEST).write_text(Manifest.of(summary, "paper", files).model_dump_json())


def in_torch(networks: nn.ModuleDict) -> Networks:
    @torch.inference_mode()
    def run(network: nn.Module, batch: Floats) -> Floats:
        return network(torch.from_numpy(batch)).numpy()

    return {model: partial(run, networks[model.name]) for model in MODELS}


def on_openvino(folder: Path, **settings: str) -> Networks:
    """OpenVINO as it comes, with the fixed shapes that its guide advises."""

    def compiled(model: Model) -> Callable[[Floats], Floats]:
        graph = (core := openvino.Core()).read_model(folder / model.file)
        graph.reshape([1, *graph.input().get_partial_shape().get_min_shape()[1:]])
        network = core.compile_model(graph, "CPU", settings)
        return lambda batch: network(batch)[0]

    return {model: compiled(model) for model in MODELS}


def run_all(networks: Networks, cube: Floats, box: Floats) -> Floats:
    """The gate, the six members and both generators. Returns the residual."""
    networks[GATE](cube[None, None])
    networks[DMI](cube[None, None])
    return box - networks[FDG_GENERATOR](networks[CFT_GENERATOR](box[None, None]))


@contextmanager
def with_ants(tools: Path, scratch: str) -> Iterator[Inputs]:
    """ANTs leaves each transform in the temporary folder."""
    command, pipe = [tools / "bin/python", "-m", "benchmarks.ants_inputs"], subprocess.PIPE
    variables = os.environ | {"TMPDIR": scratch}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=variables) as process:

        def inputs(scan: Path) -> tuple[tuple[Floats, Floats], float]:
            process.stdin.write(f"{scan}\n".encode())
            process.stdin.flush()
            return pickle.load(process.stdout)

        yield inputs


def turn(
    scan: Path, inputs: Inputs, stacks: dict[str, Networks], readers: dict[str, Reader]
) -> list[float]:
    """The seconds of ANTs' part, which the stacks share, then of each whole reading."""
    prepared, ants_s = inputs(scan)
    seconds = [ants_s, *(ants_s + timed(run_all, own, *prepared)[1] for own in stacks.values())]
    for name, reader in readers.items():
        response, taken_s = timed(reader.read, scan)
        assert DMI.name in response.stage_seconds, f"The gate of {name} stayed closed."
        seconds.append(taken_s)
    return seconds


def report(medians: dict[str, dict[str, float]]) -> None:
    precision = openvino.Core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
    print_table(
        f"From a .nii.gz file to a reading, warm, in ms: the median of {SUBJECTS} subjects, on "
        f"{machine.cores()} cores.\nA is nibabel, ANTs affine and the papers' networks in torch. "
        f"B has them on OpenVINO, whose default here is {precision.upper()}.\n"
        f"{OURS} is the same networks in parkpet, in FP32. {FAST} is over gRPC.",
        ["Scan", *next(iter(medians.values()))],
        ([size, *in_ms(*row.values())] for size, row in medians.items()),
    )
    pairs = [(OURS, A), (OURS, B), (OURS, B_FP32), (FAST, A), (FAST, B), (FAST, B_FP32)]
    print_table(
        "How many times faster:",
        ["Scan", *(f"{ours} than {theirs}" for ours, theirs in pairs)],
        (
            [size, *(f"{row[theirs] / row[ours]:.1f}" for ours, theirs in pairs)]
            for size, row in medians.items()
        ),
    )


def main(tools: Path) -> None:
    torch.manual_seed(0)
    networks = untrained(PAPER)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(processes.serve(folder))
        inputs = stack.enter_context(with_ants(tools, str(folder)))
        write_repository(networks, folder)
        stacks = {
            A: in_torch(networks),
            B: on_openvino(folder),
            B_FP32: on_openvino(folder, INFERENCE_PRECISION_HINT="f32"),
        }
        readers: dict[str, Reader] = {
            OURS: stack.enter_context(LocalReader(folder)),
            FAST: stack.enter_context(Client(server.address)),
        }

        def measure(size: str, number: int) -> list[float]:
            (scan := folder / "scan.nii.gz").write_bytes(forms.nifti_gz(patient(size, number)))
            return turn(scan, inputs, stacks, readers)

        measure(USUAL, SUBJECTS)
        columns = ["nibabel and ANTs alone", *stacks, *readers]
        times = {size: [measure(size, number) for number in range(SUBJECTS)] for size in SIZES}
    report({size: dict(zip(columns, np.median(times[size], 0), strict=True)) for size in SIZES})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
