"""The time of each command but `train` and `study`, on small and large input.

Run from the repository's root: make bench-commands
"""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.stacks import write_repository
from benchmarks.timing import LARGE, SEED, SMALL, patient, print_table, timed
from parkpet.method.manifest import Repository
from parkpet.method.normals import LEAST_CONTROLS
from parkpet.method.presets import PAPER
from parkpet.training.networks.served import untrained
from tests import forms, processes

FEW, MANY = 12, 120
REFERENCE = ("--models", "reference")

Job = tuple[str, str, list[object]]
"""What the table calls a command and its input, and the arguments."""


def cohort_jobs(folder: Path) -> Iterator[Job]:
    for subjects in (FEW, MANY):
        size, table = f"{subjects} subjects", folder / f"{subjects}/cohort.csv"
        yield "`simulate`", size, ["simulate", table.parent, "--subjects", subjects, "--seed", SEED]
        yield "`cohort`", size, ["cohort", table]
        yield "`cohort`, again", size, ["cohort", table]
        yield "`evaluate`", size, ["evaluate", table, *REFERENCE, "--out", table.parent / "report"]
    header, *rows = table.read_text().splitlines()
    healthy = [row for row in rows if ",healthy,fdg," in row]
    for count in (LEAST_CONTROLS, len(healthy)):
        (controls := table.with_stem("controls")).write_text("\n".join([header, *healthy[:count]]))
        places = ["--out", folder / f"normals-{count}", "--cache", folder / f"cache-{count}"]
        yield "`normals`", f"{count} controls", ["normals", controls, *REFERENCE, *places]


def read_jobs(folder: Path) -> Iterator[Job]:
    for size, form, encode in ((SMALL, "`.nii.gz`", forms.nifti_gz), (LARGE, "DICOM", forms.dicom)):
        (scan := folder / "scan").write_bytes(encode(patient(size)))
        yield "`read --out`", f"{size} {form}", ["read", scan, *REFERENCE, "--out", folder / size]


def export_jobs(folder: Path) -> Iterator[Job]:
    write_repository(untrained(PAPER), folder / "paper")
    for name, models in (
        ("fast", Repository.open("reference").folder),
        ("paper", folder / "paper"),
    ):
        yield "`export`", f"`{name}`", ["export", models, "--out", folder / f"exported-{name}"]


def _processor_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def measured(command: str, size: str, arguments: list[object]) -> list[str]:
    before = _processor_seconds()
    done, seconds = timed(processes.parkpet, *arguments)
    assert not done.returncode, done.stdout + done.stderr
    return [command, size, f"{seconds:.1f}", f"{_processor_seconds() - before:.1f}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        kinds = (cohort_jobs, export_jobs, read_jobs)
        print_table(
            "One run of each, from a cold start.",
            ["Command", "Input", "Seconds", "Processor seconds"],
            (measured(*job) for jobs in kinds for job in jobs(Path(name))),
        )


if __name__ == "__main__":
    main()
