"""The client, against a server that tells what it was sent."""

from concurrent.futures import ThreadPoolExecutor

import grpc

from parkpet.orchestrator.client import Client
from parkpet.v1 import reader_pb2 as pb
from parkpet.v1 import reader_pb2_grpc


class Echo(reader_pb2_grpc.ReaderServiceServicer):
    def UploadScan(self, requests, context):
        return pb.UploadScanResponse(report_html=b" ".join(b"%d" % len(r.chunk) for r in requests))


def test_a_scan_goes_in_chunks_after_its_options_so_that_a_slow_link_shows_progress():
    server = grpc.server(ThreadPoolExecutor(1))
    reader_pb2_grpc.add_ReaderServiceServicer_to_server(Echo(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with Client(f"127.0.0.1:{port}") as client:
            assert client.read(bytes(2**21 + 5)).report_html == b"0 1048576 1048576 5"
    finally:
        server.stop(None).wait()
