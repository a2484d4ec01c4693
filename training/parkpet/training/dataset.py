"""A cohort's scans, prepared once for each model and kept on disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap
from rich.progress import Progress

from parkpet.imaging.alignment import align
from parkpet.imaging.decoding import Choices, decode, pack
from parkpet.imaging.inputs import InputSpec, prepare
from parkpet.imaging.refusal import Refusal
from parkpet.imaging.volume import Floats
from parkpet.method.manifest import ScanCounts, read_record
from parkpet.method.presets import Preset, Record
from parkpet.training.cohort import Row
from parkpet.training.parallel import in_parallel

_INPUTS = ("classifiers.npy", "metaad.npy")


class _Index(Record):
    """Written last, so that it also marks the arrays as complete."""

    simulated: list[int]
    refused: dict[int, str]


@dataclass(frozen=True, eq=False)
class Dataset:
    """The arrays are mapped from disk and indexed like `rows`."""

    rows: Sequence[Row]
    classifier_inputs: Floats
    metaad_inputs: Floats
    simulated: frozenset[int]
    refused: dict[int, str]

    def counts(self, indices: Sequence[int]) -> ScanCounts:
        simulated = len(self.simulated.intersection(indices))
        return ScanCounts(real=len(indices) - simulated, simulated=simulated)


def _prepare_row(specs: Sequence[InputSpec], row: Row) -> tuple[list[Floats], bool] | Refusal:
    try:
        scan = decode(pack(row.scan), Choices(row.tracer, row.series, row.stored_as))
        aligned = align(scan.volume, row.tracer)
    except Refusal as refusal:
        return refusal
    return [prepare(aligned, spec).data.astype(np.float16) for spec in specs], scan.simulated


def _write(rows: Sequence[Row], preset: Preset, folder: Path, progress: Progress) -> _Index:
    specs = (preset.classifiers.input, preset.metaad.input)
    arrays = [
        open_memmap(folder / name, "w+", np.float16, (len(rows), *spec.shape))
        for name, spec in zip(_INPUTS, specs, strict=True)
    ]
    simulated, refused = [], {}
    results = in_parallel(partial(_prepare_row, specs), rows, "prepare", progress)
    for index, result in enumerate(results):
        if isinstance(result, Refusal):
            refused[index] = result.message
            continue
        inputs, is_simulated = result
        for array, data in zip(arrays, inputs, strict=True):
            array[index] = data
        if is_simulated:
            simulated.append(index)
    for array in arrays:
        array.flush()
    return _Index(simulated=simulated, refused=refused)


def prepare_cohort(
    rows: Sequence[Row], preset: Preset, folder: Path, progress: Progress
) -> Dataset:
    """Prepare every scan into `folder`, unless an earlier call has finished doing so."""
    marker = folder / "index.json"
    if not marker.exists():
        folder.mkdir(exist_ok=True)
        marker.write_text(_write(rows, preset, folder, progress).model_dump_json())
    index = read_record(_Index, marker)
    classifiers, metaad = (np.load(folder / name, mmap_mode="r") for name in _INPUTS)
    return Dataset(rows, classifiers, metaad, frozenset(index.simulated), index.refused)
