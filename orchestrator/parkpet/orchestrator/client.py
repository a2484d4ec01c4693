"""Reading scans on a parkpet server."""

from collections.abc import Iterator
from contextlib import contextmanager

import grpc
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_status import rpc_status

from parkpet.imaging.decoding import Limits
from parkpet.imaging.refusal import Reason, Refusal
from parkpet.method.errors import ParkpetError
from parkpet.orchestrator.channel import CHANNEL_OPTIONS, ERROR_DOMAIN
from parkpet.orchestrator.reader import Reader
from parkpet.v1 import reader_pb2 as pb
from parkpet.v1.reader_pb2_grpc import ReaderServiceStub

_UNARY_BYTES = 32 << 20
_CHUNK_BYTES = 1 << 20


class ServerError(ParkpetError):
    """A call failed for a reason other than the scan."""

    def __init__(self, message: str, code: grpc.StatusCode) -> None:
        super().__init__(message)
        self.code = code


def _chunks(payload: bytes, options: pb.ReadOptions) -> Iterator[pb.UploadScanRequest]:
    yield pb.UploadScanRequest(options=options)
    for start in range(0, len(payload), _CHUNK_BYTES):
        yield pb.UploadScanRequest(chunk=payload[start : start + _CHUNK_BYTES])


class Client(Reader):
    def __init__(self, address: str, timeout_s: float = 300.0, limits: Limits = Limits()) -> None:
        """`address` is the server's HOST:PORT. A large study is streamed."""
        super().__init__(limits)
        self._address = address
        self._timeout_s = timeout_s
        self._channel = grpc.insecure_channel(address, CHANNEL_OPTIONS)
        self._stub = ReaderServiceStub(self._channel)

    def _answer(self, payload: bytes, options: pb.ReadOptions) -> pb.ReadScanResponse:
        with self._translated_errors():
            if len(payload) <= _UNARY_BYTES:
                request = pb.ReadScanRequest(scan=payload, options=options)
                return self._stub.ReadScan(request, timeout=self._timeout_s)
            answer = self._stub.UploadScan(_chunks(payload, options), timeout=self._timeout_s)
        return pb.ReadScanResponse.FromString(answer.SerializeToString())

    def model_info(self) -> pb.GetModelInfoResponse:
        with self._translated_errors():
            return self._stub.GetModelInfo(pb.GetModelInfoRequest(), timeout=self._timeout_s)

    def close(self) -> None:
        self._channel.close()

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            status, info = rpc_status.from_call(error), ErrorInfo()
            is_ours = status and any(d.Unpack(info) for d in status.details)
            if is_ours and info.domain == ERROR_DOMAIN and info.reason in Reason.__members__:
                raise Refusal(Reason(info.reason), status.message) from None
            message = f"The server at {self._address} gave {error.code().name}: {error.details()}"
            raise ServerError(message, error.code()) from None
