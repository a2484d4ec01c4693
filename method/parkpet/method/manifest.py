"""A model repository's manifest.json, and the names that its models answer to."""

import hashlib
import json
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Literal, Self, TypeVar

from pydantic import NonNegativeInt, ValidationError

from parkpet.imaging.inputs import PREPARATION_VERSION
from parkpet.method.decision import Thresholds
from parkpet.method.diagnosis import Diagnosis
from parkpet.method.errors import ParkpetError
from parkpet.method.presets import Preset, Record

MANIFEST = "manifest.json"
NORMALS = "normals.json"
FUSION = "fusion.json"
SEEN = "seen.txt"
"""The fingerprint of each scan that the models, cut-offs or normals saw, one a line."""
DIGEST_PARAMETER = "parkpet_digest"
"""The parameter in each Triton config that holds the manifest's digest."""


@dataclass(frozen=True)
class Model:
    """A network's name and its tensors' names. Tensors are FP32, with the batch first."""

    name: str
    input: str
    output: str

    @property
    def file(self) -> str:
        return f"{self.name}/1/model.onnx"

    @property
    def steps(self) -> tuple[Self]:
        return (self,)


GATE = Model("gate", "scan", "probability")
DMI = Model("dmi", "scan", "members")
CFT_GENERATOR = Model("cft_generator", "fdg", "synthetic_cft")
FDG_GENERATOR = Model("fdg_generator", "cft", "synthetic_fdg")
MODELS = (GATE, DMI, CFT_GENERATOR, FDG_GENERATOR)
"""Every repository has these."""
SALIENCY = Model("saliency", "scan", "saliency")
PD_CLASSIFIER = Model("pd_classifier", "scan_and_residual", "probability")


@dataclass(frozen=True)
class Ensemble:
    """A chain in which each model reads the last one's output. It returns every output."""

    name: str
    steps: tuple[Model, ...]

    @property
    def input(self) -> str:
        return self.steps[0].input


METAAD = Ensemble("metaad", (CFT_GENERATOR, FDG_GENERATOR))


class TrainingData(StrEnum):
    SYNTHETIC = "synthetic"
    MIXED = "mixed"
    REAL = "real"


_TRAINED_ON = {
    TrainingData.SYNTHETIC: "These models were trained on simulated scans only. "
    "Their results say nothing about a patient.",
    TrainingData.MIXED: "These models were trained partly on simulated scans. For research only.",
    TrainingData.REAL: "These models were trained on real scans. For research only.",
}


class ScanCounts(Record):
    real: NonNegativeInt
    simulated: NonNegativeInt


class Summary(Record):
    """What training found, apart from the weights."""

    preset: Preset
    preparation_version: int
    classes: tuple[Diagnosis, ...]
    thresholds: Thresholds
    trained_on: dict[str, ScanCounts]
    validation: dict[str, float]
    not_validated: tuple[Diagnosis, ...] = ()
    """The classes of which validation scored too few subjects to say anything."""
    started_from: str | None = None
    """The name of the models whose weights training began with."""
    gaps: tuple[str, ...] = ()
    """What the cohort lacked, and simulated scans stood in for."""

    @property
    def training_data(self) -> TrainingData:
        if not any(counts.real for counts in self.trained_on.values()):
            return TrainingData.SYNTHETIC
        if any(counts.simulated for counts in self.trained_on.values()):
            return TrainingData.MIXED
        return TrainingData.REAL

    @property
    def notice(self) -> str:
        """What to show beside any result of these models."""
        sentences = [_TRAINED_ON[self.training_data]]
        if self.started_from:
            sentences.append(f'Training started from the models "{self.started_from}".')
        if self.gaps:
            sentences.append(
                f"Simulated scans stood in, as the cohort had only {'; '.join(self.gaps)}."
            )
        if self.not_validated:
            classes = ", ".join(self.not_validated)
            sentences.append(f"Not validated, for lack of subjects: {classes}.")
        return " ".join(sentences)


class Manifest(Summary):
    format_version: Literal[1, 2, 3] = 3
    name: str
    files: dict[str, str]
    """The SHA-256 of each file but the manifest and Triton's configs."""
    digest: str

    @property
    def summary(self) -> Summary:
        return Summary(**{name: getattr(self, name) for name in Summary.model_fields})

    @property
    def models(self) -> tuple[Model, ...]:
        optional = (model for model in (SALIENCY, PD_CLASSIFIER) if model.file in self.files)
        return (*MODELS, *optional)

    @classmethod
    def of(cls, summary: Summary, name: str, files: dict[str, str]) -> Self:
        return cls(**dict(summary), name=name, files=files, digest=_digest(summary, files))


def _digest(summary: Summary, files: dict[str, str]) -> str:
    """One hash of everything in a repository that decides a reading."""
    content = {
        "classes": summary.classes,
        "files": files,
        "inputs": [spec.model_dump() for spec in summary.preset.inputs],
        "thresholds": summary.thresholds.model_dump(exclude_none=True),
    }
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


_Stored = TypeVar("_Stored", bound=Record)


def read_record(kind: type[_Stored], path: Path) -> _Stored:
    try:
        return kind.model_validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        problems = {".".join(map(str, e["loc"])) or "the file": e["msg"] for e in error.errors()}
        if "format_version" in problems:
            raise ParkpetError(f"{path} is in a newer format. Upgrade parkpet.") from None
        where, problem = next(iter(problems.items()))
        raise ParkpetError(f"{path} is not valid. In {where}: {problem}.") from None


@dataclass(frozen=True)
class Repository:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, location: Path | str) -> Self:
        """Open a model repository's folder, or "reference" for those that ship with parkpet."""
        folder = _reference_folder() if location == "reference" else Path(location)
        if not (folder / MANIFEST).is_file():
            raise ParkpetError(
                f"{folder} has no {MANIFEST}. Give a folder that `parkpet export` wrote."
            )
        manifest = read_record(Manifest, folder / MANIFEST)
        if manifest.digest != _digest(manifest, manifest.files):
            raise ParkpetError(f"{folder / MANIFEST} has been edited. Export the run again.")
        if manifest.preparation_version != PREPARATION_VERSION:
            raise ParkpetError(
                f"These models were trained on scans prepared in another way (version "
                f"{manifest.preparation_version}, not {PREPARATION_VERSION}). Upgrade parkpet."
            )
        return cls(folder, manifest)

    def weights(self, model: Model) -> Path:
        """A model's ONNX file, checked against the manifest."""
        return self._checked(model.file)

    def file(self, name: str) -> Path | None:
        """A file that a repository need not have, checked against the manifest."""
        return self._checked(name) if name in self.manifest.files else None

    def seen(self) -> frozenset[str]:
        path = self.file(SEEN)
        return frozenset(path.read_text().split() if path else ())

    def _checked(self, name: str) -> Path:
        path = self.folder / name
        if not path.is_file() or file_digest(path) != self.manifest.files.get(name):
            raise ParkpetError(
                f"{path} is missing or differs from the manifest. Copy or export the models again."
            )
        return path


def _reference_folder() -> Path:
    """Inside the package in a wheel, and at the top of a checkout."""
    here = Path(__file__).parent
    packaged = here / "reference"
    return packaged if packaged.is_dir() else here.parents[2] / "model_repository"
