"""Reading scans on a parkpet server."""

import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, groupby
from typing import TypeVar, cast

import grpc
from google.rpc.error_details_pb2 import ErrorInfo, RetryInfo
from grpc_status import rpc_status

from parkpet.imaging.decoding import Limits
from parkpet.imaging.refusal import Reason, Refusal
from parkpet.method.errors import ParkpetError
from parkpet.orchestrator.channel import (
    AUDIT_ID_KEY,
    CHANNEL_OPTIONS,
    CHUNK_BYTES,
    ERROR_DOMAIN,
    OF_PRIOR,
    OTHER_MODELS,
    Tls,
    channel_credentials,
)
from parkpet.orchestrator.outputs.files import attach
from parkpet.orchestrator.reader import Reader
from parkpet.v1 import reader_pb2 as pb
from parkpet.v1.reader_pb2_grpc import ReaderServiceStub

_FIRST_CONTACT_S = 2.0
_LONGEST_PAUSE_S = 1.0
_TRIES_FOR_A_DIGEST = 8
# A server that is stopping cancels the calls that crossed its goodbye.
_OUTAGES = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)

_Request = TypeVar("_Request", pb.UploadScanRequest, pb.StreamScanRequest)
_Answer = TypeVar("_Answer")


class ServerError(ParkpetError):
    """A call failed for a reason other than the scan."""

    def __init__(
        self,
        message: str,
        code: grpc.StatusCode,
        reason: str = "",
        audit_id: str = "",
        retry_after_s: float | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason
        """Empty if the status came from gRPC itself."""
        self.audit_id = audit_id
        self.retry_after_s = retry_after_s
        """Set for overload. gRPC gives the same code, with no delay, for too large a message."""


def _translated(error: grpc.RpcError, address: str) -> Refusal | ServerError:
    status, info, hint = rpc_status.from_call(error), ErrorInfo(), RetryInfo()
    details = status.details if status else ()
    is_ours = any(detail.Unpack(info) for detail in details) and info.domain == ERROR_DOMAIN
    if is_ours and info.reason in Reason.__members__:
        return Refusal(
            Reason(info.reason), status.message, OF_PRIOR.items() <= info.metadata.items()
        )
    has_hint = any(detail.Unpack(hint) for detail in details)
    trailers = dict(cast(Iterable[tuple[str, str]], error.trailing_metadata() or ()))
    return ServerError(
        f"The server at {address} gave {error.code().name}: {error.details()}",
        error.code(),
        info.reason if is_ours else "",
        trailers.get(AUDIT_ID_KEY, ""),
        hint.retry_delay.ToMilliseconds() / 1000 if has_hint else None,
    )


def _chunks(
    kind: type[_Request], payload: bytes, options: pb.ReadOptions, prior: bytes
) -> Iterator[_Request]:
    yield kind(options=options)
    for start in range(0, len(payload), CHUNK_BYTES):
        yield kind(chunk=payload[start : start + CHUNK_BYTES])
    for start in range(0, len(prior), CHUNK_BYTES):
        yield kind(prior_chunk=prior[start : start + CHUNK_BYTES])


def _joined(parts: Iterator[pb.StreamScanResponse]) -> pb.ReadScanResponse:
    first = next(parts)
    response = pb.ReadScanResponse(
        reading=first.reading, stage_seconds=first.stage_seconds, audit_id=first.audit_id
    )
    by_file = groupby(parts, lambda part: part.file)
    attach(response, ((name, b"".join(part.chunk for part in own)) for name, own in by_file))
    return response


class _Retries:
    """One call's failures so far. A reading changes nothing on a server, so any may be repeated."""

    def __init__(self, servers: int) -> None:
        self._servers = servers
        self._failures = self._other_models = 0
        self._outage_start = time.monotonic()

    def pause_s(self, error: ServerError, patience_s: float) -> float | None:
        """None to give up. There is no pause until each address has been tried."""
        self._failures += 1
        rounds, untried = divmod(self._failures, self._servers)
        if self._failures == 1 or error.retry_after_s is not None:
            self._outage_start = time.monotonic()
        if error.retry_after_s is not None:
            pause_s = error.retry_after_s
        elif error.code in _OUTAGES:
            if not untried and time.monotonic() >= self._outage_start + patience_s:
                return None
            pause_s = min(0.05 * rounds**2, _LONGEST_PAUSE_S)
        elif error.reason == OTHER_MODELS:
            # During an upgrade, another replica may have them.
            self._other_models += 1
            return 0.0 if self._other_models < _TRIES_FOR_A_DIGEST else None
        else:
            return None
        return 0.0 if untried else pause_s * random.uniform(1, 1.5)


class Client(Reader):
    def __init__(
        self,
        address: str | Sequence[str],
        timeout_s: float = 300.0,
        limits: Limits = Limits(),
        *,
        tls: Tls | None = None,
        patience_s: float = 15.0,
    ) -> None:
        """`address` is a HOST:PORT, or several. Scans and large outputs are streamed.

        A call waits out overload until `timeout_s`, and an outage for `patience_s`.
        """
        super().__init__(limits)
        given = address.split(",") if isinstance(address, str) else address
        if not (addresses := [text.strip() for text in given]):
            raise ParkpetError("The list of servers is empty. Give at least one HOST:PORT.")
        self._addresses, self._timeout_s, self._patience_s = addresses, timeout_s, patience_s
        self._channels = [
            grpc.secure_channel(text, channel_credentials(tls), CHANNEL_OPTIONS)
            if tls
            else grpc.insecure_channel(text, CHANNEL_OPTIONS)
            for text in addresses
        ]
        self._stubs = [ReaderServiceStub(channel) for channel in self._channels]
        self._turn = count(random.randrange(len(addresses)))
        self._has_reached = False
        self._closed = threading.Event()

    def _answer(self, payload: bytes, options: pb.ReadOptions, prior: bytes) -> pb.ReadScanResponse:
        # Chunks are quicker than one message, which each end in turn copies several times.
        def uploaded(stub: ReaderServiceStub, timeout_s: float) -> pb.ReadScanResponse:
            upload = _chunks(pb.UploadScanRequest, payload, options, prior)
            answer = stub.UploadScan(upload, timeout=timeout_s)
            return pb.ReadScanResponse.FromString(answer.SerializeToString())

        def both_ways(stub: ReaderServiceStub, timeout_s: float) -> pb.ReadScanResponse:
            upload = _chunks(pb.StreamScanRequest, payload, options, prior)
            return _joined(stub.StreamScan(upload, timeout=timeout_s))

        # Only these outputs grow with the scan.
        is_large = options.include_native_maps or options.include_dicom
        return self._retrying(both_ways if is_large else uploaded)

    def model_info(self) -> pb.GetModelInfoResponse:
        request = pb.GetModelInfoRequest()
        return self._retrying(lambda stub, timeout_s: stub.GetModelInfo(request, timeout=timeout_s))

    def close(self) -> None:
        self._closed.set()
        for channel in self._channels:
            channel.close()

    def _retrying(self, attempt: Callable[[ReaderServiceStub, float], _Answer]) -> _Answer:
        deadline = time.monotonic() + self._timeout_s
        turn, retries = next(self._turn), _Retries(len(self._stubs))
        while True:
            index = (turn := turn + 1) % len(self._stubs)
            try:
                answer = attempt(self._stubs[index], deadline - time.monotonic())
            except grpc.RpcError as error:
                failure = _translated(error, self._addresses[index])
            else:
                self._has_reached = True
                return answer
            self._has_reached |= bool(failure.reason)
            if isinstance(failure, Refusal):
                raise failure
            # A server that has never answered is more likely a wrong address than an outage.
            most_s = self._patience_s if self._has_reached else _FIRST_CONTACT_S
            pause_s = retries.pause_s(failure, min(most_s, self._patience_s))
            if pause_s is None or time.monotonic() + pause_s >= deadline:
                raise failure
            if self._closed.wait(pause_s):
                raise failure
