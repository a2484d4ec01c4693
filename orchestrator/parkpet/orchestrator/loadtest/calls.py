"""Single calls that are never retried, made from bytes that were serialised once."""

from dataclasses import dataclass, field
from typing import Self, TypeAlias, cast

import grpc
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_status import rpc_status

from parkpet.orchestrator.channel import (
    CHANNEL_OPTIONS,
    CHUNK_BYTES,
    ERROR_DOMAIN,
    Tls,
    channel_credentials,
)
from parkpet.v1 import reader_pb2 as pb
from parkpet.v1.reader_pb2_grpc import ReaderServiceStub

Call: TypeAlias = "grpc.Future[bytes]"

_SERVICE = pb.DESCRIPTOR.services_by_name["ReaderService"].full_name
_UNARY_BYTES = 16 << 20
_BYTES_PER_CALL = 64 << 10
_BYTES_PER_STREAM = 4 * CHUNK_BYTES
"""A stream holds a thread and the chunks on their way, not the whole study."""


@dataclass(frozen=True)
class Request:
    """One message for `ReadScan`, or several for `UploadScan`."""

    messages: tuple[bytes, ...] = field(repr=False)

    @classmethod
    def of(cls, payload: bytes, options: pb.ReadOptions | None = None) -> Self:
        if len(payload) <= _UNARY_BYTES:
            return cls((pb.ReadScanRequest(scan=payload, options=options).SerializeToString(),))
        chunks = (
            pb.UploadScanRequest(chunk=payload[start : start + CHUNK_BYTES]).SerializeToString()
            for start in range(0, len(payload), CHUNK_BYTES)
        )
        return cls((pb.UploadScanRequest(options=options).SerializeToString(), *chunks))

    @property
    def is_streamed(self) -> bool:
        return len(self.messages) > 1

    @property
    def held_bytes(self) -> int:
        """About how much memory one call takes: gRPC copies each message that it sends."""
        return _BYTES_PER_STREAM if self.is_streamed else _BYTES_PER_CALL + len(self.messages[0])


@dataclass(frozen=True)
class Answer:
    status: grpc.StatusCode
    response: pb.ReadScanResponse | None = None
    message: str = ""
    reason: str = ""

    @classmethod
    def of(cls, call: Call) -> Self:
        """Waits for the call to end."""
        if call.cancelled():
            return cls(grpc.StatusCode.CANCELLED)
        # Unlike result(), this raises nothing, so no traceback keeps the call alive.
        if call.exception() is None:
            # UploadScanResponse has the same fields.
            return cls(grpc.StatusCode.OK, pb.ReadScanResponse.FromString(call.result()))
        failed = cast(grpc.Call, call)
        return cls(failed.code(), None, failed.details() or "", _reason(failed))


def _reason(call: grpc.Call) -> str:
    try:
        status, info = rpc_status.from_call(call), ErrorInfo()
    except ValueError:  # A proxy changed the status, and left its details.
        return ""
    is_ours = status and any(d.Unpack(info) for d in status.details) and info.domain == ERROR_DOMAIN
    return str(info.reason) if is_ours else ""


class Caller:
    def __init__(self, address: str, tls: Tls | None = None) -> None:
        self.address = address
        self._channel = channel = (
            grpc.secure_channel(address, channel_credentials(tls), CHANNEL_OPTIONS)
            if tls
            else grpc.insecure_channel(address, CHANNEL_OPTIONS)
        )
        self._stub = ReaderServiceStub(channel)
        self._read: grpc.UnaryUnaryMultiCallable[bytes, bytes]
        self._upload: grpc.StreamUnaryMultiCallable[bytes, bytes]
        self._read = channel.unary_unary(f"/{_SERVICE}/ReadScan", None, None)
        self._upload = channel.stream_unary(f"/{_SERVICE}/UploadScan", None, None)

    def model(self, timeout_s: float) -> pb.ModelInfo:
        """This also connects, which keeps the handshake out of the first call's time."""
        return self._stub.GetModelInfo(pb.GetModelInfoRequest(), timeout=timeout_s).model

    # grpc.aio can report INTERNAL for an upload that the server refuses half-way.
    def start(self, request: Request, timeout_s: float) -> Call:
        if request.is_streamed:
            return self._upload.future(iter(request.messages), timeout_s)
        return self._read.future(request.messages[0], timeout_s)

    def close(self) -> None:
        self._channel.close()
