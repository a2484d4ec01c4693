"""`parkpet read`."""

import re
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from parkpet.cli.connection import TlsCa, TlsCert, TlsKey, addresses_option, checked_tls
from parkpet.cli.options import Models, Triton, required
from parkpet.cli.terminal import errors
from parkpet.imaging.refusal import Refusal
from parkpet.orchestrator.channel import Address, Tls

if TYPE_CHECKING:
    from parkpet.method.clinical import Clinical
    from parkpet.orchestrator.reader import Reader
    from parkpet.v1.reader_pb2 import Reading, ReadScanResponse

_EXIT_REFUSED = 3
_FOLLOW_UP, _CLINICAL = "Follow-up", "Clinical features, for the fused indices"

_StoredAs = Literal["radiological", "neurological"] | None


def _feature(meaning: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(help=meaning, rich_help_panel=_CLINICAL)
    return option


def _clinical(scans: int, **features: object) -> "Clinical | None":
    from parkpet.orchestrator.options import InvalidOption, checked_clinical

    try:
        clinical = checked_clinical(**features)
    except InvalidOption as error:
        raise typer.BadParameter(str(error)) from None
    if clinical and scans > 1:
        raise typer.BadParameter("clinical features describe one scan. Give one scan with them.")
    return clinical


def _reader(
    models: str | None, triton: Address | None, server: str | None, tls: Tls | None
) -> "Reader":
    if server:
        from parkpet.orchestrator.client import Client

        return Client(server, tls=tls)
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
    server: Annotated[
        str | None, addresses_option("Send the scans to this server, or these.")
    ] = None,
    tls_ca: TlsCa = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    model_digest: Annotated[
        str, typer.Option(help="Fail unless the models have this digest.")
    ] = "",
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON a scan.")] = False,
    out: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="Write each scan's report and maps to a folder here."),
    ] = None,
    saliency: Annotated[
        bool, typer.Option("--saliency", help="With --out: add maps of what moved the indices.")
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Raise each index's cut-off to at least 0.8.")
    ] = False,
    tracer: Annotated[
        Literal["fdg", "cft"], typer.Option(help="A CFT scan gets a residual map and no pattern.")
    ] = "fdg",
    series: Annotated[
        str | None, typer.Option(help="The DICOM series to read: its number, UID or description.")
    ] = None,
    stored_as: Annotated[
        _StoredAs, typer.Option(help="Left and right, for a file whose header does not fix them.")
    ] = None,
    prior: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            metavar="SCAN",
            help="An earlier scan of the same patient, to compare with.",
            rich_help_panel=_FOLLOW_UP,
        ),
    ] = None,
    prior_series: Annotated[
        str | None, typer.Option(help="--series, for the prior.", rich_help_panel=_FOLLOW_UP)
    ] = None,
    prior_stored_as: Annotated[
        _StoredAs, typer.Option(help="--stored-as, for the prior.", rich_help_panel=_FOLLOW_UP)
    ] = None,
    age: Annotated[float | None, _feature("In years.")] = None,
    sex: Annotated[
        Literal["F", "M"] | None,
        typer.Option(case_sensitive=False, help="Female or male.", rich_help_panel=_CLINICAL),
    ] = None,
    symptom_years: Annotated[float | None, _feature("Years since the first symptom.")] = None,
    updrs3: Annotated[float | None, _feature("The motor part of the UPDRS.")] = None,
    hoehn_yahr: Annotated[float | None, _feature("The Hoehn and Yahr stage.")] = None,
) -> None:
    """Read brain PET scans. Exits with 3 if any was refused."""
    source = context.get_parameter_source("models")
    if server and (triton or (source and source.name == "COMMANDLINE")):
        raise typer.BadParameter("a server has its own models and engine.", param_hint="--server")
    if (tls := checked_tls(tls_ca, tls_cert, tls_key)) and not server:
        raise typer.BadParameter("TLS is for a server. Give its address.", param_hint="--server")
    if saliency and not out:
        raise typer.BadParameter("its maps need a folder. Add --out DIR.", param_hint="--saliency")
    clinical = _clinical(
        len(scans),
        age=age,
        sex=sex,
        symptom_years=symptom_years,
        updrs3=updrs3,
        hoehn_yahr=hoehn_yahr,
    )
    results: list[tuple[str, Reading | Refusal]] = []
    with _reader(models, triton, server, tls) as reader, ExitStack() as ending:
        from parkpet.cli.table import print_readings
        from parkpet.orchestrator.outputs.text import to_json

        read_one = partial(
            reader.read,
            tracer=tracer,
            series=series,
            stored_as=stored_as,
            strict=strict,
            clinical=clinical,
            prior=prior,
            prior_series=prior_series,
            prior_stored_as=prior_stored_as,
            saliency=saliency,
            model_digest=model_digest,
        )
        if out:
            read_one = partial(read_one, maps=True, native_maps=True, report=True, dicom=True)
            out.mkdir(parents=True, exist_ok=True)
        if not as_json:
            # Also after a failure, so that the readings before it are not lost.
            ending.callback(print_readings, results, "scan")
        for scan in scans:
            response: ReadScanResponse | None = None
            try:
                response = read_one(scan, label=_folder_name(scan) if out else "")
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
