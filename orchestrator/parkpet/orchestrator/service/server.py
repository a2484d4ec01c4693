"""Starting and stopping the gRPC server, with health, reflection and the HTTP probes."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial

import grpc
from grpc_health.v1 import health_pb2_grpc
from grpc_health.v1.health import SERVICE_NAME as HEALTH
from grpc_reflection.v1alpha import reflection

from parkpet.method.errors import ParkpetError
from parkpet.method.manifest import Repository
from parkpet.orchestrator.channel import CHUNK_BYTES, MAX_MESSAGE_BYTES, Address
from parkpet.orchestrator.engines.triton import TritonEngine
from parkpet.orchestrator.engines.triton_replica import State
from parkpet.orchestrator.pipeline import Pipeline
from parkpet.orchestrator.service.admission import Admission
from parkpet.orchestrator.service.credentials import server_credentials
from parkpet.orchestrator.service.health import Health
from parkpet.orchestrator.service.metrics import Metrics
from parkpet.orchestrator.service.probes import probes
from parkpet.orchestrator.service.servicer import SERVICE, Servicer
from parkpet.orchestrator.service.settings import Settings

_log = logging.getLogger("parkpet.service")

_WARM_UP_AGAIN_S = 0.5
_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # gRPC's default lets a second server take the same port, and share its calls unnoticed.
    ("grpc.so_reuseport", 0),
    # With the probe, gRPC lets megabytes of a call flow in before we have admitted it.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.max_frame_size", 2 * CHUNK_BYTES),
    ("grpc.keepalive_time_ms", 60_000),
)


@dataclass(frozen=True)
class Endpoints:
    """Where a server listens. A port that was given as 0 is the one the system chose."""

    grpc: Address
    metrics: Address | None


@dataclass
class _Readiness:
    triton: TritonEngine | None = None
    is_warm: bool = False
    is_stopping: bool = False

    def can_read(self) -> bool:
        return self.is_warm and (self.triton is None or self.triton.is_ready)

    def is_ready(self) -> bool:
        return self.can_read() and not self.is_stopping


@asynccontextmanager
async def serving(repository: Repository, settings: Settings) -> AsyncIterator[Endpoints]:
    """Serve, and on leaving finish the calls in flight.

    With the embedded engine it is ready on entering. With Triton, it gets ready when Triton does.
    """
    readiness, metrics = _Readiness(), Metrics(repository.manifest)
    metrics.ready.set_function(readiness.is_ready)
    _log.info("Starting", extra={"fields": asdict(settings.capacity)})
    async with AsyncExitStack() as cleanup:
        if metrics_at := settings.metrics:
            try:
                http = probes(metrics_at, metrics.registry, readiness.is_ready)
                metrics_at = cleanup.enter_context(http)
            except OSError:
                raise _cannot_listen(metrics_at) from None
            _log.info("Metrics at http://%s/metrics", metrics_at)

        pipeline = await _open(repository, settings, readiness, cleanup)
        admission, health = Admission(settings.capacity), Health(SERVICE, readiness.is_ready)
        _observe(metrics, admission, pipeline, readiness.triton)
        servicer = Servicer(
            pipeline, admission, metrics, readiness.can_read, settings.stall_timeout_s
        )
        server, address = await _listen(servicer, health, settings)
        try:
            _log.info("Listening on %s", address)
            warming = asyncio.create_task(_warm_up(pipeline, readiness, address))
            cleanup.push_async_callback(_cancel, warming)
            if not readiness.triton:
                await warming
            yield Endpoints(address, metrics_at)
        finally:
            readiness.is_stopping = True
            _log.info("Stopping")
            if readiness.is_warm:
                await asyncio.sleep(settings.shutdown_delay_s)
            health.close()
            await server.stop(settings.grace_s)
            await admission.until_idle()


async def _open(
    repository: Repository, settings: Settings, readiness: _Readiness, cleanup: AsyncExitStack
) -> Pipeline:
    workers = settings.capacity.workers
    if settings.triton:
        readiness.triton = TritonEngine(settings.triton, repository.manifest, settings.triton_tls)
        pipeline = await Pipeline.on(readiness.triton, repository, settings.limits, workers)
    else:
        pipeline = await Pipeline.open(repository, None, settings.limits, workers)
    cleanup.push_async_callback(pipeline.close)
    return pipeline


def _observe(
    metrics: Metrics, admission: Admission, pipeline: Pipeline, triton: TritonEngine | None
) -> None:
    metrics.in_flight.set_function(lambda: admission.requests)
    metrics.scan_bytes.set_function(lambda: admission.scan_bytes)
    metrics.waiting.set_function(lambda: pipeline.workers.waiting)
    metrics.most_in_flight.set(admission.capacity.requests)
    metrics.most_scan_bytes.set(admission.capacity.scan_bytes)
    metrics.workers.set(admission.capacity.workers)
    if triton:
        for state in State:
            metrics.triton_replicas.labels(state).set_function(partial(triton.count, state))


async def _listen(
    servicer: Servicer, health: Health, settings: Settings
) -> tuple[grpc.aio.Server, Address]:
    listen, age_ms = settings.listen, round(settings.max_connection_age_s * 1000)
    ageing = [("grpc.max_connection_age_ms", age_ms)] if age_ms else []
    server = grpc.aio.server(handlers=[servicer.handler()], options=[*_OPTIONS, *ageing])
    health_pb2_grpc.add_HealthServicer_to_server(health, server)
    reflection.enable_server_reflection((SERVICE, HEALTH, reflection.SERVICE_NAME), server)
    try:
        if settings.tls:
            port = server.add_secure_port(str(listen), server_credentials(settings.tls))
        else:
            port = server.add_insecure_port(str(listen))
    except RuntimeError:
        raise _cannot_listen(listen) from None
    await server.start()
    return server, replace(listen, port=port)


def _cannot_listen(address: Address) -> ParkpetError:
    return ParkpetError(f"Cannot listen on {address}. Give a free port on this machine.")


async def _warm_up(pipeline: Pipeline, readiness: _Readiness, address: Address) -> None:
    if readiness.triton:
        await _warm_up_on(readiness.triton, pipeline)
    else:
        await pipeline.warm_up()
    readiness.is_warm = True
    _log.info("Serving on %s", address)


async def _warm_up_on(triton: TritonEngine, pipeline: Pipeline) -> None:
    told = set()
    while True:
        try:
            await triton.require_ready()
            return await pipeline.warm_up()
        except Exception as error:
            # It reads only the template, so the text can name no patient.
            if type(error) not in told:
                told.add(type(error))
                _log.warning("Not ready. %s", error)
        await asyncio.sleep(_WARM_UP_AGAIN_S)


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
