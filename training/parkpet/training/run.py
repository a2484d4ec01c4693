"""A training run's folder: starting or resuming one, and loading a finished one."""

import hashlib
import shutil
from pathlib import Path
from typing import Literal

import torch
from rich.progress import Progress
from threadpoolctl import threadpool_limits
from torch import nn

from parkpet.imaging.inputs import PREPARATION_VERSION
from parkpet.method.decision import Thresholds
from parkpet.method.diagnosis import PATTERNS
from parkpet.method.errors import ParkpetError, require_new_folder
from parkpet.method.manifest import CFT_GENERATOR, DMI, FDG_GENERATOR, GATE, Summary, read_record
from parkpet.method.presets import Preset, Record
from parkpet.training.cohort import Row, read_cohort
from parkpet.training.dataset import Dataset, prepare_cohort
from parkpet.training.dmi import train_gate, train_members
from parkpet.training.loop import Loop, save_atomically
from parkpet.training.metaad import train_generators
from parkpet.training.networks.served import untrained
from parkpet.training.splits import Plan, plan

_SETTINGS, _SUMMARY, _WEIGHTS = "run.json", "summary.json", "networks.pt"


class _Settings(Record):
    format_version: Literal[1] = 1
    preset: Preset
    seed: int
    preparation_version: int
    cohort: str
    """A hash of the table's rows and the scans' sizes."""


def _cohort_digest(rows: list[Row]) -> str:
    digest = hashlib.sha256()
    for row in rows:
        files = row.scan.rglob("*") if row.scan.is_dir() else [row.scan]
        size = sum(file.stat().st_size for file in files if file.is_file())
        digest.update(
            f"{row.model_dump_json(exclude={'scan', 'line'})}{row.scan.name}{size}".encode()
        )
    return digest.hexdigest()


def _claim(folder: Path, settings: _Settings) -> None:
    """Take a new folder, or one that holds the same run."""
    if (folder / _SETTINGS).exists():
        earlier = read_record(_Settings, folder / _SETTINGS)
        if changed := [name for name, value in settings if getattr(earlier, name) != value]:
            raise ParkpetError(
                f"{folder} holds a run with another {changed[0]}. Give a new folder."
            )
    else:
        require_new_folder(folder)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _SETTINGS).write_text(settings.model_dump_json(indent=2))


def _device(name: str | None) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise ParkpetError("torch finds no CUDA device. Train with --device cpu.")
    return torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))


def _fit(data: Dataset, split: Plan, preset: Preset, loop: Loop) -> tuple[nn.ModuleDict, Summary]:
    gate, threshold, gate_figures = train_gate(data, split, preset.classifiers, loop)
    members, cutoffs, dmi_figures = train_members(data, split, preset.classifiers, loop)
    to_cft, to_fdg, metaad_figures = train_generators(data, split, preset.metaad, loop)
    healthy = split.healthy_fdg + split.healthy_cft
    trained = {
        GATE.name: (gate, split.gate),
        DMI.name: (members, split.pretraining + [scan for fold in split.folds for scan in fold]),
        CFT_GENERATOR.name: (to_cft, healthy),
        FDG_GENERATOR.name: (to_fdg, healthy),
    }
    summary = Summary(
        preset=preset,
        preparation_version=PREPARATION_VERSION,
        classes=PATTERNS,
        thresholds=Thresholds(gate=threshold, cutoffs=cutoffs),
        trained_on={name: data.counts(scans) for name, (_, scans) in trained.items()},
        validation=gate_figures | dmi_figures | metaad_figures,
    )
    return nn.ModuleDict({name: network for name, (network, _) in trained.items()}), summary


def train(
    table: Path,
    folder: Path,
    preset: Preset,
    progress: Progress,
    *,
    seed: int = 0,
    device: str | None = None,
    skip_refused: bool = False,
) -> Summary:
    """Train every model into `folder`. Called again in the same way, it carries on."""
    rows = read_cohort(table)
    plan(rows, seed)
    loop = Loop(folder / "checkpoints", seed, _device(device), progress, preset.half_precision)
    cohort = _cohort_digest(rows)
    _claim(
        folder,
        _Settings(preset=preset, seed=seed, preparation_version=PREPARATION_VERSION, cohort=cohort),
    )
    if (folder / _SUMMARY).exists():
        return read_record(Summary, folder / _SUMMARY)

    data = prepare_cohort(rows, preset, folder / "prepared", progress)
    if data.refused:
        lines = [f"line {rows[index].line}: {why}" for index, why in data.refused.items()]
        report = "\n  ".join(["These scans are unfit to read:", *lines])
        if not skip_refused:
            raise ParkpetError(f"{report}\nFix them and start a new run, or add --skip-refused.")
        progress.console.print(f"{report}\nThey are left out.", markup=False)

    loop.checkpoints.mkdir(exist_ok=True)
    # NumPy's idle threads would spin on the cores that torch needs.
    with threadpool_limits(1, user_api="blas"):
        networks, summary = _fit(data, plan(rows, seed, data.refused), preset, loop)
    save_atomically(networks.cpu().state_dict(), folder / _WEIGHTS)
    (folder / _SUMMARY).write_text(summary.model_dump_json(indent=2))
    # The prepared scans are patient data, and a finished run has no more use for them.
    shutil.rmtree(folder / "prepared")
    shutil.rmtree(loop.checkpoints)
    return summary


def load_run(folder: Path) -> tuple[nn.ModuleDict, Summary]:
    """A finished run's networks, by model name, and its summary."""
    if not (folder / _SETTINGS).exists():
        raise ParkpetError(f"{folder} is not a training run. Give the --out of `parkpet train`.")
    read_record(_Settings, folder / _SETTINGS)
    if not (folder / _SUMMARY).exists():
        raise ParkpetError(f"{folder} is unfinished. Repeat its `parkpet train` command to resume.")
    summary = read_record(Summary, folder / _SUMMARY)
    networks = untrained(summary.preset)
    networks.load_state_dict(torch.load(folder / _WEIGHTS))
    return networks, summary
