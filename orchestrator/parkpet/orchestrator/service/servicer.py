"""ReaderService: requests to the pipeline, and its errors to statuses."""

import io
import logging
import time
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from google.rpc.error_details_pb2 import ErrorInfo
from google.rpc.status_pb2 import Status
from grpc import StatusCode
from grpc.aio import ServicerContext
from grpc_status import rpc_status

from parkpet.imaging.refusal import Reason, Refusal
from parkpet.orchestrator import messages
from parkpet.orchestrator.channel import ERROR_DOMAIN
from parkpet.orchestrator.engines import EngineUnavailable
from parkpet.orchestrator.pipeline import Pipeline, Stopwatch
from parkpet.orchestrator.service.metrics import Metrics
from parkpet.v1 import reader_pb2 as pb
from parkpet.v1.reader_pb2_grpc import ReaderServiceServicer

_log = logging.getLogger(__name__)

_Context = ServicerContext[Any, Any]


class Servicer(ReaderServiceServicer):
    def __init__(self, pipeline: Pipeline, metrics: Metrics) -> None:
        self._pipeline = pipeline
        self._metrics = metrics

    async def ReadScan(self, request: pb.ReadScanRequest, context: _Context) -> pb.ReadScanResponse:
        async with self._call("ReadScan", context):
            return await self._read(request.scan, request.options)

    async def UploadScan(
        self, request_iterator: AsyncIterator[pb.UploadScanRequest], context: _Context
    ) -> pb.UploadScanResponse:
        async with self._call("UploadScan", context):
            upload, options = io.BytesIO(), pb.ReadOptions()
            most_bytes = self._pipeline.limits.upload_bytes
            async for request in request_iterator:
                chunk = request.chunk
                if upload.tell() + len(chunk) > most_bytes:
                    raise Refusal(
                        Reason.TOO_LARGE,
                        f"The upload is over {most_bytes:,} bytes. Send only the PET series.",
                    )
                upload.write(chunk)
                options.MergeFrom(request.options)
            answer = await self._read(upload.getvalue(), options)
            return pb.UploadScanResponse.FromString(answer.SerializeToString())

    async def GetModelInfo(
        self, request: pb.GetModelInfoRequest, context: _Context
    ) -> pb.GetModelInfoResponse:
        return messages.model_info(self._pipeline.manifest)

    async def _read(self, payload: bytes, options: pb.ReadOptions) -> pb.ReadScanResponse:
        watch = Stopwatch()
        try:
            response = await self._pipeline.answer(payload, options, watch)
        finally:
            for stage, seconds in list(watch.seconds.items()):
                self._metrics.stage_seconds.labels(stage).observe(seconds)
        outcome, pattern = response.reading.outcome, response.reading.pattern
        self._metrics.readings.labels(pb.Outcome.Name(outcome), pb.Pattern.Name(pattern)).inc()
        return response

    @asynccontextmanager
    async def _call(self, method: str, context: _Context) -> AsyncIterator[None]:
        start, code = time.perf_counter(), StatusCode.CANCELLED
        try:
            with self._metrics.in_flight.track_inprogress():
                yield
            code = StatusCode.OK
        except Exception as error:
            status = rpc_status.to_status(self._status(error))
            code = status.code
            await context.abort(code, status.details, status.trailing_metadata)
        finally:
            elapsed = time.perf_counter() - start
            self._metrics.request_seconds.labels(method, code.name).observe(elapsed)

    def _status(self, error: Exception) -> Status:
        if isinstance(error, Refusal):
            self._metrics.refusals.labels(error.reason).inc()
            status = Status(code=StatusCode.INVALID_ARGUMENT.value[0], message=error.message)
            status.details.add().Pack(ErrorInfo(reason=error.reason, domain=ERROR_DOMAIN))
            return status
        if isinstance(error, EngineUnavailable):
            _log.error("%s", error)
            return Status(
                code=StatusCode.UNAVAILABLE.value[0], message="The models are unavailable."
            )
        # An exception's text may quote the scan, so only its type and place are logged.
        place = "".join(traceback.format_tb(error.__traceback__))
        _log.error("A reading failed with %s at\n%s", type(error).__name__, place)
        return Status(
            code=StatusCode.INTERNAL.value[0], message="The reading failed on the server."
        )
