"""Starting and stopping the gRPC server, with health, reflection and the metrics endpoint."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import start_http_server

from parkpet.imaging.decoding import Limits
from parkpet.method.errors import ParkpetError
from parkpet.method.manifest import Repository
from parkpet.orchestrator.channel import MAX_MESSAGE_BYTES, Address
from parkpet.orchestrator.pipeline import Pipeline
from parkpet.orchestrator.service.metrics import Metrics
from parkpet.orchestrator.service.servicer import Servicer
from parkpet.v1 import reader_pb2, reader_pb2_grpc

SERVICE = reader_pb2.DESCRIPTOR.services_by_name["ReaderService"].full_name
_GRACE_S = 30.0
# gRPC's default lets a second server take the same port, and share its calls unnoticed.
_OPTIONS = (("grpc.max_receive_message_length", MAX_MESSAGE_BYTES), ("grpc.so_reuseport", 0))


@dataclass(frozen=True)
class Endpoints:
    """Where a server listens. A port that was given as 0 is the one the system chose."""

    grpc: Address
    metrics: Address | None


def _cannot_listen(address: Address) -> ParkpetError:
    return ParkpetError(f"Cannot listen on {address}. Give a free port on this machine.")


def _expose(metrics: Metrics, address: Address, cleanup: AsyncExitStack) -> Address:
    try:
        http, _ = start_http_server(address.port, address.host.strip("[]"), metrics.registry)
    except OSError:
        raise _cannot_listen(address) from None
    cleanup.callback(http.server_close)
    cleanup.callback(http.shutdown)
    return replace(address, port=http.server_port)


@asynccontextmanager
async def serving(
    repository: Repository,
    listen: Address,
    *,
    triton: str | None = None,
    metrics_at: Address | None = None,
    limits: Limits = Limits(),
) -> AsyncIterator[Endpoints]:
    """Serve from when a whole reading has worked. On leaving, finish the calls in flight."""
    async with AsyncExitStack() as cleanup:
        pipeline = await Pipeline.open(repository, triton, limits)
        cleanup.push_async_callback(pipeline.close)
        await pipeline.warm_up()
        metrics = Metrics(repository.manifest)
        if metrics_at:
            metrics_at = _expose(metrics, metrics_at, cleanup)

        server = grpc.aio.server(options=_OPTIONS)
        checks = health.aio.HealthServicer()
        await checks.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
        reader_pb2_grpc.add_ReaderServiceServicer_to_server(Servicer(pipeline, metrics), server)
        health_pb2_grpc.add_HealthServicer_to_server(checks, server)
        services = (SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(services, server)
        try:
            port = server.add_insecure_port(str(listen))
        except RuntimeError:
            raise _cannot_listen(listen) from None
        await server.start()
        cleanup.push_async_callback(server.stop, _GRACE_S)
        cleanup.push_async_callback(checks.enter_graceful_shutdown)
        yield Endpoints(replace(listen, port=port), metrics_at)
