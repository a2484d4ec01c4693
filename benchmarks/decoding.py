"""CPU time and peak memory of decoding and aligning large scans, and of refusing hostile ones.

Run on Linux, from the repository's root: python -m benchmarks.decoding
"""

import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np

from parkpet.imaging.alignment import align
from parkpet.imaging.anatomy import template
from parkpet.imaging.decoding import decode, pack
from parkpet.imaging.refusal import Refusal
from parkpet.imaging.smoothing import smooth
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Grid, Volume, scaling
from tests import forms
from tests.imaging.decoding.hostile import HOSTILE
from tests.imaging.decoding.samples import lopsided

Result = TypeVar("Result")

SCANS = [
    ("nifti gzip", (168, 168, 148), 2.0),
    ("dicom", (440, 440, 160), 1.65),
    ("dicom", (948, 948, 345), 0.766),
]
"""A form, a shape and a spacing in mm. The last has ten times the voxels in the same field."""
REPEATS = 3
MEMORY_CAP_BYTES = 1 << 30


def write_scan(path: Path, form: str, shape: tuple[int, ...], spacing_mm: float) -> None:
    grid = Grid(shape, scaling(spacing_mm, -spacing_mm * np.array(shape) / 2))
    data = smooth(template(Tracer.FDG), 5.0).resampled(grid, outside=0.0).data
    # A scanner's air is never exactly zero, and zeros would flatter the decompression.
    data += 0.01 * data.max() * np.random.default_rng(0).random(shape, np.float32)
    path.write_bytes(forms.FORMS[form](Volume(data, grid.affine)))


def measure_scan(path: Path) -> str:
    payload = pack(path)
    decode_s = best_time(lambda: decode(payload))
    decode_mib = peak_mib()
    volume = decode(payload).volume
    align_s = best_time(lambda: align(volume, Tracer.FDG))
    return (
        f"{len(payload) >> 20} | {decode_s:.3f} | {decode_mib} | {align_s:.2f} | {peak_mib()} | "
        f"{1e9 * (decode_s + align_s) / volume.data.size:.1f}"
    )


def measure_refusal(path: Path) -> str:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
    decode(forms.dicom(lopsided()))
    started_s = time.process_time()
    try:
        decode(pack(path))
    except Refusal as refusal:
        return f"{refusal.reason} | {time.process_time() - started_s:.3f} | {peak_mib()}"
    raise AssertionError("The input was not refused.")


def best_time(work: Callable[[], object]) -> float:
    times_s = []
    for _ in range(REPEATS):
        started_s = time.process_time()
        work()
        times_s.append(time.process_time() - started_s)
    return min(times_s)


def peak_mib() -> int:
    """Unlike `ru_maxrss`, this does not inherit the parent process's peak."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) >> 10


def in_new_process(function: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scan")
        print("scan | upload MiB | decode s | peak MiB | align s | peak MiB | ns per voxel")
        for form, shape, spacing_mm in SCANS:
            in_new_process(write_scan, path, form, shape, spacing_mm)
            print(f"{form} {shape} | {in_new_process(measure_scan, path)}", flush=True)

        print("\ninput, under a 1 GiB cap | reason | s | peak MiB")
        for name, (_, build) in HOSTILE.items():
            path.write_bytes(build())
            print(f"{name} | {in_new_process(measure_refusal, path)}", flush=True)
        with path.open("wb") as file:
            file.truncate(8 << 30)
        print(f"8 GiB file | {in_new_process(measure_refusal, path)}")


if __name__ == "__main__":
    main()
