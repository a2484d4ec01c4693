"""A bound on the work of parsing DICOM."""

import io
from typing import BinaryIO, cast

from parkpet.imaging.decoding.files import Stream
from parkpet.imaging.refusal import Reason, Refusal

_BYTES_PER_STEP = 128
_EMPTY_ITEM_STEPS = 8  # One read, for which pydicom builds a whole data set.


class Effort:
    """The parsing that is still allowed, in steps of about one read.

    A few kilobytes can inflate to millions of empty elements, and pydicom sets no bound on them.
    """

    def __init__(self, steps: int, within: "Effort | None" = None) -> None:
        self._allowed, self._within = steps, within
        self.spent = 0

    def grant(self, steps: int = 0, *, for_bytes: int = 0) -> None:
        self._allowed += steps + for_bytes // _BYTES_PER_STEP

    def spend(self, steps: int) -> None:
        self.spent += steps
        if self.spent > self._allowed:
            raise Refusal(
                Reason.CORRUPT_FILE,
                "A DICOM file claims far more content than a scan has. Export the scan again.",
            )
        if self._within:
            self._within.spend(steps)


class Tape:
    """Makes a stream seekable by keeping what was read, and charges each read to an `Effort`."""

    def __init__(self, stream: Stream, effort: Effort) -> None:
        self._stream, self._effort = stream, effort
        self._kept, self._kept_bytes = io.BytesIO(), 0
        self.tell = self._kept.tell

    def read(self, size: int) -> bytes:
        lacking = self.tell() + size - self._kept_bytes
        self._effort.spend(1 + (lacking if lacking > size else size) // _BYTES_PER_STEP)
        if lacking > 0:
            self._keep(lacking + io.DEFAULT_BUFFER_SIZE)
        data = self._kept.read(size)
        if data[4:] == b"\0\0\0\0":
            self._effort.spend(_EMPTY_ITEM_STEPS)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._kept.seek(max(0, offset + (self.tell() if whence == io.SEEK_CUR else 0)))

    def _keep(self, size: int) -> None:
        position = self.tell()
        self._kept.seek(self._kept_bytes)
        self._kept_bytes += self._kept.write(self._stream.read(size))
        self._kept.seek(position)

    def as_file(self) -> BinaryIO:
        return cast(BinaryIO, self)
