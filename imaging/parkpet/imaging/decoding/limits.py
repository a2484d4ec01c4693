"""Bounds on an input, each checked before the memory is spent."""

from dataclasses import dataclass

from parkpet.imaging.refusal import Reason, Refusal

_ONE_SERIES = "Send only the brain PET series."


@dataclass(frozen=True)
class Limits:
    """The defaults are above what a total-body scanner writes."""

    upload_bytes: int = 1 << 30
    unpacked_bytes: int = 4 << 30
    files: int = 20_000
    frame_voxels: int = 400_000_000
    frames: int = 256
    """Each frame of a dynamic series costs a registration, however small it is."""

    def check_upload(self, size: int) -> None:
        _check(size, self.upload_bytes, "bytes", _ONE_SERIES)

    def check_unpacked(self, size: int) -> None:
        _check(size, self.unpacked_bytes, "bytes when unpacked", _ONE_SERIES)

    def check_files(self, count: int) -> None:
        _check(count, self.files, "files or slices", _ONE_SERIES)

    def check_image(self, frame_voxels: int, frames: int, voxel_bytes: int) -> None:
        _check(frame_voxels, self.frame_voxels, "voxels in a frame", "Crop it to the head.")
        _check(frames, self.frames, "frames", "Send a static image of the late frames.")
        self.check_unpacked(frame_voxels * frames * voxel_bytes)


def _check(amount: int, limit: int, unit: str, way_out: str) -> None:
    if amount > limit:
        raise Refusal(
            Reason.TOO_LARGE,
            f"The scan has at least {amount:,} {unit} ({limit:,} allowed). {way_out}",
        )
