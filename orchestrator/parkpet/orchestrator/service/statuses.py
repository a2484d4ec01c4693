"""Each error as a caller sees it. No text gets out unless it was written to."""

from dataclasses import dataclass, field
from datetime import timedelta

from google.rpc.error_details_pb2 import ErrorInfo, RetryInfo
from google.rpc.status_pb2 import Status
from grpc import StatusCode
from grpc_status import rpc_status

from parkpet.imaging.decoding import NoRoom
from parkpet.imaging.refusal import Refusal
from parkpet.orchestrator.channel import ERROR_DOMAIN, OF_PRIOR, OTHER_MODELS
from parkpet.orchestrator.engines import EngineBusy, EngineUnavailable
from parkpet.orchestrator.options import InvalidOption, OtherModels, UnsupportedOption
from parkpet.orchestrator.service.admission import TooManyRequests
from parkpet.orchestrator.service.transfer import Malformed, Stalled

_BUSY = "The server is busy. Try again after the delay in this status."


class NotReady(Exception):
    """The server has no working engine at the moment."""


@dataclass(frozen=True)
class Failure:
    code: StatusCode
    reason: str
    message: str = ""
    metadata: dict[str, str] = field(default_factory=dict)

    def trailers(self, retry_after_s: float) -> list[tuple[str, str | bytes]]:
        status = Status(code=self.code.value[0], message=self.message)
        info = ErrorInfo(reason=self.reason, domain=ERROR_DOMAIN, metadata=self.metadata)
        status.details.add().Pack(info)
        pushback: list[tuple[str, str | bytes]] = []
        if self.code is StatusCode.RESOURCE_EXHAUSTED:
            delay_ms = round(retry_after_s * 1000)
            status.details.add().Pack(RetryInfo(retry_delay=timedelta(milliseconds=delay_ms)))
            pushback.append(("grpc-retry-pushback-ms", str(delay_ms)))
        return [*rpc_status.to_status(status).trailing_metadata, *pushback]


def _overloaded(bound: str) -> Failure:
    return Failure(StatusCode.RESOURCE_EXHAUSTED, "OVERLOADED", _BUSY, {"bound": bound})


_UNAVAILABLE = Failure(StatusCode.UNAVAILABLE, "MODELS_UNAVAILABLE", "The models are unavailable.")

# The first that matches counts. One with no message of its own passes on the error's.
_FAILURES: dict[type[Exception], Failure] = {
    TooManyRequests: _overloaded("requests"),
    NoRoom: _overloaded("memory"),
    EngineBusy: _overloaded("triton"),
    EngineUnavailable: _UNAVAILABLE,
    NotReady: _UNAVAILABLE,
    InvalidOption: Failure(StatusCode.INVALID_ARGUMENT, "INVALID_OPTION"),
    UnsupportedOption: Failure(StatusCode.FAILED_PRECONDITION, "UNSUPPORTED_OPTION"),
    OtherModels: Failure(StatusCode.FAILED_PRECONDITION, OTHER_MODELS),
    Malformed: Failure(
        StatusCode.INVALID_ARGUMENT,
        "MALFORMED_REQUEST",
        "The call holds no request that can be parsed. Make its stubs from reader.proto.",
    ),
    Stalled: Failure(
        StatusCode.DEADLINE_EXCEEDED,
        "STALLED",
        "The transfer stalled. On a slow link, send the scan through UploadScan in small chunks.",
    ),
    Exception: Failure(StatusCode.INTERNAL, "INTERNAL", "The reading failed on the server."),
}


def failure_of(error: Exception) -> Failure:
    if isinstance(error, Refusal):
        about = OF_PRIOR if error.of_prior else {}
        return Failure(StatusCode.INVALID_ARGUMENT, error.reason, str(error), about)
    known = next(failure for kind, failure in _FAILURES.items() if isinstance(error, kind))
    return known if known.message else Failure(known.code, known.reason, str(error))
