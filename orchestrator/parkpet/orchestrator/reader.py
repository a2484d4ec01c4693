"""What reading a scan looks like from Python, whether here or on a server."""

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

from parkpet.imaging.decoding import Limits, StoredAs, pack
from parkpet.orchestrator.messages import read_options
from parkpet.v1 import reader_pb2 as pb


class Reader(ABC):
    def __init__(self, limits: Limits) -> None:
        self._limits = limits

    def read(
        self,
        scan: bytes | str | os.PathLike[str],
        *,
        series: str | None = None,
        stored_as: StoredAs | str | None = None,
        maps: bool = False,
        request_id: str = "",
    ) -> pb.ReadScanResponse:
        """Read a file, a folder or a file's bytes. Raises `Refusal` if the scan is unfit."""
        payload = scan if isinstance(scan, bytes) else pack(Path(scan), self._limits)
        return self._answer(payload, read_options(series, stored_as, maps, request_id))

    @abstractmethod
    def _answer(self, payload: bytes, options: pb.ReadOptions) -> pb.ReadScanResponse: ...

    @abstractmethod
    def model_info(self) -> pb.GetModelInfoResponse: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
