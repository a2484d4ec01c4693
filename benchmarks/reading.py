"""A reading through each interface, what each output adds, a cold start, and a server's memory.

Run from the repository's root: make bench
"""

import io
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.timing import LARGE, SMALL, USUAL, in_ms, in_turns, patient, print_table, timed
from parkpet.method.clinical import Clinical
from parkpet.orchestrator.client import Client
from parkpet.orchestrator.local import LocalReader
from parkpet.orchestrator.reader import Reader
from parkpet.orchestrator.stopwatch import STAGES
from tests import forms, processes

NIFTI, DICOM = "`.nii.gz`", "DICOM"
SCANS = [(USUAL, NIFTI), (SMALL, NIFTI), (LARGE, DICOM)]
REPEATS, FEWER_REPEATS = 15, 5
EXTRAS = {
    "Maps in MNI space": {"maps": True},
    "Maps on the scan's grid": {"native_maps": True},
    "The report": {"report": True},
    "Saliency": {"saliency": True},
    "Clinical features": {"clinical": Clinical(age=60)},
}

Rows = Iterator[list[str]]


@cache
def payload(size: str, form: str) -> bytes:
    return {NIFTI: forms.nifti_gz, DICOM: forms.dicom}[form](patient(size))


def interfaces(readers: dict[str, Reader]) -> Rows:
    def stages_and_total(reader: Reader, scan: bytes) -> list[float]:
        response, seconds = timed(reader.read, scan)
        return [*(response.stage_seconds[stage] for stage in STAGES), seconds]

    for size, form in SCANS:
        scan = payload(size, form)
        turns = [[stages_and_total(r, scan) for r in readers.values()] for _ in range(1 + REPEATS)]
        medians = np.median(turns[1:], axis=0)
        for name, row in zip(readers, medians, strict=True):
            yield [f"{size} {form}", name, *in_ms(*row), f"{row[-1] / medians[0, -1]:.2f}"]


def extras(reader: Reader) -> Rows:
    cells: dict[str, list[str]] = {}
    for size, form in SCANS:
        scan = payload(size, form)
        options = {"": {}, **EXTRAS, "A prior": {"prior": scan}, "DICOM objects": {"dicom": True}}
        works = {name: partial(reader.read, scan, **asked) for name, asked in options.items()}
        times = {name: median(own[1:]) for name, own in in_turns(works, 1 + FEWER_REPEATS).items()}
        plain = times.pop("")
        for name, seconds in times.items():
            added = f"{in_ms(seconds - plain)[0]} ({seconds / plain - 1:.2f})"
            cells.setdefault(name, []).append(added if DICOM not in name or form == DICOM else "")
    return ([name, *row] for name, row in cells.items())


def against_dcm2niix(reader: Reader, tools: Path, folder: Path) -> Rows:
    """From a folder of slices. dcm2niix is quickest when it writes no sidecar and no gzip."""
    # The one in bin/ would start Python first.
    (program,) = tools.glob("lib/*/site-packages/dcm2niix/dcm2niix")
    convert = [program, "-b", "n", "-z", "n", "-w", "1", "-f", "converted", "-o", folder]
    for size in (SMALL, USUAL, LARGE):
        zipfile.ZipFile(io.BytesIO(payload(size, DICOM))).extractall(study := folder / size)
        works = {
            "ours": partial(reader.read, study),
            "convert": partial(subprocess.run, [*convert, study], check=True, capture_output=True),
            "read": partial(reader.read, folder / "converted.nii"),
        }
        ours, *theirs = (median(own[1:]) for own in in_turns(works, 1 + FEWER_REPEATS).values())
        yield [size, *in_ms(ours, *theirs), f"{ours / sum(theirs):.2f}"]


def cold_starts(server: str, folder: Path) -> Rows:
    def read(*options: object) -> None:
        processes.parkpet("read", scan, *options).check_returncode()

    (scan := folder / "scan.nii.gz").write_bytes(payload(USUAL, NIFTI))
    works = {
        "`--models reference`": partial(read, "--models", "reference"),
        "`--server`": partial(read, "--server", server),
    }
    return ([name, f"{median(own):.2f}"] for name, own in in_turns(works, FEWER_REPEATS).items())


def resident_mb(server: processes.Server) -> str:
    kib = subprocess.check_output(["ps", "-o", "rss=", "-p", str(server.process.pid)])
    return f"{int(kib) * 1024 / 1e6:.0f}"


def main(tools: Path) -> None:
    with ExitStack() as stack:

        def folder() -> Path:
            return Path(stack.enter_context(tempfile.TemporaryDirectory()))

        triton = stack.enter_context(processes.triton(folder()))
        server = stack.enter_context(processes.serve(folder()))
        on_triton = stack.enter_context(processes.serve(folder(), "--triton", triton.address))
        local = stack.enter_context(LocalReader("reference"))
        readers: dict[str, Reader] = {
            "Python": local,
            "gRPC": stack.enter_context(Client(server.address)),
            "gRPC, Triton": stack.enter_context(Client(on_triton.address)),
        }
        servers = {"Embedded": server, "With Triton, not counting Triton": on_triton}
        when_ready = {name: resident_mb(each) for name, each in servers.items()}
        print_table(
            f"A warm reading, in ms: the median of {REPEATS}.",
            ["Scan", "Interface", *STAGES, "Total", "To Python"],
            interfaces(readers),
        )
        print_table(
            "A server's resident memory at rest, in MB.",
            ["Server", "When ready", "After those readings"],
            ([name, when_ready[name], resident_mb(each)] for name, each in servers.items()),
        )
        print_table(
            f"A folder of DICOM slices, in ms: the median of {FEWER_REPEATS}.",
            ["Scan", "parkpet", "dcm2niix", "Reading its NIfTI", "parkpet to those two"],
            against_dcm2niix(local, tools, folder()),
        )
        print_table(
            f"A cold start on the {USUAL} scan: the median of {FEWER_REPEATS}.",
            ["`parkpet read`", "Seconds"],
            cold_starts(server.address, folder()),
        )
        print_table(
            "What each output adds, in ms and as a share of a plain reading.",
            ["Asked for", *(f"{size} {form}" for size, form in SCANS)],
            extras(local),
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
