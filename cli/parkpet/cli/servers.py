"""`parkpet serve` and `parkpet triton`."""

import asyncio
import logging
import signal
import sys
from typing import Annotated

import typer

from parkpet.cli.options import Models, Triton, address_option, required
from parkpet.orchestrator.channel import Address

_log = logging.getLogger("parkpet")

Listen = Annotated[Address, address_option("Where to listen for gRPC.")]


def serve(
    models: Models = None,
    triton: Triton = None,
    listen: Listen = "127.0.0.1:50051",  # type: ignore[assignment]
    metrics: Annotated[Address | None, address_option("Serve Prometheus metrics here.")] = None,
    max_upload_mib: Annotated[int, typer.Option(min=1, help="The largest upload.")] = 1024,
    max_unpacked_mib: Annotated[int, typer.Option(min=1, help="The most it may unpack to.")] = 4096,
    max_files: Annotated[int, typer.Option(min=1, help="The most files in a study.")] = 20_000,
    max_voxels: Annotated[int, typer.Option(min=1, help="The most in a frame.")] = 400_000_000,
) -> None:
    """Serve readings over gRPC until interrupted."""
    location = required(models)
    from parkpet.imaging.decoding import Limits
    from parkpet.method.manifest import Repository
    from parkpet.orchestrator.messages import model_info
    from parkpet.orchestrator.service.server import serving

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    _log.setLevel(logging.INFO)
    repository = Repository.open(location)
    limits = Limits(max_upload_mib << 20, max_unpacked_mib << 20, max_files, max_voxels)
    engine = str(triton) if triton else None

    async def until_signalled() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        server = serving(repository, listen, triton=engine, metrics_at=metrics, limits=limits)
        async with server as endpoints:
            _log.info("%s", model_info(repository.manifest).model.notice)
            if endpoints.metrics:
                _log.info("Metrics at http://%s/metrics", endpoints.metrics)
            _log.info("Serving on %s", endpoints.grpc)
            await stop.wait()

    asyncio.run(until_signalled())


def triton(
    models: Models = None,
    listen: Listen = "127.0.0.1:8001",  # type: ignore[assignment]
) -> None:
    """Run a Triton server on this machine's CPU until interrupted."""
    location = required(models)
    from parkpet.method.manifest import Repository
    from parkpet.orchestrator.engines.local_triton import local_triton

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(0))
    with local_triton(Repository.open(location), listen) as process:
        raise typer.Exit(1 if process.wait() else 0)
