"""`parkpet serve` and `parkpet triton`."""

import asyncio
import logging
import signal
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from parkpet.cli.connection import addresses_option, checked_tls, listening_tls, pem_option
from parkpet.cli.options import Models, address_option, required
from parkpet.method.errors import ParkpetError
from parkpet.orchestrator.channel import Address

if TYPE_CHECKING:
    from parkpet.method.manifest import Repository
    from parkpet.orchestrator.service.settings import Settings

_log = logging.getLogger("parkpet")

_DAY_S = 86_400
_CERT = "The server's certificate chain, in PEM."
_KEY = "That certificate's key."
_CLIENT_CA = "Serve only clients that this authority signed."
_INSECURE = "Allow gRPC beyond loopback without TLS."


def _number(panel: str, meaning: str, **bounds: Any) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(help=meaning, rich_help_panel=panel, **bounds)
    return option


_limit = partial(_number, "Limits on one scan", min=1)
_bound = partial(_number, "Capacity, by default from the container's cores and memory", min=1)
_seconds = partial(_number, "Times", min=0, max=_DAY_S)


def _from(variable: str, option: typer.models.OptionInfo) -> typer.models.OptionInfo:
    option.envvar = f"PARKPET_{variable}"
    return option


def serve(
    models: Models = None,
    triton: Annotated[
        str | None,
        _from("TRITON", addresses_option("Run the networks on this Triton server, or these.")),
    ] = None,
    listen: Annotated[
        Address, _from("LISTEN", address_option("Where to listen for gRPC."))
    ] = "127.0.0.1:50051",  # type: ignore[assignment]
    metrics: Annotated[
        Address | None,
        _from("METRICS", address_option("Serve /metrics, /livez and /readyz here, in plain HTTP.")),
    ] = None,
    log_level: Annotated[
        Literal["info", "warning", "error"],
        _from("LOG_LEVEL", typer.Option(help="Audit lines are at `info`.")),
    ] = "info",
    tls_cert: Annotated[Path | None, _from("TLS_CERT", pem_option(_CERT))] = None,
    tls_key: Annotated[Path | None, _from("TLS_KEY", pem_option(_KEY))] = None,
    tls_client_ca: Annotated[Path | None, _from("TLS_CLIENT_CA", pem_option(_CLIENT_CA))] = None,
    triton_ca: Annotated[
        Path | None, _from("TRITON_CA", pem_option("Use TLS to Triton, and trust this authority."))
    ] = None,
    triton_cert: Annotated[
        Path | None, _from("TRITON_CERT", pem_option("The certificate to show to Triton."))
    ] = None,
    triton_key: Annotated[Path | None, _from("TRITON_KEY", pem_option(_KEY))] = None,
    insecure: Annotated[
        bool, _from("INSECURE", typer.Option("--insecure", help=_INSECURE, rich_help_panel="TLS"))
    ] = False,
    workers: Annotated[int | None, _from("WORKERS", _bound("Scans registered at once."))] = None,
    max_requests: Annotated[
        int | None, _from("MAX_REQUESTS", _bound("Scans in flight. Further calls are turned away."))
    ] = None,
    max_in_flight_mib: Annotated[
        int | None, _from("MAX_IN_FLIGHT_MIB", _bound("Memory for all their uploads and voxels."))
    ] = None,
    max_upload_mib: Annotated[int, _from("MAX_UPLOAD_MIB", _limit("The largest upload."))] = 1024,
    max_unpacked_mib: Annotated[
        int, _from("MAX_UNPACKED_MIB", _limit("The most it may unpack to."))
    ] = 4096,
    max_files: Annotated[int, _from("MAX_FILES", _limit("The most files in a study."))] = 20_000,
    max_voxels: Annotated[int, _from("MAX_VOXELS", _limit("The most in a frame."))] = 400_000_000,
    stall_timeout_s: Annotated[
        float, _from("STALL_TIMEOUT_S", _seconds("End a call that sends or takes nothing.", min=1))
    ] = 30,
    shutdown_delay_s: Annotated[
        float, _from("SHUTDOWN_DELAY_S", _seconds("After SIGTERM, serve on while not ready."))
    ] = 0,
    grace_s: Annotated[
        float, _from("GRACE_S", _seconds("Then give the calls in flight this long."))
    ] = 30,
    max_connection_age_s: Annotated[
        float,
        _from("MAX_CONNECTION_AGE_S", _seconds("Make clients look for new replicas. 0 is never.")),
    ] = 300,
) -> None:
    """Serve readings over gRPC until interrupted."""
    location = required(models)
    tls = listening_tls(listen, tls_client_ca, tls_cert, tls_key, insecure)
    triton_tls = checked_tls(triton_ca, triton_cert, triton_key)
    if triton_tls and not triton:
        raise typer.BadParameter("TLS to Triton needs its address.", param_hint="--triton")
    from parkpet.imaging.decoding import Limits
    from parkpet.method.manifest import Repository
    from parkpet.orchestrator.service.logs import log_as_json
    from parkpet.orchestrator.service.settings import Capacity, Settings

    scan_bytes = max_in_flight_mib and max_in_flight_mib << 20
    settings = Settings(
        listen=listen,
        tls=tls,
        metrics=metrics,
        triton=triton,
        triton_tls=triton_tls,
        limits=Limits(max_upload_mib << 20, max_unpacked_mib << 20, max_files, max_voxels),
        capacity=Capacity.of_machine(workers, max_requests, scan_bytes),
        stall_timeout_s=stall_timeout_s,
        shutdown_delay_s=shutdown_delay_s,
        grace_s=grace_s,
        max_connection_age_s=max_connection_age_s,
    )
    log_as_json(log_level)
    try:
        asyncio.run(_until_signalled(Repository.open(location), settings))
    except ParkpetError as error:
        _log.error("%s", error)
        raise typer.Exit(1) from None


async def _until_signalled(repository: "Repository", settings: "Settings") -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    from parkpet.method.normals import Normals
    from parkpet.orchestrator.model_info import model_info
    from parkpet.orchestrator.service.server import serving

    _log.info("%s", model_info(repository.manifest, Normals.stored_in(repository)).model.notice)
    async with serving(repository, settings):
        await stop.wait()


def triton(
    models: Models = None,
    listen: Annotated[Address, address_option("Where to listen for gRPC.")] = "127.0.0.1:8001",  # type: ignore[assignment]
    tls_cert: Annotated[Path | None, pem_option(_CERT)] = None,
    tls_key: Annotated[Path | None, pem_option(_KEY)] = None,
    tls_client_ca: Annotated[Path | None, pem_option(_CLIENT_CA)] = None,
    insecure: Annotated[
        bool, _from("INSECURE", typer.Option("--insecure", help=_INSECURE, rich_help_panel="TLS"))
    ] = False,
) -> None:
    """Run a Triton server on this machine's CPU until interrupted."""
    location = required(models)
    tls = listening_tls(listen, tls_client_ca, tls_cert, tls_key, insecure)
    from parkpet.method.manifest import Repository
    from parkpet.orchestrator.engines.local_triton import local_triton

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(0))
    with local_triton(Repository.open(location), listen, tls) as process:
        raise typer.Exit(1 if process.wait() else 0)
