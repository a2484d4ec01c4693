"""A cohort of simulated scans on disk, with its table."""

import csv
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
from rich.progress import Progress

from parkpet.imaging.nifti_writer import SIMULATED_MARK, to_nifti
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Volume
from parkpet.method.errors import require_new_folder
from parkpet.training.parallel import in_parallel
from parkpet.training.phantom.disease import Condition
from parkpet.training.phantom.subject import Subject


def encode(scan: Volume) -> bytes:
    """A simulated scan as .nii.gz, marked as such in its header."""
    return to_nifti(scan, SIMULATED_MARK, dtype=np.int16)


def _write_subject(folder: Path, seed: int, number: int) -> list[dict[str, object]]:
    subject = Subject.draw(seed, number)
    condition = subject.disease.condition
    has_cft = condition is Condition.HEALTHY or (condition is Condition.IPD and number % 4 == 0)
    name = f"sim{seed}-{number:05}"
    rows: list[dict[str, object]] = []
    for tracer in Tracer if has_cft else [Tracer.FDG]:
        scan = f"scans/{name}_{tracer}.nii.gz"
        (folder / scan).write_bytes(encode(subject.scan(tracer)))
        labels = {"diagnosis": condition.diagnosis, "tracer": tracer, "condition": condition}
        rows.append({"scan": scan, "subject": name, **labels, **asdict(subject.clinical)})
    return rows


def simulate(folder: Path, subjects: int, seed: int, progress: Progress) -> Path:
    """Write an FDG scan of each subject, and CFT for the healthy and some IPD. Return the table."""
    require_new_folder(folder)
    (folder / "scans").mkdir(parents=True)
    work = partial(_write_subject, folder, seed)
    rows = [row for own in in_parallel(work, range(subjects), "simulate", progress) for row in own]
    table = folder / "cohort.csv"
    with table.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return table
