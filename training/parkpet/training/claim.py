"""What a run or a study was started with, so that only the same one resumes in its folder."""

import hashlib
from pathlib import Path
from typing import Literal, Self

from parkpet.imaging.inputs import PREPARATION_VERSION
from parkpet.method.errors import ParkpetError, require_new_folder
from parkpet.method.manifest import read_record
from parkpet.method.presets import Preset, Record
from parkpet.training.cache import write_atomically
from parkpet.training.dataset import Dataset

_SPLIT_BY = {"subject", "diagnosis", "tracer", "split", "series", "stored_as"}
_REPORTED_BY = {"site", "visit", "clinical"}
_CALLED = {"preset": "preset or budget", "start": "--start-from", "fill_gaps": "--fill-gaps"}


def resumes(path: Path) -> bool:
    """Whether there are settings at `path`. If not, its folder must be new."""
    if not path.exists():
        require_new_folder(path.parent)
    return path.exists()


class Settings(Record):
    format_version: Literal[1, 2, 3] = 3
    preset: Preset
    seed: int
    preparation_version: int = PREPARATION_VERSION
    cohort: str
    """A hash of the labels and the scans' sizes, then one of the other cells and the scans."""
    start: str | None = None
    """The digest of the models that training began with."""
    fill_gaps: bool = False

    @classmethod
    def of(cls, data: Dataset, preset: Preset, seed: int) -> Self:
        labels, rest = hashlib.sha256(), hashlib.sha256()
        for row, entry in zip(data.rows, data.entries, strict=True):
            files = row.scan.rglob("*") if row.scan.is_dir() else [row.scan]
            size = sum(file.stat().st_size for file in files if file.is_file())
            labels.update(f"{row.model_dump_json(include=_SPLIT_BY)}{row.scan.name}{size}".encode())
            rest.update(f"{row.model_dump_json(include=_REPORTED_BY)}{entry.folder.name}".encode())
        return cls(preset=preset, seed=seed, cohort=labels.hexdigest() + rest.hexdigest())

    def claim(self, path: Path) -> None:
        """Save these settings, or check that they are the ones that were saved."""
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, self.model_dump_json(indent=2).encode())
        earlier = read_record(Settings, path).but(format_version=self.format_version)
        # An older run has only the first hash.
        if self.cohort.startswith(earlier.cohort):
            earlier = earlier.but(cohort=self.cohort)
        if changed := [name for name, value in self if getattr(earlier, name) != value]:
            what = _CALLED.get(changed[0], changed[0])
            raise ParkpetError(f"{path.parent} holds a run with another {what}. Give a new folder.")


def preset_to_follow(path: Path, preset: Preset) -> Preset:
    """What an earlier release began is finished as it was begun."""
    begun = read_record(Settings, path).preset if path.exists() else preset
    return begun if preset.supersedes(begun) else preset
