"""`parkpet read`."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from parkpet.cli.options import Models, Triton, address_option, required
from parkpet.cli.terminal import errors
from parkpet.imaging.refusal import Refusal
from parkpet.orchestrator.channel import Address

if TYPE_CHECKING:
    from parkpet.orchestrator.reader import Reader
    from parkpet.v1.reader_pb2 import Reading, ReadScanResponse

_EXIT_REFUSED = 3


def _reader(models: str | None, triton: Address | None, server: Address | None) -> "Reader":
    if server:
        from parkpet.orchestrator.client import Client

        return Client(str(server))
    models = required(models)
    from parkpet.orchestrator.local import LocalReader

    return LocalReader(models, str(triton) if triton else None)


def _folder_name(scan: Path) -> str:
    name = scan.name if scan.name.strip(".") else scan.resolve().name
    return re.sub(r"(?i)(\.(nii|hdr|img|dcm|zip))?(\.gz)?$", "", name).strip(".") or "scan"


def read(
    context: typer.Context,
    scans: Annotated[
        list[Path],
        typer.Argument(
            exists=True, help="NIfTI or Analyze files, DICOM files or folders, or zips."
        ),
    ],
    models: Models = None,
    triton: Triton = None,
    server: Annotated[Address | None, address_option("Send the scans to this server.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON a scan.")] = False,
    out: Annotated[
        Path | None, typer.Option(file_okay=False, help="Write each scan's maps to a folder here.")
    ] = None,
    series: Annotated[
        str | None, typer.Option(help="The DICOM series to read: its number, UID or description.")
    ] = None,
    stored_as: Annotated[
        Literal["radiological", "neurological"] | None,
        typer.Option(help="Left and right, for a file whose header does not fix them."),
    ] = None,
) -> None:
    """Read FDG brain scans. Exits with 3 if any was refused."""
    source = context.get_parameter_source("models")
    if server and (triton or (source and source.name == "COMMANDLINE")):
        raise typer.BadParameter("a server has its own models and engine.", param_hint="--server")
    results: list[tuple[str, Reading | Refusal]] = []
    with _reader(models, triton, server) as reader, ExitStack() as ending:
        from parkpet.cli.table import print_readings
        from parkpet.orchestrator.outputs.text import to_json

        if out:
            out.mkdir(parents=True, exist_ok=True)
        if not as_json:
            # Also after a failure, so that the readings before it are not lost.
            ending.callback(print_readings, results, "scan")
        for scan in scans:
            response: ReadScanResponse | None = None
            try:
                response = reader.read(scan, series=series, stored_as=stored_as, maps=bool(out))
            except Refusal as refusal:
                results.append((str(scan), refusal))
            else:
                results.append((str(scan), response.reading))
            if as_json:
                print(to_json(results[-1][1]), flush=True)
            if out and response:
                from parkpet.orchestrator.outputs.folder import save

                errors.print(f"Wrote {save(response, out, _folder_name(scan))}", soft_wrap=True)
    if any(isinstance(result, Refusal) for _, result in results):
        raise typer.Exit(_EXIT_REFUSED)
