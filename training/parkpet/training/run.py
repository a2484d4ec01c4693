"""A training run's folder: starting or resuming one, and loading a finished one."""

import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from rich.progress import Progress
from threadpoolctl import threadpool_limits

from parkpet.imaging.tracer import Tracer
from parkpet.method.errors import ParkpetError
from parkpet.method.manifest import Summary, TrainingData, read_record
from parkpet.method.presets import Preset
from parkpet.training import gaps, needs
from parkpet.training.cache import write_atomically
from parkpet.training.claim import Settings, preset_to_follow, resumes
from parkpet.training.cohort import Row, Split
from parkpet.training.cohort.check import checked_cohort
from parkpet.training.cohort.listing import list_cohort
from parkpet.training.dataset import Dataset, default_cache
from parkpet.training.evaluation.report import write_report
from parkpet.training.evaluation.scored import Scored
from parkpet.training.fit import fit
from parkpet.training.loop import Loop, choose_device, save_atomically
from parkpet.training.networks.served import untrained
from parkpet.training.scoresheet import scorable
from parkpet.training.splits import plan, require_both_splits, trainable
from parkpet.training.trained import FILES, Start, Trained

_SETTINGS, _SUMMARY, _WEIGHTS = "run.json", "summary.json", "networks.pt"
# Of the steps and the learning rate. A whole schedule would undo the starting weights.
_TUNING_SHARE = 0.25


@dataclass(frozen=True)
class Options:
    """What training and the studies have in common."""

    preset: Preset
    seed: int = 0
    device: str | None = None
    cache: Path | None = None
    skip_refused: bool = False

    def loop(self, checkpoints: Path, progress: Progress) -> Loop:
        device = choose_device(self.device)
        return Loop(checkpoints, self.seed, device, progress, self.preset.half_precision)


def _require_enough(
    rows: Sequence[Row], usable: Sequence[int], is_started: bool, fill_gaps: bool
) -> None:
    own = [rows[index] for index in usable]
    if not fill_gaps and (shortages := needs.shortages(own)):
        remedy = (
            "Add --fill-gaps, to start from the reference models and let simulated scans stand in "
            "for what is missing. Validation will use your scans alone."
        )
        raise ParkpetError("\n  ".join(["The cohort is too small.", *shortages]) + f"\n{remedy}")
    # With too few patients, simulated ones join both splits.
    if not (is_started or needs.unmet(own, needs.PATIENTS)):
        require_both_splits(rows, usable)


def _tuning_preset(preset: Preset, start: Start) -> Preset:
    def networks(own: Preset) -> object:
        recipes = (own.classifiers, own.metaad)
        return own.inputs, [r.design for r in recipes], own.classifiers.gate_by_diagnosis

    earlier = start.models.summary.preset
    if preset.supersedes(earlier):
        preset = preset.but(metaad=preset.metaad.but(design=earlier.metaad.design))
    if networks(preset) != networks(earlier):
        raise ParkpetError(f"The models to start from have other networks: {earlier.name}'s.")
    if not start.models.seen and start.models.summary.training_data is not TrainingData.SYNTHETIC:
        raise ParkpetError(
            "The models to start from do not list the scans that they saw, so validation could "
            "score those subjects again. Start from others, or from none."
        )
    # The PD classifier always starts afresh, so it needs its whole schedule.
    return preset.scaled(_TUNING_SHARE, _TUNING_SHARE).but(pd_classifier=preset.pd_classifier)


def _unscored(data: Dataset, index: int, allowed: Collection[int]) -> Scored:
    row = data.rows[index]
    if refusal := data.refused.get(index):
        return Scored(row, False, refusal.reason)
    if row.split is Split.TEST:
        why = "in the test split"
    elif row.tracer is not Tracer.FDG:
        why = "not FDG"
    elif index in allowed:
        why = "only trained on"
    else:
        why = "simulated among real scans, or seen by the starting models"
    return Scored(row, data.facts[index].simulated, left_out=why)


def _every_row(data: Dataset, scored: Sequence[Scored], allowed: Collection[int]) -> list[Scored]:
    by_row = {scan.row: scan for scan in scored}
    return [by_row.get(row) or _unscored(data, i, allowed) for i, row in enumerate(data.rows)]


def _report(folder: Path, summary: Summary, scored: list[Scored], seed: int) -> None:
    facts = {
        "Preset": summary.preset.name,
        "Seed": str(seed),
        "Scored": "Each scan by a network and a cut-off that never saw its subject",
    }
    write_report(scored, folder, "Validation in training", summary.notice, facts)


def train(
    table: Path,
    folder: Path,
    options: Options,
    progress: Progress,
    start: Start | None = None,
    fill_gaps: bool = False,
) -> Summary:
    """Train every model into `folder`. Called again in the same way, it carries on."""
    preset = _tuning_preset(options.preset, start) if start else options.preset
    preset = preset_to_follow(folder / _SETTINGS, preset)
    loop, cache = (
        options.loop(folder / "checkpoints", progress),
        options.cache or default_cache(table),
    )
    listing, is_new = list_cohort(table), not resumes(folder / _SETTINGS)
    rows = listing.rows
    if is_new and not listing.problems:
        _require_enough(rows, trainable(rows), bool(start), fill_gaps)
    own = data = checked_cohort(table, preset.inputs, cache, progress, options.skip_refused)
    usable = trainable(rows, data.refused)
    if is_new:
        _require_enough(rows, usable, bool(start), fill_gaps)
    Settings.of(own, preset, options.seed).but(
        start=start.digest if start else None, fill_gaps=fill_gaps
    ).claim(folder / _SETTINGS)
    if (folder / _SUMMARY).exists():
        return read_record(Summary, folder / _SUMMARY)

    split = plan(rows, usable, options.seed, pretrain=not start)
    unmet = needs.unmet(rows[index] for index in usable) if fill_gaps else {}
    if unmet:
        data += gaps.stand_ins(rows, unmet, preset.inputs, cache, progress)
        split = gaps.filled(split, unmet, data.rows, [i for i in data.facts if i >= len(rows)])
    # NumPy's idle threads would spin on the cores that torch needs.
    with threadpool_limits(1, user_api="blas"):
        unseen = scorable(own, start.models.seen if start else ())
        trained, scored = fit(data, split, unseen, preset, loop, start)
    summary = trained.summary.but(gaps=[need.short(count) for need, count in unmet.items()])

    save_atomically(trained.networks.state_dict(), folder / _WEIGHTS)
    for name, content in trained.files.items():
        (folder / name).write_bytes(content)
    _report(folder, summary, _every_row(own, scored, set(unseen)), options.seed)
    write_atomically(folder / _SUMMARY, summary.model_dump_json(indent=2).encode())
    shutil.rmtree(loop.checkpoints)
    return summary


def load_run(folder: Path) -> Trained:
    if not (folder / _SETTINGS).exists():
        raise ParkpetError(f"{folder} is not a training run. Give the --out of `parkpet train`.")
    read_record(Settings, folder / _SETTINGS)
    if not (folder / _SUMMARY).exists():
        raise ParkpetError(f"{folder} is unfinished. Repeat its `parkpet train` command to resume.")
    summary = read_record(Summary, folder / _SUMMARY)
    networks = untrained(summary.preset)
    networks.load_state_dict(torch.load(folder / _WEIGHTS))
    files = {name: (folder / name).read_bytes() for name in FILES if (folder / name).exists()}
    return Trained(networks, summary, files)
