"""Servers that are told to stop while they are in use."""

from contextlib import ExitStack

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from parkpet.orchestrator.client import Client
from parkpet.v1 import reader_pb2 as pb
from parkpet.v1.reader_pb2_grpc import ReaderServiceStub
from tests import processes
from tests.orchestrator.calls import await_more, held_upload, load
from tests.orchestrator.repositories import TINY
from tests.processes import eventually

READ = 'parkpet_request_seconds_count{method="UploadScan",status="OK"}'
Health = health_pb2.HealthCheckResponse


def test_sigterm_serves_through_the_delay_and_finishes_what_was_accepted(payload, tmp_path):
    times = ("--shutdown-delay-s", 3, "--grace-s", 600)
    with (
        processes.serve(tmp_path, *times, models=TINY) as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        stub = ReaderServiceStub(channel)
        watch = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        assert next(watch).status == Health.SERVING
        server.process.terminate()
        assert next(watch).status == Health.NOT_SERVING
        with held_upload(stub, payload[:1000]) as (_, finish):
            assert (server.probe("livez"), server.probe("readyz")) == (True, False)
            # The watch ends with the delay. Left open, it would hold the server for all its grace.
            assert not list(watch)
            eventually(lambda: is_closed(server.address))
            assert finish(payload[1000:]).reading.outcome
        assert server.process.wait(60) == 0


def is_closed(address):
    with grpc.insecure_channel(address) as channel:
        try:
            return not ReaderServiceStub(channel).GetModelInfo(pb.GetModelInfoRequest(), timeout=30)
        except grpc.RpcError:
            return True


def test_restarting_one_of_two_servers_loses_no_request(payload, tmp_path_factory):
    def start(*options):
        folder = tmp_path_factory.mktemp("replica")
        return stack.enter_context(processes.serve(folder, *options, models=TINY))

    with ExitStack() as stack:
        ageing, restarted = start("--max-connection-age-s", 0.5), start("--grace-s", 1)
        address = restarted.address
        client = stack.enter_context(Client([ageing.address, address]))
        with load(client, scan=payload) as (results,):
            eventually(lambda: ageing.metric(READ) and restarted.metric(READ))
        stub = ReaderServiceStub(stack.enter_context(grpc.insecure_channel(address)))
        endless, _ = stack.enter_context(held_upload(stub))
        eventually(lambda: restarted.metric("parkpet_requests_in_flight"))
        with load(client, scan=payload) as (more,):
            restarted.process.terminate()
            assert restarted.process.wait(25) == 0
            with pytest.raises(grpc.RpcError):
                endless.result()
            returned = start("--listen", address)
            eventually(lambda: returned.metric(READ))
            returned.process.kill()
            await_more(more)
    assert {type(result) for result in results + more} == {pb.Reading}
