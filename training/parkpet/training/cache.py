"""Prepared scans on disk, named for their content, so that a changed scan is prepared afresh."""

import hashlib
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from parkpet.imaging.alignment import align
from parkpet.imaging.decoding import Choices, decode, pack
from parkpet.imaging.inputs import PREPARATION_VERSION, InputSpec, Prepared, prepare_each
from parkpet.imaging.refusal import Reason, Refusal
from parkpet.imaging.regions import Region
from parkpet.imaging.volume import Floats
from parkpet.method.errors import ParkpetError
from parkpet.method.manifest import read_record
from parkpet.method.presets import Record
from parkpet.training.cohort import Row
from parkpet.training.fingerprint import fingerprint

_FACTS = "facts.json"


class Facts(Record):
    fingerprint: str
    simulated: bool
    fwhm_mm: float
    coverage: dict[Region, float]


def create_cache(folder: Path) -> None:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ParkpetError(
            f"Prepared scans cannot be kept in {folder}: {error.strerror}. Give another --cache."
        ) from None


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    partial.write_bytes(content)
    partial.replace(path)


def _payload(row: Row) -> bytes:
    try:
        return pack(row.scan)
    except OSError as error:
        raise Refusal(Reason.CORRUPT_FILE, f"It cannot be opened: {error.strerror}.") from None


@cache
def _file_name(spec: InputSpec) -> str:
    return f"{hashlib.sha256(spec.model_dump_json().encode()).hexdigest()[:16]}.npy"


@cache
def _layout(spec: InputSpec) -> np.dtype[np.void]:
    size = int(np.prod(spec.shape))
    return np.dtype([("data", "f2", spec.shape), ("seen", "u1", -(-size // 8)), ("mean", "f8")])


@dataclass(frozen=True)
class Entry:
    """One scan's folder in the cache. A refusal is not kept."""

    row: Row
    folder: Path

    @classmethod
    def of(cls, row: Row, cache: Path) -> Self:
        digest = hashlib.sha256(f"{row.tracer} {row.series} {row.stored_as}".encode())
        try:
            digest.update(_payload(row))
        except Refusal:
            digest.update(b"unreadable")
        return cls(row, cache / f"v{PREPARATION_VERSION}" / digest.hexdigest()[:32])

    def holds(self, specs: Sequence[InputSpec]) -> bool:
        return all((self.folder / name).exists() for name in (_FACTS, *map(_file_name, specs)))

    def fill(self, specs: Sequence[InputSpec]) -> Refusal | None:
        row = self.row
        try:
            scan = decode(_payload(row), Choices(row.tracer, row.series, row.stored_as))
            aligned = align(scan.volume, row.tracer)
        except Refusal as refusal:
            return refusal
        self.folder.mkdir(parents=True, exist_ok=True)
        for spec, prepared in zip(specs, prepare_each(aligned, specs), strict=True):
            file = io.BytesIO()
            fields = (prepared.data, np.packbits(prepared.seen), prepared.brain_mean)
            np.save(file, np.array(fields, _layout(spec)))
            write_atomically(self.folder / _file_name(spec), file.getvalue())
        facts = Facts(
            fingerprint=fingerprint(scan.volume),
            simulated=scan.simulated,
            fwhm_mm=aligned.quality.fwhm_mm,
            coverage=aligned.quality.coverage,
        )
        write_atomically(self.folder / _FACTS, facts.model_dump_json().encode())
        return None

    def facts(self) -> Facts:
        return read_record(Facts, self.folder / _FACTS)

    def voxels(self, spec: InputSpec) -> Floats:
        """In half precision, as they are stored."""
        data: Floats = np.load(self.folder / _file_name(spec))["data"]
        return data

    def load(self, spec: InputSpec) -> Prepared:
        stored = np.load(self.folder / _file_name(spec))
        data = stored["data"].astype(np.float32)
        seen = np.unpackbits(stored["seen"], count=data.size).reshape(data.shape).astype(bool)
        return Prepared(data, seen, float(stored["mean"]))
